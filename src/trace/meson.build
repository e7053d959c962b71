sources += files(
  'aux.c',
  'etm/etm.c',
  'etm/follow.c',
  'etm/frames.c',
  'etm/metadata.c',
  'etm/reader.c',
  'etm/spans.c',
  'etm/speculation.c',
  'flow/blocks.c',
  'flow/calls.c',
  'flow/execution.c',
  'flow/samples.c',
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

has_opencsd = cc.has_header('opencsd/c_api/opencsd_c_api.h')
sources += files(has_opencsd ? 'etm/packets.c' : 'etm/no_packets.c')
