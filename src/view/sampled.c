#include "view/sampled.h"

static uint32_t add_function(struct sampled_functions *functions, const struct location *location,
                             size_t event_count)
{
	uint64_t key = (uintptr_t)location->symbol;
	uint32_t id = key_table_add(&functions->index, &key);
	if (id == functions->all.count) {
		struct counts *totals = ARENA_ARRAY(&functions->arena, struct counts, event_count);
		vec_push(&functions->all, (struct sampled_function){.image = location->image,
		                                                    .symbol = location->symbol,
		                                                    .totals = totals});
	}
	return id;
}

void sampled_functions_collect(struct sampled_functions *functions, const struct profile *profile)
{
	*functions = (struct sampled_functions){.index = KEY_TABLE(1, 0)};
	AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, profile->site_count);
	for (size_t site = 0; site < profile->site_count; site++) {
		const struct location *location = site_location(profile, site, DIM_LOCATION);
		if (!location->symbol) {
			owners[site] = NO_ID;
			functions->unresolved += site_counts(profile, site).samples;
			continue;
		}
		owners[site] = add_function(functions, location, session_event_count(profile->session));
		functions->all.items[owners[site]].hit_count++;
	}
	vec_each (function, &functions->all) {
		function->hits = ARENA_ARRAY(&functions->arena, struct hit, function->hit_count);
		function->hit_count = 0;
	}
	for (size_t site = 0; site < profile->site_count; site++) {
		if (owners[site] == NO_ID)
			continue;
		struct sampled_function *function = &functions->all.items[owners[site]];
		struct hit hit = {site_location(profile, site, DIM_LOCATION)->address,
		                  site_counts(profile, site), site_get(profile, site, DIM_EVENT)};
		function->hits[function->hit_count++] = hit;
		counts_add(&function->totals[hit.event], hit.counts);
	}
}

void sampled_functions_free(struct sampled_functions *functions)
{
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
