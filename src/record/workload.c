#include "record/workload.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
	STATUS_SIGNALLED = 128,
	GRACE_MILLISECONDS = 2000, /* for a command to act on SIGINT by itself */
};

struct error *workload_catch_signals(struct workload *workload)
{
	sigset_t caught;
	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGCHLD);
	if (workload->takes_requests)
		sigaddset(&caught, SIGUSR2);
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
		sigaddset(&caught, SIGHUP);
	signal(SIGCHLD, SIG_DFL);
	getrlimit(RLIMIT_NOFILE, &workload->former_file_limit);
	pthread_sigmask(SIG_BLOCK, &caught, &workload->former_mask);
	workload->signal_fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
	return workload->signal_fd < 0 ? error_errno(errno, "cannot wait for signals") : NULL;
}

static _Noreturn void run_child(const struct workload *workload, int gate, char *const *argv)
{
	char go;
	if (read(gate, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	setrlimit(RLIMIT_NOFILE, &workload->former_file_limit);
	pthread_sigmask(SIG_SETMASK, &workload->former_mask, NULL);
	execvp(argv[0], argv);
	int reason = errno;
	send(gate, &reason, sizeof reason, 0);
	_exit(EXIT_FAILURE);
}

struct error *workload_prepare(struct workload *workload, const string_vec *words,
                               bool spare_stdout)
{
	if (!words->count)
		return NULL;
	AUTO_FREE char **argv = NEW_ARRAY(char *, words->count + 1);
	memcpy(argv, words->items, words->count * sizeof *argv);
	workload->name = argv[0];
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return error_errno(errno, "cannot start %s", workload->name);
	AUTO(close_fd) int child_end = ends[1];
	workload->gate_fd = ends[0];
	pid_t pid = fork();
	if (pid < 0)
		return error_errno(errno, "cannot start %s", workload->name);
	if (!pid) {
		close(ends[0]);
		if (spare_stdout)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		run_child(workload, child_end, argv);
	}
	workload->pid = pid;
	return NULL;
}

struct schedstat schedstat_parse(const char *text)
{
	char *rest;
	uint64_t running = strtoull(text ?: "", &rest, 10);
	return (struct schedstat){running, strtoull(rest, NULL, 10)};
}

static void read_first_thread(struct workload *workload)
{
	AUTO_FREE char *path =
	    xasprintf("/proc/%d/schedstat", proc_folder(proc_depth(), workload->pid));
	AUTO(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[80] = "";
	workload->first_thread = schedstat_parse(read(fd, text, sizeof text - 1) > 0 ? text : NULL);
}

/* The command's folder in /proc lasts only until it is reaped. */
static void reap(struct workload *workload, int options)
{
	siginfo_t ended = {0};
	if (!workload->pid || waitid(P_PID, workload->pid, &ended, WEXITED | WNOWAIT | options) != 0 ||
	    !ended.si_pid)
		return;
	workload->ended_at = clock_now(CLOCK_MONOTONIC);
	read_first_thread(workload);
	int status = 0;
	wait4(workload->pid, &status, 0, &workload->usage);
	workload->status =
	    WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
	workload->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	workload->pid = 0;
}

struct error *workload_start(struct workload *workload)
{
	int reason = 0;
	bool failed = workload->pid && send(workload->gate_fd, "", 1, 0) == 1 &&
	              read(workload->gate_fd, &reason, sizeof reason) > 0;
	close_fd(&workload->gate_fd);
	if (!failed)
		return NULL;
	reap(workload, 0);
	return error_errno(reason, "cannot run '%s'", workload->name);
}

/* Returns whether a signal to stop was among them. */
static bool read_signals(struct workload *workload)
{
	bool stop = false;
	for (struct signalfd_siginfo info; read(workload->signal_fd, &info, sizeof info) > 0;) {
		workload->is_requested |= info.ssi_signo == SIGUSR2;
		if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGUSR2)
			continue;
		workload->stop_signal = info.ssi_signo;
		workload->from_terminal = info.ssi_code == SI_KERNEL;
		stop = true;
	}
	reap(workload, WNOHANG);
	return stop;
}

bool workload_is_over(struct workload *workload)
{
	read_signals(workload);
	return workload->stop_signal || (workload->name && !workload->pid);
}

bool workload_is_asked_to_stop(const void *workload)
{
	sigset_t pending;
	sigpending(&pending);
	return ((const struct workload *)workload)->stop_signal || sigismember(&pending, SIGINT) ||
	       sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP);
}

bool workload_await_signal(const struct workload *workload, int milliseconds)
{
	return poll(&(struct pollfd){.fd = workload->signal_fd, .events = POLLIN}, 1, milliseconds) !=
	       0;
}

void workload_wait(struct workload *workload)
{
	while (!workload_is_over(workload))
		workload_await_signal(workload, -1);
}

/*
 * SIGINT usually goes to the whole process group, so it is not passed on. timeout(1) sends it to us
 * twice, so only a repeat from the terminal shows impatience.
 */
static void give_grace(struct workload *workload)
{
	while (workload->pid && (workload->from_terminal || workload->stop_signal == SIGINT) &&
	       workload_await_signal(workload, GRACE_MILLISECONDS))
		if (read_signals(workload) && workload->from_terminal)
			return;
}

static void workload_end(struct workload *workload)
{
	if (workload->gate_fd >= 0) {
		close_fd(&workload->gate_fd);
		reap(workload, 0);
		workload->status = 0;
	}
	give_grace(workload);
	/* One that ignores this is killed when the user asks again. */
	for (int how = SIGTERM; workload->pid; how = SIGKILL) {
		kill(workload->pid, how);
		while (workload->pid && !(workload_await_signal(workload, -1) && read_signals(workload)))
			continue;
	}
}

void workload_finish(struct workload *workload, struct runtime *runtime)
{
	bool is_cut_short = workload->pid && !workload->stop_signal;
	if (!workload->pid && workload->fatal_signal && !workload->stop_signal)
		runtime_say(runtime, SEVERITY_WARNING, "'%s' was killed by signal %d (%s)", workload->name,
		            workload->fatal_signal, strsignal(workload->fatal_signal));
	workload_end(workload);
	workload->status = is_cut_short ? 0 : workload->status;
}

void workload_close(struct workload *workload)
{
	workload_end(workload);
	if (workload->signal_fd < 0)
		return;
	read_signals(workload);
	close_fd(&workload->signal_fd);
	pthread_sigmask(SIG_SETMASK, &workload->former_mask, NULL);
}
