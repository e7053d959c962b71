#include "query/blocks.h"

#include "base/parallel.h"
#include "image/search/files.h"

static struct function_runs *function_of(struct block_profile *blocks,
                                         const struct location *location)
{
	uint32_t id = key_table_add(&blocks->index, &(uint64_t){(uintptr_t)location->symbol});
	if (id == blocks->functions.count)
		vec_push(&blocks->functions,
		         (struct function_runs){.image = location->image, .symbol = location->symbol});
	return &blocks->functions.items[id];
}

/* Unless every branch is recorded, the code between two entries did not run straight on. */
static bool records_every_branch(const struct event *event)
{
	return event->synthesized || event->attr.branch_sample_type & BRANCH_SAMPLE_ANY;
}

void block_profile_collect(struct block_profile *blocks, const struct profile *profile)
{
	*blocks = (struct block_profile){.index = KEY_TABLE(1, 0)};
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		const struct location *from = bucket_location(profile, bucket, DIM_BRANCH_FROM);
		const struct location *to = bucket_location(profile, bucket, DIM_BRANCH_TO);
		const struct location *start = bucket_location(profile, bucket, DIM_BLOCK_START);
		uint32_t event = bucket_get(profile, bucket, DIM_EVENT);
		if (!from->symbol)
			continue;
		struct branch_run run = {
		    .end = from->address,
		    .start = start->address,
		    .to_image = to->image,
		    .to_symbol = to->symbol,
		    .to = to->address,
		    .flags = bucket_get(profile, bucket, DIM_BRANCH_FLAGS),
		    .count = bucket_counts(profile, bucket).samples,
		    .cycles = bucket_block_cycles(profile, bucket),
		    .event = event,
		    .has_start = start->symbol == from->symbol && start->address <= from->address &&
		                 records_every_branch(session_event(profile->session, event)),
		};
		struct function_runs *function = function_of(blocks, from);
		vec_push(&function->runs, run);
	}
	vec_each (function, &blocks->functions)
		vec_sort(&function->runs, compare_u64);
}

void block_profile_free(struct block_profile *blocks)
{
	vec_each (function, &blocks->functions)
		vec_free(&function->runs);
	vec_free(&blocks->functions);
	key_table_free(&blocks->index);
}

const struct function_runs *block_profile_find(const struct block_profile *blocks,
                                               const struct symbol *symbol)
{
	uint32_t id = key_table_find(&blocks->index, &(uint64_t){(uintptr_t)symbol});
	return id == NO_ID ? NULL : &blocks->functions.items[id];
}

/* As in perf, a block of one instruction has no IPC: a cycle count is too coarse for it. */
static void add_run(struct timed_block *block, const struct branch_run *run)
{
	block->count += run->count;
	block->cycles += run->count * run->cycles;
	block->least = MIN(block->least, run->cycles);
	block->most = MAX(block->most, run->cycles);
	if (!run->has_start || (block->has_start && run->start > block->start))
		return;
	if (!block->has_start || run->start < block->start)
		block->longest_count = block->longest_cycles = 0;
	block->has_start = true;
	block->start = run->start;
	if (run->start == run->end)
		return;
	block->longest_count += run->count;
	block->longest_cycles += run->count * run->cycles;
}

void timed_blocks_list(const struct function_runs *function, uint32_t event,
                       timed_block_vec *blocks)
{
	size_t first = blocks->count;
	vec_each (run, &function->runs) {
		if (!run->cycles || (event != NO_ID && run->event != event))
			continue;
		if (blocks->count == first || vec_last(blocks)->end != run->end)
			vec_push(blocks, (struct timed_block){.end = run->end, .least = UINT32_MAX});
		add_run(vec_last(blocks), run);
	}
}

uint32_t *find_straight_starts(const struct function *function)
{
	uint32_t *starts = NEW_ARRAY(uint32_t, function->instructions.count);
	for (uint32_t i = 1; i < function->instructions.count; i++) {
		const struct decoded *above = &function->instructions.items[i - 1].decoded;
		bool leaves =
		    !decoded_falls_through(above) || (flow_is_call(above->flow) && !above->conditional);
		starts[i] = leaves ? i : starts[i - 1];
	}
	return starts;
}

struct ipc_summary timed_blocks_ipc(const timed_block_vec *blocks, const struct function *function,
                                    double *by_instruction)
{
	AUTO_FREE uint32_t *starts = find_straight_starts(function);
	AUTO_FREE bool *is_covered = NEW_ARRAY(bool, function->instructions.count);
	uint64_t instructions = 0, cycles = 0, covered = 0;
	vec_each (block, blocks) {
		uint32_t first = function_index_at(function, block->start);
		uint32_t last = function_index_at(function, block->end);
		if (!block->longest_count || first == NO_ID || last == NO_ID)
			continue;
		uint64_t executed = (last - first + 1) * block->longest_count;
		double ipc = (double)executed / (double)block->longest_cycles;
		bool is_straight = first >= starts[last];
		for (uint32_t i = is_straight ? first : last; by_instruction && i <= last; i++)
			by_instruction[i] = by_instruction[i] > 0 ? by_instruction[i] : ipc;
		if (!is_straight || ipc > MOST_IPC)
			continue;
		instructions += executed;
		cycles += block->longest_cycles;
		for (uint32_t i = first; i <= last; i++) {
			covered += !is_covered[i];
			is_covered[i] = true;
		}
	}
	return (struct ipc_summary){cycles ? (double)instructions / (double)cycles : 0,
	                            100.0 * (double)covered / (double)function->instructions.count};
}

static void measure_function(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct function_runs *runs = &((struct block_profile *)context)->functions.items[index];
	AUTO_VEC timed_block_vec blocks = {0};
	timed_blocks_list(runs, NO_ID, &blocks);
	if (!blocks.count)
		return;
	AUTO(function_free) struct function function;
	struct error *error = function_locate(&function, runs->image, runs->symbol);
	if (!error) {
		function_decode(&function);
		runs->ipc = timed_blocks_ipc(&blocks, &function, NULL);
	}
	runtime_say_error(image_runtime(runs->image), SEVERITY_NOTE, error_wrap(error, "no IPC"));
}

void block_profile_measure(struct block_profile *blocks, unsigned threads)
{
	parallel_each(threads, blocks->functions.count, measure_function, blocks);
}
