/*
 * Replays a recording's task and mapping records in order of time. Each mapping record gets its
 * kind of image here, and the bias that turns its addresses into offsets.
 */
#include "base/clock.h"
#include "base/sort.h"
#include "base/text.h"
#include "image/jit/jit.h"
#include "perfdata/features.h"
#include "timeline/copied_text.h"
#include "timeline/history.h"
#include "timeline/task_records.h"

#include <sys/mman.h>

/* Turns mapping records into images. */
struct image_finder {
	const struct recording *recording;
	struct image_set *images;
	uint32_t kernel_image;
	struct interner listed_paths;
	u32_vec listed_binaries; /* by path: index in recording.binaries */
	bool lists_jit_files;
};

/* What an image's name says, which is worked out once for all its mappings. */
struct name_facts {
	bool is_known, is_jit_dump;
	uint8_t runtime; /* enum jit_runtime */
};

struct jit_replay {
	struct timeline *timeline;
	const struct image_finder *finder;
	struct runtime *runtime;
	bool is_needed;         /* else every call returns at once */
	struct key_table dumps; /* pid: the image of the jitdump that it mapped */
	struct key_table lives; /* pid: how many of its processes had JIT code */
	VEC(struct jit_state) processes;
	VEC(struct name_facts) images;
	struct jit_clocks clocks;
	bool has_clocks;
};

#define KERNEL_NAME "[kernel.kallsyms]"

enum {
	RECORDED_MAP_HUGETLB = 0x40000,
	MAP_NAME_SIZE = 32,
	RECENT_VERSIONS = 64,
};

static bool is_guest(enum cpu_mode mode)
{
	return mode == MODE_GUEST_KERNEL || mode == MODE_GUEST_USER;
}

static void image_finder_init(struct image_finder *finder, const struct recording *recording,
                              struct image_set *images)
{
	*finder =
	    (struct image_finder){.recording = recording, .images = images, .kernel_image = NO_ID};
	vec_each (binary, &recording->binaries) {
		if (is_guest(binary->mode))
			continue;
		finder->lists_jit_files |= text_starts_with(binary->path, JIT_NAME_PREFIX);
		uint32_t path = interner_add_string(&finder->listed_paths, binary->path);
		vec_resize(&finder->listed_binaries, finder->listed_paths.entries.count);
		finder->listed_binaries.items[path] = binary - recording->binaries.items;
	}
}

static void image_finder_free(struct image_finder *finder)
{
	interner_free(&finder->listed_paths);
	vec_free(&finder->listed_binaries);
}

static struct build_id listed_build_id(const struct image_finder *finder, const char *path)
{
	uint32_t id = finder->listed_binaries.count
	                  ? interner_find(&finder->listed_paths, path, strlen(path))
	                  : NO_ID;
	if (id == NO_ID)
		return (struct build_id){0};
	return finder->recording->binaries.items[finder->listed_binaries.items[id]].build_id;
}

/* The table lists the kernel by the path of its vmlinux, if the recorder found one. */
static const struct listed_binary *listed_kernel(const struct recording *recording)
{
	vec_each (binary, &recording->binaries) {
		bool is_module = strstr(path_base_name(binary->path), ".ko") ||
		                 (binary->path[0] == '[' && !text_starts_with(binary->path, "[kernel."));
		bool is_path = binary->path[0] == '/' || strstr(binary->path, "vmlinux");
		if (binary->mode == MODE_KERNEL && !is_module && (is_path || binary->path[0] == '['))
			return binary;
	}
	return NULL;
}

static bool describe_kernel_code(const struct image_finder *finder, const struct mmap_record *mmap,
                                 struct image_identity *identity, struct mapping *mapping)
{
	size_t prefix = strlen(KERNEL_NAME) - 1;
	if (strncmp(mmap->path, KERNEL_NAME, prefix) == 0) {
		const struct listed_binary *listed = listed_kernel(finder->recording);
		const char *symbol = mmap->path + prefix + (mmap->path[prefix] != '\0');
		identity->kind = IMAGE_KERNEL;
		identity->name = listed ? listed->path : KERNEL_NAME;
		identity->reference_symbol = *symbol ? symbol : NULL;
		identity->load_address = mmap->page_offset;
		identity->size = mmap->size;
		mapping->bias = 0;
		/* With kptr_restrict, the recorder could not see where the kernel is. */
		if (!mmap->start && !mmap->size)
			mapping->end = UINT64_MAX;
		return true;
	}
	if (mmap->path[0] == '/' || mmap->path[0] == '[') {
		identity->kind = IMAGE_MODULE;
		identity->load_address = mapping->bias = mmap->start;
		identity->size = mmap->size;
		return true;
	}
	/* x86 entry trampolines are a second view of kernel text, whose address is the page offset. */
	mapping->image = finder->kernel_image;
	return finder->kernel_image != NO_ID;
}

static bool is_anonymous(const struct mmap_record *mmap)
{
	return is_anonymous_path(mmap->path) || mmap->flags & RECORDED_MAP_HUGETLB;
}

/* .NET and others write code through one view of a memfd, and run it through another. */
static bool is_code_in_memfd(const struct image_finder *finder, const struct mmap_record *mmap)
{
	return mmap->prot & PROT_EXEC && is_memfd_path(mmap->path) && !mmap->build_id.size &&
	       !listed_build_id(finder, mmap->path).size;
}

