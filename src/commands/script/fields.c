#include "commands/script/fields.h"

#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/sample.h"
#include "trace/pt/synth.h"

#define TASK_FIELDS (FIELD(COMM) | FIELD(TID) | FIELD(CPU) | FIELD(TIME) | FIELD(EVENT))
#define CODE_FIELDS (FIELD(IP) | FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO))
#define COUNTER_FIELDS (TASK_FIELDS | CODE_FIELDS | FIELD(PERIOD))
#define MEMORY_FIELDS                                                                           \
	(FIELD(ADDR) | FIELD(DATA_SRC) | FIELD(WEIGHT) | FIELD(PHYS_ADDR) | FIELD(DATA_PAGE_SIZE) | \
	 FIELD(CODE_PAGE_SIZE) | FIELD(INS_LAT) | FIELD(RETIRE_LAT))
#define PAYLOAD_FIELDS (FIELD(TRACE) | FIELD(BPF_OUTPUT))

static const struct {
	const char *name; /* NULL if -F cannot name it */
	uint64_t defaults, invalid;
} classes[FIELD_CLASS_COUNT] = {
    [EVENT_HARDWARE] = {"hw", COUNTER_FIELDS, PAYLOAD_FIELDS},
    [EVENT_SOFTWARE] = {"sw", COUNTER_FIELDS | FIELD(BPF_OUTPUT), FIELD(TRACE)},
    [EVENT_TRACEPOINT] = {"trace", TASK_FIELDS | FIELD(TRACE), 0},
    [EVENT_HW_CACHE] = {NULL, COUNTER_FIELDS, PAYLOAD_FIELDS},
    [EVENT_RAW] = {"raw", COUNTER_FIELDS | MEMORY_FIELDS, PAYLOAD_FIELDS},
    [EVENT_BREAKPOINT] = {"break", COUNTER_FIELDS, PAYLOAD_FIELDS},
    [FIELD_CLASS_SYNTH] = {"synth", TASK_FIELDS | CODE_FIELDS | FIELD(SYNTH), PAYLOAD_FIELDS},
    [FIELD_CLASS_OTHER] = {NULL, COUNTER_FIELDS, PAYLOAD_FIELDS},
};

static const struct field_spec {
	const char *name;
	uint64_t needs;     /* any of these sample fields */
	const char *remedy; /* the record option that gives them */
	bool from_traces;   /* a hardware trace may give it, whatever the event samples */
} specs[FIELD_COUNT] = {
    [FIELD_COMM] = {.name = "comm"},
    [FIELD_PID] = {"pid", SAMPLE_TID, NULL, false},
    [FIELD_TID] = {"tid", SAMPLE_TID, NULL, false},
    [FIELD_CPU] = {"cpu", SAMPLE_CPU, "--sample-cpu", true},
    [FIELD_MISC] = {.name = "misc"},
    [FIELD_TOD] = {.name = "tod"},
    [FIELD_TIME] = {"time", SAMPLE_TIME, "-T", false},
    [FIELD_PERIOD] = {.name = "period"},
    [FIELD_EVENT] = {.name = "event"},
    [FIELD_FLAGS] = {.name = "flags"},
    [FIELD_TRACE] = {.name = "trace"},
    [FIELD_ADDR] = {"addr", SAMPLE_ADDR, "-d", true},
    [FIELD_DATA_SRC] = {"data_src", SAMPLE_DATA_SRC, "-d", true},
    [FIELD_WEIGHT] = {"weight", SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT, "-W", true},
    [FIELD_INS_LAT] = {"ins_lat", SAMPLE_WEIGHT_STRUCT, "-W", false},
    [FIELD_RETIRE_LAT] = {"retire_lat", SAMPLE_WEIGHT_STRUCT, "-W", false},
    [FIELD_CGROUP] = {"cgroup", SAMPLE_CGROUP, "--all-cgroups", false},
    [FIELD_IP] = {"ip", SAMPLE_IP, NULL, false},
    [FIELD_SYM] = {"sym", SAMPLE_IP | SAMPLE_ADDR, NULL, false},
    [FIELD_SYMOFF] = {"symoff", SAMPLE_IP | SAMPLE_ADDR, NULL, false},
    [FIELD_DSO] = {"dso", SAMPLE_IP | SAMPLE_ADDR, NULL, false},
    [FIELD_DSOFF] = {.name = "dsoff"},
    [FIELD_SRCLINE] = {.name = "srcline"},
    [FIELD_IREGS] = {"iregs", SAMPLE_REGS_INTR, "-I", true},
    [FIELD_UREGS] = {"uregs", SAMPLE_REGS_USER, "--user-regs", false},
    [FIELD_BRSTACK] = {.name = "brstack"},
    [FIELD_BRSTACKSYM] = {.name = "brstacksym"},
    [FIELD_BRSTACKOFF] = {.name = "brstackoff"},
    [FIELD_BPF_OUTPUT] = {.name = "bpf-output"},
    [FIELD_INSNLEN] = {.name = "insnlen"},
    [FIELD_INSN] = {.name = "insn"},
    [FIELD_BRSTACKINSN] = {.name = "brstackinsn"},
    [FIELD_BRSTACKINSNLEN] = {.name = "brstackinsnlen"},
    [FIELD_PHYS_ADDR] = {"phys_addr", SAMPLE_PHYS_ADDR, "--phys-data", true},
    [FIELD_DATA_PAGE_SIZE] = {"data_page_size", SAMPLE_DATA_PAGE_SIZE, "--data-page-size", false},
    [FIELD_CODE_PAGE_SIZE] = {"code_page_size", SAMPLE_CODE_PAGE_SIZE, "--code-page-size", false},
    [FIELD_SRCCODE] = {.name = "srccode"},
    [FIELD_CALLINDENT] = {.name = "callindent"},
    [FIELD_IPC] = {.name = "ipc"},
    [FIELD_SYNTH] = {.name = "synth"},
    [FIELD_DISASM] = {.name = "disasm"},
};

