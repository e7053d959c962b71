/* These tables say how each instruction set's PLT stubs find their GOT slots. */
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"

struct plt_stub {
	uint64_t address;
	uint64_t got; /* the GOT's address, which i386 stubs have in a register */

	/* Set by decode. */
	uint64_t slot;
	uint32_t size;
	bool is_thumb; /* it starts with Thumb code that switches to Arm */
};

struct arch_plt {
	uint8_t alignment; /* of a stub */
	/* False if the code does not start with a stub. `code` is in the file's byte order. */
	bool (*decode)(struct cursor code, struct plt_stub *stub);
};

extern const struct arch_plt x86_64_plt, i386_plt, aarch64_plt, arm_plt, riscv_plt, ppc32_plt,
    s390x_plt;
