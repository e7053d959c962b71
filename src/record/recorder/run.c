#include "record/recorder/run.h"

#include "base/refusal.h"
#include "record/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/epoll.h>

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
	if (stat(path, &status) != 0 || S_ISREG(status.st_mode) || is_kcore_folder(path))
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
	if (run->options->copies_kcore)
		TRY(kcore_folder_open(&run->folder, path));
	AUTO_FREE char *inside =
	    run->folder.temporary_path ? xasprintf("%s/data", run->folder.temporary_path) : NULL;
	path = inside ?: path;
	bool is_descriptor = text_starts_with(path, "/dev/std") || text_starts_with(path, "/dev/fd/") ||
	                     text_starts_with(path, "/proc/self/fd/");
	AUTO_FREE char *real = is_descriptor ? realpath(path, NULL) : NULL;
	if (is_descriptor && !real)
		return error_errno(errno, "cannot write to %s", path);
	TRY(pending_file_open_named(&run->file, real ? real : path, 0600));
	run->output.fd = run->file.fd;
	return NULL;
}

static struct error *check_output(const struct record_run *run)
{
	const struct record_options *options = run->options;
	bool has_pieces = options->rotation.is_wanted || options->stamps_name;
	if (run->output.is_stream && (has_pieces || options->copies_kcore))
		return error_new("--switch-output, --timestamp-filename and --kcore need a file, and %s is "
		                 "none; name one with -o",
		                 run->output.name);
	if (options->copies_kcore && (has_pieces || options->overwrites))
		return error_new("--kcore makes one folder, so it cannot be combined with --switch-output, "
		                 "--timestamp-filename or --overwrite");
	if (options->overwrites && (options->max_size || options->rotation.size))
		return error_new("with --overwrite, -m gives the size of a file");
	if (options->rotation.most_files && !options->rotation.is_wanted && !options->overwrites)
		return error_new("--switch-max-files needs --switch-output or --overwrite");
	if (options->starts_off && !options->control)
		return error_new("-D -1 needs --control, or nothing would be recorded");
	return NULL;
}

static struct error *open_control(struct record_run *run)
{
	TRY(control_open(&run->control, run->options->control));
	if (run->control.fd < 0)
		return NULL;
	run->requests_fd = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event interest = {.events = EPOLLIN};
	if (epoll_ctl(run->requests_fd, EPOLL_CTL_ADD, run->workload.signal_fd, &interest) != 0 ||
	    epoll_ctl(run->requests_fd, EPOLL_CTL_ADD, run->control.fd, &interest) != 0)
		return error_errno(errno, "--control: cannot wait for commands");
	return NULL;
}

struct error *record_run_plan(struct record_run *run, const string_vec *command)
{
	if (!run->is_dry)
		TRY(open_stream(run));
	TRY(refusal(check_output(run)));
	const struct record_options *options = run->options;
	run->pieces.limit = options->rotation.most_files;
	run->workload.takes_requests =
	    options->rotation.is_wanted || options->overwrites || options->snapshot.is_wanted;
	TRY(workload_catch_signals(&run->workload));
	TRY(open_control(run));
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
	return recorder_begin(run->recorder, run->options->overwrites ? NULL : &run->output);
}

/* Gives the output its name. */
static struct error *commit_output(struct record_run *run)
{
	if (!run->file.path)
		return NULL;
	TRY(recording_keep_old(run->folder.temporary_path ? run->output.name : run->file.path));
	TRY(pending_file_commit(&run->file));
	return run->folder.temporary_path ? kcore_folder_commit(&run->folder, run->output.name) : NULL;
}

/* Gives the finished file the name of a piece. */
static struct error *name_piece(struct record_run *run)
{
	const char *now = run->file.temporary_path ?: run->file.path;
	AUTO_FREE char *name = pieces_next_name(&run->pieces, run->file.path);
	if (rename(now, name) != 0)
		return error_errno(errno, "cannot rename %s to %s", now, name);
	return pieces_add(&run->pieces, xstrdup(name));
}

static struct error *switch_file(struct record_run *run)
{
	AUTO(pending_file_close) struct pending_file other = {0};
	TRY(pending_file_open_named(&other, run->file.path, 0600));
	struct record_output next = run->output;
	next.fd = other.fd;
	bool overwrites = run->options->overwrites, has_switched = overwrites;
	if (overwrites)
		TRY(recorder_write_kept(run->recorder, &run->output));
	struct error *error = overwrites ? NULL : recorder_rotate(run->recorder, &next, &has_switched);
	if (!has_switched)
		return error;
	error = error ?: name_piece(run);
	struct pending_file finished = run->file;
	run->file = other;
	other = finished;
	run->output = next;
	TRY(error);
	run->earlier_files++;
	if (run->piece_written)
		run->piece_written(*vec_last(&run->pieces.names));
	return overwrites ? NULL : pending_file_commit(&run->file);
}

