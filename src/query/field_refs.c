#include "query/field_refs.h"

#include "base/parallel.h"
#include "image/lines.h"

#include <elf.h>
#include <inttypes.h>

struct field_refs {
	pthread_mutex_t lock;
	struct key_table functions, instructions; /* symbol; symbol, address and is_late */
	VEC(struct pointer_map) maps;
	VEC(struct field_ref) operands;
};

struct sampled_access bucket_access(const struct profile *profile, size_t bucket)
{
	struct sampled_access access = {.code = *bucket_location(profile, bucket, DIM_LOCATION),
	                                .ip = bucket_get(profile, bucket, DIM_IP),
	                                .address = bucket_get(profile, bucket, DIM_DATA_ADDRESS)};
	if (access.address)
		access.data = *bucket_location(profile, bucket, DIM_DATA_LOCATION);
	else
		access.is_late =
		    session_event(profile->session, bucket_get(profile, bucket, DIM_EVENT))->has_skid;
	return access;
}

struct location access_data_location(const struct sampled_access *access)
{
	struct location beside = access->code;
	if (!access->address || !beside.symbol)
		return access->data;
	enum image_kind kind = image_identity(beside.image)->kind;
	if (kind != IMAGE_FILE && kind != IMAGE_KERNEL)
		return access->data;
	beside.address += access->address - access->ip;
	beside.symbol = image_symbol_at(beside.image, beside.address);
	return beside.symbol && beside.symbol->type == STT_OBJECT ? beside : access->data;
}

struct field_refs *field_refs_new(void)
{
	struct field_refs *refs = NEW(struct field_refs);
	pthread_mutex_init(&refs->lock, NULL);
	refs->functions = KEY_TABLE(1, 0);
	refs->instructions = KEY_TABLE(3, 0);
	return refs;
}

void field_refs_free(struct field_refs *refs)
{
	if (!refs)
		return;
	vec_each (map, &refs->maps)
		pointer_map_free(map);
	vec_free(&refs->maps);
	vec_free(&refs->operands);
	key_table_free(&refs->functions);
	key_table_free(&refs->instructions);
	pthread_mutex_destroy(&refs->lock);
	free(refs);
}

static const struct pointer_map *map_of(struct field_refs *refs, const struct location *code)
{
	uint32_t id = key_table_add(&refs->functions, (uint64_t[]){(uintptr_t)code->symbol});
	if (id == refs->maps.count)
		pointer_map_build(vec_add(&refs->maps), code->image, code->symbol);
	return &refs->maps.items[id];
}

struct field_ref field_refs_find(struct field_refs *refs, const struct sampled_access *access)
{
	struct location data = access_data_location(access);
	const struct location *code = &access->code;
	if (data.symbol) {
		struct field_ref global = variable_field_ref(data.image, data.address);
		if (global.type)
			return global;
	}
	if (!code->symbol || !image_has_debug_info(code->image))
		return (struct field_ref){0};
	LOCK_SCOPE(&refs->lock);
	uint32_t id = key_table_add(
	    &refs->instructions, (uint64_t[]){(uintptr_t)code->symbol, code->address, access->is_late});
	if (id == refs->operands.count) {
		const struct pointer_map *map = map_of(refs, code);
		vec_push(&refs->operands, access->is_late ? pointer_map_access_before(map, code->address)
		                                          : pointer_map_access(map, code->address));
	}
	return refs->operands.items[id];
}

unsigned field_refs_access_size(struct field_refs *refs, const struct location *code)
{
	if (!code->symbol)
		return 0;
	LOCK_SCOPE(&refs->lock);
	const struct data_flow *flow = pointer_map_flow(map_of(refs, code), code->address);
	return flow && flow->accesses ? flow->size : 0;
}

const char *field_ref_type_name(const struct field_ref *ref)
{
	return ref->type                 ? ref->type->name
	       : ref->is_stack_operation ? "(stack operation)"
	                                 : "(unknown)";
}

void field_ref_describe(const struct field_ref *ref, struct strbuf *text)
{
	strbuf_puts(text, field_ref_type_name(ref));
	if (ref->offset_unknown)
		strbuf_puts(text, " (unknown offset)");
	if (!ref->type || ref->offset_unknown)
		return;
	AUTO(strbuf_free) struct strbuf path = {0};
	struct data_field field;
	data_type_field_at(ref->type, ref->offset, &field, &path);
	const char *name = path.size ? strbuf_string(&path) : "no field";
	strbuf_printf(text, " +%#" PRIx64 " (%s)", ref->offset, name + (name[0] == '.'));
}

void field_ref_name(const struct field_ref *ref, struct strbuf *text)
{
	struct data_field field;
	strbuf_printf(text, ref->variable ? "%s" : "(%s)", ref->variable ?: ref->type->name);
	if (ref->offset_unknown)
		strbuf_puts(text, " at an unknown offset");
	else if (!data_type_field_at(ref->type, ref->offset, &field, text))
		strbuf_printf(text, "+%#" PRIx64, ref->offset);
}
