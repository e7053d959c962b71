/* The options of `diff`. */
#include "base/text.h"
#include "cli/diff.h"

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
    CALLBACK(0, "fail-above", "PERCENT", S, fail_above, parse_limit,
             "exit with 2 if a function or the total grew by more than this, and with 1 if the "
             "runs cannot tell",
             .ours = true),
    FLAG(0, "calibrate", S, calibrate,
         "scale three or more runs a side to one machine speed; assumes that most functions are "
         "unchanged",
         .ours = true),
    STRING(0, "annotate", "FUNCTION", S, annotate,
           "show its two versions side by side, aligned by source line", .ours = true),
    FLAG(0, "json", S, json, "print JSON", .ours = true),
    CHOICE(0, "intervals", S, intervals,
           "add each absolute change, its interval and a verdict (default without -c and -t)",
           .ours = true),
    STRING('e', "event", "NAME", S, event, "compare only this event", .ours = true),
    CALLBACK(
        0, "percent-limit", "PERCENT", S, percent_limit, parse_limit,
        "leave out rows, or lines, with a smaller share on every side (--fail-above judges from 1)",
        .ours = true),

    CALLBACK('c', "compute", "METHOD", S, compute, parse_compute,
             "delta-abs (default), delta, ratio or wdiff:W1,W2; not cycles",
             .words = "delta-abs delta ratio"),
    CALLBACK('o', "order", "N", S, order, parse_order,
             "order by the computed column of side N, or with 0 by the baseline"),
    STRING('s', "sort", "KEYS", S, sort,
           "what makes a row: comm, pid, cpu, dso, symbol, parent, srcline, srcfile and more "
           "(default dso,symbol)"),
    FLAG('b', "baseline-only", S, baseline_only,
         "only rows that the baseline and another side have"),
    FLAG('p', "period", S, periods, "add columns of periods"),
    FLAG('F', "formula", S, formulas, "show how each figure is computed"),
    PICK(report_options, S, report,
         "force verbose jobs percentage itrace symfs vmlinux kallsyms "
         "ignore-vmlinux modules field-separator stdio-color quiet"),
    EXTEND(filter_options, S, report.selection, "dsos symbols pid tid cpu"),
    STRING('C', "comms", "LIST", S, report.selection.comms, "only these commands"),
    STRING(0, "time", "SPANS", S, report.selection.time,
           "only these times: 10%/2, 0%-25% or START,END; colons separate those of each recording"),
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
                "  hotlens diff --annotate parse_line old.data new.data\n"
                "  hotlens diff -c ratio -s dso base.data first.data second.data\n",
    .options = options,
    .bindings = bindings,
    .configured = forget_typing,
    .settings_size = sizeof(S),
    .defaults = &(
        const S){.report = REPORT_DEFAULTS, .order.side = 1, .percent_limit = -1, .fail_above = -1},
    .max_arguments = SIZE_MAX,
    .run = run_diff,
};