/* Writes "/tmp/perf-PID.map" and returns its start. snprintf would cost as much as the rest. */
static const char *map_name(int32_t pid, char room[MAP_NAME_SIZE])
{
	char *at = memcpy(room + MAP_NAME_SIZE - sizeof ".map", ".map", sizeof ".map");
	uint32_t left = pid < 0 ? -(uint32_t)pid : (uint32_t)pid;
	do
		*--at = (char)('0' + left % 10);
	while (left /= 10);
	if (pid < 0)
		*--at = '-';
	for (size_t i = strlen(JIT_NAME_PREFIX); i--;)
		*--at = JIT_NAME_PREFIX[i];
	return at;
}

/* Returns false if the record maps nothing that samples can be in. */
static bool mapping_from_mmap(struct image_finder *finder, const struct mmap_record *mmap,
                              enum cpu_mode mode, uint64_t time, struct mapping *mapping)
{
	uint64_t end = mmap->start + mmap->size;
	*mapping = (struct mapping){.start = mmap->start,
	                            .end = end < mmap->start ? UINT64_MAX : end,
	                            .bias = mmap->start - mmap->page_offset,
	                            .page_offset = mmap->page_offset,
	                            .inode = mmap->inode,
	                            .inode_generation = mmap->inode_generation,
	                            .image = NO_ID,
	                            .prot = mmap->prot,
	                            .flags = mmap->flags,
	                            .major = mmap->major,
	                            .minor = mmap->minor};
	struct image_identity identity = {
	    .name = mmap->path, .build_id = mmap->build_id, .pid = mmap->pid};
	char jit_map[MAP_NAME_SIZE];
	if (is_guest(mode))
		return false;
	if (mode == MODE_KERNEL) {
		if (!describe_kernel_code(finder, mmap, &identity, mapping))
			return false;
	} else if (mmap->path[0] && (is_anonymous(mmap) || is_code_in_memfd(finder, mmap))) {
		identity.kind = mmap->prot & PROT_EXEC ? IMAGE_JIT : IMAGE_MEMORY;
		mapping->is_jit = identity.kind == IMAGE_JIT;
		identity.name = identity.kind == IMAGE_JIT ? map_name(mmap->pid, jit_map) : mmap->path;
		mapping->bias = 0;
	} else if (text_equal(mmap->path, "[vdso]")) {
		identity.kind = IMAGE_VDSO;
		identity.is_32_bit = mmap->start <= UINT32_MAX;
		mapping->bias = mmap->start;
		if (identity.is_32_bit && !identity.build_id.size)
			identity.build_id = listed_build_id(finder, "[vdso32]");
	} else {
		identity.inode = mmap->inode;
		identity.inode_generation = mmap->inode_generation;
		identity.mapped_at = time;
		if (mmap->prot & PROT_EXEC) {
			identity.code_offset = mmap->page_offset;
			identity.code_size = mmap->size;
			mapping->is_assembly = text_ends_with(mmap->path, ".dll");
		}
	}
	if (mapping->end <= mapping->start)
		return false;
	if (mapping->image != NO_ID)
		return true;
	const struct arch *arch = finder->recording->arch;
	bool other_vdso = identity.is_32_bit && arch && arch->word_size == 8;
	if (!identity.build_id.size && !other_vdso && !mapping->is_jit)
		identity.build_id = listed_build_id(finder, identity.name);
	mapping->image = image_set_add(finder->images, &identity);
	if (identity.kind == IMAGE_KERNEL)
		finder->kernel_image = mapping->image;
	return true;
}

bool timeline_user_mapping(const struct recording *recording, struct image_set *images,
                           const struct decoded_record *record, struct mapping *mapping)
{
	AUTO(image_finder_free) struct image_finder finder;
	image_finder_init(&finder, recording, images);
	return mapping_from_mmap(&finder, &record->mmap, MODE_USER, record->trailer.time, mapping);
}

static struct mapping mapping_from_ksymbol(struct image_finder *finder,
                                           const struct ksymbol_record *ksymbol)
{
	struct image_identity identity = {.kind = IMAGE_KSYMBOL,
	                                  .name = ksymbol->name,
	                                  .load_address = ksymbol->address,
	                                  .size = ksymbol->size};
	return (struct mapping){.start = ksymbol->address,
	                        .end = ksymbol->address + ksymbol->size,
	                        .bias = ksymbol->address,
	                        .image = image_set_add(finder->images, &identity),
	                        .prot = PROT_EXEC};
}

/*
 * A jitdump's functions are a second tree over their process's space. So they outlast the mapping
 * records of a runtime that keeps changing the protection of its code, and never hide a file.
 */

/* This is the state of one process. Ids of images and mappings are stored plus one. */
struct jit_state {
	uint64_t started, ended; /* 0 if not recorded */
	bool has_mappings;
	uint32_t life; /* among those of its pid that had JIT code, from 1 */
	int32_t pid;
	enum jit_runtime runtime;
	uint32_t program;   /* the first file of code that it mapped since its exec */
	uint32_t inherited; /* the memory of the nearest ancestor that has a map */
	bool map_was_sought, has_map;
	uint32_t memory, dump, unmoved;
	uint32_t overlay;
	struct moment changed; /* its space, for the last time */
	const char *dump_path;
	uint64_t dump_mapped_at;
	const struct jit_placement *placements;
	size_t placed, placement_count;
};

