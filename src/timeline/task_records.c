#include "timeline/task_records.h"

#include "base/parallel.h"
#include "base/sort.h"

enum {
	SLICE_SIZE = 2048,
	MOST_THREADS = 4, /* more would only wait for their turns */
	DAMAGE_REPORT_LIMIT = 5,
};

struct slice {
	VEC(struct task_record_entry) entries;
	VEC(struct error *) errors;
};

struct visit {
	const struct recording *recording;
	struct runtime *runtime;
	void (*function)(void *context, const struct task_record_entry *entry);
	void *context;
	u64_vec starts;                    /* of the slices in recording.side_records, and their end */
	struct slice slices[MOST_THREADS]; /* by worker */

	pthread_mutex_t lock; /* of the rest */
	pthread_cond_t turn_passed;
	size_t turn, damaged;
	const struct chunk *chunk;
};

static bool shapes_timeline(uint32_t type)
{
	return type == RECORD_MMAP || type == RECORD_MMAP2 || type == RECORD_COMM ||
	       type == RECORD_FORK || type == RECORD_KSYMBOL || type == RECORD_CGROUP ||
	       type == RECORD_EXIT;
}

static void decode_slice(const struct recording *recording, size_t first, size_t end,
                         struct slice *slice)
{
	slice->entries.count = slice->errors.count = 0;
	vec_reserve(&slice->entries, end - first);
	for (size_t i = first; i < end; i++) {
		struct record record = recording_record_at(recording, recording->side_records.items[i]);
		if (!shapes_timeline(record.type))
			continue;
		struct task_record_entry *entry = &slice->entries.items[slice->entries.count];
		entry->index = i;
		entry->type = record.type;
		entry->misc = record.misc;
		struct error *error = record_decode(recording, &record, &entry->decoded);
		if (error)
			vec_push(&slice->errors, error);
		else
			slice->entries.count++;
	}
}

/* Where samples lie between the records, a slice ends early, so that few pages are held at once. */
static u64_vec cut_into_slices(const u64_vec *positions)
{
	const uint64_t widest = 2 << 20;
	u64_vec starts = {0};
	for (size_t first = 0; first < positions->count;) {
		vec_push(&starts, first);
		first += count_at_most(positions->items + first, MIN(positions->count - first, SLICE_SIZE),
		                       sizeof *positions->items, positions->items[first] + widest);
	}
	vec_push(&starts, positions->count);
	return starts;
}

static void visit_slice(void *context, unsigned worker, size_t index)
{
	struct visit *visit = context;
	const struct recording *recording = visit->recording;
	size_t end = visit->starts.items[index + 1];
	struct slice slice = visit->slices[worker];
	decode_slice(recording, visit->starts.items[index], end, &slice);
	visit->slices[worker] = slice;

	LOCK_SCOPE(&visit->lock);
	while (visit->turn != index)
		pthread_cond_wait(&visit->turn_passed, &visit->lock);
	vec_each (error, &slice.errors) {
		if (visit->damaged++ < DAMAGE_REPORT_LIMIT)
			runtime_say_error(visit->runtime, SEVERITY_DAMAGE, *error);
		else
			error_free(*error);
	}
	vec_each (entry, &slice.entries)
		visit->function(visit->context, entry);
	recording_record_onward(recording, recording->side_records.items[end - 1], &visit->chunk);
	visit->turn++;
	pthread_cond_broadcast(&visit->turn_passed);
}

void visit_task_records(const struct recording *recording, struct runtime *runtime,
                        void (*visit)(void *context, const struct task_record_entry *entry),
                        void *context)
{
	if (recording->side_records.count >= NO_ID)
		out_of_memory();
	struct visit state = {recording,
	                      runtime,
	                      visit,
	                      context,
	                      .starts = cut_into_slices(&recording->side_records),
	                      .lock = PTHREAD_MUTEX_INITIALIZER,
	                      .turn_passed = PTHREAD_COND_INITIALIZER,
	                      .chunk = recording->chunks.items};
	size_t threads = MIN(runtime->threads, 1 + recording->side_records.count / SLICE_SIZE);
	parallel_each(MIN(threads, MOST_THREADS), state.starts.count - 1, visit_slice, &state);
	for (size_t i = 0; i < MOST_THREADS; i++) {
		vec_free(&state.slices[i].entries);
		vec_free(&state.slices[i].errors);
	}
	vec_free(&state.starts);
}
