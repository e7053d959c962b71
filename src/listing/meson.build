sources += files(
  'access_profile.c',
  'analysis.c',
  'analysis_flow.c',
  'call_patterns.c',
  'columns.c',
  'instruction.c',
  'listing.c',
  'words.c',
)
