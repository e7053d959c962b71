/* The parts that say where control went: from call stacks, branch stacks and traces. */
#include "listing/analysis_parts.h"

#include "base/parallel.h"
#include "code/flow_graph.h"

/* Finds each instruction's entry for a destination in constant time. */
struct destination_index {
	const struct function *function;
	struct key_table entries; /* instruction, what tells destinations apart: entry + 1, a stamp */
};

#define DESTINATION_INDEX(function) {function, KEY_TABLE(3, 2)}

static void destination_index_free(struct destination_index *index)
{
	key_table_free(&index->entries);
}

static uint64_t *find_destination(struct destination_index *index, uint32_t from,
                                  destination_vec *list, struct destination destination)
{
	uint64_t key[] = {(uint64_t)from << 32 | destination.instruction, (uintptr_t)destination.image,
	                  (uintptr_t)destination.symbol};
	uint64_t *values = key_table_at(&index->entries, key);
	if (!values[0]) {
		vec_push(list, destination);
		values[0] = list->count;
	}
	return values;
}

static void count_target(struct destination_index *index, uint32_t from, destination_vec *list,
                         struct destination destination, uint64_t address)
{
	const struct function *function = index->function;
	enum flow flow = function->instructions.items[from].decoded.flow;
	if (flow != FLOW_INDIRECT_JUMP && flow != FLOW_INDIRECT_CALL)
		return;
	uint64_t count = destination.count;
	bool stays = flow == FLOW_INDIRECT_JUMP && destination.image == function->image;
	destination.instruction = stays ? function_index_at(function, address) : NO_ID;
	destination.count = 0;
	uint64_t entry = *find_destination(index, from, list, destination) - 1;
	list->items[entry].count += count;
}

static int compare_destinations(const void *left, const void *right, void *listing)
{
	const struct destination *a = left, *b = right;
	int order = a->counts ? compare_heat(listing, a->counts, b->counts) : 0;
	if (!order)
		order = COMPARE(b->count, a->count);
	if (!order)
		order = COMPARE(a->instruction, b->instruction);
	if (!order)
		order = strcmp(a->symbol ? a->symbol->name : "", b->symbol ? b->symbol->name : "");
	if (!order)
		order = strcmp(a->image ? image_long_name(a->image) : "",
		               b->image ? image_long_name(b->image) : "");
	return order;
}

enum {
	BUCKET_BATCH = 4096,
	PREFETCH_DISTANCE = 8,
	FRAMES_PER_CACHE_LINE = 16,
};

/* A frame of the function. One that repeats in a stack may be left out. */
struct call_step {
	uint32_t instruction;
	uint32_t callee; /* the location of the frame under it; NO_ID for the sample's own */
};

/*
 * A finder reduces stacks to patterns: how they pass through one function. Most of a stack lies
 * elsewhere, so few patterns are left of many stacks.
 */
struct finder {
	const struct listing *listing;
	const struct analysis_inputs *inputs;
	uint32_t warm, cold;      /* the function's parts in location_functions, if there is that */
	const bool *is_inside;    /* by location, otherwise */
	uint32_t *instruction_of; /* by location: 0 until it is known, then the index plus 2 */
	struct last_step {
		uint32_t bucket_plus_one, callee;
	} *last_steps;               /* by instruction */
	VEC(struct call_step) steps; /* of the bucket in hand; the first holds its column instead */
	struct interner patterns;
	VEC(struct counts) counts; /* by pattern */
	char gap[64];              /* keeps each worker's fields on cache lines of its own */
};

static bool frame_is_inside(const struct function *function, const struct location *frame)
{
	return frame->symbol && (frame->symbol == function->symbol || frame->symbol == function->cold);
}

static uint32_t frame_instruction(const struct function *function, const struct location *frame)
{
	if (!frame_is_inside(function, frame))
		return NO_ID;
	return function_index_at(function, frame->address - !!(frame->flags & FRAME_RETURN_ADDRESS));
}

/* The first frame from `at` on that is in the function, or the stack's end. */
static size_t next_inside(const struct finder *finder, struct location_list stack, size_t at)
{
	const uint32_t *functions = finder->inputs->location_functions;
	if (finder->is_inside)
		while (at < stack.count && !finder->is_inside[stack.ids[at]])
			at++;
	else
		while (at < stack.count && functions[stack.ids[at]] != finder->warm &&
		       functions[stack.ids[at]] != finder->cold)
			at++;
	return at;
}

