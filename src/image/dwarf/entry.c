#include "image/dwarf/entry.h"

#include "image/dwarf/unit.h"
#include "image/elf/sparse_content.h"

enum {
	LONGEST_ORIGIN_CHAIN = 16
};

static struct walk start_walk(struct dwarf_unit *unit, uint64_t offset)
{
	struct walk walk = {.unit = unit, .cursor = cursor_over(unit->bytes, unit->file->swap)};
	cursor_take(&walk.cursor, offset);
	return walk;
}

struct walk walk_from(struct entry_ref ref)
{
	unit_open(ref.unit);
	unit_load(ref.unit);
	return start_walk(ref.unit, ref.offset);
}

struct walk walk_unit(struct dwarf_unit *unit)
{
	return walk_from((struct entry_ref){unit, unit->header_size});
}

static bool walk_failed(struct walk *walk, const char *fault)
{
	dwarf_damaged(walk->unit->file, walk->unit->section, walk->unit->offset + walk->offset,
	              "the entry %s", fault);
	cursor_fail(&walk->cursor);
	return false;
}

static inline void read_attributes(struct walk *walk, struct entry *entry)
{
	const struct abbreviation *abbreviation = walk->abbreviation;
	struct cursor specifications = {.at = abbreviation->specifications,
	                                .end = walk->unit->abbreviations->section_end};
	entry->unit = walk->unit;
	entry->offset = walk->offset;
	entry->tag = walk->tag;
	entry->count = abbreviation->attribute_count;
	for (unsigned i = 0; i < abbreviation->attribute_count; i++) {
		struct attribute *attribute = &entry->attributes[i];
		attribute->name = dwarf_uleb(&specifications);
		attribute->form = dwarf_uleb(&specifications);
		if (attribute->form == DW_FORM_implicit_const) {
			attribute->number = cursor_sleb(&specifications);
			attribute->data = NULL;
		} else {
			form_read(&walk->cursor, walk->unit->format, attribute);
		}
	}
}

bool walk_read(struct walk *walk, struct entry *entry)
{
	read_attributes(walk, entry);
	walk->values_read = true;
	return !walk->cursor.overrun || walk_failed(walk, "runs past the end of its unit");
}

static bool skip_values(struct walk *walk)
{
	int size = walk->abbreviation->size;
	if (size != FORM_SIZE_VARIES && (size_t)size <= cursor_left(&walk->cursor))
		return cursor_take(&walk->cursor, size);
	struct entry unused;
	return walk_read(walk, &unused);
}

bool walk_next(struct walk *walk)
{
	if (walk->cursor.overrun)
		return false;
	if (walk->abbreviation) {
		if (!walk->values_read && !skip_values(walk))
			return false;
		walk->depth += walk->abbreviation->has_children;
		if (!walk->depth)
			return false;
	}
	uint64_t code;
	do {
		/* Some compilers leave out the last null entries. */
		if (!cursor_left(&walk->cursor))
			return false;
		walk->offset = walk->cursor.at - walk->unit->bytes.data;
		code = dwarf_uleb(&walk->cursor);
		if (!code && --walk->depth <= 0)
			return false;
	} while (!code);
	walk->abbreviation = abbreviations_find(walk->unit->abbreviations, code);
	if (!walk->abbreviation)
		return walk_failed(walk, "has an unknown abbreviation code");
	walk->tag = walk->abbreviation->tag;
	walk->values_read = false;
	return true;
}

bool walk_next_child(struct walk *walk, struct entry *child)
{
	while (walk_next(walk))
		if (walk->depth == 1)
			return walk_read(walk, child);
	return false;
}

/* The root entries of all units may be needed to find an address, and those load nothing. */
static bool read_root_from_head(struct dwarf_unit *unit, struct entry *entry)
{
	struct bytes head = {unit->bytes.data, MIN(unit->bytes.size, SPARSE_HEAD_SIZE)};
	struct walk walk = {unit, cursor_over(head, unit->file->swap), .offset = unit->header_size};
	cursor_take(&walk.cursor, walk.offset);
	walk.abbreviation = abbreviations_find(unit->abbreviations, dwarf_uleb(&walk.cursor));
	if (!walk.abbreviation)
		return false;
	walk.tag = walk.abbreviation->tag;
	read_attributes(&walk, entry);
	return !walk.cursor.overrun;
}

