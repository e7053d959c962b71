/* From one recording to entries, by way of its report. */
#include "base/text.h"
#include "code/function.h"
#include "image/common_name.h"
#include "view/diff.h"
#include "view/report.h"

#include <inttypes.h>

struct collector {
	struct diff *diff;
	uint32_t recording;
	struct filter binaries, functions; /* each borrows one list */
	struct report report;
	u32_vec matches;    /* by event */
	u32_vec other_keys; /* in the report's plan */
	u32_vec builds;     /* by image */
	bool needs_code;
};

static void collector_free(struct collector *collector)
{
	report_free(&collector->report);
	vec_free(&collector->matches);
	vec_free(&collector->other_keys);
	vec_free(&collector->builds);
}

static uint32_t add_name(struct diff *diff, const char *name)
{
	return interner_add_string(&diff->names, name);
}

static uint32_t binary_name(struct diff *diff, struct image *image)
{
	if (!image || image_identity(image)->kind != IMAGE_JIT)
		return add_name(diff, image ? image_short_name(image) : "[unknown]");
	AUTO_FREE char *name = common_binary_name(image_short_name(image));
	return add_name(diff, name);
}

static void list_binaries(struct collector *collector, const struct image_set *images)
{
	struct diff *diff = collector->diff;
	for (uint32_t id = 0; id < image_set_count(images); id++) {
		struct image *image = image_set_get(images, id);
		const struct image_identity *identity = image_identity(image);
		key_table_add(&diff->mapped, (uint64_t[]){binary_name(diff, image), collector->recording});
		AUTO_FREE char *build = xasprintf("%s %" PRIx64, build_id_format(&identity->build_id).text,
		                                  identity->load_address);
		vec_push(&collector->builds, identity->build_id.size ? add_name(diff, build) : NO_ID);
	}
}

static void name_function(struct collector *collector, const struct location *location,
                          struct diff_entry *entry)
{
	struct diff *diff = collector->diff;
	const struct symbol *symbol = location->symbol;
	AUTO_FREE char *name = common_function_name(symbol->name, &entry->is_cold);
	entry->function = add_name(diff, name);
	entry->has_cold_part = entry->is_cold || symbol_cold_part(location->image, symbol);
	if (!text_starts_with(symbol->name, name)) {
		AUTO_FREE char *signature = common_function_signature(symbol->name);
		entry->distinction = add_name(diff, signature);
	} else if (symbol->file && *symbol->file) {
		AUTO_FREE char *with_file = xasprintf("%s (%s)", name, path_base_name(symbol->file));
		entry->distinction = add_name(diff, with_file);
	}
	const struct interner *listed = &collector->functions.symbols;
	if (listed->entries.count) {
		AUTO_FREE char *shown = xasprintf("%s%s", name, entry->is_cold ? ".cold" : "");
		entry->function_is_listed |= interner_find(listed, shown, strlen(shown)) != NO_ID;
	}
}

static void name_code(struct collector *collector, const struct location *location,
                      struct diff_entry *entry)
{
	const struct symbol *symbol = location->symbol;
	entry->binary = binary_name(collector->diff, location->image);
	entry->build = location->image ? collector->builds.items[location->image_id] : NO_ID;
	entry->mode = location->mode;
	entry->binary_is_listed = filter_shows_image(&collector->binaries, location->image);
	entry->function_is_listed =
	    filter_shows_code(&collector->functions, location->image, symbol, location->offset);
	entry->is_named = symbol && symbol->origin != SYMBOL_UNNAMED;
	if (entry->is_named) {
		name_function(collector, location, entry);
		return;
	}
	AUTO_FREE char *address = xasprintf("%#018" PRIx64, location->offset);
	entry->function = add_name(collector->diff, symbol ? symbol->name : address);
}

static void add_entry(struct collector *collector, uint32_t event, const struct report_row *row)
{
	struct diff *diff = collector->diff;
	const struct report *report = &collector->report;
	const uint64_t *sums = report_row_sums(report, row, 0);
	struct diff_entry entry = {
	    .recording = collector->recording,
	    .event = event,
	    .binary = NO_ID,
	    .build = NO_ID,
	    .function = NO_ID,
	    .distinction = NO_ID,
	    .binary_is_listed = true,
	    .function_is_listed = true,
	    .tally = tally_of((struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]}),
	};
	if (collector->needs_code) {
		struct subject subject = row_subject(report->levels.items, report_row_data(report, row));
		name_code(collector, place_location(&report->places, subject.place), &entry);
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
static void settle_keys(struct collector *collector, const struct filter *filter,
                        struct strbuf *sort)
{
	bool all_elided = true;
	collector->needs_code = filter_on_code(filter) || collector->diff->options.calibrates ||
	                        collector->diff->options.has_gate;
	vec_each (column, &collector->diff->keys) {
		const struct sort_key *key = column->key;
		column->elided = report_key_is_elided(filter, key);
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
                                 const struct filter *filter)
{
	/* Code is filtered after matching, so that a name of one build selects it in the others. */
	struct filter tasks = *filter;
	tasks.dsos = tasks.symbols = (struct interner){0};
	tasks.symbol_addresses = (u64_vec){0};
	AUTO(collector_free) struct collector collector = {
	    diff,
	    recording,
	    .binaries = {.dsos = filter->dsos},
	    .functions = {.symbols = filter->symbols, .symbol_addresses = filter->symbol_addresses},
	};
	TRY(diff_match_events(diff->inputs, session, &collector.matches));
	AUTO(strbuf_free) struct strbuf sort = {0};
	settle_keys(&collector, filter, &sort);
	struct report_options options = {
	    .sort = strbuf_string(&sort),
	    .grouping = GROUPS_NONE,
	    .skip_empty = true,
	    .time_quantum = 100000000,
	    .filter = &tasks,
	    .graph.layout = GRAPH_NONE,
	    .stacks.max_depth = DEFAULT_MAX_STACK,
	    .only_rows = !filter->symbol_addresses.count,
	    .tagger = period_tagger(session),
	};
	TRY(report_build(&collector.report, session, &options));
	find_other_keys(&collector);
	list_binaries(&collector, session->images);
	vec_each (table, &collector.report.tables)
		add_table(&collector, session, table);
	return NULL;
}
