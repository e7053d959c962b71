#include "query/sampled.h"

#include "base/parallel.h"
#include "code/function.h"
#include "image/lines.h"
#include "query/function_name.h"

void sampled_functions_init(struct sampled_functions *functions, size_t event_count)
{
	*functions = (struct sampled_functions){.index = KEY_TABLE(1, 0), .event_count = event_count};
	functions->totals = ARENA_ARRAY(&functions->arena, struct counts, event_count);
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

static void add_hit(struct sampled_functions *functions, const struct location *location,
                    struct hit hit)
{
	counts_add(&functions->totals[hit.event], hit.counts);
	hit.address = location->address;
	if (!location->symbol)
		functions->unresolved += hit.counts.samples;
	else if (hit.counts.samples)
		sampled_functions_add(functions, location->image, location->symbol, hit);
}

void sampled_functions_collect(struct sampled_functions *functions, const struct profile *profile,
                               const struct selection *selection)
{
	sampled_functions_init(functions, session_event_count(profile->session));
	AUTO_FREE bool *hidden = selection ? selection_hidden_keys(selection, profile) : NULL;
	/* With stacks there are many buckets to a location, so they are added up there first. */
	AUTO_FREE struct hit *sums = NEW_ARRAY(struct hit, profile->locations.count);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		if (hidden && hidden[bucket])
			continue;
		uint32_t id = bucket_get(profile, bucket, DIM_LOCATION),
		         event = bucket_get(profile, bucket, DIM_EVENT);
		if (sums[id].event != event) {
			add_hit(functions, &profile->locations.items[id], sums[id]);
			sums[id] = (struct hit){.event = event};
		}
		counts_add(&sums[id].counts, bucket_counts(profile, bucket));
	}
	for (size_t id = 0; id < profile->locations.count; id++)
		add_hit(functions, &profile->locations.items[id], sums[id]);
}

struct focused_image {
	const struct focused_scan *scan;
	struct image *image;
	struct once searched;
	range_vec offsets; /* of the functions */
	atomic_bool has_hits;
};

struct focused_scan {
	const struct selection *selection;
	const struct focus *focus;
	struct function_name name;
	struct focused_image *images; /* by id */
	bool keeps_all;               /* a filter must see the code of every sample */
};

static void add_function(struct focused_image *focused, const struct symbol *symbol)
{
	uint64_t first;
	if (!symbol)
		return;
	if (!image_address_to_offset(focused->image, symbol->start, &first))
		first = symbol->start;
	vec_push(&focused->offsets, (struct range){first, first + (symbol->end - symbol->start) - 1});
}

static void search_image(void *argument)
{
	struct focused_image *focused = argument;
	const struct focused_scan *scan = focused->scan;
	enum image_kind kind = image_identity(focused->image)->kind;
	if ((!scan->focus->includes_kernel && (kind == IMAGE_KERNEL || kind == IMAGE_MODULE)) ||
	    !selection_shows_image(scan->selection, focused->image))
		return;
	const struct symbol *symbols;
	size_t count = image_symbols(focused->image, &symbols);
	for (size_t i = 0; i < count; i++) {
		if (!function_name_matches(&scan->name, focused->image, &symbols[i], false))
			continue;
		add_function(focused, &symbols[i]);
		if (scan->focus->joins_cold) {
			add_function(focused, symbol_cold_part(focused->image, &symbols[i]));
			add_function(focused, symbol_warm_part(focused->image, &symbols[i]));
		}
	}
}

static bool is_in_focus(void *context, const struct mapping *mapping, uint64_t address)
{
	struct focused_scan *scan = context;
	if (!mapping)
		return scan->keeps_all;
	struct focused_image *focused = &scan->images[mapping->image];
	once_run(&focused->searched, search_image, focused);
	if (!focused->offsets.count || !ranges_allow(&focused->offsets, address - mapping->bias))
		return scan->keeps_all;
	if (scan->focus->needs_lines && !focused->has_hits &&
	    !atomic_exchange(&focused->has_hits, true))
		image_prepare_lines(focused->image);
	return true;
}

struct error *sampled_functions_scan(struct sampled_functions *functions, struct profile *profile,
                                     struct session *session, const struct selection *selection,
                                     const struct focus *focus)
{
	uint32_t image_count = image_set_count(session->images);
	AUTO_FREE struct focused_image *images = NEW_ARRAY(struct focused_image, image_count);
	struct focused_scan scan = {selection, focus, function_name_from(focus->name ?: ""), images,
	                            selection_dimensions(selection) & BIT(DIM_LOCATION)};
	for (uint32_t id = 0; id < image_count; id++) {
		images[id].scan = &scan;
		images[id].image = image_set_get(session->images, id);
	}
	struct query query = {BIT(DIM_LOCATION), .selection = selection,
	                      .focus = {focus->name ? is_in_focus : NULL, &scan}};
	struct error *error = profile_build(profile, session, &query);
	for (uint32_t id = 0; id < image_count; id++)
		vec_free(&images[id].offsets);
	TRY(error);
	sampled_functions_collect(functions, profile, NULL);
	if (functions->all.count || !focus->name || scan.keeps_all)
		return NULL;
	sampled_functions_free(functions);
	profile_free(profile);
	return sampled_functions_scan(functions, profile, session, selection, &(struct focus){0});
}

struct error *sampled_functions_take_exact(struct sampled_functions *functions,
                                           struct profile *profile, struct exact_counts *counts,
                                           const struct selection *selection)
{
	if (session_instruction_event(counts->executions.session) == NO_ID)
		return error_new("exact counts are of instructions, so --itrace must have the letter i");
	*profile = counts->executions;
	counts->executions = (struct profile){0};
	profile_narrow(profile, selection);
	sampled_functions_collect(functions, profile, NULL);
	return NULL;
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
		uint32_t index = key_table_add(&kept, &(uint64_t){(uintptr_t)symbol});
		chosen->items[index] = sampled_functions_get(functions, function->image, symbol);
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
