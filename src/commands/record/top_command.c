/* `top`: a report of the latest samples, built again and again, in the browser or as text. */
#include "base/text.h"
#include "cli/terminal.h"
#include "commands/record/options.h"
#include "commands/report/command.h"
#include "query/wall.h"
#include "record/recorder/feed.h"
#include "record/workload.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_KEYS "dso,symbol"
#define CLEAR_SCREEN "\033[H\033[2J"

enum {
	SAMPLE_MEMORY = 64 << 20,
	FIRST_WAIT_MS = 300, /* enough for a first impression */
};

struct top_settings {
	struct report_settings report;
	struct record_options record;
	double delay, window; /* seconds */
	uint64_t entries, iterations;
	bool zero;
};

struct top {
	struct invocation *invocation;
	struct top_settings *settings;
	struct live_feed feed;
	struct report_run run; /* its session is not used */
	char *sort;
	size_t idle_threads; /* that this window leaves out */
	int delay_ms;
	bool is_frozen, is_stale, has_ended;
};

static void top_free(struct top *top)
{
	report_run_free(&top->run);
	live_feed_close(&top->feed);
	free(top->sort);
}

static bool hides_idle_threads(const struct top *top)
{
	const struct top_settings *settings = top->settings;
	return top->feed.session.wall && !settings->report.idle_threads &&
	       !settings->record.target.tids && !selection_on_tasks(&top->run.selection);
}

static void describe_window(const struct top *top, struct strbuf *text)
{
	live_feed_describe(&top->feed, text);
	if (top->idle_threads)
		strbuf_printf(text, ", idle threads left out: %zu", top->idle_threads);
}

static struct error *advance(struct top *top)
{
	report_free(&top->run.report);
	top->is_stale = false;
	/* Its texts belong to images, which may now go. */
	if (top->run.browser.code.sources)
		source_cache_clear(top->run.browser.code.sources);
	TRY(live_feed_advance(&top->feed, top->settings->zero));
	if (hides_idle_threads(top))
		top->idle_threads = wall_drop_idle_threads(&top->feed.session);
	return NULL;
}

static struct error *build(struct top *top, const struct report_options *options, bool says)
{
	report_free(&top->run.report);
	TRY(report_build(&top->run.report, &top->feed.session, options));
	TRY(report_check_group_index(&top->run.report));
	image_set_say_problems(top->feed.session.images);
	live_feed_sift_messages(&top->feed, says);
	return NULL;
}

/* The browser also asks when it only wants the same samples in another way. */
static struct error *refresh(void *context, struct report *report,
                             const struct report_options *options)
{
	(void)report;
	struct top *top = context;
	double age_ms = (monotonic_now() - top->feed.totals.read_at) / 1e6;
	if (!top->is_frozen && (top->is_stale || age_ms + 1 >= top->delay_ms)) {
		top->has_ended = live_feed_wait(&top->feed, -1, 0);
		if (top->has_ended)
			return error_new("there will be no more samples");
		TRY(advance(top));
	}
	return build(top, options, true);
}

static void describe(void *context, struct line *line)
{
	const struct top *top = context;
	AUTO(strbuf_free) struct strbuf text = {0};
	describe_window(top, &text);
	line_puts(line, LOOK_STRONG, top->is_frozen ? "[frozen: f goes on] " : "");
	line_puts(line, LOOK_STRONG, top->settings->zero ? "[z] " : "");
	line_puts(line, top->feed.totals.lost ? LOOK_HOT : LOOK_PLAIN, strbuf_string(&text));
}

static struct error *toggle_freeze(struct tui_view *view)
{
	struct top *top = view->context;
	top->is_frozen ^= true;
	top->is_stale = true;
	view->tick_ms = top->is_frozen ? 0 : top->delay_ms;
	return top->is_frozen ? NULL : view->operations->tick(view);
}

static struct error *toggle_zero(struct tui_view *view)
{
	struct top *top = view->context;
	top->settings->zero ^= true;
	top->is_stale = true;
	return view->operations->tick(view);
}

