/* Rewrites LLVM's text of an instruction the way objdump, and so perf, writes it. */
#pragma once

#include "code/function.h"

/* Sets instruction->text. */
void spell_instruction(const struct function *function, struct llvm_context *context,
                       struct instruction *instruction);

/* The rest is for the files that know one instruction set's spelling. */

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

/* Replaces `size` bytes at `at`, inside the operands. Returns the end of the new text. */
char *operands_replace(struct spelling *spelling, char *at, size_t size, const char *text);

/* Replaces the decimal number at `at` with its low `bits` bits in hex, and returns their end. */
char *operands_make_hex(struct spelling *spelling, char *at, unsigned bits);

/* Leaves out the last operand, which is the target. */
void operands_drop_target(struct spelling *spelling);

/* Removes the space after each comma. */
void operands_tighten(struct spelling *spelling);

void spell_x86(struct spelling *spelling);
void spell_aarch64(struct spelling *spelling);
void spell_arm(struct spelling *spelling);
void spell_riscv(struct spelling *spelling);
void spell_ppc(struct spelling *spelling);
void spell_s390x(struct spelling *spelling);