static void jit_replay_init(struct jit_replay *replay, struct timeline *timeline,
                            const struct image_finder *finder, struct runtime *runtime)
{
	*replay = (struct jit_replay){timeline, finder, runtime, .dumps = KEY_TABLE(1, 1),
	                              .lives = KEY_TABLE(1, 1)};
}

static struct image *image_of(const struct jit_replay *replay, uint32_t id)
{
	return image_set_get(replay->finder->images, id);
}

static const struct name_facts *facts_of(struct jit_replay *replay, uint32_t image)
{
	if (image >= replay->images.count)
		vec_resize(&replay->images, image + 1);
	struct name_facts *facts = &replay->images.items[image];
	if (!facts->is_known) {
		const char *name = image_identity(image_of(replay, image))->name;
		*facts = (struct name_facts){true, is_jit_dump_path(name), jit_runtime_of_binary(name)};
	}
	return facts;
}

/*
 * Sees every mapping of user space before the replay. A runtime announces its jitdump by mapping
 * it. A child may have inherited its parent's too.
 */
static void jit_replay_expect(struct jit_replay *replay, const struct mmap_record *mmap,
                              const struct mapping *mapping)
{
	replay->is_needed |= mapping->is_jit;
	if (mapping->is_jit || !facts_of(replay, mapping->image)->is_jit_dump)
		return;
	if (strtol(path_base_name(mmap->path) + strlen("jit-"), NULL, 10) == mmap->pid ||
	    image_identity(image_of(replay, mapping->image))->pid == mmap->pid)
		*key_table_at(&replay->dumps, &(uint64_t){(uint32_t)mmap->pid}) = mapping->image;
}

static struct jit_state *state_of(struct jit_replay *replay, uint32_t process)
{
	if (process >= replay->processes.count)
		vec_resize(&replay->processes, replay->timeline->latest_spaces.count);
	return &replay->processes.items[process];
}

static struct aux_clock find_counter_clock(const struct recording *recording)
{
	struct aux_clock clock = {0};
	for (size_t i = 0; recording->record_counts[RECORD_TIME_CONV] && !clock.known &&
	                   i < recording->side_records.count;
	     i++) {
		struct record record = recording_record_at(recording, recording->side_records.items[i]);
		struct cursor fields = cursor_over(record.body, recording->swap);
		if (record.type == RECORD_TIME_CONV)
			aux_clock_read(&clock, &fields);
	}
	return clock;
}

static struct jit_clocks relate_clocks(const struct jit_replay *replay)
{
	const struct recording *recording = replay->finder->recording;
	const struct event_attr *attr = &recording->events.items->attr;
	if (!replay->timeline->time_mask)
		return (struct jit_clocks){0};
	if (!attr_has(attr, ATTR_USE_CLOCKID))
		return (struct jit_clocks){.counter = find_counter_clock(recording)};
	struct jit_clocks clocks = {.knows_monotonic = attr->clockid == CLOCK_MONOTONIC,
	                            .knows_time_of_day = attr->clockid == CLOCK_REALTIME};
	struct clock_reference reference;
	if (!recording_clock_reference(recording, &reference))
		return clocks;
	if (!clocks.knows_time_of_day)
		clocks.from_time_of_day = reference.time - reference.time_of_day;
	clocks.knows_time_of_day = true;
	if (reference.monotonic) {
		clocks.knows_monotonic = true;
		clocks.from_monotonic = reference.time - reference.monotonic;
	}
	return clocks;
}

static uint32_t add_code_mapping(struct jit_replay *replay, const struct jit_state *state,
                                 uint64_t start, uint64_t end, uint64_t bias)
{
	vec_push(&replay->timeline->mappings,
	         (struct mapping){start, end, bias, .image = state->dump - 1,
	                          .prot = PROT_READ | PROT_EXEC, .flags = MAP_PRIVATE});
	return replay->timeline->mappings.count - 1;
}

/* Most functions run at the address that they have in the image, and share one mapping. */
static uint32_t mapping_for(struct jit_replay *replay, struct jit_state *state,
                            const struct jit_placement *code)
{
	uint64_t end = code->start + code->size;
	if (code->start != code->address)
		return add_code_mapping(replay, state, code->start, end, code->start - code->address);
	if (!state->unmoved)
		state->unmoved = add_code_mapping(replay, state, code->start, end, 0) + 1;
	struct mapping *shared = &replay->timeline->mappings.items[state->unmoved - 1];
	shared->start = MIN(shared->start, code->start);
	shared->end = MAX(shared->end, end);
	return state->unmoved - 1;
}

static void add_placement(struct jit_replay *replay, struct jit_state *state,
                          const struct jit_placement *code)
{
	struct timeline *timeline = replay->timeline;
	if (code->moved_from) {
		struct space_node old = spaces_find(&timeline->spaces, state->overlay, code->moved_from);
		if (old.mapping != NO_ID &&
		    code->moved_from - timeline->mappings.items[old.mapping].bias == code->address)
			state->overlay =
			    spaces_map(&timeline->spaces, state->overlay, old.start, old.last, NO_ID);
	}
	state->overlay = spaces_map(&timeline->spaces, state->overlay, code->start,
	                            code->start + code->size - 1, mapping_for(replay, state, code));
}

