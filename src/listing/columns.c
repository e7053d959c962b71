#include "listing/columns.h"

#include "base/text.h"
#include "listing/words.h"

enum {
	LISTED_DESTINATIONS = 16,
	NAME_LIMIT = 3,
};

struct cell listing_figure(const struct listing *listing, const struct counts *counts, size_t event,
                           bool includes_calls)
{
	double share = listing_share(listing, counts, event, includes_calls);
	enum annotate_measure measure = listing->style->measure;
	uint64_t count = measure == SHOW_PERIOD ? counts[event].period : counts[event].samples;
	return cell_with_look(measure == SHOW_PERCENT ? cell_real(share, 2) : cell_count(count),
	                      look_of_share(share));
}

static void put_figures(struct strbuf *text, const struct listing *listing,
                        const struct counts *counts, bool includes_calls)
{
	for (size_t event = 0; event < listing->event_count; event++) {
		strbuf_putc(text, ' ');
		cell_put(listing_figure(listing, counts, event, includes_calls), 0, false, text);
		strbuf_repeat(text, '%', listing->style->measure == SHOW_PERCENT);
	}
}

static void put_destinations(struct strbuf *text, const struct listing *listing,
                             const destination_vec *all)
{
	for (size_t i = 0; i < MIN(all->count, (size_t)LISTED_DESTINATIONS); i++) {
		const struct destination *destination = &all->items[i];
		strbuf_puts(text, i ? ", " : destination->counts ? "under " : "to ");
		listing_put_destination(text, listing, destination);
		if (destination->counts)
			put_figures(text, listing, destination->counts, true);
		else
			strbuf_printf(text, " ×%" PRIu64, destination->count);
	}
	if (all->count > LISTED_DESTINATIONS)
		strbuf_printf(text, " and %zu more", all->count - LISTED_DESTINATIONS);
}

/* Samples, and the loops and inlined calls that start at an instruction. */

static const struct listing_column sample_columns[] = {{.title = "Percent"}};

static const struct counts *own_counts(const struct listing *listing, uint32_t index)
{
	return listing_counts(listing, index);
}

/* The outermost loop comes first. Returns whether this one starts at the instruction. */
static bool put_loops(struct strbuf *text, const struct listing *listing, uint32_t index,
                      uint32_t loop)
{
	const struct analysis *analysis = &listing->analysis;
	if (loop == NO_ID || analysis->loops.all.items[loop].first != index)
		return false;
	if (put_loops(text, listing, index, analysis->loops.all.items[loop].parent))
		strbuf_puts(text, "; ");
	listing_put_loop_name(text, listing, loop);
	strbuf_puts(text, listing->event_count ? ":" : "");
	put_figures(text, listing, analysis->loop_costs[loop].cost.total, false);
	listing_put_loop_findings(text, listing, loop, ", ");
	return true;
}

static void remark_on_loops(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	put_loops(text, listing, index, listing->analysis.loops.innermost[index]);
}

static void remark_on_causes(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	vec_each (finding, &listing->analysis.findings)
		for (uint32_t i = 0; i < finding->marked_count; i++)
			if (finding->marked[i] == index)
				strbuf_printf(text, "cause: %s", cause_name(finding->rule->cause));
}

static void remark_on_inlines(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	const uint32_t *inline_of = listing->analysis.inline_of;
	if (inline_of[index] == (index ? inline_of[index - 1] : 0))
		return;
	strbuf_puts(text, "in ");
	strbuf_puts_visible(text, listing->analysis.inlines.items[inline_of[index]].name);
}

/* Calls: the time under an instruction, from call stacks. */

static const struct listing_column call_columns[] = {{.name = "calls", .title = "Calls"}};

static const struct counts *call_counts(const struct listing *listing, uint32_t index)
{
	return listing->analysis.calls[index].counts;
}

static const destination_vec *callees(const struct listing *listing, uint32_t index)
{
	return &listing->analysis.calls[index].callees;
}

