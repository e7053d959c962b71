sources += files(
  'aux.c',
  'itrace.c',
  'merge.c',
  'pass.c',
  'spe/dump.c',
  'spe/packets.c',
  'spe/samples.c',
  'spe/sources.c',
  'spe/spe.c',
  'trace.c',
)
