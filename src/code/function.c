/* Locates a function and its cold part, cuts their bytes into instructions, and spells those. */
#include "code/function.h"

#include "base/interner.h"
#include "base/text.h"
#include "image/jit/jit.h"
#include "image/search/files.h"

#include <stdio.h>

/* The size of the name before ".cold" or ".cold.N"; 0 if it has neither ending. */
static size_t warm_name_size(const char *name)
{
	const char *mark = strstr(name, ".cold");
	if (!mark)
		return 0;
	const char *rest = mark + strlen(".cold");
	return rest[strspn(rest, ".0123456789")] ? 0 : (size_t)(mark - name);
}

bool symbol_is_named_cold(const struct symbol *symbol)
{
	return symbol && warm_name_size(symbol->name);
}

/* Static functions of several files may share a name. */
static bool is_cold_part_of(const struct symbol *cold, const struct symbol *warm, size_t warm_size)
{
	return strncmp(cold->name, warm->name, warm_size) == 0 && !warm->name[warm_size] &&
	       warm_name_size(cold->name) == warm_size &&
	       (!cold->file || !warm->file || text_equal(cold->file, warm->file));
}

static bool jumps_into(struct image *image, const struct symbol *from, const struct symbol *to)
{
	AUTO(function_free) struct function function;
	struct error *error = function_locate(&function, image, from);
	if (error) {
		error_free(error);
		return false;
	}
	function_decode(&function);
	vec_each (instruction, &function.instructions)
		if (instruction->decoded.flow == FLOW_JUMP && instruction->target.symbol == to)
			return true;
	return false;
}

/* Where the names leave a choice, a jump between the two decides. */
static const struct symbol *find_other_part(struct image *image, const struct symbol *own,
                                            size_t warm_size, bool own_is_cold)
{
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols), rivals = 0;
	AUTO_VEC VEC(const struct symbol *) candidates = {0};
	for (size_t i = 0; i < count; i++) {
		const struct symbol *other = &symbols[i];
		if (strncmp(other->name, own->name, warm_size) != 0 || other == own)
			continue;
		if (own_is_cold ? is_cold_part_of(own, other, warm_size)
		                : is_cold_part_of(other, own, warm_size))
			vec_push(&candidates, other);
		rivals += text_equal(other->name, own->name);
	}
	if (candidates.count == 1 && !rivals)
		return candidates.items[0];
	vec_each (other, &candidates)
		if (jumps_into(image, own, *other) || jumps_into(image, *other, own))
			return *other;
	return NULL;
}

static void *list_split_names(struct image *image)
{
	struct interner *names = NEW(struct interner);
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i++) {
		size_t size = warm_name_size(symbols[i].name);
		if (size)
			interner_add(names, symbols[i].name, size);
	}
	return names;
}

static void free_split_names(void *names)
{
	interner_free(names);
	free(names);
}

const struct symbol *symbol_cold_part(struct image *image, const struct symbol *symbol)
{
	const struct interner *split =
	    image_slot(image, IMAGE_SLOT_CODE, list_split_names, free_split_names);
	size_t size = strlen(symbol->name);
	if (interner_find(split, symbol->name, size) == NO_ID)
		return NULL;
	return find_other_part(image, symbol, size, false);
}

const struct symbol *symbol_warm_part(struct image *image, const struct symbol *cold)
{
	size_t size = warm_name_size(cold->name);
	const struct symbol *warm = size ? find_other_part(image, cold, size, true) : NULL;
	return warm && symbol_cold_part(image, warm) == cold ? warm : NULL;
}

void function_join_cold(struct function *function, const struct symbol *cold)
{
	struct function part;
	struct error *error = function_locate(&part, function->image, cold);
	if (!error) {
		function->cold = cold;
		function->cold_bytes = part.bytes;
	}
	error_free(error);
}

/*
 * One pass in address order. Mapping symbols say where data and Thumb code lie; in a stripped
 * binary, data is what the code before it loads as a constant or uses as a jump table.
 */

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

