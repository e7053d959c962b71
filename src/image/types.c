#include "image/types.h"

#include "image/dwarf/data_info.h"
#include "image/dwarf/expression.h"
#include "image/dwarf/names.h"

#include <inttypes.h>

enum {
	DEEPEST_TYPE = 256,
	BEING_READ = 1,       /* in place of a pointer */
	DEEPEST = 256,        /* of types inside types */
	MOST_STEPS = 1 << 16, /* unions of unions multiply the ways to one byte */
};

struct known_type {
	struct data_type type; /* first, so that it leads back here */
	struct data_info *data;
	struct entry_ref pointee; /* read only when asked for, since pointers lead everywhere */
};

typedef VEC(struct data_member) member_vec;

static const struct known_type unknown_type = {.type = {.kind = TYPE_UNKNOWN, .name = "?"}};

static const struct known_type *read_type(struct data_info *data, struct entry_ref ref,
                                          unsigned depth);

static const struct known_type *read_type_of(struct data_info *data, const struct entry *entry,
                                             unsigned depth)
{
	return read_type(data, entry_reference(entry, DW_AT_type), depth + 1);
}

static void name_type(struct known_type *known, const struct entry *entry,
                      unsigned outer_dimensions)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	add_type_name(&name, entry_ref(entry), outer_dimensions);
	known->type.name = arena_strdup(&known->data->storage, strbuf_string(&name));
}

static struct known_type *new_type(struct data_info *data, const struct entry *entry,
                                   enum type_kind kind, unsigned outer_dimensions)
{
	struct known_type *known = ARENA_NEW(&data->storage, struct known_type);
	const struct attribute *size = entry_attribute(entry, DW_AT_byte_size);
	known->data = data;
	known->type.kind = kind;
	known->type.size = size && form_is_constant(size->form) ? size->number : 0;
	name_type(known, entry, outer_dimensions);
	return known;
}

static const struct known_type *read_typedef(struct data_info *data, const struct entry *entry,
                                             unsigned depth)
{
	const struct known_type *aliased = read_type_of(data, entry, depth);
	struct known_type *known = arena_copy(&data->storage, aliased, sizeof *aliased);
	known->data = data;
	name_type(known, entry, 0);
	return known;
}

/* These count from 1, or lay dimensions out the other way round. */
static bool has_foreign_arrays(unsigned language)
{
	return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
	       language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
	       language == DW_LANG_Fortran08 || language == DW_LANG_Ada83 ||
	       language == DW_LANG_Ada95 || language == DW_LANG_Pascal83;
}

static const struct known_type *read_array(struct data_info *data, const struct entry *entry,
                                           unsigned depth)
{
	struct dimensions dimensions = array_dimensions(entry);
	if (!dimensions.count || has_foreign_arrays(entry->unit->language))
		return &unknown_type;
	const struct known_type *element = read_type_of(data, entry, depth);
	for (unsigned i = dimensions.count; i--;) {
		struct known_type *array = new_type(data, entry, TYPE_ARRAY, i);
		array->type.element = &element->type;
		array->type.members_hash = element->type.members_hash;
		array->type.element_count = dimensions.lengths[i];
		if (__builtin_mul_overflow(element->type.size, dimensions.lengths[i], &array->type.size))
			return &unknown_type;
		element = array;
	}
	return element;
}

/* Returns false for a virtual base. */
static bool read_member_offset(const struct entry *entry, uint64_t *offset)
{
	const struct attribute *location = entry_attribute(entry, DW_AT_data_member_location);
	*offset = location ? location->number : 0;
	return !location || !location->data ||
	       expression_member_offset(entry->unit, (struct bytes){location->data, location->number},
	                                offset);
}

