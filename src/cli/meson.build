cli_sources = files(
  'call_graph.c',
  'report.c',
  'report_exact.c',
  'report_options.c',
  'annotate.c',
  'buildid_list.c',
  'commands.c',
  'config.c',
  'evlist.c',
  'help.c',
  'input.c',
  'options.c',
  'script.c',
  'terminal.c',
)

cli = declare_dependency(link_with: static_library('cli', cli_sources, dependencies: core))
