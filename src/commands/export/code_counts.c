#include "commands/export/code_counts.h"

#include "base/parallel.h"
#include "code/flow_graph.h"
#include "image/search/files.h"
#include "query/blocks.h"

enum {
	/* One sample in a block of up to this many instructions still counts as a run. */
	RUNS_PER_SAMPLE = 64
};

struct builder {
	struct code_counts *counts;
	const struct profile *profile;
	uint32_t event;
	struct key_table branches;  /* source, target: place in counts->branches */
	uint32_t **straight_starts; /* by function, with branch stacks */
};

struct query code_counts_query(struct code_counts *counts, const struct session *session,
                               uint32_t event)
{
	const uint64_t branch = BIT(DIM_LOCATION) | BIT(DIM_BRANCH_TO) | BIT(DIM_BRANCH_FLAGS);
	if (session_has_instruction_trace(session) &&
	    (event == NO_ID || session_event(session, event)->synthesized)) {
		counts->source = COUNTS_FROM_TRACE;
		return (struct query){.dimensions = branch, .unit = UNIT_EXACT};
	}
	for (uint32_t id = 0; id < session_event_count(session); id++) {
		if ((event == NO_ID || event == id) && event_has_ranges(session_event(session, id))) {
			counts->source = COUNTS_FROM_BRANCHES;
			return (struct query){.dimensions =
			                          branch | BIT(DIM_BRANCH_FROM) | BIT(DIM_BLOCK_START),
			                      .unit = UNIT_BRANCH};
		}
	}
	bool has_stacks = stack_sources_present(&session->recording) & STACK_CALL_SOURCES;
	counts->source = COUNTS_FROM_SAMPLES;
	return (struct query){.dimensions = BIT(DIM_LOCATION) | (has_stacks ? BIT(DIM_STACK) : 0)};
}

struct counted_function *code_counts_find(const struct code_counts *counts,
                                          const struct symbol *symbol)
{
	uint32_t id = key_table_find(&counts->index, &(uint64_t){(uintptr_t)symbol});
	return id == NO_ID ? NULL : &counts->functions.items[id];
}

static void decode_function(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct builder *builder = context;
	struct counted_function *function = &builder->counts->functions.items[index];
	function_decode(&function->code);
	function->counts = NEW_ARRAY(struct instruction_counts, function->code.instructions.count);
	AUTO(jump_tables_free) struct jump_tables tables = {0};
	AUTO(flow_graph_free) struct flow_graph graph = {0};
	jump_tables_find(&tables, &function->code);
	flow_graph_build(&graph, &function->code, &tables);
	vec_each (block, &graph.nodes)
		if (block->count)
			function->counts[block->first].starts_block = true;
	if (builder->straight_starts)
		builder->straight_starts[index] = find_straight_starts(&function->code);
}

/* Lists and decodes the named functions that the profile has locations in. */
static struct error *list_functions(struct builder *builder)
{
	struct code_counts *counts = builder->counts;
	struct image *image = counts->binary.image;
	AUTO_VEC VEC(struct sort_pair) symbols = {0};
	vec_each (location, &builder->profile->locations) {
		const struct symbol *symbol = location->symbol;
		if (symbol && symbol->origin == SYMBOL_NAMED && symbol->end > symbol->start)
			vec_push(&symbols, (struct sort_pair){symbol->start, (uintptr_t)symbol});
	}
	sort_pairs(symbols.items, symbols.count);
	vec_each (pair, &symbols)
		if (key_table_add(&counts->index, &pair->value) == counts->functions.count)
			TRY(function_locate(&vec_add(&counts->functions)->code, image,
			                    (const struct symbol *)(uintptr_t)pair->value));
	if (counts->source == COUNTS_FROM_BRANCHES)
		builder->straight_starts = NEW_ARRAY(uint32_t *, counts->functions.count);
	parallel_each(image_runtime(image)->threads, counts->functions.count, decode_function, builder);
	return NULL;
}

/* An instruction of a counted function. */
struct place {
	struct counted_function *function; /* NULL if there is none */
	uint32_t index;
};

static struct place place_at(const struct code_counts *counts, const struct symbol *symbol,
                             uint64_t address)
{
	struct counted_function *function = code_counts_find(counts, symbol);
	uint32_t index = function ? function_index_at(&function->code, address) : NO_ID;
	return (struct place){index == NO_ID ? NULL : function, index};
}

static struct place place_of(const struct builder *builder, const struct location *location)
{
	return place_at(builder->counts, location->symbol, location->address);
}

static const struct instruction *instruction_at(struct place place)
{
	return &place.function->code.instructions.items[place.index];
}

static bool is_behind_call(struct place place)
{
	return place.function && place.index && flow_is_call(instruction_at(place)[-1].decoded.flow);
}

