/*
 * A new thread inherits the counters that its parent has at that moment: all, some or none, and the
 * kernel does not say which. So if threads start meanwhile, each thread's counters are opened again
 * between two sets of markers. These are dummy events that are inherited in the same way, and write
 * a record when their thread runs. A thread with a last marker has all counters, and one without a
 * first marker has none. For one in between, the parent's counters are closed, which takes them
 * from all its heirs, and are opened anew.
 */

#include "base/key_table.h"
#include "record/counters.h"
#include "record/ring.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	/* A listing may skip threads while others end, and lacks one that is still being made. */
	CLEAN_ROUNDS = 2,
	PAUSE_MICROSECONDS = 200,
	PATIENCE_SECONDS = 5,
	PATIENCE_FACTOR = 50, /* and so many times what the first opening took */
	MARKER_RECORD_SIZE = 24,
};

/* One opening of the counters on one thread. */
struct attempt {
	int tid;
	bool is_open;
	u32_vec markers; /* descriptors */
};

struct attacher {
	selector_vec *events;
	struct host *host;
	struct target *target;
	const bool *is_wanted; /* by event: whether it is opened for each thread */
	uint64_t deadline;
	selector_vec ring_owners;
	ring_vec rings;
	VEC(struct attempt) attempts;
	struct key_table markers;   /* id: attempt, and whether it is a last marker */
	struct key_table sightings; /* tid, attempt: whether the thread has all its counters */
	struct key_table covered;   /* tid: the open attempt that counts it */
	struct key_table ended;     /* tid */
	bool has_overflowed;
};

static struct event_attr marker_attr(void)
{
	return (struct event_attr){.type = EVENT_SOFTWARE,
	                           .config = SOFTWARE_DUMMY,
	                           .sample_type = SAMPLE_TID | SAMPLE_ID,
	                           .flags = BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV) |
	                                    BIT(ATTR_SAMPLE_ID_ALL)};
}

static void close_all(u32_vec *descriptors)
{
	vec_each (fd, descriptors)
		close(*fd);
	vec_free(descriptors);
}

/*
 * The kernel lets a thread trade its events for an heir's equal copies, and then refuses new
 * members of its groups. An event that is not inherited keeps the two sets unequal.
 */
static void hold_groups(const selector_vec *events, int tid, u32_vec *descriptors)
{
	bool has_groups = false;
	vec_each (event, events)
		has_groups |= event->is_member;
	struct event_attr attr = marker_attr();
	struct counter counter = {.cpu = -1, .tid = tid};
	if (has_groups && counter_open(&attr, &counter) == 0)
		vec_push(descriptors, counter.fd);
}

static void close_attempt(struct attacher *attacher, struct attempt *attempt)
{
	counters_close_thread(attacher->events, attempt->tid);
	close_all(&attempt->markers);
	attempt->is_open = false;
}

static void attacher_free(struct attacher *attacher)
{
	vec_each (attempt, &attacher->attempts)
		close_all(&attempt->markers);
	vec_free(&attacher->attempts);
	rings_free(&attacher->rings);
	selectors_free(&attacher->ring_owners);
	key_table_free(&attacher->markers);
	key_table_free(&attacher->sightings);
	key_table_free(&attacher->covered);
	key_table_free(&attacher->ended);
}

static struct error *map_rings(struct attacher *attacher)
{
	struct selector *owner = vec_add(&attacher->ring_owners);
	owner->attr = marker_attr();
	vec_each (cpu, &attacher->host->online) {
		struct counter counter = {.cpu = *cpu};
		int reason = counter_open(&owner->attr, &counter);
		if (reason)
			return error_errno(reason, "cannot follow new threads");
		vec_push(&owner->counters, counter);
	}
	return rings_map(&attacher->rings, attacher->host, &attacher->ring_owners, 0, 0);
}

static void read_markers(struct attacher *attacher)
{
	AUTO(strbuf_free) struct strbuf scratch = {0};
	vec_each (ring, &attacher->rings) {
		struct ring_content content = ring_peek(ring);
		attacher->has_overflowed |= content.size + MARKER_RECORD_SIZE >= ring->data_size;
		struct bytes record;
		for (uint64_t at = 0; (record = ring_next_record(&content, &at, &scratch)).size;) {
			uint32_t type = load_u32(record.data, false);
			attacher->has_overflowed |= type == RECORD_LOST;
			if (type != RECORD_SWITCH)
				continue;
			uint64_t tid = load_u32(record.data + 12, false),
			         id = load_u64(record.data + 16, false);
			const uint64_t *marker = key_table_at(&attacher->markers, &id);
			*key_table_at(&attacher->sightings, (uint64_t[]){tid, marker[0]}) |= marker[1];
		}
		ring_release(ring, &content);
	}
}

