/* The parts of an analysis that come from the binary: cases, loops, inlined calls and lines. */
#include "base/text.h"
#include "image/own_code.h"
#include "listing/analysis_parts.h"
#include "listing/causes/evidence.h"

#include <math.h>

enum {
	ENOUGH_SAMPLES = 100, /* a share is then good to ten points */
	CONTEXT_LINES = 2,
};

static void add_counts(struct listing *listing, struct counts *sum, const struct counts *more)
{
	for (size_t column = 0; column < listing->event_count; column++)
		counts_add(&sum[column], more[column]);
}

int compare_heat(const struct listing *listing, const struct counts *a, const struct counts *b)
{
	for (size_t column = 0; column < listing->event_count; column++)
		if (a[column].period != b[column].period)
			return COMPARE(b[column].period, a[column].period);
	return 0;
}

/* Makes the instruction the hottest if it is hotter than that, or if that is NO_ID. */
static void note_heat(const struct listing *listing, uint32_t *hottest, uint32_t instruction)
{
	int order = *hottest == NO_ID ? -1
	                              : compare_heat(listing, listing_counts(listing, instruction),
	                                             listing_counts(listing, *hottest));
	if (order < 0 || (!order && instruction < *hottest))
		*hottest = instruction;
}

static struct cost new_cost(struct listing *listing)
{
	return (struct cost){new_counts(listing), new_counts(listing), NO_ID};
}

static void cost_add_instruction(struct listing *listing, struct cost *cost, uint32_t index)
{
	add_counts(listing, cost->self, listing_counts(listing, index));
	add_counts(listing, cost->total, listing_counts(listing, index));
	note_heat(listing, &cost->hottest, index);
}

static void cost_add_nested(struct listing *listing, struct cost *cost, const struct cost *nested)
{
	add_counts(listing, cost->total, nested->total);
	note_heat(listing, &cost->hottest, nested->hottest);
}

static void label_cases(struct analysis *analysis, const struct jump_table *table, uint32_t jump)
{
	for (size_t entry = 0; entry < table->targets.count; entry++) {
		uint32_t target = table->targets.items[entry];
		int64_t value = table->first_value + (int64_t)entry;
		if (target == NO_ID || target == table->default_case)
			continue;
		struct case_labels *labels = &analysis->cases[target];
		if (entry && table->targets.items[entry - 1] == target)
			vec_last(&labels->ranges)->last = value;
		else
			vec_push(&labels->ranges, (struct case_range){value, value, jump, false});
	}
	if (table->default_case != NO_ID)
		vec_push(&analysis->cases[table->default_case].ranges,
		         (struct case_range){.jump = jump, .is_default = true});
}

static void analyze_cases(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	jump_tables_find(&analysis->tables, &listing->function);
	analysis->cases = NEW_ARRAY(struct case_labels, listing->function.instructions.count);
	AUTO_FREE bool *is_labelled = NEW_ARRAY(bool, analysis->tables.all.count);
	for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
		uint32_t table = analysis->tables.of_jump[i];
		if (table != NO_ID && !is_labelled[table]) {
			label_cases(analysis, &analysis->tables.all.items[table], i);
			is_labelled[table] = true;
		}
	}
}

static const struct counts *own_cost(const struct loop_cost *cost)
{
	return cost->own_with_calls ? cost->own_with_calls : cost->cost.self;
}

static int compare_loops(const void *left, const void *right, void *context)
{
	struct listing *listing = context;
	const struct loop_cost *costs = listing->analysis.loop_costs;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	int order = compare_heat(listing, own_cost(&costs[a]), own_cost(&costs[b]));
	return order ? order : COMPARE(a, b);
}

static void rank_loops(struct listing *listing)
{
	qsort_r(listing->analysis.hottest_loops, listing->analysis.loops.all.count, sizeof(uint32_t),
	        compare_loops, (void *)listing);
}

/* Where a library's loop only has the user's code in its body, that body's first line names it. */
static struct source_position loop_position(const struct listing *listing, uint32_t id,
                                            uint32_t test)
{
	const struct loops *loops = &listing->analysis.loops;
	struct image *image = listing->function.image;
	struct source_position of_test, in_body;
	if (image_own_line_at(image, listing_instruction(listing, test)->address, &of_test) ||
	    !of_test.file)
		return of_test;
	for (uint32_t i = loops->all.items[id].first; i <= loops->all.items[id].last; i++)
		if (loops->innermost[i] == id &&
		    image_own_line_at(image, listing_instruction(listing, i)->address, &in_body))
			return in_body;
	return of_test;
}