static void add_branch(struct builder *builder, struct counted_branch branch)
{
	struct code_counts *counts = builder->counts;
	if (!branch.from_symbol && !branch.to_symbol)
		return;
	branch.from = branch.from_symbol ? branch.from : 0;
	branch.to = branch.to_symbol ? branch.to : 0;
	uint32_t id = key_table_add_pair(&builder->branches, branch.from, branch.to);
	if (id == counts->branches.count) {
		vec_push(&counts->branches, branch);
	} else {
		counts->branches.items[id].count += branch.count;
		counts->branches.items[id].mispredictions += branch.mispredictions;
	}
}

static void add_taken(struct builder *builder, const struct location *from,
                      const struct location *to, uint64_t count, bool is_mispredicted)
{
	struct place source = place_of(builder, from), target = place_of(builder, to);
	enum flow flow = source.function ? instruction_at(source)->decoded.flow : FLOW_JUMP;
	/* An interrupt or a system call is no branch of the program. */
	if (!flow_is_jump(flow) && !flow_is_call(flow) && flow != FLOW_RETURN)
		return;
	/* Code outside the binary is not decoded, but only a return comes back behind a call. */
	bool is_return = source.function ? flow == FLOW_RETURN : is_behind_call(target);
	add_branch(builder,
	           (struct counted_branch){from->address, to->address, from->symbol, to->symbol, count,
	                                   is_mispredicted ? count : 0, is_return});
}

/* A range that could not have run straight on comes from a stack that lost an entry. */
static void count_range(struct builder *builder, size_t bucket, uint64_t count)
{
	const struct profile *profile = builder->profile;
	const struct location *from = bucket_location(profile, bucket, DIM_BRANCH_FROM);
	add_taken(builder, from, bucket_location(profile, bucket, DIM_BRANCH_TO), count,
	          bucket_get(profile, bucket, DIM_BRANCH_FLAGS) & BRANCH_FLAG_MISPREDICTED);
	struct place first = place_of(builder, bucket_location(profile, bucket, DIM_BLOCK_START));
	struct place last = place_of(builder, from);
	if (!last.function || first.function != last.function || first.index > last.index ||
	    first.index <
	        builder->straight_starts[last.function - builder->counts->functions.items][last.index])
		return;
	struct instruction_counts *counts = last.function->counts;
	for (uint32_t i = first.index; i <= last.index; i++) {
		counts[i].runs += count;
		counts[i].falls += i < last.index ? count : 0;
	}
}

static void count_traced(struct builder *builder, size_t bucket, uint64_t count)
{
	const struct profile *profile = builder->profile;
	const struct location *own = bucket_location(profile, bucket, DIM_LOCATION);
	struct place place = place_of(builder, own);
	if (bucket_get(profile, bucket, DIM_BRANCH_FLAGS) & BIT(BRANCH_TAKEN))
		add_taken(builder, own, bucket_location(profile, bucket, DIM_BRANCH_TO), count, false);
	else if (place.function)
		place.function->counts[place.index].runs += count;
}

/* What a trace did not take fell through. A call counts as falling through when it returns. */
static void find_falls(struct code_counts *counts)
{
	if (counts->source == COUNTS_FROM_TRACE)
		vec_each (function, &counts->functions)
			for (size_t i = 0; i < function->code.instructions.count; i++)
				if (decoded_falls_through(&function->code.instructions.items[i].decoded))
					function->counts[i].falls = function->counts[i].runs;
	vec_each (branch, &counts->branches) {
		struct place from = place_at(counts, branch->from_symbol, branch->from);
		struct place to = place_at(counts, branch->to_symbol, branch->to);
		if (counts->source == COUNTS_FROM_TRACE && from.function &&
		    flow_is_jump(instruction_at(from)->decoded.flow)) {
			uint64_t *falls = &from.function->counts[from.index].falls;
			*falls -= MIN(*falls, branch->count);
		} else if (counts->source == COUNTS_FROM_BRANCHES && branch->is_return &&
		           is_behind_call(to)) {
			to.function->counts[to.index - 1].falls += branch->count;
		}
	}
}

/* Only stacks tell where an indirect call goes. Its branches count samples until they are scaled.
 */
static void count_sample(struct builder *builder, size_t bucket, uint64_t count)
{
	const struct profile *profile = builder->profile;
	struct place place = place_of(builder, bucket_location(profile, bucket, DIM_LOCATION));
	if (place.function)
		place.function->counts[place.index].samples += count;
	if (!(profile->dimensions & BIT(DIM_STACK)))
		return;
	struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
	for (size_t i = 1; i < stack.count; i++) {
		const struct location *caller = &profile->locations.items[stack.ids[i]];
		const struct symbol *callee = profile->locations.items[stack.ids[i - 1]].symbol;
		struct place call = place_at(builder->counts, caller->symbol,
		                             caller->address - !!(caller->flags & FRAME_RETURN_ADDRESS));
		if (call.function && instruction_at(call)->decoded.flow == FLOW_INDIRECT_CALL)
			add_branch(builder, (struct counted_branch){instruction_at(call)->address,
			                                            callee ? callee->start : 0, caller->symbol,
			                                            callee, .count = count});
	}
}

