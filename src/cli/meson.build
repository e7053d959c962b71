cli_sources = files(
  'call_graph.c',
  'report.c',
  'report_exact.c',
  'report_options.c',
  'annotate.c',
  'browse.c',
  'buildid_list.c',
  'commands.c',
  'config.c',
  'evlist.c',
  'help.c',
  'input.c',
  'options.c',
  'list.c',
  'record.c',
  'record_options.c',
  'script.c',
  'stat.c',
  'workload.c',
  'terminal.c',
)

cli = declare_dependency(link_with: static_library('cli', cli_sources, dependencies: core))
