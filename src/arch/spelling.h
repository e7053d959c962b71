/*
 * Each instruction set has a dialect, which rewrites LLVM's text of an instruction the way that
 * objdump, and so perf, writes it. Nothing here calls LLVM.
 */
#pragma once

#include "arch/code.h"

enum syntax {
	SYNTAX_ATT,
	SYNTAX_INTEL, /* only x86 has a second syntax */
};

/* The text, written as objdump does. It does not depend on the instruction's address. */
struct instruction_text {
	const char *mnemonic; /* with any prefixes: "lock cmpxchg" */
	const char *operands;
	/* The target is one more operand, which `operands` leaves out. Otherwise it is a remark. */
	bool ends_with_target;
	/* The part of `operands` that the target's name can stand for, as 0x2f5(%rip); may be empty. */
	uint8_t reference_start, reference_end;
};

enum {
	MNEMONIC_SIZE = 64,
	OPERANDS_SIZE = 255,
};

struct spelling {
	const struct decoded *decoded;
	const struct arch *arch;
	enum syntax syntax;
	struct bytes code;
	uint32_t word; /* the first four bytes, as an instruction word */
	bool is_thumb;

	char mnemonic[MNEMONIC_SIZE], operands[OPERANDS_SIZE];
	struct instruction_text text; /* but for its strings, which are those above */
};

struct arch_dialect {
	void (*spell)(struct spelling *spelling);
	const char *word_directive;    /* for four bytes of data */
	const char *unknown_directive; /* for an instruction that LLVM does not know */
	const char *remark;            /* what goes before a remark on an instruction */
	uint8_t mnemonic_width;        /* 0 reaches to the next tab stop */
	uint8_t encoding_unit, encoding_width;
	bool has_file_byte_order; /* instruction words are big-endian in a big-endian binary */
	/* Tells whether a word is a prefix of the mnemonic. It may be NULL. */
	bool (*is_prefix)(const char *word, size_t size);
	/* Counts the last bytes of a direct branch that have no part in its text. It may be NULL. */
	size_t (*distance_size)(struct bytes code);
};

extern const struct arch_dialect x86_dialect, aarch64_dialect, arm_dialect, riscv_dialect,
    ppc_dialect, s390x_dialect;

/* The rest is for the files of the dialects. */

/* Replaces `size` bytes at `at`, inside the operands. Returns the end of the new text. */
char *operands_replace(struct spelling *spelling, char *at, size_t size, const char *text);

/* Replaces the decimal number at `at` with its low `bits` bits in hex, and returns their end. */
char *operands_make_hex(struct spelling *spelling, char *at, unsigned bits);

/* Leaves out the last operand, which is the target. */
void operands_drop_target(struct spelling *spelling);

/* Removes the space after each comma. */
void operands_tighten(struct spelling *spelling);
