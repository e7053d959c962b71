#include "listing/listing.h"

#include "image/search/files.h"

#include <math.h>

enum {
	HOT_CONTEXT = 2,  /* instructions on each side */
	CONTEXT_LINES = 5 /* shown before a line, unless they have been shown already */
};

static void count_hits(struct listing *listing, const struct sampled_function *sampled)
{
	const struct function *function = &listing->function;
	for (size_t column = 0; column < listing->event_count; column++) {
		uint32_t event = listing->events[column].event;
		counts_add(&listing->totals[column], sampled_total(sampled, event));
		vec_each (hit, &sampled->hits) {
			uint32_t index =
			    hit->event == event ? function_index_at(function, hit->address) : NO_ID;
			if (index != NO_ID)
				counts_add(&listing_counts(listing, index)[column], hit->counts);
		}
	}
}

static struct error *build(struct listing *listing, const struct sampled_function *sampled,
                           const struct sampled_function *cold)
{
	struct function *function = &listing->function;
	TRY(function_locate(function, sampled->image, sampled->symbol));
	if (cold)
		function_join_cold(function, cold->symbol);
	function_decode(function);
	listing->operand_types = listing->style->operand_types ? field_refs_new() : NULL;
	listing->counts = NEW_ARRAY(struct counts, function->instructions.count * listing->event_count);
	listing->totals = NEW_ARRAY(struct counts, listing->event_count);
	count_hits(listing, sampled);
	if (cold && function->cold)
		count_hits(listing, cold);
	return NULL;
}

struct error *listing_build(struct listing *listing, const struct sampled_function *sampled,
                            const event_column_vec *events)
{
	listing->events = events->items;
	listing->event_count = sampled->hits.count ? events->count : 0;
	return build(listing, sampled, NULL);
}

struct error *listing_build_whole(struct listing *listing, struct image *image,
                                  const struct symbol *symbol, const event_column_vec *events)
{
	listing->events = events->items;
	listing->event_count = events->count;
	const struct symbol *warm = symbol_warm_part(image, symbol);
	const struct symbol *cold = warm ? symbol : symbol_cold_part(image, symbol);
	struct sampled_function parts[] = {
	    sampled_functions_get(&listing->inputs->functions, image, warm ? warm : symbol),
	    sampled_functions_get(&listing->inputs->functions, image, cold),
	};
	return build(listing, &parts[0], cold ? &parts[1] : NULL);
}

void listing_free(struct listing *listing)
{
	analysis_free(&listing->analysis, listing->function.instructions.count);
	vec_free(&listing->rows);
	free(listing->row_of);
	field_refs_free(listing->operand_types);
	function_free(&listing->function);
	free(listing->counts);
	free(listing->totals);
	free(listing->positions);
	short_names_free(&listing->names);
	arena_free(&listing->arena);
}

void listing_find_positions(struct listing *listing)
{
	if (listing->positions)
		return;
	const struct function *function = &listing->function;
	listing->positions = NEW_ARRAY(struct source_position, function->instructions.count);
	for (size_t i = 0; i < function->instructions.count; i++)
		listing->positions[i] =
		    image_line_at(function->image, function->instructions.items[i].address);
}

bool listing_has_samples(const struct listing *listing, const struct counts *counts)
{
	return counts && listing->event_count && counts[listing_leading_event(listing, counts)].samples;
}

size_t listing_leading_event(const struct listing *listing, const struct counts *counts)
{
	for (size_t event = 0; event < listing->event_count; event++)
		if (counts[event].samples)
			return event;
	return 0;
}

/* What the style's percentages count. */
static uint64_t weight(const struct listing *listing, struct counts counts)
{
	enum percent_type type = listing->style->percent_type;
	return type == PERCENT_LOCAL_HITS || type == PERCENT_GLOBAL_HITS ? counts.samples
	                                                                 : counts.period;
}