/* Does what SIGUSR2 and the command `snapshot` ask for. */
static struct error *take_snapshot(struct record_run *run)
{
	if (run->options->snapshot.is_wanted)
		return recorder_write_traces(run->recorder);
	if (run->workload.takes_requests && !run->output.is_stream)
		return switch_file(run);
	runtime_say(run->runtime, SEVERITY_WARNING,
	            "a snapshot needs -S, or a file and --switch-output or --overwrite");
	return NULL;
}

static struct error *obey_control(struct record_run *run, bool *stops)
{
	const selector_vec *events = recorder_events(run->recorder);
	enum control_command command = control_next(&run->control, events, run->runtime);
	if (run->control.fd < 0)
		close_fd(&run->requests_fd);
	/* Waits count while the first event is on, since its samples share the rest of the time. */
	bool spares_waits = run->options->sampling.off_cpu && run->control.skips_first_event;
	if ((command == CONTROL_ENABLE || command == CONTROL_DISABLE) && !spares_waits)
		recorder_note_switch(run->recorder, command == CONTROL_ENABLE);
	else if (command == CONTROL_SNAPSHOT)
		TRY(take_snapshot(run));
	else if (command == CONTROL_EVLIST)
		run->list_events(events);
	if (command)
		control_acknowledge(&run->control, run->runtime);
	*stops = command == CONTROL_STOP;
	return NULL;
}

static struct error *record_until_over(struct record_run *run, enum recorder_stop *stop)
{
	struct workload *workload = &run->workload;
	for (bool stops = false; !stops;) {
		TRY(recorder_run(run->recorder,
		                 run->requests_fd < 0 ? workload->signal_fd : run->requests_fd, stop));
		TRY(obey_control(run, &stops));
		if (*stop == STOP_TASKS_ENDED || *stop == STOP_SIZE_REACHED)
			break;
		stops |= workload_is_over(workload);
		if (workload->is_requested || (*stop == STOP_PIECE_DUE && !stops))
			TRY(take_snapshot(run));
		workload->is_requested = false;
	}
	if (*stop == STOP_SIZE_REACHED)
		runtime_say(run->runtime, SEVERITY_NOTE,
		            "the recording stopped at the size that --max-size gives");
	return NULL;
}

/* Writes what was held back in memory. */
static struct error *write_at_exit(struct record_run *run)
{
	const struct record_options *options = run->options;
	if (options->snapshot.at_exit)
		return recorder_write_traces(run->recorder);
	if (!options->overwrites)
		return NULL;
	counters_switch(recorder_events(run->recorder), false);
	TRY(recorder_write_kept(run->recorder, &run->output));
	return options->stamps_name ? NULL : commit_output(run);
}

struct error *record_run_finish(struct record_run *run, struct record_totals *totals)
{
	recorder_read_stopwatch(run->recorder, &run->workload);
	TRY(workload_start(&run->workload));
	if (!run->options->overwrites)
		TRY(commit_output(run));
	enum recorder_stop stop = STOP_ASKED;
	struct error *error = record_until_over(run, &stop);
	if (!error && stop == STOP_TASKS_ENDED && !names_tasks(&run->options->target))
		workload_wait(&run->workload);
	recorder_read_stopwatch(run->recorder, &run->workload);
	error = error ?: write_at_exit(run);
	struct error *later = recorder_finish(run->recorder, totals);
	if (error)
		error_free(later);
	error = error ?: later;
	if (error && !run->output.is_stream && !run->options->overwrites)
		return error_wrap(error, "the recording stopped early, and what was written can be read");
	TRY(error);
	if (run->options->stamps_name) {
		TRY(name_piece(run));
		run->output.name = *vec_last(&run->pieces.names);
	}
	workload_finish(&run->workload, run->runtime);
	return NULL;
}

void record_run_close(struct record_run *run)
{
	recorder_close(&run->recorder);
	if (run->former_flags >= 0)
		fcntl(run->output.fd, F_SETFL, run->former_flags);
	pending_file_close(&run->file);
	kcore_folder_close(&run->folder);
	pieces_free(&run->pieces);
	control_close(&run->control);
	close_fd(&run->requests_fd);
	close_fd(&run->device_fd);
	workload_close(&run->workload);
}
