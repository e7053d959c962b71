#include "view/sampled.h"

void sampled_functions_init(struct sampled_functions *functions, size_t event_count)
{
	*functions = (struct sampled_functions){.index = KEY_TABLE(1, 0), .event_count = event_count};
}

void sampled_functions_add(struct sampled_functions *functions, struct image *image,
                           const struct symbol *symbol, struct hit hit)
{
	uint64_t key = (uintptr_t)symbol;
	uint32_t id = key_table_add(&functions->index, &key);
	if (id == functions->all.count) {
		struct counts *totals =
		    ARENA_ARRAY(&functions->arena, struct counts, functions->event_count);
		vec_push(&functions->all,
		         (struct sampled_function){.image = image, .symbol = symbol, .totals = totals});
	}
	struct sampled_function *function = &functions->all.items[id];
	vec_push(&function->hits, hit);
	counts_add(&function->totals[hit.event], hit.counts);
}

void sampled_functions_collect(struct sampled_functions *functions, const struct profile *profile)
{
	sampled_functions_init(functions, session_event_count(profile->session));
	for (size_t site = 0; site < profile->site_count; site++) {
		const struct location *location = site_location(profile, site, DIM_LOCATION);
		struct hit hit = {location->address, site_counts(profile, site),
		                  site_get(profile, site, DIM_EVENT)};
		if (location->symbol)
			sampled_functions_add(functions, location->image, location->symbol, hit);
		else
			functions->unresolved += hit.counts.samples;
	}
}

void sampled_functions_free(struct sampled_functions *functions)
{
	vec_each (function, &functions->all)
		vec_free(&function->hits);
	vec_free(&functions->all);
	key_table_free(&functions->index);
	arena_free(&functions->arena);
}

struct sampled_function sampled_functions_get(const struct sampled_functions *functions,
                                              struct image *image, const struct symbol *symbol)
{
	uint64_t key = (uintptr_t)symbol;
	uint32_t id = key_table_find(&functions->index, &key);
	if (id == NO_ID)
		return (struct sampled_function){.image = image, .symbol = symbol};
	return functions->all.items[id];
}
