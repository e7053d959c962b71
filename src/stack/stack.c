#include "stack/walker.h"

#include "base/text.h"
#include "stack/plain_steps.h"

enum {
	/* One to tell a cut by, and those that mending a chain may drop. */
	SPARE_FRAMES = 3 + SKID_FRAMES,
	KERNEL_CHAIN_LIMIT = 127, /* unless the event says otherwise */
};

static const struct {
	const char *word, *description;
} sources[] = {
    [STACK_FP] = {"fp", "frame-pointer chains"},
    [STACK_DWARF] = {"dwarf", "DWARF stacks"},
    [STACK_LBR] = {"lbr", "LBR call stacks"},
    [STACK_BRANCH] = {"branch", "branch history"},
};

bool stack_source_parse(const char *word, enum stack_source *source)
{
	for (enum stack_source known = STACK_FP; known < ARRAY_COUNT(sources); known++) {
		if (text_equal(word, sources[known].word)) {
			*source = known;
			return true;
		}
	}
	return false;
}

const char *stack_source_word(enum stack_source source)
{
	return sources[source].word;
}

static uint32_t sources_of(const struct event *event)
{
	uint32_t present = 0;
	if (event_samples(event, SAMPLE_REGS_USER) && event_samples(event, SAMPLE_STACK_USER))
		present |= BIT(STACK_DWARF);
	if (event_samples(event, SAMPLE_BRANCH_STACK))
		present |= BIT(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK ? STACK_LBR
		                                                                         : STACK_BRANCH);
	/* Beside another source, a chain without user frames is only that source's kernel part. */
	bool is_kernel_part =
	    present & STACK_CALL_SOURCES && attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_USER);
	if (event_samples(event, SAMPLE_CALLCHAIN) && !is_kernel_part)
		present |= BIT(STACK_FP);
	return present;
}

uint32_t stack_sources_present(const struct recording *recording)
{
	uint32_t present = 0;
	vec_each (event, &recording->events)
		if (!event_is_dummy(event))
			present |= sources_of(event);
	return present;
}

static enum stack_source best_call_source(uint32_t present)
{
	static const enum stack_source order[] = {STACK_LBR, STACK_DWARF, STACK_FP};
	for (size_t i = 0; i < ARRAY_COUNT(order); i++)
		if (present & BIT(order[i]))
			return order[i];
	return STACK_BEST;
}

static struct event_sources choose(const struct event *event, enum stack_source asked)
{
	uint32_t present = sources_of(event);
	struct event_sources chosen = {
	    .chosen = present & BIT(asked) ? asked : best_call_source(present),
	    .chain_limit =
	        event->attr.sample_max_stack ? event->attr.sample_max_stack : KERNEL_CHAIN_LIMIT,
	    .has_user_chain =
	        !event->synthesized && !attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_USER),
	};
	chosen.calls = chosen.chosen == STACK_BRANCH ? best_call_source(present) : chosen.chosen;
	return chosen;
}

static void choose_sources(struct stack_plan *plan, struct runtime *runtime)
{
	const struct recording *recording = plan->recording;
	enum stack_source asked = plan->options.source;
	uint32_t present = stack_sources_present(recording);
	bool has_only_history = asked != STACK_BEST && present == BIT(STACK_BRANCH);
	for (uint32_t i = 0; i < recording->events.count; i++) {
		const struct event *event = &recording->events.items[i];
		plan->events[i] = choose(event, has_only_history ? STACK_BRANCH : asked);
		enum stack_source used = plan->events[i].chosen;
		if (asked == STACK_BEST || used == STACK_BEST || used == asked || event_is_dummy(event))
			continue;
		struct strbuf holder = {0};
		strbuf_puts_visible(&holder, present & BIT(asked) ? event->name : "the recording");
		runtime_say(runtime, SEVERITY_NOTE, "%s has no %s (%s); using its %s (%s)",
		            strbuf_string(&holder), sources[asked].description, sources[asked].word,
		            sources[used].description, sources[used].word);
		strbuf_free(&holder);
	}
}