/* For the newest attempt. Returns the reason for a refusal, or 0. */
static int open_markers(struct attacher *attacher, bool are_last)
{
	struct attempt *attempt = vec_last(&attacher->attempts);
	struct event_attr attr = marker_attr();
	attr.flags |= BIT(ATTR_INHERIT) | BIT(ATTR_CONTEXT_SWITCH);
	vec_each (ring, &attacher->rings) {
		struct counter counter = {.cpu = ring->owner.cpu, .tid = attempt->tid};
		int reason = counter_open(&attr, &counter);
		if (reason)
			return reason;
		vec_push(&attempt->markers, counter.fd);
		uint64_t *marker = key_table_at(&attacher->markers, &counter.id);
		marker[0] = attacher->attempts.count - 1;
		marker[1] = are_last;
		if (ioctl(counter.fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner.fd) != 0)
			return errno;
	}
	return 0;
}

static struct error *attach_thread(struct attacher *attacher, int tid)
{
	uint64_t key[] = {tid, attacher->attempts.count};
	vec_push(&attacher->attempts, (struct attempt){.tid = tid, .is_open = true});
	hold_groups(attacher->events, tid, &vec_last(&attacher->attempts)->markers);
	int reason = open_markers(attacher, false);
	reason = reason
	             ?: counters_open_thread(attacher->events, attacher->is_wanted, attacher->host,
	                                     attacher->target, tid);
	reason = reason ?: open_markers(attacher, true);
	read_markers(attacher);
	if (!reason) {
		*key_table_at(&attacher->sightings, key) = true;
		return NULL;
	}
	close_attempt(attacher, vec_last(&attacher->attempts));
	key_table_add(&attacher->ended, key);
	return reason == ESRCH ? NULL : error_errno(reason, "cannot watch thread %d", tid);
}

/* Closes an attempt whose counters some thread has in part, or has beside an older one's. */
static bool close_one_attempt(struct attacher *attacher)
{
	key_table_free(&attacher->covered);
	attacher->covered = KEY_TABLE(1, 1);
	for (uint32_t row = 0; row < attacher->sightings.count; row++) {
		const uint64_t *key = key_table_key(&attacher->sightings, row);
		uint64_t attempt = key[1];
		if (!attacher->attempts.items[attempt].is_open)
			continue;
		bool has_all = *key_table_values(&attacher->sightings, row);
		size_t known = attacher->covered.count;
		uint64_t *other = key_table_at(&attacher->covered, key);
		if (has_all && attacher->covered.count > known) {
			*other = attempt;
			continue;
		}
		close_attempt(attacher,
		              &attacher->attempts.items[has_all ? MAX(attempt, *other) : attempt]);
		return true;
	}
	return false;
}

static void find_covered_threads(struct attacher *attacher)
{
	do
		read_markers(attacher);
	while (close_one_attempt(attacher));
}

/* NO_ID if none counts the thread. */
static uint64_t attempt_of(const struct attacher *attacher, int tid)
{
	uint32_t row = key_table_find(&attacher->covered, &(uint64_t){tid});
	return row == NO_ID ? NO_ID : *key_table_values(&attacher->covered, row);
}

/* Until then, a thread's markers have had no chance to show. */
static bool has_run(struct host *host, struct thread_id thread)
{
	if (number_or(thread_text(host, thread, "schedstat"), 10, 0))
		return true;
	const char *status = thread_text(host, thread, "status");
	return number_or(host_field(host, status, "voluntary_ctxt_switches"), 10, 1) ||
	       number_or(host_field(host, status, "nonvoluntary_ctxt_switches"), 10, 1);
}

static struct error *pause_briefly(struct attacher *attacher)
{
	usleep(PAUSE_MICROSECONDS);
	read_markers(attacher);
	if (attacher->has_overflowed)
		return error_new("they switch too often to be told apart");
	return monotonic_now() > attacher->deadline ? error_new("they start too often") : NULL;
}

