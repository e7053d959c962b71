#include "cli/explain.h"

#define S struct explain_settings

const struct option_spec explain_options[] = {
    FLAG(0, "explain", S, all, "all of the next seven that the recording allows", .ours = true),
    FLAG(0, "cases", S, cases, "label the cases of jump tables, and show a .cold part too",
         .ours = true),
    FLAG(0, "loops", S, loops, "bracket the loops and list the hottest", .ours = true),
    FLAG(0, "inlines", S, inlines, "the cost of each inlined call, as a tree", .ours = true),
    FLAG(0, "lines", S, lines, "the source of every file that has cost, line by line",
         .ours = true),
    FLAG(0, "calls", S, calls, "the time under each call, from call stacks", .ours = true),
    FLAG(0, "branches", S, branches, "taken and missed rates, cycles and IPC, from branch stacks",
         .ours = true),
    FLAG(0, "exact", S, exact, "how often each instruction ran, from an instruction trace",
         .ours = true),
    OPTIONS_END,
};

static uint32_t named_parts(const struct explain_settings *settings)
{
	return (settings->cases ? ANALYZE_CASES : 0) | (settings->loops ? ANALYZE_LOOPS : 0) |
	       (settings->inlines ? ANALYZE_INLINES : 0) | (settings->lines ? ANALYZE_LINES : 0) |
	       (settings->calls ? ANALYZE_CALLS : 0) | (settings->branches ? ANALYZE_BRANCHES : 0) |
	       (settings->exact ? ANALYZE_EXACT | ANALYZE_LOOPS : 0);
}

bool explain_is_asked(const struct explain_settings *settings)
{
	return settings->all || named_parts(settings);
}

uint32_t explain_parts(const struct explain_settings *settings,
                       const struct analysis_inputs *inputs)
{
	uint32_t parts = named_parts(settings);
	if (settings->all)
		parts |= analysis_parts_available(inputs);
	return parts ? parts | ANALYZE_CASES : 0;
}