static const struct {
	const char *name, *reason;
} refused[] = {
    {"brstackdisasm", "'brstackinsn' gives the bytes, and 'hotlens annotate' the text"},
    {"brcntr", "-D prints each branch's counters"},
    {"metric", "hotlens has no tables of metrics"},
    {"machine_pid", "guests' samples are not resolved"},
    {"vcpu", "guests' samples are not resolved"},
};

/* The mask is 0 for the removal of a field that is never printed. */
static struct error *find_field(const char *name, bool removing, uint64_t *mask)
{
	*mask = 0;
	const char *nearest = specs[0].name;
	for (unsigned field = 0; field < FIELD_COUNT; field++) {
		if (text_equal(name, specs[field].name)) {
			*mask = BIT(field);
			return NULL;
		}
		if (edit_distance(name, specs[field].name) < edit_distance(name, nearest))
			nearest = specs[field].name;
	}
	for (size_t i = 0; i < ARRAY_COUNT(refused); i++)
		if (text_equal(name, refused[i].name))
			return removing
			           ? NULL
			           : error_new("the field '%s' is not supported: %s", name, refused[i].reason);
	return error_new("'%s' is not a field; did you mean '%s'?", name, nearest);
}

struct field_list {
	uint64_t added, removed;
	bool relative; /* to the present list, by + and - */
};

static struct error *parse_list(const char *text, struct field_list *list)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(text, ",", &arena, &words);
	vec_each (word, &words) {
		bool removing = **word == '-', has_sign = removing || **word == '+';
		if (word != words.items && has_sign != list->relative)
			return error_new("either every field of a list has + or -, or none has");
		list->relative = has_sign;
		uint64_t mask;
		TRY(find_field(*word + has_sign, removing, &mask));
		list->added = removing ? list->added & ~mask : list->added | mask;
		list->removed = removing ? list->removed | mask : list->removed & ~mask;
	}
	return NULL;
}

static void apply_list(struct field_choice *choice, const struct field_list *list, uint64_t invalid)
{
	if (!list->relative)
		*choice = (struct field_choice){.replaced = true};
	/* As in perf, a list of nothing that suits the class leaves it as it was. */
	choice->chosen |= !list->relative || ((list->added | list->removed) & ~invalid & ~FIELD(FLAGS));
	choice->added = (choice->added | (list->added & ~invalid)) & ~list->removed;
	choice->removed = (choice->removed | list->removed) & ~list->added;
}

static struct error *parse_for_class(struct field_choices *choices, const char *name,
                                     const struct field_list *list)
{
	for (unsigned class = 0; class < FIELD_CLASS_COUNT; class ++) {
		if (!classes[class].name || !text_equal(name, classes[class].name))
			continue;
		uint64_t invalid = list->added & classes[class].invalid;
		if (invalid)
			return error_new("%s events have no field '%s'", name,
			                 specs[__builtin_ctzll(invalid)].name);
		apply_list(&choices->classes[class], list, 0);
		choices->classes[class].silenced = !list->relative && !list->added;
		return NULL;
	}
	return error_new("'%s' is not hw, sw, trace, raw, break or synth", name);
}

struct error *field_choices_parse(struct field_choices *choices, const char *text)
{
	const char *colon = strchr(text, ':');
	struct field_list list = {0};
	TRY(parse_list(colon ? colon + 1 : text, &list));
	if (colon) {
		AUTO_FREE char *name = xstrndup(text, colon - text);
		return parse_for_class(choices, name, &list);
	}
	if (!list.relative && !list.added)
		return error_new("the list of fields is empty");
	for (unsigned class = 0; class < FIELD_CLASS_COUNT; class ++) {
		apply_list(&choices->classes[class], &list, classes[class].invalid);
		choices->classes[class].required |= list.added;
	}
	return NULL;
}

static bool is_core_pmu(const char *name)
{
	return name && (text_equal(name, "cpu") || text_starts_with(name, "cpu_") ||
	                text_starts_with(name, "armv") || text_equal(name, "cpum_cf"));
}

