#include "record/resolve.h"

#include "record/generic_events.h"
#include "record/terms.h"
#include "record/tracefs.h"
#include "record/vendor_events.h"

#include <fnmatch.h>

enum {
	WATCH_READ = 1,
	WATCH_WRITE = 2,
	WATCH_EXECUTE = 4,
};

/* "imc", "uncore_imc" and "uncore_i*" all mean each of uncore_imc_0, uncore_imc_1 and so on. */
static bool pmu_matches(const struct pmu *pmu, const char *pattern)
{
	const char *name = pmu->name;
	if (text_starts_with(name, "uncore_") && !text_starts_with(pattern, "uncore_"))
		name += strlen("uncore_");
	if (!text_starts_with(name, pattern))
		return fnmatch(pattern, name, 0) == 0;
	const char *rest = name + strlen(pattern);
	rest += *rest == '_';
	return !rest[strspn(rest, "0123456789")];
}

static struct error *add_for_pmu(selector_vec *events, struct host *host, const struct pmu *pmu,
                                 const char *terms)
{
	vec_push(events, selector_of_pmu(host, pmu));
	return terms_apply(vec_last(events), host, terms);
}

static struct error *add_by_pmu_name(selector_vec *events, struct host *host,
                                     const struct event_text *text)
{
	const struct pmu *exact = host_pmu(host, text->name);
	if (exact)
		return add_for_pmu(events, host, exact, text->terms);
	vec_each (pmu, &host->pmus)
		if (pmu_matches(pmu, text->name))
			TRY(add_for_pmu(events, host, pmu, text->terms));
	return NULL;
}

/* Each PMU that knows the name gets the event; its own alias comes before a generic meaning. */
static struct error *add_by_event_name(selector_vec *events, struct host *host, const char *name,
                                       const char *terms)
{
	uint32_t type;
	uint64_t config;
	bool is_generic = generic_event_find(name, &type, &config);
	if (is_generic && type == EVENT_SOFTWARE)
		return add_for_pmu(events, host, host_pmu(host, "software"), terms);
	if (is_generic && !host->core_count) {
		vec_push(events, (struct selector){.attr = {.type = type, .config = config}, .scale = 1});
		return terms_apply(vec_last(events), host, terms + strlen(name));
	}
	vec_each (pmu, &host->pmus) {
		const char *exact;
		if (is_generic ? pmu->is_core : pmu_alias(host, pmu, name, &exact) != NULL)
			TRY(add_for_pmu(events, host, pmu, terms));
	}
	return NULL;
}

static const struct pmu *pmu_of_type(const struct host *host, uint32_t type)
{
	vec_each (pmu, &host->pmus)
		if (pmu->type == type)
			return pmu;
	return NULL;
}

static struct selector *add_attr(selector_vec *events, struct host *host, struct event_attr attr)
{
	vec_push(events,
	         (struct selector){.attr = attr, .pmu = pmu_of_type(host, attr.type), .scale = 1});
	return vec_last(events);
}

/* mem:ADDRESS[/LENGTH][:rwx] */
static struct error *add_breakpoint(selector_vec *events, struct host *host, const char *text)
{
	struct event_attr attr = {.type = EVENT_BREAKPOINT, .sample_period = 1};
	char *end;
	attr.config1 = strtoull(text, &end, 0);
	bool has_address = end != text;
	if (*end == '/')
		attr.config2 = strtoull(end + 1, &end, 10);
	if (*end == ':')
		for (end++; *end && strchr("rwx", *end); end++)
			attr.bp_type |= *end == 'r' ? WATCH_READ : *end == 'w' ? WATCH_WRITE : WATCH_EXECUTE;
	if (!has_address || *end)
		return error_new("a breakpoint is written mem:ADDRESS[/LENGTH][:rwx]");
	if (!attr.bp_type)
		attr.bp_type = WATCH_READ | WATCH_WRITE;
#ifdef __aarch64__
	size_t instruction_size = 4;
#else
	size_t instruction_size = sizeof(long);
#endif
	if (!attr.config2)
		attr.config2 = attr.bp_type == WATCH_EXECUTE ? instruction_size : 4;
	add_attr(events, host, attr);
	return NULL;
}

