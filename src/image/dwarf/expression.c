#include "image/dwarf/expression.h"

static bool take_if(struct cursor *cursor, uint8_t operation)
{
	return cursor_left(cursor) && *cursor->at == operation && cursor_take(cursor, 1);
}

static bool read_constant(struct cursor *cursor, uint8_t operation, uint64_t *value)
{
	if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
		*value = operation - DW_OP_lit0;
	} else if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
		unsigned size = 1 << (operation - DW_OP_const1u) / 2;
		*value = dwarf_number(cursor, size);
		if ((operation - DW_OP_const1u) % 2)
			*value = sign_extend(*value, 8 * size);
	} else if (operation == DW_OP_constu) {
		*value = dwarf_uleb(cursor);
	} else if (operation == DW_OP_consts) {
		*value = cursor_sleb(cursor);
	} else {
		return false;
	}
	return true;
}

/* Reads as many additions and subtractions of constants as follow. */
static uint64_t read_adjustments(struct cursor *cursor)
{
	for (uint64_t sum = 0, value;;) {
		struct cursor ahead = *cursor;
		uint8_t operation = cursor_u8(&ahead);
		bool is_constant = read_constant(&ahead, operation, &value);
		if (operation == DW_OP_plus_uconst)
			sum += dwarf_uleb(&ahead);
		else if (is_constant && take_if(&ahead, DW_OP_plus))
			sum += value;
		else if (is_constant && take_if(&ahead, DW_OP_minus))
			sum -= value;
		else
			return sum;
		*cursor = ahead;
	}
}

static int32_t read_register(struct cursor *cursor)
{
	uint64_t number = dwarf_uleb(cursor);
	return number <= INT32_MAX ? (int32_t)number : BASE_UNKNOWN;
}

static bool read_base(struct dwarf_unit *unit, struct cursor *cursor, struct location *location)
{
	uint8_t operation = cursor_u8(cursor);
	if (operation == DW_OP_regx || (operation >= DW_OP_reg0 && operation <= DW_OP_reg31)) {
		location->base = operation == DW_OP_regx ? read_register(cursor) : operation - DW_OP_reg0;
		location->is_value = true;
	} else if (operation == DW_OP_bregx ||
	           (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)) {
		location->base = operation == DW_OP_bregx ? read_register(cursor) : operation - DW_OP_breg0;
		location->offset = cursor_sleb(cursor);
	} else if (operation == DW_OP_fbreg) {
		location->base = BASE_FRAME;
		location->offset = cursor_sleb(cursor);
	} else if (operation == DW_OP_call_frame_cfa) {
		location->base = BASE_CFA;
	} else if (operation == DW_OP_addr) {
		location->base = BASE_IMAGE;
		location->offset = dwarf_number(cursor, unit->format.address_size);
	} else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index) {
		location->base = BASE_IMAGE;
		location->offset = unit_address(unit, dwarf_uleb(cursor));
	} else {
		return read_constant(cursor, operation, &location->offset);
	}
	return true;
}

bool expression_next_piece(struct dwarf_unit *unit, struct cursor *expression,
                           struct location *location)
{
	*location = (struct location){.base = BASE_UNKNOWN,
	                              .piece_start = location->piece_start + location->piece_size};
	if (!cursor_left(expression))
		return false;
	if (*expression->at != DW_OP_piece && !read_base(unit, expression, location))
		return false;
	location->offset += read_adjustments(expression);
	location->is_value |= take_if(expression, DW_OP_stack_value);
	if (take_if(expression, DW_OP_piece))
		location->piece_size = dwarf_uleb(expression);
	else if (cursor_left(expression))
		return false;
	return !expression->overrun;
}

bool expression_member_offset(struct dwarf_unit *unit, struct bytes expression, uint64_t *offset)
{
	struct cursor cursor = cursor_over(expression, unit->file->swap);
	*offset = read_adjustments(&cursor);
	return !cursor_left(&cursor) && !cursor.overrun;
}
