/* From a report's options to its query, and from the profile to its tables. */
#include "commands/report/report.h"

#include "query/keys/tracepoints.h"
#include "query/own_frames.h"
#include "query/scan/folded_calls.h"
#include "query/scan/profile_copy.h"
#include "query/stack_patterns.h"
#include "query/stripped.h"
#include "trace/decoder.h"

static bool has_stacks(const struct report *report)
{
	const struct report_options *options = &report->options;
	uint32_t present = stack_sources_present(&report->session->recording);
	bool asked = options->stacks.source == STACK_BRANCH;
	return options->unit != UNIT_BRANCH && present & (asked ? UINT32_MAX : STACK_CALL_SOURCES);
}

/* Also settles which sums are kept, and whether paths are. */
static uint64_t needed_dimensions(struct report *report, bool *lines)
{
	const struct report_options *options = &report->options;
	uint64_t dimensions = options->more_dimensions | selection_dimensions(options->selection);
	uint64_t sums = 0;
	vec_each (column, &report->columns) {
		if (column->key) {
			dimensions |= BIT(column->key->dimension) | column->key->more_dimensions;
			*lines |= column->key->traits & KEY_NEEDS_LINES;
		} else {
			dimensions |= column->measure->dimensions;
			sums |= BIT(column->measure->sum) | BIT(column->measure->whole);
		}
	}
	report->plan.sums = sum_layout_new(sums);
	report->plan.paths =
	    has_stacks(report) && (options->children || options->graph.layout != GRAPH_NONE);
	*lines |= report_has_graphs(report) && options->graph.node_kind != NODE_FUNCTION;
	if (report->plan.paths ||
	    (has_stacks(report) &&
	     (options->ignore_callees || options->own_code || options->stacks.source == STACK_BRANCH)))
		dimensions |= BIT(DIM_STACK) | BIT(DIM_LOCATION);
	dimensions |= options->total_cycles ? BLOCK_DIMENSIONS : 0;
	return dimensions | (options->unit == UNIT_BRANCH ? BIT(DIM_BRANCH_FLAGS) : 0);
}

static bool needs_inlines(const struct report *report)
{
	const struct report_options *options = &report->options;
	return options->inlines && (report->plan.paths || options->own_inlines || options->own_code ||
	                            options->inline_self);
}

static enum grain needed_grain(const struct report *report, bool lines)
{
	const struct report_options *options = &report->options;
	if (!options->only_rows || (lines && options->graph.node_kind != NODE_LINE) ||
	    options->unit == UNIT_BRANCH || options->stacks.source == STACK_BRANCH ||
	    options->selection->symbol_addresses.count)
		return GRAIN_ADDRESS;
	vec_each (key, &report->plan.keys)
		if ((*key)->traits & KEY_NEEDS_LINES ||
		    ((BIT((*key)->dimension) | (*key)->more_dimensions) & BIT(DIM_LOCATION) &&
		     !((*key)->traits & (KEY_BY_IMAGE | KEY_BY_FUNCTION))))
			return GRAIN_ADDRESS;
	if (lines)
		return GRAIN_LINES;
	return needs_inlines(report) ? GRAIN_INLINES : GRAIN_FUNCTION;
}

static enum name_scope row_scope(const struct report *report)
{
	if (report->options.plain_names)
		return NAME_PLAIN;
	vec_each (key, &report->plan.keys)
		if ((*key)->traits & KEY_BY_IMAGE)
			return NAME_IN_BINARY;
	return NAME_ANYWHERE;
}

static void count_branch_sample(void *context, unsigned worker, struct timeline_reader *timeline,
                                const struct task_state *task, const struct sample *sample)
{
	(void)worker, (void)timeline, (void)task;
	struct report *report = context;
	if (sample->branch_count)
		__atomic_fetch_add(&report->branch_samples[sample->event], 1, __ATOMIC_RELAXED);
}

