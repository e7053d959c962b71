sources += files('export.c', 'firefox.c', 'folded.c', 'pprof.c', 'svg.c')

zoom_script = import('fs').read('zoom.js').replace('\\', '\\\\').replace('"', '\\"')
configure_file(
  output: 'zoom_script.h',
  configuration: {'ZOOM_SCRIPT': '"' + zoom_script.replace('\n', '\\n') + '"'},
)
