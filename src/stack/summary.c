/* Sums up the stacks that are cut or doubtful: the chief reason in one line, and all with -v. */
#include "stack/walker.h"

#include <inttypes.h>

enum {
	LARGEST_DUMP = 65528,
	FEW_STACKS = 5,
};

/*
 * The warning needs 1% of the stacks. Sound recordings have a few of some kinds, such as from the
 * dynamic loader's start-up, so those need `percent` and more than a few.
 */
static const struct {
	const char *why, *remedy;
	unsigned percent;
	bool lbr_helps;
} reasons[END_COUNT] = {
    [END_DUMP_TOO_SMALL] = {"outgrow the recorded copy of the stack", "record with --call-graph fp",
                            0, .lbr_helps = true},
    [END_LARGE_FRAME] = {"outgrow the recorded copy in a frame with untouched pages",
                         "record with --call-graph fp", 0, .lbr_helps = true},
    [END_TOO_DEEP] = {"are deeper than the recorder could copy",
                      "build with -fno-omit-frame-pointer", .percent = 1},
    [END_NOT_COPIED] = {"have no copy of the stack", "record with --call-graph fp", 2,
                        .lbr_helps = true},
    [END_NO_BINARY] = {"stop in a binary that was not found", "give --symfs or --buildid-dir",
                       .percent = 2},
    [END_NO_RULES] = {"stop in code without usable unwind rules",
                      "build with -fasynchronous-unwind-tables", 2, .lbr_helps = true},
    [END_IN_JIT] = {"stop in JIT code", "record with --jit, or have it keep frame pointers",
                    .percent = 2},
    [END_IN_JVM] = {"stop in Java code", "record with --jit, or give -XX:+PreserveFramePointer",
                    .percent = 2},
    [END_OUTSIDE] = {"lead outside the recorded bytes", "record with --call-graph fp", 0,
                     .lbr_helps = true},
    [END_SIGNAL_STACK] = {"are in a signal handler that has a stack of its own",
                          "for what it interrupted, -g needs frame pointers in every function",
                          .percent = 1},
    [END_LOOP] = {"loop", NULL, .percent = 0},
    [END_OVERRAN] = {"have a chain longer than their record", NULL, .percent = 0},
    [END_UNJOINED] = {"never got their deferred user part",
                      "record with --call-graph fp, without defer", .percent = 2},
    [END_NO_FRAME_POINTER] = {"lose callers in code without frame pointers",
                              "use hotlens record -g, or build with -fno-omit-frame-pointer",
                              .percent = 5},
    [END_NO_USER_FRAMES] = {"have no user frames", "record with --call-graph dwarf", .percent = 5},
    [END_KERNEL_LIMIT] = {"reach the kernel's depth limit",
                          "raise kernel.perf_event_max_stack, and give --call-graph fp,DEPTH",
                          .percent = 0},
    [END_LBR_FULL] = {"fill the LBR", "try --stitch-lbr, or record with --call-graph dwarf",
                      .percent = 0},
    [END_MAX_STACK] = {"are deeper than 32,768 frames", NULL, .percent = 0},
};

static void put_share(struct strbuf *line, uint64_t count, uint64_t total)
{
	double percent = percent_of(count, total);
	if (percent < 0.1)
		strbuf_puts(line, "<0.1% of stacks");
	else
		strbuf_printf(line, "%.1f%% of stacks", percent);
}

static void put_reason(struct strbuf *line, const struct stack_plan *plan, enum stack_end end)
{
	strbuf_puts(line, reasons[end].why);
	uint64_t size = 0;
	vec_each (event, &plan->recording->events)
		size = MAX(size, event->attr.sample_stack_user);
	if ((end == END_DUMP_TOO_SMALL || end == END_LARGE_FRAME) && size < LARGEST_DUMP)
		strbuf_printf(line, " (record with %s--call-graph dwarf,%" PRIu64 ")",
		              end == END_LARGE_FRAME ? "frame pointers, or try " : "",
		              MIN(MAX(4 * size, 8192), LARGEST_DUMP));
	else if (reasons[end].remedy) /* only a machine that has an LBR records its depth */
		strbuf_printf(line, " (%s%s)", reasons[end].remedy,
		              reasons[end].lbr_helps && plan->lbr_depth ? ", or use --call-graph lbr" : "");
}

static bool is_notable(enum stack_end end, uint64_t count, uint64_t total)
{
	return 100 * count >= MAX(reasons[end].percent, 1) * total &&
	       (!reasons[end].percent || count >= FEW_STACKS || 2 * count >= total);
}

static void warn(const struct stack_plan *plan, enum stack_end end, uint64_t cut, uint64_t total,
                 struct runtime *runtime)
{
	AUTO(strbuf_free) struct strbuf line = {0};
	uint64_t count = plan->ends[end];
	put_share(&line, cut, total);
	strbuf_printf(&line, " are cut or doubtful: %s ",
	              count == cut      ? "they"
	              : 2 * count > cut ? "most"
	                                : "many");
	put_reason(&line, plan, end);
	runtime_say_about(runtime, plan->recording->path, SEVERITY_WARNING, "%s", strbuf_string(&line));
}

void stack_plan_summarize(const struct stack_plan *plan, struct runtime *runtime)
{
	uint64_t counts[END_COUNT], total = 0;
	for (int end = 0; end < END_COUNT; end++)
		total += counts[end] = plan->ends[end];
	uint64_t cut = total - counts[END_WHOLE];
	if (!cut)
		return;
	AUTO(strbuf_free) struct strbuf line = {0};
	put_share(&line, cut, total);
	strbuf_printf(&line, " (%" PRIu64 " of %" PRIu64 ") are cut or doubtful", cut, total);
	enum stack_end chief = END_WHOLE;
	for (uint64_t left = cut; left;) {
		enum stack_end most = END_WHOLE + 1;
		for (enum stack_end end = most; end < END_COUNT; end++)
			if (counts[end] > counts[most])
				most = end;
		strbuf_printf(&line, "%s%" PRIu64 " ", left == cut ? ": " : "; ", counts[most]);
		put_reason(&line, plan, most);
		if (chief == END_WHOLE && is_notable(most, counts[most], total))
			chief = most;
		left -= counts[most];
		counts[most] = 0;
	}
	runtime_say_about(runtime, plan->recording->path, SEVERITY_DETAIL, "%s", strbuf_string(&line));
	if (chief != END_WHOLE)
		warn(plan, chief, cut, total, runtime);
}
