/* From an offset in a type to the field there. */
#include "image/types.h"

#include <inttypes.h>

enum {
	DEEPEST = 256,       /* of types inside types */
	MOST_STEPS = 1 << 16 /* unions of unions multiply the ways to one byte */
};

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