/* Puts the code that the process has compiled so far into its history, and returns its overlay. */
static uint32_t jit_replay_until(struct jit_replay *replay, uint32_t process, struct moment now)
{
	if (!replay->is_needed || !replay->dumps.count)
		return EMPTY_SPACE;
	struct timeline *timeline = replay->timeline;
	struct jit_state *state = state_of(replay, process);
	while (state->placed < state->placement_count &&
	       state->placements[state->placed].time <= now.time) {
		const struct jit_placement *code = &state->placements[state->placed++];
		add_placement(replay, state, code);
		if (code->time > state->changed.time)
			state->changed = (struct moment){code->time, 0};
		if (state->placed < state->placement_count && code[1].time <= state->changed.time)
			continue;
		uint32_t space = spaces_overlay(&timeline->spaces, timeline->latest_spaces.items[process],
		                                state->overlay);
		vec_push(&timeline->space_history.changes, (struct change){state->changed, process, space});
	}
	state->changed = now;
	return state->overlay;
}

/* A later process of the same pid has images of its own, which the inode's number tells apart. */
static uint32_t add_image(struct jit_replay *replay, struct jit_state *state, int32_t pid,
                          bool is_dump)
{
	char name[MAP_NAME_SIZE];
	state->pid = pid;
	if (!state->life)
		state->life = ++*key_table_at(&replay->lives, &(uint64_t){(uint32_t)pid});
	return image_set_add(replay->finder->images,
	                     &(struct image_identity){IMAGE_JIT, map_name(pid, name),
	                                              .inode = state->life - 1, .pid = pid,
	                                              .is_jit_dump = is_dump});
}

static struct jit_process known_facts(struct jit_replay *replay, const struct jit_state *state)
{
	struct jit_process facts = {.runtime = state->runtime};
	/* The recorder keeps only the files of a pid's first process. */
	if (state->life == 1 && replay->finder->lists_jit_files) {
		AUTO_FREE char *map = xasprintf(KEPT_MAP_NAME, state->pid);
		AUTO_FREE char *dump = xasprintf(KEPT_DUMP_NAME, state->pid);
		facts.kept_map = listed_build_id(replay->finder, map);
		facts.kept_dump = listed_build_id(replay->finder, dump);
	}
	if (!state->dump)
		return facts;
	if (!replay->has_clocks)
		replay->clocks = relate_clocks(replay);
	replay->has_clocks = true;
	facts.dump = image_of(replay, state->dump - 1);
	facts.dump_path = state->dump_path;
	facts.dump_mapped_at = state->dump_mapped_at;
	facts.clocks = replay->clocks;
	return facts;
}

/* Tells whether the mapping only copies the text that is there, and so changes nothing. */
static bool jit_replay_is_copy(struct jit_replay *replay, uint32_t process, uint32_t id)
{
	const struct timeline *timeline = replay->timeline;
	const struct mapping *mapping = &timeline->mappings.items[id];
	if (!replay->is_needed)
		return false;
	enum image_kind kind = image_identity(image_of(replay, mapping->image))->kind;
	return (kind == IMAGE_JIT || kind == IMAGE_MEMORY) &&
	       is_copy_of_text(timeline, timeline->latest_spaces.items[process],
	                       state_of(replay, process)->program - 1, mapping);
}

/* Records may share a mapping, so another image needs a copy of it. */
static uint32_t with_image(struct timeline *timeline, uint32_t id, uint32_t image)
{
	struct mapping own = timeline->mappings.items[id];
	if (own.image == image)
		return id;
	own.image = image;
	vec_push(&timeline->mappings, own);
	return timeline->mappings.count - 1;
}

/* It comes before the process gets its new space, and may change the mapping's id. */
static void jit_replay_mapping(struct jit_replay *replay, uint32_t process, int32_t pid,
                               uint32_t *id, struct moment now)
{
	if (!replay->is_needed)
		return;
	struct jit_state *state = state_of(replay, process);
	const struct mapping *mapping = &replay->timeline->mappings.items[*id];
	state->has_mappings = true;
	if (mapping->is_jit) {
		state->memory = state->memory ?: add_image(replay, state, pid, false) + 1;
		*id = with_image(replay->timeline, *id, state->memory - 1);
		return;
	}
	const struct image_identity *identity = image_identity(image_of(replay, mapping->image));
	if (mapping->prot & PROT_EXEC && identity->kind == IMAGE_FILE) {
		state->program = state->program ?: mapping->image + 1;
		state->runtime = facts_of(replay, mapping->image)->runtime ?: state->runtime;
	}
	uint32_t row = key_table_find(&replay->dumps, &(uint64_t){(uint32_t)pid});
	if (state->dump || row == NO_ID || *key_table_values(&replay->dumps, row) != mapping->image)
		return;
	state->dump = add_image(replay, state, pid, true) + 1;
	state->dump_path = identity->name;
	state->dump_mapped_at = now.time;
	struct jit_process facts = known_facts(replay, state);
	image_describe_jit(facts.dump, &facts);
	state->placement_count = image_jit_placements(facts.dump, &state->placements);
}

