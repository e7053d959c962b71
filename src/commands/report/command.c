/* `report`: settles what depends on the recording, then builds and prints. */
#include "commands/report/command.h"

#include "base/text.h"
#include "cli/config.h"
#include "commands/inspect/inspect.h"
#include "commands/report/blocks.h"
#include "commands/report/browser.h"
#include "commands/report/json.h"
#include "commands/report/text.h"
#include "trace/decoder.h"

enum {
	WIDTH_LIMIT = 10000,
};

void report_run_free(struct report_run *run)
{
	browser_close(&run->browser);
	report_stages_free(&run->stages);
	report_free(&run->report);
	vec_free(&run->style.widths);
	wall_summary_free(&run->wall_summary);
	selection_free(&run->selection);
	session_close(&run->session);
}

static struct error *check_json(const struct report_settings *settings)
{
	const char *other = settings->separator                         ? "--field-separator"
	                    : settings->short_names == CHOICE_ON        ? "--short-names"
	                    : settings->widths                          ? "--column-widths"
	                    : settings->color == CHOICE_ON              ? "--stdio-color"
	                    : settings->header || settings->header_only ? "--header or --header-only"
	                    : settings->stats                           ? "--stats"
	                    : settings->tasks || settings->mappings     ? "--tasks or --mmaps"
	                    : settings->dump                            ? "-D"
	                                                                : NULL;
	return other ? error_new("--json cannot be used with %s, which is only for text", other) : NULL;
}

struct error *check_separator(const char *separator)
{
	if (separator && (!separator[0] || text_equal(separator, ".")))
		return error_new("--field-separator: it can be neither empty nor '.', which stands in for "
		                 "it inside names");
	return NULL;
}

static struct error *check_combination(const struct report_settings *settings)
{
	if (settings->json)
		TRY(check_json(settings));
	if (settings->stats && (settings->tasks || settings->mappings))
		return error_new("--stats cannot be used with --tasks or --mmaps");
	if (settings->unsorted && !settings->dump)
		return error_new(
		    "--disable-order only applies to -D; samples are always resolved as of their own time");
	TRY(check_separator(settings->separator));
	if (settings->mem_mode && settings->branch_stack == CHOICE_ON)
		return error_new("--mem-mode cannot be used with --branch-stack");
	if (settings->idle_threads && !settings->input.session.wall)
		return error_new("--idle-threads needs --wall");
	if (settings->max_stack > UINT32_MAX)
		return error_new("--max-stack: the limit is %u", UINT32_MAX);
	return NULL;
}

static struct error *settle_style(const struct invocation *invocation,
                                  const struct report_settings *settings,
                                  struct report_style *style)
{
	*style = (struct report_style){
	    .separator = settings->separator,
	    .time_slices = settings->selection.time,
	    .quiet = settings->input.quiet,
	    .has_header = settings->header,
	    .color = choice_or(settings->color, invocation->output->color && !settings->separator)};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec widths = {0};
	text_split(settings->widths ? settings->widths : "", ",", &arena, &widths);
	vec_each (word, &widths) {
		uint64_t width;
		if (!text_to_u64(*word, 10, &width) || width > WIDTH_LIMIT)
			return error_new("--column-widths: '%s' is not a width of at most %d", *word,
			                 WIDTH_LIMIT);
		vec_push(&style->widths, width);
	}
	return NULL;
}

static struct stack_options stack_options_of(const struct report_settings *settings)
{
	return (struct stack_options){.source = settings->branch_history ? STACK_BRANCH
	                                                                 : settings->call_graph.source,
	                              .max_depth = settings->max_stack,
	                              .stitch_lbr = settings->report.stacks.stitch_lbr};
}

/* A branch stack that holds the call stack, or comes with a stack dump, is there for the graphs. */
static bool is_of_branches(const struct session *session)
{
	const struct recording *recording = &session->recording;
	bool found = false;
	vec_each (event, &recording->events)
		found |= event_samples(event, SAMPLE_BRANCH_STACK) &&
		         !(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK) &&
		         (event->synthesized || recording->features[FEATURE_BRANCH_STACK].data ||
		          recording->is_pipe || recording->is_simpleperf);
	return found && !recording_samples(recording, SAMPLE_STACK_USER);
}

