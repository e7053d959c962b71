#include "arch/arch.h"

#include "arch/code.h"
#include "arch/plt.h"
#include "arch/registers.h"
#include "arch/spelling.h"
#include "base/text.h"

#include <elf.h>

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

/* A row starts with the name, the two ELF machines, the word size and the cache line size. */
static const struct arch arches[] = {
    [ARCH_X86_64] = {"x86-64", EM_X86_64, EM_386, 8, 64, .code = &x86_64_code,
                     .dialect = &x86_dialect, .plt = &x86_64_plt, .registers = &x86_64_registers,
                     .heeds_precision = true, .has_weight_struct = true,
                     .iomem_has_kernel_text = true, .third_weight = THIRD_WEIGHT_RETIRE_LATENCY},
    [ARCH_I386] = {"i386", EM_386, EM_X86_64, 4, 64, .code = &i386_code, .dialect = &x86_dialect,
                   .plt = &i386_plt, .registers = &i386_registers, .heeds_precision = true,
                   .has_weight_struct = true, .iomem_has_kernel_text = true},
    [ARCH_AARCH64] = {"AArch64", EM_AARCH64, EM_ARM, 8, 64, .code = &aarch64_code,
                      .dialect = &aarch64_dialect, .plt = &aarch64_plt,
                      .registers = &aarch64_registers, .reports_peers = true,
                      .has_arm_branch_types = true},
    [ARCH_ARM] = {"Arm", EM_ARM, EM_AARCH64, 4, 64, .code = &arm_code, .dialect = &arm_dialect,
                  .plt = &arm_plt, .registers = &arm_registers},
    [ARCH_RISCV64] = {"RISC-V 64", EM_RISCV, EM_RISCV, 8, 64, .code = &riscv64_code,
                      .dialect = &riscv_dialect, .plt = &riscv_plt,
                      .registers = &riscv64_registers},
    [ARCH_RISCV32] = {"RISC-V 32", EM_RISCV, EM_RISCV, 4, 64, .code = &riscv32_code,
                      .dialect = &riscv_dialect, .plt = &riscv_plt,
                      .registers = &riscv32_registers},
    [ARCH_PPC64] = {"PowerPC 64", EM_PPC64, EM_PPC, 8, 128, .code = &ppc64_code,
                    .dialect = &ppc_dialect, .registers = &ppc64_registers,
                    .plt_layout = PLT_AFTER_GLINK, .heeds_precision = true,
                    .has_weight_struct = true, .third_weight = THIRD_WEIGHT_STAGE_CYCLES},
    [ARCH_PPC32] = {"PowerPC", EM_PPC, EM_PPC64, 4, 64, .code = &ppc32_code,
                    .dialect = &ppc_dialect, .plt = &ppc32_plt, .registers = &ppc32_registers,
                    .plt_layout = PLT_BEFORE_SLOT_TARGET},
    [ARCH_S390X] = {"s390x", EM_S390, EM_S390, 8, 256, .code = &s390x_code,
                    .dialect = &s390x_dialect, .plt = &s390x_plt, .registers = &s390x_registers},
};

const struct arch *arch_from_elf(unsigned elf_machine, bool is_64_bit)
{
	for (size_t i = 0; i < ARRAY_COUNT(arches); i++)
		if (arches[i].elf_machine == elf_machine && (arches[i].word_size == 8) == is_64_bit)
			return &arches[i];
	/* x32 programs are 32-bit files of 64-bit instructions. */
	return elf_machine == EM_X86_64 ? &arches[ARCH_X86_64] : NULL;
}

const struct arch *arch_from_uname(const char *machine)
{
	static const struct {
		const char *prefix;
		enum arch_id id;
	} names[] = {
	    {"x86_64", ARCH_X86_64}, {"amd64", ARCH_X86_64},    {"x86", ARCH_I386},
	    {"i386", ARCH_I386},     {"i486", ARCH_I386},       {"i586", ARCH_I386},
	    {"i686", ARCH_I386},     {"aarch64", ARCH_AARCH64}, {"arm64", ARCH_AARCH64},
	    {"arm", ARCH_ARM},       {"riscv32", ARCH_RISCV32}, {"riscv", ARCH_RISCV64},
	    {"ppc64", ARCH_PPC64},   {"powerpc64", ARCH_PPC64}, {"ppc", ARCH_PPC32},
	    {"powerpc", ARCH_PPC32}, {"s390", ARCH_S390X},
	};
	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		if (text_starts_with(machine, names[i].prefix))
			return &arches[names[i].id];
	return NULL;
}
