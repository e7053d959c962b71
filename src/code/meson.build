sources += files(
  'cold_parts.c',
  'disassembler.c',
  'function.c',
  'spelling.c',
  'spelling_risc.c',
  'spelling_x86.c',
  'sweep.c',
  'flow_graph.c',
  'jump_tables.c',
  'loops.c',
  'table_idioms_arm.c',
  'table_idioms_x86.c',
)