static void list_steps(struct finder *finder, uint32_t bucket)
{
	const struct profile *profile = &finder->inputs->stack_profile;
	struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
	uint32_t *instruction_of = finder->instruction_of;
	for (size_t frame = 0; (frame = next_inside(finder, stack, frame)) < stack.count; frame++) {
		uint32_t *known = &instruction_of[stack.ids[frame]];
		if (!*known)
			*known = frame_instruction(&finder->listing->function,
			                           &profile->locations.items[stack.ids[frame]]) +
			         2;
		struct call_step step = {*known - 2, frame ? stack.ids[frame - 1] : NO_ID};
		if (step.instruction == NO_ID)
			continue;
		struct last_step *last = &finder->last_steps[step.instruction];
		if (last->bucket_plus_one != bucket + 1 || last->callee != step.callee)
			vec_push(&finder->steps, step);
		*last = (struct last_step){bucket + 1, step.callee};
	}
}

/* Returns false if the bucket is not of the listing. */
static bool find_steps(struct finder *finder, uint32_t bucket)
{
	const struct profile *profile = &finder->inputs->stack_profile;
	const struct listing *listing = finder->listing;
	uint32_t event = bucket_get(profile, bucket, DIM_EVENT), column = 0;
	while (column < listing->event_count && listing->events[column].event != event)
		column++;
	if (column == listing->event_count)
		return false;
	if (!finder->instruction_of) {
		finder->instruction_of = NEW_ARRAY(uint32_t, profile->locations.count);
		finder->last_steps = NEW_ARRAY(struct last_step, listing->function.instructions.count);
	}
	finder->steps.count = 0;
	vec_push(&finder->steps, (struct call_step){column, 0});
	list_steps(finder, bucket);
	return finder->steps.count > 1;
}

static void add_bucket(struct finder *finder, uint32_t bucket)
{
	const struct profile *profile = &finder->inputs->stack_profile;
	if (!find_steps(finder, bucket))
		return;
	uint32_t id = interner_add(&finder->patterns, finder->steps.items,
	                           finder->steps.count * sizeof(struct call_step));
	vec_resize(&finder->counts, finder->patterns.entries.count);
	counts_add(&finder->counts.items[id], bucket_counts(profile, bucket));
}

/* Unless this is inlined early, gcc takes it to have no effect. */
static inline __attribute__((always_inline)) void prefetch_frames(const struct profile *profile,
                                                                  size_t bucket)
{
	struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
	for (size_t at = 0; at < stack.count; at += FRAMES_PER_CACHE_LINE)
		__builtin_prefetch(stack.ids + at);
	__builtin_prefetch(stack.ids + stack.count - !!stack.count);
}

static void add_lent_batch(void *finders, unsigned worker, size_t batch)
{
	struct finder *finder = (struct finder *)finders + worker;
	const struct profile *profile = &finder->inputs->stack_profile;
	const bool *hidden = finder->inputs->hidden_buckets;
	size_t end = MIN((batch + 1) * BUCKET_BATCH, profile->bucket_count);
	for (size_t bucket = batch * BUCKET_BATCH; bucket < end; bucket++) {
		if (bucket + PREFETCH_DISTANCE < end)
			prefetch_frames(profile, bucket + PREFETCH_DISTANCE);
		if (!hidden || !hidden[bucket])
			add_bucket(finder, bucket);
	}
}

/* Returns NO_ID if no stack holds the function. */
static uint32_t stack_function(const struct analysis_inputs *inputs, const struct symbol *symbol)
{
	return symbol ? key_table_find(&inputs->stack_functions, &(uint64_t){(uintptr_t)symbol})
	              : NO_ID;
}

static const u32_vec *buckets_with(const struct analysis_inputs *inputs, uint32_t function)
{
	return function == NO_ID ? NULL : &inputs->stack_buckets.items[function];
}

struct call_counter {
	struct listing *listing;
	struct destination_index callees;
	/* The last pattern, plus one, that was counted for each: recursion must not count it again. */
	uint32_t *instruction_stamps, *loop_stamps;
	uint32_t stamp;
	size_t column;
	struct counts counts;
};