static struct error *add_tracepoints(selector_vec *events, struct host *host,
                                     const struct event_text *text)
{
	AUTO_VEC tracepoint_vec found = {0};
	TRY(tracefs_find(host, text->name, &found));
	vec_each (tracepoint, &found) {
		struct selector *event =
		    add_attr(events, host,
		             (struct event_attr){
		                 .type = EVENT_TRACEPOINT, .config = tracepoint->id, .sample_period = 1});
		event->name = tracepoint->name;
		event->system = arena_copy(&host->arena, event->name, strcspn(event->name, ":"));
		if (*text->modifiers)
			selector_add_letters(event, host, text->modifiers);
		TRY(terms_apply(event, host, text->terms ? text->terms : ""));
	}
	return NULL;
}

static void consider(const char *typed, const char *name, const char **nearest, size_t *least)
{
	size_t distance = name ? edit_distance(typed, name) : *least;
	if (distance < *least) {
		*least = distance;
		*nearest = name;
	}
}

static struct error *unknown_event(struct host *host, const struct event_text *text)
{
	const char *nearest = NULL;
	size_t least = 3;
	for (const struct generic_event *event = generic_events; event->name; event++) {
		consider(text->name, event->name, &nearest, &least);
		consider(text->name, event->other_name, &nearest, &least);
	}
	if (text->terms)
		vec_each (pmu, &host->pmus)
			consider(text->name, pmu->name, &nearest, &least);
	if (nearest)
		return error_new("it is unknown; did you mean '%s'?", nearest);
	if (text->terms)
		return error_new("this machine has no PMU or event '%s' (a virtual machine has only the "
		                 "PMUs that its host passes on); 'hotlens list' shows what it has",
		                 text->name);
	struct error *missing = vendor_events_check();
	const char *hint = missing ? ". The CPU vendor's names need libpfm4" : "";
	error_free(missing);
	return error_new("this machine has no such event; 'hotlens list' shows what it has%s", hint);
}

/* Those that need no table of names. */
static bool add_literal(selector_vec *events, struct host *host, const char *name)
{
	struct event_attr attr = {.type = EVENT_RAW};
	for (enum tool_event tool = TOOL_DURATION; tool <= TOOL_SYSTEM_TIME; tool++) {
		if (text_equal(name, tool_event_names[tool])) {
			vec_push(events, (struct selector){.tool = tool, .unit = "ns", .scale = 1});
			return true;
		}
	}
	return raw_code_parse(name, &attr.config) && add_attr(events, host, attr);
}

static struct error *add_events(selector_vec *events, struct host *host,
                                const struct event_text *text)
{
	const char *name = text->name, *terms = text->terms ? text->terms : "";
	size_t first = events->count;
	if (text_starts_with(name, "mem:"))
		return add_breakpoint(events, host, name + strlen("mem:"));
	if (text->terms)
		TRY(add_by_pmu_name(events, host, text));
	if (events->count > first)
		return NULL;
	TRY(add_by_event_name(events, host, name, arena_printf(&host->arena, "%s,%s", name, terms)));
	if (events->count > first)
		return NULL;
	if (add_literal(events, host, name))
		return terms_apply(vec_last(events), host, terms);

	const char *colon = strchr(name, ':');
	struct error *untraced = NULL;
	uint32_t type;
	uint64_t config;
	if (colon && generic_event_find(arena_copy(&host->arena, name, colon - name), &type, &config))
		return error_new("'%s' are not modifiers; those are ukhIGHpPSDWe", colon + 1);
	if (colon && colon[1] != ':') {
		untraced = add_tracepoints(events, host, text);
		if (events->count > first)
			return untraced;
	}
	struct event_attr attr;
	if (!vendor_event_encode(name, &attr))
		return untraced ? untraced : unknown_event(host, text);
	error_free(untraced);
	return terms_apply(add_attr(events, host, attr), host, terms);
}

struct error *resolve_event(selector_vec *events, struct host *host, const struct event_text *text)
{
	size_t first = events->count;
	TRY(add_events(events, host, text));
	bool copied = events->count - first > 1;
	for (size_t i = first; i < events->count; i++) {
		struct selector *event = &events->items[i];
		event->is_copy = copied && event->attr.type != EVENT_TRACEPOINT;
		if (event->name)
			continue;
		event->name = text->whole;
		if (!event->is_copy)
			continue;
		const char *terms = text->terms ? text->terms : "";
		const char *alias = text->terms && pmu_matches(event->pmu, text->name) ? "" : text->name;
		event->name = arena_printf(&host->arena, "%s/%s%s%s/%s", event->pmu->name, alias,
		                           *alias && *terms ? "," : "", terms, text->modifiers);
	}
	return NULL;
}