static void place_bit_field(const struct entry *entry, struct data_member *member)
{
	uint64_t bit = 8 * member->offset + entry_number(entry, DW_AT_data_bit_offset, 0);
	const struct attribute *from_top = entry_attribute(entry, DW_AT_bit_offset);
	if (from_top && entry->unit->file->elf->is_big_endian)
		bit += from_top->number;
	else if (from_top)
		bit += 8 * entry_number(entry, DW_AT_byte_size, member->size) - from_top->number -
		       member->bit_size;
	member->offset = bit / 8;
	member->first_bit = bit % 8;
	member->size = (member->first_bit + (uint64_t)member->bit_size + 7) / 8;
}

static void add_member(struct data_info *data, const struct entry *entry, unsigned depth,
                       member_vec *members)
{
	struct data_member member = {.is_base_class = entry->tag == DW_TAG_inheritance};
	bool is_static = entry_attribute(entry, DW_AT_declaration);
	if (is_static || !read_member_offset(entry, &member.offset))
		return;
	member.name = entry_string(entry, DW_AT_name);
	member.type = &read_type_of(data, entry, depth)->type;
	member.size = member.type->size;
	member.bit_size = entry_number(entry, DW_AT_bit_size, 0);
	if (member.bit_size)
		place_bit_field(entry, &member);
	vec_push(members, member);
}

static const struct data_member *keep_by_offset(struct data_info *data, const member_vec *members)
{
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, members->count);
	for (size_t i = 0; i < members->count; i++)
		order[i] = (struct sort_pair){members->items[i].offset, i};
	sort_pairs(order, members->count);
	struct data_member *kept = ARENA_ARRAY(&data->storage, struct data_member, members->count);
	for (size_t i = 0; i < members->count; i++)
		kept[i] = members->items[order[i].value];
	return kept;
}

/* Not of their types' names, which compilers spell differently. */
static uint64_t hash_members(const member_vec *members)
{
	uint64_t hash = 0;
	vec_each (member, members) {
		hash = hash_step(hash, member->name ? hash_bytes(member->name, strlen(member->name)) : 1);
		hash = hash_step(hash_step(hash_step(hash, member->offset), member->size),
		                 member->type->members_hash);
	}
	return hash;
}

/* Compilers describe a C++ class in full only in the unit that has its vtable or constructor. */
static const struct known_type *read_declared(struct data_info *data, const struct entry *entry,
                                              unsigned depth)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	struct entry_ref definition = {0};
	if (add_qualified_name(&name, entry_ref(entry)))
		definition = data_find_definition(data, strbuf_string(&name));
	return definition.unit ? read_type(data, definition, depth + 1)
	                       : new_type(data, entry, TYPE_UNKNOWN, 0);
}

static const struct known_type *read_aggregate(struct data_info *data, const struct entry *entry,
                                               unsigned depth)
{
	if (entry_attribute(entry, DW_AT_declaration))
		return read_declared(data, entry, depth);
	struct known_type *known =
	    new_type(data, entry, entry->tag == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT, 0);
	AUTO_VEC member_vec members = {0};
	struct entry child;
	for (struct walk walk = walk_from(entry_ref(entry)); walk_next_child(&walk, &child);) {
		if (child.tag == DW_TAG_member || child.tag == DW_TAG_inheritance)
			add_member(data, &child, depth, &members);
		if (child.tag == DW_TAG_variant_part) { /* a Rust enum: its fields depend on its value */
			known->type.kind = TYPE_SCALAR;
			return known;
		}
	}
	known->type.members = keep_by_offset(data, &members);
	known->type.member_count = members.count;
	known->type.members_hash = hash_members(&members);
	return known;
}

