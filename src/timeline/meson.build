sources += files(
  'build.c',
  'live.c',
  'copied_text.c',
  'parallelism.c',
  'spaces.c',
  'switch_waits.c',
  'thread_states.c',
  'timeline.c',
)
