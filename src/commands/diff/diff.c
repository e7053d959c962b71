/* Reads each recording into entries, by way of its report, and makes tables of them. */
#include "commands/diff/diff.h"

#include "base/text.h"
#include "commands/report/report.h"
#include "perfdata/run_times.h"

#include <math.h>

enum {
	ELAPSED_GRAIN = 250000, /* ns: an elapsed time is as noisy as if it were sampled so often */
	TELLING_SAMPLES = 6     /* a row with fewer is within noise however they fall */
};

const char *diff_method_name(enum diff_method method)
{
	static const char *const names[] = {[METHOD_DELTA_ABS] = "delta-abs",
	                                    [METHOD_DELTA] = "delta",
	                                    [METHOD_RATIO] = "ratio",
	                                    [METHOD_WEIGHTED] = "wdiff"};
	return names[method];
}

static struct error *add_key(struct diff *diff, const char *name)
{
	const struct sort_key *key = sort_key_find(name);
	if (!key || key->traits & (KEY_BRANCH_MODE | KEY_MEMORY_MODE))
		return error_new("--sort: '%s' is not a key of samples, such as comm, pid, cpu, dso, "
		                 "symbol, parent, srcline or srcfile",
		                 name);
	if (diff->options.children)
		TRY(diff_check_children_key(key));
	vec_each (known, &diff->keys)
		if (known->key == key)
			return NULL;
	vec_push(&diff->keys, (struct diff_key){.key = key});
	return NULL;
}

static struct error *list_keys(struct diff *diff)
{
	const char *sort = diff->options.sort ?: "+";
	AUTO_VEC string_vec names = {0};
	text_split(*sort == '+' ? "dso,symbol" : "", ",", &diff->arena, &names);
	text_split(sort + (*sort == '+'), ", ", &diff->arena, &names);
	vec_each (name, &names)
		TRY(add_key(diff, *name));
	return names.count ? NULL : error_new("--sort: the list is empty");
}

struct collector {
	struct diff *diff;
	struct diff_reading reading;
	struct report report;
	u32_vec other_keys; /* in the report's plan */
	bool needs_code;
};

static void collector_free(struct collector *collector)
{
	report_free(&collector->report);
	vec_free(&collector->reading.matches);
	vec_free(&collector->other_keys);
}

void diff_add_entry(struct diff *diff, const struct diff_reading *reading, struct diff_entry entry,
                    struct function_source source)
{
	struct matcher *matcher = &diff->matcher;
	const struct matched_function *code =
	    matcher_add_function(matcher, source, entry.cost.counts.samples);
	const struct interner *listed = &reading->functions.symbols;
	entry.binary_is_listed = selection_shows_image(&reading->binaries, source.image);
	entry.function_is_listed =
	    source.inlined_name
	        ? !selection_on_code(&reading->functions)
	        : selection_shows_code(&reading->functions, source.image, source.symbol, source.offset);
	if (code->is_named && listed->entries.count) {
		AUTO_FREE char *shown =
		    xasprintf("%s%s", matcher_name(matcher, code->name), code->is_cold ? ".cold" : "");
		const char *text = reading->functions.symbol_text;
		entry.function_is_listed |=
		    interner_find(listed, shown, strlen(shown)) != NO_ID && (!text || strstr(shown, text));
	}
	vec_push(&diff->entries, entry);
}

static void add_entry(struct collector *collector, uint32_t event, const struct report_row *row)
{
	struct diff *diff = collector->diff;
	const struct report *report = &collector->report;
	const uint64_t *sums = report_row_sums(report, row, 0);
	struct diff_entry entry = {
	    .recording = collector->reading.recording,
	    .event = event,
	    .cost = run_cost_of((struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]}),
	};
	struct function_source source = {0};
	if (collector->needs_code) {
		struct subject subject = row_subject(report->levels.items, report_row_data(report, row));
		const struct location *location = frame_location(&report->logical_frames, subject.frame_id);
		source =
		    (struct function_source){location->image, location->symbol, .offset = location->offset};
		struct function_ref function =
		    logical_frame_function(&report->logical_frames, subject.frame_id);
		source.inlined_name = function.inlined ? function_linkage_name(function) : NULL;
		entry.mode = location->mode;
	}
	AUTO(strbuf_free) struct strbuf others = {0};
	vec_each (key, &collector->other_keys)
		strbuf_add(&others, row->texts[*key], strlen(row->texts[*key]) + 1);
	entry.others = interner_add(&diff->tuples, strbuf_string(&others), others.size);
	diff_add_entry(diff, &collector->reading, entry, source);
}

