/* hotlens diff */
#include "commands/report/command.h"
#include "base/text.h"
#include "commands/diff/json.h"
#include "commands/diff/text.h"

#include <errno.h>

enum {
	EXIT_REGRESSION = 2,
	RECORDING_LIMIT = 1000,
};

/* What makes the table perf's own, once it is typed; the configuration only sets the defaults. */
struct compute_setting {
	struct diff_compute compute;
	bool is_typed;
};

struct order_setting {
	uint64_t side;
	bool is_typed;
};

struct diff_settings {
	struct report_settings report; /* for the options that the two share */
	struct compute_setting compute;
	struct order_setting order;
	struct diff_options table; /* but for what the two settings above and `report` hold */
	const char *event, *annotate, *old_prefix;
	unsigned dividers; /* how many times --vs is given */
	enum choice intervals;
	bool periods, formulas, json, configured_relative;
};

static void add_side(struct diff_inputs *inputs)
{
	vec_push(&inputs->sides, (struct id_range){inputs->paths.count, 0});
}

static void add_path(struct diff_inputs *inputs, const char *path, bool is_alone)
{
	if (is_alone)
		add_side(inputs);
	vec_push(&inputs->paths, path);
	vec_last(&inputs->sides)->count++;
}

/* The parser drops options from among the arguments, so their positions come from the command line.
 */
static struct error *divide_sides(const struct invocation *invocation, unsigned dividers,
                                  struct diff_inputs *inputs)
{
	const string_vec *arguments = &invocation->arguments;
	add_side(inputs);
	for (char *const *word = invocation->argv; *word; word++) {
		if (inputs->paths.count < arguments->count &&
		    *word == arguments->items[inputs->paths.count])
			add_path(inputs, *word, false);
		else if (text_equal(*word, "--vs"))
			add_side(inputs);
	}
	vec_each (side, &inputs->sides)
		if (!side->count || inputs->sides.count != dividers + 1)
			return error_new("--vs needs recordings before it and after it");
	return NULL;
}

static struct error *list_sides(const struct invocation *invocation, unsigned dividers,
                                struct diff_inputs *inputs)
{
	const string_vec *arguments = &invocation->arguments;
	if (arguments->count > RECORDING_LIMIT)
		return error_new("at most %d recordings can be compared", RECORDING_LIMIT);
	if (dividers)
		return divide_sides(invocation, dividers, inputs);
	if (arguments->count < 2)
		add_path(inputs, "perf.data.old", true);
	if (!arguments->count)
		add_path(inputs, "perf.data", true);
	vec_each (argument, arguments)
		add_path(inputs, *argument, true);
	return NULL;
}

struct given_option {
	bool is_given;
	const char *name;
};

static struct error *refuse(const char *reason, const struct given_option *options, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (options[i].is_given)
			return error_new("%s %s", options[i].name, reason);
	return NULL;
}

