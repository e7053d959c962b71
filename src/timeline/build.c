/* Replays a recording's task and mapping records in order of time. */
#include "base/sort.h"
#include "timeline/jit_code.h"

enum {
	DAMAGE_REPORT_LIMIT = 5,
};

struct builder {
	struct timeline *timeline;
	struct image_finder finder;
	struct jit_replay jit;
	struct moment now;
	struct key_table running; /* tid: whether it is on a CPU */
	uint32_t running_count;
};

/* A record, reduced to what the replay needs so that the file is read once and in order. */
struct step {
	uint64_t position;
	uint32_t type;
	int32_t pid, tid, parent_pid, parent_tid;
	uint32_t subject; /* a name or a mapping */
	bool kernel, shares_nothing, removes, execs;
};

typedef VEC(struct step) step_vec;

static void add_change(struct history *history, struct moment from, uint32_t owner, uint32_t value)
{
	vec_push(&history->changes, (struct change){from, owner, value});
}

static void group_by_owner(struct history *history, size_t owners)
{
	vec_resize(&history->first, owners + 2);
	uint32_t *next = history->first.items + 1;
	vec_each (change, &history->changes)
		next[change->owner + 1]++;
	for (size_t owner = 0; owner < owners; owner++)
		next[owner + 1] += next[owner];
	struct change *grouped = NEW_ARRAY(struct change, history->changes.count);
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
		jit_replay_fork(&builder->jit, parent->process, child->process, builder->now);
		set_space(builder, child->process, timeline->latest_spaces.items[parent->process]);
	}
	show_life(builder, id, builder->now);
}

static void map(struct builder *builder, const struct step *step)
{
	struct timeline *timeline = builder->timeline;
	uint32_t process = KERNEL_PROCESS;
	if (!step->kernel) {
		uint32_t life = find_life(builder, step->pid, step->tid);
		process = timeline->lives.items[life].process;
		jit_replay_mapping(&builder->jit, process, step->pid, step->subject, builder->now);
	}
	const struct mapping *mapping = &timeline->mappings.items[step->subject];
	set_space(builder, process,
	          spaces_map(&timeline->spaces, timeline->latest_spaces.items[process], mapping->start,
	                     mapping->end - 1, step->removes ? NO_ID : step->subject));
}

/* By thread, so that a lost record cannot shift the count for good. */
static void switch_task(struct builder *builder, const struct step *step)
{
	uint64_t *running = key_table_at(&builder->running, &(uint64_t){(uint32_t)step->tid});
	if (!step->tid || *running == !step->removes)
		return;
	*running = !step->removes;
	builder->running_count += step->removes ? -1 : 1;
	add_change(&builder->timeline->running_history, builder->now, 0, builder->running_count);
}

static uint32_t add_mapping(struct timeline *timeline, const struct mapping *mapping)
{
	vec_push(&timeline->mappings, *mapping);
	return timeline->mappings.count - 1;
}

/* False if the record leaves nothing to replay. */
static bool make_step(struct builder *builder, const struct record *record,
                      const struct decoded_record *decoded, struct step *step)
{
	struct timeline *timeline = builder->timeline;
	enum cpu_mode mode = record->misc & MISC_MODE_MASK;
	struct mapping mapping;
	*step = (struct step){.position = record->position, .type = record->type};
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
	case RECORD_SWITCH:
	case RECORD_SWITCH_CPU_WIDE:
		step->tid = decoded->trailer.tid;
		step->removes = record->misc & MISC_SWITCH_OUT;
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
	step->subject = add_mapping(timeline, &mapping);
	return true;
}

static bool shapes_timeline(uint32_t type)
{
	return type == RECORD_MMAP || type == RECORD_MMAP2 || type == RECORD_COMM ||
	       type == RECORD_FORK || type == RECORD_KSYMBOL || type == RECORD_CGROUP ||
	       type == RECORD_EXIT || type == RECORD_SWITCH || type == RECORD_SWITCH_CPU_WIDE;
}

typedef VEC(struct sort_pair) order_vec;

static void collect_steps(struct builder *builder, struct runtime *runtime, step_vec *steps,
                          order_vec *order)
{
	const struct recording *recording = builder->finder.recording;
	const struct chunk *chunk = recording->chunks.items;
	size_t damaged = 0;
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_onward(recording, *position, &chunk);
		if (!shapes_timeline(record.type))
			continue;
		struct decoded_record decoded;
		struct step step;
		struct error *error = record_decode(recording, &record, &decoded);
		if (error && ++damaged > DAMAGE_REPORT_LIMIT) {
			error_free(error);
		} else if (error) {
			runtime_say_error(runtime, SEVERITY_DAMAGE, error);
		} else if (make_step(builder, &record, &decoded, &step)) {
			if (record.type == RECORD_MMAP2 && record.misc & MISC_PROC_MAP_TIMEOUT)
				runtime_say(runtime, SEVERITY_WARNING,
				            "%s: the recorder gave up listing the mappings of process %d, so some "
				            "of its samples may have no names; raise perf's --proc-map-timeout",
				            recording->path, decoded.mmap.pid);
			uint64_t time = decoded.trailer.time == UINT64_MAX ? 0 : decoded.trailer.time;
			vec_push(order, (struct sort_pair){time & builder->timeline->time_mask, steps->count});
			vec_push(steps, step);
		}
	}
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
		/* The recorded command starts on a CPU, with no switch to say so. */
		if (step->execs) {
			switch_task(builder, step);
			note_task(builder, step);
		}
		break;
	case RECORD_FORK:
		fork_task(builder, step);
		break;
	case RECORD_EXIT:
		note_task(builder, step);
		switch_task(builder, step);
		break;
	case RECORD_SWITCH:
	case RECORD_SWITCH_CPU_WIDE:
		switch_task(builder, step);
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
	timeline->time_mask = records_have_times(recording) ? UINT64_MAX : 0;
	timeline->threads = timeline->cgroups = KEY_TABLE(1, 1);
	struct builder builder = {.timeline = timeline, .running = KEY_TABLE(1, 1)};
	image_finder_init(&builder.finder, recording, images);
	jit_replay_init(&builder.jit, timeline, &builder.finder, runtime);
	add_process(timeline);
	rename_task(&builder, 0, 0, interner_add_string(&timeline->names, "swapper"));

	AUTO_VEC step_vec steps = {0};
	AUTO_VEC order_vec order = {0};
	progress_begin(runtime, "Following tasks and mappings", 0);
	collect_steps(&builder, runtime, &steps, &order);
	sort_pairs(order.items, order.count);
	vec_each (next, &order) {
		const struct step *step = &steps.items[next->value];
		/* What has no time was there before the first sample, wherever it is in the file. */
		bool timeless = !next->key && timeline->time_mask;
		builder.now = (struct moment){next->key, timeless ? 0 : step->position};
		replay(&builder, step);
	}
	jit_replay_finish(&builder.jit, builder.now);
	group_by_owner(&timeline->thread_history, timeline->threads.count);
	group_by_owner(&timeline->space_history, timeline->latest_spaces.count);
	group_by_owner(&timeline->running_history, 1);
	timeline_read_namespaces(timeline, recording, runtime);
	key_table_free(&builder.running);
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
