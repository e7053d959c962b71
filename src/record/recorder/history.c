#include "record/recorder/history.h"

#include "base/sort.h"
#include "record/recorder/binaries.h"
#include "record/recorder/ring.h"

#include <errno.h>
#include <signal.h>

struct old_record {
	uint32_t type;
	uint16_t misc;
	uint64_t start, end; /* of a mapping or a kernel symbol */
	struct decoded_record fields;
};

enum {
	THREAD_PID,
	THREAD_NAME, /* a record's index plus one, or 0 */
	THREAD_LIVES,
	THREAD_WORDS,
};

/* The tasks and mappings that a run of records leaves behind. */
struct state {
	VEC(struct old_record) records;
	struct key_table threads;
	struct key_table processes; /* pid: whether a thread lives; numbered as `mappings` */
	VEC(u32_vec) mappings;      /* indexes of records, the oldest first */
};

static void state_free(struct state *state)
{
	vec_each (list, &state->mappings)
		vec_free(list);
	vec_free(&state->mappings);
	vec_free(&state->records);
	key_table_free(&state->threads);
	key_table_free(&state->processes);
}

static uint32_t process_of(struct state *state, int32_t pid)
{
	uint32_t id = key_table_add(&state->processes, &(uint64_t){(uint32_t)pid});
	if (id == state->mappings.count)
		vec_add(&state->mappings);
	return id;
}

static uint64_t *thread_of(struct state *state, int32_t tid)
{
	return key_table_at(&state->threads, &(uint64_t){(uint32_t)tid});
}

static uint64_t *living_thread(struct state *state, int32_t pid, int32_t tid)
{
	uint64_t *thread = thread_of(state, tid);
	thread[THREAD_PID] = (uint32_t)pid;
	thread[THREAD_LIVES] = true;
	return thread;
}

static void replay_fork(struct state *state, const struct old_record *record)
{
	const struct task_record *task = &record->fields.task;
	uint64_t name = thread_of(state, task->parent_tid)[THREAD_NAME];
	living_thread(state, task->pid, task->tid)[THREAD_NAME] = name;
	if (task->pid == task->parent_pid)
		return;
	uint32_t parent = process_of(state, task->parent_pid), child = process_of(state, task->pid);
	u32_vec *lists = state->mappings.items;
	lists[child].count = 0;
	if (!(record->misc & MISC_FORK_EXEC))
		vec_each (index, &lists[parent])
			vec_push(&lists[child], *index);
}

/* Records without a time are the state of an earlier moment, and cover nothing. */
static void replay_mapping(struct state *state, int32_t pid, uint32_t index, bool removes)
{
	const struct old_record *records = state->records.items, *record = &records[index];
	uint32_t process = process_of(state, pid);
	u32_vec *list = &state->mappings.items[process];
	if (record->fields.trailer.time) {
		size_t kept = 0;
		vec_each (other, list)
			if (records[*other].start < record->start || records[*other].end > record->end)
				list->items[kept++] = *other;
		list->count = kept;
	}
	if (!removes)
		vec_push(list, index);
}

static void replay(struct state *state, uint32_t index)
{
	struct old_record *record = &state->records.items[index];
	const struct decoded_record *fields = &record->fields;
	switch (record->type) {
	case RECORD_FORK:
		replay_fork(state, record);
		break;
	case RECORD_EXIT:
		thread_of(state, fields->task.tid)[THREAD_LIVES] = false;
		break;
	case RECORD_COMM:
		living_thread(state, fields->comm.pid, fields->comm.tid)[THREAD_NAME] = index + 1;
		if (record->misc & MISC_COMM_EXEC) {
			uint32_t process = process_of(state, fields->comm.pid);
			state->mappings.items[process].count = 0;
		}
		break;
	case RECORD_KSYMBOL:
		record->start = fields->ksymbol.address;
		record->end = record->start + fields->ksymbol.size;
		replay_mapping(state, KERNEL_PID, index, fields->ksymbol.flags & KSYMBOL_UNREGISTER);
		break;
	default:
		record->start = fields->mmap.start;
		record->end = record->start + fields->mmap.size;
		replay_mapping(state, fields->mmap.pid, index, false);
		if (fields->mmap.pid != KERNEL_PID)
			living_thread(state, fields->mmap.pid, fields->mmap.tid);
	}
}

bool record_is_lasting(uint32_t type)
{
	return type == RECORD_MMAP || type == RECORD_MMAP2 || type == RECORD_COMM ||
	       type == RECORD_FORK || type == RECORD_EXIT || type == RECORD_KSYMBOL;
}

