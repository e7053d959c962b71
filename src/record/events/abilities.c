#include "record/events/abilities.h"

#include "base/library.h"
#include "bundle/tar.h"
#include "code/disassembler.h"
#include "image/image.h"
#include "image/kernel/kallsyms.h"
#include "image/kernel/kcore.h"
#include "image/search/debuginfod.h"
#include "record/events/traces.h"
#include "record/events/vendor_events.h"
#include "record/recorder/recorder.h"
#include "trace/etm/packets.h"
#include "trace/pt/packets.h"

#include <errno.h>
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
    {"stacks", "record -g", "cpu-clock:u", .options.sampling.stacks.method = STACKS_AUTO},
    {"stacks by frame pointers", "record --call-graph fp", "cpu-clock:u",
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

static void add_ability(ability_vec *abilities, const char *what, const char *how,
                        struct error *obstacle)
{
	vec_push(abilities, (struct ability){.what = what, .how = how, .obstacle = obstacle});
}

ability_vec abilities_probe(struct host *host)
{
	ability_vec abilities = {0};
	for (const struct probe *probe = probes; probe < probes + ARRAY_COUNT(probes); probe++) {
		bool is_hopeless = abilities.count && abilities.items[probe->needs].obstacle;
		struct error *obstacle =
		    is_hopeless ? error_new("see '%s'", probes[probe->needs].what) : try_probe(probe);
		add_ability(&abilities, probe->what, probe->how, obstacle);
	}
	const struct trace_kind *last_kind = NULL;
	vec_each (pmu, &host->pmus) {
		const struct trace_kind *kind = trace_kind_of(pmu);
		if (!kind || kind == last_kind)
			continue;
		last_kind = kind;
		struct probe probe = {.event = arena_printf(&host->arena, "%s//u", pmu->name)};
		const char *how = arena_printf(&host->arena, "record -e %s", probe.event);
		add_ability(&abilities, "a hardware trace", how, try_probe(&probe));
	}
	if (!last_kind)
		add_ability(&abilities, "a hardware trace", NULL,
		            error_new("the kernel offers none of Intel PT, Arm "
		                      "SPE and CoreSight on this machine"));
	return abilities;
}

static struct error *check_opencsd(void)
{
	struct opencsd *library = NULL;
	struct error *error = opencsd_load(&library);
	opencsd_free(library);
	return error;
}

static struct error *check_libipt(void)
{
	AUTO_FREE struct libipt *library = NULL;
	return libipt_load(&library);
}

static struct error *check_traceevent(void)
{
#ifdef HAVE_LIBTRACEEVENT
	return NULL;
#else
	return error_new(
	    "this hotlens was built without it; install libtraceevent-dev and build again");
#endif
}

ability_vec abilities_of_libraries(void)
{
	static const struct {
		const char *job, *file_prefix, *feature;
		struct error *(*check)(void);
	} libraries[] = {
	    {"disassembly", "libLLVM", "libLLVM", disassembler_check},
	    {"bundles", "libarchive", "libarchive", tar_check_library},
	    {"fields of tracepoints", "libtraceevent", "libtraceevent", check_traceevent},
	    {"debuginfod", "libdebuginfod", "debuginfod", debuginfod_check},
	    {"CPU vendors' event names", "libpfm", "libpfm4", vendor_events_check},
	    {"CoreSight traces", "libopencsd_c_api", "libopencsd", check_opencsd},
	    {"Intel PT traces", "libipt", "libipt", check_libipt},
	};
	ability_vec found = {0};
	for (size_t i = 0; i < ARRAY_COUNT(libraries); i++) {
		struct error *obstacle = libraries[i].check();
		add_ability(&found, libraries[i].job, library_path(libraries[i].file_prefix) ?: "linked in",
		            obstacle);
		vec_last(&found)->feature = libraries[i].feature;
	}
	return found;
}

static struct error *check_folder(const char *path)
{
	return access(path, R_OK | X_OK) == 0 ? NULL : error_errno(errno, "%s", path);
}

ability_vec abilities_of_kernel(struct host *host, const char *release)
{
	ability_vec found = {0};
	AUTO(kallsyms_free) struct kallsyms names = {0};
	struct error *obstacle = kallsyms_read(&names, "/proc/kallsyms");
	if (!obstacle && !names.kernel.count)
		obstacle = error_new("/proc/kallsyms hides its addresses from this user; run as root, or "
		                     "set kernel.kptr_restrict to 0 and perf_event_paranoid to 1 or less");
	add_ability(&found, "the kernel's names", "/proc/kallsyms", obstacle);

	struct kcore *memory = NULL;
	add_ability(&found, "the kernel's code", "/proc/kcore", kcore_open("/proc/kcore", &memory));
	kcore_close(memory);

	AUTO_VEC string_vec paths = vmlinux_paths(release, true, &host->arena);
	AUTO(strbuf_free) struct strbuf tried = {0};
	vec_each (known, &paths) {
		const char *path = arena_printf(&host->arena, "%s%s", **known == '/' ? "" : "./", *known);
		if (access(path, R_OK) == 0) {
			add_ability(&found, "the kernel's binary", path, NULL);
			return found;
		}
		strbuf_printf(&tried, " %s", path);
	}
	add_ability(&found, "the kernel's binary", NULL,
	            error_new("name one with -k; there is none at%s", strbuf_string(&tried)));
	return found;
}

ability_vec abilities_of_symbols(struct host *host, const char *cache_setting)
{
	ability_vec found = {0};
	AUTO_FREE char *cache = cache_folder_find(cache_setting);
	add_ability(&found, "the build-id cache", arena_strdup(&host->arena, cache ?: ""),
	            cache ? check_folder(cache) : error_new("it is /dev/null, or HOME is not set"));
	add_ability(&found, "debug packages", "/usr/lib/debug", check_folder("/usr/lib/debug"));
	const char *servers = debuginfod_servers();
	add_ability(&found, "debuginfod servers", servers,
	            servers ? debuginfod_check() : error_new("DEBUGINFOD_URLS names none"));
	return found;
}
