/*
 * One pass in address order. Mapping symbols say where data and Thumb code lie; in a stripped
 * binary, data is what the code before it loads as a constant or uses as a jump table.
 */
#include "code/sweep.h"

struct sweep {
	struct function *function;
	const struct arch_code *code;
	struct decoder decoder;
	struct address_parts parts;
	enum content_kind content;
	size_t content_end;
	bool *is_data; /* for each byte, as the code tells; NULL until there is any */
};

static void mark_data(struct sweep *sweep, size_t offset, size_t size)
{
	size_t total = sweep->function->bytes.size;
	if (offset >= total || !size)
		return;
	if (!sweep->is_data)
		sweep->is_data = NEW_ARRAY(bool, total);
	memset(sweep->is_data + offset, true, MIN(size, total - offset));
}

/*
 * A Thumb jump table ends at the first of its cases. Entries of one or two bytes count halfwords;
 * those of four count bytes and have the Thumb bit set.
 */
static void mark_thumb_table(struct sweep *sweep, size_t start, unsigned stride)
{
	struct bytes bytes = sweep->function->bytes;
	bool swap = sweep->decoder.big_endian != HOST_IS_BIG_ENDIAN;
	size_t end = bytes.size, at = start;
	for (; at < end && end - at >= stride; at += stride) {
		const uint8_t *entry = bytes.data + at;
		int64_t distance = stride == 4   ? (int64_t)(int32_t)load_u32(entry, swap) - 1
		                   : stride == 2 ? load_u16(entry, swap) * 2
		                                 : *entry * 2;
		uint64_t target = start + distance;
		if (distance & 1 || target >= bytes.size || (target >= start && target <= at))
			break;
		if (target > at)
			end = MIN(end, target);
	}
	mark_data(sweep, start, align_up(at - start, 2));
}

static void infer_data(struct sweep *sweep, size_t next, const struct decoded *decoded)
{
	uint64_t target = decoded->target - sweep->function->symbol->start;
	if (decoded->table_stride)
		mark_thumb_table(sweep, next, decoded->table_stride);
	else if (decoded->reference != REFERENCE_DATA || decoded->is_paired || target < next)
		return;
	else if (decoded->literal_size)
		mark_data(sweep, target, decoded->literal_size);
	else if (sweep->decoder.thumb)
		mark_thumb_table(sweep, target, 4);
}

static void look_up_content(struct sweep *sweep, size_t offset)
{
	const struct function *function = sweep->function;
	uint64_t start = function->symbol->start, end = 0;
	sweep->content = image_content_at(function->image, start + offset, &end);
	bool ends_inside = end > start + offset && end - start < function->bytes.size;
	sweep->content_end = ends_inside ? end - start : function->bytes.size;
	if (sweep->content == CONTENT_CODE || sweep->content == CONTENT_THUMB)
		sweep->decoder.thumb =
		    sweep->content == CONTENT_THUMB && function->arch->code->llvm.thumb_triple;
}

/* How many bytes from the offset are all code or all data, up to the longest instruction. */
static size_t run_at(const struct sweep *sweep, size_t offset, bool *is_data)
{
	size_t run = MIN(sweep->content_end - offset, (size_t)INSTRUCTION_SIZE_LIMIT);
	*is_data = sweep->content == CONTENT_DATA;
	if (sweep->content != CONTENT_UNKNOWN || !sweep->is_data)
		return run;
	*is_data = sweep->is_data[offset];
	const bool *change = memchr(sweep->is_data + offset, !*is_data, run);
	return change ? (size_t)(change - (sweep->is_data + offset)) : run;
}

/* The largest aligned unit of at most four bytes. */
static unsigned data_size(uint64_t address, size_t limit)
{
	unsigned size = 4;
	while (size > 1 && (size > limit || address % size))
		size /= 2;
	return size;
}

/* "bx pc" begins the Thumb entry of an Arm PLT stub or veneer. */
static bool follows_switch_to_arm(const struct sweep *sweep, size_t offset)
{
	enum {
		BX_PC = 0x4778
	};
	const struct function *function = sweep->function;
	return sweep->decoder.thumb && sweep->content == CONTENT_UNKNOWN && offset == 4 &&
	       load_le16(function->bytes.data) == BX_PC;
}

static void read_instruction(struct sweep *sweep, size_t offset, struct instruction *instruction)
{
	if (offset >= sweep->content_end)
		look_up_content(sweep, offset);
	if (follows_switch_to_arm(sweep, offset))
		sweep->decoder.thumb = false;
	uint64_t address = sweep->parts.start + offset;
	struct decoded *decoded = &instruction->decoded;
	struct bytes code = {sweep->function->bytes.data + offset,
	                     run_at(sweep, offset, &instruction->is_data)};
	instruction->address = address;
	instruction->is_thumb = sweep->decoder.thumb;
	if (!instruction->is_data && sweep->code->decode(&sweep->decoder, code, address, decoded)) {
		if (sweep->code->follow)
			sweep->code->follow(&sweep->parts, &sweep->decoder, address, decoded);
		if (sweep->content == CONTENT_UNKNOWN)
			infer_data(sweep, offset + decoded->size, decoded);
		return;
	}
	size_t limit = instruction->is_data ? code.size : MIN(code.size, sweep->code->alignment);
	*decoded = (struct decoded){.size = data_size(address, limit)};
	instruction->is_data = true;
	sweep->decoder.predicated = 0;
}

void function_sweep(struct function *function)
{
	const struct symbol *symbol = function->symbol;
	struct sweep sweep = {
	    .function = function,
	    .code = function->arch->code,
	    .decoder = {.big_endian = function->big_endian,
	                .thumb = symbol->is_thumb && function->arch->code->llvm.thumb_triple},
	    .parts = {.function = function->bytes, .start = symbol->start},
	};
	vec_reserve(&function->instructions, function->bytes.size / 4 + 8);
	for (size_t offset = 0; offset < function->bytes.size;) {
		struct instruction *instruction = vec_add(&function->instructions);
		read_instruction(&sweep, offset, instruction);
		offset += instruction->decoded.size;
	}
	free(sweep.is_data);
}
