/* One const table per instruction set. All are linked in; the input chooses, never the host. */
#pragma once

#include "base/basics.h"

enum arch_id {
	ARCH_X86_64,
	ARCH_I386,
	ARCH_AARCH64,
	ARCH_ARM,
	ARCH_RISCV64,
	ARCH_RISCV32,
	ARCH_PPC64,
	ARCH_PPC32,
	ARCH_S390X,
};

struct arch {
	enum arch_id id;
	const char *name;
	uint16_t elf_machine;
	uint8_t word_size;
	const struct arch_code *code; /* instruction encodings and the LLVM target */

	const struct arch_plt *plt; /* the shape of PLT stubs */

	const struct arch_registers *registers; /* perf's and DWARF's register numbers */
};

/* NULL for an instruction set that hotlens does not know. */
const struct arch *arch_from_elf(unsigned elf_machine, bool is_64_bit);

/* From the text of `uname -m`, which is what a recording holds. NULL if unknown. */
const struct arch *arch_from_uname(const char *machine);