/* `*counted` is left NULL unless the profile has been copied from it. */
static struct error *take_samples(struct report *report, struct session *session,
                                  const struct report_options *options,
                                  const struct profile **counted)
{
	*report = (struct report){.session = session, .options = *options};
	TRY(report_choose_columns(report));
	/* The other filters act when grouping, so a caller can be shown for samples that are not. */
	struct selection early = selection_of_totals(options->selection);
	if (selection_on_stacks(options->selection))
		TRY(session_check_stacks(session));
	bool lines = false;
	struct query query = {.dimensions = needed_dimensions(report, &lines),
	                      .unit = options->unit,
	                      .selection = &early,
	                      .tagger = options->tagger,
	                      .stacks = options->stacks,
	                      .time_quantum = options->time_quantum,
	                      .merges_unnamed = options->merges_unnamed};
	query.grain = needed_grain(report, lines);
	if (options->unit == UNIT_BRANCH) {
		/* A branch passes the lists if either end does, but only its target can hold the text. */
		early = *options->selection;
		early.symbol_text = NULL;
		report->branch_samples =
		    ARENA_ARRAY(&report->arena, uint64_t, session_event_count(session));
		query.observer = (struct scan_observer){.observe = count_branch_sample, .context = report};
	}
	if (*counted && query.dimensions & ~(*counted)->dimensions)
		*counted = NULL;
	if (*counted) {
		profile_copy(&report->profile, *counted);
	} else {
		TRY(profile_build_naming_folded(&report->profile, session, &query));
		profile_advise_on_stripped(&report->profile);
	}
	report->plan.spends_stacks = query.grain != GRAIN_ADDRESS;
	sum_layout_fit(&report->plan.sums, &report->profile);
	if (query.dimensions & BIT(DIM_STACK) && options->ignore_callees && !*counted)
		profile_ignore_callees(&report->profile, options->ignore_callees);
	logical_frames_look_up(&report->logical_frames, &report->profile, lines, needs_inlines(report));
	if (options->own_code)
		report->is_folded =
		    fold_into_own_frames(&report->logical_frames, &report->profile, options->own_code);
	else if (options->inline_self)
		give_samples_to_inlined(&report->logical_frames);
	if (*counted && !report->is_folded)
		return NULL;
	logical_frames_name(&report->logical_frames);
	/* Only the scan can tell that a listed name is short for others, which must then be shown. */
	vec_each (column, &report->columns)
		column->elided = column->elided && report_key_is_elided(options->selection, column->key);
	report->logical_frames.row_scope = row_scope(report);
	key_context_init(&report->keys, &report->logical_frames, &options->keys);
	report->keys.tracepoints = report->tracepoints;
	report->keys.blocks = &report->blocks;
	if (query.dimensions & BIT(DIM_BLOCK_START))
		block_profile_collect(&report->blocks, &report->profile);
	if (!options->total_cycles)
		block_profile_measure(&report->blocks, session->runtime->threads);
	vec_each (key, &report->plan.keys)
		if ((*key)->dimension == DIM_STACK && !report->parents)
			report->keys.parents = report->parents = profile_find_parents(
			    &report->profile, options->parent ?: DEFAULT_PARENT, options->graph.caller_first);
	return NULL;
}

struct error *report_scan(struct report *report, struct session *session,
                          const struct report_options *options)
{
	TRY(take_samples(report, session, options, &(const struct profile *){NULL}));
	const struct profile *profile = &report->profile;
	if (options->own_code && !report->is_folded && profile->bucket_count &&
	    profile->dimensions & BIT(DIM_LOCATION))
		runtime_say(session->runtime, SEVERITY_WARNING,
		            "--own-code: no function %s, so nothing is folded",
		            why_nothing_is_folded(options->own_code));
	return NULL;
}

struct error *report_build(struct report *report, struct session *session,
                           const struct report_options *options)
{
	TRY(report_scan(report, session, options));
	report_group(report);
	return NULL;
}

struct error *report_build_from(struct report *report, struct session *session,
                                const struct report_options *options, const struct profile *counted)
{
	TRY(take_samples(report, session, options, &counted));
	if (report->is_folded || !counted)
		report_group(report);
	return NULL;
}

struct error *report_rebuild(struct report *report, const struct report_options *options)
{
	struct session *session = report->session;
	report_free(report);
	struct error *error = report_build(report, session, options);
	image_set_say_problems(session->images);
	return error;
}

bool report_locates_samples(const struct report *report)
{
	const struct report_options *options = &report->options;
	return options->unit != UNIT_BRANCH && !options->ignore_callees && !options->own_code &&
	       options->stacks.source != STACK_BRANCH;
}

struct error *report_scan_locations(const struct report *report, const struct selection *selection,
                                    struct profile *profile)
{
	enum unit unit = report->options.unit == UNIT_BRANCH ? UNIT_SAMPLE : report->options.unit;
	return profile_build(profile, report->session,
	                     &(struct query){BIT(DIM_LOCATION), unit, .selection = selection});
}

static bool shows_frame(const struct report *report, uint32_t frame_id)
{
	const struct selection *selection = report->options.selection;
	const struct selection only_text = {.symbol_text = selection->symbol_text};
	return selection_shows_function(report->options.unit == UNIT_BRANCH ? &only_text : selection,
	                                &report->logical_frames.namesakes,
	                                logical_frame_function(&report->logical_frames, frame_id),
	                                frame_location(&report->logical_frames, frame_id)->offset);
}