bool entry_read_opened(struct dwarf_unit *unit, uint64_t offset, struct entry *entry)
{
	if (offset == unit->header_size && read_root_from_head(unit, entry))
		return true;
	unit_load(unit);
	struct walk walk = start_walk(unit, offset);
	if (offset >= unit->header_size && walk_next(&walk))
		return walk_read(&walk, entry);
	unit_damaged(unit, "no entry where a reference or its header leads");
	return false;
}

bool entry_read(struct dwarf_unit *unit, uint64_t offset, struct entry *entry)
{
	unit_open(unit);
	return entry_read_opened(unit, offset, entry);
}

bool entry_address(const struct entry *entry, unsigned name, uint64_t *address)
{
	const struct attribute *attribute = entry_attribute(entry, name);
	switch (attribute ? attribute->form : 0) {
	case DW_FORM_addr:
		*address = attribute->number;
		return true;
	case DW_FORM_addrx:
	case DW_FORM_addrx1:
	case DW_FORM_addrx2:
	case DW_FORM_addrx3:
	case DW_FORM_addrx4:
	case DW_FORM_GNU_addr_index:
		*address = unit_address(entry->unit, attribute->number);
		return true;
	default:
		return false;
	}
}

static struct entry_ref ref_in_file(struct dwarf_unit *from, struct dwarf_file *file,
                                    uint64_t offset)
{
	struct dwarf_unit *unit = file ? dwarf_unit_at(file, offset) : NULL;
	if (file && !unit)
		unit_damaged(from, "a reference outside all units");
	return (struct entry_ref){unit, unit ? offset - unit->offset : 0};
}

static struct entry_ref ref_of_signature(const struct dwarf_unit *from, uint64_t signature)
{
	struct dwarf_unit *unit = dwarf_unit_by_id(from->file, true, signature);
	return (struct entry_ref){unit, unit ? unit->type_offset : 0};
}

struct entry_ref entry_reference(const struct entry *entry, unsigned name)
{
	const struct attribute *attribute = entry_attribute(entry, name);
	struct dwarf_unit *unit = entry->unit;
	switch (attribute ? attribute->form : 0) {
	case DW_FORM_ref1:
	case DW_FORM_ref2:
	case DW_FORM_ref4:
	case DW_FORM_ref8:
	case DW_FORM_ref_udata:
		return (struct entry_ref){unit, attribute->number};
	case DW_FORM_ref_addr:
		return ref_in_file(unit, unit->file, attribute->number);
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
	case DW_FORM_GNU_ref_alt:
		return ref_in_file(unit, dwarf_alt_file(unit->file), attribute->number);
	case DW_FORM_ref_sig8:
		return ref_of_signature(unit, attribute->number);
	default:
		return (struct entry_ref){0};
	}
}

static void fill_declaration(struct declaration *declaration, const struct entry *entry)
{
	declaration->first = entry_ref(entry);
	declaration->name = declaration->name ?: entry_string(entry, DW_AT_name);
	if (!declaration->linkage_name)
		declaration->linkage_name =
		    entry_string(entry, DW_AT_linkage_name) ?: entry_string(entry, DW_AT_MIPS_linkage_name);
	if (!declaration->type.unit)
		declaration->type = entry_reference(entry, DW_AT_type);
	if (!declaration->file_unit && entry_attribute(entry, DW_AT_decl_file)) {
		declaration->file_unit = unit_in_image(entry->unit);
		declaration->file = entry_number(entry, DW_AT_decl_file, 0);
	}
	declaration->line = declaration->line ?: entry_number(entry, DW_AT_decl_line, 0);
}

struct declaration entry_declaration(struct entry_ref ref)
{
	struct declaration declaration = {0};
	struct entry entry;
	for (unsigned step = 0; entry_read_at(ref, &entry); step++) {
		if (step == LONGEST_ORIGIN_CHAIN) {
			unit_damaged(entry.unit, "entries that are each other's origin");
			break;
		}
		fill_declaration(&declaration, &entry);
		ref = entry_reference(&entry, DW_AT_abstract_origin);
		if (!ref.unit)
			ref = entry_reference(&entry, DW_AT_specification);
		if (!ref.unit)
			ref = entry_reference(&entry, DW_AT_signature);
	}
	return declaration;
}
