/* The options of `report`. */
#include "base/text.h"
#include "commands/report/command.h"

static struct error *parse_percentage(void *field, const char *value, bool negated)
{
	if (!negated && !text_equal(value, "relative") && !text_equal(value, "absolute"))
		return error_new("'%s' is neither relative nor absolute", value);
	*(bool *)field = !negated && text_equal(value, "relative");
	return NULL;
}

/* The limit is also the threshold of call graphs, until a later -g gives another. */
static struct error *parse_percent_limit(void *field, const char *value, bool negated)
{
	struct report_settings *settings = field;
	double limit = 0;
	if (!negated && (!text_to_double(value, &limit) || limit < 0))
		return error_new("'%s' is not a percentage", value);
	settings->report.percent_limit = settings->call_graph.graph.threshold = limit;
	return NULL;
}

static struct error *parse_quantum(void *field, const char *value, bool negated)
{
	static const struct {
		const char *unit;
		uint64_t nanoseconds;
	} units[] = {{"ns", 1}, {"", 1}, {"us", 1000}, {"ms", 1000000}, {"s", 1000000000}};
	value = negated ? "100ms" : value;
	size_t digits = strspn(value, "0123456789");
	AUTO_FREE char *number = xstrndup(value, digits);
	uint64_t count;
	for (size_t i = 0; i < ARRAY_COUNT(units); i++)
		if (text_equal(value + digits, units[i].unit) && text_to_u64(number, 10, &count) && count &&
		    !__builtin_mul_overflow(count, units[i].nanoseconds, (uint64_t *)field))
			return NULL;
	return error_new("'%s' is not a length of time such as 100ms, 2s, 50us or 1000ns", value);
}

#define S struct report_settings
_Static_assert(offsetof(S, input) == 0, "parse_percent_limit takes its field for the settings");
#define OWN_READERS "hotlens reads code and debug information itself, in one way"
#define NO_SWITCHING "select the span with --time"

