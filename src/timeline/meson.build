sources += files(
  'build.c',
  'live.c',
  'spaces.c',
  'thread_states.c',
  'timeline.c',
)
