/* Answers questions about a finished timeline. */
#include "timeline/history.h"

/* The stretch of time over which an answer holds. */
struct validity {
	struct moment from, until;
};

static const struct validity always = {.until = {UINT64_MAX, UINT64_MAX}};

enum {
	NEARBY_CHANGES = 32
};

/*
 * The owner's value at the moment, or `initial`; narrows `valid` to where that stays so. The search
 * starts at `hint`, unless that is NULL, and leaves its result there.
 */
static uint32_t value_at(const struct history *history, uint32_t owner, struct moment moment,
                         uint32_t initial, struct validity *valid, uint32_t *hint)
{
	const struct change *changes = history->changes.items;
	uint32_t first = history->first.items[owner], end = history->first.items[owner + 1];
	uint32_t low = first, high = end;
	if (hint && *hint >= first && *hint < end && !moment_before(moment, changes[*hint].from)) {
		low = *hint + 1;
		if (end - low > NEARBY_CHANGES && moment_before(moment, changes[low + NEARBY_CHANGES].from))
			high = low + NEARBY_CHANGES;
		else
			low = first;
	}
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (moment_before(moment, changes[middle].from))
			high = middle;
		else
			low = middle + 1;
	}
	if (low < end && moment_before(changes[low].from, valid->until))
		valid->until = changes[low].from;
	if (low == first)
		return initial;
	if (hint)
		*hint = low - 1;
	if (moment_before(valid->from, changes[low - 1].from))
		valid->from = changes[low - 1].from;
	return changes[low - 1].value;
}

static const struct named_life *life_at(const struct timeline *timeline, int32_t tid,
                                        struct moment moment, struct validity *valid)
{
	uint32_t thread = key_table_find(&timeline->threads, &(uint64_t){(uint32_t)tid});
	if (thread == NO_ID)
		return NULL;
	uint32_t named = value_at(&timeline->thread_history, thread, moment, NO_ID, valid, NULL);
	return named == NO_ID ? NULL : &timeline->named_lives.items[named];
}

void timeline_reader_init(struct timeline_reader *reader, const struct timeline *timeline)
{
	*reader = (struct timeline_reader){.timeline = timeline, .time_mask = timeline->time_mask};
	for (size_t i = 0; i < RANGE_CACHE_SIZE; i++)
		reader->ranges[i].space = NO_ID;
}

void timeline_reader_fill(struct timeline_reader *reader, struct cached_task *slot, int32_t pid,
                          int32_t tid, struct moment moment)
{
	const struct timeline *timeline = reader->timeline;
	struct validity valid = always;
	struct task_state state = {.pid = pid, .tid = tid, .comm = NO_ID, .comm_known = NO_ID};
	const struct named_life *named = life_at(timeline, tid, moment, &valid);
	if (named) {
		const struct life *life = &timeline->lives.items[named->life];
		state.pid = life->pid == -1 ? pid : life->pid;
		state.comm_known = named->comm;
		state.comm = named->comm == NO_ID ? life->first_comm : named->comm;
	} else if (pid != -1) {
		/* A thread that no record names still shares its process's mappings. */
		named = life_at(timeline, pid, moment, &valid);
	}
	const struct history *spaces = &timeline->space_history;
	if (named)
		state.space = value_at(spaces, timeline->lives.items[named->life].process, moment,
		                       EMPTY_SPACE, &valid, &reader->last_change);
	state.kernel_space = value_at(spaces, KERNEL_PROCESS, moment, EMPTY_SPACE, &valid, NULL);
	*slot = (struct cached_task){valid.from, valid.until, pid, state};
}

struct mapped_range timeline_range_at(const struct timeline *timeline, uint32_t space,
                                      uint64_t address)
{
	uint32_t overlay;
	space = spaces_layers(&timeline->spaces, space, &overlay);
	struct space_node piece = spaces_find(&timeline->spaces, space, address);
	if (overlay != EMPTY_SPACE && piece.mapping != NO_ID &&
	    (timeline->mappings.items[piece.mapping].is_jit ||
	     timeline->mappings.items[piece.mapping].is_assembly)) {
		struct space_node code = spaces_find(&timeline->spaces, overlay, address);
		piece.start = MAX(piece.start, code.start);
		piece.last = MIN(piece.last, code.last);
		piece.mapping = code.mapping == NO_ID ? piece.mapping : code.mapping;
	}
	return (struct mapped_range){piece.start, piece.last,
	                             piece.mapping == NO_ID ? NULL
	                                                    : &timeline->mappings.items[piece.mapping]};
}

void timeline_renumber_images(struct timeline *timeline, const uint32_t *new_ids,
                              const uint64_t *shifts)
{
	vec_each (mapping, &timeline->mappings) {
		mapping->bias += shifts[mapping->image];
		mapping->image = new_ids[mapping->image];
	}
}

const char *timeline_name(const struct timeline *timeline, uint32_t comm)
{
	return interner_string(&timeline->names, comm);
}

const char *timeline_cgroup(const struct timeline *timeline, uint64_t id)
{
	uint32_t row = key_table_find(&timeline->cgroups, &id);
	return row == NO_ID ? NULL
	                    : timeline_name(timeline, *key_table_values(&timeline->cgroups, row));
}

size_t timeline_mappings(const struct timeline *timeline, const struct mapping **mappings)
{
	*mappings = timeline->mappings.items;
	return timeline->mappings.count;
}

int32_t timeline_pid_of(const struct timeline *timeline, int32_t tid, struct moment moment)
{
	struct validity valid = always;
	moment.time &= timeline->time_mask;
	const struct named_life *named = life_at(timeline, tid, moment, &valid);
	return named ? timeline->lives.items[named->life].pid : -1;
}

uint32_t timeline_parallelism(const struct timeline *timeline, struct moment moment)
{
	struct validity valid = always;
	moment.time &= timeline->time_mask;
	struct timeline *lazy = (struct timeline *)timeline;
	once_run(&lazy->running_once, timeline_count_running, lazy);
	uint32_t running = value_at(&timeline->running_history, 0, moment, 1, &valid, NULL);
	return MAX(running, 1);
}

void timeline_list_tasks(const struct timeline *timeline, task_summary_vec *tasks)
{
	const uint32_t *spaces = timeline->latest_spaces.items;
	vec_each (life, &timeline->lives) {
		struct task_state state = {life->pid,
		                           life->tid,
		                           life->comm,
		                           life->comm,
		                           spaces[life->process],
		                           spaces[KERNEL_PROCESS]};
		vec_push(tasks, (struct task_summary){state, life->parent_pid, life->parent_tid});
	}
}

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
