/*
 * The decoders tell what an instruction's encoding tells: its length, where control goes next and
 * which address it names. Nothing here allocates or needs LLVM, so trace decoders can call it for
 * every instruction.
 */
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"

enum {
	INSTRUCTION_SIZE_LIMIT = 15
};

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_INDIRECT_JUMP,
	FLOW_CALL,
	FLOW_INDIRECT_CALL,
	FLOW_RETURN,
	FLOW_SYSCALL, /* enters the kernel, and goes on with the next instruction */
	FLOW_TRAP,    /* a breakpoint or a deliberately undefined instruction */
};

enum reference {
	REFERENCE_NONE,
	REFERENCE_BRANCH, /* where a direct jump or call goes */
	REFERENCE_DATA,   /* what is read, written or pointed to; also the slot of an indirect branch */
	REFERENCE_PAGE,   /* the upper part of an address, which a later instruction completes */
};

struct decoded {
	uint64_t target; /* see `reference` */
	uint8_t size;
	uint8_t flow;         /* enum flow */
	uint8_t reference;    /* enum reference */
	uint8_t literal_size; /* of a constant that is loaded from among the instructions; else 0 */
	uint8_t table_stride; /* Thumb: the size of each entry of the jump table that follows; else 0 */
	bool conditional;     /* the next instruction may run instead of what `flow` says */
	bool exchanges;       /* a direct call from Arm to Thumb code, or the reverse */
	bool is_paired;       /* the target was completed by arch_code.follow */
	bool is_padding;      /* a no-op of the kind that aligns code */
	bool has_displacement; /* x86: the memory operand is encoded with one, be it zero */
	bool is_far;           /* changes privilege or segment, as traces tell apart */
};

/* This is the state between instructions. After a branch, zero all of it but the modes. */
struct decoder {
	bool big_endian; /* the binary's byte order */
	bool thumb;
	uint8_t predicated; /* Thumb: how many more instructions the last IT governs */
};

/* Registers that hold a part of an address, during one pass through a function in address order. */
struct address_parts {
	struct bytes function;
	uint64_t start;
	uint32_t known; /* a bit for each register */
	uint64_t values[32];
};

struct llvm_target {
	const char *backend; /* as in LLVMInitializeX86Disassembler */
	/* By byte order, little first. */
	const char *triples[2];
	const char *cpu, *features;
	const char *thumb_triple;
};

/* The point from which a relocated operand counts its distance. */
enum relocation_base {
	RELOCATION_FROM_OPERAND,
	RELOCATION_FROM_INSTRUCTION,
	RELOCATION_FROM_NEXT_INSTRUCTION,
};

/* The way in which compilers jump through a table; code/table_idioms.h recognises each. */
enum table_idiom {
	TABLE_IDIOM_NONE,
	TABLE_IDIOM_X86,
	TABLE_IDIOM_AARCH64,
	TABLE_IDIOM_THUMB,
};

struct operands;
typedef struct error *operand_reader(const struct bytes *code, size_t count,
                                     struct operands *operands);

struct arch_code {
	/*
	 * False if the bytes are too few or cannot begin an instruction. Not every undefined encoding
	 * is recognised as such.
	 */
	bool (*decode)(struct decoder *decoder, struct bytes code, uint64_t address,
	               struct decoded *decoded);
	/*
	 * Given each decoded instruction in turn, completes addresses that take two: adrp and add,
	 * auipc and jalr. The latter becomes a direct branch. NULL where there are no such pairs.
	 */
	void (*follow)(struct address_parts *parts, const struct decoder *decoder, uint64_t address,
	               struct decoded *decoded);
	/* Takes one whole instruction. It is NULL where pointers cannot be followed. */
	struct data_flow (*data_flow)(struct bytes code);
	operand_reader *read_operands; /* see arch/operands.h; may be NULL */

	uint8_t alignment;           /* of the shortest instruction */
	uint8_t local_entry_offset;  /* how much of a function a call within its binary skips */
	bool fuses_compare_and_jump; /* the two retire as one, so no sample falls between them */
	enum relocation_base relocation_base;
	enum table_idiom table_idiom;
	struct llvm_target llvm;
};

extern const struct arch_code x86_64_code, i386_code, aarch64_code, arm_code, riscv64_code,
    riscv32_code, ppc64_code, ppc32_code, s390x_code;

static inline bool flow_is_jump(enum flow flow)
{
	return flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP;
}

static inline bool flow_is_call(enum flow flow)
{
	return flow == FLOW_CALL || flow == FLOW_INDIRECT_CALL;
}

/* Tells whether the instruction after this one in memory can be reached from it. */
static inline bool decoded_falls_through(const struct decoded *decoded)
{
	return decoded->conditional || !(flow_is_jump(decoded->flow) || decoded->flow == FLOW_RETURN ||
	                                 decoded->flow == FLOW_TRAP);
}

/* The rest is for the files of this folder. */

static inline void decoded_branch(struct decoded *decoded, enum flow flow, uint64_t target,
                                  bool conditional)
{
	decoded->flow = flow;
	decoded->reference = REFERENCE_BRANCH;
	decoded->target = target;
	decoded->conditional = conditional;
}

static inline void decoded_refer(struct decoded *decoded, enum reference reference, uint64_t target)
{
	decoded->reference = reference;
	decoded->target = target;
}

static inline int64_t signed_field(uint64_t word, unsigned low, unsigned width)
{
	return sign_extend(word >> low, width);
}

static inline uint16_t load_le16(const uint8_t *at)
{
	return load_u16(at, HOST_IS_BIG_ENDIAN);
}

static inline uint32_t load_le32(const uint8_t *at)
{
	return load_u32(at, HOST_IS_BIG_ENDIAN);
}

static inline const uint8_t *parts_code(const struct address_parts *parts, uint64_t address)
{
	return parts->function.data + (address - parts->start);
}

static inline void parts_set(struct address_parts *parts, unsigned number, uint64_t value)
{
	parts->known |= BIT(number);
	parts->values[number] = value;
}

static inline void parts_forget(struct address_parts *parts, unsigned number)
{
	parts->known &= ~BIT(number);
}

/* Gives the instruction the address `offset` past the register's part, if it holds one. */
static inline bool parts_complete(const struct address_parts *parts, unsigned number,
                                  int64_t offset, struct decoded *decoded)
{
	if (!(parts->known & BIT(number)))
		return false;
	decoded_refer(decoded, REFERENCE_DATA, parts->values[number] + offset);
	decoded->is_paired = true;
	return true;
}

/* Forgets what a branch makes stale; `preserved` has a bit for each register that a call keeps. */
static inline void parts_pass(struct address_parts *parts, const struct decoded *decoded,
                              uint32_t preserved)
{
	if (flow_is_call(decoded->flow) || decoded->flow == FLOW_SYSCALL)
		parts->known &= preserved;
	else if (!decoded_falls_through(decoded))
		parts->known = 0;
}
