sources += files('about.c', 'code.c', 'html.c', 'samples.c')
sources += custom_target(
  output: 'head.c',
  depfile: 'head.d',
  command: [
    find_program(meson.project_source_root() / 'scripts/embed_page.py'),
    meson.current_source_dir() / 'page',
    '@OUTPUT@',
    '@DEPFILE@',
  ],
)
