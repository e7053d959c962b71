sources += files(
  'disassembler.c',
  'function.c',
  'spelling.c',
  'spelling_risc.c',
  'spelling_x86.c',
  'sweep.c',
)
