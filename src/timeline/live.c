#include "timeline/live.h"

#include "image/jit/growing_dump.h"
#include "timeline/copied_text.h"
#include "timeline/history.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

enum {
	SPARE_MAPPINGS = 1 << 15, /* so many may be made before those that are gone are forgotten */
	MOST_DUMPS = 128,
};

enum {
	PROCESS_SPACE,
	PROCESS_OVERLAY, /* the functions of its jitdump */
	PROCESS_VERSION, /* both together */
	PROCESS_PROGRAM, /* the image that it executes, plus one */
	PROCESS_LEADER_ENDED,
	PROCESS_WORDS,
};

struct live_spaces {
	const struct recording *recording;
	struct image_set *images;
	struct timeline timeline;   /* only its spaces and mappings */
	struct key_table processes; /* by pid */
	struct timeline_reader reader;
	VEC(struct growing_dump) dumps;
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
	if (!live)
		return;
	free_spaces(&live->timeline, &live->processes);
	vec_each (dump, &live->dumps)
		growing_dump_close(dump);
	vec_free(&live->dumps);
	free(live);
}

static uint64_t *process_of(struct live_spaces *live, int32_t pid)
{
	return key_table_at(&live->processes, &(uint64_t){(uint32_t)pid});
}

static void map(struct live_spaces *live, int32_t pid, unsigned layer, uint64_t start,
                uint64_t last, const struct mapping *mapping)
{
	struct timeline *timeline = &live->timeline;
	uint64_t *process = process_of(live, pid);
	vec_push(&timeline->mappings, *mapping);
	process[layer] =
	    spaces_map(&timeline->spaces, process[layer], start, last, timeline->mappings.count - 1);
	process[PROCESS_SPACE] =
	    fill_copied_text(timeline, process[PROCESS_SPACE], timeline->mappings.count - 1);
	process[PROCESS_VERSION] =
	    spaces_overlay(&timeline->spaces, process[PROCESS_SPACE], process[PROCESS_OVERLAY]);
}

static uint32_t move_image(struct live_spaces *live, struct image_set *former, uint32_t id)
{
	return former == live->images ? id : live_image_move(image_set_get(former, id), live->images);
}

/* Keeps only what living processes can still see. Their images are those of the `former` set. */
static void forget_past(struct live_spaces *live, struct image_set *former)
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
		if (process[PROCESS_PROGRAM])
			process_of(live, pid)[PROCESS_PROGRAM] =
			    move_image(live, former, process[PROCESS_PROGRAM] - 1) + 1;
		for (unsigned layer = PROCESS_SPACE; layer <= PROCESS_OVERLAY; layer++) {
			struct mapped_range range = {.last = UINT64_MAX};
			do {
				range = timeline_range_at(&old, process[layer], range.last + 1);
				if (!range.mapping)
					continue;
				struct mapping mapping = *range.mapping;
				mapping.image = move_image(live, former, mapping.image);
				map(live, pid, layer, range.start, range.last, &mapping);
			} while (range.last != UINT64_MAX);
		}
	}
	free_spaces(&old, &processes);
	make_room(live);
}

void live_spaces_move(struct live_spaces *live, struct image_set *images)
{
	struct image_set *former = live->images;
	live->images = images;
	forget_past(live, former);
	vec_each (dump, &live->dumps) {
		dump->image_id = live_image_move(dump->image, images);
		dump->image = image_set_get(images, dump->image_id);
	}
}

/* Returns true if the mappings have moved. Filling a hole in copied text takes a second one. */
static bool add_mapping(struct live_spaces *live, int32_t pid, unsigned layer,
                        const struct mapping *mapping)
{
	bool is_full = live->timeline.mappings.count + 2 > live->timeline.mappings.capacity;
	if (is_full)
		forget_past(live, live->images);
	map(live, pid, layer, mapping->start, mapping->end - 1, mapping);
	return is_full;
}

static struct growing_dump *dump_of(const struct live_spaces *live, int32_t pid)
{
	vec_each (dump, &live->dumps)
		if (dump->pid == pid)
			return dump;
	return NULL;
}

