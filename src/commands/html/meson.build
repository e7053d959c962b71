cli_sources += files(
  'about.c',
  'baseline.c',
  'code.c',
  'command.c',
  'html.c',
  'limits.c',
  'model.c',
  'own.c',
  'samples.c',
)
cli_sources += custom_target(
  output: 'head.c',
  depfile: 'head.d',
  command: [
    find_program(meson.project_source_root() / 'scripts/embed_page.py'),
    meson.current_source_dir() / 'page',
    '@OUTPUT@',
    '@DEPFILE@',
  ],
)