static void add_entries(struct collector *collector, const struct session *session,
                        const struct report_table *table)
{
	uint32_t event = collector->reading.matches.items[table->leader];
	if (event == NO_ID)
		return;
	collector->diff->inputs->events.items[event].wholes[collector->reading.recording] =
	    whole_run_cost(session, collector->report.profile.totals[table->leader].all);
	for (uint32_t i = 0; i < table->rows.count; i++)
		add_entry(collector, event, &collector->report.rows.items[table->rows.first + i]);
}

/* Matching needs both the binary and the function, if either is shown or otherwise used. */
static void settle_keys(struct collector *collector, const struct selection *selection,
                        struct strbuf *sort)
{
	bool all_elided = true;
	collector->needs_code = selection_on_code(selection) || collector->diff->options.calibrates ||
	                        collector->diff->inputs->has_gate;
	vec_each (column, &collector->diff->keys) {
		const struct sort_key *key = column->key;
		column->elided = report_key_is_elided(selection, key);
		all_elided &= column->elided;
		collector->needs_code |= key_is_binary(key) || key_is_function(key);
		strbuf_printf(sort, "%s,", key->name);
	}
	vec_each (column, &collector->diff->keys)
		column->elided &= !all_elided;
	strbuf_puts(sort, collector->needs_code ? "dso,symbol" : "");
}

static void find_other_keys(struct collector *collector)
{
	const sort_key_vec *planned = &collector->report.plan.keys;
	vec_each (column, &collector->diff->keys)
		for (uint32_t index = 0; index < planned->count; index++)
			if (planned->items[index] == column->key && !key_is_binary(column->key) &&
			    !key_is_function(column->key))
				vec_push(&collector->other_keys, index);
}

static struct error *add_recording(struct diff *diff, size_t recording, struct session *session,
                                   const struct selection *selection)
{
	/* Code is filtered after matching, so that a name of one build selects it in the others. */
	struct selection tasks = selection_of_any_code(selection);
	tasks.grouping = GROUPS_NONE;
	AUTO(collector_free) struct collector collector = {
	    diff,
	    .reading = {recording, .binaries = {.dsos = selection->dsos},
	                .functions = {.symbols = selection->symbols,
	                              .symbol_addresses = selection->symbol_addresses,
	                              .typed_names = selection->typed_names,
	                              .symbol_text = selection->symbol_text}},
	};
	TRY(diff_match_events(diff->inputs, session, &collector.reading.matches));
	AUTO(strbuf_free) struct strbuf sort = {0};
	settle_keys(&collector, selection, &sort);
	struct report_options options = {
	    .sort = strbuf_string(&sort),
	    .skip_empty = true,
	    .inlines = diff->options.inlines && (diff->options.children || diff->options.own_code),
	    .own_code = diff->options.own_code,
	    .time_quantum = 100000000,
	    .selection = &tasks,
	    .graph.layout = GRAPH_NONE,
	    .stacks.max_depth = DEFAULT_MAX_STACK,
	    .only_rows = !selection->symbol_addresses.count,
	    .tagger = period_tagger(session),
	};
	if (diff->options.children)
		return diff_read_stacks(diff, &collector.reading, session, &options);
	if (options.own_code && !(stack_sources_present(&session->recording) & STACK_CALL_SOURCES))
		return error_new("--own-code: %s has no call stacks; record with -g",
		                 session->recording.path);
	TRY(report_build(&collector.report, session, &options));
	find_other_keys(&collector);
	matcher_add_recording(&diff->matcher, session, diff_side_of(diff->inputs, recording));
	vec_each (table, &collector.report.tables)
		add_entries(&collector, session, table);
	return NULL;
}

