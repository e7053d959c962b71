/* `diff`: sorts the recordings into sides, reads them one by one, and prints. */
#include "cli/diff.h"

#include "base/text.h"
#include "render/json/diff.h"

#include <errno.h>

enum {
	EXIT_REGRESSION = 2,
	RECORDING_LIMIT = 1000,
};

#define DEFAULT_JUDGED_SHARE 1.0

struct diff_run {
	struct invocation *invocation;
	struct diff_settings *settings;
	struct diff_inputs inputs;
	string_vec times; /* by recording, or one for all, or none */
	struct diff_style style;
	struct diff diff;
	struct diff_code code;
	struct session *sessions; /* by recording; most are closed once they are read */
};

static void diff_run_free(struct diff_run *run)
{
	diff_code_free(&run->code);
	diff_free(&run->diff);
	for (size_t i = 0; run->sessions && i < run->inputs.paths.count; i++)
		session_close(&run->sessions[i]);
	free(run->sessions);
	vec_free(&run->times);
	diff_inputs_free(&run->inputs);
}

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

/* The parser drops options from among the arguments, so their places come from the command line. */
static struct error *divide_sides(struct diff_run *run)
{
	struct diff_inputs *inputs = &run->inputs;
	const string_vec *arguments = &run->invocation->arguments;
	add_side(inputs);
	for (char *const *word = run->invocation->argv; *word; word++) {
		if (inputs->paths.count < arguments->count &&
		    *word == arguments->items[inputs->paths.count])
			add_path(inputs, *word, false);
		else if (text_equal(*word, "--vs"))
			add_side(inputs);
	}
	vec_each (side, &inputs->sides)
		if (!side->count || inputs->sides.count != run->settings->dividers + 1)
			return error_new("--vs needs recordings before it and after it");
	return NULL;
}

static struct error *list_sides(struct diff_run *run)
{
	struct diff_inputs *inputs = &run->inputs;
	const string_vec *arguments = &run->invocation->arguments;
	if (arguments->count > RECORDING_LIMIT)
		return error_new("at most %d recordings can be compared", RECORDING_LIMIT);
	if (run->settings->dividers)
		return divide_sides(run);
	if (arguments->count < 2)
		add_path(inputs, "perf.data.old", true);
	if (!arguments->count)
		add_path(inputs, "perf.data", true);
	vec_each (argument, arguments)
		add_path(inputs, *argument, true);
	return NULL;
}

static struct error *explain_missing(const struct diff_run *run, const char *path)
{
	struct error *error = error_errno(errno, "%s", path);
	const string_vec *given = &run->invocation->arguments;
	if (given->count > 1 || (given->count && path == given->items[0]))
		return error;
	return error_wrap(error, "%s, so diff takes %s",
	                  given->count ? "only one recording is named" : "no recording is named",
	                  given->count ? "perf.data.old as the old one"
	                               : "perf.data.old and perf.data");
}

/* A run that is counted twice would hide the noise between runs, or on two sides the change. */
static struct error *check_paths(const struct diff_run *run)
{
	const struct diff_inputs *inputs = &run->inputs;
	AUTO(key_table_free) struct key_table last_sides = KEY_TABLE(2, 1);
	for (size_t i = 0; i < inputs->paths.count; i++) {
		const char *path = inputs->paths.items[i];
		bool is_piped = text_equal(path, "-");
		struct stat status = {0};
		if (!is_piped && stat(path, &status) != 0)
			return explain_missing(run, path);
		uint64_t side = is_piped ? 1 : diff_side_of(inputs, i) + 1;
		uint64_t *last = key_table_at(&last_sides, (uint64_t[]){status.st_dev, status.st_ino});
		if (*last == side)
			return error_new("%s is given twice; each run needs a recording of its own", path);
		if (*last && run->settings->dividers)
			runtime_say(inputs->runtime, SEVERITY_WARNING,
			            "%s is on two sides of --vs, which makes them look alike", path);
		*last = side;
	}
	return NULL;
}

