/*
 * One const table for each instruction set. All are linked in, and the input chooses among them,
 * never the host. Code outside this folder reads a table's members and never asks which one it is.
 */
#pragma once

#include "base/basics.h"

/* The meaning of the third weight of a sample. */
enum third_weight {
	THIRD_WEIGHT_NONE,
	THIRD_WEIGHT_RETIRE_LATENCY,
	THIRD_WEIGHT_STAGE_CYCLES,
};

/* The layout of PLT stubs in a binary. */
enum plt_layout {
	PLT_IN_SECTIONS,
	PLT_BEFORE_SLOT_TARGET, /* 32-bit PowerPC: they end where the first unbound slot points */
	PLT_AFTER_GLINK,        /* 64-bit PowerPC: they lie in the order of their relocations */
};

struct arch {
	const char *name;
	uint16_t elf_machine;
	uint16_t other_elf_machine; /* for processes of the other word size on the same kernel */
	uint8_t word_size;
	uint16_t cache_line_size; /* the usual one */
	enum plt_layout plt_layout;

	const struct arch_code *code;           /* instruction encodings and the LLVM target */
	const struct arch_dialect *dialect;     /* how objdump writes instructions */
	const struct arch_plt *plt;             /* how a PLT stub finds its slot */
	const struct arch_registers *registers; /* perf's and DWARF's register numbers */

	/* These describe the architecture's PMUs and its kernel. */
	bool heeds_precision;       /* its PMUs act on precise_ip; the others accept and ignore it */
	bool has_weight_struct;     /* samples can have several weights */
	bool reports_peers;         /* data sources tell of peer caches, and never of HITM */
	bool has_arm_branch_types;  /* the five architecture-defined branch types are Arm's */
	bool iomem_has_kernel_text; /* "Kernel code" in /proc/iomem is exactly as large as the text */
	enum third_weight third_weight;
};

/* Returns NULL for an instruction set that hotlens does not know. */
const struct arch *arch_from_elf(unsigned elf_machine, bool is_64_bit);

/* Takes the text of `uname -m`, which is what a recording holds. Returns NULL if it is unknown. */
const struct arch *arch_from_uname(const char *machine);
