sources += files(
  'access.c',
  'data_source.c',
  'event.c',
  'features.c',
  'index.c',
  'names.c',
  'recording.c',
  'records.c',
  'sample.c',
  'topology.c',
  'tracing_data.c',
  'writer.c',
)
