#include "view/type_profile.h"

#include "base/text.h"

struct gatherer {
	struct type_profile *types;
	struct key_table ids, hits; /* identity, image; type, offset, column */
};

static bool has_name(const struct data_type *type, const char *name)
{
	const char *tag = type->member_count ? strchr(type->name, ' ') : NULL;
	return !name || text_equal(type->name, name) || (tag && text_equal(tag + 1, name));
}

static void add_hit(struct gatherer *gatherer, const struct field_ref *place, struct image *image,
                    struct type_hit hit)
{
	struct type_profile *types = gatherer->types;
	uint32_t id = key_table_add(&gatherer->ids,
	                            (uint64_t[]){data_type_identity(place->type), (uintptr_t)image});
	if (id == types->types.count)
		vec_push(&types->types, (struct sampled_type){place->type, .image = image});
	struct sampled_type *sampled = &types->types.items[id];
	uint64_t *index_plus_one =
	    key_table_at(&gatherer->hits, (uint64_t[]){id, hit.offset, hit.column});
	sampled->samples += hit.counts.samples;
	if (*index_plus_one) {
		counts_add(&sampled->hits.items[*index_plus_one - 1].counts, hit.counts);
	} else {
		vec_push(&sampled->hits, hit);
		*index_plus_one = sampled->hits.count;
	}
}

static int compare_types(const void *left, const void *right)
{
	const struct sampled_type *a = left, *b = right;
	int order = COMPARE(b->samples, a->samples);
	order = order ? order : strcmp(a->type->name, b->type->name);
	order = order ? order : COMPARE(a->type->size, b->type->size);
	order = order ? order : COMPARE(a->type->members_hash, b->type->members_hash);
	return order ? order : strcmp(image_long_name(a->image), image_long_name(b->image));
}

static void gather(struct type_profile *types, const struct profile *profile,
                   const uint32_t *columns, const char *name)
{
	struct gatherer gatherer = {types, .ids = KEY_TABLE(2, 0), .hits = KEY_TABLE(3, 1)};
	struct data_places *places = data_places_new();
	for (size_t site = 0; site < profile->site_count; site++) {
		struct sampled_access access = site_access(profile, site);
		struct field_ref place = data_places_find(places, &access);
		struct type_hit hit = {place.offset_unknown ? UINT64_MAX : place.offset,
		                       columns[site_get(profile, site, DIM_EVENT)],
		                       site_counts(profile, site)};
		if (!place.type)
			*(place.is_stack_operation ? &types->stack_operations : &types->untyped) +=
			    hit.counts.samples;
		else if (has_name(place.type, name))
			add_hit(&gatherer, &place, access.code.image ? access.code.image : access.data.image,
			        hit);
	}
	data_places_free(places);
	key_table_free(&gatherer.ids);
	key_table_free(&gatherer.hits);
}

struct error *type_profile_build(struct type_profile *types, struct session *session,
                                 const struct selection *selection, const char *name)
{
	*types = (struct type_profile){.session = session};

	AUTO(profile_free) struct profile profile = {0};
	TRY(profile_build(&profile, session,
	                  &(struct query){ACCESS_DIMENSIONS, .selection = selection}));
	AUTO_FREE uint32_t *columns = NEW_ARRAY(uint32_t, session_event_count(session));
	for (uint32_t event = 0; event < session_event_count(session); event++) {
		columns[event] = types->events.count;
		if (profile.totals[event].shown.samples)
			vec_push(&types->events, event);
	}
	gather(types, &profile, columns, name);
	vec_sort(&types->types, compare_types);
	return NULL;
}

void type_profile_free(struct type_profile *types)
{
	vec_each (sampled, &types->types)
		vec_free(&sampled->hits);
	vec_free(&types->types);
	vec_free(&types->events);
}

struct counts sampled_type_counts(const struct sampled_type *sampled, size_t column,
                                  uint64_t offset, uint64_t size)
{
	struct counts counts = {0};
	vec_each (hit, &sampled->hits)
		if (hit->column == column && hit->offset >= offset && hit->offset - offset < size)
			counts_add(&counts, hit->counts);
	return counts;
}
