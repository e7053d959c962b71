#include "record/events/terms.h"

#include "record/events/generic_events.h"
#include "record/events/traces.h"

#include <inttypes.h>
#include <strings.h>

enum {
	DEEPEST_ALIAS = 4
};

struct field {
	unsigned word;
	uint64_t mask;
};

static uint64_t *config_word(struct event_attr *attr, unsigned word)
{
	uint64_t *words[] = {&attr->config, &attr->config1, &attr->config2, &attr->config3,
	                     &attr->config4};
	return words[word];
}

/* The number in "config", "config1" and so on, and what follows it; NULL for another text. */
static const char *parse_config_name(const char *text, unsigned *word)
{
	if (!text || !text_starts_with(text, "config"))
		return NULL;
	text += strlen("config");
	*word = *text >= '1' && *text < '0' + CONFIG_WORDS ? *text++ - '0' : 0;
	return text;
}

/* A format file reads "config1:0-7,32-35". */
static struct field find_field(struct host *host, const struct pmu *pmu, const char *name)
{
	struct field field = {0};
	const char *format = pmu ? host_text(host, "%s/format/%s", pmu->folder, name) : NULL;
	const char *rest = parse_config_name(format, &field.word);
	AUTO_VEC u32_vec bits = {0};
	if (rest && *rest == ':' && cpu_list_parse(rest + 1, &bits))
		vec_each (bit, &bits)
			field.mask |= *bit < 64 ? BIT(*bit) : 0;
	return field;
}

static void store_field(struct event_attr *attr, struct field field, uint64_t value)
{
	uint64_t *word = config_word(attr, field.word);
	*word &= ~field.mask;
	for (uint64_t left = field.mask; left; left &= left - 1, value >>= 1)
		*word |= value & 1 ? left & -left : 0;
}

uint64_t pmu_field_mask(struct host *host, const struct pmu *pmu, const char *name)
{
	return find_field(host, pmu, name).mask;
}

uint64_t selector_field(struct selector *event, struct host *host, const char *name)
{
	struct field field = find_field(host, event->pmu, name);
	uint64_t word = *config_word(&event->attr, field.word), value = 0, bit = 1;
	for (uint64_t left = field.mask; left; left &= left - 1, bit <<= 1)
		value |= word & left & -left ? bit : 0;
	return value;
}

void selector_default_field(struct selector *event, struct host *host, const char *name,
                            uint64_t value)
{
	struct field field = find_field(host, event->pmu, name);
	if (!(event->given_bits[field.word] & field.mask))
		store_field(&event->attr, field, value);
}

bool is_alias_name(const char *name)
{
	return !text_ends_with(name, ".scale") && !text_ends_with(name, ".unit") &&
	       !text_ends_with(name, ".per-pkg") && !text_ends_with(name, ".snapshot");
}

const char *pmu_alias(struct host *host, const struct pmu *pmu, const char *name,
                      const char **exact_name)
{
	AUTO_VEC string_vec names = host_list(host, "%s/events", pmu->folder);
	vec_each (alias, &names) {
		if (strcasecmp(*alias, name) == 0 && is_alias_name(*alias)) {
			*exact_name = *alias;
			return host_text(host, "%s/events/%s", pmu->folder, *alias);
		}
	}
	return NULL;
}

struct selector selector_of_pmu(struct host *host, const struct pmu *pmu)
{
	struct selector event = {.attr.type = pmu->type, .pmu = pmu, .scale = 1};
	const struct trace_kind *trace = trace_kind_of(pmu);
	event.is_trace = trace;
	if (trace && trace->set_defaults)
		trace->set_defaults(&event, host);
	return event;
}

struct term {
	const char *name, *value; /* the value is "1" if none is written */
	bool has_value;
};

/* Commas inside single quotes, or after a backslash, are part of a value. */
static struct term next_term(struct host *host, const char **at)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	for (bool quoted = false; **at && (quoted || **at != ','); ++*at) {
		if (**at == '\'')
			quoted = !quoted;
		else if (**at == '\\' && (*at)[1])
			strbuf_putc(&text, *++*at);
		else if (quoted || **at != ' ')
			strbuf_putc(&text, **at);
	}
	*at += **at == ',';
	char *name = arena_strdup(&host->arena, strbuf_string(&text)), *equals = strchr(name, '=');
	if (equals)
		*equals = 0;
	return (struct term){name, equals ? equals + 1 : "1", equals};
}

static struct error *term_number(struct term term, uint64_t *number)
{
	if (!text_to_u64(term.value, text_starts_with(term.value, "0x") ? 16 : 10, number))
		return error_new("the value of '%s' must be a number, not '%s'", term.name, term.value);
	return NULL;
}

static struct error *set_field(struct selector *event, struct field field, struct term term)
{
	uint64_t value, largest = bit_field(UINT64_MAX, 0, __builtin_popcountll(field.mask));
	TRY(term_number(term, &value));
	if (value > largest)
		return error_new("'%s' can be at most %#" PRIx64, term.name, largest);
	/* perf keeps the bits of the alias's ldlat=3, and both tools should sample the same loads. */
	uint64_t *word = config_word(&event->attr, field.word);
	uint64_t kept = text_equal(term.name, "ldlat") ? *word & field.mask : 0;
	store_field(&event->attr, field, value);
	*word |= kept;
	event->given_bits[field.word] |= field.mask;
	return NULL;
}