double listing_share(const struct listing *listing, const struct counts *counts, size_t event,
                     bool includes_calls)
{
	enum percent_type type = listing->style->percent_type;
	const struct counts *local = includes_calls ? listing->analysis.with_calls : listing->totals;
	bool is_local = type == PERCENT_LOCAL_PERIOD || type == PERCENT_LOCAL_HITS;
	return percent_of(weight(listing, counts[event]),
	                  weight(listing, is_local ? local[event] : listing->events[event].total));
}

double listing_peak(const struct listing *listing, const struct counts *counts)
{
	double peak = 0;
	for (size_t event = 0; event < listing->event_count; event++)
		peak = fmax(peak, listing_share(listing, counts, event, false));
	return peak;
}

/* The order of instructions does not change with the style, so this is always of local periods. */
static double heat(const struct listing *listing, uint32_t index)
{
	double peak = 0;
	bool with_calls = listing_shows(listing, ANALYZE_CALLS) && listing->analysis.has_calls;
	const struct counts *totals = with_calls ? listing->analysis.with_calls : listing->totals;
	for (size_t event = 0; event < listing->event_count; event++) {
		struct counts counts = with_calls ? listing_with_calls(listing, index, event)
		                                  : listing_counts(listing, index)[event];
		peak = fmax(peak, percent_of(counts.period, totals[event].period));
	}
	return peak;
}

static bool has_figures(const struct listing *listing, uint32_t index)
{
	return listing_has_samples(listing, listing_counts(listing, index)) ||
	       (listing_shows(listing, ANALYZE_CALLS) &&
	        listing_has_samples(listing, listing->analysis.calls[index].counts));
}

static int compare_instructions(const void *left, const void *right, void *listing)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return COMPARE(heat(listing, b), heat(listing, a)) ?: COMPARE(a, b);
}

void listing_rank_instructions(const struct listing *listing, u32_vec *ranked)
{
	for (uint32_t i = 0; i < listing->function.instructions.count; i++)
		if (has_figures(listing, i))
			vec_push(ranked, i);
	vec_sort_with(ranked, compare_instructions, (void *)listing);
}

static int compare_line_costs(const void *left, const void *right, void *context)
{
	const struct line_cost *a = left, *b = right;
	const struct listing *listing = context;
	int order = 0;
	for (size_t event = 0; !order && event < listing->event_count; event++)
		order = COMPARE(weight(listing, b->counts[event]), weight(listing, a->counts[event]));
	return order ?: COMPARE(a->address, b->address);
}

void listing_line_costs(struct listing *listing, line_cost_vec *costs)
{
	listing_find_positions(listing);
	const struct function *function = &listing->function;
	AUTO(key_table_free) struct key_table lines = KEY_TABLE(2, 0);
	for (size_t i = 0; i < function->instructions.count; i++) {
		if (!listing_has_samples(listing, listing_counts(listing, i)))
			continue;
		struct source_position position = listing->positions[i];
		uint64_t address = function->instructions.items[i].address;
		uint64_t key[] = {(uintptr_t)position.file, position.file ? position.line : address};
		uint32_t id = key_table_add(&lines, key);
		if (id == costs->count) {
			struct counts *counts =
			    ARENA_ARRAY(&listing->arena, struct counts, listing->event_count);
			vec_push(costs, (struct line_cost){position, address, counts});
		}
		for (size_t column = 0; column < listing->event_count; column++)
			counts_add(&costs->items[id].counts[column], listing_counts(listing, i)[column]);
	}
	vec_sort_with(costs, compare_line_costs, listing);
}

const destination_vec *listing_destinations(const struct listing *listing, uint32_t index)
{
	const struct analysis *analysis = &listing->analysis;
	if (listing_shows(listing, ANALYZE_EXACT) && analysis->exact[index].targets.count)
		return &analysis->exact[index].targets;
	bool has_callees = listing_shows(listing, ANALYZE_CALLS) && analysis->calls[index].counts;
	if (listing_shows(listing, ANALYZE_BRANCHES) && analysis->branches[index].targets.count &&
	    !(has_callees && flow_is_call(listing_instruction(listing, index)->decoded.flow)))
		return &analysis->branches[index].targets;
	return has_callees ? &analysis->calls[index].callees : NULL;
}

