#include "record/abilities.h"

#include "record/recorder.h"
#include "record/traces.h"

#include <sys/utsname.h>
#include <unistd.h>

/* Where these fail, the probes that build on them would only repeat the reason. */
enum foundation {
	EVENTS,
	COUNTERS,
};

struct probe {
	const char *what, *how, *event;
	enum foundation needs;
	struct record_options options;
	bool is_precise;
};

/* Not cycles, for which the recorder would fall back on cpu-clock. */
#define HARDWARE "instructions:u"

static const struct probe probes[] = {
    [EVENTS] = {"your own programs", "record", .event = "cpu-clock:u"},
    [COUNTERS] = {"hardware counters", "record -e " HARDWARE, .event = HARDWARE},
    {"stacks by frame pointers", "record -g", "cpu-clock:u",
     .options.sampling.stacks.method = STACKS_FP},
    {"stacks by DWARF", "record --call-graph dwarf", "cpu-clock:u",
     .options.sampling.stacks.method = STACKS_DWARF},
    {"the kernel", "record -e cpu-clock:k", .event = "cpu-clock:k"},
    {"the whole machine", "record -a", "cpu-clock", .options.target.all_cpus = true},
    {"tracepoints", "record -e sched:sched_switch", .event = "sched:sched_switch"},
    {"precise addresses", "record -e " HARDWARE "p", HARDWARE "p", .needs = COUNTERS,
     .is_precise = true},
    {"branch stacks", "record -b", HARDWARE, COUNTERS,
     .options = {.sampling.branches = BRANCH_SAMPLE_ANY}},
    {"memory accesses", "mem record",
     .options = {.memory.loads = true, .sampling = {.addresses = true, .weights = true}}},
};

/* That an event opens does not show that it is precise. */
static struct error *check_precision(void)
{
	struct utsname system;
	if (uname(&system) != 0 || arch_heeds_precision(arch_from_uname(system.machine)))
		return NULL;
	return error_new("the counters of %s accept :p but ignore it; on Arm, SPE is precise",
	                 system.machine);
}

static struct error *try_probe(const struct probe *probe)
{
	AUTO_FREE char *own_thread = xasprintf("%d", (int)getpid());
	struct event_word word = {.text = probe->event};
	struct record_options options = probe->options;
	options.events = (event_words){.items = &word, .count = word.text != NULL};
	options.target.tids = options.target.all_cpus ? NULL : own_thread;
	options.sampling.data_pages = 1;
	/* The recorder's remarks are about a recording that is never made. */
	AUTO(runtime_free) struct runtime unheard;
	runtime_init(&unheard, 1);
	AUTO(recorder_close) struct recorder *recorder = NULL;
	TRY(recorder_plan(&recorder, &options, 0, &unheard));
	TRY(recorder_open(recorder));
	return probe->is_precise ? check_precision() : NULL;
}

ability_vec abilities_probe(struct host *host)
{
	ability_vec abilities = {0};
	for (const struct probe *probe = probes; probe < probes + ARRAY_COUNT(probes); probe++) {
		bool is_hopeless = abilities.count && abilities.items[probe->needs].obstacle;
		struct error *obstacle =
		    is_hopeless ? error_new("see '%s'", probes[probe->needs].what) : try_probe(probe);
		vec_push(&abilities, (struct ability){probe->what, probe->how, obstacle});
	}
	const struct trace_kind *last_kind = NULL;
	vec_each (pmu, &host->pmus) {
		const struct trace_kind *kind = trace_kind_of(pmu);
		if (!kind || kind == last_kind)
			continue;
		last_kind = kind;
		struct probe probe = {.event = arena_printf(&host->arena, "%s//u", pmu->name)};
		const char *how = arena_printf(&host->arena, "record -e %s", probe.event);
		vec_push(&abilities, (struct ability){"a hardware trace", how, try_probe(&probe)});
	}
	if (!last_kind)
		vec_push(&abilities, (struct ability){"a hardware trace", NULL,
		                                      error_new("the kernel offers none of Intel PT, Arm "
		                                                "SPE and CoreSight on this machine")});
	return abilities;
}
