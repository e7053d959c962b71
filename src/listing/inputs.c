#include "listing/inputs.h"

#include "listing/causes/registers.h"

void analysis_inputs_collect(struct analysis_inputs *inputs, const struct profile *profile,
                             const uint32_t *events, size_t event_count)
{
	sampled_functions_collect(&inputs->functions, profile, inputs->selection);
	for (size_t i = 0; i < event_count; i++)
		vec_push(&inputs->events,
		         (struct event_column){events[i], inputs->functions.totals[events[i]]});
	if (profile->dimensions & BIT(DIM_STACK) && !profile->branch_details)
		inputs->lent_stacks = profile;
}

int compare_sampled_functions(const struct sampled_function *a, const struct sampled_function *b,
                              const event_column_vec *events)
{
	vec_each (column, events) {
		uint64_t own = sampled_total(a, column->event).period;
		uint64_t other = sampled_total(b, column->event).period;
		if (own != other)
			return COMPARE(other, own);
	}
	int order = strcmp(image_long_name(a->image), image_long_name(b->image));
	if (!order)
		order = COMPARE(a->symbol->start, b->symbol->start);
	if (!order)
		order = strcmp(a->symbol->name, b->symbol->name);
	const struct image_identity *own = image_identity(a->image), *other = image_identity(b->image);
	if (!order)
		order = memcmp(&own->build_id, &other->build_id, sizeof own->build_id);
	return order ? order : COMPARE(own->inode, other->inode);
}

static int compare_targets(const void *left, const void *right, void *context)
{
	const struct analysis_inputs *inputs = context;
	const struct code_target *a = left, *b = right;
	struct sampled_function first = sampled_functions_get(&inputs->functions, a->image, a->symbol);
	struct sampled_function second = sampled_functions_get(&inputs->functions, b->image, b->symbol);
	return compare_sampled_functions(&first, &second, &inputs->events);
}

void analysis_inputs_rank(const struct analysis_inputs *inputs, code_target_vec *targets)
{
	vec_each (function, &inputs->functions.all) {
		uint64_t count = 0;
		vec_each (column, &inputs->events)
			count += sampled_total(function, column->event).samples;
		if (count)
			vec_push(targets, (struct code_target){function->image, function->symbol, 0});
	}
	vec_sort_with(targets, compare_targets, (void *)inputs);
}

uint32_t analysis_parts_available(const struct analysis_inputs *inputs)
{
	uint32_t parts = ANALYZE_CASES | ANALYZE_LOOPS | ANALYZE_INLINES | ANALYZE_LINES;
	if (!inputs->session)
		return parts;
	parts |= ANALYZE_CAUSES;
	if (stack_sources_present(&inputs->session->recording) & STACK_CALL_SOURCES)
		parts |= ANALYZE_CALLS;
	vec_each (event, &inputs->session->recording.events)
		if (event_samples(event, SAMPLE_BRANCH_STACK) &&
		    !(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK))
			parts |= ANALYZE_BRANCHES;
	return parts | (session_has_instruction_trace(inputs->session) ? ANALYZE_EXACT : 0);
}

static void index_stacks(struct analysis_inputs *inputs)
{
	const struct profile *profile = &inputs->stack_profile;
	inputs->stack_functions = KEY_TABLE(1, 0);
	uint32_t *functions = inputs->location_functions =
	    NEW_ARRAY(uint32_t, profile->locations.count);
	for (size_t id = 0; id < profile->locations.count; id++)
		functions[id] = key_table_add(&inputs->stack_functions,
		                              &(uint64_t){(uintptr_t)profile->locations.items[id].symbol});
	vec_resize(&inputs->stack_buckets, inputs->stack_functions.count);
	for (uint32_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
		for (size_t frame = 0; frame < stack.count; frame++) {
			u32_vec *buckets = &inputs->stack_buckets.items[functions[stack.ids[frame]]];
			if (!buckets->count || *vec_last(buckets) != bucket)
				vec_push(buckets, bucket);
		}
	}
}