/* Replays the records up to the horizon, and copies the others. */
static void replay_old_records(struct history *history, uint64_t horizon, struct state *state,
                               struct strbuf *rest)
{
	AUTO_VEC VEC(struct sort_pair) order = {0};
	struct bytes all = encoded(&history->records);
	for (size_t at = 0, size; at < all.size; at += size) {
		size = load_u16(all.data + at + 6, false);
		struct record record = record_in_memory((struct bytes){all.data + at, size});
		struct old_record old = {.type = record.type, .misc = record.misc};
		bool is_lasting = record_is_lasting(record.type);
		struct error *error =
		    is_lasting ? record_decode(history->layout, &record, &old.fields) : NULL;
		uint64_t time = old.fields.trailer.time;
		if (error) {
			runtime_say_error(history->runtime, SEVERITY_WARNING, error);
		} else if (is_lasting && time <= horizon) {
			vec_push(&order, (struct sort_pair){time, state->records.count});
			vec_push(&state->records, old);
		} else {
			strbuf_add(rest, all.data + at, size);
			history->last_record_time = MAX(history->last_record_time, time);
		}
	}
	sort_pairs(order.items, order.count);
	vec_each (next, &order)
		replay(state, next->value);
}

/* Not every end has a record: some are lost, and tasks that are not followed have none. */
static void end_missing_threads(struct history *history, struct state *state, uint64_t kept_since)
{
	uint64_t now = monotonic_now();
	struct key_table *before = &history->missing, missing = KEY_TABLE(1, 1);
	for (uint32_t id = 0; id < state->threads.count; id++) {
		uint64_t *tid = key_table_key(&state->threads, id);
		uint64_t *thread = key_table_values(&state->threads, id);
		if (!thread[THREAD_LIVES] || (int32_t)*tid <= 0 || kill(*tid, 0) == 0 || errno != ESRCH)
			continue;
		uint32_t row = key_table_find(before, tid);
		uint64_t since = row == NO_ID ? now : *key_table_values(before, row);
		if (since + SETTLING_TIME < kept_since)
			thread[THREAD_LIVES] = false;
		else
			*key_table_at(&missing, tid) = since;
	}
	key_table_free(before);
	*before = missing;
}

static void write_state(struct state *state, const struct event_attr *attr, struct encoder *out)
{
	for (uint32_t id = 0; id < state->threads.count; id++) {
		const uint64_t *thread = key_table_values(&state->threads, id);
		if (!thread[THREAD_LIVES])
			continue;
		uint32_t process = process_of(state, thread[THREAD_PID]);
		*key_table_values(&state->processes, process) = true;
		if (!thread[THREAD_NAME])
			continue;
		struct comm_record comm = {thread[THREAD_PID], *key_table_key(&state->threads, id),
		                           state->records.items[thread[THREAD_NAME] - 1].fields.comm.name};
		encode_record(out, attr, RECORD_COMM, 0, &(struct decoded_record){.comm = comm});
	}
	for (uint32_t id = 0; id < state->processes.count; id++) {
		if (!*key_table_values(&state->processes, id))
			continue;
		vec_each (index, &state->mappings.items[id]) {
			struct old_record record = state->records.items[*index];
			record.fields.trailer = (struct record_trailer){0};
			if (record.type != RECORD_KSYMBOL)
				record.fields.mmap.pid = record.fields.mmap.tid =
				    *key_table_key(&state->processes, id);
			encode_record(out, attr, record.type, record.misc, &record.fields);
		}
	}
}

void history_fold(struct history *history, uint64_t horizon, uint64_t kept_since)
{
	AUTO(state_free) struct state state = {.threads = KEY_TABLE(1, THREAD_WORDS),
	                                       .processes = KEY_TABLE(1, 1)};
	AUTO(strbuf_free) struct strbuf rest = {0};
	uint32_t kernel = process_of(&state, KERNEL_PID);
	*key_table_values(&state.processes, kernel) = true;
	replay_old_records(history, horizon, &state, &rest);
	end_missing_threads(history, &state, kept_since);
	struct encoder folded = {0};
	write_state(&state, &history->layout->events.items->attr, &folded);
	strbuf_add(&folded.bytes, rest.data, rest.size);
	strbuf_free(&history->records.bytes);
	history->records = folded;
}

void history_free(struct history *history)
{
	strbuf_free(&history->records.bytes);
	key_table_free(&history->missing);
}