static void plan_stitching(struct stack_plan *plan, struct runtime *runtime)
{
	bool uses_lbr = false, has_index = false;
	for (uint32_t i = 0; i < plan->recording->events.count; i++) {
		if (plan->events[i].chosen != STACK_LBR)
			continue;
		uses_lbr = true;
		has_index |=
		    plan->recording->events.items[i].attr.branch_sample_type & BRANCH_SAMPLE_HW_INDEX;
	}
	if (!uses_lbr)
		runtime_say(runtime, SEVERITY_NOTE,
		            "--stitch-lbr has no effect: no LBR call stacks are in use");
	else if (!has_index || !plan->lbr_depth)
		runtime_say(runtime, SEVERITY_WARNING,
		            "--stitch-lbr has no effect: the recording lacks the LBR's %s, which perf and "
		            "Linux record from 5.8 on",
		            has_index ? "depth" : "index");
	else
		stitches_find(&plan->stitches, plan->recording, plan->lbr_depth);
}

struct stack_plan *stack_plan_new(const struct recording *recording, struct image_set *images,
                                  const struct stack_options *options, struct runtime *runtime)
{
	struct stack_plan *made = NEW(struct stack_plan);
	made->recording = recording;
	made->images = images;
	made->options = *options;
	made->options.max_depth = MIN(options->max_depth, DEFAULT_MAX_STACK);
	made->events = NEW_ARRAY(struct event_sources, recording->events.count);
	made->lbr_depth = recording_lbr_depth(recording);
	choose_sources(made, runtime);
	if (options->stitch_lbr)
		plan_stitching(made, runtime);
	return made;
}

void stack_plan_free(struct stack_plan *plan)
{
	if (!plan)
		return;
	stitches_free(&plan->stitches);
	free(plan->events);
	free(plan);
}

enum stack_source stack_plan_source(const struct stack_plan *plan, uint32_t event)
{
	return plan->events[event].chosen;
}

struct stack_walker *stack_walker_new(struct stack_plan *plan)
{
	struct stack_walker *walker = NEW(struct stack_walker);
	walker->plan = plan;
	walker->room = plan->options.max_depth + SPARE_FRAMES;
	walker->frames = NEW_ARRAY(struct frame, walker->room);
	walker->calls = KEY_TABLE(2, 2);
	walker->plain_steps = plain_steps_new();
	site_cache_init(&walker->sites, plan->images);
	return walker;
}

void stack_walker_free(struct stack_walker *walker)
{
	if (!walker)
		return;
	for (int end = 0; end < END_COUNT; end++)
		walker->plan->ends[end] += walker->ends[end];
	site_cache_free(&walker->sites);
	key_table_free(&walker->calls);
	free(walker->plain_steps);
	free(walker->frames);
	free(walker);
}

static enum stack_end walk_calls(struct stack_walker *walker, enum stack_source source,
                                 bool leaves_callers)
{
	walker->count = walker->caller_count = 0;
	walker->leaves_callers = leaves_callers;
	switch (source) {
	case STACK_FP:
		return walk_chain(walker);
	case STACK_DWARF:
		return walk_dwarf(walker);
	case STACK_LBR:
		return walk_lbr(walker);
	default:
		return END_WHOLE;
	}
}

struct stack stack_walk(struct stack_walker *walker, struct timeline_reader *timeline,
                        const struct task_state *task, const struct sample *sample)
{
	const struct event_sources *event = &walker->plan->events[sample->event];
	uint32_t max_depth = walker->plan->options.max_depth;
	if (event->chosen == STACK_BEST)
		return (struct stack){.frames = walker->frames};
	walker->timeline = timeline;
	walker->task = task;
	walker->sample = sample;
	enum stack_end end = walk_calls(walker, event->calls, walker->plan->options.leaves_callers);
	struct frame own;
	if (walker->count && walker->frames->address != sample->ip && stack_has_skidded(walker, &own)) {
		if (walker->caller_count)
			walk_calls(walker, event->calls, false);
		undo_skid(walker, &own);
	}
	if (event->chosen == STACK_BRANCH)
		prepend_branch_history(walker);
	if (sample->chain_overran)
		end = END_OVERRAN;
	else if (walker->count > max_depth && end != END_KERNEL_LIMIT) /* a low limit was asked for */
		end = max_depth < DEFAULT_MAX_STACK ? END_WHOLE : END_MAX_STACK;
	walker->ends[end]++;
	struct stack stack = {walker->frames, MIN(walker->count, max_depth), NULL,
	                      walker->caller_count};
	if (stack.caller_count)
		stack.callers = sample->chain + (sample->chain_count - stack.caller_count);
	return stack;
}

struct frame stack_caller_frame(struct stack_walker *walker, uint64_t address)
{
	return walker_return_frame(walker, walker->plan->recording->arch->registers, address);
}
