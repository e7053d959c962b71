#include "arch/registers.h"

#define NAMES(array) .names = (array), .name_count = ARRAY_COUNT(array)
#define PERF_NUMBERS(array) .perf_numbers = (array), .slot_count = ARRAY_COUNT(array)
#define CODE(text) .code = (text), .code_size = sizeof(text) - 1

/* A vector register takes two bits of a mask. */
static const char *const x86_names[] = {
    "AX",    "BX",    "CX",    "DX",    "SI",          "DI",    "BP",    "SP",    "IP",    "FLAGS",
    "CS",    "SS",    "DS",    "ES",    "FS",          "GS",    "R8",    "R9",    "R10",   "R11",
    "R12",   "R13",   "R14",   "R15",   [32] = "XMM0", "XMM0",  "XMM1",  "XMM1",  "XMM2",  "XMM2",
    "XMM3",  "XMM3",  "XMM4",  "XMM4",  "XMM5",        "XMM5",  "XMM6",  "XMM6",  "XMM7",  "XMM7",
    "XMM8",  "XMM8",  "XMM9",  "XMM9",  "XMM10",       "XMM10", "XMM11", "XMM11", "XMM12", "XMM12",
    "XMM13", "XMM13", "XMM14", "XMM14", "XMM15",       "XMM15"};
static const char *const aarch64_names[] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",       "x10", "x11",
    "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",      "x22", "x23",
    "x24", "x25", "x26", "x27", "x28", "x29", "lr",  "sp",  "pc",  [46] = "vg"};
static const char *const arm_names[] = {"r0", "r1", "r2",  "r3", "r4", "r5", "r6", "r7",
                                        "r8", "r9", "r10", "fp", "ip", "sp", "lr", "pc"};
static const char *const riscv_names[] = {"pc", "ra", "sp",  "gp",  "tp", "t0", "t1", "t2",
                                          "s0", "s1", "a0",  "a1",  "a2", "a3", "a4", "a5",
                                          "a6", "a7", "s2",  "s3",  "s4", "s5", "s6", "s7",
                                          "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6"};
static const char *const ppc_names[] = {
    "r0",    "r1",   "r2",    "r3",   "r4",      "r5",    "r6",    "r7",    "r8",    "r9",
    "r10",   "r11",  "r12",   "r13",  "r14",     "r15",   "r16",   "r17",   "r18",   "r19",
    "r20",   "r21",  "r22",   "r23",  "r24",     "r25",   "r26",   "r27",   "r28",   "r29",
    "r30",   "r31",  "nip",   "msr",  "orig_r3", "ctr",   "link",  "xer",   "ccr",   "softe",
    "trap",  "dar",  "dsisr", "sier", "mmcra",   "mmcr0", "mmcr1", "mmcr2", "mmcr3", "sier2",
    "sier3", "pmc1", "pmc2",  "pmc3", "pmc4",    "pmc5",  "pmc6",  "sdar",  "siar"};
static const char *const s390_names[] = {
    "R0",  "R1",  "R2",   "R3",   "R4",   "R5",   "R6",   "R7",   "R8",   "R9",  "R10", "R11",
    "R12", "R13", "R14",  "R15",  "FP0",  "FP1",  "FP2",  "FP3",  "FP4",  "FP5", "FP6", "FP7",
    "FP8", "FP9", "FP10", "FP11", "FP12", "FP13", "FP14", "FP15", "MASK", "PC"};

static const uint8_t x86_64_numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8};
static const uint8_t x86_64_context[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7};