static struct error *check_combination(const struct diff_settings *settings,
                                       const struct diff_inputs *inputs)
{
	const struct report_settings *report = &settings->report;
	const struct given_option of_text[] = {
	    {report->separator != NULL, "--field-separator"},
	    {settings->formulas, "--formula"},
	    {report->short_names == CHOICE_ON, "--short-names"},
	    {settings->intervals == CHOICE_OFF, "--no-intervals"},
	};
	const struct given_option of_table[] = {
	    {settings->table.fail_above >= 0, "--fail-above"},
	    {settings->table.calibrates, "--calibrate"},
	    {settings->table.children, "--children"},
	    {report->report.own_code != NULL, "--own-code"},
	    {settings->compute.is_typed, "--compute"},
	    {settings->order.is_typed, "--order"},
	    {settings->table.sort != NULL, "--sort"},
	    {settings->table.baseline_only, "--baseline-only"},
	    {settings->periods, "--period"},
	    {report->report.relative != settings->configured_relative, "--percentage"},
	};
	const struct given_option of_code[] = {
	    {report->code.prefix != NULL, "--prefix"},
	    {settings->old_prefix != NULL, "--old-prefix"},
	    {report->code.prefix_strip > 0, "--prefix-strip"},
	    {report->code.syntax != SYNTAX_ATT, "--disassembler-style"},
	};
	if (settings->json || settings->annotate)
		TRY(refuse("cannot be used with --json or --annotate", of_text, ARRAY_COUNT(of_text)));
	if (settings->json && report->color == CHOICE_ON)
		return error_new("--stdio-color cannot be used with --json");
	TRY(settings->annotate
	        ? refuse("cannot be used with --annotate", of_table, ARRAY_COUNT(of_table))
	        : refuse("needs --annotate", of_code, ARRAY_COUNT(of_code)));
	if (report->code.prefix_strip && !report->code.prefix && !settings->old_prefix)
		return error_new("--prefix-strip needs --prefix or --old-prefix");
	size_t sides = inputs->sides.count;
	if (settings->annotate && sides != 2)
		return error_new("--annotate shows two versions; put --vs between their runs");
	if (settings->table.calibrates)
		TRY(diff_check_calibration(inputs));
	if (settings->order.side >= sides)
		return error_new("--order: the last side is number %zu", sides - 1);
	return check_separator(report->separator);
}

static struct error *compare_code(struct invocation *invocation,
                                  const struct diff_settings *settings, struct diff_inputs *inputs,
                                  const struct diff_style *style)
{
	const struct code_settings *code = &settings->report.code;
	unsigned strip = MIN(code->prefix_strip, UINT32_MAX);
	if (settings->old_prefix && access(settings->old_prefix, X_OK) != 0)
		return error_errno(errno, "--old-prefix: %s", settings->old_prefix);
	AUTO(diff_code_free) struct diff_code diff = {
	    inputs, settings->annotate, disassembler_new(1, code->syntax),
	    settings->table.percent_limit,
	    .versions = {{.inputs.sources = settings->old_prefix
	                                        ? source_cache_of_checkout(settings->old_prefix, strip)
	                                        : source_cache_new(code->prefix, strip)},
	                 {.inputs.sources = source_cache_new(code->prefix, code->prefix ? strip : 0)}}};
	for (size_t i = 0; settings->json && i < ARRAY_COUNT(diff.versions); i++)
		source_cache_for_document(diff.versions[i].inputs.sources);
	TRY(diff_code_build(&diff));
	diff_note_single_runs(inputs);
	return settings->json ? print_diff_code_json(&diff, invocation->output)
	                      : diff_code_print(&diff, style, invocation->output);
}

static struct error *compare_tables(struct invocation *invocation,
                                    const struct diff_settings *settings,
                                    struct diff_inputs *inputs, const struct diff_style *style)
{
	struct diff_options options = settings->table;
	options.compute = settings->compute.compute;
	options.order = settings->order.side;
	options.order_by_change =
	    style->intervals && !settings->compute.is_typed && !settings->order.is_typed;
	options.own_code = settings->report.report.own_code;
	options.relative = settings->report.report.relative;
	AUTO(diff_free) struct diff diff = {0};
	TRY(diff_build(&diff, inputs, &options));
	if (style->intervals || inputs->has_gate || settings->json)
		diff_note_single_runs(inputs);
	diff_say_gate(&diff);
	invocation->exit_status = diff.failed ? EXIT_REGRESSION : 0;
	return settings->json ? print_diff_json(&diff, invocation->output)
	                      : diff_print(&diff, style, invocation->output);
}

