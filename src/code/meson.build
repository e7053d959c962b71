sources += files(
  'disassembler.c',
  'function.c',
  'pointers.c',
  'spelling_risc.c',
  'spelling_x86.c',
  'flow_graph.c',
  'jump_tables.c',
  'loops.c',
  'table_idioms_arm.c',
  'table_idioms_x86.c',
)
