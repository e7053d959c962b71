#include "view/sampled.h"

#include "code/function.h"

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

void sampled_functions_collect_exact(struct sampled_functions *functions, struct profile *profile,
                                     const struct exact_counts *counts, const struct filter *filter,
                                     uint32_t event)
{
	sampled_functions_init(functions, session_event_count(profile->session));
	vec_each (image, &counts->images) {
		if (!image->instructions.count || !filter_shows_image(filter, image->image))
			continue;
		vec_each (ran, &image->instructions) {
			const struct symbol *symbol = image_symbol_at(image->image, ran->address);
			struct hit hit = {ran->address, {ran->executions, ran->executions}, event};
			counts_add(&profile->totals[event].shown, hit.counts);
			if (symbol)
				sampled_functions_add(functions, image->image, symbol, hit);
			else
				functions->unresolved += ran->executions;
		}
	}
}

static void move_hits(struct sampled_functions *functions, size_t from, const struct symbol *to)
{
	struct sampled_function part = functions->all.items[from];
	functions->all.items[from].hits.count = 0;
	functions->all.items[from].totals = NULL;
	vec_each (hit, &part.hits)
		sampled_functions_add(functions, part.image, to, *hit);
}

void sampled_functions_join_cold(struct sampled_functions *functions, sampled_function_vec *chosen)
{
	for (size_t i = 0; i < functions->all.count; i++) {
		const struct symbol *warm =
		    symbol_warm_part(functions->all.items[i].image, functions->all.items[i].symbol);
		if (warm)
			move_hits(functions, i, warm);
	}
	AUTO(key_table_free) struct key_table kept = KEY_TABLE(1, 0);
	vec_each (function, chosen) {
		const struct symbol *warm = symbol_warm_part(function->image, function->symbol);
		const struct symbol *symbol = warm ? warm : function->symbol;
		uint32_t place = key_table_add(&kept, &(uint64_t){(uintptr_t)symbol});
		chosen->items[place] = sampled_functions_get(functions, function->image, symbol);
	}
	chosen->count = kept.count;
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
