#include "query/field_refs.h"

#include "base/parallel.h"
#include "image/lines.h"

#include <elf.h>
#include <inttypes.h>

struct data_places {
	pthread_mutex_t lock;
	struct key_table functions, instructions; /* symbol; symbol, address and is_late */
	VEC(struct pointer_map) maps;
	VEC(struct field_ref) operands;
};

struct sampled_access site_access(const struct profile *profile, size_t site)
{
	struct sampled_access access = {.code = *site_location(profile, site, DIM_LOCATION),
	                                .ip = site_get(profile, site, DIM_IP),
	                                .address = site_get(profile, site, DIM_DATA_ADDRESS)};
	if (access.address)
		access.data = *site_location(profile, site, DIM_DATA_LOCATION);
	else
		access.is_late =
		    session_event(profile->session, site_get(profile, site, DIM_EVENT))->has_skid;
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

struct data_places *data_places_new(void)
{
	struct data_places *places = NEW(struct data_places);
	pthread_mutex_init(&places->lock, NULL);
	places->functions = KEY_TABLE(1, 0);
	places->instructions = KEY_TABLE(3, 0);
	return places;
}

void data_places_free(struct data_places *places)
{
	if (!places)
		return;
	vec_each (map, &places->maps)
		pointer_map_free(map);
	vec_free(&places->maps);
	vec_free(&places->operands);
	key_table_free(&places->functions);
	key_table_free(&places->instructions);
	pthread_mutex_destroy(&places->lock);
	free(places);
}

static const struct pointer_map *map_of(struct data_places *places, const struct location *code)
{
	uint32_t id = key_table_add(&places->functions, (uint64_t[]){(uintptr_t)code->symbol});
	if (id == places->maps.count)
		pointer_map_build(vec_add(&places->maps), code->image, code->symbol);
	return &places->maps.items[id];
}

struct field_ref data_places_find(struct data_places *places, const struct sampled_access *access)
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
	LOCK_SCOPE(&places->lock);
	uint32_t id =
	    key_table_add(&places->instructions,
	                  (uint64_t[]){(uintptr_t)code->symbol, code->address, access->is_late});
	if (id == places->operands.count) {
		const struct pointer_map *map = map_of(places, code);
		vec_push(&places->operands, access->is_late ? pointer_map_access_before(map, code->address)
		                                            : pointer_map_access(map, code->address));
	}
	return places->operands.items[id];
}

unsigned data_places_access_size(struct data_places *places, const struct location *code)
{
	if (!code->symbol)
		return 0;
	LOCK_SCOPE(&places->lock);
	const struct data_flow *flow = pointer_map_flow(map_of(places, code), code->address);
	return flow && flow->accesses ? flow->size : 0;
}

const char *data_place_type_name(const struct field_ref *place)
{
	return place->type                 ? place->type->name
	       : place->is_stack_operation ? "(stack operation)"
	                                   : "(unknown)";
}

void data_place_describe(const struct field_ref *place, struct strbuf *text)
{
	strbuf_puts(text, data_place_type_name(place));
	if (place->offset_unknown)
		strbuf_puts(text, " (unknown offset)");
	if (!place->type || place->offset_unknown)
		return;
	AUTO(strbuf_free) struct strbuf path = {0};
	struct data_field field;
	data_type_field_at(place->type, place->offset, &field, &path);
	const char *name = path.size ? strbuf_string(&path) : "no field";
	strbuf_printf(text, " +%#" PRIx64 " (%s)", place->offset, name + (name[0] == '.'));
}

void data_place_name(const struct field_ref *place, struct strbuf *text)
{
	struct data_field field;
	strbuf_printf(text, place->variable ? "%s" : "(%s)", place->variable ?: place->type->name);
	if (place->offset_unknown)
		strbuf_puts(text, " at an unknown offset");
	else if (!data_type_field_at(place->type, place->offset, &field, text))
		strbuf_printf(text, "+%#" PRIx64, place->offset);
}
