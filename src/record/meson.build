if cc.has_header('perfmon/pfmlib_perf_event.h')
  libraries += declare_dependency(compile_args: '-DHAVE_LIBPFM')
endif

sources += files(
  'abilities.c',
  'arm_spe.c',
  'binaries.c',
  'build_id_cache.c',
  'catalog.c',
  'coresight.c',
  'counters.c',
  'counting.c',
  'existing.c',
  'feed.c',
  'generic_events.c',
  'host.c',
  'intel_pt.c',
  'machine.c',
  'memory_events.c',
  'recorder.c',
  'ring.c',
  'run.c',
  'sampling.c',
  'syntax.c',
  'target.c',
  'terms.c',
  'tracefs.c',
  'traces.c',
  'vendor_events.c',
  'workload.c',
)
