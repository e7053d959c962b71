sources += files(
  'describe.c',
  'encode.c',
  'event.c',
  'event_name.c',
  'header.c',
  'index.c',
  'inflate.c',
  'recording.c',
  'records.c',
  'sample.c',
  'visit.c',
  'writer.c',
)
