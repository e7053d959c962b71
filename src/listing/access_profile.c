#include "listing/access_profile.h"

#include "base/sort.h"

void access_profile_free(struct access_profile *accesses)
{
	vec_each (instruction, &accesses->instructions)
		vec_free(&instruction->data);
	vec_free(&accesses->instructions);
	key_table_free(&accesses->ids);
	interner_free(&accesses->names);
}

static void add_name(struct access_profile *accesses, struct field_refs *types,
                     struct sampled_access access, string_vec *names)
{
	struct field_ref field = field_refs_find(types, &access);
	if (!field.type)
		return;
	AUTO(strbuf_free) struct strbuf text = {0};
	field_ref_name(&field, &text);
	const char *name =
	    interner_string(&accesses->names, interner_add(&accesses->names, text.data, text.size));
	vec_each (known, names)
		if (*known == name)
			return;
	vec_push(names, name);
	vec_sort(names, compare_strings);
}

static void add_bucket(struct access_profile *accesses, struct field_refs *types,
                       const struct profile *profile, size_t bucket)
{
	const struct location *code = bucket_location(profile, bucket, DIM_LOCATION);
	struct access access = access_decode(bucket_get(profile, bucket, DIM_DATA_SOURCE));
	if (!code->symbol || !(access.operation & (ACCESS_LOAD | ACCESS_STORE)) ||
	    !event_has_accesses(
	        session_event(profile->session, bucket_get(profile, bucket, DIM_EVENT))))
		return;
	uint32_t id =
	    key_table_add(&accesses->ids, (uint64_t[]){(uintptr_t)code->image, code->address});
	vec_resize(&accesses->instructions, accesses->ids.count);
	struct instruction_accesses *instruction = &accesses->instructions.items[id];
	uint64_t samples = bucket_counts(profile, bucket).samples;
	if (access.operation & ACCESS_LOAD) {
		instruction->loads += samples;
		instruction->origins[access.origin] += samples;
		instruction->load_latency += samples * bucket_get(profile, bucket, DIM_WEIGHT);
	} else {
		instruction->stores += samples;
	}
	if (profile->dimensions & BIT(DIM_DATA_ADDRESS))
		add_name(accesses, types, bucket_access(profile, bucket), &instruction->data);
}

struct error *access_profile_scan(struct access_profile *accesses, struct session *session,
                                  const struct selection *selection)
{
	TRY(recording_check_accesses(&session->recording));
	struct query own = {BIT(DIM_LOCATION) | BIT(DIM_DATA_SOURCE) | BIT(DIM_WEIGHT) |
	                        (selection->data.count ? ACCESS_DIMENSIONS : 0),
	                    .selection = selection};
	AUTO(profile_free) struct profile profile = {0};
	TRY(profile_build(&profile, session, &own));
	accesses->ids = KEY_TABLE(2, 0);
	struct field_refs *types = field_refs_new();
	for (size_t bucket = 0; bucket < profile.bucket_count; bucket++)
		add_bucket(accesses, types, &profile, bucket);
	field_refs_free(types);
	return NULL;
}

const struct instruction_accesses *access_profile_at(const struct access_profile *accesses,
                                                     struct image *image, uint64_t address)
{
	uint32_t id = key_table_find(&accesses->ids, (uint64_t[]){(uintptr_t)image, address});
	return id == NO_ID ? NULL : &accesses->instructions.items[id];
}
