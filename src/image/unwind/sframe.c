/*
 * Reads SFrame, versions 1 to 3, for x86-64 and AArch64. It gives the CFA, the return address and
 * the frame pointer, and says nothing of other registers.
 */
#include "image/unwind/frame_formats.h"

enum {
	SEGMENT_SFRAME = 0x6474e554,
	MAGIC = 0xdee2,
	FLAG_SORTED = 1,
	FLAG_STARTS_FROM_FIELD = 4,
	ABI_AARCH64_BIG = 1,
	ABI_AARCH64_LITTLE = 2,
	ABI_X86_64 = 3,
	FUNCTION_REPEATS = 1 << 4, /* its rows hold for each of several stubs */
	FUNCTION_IS_SIGNAL_FRAME = 1 << 7,
	FUNCTION_KIND_MASK = 0x1f,
	FIRST_STUB_SIZE = 16, /* version 1 does not say */
};

struct sframe {
	const struct elf_file *file;
	struct bytes bytes, functions, rows;
	uint64_t address;
	uint8_t version, flags, function_size;
	int8_t return_offset; /* 0 if each row has its own */
};

struct sframe_function {
	uint64_t start;
	uint32_t size, row_count;
	uint8_t info, kind, stub_size;
	struct cursor rows;
};

static bool find_bytes(const struct elf_file *file, struct sframe *sframe)
{
	const struct elf_section *section = elf_section_named(file, ".sframe");
	const struct elf_segment *segment = elf_segment_of_type(file, SEGMENT_SFRAME);
	sframe->address = section ? section->address : segment ? segment->address : 0;
	return sframe->address && elf_bytes_at(file, sframe->address, &sframe->bytes);
}

static bool open_sframe(const struct elf_file *file, struct sframe *sframe)
{
	static const uint8_t function_sizes[] = {[1] = 17, [2] = 20, [3] = 16};
	*sframe = (struct sframe){.file = file};
	if (!find_bytes(file, sframe))
		return false;
	struct cursor header = elf_cursor(file, sframe->bytes);
	uint16_t magic = cursor_u16(&header);
	sframe->version = cursor_u8(&header);
	sframe->flags = cursor_u8(&header);
	uint8_t abi = cursor_u8(&header);
	cursor_u8(&header); /* a fixed place of the frame pointer, which neither ABI has */
	sframe->return_offset = (int8_t)cursor_u8(&header);
	uint8_t extra_size = cursor_u8(&header);
	uint64_t function_count = cursor_u32(&header);
	cursor_u32(&header); /* the number of rows */
	uint32_t rows_size = cursor_u32(&header), functions_at = cursor_u32(&header);
	uint32_t rows_at = cursor_u32(&header);
	cursor_take(&header, extra_size);
	struct bytes body = cursor_bytes(&header, cursor_left(&header));
	bool is_known = file->machine == EM_AARCH64
	                    ? abi == ABI_AARCH64_BIG || abi == ABI_AARCH64_LITTLE
	                    : file->machine == EM_X86_64 && abi == ABI_X86_64;
	if (header.overrun || magic != MAGIC || !is_known || !(sframe->flags & FLAG_SORTED) ||
	    !sframe->version || sframe->version >= ARRAY_COUNT(function_sizes))
		return false;
	sframe->function_size = function_sizes[sframe->version];
	return bytes_slice(body, functions_at, function_count * sframe->function_size,
	                   &sframe->functions) &&
	       bytes_slice(body, rows_at, rows_size, &sframe->rows);
}

