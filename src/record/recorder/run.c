#include "record/recorder/run.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>

static bool goes_to_stdout(const char *path)
{
	struct stat status;
	return path ? text_equal(path, "-")
	            : fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* To open a FIFO waits for its reader, so Ctrl-C must still work at this point. */
static struct error *open_stream(struct record_run *run)
{
	if (goes_to_stdout(run->path)) {
		run->output = (struct record_output){STDOUT_FILENO, "standard output", .is_stream = true};
		return isatty(STDOUT_FILENO) ? error_new("a recording cannot go to a terminal") : NULL;
	}
	const char *path = run->output.name = run->path ?: "perf.data";
	struct stat status;
	if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
		return NULL;
	run->device_fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	run->output = (struct record_output){run->device_fd, path, .is_stream = true};
	return run->device_fd < 0 ? error_errno(errno, "cannot write to %s", path) : NULL;
}

/*
 * /dev/stdout and the like are links to a file, and must stay so. Any other link is replaced, and
 * its target left alone: in a shared folder, someone else may have chosen it.
 */
static struct error *open_file(struct record_run *run)
{
	const char *path = run->output.name;
	bool is_descriptor = text_starts_with(path, "/dev/std") || text_starts_with(path, "/dev/fd/") ||
	                     text_starts_with(path, "/proc/self/fd/");
	AUTO_FREE char *real = is_descriptor ? realpath(path, NULL) : NULL;
	if (is_descriptor && !real)
		return error_errno(errno, "cannot write to %s", path);
	TRY(pending_file_open_named(&run->file, real ? real : path, 0600));
	run->output.fd = run->file.fd;
	return NULL;
}

struct error *record_run_plan(struct record_run *run, const string_vec *command)
{
	if (!run->is_dry)
		TRY(open_stream(run));
	TRY(workload_catch_signals(&run->workload));
	TRY(workload_prepare(&run->workload, command, goes_to_stdout(run->path)));
	return recorder_plan(&run->recorder, run->options, run->workload.pid, run->runtime);
}

/* Signals are blocked, so none would end a write that waits for a stalled reader. */
static void heed_signals(struct record_run *run)
{
	run->output.timeout = (struct write_timeout){workload_is_asked_to_stop, &run->workload};
	run->former_flags = fcntl(run->output.fd, F_GETFL);
	fcntl(run->output.fd, F_SETFL, run->former_flags | O_NONBLOCK);
}

static bool names_tasks(const struct target_options *target)
{
	return target->pids || target->tids || target->user;
}

struct error *record_run_begin(struct record_run *run)
{
	const struct target_options *target = &run->options->target;
	struct error *error = recorder_open(run->recorder);
	if (error && error->errnum == EACCES && !run->workload.name && !target->all_cpus &&
	    !target->cpus && !target->cgroups && !names_tasks(target))
		return error_wrap(error, "give a command or -p PID, or else the whole machine is recorded");
	TRY(error);
	if (run->output.is_stream)
		heed_signals(run);
	else
		TRY(open_file(run));
	struct sched_param priority = {MIN(run->options->priority, 100)};
	if (run->options->priority && sched_setscheduler(0, SCHED_FIFO, &priority) != 0)
		return error_errno(errno, "cannot take the real-time priority of -r");
	return recorder_begin(run->recorder, &run->output);
}

static struct error *record_until_over(struct record_run *run, enum recorder_stop *stop)
{
	do
		TRY(recorder_run(run->recorder, run->workload.signal_fd, stop));
	while (*stop == STOP_ASKED && !workload_is_over(&run->workload));
	if (*stop == STOP_SIZE_REACHED)
		runtime_say(run->runtime, SEVERITY_NOTE,
		            "the recording stopped at the size that --max-size gives");
	return NULL;
}

struct error *record_run_finish(struct record_run *run, struct record_totals *totals)
{
	recorder_read_stopwatch(run->recorder, &run->workload);
	TRY(workload_start(&run->workload));
	if (run->file.path)
		TRY(pending_file_commit_keeping_old(&run->file));
	enum recorder_stop stop = STOP_ASKED;
	struct error *error = record_until_over(run, &stop);
	if (!error && stop == STOP_TASKS_ENDED && !names_tasks(&run->options->target))
		workload_wait(&run->workload);
	recorder_read_stopwatch(run->recorder, &run->workload);
	struct error *later = recorder_finish(run->recorder, totals);
	if (error)
		error_free(later);
	error = error ?: later;
	if (error && !run->output.is_stream)
		return error_wrap(error, "the recording stopped early, and what was written can be read");
	TRY(error);
	workload_finish(&run->workload, run->runtime);
	return NULL;
}

void record_run_close(struct record_run *run)
{
	recorder_close(&run->recorder);
	if (run->former_flags >= 0)
		fcntl(run->output.fd, F_SETFL, run->former_flags);
	pending_file_close(&run->file);
	close_fd(&run->device_fd);
	workload_close(&run->workload);
}
