#include "view/explanation.h"

#include "base/text.h"
#include "view/explanation_parts.h"

#include <math.h>

enum {
	ENOUGH_SAMPLES = 100, /* a share is then good to ten points */
};

void add_counts(const struct explainer *explainer, struct counts *sum, const struct counts *more)
{
	for (size_t column = 0; column < explainer->annotation->column_count; column++)
		counts_add(&sum[column], more[column]);
}

int compare_heat(const struct annotation *annotation, const struct counts *a,
                 const struct counts *b)
{
	for (size_t column = 0; column < annotation->column_count; column++)
		if (a[column].period != b[column].period)
			return COMPARE(b[column].period, a[column].period);
	return 0;
}

void note_heat(const struct annotation *annotation, uint32_t *hottest, uint32_t instruction)
{
	int order = *hottest == NO_ID
	                ? -1
	                : compare_heat(annotation, annotation_counts(annotation, instruction),
	                               annotation_counts(annotation, *hottest));
	if (order < 0 || (!order && instruction < *hottest))
		*hottest = instruction;
}

struct cost new_cost(const struct explainer *explainer)
{
	return (struct cost){new_counts(explainer), new_counts(explainer), NO_ID};
}

void cost_add_instruction(const struct explainer *explainer, struct cost *cost, uint32_t index)
{
	add_counts(explainer, cost->self, annotation_counts(explainer->annotation, index));
	add_counts(explainer, cost->total, annotation_counts(explainer->annotation, index));
	note_heat(explainer->annotation, &cost->hottest, index);
}

void cost_add_nested(const struct explainer *explainer, struct cost *cost,
                     const struct cost *nested)
{
	add_counts(explainer, cost->total, nested->total);
	note_heat(explainer->annotation, &cost->hottest, nested->hottest);
}

static void label_cases(struct explanation *explanation, const struct jump_table *table,
                        uint32_t jump)
{
	for (size_t entry = 0; entry < table->targets.count; entry++) {
		uint32_t target = table->targets.items[entry];
		int64_t value = table->first_value + (int64_t)entry;
		if (target == NO_ID || target == table->default_case)
			continue;
		struct case_labels *labels = &explanation->cases[target];
		if (entry && table->targets.items[entry - 1] == target)
			vec_last(&labels->ranges)->last = value;
		else
			vec_push(&labels->ranges, (struct case_range){value, value, jump, false});
	}
	if (table->default_case != NO_ID)
		vec_push(&explanation->cases[table->default_case].ranges,
		         (struct case_range){.jump = jump, .is_default = true});
}

