/* When, by the calendar, something in a recording of this machine happened. */
#include "base/clock.h"
#include "image/internal.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* No system call reads the events' own clock, but mapping a ring puts a timed record into it. */
static uint64_t read_event_clock(void)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
	                               .size = sizeof attr,
	                               .config = PERF_COUNT_SW_DUMMY,
	                               .sample_type = PERF_SAMPLE_TIME,
	                               .exclude_kernel = 1,
	                               .exclude_hv = 1,
	                               .mmap_data = 1,
	                               .sample_id_all = 1};
	AUTO(close_fd) int fd =
	    (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page = sysconf(_SC_PAGESIZE);
	uint8_t *ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return 0;
	uint16_t size = load_u16(ring + page + offsetof(struct perf_event_header, size), false);
	uint64_t time = size ? load_u64(ring + page + size - sizeof time, false) : 0;
	munmap(ring, 2 * page);
	return time;
}

static void measure_event_clock(void *argument)
{
	struct image_set *set = argument;
	set->event_clock.time = read_event_clock();
	set->event_clock.time_of_day = clock_now(CLOCK_REALTIME);
}

/* The latest time of day that `time` can stand for. Clocks drift by under a thousandth. */
static double latest_time_of_day(struct clock_pair reference, uint64_t time)
{
	double since = (double)time - (double)reference.time;
	return (double)reference.time_of_day + since + MAX(since, -since) / 1000;
}

/*
 * The clocks of events count from the boot. If that was an earlier one, or the machine has slept
 * since, the moment is only longer ago than it seems.
 */
static bool is_after_event_time(struct image_set *set, double moment, uint64_t time)
{
	const struct image_options *options = &set->options;
	if (options->clock_reference.time_of_day)
		return moment > latest_time_of_day(options->clock_reference, time);
	clockid_t clock = options->has_clock ? options->clock : CLOCK_MONOTONIC;
	int64_t uptime = clock_now(clock);
	double latest =
	    latest_time_of_day((struct clock_pair){clock_now(CLOCK_REALTIME), uptime}, time);
	if (options->has_clock)
		return moment > latest;
	/* The events' own clock is near the monotonic one, and takes milliseconds to read. */
	double margin = SECOND + (double)uptime / 1000;
	if (moment < latest - margin)
		return false;
	once_run(&set->event_clock_read, measure_event_clock, set);
	return moment >
	       (set->event_clock.time ? latest_time_of_day(set->event_clock, time) : latest + margin);
}

bool is_after_mapping(const struct image *image, struct timespec moment)
{
	struct image_set *set = image->set;
	uint64_t time = image->identity.mapped_at ?: set->options.first_sample_time;
	/* A file from a server whose clock is ahead would seem changed for ever. */
	if (nanoseconds(moment) > clock_now(CLOCK_REALTIME))
		return false;
	return (set->options.recorded_at.tv_sec &&
	        nanoseconds(moment) > nanoseconds(set->options.recorded_at)) ||
	       (time && is_after_event_time(set, (double)nanoseconds(moment), time));
}