/* Returns the space with its JIT memory given to another image. */
static uint32_t hand_over_memory(struct timeline *timeline, uint32_t space, uint32_t image)
{
	struct space_node piece = {.last = UINT64_MAX};
	do {
		piece = spaces_find(&timeline->spaces, space, piece.last + 1);
		if (piece.mapping != NO_ID && timeline->mappings.items[piece.mapping].is_jit)
			space = spaces_map(&timeline->spaces, space, piece.start, piece.last,
			                   with_image(timeline, piece.mapping, image));
	} while (piece.last != UINT64_MAX);
	return space;
}

static bool has_map(struct jit_replay *replay, struct jit_state *state)
{
	if (state->memory && !state->map_was_sought) {
		struct jit_process facts = known_facts(replay, state);
		image_describe_jit(image_of(replay, state->memory - 1), &facts);
		state->has_map = image_has_jit_map(image_of(replay, state->memory - 1));
		state->map_was_sought = true;
	}
	return state->has_map;
}

/* Returns the child's space. Its inherited code stays the parent's, unless it has its own map. */
static uint32_t jit_replay_fork(struct jit_replay *replay, uint32_t parent,
                                const struct life *child, struct moment now)
{
	uint32_t space = replay->timeline->latest_spaces.items[parent];
	if (!replay->is_needed)
		return space;
	jit_replay_until(replay, parent, now);
	struct jit_state *state = state_of(replay, child->process), *from = state_of(replay, parent);
	*state = (struct jit_state){.started = now.time,
	                            .runtime = from->runtime,
	                            .program = from->program,
	                            .inherited = has_map(replay, from) ? from->memory : from->inherited,
	                            .overlay = from->overlay};
	if (!from->memory)
		return space;
	state->memory = add_image(replay, state, child->pid, false) + 1;
	return has_map(replay, state) ? hand_over_memory(replay->timeline, space, state->memory - 1)
	                              : space;
}

static void jit_replay_exec(struct jit_replay *replay, uint32_t process, struct moment now)
{
	jit_replay_until(replay, process, now);
	struct jit_state *state = state_of(replay, process);
	state->overlay = EMPTY_SPACE;
	state->program = state->inherited = 0;
	state->runtime = JIT_RUNTIME_UNKNOWN;
	state->ended = 0; /* an exec by another thread ends the first */
	/* The recorded command was forked just before its events began. */
	if (!state->started && !state->has_mappings)
		state->started = now.time;
}

static void jit_replay_exit(struct jit_replay *replay, uint32_t process, bool is_leader,
                            struct moment now)
{
	struct jit_state *state = state_of(replay, process);
	if (is_leader || state->ended)
		state->ended = now.time;
}

/* Bounds on the calendar's time at the samples' time 0, in nanoseconds; each is 0 if unknown. */
struct calendar {
	int64_t earliest, latest;
	int64_t written; /* when the recording was */
};

/* Without a reference, the clock counts roughly from the boot, and ends before the file's time. */
static struct calendar find_calendar(const struct recording *recording, uint64_t last_time)
{
	struct calendar calendar = {0};
	struct clock_reference reference;
	if (S_ISREG(recording->status.st_mode))
		calendar.written = nanoseconds(recording->status.st_mtim);
	if (recording_clock_reference(recording, &reference)) {
		/* The calendar's own clock is off by nothing, which must not read as unknown. */
		calendar.earliest = calendar.latest = (int64_t)(reference.time_of_day - reference.time) | 1;
	} else if (calendar.written) {
		int64_t boot = clock_origin(CLOCK_BOOTTIME);
		int64_t drift = SECOND + (int64_t)(last_time / 1000), time_to_finish = 600 * SECOND;
		calendar.latest = (int64_t)(calendar.written - last_time);
		calendar.earliest = boot - drift <= calendar.latest
		                        ? boot - drift
		                        : (int64_t)((uint64_t)calendar.latest - time_to_finish);
	}
	return calendar;
}

static void describe(struct jit_replay *replay, const struct jit_state *state,
                     const struct calendar *calendar)
{
	struct jit_process facts = known_facts(replay, state);
	if (state->inherited)
		facts.parent = image_of(replay, state->inherited - 1);
	if (state->started && calendar->earliest)
		facts.started_after = (int64_t)(calendar->earliest + state->started);
	/* A clock without a reference may drift, so only the file's own time is sure. */
	if (state->ended)
		facts.ended_before = calendar->latest && calendar->earliest == calendar->latest
		                         ? (int64_t)(calendar->latest + state->ended)
		                         : calendar->written;
	facts.recorded_before = calendar->written;
	facts.recording_owner = replay->finder->recording->status.st_uid;
	image_describe_jit(image_of(replay, state->memory - 1), &facts);
}

/* Adds the remaining code, describes the processes to their images and frees the replay. */
static void jit_replay_finish(struct jit_replay *replay, struct moment now)
{
	struct calendar calendar = find_calendar(replay->finder->recording, now.time);
	for (uint32_t process = 0; process < replay->processes.count; process++) {
		struct jit_state *state = &replay->processes.items[process];
		jit_replay_until(replay, process, (struct moment){UINT64_MAX, 0});
		if (state->memory)
			describe(replay, state, &calendar);
		if (state->placement_count && state->ended && state->placements->time > state->ended)
			runtime_say(replay->runtime, SEVERITY_WARNING,
			            "%s was written after the recorded process had ended, so JIT code is "
			            "shown without its names",
			            state->dump_path);
	}
	vec_free(&replay->processes);
	vec_free(&replay->images);
	key_table_free(&replay->dumps);
	key_table_free(&replay->lives);
}

