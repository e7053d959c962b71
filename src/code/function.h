/*
 * A function is a list of instructions that covers all its bytes. Decoding needs no LLVM and gives
 * the structure; disassembling adds the text.
 */
#pragma once

#include "base/sort.h"
#include "code/disassembler.h"
#include "image/image.h"

enum {
	FUNCTION_SIZE_LIMIT = 16 << 20
};

/* The place that an instruction's target is, in words. */
struct target_name {
	const char *name; /* of a symbol, a GOT slot or a section, as it is shown; NULL if none */
	int64_t offset;
	const struct symbol *symbol; /* the one that covers the target, or NULL */
	bool is_unlinked;            /* in a kernel module: only the name is known, not the address */
};

struct instruction {
	uint64_t address;
	struct decoded decoded;
	struct target_name target; /* unless decoded.reference is REFERENCE_NONE */
	uint32_t jump_index;       /* of the instruction that a jump within the function reaches */
	uint32_t jump_sources;     /* how many direct jumps of the function come here */
	uint32_t last_source;      /* the last of those, or NO_ID; */
	uint32_t earlier_source;   /* and of a jump, the one before it with the same target, or NO_ID */
	bool is_data;              /* a constant, a table, or bytes that are no instruction */
	bool is_thumb;
	bool is_cold;  /* in the function's cold part */
	bool jumps_up; /* jump_index is not after it */
	struct instruction_text text;
};

/* A zeroed one may be freed. */
struct function {
	struct image *image;
	const struct symbol *symbol;
	const struct arch *arch;
	bool big_endian;
	struct bytes bytes; /* from symbol->start */
	VEC(struct instruction) instructions;
	/* function_join_cold adds the part that the compiler moved. Its instructions come last. */
	const struct symbol *cold;
	struct bytes cold_bytes;
	uint32_t warm_count; /* of the instructions before the cold part; of all if there is none */
};

/* Finds the bytes and no more. The error is the same for every function of a missing binary. */
struct error *function_locate(struct function *function, struct image *image,
                              const struct symbol *symbol) MUST_CHECK;

/* These return a function's cold part (name.cold) and a cold part's function, or NULL. */
const struct symbol *symbol_cold_part(struct image *image, const struct symbol *symbol);
const struct symbol *symbol_warm_part(struct image *image, const struct symbol *cold);

bool symbol_is_named_cold(const struct symbol *symbol);

/* Call it between locating and decoding. A cold part that cannot be read is left out. */
void function_join_cold(struct function *function, const struct symbol *cold);

/* Fills in the instructions of a located function, all but their text. */
void function_decode(struct function *function);

/* The text lives as long as the disassembler. */
struct error *function_disassemble(struct function *function, struct disassembler *disassembler,
                                   unsigned worker) MUST_CHECK;

/* Disassembles from `first` up to `end`. It does not suit Thumb, whose text has state. */
struct error *function_disassemble_part(struct function *function,
                                        struct disassembler *disassembler, unsigned worker,
                                        size_t first, size_t end) MUST_CHECK;

void function_free(struct function *function);

/* Returns the index of the instruction that covers the address, or NO_ID. */
static inline uint32_t function_index_at(const struct function *function, uint64_t address)
{
	uint32_t first = 0, count = function->warm_count;
	if (address - function->symbol->start >= function->bytes.size) {
		if (!function->cold || address - function->cold->start >= function->cold_bytes.size)
			return NO_ID;
		first = count;
		count = function->instructions.count - first;
	}
	return first - 1 +
	       count_at_most(function->instructions.items + first, count, sizeof(struct instruction),
	                     address);
}

static inline bool is_conditional_branch(const struct instruction *instruction)
{
	return instruction->decoded.conditional && instruction->decoded.flow != FLOW_NEXT;
}

/* Returns the distance from the start of the function or of its cold part. */
static inline uint64_t instruction_offset(const struct function *function,
                                          const struct instruction *instruction)
{
	return instruction->address - (instruction->is_cold ? function->cold : function->symbol)->start;
}

static inline struct bytes instruction_bytes(const struct function *function,
                                             const struct instruction *instruction)
{
	const uint8_t *part = instruction->is_cold ? function->cold_bytes.data : function->bytes.data;
	return (struct bytes){part + instruction_offset(function, instruction),
	                      instruction->decoded.size};
}