static void remark_on_calls(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	if (listing_instruction(listing, index)->decoded.flow != FLOW_CALL)
		put_destinations(text, listing, callees(listing, index));
}

/* Branches: rates and cycles, from branch stacks. */

enum branch_field {
	PASSES,
	EXITS,
	PREDICTED,
	MISPREDICTED,
	TAKEN_RATE,
	MISS_RATE,
	TAKEN_PERCENT,
	MISS_PERCENT,
	IPC,
	IPC_IS_IMPOSSIBLE,
	CYCLES,
	LEAST_CYCLES,
	MOST_CYCLES,
	CYCLE_RANGE,
};

static const struct listing_column branch_columns[] = {
    {PASSES, .name = "passes"},
    {EXITS, .name = "exits"},
    {PREDICTED, .name = "predicted"},
    {MISPREDICTED, .name = "mispredicted"},
    {TAKEN_RATE, NULL, "Taken%", 7, .only = IN_TEXT | IN_HTML},
    {MISS_RATE, NULL, "Miss%", 6, .only = IN_TEXT | IN_HTML},
    {TAKEN_PERCENT, NULL, "Taken", 6, .only = IN_BROWSER},
    {MISS_PERCENT, NULL, "Missed", 6, .only = IN_BROWSER},
    {IPC, "ipc", "IPC ", 6, .needs_cycles = true, .fills_gap = true},
    {IPC_IS_IMPOSSIBLE, .name = "ipc_is_impossible"},
    {CYCLES, "average_cycles", "Cycles", 6, IN_TEXT | IN_HTML | IN_PLAIN_BROWSER,
     .needs_cycles = true},
    {LEAST_CYCLES, "least_cycles", "Min", 5, IN_TEXT | IN_HTML, .needs_cycles = true},
    {MOST_CYCLES, "most_cycles", "Max", 5, IN_TEXT | IN_HTML, .needs_cycles = true},
    {CYCLE_RANGE, NULL, "Cycles(min/max)", 16, IN_RANGE_BROWSER, .needs_cycles = true},
};

static struct cell rate_cell(uint64_t part, uint64_t whole, bool has_sign)
{
	if (!whole)
		return cell_unknown(NULL);
	return (has_sign ? cell_percent : cell_real)(percent_of(part, whole), 1);
}

static struct cell count_if_known(uint64_t count)
{
	return count ? cell_count(count) : cell_unknown(NULL);
}

static struct cell branch_cell(const struct listing *listing, uint32_t index, int field,
                               struct strbuf *scratch)
{
	const struct branch_cost *cost = &listing->analysis.branches[index];
	bool is_test = is_conditional_branch(listing_instruction(listing, index));
	switch (field) {
	case PASSES:
		return cell_count(cost->passes);
	case EXITS:
		return cell_count(cost->exits);
	case PREDICTED:
		return cell_count(cost->predicted);
	case MISPREDICTED:
		return cell_count(cost->mispredicted);
	case TAKEN_RATE:
	case TAKEN_PERCENT:
		return rate_cell(cost->exits, is_test ? cost->passes : 0, field == TAKEN_PERCENT);
	case MISS_RATE:
	case MISS_PERCENT:
		return rate_cell(cost->mispredicted, cost->predicted + cost->mispredicted,
		                 field == MISS_PERCENT);
	case IPC:
		strbuf_two_decimals(scratch, cost->ipc, 0);
		strbuf_putc(scratch, cost->is_ipc_impossible ? '?' : ' ');
		return cost->ipc > 0 ? cell_reading_as(cell_real(cost->ipc, 2), scratch)
		                     : cell_unknown(NULL);
	case IPC_IS_IMPOSSIBLE:
		return cell_bool(cost->is_ipc_impossible);
	case CYCLES:
		return count_if_known(cost->average_cycles);
	case LEAST_CYCLES:
		return count_if_known(cost->least_cycles);
	case MOST_CYCLES:
		return count_if_known(cost->most_cycles);
	default:
		strbuf_printf(scratch, "%u(%u/%u)", cost->average_cycles, cost->least_cycles,
		              cost->most_cycles);
		return cell_text(cost->average_cycles ? strbuf_string(scratch) : NULL);
	}
}