/* Sets each instruction's address, decoded, is_data and is_thumb. */
static void function_sweep(struct function *function)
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

static bool is_blank(char character)
{
	return character == ' ' || character == '\t' || character == '\n';
}

/* Splits the text into the mnemonic with its prefixes, and the operands. Blanks become a space. */
static void split(struct spelling *spelling, const char *text)
{
	const struct arch_dialect *dialect = spelling->arch->dialect;
	char *start = spelling->mnemonic, *to = start, *limit = start + MNEMONIC_SIZE / 2;
	for (;;) {
		while (is_blank(*text))
			text++;
		const char *word = text;
		while (*text && !is_blank(*text))
			text++;
		if (word == text || text - word + 1 >= limit - to)
			break;
		if (to != start)
			*to++ = ' ';
		to = mempcpy(to, word, text - word);
		if (start == spelling->mnemonic &&
		    !(dialect->is_prefix && dialect->is_prefix(word, text - word))) {
			*to = 0;
			to = start = spelling->operands;
			limit = start + OPERANDS_SIZE;
		}
	}
	*to = 0;
}

static void spell_numbers(struct spelling *spelling, const char *directive, unsigned unit,
                          bool big_endian)
{
	bool swap = big_endian != HOST_IS_BIG_ENDIAN;
	snprintf(spelling->mnemonic, MNEMONIC_SIZE, "%s", directive);
	char *to = spelling->operands;
	for (size_t offset = 0; offset + unit <= spelling->code.size; offset += unit) {
		const uint8_t *at = spelling->code.data + offset;
		uint32_t value = unit == 4 ? load_u32(at, swap) : unit == 2 ? load_u16(at, swap) : *at;
		to += snprintf(to, sizeof ",0x00000000", "%s0x%0*x", offset ? "," : "", unit * 2, value);
	}
}

static void spell_data(struct spelling *spelling, const struct arch_dialect *dialect,
                       bool big_endian)
{
	unsigned size = spelling->code.size;
	spell_numbers(spelling,
	              size == 4   ? dialect->word_directive
	              : size == 2 ? ".short"
	                          : ".byte",
	              size, big_endian);
}

static void spell_unknown(struct spelling *spelling, const struct arch_dialect *dialect,
                          bool big_endian)
{
	unsigned unit = text_equal(dialect->unknown_directive, ".byte") ? 1
	                : spelling->is_thumb || spelling->code.size % 4 ? 2
	                                                                : 4;
	spell_numbers(spelling, dialect->unknown_directive, unit, big_endian);
}

static void spell_anew(const struct function *function, struct llvm_context *context,
                       struct instruction *instruction)
{
	const struct arch_dialect *dialect = function->arch->dialect;
	bool big_endian_code = function->big_endian && dialect->has_file_byte_order;
	struct spelling spelling;
	spelling.decoded = &instruction->decoded;
	spelling.arch = function->arch;
	spelling.syntax = context->syntax;
	spelling.code = instruction_bytes(function, instruction);
	spelling.word = spelling.code.size < 4
	                    ? 0
	                    : load_u32(spelling.code.data, big_endian_code != HOST_IS_BIG_ENDIAN);
	spelling.is_thumb = instruction->is_thumb;
	spelling.mnemonic[0] = spelling.operands[0] = 0;
	spelling.text = (struct instruction_text){0};

	char text[LLVM_TEXT_SIZE];
	if (instruction->is_data) {
		spell_data(&spelling, dialect, function->big_endian);
	} else if (llvm_text(context, spelling.code, instruction->address, text)) {
		split(&spelling, text);
		dialect->spell(&spelling);
	} else {
		spell_unknown(&spelling, dialect, big_endian_code);
	}
	instruction->text = spelling.text;
	instruction->text.mnemonic = arena_strdup(&context->strings, spelling.mnemonic);
	instruction->text.operands = arena_strdup(&context->strings, spelling.operands);
}