static struct error *split_times(struct diff_run *run)
{
	const char *list = run->settings->report.selection.time;
	char *rest = list ? arena_strdup(&run->inputs.arena, list) : NULL;
	for (const char *span; (span = strsep(&rest, ":"));)
		vec_push(&run->times, *span ? span : NULL);
	if (run->times.count > 1 && run->times.count != run->inputs.paths.count)
		return error_new("--time: %zu spans are given for %zu recordings", run->times.count,
		                 run->inputs.paths.count);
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

static struct error *check_combination(const struct diff_run *run)
{
	const struct diff_settings *settings = run->settings;
	const struct report_settings *report = &settings->report;
	const struct given_option of_text[] = {
	    {report->separator != NULL, "--field-separator"},
	    {settings->formulas, "--formula"},
	    {settings->intervals == CHOICE_OFF, "--no-intervals"},
	};
	const struct given_option of_table[] = {
	    {settings->fail_above >= 0, "--fail-above"},
	    {settings->calibrate, "--calibrate"},
	    {settings->compute.is_typed, "--compute"},
	    {settings->order.is_typed, "--order"},
	    {settings->sort != NULL, "--sort"},
	    {settings->baseline_only, "--baseline-only"},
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
	size_t sides = run->inputs.sides.count;
	if (settings->annotate && sides != 2)
		return error_new("--annotate shows two versions; put --vs between their runs");
	vec_each (side, &run->inputs.sides)
		if (settings->calibrate && side->count < FEWEST_RUNS_TO_CALIBRATE)
			return error_new(
			    "--calibrate needs %d or more runs a side, given as OLD... --vs NEW...",
			    FEWEST_RUNS_TO_CALIBRATE);
	if (settings->order.side >= sides)
		return error_new("--order: the last side is number %zu", sides - 1);
	return check_separator(report->separator);
}

/* The samples that it lacks would count as a gain, and could hide any regression. */
static struct error *check_whole(const struct diff_run *run, const struct recording *recording)
{
	if (!recording->is_cut)
		return NULL;
	if (run->settings->fail_above >= 0)
		return error_new("--fail-above: %s is not a whole run, so it cannot be judged",
		                 recording->path);
	runtime_say(run->inputs.runtime, SEVERITY_WARNING,
	            "%s is not a whole run, so its costs are too low: trust only the shares, and no "
	            "verdict",
	            recording->path);
	return NULL;
}

static struct error *read_recording(struct diff_run *run, size_t index)
{
	struct session *session = &run->sessions[index];
	struct session_options options = run->settings->report.input.session;
	options.path = run->inputs.paths.items[index];
	TRY(session_open(session, &options, run->invocation->runtime));
	TRY(check_whole(run, &session->recording));
	struct selection_options typed = run->settings->report.selection;
	if (run->times.count)
		typed.time = run->times.items[run->times.count > 1 ? index : 0];
	AUTO(selection_free) struct selection selection = {0};
	TRY(selection_parse(&selection, &typed, session));
	session_note_trace_period(session);
	TRY(run->settings->annotate ? diff_code_add_recording(&run->code, index, session, &selection)
	                            : diff_add_recording(&run->diff, index, session, &selection));
	if (session != run->code.versions[0].session && session != run->code.versions[1].session)
		session_close(session);
	return NULL;
}

static void note_single_runs(const struct diff_run *run)
{
	const struct diff_inputs *inputs = &run->inputs;
	for (size_t side = 1; side < inputs->sides.count; side++) {
		uint32_t before = inputs->sides.items[0].count, after = inputs->sides.items[side].count;
		if (before == 1 && after == 1)
			runtime_say(
			    inputs->runtime, run->settings->fail_above >= 0 ? SEVERITY_WARNING : SEVERITY_NOTE,
			    "with one recording a side, the intervals hold the noise of sampling but "
			    "not that between runs; record several, and give them as OLD... --vs NEW...");
		else if (before == 1 || after == 1)
			runtime_say(inputs->runtime, SEVERITY_NOTE,
			            "one side has only one recording, so its runs are taken to vary as much as "
			            "the other's");
	}
}

static struct error *compare_code(struct diff_run *run)
{
	const struct diff_settings *settings = run->settings;
	const struct code_settings *code = &settings->report.code;
	unsigned strip = MIN(code->prefix_strip, UINT32_MAX);
	if (settings->old_prefix && access(settings->old_prefix, X_OK) != 0)
		return error_errno(errno, "--old-prefix: %s", settings->old_prefix);
	run->code = (struct diff_code){
	    &run->inputs, settings->annotate, disassembler_new(1, code->syntax),
	    settings->percent_limit,
	    .versions = {{.sources = settings->old_prefix
	                                 ? source_cache_of_checkout(settings->old_prefix, strip)
	                                 : source_cache_new(code->prefix, strip)},
	                 {.sources = source_cache_new(code->prefix, code->prefix ? strip : 0)}}};
	for (size_t i = 0; settings->json && i < ARRAY_COUNT(run->code.versions); i++)
		source_cache_for_document(run->code.versions[i].sources);
	/* The name is first looked for in the new version, which is the one that the user has in mind.
	 */
	for (size_t index = run->inputs.paths.count; index--;)
		TRY(read_recording(run, index));
	TRY(diff_code_finish(&run->code));
	note_single_runs(run);
	return settings->json ? print_diff_code_json(&run->code, run->invocation->output)
	                      : diff_code_print(&run->code, &run->style, run->invocation->output);
}

static struct error *compare_tables(struct diff_run *run)
{
	const struct diff_settings *settings = run->settings;
	bool has_limit = settings->percent_limit >= 0;
	struct diff_options options = {
	    .sort = settings->sort,
	    .compute = settings->compute.compute,
	    .order = settings->order.side,
	    .order_by_change =
	        run->style.intervals && !settings->compute.is_typed && !settings->order.is_typed,
	    .baseline_only = settings->baseline_only,
	    .relative = settings->report.report.relative,
	    .percent_limit = has_limit ? settings->percent_limit : 0,
	    .calibrates = settings->calibrate,
	    .has_gate = settings->fail_above >= 0,
	    .fail_above = settings->fail_above,
	    .judged_share = has_limit ? settings->percent_limit : DEFAULT_JUDGED_SHARE,
	};
	TRY(diff_init(&run->diff, &run->inputs, &options));
	for (size_t index = 0; index < run->inputs.paths.count; index++)
		TRY(read_recording(run, index));
	TRY(diff_finish(&run->diff));
	if (run->style.intervals || options.has_gate || settings->json)
		note_single_runs(run);
	diff_say_gate(&run->diff);
	run->invocation->exit_status = run->diff.failed ? EXIT_REGRESSION : 0;
	return settings->json ? print_diff_json(&run->diff, run->invocation->output)
	                      : diff_print(&run->diff, &run->style, run->invocation->output);
}

struct error *run_diff(struct invocation *invocation, void *untyped_settings)
{
	struct diff_settings *settings = untyped_settings;
	struct report_settings *report = &settings->report;
	AUTO(diff_run_free) struct diff_run run = {
	    invocation,
	    settings,
	    .inputs = {.runtime = invocation->runtime, .only_event = settings->event},
	    .style = {.separator = report->separator,
	              .intervals = choice_or(settings->intervals,
	                                     !settings->compute.is_typed && !report->separator),
	              .periods = settings->periods,
	              .formulas = settings->formulas,
	              .quiet = report->input.quiet,
	              .lists_files = report->input.verbosity,
	              .color =
	                  choice_or(report->color, invocation->output->color && !report->separator)},
	};
	TRY(list_sides(&run));
	TRY(check_combination(&run));
	TRY(split_times(&run));
	TRY(input_prepare(invocation, &report->input));
	TRY(check_paths(&run));
	run.sessions = NEW_ARRAY(struct session, run.inputs.paths.count);
	return settings->annotate ? compare_code(&run) : compare_tables(&run);
}