static const destination_vec *branch_targets(const struct listing *listing, uint32_t index)
{
	return &listing->analysis.branches[index].targets;
}

static void remark_on_branches(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	if (!listing_shows(listing, ANALYZE_EXACT))
		put_destinations(text, listing, branch_targets(listing, index));
}

/* Exact counts, from an instruction trace. */

enum exact_field {
	RUNS,
	TAKEN,
	NOT_TAKEN,
};

static const struct listing_column exact_columns[] = {
    {RUNS, "runs", "Runs", .width = 11},
    {TAKEN, "taken", "Taken", .width = 11},
    {NOT_TAKEN, NULL, "Not taken", .width = 11},
};

static struct cell exact_cell(const struct listing *listing, uint32_t index, int field,
                              struct strbuf *scratch)
{
	const struct execution_count *ran = &listing->analysis.exact[index];
	if (field == RUNS)
		return (struct cell){CELL_COUNT, .count = ran->executions,
		                     .text = ran->executions ? NULL : "-"};
	struct cell cell = cell_count(field == TAKEN ? ran->taken : ran->executions - ran->taken);
	bool had_choice = ran->executions && is_conditional_branch(listing_instruction(listing, index));
	return had_choice ? cell : cell_reading_as(cell, scratch);
}

static const destination_vec *exact_targets(const struct listing *listing, uint32_t index)
{
	return &listing->analysis.exact[index].targets;
}

static void remark_on_exact(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	put_destinations(text, listing, exact_targets(listing, index));
}

/* Memory: sampled accesses. Text and the browser have these figures in the remark. */

enum memory_field {
	LOADS,
	STORES,
	LATENCY,
};

static const struct listing_column memory_columns[] = {
    {LOADS, "loads", "Loads", .only = IN_HTML},
    {STORES, "stores", "Stores", .only = IN_HTML},
    {LATENCY, "mean_load_cycles", "Latency", .only = IN_HTML},
};

static bool has_accesses(const struct listing *listing, uint32_t index)
{
	return listing_accesses(listing, index);
}

static struct cell memory_cell(const struct listing *listing, uint32_t index, int field,
                               struct strbuf *scratch)
{
	const struct instruction_accesses *accesses = listing_accesses(listing, index);
	if (!accesses || (field == LATENCY && !accesses->load_latency))
		return cell_unknown(NULL);
	if (field == LATENCY)
		return cell_real((double)accesses->load_latency / (double)accesses->loads, 0);
	struct cell cell = cell_count(field == LOADS ? accesses->loads : accesses->stores);
	return cell.count ? cell : cell_reading_as(cell, scratch);
}

static void put_loads(const struct instruction_accesses *instruction, struct strbuf *text)
{
	strbuf_printf(text, "%" PRIu64 " load%s", instruction->loads,
	              instruction->loads == 1 ? "" : "s");
	if (instruction->load_latency)
		strbuf_printf(text, ", %.0f cycles",
		              (double)instruction->load_latency / instruction->loads);
	struct sort_pair order[ORIGIN_COUNT];
	for (size_t origin = 0; origin < ORIGIN_COUNT; origin++)
		order[origin] = (struct sort_pair){~instruction->origins[origin], origin};
	sort_pairs(order, ORIGIN_COUNT);
	for (size_t i = 0; i < ORIGIN_COUNT && ~order[i].key; i++) {
		double percent = 100.0 * ~order[i].key / instruction->loads;
		strbuf_printf(text, "%s%s%.0f%% %s", i ? ", " : ": ", percent < 1 ? "<" : "",
		              MAX(percent, 1), origin_name(order[i].value));
	}
}

