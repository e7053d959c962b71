/* Parses the grammar of -e (lists, groups and modifiers), and resolves each name to its events. */
#include "base/refusal.h"
#include "perfdata/recording.h"
#include "record/events/generic_events.h"
#include "record/events/selector.h"
#include "record/events/terms.h"
#include "record/events/tracefs.h"
#include "record/events/vendor_events.h"

#include <fnmatch.h>
#include <unistd.h>

/* "NAME/TERMS/MODIFIERS" or "NAME:MODIFIERS" */
struct event_text {
	const char *whole, *name;
	const char *terms; /* NULL without slashes */
	const char *modifiers;
};

enum {
	WATCH_READ = 1,
	WATCH_WRITE = 2,
	WATCH_EXECUTE = 4,
	EXCLUDED_LEVELS = BIT(ATTR_EXCLUDE_USER) | BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV),
	EXCLUDED_SIDES = BIT(ATTR_EXCLUDE_HOST) | BIT(ATTR_EXCLUDE_GUEST),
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
	/* Some drivers number their PMUs by an address. */
	return !rest[strspn(rest, strlen(rest) > 2 ? "0123456789abcdef" : "0123456789")];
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

/* Adds the events that need no table of names. */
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
	struct selector *event = add_attr(events, host, attr);
	*(attr_has(&attr, ATTR_FREQ) ? &event->overrides.frequency : &event->overrides.period) =
	    attr.sample_period;
	attr_set(&event->attr, ATTR_FREQ, false);
	event->attr.sample_period = 0;
	if (host->core_count > 1 && event->pmu && event->pmu->is_core)
		runtime_say(host->runtime, SEVERITY_NOTE, "%s counts only on the cores of %s", name,
		            event->pmu->name);
	return terms_apply(event, host, terms);
}

/* Appends at least one event, named, with its terms but not its modifiers applied. */
static struct error *resolve_event(selector_vec *events, struct host *host,
                                   const struct event_text *text)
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

static const char modifier_letters[] = "ukhIGHpPSDWe";

/* The first letter of a family leaves out all of it; each letter then lets one in. */
static void include(struct event_attr *attr, uint64_t family, enum attr_flag flag, uint64_t *seen)
{
	if (!((attr->flags | *seen) & family))
		attr->flags |= family;
	*seen |= family;
	attr_set(attr, flag, false);
}

static struct error *apply_modifiers(struct selector *event, const char *letters)
{
	struct event_attr *attr = &event->attr;
	uint64_t seen = 0;
	for (const char *letter = letters; *letter; letter++) {
		switch (*letter) {
		case 'u':
		case 'k':
		case 'h':
			include(attr, EXCLUDED_LEVELS,
			        *letter == 'u'   ? ATTR_EXCLUDE_USER
			        : *letter == 'k' ? ATTR_EXCLUDE_KERNEL
			                         : ATTR_EXCLUDE_HV,
			        &seen);
			break;
		case 'G':
		case 'H':
			include(attr, EXCLUDED_SIDES, *letter == 'G' ? ATTR_EXCLUDE_GUEST : ATTR_EXCLUDE_HOST,
			        &seen);
			break;
		case 'I':
			attr_set(attr, ATTR_EXCLUDE_IDLE, true);
			break;
		case 'p':
			if (attr_precision(attr) == 3)
				return error_new("the highest precision is ppp");
			attr_set_precision(attr, attr_precision(attr) + 1);
			break;
		case 'D':
		case 'e':
			attr_set(attr, *letter == 'D' ? ATTR_PINNED : ATTR_EXCLUSIVE, !event->is_member);
			break;
		case 'P':
			event->best_precision = true;
			break;
		case 'S':
			event->reads_group = true;
			break;
		case 'W':
			event->is_weak = true;
			break;
		default:
			return error_new("'%c' is not one of the modifiers %s", *letter, modifier_letters);
		}
	}
	return NULL;
}

static bool is_modifiers(const char *text)
{
	return *text && !text[strspn(text, modifier_letters)];
}

void selector_add_letters(struct selector *event, struct host *host, const char *letters)
{
	const char *name = event->name, *colon = strrchr(name, ':');
	bool joins = strchr(name, '/') || (colon && is_modifiers(colon + 1));
	event->name = arena_printf(&host->arena, "%s%s%s", name, joins ? "" : ":", letters);
}

/* The first of `stops` that is outside slashes, braces and quotes, or else the end. */
static const char *find_outside(const char *text, const char *stops)
{
	bool in_terms = false, quoted = false;
	unsigned depth = 0;
	const char *at = text;
	for (; *at && (in_terms || quoted || depth || !strchr(stops, *at)); at++) {
		quoted ^= *at == '\'';
		/* The slash of mem:ADDRESS/LENGTH opens nothing. */
		bool is_length = !in_terms && at[0] == '/' && at[1] >= '1' && at[1] <= '8';
		in_terms ^= *at == '/' && !quoted && !is_length;
		depth += (*at == '{') - (depth && *at == '}');
	}
	return at;
}

static char *trimmed(struct host *host, const char *start, const char *end)
{
	while (start < end && *start == ' ')
		start++;
	while (start < end && end[-1] == ' ')
		end--;
	return arena_copy(&host->arena, start, end - start);
}

