#include "image/dwarf/lists.h"

#include "image/dwarf/debug_info.h"

enum {
	/* Entries may share a list, so a small unit could ask for any number. */
	RANGE_ALLOWANCE = 2 << 20,
	RANGES_PER_BYTE = 4,
};

struct list {
	struct dwarf_unit *unit;
	struct dwarf_file *file;
	enum dwarf_section section;
	uint64_t offset;
	struct cursor cursor;
	uint64_t base;
	bool base_discarded;

	uint64_t start, end; /* of the current item */
	struct bytes expression;
};

/* DWARF 5's kinds of item, which range lists and location lists number differently. */
enum item_kind {
	ITEM_END,
	ITEM_BASE_INDEX,
	ITEM_INDEX_INDEX,
	ITEM_INDEX_LENGTH,
	ITEM_OFFSET_PAIR,
	ITEM_DEFAULT,
	ITEM_BASE,
	ITEM_START_END,
	ITEM_START_LENGTH,
	ITEM_GNU_VIEW_PAIR,
};

enum step {
	STEP_END,
	STEP_SKIP,
	STEP_ITEM,
};

static struct list open_list(struct dwarf_unit *unit, const struct attribute *attribute,
                             bool of_locations)
{
	struct dwarf_unit *holder = unit_in_image(unit);
	struct list list = {.unit = unit, .file = unit->file, .offset = attribute->number};
	list.base = holder->base_address;
	list.base_discarded = list.base && debug_is_discarded(unit->file->owner, list.base);
	if (unit->format.version < 5 && of_locations) {
		list.section = DEBUG_LOC;
		list.offset += unit->loc_base;
	} else if (unit->format.version < 5) {
		list.section = DEBUG_RANGES;
		list.file = holder->file;
		list.offset += holder != unit ? holder->split_ranges_base : 0;
	} else {
		list.section = of_locations ? DEBUG_LOCLISTS : DEBUG_RNGLISTS;
	}
	if (attribute->form == DW_FORM_rnglistx || attribute->form == DW_FORM_loclistx) {
		uint64_t base = of_locations ? unit->loclists_base : unit->rnglists_base;
		struct cursor table = dwarf_cursor(list.file, list.section, base);
		cursor_take_array(&table, attribute->number, unit->format.offset_size);
		list.offset = base + dwarf_number(&table, unit->format.offset_size);
		if (table.overrun)
			list.offset = UINT64_MAX;
	}
	list.cursor = dwarf_cursor(list.file, list.section, list.offset);
	return list;
}

static uint64_t read_address(struct list *list)
{
	return dwarf_number(&list->cursor, list->unit->format.address_size);
}

static uint64_t read_indexed_address(struct list *list)
{
	return unit_address(list->unit, dwarf_uleb(&list->cursor));
}

static enum step set_base(struct list *list, uint64_t base)
{
	list->base = base;
	/* Before DWARF 5, a base of 0 is also how a list goes over to absolute addresses. */
	bool is_reset = !base && list->unit->format.version < 5;
	list->base_discarded = !is_reset && debug_is_discarded(list->file->owner, base);
	return STEP_SKIP;
}

static enum step set_relative(struct list *list, uint64_t start, uint64_t end)
{
	list->start = list->base + start;
	list->end = list->base_discarded ? list->start : list->base + end;
	return STEP_ITEM;
}

static enum step read_pair(struct list *list)
{
	uint64_t start = read_address(list), end = read_address(list);
	if (!start && !end)
		return STEP_END;
	if (start == bit_field(UINT64_MAX, 0, 8 * list->unit->format.address_size))
		return set_base(list, end);
	return set_relative(list, start, end);
}

