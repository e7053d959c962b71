/* The options of `top`: some of record's, some of report's, and a few of its own. */
#include "base/text.h"
#include "cli/top.h"

static struct error *imply_stacks(void *field, const char *value, bool negated)
{
	(void)value;
	struct stack_request *stacks = field;
	if (negated || !stacks->method)
		*stacks = (struct stack_request){.method = negated ? 0 : STACKS_FP, .is_implied = !negated};
	return NULL;
}

/* How stacks are recorded, perhaps with a size, among the words that say how they are shown. */
static struct error *parse_stacks(void *field, const char *value, bool negated)
{
	struct top_settings *settings = field;
	struct stack_request *stacks = &settings->record.sampling.stacks;
	TRY(imply_stacks(stacks, NULL, negated));
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	AUTO(strbuf_free) struct strbuf rest = {0};
	text_split(negated ? "" : value, ",", &arena, &words);
	for (size_t i = 0; i < words.count; i++) {
		const char *word = words.items[i];
		enum stack_source source;
		if (text_equal(word, "branch")) {
			settings->report.branch_history = true;
		} else if (stack_source_parse(word, &source) || text_equal(word, "no")) {
			if (i + 1 < words.count && text_to_u64(words.items[i + 1], 0, &(uint64_t){0}))
				word = arena_printf(&arena, "%s,%s", word, words.items[++i]);
			TRY(stack_request_parse(word, stacks));
		} else {
			strbuf_printf(&rest, "%s%s", rest.size ? "," : "", word);
		}
	}
	return parse_call_graph_words(&settings->report.call_graph, strbuf_string(&rest), false);
}

#define S struct top_settings
#define NO_SWITCHING "record the events, and select the span with 'report --time'"

static const struct option_spec top_options[] = {
    PICK(report_options, S, report,
         "stdio tui sort fields show-nr-samples show-total-period hierarchy group group-sort-idx "
         "percent-limit percentage children max-stack inline stitch-lbr ignore-callees "
         "branch-history comms dsos symbols vmlinux kallsyms ignore-vmlinux demangle "
         "demangle-kernel column-widths raw-trace percent-type source prefix prefix-strip asm-raw "
         "disassembler-style verbose jobs objdump addr2line"),
    NUMBER('d', "delay", "SECONDS", S, delay, "the time between refreshes (default 2)"),
    NUMBER(0, "window", "SECONDS", S, window,
           "samples count in full for this long (default 20) and then fall out; sooner if they "
           "take over 64 MB",
           .ours = true),
    FLAG('z', "zero", S, zero, "count only the samples since the last refresh"),
    INTEGER('E', "entries", "N", S, entries, "print text, with at most N rows for each event"),
    INTEGER(0, "iterations", "N", S, iterations, "print text N times, and stop", .ours = true),

    INCLUDE(event_options, S, record.events),
    INCLUDE(target_option_table, S, record.target),
    STRING('u', "uid", "USER", S, record.target.user, "watch the processes of a user"),
    PICK(sampling_option_table, S, record.sampling,
         "freq count branch-any branch-filter no-inherit mmap-pages no-bpf-event"),
    FLAG('K', "hide_kernel_symbols", S, record.sampling.all_user, "sample only user space"),
    FLAG('U', "hide_user_symbols", S, record.sampling.all_kernel, "sample only the kernel"),
    CALLBACK('g', NULL, NULL, S, record.sampling.stacks, imply_stacks,
             "record stacks and show call graphs"),
    OPTION(OPTION_CALLBACK, 0, "call-graph", "LIST", 0,
           "the same, by fp[,DEPTH], dwarf[,BYTES] or lbr, and with any words of --graph-style",
           .parse = parse_stacks, .words = CALL_GRAPH_WORDS),
    CALLBACK(0, "graph-style", "LIST", S, report.call_graph, parse_call_graph_words,
             "how call graphs look, in the words of report's -g", .ours = true,
             .words = CALL_GRAPH_WORDS),
    INTEGER('r', "realtime", "N", S, priority, "read the samples at this SCHED_FIFO priority"),

    REFUSED('f', "count-filter", "hide small rows with --percent-limit or -E"),
    REFUSED(0, "sym-annotate", "press a on the function in the browser"),
    REFUSED('D', "dump-symtab", "symbol tables are not printed; use nm"),
    REFUSED(0, "force", "top reads no recording whose owner could matter"),
    REFUSED(0, "overwrite", "buffers are read all the time, never overwritten"),
    REFUSED(0, "namespaces", "namespace records are not read"),
    REFUSED(0, "all-cgroups", "cgroup records are not read; -G watches one cgroup"),
    REFUSED(0, "num-thread-synthesize", "one thread lists the running tasks"),
    REFUSED(0, "proc-map-timeout", "a process's mappings are always read to the end"),
    REFUSED(0, "switch-on", NO_SWITCHING),
    REFUSED(0, "switch-off", NO_SWITCHING),
    REFUSED(0, "show-on-off-events", NO_SWITCHING),
    OPTIONS_END,
};

static const struct config_binding top_bindings[] = {
    {"annotate.disassembler_style", "disassembler-style"},
    {"top.children", "children"},
    {"hist.percentage", "percentage"},
    {"call-graph.print-type", "graph-style"},
    {"call-graph.order", "graph-style"},
    {"call-graph.sort-key", "graph-style"},
    {"call-graph.threshold", "graph-style"},
    {0},
};

static void release_top(void *context)
{
	struct top_settings *settings = context;
	vec_free(&settings->record.events);
}

const struct command top_command = {
    .name = "top",
    .summary = "show where the machine or a process spends its time now",
    .examples = "  hotlens top\n"
                "  hotlens top -g -p PID\n"
                "  hotlens top --stdio -d 5 -z -E 20 -s comm,dso\n",
    .options = top_options,
    .bindings = top_bindings,
    .settings_size = sizeof(S),
    .defaults = &(
        const S){.report = REPORT_DEFAULTS,
                 .record = {.sampling = {.cpus = true, .times = TRISTATE_ON}, .no_build_ids = true},
                 .delay = 2,
                 .window = 20},
    .run = run_top,
    .release = release_top,
};
