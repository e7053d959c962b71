#include "record/host.h"

#include "base/file.h"
#include "base/proc.h"
#include "base/sort.h"
#include "perfdata/abi.h"

#include <dirent.h>
#include <unistd.h>

enum {
	TEXT_LIMIT = 16 << 20,
	CPU_LIMIT = 1 << 16,
	LONGEST_TICK_MICROSECONDS = 20000,
	CAP_SYS_ADMIN_BIT = 21,
	CAP_PERFMON_BIT = 38,
};

const char *host_text(struct host *host, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf path = {0};
	AUTO(strbuf_free) struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&path, format);
	struct error *error = file_read(strbuf_string(&path), TEXT_LIMIT, &text);
	if (error) {
		error_free(error);
		return NULL;
	}
	text.size -= text.size && text.data[text.size - 1] == '\n';
	return arena_strdup(&host->arena, strbuf_string(&text));
}

int64_t number_or(const char *text, int base, int64_t fallback)
{
	if (!text)
		return fallback;
	char *end;
	uint64_t value = strtoull(text, &end, base);
	return end == text ? fallback : (int64_t)value;
}

string_vec host_list(struct host *host, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf path = {0};
	STRBUF_PRINT_ARGUMENTS(&path, format);
	string_vec names = {0};
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(strbuf_string(&path), &entries, NULL, versionsort);
	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			vec_push(&names, arena_strdup(&host->arena, entries[i]->d_name));
		free(entries[i]);
	}
	return names;
}

const char *host_field(struct host *host, const char *text, const char *key)
{
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (!text_starts_with(line, key))
			continue;
		const char *colon = line + strlen(key) + strspn(line + strlen(key), " \t");
		if (*colon == ':') {
			const char *value = colon + 1 + strspn(colon + 1, " \t");
			return arena_copy(&host->arena, value, strcspn(value, "\n"));
		}
	}
	return NULL;
}

int64_t host_setting(struct host *host, const char *name, int64_t fallback)
{
	return number_or(host_text(host, "/proc/sys/kernel/%s", name), 10, fallback);
}

static uint64_t capabilities(struct host *host)
{
	return number_or(host_field(host, host_text(host, "/proc/self/status"), "CapEff"), 16, 0);
}

bool host_is_administrator(struct host *host)
{
	return capabilities(host) & BIT(CAP_SYS_ADMIN_BIT);
}

bool host_permits(struct host *host, int level)
{
	return capabilities(host) & (BIT(CAP_SYS_ADMIN_BIT) | BIT(CAP_PERFMON_BIT)) ||
	       host_setting(host, "perf_event_paranoid", 2) <= level;
}

bool cpu_list_has(const u32_vec *cpus, uint32_t cpu)
{
	return cpus->count && bsearch(&cpu, cpus->items, cpus->count, sizeof cpu, compare_u32);
}

bool cpu_list_parse(const char *text, u32_vec *cpus)
{
	for (const char *at = text; at && *at;) {
		char *end;
		uint64_t first = strtoull(at, &end, 10), last = first;
		if (end != at && *end == '-')
			last = strtoull(at = end + 1, &end, 10);
		if (end == at || (*end && *end != ',') || last < first || last >= CPU_LIMIT)
			return false;
		u32_vec before = *cpus;
		for (uint32_t cpu = first; cpu <= last; cpu++) {
			before.items = cpus->items;
			if (!cpu_list_has(&before, cpu))
				vec_push(cpus, cpu);
		}
		vec_sort(cpus, compare_u32);
		at = end + (*end == ',');
	}
	return text;
}

const char *pmu_text(struct host *host, const struct pmu *pmu, const char *name)
{
	return host_text(host, "%s/%s", pmu->folder, name);
}

