/* From one recording to entries, by way of its report. */
#include "base/text.h"
#include "view/diff.h"
#include "view/report.h"

struct collector {
	struct diff *diff;
	uint32_t recording;
	struct selection binaries, functions; /* each borrows one list */
	struct report report;
	u32_vec matches;    /* by event */
	u32_vec other_keys; /* in the report's plan */
	bool needs_code;
};

static void collector_free(struct collector *collector)
{
	report_free(&collector->report);
	vec_free(&collector->matches);
	vec_free(&collector->other_keys);
}

static void add_code(struct collector *collector, const struct location *location,
                     struct diff_entry *entry)
{
	struct matcher *matcher = &collector->diff->matcher;
	const struct matched_function *code = matcher_add_function(
	    matcher,
	    (struct function_source){location->image, location->symbol, .offset = location->offset},
	    entry->tally.counts.samples);
	entry->mode = location->mode;
	entry->binary_is_listed = selection_shows_image(&collector->binaries, location->image);
	entry->function_is_listed = selection_shows_code(&collector->functions, location->image,
	                                                 location->symbol, location->offset);
	const struct interner *listed = &collector->functions.symbols;
	if (code->is_named && listed->entries.count) {
		AUTO_FREE char *shown =
		    xasprintf("%s%s", matcher_name(matcher, code->name), code->is_cold ? ".cold" : "");
		const char *text = collector->functions.symbol_text;
		entry->function_is_listed |=
		    interner_find(listed, shown, strlen(shown)) != NO_ID && (!text || strstr(shown, text));
	}
}

static void add_entry(struct collector *collector, uint32_t event, const struct report_row *row)
{
	struct diff *diff = collector->diff;
	const struct report *report = &collector->report;
	const uint64_t *sums = report_row_sums(report, row, 0);
	struct diff_entry entry = {
	    .recording = collector->recording,
	    .event = event,
	    .tally = tally_of((struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]}),
	};
	if (collector->needs_code) {
		struct subject subject = row_subject(report->levels.items, report_row_data(report, row));
		add_code(collector, place_location(&report->places, subject.place), &entry);
	} else {
		add_code(collector, &(struct location){0}, &entry);
	}
	AUTO(strbuf_free) struct strbuf others = {0};
	vec_each (key, &collector->other_keys)
		strbuf_add(&others, row->texts[*key], strlen(row->texts[*key]) + 1);
	entry.others = interner_add(&diff->tuples, strbuf_string(&others), others.size);
	vec_push(&diff->entries, entry);
}

static void add_table(struct collector *collector, const struct session *session,
                      const struct report_table *table)
{
	uint32_t event = collector->matches.items[table->leader];
	if (event == NO_ID)
		return;
	collector->diff->inputs->events.items[event].wholes[collector->recording] =
	    whole_tally(session, collector->report.profile.totals[table->leader].all);
	for (uint32_t i = 0; i < table->rows.count; i++)
		add_entry(collector, event, &collector->report.rows.items[table->rows.first + i]);
}

/* Matching needs both the binary and the function, if either is shown or otherwise used. */
static void settle_keys(struct collector *collector, const struct selection *selection,
                        struct strbuf *sort)
{
	bool all_elided = true;
	collector->needs_code = selection_on_code(selection) || collector->diff->options.calibrates ||
	                        collector->diff->options.has_gate;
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

struct error *diff_add_recording(struct diff *diff, size_t recording, struct session *session,
                                 const struct selection *selection)
{
	/* Code is filtered after matching, so that a name of one build selects it in the others. */
	struct selection tasks = selection_of_any_code(selection);
	tasks.grouping = GROUPS_NONE;
	AUTO(collector_free) struct collector collector = {
	    diff,
	    recording,
	    .binaries = {.dsos = selection->dsos},
	    .functions = {.symbols = selection->symbols,
	                  .symbol_addresses = selection->symbol_addresses,
	                  .symbol_text = selection->symbol_text},
	};
	TRY(diff_match_events(diff->inputs, session, &collector.matches));
	AUTO(strbuf_free) struct strbuf sort = {0};
	settle_keys(&collector, selection, &sort);
	struct report_options options = {
	    .sort = strbuf_string(&sort),
	    .skip_empty = true,
	    .time_quantum = 100000000,
	    .selection = &tasks,
	    .graph.layout = GRAPH_NONE,
	    .stacks.max_depth = DEFAULT_MAX_STACK,
	    .only_rows = !selection->symbol_addresses.count,
	    .tagger = period_tagger(session),
	};
	TRY(report_build(&collector.report, session, &options));
	find_other_keys(&collector);
	matcher_add_recording(&diff->matcher, session, diff_side_of(diff->inputs, recording));
	vec_each (table, &collector.report.tables)
		add_table(&collector, session, table);
	return NULL;
}