/* A record, reduced to what the replay needs so that the file is read once and in order. */
struct step {
	uint32_t index; /* in recording.side_records */
	int32_t pid, tid, parent_pid;
	union {
		int32_t parent_tid;
		uint32_t subject; /* a name or a mapping */
	};
	uint8_t type;
	bool kernel : 1, shares_nothing : 1, removes : 1, execs : 1;
};

struct builder {
	struct timeline *timeline;
	struct image_finder finder;
	struct jit_replay jit;
	struct moment now;
	VEC(struct step) steps;
	VEC(struct sort_pair) order; /* from a time to a step */
	u32_vec latest_mappings;     /* by image, plus one */
	/* What a mapping last did to a space. A program that repeats itself so needs few versions. */
	struct recent_version {
		uint32_t mapping_plus_one, before, after;
	} recent[RECENT_VERSIONS];
};

static void add_change(struct history *history, struct moment from, uint32_t owner, uint32_t value)
{
	vec_push(&history->changes, (struct change){from, owner, value});
}

static void group_by_owner(struct history *history, size_t owners)
{
	vec_resize(&history->first, owners + 2);
	uint32_t *next = history->first.items + 1;
	bool is_grouped = true;
	vec_each (change, &history->changes) {
		next[change->owner + 1]++;
		is_grouped &= change == history->changes.items || change[-1].owner <= change->owner;
	}
	for (size_t owner = 0; owner < owners; owner++)
		next[owner + 1] += next[owner];
	if (is_grouped) {
		memmove(history->first.items, next, (owners + 1) * sizeof *next);
		return;
	}
	struct change *grouped = xmalloc_filled_soon(history->changes.count, sizeof *grouped);
	vec_each (change, &history->changes)
		grouped[next[change->owner]++] = *change;
	free(history->changes.items);
	history->changes.items = grouped;
	history->changes.capacity = history->changes.count;
}

static void set_space(struct builder *builder, uint32_t process, uint32_t space)
{
	struct timeline *timeline = builder->timeline;
	uint32_t overlay = jit_replay_until(&builder->jit, process, builder->now);
	timeline->latest_spaces.items[process] = space;
	add_change(&timeline->space_history, builder->now, process,
	           spaces_overlay(&timeline->spaces, space, overlay));
}

static uint32_t add_process(struct timeline *timeline)
{
	vec_push(&timeline->latest_spaces, EMPTY_SPACE);
	return timeline->latest_spaces.count - 1;
}

static void show_life(struct builder *builder, uint32_t life, struct moment from)
{
	struct timeline *timeline = builder->timeline;
	const struct life *shown = &timeline->lives.items[life];
	uint32_t thread = key_table_add(&timeline->threads, &(uint64_t){(uint32_t)shown->tid});
	*key_table_values(&timeline->threads, thread) = life;
	add_change(&timeline->thread_history, from, thread, timeline->named_lives.count);
	vec_push(&timeline->named_lives, (struct named_life){life, shown->comm});
}

static uint32_t find_life(struct builder *builder, int32_t pid, int32_t tid);

static uint32_t add_life(struct builder *builder, int32_t pid, int32_t tid)
{
	struct timeline *timeline = builder->timeline;
	uint32_t process;
	if (pid == tid || pid == -1) {
		process = add_process(timeline);
	} else {
		uint32_t leader = find_life(builder, pid, pid);
		process = timeline->lives.items[leader].process;
	}
	vec_push(&timeline->lives, (struct life){pid, tid, -1, -1, process, NO_ID, NO_ID});
	return timeline->lives.count - 1;
}

/* A thread that no fork announced was there from the start. */
static uint32_t find_life(struct builder *builder, int32_t pid, int32_t tid)
{
	struct timeline *timeline = builder->timeline;
	uint32_t thread = key_table_find(&timeline->threads, &(uint64_t){(uint32_t)tid});
	if (thread != NO_ID)
		return *key_table_values(&timeline->threads, thread);
	uint32_t life = add_life(builder, pid, tid);
	show_life(builder, life, (struct moment){0});
	return life;
}

static void rename_task(struct builder *builder, int32_t pid, int32_t tid, uint32_t comm)
{
	uint32_t id = find_life(builder, pid, tid);
	struct life *life = &builder->timeline->lives.items[id];
	life->comm = comm;
	if (life->first_comm == NO_ID)
		life->first_comm = comm;
	show_life(builder, id, builder->now);
}

static void fork_task(struct builder *builder, const struct step *step)
{
	struct timeline *timeline = builder->timeline;
	uint32_t parent_id = find_life(builder, step->parent_pid, step->parent_tid);
	/* Its exit was lost and its tid used again: this is not the parent. */
	if (timeline->lives.items[parent_id].pid != step->parent_pid) {
		parent_id = add_life(builder, step->parent_pid, step->parent_tid);
		show_life(builder, parent_id, builder->now);
	}
	uint32_t id = add_life(builder, step->pid, step->tid);
	struct life *child = &timeline->lives.items[id], *parent = &timeline->lives.items[parent_id];
	child->parent_pid = step->parent_pid;
	child->parent_tid = step->parent_tid;
	child->comm = child->first_comm = parent->comm;
	if (step->pid == step->tid && step->pid != parent->pid && !step->shares_nothing) {
		set_space(builder, child->process,
		          jit_replay_fork(&builder->jit, parent->process, child, builder->now));
	}
	show_life(builder, id, builder->now);
}