static void close_dump(struct live_spaces *live, int32_t pid)
{
	struct growing_dump *dump = dump_of(live, pid);
	if (!dump)
		return;
	growing_dump_close(dump);
	*dump = live->dumps.items[--live->dumps.count];
}

void live_spaces_read_dumps(struct live_spaces *live)
{
	vec_each (dump, &live->dumps)
		growing_dump_read(dump);
}

bool live_spaces_place_code(struct live_spaces *live, int32_t pid, uint64_t time)
{
	struct growing_dump *dump = dump_of(live, pid);
	bool has_moved = false;
	for (const struct jit_placement *code; dump && (code = growing_dump_next(dump, time));)
		has_moved |= add_mapping(live, pid, PROCESS_OVERLAY,
		                         &(struct mapping){code->start, code->start + code->size,
		                                           code->start - code->address,
		                                           .image = dump->image_id, .prot = PROT_EXEC});
	return has_moved;
}

static bool follow_mapping(struct live_spaces *live, const struct decoded_record *decoded)
{
	struct mapping mapping;
	if (!(decoded->mmap.prot & PROT_EXEC) ||
	    !timeline_user_mapping(live->recording, live->images, decoded, &mapping))
		return false;
	int32_t pid = decoded->mmap.pid;
	uint64_t *process = process_of(live, pid);
	process[PROCESS_PROGRAM] = process[PROCESS_PROGRAM] ?: mapping.image + 1;
	if (mapping.is_jit && is_copy_of_text(&live->timeline, process[PROCESS_SPACE],
	                                      process[PROCESS_PROGRAM] - 1, &mapping))
		return false;
	if (is_jit_dump_path(decoded->mmap.path) && live->dumps.count < MOST_DUMPS) {
		close_dump(live, pid);
		growing_dump_open(vec_add(&live->dumps), live->images, pid, decoded->mmap.path);
	}
	return add_mapping(live, pid, PROCESS_SPACE, &mapping);
}

static void follow_exec(struct live_spaces *live, int32_t pid)
{
	uint64_t *process = process_of(live, pid);
	process[PROCESS_PROGRAM] = 0;
	process[PROCESS_OVERLAY] = EMPTY_SPACE;
	process[PROCESS_VERSION] = process[PROCESS_SPACE];
	close_dump(live, pid);
}

static void follow_task(struct live_spaces *live, const struct record *record,
                        const struct task_record *task)
{
	if (task->pid != task->tid)
		return;
	if (record->type == RECORD_EXIT) {
		process_of(live, task->pid)[PROCESS_LEADER_ENDED] = true;
		close_dump(live, task->pid);
	} else if (task->pid != task->parent_pid) {
		uint64_t inherited[PROCESS_WORDS] = {0};
		if (!(record->misc & MISC_FORK_EXEC))
			memcpy(inherited, process_of(live, task->parent_pid), sizeof inherited);
		inherited[PROCESS_LEADER_ENDED] = false;
		memcpy(process_of(live, task->pid), inherited, sizeof inherited);
	}
}

bool live_spaces_follow(struct live_spaces *live, const struct record *record)
{
	bool is_mapping = (record->type == RECORD_MMAP || record->type == RECORD_MMAP2) &&
	                  (record->misc & MISC_MODE_MASK) == MODE_USER;
	bool is_exec = record->type == RECORD_COMM && record->misc & MISC_COMM_EXEC;
	if (!is_mapping && !is_exec && record->type != RECORD_FORK && record->type != RECORD_EXIT)
		return false;
	struct decoded_record decoded;
	struct error *error = record_decode(live->recording, record, &decoded);
	if (error) {
		error_free(error);
		return false;
	}
	if (is_mapping)
		return follow_mapping(live, &decoded);
	if (is_exec)
		follow_exec(live, decoded.comm.pid);
	else
		follow_task(live, record, &decoded.task);
	return false;
}

uint32_t live_spaces_of(const struct live_spaces *live, int32_t pid)
{
	uint32_t row = key_table_find(&live->processes, &(uint64_t){(uint32_t)pid});
	return row == NO_ID ? EMPTY_SPACE : key_table_values(&live->processes, row)[PROCESS_VERSION];
}

struct timeline_reader *live_spaces_reader(struct live_spaces *live)
{
	return &live->reader;
}
