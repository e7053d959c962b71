sources += files(
  'aux.c',
  'etm/etm.c',
  'etm/reader.c',
  'flow/execution.c',
  'itrace.c',
  'merge.c',
  'pt/pt.c',
  'pt/reader.c',
  'spe/packets.c',
  'spe/samples.c',
  'spe/spe.c',
  'trace.c',
)

has_opencsd = cc.has_header('opencsd/c_api/opencsd_c_api.h')
sources += files(has_opencsd ? 'etm/packets.c' : 'etm/no_packets.c')
sources += files(cc.has_header('intel-pt.h') ? 'pt/packets.c' : 'pt/no_packets.c')
