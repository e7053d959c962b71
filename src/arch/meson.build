sources += files(
  'arch.c',
  'code_aarch64.c',
  'code_arm.c',
  'code_ppc.c',
  'code_riscv.c',
  'code_s390x.c',
  'code_x86.c',
  'operands_aarch64.c',
  'operands_x86.c',
  'plt.c',
  'registers.c',
  'spelling.c',
)