bool *report_hidden_frames(const struct report *report)
{
	if (!selection_on_code(report->options.selection))
		return NULL;
	bool *hidden = NEW_ARRAY(bool, report->logical_frames.count);
	for (uint32_t frame_id = 0; frame_id < report->logical_frames.count; frame_id++)
		hidden[frame_id] = !shows_frame(report, frame_id);
	return hidden;
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread_share *a = left, *b = right;
	return COMPARE(b->percent, a->percent) ?: COMPARE((uint32_t)a->tid, (uint32_t)b->tid);
}

void report_list_threads(const struct report *report, const struct selection *selection,
                         uint32_t event, thread_share_vec *threads)
{
	const struct profile *profile = &report->profile;
	AUTO_FREE bool *hidden = selection_hidden_keys(selection, profile);
	AUTO(key_table_free) struct key_table periods = KEY_TABLE(1, 1);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++)
		if (bucket_get(profile, bucket, DIM_EVENT) == event && !(hidden && hidden[bucket]))
			*key_table_at(&periods,
			              &(uint64_t){(uint32_t)bucket_get(profile, bucket, DIM_THREAD)}) +=
			    bucket_counts(profile, bucket).period;
	for (uint32_t id = 0; id < periods.count; id++)
		vec_push(threads, (struct thread_share){(int32_t)*key_table_key(&periods, id),
		                                        percent_of(*key_table_values(&periods, id),
		                                                   profile->totals[event].all.period)});
	vec_sort(threads, compare_threads);
}

static void make_tables(struct report *report, uint32_t *table_of_event)
{
	const struct report_options *options = &report->options;
	size_t events = session_event_count(report->session);
	bool forced = options->selection->grouping == GROUPS_ALL;
	for (uint32_t event = 0; event < events; event++) {
		uint32_t leader = selection_leader(options->selection, report->session, event);
		if (options->skip_empty && !report->profile.totals[event].all.samples)
			continue;
		if (!report->tables.count || vec_last(&report->tables)->leader != leader)
			vec_push(&report->tables, (struct report_table){.leader = leader, .is_forced = forced});
		table_of_event[event] = report->tables.count - 1;
		vec_push(&vec_last(&report->tables)->events, event);
	}
	report->event_members = NEW_ARRAY(struct event_member, events);
	vec_each (table, &report->tables) {
		table->totals = NEW_ARRAY(uint64_t, table->events.count * report->plan.sums.words);
		for (uint32_t member = 0; member < table->events.count; member++)
			report->event_members[table->events.items[member]] =
			    (struct event_member){member, table->events.count};
	}
}

static uint64_t *totals_of(const struct report *report, uint32_t event)
{
	const struct report_table *table = &report->tables.items[report->plan.table_of_event[event]];
	return table->totals + (size_t)report->event_members[event].member * report->plan.sums.words;
}

static void add_up_totals(struct report *report)
{
	const struct profile *profile = &report->profile;
	const struct stack_groups *stack_groups = &report->stack_groups;
	const struct sum_layout *layout = &report->plan.sums;
	bool relative = report->options.relative;
	for (uint32_t id = 0; relative && id < stack_groups->items.count; id++) {
		const struct stack_group *stack_group = &stack_groups->items.items[id];
		for (size_t word = 0; stack_group->own_class != NO_ID && word < layout->words; word++)
			totals_of(report, stack_group->event)[word] +=
			    stack_group_sums(stack_groups, stack_group)[word];
	}
	for (size_t bucket = 0;
	     !relative && layout->wanted & (BIT(SUM_LATENCY) | -BIT(SUM_FIRST_PART)) &&
	     bucket < profile->bucket_count;
	     bucket++)
		sums_add_bucket(layout, profile, bucket,
		                totals_of(report, bucket_get(profile, bucket, DIM_EVENT)));
	vec_each (table, &report->tables) {
		table->unused_parts = layout->wanted & -BIT(SUM_FIRST_PART);
		vec_each (event, &table->events) {
			uint64_t *totals = totals_of(report, *event);
			for (unsigned part = SUM_FIRST_PART; part <= SUM_LAST_PART; part++)
				table->unused_parts &= totals[layout->word[part]] ? ~BIT(part) : UINT64_MAX;
			if (!relative) {
				totals[SUM_SAMPLES] = profile->totals[*event].all.samples;
				totals[SUM_PERIOD] = profile->totals[*event].all.period;
			}
			table->samples +=
			    report->branch_samples ? report->branch_samples[*event] : totals[SUM_SAMPLES];
		}
	}
}