static uint32_t space_with(struct builder *builder, uint32_t space, uint32_t id)
{
	struct timeline *timeline = builder->timeline;
	const struct mapping *mapping = &timeline->mappings.items[id];
	struct recent_version *recent = &builder->recent[id % RECENT_VERSIONS];
	bool is_known = recent->mapping_plus_one == id + 1;
	if (is_known && (space == recent->before || space == recent->after))
		return recent->after;
	uint32_t after = spaces_map(&timeline->spaces, space, mapping->start, mapping->end - 1, id);
	if (is_known)
		after = spaces_prefer(&timeline->spaces, after, recent->after);
	*recent = (struct recent_version){id + 1, space, after};
	return after;
}

static void map(struct builder *builder, const struct step *step)
{
	struct timeline *timeline = builder->timeline;
	uint32_t process = KERNEL_PROCESS, id = step->subject;
	if (!step->kernel) {
		uint32_t life = find_life(builder, step->pid, step->tid);
		process = timeline->lives.items[life].process;
		if (jit_replay_is_copy(&builder->jit, process, id))
			return;
		jit_replay_mapping(&builder->jit, process, step->pid, &id, builder->now);
	}
	uint32_t before = timeline->latest_spaces.items[process], space = before;
	if (!step->kernel && builder->jit.is_needed)
		space = timeline->latest_spaces.items[process] = fill_copied_text(timeline, space, id);
	const struct mapping *mapping = &timeline->mappings.items[id];
	space = step->removes
	            ? spaces_map(&timeline->spaces, space, mapping->start, mapping->end - 1, NO_ID)
	            : space_with(builder, space, id);
	if (space != before || builder->jit.dumps.count)
		set_space(builder, process, space);
}

static bool mappings_equal(const struct mapping *a, const struct mapping *b)
{
	return a->start == b->start && a->end == b->end && a->bias == b->bias &&
	       a->page_offset == b->page_offset && a->inode == b->inode &&
	       a->inode_generation == b->inode_generation && a->prot == b->prot &&
	       a->flags == b->flags && a->major == b->major && a->minor == b->minor;
}

/* A mapping that only repeats the last one of its image is not stored again. */
static uint32_t add_mapping(struct builder *builder, const struct mapping *mapping)
{
	struct timeline *timeline = builder->timeline;
	if (mapping->image >= builder->latest_mappings.count)
		vec_resize(&builder->latest_mappings, mapping->image + 1);
	uint32_t *latest = &builder->latest_mappings.items[mapping->image];
	if (!*latest || !mappings_equal(&timeline->mappings.items[*latest - 1], mapping)) {
		vec_push(&timeline->mappings, *mapping);
		*latest = timeline->mappings.count;
	}
	return *latest - 1;
}

/* Returns false if the record leaves nothing to replay. */
static bool make_step(struct builder *builder, const struct task_record_entry *record,
                      struct step *step)
{
	const struct decoded_record *decoded = &record->decoded;
	struct timeline *timeline = builder->timeline;
	enum cpu_mode mode = record->misc & MISC_MODE_MASK;
	struct mapping mapping;
	*step = (struct step){.index = record->index, .type = record->type};
	switch (record->type) {
	case RECORD_COMM:
		step->pid = decoded->comm.pid;
		step->tid = decoded->comm.tid;
		step->execs = record->misc & MISC_COMM_EXEC;
		step->subject = interner_add_string(&timeline->names, decoded->comm.name);
		return true;
	case RECORD_FORK:
		step->pid = decoded->task.pid;
		step->tid = decoded->task.tid;
		step->parent_pid = decoded->task.parent_pid;
		step->parent_tid = decoded->task.parent_tid;
		step->shares_nothing = record->misc & MISC_FORK_EXEC;
		return true;
	case RECORD_EXIT:
		step->pid = decoded->task.pid;
		step->tid = decoded->task.tid;
		step->removes = true;
		return true;
	case RECORD_CGROUP:
		*key_table_at(&timeline->cgroups, &decoded->cgroup.id) =
		    interner_add_string(&timeline->names, decoded->cgroup.path);
		return false;
	case RECORD_KSYMBOL:
		if (decoded->ksymbol.address + decoded->ksymbol.size <= decoded->ksymbol.address)
			return false;
		mapping = mapping_from_ksymbol(&builder->finder, &decoded->ksymbol);
		step->kernel = true;
		step->removes = decoded->ksymbol.flags & KSYMBOL_UNREGISTER;
		break;
	default:
		if (!mapping_from_mmap(&builder->finder, &decoded->mmap, mode, decoded->trailer.time,
		                       &mapping))
			return false;
		step->pid = decoded->mmap.pid;
		step->tid = decoded->mmap.tid;
		step->kernel = mode == MODE_KERNEL;
		if (!step->kernel)
			jit_replay_expect(&builder->jit, &decoded->mmap, &mapping);
	}
	step->subject = add_mapping(builder, &mapping);
	return true;
}