static struct error *browse(struct top *top)
{
	static const struct tui_action actions[] = {
	    {"f", "freeze these samples, or go on", .run = toggle_freeze, .hint = "f freeze"},
	    {"z", "count only the samples since the last refresh, or all of the window",
	     .run = toggle_zero},
	    {0},
	};
	struct report_run *run = &top->run;
	live_feed_wait(&top->feed, -1, MIN(top->delay_ms, FIRST_WAIT_MS));
	TRY(advance(top));
	TRY(build(top, &run->options, true));
	TRY(browser_open(&run->browser, top->invocation, &top->settings->report.code));
	struct error *error =
	    browse_report(&run->browser.code, &run->report,
	                  &(struct live_report){top->delay_ms, refresh, describe, actions, top});
	if (!top->has_ended)
		return error;
	error_free(error);
	return NULL;
}

/* Leaves the last row to the cursor, so that nothing scrolls. */
static void fit_to_screen(struct strbuf *text, struct winsize screen)
{
	size_t rows = 0, column = 0;
	for (size_t at = 0, line_start = 0; at < text->size; at++) {
		if (text->data[at] == '\033')
			at += strcspn(strbuf_string(text) + at, "m");
		else if (text->data[at] != '\n')
			column++;
		if (at >= text->size || text->data[at] != '\n')
			continue;
		rows += 1 + (column ? column - 1 : 0) / screen.ws_col;
		if (rows >= screen.ws_row)
			text->size = line_start;
		line_start = at + 1;
		column = 0;
	}
}

static struct error *print_screen(struct top *top)
{
	struct output *output = top->invocation->output;
	struct report_style style = top->run.style;
	struct winsize screen = {0};
	bool redraws = understands_escapes(output->fd) && !ioctl(output->fd, TIOCGWINSZ, &screen) &&
	               screen.ws_row && screen.ws_col;
	style.row_limit = top->settings->entries ?: screen.ws_row;
	TRY(advance(top));
	TRY(build(top, &top->run.options, !redraws));
	terminal_print_messages(top->invocation);
	AUTO(strbuf_free) struct strbuf shown = {0}, text = {0};
	strbuf_puts(&shown, "# ");
	describe_window(top, &shown);
	strbuf_puts(&shown, top->run.report.tables.count ? "\n" : "\n# No samples\n\n");
	TRY(report_print_tables(&top->run.report, &style, &(struct output){.capture = &shown}));
	if (redraws && !top->settings->entries)
		fit_to_screen(&shown, screen);
	strbuf_puts(&text, redraws ? CLEAR_SCREEN : "");
	strbuf_add(&text, shown.data, shown.size);
	return output_write(output, &text);
}

static struct error *print_screens(struct top *top, struct workload *signals)
{
	for (uint64_t screens = 1;; screens++) {
		top->has_ended = live_feed_wait(&top->feed, signals->signal_fd, top->delay_ms);
		if (workload_is_over(signals))
			return NULL;
		TRY(print_screen(top));
		if (top->has_ended || screens == top->settings->iterations)
			return NULL;
	}
}

static struct error *check_seconds(const char *option, double seconds)
{
	return seconds >= 0.1 && seconds <= 86400
	           ? NULL
	           : error_new("%s: the time must be from 0.1 to 86400 seconds", option);
}

static struct error *settle_recording(struct top *top)
{
	struct top_settings *settings = top->settings;
	struct sampling_options *sampling = &settings->record.sampling;
	TRY(check_seconds("--delay", settings->delay));
	TRY(check_seconds("--window", settings->window));
	if (sampling->all_user && sampling->all_kernel)
		return error_new("-K and -U together would hide every sample");
	if (settings->report.idle_threads && !sampling->off_cpu)
		return error_new("--idle-threads needs --off-cpu");
	top->delay_ms = (int)(settings->delay * 1000);
	settings->record.live = (struct live_limits){(uint64_t)(settings->window * 1e9), SAMPLE_MEMORY};
	settings->report.input.session.wall = sampling->off_cpu;
	settings->record.argv = top->invocation->argv;
	if (settings->report.branch_history && !sampling->branches)
		sampling->branches = BRANCH_SAMPLE_ANY;
	return stack_request_configure(top->invocation->config, "top.call-graph", &sampling->stacks);
}