static const struct {
	const char *name;
	size_t offset;
	bool is_text;
} override_terms[] = {
    {"period", offsetof(struct event_overrides, period), false},
    {"freq", offsetof(struct event_overrides, frequency), false},
    {"stack-size", offsetof(struct event_overrides, stack_size), false},
    {"max-stack", offsetof(struct event_overrides, max_stack), false},
    {"call-graph", offsetof(struct event_overrides, call_graph), true},
    {"branch_type", offsetof(struct event_overrides, branch_type), true},
    {"time", offsetof(struct event_overrides, time), true},
    {"inherit", offsetof(struct event_overrides, inherit), true},
};

static const char *const refused_terms[] = {
    "nr",  "overwrite",  "no-overwrite",  "percore",         "aux-output",
    "cpu", "aux-action", "ratio-to-prev", "aux-sample-size", "metric-id",
};

/* Clears `known` for a term that is none of those that every event takes. */
static struct error *apply_general(struct selector *event, struct term term, bool *known)
{
	*known = true;
	if (text_equal(term.name, "no-inherit"))
		term = (struct term){"inherit", text_equal(term.value, "0") ? "1" : "0", true};
	for (size_t i = 0; i < ARRAY_COUNT(override_terms); i++) {
		void *member = (char *)&event->overrides + override_terms[i].offset;
		if (!text_equal(term.name, override_terms[i].name))
			continue;
		if (!override_terms[i].is_text)
			return term_number(term, member);
		*(const char **)member = term.value;
		return NULL;
	}
	unsigned word;
	const char *rest = parse_config_name(term.name, &word);
	if (rest && !*rest)
		return set_field(event, (struct field){word, UINT64_MAX}, term);
	if (text_equal(term.name, "name")) {
		event->name = term.value;
		event->is_renamed = true;
	} else if (term.name[0] == '@' && event->is_trace) {
		event->overrides.sink = term.name + 1;
	} else {
		*known = !*term.name;
	}
	return NULL;
}

static struct error *unknown_term(struct selector *event, struct host *host, const char *name)
{
	for (size_t i = 0; i < ARRAY_COUNT(refused_terms); i++)
		if (text_equal(name, refused_terms[i]))
			return error_new("the term '%s' is not supported", name);
	AUTO(strbuf_free) struct strbuf known = {0};
	if (event->pmu) {
		AUTO_VEC string_vec fields = host_list(host, "%s/format", event->pmu->folder);
		vec_each (field, &fields)
			strbuf_printf(&known, "%s, ", *field);
	}
	for (size_t i = 0; i < ARRAY_COUNT(override_terms); i++)
		strbuf_printf(&known, "%s, ", override_terms[i].name);
	return error_new("'%s' is neither an event nor a term here; the terms are %sconfig and name",
	                 name, strbuf_string(&known));
}

struct term_walk {
	struct selector *event;
	struct host *host;
	string_vec required; /* fields that an alias leaves to the user */
	unsigned depth;
};

static struct error *apply_list(struct term_walk *walk, const char *terms);

static struct error *apply_alias(struct term_walk *walk, const char *name, const char *terms)
{
	struct selector *event = walk->event;
	const char *folder = event->pmu->folder;
	const char *scale = host_text(walk->host, "%s/events/%s.scale", folder, name);
	if (scale && !text_to_double(scale, &event->scale))
		return error_new("the scale of '%s' is given as '%s'", name, scale);
	event->unit = host_text(walk->host, "%s/events/%s.unit", folder, name);
	event->is_level = host_text(walk->host, "%s/events/%s.snapshot", folder, name);
	if (++walk->depth > DEEPEST_ALIAS)
		return error_new("the alias '%s' stands for itself", name);
	TRY(apply_list(walk, terms));
	walk->depth--;
	return NULL;
}

static struct error *apply_term(struct term_walk *walk, struct term term)
{
	struct selector *event = walk->event;
	if (walk->depth && text_equal(term.value, "?")) {
		vec_push(&walk->required, term.name);
		return NULL;
	}
	bool known;
	TRY(apply_general(event, term, &known));
	if (known)
		return NULL;
	struct field field = find_field(walk->host, event->pmu, term.name);
	if (field.mask)
		return set_field(event, field, term);
	if (event->pmu && !term.has_value) {
		const char *exact, *alias = pmu_alias(walk->host, event->pmu, term.name, &exact);
		if (alias)
			return apply_alias(walk, exact, alias);
		if (generic_event_apply(event, walk->host, term.name))
			return NULL;
		if (raw_code_parse(term.name, &event->attr.config))
			return NULL;
	}
	return unknown_term(event, walk->host, term.name);
}

/* Names go first, so that a field overrules an alias wherever it is written. */
static struct error *apply_list(struct term_walk *walk, const char *terms)
{
	for (int with_value = 0; with_value < 2; with_value++) {
		for (const char *at = terms; *at;) {
			struct term term = next_term(walk->host, &at);
			if (term.has_value == with_value)
				TRY(apply_term(walk, term));
		}
	}
	return NULL;
}

struct error *terms_apply(struct selector *event, struct host *host, const char *terms)
{
	struct term_walk walk = {.event = event, .host = host};
	struct error *error = apply_list(&walk, terms);
	vec_each (name, &walk.required) {
		struct field field = find_field(host, event->pmu, *name);
		if (!error && !(event->given_bits[field.word] & field.mask))
			error = error_new("it needs a value for '%s'", *name);
	}
	vec_free(&walk.required);
	return error;
}
