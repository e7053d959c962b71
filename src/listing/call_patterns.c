#include "listing/call_patterns.h"

#include "base/parallel.h"

enum {
	SITE_BATCH = 4096,
	PREFETCH_DISTANCE = 8,
};

struct finder {
	const struct listing *listing;
	const struct evidence *evidence;
	uint32_t *instruction_of; /* by location: 0 until it is known, then the index plus 2 */
	struct last_step {
		uint32_t site_plus_one, callee;
	} *last_steps;               /* by instruction */
	VEC(struct call_step) steps; /* of the site in hand; the first holds its column instead */
	struct interner patterns;
	VEC(struct counts) counts; /* by pattern */
	char gap[64];              /* keeps each worker's fields on cache lines of its own */
};

static uint32_t frame_instruction(const struct function *function, const struct location *frame)
{
	if (!frame->symbol || (frame->symbol != function->symbol && frame->symbol != function->cold))
		return NO_ID;
	return function_index_at(function, frame->address - !!(frame->flags & FRAME_RETURN_ADDRESS));
}

static void list_steps(struct finder *finder, uint32_t site)
{
	const struct profile *profile = &finder->evidence->stack_table;
	struct location_list stack = profile_stack(profile, site_get(profile, site, DIM_STACK));
	uint32_t *instruction_of = finder->instruction_of;
	for (size_t frame = 0; frame < stack.count; frame++) {
		uint32_t *known = &instruction_of[stack.ids[frame]];
		if (LIKELY(*known == NO_ID + 2))
			continue;
		if (!*known)
			*known = frame_instruction(&finder->listing->function,
			                           &profile->locations.items[stack.ids[frame]]) +
			         2;
		struct call_step step = {*known - 2, frame ? stack.ids[frame - 1] : NO_ID};
		if (step.instruction == NO_ID)
			continue;
		struct last_step *last = &finder->last_steps[step.instruction];
		if (last->site_plus_one != site + 1 || last->callee != step.callee)
			vec_push(&finder->steps, step);
		*last = (struct last_step){site + 1, step.callee};
	}
}

static void add_site(struct finder *finder, uint32_t site)
{
	const struct profile *profile = &finder->evidence->stack_table;
	const struct listing *listing = finder->listing;
	uint32_t event = site_get(profile, site, DIM_EVENT), column = 0;
	while (column < listing->event_count && listing->events[column].event != event)
		column++;
	if (column == listing->event_count)
		return;
	if (!finder->instruction_of) {
		finder->instruction_of = NEW_ARRAY(uint32_t, profile->locations.count);
		finder->last_steps = NEW_ARRAY(struct last_step, listing->function.instructions.count);
	}
	finder->steps.count = 0;
	vec_push(&finder->steps, (struct call_step){column, 0});
	list_steps(finder, site);
	if (finder->steps.count == 1)
		return;
	uint32_t id = interner_add(&finder->patterns, finder->steps.items,
	                           finder->steps.count * sizeof(struct call_step));
	vec_resize(&finder->counts, finder->patterns.entries.count);
	counts_add(&finder->counts.items[id], site_counts(profile, site));
}

static void add_lent_batch(void *finders, unsigned worker, size_t batch)
{
	struct finder *finder = (struct finder *)finders + worker;
	const struct profile *profile = &finder->evidence->stack_table;
	const bool *hidden = finder->evidence->hidden_sites;
	size_t end = MIN((batch + 1) * SITE_BATCH, profile->site_count);
	for (size_t site = batch * SITE_BATCH; site < end; site++) {
		if (site + PREFETCH_DISTANCE < end)
			__builtin_prefetch(
			    profile_stack(profile, site_get(profile, site + PREFETCH_DISTANCE, DIM_STACK)).ids);
		if (!hidden || !hidden[site])
			add_site(finder, site);
	}
}

static void add_indexed_sites(struct finder *finder)
{
	const u32_vec *warm = evidence_sites_with(finder->evidence, finder->listing->function.symbol);
	const u32_vec *cold = evidence_sites_with(finder->evidence, finder->listing->function.cold);
	for (size_t i = 0; warm && i < warm->count; i++)
		add_site(finder, warm->items[i]);
	for (size_t i = 0; cold && i < cold->count; i++)
		if (!warm || !warm->count ||
		    !bsearch(&cold->items[i], warm->items, warm->count, sizeof(uint32_t), compare_u32))
			add_site(finder, cold->items[i]);
}

static void take_patterns(struct call_patterns *patterns, struct finder *finder)
{
	for (size_t id = 0; id < finder->counts.count; id++) {
		struct bytes bytes = finder->patterns.entries.items[id];
		const struct call_step *steps = (const struct call_step *)bytes.data;
		vec_push(&patterns->all,
		         (struct call_pattern){steps + 1, bytes.size / sizeof *steps - 1,
		                               steps->instruction, finder->counts.items[id]});
	}
	vec_push(&patterns->storage, finder->patterns);
	free(finder->instruction_of);
	free(finder->last_steps);
	vec_free(&finder->steps);
	vec_free(&finder->counts);
}

void call_patterns_find(struct call_patterns *patterns, const struct listing *listing)
{
	*patterns = (struct call_patterns){0};
	const struct evidence *evidence = listing->evidence;
	unsigned threads = evidence->has_lent_stacks ? evidence->session->runtime->threads : 1;
	AUTO_FREE struct finder *finders = NEW_ARRAY(struct finder, threads);
	for (unsigned worker = 0; worker < threads; worker++)
		finders[worker] = (struct finder){.listing = listing, .evidence = evidence};
	if (evidence->has_lent_stacks)
		parallel_each(threads, (evidence->stack_table.site_count + SITE_BATCH - 1) / SITE_BATCH,
		              add_lent_batch, finders);
	else
		add_indexed_sites(finders);
	for (unsigned worker = 0; worker < threads; worker++)
		take_patterns(patterns, &finders[worker]);
}

void call_patterns_free(struct call_patterns *patterns)
{
	vec_each (storage, &patterns->storage)
		interner_free(storage);
	vec_free(&patterns->storage);
	vec_free(&patterns->all);
}
