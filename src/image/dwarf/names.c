#include "image/dwarf/names.h"

#include "image/dwarf/data_info.h"

#include <inttypes.h>

enum {
	DEEPEST_NAME = 64
};

/* Entries do not know their parents, so a unit's namespaces and classes are listed by offset. */
struct containers {
	VEC(struct container {
		const char *name; /* NULL for an anonymous class */
		uint32_t parent;
		int depth;
		uint64_t offset;
	}) list;
	address_range_vec innermost;
};

static bool is_c(unsigned language)
{
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	       language == DW_LANG_C11;
}

static void read_containers(void *argument)
{
	struct dwarf_unit *unit = argument;
	struct containers *containers = unit->containers = NEW(struct containers);
	struct walk walk = walk_unit(unit);
	uint32_t open = NO_ID;
	struct entry entry;
	while (!is_c(unit->language) && walk_next(&walk)) {
		for (; open != NO_ID && containers->list.items[open].depth >= walk.depth;
		     open = containers->list.items[open].parent)
			containers->innermost.items[open].end = walk.offset;
		bool is_namespace = walk.tag == DW_TAG_namespace;
		if (!walk.abbreviation->has_children || !(is_namespace || tag_is_aggregate(walk.tag)) ||
		    !walk_read(&walk, &entry))
			continue;
		const char *name = entry_declaration(entry_ref(&entry)).name;
		name = !name && is_namespace ? "(anonymous namespace)" : name;
		vec_push(&containers->list, (struct container){name, open, walk.depth, walk.offset});
		open = containers->list.count - 1;
		vec_push(&containers->innermost, (struct address_range){walk.offset + 1, UINT64_MAX, open});
	}
	ranges_flatten(&containers->innermost, LAST_RANGE_WINS);
}

void unit_free_containers(struct dwarf_unit *unit)
{
	if (!unit->containers)
		return;
	vec_free(&unit->containers->list);
	vec_free(&unit->containers->innermost);
	free(unit->containers);
}

static void add_containers(struct strbuf *name, const struct containers *containers, uint32_t index,
                           unsigned depth)
{
	if (index == NO_ID || depth == DEEPEST_NAME)
		return;
	const struct container *container = &containers->list.items[index];
	add_containers(name, containers, container->parent, depth + 1);
	if (container->name)
		strbuf_printf(name, "%s::", container->name);
}

static uint32_t container_of_entry(struct entry_ref ref)
{
	once_run(&ref.unit->containers_read, read_containers, ref.unit);
	return ranges_owner_at(&ref.unit->containers->innermost, ref.offset);
}

struct entry_ref entry_container(struct entry_ref ref)
{
	uint32_t index = container_of_entry(ref);
	return index == NO_ID
	           ? (struct entry_ref){0}
	           : (struct entry_ref){ref.unit, ref.unit->containers->list.items[index].offset};
}

bool add_qualified_name(struct strbuf *name, struct entry_ref ref)
{
	struct declaration declaration = entry_declaration(ref);
	if (!declaration.name)
		return false;
	uint32_t container = container_of_entry(declaration.first);
	add_containers(name, declaration.first.unit->containers, container, 0);
	strbuf_puts(name, declaration.name);
	return true;
}

static uint64_t subrange_length(const struct entry *subrange)
{
	const struct attribute *count = entry_attribute(subrange, DW_AT_count);
	const struct attribute *last = entry_attribute(subrange, DW_AT_upper_bound);
	if (count)
		return form_is_constant(count->form) ? count->number : 0;
	if (!last || !form_is_constant(last->form))
		return 0;
	/* A 32-bit target's bound of -1, for an array of no elements. */
	return last->form == DW_FORM_data4 && last->number == UINT32_MAX ? 0 : last->number + 1;
}

struct dimensions array_dimensions(const struct entry *array)
{
	struct dimensions dimensions = {0};
	struct entry child;
	struct walk walk = walk_from(entry_ref(array));
	while (dimensions.count < MAX_DIMENSIONS && walk_next_child(&walk, &child))
		if (child.tag == DW_TAG_subrange_type)
			dimensions.lengths[dimensions.count++] = subrange_length(&child);
	return dimensions;
}

bool tag_is_qualifier(unsigned tag)
{
	return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type || tag == DW_TAG_restrict_type ||
	       tag == DW_TAG_atomic_type || tag == DW_TAG_immutable_type;
}

static void wrap(struct strbuf *declarator, const char *before, const char *after)
{
	AUTO_FREE char *inner = strbuf_take(declarator);
	strbuf_printf(declarator, "%s%s%s", before, inner, after);
}

static bool is_indirect(struct strbuf *declarator)
{
	return declarator->size && strchr("*&", declarator->data[0]);
}

/* Returns false if the entry is a type with its own name, and not made from another. */
static bool extend_declarator(struct strbuf *declarator, const struct entry *entry,
                              unsigned outer_dimensions)
{
	if (entry_attribute(entry, DW_AT_name))
		return false;
	bool is_suffix = entry->tag == DW_TAG_array_type || entry->tag == DW_TAG_subroutine_type;
	if (is_suffix && is_indirect(declarator))
		wrap(declarator, "(", ")");
	switch (entry->tag) {
	case DW_TAG_pointer_type:
		wrap(declarator, "*", "");
		return true;
	case DW_TAG_reference_type:
		wrap(declarator, "&", "");
		return true;
	case DW_TAG_rvalue_reference_type:
		wrap(declarator, "&&", "");
		return true;
	case DW_TAG_ptr_to_member_type:
		wrap(declarator, "::*", "");
		return true;
	case DW_TAG_subroutine_type:
		strbuf_puts(declarator, "()");
		return true;
	case DW_TAG_array_type: {
		struct dimensions dimensions = array_dimensions(entry);
		for (unsigned i = outer_dimensions; i < dimensions.count; i++)
			strbuf_printf(declarator, "[%.0" PRIu64 "]", dimensions.lengths[i]);
		return true;
	}
	default:
		return tag_is_qualifier(entry->tag);
	}
}

static const char *keyword_of(unsigned tag)
{
	return tag == DW_TAG_structure_type     ? "struct "
	       : tag == DW_TAG_class_type       ? "class "
	       : tag == DW_TAG_union_type       ? "union "
	       : tag == DW_TAG_enumeration_type ? "enum "
	                                        : "";
}

void add_type_name(struct strbuf *name, struct entry_ref ref, unsigned outer_dimensions)
{
	AUTO(strbuf_free) struct strbuf declarator = {0};
	struct entry entry;
	bool readable;
	for (unsigned depth = 0; (readable = depth < DEEPEST_NAME && entry_read_at(ref, &entry)) &&
	                         extend_declarator(&declarator, &entry, depth ? 0 : outer_dimensions);
	     depth++)
		ref = entry_reference(&entry, DW_AT_type);

	if (readable) {
		strbuf_puts(name, keyword_of(entry.tag));
		if (!add_qualified_name(name, ref))
			strbuf_puts(name, "{...}");
	} else {
		strbuf_puts(name, ref.unit ? "?" : "void");
	}
	if (declarator.size)
		strbuf_printf(name, "%s%s", declarator.data[0] == '[' ? "" : " ",
		              strbuf_string(&declarator));
}
