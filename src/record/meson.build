if cc.has_header('perfmon/pfmlib_perf_event.h')
  libraries += declare_dependency(compile_args: '-DHAVE_LIBPFM')
endif

sources += files(
  'arm_spe.c',
  'binaries.c',
  'build_id_cache.c',
  'catalog.c',
  'coresight.c',
  'counters.c',
  'counting.c',
  'drain.c',
  'existing_kernel.c',
  'existing_tasks.c',
  'generic_events.c',
  'host.c',
  'intel_pt.c',
  'machine.c',
  'memory_events.c',
  'recorder.c',
  'recorder_begin.c',
  'refusal.c',
  'resolve.c',
  'ring.c',
  'sample_words.c',
  'sampling.c',
  'syntax.c',
  'target.c',
  'terms.c',
  'tracefs.c',
  'traces.c',
  'vendor_events.c',
)