static struct error *run_diff(struct invocation *invocation, void *untyped_settings)
{
	struct diff_settings *settings = untyped_settings;
	struct report_settings *report = &settings->report;
	AUTO(diff_inputs_free) struct diff_inputs inputs = {.runtime = invocation->runtime,
	                                                    .named = invocation->arguments.count,
	                                                    .has_dividers = settings->dividers,
	                                                    .has_gate = settings->table.fail_above >= 0,
	                                                    .only_event = settings->event,
	                                                    .selection = report->selection};
	struct diff_style style = {
	    .separator = report->separator,
	    .intervals =
	        choice_or(settings->intervals, !settings->compute.is_typed && !report->separator),
	    .periods = settings->periods,
	    .short_names = report->short_names == CHOICE_ON,
	    .formulas = settings->formulas,
	    .quiet = report->input.quiet,
	    .lists_files = report->input.verbosity,
	    .color = choice_or(report->color, invocation->output->color && !report->separator)};
	TRY(list_sides(invocation, settings->dividers, &inputs));
	TRY(check_combination(settings, &inputs));
	TRY(input_prepare(invocation, &report->input));
	inputs.session = report->input.session;
	TRY(diff_inputs_check(&inputs));
	return (settings->annotate ? compare_code : compare_tables)(invocation, settings, &inputs,
	                                                            &style);
}

static bool parse_weight(const char *text, int64_t *weight)
{
	uint64_t size;
	if (!text_to_u64(text + (*text == '-'), 10, &size) || !size || size > INT64_MAX)
		return false;
	*weight = *text == '-' ? -(int64_t)size : (int64_t)size;
	return true;
}

static struct error *parse_weights(const char *list, int64_t weights[2])
{
	AUTO_FREE char *first = xstrdup(list);
	char *second = first;
	strsep(&second, ",");
	if (!second || !parse_weight(first, &weights[0]) || !parse_weight(second, &weights[1]))
		return error_new("wdiff needs two whole weights that are not 0, as in wdiff:1,2");
	return NULL;
}

static struct error *parse_compute(void *field, const char *value, bool negated)
{
	struct compute_setting *setting = field;
	*setting = (struct compute_setting){.is_typed = !negated};
	if (negated)
		return NULL;
	if (text_equal(value, "cycles"))
		return error_new("cycles is not supported: blocks are not paired; "
		                 "use --annotate, or 'hotlens report --total-cycles'");
	for (enum diff_method method = 0; method <= METHOD_WEIGHTED; method++) {
		const char *name = diff_method_name(method);
		setting->compute.method = method;
		if (method == METHOD_WEIGHTED && text_starts_with(value, name)) {
			const char *rest = value + strlen(name);
			return parse_weights(*rest == ':' ? rest + 1 : "", setting->compute.weights);
		}
		if (text_equal(value, name))
			return NULL;
	}
	return error_new("'%s' is not delta, delta-abs, ratio or wdiff:W1,W2", value);
}

static struct error *parse_order(void *field, const char *value, bool negated)
{
	struct order_setting *setting = field;
	*setting = (struct order_setting){1, !negated};
	if (!negated && !text_to_u64(value, 10, &setting->side))
		return error_new("'%s' is not a whole number", value);
	return NULL;
}

/* "5" or "5%". */
static struct error *parse_limit(void *field, const char *value, bool negated)
{
	double *limit = field;
	*limit = -1;
	if (negated)
		return NULL;
	AUTO_FREE char *number = xstrndup(value, strlen(value) - text_ends_with(value, "%"));
	if (!text_to_double(number, limit) || *limit < 0 || *limit > 1e9)
		return error_new("'%s' is not a percentage", value);
	return NULL;
}

#define S struct diff_settings

