manuals = executable(
  'manuals',
  files('levels.c', 'main.c', 'man.c', 'shells.c'),
  dependencies: [cli, core],
)

if meson.can_run_host_binaries()
  share = custom_target(
    'share',
    output: 'share',
    command: [manuals, meson.current_source_dir(), '@OUTPUT@'],
    depend_files: files('bash.sh', 'fish.in', 'hotlens.1.in', 'zsh.in'),
    install: true,
    install_dir: '.',
  )
endif
