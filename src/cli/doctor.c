/* hotlens doctor: what can be recorded here, which libraries load, where symbols are looked for. */
#include "archive/tar.h"
#include "base/library.h"
#include "cli/config.h"
#include "cli/next_perf.h"
#include "code/disassembler.h"
#include "image/cache_folder.h"
#include "image/debuginfod.h"
#include "image/kallsyms.h"
#include "image/kcore.h"
#include "image/vmlinux_places.h"
#include "record/abilities.h"
#include "record/vendor_events.h"
#include "trace/etm/packets.h"
#include "trace/pt/packets.h"

#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
	DETAIL_COLUMN = 34
};

static void add_line(struct strbuf *text, const char *verdict, const char *what, const char *detail)
{
	AUTO_FREE char *term = xasprintf("%-4s %s", verdict, what);
	AUTO(strbuf_free) struct strbuf visible = {0};
	strbuf_puts_visible(&visible, detail);
	help_add_entry(text, term, strbuf_string(&visible), DETAIL_COLUMN);
}

/* Frees the obstacle, which is shown in place of the detail. */
static void add_finding(struct strbuf *text, const char *what, const char *detail,
                        struct error *obstacle)
{
	add_line(text, obstacle ? "no" : "yes", what, obstacle ? obstacle->message : detail);
	error_free(obstacle);
}

static void describe_recording(struct host *host, struct strbuf *text)
{
	strbuf_printf(text, "\nRecording, as this user (kernel.perf_event_paranoid is %s)\n",
	              host_text(host, "/proc/sys/kernel/perf_event_paranoid") ?: "absent");
	AUTO_VEC ability_vec abilities = abilities_probe(host);
	vec_each (ability, &abilities)
		add_finding(text, ability->what, ability->how, ability->obstacle);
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

static void describe_libraries(struct strbuf *text)
{
	static const struct {
		const char *job, *file_prefix;
		struct error *(*check)(void);
	} libraries[] = {
	    {"disassembly", "libLLVM", disassembler_check},
	    {"bundles", "libarchive", tar_check_library},
	    {"fields of tracepoints", "libtraceevent", check_traceevent},
	    {"debuginfod", "libdebuginfod", debuginfod_check},
	    {"CPU vendors' event names", "libpfm", vendor_events_check},
	    {"CoreSight traces", "libopencsd_c_api", check_opencsd},
	    {"Intel PT traces", "libipt", check_libipt},
	};
	strbuf_puts(text, "\nLibraries\n");
	for (size_t i = 0; i < ARRAY_COUNT(libraries); i++) {
		struct error *obstacle = libraries[i].check();
		add_finding(text, libraries[i].job, library_path(libraries[i].file_prefix) ?: "linked in",
		            obstacle);
	}
}

static struct error *check_folder(const char *path)
{
	return access(path, R_OK | X_OK) == 0 ? NULL : error_errno(errno, "%s", path);
}

static void describe_kernel_files(struct host *host, const char *release, struct strbuf *text)
{
	AUTO(kallsyms_free) struct kallsyms names = {0};
	struct error *obstacle = kallsyms_read(&names, "/proc/kallsyms");
	if (!obstacle && !names.kernel.count)
		obstacle = error_new("/proc/kallsyms hides its addresses from this user; run as root, or "
		                     "set kernel.kptr_restrict to 0 and perf_event_paranoid to 1 or less");
	add_finding(text, "the kernel's names", "/proc/kallsyms", obstacle);

	struct kcore *memory = NULL;
	add_finding(text, "the kernel's code", "/proc/kcore", kcore_open("/proc/kcore", &memory));
	kcore_close(memory);

	AUTO_VEC string_vec places = vmlinux_paths(release, true, &host->arena);
	AUTO(strbuf_free) struct strbuf tried = {0};
	vec_each (place, &places) {
		const char *path = arena_printf(&host->arena, "%s%s", **place == '/' ? "" : "./", *place);
		if (access(path, R_OK) == 0) {
			add_finding(text, "the kernel's binary", path, NULL);
			return;
		}
		strbuf_printf(&tried, " %s", path);
	}
	add_finding(text, "the kernel's binary", NULL,
	            error_new("name one with -k; there is none at%s", strbuf_string(&tried)));
}

static void describe_symbols(const struct config *config, struct strbuf *text)
{
	strbuf_puts(text, "\nSymbols, after a binary's recorded path (or that under --symfs)\n");
	AUTO_FREE char *cache = cache_folder_find(config_get(config, "buildid.dir"));
	add_finding(text, "the build-id cache", cache,
	            cache ? check_folder(cache) : error_new("it is /dev/null, or HOME is not set"));
	add_finding(text, "debug packages", "/usr/lib/debug", check_folder("/usr/lib/debug"));
	const char *servers = debuginfod_servers();
	add_finding(text, "debuginfod servers", servers,
	            servers ? debuginfod_check() : error_new("DEBUGINFOD_URLS names none"));
	add_line(text, "", "JIT code", "/tmp/perf-PID.map, and the jit-PID.dump that a runtime maps");
}

static struct error *run(struct invocation *invocation, void *settings)
{
	(void)settings;
	struct utsname system;
	if (uname(&system) != 0)
		return error_errno(errno, "uname");
	AUTO(host_close) struct host host;
	host_open(&host, invocation->runtime);
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_printf(&text, "hotlens " HOTLENS_VERSION " on Linux %s, %s, with %zu CPUs\n",
	              system.release, system.machine, (size_t)host.online.count);
	describe_recording(&host, &text);
	describe_libraries(&text);
	describe_symbols(invocation->config, &text);
	describe_kernel_files(&host, system.release, &text);
	strbuf_puts(&text, "\nLinked as perf\n");
	AUTO_FREE char *other = next_perf_find(&(size_t){0});
	add_finding(&text, "perf's other commands", other,
	            other ? NULL : error_new("no other perf is on PATH"));
	return output_write(invocation->output, &text);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "show what can be recorded here, which libraries load, and where symbols are sought",
    .examples = "hotlens doctor\n",
    .options = (const struct option_spec[]){OPTIONS_END},
    .run = run,
};
