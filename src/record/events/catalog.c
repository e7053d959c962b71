#include "record/events/catalog.h"

#include "base/refusal.h"
#include "record/counters.h"
#include "record/events/generic_events.h"
#include "record/events/terms.h"
#include "record/events/tracefs.h"
#include "record/events/vendor_events.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

static bool can_count(const struct host *host, uint32_t type, uint64_t config)
{
	int reason = counter_probe(&(struct event_attr){
	    .type = type,
	    .config = config,
	    .flags = BIT(ATTR_DISABLED) | BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_GUEST)});
	bool is_unknown = reason == EACCES || reason == EPERM;
	return !reason || (is_unknown && (type == EVENT_SOFTWARE || host->core_count));
}

static void add_generic(catalog *entries, const struct host *host, enum event_kind kind)
{
	uint32_t type = kind == KIND_HARDWARE ? EVENT_HARDWARE : EVENT_SOFTWARE;
	for (const struct generic_event *event = generic_events; event->name; event++)
		if (event->type == type && can_count(host, type, event->config))
			vec_push(entries, (struct catalog_entry){kind, event->name,
			                                         type == EVENT_HARDWARE ? "cpu" : "software",
			                                         event->other_name, event->description, NULL});
}

static void add_caches(catalog *entries, struct host *host)
{
	for (unsigned number = 0; number < 7 * 3 * 2; number++) {
		uint64_t config = number / 6 | number / 2 % 3 << 8 | number % 2 << 16;
		if (!cache_event_is_valid(config) || !can_count(host, EVENT_HW_CACHE, config))
			continue;
		AUTO_FREE char *name =
		    attr_default_name(&(struct event_attr){.type = EVENT_HW_CACHE, .config = config});
		vec_push(entries, (struct catalog_entry){.kind = KIND_CACHE,
		                                         .name = arena_strdup(&host->arena, name),
		                                         .pmu = "cpu"});
	}
}

static void add_pmu(catalog *entries, struct host *host, const struct pmu *pmu)
{
	AUTO_VEC string_vec aliases = host_list(host, "%s/events", pmu->folder);
	vec_each (alias, &aliases)
		if (is_alias_name(*alias))
			vec_push(entries,
			         (struct catalog_entry){
			             .kind = KIND_PMU,
			             .name = arena_printf(&host->arena, "%s/%s/", pmu->name, *alias),
			             .pmu = pmu->name,
			             .encoding = host_text(host, "%s/events/%s", pmu->folder, *alias)});
	AUTO(strbuf_free) struct strbuf terms = {0};
	AUTO_VEC string_vec fields = host_list(host, "%s/format", pmu->folder);
	vec_each (field, &fields)
		strbuf_printf(&terms, "%s%s", terms.size ? ", " : "takes the terms ", *field);
	if (fields.count)
		vec_push(entries, (struct catalog_entry){
		                      .kind = KIND_PMU,
		                      .name = arena_printf(&host->arena, "%s//", pmu->name),
		                      .pmu = pmu->name,
		                      .description = arena_strdup(&host->arena, strbuf_string(&terms))});
}

struct vendor_listing {
	catalog *entries;
	struct host *host;
};

static void add_vendor_event(void *context, const char *pmu, const char *name,
                             const char *description)
{
	struct vendor_listing *listing = context;
	char *lower = arena_strdup(&listing->host->arena, name);
	for (char *letter = lower; *letter; letter++)
		*letter = tolower((unsigned char)*letter);
	vec_push(listing->entries,
	         (struct catalog_entry){
	             .kind = KIND_VENDOR, .name = lower, .pmu = pmu, .description = description});
}

static void add_tracepoints(catalog *entries, struct host *host, bool is_asked_for)
{
	AUTO_VEC tracepoint_vec found = {0};
	runtime_say_error(host->runtime, is_asked_for ? SEVERITY_WARNING : SEVERITY_NOTE,
	                  tracefs_find(host, "*:*", &found));
	vec_each (tracepoint, &found)
		vec_push(entries, (struct catalog_entry){.kind = KIND_TRACEPOINT,
		                                         .name = tracepoint->name,
		                                         .pmu = "tracepoint"});
}

