cmocka = dependency('cmocka')
support_sources = files(
  'support/support.c',
)
support = declare_dependency(
  link_whole: static_library('support', support_sources, dependencies: [core, cmocka]),
  include_directories: include_directories('.'),
  # libdw is the oracle for call-frame rules.
  dependencies: [cli, core, cmocka, dependency('libdw'), dependency('libelf')],
)

unit_tests = [
  'span_map',
  'sparse_content',
  'options',
  'ring',
  'base',
  'json',
  'perfdata',
  'query',
  'short_names',
  'spaces',
  'table',
  'listing',
  'change',
  'code',
  'common_name',
  'etm_packets',
  'frame_rules',
  'image',
  'trace',
]

foreach name : unit_tests
  test(
    name,
    executable('test_' + name, 'unit' / name + '.c', dependencies: support),
    workdir: meson.project_source_root(),
    env: {'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1'},
    timeout: 300,
  )
endforeach

# Programs that the end-to-end tests run.
test_tools = [
  'live_recorder',
  'list_code',
  'list_exact',
  'debug_query',
  'list_symbols',
  'make_recording',
  'make_accesses',
  'make_spe',
]

foreach name : test_tools
  executable(name, 'tools' / name + '.c', dependencies: support)
endforeach

subdir('fuzz')
