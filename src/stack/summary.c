/* The one line on stacks that are cut or doubtful. */
#include "stack/walker.h"

#include <inttypes.h>

enum {
	LARGEST_DUMP = 65528,
	FEW_STACKS = 5,
};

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