void diff_free(struct diff *diff)
{
	vec_each (table, &diff->tables)
		vec_free(&table->rows);
	vec_free(&diff->tables);
	vec_free(&diff->keys);
	vec_free(&diff->entries);
	vec_free(&diff->stacks);
	vec_free(&diff->frames);
	matcher_free(&diff->matcher);
	interner_free(&diff->tuples);
	arena_free(&diff->arena);
}

struct runs diff_whole(const struct diff *diff, const struct diff_table *table, size_t side)
{
	return diff_runs(diff->inputs, table->event,
	                 diff->options.relative ? table->total.costs : table->event->wholes, side);
}

double diff_share(const struct diff *diff, const struct diff_table *table,
                  const struct diff_row *row, size_t side)
{
	double whole = runs_mean(diff_whole(diff, table, side));
	return whole > 0 ? 100 * runs_mean(diff_row_runs(diff, table, row, side)) / whole : 0;
}

bool diff_row_is_on(const struct diff *diff, const struct diff_table *table,
                    const struct diff_row *row, size_t side)
{
	return runs_sum(diff_row_runs(diff, table, row, side)).counts.samples;
}

double diff_computed(const struct diff *diff, const struct diff_table *table,
                     const struct diff_row *row, size_t side)
{
	const struct diff_compute *compute = &diff->options.compute;
	if (!diff_row_is_on(diff, table, row, side))
		return NAN;
	if (compute->method == METHOD_DELTA || compute->method == METHOD_DELTA_ABS)
		return diff_share(diff, table, row, side) - diff_share(diff, table, row, 0);
	if (!diff_row_is_on(diff, table, row, 0))
		return NAN;
	double before = runs_mean(diff_row_runs(diff, table, row, 0)),
	       after = runs_mean(diff_row_runs(diff, table, row, side));
	if (compute->method == METHOD_RATIO)
		return after / (before > 0 ? before : 1);
	return after * (double)compute->weights[1] - before * (double)compute->weights[0];
}

static struct diff_row new_row(struct diff *diff)
{
	const struct diff_inputs *inputs = diff->inputs;
	return (struct diff_row){
	    .costs = ARENA_ARRAY(&diff->arena, struct run_cost, inputs->paths.count),
	    .comparisons = ARENA_ARRAY(&diff->arena, struct diff_comparison, inputs->sides.count)};
}

static void name_row(struct diff *diff, const struct diff_entry *entry, struct diff_row *row)
{
	const char *other = interner_string(&diff->tuples, entry->others);
	row->texts = ARENA_ARRAY(&diff->arena, const char *, diff->keys.count);
	for (size_t i = 0; i < diff->keys.count; i++) {
		const struct sort_key *key = diff->keys.items[i].key;
		if (key_is_binary(key)) {
			row->texts[i] = matcher_name(&diff->matcher, diff_entry_code(diff, entry)->binary);
		} else if (key_is_function(key)) {
			row->texts[i] = matcher_name(&diff->matcher, diff_entry_code(diff, entry)->name);
			row->mode = entry->mode;
		} else {
			row->texts[i] = other;
			other += strlen(other) + 1;
		}
	}
}

/* `table_of_event` has NO_ID for an event that is left out. */
static void gather_rows(struct diff *diff, const uint32_t *table_of_event)
{
	bool by_binary = false, by_function = false;
	vec_each (column, &diff->keys) {
		by_binary |= key_is_binary(column->key);
		by_function |= key_is_function(column->key);
	}
	/* A name that one build has selects the same code in the others. */
	AUTO(key_table_free) struct key_table listed = KEY_TABLE(2, 0);
	vec_each (entry, &diff->entries) {
		const struct matched_function *code = diff_entry_code(diff, entry);
		if (entry->binary_is_listed)
			key_table_add_pair(&listed, code->binary, NO_ID);
		if (entry->function_is_listed)
			key_table_add_pair(&listed, code->binary, code->name);
	}
	AUTO(key_table_free) struct key_table ids = KEY_TABLE(4, 1);
	AUTO_VEC u32_vec row_of_entry = {0};
	vec_each (entry, &diff->entries) {
		vec_push(&row_of_entry, NO_ID);
		const struct matched_function *code = diff_entry_code(diff, entry);
		if (table_of_event[entry->event] == NO_ID ||
		    key_table_find_pair(&listed, code->binary, NO_ID) == NO_ID ||
		    key_table_find_pair(&listed, code->binary, code->name) == NO_ID)
			continue;
		struct diff_table *table = &diff->tables.items[table_of_event[entry->event]];
		uint64_t function = (uint64_t)code->name << 8 | entry->mode;
		uint64_t *row_plus_one = key_table_at(&ids, (uint64_t[]){entry->event, entry->others,
		                                                         by_binary ? code->binary : 0,
		                                                         by_function ? function : 0});
		if (!*row_plus_one) {
			vec_push(&table->rows, new_row(diff));
			name_row(diff, entry, vec_last(&table->rows));
			*row_plus_one = table->rows.count;
		}
		*vec_last(&row_of_entry) = *row_plus_one - 1;
		if (diff->options.children)
			continue;
		run_cost_add(&table->rows.items[*row_plus_one - 1].costs[entry->recording], entry->cost);
		run_cost_add(&table->total.costs[entry->recording], entry->cost);
	}
	vec_each (table, &diff->tables)
		diff_count_stacks(diff, table, row_of_entry.items);
}

