#include "code/function.h"

#include "base/text.h"
#include "code/spelling.h"
#include "code/sweep.h"
#include "image/files.h"
#include "image/jit.h"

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
                               const struct instruction *instruction, uint64_t place)
{
	if (instruction->decoded.reference == REFERENCE_NONE)
		return 0;
	enum relocation_base base = function->arch->code->relocation_base;
	if (base == RELOCATION_FROM_NEXT_INSTRUCTION)
		return (int64_t)(instruction->address + instruction->decoded.size - place);
	return base == RELOCATION_FROM_INSTRUCTION ? (int64_t)(instruction->address - place) : 0;
}

/* A kernel module's instructions hold zeros where its relocations say what is meant. */
static void apply_relocation(const struct function *function, struct instruction *instruction)
{
	struct decoded *decoded = &instruction->decoded;
	struct code_relocation relocation;
	if (!image_relocation_in(function->image, instruction->address, decoded->size, &relocation))
		return;
	uint64_t offset =
	    (uint64_t)relocation.addend + relocation_bias(function, instruction, relocation.place);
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
