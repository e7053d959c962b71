project(
  'hotlens',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DHOTLENS_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments('-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla'),
  # Nothing replaces our functions at run time, so calls within a file may be inlined.
  '-fno-semantic-interposition',
  # It packs fields that were just stored one by one, and each such load stalls the processor.
  '-fno-tree-slp-vectorize',
  # Intel's Skylake family does not cache decoded jumps that cross 32 bytes; scans lose up to a tenth.
  cc.first_supported_argument('-mbranches-within-32B-boundaries', '-Wa,-mbranches-within-32B-boundaries'),
  language: 'c',
)

# Loading it would add a tenth to the start of every text command, so it is linked in where it can be.
ncurses = dependency('ncursesw', version: '>=6', static: true, include_type: 'system')

libraries = [
  dependency('threads'),
  dependency('libdw').partial_dependency(includes: true, compile_args: true), # for dwarf.h
  dependency('libarchive', version: '>=3.6').partial_dependency(includes: true), # by dlopen
  dependency('libzstd'),
  dependency('liblzma'),
  ncurses.partial_dependency(includes: true, links: true, link_args: true),
  cc.find_library('deflate', has_headers: 'libdeflate.h'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  cc.find_library('dl'),
  cc.find_library('m'),
]

traceevent = dependency('libtraceevent', version: '>=1.5', required: false, include_type: 'system')
if traceevent.found()
  libraries += declare_dependency(compile_args: '-DHAVE_LIBTRACEEVENT', dependencies: traceevent)
endif

# Each folder adds its files to `sources`, and includes only the folders before it.
sources = []
subdir('src/base')
subdir('src/bundle')
subdir('src/arch')
subdir('src/perfdata')
subdir('src/image')
subdir('src/code')
subdir('src/timeline')
subdir('src/trace')
subdir('src/stack')
subdir('src/query')
subdir('src/match')
subdir('src/table')
subdir('src/listing')
subdir('src/tui')
subdir('src/record')

includes = include_directories('src')
core = declare_dependency(
  link_with: static_library(
    'core',
    sources,
    include_directories: includes,
    dependencies: libraries,
  ),
  include_directories: includes,
  dependencies: libraries,
)

subdir('src/cli')
subdir('src/commands')
hotlens = executable('hotlens', 'src/cli/main.c', dependencies: [cli, core], install: true)
subdir('tools/manuals')

if get_option('tests')
  executable('option_tables', 'tools/option_tables.c', dependencies: [cli, core])
  executable('floor', 'bench/floor.c', include_directories: includes)
  subdir('tests')
  executable('make_shape', 'bench/make_shape.c', dependencies: core, include_directories: 'tests')
endif
