/* hotlens doctor: what can be recorded here, which libraries load, where symbols are looked for. */
#include "cli/config.h"
#include "cli/next_perf.h"
#include "record/events/abilities.h"

#include <errno.h>
#include <sys/utsname.h>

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

/* Frees the abilities. An obstacle is shown in place of the detail. */
static void add_abilities(struct strbuf *text, ability_vec abilities)
{
	vec_each (ability, &abilities) {
		struct error *obstacle = ability->obstacle;
		add_line(text, obstacle ? "no" : "yes", ability->what,
		         obstacle ? obstacle->message : ability->how);
		error_free(obstacle);
	}
	vec_free(&abilities);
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
	strbuf_printf(&text, "\nRecording, as this user (kernel.perf_event_paranoid is %s)\n",
	              host_text(&host, "/proc/sys/kernel/perf_event_paranoid") ?: "absent");
	add_abilities(&text, abilities_probe(&host));
	strbuf_puts(&text, "\nLibraries\n");
	add_abilities(&text, abilities_of_libraries());
	strbuf_puts(&text, "\nSymbols, after a binary's recorded path (or that under --symfs)\n");
	add_abilities(&text,
	              abilities_of_symbols(&host, config_get(invocation->config, "buildid.dir")));
	add_line(&text, "", "JIT code", "/tmp/perf-PID.map, and the jit-PID.dump that a runtime maps");
	add_abilities(&text, abilities_of_kernel(&host, system.release));
	strbuf_puts(&text, "\nLinked as perf\n");
	AUTO_FREE char *other = next_perf_find(&(size_t){0});
	add_line(&text, other ? "yes" : "no", "perf's other commands",
	         other ?: "no other perf is on PATH");
	return output_write(invocation->output, &text);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "show what can be recorded here, which libraries load, and where symbols are sought",
    .examples = "hotlens doctor\n",
    .options = (const struct option_spec[]){OPTIONS_END},
    .run = run,
};