static struct error *load_stacks(struct analysis_inputs *inputs)
{
	if (inputs->lent_stacks) {
		inputs->stack_profile = *inputs->lent_stacks;
		inputs->hidden_buckets = selection_hidden_keys(inputs->selection, inputs->lent_stacks);
		return NULL;
	}
	TRY(session_check_stacks(inputs->session));
	profile_free(&inputs->stack_profile);
	/* A call counts whichever binary or function it leads to. */
	struct selection any_code = selection_of_any_code(inputs->selection);
	TRY(profile_build(&inputs->stack_profile, inputs->session,
	                  &(struct query){BIT(DIM_STACK), .selection = &any_code,
	                                  .stacks = selection_stacks(&any_code)}));
	index_stacks(inputs);
	return NULL;
}

static struct error *load_branches(struct analysis_inputs *inputs)
{
	if (!(analysis_parts_available(inputs) & ANALYZE_BRANCHES))
		return error_new("%s has no branch stacks; record with -b",
		                 inputs->session->recording.path);
	AUTO(profile_free) struct profile profile = {0};
	TRY(profile_build(
	    &profile, inputs->session,
	    &(struct query){BLOCK_DIMENSIONS, UNIT_BRANCH, .selection = inputs->selection}));
	block_profile_collect(&inputs->blocks, &profile);
	return NULL;
}

static struct error *load_trace(struct analysis_inputs *inputs)
{
	exact_counts_free(&inputs->exact);
	return exact_counts_build(&inputs->exact, inputs->session, inputs->selection);
}

static struct error *load_accesses(struct analysis_inputs *inputs)
{
	return access_profile_scan(&inputs->accesses, inputs->session, inputs->selection);
}

static struct error *load_registers(struct analysis_inputs *inputs)
{
	register_samples_delete(inputs->registers);
	inputs->registers = NEW(struct register_samples);
	return register_samples_scan(inputs->registers, inputs->session, inputs->selection);
}

static const struct {
	uint32_t part;
	const char *name;
	struct error *(*load)(struct analysis_inputs *inputs);
} loaders[] = {
    {ANALYZE_CALLS, "call stacks", load_stacks},
    {ANALYZE_BRANCHES, "branch stacks", load_branches},
    {ANALYZE_EXACT, "instruction trace", load_trace},
    {ANALYZE_MEMORY, "memory samples", load_accesses},
    {ANALYZE_CAUSES, "samples", load_registers},
};

bool analysis_needs_scan(const struct analysis_inputs *inputs, uint32_t parts)
{
	uint32_t scanned = ANALYZE_BRANCHES | ANALYZE_EXACT | ANALYZE_MEMORY;
	return parts & ~inputs->loaded & (inputs->lent_stacks ? scanned : scanned | ANALYZE_CALLS);
}

struct error *analysis_prepare(struct analysis_inputs *inputs, uint32_t parts)
{
	for (size_t i = 0; i < ARRAY_COUNT(loaders); i++) {
		if (!(parts & ~inputs->loaded & loaders[i].part))
			continue;
		if (!inputs->session)
			return error_new("there is no recording, and so no %s", loaders[i].name);
		TRY(loaders[i].load(inputs));
		inputs->loaded |= loaders[i].part;
	}
	return NULL;
}

void analysis_inputs_free(struct analysis_inputs *inputs)
{
	if (!inputs->lent_stacks)
		profile_free(&inputs->stack_profile);
	free(inputs->hidden_buckets);
	key_table_free(&inputs->stack_functions);
	free(inputs->location_functions);
	vec_each (buckets, &inputs->stack_buckets)
		vec_free(buckets);
	vec_free(&inputs->stack_buckets);
	block_profile_free(&inputs->blocks);
	exact_counts_free(&inputs->exact);
	access_profile_free(&inputs->accesses);
	register_samples_delete(inputs->registers);
	sampled_functions_free(&inputs->functions);
	vec_free(&inputs->events);
}
