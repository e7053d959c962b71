/* Chooses each event's source of stacks, walks them, and sums up those that are cut or doubtful. */
#include "arch/code.h"
#include "base/text.h"
#include "image/files.h"
#include "stack/walker.h"

#include <inttypes.h>

/*
 * PEBS and IBS note a sample's address at the event, but the kernel takes the stack at the
 * interrupt, a few calls or returns later. This takes such a stack back to the sample's moment.
 */

/* What a function's code says of whether it calls another; the higher, the likelier. */
enum call_evidence {
	CALLS_NOTHING,
	CALLS_OTHERS, /* one of which may have jumped there */
	CALLS_UNKNOWN,
	CALLS_IT,
};

enum {
	CALL_EVIDENCE,
	CALL_END, /* with CALLS_IT: the return address, from the caller's start */
};

static const struct symbol *symbol_of(struct stack_walker *walker, const struct frame *frame)
{
	return walker_site(walker, frame).symbol;
}

static void find_call(struct image *image, const struct symbol *caller, const struct symbol *callee,
                      bool is_same_image, uint64_t *call)
{
	/* PowerPC enters a function of the same binary two instructions late. */
	enum {
		LOCAL_ENTRY = 8
	};
	const struct arch *arch = image_arch(image);
	const struct elf_file *file = image_runtime_file(image);
	struct bytes code;
	if (!arch || !file || !elf_bytes_at(file, caller->start, &code)) {
		call[CALL_EVIDENCE] = CALLS_UNKNOWN;
		return;
	}
	struct decoder decoder = {.big_endian = file->is_big_endian, .thumb = caller->is_thumb};
	size_t size = MIN(code.size, caller->end - caller->start);
	for (size_t at = 0; at < size;) {
		struct decoded decoded;
		if (!arch->code->decode(&decoder, (struct bytes){code.data + at, size - at},
		                        caller->start + at, &decoded)) {
			at += arch->code->alignment;
			continue;
		}
		at += decoded.size;
		if (!flow_is_call(decoded.flow))
			continue;
		bool is_known = is_same_image && decoded.flow == FLOW_CALL;
		if (is_known && decoded.target - callee->start <= LOCAL_ENTRY &&
		    decoded.target < callee->end) {
			call[CALL_EVIDENCE] = CALLS_IT;
			call[CALL_END] = at;
			return;
		}
		call[CALL_EVIDENCE] = MAX(call[CALL_EVIDENCE], is_known ? CALLS_OTHERS : CALLS_UNKNOWN);
	}
}

/* Valid until the next call. */
static const uint64_t *call_between(struct stack_walker *walker, const struct frame *frame,
                                    const struct frame *own)
{
	static const uint64_t unknown[] = {[CALL_EVIDENCE] = CALLS_UNKNOWN, [CALL_END] = 0};
	const struct symbol *caller = symbol_of(walker, frame), *callee = symbol_of(walker, own);
	if (!caller || frame->mode != MODE_USER)
		return unknown;
	size_t known = walker->calls.count;
	uint64_t *call =
	    key_table_at(&walker->calls, (uint64_t[]){(uintptr_t)caller, (uintptr_t)callee});
	if (walker->calls.count > known)
		find_call(image_set_get(walker->plan->images, frame->mapping->image), caller, callee,
		          frame->mapping->image == own->mapping->image, call);
	return call;
}

/* The sampled function has returned. Gives the index of the frame that most likely called it. */
static size_t find_caller(struct stack_walker *walker, const struct frame *own, size_t first,
                          size_t end)
{
	size_t best = first;
	uint64_t evidence = CALLS_NOTHING, call_end = 0;
	for (size_t i = first; i < end && evidence != CALLS_IT; i++) {
		const uint64_t *call = call_between(walker, &walker->frames[i], own);
		if (call[CALL_EVIDENCE] > evidence) {
			best = i;
			evidence = call[CALL_EVIDENCE];
			call_end = call[CALL_END];
		}
	}
	/* The caller has moved on since, perhaps into another inlined function. */
	struct frame *frame = &walker->frames[best];
	uint64_t address;
	if (evidence == CALLS_IT &&
	    image_offset_to_address(image_set_get(walker->plan->images, frame->mapping->image),
	                            frame->address - frame->mapping->bias, &address)) {
		frame->address += symbol_of(walker, frame)->start + call_end - address;
		frame->flags = FRAME_RETURN_ADDRESS;
	}
	return best;
}

/* Whether the walker's first frame is in another function than the sample, whose frame is `own`. */
static bool stack_has_skidded(struct stack_walker *walker, struct frame *own)
{
	const struct sample *sample = walker->sample;
	const struct event *event = &walker->plan->recording->events.items[sample->event];
	bool is_user = sample->mode == MODE_USER;
	if (event->synthesized || (!is_user && sample->mode != MODE_KERNEL) ||
	    (!is_user && attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_KERNEL)))
		return false;
	uint32_t space = is_user ? walker->task->space : walker->task->kernel_space;
	frame_set(own, sample->ip, timeline_find(walker->timeline, space, sample->ip), sample->mode, 0);
	const struct symbol *symbol = symbol_of(walker, own);
	return symbol && symbol != symbol_of(walker, walker->frames);
}