static void count_call(struct call_counter *counter, uint32_t index, const struct location *callee)
{
	struct call_cost *call = &counter->listing->analysis.calls[index];
	counter->listing->analysis.has_calls = true;
	if (!call->counts)
		call->counts = new_counts(counter->listing);
	if (counter->instruction_stamps[index] != counter->stamp)
		counts_add(&call->counts[counter->column], counter->counts);
	counter->instruction_stamps[index] = counter->stamp;

	uint64_t *values = find_destination(&counter->callees, index, &call->callees,
	                                    (struct destination){.image = callee->image,
	                                                         .symbol = callee->symbol,
	                                                         .instruction = NO_ID});
	struct destination *destination = &call->callees.items[values[0] - 1];
	if (!destination->counts)
		destination->counts = new_counts(counter->listing);
	if (values[1] != counter->stamp) {
		counts_add(&destination->counts[counter->column], counter->counts);
		destination->count += counter->counts.samples;
	}
	values[1] = counter->stamp;
}

static void count_loops(struct call_counter *counter, uint32_t index)
{
	const struct analysis *analysis = &counter->listing->analysis;
	for (uint32_t loop = analysis->loops.innermost[index];
	     loop != NO_ID && counter->loop_stamps[loop] != counter->stamp;
	     loop = analysis->loops.all.items[loop].parent) {
		counter->loop_stamps[loop] = counter->stamp;
		struct loop_cost *cost = &analysis->loop_costs[loop];
		counts_add(&cost->with_calls[counter->column], counter->counts);
		if (loop == analysis->loops.innermost[index])
			counts_add(&cost->own_with_calls[counter->column], counter->counts);
	}
}

static void count_pattern(struct call_counter *counter, const struct call_step *steps, size_t count,
                          struct counts counts)
{
	const struct location *locations = counter->listing->inputs->stack_profile.locations.items;
	counter->stamp++;
	counter->column = steps->instruction;
	counter->counts = counts;
	counts_add(&counter->listing->analysis.with_calls[counter->column], counts);
	for (size_t i = 1; i < count; i++) {
		count_loops(counter, steps[i].instruction);
		if (steps[i].callee != NO_ID)
			count_call(counter, steps[i].instruction, &locations[steps[i].callee]);
	}
}

/* A function's buckets lie far apart, and each leads to its stack by way of two more places. */
static inline __attribute__((always_inline)) void
prefetch_stacks(const struct profile *profile, const uint32_t *buckets, size_t left)
{
	const size_t step = PREFETCH_DISTANCE;
	if (left <= 3 * step)
		return;
	const uint64_t *row = profile->buckets + (size_t)buckets[3 * step] * profile->bucket_words;
	__builtin_prefetch(row);
	__builtin_prefetch(row + profile->bucket_words - 1);
	__builtin_prefetch(&profile->stacks.items[bucket_get(profile, buckets[2 * step], DIM_STACK)]);
	prefetch_frames(profile, buckets[step]);
}

/* Leaves out those that are among `counted`, which may be NULL. */
static void count_buckets(struct call_counter *counter, struct finder *finder,
                          const u32_vec *buckets, const u32_vec *counted)
{
	const struct profile *profile = &finder->inputs->stack_profile;
	for (size_t i = 0; buckets && i < buckets->count; i++) {
		const uint32_t *bucket = &buckets->items[i];
		prefetch_stacks(profile, bucket, buckets->count - i);
		if (counted && counted->count &&
		    bsearch(bucket, counted->items, counted->count, sizeof *bucket, compare_u32))
			continue;
		if (find_steps(finder, *bucket))
			count_pattern(counter, finder->steps.items, finder->steps.count,
			              bucket_counts(profile, *bucket));
	}
}

/* Counts what the finder has found, and frees it. */
static void count_patterns(struct call_counter *counter, struct finder *finder)
{
	for (size_t id = 0; id < finder->counts.count; id++) {
		struct bytes pattern = finder->patterns.entries.items[id];
		count_pattern(counter, (const struct call_step *)pattern.data,
		              pattern.size / sizeof(struct call_step), finder->counts.items[id]);
	}
	interner_free(&finder->patterns);
	free(finder->instruction_of);
	free(finder->last_steps);
	vec_free(&finder->steps);
	vec_free(&finder->counts);
}