/* A round is clean if each listed thread turns out to have had its counters before. */
static struct error *attach_round(struct attacher *attacher, bool *is_clean)
{
	size_t earlier = attacher->attempts.count;
	AUTO_VEC thread_vec bare = {0};
	TRY(target_list_threads(attacher->target, attacher->host));
	find_covered_threads(attacher);
	/* The newest threads are the likeliest to start others, and to end. */
	for (size_t left = attacher->target->threads.count; left--;) {
		struct thread_id thread = attacher->target->threads.items[left];
		if (attempt_of(attacher, thread.tid) != NO_ID ||
		    key_table_find(&attacher->ended, &(uint64_t){thread.tid}) != NO_ID)
			continue;
		vec_push(&bare, thread);
		TRY(attach_thread(attacher, thread.tid));
	}
	TRY(pause_briefly(attacher));
	vec_each (thread, &bare)
		while (earlier && !has_run(attacher->host, *thread))
			TRY(pause_briefly(attacher));
	size_t open_before = 0, open_after = 0;
	for (size_t i = 0; i < earlier; i++)
		open_before += attacher->attempts.items[i].is_open;
	find_covered_threads(attacher);
	for (size_t i = 0; i < earlier; i++)
		open_after += attacher->attempts.items[i].is_open;
	*is_clean = open_after == open_before;
	vec_each (thread, &bare)
		*is_clean &= attempt_of(attacher, thread->tid) < earlier;
	return NULL;
}

static struct error *attach_with_markers(selector_vec *events, struct host *host,
                                         struct target *target, uint64_t deadline)
{
	AUTO_FREE bool *is_wanted = NEW_ARRAY(bool, events->count);
	vec_each (event, events)
		if ((is_wanted[event - events->items] =
		         event->counters.count && event->counters.items->tid >= 0))
			selector_close(event);
	AUTO(attacher_free) struct attacher attacher = {events,
	                                                host,
	                                                target,
	                                                is_wanted,
	                                                deadline,
	                                                .markers = KEY_TABLE(1, 2),
	                                                .sightings = KEY_TABLE(2, 1),
	                                                .ended = KEY_TABLE(1, 0)};
	TRY(map_rings(&attacher));
	for (unsigned clean = 0; clean < CLEAN_ROUNDS;) {
		bool is_clean;
		TRY(attach_round(&attacher, &is_clean));
		clean = is_clean ? clean + 1 : 0;
	}
	return attacher.covered.count ? NULL : error_new("they have ended");
}

/* Lists the target's threads again. */
static bool has_new_threads(struct target *target, struct host *host)
{
	AUTO(key_table_free) struct key_table known = KEY_TABLE(1, 0);
	vec_each (thread, &target->threads)
		key_table_add(&known, &(uint64_t){thread->tid});
	size_t count = known.count;
	for (unsigned round = 0; round < CLEAN_ROUNDS && known.count == count; round++) {
		usleep(PAUSE_MICROSECONDS);
		error_free(target_list_threads(target, host));
		vec_each (thread, &target->threads)
			key_table_add(&known, &(uint64_t){thread->tid});
	}
	return known.count > count;
}

/* All listed threads may have ended, and others have taken over. */
static struct error *open_on_listed(selector_vec *events, struct host *host, struct target *target,
                                    bool skip_unsupported, uint64_t deadline)
{
	for (;;) {
		vec_each (event, events)
			selector_close(event);
		AUTO(close_all) u32_vec held = {0};
		vec_each (thread, &target->threads)
			hold_groups(events, thread->tid, &held);
		struct error *error = counters_open(events, host, target, skip_unsupported);
		if (!error || error->errnum != ESRCH || monotonic_now() > deadline ||
		    !has_new_threads(target, host))
			return error;
		error_free(error);
	}
}

struct error *attach_counters(selector_vec *events, struct host *host, struct target *target,
                              bool skip_unsupported)
{
	bool inherits = false;
	vec_each (event, events)
		inherits |= attr_has(&event->attr, ATTR_INHERIT) && !event->tool;
	if (!inherits || !target_is_processes(target))
		return counters_open(events, host, target, skip_unsupported);
	raise_file_limit();
	uint64_t start = monotonic_now(), deadline = start + PATIENCE_SECONDS * UINT64_C(1000000000);
	TRY(open_on_listed(events, host, target, skip_unsupported, deadline));
	deadline += PATIENCE_FACTOR * (monotonic_now() - start);
	bool has_counters = false;
	vec_each (event, events)
		has_counters |= event->counters.count && event->counters.items->tid >= 0;
	if (!has_counters || !has_new_threads(target, host))
		return NULL;
	struct error *error = attach_with_markers(events, host, target, deadline);
	if (!error)
		return NULL;
	runtime_say_error(
	    host->runtime, SEVERITY_WARNING,
	    error_wrap(error, "threads that started just now may be missed (-a sees all)"));
	error_free(target_list_threads(target, host));
	return open_on_listed(events, host, target, skip_unsupported, deadline);
}