static const struct known_type *read_simple(struct data_info *data, const struct entry *entry,
                                            unsigned depth)
{
	struct known_type *known = new_type(data, entry, TYPE_SCALAR, 0);
	uint64_t word_size = entry->unit->format.address_size, usual_size = 0;
	struct entry target;
	switch (entry->tag) {
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		known->type.kind = TYPE_POINTER;
		known->pointee = entry_reference(entry, DW_AT_type);
		usual_size = word_size;
		break;
	case DW_TAG_ptr_to_member_type: {
		bool to_function = entry_read_at(entry_reference(entry, DW_AT_type), &target) &&
		                   target.tag == DW_TAG_subroutine_type;
		usual_size = to_function ? 2 * word_size : word_size;
		break;
	}
	case DW_TAG_enumeration_type:
		usual_size = read_type_of(data, entry, depth)->type.size;
		break;
	}
	known->type.size = known->type.size ?: usual_size;
	if (!known->type.size)
		known->type.kind = TYPE_UNKNOWN;
	return known;
}

static const struct known_type *read_new_type(struct data_info *data, const struct entry *entry,
                                              unsigned depth)
{
	struct entry_ref in_type_unit = entry_reference(entry, DW_AT_signature);
	if (in_type_unit.unit)
		return read_type(data, in_type_unit, depth + 1);
	if (tag_is_qualifier(entry->tag))
		return read_type_of(data, entry, depth);
	if (tag_is_aggregate(entry->tag))
		return read_aggregate(data, entry, depth);
	if (entry->tag == DW_TAG_typedef)
		return read_typedef(data, entry, depth);
	if (entry->tag == DW_TAG_array_type)
		return read_array(data, entry, depth);
	return read_simple(data, entry, depth);
}

/* Called with the lock. */
static const struct known_type *read_type(struct data_info *data, struct entry_ref ref,
                                          unsigned depth)
{
	if (!ref.unit)
		return &unknown_type;
	uint64_t key[] = {(uintptr_t)ref.unit, ref.offset};
	uint64_t *slot = key_table_at(&data->types, key);
	if (*slot == BEING_READ || (!*slot && depth > DEEPEST_TYPE)) {
		unit_damaged(ref.unit, "a type that holds itself or is nested too deeply");
		return &unknown_type;
	}
	if (*slot)
		return (const struct known_type *)(uintptr_t)*slot;
	*slot = BEING_READ;
	struct entry entry;
	const struct known_type *known =
	    entry_read_at(ref, &entry) ? read_new_type(data, &entry, depth) : &unknown_type;
	*key_table_at(&data->types, key) = (uintptr_t)known;
	return known;
}

const struct data_type *data_type_at(struct data_info *data, struct entry_ref ref)
{
	LOCK_SCOPE(&data->lock);
	return &read_type(data, ref, 0)->type;
}

static const struct data_type *known_or_null(const struct data_type *type)
{
	return type->kind == TYPE_UNKNOWN ? NULL : type;
}

uint64_t data_type_identity(const struct data_type *type)
{
	return hash_step(hash_step(hash_bytes(type->name, strlen(type->name)), type->size),
	                 type->members_hash);
}

/* Returns NULL unless the type is a pointer to a known type. */
static const struct data_type *data_type_pointee(const struct data_type *type)
{
	const struct known_type *known = (const struct known_type *)type;
	return type->kind == TYPE_POINTER ? known_or_null(data_type_at(known->data, known->pointee))
	                                  : NULL;
}

const struct data_type *image_type_named(struct image *image, const char *name)
{
	struct data_info *data = image_data_info(image);
	return known_or_null(data_type_at(data, data_find_definition(data, name)));
}

struct descent {
	uint64_t target; /* the offset in the whole object */
	struct strbuf path;
	unsigned steps, depth;
	bool has_met_array;
};

static bool descend(struct descent *descent, const struct data_type *type, uint64_t start,
                    bool is_anonymous, struct data_field *field);

/* A struct may end in an array that goes on past it. */
static bool may_hold(const struct data_type *type, const struct data_member *member,
                     uint64_t offset)
{
	if (offset < member->offset)
		return false;
	bool is_last = member == &type->members[type->member_count - 1];
	return offset - member->offset < member->size ||
	       (is_last && !member->size && member->type->kind == TYPE_ARRAY);
}

