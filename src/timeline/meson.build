sources += files(
  'build.c',
  'live.c',
  'copied_text.c',
  'parallelism.c',
  'spaces.c',
  'switch_waits.c',
  'task_records.c',
  'thread_states.c',
  'timeline.c',
)