/* All instructions of a block run equally often, wherever in it the samples fell. */
static void spread_samples(struct counted_function *function)
{
	struct instruction_counts *counts = function->counts;
	size_t count = function->code.instructions.count;
	for (size_t first = 0, end = 0; first < count; first = end) {
		uint64_t samples = 0;
		do
			samples += counts[end++].samples;
		while (end < count && !counts[end].starts_block);
		uint64_t runs = (samples * RUNS_PER_SAMPLE + end - first - 1) / (end - first);
		for (size_t i = first; i < end; i++)
			counts[i].runs = runs;
	}
}

/* A call is made as often as its block runs. The targets of an indirect one share that count. */
static void estimate_calls(struct builder *builder)
{
	struct code_counts *counts = builder->counts;
	AUTO(key_table_free) struct key_table sums = KEY_TABLE(1, 1);
	vec_each (branch, &counts->branches)
		*key_table_at(&sums, &branch->from) += branch->count;
	vec_each (branch, &counts->branches) {
		struct place call = place_at(counts, branch->from_symbol, branch->from);
		double share = (double)branch->count / (double)*key_table_at(&sums, &branch->from);
		branch->count = (uint64_t)(share * (double)call.function->counts[call.index].runs);
	}
	vec_each (function, &counts->functions) {
		vec_each (call, &function->code.instructions) {
			uint64_t runs = function->counts[call - function->code.instructions.items].runs;
			const struct decoded *decoded = &call->decoded;
			if (runs && decoded->reference == REFERENCE_BRANCH && !decoded->conditional &&
			    (decoded->flow == FLOW_CALL || call->jump_index == NO_ID))
				add_branch(builder, (struct counted_branch){
				                        call->address, decoded->target, function->code.symbol,
				                        image_symbol_at(counts->binary.image, decoded->target),
				                        .count = runs});
		}
	}
}

static int compare_branches(const void *left, const void *right)
{
	const struct counted_branch *a = left, *b = right;
	return COMPARE(a->from, b->from) ?: COMPARE(a->to, b->to);
}

static void count_buckets(struct builder *builder)
{
	struct code_counts *counts = builder->counts;
	const struct profile *profile = builder->profile;
	void (*count)(struct builder *, size_t, uint64_t) =
	    counts->source == COUNTS_FROM_SAMPLES    ? count_sample
	    : counts->source == COUNTS_FROM_BRANCHES ? count_range
	                                             : count_traced;
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++)
		if (bucket_get(profile, bucket, DIM_EVENT) == builder->event)
			count(builder, bucket, bucket_counts(profile, bucket).samples);
	if (counts->source == COUNTS_FROM_SAMPLES) {
		vec_each (function, &counts->functions)
			spread_samples(function);
		estimate_calls(builder);
	} else {
		find_falls(counts);
	}
	vec_sort(&counts->branches, compare_branches);
}

static struct error *weigh_functions(struct code_counts *counts)
{
	uint64_t total = 0;
	vec_each (function, &counts->functions) {
		for (size_t i = 0; i < function->code.instructions.count; i++)
			function->weight += counts->source == COUNTS_FROM_SAMPLES ? function->counts[i].samples
			                                                          : function->counts[i].runs;
		total += function->weight;
	}
	return total
	           ? NULL
	           : error_new("%s has no symbols for the code that ran; give --binary the file as it "
	                       "was before it was stripped",
	                       image_long_name(counts->binary.image));
}

static void builder_free(struct builder *builder)
{
	for (size_t i = 0; builder->straight_starts && i < builder->counts->functions.count; i++)
		free(builder->straight_starts[i]);
	free(builder->straight_starts);
	key_table_free(&builder->branches);
}

struct error *code_counts_build(struct code_counts *counts, struct profile *profile, uint32_t event,
                                const char *binary)
{
	counts->index = KEY_TABLE(1, 0);
	AUTO(builder_free) struct builder builder = {counts, profile, event, KEY_TABLE(2, 0), NULL};
	TRY(binary_choose(&counts->binary, profile, event, binary));
	TRY(list_functions(&builder));
	count_buckets(&builder);
	return weigh_functions(counts);
}

void code_counts_free(struct code_counts *counts)
{
	vec_each (function, &counts->functions) {
		function_free(&function->code);
		free(function->counts);
	}
	vec_free(&counts->functions);
	vec_free(&counts->branches);
	key_table_free(&counts->index);
	chosen_binary_free(&counts->binary);
}