static bool enter_member(struct descent *descent, const struct data_member *member, uint64_t start,
                         struct data_field *field)
{
	if (member->name) {
		strbuf_putc(&descent->path, '.');
		strbuf_puts(&descent->path, member->name);
	}
	if (!member->bit_size)
		return descend(descent, member->type, start + member->offset, !member->name, field);
	*field = (struct data_field){member->type, start + member->offset, member->size, true};
	return true;
}

static void narrow_to_overlap(struct data_field *field, const struct data_field *other)
{
	uint64_t start = MAX(field->offset, other->offset);
	uint64_t end = MIN(field->offset + field->size, other->offset + other->size);
	*field = (struct data_field){NULL, start, end - start, field->is_bit_field};
}

static void enclose(struct strbuf *path, size_t from)
{
	strbuf_extend(path, 1);
	memmove(path->data + from + 1, path->data + from, path->size - from - 1);
	path->data[from] = '{';
	strbuf_putc(path, '}');
}

static bool descend_members(struct descent *descent, const struct data_type *type, uint64_t start,
                            bool is_anonymous, struct data_field *field)
{
	struct strbuf *path = &descent->path;
	size_t path_start = path->size, found = 0;
	for (size_t i = 0; i < type->member_count; i++) {
		if (!may_hold(type, &type->members[i], descent->target - start))
			continue;
		size_t before = path->size;
		struct data_field inner;
		strbuf_puts(path, found ? "|" : "");
		if (!enter_member(descent, &type->members[i], start, &inner))
			path->size = before;
		else if (found++)
			narrow_to_overlap(field, &inner);
		else
			*field = inner;
	}
	if (found > 1 && type->kind == TYPE_UNION && !is_anonymous) {
		path->size = path_start;
		*field = (struct data_field){.type = type, .offset = start, .size = type->size};
	} else if (found > 1) {
		enclose(path, path_start);
	}
	return found;
}

static bool enter_type(struct descent *descent, const struct data_type *type, uint64_t start,
                       bool is_anonymous, struct data_field *field)
{
	uint64_t offset = descent->target - start;
	if (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION)
		return descend_members(descent, type, start, is_anonymous, field);
	if (type->kind != TYPE_ARRAY) {
		*field = (struct data_field){.type = type, .offset = start, .size = type->size};
		return offset < type->size;
	}
	uint64_t stride = type->element->size;
	if (!stride || (type->element_count && offset / stride >= type->element_count))
		return false;
	descent->has_met_array = true;
	strbuf_printf(&descent->path, "[%" PRIu64 "]", offset / stride);
	return descend(descent, type->element, descent->target - offset % stride, false, field);
}

static bool descend(struct descent *descent, const struct data_type *type, uint64_t start,
                    bool is_anonymous, struct data_field *field)
{
	descent->steps += descent->depth == DEEPEST ? MOST_STEPS : 1;
	if (descent->steps > MOST_STEPS)
		return false;
	descent->depth++;
	bool found = enter_type(descent, type, start, is_anonymous, field);
	descent->depth--;
	return found;
}

bool data_type_field_at(const struct data_type *type, uint64_t offset, struct data_field *field,
                        struct strbuf *path)
{
	struct descent descent = {.target = offset};
	bool found = descend(&descent, type, 0, false, field) && descent.steps <= MOST_STEPS;
	if (found && path)
		strbuf_add(path, descent.path.data, descent.path.size);
	strbuf_free(&descent.path);
	return found;
}

bool data_type_has_array_at(const struct data_type *type, uint64_t offset)
{
	struct descent descent = {.target = offset};
	struct data_field field;
	descend(&descent, type, 0, false, &field);
	strbuf_free(&descent.path);
	return descent.has_met_array;
}

const struct data_type *data_type_pointee_at(const struct data_type *type, uint64_t offset)
{
	struct data_field field;
	if (!data_type_field_at(type, offset, &field, NULL) || !field.type || field.offset != offset)
		return NULL;
	return data_type_pointee(field.type);
}
