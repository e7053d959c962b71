/*
 * live_recorder PID ALL LATE KEPT: watches a process with a live recorder on a thread. Writes
 * snapshots of everything, of the second half, and of what is left after forgetting the first.
 * Prints the number of samples at half time and at the end.
 */
#include "base/file.h"
#include "base/parallel.h"
#include "record/recorder/recorder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>

struct watch {
	struct recorder *recorder;
	int stop_fd;
};

static void check(struct error *error)
{
	if (error) {
		fprintf(stderr, "%s\n", error->message);
		exit(EXIT_FAILURE);
	}
}

static void run(void *context)
{
	struct watch *watch = context;
	check(recorder_run(watch->recorder, watch->stop_fd, &(enum recorder_stop){STOP_ASKED}));
}

static uint64_t save(struct recorder *recorder, uint64_t since, const char *path)
{
	AUTO(close_fd) int from = -1, to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct record_totals totals;
	check(recorder_snapshot(recorder, since, &from, &totals));
	if (sendfile(to, from, &(off_t){0}, 1 << 30) < 0)
		check(error_new("cannot write %s", path));
	return totals.samples;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return EXIT_FAILURE;
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct record_options options = {.events = {&(struct event_word){"cpu-clock:u", false}, 1, 1},
	                                 .target.pids = argv[1]};
	struct watch watch = {.stop_fd = eventfd(0, EFD_CLOEXEC)};
	check(recorder_plan(&watch.recorder, &options, 0, &runtime));
	check(recorder_open(watch.recorder));
	check(recorder_begin(watch.recorder, NULL));
	struct job job = {0};
	job_start(&job, run, &watch);
	uint64_t first;
	while ((first = save(watch.recorder, 0, argv[2])) < 300)
		usleep(20000);
	uint64_t half_time = monotonic_now();
	while (save(watch.recorder, half_time, argv[3]) < first + 300)
		usleep(20000);
	eventfd_write(watch.stop_fd, 1);
	job_wait(&job);
	check(recorder_finish(watch.recorder, &(struct record_totals){0}));
	printf("%" PRIu64 " %" PRIu64 "\n", first, save(watch.recorder, 0, argv[2]));
	save(watch.recorder, half_time, argv[3]);
	recorder_forget(watch.recorder, half_time);
	save(watch.recorder, 0, argv[4]);
	recorder_close(&watch.recorder);
	runtime_free(&runtime);
	return EXIT_SUCCESS;
}
