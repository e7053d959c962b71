#include "image/dwarf/form.h"

uint64_t dwarf_number(struct cursor *cursor, unsigned size)
{
	if (size == 4)
		return cursor_u32(cursor);
	if (size == 8)
		return cursor_u64(cursor);
	struct bytes bytes = cursor_bytes(cursor, size);
	bool big_endian = cursor->swap != HOST_IS_BIG_ENDIAN;
	uint64_t value = 0;
	for (size_t i = 0; i < bytes.size; i++)
		value = value << 8 | bytes.data[big_endian ? i : bytes.size - 1 - i];
	return value;
}

struct cursor dwarf_take_contribution(struct cursor *cursor, uint8_t *offset_size)
{
	uint64_t length = cursor_u32(cursor);
	*offset_size = length == UINT32_MAX ? 8 : 4;
	if (length == UINT32_MAX)
		length = cursor_u64(cursor);
	struct cursor content = cursor_over(cursor_bytes(cursor, length), cursor->swap);
	content.overrun = cursor->overrun;
	return content;
}

int form_size(uint64_t form, struct dwarf_format format)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sup8:
	case DW_FORM_ref_sig8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return format.address_size;
	case DW_FORM_ref_addr:
		return format.version == 2 ? format.address_size : format.offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return format.offset_size;
	case DW_FORM_block:
	case DW_FORM_block1:
	case DW_FORM_block2:
	case DW_FORM_block4:
	case DW_FORM_exprloc:
	case DW_FORM_string:
	case DW_FORM_sdata:
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
	case DW_FORM_indirect:
		return FORM_SIZE_VARIES;
	default:
		return FORM_UNKNOWN;
	}
}

static void read_block(struct cursor *cursor, uint64_t size, struct attribute *attribute)
{
	struct bytes block = cursor_bytes(cursor, size);
	attribute->data = block.data;
	attribute->number = block.size;
}

void form_read(struct cursor *cursor, struct dwarf_format format, struct attribute *attribute)
{
	attribute->data = NULL;
	while (UNLIKELY(attribute->form == DW_FORM_indirect))
		attribute->form = dwarf_uleb(cursor);
	switch (attribute->form) {
	case DW_FORM_flag_present:
		attribute->number = 1;
		return;
	case DW_FORM_string:
		attribute->data = (const uint8_t *)cursor_string(cursor);
		attribute->number = 0;
		return;
	case DW_FORM_sdata:
		attribute->number = cursor_sleb(cursor);
		return;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		return read_block(cursor, dwarf_uleb(cursor), attribute);
	case DW_FORM_block1:
		return read_block(cursor, cursor_u8(cursor), attribute);
	case DW_FORM_block2:
		return read_block(cursor, cursor_u16(cursor), attribute);
	case DW_FORM_block4:
		return read_block(cursor, cursor_u32(cursor), attribute);
	case DW_FORM_data16:
		return read_block(cursor, 16, attribute);
	}
	int size = form_size(attribute->form, format);
	if (size == FORM_UNKNOWN)
		cursor_fail(cursor);
	attribute->number = size >= 0 ? dwarf_number(cursor, size) : dwarf_uleb(cursor);
}

bool form_is_constant(unsigned form)
{
	return form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4 ||
	       form == DW_FORM_data8 || form == DW_FORM_sdata || form == DW_FORM_udata ||
	       form == DW_FORM_implicit_const;
}