static struct error *settle_stacks(const struct invocation *invocation,
                                   const struct report_settings *settings,
                                   const struct session *session, struct report_options *options)
{
	const struct recording *recording = &session->recording;
	options->stacks = stack_options_of(settings);
	bool branches = options->stacks.source == STACK_BEST && options->unit == UNIT_SAMPLE &&
	                is_of_branches(session);
	if (choice_or(settings->branch_stack, branches) && !settings->branch_history)
		options->unit = UNIT_BRANCH;
	if ((options->unit == UNIT_BRANCH || settings->branch_history) &&
	    !recording_samples(recording, SAMPLE_BRANCH_STACK))
		return error_new("%s has no branch stacks; record with -b", recording->path);
	if (options->total_cycles && options->unit != UNIT_BRANCH)
		return error_new("--total-cycles needs branch mode, and a recording made with -b");
	if (options->total_cycles && (options->fields || options->hierarchy || settings->widths))
		return error_new("--total-cycles has columns of its own; it takes no --fields, --hierarchy "
		                 "or --column-widths");
	bool has_calls = stack_sources_present(recording) & STACK_CALL_SOURCES;
	if (options->unit == UNIT_BRANCH && options->ignore_callees)
		return error_new("--ignore-callees: branches have no callers; add --no-branch-stack");
	if ((options->own_code || options->inline_self) &&
	    (options->unit == UNIT_BRANCH || options->stacks.source == STACK_BRANCH))
		return error_new("%s applies to samples and their callers, not to branches%s",
		                 options->own_code ? "--own-code" : "--inline-self",
		                 options->unit == UNIT_BRANCH ? "; add --no-branch-stack" : "");
	if (options->inline_self && !options->inlines)
		return error_new("--inline-self cannot be used with --no-inline");
	if (!has_calls && options->own_code)
		runtime_say(invocation->runtime, SEVERITY_NOTE,
		            "%s has no call stacks, so --own-code folds only inlined code; record with -g",
		            recording->path);
	if (!has_calls && options->ignore_callees)
		return error_new("--ignore-callees: %s has no call stacks; record with -g",
		                 recording->path);
	if (!has_calls && settings->call_graph.given &&
	    settings->call_graph.graph.layout != GRAPH_NONE && options->stacks.source != STACK_BRANCH)
		runtime_say(invocation->runtime, SEVERITY_NOTE,
		            "%s has no call stacks, so there are no call graphs; record with -g",
		            recording->path);
	options->children =
	    has_calls && options->unit == UNIT_SAMPLE && choice_or(settings->children, true);
	options->graph = settings->call_graph.graph;
	if (!settings->call_graph.order_given)
		options->graph.caller_first =
		    choice_or(settings->children, true) && options->unit == UNIT_SAMPLE;
	options->graph.caller_first |= settings->inverted;
	options->graph.branch_counts = settings->branch_history;
	if (settings->branch_history)
		options->graph.node_kind = NODE_ADDRESS;
	const char *limit = config_get(invocation->config, "call-graph.print-limit");
	if (limit && !options->graph.print_limit &&
	    !text_to_u64(limit, 10, &options->graph.print_limit))
		return error_new("call-graph.print-limit: '%s' is not a whole number", limit);
	return NULL;
}

struct error *report_settle_options(const struct invocation *invocation,
                                    const struct report_settings *settings, struct session *session,
                                    struct report_run *run)
{
	struct report_options *options = &run->options;
	*options = settings->report;
	options->unit = settings->mem_mode ? UNIT_WEIGHTED : options->unit;
	options->selection = &run->selection;
	options->more_dimensions |= session->wall ? BIT(DIM_WAIT) : 0;
	options->short_names = settings->short_names == CHOICE_ON;
	options->keys.verbose = settings->input.verbosity;
	options->plain_names = settings->separator && !settings->input.session.images.demangle;
	struct selection_options typed = settings->selection;
	typed.grouping = settings->group == CHOICE_UNSET ? GROUPS_RECORDED
	                 : settings->group == CHOICE_ON  ? GROUPS_FORCED
	                                                 : GROUPS_NONE;
	if (invocation->arguments.count)
		typed.symbol_text = invocation->arguments.items[0];
	/* In a report a parent is a key, and a filter only with -x. */
	options->parent = typed.parent ?: typed.exclude_other ? DEFAULT_PARENT : NULL;
	typed.parent = typed.exclude_other ? typed.parent : NULL;
	TRY(selection_parse(&run->selection, &typed, session));
	run->selection.stacks = stack_options_of(settings);
	return settle_stacks(invocation, settings, session, options);
}