static uint64_t destination_weight(const struct listing *listing, const struct destination *to)
{
	if (!to->counts)
		return to->count;
	return weight(listing,
	              to->counts[listing_leading_event(listing, listing->analysis.with_calls)]);
}

double listing_destination_share(const struct listing *listing, const destination_vec *all,
                                 size_t index)
{
	uint64_t total = 0;
	vec_each (other, all)
		total += destination_weight(listing, other);
	return percent_of(destination_weight(listing, &all->items[index]), total);
}

bool listing_describe_operand(const struct listing *listing, uint32_t index, struct strbuf *text)
{
	if (!listing->operand_types)
		return false;
	struct image *image = listing->function.image;
	uint64_t address = listing_instruction(listing, index)->address;
	struct sampled_access access = {
	    .code = {image, image_symbol_at(image, address), .address = address}};
	struct field_ref field = field_refs_find(listing->operand_types, &access);
	if (field.type)
		field_ref_describe(&field, text);
	return field.type;
}

struct listed_file {
	const struct source_file *file;
	const struct source_text *text; /* NULL if it cannot be read */
	uint32_t furthest_line;
};

struct lister {
	struct listing *listing;
	struct source_cache *sources;
	uint32_t omitted;
	VEC(struct listed_file) files;
	size_t readable_count;
	struct source_position shown; /* by the last source row */
	uint32_t next_loop;
	bool *is_kept; /* by instruction; NULL for all */
};

static void add_row(struct lister *lister, struct listing_row row)
{
	if (!(lister->omitted & BIT(row.kind)))
		vec_push(&lister->listing->rows, row);
}

static struct listed_file *listed_file(struct lister *lister, const struct source_file *file)
{
	vec_each (listed, &lister->files)
		if (listed->file == file)
			return listed;
	const struct source_text *text =
	    source_cache_get(lister->sources, lister->listing->function.image, file);
	lister->readable_count += text != NULL;
	vec_push(&lister->files, (struct listed_file){file, text, 0});
	return vec_last(&lister->files);
}

static void list_source(struct lister *lister, uint32_t instruction,
                        struct source_position position)
{
	bool is_same_file = position.file == lister->shown.file;
	if (!position.file || (is_same_file && position.line == lister->shown.line))
		return;
	struct listed_file *listed = listed_file(lister, position.file);
	if (!listed->text || !source_text_line(listed->text, position.line))
		return;
	if (!is_same_file && lister->readable_count > 1)
		add_row(lister, (struct listing_row){ROW_FILE, instruction, 0, position.file->path});
	uint32_t line = position.line > CONTEXT_LINES ? position.line - CONTEXT_LINES : 1;
	if (lister->is_kept)
		line = position.line;
	else if (listed->furthest_line >= line)
		line = MIN(listed->furthest_line + 1, position.line);
	for (; line <= position.line; line++) {
		const char *text = source_text_line(listed->text, line);
		text += strspn(text, " \t\r\f\v");
		add_row(lister,
		        (struct listing_row){*text ? ROW_SOURCE : ROW_BLANK, instruction, line, text});
	}
	listed->furthest_line = MAX(listed->furthest_line, position.line);
	lister->shown = position;
}

static void list_headings(struct lister *lister, uint32_t index)
{
	const struct analysis *analysis = &lister->listing->analysis;
	if (index == lister->listing->function.warm_count)
		add_row(lister, (struct listing_row){ROW_COLD, .instruction = index});
	if (analysis->cases && analysis->cases[index].ranges.count)
		add_row(lister, (struct listing_row){ROW_CASES, .instruction = index});
	while (lister->next_loop < analysis->loops.all.count &&
	       listing_shows(lister->listing, ANALYZE_LOOPS) &&
	       analysis->loops.all.items[lister->next_loop].first <= index)
		add_row(lister, (struct listing_row){ROW_LOOP, index, .number = lister->next_loop++});
}