/* Sets instruction->text. */
static void spell_instruction(const struct function *function, struct llvm_context *context,
                              struct instruction *instruction)
{
	/* Thumb text depends on the IT instruction before it, and data on the byte order. */
	if (instruction->is_thumb || instruction->is_data) {
		spell_anew(function, context, instruction);
		return;
	}
	struct bytes code = instruction_bytes(function, instruction);
	union {
		uint64_t words[2];
		uint8_t bytes[INSTRUCTION_SIZE_LIMIT + 1];
	} key = {0};
	const struct arch_dialect *dialect = function->arch->dialect;
	bool has_distance =
	    dialect->distance_size && instruction->decoded.reference == REFERENCE_BRANCH;
	memcpy(key.bytes, code.data, code.size - (has_distance ? dialect->distance_size(code) : 0));
	key.bytes[INSTRUCTION_SIZE_LIMIT] = code.size << 1 | instruction->decoded.is_paired;
	uint32_t id = key_table_add(&context->encodings, key.words);
	if (id == context->texts.count) {
		spell_anew(function, context, instruction);
		vec_push(&context->texts, instruction->text);
	}
	instruction->text = context->texts.items[id];
}

struct error *function_locate(struct function *function, struct image *image,
                              const struct symbol *symbol)
{
	*function = (struct function){.image = image, .symbol = symbol};
	TRY(image_read(image, symbol->start, &function->bytes));
	function->arch = image_arch(image);
	function->big_endian = image_is_big_endian(image);
	if (!function->arch)
		return error_new("%s: its instruction set is not one that hotlens can disassemble",
		                 image_long_name(image));
	function->bytes.size = MIN(function->bytes.size, symbol->end - symbol->start);
	if (!function->bytes.size || function->bytes.size > FUNCTION_SIZE_LIMIT)
		return error_new("%s: %s has %zu bytes, and a function must have 1 to %d",
		                 image_long_name(image), symbol->name, function->bytes.size,
		                 FUNCTION_SIZE_LIMIT);
	return NULL;
}

/* What must be added to a relocation's symbol and addend to give the place that is meant. */
static int64_t relocation_bias(const struct function *function,
                               const struct instruction *instruction, uint64_t location)
{
	if (instruction->decoded.reference == REFERENCE_NONE)
		return 0;
	enum relocation_base base = function->arch->code->relocation_base;
	if (base == RELOCATION_FROM_NEXT_INSTRUCTION)
		return (int64_t)(instruction->address + instruction->decoded.size - location);
	return base == RELOCATION_FROM_INSTRUCTION ? (int64_t)(instruction->address - location) : 0;
}

/* A kernel module's instructions hold zeros where its relocations say what is meant. */
static void apply_relocation(const struct function *function, struct instruction *instruction)
{
	struct decoded *decoded = &instruction->decoded;
	struct code_relocation relocation;
	if (!image_relocation_in(function->image, instruction->address, decoded->size, &relocation))
		return;
	uint64_t offset =
	    (uint64_t)relocation.addend + relocation_bias(function, instruction, relocation.location);
	if (decoded->reference == REFERENCE_NONE) {
		decoded->reference = REFERENCE_DATA;
		decoded->is_paired = true;
	}
	if (relocation.is_defined) {
		decoded->target = relocation.symbol_address + offset;
		if (decoded->reference == REFERENCE_PAGE)
			decoded->target &= ~UINT64_C(0xfff);
	} else {
		instruction->target =
		    (struct target_name){.name = image_demangle(function->image, relocation.name),
		                         .offset = (int64_t)offset,
		                         .is_unlinked = true};
	}
}

