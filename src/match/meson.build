sources += files(
  'change.c',
  'function_search.c',
  'matcher.c',
)
