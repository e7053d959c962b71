/*
 * A jitdump's functions are a second tree over their process's space. So they outlast the mapping
 * records of a runtime that keeps changing the protection of its code, and never hide a file.
 */
#include "timeline/jit_code.h"

#include "base/clock.h"
#include "base/text.h"
#include "perfdata/features.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/mman.h>

/* Of one process. Ids of images and mappings are stored plus one. */
struct jit_state {
	uint64_t started, ended; /* 0 if not recorded */
	bool has_mappings;
	uint32_t life; /* among those of its pid that had JIT code, from 1 */
	uint32_t memory, dump, unmoved;
	uint32_t overlay;
	struct moment changed; /* its space, for the last time */
	const char *dump_path;
	uint64_t dump_mapped_at;
	const struct jit_placement *placements;
	size_t placed, placement_count;
};

void jit_replay_init(struct jit_replay *replay, struct timeline *timeline,
                     const struct image_finder *finder, struct runtime *runtime)
{
	*replay = (struct jit_replay){timeline, finder, runtime, .dumps = KEY_TABLE(1, 1),
	                              .lives = KEY_TABLE(1, 1)};
}

static struct image *image_of(const struct jit_replay *replay, uint32_t id)
{
	return image_set_get(replay->finder->images, id);
}

/* A runtime announces its jitdump by mapping it. A child may have inherited its parent's too. */
void jit_replay_expect(struct jit_replay *replay, const struct mmap_record *mmap,
                       const struct mapping *mapping)
{
	replay->is_needed |= mapping->is_jit;
	const char *name = path_base_name(mmap->path);
	if (*name != 'j' || fnmatch("jit-[0-9]*.dump", name, 0) != 0)
		return;
	if (strtol(name + strlen("jit-"), NULL, 10) == mmap->pid ||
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

static void place(struct jit_replay *replay, struct jit_state *state,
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

uint32_t jit_replay_until(struct jit_replay *replay, uint32_t process, struct moment now)
{
	if (!replay->is_needed || !replay->dumps.count)
		return EMPTY_SPACE;
	struct timeline *timeline = replay->timeline;
	struct jit_state *state = state_of(replay, process);
	while (state->placed < state->placement_count &&
	       state->placements[state->placed].time <= now.time) {
		const struct jit_placement *code = &state->placements[state->placed++];
		place(replay, state, code);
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
	char name[32];
	snprintf(name, sizeof name, "/tmp/perf-%d.map", pid);
	if (!state->life)
		state->life = ++*key_table_at(&replay->lives, &(uint64_t){(uint32_t)pid});
	return image_set_add(replay->finder->images,
	                     &(struct image_identity){IMAGE_JIT, name, .inode = state->life - 1,
	                                              .pid = pid, .is_jit_dump = is_dump});
}

static struct jit_process dump_facts(struct jit_replay *replay, const struct jit_state *state)
{
	if (!state->dump)
		return (struct jit_process){0};
	if (!replay->has_clocks)
		replay->clocks = relate_clocks(replay);
	replay->has_clocks = true;
	return (struct jit_process){.dump = image_of(replay, state->dump - 1),
	                            .dump_path = state->dump_path,
	                            .dump_mapped_at = state->dump_mapped_at,
	                            .clocks = replay->clocks};
}

void jit_replay_mapping(struct jit_replay *replay, uint32_t process, int32_t pid, uint32_t id,
                        struct moment now)
{
	if (!replay->is_needed)
		return;
	struct jit_state *state = state_of(replay, process);
	struct mapping *mapping = &replay->timeline->mappings.items[id];
	state->has_mappings = true;
	if (mapping->is_jit) {
		state->memory = state->memory ?: add_image(replay, state, pid, false) + 1;
		mapping->image = state->memory - 1;
		return;
	}
	uint32_t row = key_table_find(&replay->dumps, &(uint64_t){(uint32_t)pid});
	if (state->dump || row == NO_ID || *key_table_values(&replay->dumps, row) != mapping->image)
		return;
	state->dump = add_image(replay, state, pid, true) + 1;
	state->dump_path = image_identity(image_of(replay, mapping->image))->name;
	state->dump_mapped_at = now.time;
	struct jit_process facts = dump_facts(replay, state);
	image_describe_jit(facts.dump, &facts);
	state->placement_count = image_jit_placements(facts.dump, &state->placements);
}

void jit_replay_fork(struct jit_replay *replay, uint32_t parent, uint32_t child, struct moment now)
{
	if (!replay->is_needed)
		return;
	uint32_t overlay = jit_replay_until(replay, parent, now);
	state_of(replay, child)->overlay = overlay;
	state_of(replay, child)->started = now.time;
}

void jit_replay_exec(struct jit_replay *replay, uint32_t process, struct moment now)
{
	jit_replay_until(replay, process, now);
	struct jit_state *state = state_of(replay, process);
	state->overlay = EMPTY_SPACE;
	state->ended = 0; /* an exec by another thread ends the first */
	/* The recorded command was forked just before its events began. */
	if (!state->started && !state->has_mappings)
		state->started = now.time;
}

void jit_replay_exit(struct jit_replay *replay, uint32_t process, bool is_leader, struct moment now)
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
	struct jit_process facts = dump_facts(replay, state);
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

void jit_replay_finish(struct jit_replay *replay, struct moment now)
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
	key_table_free(&replay->dumps);
	key_table_free(&replay->lives);
}
