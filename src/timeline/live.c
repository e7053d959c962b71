#include "timeline/live.h"

#include "timeline/history.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

enum {
	SPARE_MAPPINGS = 1 << 15, /* so many may be made before those that are gone are forgotten */
};

enum {
	PROCESS_SPACE,
	PROCESS_LEADER_ENDED,
	PROCESS_WORDS,
};

struct live_spaces {
	const struct recording *recording;
	struct image_set *images;
	struct timeline timeline;   /* only its spaces and mappings */
	struct key_table processes; /* by pid */
	struct timeline_reader reader;
};

/* Readers point at mappings, so these must not move as they grow. */
static void make_room(struct live_spaces *live)
{
	struct timeline *timeline = &live->timeline;
	vec_reserve(&timeline->mappings, 2 * timeline->mappings.count + SPARE_MAPPINGS);
	timeline_reader_init(&live->reader, timeline);
}

struct live_spaces *live_spaces_new(const struct recording *recording, struct image_set *images)
{
	struct live_spaces *live = NEW(struct live_spaces);
	live->recording = recording;
	live->images = images;
	live->processes = KEY_TABLE(1, PROCESS_WORDS);
	make_room(live);
	return live;
}

static void free_spaces(struct timeline *timeline, struct key_table *processes)
{
	vec_free(&timeline->mappings);
	spaces_free(&timeline->spaces);
	key_table_free(processes);
}

void live_spaces_free(struct live_spaces *live)
{
	if (live)
		free_spaces(&live->timeline, &live->processes);
	free(live);
}

static uint64_t *process_of(struct live_spaces *live, int32_t pid)
{
	return key_table_at(&live->processes, &(uint64_t){(uint32_t)pid});
}

static void map(struct live_spaces *live, int32_t pid, uint64_t start, uint64_t last,
                const struct mapping *mapping)
{
	struct timeline *timeline = &live->timeline;
	uint64_t *process = process_of(live, pid);
	vec_push(&timeline->mappings, *mapping);
	process[PROCESS_SPACE] = spaces_map(&timeline->spaces, process[PROCESS_SPACE], start, last,
	                                    timeline->mappings.count - 1);
}

/* Keeps only what living processes can still see. */
static void forget_past(struct live_spaces *live)
{
	struct timeline old = live->timeline;
	struct key_table processes = live->processes;
	live->timeline = (struct timeline){0};
	live->processes = KEY_TABLE(1, PROCESS_WORDS);
	for (uint32_t id = 0; id < processes.count; id++) {
		int32_t pid = (int32_t)*key_table_key(&processes, id);
		const uint64_t *process = key_table_values(&processes, id);
		if (process[PROCESS_LEADER_ENDED] && kill(pid, 0) != 0 && errno == ESRCH)
			continue;
		process_of(live, pid)[PROCESS_LEADER_ENDED] = process[PROCESS_LEADER_ENDED];
		struct mapped_range range = {.last = UINT64_MAX};
		do {
			range = timeline_range_at(&old, process[PROCESS_SPACE], range.last + 1);
			if (range.mapping)
				map(live, pid, range.start, range.last, range.mapping);
		} while (range.last != UINT64_MAX);
	}
	free_spaces(&old, &processes);
	make_room(live);
}

static bool follow_mapping(struct live_spaces *live, const struct decoded_record *decoded)
{
	struct mapping mapping;
	if (!(decoded->mmap.prot & PROT_EXEC) ||
	    !timeline_user_mapping(live->recording, live->images, decoded, &mapping))
		return false;
	bool is_full = live->timeline.mappings.count == live->timeline.mappings.capacity;
	if (is_full)
		forget_past(live);
	map(live, decoded->mmap.pid, mapping.start, mapping.end - 1, &mapping);
	return is_full;
}

static void follow_task(struct live_spaces *live, const struct record *record,
                        const struct task_record *task)
{
	if (task->pid != task->tid)
		return;
	if (record->type == RECORD_EXIT) {
		process_of(live, task->pid)[PROCESS_LEADER_ENDED] = true;
	} else if (task->pid != task->parent_pid) {
		uint32_t space = live_spaces_of(live, task->parent_pid);
		uint64_t *child = process_of(live, task->pid);
		child[PROCESS_SPACE] = record->misc & MISC_FORK_EXEC ? EMPTY_SPACE : space;
		child[PROCESS_LEADER_ENDED] = false;
	}
}

bool live_spaces_follow(struct live_spaces *live, const struct record *record)
{
	bool is_mapping = (record->type == RECORD_MMAP || record->type == RECORD_MMAP2) &&
	                  (record->misc & MISC_MODE_MASK) == MODE_USER;
	if (!is_mapping && record->type != RECORD_FORK && record->type != RECORD_EXIT)
		return false;
	struct decoded_record decoded;
	struct error *error = record_decode(live->recording, record, &decoded);
	if (error) {
		error_free(error);
		return false;
	}
	if (is_mapping)
		return follow_mapping(live, &decoded);
	follow_task(live, record, &decoded.task);
	return false;
}

uint32_t live_spaces_of(const struct live_spaces *live, int32_t pid)
{
	uint32_t row = key_table_find(&live->processes, &(uint64_t){(uint32_t)pid});
	return row == NO_ID ? EMPTY_SPACE : key_table_values(&live->processes, row)[PROCESS_SPACE];
}

struct timeline_reader *live_spaces_reader(struct live_spaces *live)
{
	return &live->reader;
}