bool *report_sift(struct report *report)
{
	bool relative = report->options.relative;
	size_t words = report->plan.sums.words;
	bool *hidden = NEW_ARRAY(bool, report->rows.count);
	vec_each (table, &report->tables) {
		memset(table->totals, 0, table->events.count * words * sizeof *table->totals);
		table->samples = 0;
		for (uint32_t id = table->rows.first; id < table->rows.first + table->rows.count; id++) {
			const struct row *row = report_row_data(report, &report->rows.items[id]);
			struct subject subject = row_subject(report->levels.items, row);
			hidden[id] =
			    !selection_shows_key(report->options.selection, &report->profile, subject.bucket) ||
			    (subject.frame_id != NO_ID && !shows_frame(report, subject.frame_id));
			for (size_t i = 0; relative && !hidden[id] && i < table->events.count * words; i++)
				table->totals[i] += row->sums[i];
		}
		for (size_t member = 0; relative && member < table->events.count; member++)
			table->samples += table->totals[member * words + SUM_SAMPLES];
	}
	if (!relative)
		add_up_totals(report);
	return hidden;
}

static void forget_grouping(struct report *report)
{
	vec_each (level, &report->levels)
		row_set_free(level);
	vec_each (table, &report->tables) {
		vec_free(&table->events);
		free(table->totals);
	}
	vec_each (storage, &report->row_storage)
		arena_free(storage);
	stack_groups_free(&report->stack_groups);
	vec_free(&report->levels);
	vec_free(&report->tables);
	vec_free(&report->rows);
	vec_free(&report->row_storage);
	free(report->event_members);
	free((void *)report->plan.table_of_event);
}

void report_group(struct report *report)
{
	const struct report_options *options = &report->options;
	struct stack_group_plan *plan = &report->plan;
	forget_grouping(report);
	uint32_t *table_of_event = NEW_ARRAY(uint32_t, session_event_count(report->session));
	make_tables(report, table_of_event);
	AUTO_FREE bool *frame_hidden = report_hidden_frames(report),
	               *bucket_hidden = selection_hidden_keys(options->selection, &report->profile);
	plan->table_of_event = table_of_event;
	plan->frame_hidden = frame_hidden;
	plan->bucket_hidden = bucket_hidden;
	plan->caller_first = options->graph.caller_first;
	plan->node_kind = options->graph.node_kind;
	plan->hide_unresolved = options->selection->hide_unresolved;
	stack_groups_build(&report->stack_groups, plan, &report->keys);
	plan->frame_hidden = plan->bucket_hidden = NULL;
	add_up_totals(report);
	vec_each (end, &report->level_ends)
		row_set_build(vec_add(&report->levels), &report->stack_groups, *end, report->event_members,
		              options->children);
	report_make_rows(report);
}

void report_free(struct report *report)
{
	forget_grouping(report);
	vec_free(&report->plan.keys);
	vec_free(&report->columns);
	vec_free(&report->order);
	vec_free(&report->level_ends);
	free(report->parents);
	short_names_free(&report->shortening.functions);
	key_table_free(&report->shortening.hosts);
	key_context_free(&report->keys);
	logical_frames_free(&report->logical_frames);
	block_profile_free(&report->blocks);
	profile_free(&report->profile);
	if (report->tracepoints)
		tracepoints_close(report->tracepoints);
	arena_free(&report->arena);
	*report = (struct report){0};
}

static bool has_filters(const struct report_options *options)
{
	return selection_dimensions(options->selection) || selection_on_samples(options->selection) ||
	       options->parent || options->percent_limit > 0;
}

/* Follows the recording's name. */
static const char *why_empty(const struct session *session, const struct report_options *options)
{
	const struct trace *trace = session->trace;
	if (!trace && !session->recording.record_counts[RECORD_SAMPLE])
		return " has no samples";
	if (has_filters(options))
		return ": no sample is left to show; check the filters";
	if (!trace)
		return " has no samples of the kind that this report shows";
	if (trace->decoder->follows_execution && !itrace_has(&trace->options, 'i') &&
	    !itrace_has(&trace->options, 'b'))
		return ": --itrace asks for neither instructions nor branches; add i or b, as in "
		       "--itrace=i1000ig";
	return ": its trace gave no samples";
}

void report_say_empty(const struct session *session, const struct report_options *options)
{
	runtime_say(session->runtime, SEVERITY_WARNING, "%s%s", session->recording.path,
	            why_empty(session, options));
}
