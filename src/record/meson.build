if cc.has_header('perfmon/pfmlib_perf_event.h')
  libraries += declare_dependency(compile_args: '-DHAVE_LIBPFM')
endif

sources += files(
  'counters.c',
  'counting/counting.c',
  'events/abilities.c',
  'events/arm_spe.c',
  'events/catalog.c',
  'events/coresight.c',
  'events/generic_events.c',
  'events/intel_pt.c',
  'events/memory_events.c',
  'events/sampling.c',
  'events/syntax.c',
  'events/terms.c',
  'events/tracefs.c',
  'events/traces.c',
  'events/vendor_events.c',
  'host.c',
  'recorder/binaries.c',
  'recorder/build_id_cache.c',
  'recorder/existing.c',
  'recorder/feed.c',
  'recorder/machine.c',
  'recorder/recorder.c',
  'recorder/ring.c',
  'recorder/run.c',
  'target.c',
  'workload.c',
)
