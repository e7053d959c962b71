fuzz_targets = declare_dependency(
  link_with: static_library(
    'fuzz_targets',
    files('commands.c', 'fuzz.c', 'images.c', 'libfuzzer.c', 'words.c'),
    include_directories: include_directories('..'),
    dependencies: core,
  ),
  include_directories: include_directories('..'),
  link_args: '-Wl,--wrap=mmap64,--wrap=munmap,--wrap=libdeflate_crc32',
  dependencies: [cli, core],
)

executable('replay', 'replay.c', dependencies: fuzz_targets)

# Only `make fuzz` builds this, with clang. libFuzzer has the main function.
executable(
  'fuzzer',
  'libfuzzer.c',
  link_args: '-fsanitize=fuzzer',
  dependencies: fuzz_targets,
  build_by_default: false,
)