struct error *report_check_group_index(const struct report *report)
{
	size_t widest = 0;
	vec_each (table, &report->tables)
		widest = MAX(widest, table->events.count);
	if (widest && report->options.group_sort_index >= widest)
		return error_new("--group-sort-idx: no group has that many events; see --group");
	return NULL;
}

static struct error *check_result(const struct report *report)
{
	TRY(report_check_group_index(report));
	if (report->options.total_cycles)
		TRY(block_report_check(report));
	if (!report->rows.count)
		report_say_empty(report->session, &report->options);
	return NULL;
}

static struct error *inspect(const struct report_settings *settings, const struct session *session,
                             struct output *output)
{
	if (settings->tasks || settings->mappings)
		return inspect_tasks(session, settings->mappings, output);
	struct stack_options stacks = stack_options_of(settings);
	if (settings->dump && !settings->header && !settings->input.quiet) {
		AUTO(strbuf_free) struct strbuf hint = {0};
		strbuf_puts(&hint, HEADER_HINT);
		TRY(output_write(output, &hint));
	}
	if (settings->dump)
		TRY(inspect_dump(session, &stacks, settings->unsorted, output));
	return inspect_stats(session, settings->report.skip_empty, output);
}

/* --exact has fixed columns, and so takes few of the options that shape a report. */
static struct error *check_exact(const struct report_settings *settings)
{
	const struct report_options *options = &settings->report;
	const struct {
		bool given;
		const char *name;
	} others[] = {
	    {options->sort, "--sort"},
	    {options->fields, "--fields"},
	    {options->hierarchy, "--hierarchy"},
	    {options->show_samples, "--show-nr-samples"},
	    {options->show_period, "--show-total-period"},
	    {options->show_modes, "--show-cpu-utilization"},
	    {options->latency_first, "--latency"},
	    {settings->selection.parent && !settings->selection.exclude_other, "--parent without -x"},
	    {options->ignore_callees, "--ignore-callees"},
	    {options->own_code, "--own-code"},
	    {options->inline_self, "--inline-self"},
	    {options->short_names, "--short-names"},
	    {options->unit == UNIT_WEIGHTED, "--mem-mode"},
	    {settings->call_graph.given && settings->call_graph.graph.layout != GRAPH_NONE,
	     "--call-graph"},
	    {settings->branch_stack == CHOICE_ON, "--branch-stack"},
	    {settings->branch_history, "--branch-history"},
	    {settings->widths, "--column-widths"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(others); i++)
		if (others[i].given)
			return error_new("--exact has its own columns, and cannot be used with %s",
			                 others[i].name);
	return NULL;
}

static struct error *run_exact_report(const struct report_settings *settings,
                                      struct session *session, const struct report_options *options,
                                      const struct report_style *style, struct output *output)
{
	TRY(check_exact(settings));
	AUTO(exact_report_free) struct exact_report report = {0};
	TRY(exact_report_build(&report, session, options));
	if (!report.rows.count)
		runtime_say(session->runtime, SEVERITY_WARNING, "%s: no instruction is left to show",
		            session->recording.path);
	if (settings->json)
		return print_exact_report_json(&report, session, output);
	return exact_report_print(&report, style, output);
}

static struct error *choose_interface(const struct invocation *invocation, const char *command,
                                      struct report_settings *settings, bool *browses)
{
	struct code_settings *code = &settings->code;
	bool wants_text = settings->stdio || settings->json || settings->separator ||
	                  settings->widths || settings->header || settings->header_only ||
	                  settings->stats || settings->tasks || settings->mappings || settings->dump ||
	                  settings->exact || settings->report.total_cycles;
	TRY(browser_wanted(invocation, command, settings->tui, wants_text, browses));
	if (!*browses &&
	    (code->prefix || code->source || code->style.encodings || code->style.percent_type ||
	     (code->syntax && !config_get(invocation->config, "annotate.disassembler_style"))))
		runtime_say(invocation->runtime, SEVERITY_NOTE,
		            "the options for code apply to the browser; in text, use 'hotlens annotate'");
	TRY(listing_configure(code, invocation->config));
	return code_settings_settle(code);
}

struct error *report_prepare(struct invocation *invocation, const char *command,
                             struct report_settings *settings, struct report_run *run,
                             bool *browses)
{
	TRY(check_combination(settings));
	TRY(choose_interface(invocation, command, settings, browses));
	if (*browses && settings->short_names == CHOICE_UNSET)
		settings->short_names = CHOICE_ON;
	TRY(settle_style(invocation, settings, &run->style));
	settings->input.session.reads_last_only = settings->stats || settings->tasks ||
	                                          settings->mappings || settings->dump ||
	                                          settings->header_only;
	return input_prepare(invocation, &settings->input);
}

/* Opens on each function's own share; `was_shown` stays false if no function has any. */
static struct error *browse_in_stages(const struct invocation *invocation,
                                      const struct report_settings *settings,
                                      struct report_run *run, bool *was_shown)
{
	struct report *first;
	report_stages_init(&run->stages, &run->session, &run->options);
	TRY(report_stages_get(&run->stages, STAGE_FUNCTIONS, &first));
	*was_shown = first->rows.count;
	if (!*was_shown)
		return NULL;
	TRY(report_check_group_index(first));
	TRY(browser_open(&run->browser, invocation, &settings->code));
	return browse_report_stages(&run->browser.code, &run->stages);
}

/* Whoever chooses the columns or the tasks, or reads JSON, gets all that was asked for. */
static struct error *summarize_wall_time(const struct report_settings *settings,
                                         struct report_run *run)
{
	if (!run->session.wall || settings->json || run->options.sort || run->options.fields)
		return NULL;
	wall_summary_choose_threads(&run->wall_summary, &run->session, &run->selection,
	                            settings->idle_threads);
	TRY(wall_summary_find_sites(&run->wall_summary, &run->session, &run->selection));
	run->options.wall_summary = &run->wall_summary;
	run->options.relative |= run->wall_summary.hidden_threads > 0;
	return NULL;
}

struct error *run_report(struct invocation *invocation, void *untyped_settings)
{
	struct report_settings *settings = untyped_settings;
	AUTO(report_run_free) struct report_run run = {0};
	bool browses;
	TRY(report_prepare(invocation, "report", settings, &run, &browses));
	settings->input.session.keeps_bytes = settings->dump;
	TRY((settings->header_only ? session_open_recording : session_open)(
	    &run.session, &settings->input.session, invocation->runtime));
	bool shows_header = settings->header_only || (settings->header && !settings->input.quiet);
	for (size_t i = 0; shows_header && i < session_part_count(&run.session); i++)
		TRY(inspect_header(session_part(&run.session, i), settings->full_header,
		                   invocation->output));
	if (settings->header_only)
		return NULL;
	if (settings->stats || settings->tasks || settings->mappings || settings->dump)
		return inspect(settings, &run.session, invocation->output);
	TRY(report_settle_options(invocation, settings, &run.session, &run));
	if (settings->exact)
		return run_exact_report(settings, &run.session, &run.options, &run.style,
		                        invocation->output);
	TRY(summarize_wall_time(settings, &run));
	run.options.only_rows = !browses;
	bool was_shown = false;
	if (browses && report_is_worth_staging(&run.session, &run.options))
		TRY(browse_in_stages(invocation, settings, &run, &was_shown));
	if (was_shown)
		return NULL;
	/* One scan then serves both sides of the browser's key for own code. */
	const char *pattern = run.options.own_code;
	run.options.own_code = NULL;
	bool folds_later = pattern && browses && report_is_worth_staging(&run.session, &run.options) &&
	                   !selection_on_code(&run.selection);
	run.options.own_code = folds_later ? NULL : pattern;
	TRY(report_build(&run.report, &run.session, &run.options));
	TRY(check_result(&run.report));
	if (run.report.rows.count)
		session_note_trace_period(&run.session);
	if (settings->json)
		return print_report_json(&run.report, invocation->output);
	if (run.options.total_cycles)
		return report_print_blocks(&run.report, &run.style, invocation->output);
	if (!browses || !run.report.rows.count)
		return browses ? NULL : report_print(&run.report, &run.style, invocation->output);
	TRY(browser_open(&run.browser, invocation, &settings->code));
	return folds_later ? browse_report_folded(&run.browser.code, &run.report, pattern)
	                   : browse_report(&run.browser.code, &run.report, NULL);
}