/* The test that repeats a loop is at its `for` or `while`, where its head may be anywhere. */
static void locate_loops(struct listing *listing)
{
	const struct loops *loops = &listing->analysis.loops;
	const struct instruction *instructions = listing->function.instructions.items;
	AUTO_FREE uint32_t *tests = NEW_ARRAY(uint32_t, loops->all.count);
	AUTO_FREE uint8_t *ranks = NEW_ARRAY(uint8_t, loops->all.count);
	for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
		uint32_t id = loops->innermost[i], target = instructions[i].jump_index;
		if (id == NO_ID || target == NO_ID)
			continue;
		uint32_t head = loops->all.items[id].head;
		bool is_test = instructions[i].decoded.conditional;
		bool repeats = target == head || (is_test && i + 1 == head);
		bool leaves = !loop_holds(loops, id, target) ||
		              (is_test && i + 1 < listing->function.instructions.count &&
		               !loop_holds(loops, id, i + 1));
		uint8_t rank = 2 * leaves + repeats;
		if (rank > ranks[id]) {
			ranks[id] = rank;
			tests[id] = i;
		}
	}
	for (uint32_t id = 0; id < loops->all.count; id++)
		listing->analysis.loop_costs[id].position =
		    loop_position(listing, id, ranks[id] ? tests[id] : loops->all.items[id].head);
}

static void analyze_loops(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	struct loops *loops = &analysis->loops;
	loops_find(loops, &listing->function, &analysis->tables);
	uint32_t count = loops->all.count;
	struct loop_cost *costs = analysis->loop_costs = NEW_ARRAY(struct loop_cost, count);
	analysis->hottest_loops = NEW_ARRAY(uint32_t, count);
	for (uint32_t id = 0; id < count; id++) {
		costs[id].cost = new_cost(listing);
		analysis->hottest_loops[id] = id;
	}
	for (uint32_t i = 0; i < listing->function.instructions.count; i++)
		if (loops->innermost[i] != NO_ID)
			cost_add_instruction(listing, &costs[loops->innermost[i]].cost, i);
	for (uint32_t id = count; id--;)
		if (loops->all.items[id].parent != NO_ID)
			cost_add_nested(listing, &costs[loops->all.items[id].parent].cost, &costs[id].cost);
	rank_loops(listing);
	locate_loops(listing);
}

struct inline_tree {
	struct listing *listing;
	struct key_table ids; /* call: index in `nodes`, which have parents before children */
	VEC(struct inline_node) nodes;
	VEC(const struct inlined_call *) missing;
};

static uint32_t inline_node_of(struct inline_tree *tree, const struct inlined_call *call)
{
	uint32_t id;
	for (; (id = key_table_find(&tree->ids, &(uint64_t){(uintptr_t)call})) == NO_ID;
	     call = call->caller)
		vec_push(&tree->missing, call);
	while (tree->missing.count) {
		call = tree->missing.items[--tree->missing.count];
		struct inline_node node = {call, image_inlined_name(tree->listing->function.image, call),
		                           id, tree->nodes.items[id].depth + 1, new_cost(tree->listing)};
		vec_push(&tree->nodes, node);
		id = key_table_add(&tree->ids, &(uint64_t){(uintptr_t)call});
	}
	return id;
}

