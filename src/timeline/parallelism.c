/* How many threads ran at each moment. It takes every switch, so it is worked out on first use. */
#include "base/sort.h"
#include "timeline/history.h"
#include "timeline/thread_states.h"

struct switch_step {
	uint64_t position;
	int32_t tid;
	bool runs;
};

void timeline_count_running(void *untyped_timeline)
{
	struct timeline *timeline = untyped_timeline;
	const struct recording *recording = timeline->recording;
	AUTO_VEC VEC(struct switch_step) steps = {0};
	AUTO_VEC VEC(struct sort_pair) order = {0};
	struct record record;
	vec_each (chunk, &recording->chunks) {
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_next(&walk, &record);) {
			struct thread_event event;
			struct error *damage = NULL;
			if (thread_event_read(recording, &record, &event, &damage) && event.step != STEP_FORK) {
				/* The recorded command starts on a CPU, with no switch to say so. */
				bool runs = event.step == STEP_RUN || event.step == STEP_EXEC;
				vec_push(&order, (struct sort_pair){event.time & timeline->time_mask, steps.count});
				vec_push(&steps, (struct switch_step){record.position, event.tid, runs});
			}
			error_free(damage);
		}
		recording_release(recording, chunk);
	}
	sort_pairs(order.items, order.count);
	/* By thread, so that a lost record cannot shift the count for good. */
	AUTO(key_table_free) struct key_table threads = KEY_TABLE(1, 1);
	struct history *history = &timeline->running_history;
	uint32_t count = 0;
	vec_each (next, &order) {
		const struct switch_step *step = &steps.items[next->value];
		uint64_t *runs = key_table_at(&threads, &(uint64_t){(uint32_t)step->tid});
		if (*runs == step->runs)
			continue;
		*runs = step->runs;
		count += step->runs ? 1 : -1;
		vec_push(&history->changes, (struct change){{next->key, step->position}, 0, count});
	}
	vec_push(&history->first, 0);
	vec_push(&history->first, history->changes.count);
}