/* Makes `own` the first frame, and drops the calls that began after it. */
static void undo_skid(struct stack_walker *walker, const struct frame *own)
{
	struct frame *frames = walker->frames;
	size_t first = 0;
	while (own->mode == MODE_USER && first < walker->count && frames[first].mode != MODE_USER)
		first++;
	size_t end = first;
	while (end < MIN(walker->count, first + SKID_FRAMES) && frames[end].mode == own->mode)
		end++;
	const struct symbol *symbol = symbol_of(walker, own);
	size_t same = first;
	while (same < end && symbol_of(walker, &frames[same]) != symbol)
		same++;
	size_t kept = same < end ? same + 1 : find_caller(walker, own, first, end);
	size_t count = MIN(walker->count - kept, walker->room - 1);
	memmove(frames + 1, frames + kept, count * sizeof *frames);
	frames[0] = *own;
	walker->count = count + 1;
}

enum {
	/* One to tell a cut by, and those that mending a chain may drop. */
	SPARE_FRAMES = 3 + SKID_FRAMES,
	KERNEL_CHAIN_LIMIT = 127, /* unless the event says otherwise */
	LARGEST_DUMP = 65528,
	FEW_STACKS = 5,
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

/*
 * Sound recordings have a few stacks of some kinds, such as from the dynamic loader's start-up. So
 * those kinds raise the line only from `percent` on.
 */
static const struct {
	const char *why, *remedy;
	unsigned percent;
} reasons[END_COUNT] = {
    [END_DUMP_TOO_SMALL] = {"outgrow the recorded copy of the stack", NULL, 0},
    [END_LARGE_FRAME] = {"outgrow the recorded copy of the stack in a frame with untouched pages",
                         NULL, 0},
    [END_NOT_COPIED] = {"have no copy of the stack", "record with --call-graph fp or lbr", 2},
    [END_NO_BINARY] = {"stop in a binary that was not found", "give --symfs or --buildid-dir", 2},
    [END_NO_RULES] = {"stop in code without usable unwind rules",
                      "build with -fasynchronous-unwind-tables, or record with --call-graph lbr",
                      2},
    [END_OUTSIDE] = {"lead outside the recorded bytes", "record with --call-graph fp or lbr", 0},
    [END_LOOP] = {"loop", NULL, 0},
    [END_OVERRAN] = {"have a chain longer than their record", NULL, 0},
    [END_UNJOINED] = {"never got their deferred user part",
                      "record with --call-graph fp, without defer", 2},
    [END_NO_FRAME_POINTER] =
        {"lose callers in code without frame pointers",
         "record with --call-graph dwarf, or build with -fno-omit-frame-pointer", 5},
    [END_NO_USER_FRAMES] = {"have no user frames", "record with --call-graph dwarf", 5},
    [END_KERNEL_LIMIT] =
        {"reach the kernel's depth limit",
         "raise the sysctl kernel.perf_event_max_stack and record with --call-graph fp,DEPTH", 0},
    [END_LBR_FULL] = {"fill the LBR", "try --stitch-lbr, or record with --call-graph dwarf", 0},
    [END_MAX_STACK] = {"are deeper than 32,768 frames", NULL, 0},
};

static void put_share(struct strbuf *line, uint64_t count, uint64_t total)
{
	double percent = 100.0 * (double)count / (double)total;
	if (percent < 0.1)
		strbuf_puts(line, "<0.1%");
	else
		strbuf_printf(line, "%.1f%%", percent);
}

static void put_remedy(struct strbuf *line, const struct stack_plan *plan, enum stack_end end)
{
	if (reasons[end].remedy)
		strbuf_printf(line, " (%s)", reasons[end].remedy);
	if (end != END_DUMP_TOO_SMALL && end != END_LARGE_FRAME)
		return;
	uint64_t size = 0;
	vec_each (event, &plan->recording->events)
		size = MAX(size, event->attr.sample_stack_user);
	uint64_t larger = MIN(MAX(4 * size, 8192), LARGEST_DUMP);
	if (size >= LARGEST_DUMP)
		strbuf_puts(line, " (record with --call-graph fp or lbr)");
	else if (end == END_DUMP_TOO_SMALL)
		strbuf_printf(line, " (record with --call-graph dwarf,%" PRIu64 ")", larger);
	else
		strbuf_printf(line,
		              " (record with --call-graph fp or lbr; --call-graph dwarf,%" PRIu64
		              " copies only pages that the program has touched)",
		              larger);
}

static bool is_notable(enum stack_end end, uint64_t count, uint64_t total)
{
	if (!reasons[end].percent)
		return true;
	return 100 * count >= reasons[end].percent * total &&
	       (count >= FEW_STACKS || 2 * count >= total);
}

void stack_plan_summarize(const struct stack_plan *plan, struct runtime *runtime)
{
	uint64_t counts[END_COUNT], total = 0;
	for (int end = 0; end < END_COUNT; end++)
		total += counts[end] = plan->ends[end];
	uint64_t cut = total - counts[END_WHOLE];
	if (!cut)
		return;
	struct strbuf line = {0};
	put_share(&line, cut, total);
	strbuf_printf(&line, " of stacks (%" PRIu64 " of %" PRIu64 ") are cut or doubtful", cut, total);
	bool notable = false;
	for (const char *separator = ": "; cut; separator = "; ") {
		enum stack_end most = END_WHOLE + 1;
		for (enum stack_end end = most; end < END_COUNT; end++)
			if (counts[end] > counts[most])
				most = end;
		strbuf_printf(&line, "%s%" PRIu64 " %s", separator, counts[most], reasons[most].why);
		put_remedy(&line, plan, most);
		notable |= is_notable(most, counts[most], total);
		cut -= counts[most];
		counts[most] = 0;
	}
	runtime_say(runtime, notable ? SEVERITY_WARNING : SEVERITY_DETAIL, "%s", strbuf_string(&line));
	strbuf_free(&line);
}