/* Lent stacks have no index, so all threads go through all of them. */
static void count_stacks(struct call_counter *counter)
{
	const struct analysis_inputs *inputs = counter->listing->inputs;
	unsigned threads = inputs->lent_stacks ? inputs->session->runtime->threads : 1;
	AUTO_FREE struct finder *finders = NEW_ARRAY(struct finder, threads);
	for (unsigned worker = 0; worker < threads; worker++)
		finders[worker] = (struct finder){.listing = counter->listing, .inputs = inputs};
	if (inputs->lent_stacks) {
		const struct profile *profile = &inputs->stack_profile;
		AUTO_FREE bool *is_inside = NEW_ARRAY(bool, profile->locations.count);
		for (size_t id = 0; id < profile->locations.count; id++)
			is_inside[id] =
			    frame_is_inside(&counter->listing->function, &profile->locations.items[id]);
		for (unsigned worker = 0; worker < threads; worker++)
			finders[worker].is_inside = is_inside;
		parallel_each(threads, (profile->bucket_count + BUCKET_BATCH - 1) / BUCKET_BATCH,
		              add_lent_batch, finders);
	} else {
		const struct function *function = &counter->listing->function;
		finders->warm = stack_function(inputs, function->symbol);
		finders->cold = stack_function(inputs, function->cold);
		const u32_vec *warm = buckets_with(inputs, finders->warm);
		count_buckets(counter, finders, warm, NULL);
		count_buckets(counter, finders, buckets_with(inputs, finders->cold), warm);
	}
	for (unsigned worker = 0; worker < threads; worker++)
		count_patterns(counter, &finders[worker]);
}

void analyze_calls(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	const struct function *function = &listing->function;
	analysis->calls = NEW_ARRAY(struct call_cost, listing->function.instructions.count);
	analysis->with_calls = new_counts(listing);
	for (size_t loop = 0; loop < analysis->loops.all.count; loop++) {
		analysis->loop_costs[loop].with_calls = new_counts(listing);
		analysis->loop_costs[loop].own_with_calls = new_counts(listing);
	}
	AUTO_FREE uint32_t *instruction_stamps =
	    NEW_ARRAY(uint32_t, listing->function.instructions.count);
	AUTO_FREE uint32_t *loop_stamps = NEW_ARRAY(uint32_t, analysis->loops.all.count);
	struct call_counter counter = {listing, DESTINATION_INDEX(function), instruction_stamps,
	                               loop_stamps, .stamp = 0};
	count_stacks(&counter);
	destination_index_free(&counter.callees);
	for (size_t i = 0; i < listing->function.instructions.count; i++)
		vec_sort_with(&analysis->calls[i].callees, compare_destinations, listing);
}

/* Passes are first noted as differences from the instruction before. */
static void count_run(struct listing *listing, struct destination_index *targets,
                      const uint32_t *straight_starts, const struct branch_run *run)
{
	struct branch_cost *costs = listing->analysis.branches;
	uint32_t last = function_index_at(&listing->function, run->end);
	if (last == NO_ID)
		return;
	struct branch_cost *cost = &costs[last];
	bool is_taken = !BRANCH_NOT_TAKEN(run->flags);
	cost->predicted += run->flags & BRANCH_FLAG_PREDICTED ? run->count : 0;
	cost->mispredicted += run->flags & BRANCH_FLAG_MISPREDICTED ? run->count : 0;
	if (is_taken) {
		cost->taken += run->count;
		count_target(targets, last, &cost->targets,
		             (struct destination){
		                 .image = run->to_image, .symbol = run->to_symbol, .count = run->count},
		             run->to);
	}
	uint32_t first = run->has_start ? function_index_at(&listing->function, run->start) : NO_ID;
	if (first == NO_ID || first < straight_starts[last])
		return;
	cost->exits += is_taken ? run->count : 0;
	costs[first].passes += run->count;
	costs[last + 1].passes -= run->count;
}