/*
 * Keeps what has figures, with its neighbours, and the starts of the loops and cases that hold it.
 * Returns NULL if nothing has figures.
 */
static bool *find_hot(const struct listing *listing)
{
	const struct analysis *analysis = &listing->analysis;
	uint32_t count = listing->function.instructions.count;
	bool *is_kept = NULL;
	for (uint32_t i = 0; i < count; i++) {
		if (!has_figures(listing, i))
			continue;
		is_kept = is_kept ?: NEW_ARRAY(bool, count);
		for (uint32_t near = i - MIN(i, HOT_CONTEXT); near <= i + HOT_CONTEXT && near < count;
		     near++)
			is_kept[near] = true;
		for (uint32_t id = listing_shows(listing, ANALYZE_LOOPS) ? analysis->loops.innermost[i]
		                                                         : NO_ID;
		     id != NO_ID; id = analysis->loops.all.items[id].parent)
			is_kept[analysis->loops.all.items[id].first] =
			    is_kept[analysis->loops.all.items[id].last] = true;
	}
	for (uint32_t i = 0; is_kept && analysis->cases && i < count; i++)
		is_kept[i] |= listing_has_samples(listing, analysis->cases[i].total) ||
		              (listing_shows(listing, ANALYZE_CALLS) &&
		               listing_has_samples(listing, analysis->cases[i].with_calls));
	/* A row for a gap of one instruction would save nothing. */
	for (uint32_t i = 0; is_kept && i < count; i++)
		is_kept[i] |= (!i || is_kept[i - 1]) && (i + 1 == count || is_kept[i + 1]);
	return is_kept;
}

/* Returns the last instruction of the gap. */
static uint32_t list_gap(struct lister *lister, uint32_t first)
{
	struct listing *listing = lister->listing;
	const struct loops *loops = &listing->analysis.loops;
	uint32_t end = first;
	for (; end < listing->function.instructions.count && !lister->is_kept[end]; end++)
		listing->row_of[end] = listing->rows.count;
	const char *text = arena_printf(&listing->arena, "... %u cold instructions", end - first);
	add_row(lister, (struct listing_row){ROW_GAP, first, .text = text});
	while (lister->next_loop < loops->all.count && loops->all.items[lister->next_loop].first < end)
		lister->next_loop++;
	lister->shown.line = 0;
	return end - 1;
}

void listing_lay_out(struct listing *listing, struct source_cache *sources, uint32_t omitted)
{
	AUTO_FREE bool *is_kept = listing->style->only_hot ? find_hot(listing) : NULL;
	struct lister lister = {listing, sources, .omitted = omitted, .is_kept = is_kept};
	size_t count = listing->function.instructions.count;
	if (sources) {
		listing_find_positions(listing);
		for (size_t i = 0; i < count; i++)
			if (listing->positions[i].file)
				listed_file(&lister, listing->positions[i].file);
	}
	for (size_t i = 0; !lister.readable_count && i < lister.files.count; i++)
		source_cache_note_missing(sources, listing->function.image, lister.files.items[i].file);
	listing->rows.count = 0;
	if (!listing->row_of)
		listing->row_of = NEW_ARRAY(uint32_t, count);
	for (uint32_t i = 0; i < count; i++) {
		if (is_kept && !is_kept[i]) {
			i = list_gap(&lister, i);
			continue;
		}
		list_headings(&lister, i);
		if (lister.readable_count)
			list_source(&lister, i, listing->positions[i]);
		listing->row_of[i] = listing->rows.count;
		add_row(&lister, (struct listing_row){ROW_INSTRUCTION, .instruction = i});
	}
	vec_free(&lister.files);
}