static void put_accesses(const struct instruction_accesses *instruction, struct strbuf *text)
{
	if (instruction->loads)
		put_loads(instruction, text);
	if (instruction->stores)
		strbuf_printf(text, "%s%" PRIu64 " store%s", instruction->loads ? "; " : "",
		              instruction->stores, instruction->stores == 1 ? "" : "s");
	for (size_t i = 0; i < MIN(instruction->data.count, NAME_LIMIT); i++) {
		strbuf_puts(text, i ? ", " : "; ");
		strbuf_puts_visible(text, instruction->data.items[i]);
	}
	if (instruction->data.count > NAME_LIMIT)
		strbuf_printf(text, " and %zu more", instruction->data.count - NAME_LIMIT);
}

/* "12 loads, 40 cycles: 75% L1, 25% local HITM; 3 stores; data-type: struct board +0x8 (limit)" */
static void remark_on_memory(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	const struct instruction_accesses *accesses = listing_accesses(listing, index);
	if (accesses)
		put_accesses(accesses, text);
	AUTO(strbuf_free) struct strbuf type = {0};
	if (listing_describe_operand(listing, index, &type)) {
		strbuf_puts(text, accesses ? "; data-type: " : "data-type: ");
		strbuf_add_visible(text, type.data, type.size);
	}
}

#define COLUMNS(all) .columns = (all), .column_count = ARRAY_COUNT(all)

const struct column_provider column_providers[] = {
    {ANALYZE_SAMPLES, COLUMNS(sample_columns), .counts = own_counts},
    {ANALYZE_LOOPS, .remark = remark_on_loops},
    {ANALYZE_CAUSES, .remark = remark_on_causes},
    {ANALYZE_INLINES, .remark = remark_on_inlines},
    {ANALYZE_CALLS, COLUMNS(call_columns), .counts = call_counts, .includes_calls = true,
     .destinations = callees, .remark = remark_on_calls},
    {ANALYZE_BRANCHES, COLUMNS(branch_columns), .cell = branch_cell, .group = "branches",
     .destinations = branch_targets, .remark = remark_on_branches},
    {ANALYZE_EXACT, COLUMNS(exact_columns), .cell = exact_cell, .group = "exact",
     .destinations = exact_targets, .remark = remark_on_exact},
    {ANALYZE_MEMORY, COLUMNS(memory_columns), .cell = memory_cell, .group = "accesses",
     .knows = has_accesses, .remark = remark_on_memory},
};

const size_t column_provider_count = ARRAY_COUNT(column_providers);

void listing_columns(const struct listing *listing, enum front_end front_end, uint32_t omitted,
                     listing_column_vec *columns)
{
	for (size_t id = 0; id < column_provider_count; id++) {
		const struct column_provider *provider = &column_providers[id];
		if (!listing_shows(listing, provider->part & ~omitted))
			continue;
		for (size_t i = 0; i < provider->column_count; i++) {
			struct listing_column column = provider->columns[i];
			column.provider = provider;
			if (column.title && (!column.only || column.only & front_end) &&
			    (!column.needs_cycles || listing->analysis.has_cycles))
				vec_push(columns, column);
		}
	}
	/* The samples are named after the measure that shows them. */
	columns->items->title = measure_title(listing->style->measure);
}

bool listing_put_remarks(struct strbuf *text, const struct listing *listing, uint32_t index,
                         uint32_t parts, const char *lead)
{
	size_t start = text->size;
	for (size_t id = 0; listing_shows(listing, parts) && id < column_provider_count; id++) {
		const struct column_provider *provider = &column_providers[id];
		if (!provider->remark || !listing_shows(listing, provider->part & parts))
			continue;
		size_t before = text->size;
		provider->remark(text, listing, index);
		if (text->size > before)
			strbuf_insert(text, before, before == start ? lead : "; ");
	}
	return text->size > start;
}