/* mov $15,%rax; syscall. glibc's has call-frame rules, and musl's has none. */
static const struct signal_trampoline x86_64_trampolines[] = {
    {CODE("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), 168, 40, 16, x86_64_context},
    {0},
};

const struct arch_registers x86_64_registers = {
    NAMES(x86_names),
    PERF_NUMBERS(x86_64_numbers),
    .sampled_mask = 0xff0fff, /* without ds, es, fs and gs */
    .perf_pc = 8,
    .stack_slot = 7,
    .frame_slot = 6,
    .link_slot = NO_SLOT,
    .records = {{6, 0, 1, 2}},
    .record_count = 1,
    .trampolines = x86_64_trampolines,
};

static const uint8_t i386_numbers[] = {0, 2, 3, 1, 7, 6, 4, 5, 8};
static const uint8_t i386_context[] = {7, 6, 5, 4, 3, 2, 1, 0};

/* pop %eax; mov $119,%eax; int $0x80. Then mov $173,%eax; int $0x80. */
static const struct signal_trampoline i386_trampolines[] = {
    {CODE("\x58\xb8\x77\0\0\0\xcd\x80"), 60, 20, 8, i386_context},
    {CODE("\xb8\xad\0\0\0\xcd\x80"), 216, 176, 8, i386_context},
    {0},
};

const struct arch_registers i386_registers = {
    NAMES(x86_names),
    PERF_NUMBERS(i386_numbers),
    .sampled_mask = BIT(16) - 1,
    .perf_pc = 8,
    .stack_slot = 4,
    .frame_slot = 5,
    .link_slot = NO_SLOT,
    .records = {{5, 0, 1, 2}},
    .record_count = 1,
    .trampolines = i386_trampolines,
};

/* mov x8, #139; svc 0 */
static const struct signal_trampoline aarch64_trampolines[] = {
    {CODE("\x68\x11\x80\xd2\x01\0\0\xd4"), 568, 312, 32, NULL},
    {0},
};

const struct arch_registers aarch64_registers = {
    NAMES(aarch64_names),
    .sampled_mask = BIT(33) - 1,
    .extra_hwcap = 1 << 22, /* SVE */
    .slot_count = 32,
    .perf_pc = 32,
    .perf_extra = 46,
    .dwarf_extra = {46, 46},
    .stack_slot = 31,
    .frame_slot = 29,
    .link_slot = 30,
    .signs_return_addresses = true,
    .record_is_loose = true,
    .chain_link = LINK_LEFT_OUT,
    .records = {{29, 0, 1, 2}},
    .record_count = 1,
    .trampolines = aarch64_trampolines,
};

/* mov r7, #119 or #173; svc: in Arm code for both ABIs, and in Thumb code, short and long. */
static const struct signal_trampoline arm_trampolines[] = {
    {CODE("\x77\x70\xa0\xe3\0\0\0\xef"), 92, 32, 16, NULL},
    {CODE("\x77\x70\xa0\xe3\x77\0\x90\xef"), 92, 32, 16, NULL},
    {CODE("\x77\x27\0\xdf"), 92, 32, 16, NULL},
    {CODE("\x4f\xf0\x77\x07\0\xdf"), 92, 32, 16, NULL},
    {CODE("\xad\x70\xa0\xe3\0\0\0\xef"), 220, 160, 16, NULL},
    {CODE("\xad\x70\xa0\xe3\xad\0\x90\xef"), 220, 160, 16, NULL},
    {CODE("\xad\x27\0\xdf"), 220, 160, 16, NULL},
    {CODE("\x4f\xf0\xad\x07\0\xdf"), 220, 160, 16, NULL},
    {0},
};

const struct arch_registers arm_registers = {
    NAMES(arm_names),
    .sampled_mask = BIT(16) - 1,
    .slot_count = 16,
    .perf_pc = 15,
    .stack_slot = 13,
    .frame_slot = 11,
    .link_slot = 14,
    .has_mode_bit = true,
    .has_exidx = true,
    /* GCC's Arm code, clang's Arm code and clang's Thumb code. GCC's Thumb code has no records. */
    .records = {{11, -1, 0, 1}, {11, 0, 1, 2}, {7, 0, 1, 2}},
    .record_count = 3,
    .trampolines = arm_trampolines,
};

/* li a7, 139; ecall. The saved pc takes the place of the zero register. */
#define RISCV_SIGNAL_RETURN CODE("\x93\x08\xb0\x08\x73\0\0\0")
static const struct signal_trampoline riscv64_trampolines[] = {
    {RISCV_SIGNAL_RETURN, 304, 304, 32, NULL},
    {0},
};
static const struct signal_trampoline riscv32_trampolines[] = {
    {RISCV_SIGNAL_RETURN, 288, 288, 32, NULL},
    {0},
};

#define RISCV_REGISTERS                                                                \
	NAMES(riscv_names), .sampled_mask = BIT(32) - 1, .slot_count = 32, .perf_pc = 0,   \
	    .stack_slot = 2, .frame_slot = 8, .link_slot = 1, .records = {{8, -2, -1, 0}}, \
	    .record_count = 1

const struct arch_registers riscv64_registers = {RISCV_REGISTERS,
                                                 .trampolines = riscv64_trampolines};
const struct arch_registers riscv32_registers = {RISCV_REGISTERS,
                                                 .trampolines = riscv32_trampolines};

/* The link register is 65 in .eh_frame and 108 in GCC's .debug_frame. */
#define PPC_REGISTERS                                                                 \
	NAMES(ppc_names), .sampled_mask = BIT(43) - 1, .slot_count = 32, .perf_pc = 32,   \
	    .perf_extra = 36, .dwarf_extra = {65, 108}, .stack_slot = 1, .frame_slot = 1, \
	    .link_slot = SLOT_EXTRA, .chain_link = LINK_ALWAYS_PUT

const struct arch_registers ppc64_registers = {PPC_REGISTERS, .back_chain_return = 2};
const struct arch_registers ppc32_registers = {PPC_REGISTERS, .back_chain_return = 1};

/* svc 119; svc 173 */
static const struct signal_trampoline s390x_trampolines[] = {
    {CODE("\x0a\x77"), 184, 192, 16, NULL},
    {CODE("\x0a\xad"), 344, 352, 16, NULL},
    {0},
};

/* The floating-point registers are left out, because the kernel samples stale values of them. */
const struct arch_registers s390x_registers = {
    NAMES(s390_names),
    .sampled_mask = BIT(34) - 1,
    .slot_count = 16,
    .saves_in_floats = true,
    .perf_pc = 33,
    .stack_slot = 15,
    .frame_slot = 11,
    .link_slot = 14,
    .cfa_bias = 160,
    .back_chain_return = 14,
    .trampolines = s390x_trampolines,
};

const char *arch_register_name(const struct arch *arch, unsigned perf_number)
{
	if (!arch || perf_number >= arch->registers->name_count)
		return NULL;
	return arch->registers->names[perf_number];
}

uint8_t arch_register_slot(const struct arch_registers *registers, uint64_t dwarf_number)
{
	if (dwarf_number < registers->slot_count)
		return dwarf_number;
	bool is_extra =
	    dwarf_number == registers->dwarf_extra[0] || dwarf_number == registers->dwarf_extra[1];
	return is_extra ? SLOT_EXTRA : NO_SLOT;
}

const struct arch *arch_of_process(const struct arch *arch, bool is_64_bit)
{
	if (!arch || (arch->word_size == 8) == is_64_bit)
		return arch;
	return arch_from_elf(arch->other_elf_machine, is_64_bit);
}
