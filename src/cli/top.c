/* `top`: a report of the latest samples, built again and again, in the browser or as text. */
#include "cli/top.h"

#include "base/text.h"
#include "cli/terminal.h"
#include "cli/workload.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_KEYS "dso,symbol"
#define CLEAR_SCREEN "\033[H\033[2J"

enum {
	SAMPLE_MEMORY = 64 << 20,
	FIRST_WAIT_MS = 300, /* enough for a first impression */
};

struct top {
	struct invocation *invocation;
	struct top_settings *settings;
	struct live_feed feed;
	struct report_run run; /* its session is not used */
	char *sort;
	int delay_ms;
	bool is_frozen, is_stale, has_ended;
};

static void top_free(struct top *top)
{
	report_run_free(&top->run);
	live_feed_close(&top->feed);
	free(top->sort);
}

static void describe_target(const struct target_options *target, struct strbuf *text)
{
	const char *const parts[][2] = {{"process", target->pids},
	                                {"thread", target->tids},
	                                {"user", target->user},
	                                {"CPU", target->cpus},
	                                {"cgroup", target->cgroups}};
	size_t start = text->size;
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
		if (!parts[i][1])
			continue;
		strbuf_printf(text, "%s%s ", text->size > start ? ", " : "", parts[i][0]);
		strbuf_puts_visible(text, parts[i][1]);
	}
	if (text->size == start)
		strbuf_puts(text, "all CPUs");
}

/* "Last 20.0 s of process 12, 3990 samples/s, lost: 0" */
static void describe_feed(const struct top *top, struct strbuf *text)
{
	const struct live_feed *feed = &top->feed;
	const struct record_totals *totals = &feed->totals;
	double seconds = (totals->read_at - MIN(feed->since, totals->read_at)) / 1e9;
	uint64_t samples = feed->session.recording.record_counts[RECORD_SAMPLE];
	strbuf_printf(text, "Last %.1f s of ", seconds);
	describe_target(&top->settings->record.target, text);
	strbuf_printf(text, ", %.0f samples/s, lost: %" PRIu64, seconds ? samples / seconds : 0,
	              totals->lost);
	if (totals->lost)
		strbuf_printf(text, " (%.1f%%; see -m, -F)",
		              100.0 * totals->lost / (totals->lost + totals->samples));
	if (totals->throttles)
		strbuf_printf(text, ", throttled: %" PRIu64, totals->throttles);
}

static struct error *advance(struct top *top)
{
	report_free(&top->run.report);
	top->is_stale = false;
	/* Its texts belong to images, which may now go. */
	if (top->run.browser.code.sources)
		source_cache_clear(top->run.browser.code.sources);
	return live_feed_advance(&top->feed, top->settings->zero);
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
	describe_feed(top, &text);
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

static struct error *print_page(struct top *top)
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
	AUTO(strbuf_free) struct strbuf page = {0}, text = {0};
	strbuf_puts(&page, "# ");
	describe_feed(top, &page);
	strbuf_puts(&page, top->run.report.tables.count ? "\n" : "\n# No samples\n\n");
	TRY(report_print_tables(&top->run.report, &style, &(struct output){.capture = &page}));
	if (redraws && !top->settings->entries)
		fit_to_screen(&page, screen);
	strbuf_puts(&text, redraws ? CLEAR_SCREEN : "");
	strbuf_add(&text, page.data, page.size);
	return output_write(output, &text);
}

static struct error *print_pages(struct top *top, struct workload *signals)
{
	for (uint64_t pages = 1;; pages++) {
		top->has_ended = live_feed_wait(&top->feed, signals->signal_fd, top->delay_ms);
		if (workload_is_over(signals))
			return NULL;
		TRY(print_page(top));
		if (top->has_ended || pages == top->settings->iterations)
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
	top->delay_ms = (int)(settings->delay * 1000);
	settings->record.live = (struct live_limits){(uint64_t)(settings->window * 1e9), SAMPLE_MEMORY};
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
	TRY(live_feed_open(&top->feed, settings, invocation->runtime));
	TRY(settle_report(top, browses));
	TRY(browses ? browse(top) : print_pages(top, signals));
	TRY(live_feed_stop(&top->feed));
	if (top->has_ended)
		runtime_say(invocation->runtime, SEVERITY_NOTE, "the watched tasks have ended");
	return NULL;
}

struct error *run_top(struct invocation *invocation, void *settings)
{
	terminal_release(invocation->output);
	AUTO(workload_close) struct workload signals = WORKLOAD_INIT;
	AUTO(top_free) struct top top = {invocation, settings, .feed = LIVE_FEED_INIT};
	return watch(&top, &signals);
}