void analyze_branches(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	const struct function *function = &listing->function;
	size_t count = listing->function.instructions.count;
	struct branch_cost *costs = analysis->branches = NEW_ARRAY(struct branch_cost, count + 1);
	AUTO(destination_index_free) struct destination_index targets = DESTINATION_INDEX(function);
	AUTO_FREE uint32_t *straight_starts = find_straight_starts(function);
	AUTO_VEC timed_block_vec blocks = {0};
	const struct symbol *parts[] = {function->symbol, function->cold};
	for (size_t part = 0; part < ARRAY_COUNT(parts); part++) {
		const struct function_runs *runs =
		    block_profile_find(&listing->inputs->blocks, parts[part]);
		if (!runs)
			continue;
		vec_each (run, &runs->runs)
			count_run(listing, &targets, straight_starts, run);
		timed_blocks_list(runs, NO_ID, &blocks);
	}
	vec_each (block, &blocks) {
		uint32_t last = function_index_at(function, block->end);
		if (last == NO_ID)
			continue;
		costs[last].average_cycles = block->cycles / block->count;
		costs[last].least_cycles = block->least;
		costs[last].most_cycles = block->most;
		/* It is said to have run past a jump, a call or a return, so an entry is missing. */
		costs[last].is_ipc_impossible =
		    block->longest_count &&
		    function_index_at(function, block->start) < straight_starts[last];
	}
	analysis->has_cycles = blocks.count;
	AUTO_FREE double *ipc = NEW_ARRAY(double, count);
	analysis->ipc = timed_blocks_ipc(&blocks, function, ipc);
	for (size_t i = 0; i < count; i++) {
		costs[i].ipc = ipc[i];
		costs[i].is_ipc_impossible |= ipc[i] > MOST_IPC;
		analysis->has_impossible_ipc |= costs[i].is_ipc_impossible;
		costs[i + 1].passes += costs[i].passes;
		vec_sort_with(&costs[i].targets, compare_destinations, listing);
	}
}

void analyze_exact(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	const struct function *function = &listing->function;
	analysis->exact = NEW_ARRAY(struct execution_count, listing->function.instructions.count);
	const struct exact_image *image = exact_counts_of(&listing->inputs->exact, function->image);
	AUTO(destination_index_free) struct destination_index targets = DESTINATION_INDEX(function);
	for (uint32_t i = 0; image && i < listing->function.instructions.count; i++) {
		uint64_t address = function->instructions.items[i].address;
		struct exact_instruction ran = exact_instruction_at(image, address);
		struct execution_count *count = &analysis->exact[i];
		*count = (struct execution_count){ran.executions, ran.taken, {0}};
		const struct exact_edge *edges;
		size_t edge_count = ran.taken ? exact_edges_from(image, address, &edges) : 0;
		for (size_t edge = 0; edge < edge_count; edge++) {
			struct destination destination = {.image = edges[edge].to_image,
			                                  .count = edges[edge].count};
			destination.symbol =
			    destination.image ? image_symbol_at(destination.image, edges[edge].to) : NULL;
			count_target(&targets, i, &count->targets, destination, edges[edge].to);
		}
		vec_sort_with(&count->targets, compare_destinations, listing);
	}
}

/* `from` is NO_ID for the function's callers. */
static void count_entries(const struct analysis *analysis, uint32_t from, uint32_t to,
                          uint64_t count)
{
	const struct loops *loops = &analysis->loops;
	for (uint32_t loop = loops->innermost[to];
	     loop != NO_ID && (from == NO_ID || !loop_holds(loops, loop, from));
	     loop = loops->all.items[loop].parent)
		analysis->loop_costs[loop].entries += count;
}

void analyze_trips(struct listing *listing)
{
	const struct analysis *analysis = &listing->analysis;
	const struct execution_count *counts = analysis->exact;
	uint64_t calls = counts[0].executions;
	for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
		const struct instruction *instruction = &listing->function.instructions.items[i];
		enum flow flow = instruction->decoded.flow;
		bool comes_back = flow_is_call(flow) || flow == FLOW_SYSCALL;
		uint64_t onward = counts[i].executions - (comes_back ? 0 : counts[i].taken);
		if (is_fallen_into(&listing->function, i + 1))
			count_entries(analysis, i, i + 1, MIN(onward, counts[i + 1].executions));
		if (instruction->jump_index != NO_ID)
			count_entries(analysis, i, instruction->jump_index, counts[i].taken);
		if (!instruction->jump_index)
			calls -= MIN(calls, counts[i].taken);
		vec_each (target, &counts[i].targets)
			if (target->instruction != NO_ID)
				count_entries(analysis, i, target->instruction, target->count);
	}
	count_entries(analysis, NO_ID, 0, calls);
	for (size_t id = 0; id < analysis->loops.all.count; id++)
		if (analysis->loops.all.items[id].kind == LOOP_NATURAL)
			analysis->loop_costs[id].trips = counts[analysis->loops.all.items[id].head].executions;
}
