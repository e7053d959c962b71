cli_sources += files(
  'command.c',
  'export.c',
  'firefox.c',
  'folded.c',
  'pprof.c',
  'stack_options.c',
  'stack_table.c',
  'svg.c',
)

zoom_script = import('fs').read('zoom.js').replace('\\', '\\\\').replace('"', '\\"')
configure_file(
  output: 'zoom_script.h',
  configuration: {'ZOOM_SCRIPT': '"' + zoom_script.replace('\n', '\\n') + '"'},
)