static unsigned class_of(const struct recording *recording, const struct event *event)
{
	if (event->attr.type <= EVENT_BREAKPOINT)
		return event->attr.type;
	if (event->attr.type == EVENT_SYNTH)
		return FIELD_CLASS_SYNTH;
	return is_core_pmu(recording_pmu_name(recording, event->attr.type)) ? EVENT_RAW
	                                                                    : FIELD_CLASS_OTHER;
}

static struct error *missing_field(const struct event *event, unsigned field)
{
	const struct field_spec *spec = &specs[field];
	/* perf2bolt always asks for addresses, and goes on without them only after these words. */
	if (field == FIELD_ADDR)
		return error_new("-F: Samples for '%s' event do not have ADDR attribute set. Cannot print "
		                 "'addr' field. Record with %s",
		                 event->name, spec->remedy);
	return error_new("-F: the samples of %s do not hold '%s'%s%s", event->name, spec->name,
	                 spec->remedy ? "; record with " : "", spec->remedy ?: "");
}

/* Drops the default fields that the event does not sample. */
static struct error *fit_to_samples(const struct recording *recording, const struct event *event,
                                    uint64_t required, uint64_t *fields)
{
	for (unsigned field = 0; field < FIELD_COUNT; field++) {
		const struct field_spec *spec = &specs[field];
		if (!(*fields & BIT(field)) || !spec->needs || event_samples(event, spec->needs) ||
		    (field == FIELD_UREGS && attr_is_wrapped(&event->attr)))
			continue;
		if (!(required & BIT(field)))
			*fields &= ~BIT(field);
		else if (!spec->from_traces || !recording->record_counts[RECORD_AUXTRACE_INFO])
			return missing_field(event, field);
	}
	return NULL;
}

static struct error *check_combination(const struct recording *recording, uint64_t fields)
{
	if ((fields & FIELD(SYMOFF)) && !(fields & FIELD(SYM)))
		return error_new("-F: 'symoff' needs 'sym'; add that, or remove both");
	if ((fields & (FIELD(SRCLINE) | FIELD(SRCCODE))) && !(fields & FIELD(IP)))
		return error_new("-F: 'srcline' and 'srccode' need 'ip'");
	struct clock_reference reference;
	if ((fields & FIELD(TOD)) && !recording_clock_reference(recording, &reference))
		return error_new("-F: 'tod' needs a reference time; record with -k CLOCK_MONOTONIC");
	bool all_branches = false;
	vec_each (event, &recording->events)
		all_branches |= event->attr.branch_sample_type & BRANCH_SAMPLE_ANY;
	if ((fields & (FIELD(BRSTACKINSN) | FIELD(BRSTACKINSNLEN))) && !all_branches)
		return error_new("-F: 'brstackinsn' needs a stack of all branches; record with -b");
	return NULL;
}

/* As in perf, the first event of a class decides for all, so that their lines have one shape. */
static struct error *fields_of_class(const struct field_choice *choice, unsigned class,
                                     const struct recording *recording, bool with_stacks,
                                     uint64_t *fields)
{
	*fields = (choice->replaced ? 0 : classes[class].defaults & ~choice->removed) | choice->added;
	const struct event *first = NULL;
	bool has_chains = false;
	vec_each (event, &recording->events) {
		if (event_is_dummy(event) || class_of(recording, event) != class)
			continue;
		first = first ?: event;
		has_chains |= event_samples(event, SAMPLE_CALLCHAIN);
	}
	if (!first && choice->silenced && class != FIELD_CLASS_SYNTH)
		return error_new("-F %s: the recording has no such events", classes[class].name);
	if (!first)
		return NULL;
	TRY(fit_to_samples(recording, first, choice->required, fields));
	TRY(check_combination(recording, *fields));
	if (*fields & FIELD(DSOFF))
		*fields |= FIELD(DSO);
	if (class == EVENT_TRACEPOINT && with_stacks && has_chains && !choice->chosen)
		*fields |= CODE_FIELDS;
	return NULL;
}

struct error *fields_of_events(const struct field_choices *choices,
                               const struct recording *recording, bool with_stacks,
                               uint64_t *fields)
{
	uint64_t by_class[FIELD_CLASS_COUNT];
	for (unsigned class = 0; class < FIELD_CLASS_COUNT; class ++)
		TRY(fields_of_class(&choices->classes[class], class, recording, with_stacks,
		                    &by_class[class]));
	for (size_t i = 0; i < recording->events.count; i++) {
		const struct event *event = &recording->events.items[i];
		unsigned class = class_of(recording, event);
		fields[i] = by_class[class];
		if (event_is_branch_trace(event) && event_samples(event, SAMPLE_ADDR) &&
		    !choices->classes[class].chosen)
			fields[i] |= FIELD(ADDR);
	}
	return NULL;
}

bool event_is_branch_trace(const struct event *event)
{
	enum {
		HARDWARE_BRANCHES = 4
	};
	return event->attr.type == EVENT_HARDWARE && event->attr.config == HARDWARE_BRANCHES &&
	       event->attr.sample_period == 1;
}