const struct option_spec report_options[] = {
    INCLUDE(merged_input_options, S, input),
    FLAG(0, "stdio", S, stdio, "print text"),
    FLAG(0, "json", S, json, "print JSON", .ours = true),
    CHOICE(0, "tui", S, tui, "open the browser (default on a terminal)"),
    STRING('s', "sort", "KEYS", S, report.sort,
           "what makes a row: comm, pid, tid, tgid, dso, symbol, symoff, srcline, srcfile, cpu, "
           "socket, time, parent, trace, a tracepoint's field and more; +KEY adds to the default"),
    STRING('F', "fields", "KEYS", S, report.fields,
           "the columns: any key, and overhead, overhead_children, sample, period and more"),
    FLAG('n', "show-nr-samples", S, report.show_samples, "add a column of sample counts"),
    FLAG(0, "show-total-period", S, report.show_period, "add a column of periods"),
    FLAG(0, "show-cpu-utilization", S, report.show_modes,
         "add columns for the kernel's and user's shares"),
    FLAG(0, "showcpuutilization", S, report.show_modes, "the same"),
    FLAG('H', "hierarchy", S, report.hierarchy, "nest the rows, a level for each key"),
    CHOICE(0, "group", S, group, "show events side by side (default: those recorded as a group)"),
    INTEGER(0, "group-sort-idx", "N", S, report.group_sort_index,
            "order by this event of the group, from 0"),
    FLAG(0, "skip-empty", S, report.skip_empty,
         "leave out events with no samples (default; see --no-skip-empty)"),
    CALLBACK(0, "percent-limit", "PERCENT", S, input, parse_percent_limit,
             "leave out rows with a smaller share"),
    CALLBACK(0, "percentage", "HOW", S, report.relative, parse_percentage,
             "shares are of all samples (absolute), or of those that pass the filters (relative)",
             .words = "absolute relative"),
    FLAG(0, "latency", S, report.latency_first,
         "order by share of wall time; needs a recording with switch events"),

    CALLBACK('g', "call-graph", "LIST", S, call_graph, parse_call_graph_words,
             "in any order: graph, fractal, flat, folded or none; a threshold, then a limit; "
             "caller or callee; function, address or srcline; percent, period or count; and the "
             "source, fp, dwarf, lbr or branch",
             .implied = "graph,0.5,caller,function,percent", .words = CALL_GRAPH_WORDS),
    CHOICE(0, "children", S, children,
           "add each function's share with its callees (default with stacks; see --no-children)"),
    FLAG('G', "inverted", S, inverted, "start call graphs at the outermost caller"),
    INTEGER(0, "max-stack", "N", S, max_stack, "use the innermost N frames (default: all)"),
    FLAG(0, "inline", S, report.inlines, "show inlined calls in stacks (default; see --no-inline)"),
    FLAG(0, "stitch-lbr", S, report.stacks.stitch_lbr,
         "extend full LBR call stacks with earlier ones"),
    CALLBACK(0, "ignore-callees", "REGEX", S, report.ignore_callees, parse_pattern,
             "count the callees of these functions as the functions themselves"),
    CALLBACK(0, "own-code", "PATTERN", S, report.own_code, parse_pattern,
             "fold the standard library, the runtime and the kernel into your nearest frame; with "
             "a regular expression, yours are those whose source, binary or name it matches",
             .implied = "", .attached_only = true, .ours = true),
    FLAG(0, "inline-self", S, report.inline_self,
         "count a sample for the innermost inlined function, not the one that holds it",
         .ours = true),
    CHOICE('b', "branch-stack", S, branch_stack,
           "count branches, not samples (default for a recording made with -b)"),
    FLAG(0, "branch-history", S, branch_history,
         "show the branches that led to each sample as its call graph"),
    FLAG(0, "mem-mode", S, mem_mode,
         "weigh memory samples by latency, with the keys mem, snoop, tlb, locked, blocked, "
         "symbol_daddr, dso_daddr, dcacheline, phys_daddr and data_page_size"),
    INCLUDE(trace_options, S, input),
    INCLUDE(wall_options, S, input),
    FLAG(0, "idle-threads", S, idle_threads, "in wall time, keep the threads that hardly ran",
         .ours = true),
    FLAG(0, "exact", S, exact, "count each function's instructions and calls in a trace"),

    INCLUDE(filter_options, S, selection),
    CALLBACK('p', "parent", "REGEX", S, selection.parent, parse_pattern,
             "add a key: the caller that matches"),

    INCLUDE(symbol_options, S, input),
    FLAG('m', "modules", S, input.session.images.modules,
         "name the code of kernel modules (default)"),
    STRING('t', "field-separator", "TEXT", S, separator,
           "separate columns with this, for other programs"),
    STRING('w', "column-widths", "LIST", S, widths, "fix the widths of the columns"),
    CHOICE(0, "short-names", S, short_names,
           "shorten names as far as they stay distinct (default in the browser)", .ours = true),
    FLAG(0, "full-source-path", S, report.keys.full_source_path,
         "show source files with their folders"),
    FLAG(0, "raw-trace", S, report.raw_trace, "show tracepoint fields as plain values"),
    FLAG(0, "ns", S, report.keys.nanoseconds, "show times in nanoseconds"),
    CALLBACK(0, "time-quantum", "TIME", S, report.time_quantum, parse_quantum,
             "the step of the time key (default 100ms)"),
    CALLBACK(0, "stdio-color", "WHEN", S, color, parse_color, "always, never or auto",
             .implied = "always", .words = "always never auto"),
    FLAG('q', "quiet", S, input.quiet, "print no headings and no notes"),

    FLAG(0, "header", S, header, "first describe the recording and its machine"),
    FLAG(0, "header-only", S, header_only, "only do that"),
    FLAG('I', "show-info", S, full_header, "with topology and caches too"),
    FLAG(0, "stats", S, stats, "count the records of each type"),
    FLAG(0, "tasks", S, tasks, "list the tasks"),
    FLAG(0, "mmaps", S, mappings, "list the tasks with their mappings"),
    FLAG('D', "dump-raw-trace", S, dump, "print every record"),
    FLAG(0, "disable-order", S, unsorted, "with -D, in the order of the file"),

    INCLUDE(code_options, S, code),

    FLAG(0, "total-cycles", S, report.total_cycles,
         "list blocks by their cycles, from branch stacks"),
    REFUSED(0, "gtk", "hotlens has no GTK interface"),
    IGNORED(0, "objdump", "PATH", OWN_READERS),
    IGNORED(0, "addr2line", "PATH", OWN_READERS),
    IGNORED(0, "addr2line-style", "STYLE", OWN_READERS),
    IGNORED(0, "unwind-style", "STYLE", OWN_READERS),
    REFUSED('T', "threads",
            "per-thread counter totals are not shown; '-s tid --show-total-period' sums the "
            "samples, and --jobs sets the number of threads"),
    REFUSED(0, "pretty", "it only styles -T"),
    REFUSED(0, "samples", "single samples are not kept; see 'hotlens script'"),
    REFUSED(0, "show-ref-call-graph",
            "one event's stacks would be shown as another's; use --group"),
    REFUSED(0, "switch-on", NO_SWITCHING),
    REFUSED(0, "switch-off", NO_SWITCHING),
    REFUSED(0, "show-on-off-events", NO_SWITCHING),
    OPTIONS_END,
};

const struct config_binding report_bindings[] = {
    {"annotate.disassembler_style", "disassembler-style"},
    {"report.children", "children"},
    {"report.group", "group"},
    {"report.percent-limit", "percent-limit"},
    {"report.skip-empty", "skip-empty"},
    {"report.sort_order", "sort"},
    {"hist.percentage", "percentage"},
    {"call-graph.print-type", "call-graph"},
    {"call-graph.order", "call-graph"},
    {"call-graph.sort-key", "call-graph"},
    {"call-graph.threshold", "call-graph"},
    {0},
};

/* A configured style does not ask for graphs, as -g does. */
static void forget_graph_request(void *context)
{
	struct report_settings *settings = context;
	settings->call_graph.given = false;
}

const struct command report_command = {
    .name = "report",
    .summary =
        "show which functions, binaries, threads or lines have the samples, and their callers",
    .arguments = "[TEXT OF A SYMBOL]",
    .examples = "  hotlens report\n"
                "  hotlens report --stdio -s dso,symbol -n --percent-limit 1\n"
                "  hotlens report --stdio --no-children -g fractal,0.5,callee,function,lbr\n"
                "  hotlens report --stdio -i board.data --symfs board-root --header\n",
    .options = report_options,
    .bindings = report_bindings,
    .configured = forget_graph_request,
    .settings_size = sizeof(S),
    .defaults = &(const S)REPORT_DEFAULTS,
    .max_arguments = 1,
    .run = run_report,
};
