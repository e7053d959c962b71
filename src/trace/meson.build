sources += files(
  'aux.c',
  'aux_samples.c',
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
  'pt/clock.c',
  'pt/dump.c',
  'pt/follow.c',
  'pt/pt.c',
  'pt/reader.c',
  'pt/spans.c',
  'spe/dump.c',
  'spe/packets.c',
  'spe/samples.c',
  'spe/sources.c',
  'spe/spe.c',
  'trace.c',
)

has_opencsd = cc.has_header('opencsd/c_api/opencsd_c_api.h')
sources += files(has_opencsd ? 'etm/packets.c' : 'etm/no_packets.c')
sources += files(cc.has_header('intel-pt.h') ? 'pt/packets.c' : 'pt/no_packets.c')
