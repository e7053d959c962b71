sources += files(
  'build.c',
  'live.c',
  'copied_text.c',
  'spaces.c',
  'thread_states.c',
  'timeline.c',
)
