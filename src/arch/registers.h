/*
 * These tables hold what unwinding must know of an instruction set: its registers as perf and DWARF
 * number them, and the frames that can be read without call-frame rules.
 */
#pragma once

#include "arch/arch.h"

/* An unwinder keeps registers in slots. DWARF registers 0 to 31 have the slot of their number. */
enum {
	SLOT_EXTRA = 32,  /* PowerPC's link register; AArch64's vector length */
	SLOT_RETURN = 33, /* a return-address column that is no register of the above */
	SLOT_COUNT,
	NO_SLOT = 255,
};

/* A frame record, in words from where the frame pointer points. */
struct frame_record {
	uint8_t pointer_slot;
	int8_t next, return_address, caller_stack;
};

/* Code that returns from a signal handler. Places are in bytes from the stack pointer. */
struct signal_trampoline {
	const char *code;
	uint8_t code_size;
	uint16_t pc_at, registers_at;
	uint8_t register_count;
	const uint8_t *slots; /* of each saved register; NULL if they are in order */
};

/* This says what the kernel's frame-pointer walk does with a caller in the link register. */
enum chain_link {
	LINK_NEEDS_NOTHING,
	LINK_LEFT_OUT,   /* it can be had from the sample's registers */
	LINK_ALWAYS_PUT, /* it is the second entry, caller or not */
};

struct arch_registers {
	const char *const *names; /* by perf's number */
	uint8_t name_count;
	uint64_t sampled_mask; /* the registers that every kernel can sample, by perf's number */
	uint32_t extra_hwcap;  /* the bit of AT_HWCAP with which `perf_extra` can be sampled too */

	const uint8_t *perf_numbers; /* by slot; NULL if they are the slots */
	uint8_t slot_count;          /* how many, from 0, are recorded */
	uint8_t perf_pc;
	uint8_t perf_extra, dwarf_extra[2]; /* SLOT_EXTRA's numbers; 0 if it is unused */

	uint8_t stack_slot, frame_slot;
	uint8_t link_slot; /* NO_SLOT where a call pushes the return address */
	uint8_t cfa_bias;  /* the call-frame address less the caller's stack pointer */
	bool signs_return_addresses, has_mode_bit;
	bool has_exidx;       /* call-frame rules may be in .ARM.exidx */
	bool saves_in_floats; /* leaf functions keep general registers in floating-point ones */
	bool record_is_loose; /* a frame record says nothing of the stack pointer */
	enum chain_link chain_link;

	struct frame_record records[3];
	uint8_t record_count;
	uint8_t back_chain_return; /* else: the return address's word in the caller's frame */

	const struct signal_trampoline *trampolines; /* ends with a zeroed one; may be NULL */
};

extern const struct arch_registers x86_64_registers, i386_registers, aarch64_registers,
    arm_registers, riscv64_registers, riscv32_registers, ppc64_registers, ppc32_registers,
    s390x_registers;

/* perf's name for a bit of a register mask; NULL if it has none or `arch` is NULL. */
const char *arch_register_name(const struct arch *arch, unsigned perf_number);

/* NO_SLOT for a register that unwinding does not follow. */
uint8_t arch_register_slot(const struct arch_registers *registers, uint64_t dwarf_number);

/* The instruction set of a 32-bit or 64-bit process on a kernel of `arch`. */
const struct arch *arch_of_process(const struct arch *arch, bool is_64_bit);