static bool is_shown(const struct diff *diff, const struct diff_table *table,
                     const struct diff_row *row)
{
	bool is_paired = false, reaches_limit = false;
	for (size_t side = 0; side < diff->inputs->sides.count; side++) {
		is_paired |= side && diff_row_is_on(diff, table, row, side);
		reaches_limit |= diff_share(diff, table, row, side) >= diff->options.percent_limit;
	}
	return reaches_limit &&
	       (!diff->options.baseline_only || (is_paired && diff_row_is_on(diff, table, row, 0)));
}

static void drop_rows(const struct diff *diff, struct diff_table *table)
{
	size_t kept = 0;
	vec_each (row, &table->rows)
		if (is_shown(diff, table, row))
			table->rows.items[kept++] = *row;
	table->rows.count = kept;
}

static void estimate(const struct diff *diff, struct diff_table *table, size_t side)
{
	const struct diff_inputs *inputs = diff->inputs;
	table->total.comparisons[side].change =
	    diff_change(inputs, table->event, table->total.costs, side);
	AUTO_VEC change_list telling = {0};
	vec_each (row, &table->rows) {
		struct change *change = &row->comparisons[side].change;
		*change = diff_change(inputs, table->event, row->costs, side);
		uint64_t samples = runs_sum(diff_row_runs(diff, table, row, 0)).counts.samples +
		                   runs_sum(diff_row_runs(diff, table, row, side)).counts.samples;
		if (samples >= TELLING_SAMPLES || change->verdict != VERDICT_NOISE)
			vec_push(&telling, change);
	}
	changes_weigh_together(&telling);
}

/* Greater comes first, figure by figure. */
struct ranked_row {
	double figures[3];
	struct diff_row row;
};

static struct ranked_row rank(const struct diff *diff, const struct diff_table *table,
                              struct diff_row *row)
{
	const struct diff_options *options = &diff->options;
	const struct change *change = &row->comparisons[options->order].change;
	double baseline = diff_share(diff, table, row, 0);
	if (!options->order)
		return (struct ranked_row){{baseline, diff_share(diff, table, row, 1)}, *row};
	if (options->order_by_change)
		return (struct ranked_row){{change->verdict, fabs(change_amount(change)), baseline}, *row};
	double computed = diff_computed(diff, table, row, options->order);
	if (isnan(computed))
		return (struct ranked_row){{0, change->after, baseline}, *row};
	bool by_size = options->compute.method == METHOD_DELTA_ABS;
	return (struct ranked_row){{1, by_size ? fabs(computed) : computed, baseline}, *row};
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct ranked_row *a = left, *b = right;
	const struct diff *diff = context;
	int order = 0;
	for (size_t i = 0; !order && i < ARRAY_COUNT(a->figures); i++)
		order = COMPARE(b->figures[i], a->figures[i]);
	for (size_t key = 0; !order && key < diff->keys.count; key++)
		order = strcmp(a->row.texts[key], b->row.texts[key]);
	return order ? order : COMPARE(a->row.mode, b->row.mode);
}

