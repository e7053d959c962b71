/* Which cgroup namespace each thread was in, from the records of `perf record --namespaces`. */
#include "timeline/history.h"

enum {
	CGROUP_NAMESPACE = 6, /* its place in a record's list */
	NAMESPACE_SIZE = 16,
};

static int compare_changes(const void *left, const void *right)
{
	const struct namespace_change *a = left, *b = right;
	if (a->tid != b->tid)
		return COMPARE(a->tid, b->tid);
	return moment_before(b->from, a->from) - moment_before(a->from, b->from);
}

static struct error *add_change(struct timeline *timeline, const struct recording *recording,
                                const struct record *record)
{
	struct cursor fields;
	struct record_trailer trailer;
	TRY(record_split(recording, record, &fields, &trailer));
	cursor_u32(&fields); /* the process */
	int32_t tid = (int32_t)cursor_u32(&fields);
	if (cursor_u64(&fields) <= CGROUP_NAMESPACE && !fields.overrun)
		return NULL;
	cursor_take(&fields, (size_t)CGROUP_NAMESPACE * NAMESPACE_SIZE);
	uint64_t device = cursor_u64(&fields), inode = cursor_u64(&fields);
	if (fields.overrun)
		return record_too_short(recording, record);
	uint64_t time = trailer.time == UINT64_MAX ? 0 : trailer.time & timeline->time_mask;
	struct moment from = {time, !time && timeline->time_mask ? 0 : record->position};
	vec_push(&timeline->namespaces,
	         (struct namespace_change){from, device << 32 | (uint32_t)inode, tid});
	return NULL;
}

void timeline_read_namespaces(struct timeline *timeline, const struct recording *recording,
                              struct runtime *runtime)
{
	if (!recording->record_counts[RECORD_NAMESPACES])
		return;
	const struct chunk *chunk = recording->chunks.items;
	struct error *first_error = NULL;
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_onward(recording, *position, &chunk);
		struct error *error =
		    record.type == RECORD_NAMESPACES ? add_change(timeline, recording, &record) : NULL;
		if (first_error)
			error_free(error);
		else
			first_error = error;
	}
	runtime_say_error(runtime, SEVERITY_DAMAGE, first_error);
	vec_sort(&timeline->namespaces, compare_changes);
}

uint64_t timeline_cgroup_namespace(const struct timeline *timeline, int32_t tid,
                                   struct moment moment)
{
	const struct namespace_change *changes = timeline->namespaces.items;
	struct namespace_change sought = {{moment.time & timeline->time_mask, moment.position},
	                                  .tid = tid};
	size_t low = 0, high = timeline->namespaces.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_changes(&changes[middle], &sought) > 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low && changes[low - 1].tid == tid ? changes[low - 1].id : 0;
}