/* The report's options depend on the events, which only a session describes. */
static struct error *settle_report(struct top *top, bool browses)
{
	struct report_settings *settings = &top->settings->report;
	struct report_options *options = &top->run.options;
	TRY(live_feed_advance(&top->feed, false));
	top->feed.totals.read_at = 0; /* so that the first samples count as new */
	settings->call_graph.given = false;
	TRY(report_settle_options(top->invocation, settings, &top->feed.session, &top->run));
	options->only_rows = !browses;
	options->is_live = true;
	const char *sort = options->sort;
	bool lists_all_fields = options->fields && options->fields[0] != '+';
	if (options->unit == UNIT_SAMPLE && (sort ? sort[0] == '+' : !lists_all_fields))
		options->sort = top->sort =
		    xasprintf(DEFAULT_KEYS "%s%s", sort ? "," : "", sort ? sort + 1 : "");
	/* A wrong key is told now, and not after the first delay. */
	AUTO(report_free) struct report trial = {0};
	return report_build(&trial, &top->feed.session, options);
}

static struct error *watch(struct top *top, struct workload *signals)
{
	struct invocation *invocation = top->invocation;
	struct top_settings *settings = top->settings;
	struct report_settings *report = &settings->report;
	bool browses;
	report->stdio |= settings->entries || settings->iterations;
	TRY(settle_recording(top));
	TRY(report_prepare(invocation, "top", report, &top->run, &browses));
	if (!browses)
		TRY(workload_catch_signals(signals));
	TRY(live_feed_open(&top->feed, &settings->record, &report->input.session, invocation->runtime));
	TRY(settle_report(top, browses));
	TRY(browses ? browse(top) : print_screens(top, signals));
	TRY(live_feed_stop(&top->feed));
	if (top->has_ended)
		runtime_say(invocation->runtime, SEVERITY_NOTE, "the watched tasks have ended");
	return NULL;
}

static struct error *run_top(struct invocation *invocation, void *settings)
{
	terminal_release(invocation->output);
	AUTO(workload_close) struct workload signals = WORKLOAD_INIT;
	AUTO(top_free) struct top top = {invocation, settings, .feed = LIVE_FEED_INIT};
	return watch(&top, &signals);
}

static struct error *imply_stacks(void *field, const char *value, bool negated)
{
	(void)value;
	struct stack_request *stacks = field;
	if (negated || !stacks->method)
		*stacks =
		    (struct stack_request){.method = negated ? 0 : STACKS_AUTO, .is_implied = !negated};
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
		} else if (stack_source_parse(word, &source) || text_equal(word, "no") ||
		           text_equal(word, "auto")) {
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

static const struct option_spec top_filters[] = {
    {.kind = OPTION_INCLUDE, .included = filter_options, .in_perf = " comms dsos symbols "},
    OPTIONS_END,
};

static const struct option_spec top_options[] = {
    PICK(report_options, S, report,
         "stdio tui sort fields show-nr-samples show-total-period hierarchy group group-sort-idx "
         "percent-limit percentage children max-stack inline stitch-lbr ignore-callees "
         "own-code inline-self short-names idle-threads "
         "branch-history  vmlinux kallsyms ignore-vmlinux demangle "
         "demangle-kernel column-widths raw-trace percent-type source prefix prefix-strip asm-raw "
         "disassembler-style verbose jobs objdump addr2line"),
    PICK(top_filters, S, report.selection,
         "comms dsos symbols symbol-filter socket-filter caller parent exclude-other "
         "hide-unresolved"),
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
         "off-cpu off-cpu-thresh freq count branch-any branch-filter no-inherit mmap-pages "
         "no-bpf-event"),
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
    INTEGER('r', "realtime", "N", S, record.priority,
            "read the samples at this SCHED_FIFO priority"),

    REFUSED('f', "count-filter", "hide small rows with --percent-limit or -E"),
    REFUSED(0, "sym-annotate", "press a on the function in the browser"),
    REFUSED('D', "dump-symtab", "symbol tables are not printed; use nm"),
    IGNORED(0, "force", NULL, "top reads no recording whose owner could matter"),
    REFUSED(0, "overwrite", "buffers are read all the time, never overwritten"),
    REFUSED(0, "namespaces", "namespace records are not read"),
    REFUSED(0, "all-cgroups", "cgroup records are not read; -G watches one cgroup"),
    IGNORED(0, "num-thread-synthesize", "N", "one thread lists the running tasks"),
    IGNORED(0, "proc-map-timeout", "MS", "a process's mappings are always read to the end"),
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
