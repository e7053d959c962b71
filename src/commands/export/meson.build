cli_sources += files(
  'binary.c',
  'bolt.c',
  'code_counts.c',
  'command.c',
  'export.c',
  'firefox.c',
  'folded.c',
  'llvm.c',
  'order.c',
  'pprof.c',
  'rare_stacks.c',
  'stack_options.c',
  'stack_table.c',
  'svg.c',
)

zoom_script = import('fs').read('zoom.js').replace('\\', '\\\\').replace('"', '\\"')
configure_file(
  output: 'zoom_script.h',
  configuration: {'ZOOM_SCRIPT': '"' + zoom_script.replace('\n', '\\n') + '"'},
)