static struct target_name name_address(struct image *image, uint64_t address)
{
	const struct symbol *symbol = image_symbol_at(image, address);
	bool is_specific = symbol && !text_equal(symbol->name, "_GLOBAL_OFFSET_TABLE_");
	const char *slot = is_specific ? NULL : image_got_slot_name(image, address);
	if (slot)
		return (struct target_name){.name = image_demangle(image, slot)};
	if (symbol)
		return (struct target_name){.name = image_symbol_name(image, symbol),
		                            .offset = (int64_t)(address - symbol->start),
		                            .symbol = symbol};
	const struct elf_file *file = image_runtime_file(image);
	const struct elf_section *section = file ? elf_section_at(file, address) : NULL;
	if (!section)
		return (struct target_name){0};
	return (struct target_name){.name = section->name,
	                            .offset = (int64_t)(address - section->address)};
}

static void resolve_target(struct function *function, struct instruction *instruction,
                           const char *own_name)
{
	struct decoded *decoded = &instruction->decoded;
	if (decoded->reference == REFERENCE_NONE || decoded->reference == REFERENCE_PAGE ||
	    instruction->target.is_unlinked ||
	    !image_jit_target(function->image, function->symbol, &decoded->target))
		return;
	uint32_t index = function_index_at(function, decoded->target);
	if (index == NO_ID) {
		instruction->target = name_address(function->image, decoded->target);
		return;
	}
	bool is_cold = index >= function->warm_count;
	const struct symbol *part = is_cold ? function->cold : function->symbol;
	instruction->target =
	    (struct target_name){.name = is_cold ? image_symbol_name(function->image, part) : own_name,
	                         .offset = (int64_t)(decoded->target - part->start),
	                         .symbol = part};
	if (decoded->flow == FLOW_JUMP) {
		instruction->jump_index = index;
		struct instruction *target = &function->instructions.items[index];
		instruction->jumps_up = target <= instruction;
		instruction->earlier_source = target->last_source;
		target->last_source = instruction - function->instructions.items;
		target->jump_sources++;
	}
}

static void sweep_cold_part(struct function *function)
{
	AUTO(function_free) struct function part = *function;
	part.symbol = function->cold;
	part.bytes = function->cold_bytes;
	memset(&part.instructions, 0, sizeof part.instructions);
	function_sweep(&part);
	vec_each (instruction, &part.instructions) {
		instruction->is_cold = true;
		vec_push(&function->instructions, *instruction);
	}
}

void function_decode(struct function *function)
{
	function_sweep(function);
	function->warm_count = function->instructions.count;
	if (function->cold)
		sweep_cold_part(function);
	const struct elf_file *file = image_runtime_file(function->image);
	const char *own_name = image_symbol_name(function->image, function->symbol);
	vec_each (instruction, &function->instructions)
		instruction->jump_index = instruction->last_source = NO_ID;
	vec_each (instruction, &function->instructions) {
		if (file && file->type == ET_REL && !instruction->is_data)
			apply_relocation(function, instruction);
		resolve_target(function, instruction, own_name);
	}
}

struct error *function_disassemble(struct function *function, struct disassembler *disassembler,
                                   unsigned worker)
{
	return function_disassemble_part(function, disassembler, worker, 0,
	                                 function->instructions.count);
}

struct error *function_disassemble_part(struct function *function,
                                        struct disassembler *disassembler, unsigned worker,
                                        size_t first, size_t end)
{
	struct llvm_context *context = NULL;
	bool thumb = false;
	for (size_t i = first; i < end; i++) {
		struct instruction *instruction = &function->instructions.items[i];
		if (thumb && (instruction->is_data || !instruction->is_thumb))
			llvm_end_it_block(context);
		if (!context || thumb != instruction->is_thumb) {
			thumb = instruction->is_thumb;
			struct decoder mode = {.big_endian = function->big_endian, .thumb = thumb};
			TRY(disassembler_context(disassembler, worker, function->arch, &mode, &context));
		}
		spell_instruction(function, context, instruction);
	}
	if (thumb)
		llvm_end_it_block(context);
	return NULL;
}

void function_free(struct function *function)
{
	vec_free(&function->instructions);
}