static void catalog_collect(catalog *entries, struct host *host, uint64_t kinds)
{
	if (kinds & BIT(KIND_HARDWARE))
		add_generic(entries, host, KIND_HARDWARE);
	if (kinds & BIT(KIND_CACHE))
		add_caches(entries, host);
	if (kinds & BIT(KIND_SOFTWARE))
		add_generic(entries, host, KIND_SOFTWARE);
	for (int tool = TOOL_DURATION; kinds & BIT(KIND_TOOL) && tool <= TOOL_SYSTEM_TIME; tool++)
		vec_push(entries, (struct catalog_entry){.kind = KIND_TOOL,
		                                         .name = tool_event_names[tool],
		                                         .pmu = "tool",
		                                         .description = "nanoseconds, in stat only"});
	if (kinds & BIT(KIND_PMU))
		vec_each (pmu, &host->pmus)
			add_pmu(entries, host, pmu);
	if (kinds & BIT(KIND_VENDOR) && host->core_count)
		vendor_events_visit(add_vendor_event, &(struct vendor_listing){entries, host});
	if (kinds & BIT(KIND_TRACEPOINT))
		add_tracepoints(entries, host, kinds == BIT(KIND_TRACEPOINT));
	if (kinds & (BIT(KIND_HARDWARE) | BIT(KIND_CACHE)) && !host->core_count)
		runtime_say(host->runtime, SEVERITY_NOTE,
		            "this machine has no hardware counters, as is usual in a virtual machine");
}

static const struct {
	const char *word, *long_word, *label;
} kind_names[KIND_COUNT] = {
    [KIND_HARDWARE] = {"hw", "hardware", "Hardware event"},
    [KIND_CACHE] = {"cache", "hwcache", "Hardware cache event"},
    [KIND_SOFTWARE] = {"sw", "software", "Software event"},
    [KIND_TOOL] = {"tool", "tool", "Tool event"},
    [KIND_PMU] = {"pmu", "pmu", "Kernel PMU event"},
    [KIND_VENDOR] = {"pfm", "vendor", "Vendor event"},
    [KIND_TRACEPOINT] = {"tracepoint", "tracepoint", "Tracepoint event"},
};

/* Returns 0 for a word that is a pattern. */
static uint64_t kind_of_word(const char *word)
{
	for (size_t kind = 0; kind < KIND_COUNT; kind++)
		if (text_equal(word, kind_names[kind].word) || text_equal(word, kind_names[kind].long_word))
			return BIT(kind);
	return 0;
}

static bool is_wanted(const struct catalog_entry *entry, const char *wanted_pmu,
                      const string_vec *words)
{
	const char *pmu = entry->pmu, *kind_of_core = text_starts_with(pmu, "cpu_") ? pmu + 4 : pmu;
	if (wanted_pmu && !text_equal(pmu, wanted_pmu) && !text_equal(kind_of_core, wanted_pmu))
		return false;
	vec_each (word, words) {
		AUTO_FREE char *pattern = xasprintf(strpbrk(*word, "*?") ? "%s" : "*%s*", *word);
		if (kind_of_word(*word) ? kind_of_word(*word) == BIT(entry->kind)
		                        : fnmatch(pattern, entry->name, FNM_CASEFOLD) == 0 ||
		                              fnmatch(pattern, entry->other_name ?: "", FNM_CASEFOLD) == 0)
			return true;
	}
	return !words->count;
}

const char *event_kind_label(enum event_kind kind)
{
	return kind_names[kind].label;
}

struct error *catalog_find(catalog *entries, struct host *host, const string_vec *words,
                           const char *pmu)
{
	uint64_t wanted = words->count ? 0 : UINT64_MAX;
	vec_each (word, words) {
		if (text_starts_with(*word, "metric") || text_equal(*word, "sdt"))
			return refusal(error_new(
			    "'%s' is not supported: hotlens has neither vendor metrics nor SDT events", *word));
		wanted |= kind_of_word(*word) ?: strchr(*word, ':') ? BIT(KIND_TRACEPOINT) : UINT64_MAX;
	}
	AUTO_VEC catalog all = {0};
	catalog_collect(&all, host, wanted);
	vec_each (entry, &all)
		if (is_wanted(entry, pmu, words))
			vec_push(entries, *entry);
	return NULL;
}