static struct error *split_event(struct host *host, const char *text, struct event_text *parts)
{
	char *copy = arena_strdup(&host->arena, text);
	*parts = (struct event_text){.whole = text, .name = copy, .modifiers = ""};
	char *first = strchr(copy, '/'), *last = strrchr(copy, '/'), *colon = strrchr(copy, ':');
	bool is_breakpoint = text_starts_with(text, "mem:");
	if (first && !is_breakpoint) {
		if (first == last)
			return error_new("the slash that ends its terms is missing");
		*first = *last = 0;
		parts->terms = first + 1;
		parts->modifiers = last + 1 + (last[1] == ':');
	} else if (colon && (is_modifiers(colon + 1) || !colon[1])) {
		*colon = 0;
		parts->modifiers = colon + 1;
	}
	return *parts->name ? NULL : error_new("an event's name is missing");
}

static struct error *parse_event(selector_vec *events, struct host *host, const char *text)
{
	struct event_text parts;
	size_t first = events->count;
	TRY(split_event(host, text, &parts));
	TRY(resolve_event(events, host, &parts));
	for (size_t i = first; i < events->count; i++)
		TRY(apply_modifiers(&events->items[i], parts.modifiers));
	return NULL;
}

/* A group cannot span PMUs, so copies form a group for each. Other members join the first. */
static void form_groups(selector_vec *events, const selector_vec *members, const char *name)
{
	AUTO_FREE bool *placed = NEW_ARRAY(bool, members->count);
	for (size_t done = 0; done < members->count;) {
		const struct pmu *pmu = NULL;
		size_t leader = events->count;
		for (size_t i = 0; i < members->count; i++) {
			struct selector member = members->items[i];
			bool is_bound = member.is_copy || (member.pmu && member.pmu->is_core);
			if (placed[i] || (is_bound && pmu && member.pmu != pmu))
				continue;
			pmu = is_bound ? member.pmu : pmu;
			member.is_member = events->count > leader;
			member.group_name = *name ? name : NULL;
			vec_push(events, member);
			placed[i] = true;
			done++;
		}
	}
}

static struct error *parse_list(selector_vec *events, struct host *host, const char *text,
                                bool in_group);

static struct error *parse_group(selector_vec *events, struct host *host, const char *text,
                                 const char *open)
{
	const char *close = find_outside(open + 1, "}");
	if (!*close)
		return error_new("the brace that ends the group is missing");
	if (close[1] && close[1] != ':')
		return error_new("only a colon and modifiers can follow a group");
	AUTO(selectors_free) selector_vec members = {0};
	TRY(parse_list(&members, host, trimmed(host, open + 1, close), true));
	size_t first = events->count;
	form_groups(events, &members, trimmed(host, text, open));
	for (size_t i = first; i < events->count; i++)
		TRY(apply_modifiers(&events->items[i], close[1] ? close + 2 : ""));
	return NULL;
}

static struct error *parse_list(selector_vec *events, struct host *host, const char *text,
                                bool in_group)
{
	for (const char *at = text;; at++) {
		const char *end = find_outside(at, ","), *item = trimmed(host, at, end);
		const char *open = find_outside(item, "{");
		if (*open && in_group)
			return error_new("a group cannot hold a group");
		struct error *error =
		    *open ? parse_group(events, host, item, open) : parse_event(events, host, item);
		TRY(in_group ? error : error_wrap(error, "event '%s'", item));
		if (events->count > EVENT_LIMIT)
			return error_new("more events than the limit of %d", EVENT_LIMIT);
		if (!*(at = end))
			return NULL;
	}
}

struct error *selectors_parse(selector_vec *events, struct host *host, const char *text)
{
	return parse_list(events, host, text, false);
}

struct error *selectors_parse_words(selector_vec *events, struct host *host,
                                    const event_words *words)
{
	size_t first = events->count;
	vec_each (word, words) {
		if (!word->is_filter) {
			first = events->count;
			TRY(refusal(selectors_parse(events, host, word->text)));
			continue;
		}
		bool used = false;
		for (struct selector *event = events->items + first;
		     first < events->count && event < events->items + events->count; event++) {
			if (event->attr.type != EVENT_TRACEPOINT && !event->is_trace)
				continue;
			/* A trace's filters are a list of address ranges, and a tracepoint's a condition. */
			event->filter = event->filter ? arena_printf(&host->arena,
			                                             event->is_trace ? "%s,%s" : "(%s) && (%s)",
			                                             event->filter, word->text)
			                              : word->text;
			used = true;
		}
		if (!used)
			return refusal(
			    error_new("a filter must follow an -e with a tracepoint or a hardware trace"));
	}
	return NULL;
}

struct error *selectors_assign_cgroups(selector_vec *events, struct host *host, const char *list)
{
	const char *at = list;
	bool is_single = !strchr(list, ',');
	vec_each (event, events) {
		size_t length = strcspn(at, ",");
		event->cgroup = length ? arena_copy(&host->arena, at, length) : NULL;
		if (!is_single)
			at += length + (at[length] == ',');
	}
	return is_single || !*at ? NULL : error_new("-G names more cgroups than there are events");
}

size_t selectors_group_end(const selector_vec *events, size_t leader)
{
	size_t end = leader + 1;
	while (end < events->count && events->items[end].is_member)
		end++;
	return end;
}

void selector_close(struct selector *event)
{
	vec_each (counter, &event->counters)
		close(counter->fd);
	vec_free(&event->counters);
}

void selectors_free(selector_vec *events)
{
	vec_each (event, events)
		selector_close(event);
	vec_free(events);
}