static void explain_cases(const struct explainer *explainer)
{
	struct explanation *explanation = explainer->explanation;
	jump_tables_find(&explanation->tables, explainer->function);
	explanation->cases = NEW_ARRAY(struct case_labels, explanation->instruction_count);
	AUTO_FREE bool *is_labelled = NEW_ARRAY(bool, explanation->tables.all.count);
	for (uint32_t i = 0; i < explanation->instruction_count; i++) {
		uint32_t table = explanation->tables.of_jump[i];
		if (table != NO_ID && !is_labelled[table]) {
			label_cases(explanation, &explanation->tables.all.items[table], i);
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
	const struct explainer *explainer = context;
	const struct loop_cost *costs = explainer->explanation->loop_costs;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	int order = compare_heat(explainer->annotation, own_cost(&costs[a]), own_cost(&costs[b]));
	return order ? order : COMPARE(a, b);
}

static void rank_loops(const struct explainer *explainer)
{
	qsort_r(explainer->explanation->hottest_loops, explainer->explanation->loops.all.count,
	        sizeof(uint32_t), compare_loops, (void *)explainer);
}

/* The test that repeats a loop is at its `for` or `while`, where its head may be anywhere. */
static void place_loops(const struct explainer *explainer)
{
	const struct loops *loops = &explainer->explanation->loops;
	const struct instruction *instructions = explainer->function->instructions.items;
	AUTO_FREE uint32_t *places = NEW_ARRAY(uint32_t, loops->all.count);
	AUTO_FREE uint8_t *ranks = NEW_ARRAY(uint8_t, loops->all.count);
	for (uint32_t i = 0; i < explainer->function->instructions.count; i++) {
		uint32_t id = loops->innermost[i], target = instructions[i].jump_index;
		if (id == NO_ID || target == NO_ID)
			continue;
		uint32_t head = loops->all.items[id].head;
		bool is_test = instructions[i].decoded.conditional;
		bool repeats = target == head || (is_test && i + 1 == head);
		bool leaves = !loop_holds(loops, id, target) ||
		              (is_test && i + 1 < explainer->function->instructions.count &&
		               !loop_holds(loops, id, i + 1));
		uint8_t rank = 2 * leaves + repeats;
		if (rank > ranks[id]) {
			ranks[id] = rank;
			places[id] = i;
		}
	}
	for (uint32_t id = 0; id < loops->all.count; id++)
		explainer->explanation->loop_costs[id].position =
		    image_line_at(explainer->function->image,
		                  instructions[ranks[id] ? places[id] : loops->all.items[id].head].address);
}

static void explain_loops(const struct explainer *explainer)
{
	struct explanation *explanation = explainer->explanation;
	struct loops *loops = &explanation->loops;
	loops_find(loops, explainer->function, &explanation->tables);
	uint32_t count = loops->all.count;
	struct loop_cost *costs = explanation->loop_costs = NEW_ARRAY(struct loop_cost, count);
	explanation->hottest_loops = NEW_ARRAY(uint32_t, count);
	for (uint32_t id = 0; id < count; id++) {
		costs[id].cost = new_cost(explainer);
		explanation->hottest_loops[id] = id;
	}
	for (uint32_t i = 0; i < explanation->instruction_count; i++)
		if (loops->innermost[i] != NO_ID)
			cost_add_instruction(explainer, &costs[loops->innermost[i]].cost, i);
	for (uint32_t id = count; id--;)
		if (loops->all.items[id].parent != NO_ID)
			cost_add_nested(explainer, &costs[loops->all.items[id].parent].cost, &costs[id].cost);
	rank_loops(explainer);
	place_loops(explainer);
}

static struct caveats find_caveats(const struct annotation *annotation,
                                   const struct session *session)
{
	struct caveats caveats = {0};
	bool is_sampled = false;
	for (size_t column = 0; session && column < annotation->column_count; column++) {
		struct counts total = annotation->totals[column];
		caveats.samples = MAX(caveats.samples, total.samples);
		const struct event *event = session_event(session, annotation->columns[column].event);
		caveats.is_imprecise |= total.samples && event->has_skid;
		is_sampled |= total.period != total.samples || (total.samples && event->is_presampled);
	}
	if (is_sampled) {
		caveats.margin = MIN(98 / sqrt((double)caveats.samples), 100);
		caveats.has_too_few = caveats.samples < ENOUGH_SAMPLES;
	}
	return caveats;
}

uint32_t explanation_parts_available(const struct evidence *evidence)
{
	return EXPLAIN_CASES | EXPLAIN_LOOPS | EXPLAIN_INLINES | EXPLAIN_LINES |
	       (evidence_has_stacks(evidence) ? EXPLAIN_CALLS : 0) |
	       (evidence_has_branches(evidence) ? EXPLAIN_BRANCHES : 0) |
	       (evidence_has_trace(evidence) ? EXPLAIN_EXACT : 0);
}

struct error *explanation_prepare(struct evidence *evidence, uint32_t parts)
{
	if (parts & EXPLAIN_CALLS)
		TRY(evidence_load_stacks(evidence));
	if (parts & EXPLAIN_BRANCHES)
		TRY(evidence_load_branches(evidence));
	return parts & EXPLAIN_EXACT ? evidence_load_trace(evidence) : NULL;
}

struct error *explain(struct explanation *explanation, struct annotation *annotation,
                      struct evidence *evidence, uint32_t parts)
{
	static const struct {
		uint32_t part;
		void (*work_out)(const struct explainer *explainer);
	} steps[] = {
	    {EXPLAIN_CASES, explain_cases},     {EXPLAIN_LOOPS, explain_loops},
	    {EXPLAIN_INLINES, explain_inlines}, {EXPLAIN_LINES, explain_lines},
	    {EXPLAIN_CALLS, explain_calls},     {EXPLAIN_BRANCHES, explain_branches},
	    {EXPLAIN_EXACT, explain_exact},     {EXPLAIN_EXACT, explain_trips},
	    {EXPLAIN_CALLS, rank_loops},
	};
	if (parts & (EXPLAIN_LOOPS | EXPLAIN_CALLS | EXPLAIN_EXACT))
		parts |= EXPLAIN_CASES | EXPLAIN_LOOPS;
	parts &= ~explanation->parts;
	TRY(explanation_prepare(evidence, parts));
	explanation->instruction_count = annotation->function.instructions.count;
	explanation->caveats = find_caveats(annotation, evidence->session);
	struct explainer explainer = {explanation, annotation, &annotation->function, evidence};
	for (size_t i = 0; i < ARRAY_COUNT(steps); i++)
		if (parts & steps[i].part)
			steps[i].work_out(&explainer);
	explanation->parts |= parts;
	return NULL;
}

void explanation_free(struct explanation *explanation)
{
	for (size_t i = 0; i < explanation->instruction_count; i++) {
		if (explanation->cases)
			vec_free(&explanation->cases[i].ranges);
		if (explanation->calls)
			vec_free(&explanation->calls[i].callees);
		if (explanation->branches)
			vec_free(&explanation->branches[i].targets);
		if (explanation->exact)
			vec_free(&explanation->exact[i].targets);
	}
	jump_tables_free(&explanation->tables);
	free(explanation->cases);
	loops_free(&explanation->loops);
	free(explanation->loop_costs);
	free(explanation->hottest_loops);
	vec_free(&explanation->inlines);
	free(explanation->inline_of);
	vec_free(&explanation->source);
	free(explanation->source_row_of);
	free(explanation->calls);
	free(explanation->branches);
	free(explanation->exact);
	arena_free(&explanation->arena);
	*explanation = (struct explanation){0};
}

double explanation_call_percent(const struct explanation *explanation,
                                const struct annotation *annotation, size_t column,
                                struct counts counts, enum percent_type type)
{
	struct annotation with_calls = {.columns = annotation->columns,
	                                .totals = explanation->with_calls};
	return annotation_percent(&with_calls, column, counts, type);
}