static const struct option_spec options[] = {
    COUNT(0, "vs", S, dividers,
          "the recordings before this are runs of one version, and those after it of the next",
          .ours = true),
    CALLBACK(0, "fail-above", "PERCENT", S, table.fail_above, parse_limit,
             "exit with 2 if a function or the total grew by more than this, and with 1 if the "
             "runs cannot tell",
             .ours = true),
    FLAG(0, "calibrate", S, table.calibrates,
         "scale three or more runs a side to one machine speed; assumes that most functions are "
         "unchanged",
         .ours = true),
    FLAG(0, "children", S, table.children,
         "compare, and judge, each function's cost with all that it calls", .ours = true),
    FLAG(0, "inline", S, table.inlines,
         "with --children or --own-code, inlined calls count as calls (default; see --no-inline)",
         .ours = true),
    STRING(0, "annotate", "FUNCTION", S, annotate,
           "show its two versions side by side, aligned by source line", .ours = true),
    CHOICE(0, "short-names", S, report.short_names,
           "shorten the table's names as far as they stay distinct", .ours = true),
    FLAG(0, "json", S, json, "print JSON", .ours = true),
    CHOICE(0, "intervals", S, intervals,
           "add each absolute change, its interval and a verdict (default without -c and -t)",
           .ours = true),
    STRING('e', "event", "NAME", S, event, "compare only this event", .ours = true),
    CALLBACK(
        0, "percent-limit", "PERCENT", S, table.percent_limit, parse_limit,
        "leave out rows, or lines, with a smaller share on every side (--fail-above judges from 1)",
        .ours = true),

    CALLBACK('c', "compute", "METHOD", S, compute, parse_compute,
             "delta-abs (default), delta, ratio or wdiff:W1,W2; not cycles",
             .words = "delta-abs delta ratio"),
    CALLBACK('o', "order", "N", S, order, parse_order,
             "order by the computed column of side N, or with 0 by the baseline"),
    STRING('s', "sort", "KEYS", S, table.sort,
           "what makes a row: comm, pid, cpu, dso, symbol, parent, srcline, srcfile and more "
           "(default dso,symbol)"),
    FLAG('b', "baseline-only", S, table.baseline_only,
         "only rows that the baseline and another side have"),
    FLAG('p', "period", S, periods, "add columns of periods"),
    FLAG('F', "formula", S, formulas, "show how each figure is computed"),
    PICK(report_options, S, report,
         "force verbose jobs percentage itrace symfs vmlinux kallsyms "
         "own-code ignore-vmlinux modules field-separator stdio-color quiet"),
    EXTEND(filter_options, S, report.selection, "dsos symbols pid tid cpu"),
    STRING('C', "comms", "LIST", S, report.selection.comms, "only these commands"),
    STRING(0, "time", "SPANS", S, report.selection.time,
           "only these times: 10%/2, 0%-25% or START,END; colons separate those of each recording"),
    INCLUDE(wall_options, S, report.input),
    PICK(code_options, S, report.code, "prefix prefix-strip disassembler-style"),
    STRING(0, "old-prefix", "DIR", S, old_prefix, "a checkout of the old version's source files",
           .ours = true),

    REFUSED('D', "dump-raw-trace", "use 'hotlens report -D' on each recording"),
    REFUSED(0, "cycles-hist", "it belongs to -c cycles; see 'hotlens report --total-cycles'"),
    REFUSED(0, "stream",
            "chains of branches are not paired; see 'hotlens report --branch-history'"),
    OPTIONS_END,
};

static const struct config_binding bindings[] = {
    {"diff.compute", "compute"},
    {"diff.order", "order"},
    {"hist.percentage", "percentage"},
    {0},
};

static void forget_typing(void *context)
{
	struct diff_settings *settings = context;
	settings->compute.is_typed = settings->order.is_typed = false;
	settings->configured_relative = settings->report.report.relative;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "compare recordings, and tell a change from noise",
    .arguments = "[OLD [NEW...]] | OLD... --vs NEW...",
    .examples = "  hotlens diff old.data new.data\n"
                "  hotlens diff --fail-above 5 old-*.data --vs new-*.data\n"
                "  hotlens diff --children old.data new.data\n"
                "  hotlens diff --annotate parse_line old.data new.data\n"
                "  hotlens diff -c ratio -s dso base.data first.data second.data\n",
    .options = options,
    .bindings = bindings,
    .configured = forget_typing,
    .settings_size = sizeof(S),
    .defaults = &(const S){.report = REPORT_DEFAULTS,
                           .order.side = 1,
                           .table.inlines = true,
                           .table.percent_limit = -1,
                           .table.fail_above = -1},
    .max_arguments = SIZE_MAX,
    .run = run_diff,
};