static void sort_rows(struct diff *diff, struct diff_table *table)
{
	AUTO_VEC VEC(struct ranked_row) ranked = {0};
	vec_each (row, &table->rows)
		vec_push(&ranked, rank(diff, table, row));
	vec_sort_with(&ranked, compare_rows, diff);
	for (size_t i = 0; i < ranked.count; i++)
		table->rows.items[i] = ranked.items[i].row;
}

static bool has_samples(const struct run_cost *costs, size_t count)
{
	return runs_sum((struct runs){costs, .count = count}).counts.samples;
}

/* Returns its index, or NO_ID if the event gets none. */
static uint32_t add_table(struct diff *diff, const struct diff_event *event)
{
	const struct diff_inputs *inputs = diff->inputs;
	if (!has_samples(event->wholes, inputs->paths.count))
		return NO_ID;
	if (event->missing_from) {
		runtime_say(inputs->runtime, SEVERITY_WARNING, "%s is left out, since %s lacks it",
		            event->name, event->missing_from);
		return NO_ID;
	}
	vec_push(&diff->tables, (struct diff_table){event, .total = new_row(diff)});
	return diff->tables.count - 1;
}

/* A run that recorded nothing would pass for a great improvement. */
static struct error *check_samples(const struct diff *diff)
{
	const struct diff_inputs *inputs = diff->inputs;
	bool any_shown = false;
	for (size_t recording = 0; recording < inputs->paths.count; recording++) {
		bool any = false;
		vec_each (table, &diff->tables) {
			any |= table->event->wholes[recording].counts.samples > 0;
			any_shown |= table->total.costs[recording].counts.samples > 0;
		}
		if (!any)
			return error_new("%s has no samples to compare", inputs->paths.items[recording]);
	}
	if (!any_shown && diff->inputs->has_gate)
		return error_new("--fail-above: no sample passes the filters, so nothing can be judged");
	if (!any_shown)
		runtime_say(inputs->runtime, SEVERITY_WARNING,
		            "no sample is left to show; check the filters");
	return NULL;
}

static void add_elapsed(struct diff *diff, size_t recording)
{
	const struct diff_inputs *inputs = diff->inputs;
	struct diff_elapsed *elapsed = &diff->elapsed;
	struct run_times times;
	if (!recording)
		elapsed->costs = ARENA_ARRAY(&diff->arena, struct run_cost, inputs->paths.count);
	if (selection_options_filter(&inputs->selection) || inputs->only_event ||
	    !recording_run_times(&inputs->sessions[recording].recording, &times) ||
	    times.scope != RUN_OF_COMMAND)
		return;
	elapsed->costs[recording] =
	    run_cost_of((struct counts){times.elapsed / ELAPSED_GRAIN + 1, times.elapsed});
	if (++elapsed->known < inputs->paths.count)
		return;
	elapsed->comparisons = ARENA_ARRAY(&diff->arena, struct diff_comparison, inputs->sides.count);
	for (size_t side = 1; side < inputs->sides.count; side++)
		elapsed->comparisons[side].change =
		    change_estimate(diff_elapsed_runs(diff, 0), diff_elapsed_runs(diff, side));
}

struct error *diff_build(struct diff *diff, struct diff_inputs *inputs,
                         const struct diff_options *options)
{
	*diff = (struct diff){inputs, .options = *options};
	TRY(list_keys(diff));
	for (size_t recording = 0; recording < inputs->paths.count; recording++) {
		AUTO(selection_free) struct selection selection = {0};
		TRY(diff_inputs_open(inputs, recording, &selection));
		TRY(add_recording(diff, recording, &inputs->sessions[recording], &selection));
		add_elapsed(diff, recording);
		session_close(&inputs->sessions[recording]);
	}
	matcher_settle(&diff->matcher, diff->inputs->runtime);
	AUTO_VEC u32_vec table_of_event = {0};
	vec_each (event, &diff->inputs->events)
		vec_push(&table_of_event, add_table(diff, event));
	gather_rows(diff, table_of_event.items);
	TRY(check_samples(diff));
	vec_each (table, &diff->tables) {
		diff_measure_speed(diff, table);
		drop_rows(diff, table);
		for (size_t side = 1; side < diff->inputs->sides.count; side++)
			estimate(diff, table, side);
		sort_rows(diff, table);
	}
	if (diff->inputs->has_gate)
		diff_judge(diff);
	return NULL;
}