static void collect_step(void *context, const struct task_record_entry *record)
{
	struct builder *builder = context;
	struct step step;
	if (!make_step(builder, record, &step))
		return;
	if (record->type == RECORD_MMAP2 && record->misc & MISC_PROC_MAP_TIMEOUT)
		runtime_say(builder->jit.runtime, SEVERITY_WARNING,
		            "%s: the recorder gave up listing the mappings of process %d, so some of its "
		            "samples may have no names; raise perf's --proc-map-timeout",
		            builder->finder.recording->path, step.pid);
	uint64_t time = record->decoded.trailer.time == UINT64_MAX ? 0 : record->decoded.trailer.time;
	vec_push(&builder->order,
	         (struct sort_pair){time & builder->timeline->time_mask, builder->steps.count});
	vec_push(&builder->steps, step);
}

static void collect_steps(struct builder *builder, struct runtime *runtime)
{
	const struct recording *recording = builder->finder.recording;
	const uint64_t *counts = recording->record_counts;
	size_t mappings = counts[RECORD_MMAP] + counts[RECORD_MMAP2] + counts[RECORD_KSYMBOL];
	size_t steps = mappings + counts[RECORD_COMM] + counts[RECORD_FORK] + counts[RECORD_EXIT];
	vec_expect(&builder->steps, steps);
	vec_expect(&builder->order, steps);
	vec_expect(&builder->timeline->mappings, mappings);
	vec_expect(&builder->timeline->space_history.changes, mappings + counts[RECORD_FORK]);
	visit_task_records(recording, runtime, collect_step, builder);
	vec_free(&builder->latest_mappings);
	sort_pairs(builder->order.items, builder->order.count);
}

static void note_task(struct builder *builder, const struct step *step)
{
	const struct timeline *timeline = builder->timeline;
	uint32_t thread = key_table_find(&timeline->threads, &(uint64_t){(uint32_t)step->pid});
	if (!builder->jit.is_needed || thread == NO_ID)
		return;
	uint32_t process = timeline->lives.items[*key_table_values(&timeline->threads, thread)].process;
	if (step->execs)
		jit_replay_exec(&builder->jit, process, builder->now);
	else
		jit_replay_exit(&builder->jit, process, step->pid == step->tid, builder->now);
}

static void replay(struct builder *builder, const struct step *step)
{
	switch (step->type) {
	case RECORD_COMM:
		rename_task(builder, step->pid, step->tid, step->subject);
		if (step->execs)
			note_task(builder, step);
		break;
	case RECORD_FORK:
		fork_task(builder, step);
		break;
	case RECORD_EXIT:
		note_task(builder, step);
		break;
	default:
		map(builder, step);
	}
}

static bool records_have_times(const struct recording *recording)
{
	vec_each (event, &recording->events)
		if (!event_samples(event, SAMPLE_TIME) && recording->record_counts[RECORD_SAMPLE])
			return false;
	return attr_has(&recording->events.items[0].attr, ATTR_SAMPLE_ID_ALL);
}

struct timeline *timeline_build(const struct recording *recording, struct image_set *images,
                                struct runtime *runtime)
{
	struct timeline *timeline = NEW(struct timeline);
	timeline->recording = recording;
	timeline->time_mask = records_have_times(recording) ? UINT64_MAX : 0;
	timeline->threads = timeline->cgroups = KEY_TABLE(1, 1);
	struct builder builder = {.timeline = timeline};
	image_finder_init(&builder.finder, recording, images);
	jit_replay_init(&builder.jit, timeline, &builder.finder, runtime);
	add_process(timeline);
	rename_task(&builder, 0, 0, interner_add_string(&timeline->names, "swapper"));

	progress_begin(runtime, "Following tasks and mappings", 0);
	collect_steps(&builder, runtime);
	vec_each (next, &builder.order) {
		const struct step *step = &builder.steps.items[next->value];
		/* What has no time was there before the first sample, wherever it is in the file. */
		bool timeless = !next->key && timeline->time_mask;
		builder.now =
		    (struct moment){next->key, timeless ? 0 : recording->side_records.items[step->index]};
		replay(&builder, step);
	}
	vec_free(&builder.steps);
	vec_free(&builder.order);
	jit_replay_finish(&builder.jit, builder.now);
	group_by_owner(&timeline->thread_history, timeline->threads.count);
	group_by_owner(&timeline->space_history, timeline->latest_spaces.count);
	timeline_read_namespaces(timeline, recording, runtime);
	image_finder_free(&builder.finder);
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	key_table_free(&timeline->threads);
	key_table_free(&timeline->cgroups);
	vec_free(&timeline->namespaces);
	vec_free(&timeline->lives);
	vec_free(&timeline->named_lives);
	vec_free(&timeline->thread_history.changes);
	vec_free(&timeline->thread_history.first);
	vec_free(&timeline->space_history.changes);
	vec_free(&timeline->space_history.first);
	vec_free(&timeline->running_history.changes);
	vec_free(&timeline->running_history.first);
	vec_free(&timeline->latest_spaces);
	vec_free(&timeline->mappings);
	spaces_free(&timeline->spaces);
	interner_free(&timeline->names);
	free(timeline);
}
