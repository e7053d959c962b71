cli_sources = files(
  'annotate.c',
  'commands.c',
  'config.c',
  'help.c',
  'input.c',
  'options.c',
  'terminal.c',
)

cli = declare_dependency(link_with: static_library('cli', cli_sources, dependencies: core))