static struct sframe_function read_function(const struct sframe *sframe, size_t index)
{
	struct cursor entry = elf_cursor(sframe->file, sframe->functions);
	cursor_take(&entry, index * sframe->function_size);
	struct sframe_function function = {.start = sframe->address,
	                                   .rows = elf_cursor(sframe->file, sframe->rows)};
	if (sframe->flags & FLAG_STARTS_FROM_FIELD)
		function.start += entry.at - sframe->bytes.data;
	bool is_split = sframe->version >= 3; /* the rest of the entry lies before its rows */
	function.start += is_split ? cursor_u64(&entry) : (uint64_t)(int32_t)cursor_u32(&entry);
	function.size = cursor_u32(&entry);
	cursor_take(&function.rows, cursor_u32(&entry));
	struct cursor *rest = is_split ? &function.rows : &entry;
	function.row_count = is_split ? cursor_u16(rest) : cursor_u32(rest);
	function.info = cursor_u8(rest);
	function.kind = is_split ? cursor_u8(rest) & FUNCTION_KIND_MASK : 0;
	function.stub_size = sframe->version == 1 ? FIRST_STUB_SIZE : cursor_u8(rest);
	return function;
}

static bool find_function(const struct sframe *sframe, uint64_t address,
                          struct sframe_function *function)
{
	size_t low = 0, high = sframe->functions.size / sframe->function_size;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (read_function(sframe, middle).start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low)
		*function = read_function(sframe, low - 1);
	return low && address - function->start < function->size;
}

/* Sizes are given as 0, 1 or 2, for 1, 2 or 4 bytes. */
static uint32_t read_unsigned(struct cursor *cursor, unsigned size)
{
	if (size > 2)
		cursor_fail(cursor);
	return size == 0 ? cursor_u8(cursor) : size == 1 ? cursor_u16(cursor) : cursor_u32(cursor);
}

static int64_t read_signed(struct cursor *cursor, unsigned size)
{
	uint32_t value = read_unsigned(cursor, size);
	return size == 0 ? (int8_t)value : size == 1 ? (int16_t)value : (int32_t)value;
}

/* A row is a byte that describes its offsets, then those of the CFA, return address and frame. */
static bool read_row(const struct sframe *sframe, struct cursor row,
                     const struct arch_registers *registers, struct frame_rules *rules)
{
	uint8_t info = cursor_u8(&row);
	unsigned count = bit_field(info, 1, 4), size = bit_field(info, 5, 2);
	*rules = (struct frame_rules){
	    .cfa = {.kind = RULE_IS_REGISTER,
	            .base = info & 1 ? registers->stack_slot : registers->frame_slot},
	    .origin = RULES_SFRAME,
	    .return_slot = registers->link_slot == NO_SLOT ? SLOT_RETURN : registers->link_slot};
	if (!count--) {
		frame_rules_set(rules,
		                (struct register_rule){.kind = RULE_UNDEFINED, .slot = rules->return_slot});
		return !row.overrun;
	}
	rules->cfa.offset = read_signed(&row, size);
	if (sframe->return_offset) {
		frame_rules_save_at(rules, rules->return_slot, sframe->return_offset);
	} else if (count) {
		frame_rules_save_at(rules, rules->return_slot, read_signed(&row, size));
		count--;
	}
	if (count)
		frame_rules_save_at(rules, registers->frame_slot, read_signed(&row, size));
	return !row.overrun;
}

bool sframe_rules_at(const struct elf_file *file, const struct arch_registers *registers,
                     uint64_t address, struct frame_rules *rules)
{
	struct sframe sframe;
	struct sframe_function function;
	/* Other kinds of function have rows of another form. */
	if (!open_sframe(file, &sframe) || !find_function(&sframe, address, &function) ||
	    function.kind || function.info & FUNCTION_IS_SIGNAL_FRAME)
		return false;
	uint64_t offset = address - function.start;
	if (function.info & FUNCTION_REPEATS && function.stub_size)
		offset %= function.stub_size;
	struct cursor *rows = &function.rows, found = {0};
	for (uint32_t left = function.row_count; left && !rows->overrun; left--) {
		if (read_unsigned(rows, bit_field(function.info, 0, 4)) > offset)
			break;
		found = *rows;
		uint8_t info = cursor_u8(rows);
		cursor_take(rows, bit_field(info, 1, 4) << bit_field(info, 5, 2));
	}
	return found.at && !rows->overrun && read_row(&sframe, found, registers, rules);
}
