#include "record/recorder/end_watch.h"

#include "base/file.h"
#include "record/recorder/ring_queue.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

struct end_watch {
	const struct target *target;
	const selector_vec *events;
	struct host host; /* the recorder's own is in use meanwhile */
	int quit_fd, command_fd, signal_fd;
	pthread_t thread;
	struct run_times reading; /* without an elapsed time until the end is seen */
};

/* Signals are not read, so they stay pending for the thread that runs the command. */
static void *await_end(void *argument)
{
	struct end_watch *watch = argument;
	struct pollfd ends[] = {{.fd = watch->quit_fd, .events = POLLIN},
	                        {.fd = watch->command_fd, .events = POLLIN},
	                        {.fd = watch->signal_fd, .events = POLLIN}};
	ask_for_quick_wakeups();
	while (poll(ends, ARRAY_COUNT(ends), -1) < 0)
		if (errno != EINTR)
			return NULL;
	if (ends[0].revents)
		return NULL;
	if (watch->target->is_command) {
		watch->reading.elapsed = monotonic_now();
	} else {
		counters_switch(watch->events, false);
		watch->reading = stopwatch_read(&watch->host, watch->target, NULL);
	}
	return NULL;
}

static void end_watch_free(struct end_watch *watch)
{
	close_fd(&watch->quit_fd);
	close_fd(&watch->command_fd);
	close_fd(&watch->signal_fd);
	host_close(&watch->host);
	free(watch);
}

struct end_watch *end_watch_start(const struct host *host, const struct target *target,
                                  const selector_vec *events, const struct workload *workload)
{
	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGHUP);
	struct end_watch *watch = NEW(struct end_watch);
	*watch = (struct end_watch){
	    .target = target,
	    .events = events,
	    .host = {.runtime = host->runtime, .sysfs = host->sysfs, .proc_depth = host->proc_depth},
	    .quit_fd = eventfd(0, EFD_CLOEXEC),
	    .command_fd = workload->pid ? syscall(SYS_pidfd_open, workload->pid, 0) : -1,
	    .signal_fd = target->is_command ? -1 : signalfd(-1, &stops, SFD_CLOEXEC)};
	if (watch->quit_fd >= 0 && (watch->command_fd >= 0 || watch->signal_fd >= 0) &&
	    pthread_create(&watch->thread, NULL, await_end, watch) == 0)
		return watch;
	end_watch_free(watch);
	return NULL;
}

void end_watch_stop(struct end_watch **handle, struct run_times *reading)
{
	struct end_watch *watch = *handle;
	if (!watch)
		return;
	eventfd_write(watch->quit_fd, 1);
	pthread_join(watch->thread, NULL);
	if (reading && watch->reading.elapsed) {
		if (watch->target->is_command)
			reading->elapsed = MIN(reading->elapsed, watch->reading.elapsed);
		else
			*reading = watch->reading;
	}
	end_watch_free(watch);
	*handle = NULL;
}