static void add_pmu(struct host *host, const char *devices, const char *name)
{
	struct pmu pmu = {.name = name, .folder = arena_printf(&host->arena, "%s/%s", devices, name)};
	int64_t type = number_or(pmu_text(host, &pmu, "type"), 10, -1);
	if (type < 0)
		return;
	pmu.type = type;
	/* Intel's driver lists both kinds of core, even if one is absent or switched off. */
	const char *cpus = pmu_text(host, &pmu, "cpus");
	if (cpus && !*cpus)
		return;
	pmu.is_core =
	    cpu_list_parse(cpus, &pmu.cpus) || text_equal(name, "cpu") || text_equal(name, "cpum_cf");
	/* SPE's mask names the cores that have it, and not one for each package. */
	pmu.is_uncore = !pmu.is_core && cpu_list_parse(pmu_text(host, &pmu, "cpumask"), &pmu.cpus) &&
	                !text_starts_with(name, "arm_spe");
	host->core_count += pmu.is_core;
	vec_push(&host->pmus, pmu);
}

void host_open(struct host *host, struct runtime *runtime)
{
	const char *sysfs = getenv("SYSFS_PATH");
	*host = (struct host){.runtime = runtime, .sysfs = sysfs && *sysfs ? sysfs : "/sys"};
	host->proc_depth = proc_depth();
	if (!cpu_list_parse(host_text(host, "%s/devices/system/cpu/online", host->sysfs),
	                    &host->online))
		for (long cpu = 0, count = sysconf(_SC_NPROCESSORS_ONLN); cpu < count; cpu++)
			vec_push(&host->online, cpu);
	const char *devices = arena_printf(&host->arena, "%s/bus/event_source/devices", host->sysfs);
	AUTO_VEC string_vec names = host_list(host, "%s", devices);
	vec_each (name, &names)
		add_pmu(host, devices, *name);
	if (!host_pmu(host, "software"))
		vec_push(&host->pmus,
		         (struct pmu){.name = "software", .folder = devices, .type = EVENT_SOFTWARE});
}

void host_say_new_cpus(struct host *host)
{
	AUTO_VEC u32_vec now = {0};
	AUTO(strbuf_free) struct strbuf list = {0};
	cpu_list_parse(host_text(host, "%s/devices/system/cpu/online", host->sysfs), &now);
	vec_each (cpu, &now)
		if (!cpu_list_has(&host->online, *cpu))
			strbuf_printf(&list, "%s%u", list.size ? "," : "", *cpu);
	if (list.size)
		runtime_say(host->runtime, SEVERITY_WARNING,
		            "CPU %s came online after the start, so what ran there is missing",
		            strbuf_string(&list));
}

static uint64_t time_enabled(const struct cpu_watch *watch)
{
	uint64_t words[2];
	return read(watch->fd, words, sizeof words) == sizeof words ? words[1] : 0;
}

static void say_lost_cpus(struct host *host)
{
	AUTO_VEC u64_vec times = {0};
	bool has_waited = false;
	vec_each (watch, &host->watches)
		vec_push(&times, time_enabled(watch));
	for (size_t i = 0; i < times.count; i++) {
		const struct cpu_watch *watch = &host->watches.items[i];
		if (!times.items[i] || time_enabled(watch) != times.items[i])
			continue;
		/* On some machines, the kernel's clock moves only with its ticks. */
		if (!has_waited)
			usleep(LONGEST_TICK_MICROSECONDS);
		has_waited = true;
		if (time_enabled(watch) == times.items[i])
			runtime_say(host->runtime, SEVERITY_WARNING,
			            "CPU %u went offline after %.1f s, as it also does in a suspend; that ends "
			            "its counters, so what ran there later is missing",
			            watch->cpu, (double)times.items[i] / SECOND);
	}
}

void host_close(struct host *host)
{
	say_lost_cpus(host);
	vec_each (watch, &host->watches)
		close(watch->fd);
	vec_free(&host->watches);
	vec_each (pmu, &host->pmus)
		vec_free(&pmu->cpus);
	vec_free(&host->pmus);
	vec_free(&host->online);
	arena_free(&host->arena);
}

const struct pmu *host_pmu(const struct host *host, const char *name)
{
	vec_each (pmu, &host->pmus)
		if (text_equal(pmu->name, name))
			return pmu;
	return NULL;
}

const char *host_arm_model(struct host *host, uint32_t cpu)
{
	return host_text(host, "%s/devices/system/cpu/cpu%u/regs/identification/midr_el1", host->sysfs,
	                 cpu);
}