static int compare_inline_nodes(const void *left, const void *right, void *context)
{
	const struct inline_tree *tree = context;
	const struct inline_node *a = &tree->nodes.items[*(const uint32_t *)left];
	const struct inline_node *b = &tree->nodes.items[*(const uint32_t *)right];
	if (a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	int order = compare_heat(tree->listing, a->cost.total, b->cost.total);
	return order ? order : COMPARE(a, b);
}

/* By depth and then by heat, each node takes the next free slots in its parent's stretch. */
static void lay_out_inlines(struct inline_tree *tree)
{
	struct analysis *analysis = &tree->listing->analysis;
	uint32_t count = tree->nodes.count;
	AUTO_FREE uint32_t *order = NEW_ARRAY(uint32_t, count);
	AUTO_FREE struct stretch {
		uint32_t index, size, used;
	} *stretches = NEW_ARRAY(struct stretch, count);
	for (uint32_t id = count; id--;) {
		struct inline_node *node = &tree->nodes.items[id];
		order[id] = id;
		stretches[id].size++;
		if (id) {
			stretches[node->parent].size += stretches[id].size;
			cost_add_nested(tree->listing, &tree->nodes.items[node->parent].cost, &node->cost);
		}
	}
	qsort_r(order, count, sizeof *order, compare_inline_nodes, tree);
	vec_resize(&analysis->inlines, count);
	for (uint32_t *id = order; id < order + count; id++) {
		struct inline_node node = tree->nodes.items[*id];
		if (*id) {
			struct stretch *parent = &stretches[node.parent];
			stretches[*id].index = parent->index + 1 + parent->used;
			parent->used += stretches[*id].size;
			node.parent = parent->index;
		}
		analysis->inlines.items[stretches[*id].index] = node;
	}
	for (uint32_t i = 0; i < tree->listing->function.instructions.count; i++)
		analysis->inline_of[i] = stretches[analysis->inline_of[i]].index;
}

static void analyze_inlines(struct listing *listing)
{
	const struct function *function = &listing->function;
	struct analysis *analysis = &listing->analysis;
	struct inline_tree tree = {listing, .ids = KEY_TABLE(1, 0)};
	key_table_add(&tree.ids, &(uint64_t){0});
	vec_push(&tree.nodes,
	         (struct inline_node){.name = image_symbol_name(function->image, function->symbol),
	                              .parent = NO_ID,
	                              .cost = new_cost(listing)});
	analysis->inline_of = NEW_ARRAY(uint32_t, listing->function.instructions.count);
	for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
		uint64_t address = function->instructions.items[i].address;
		uint32_t id = inline_node_of(&tree, image_inlined_at(function->image, address));
		analysis->inline_of[i] = id;
		cost_add_instruction(listing, &tree.nodes.items[id].cost, i);
	}
	lay_out_inlines(&tree);
	key_table_free(&tree.ids);
	vec_free(&tree.nodes);
	vec_free(&tree.missing);
}

struct file_lines {
	struct source_row heading;
	VEC(struct sort_pair) lines; /* line, instruction */
};

static int compare_files(const void *left, const void *right, void *listing)
{
	const struct file_lines *a = left, *b = right;
	int order = compare_heat(listing, a->heading.counts, b->heading.counts);
	return order ? order : COMPARE(a->lines.items[0].value, b->lines.items[0].value);
}

static void add_to_row(struct listing *listing, struct source_row *row, uint32_t index)
{
	if (!row->counts)
		row->counts = new_counts(listing);
	add_counts(listing, row->counts, listing_counts(listing, index));
	note_heat(listing, &row->hottest, index);
}

struct file_lister {
	struct analysis *analysis;
	const struct source_file *file;
	const struct source_text *text;
	uint64_t next_line; /* after the last one listed; 0 before any */
};

static void list_line(struct file_lister *lister, uint64_t line)
{
	const char *text = lister->text ? source_text_line(lister->text, line) : NULL;
	vec_push(&lister->analysis->source,
	         (struct source_row){SOURCE_LINE, lister->file, line, text, NULL, NO_ID});
	lister->next_line = line + 1;
}

static void list_context(struct file_lister *lister, uint64_t first, uint64_t end)
{
	for (uint64_t line = first; lister->text && line < end && line <= lister->text->line_count;
	     line++)
		list_line(lister, line);
}

static void list_up_to(struct file_lister *lister, uint64_t line)
{
	uint64_t first = line > CONTEXT_LINES ? line - CONTEXT_LINES : 1;
	if (lister->next_line > 1)
		list_context(lister, lister->next_line, MIN(lister->next_line + CONTEXT_LINES, line));
	if (lister->text && lister->next_line > 1 && lister->next_line + 1 < first)
		vec_push(&lister->analysis->source,
		         (struct source_row){SOURCE_GAP, lister->file, .hottest = NO_ID});
	else if (lister->next_line > 1)
		first = lister->next_line;
	list_context(lister, first, line);
	list_line(lister, line);
}

/* Returns whether the text was there. */
static bool list_file(struct listing *listing, struct file_lines *file)
{
	struct analysis *analysis = &listing->analysis;
	struct file_lister lister = {analysis, file->heading.file, NULL, 0};
	if (lister.file && listing->inputs->sources)
		lister.text =
		    source_cache_get(listing->inputs->sources, listing->function.image, lister.file);
	vec_push(&analysis->source, file->heading);
	sort_pairs(file->lines.items, file->lines.count);
	vec_each (pair, &file->lines) {
		if (lister.file && pair->key >= lister.next_line)
			list_up_to(&lister, pair->key);
		if (lister.file)
			add_to_row(listing, vec_last(&analysis->source), pair->value);
		analysis->source_row_of[pair->value] = analysis->source.count - 1;
	}
	if (lister.next_line > 1)
		list_context(&lister, lister.next_line, lister.next_line + CONTEXT_LINES);
	return lister.text;
}

