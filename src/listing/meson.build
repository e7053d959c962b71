sources += files(
  'access_profile.c',
  'analysis.c',
  'analysis_flow.c',
  'columns.c',
  'inputs.c',
  'instruction.c',
  'listing.c',
  'words.c',
)