static enum step read_item(struct list *list)
{
	struct cursor *cursor = &list->cursor;
	unsigned kind = cursor_u8(cursor);
	if (list->section == DEBUG_RNGLISTS && kind >= ITEM_DEFAULT)
		kind = kind <= DW_RLE_start_length ? kind + 1 : UINT8_MAX;
	switch (kind) {
	case ITEM_END:
		return STEP_END;
	case ITEM_BASE_INDEX:
		return set_base(list, read_indexed_address(list));
	case ITEM_BASE:
		return set_base(list, read_address(list));
	case ITEM_INDEX_INDEX:
		list->start = read_indexed_address(list);
		list->end = read_indexed_address(list);
		return STEP_ITEM;
	case ITEM_INDEX_LENGTH:
		list->start = read_indexed_address(list);
		list->end =
		    list->start + (list->section == DEBUG_LOC ? cursor_u32(cursor) : dwarf_uleb(cursor));
		return STEP_ITEM;
	case ITEM_OFFSET_PAIR:
		list->start = dwarf_uleb(cursor);
		return set_relative(list, list->start, dwarf_uleb(cursor));
	case ITEM_DEFAULT: /* no compiler gives one; it counts as covering nothing */
		list->start = list->end = 0;
		return STEP_ITEM;
	case ITEM_START_END:
		list->start = read_address(list);
		list->end = read_address(list);
		return STEP_ITEM;
	case ITEM_START_LENGTH:
		list->start = read_address(list);
		list->end = list->start + dwarf_uleb(cursor);
		return STEP_ITEM;
	case ITEM_GNU_VIEW_PAIR:
		dwarf_uleb(cursor);
		dwarf_uleb(cursor);
		return STEP_SKIP;
	default:
		cursor_fail(cursor);
		return STEP_END;
	}
}

/* Moves to the next item that covers live code. */
static bool list_next(struct list *list)
{
	struct cursor *cursor = &list->cursor;
	bool has_pairs =
	    list->section == DEBUG_RANGES || (list->section == DEBUG_LOC && !list->file->is_split);
	for (;;) {
		enum step step = has_pairs ? read_pair(list) : read_item(list);
		if (step == STEP_ITEM && list->section == DEBUG_LOC)
			list->expression = cursor_bytes(cursor, cursor_u16(cursor));
		if (step == STEP_ITEM && list->section == DEBUG_LOCLISTS)
			list->expression = cursor_bytes(cursor, dwarf_uleb(cursor));
		if (cursor->overrun)
			unit_damaged(list->unit, "a range or location list that is malformed or has no end");
		if (cursor->overrun || step == STEP_END)
			return false;
		if (step == STEP_ITEM && debug_is_live(list->file->owner, list->start, list->end))
			return true;
	}
}

bool entry_add_ranges(const struct entry *entry, uint32_t owner, address_range_vec *ranges)
{
	const struct attribute *high = entry_attribute(entry, DW_AT_high_pc);
	uint64_t start, end;
	if (high && entry_address(entry, DW_AT_low_pc, &start)) {
		if (!entry_address(entry, DW_AT_high_pc, &end))
			end = start + high->number;
		if (debug_is_live(entry->unit->file->owner, start, end))
			vec_push(ranges, (struct address_range){start, end, owner});
		return true;
	}
	const struct attribute *attribute = entry_attribute(entry, DW_AT_ranges);
	if (!attribute)
		return false;
	for (struct list list = open_list(entry->unit, attribute, false); list_next(&list);) {
		if (ranges->count >= RANGE_ALLOWANCE + RANGES_PER_BYTE * entry->unit->bytes.size) {
			unit_damaged(entry->unit, "more address ranges than the limit for its size");
			break;
		}
		vec_push(ranges, (struct address_range){list.start, list.end, owner});
	}
	return true;
}

void entry_add_locations(const struct entry *entry, unsigned name,
                         const struct address_range *scope, size_t scope_count,
                         located_vec *locations)
{
	const struct attribute *attribute = entry_attribute(entry, name);
	if (!attribute)
		return;
	if (attribute->data) {
		struct bytes expression = {attribute->data, attribute->number};
		for (size_t i = 0; i < scope_count; i++)
			vec_push(locations, (struct located){scope[i].start, scope[i].end, expression});
		return;
	}
	for (struct list list = open_list(entry->unit, attribute, true); list_next(&list);)
		vec_push(locations, (struct located){list.start, list.end, list.expression});
}
