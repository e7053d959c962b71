#include "arch/arch.h"

#include "arch/code.h"
#include "arch/plt.h"
#include "arch/registers.h"
#include "base/text.h"

#include <elf.h>

static const struct arch arches[] = {
    [ARCH_X86_64] = {.id = ARCH_X86_64,
                     .plt = &x86_64_plt,
                     .code = &x86_64_code,
                     .registers = &x86_64_registers,
                     .name = "x86-64",
                     .elf_machine = EM_X86_64,
                     .word_size = 8},
    [ARCH_I386] = {.id = ARCH_I386,
                   .plt = &i386_plt,
                   .code = &i386_code,
                   .registers = &i386_registers,
                   .name = "i386",
                   .elf_machine = EM_386,
                   .word_size = 4},
    [ARCH_AARCH64] = {.id = ARCH_AARCH64,
                      .plt = &aarch64_plt,
                      .code = &aarch64_code,
                      .registers = &aarch64_registers,
                      .name = "AArch64",
                      .elf_machine = EM_AARCH64,
                      .word_size = 8},
    [ARCH_ARM] = {.id = ARCH_ARM,
                  .plt = &arm_plt,
                  .code = &arm_code,
                  .registers = &arm_registers,
                  .name = "Arm",
                  .elf_machine = EM_ARM,
                  .word_size = 4},
    [ARCH_RISCV64] = {.id = ARCH_RISCV64,
                      .plt = &riscv_plt,
                      .code = &riscv64_code,
                      .registers = &riscv64_registers,
                      .name = "RISC-V 64",
                      .elf_machine = EM_RISCV,
                      .word_size = 8},
    [ARCH_RISCV32] = {.id = ARCH_RISCV32,
                      .plt = &riscv_plt,
                      .code = &riscv32_code,
                      .registers = &riscv32_registers,
                      .name = "RISC-V 32",
                      .elf_machine = EM_RISCV,
                      .word_size = 4},
    [ARCH_PPC64] = {.id = ARCH_PPC64,
                    .code = &ppc64_code,
                    .registers = &ppc64_registers,
                    .name = "PowerPC 64",
                    .elf_machine = EM_PPC64,
                    .word_size = 8},
    [ARCH_PPC32] = {.id = ARCH_PPC32,
                    .plt = &ppc32_plt,
                    .code = &ppc32_code,
                    .registers = &ppc32_registers,
                    .name = "PowerPC",
                    .elf_machine = EM_PPC,
                    .word_size = 4},
    [ARCH_S390X] = {.id = ARCH_S390X,
                    .plt = &s390x_plt,
                    .code = &s390x_code,
                    .registers = &s390x_registers,
                    .name = "s390x",
                    .elf_machine = EM_S390,
                    .word_size = 8},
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
