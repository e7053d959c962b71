#include "commands/annotate/type_counts.h"

#include "base/text.h"

enum {
	DEPTH_LIMIT = 32,
	FIELD_LIMIT = 20000, /* nested unions can have exponentially many fields */
};

struct gatherer {
	struct type_counts *types;
	struct key_table ids, hits; /* identity, image; type, offset, column */
};

static bool has_name(const struct data_type *type, const char *name)
{
	const char *tag = type->member_count ? strchr(type->name, ' ') : NULL;
	return !name || text_equal(type->name, name) || (tag && text_equal(tag + 1, name));
}

static void add_hit(struct gatherer *gatherer, const struct field_ref *ref, struct image *image,
                    struct type_hit hit)
{
	struct type_counts *types = gatherer->types;
	uint32_t id = key_table_add(&gatherer->ids,
	                            (uint64_t[]){data_type_identity(ref->type), (uintptr_t)image});
	if (id == types->types.count)
		vec_push(&types->types, (struct sampled_type){ref->type, .image = image});
	struct sampled_type *sampled = &types->types.items[id];
	uint64_t *index_plus_one =
	    key_table_at(&gatherer->hits, (uint64_t[]){id, hit.offset, hit.column});
	sampled->samples += hit.counts.samples;
	sampled->has_unknown_offsets |= hit.offset == UINT64_MAX;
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
	return COMPARE(b->samples, a->samples) ?: strcmp(a->type->name, b->type->name) ?: COMPARE(a->type->size, b->type->size) ?: COMPARE(a->type->members_hash, b->type->members_hash) ?: strcmp(image_long_name(a->image), image_long_name(b->image));
}

static void gather(struct type_counts *types, const struct profile *profile,
                   const uint32_t *columns, const char *name)
{
	struct gatherer gatherer = {types, .ids = KEY_TABLE(2, 0), .hits = KEY_TABLE(3, 1)};
	struct field_refs *refs = field_refs_new();
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		struct sampled_access access = bucket_access(profile, bucket);
		struct field_ref ref = field_refs_find(refs, &access);
		struct type_hit hit = {ref.offset_unknown ? UINT64_MAX : ref.offset,
		                       columns[bucket_get(profile, bucket, DIM_EVENT)],
		                       bucket_counts(profile, bucket)};
		if (!ref.type)
			*(ref.is_stack_operation ? &types->stack_operations : &types->untyped) +=
			    hit.counts.samples;
		else if (has_name(ref.type, name))
			add_hit(&gatherer, &ref, access.code.image ? access.code.image : access.data.image,
			        hit);
	}
	field_refs_free(refs);
	key_table_free(&gatherer.ids);
	key_table_free(&gatherer.hits);
}

struct error *type_counts_build(struct type_counts *types, struct session *session,
                                const struct selection *selection, const char *name)
{
	*types = (struct type_counts){.session = session};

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

void type_counts_free(struct type_counts *types)
{
	vec_each (sampled, &types->types)
		vec_free(&sampled->hits);
	vec_free(&types->types);
	vec_free(&types->events);
}

/* `promised` counts the members of the fields that are expanded so far. */
static void add_field(type_field_vec *fields, struct type_field field, size_t *promised)
{
	const struct data_type *type = field.type;
	uint32_t index = fields->count;
	field.is_expanded = type->member_count && field.depth < DEPTH_LIMIT && *promised < FIELD_LIMIT;
	vec_push(fields, field);
	if (!field.is_expanded)
		return;
	*promised += type->member_count;
	for (const struct data_member *member = type->members;
	     member < type->members + type->member_count; member++)
		add_field(fields,
		          (struct type_field){member->type, member->name, field.offset + member->offset,
		                              member->size, member->bit_size, field.depth + 1,
		                              .parent = index},
		          promised);
}

type_field_vec sampled_type_fields(const struct sampled_type *sampled)
{
	type_field_vec fields = {0};
	add_field(&fields, (struct type_field){sampled->type, .size = sampled->type->size},
	          &(size_t){0});
	return fields;
}

struct counts type_field_counts(const struct sampled_type *sampled, const struct type_field *field,
                                size_t column, double *percent)
{
	struct counts part = {0}, whole = {0};
	vec_each (hit, &sampled->hits) {
		if (hit->column != column)
			continue;
		counts_add(&whole, hit->counts);
		if (!field->depth ||
		    (hit->offset >= field->offset && hit->offset - field->offset < field->size))
			counts_add(&part, hit->counts);
	}
	*percent = percent_of(part.period, whole.period);
	return part;
}