static void analyze_lines(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	listing_find_positions(listing);
	AUTO(key_table_free) struct key_table ids = KEY_TABLE(1, 0);
	AUTO_VEC VEC(struct file_lines) files = {0};
	for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
		struct source_position position = listing->positions[i];
		uint32_t id = key_table_add(&ids, &(uint64_t){(uintptr_t)position.file});
		while (id >= files.count)
			vec_add(&files)->heading =
			    (struct source_row){SOURCE_FILE, position.file, .hottest = NO_ID};
		add_to_row(listing, &files.items[id].heading, i);
		vec_push(&files.items[id].lines, (struct sort_pair){position.line, i});
	}
	vec_sort_with(&files, compare_files, listing);
	analysis->source_row_of = NEW_ARRAY(uint32_t, listing->function.instructions.count);
	bool has_text = false;
	vec_each (file, &files) {
		has_text |= list_file(listing, file);
		vec_free(&file->lines);
	}
	struct source_cache *sources = listing->inputs->sources;
	vec_each (file, &files)
		if (sources && !has_text && file->heading.file)
			source_cache_note_missing(sources, listing->function.image, file->heading.file);
}

static struct caveats find_caveats(const struct listing *listing, const struct session *session)
{
	struct caveats caveats = {0};
	bool is_sampled = false;
	for (size_t column = 0; session && column < listing->event_count; column++) {
		struct counts total = listing->totals[column];
		caveats.samples = MAX(caveats.samples, total.samples);
		const struct event *event = session_event(session, listing->events[column].event);
		caveats.is_imprecise |= total.samples && event->has_skid;
		is_sampled |= total.period != total.samples || (total.samples && event->is_presampled);
	}
	if (is_sampled) {
		caveats.margin = MIN(98 / sqrt((double)caveats.samples), 100);
		caveats.has_too_few = caveats.samples < ENOUGH_SAMPLES;
	}
	return caveats;
}

struct error *listing_analyze(struct listing *listing, uint32_t parts)
{
	struct analysis *analysis = &listing->analysis;
	static const struct {
		uint32_t part;
		void (*work_out)(struct listing *listing);
	} steps[] = {
	    {ANALYZE_CASES, analyze_cases},
	    {ANALYZE_LOOPS, analyze_loops},
	    {ANALYZE_INLINES, analyze_inlines},
	    {ANALYZE_LINES, analyze_lines},
	    {ANALYZE_CALLS, analyze_calls},
	    {ANALYZE_BRANCHES, analyze_branches},
	    {ANALYZE_EXACT, analyze_exact},
	    {ANALYZE_EXACT, analyze_trips},
	    {ANALYZE_CALLS, rank_loops},
	    {ANALYZE_CAUSES, analyze_causes},
	    {ANALYZE_CASES | ANALYZE_CALLS, analyze_case_costs},
	};
	if (parts & (ANALYZE_LOOPS | ANALYZE_CALLS | ANALYZE_EXACT | ANALYZE_CAUSES))
		parts |= ANALYZE_CASES | ANALYZE_LOOPS;
	parts &= ~analysis->parts;
	TRY(analysis_prepare(listing->inputs, parts));
	analysis->caveats = find_caveats(listing, listing->inputs->session);
	for (size_t i = 0; i < ARRAY_COUNT(steps); i++)
		if (parts & steps[i].part)
			steps[i].work_out(listing);
	analysis->parts |= parts;
	return NULL;
}

void analysis_free(struct analysis *analysis, size_t instruction_count)
{
	for (size_t i = 0; i < instruction_count; i++) {
		if (analysis->cases)
			vec_free(&analysis->cases[i].ranges);
		if (analysis->calls)
			vec_free(&analysis->calls[i].callees);
		if (analysis->branches)
			vec_free(&analysis->branches[i].targets);
		if (analysis->exact)
			vec_free(&analysis->exact[i].targets);
	}
	jump_tables_free(&analysis->tables);
	free(analysis->cases);
	loops_free(&analysis->loops);
	free(analysis->loop_costs);
	free(analysis->hottest_loops);
	vec_free(&analysis->inlines);
	free(analysis->inline_of);
	vec_free(&analysis->source);
	free(analysis->source_row_of);
	free(analysis->calls);
	free(analysis->branches);
	free(analysis->exact);
	vec_free(&analysis->findings);
}
