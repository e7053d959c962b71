#include "commands/inspect/attr_text.h"

#include "base/text.h"
#include "perfdata/features.h"

#include <inttypes.h>

#define NAME_IN(names, index) ((index) < ARRAY_COUNT(names) ? (names)[index] : NULL)

struct listing {
	struct strbuf *text;
	const char *assign;
};

static void add_name(const struct listing *listing, const char *name)
{
	strbuf_printf(listing->text, ", %s%s", name, listing->assign);
}

static void add_decimal(const struct listing *listing, const char *name, uint64_t value)
{
	if (!value)
		return;
	add_name(listing, name);
	strbuf_decimal(listing->text, value, 0, ' ');
}

static void add_hex(const struct listing *listing, const char *name, uint64_t value)
{
	if (value)
		strbuf_printf(listing->text, ", %s%s%#" PRIx64, name, listing->assign, value);
}

struct bit_name {
	uint64_t bit;
	const char *name;
};

static void add_bits(const struct listing *listing, const char *name, uint64_t value,
                     const struct bit_name *bits)
{
	if (!value)
		return;
	add_name(listing, name);
	for (const char *bar = ""; bits->name; bits++) {
		if (value & bits->bit) {
			strbuf_printf(listing->text, "%s%s", bar, bits->name);
			bar = "|";
		}
	}
}

#define S(name) {SAMPLE_##name, #name}
static const struct bit_name sample_fields[] = {S(IP),
                                                S(TID),
                                                S(TIME),
                                                S(ADDR),
                                                S(READ),
                                                S(CALLCHAIN),
                                                S(ID),
                                                S(CPU),
                                                S(PERIOD),
                                                S(STREAM_ID),
                                                S(RAW),
                                                S(BRANCH_STACK),
                                                S(REGS_USER),
                                                S(STACK_USER),
                                                S(IDENTIFIER),
                                                S(TRANSACTION),
                                                S(REGS_INTR),
                                                S(DATA_SRC),
                                                S(WEIGHT),
                                                S(PHYS_ADDR),
                                                S(AUX),
                                                S(CGROUP),
                                                S(DATA_PAGE_SIZE),
                                                S(CODE_PAGE_SIZE),
                                                S(WEIGHT_STRUCT),
                                                {0}};

#define B(name) {BRANCH_SAMPLE_##name, #name}
static const struct bit_name branch_kinds[] = {
    B(USER),     B(KERNEL),    B(HV),        B(ANY),      B(ANY_CALL),   B(ANY_RETURN), B(IND_CALL),
    B(ABORT_TX), B(IN_TX),     B(NO_TX),     B(COND),     B(CALL_STACK), B(IND_JUMP),   B(CALL),
    B(NO_FLAGS), B(NO_CYCLES), B(TYPE_SAVE), B(HW_INDEX), B(PRIV_SAVE),  B(COUNTERS),   {0}};

static const struct bit_name read_fields[] = {{READ_TIME_ENABLED, "TOTAL_TIME_ENABLED"},
                                              {READ_TIME_RUNNING, "TOTAL_TIME_RUNNING"},
                                              {READ_ID, "ID"},
                                              {READ_GROUP, "GROUP"},
                                              {READ_LOST, "LOST"},
                                              {0}};

static void add_flags(const struct listing *listing, const struct event_attr *attr)
{
	static const char *const names[] = {"disabled",
	                                    "inherit",
	                                    "pinned",
	                                    "exclusive",
	                                    "exclude_user",
	                                    "exclude_kernel",
	                                    "exclude_hv",
	                                    "exclude_idle",
	                                    "mmap",
	                                    "comm",
	                                    "freq",
	                                    "inherit_stat",
	                                    "enable_on_exec",
	                                    "task",
	                                    "watermark",
	                                    "precise_ip",
	                                    NULL,
	                                    "mmap_data",
	                                    "sample_id_all",
	                                    "exclude_host",
	                                    "exclude_guest",
	                                    "exclude_callchain_kernel",
	                                    "exclude_callchain_user",
	                                    "mmap2",
	                                    "comm_exec",
	                                    "use_clockid",
	                                    "context_switch",
	                                    "write_backward",
	                                    "namespaces",
	                                    "ksymbol",
	                                    "bpf_event",
	                                    "aux_output",
	                                    "cgroup",
	                                    "text_poke",
	                                    "build_id",
	                                    "inherit_thread",
	                                    "remove_on_exec",
	                                    "sigtrap",
	                                    "defer_callchain",
	                                    "defer_output"};
	for (unsigned flag = 0; flag < ARRAY_COUNT(names); flag++)
		if (names[flag])
			add_decimal(listing, names[flag],
			            flag == ATTR_PRECISE_IP ? attr_precision(attr) : attr_has(attr, flag));
}

static void add_hardware_meaning(uint32_t config, struct strbuf *meaning)
{
	static const char *const names[] = {"CPU_CYCLES",
	                                    "INSTRUCTIONS",
	                                    "CACHE_REFERENCES",
	                                    "CACHE_MISSES",
	                                    "BRANCH_INSTRUCTIONS",
	                                    "BRANCH_MISSES",
	                                    "BUS_CYCLES",
	                                    "STALLED_CYCLES_FRONTEND",
	                                    "STALLED_CYCLES_BACKEND",
	                                    "REF_CPU_CYCLES"};
	if (NAME_IN(names, config))
		strbuf_printf(meaning, "PERF_COUNT_HW_%s", names[config]);
}

static void add_software_meaning(uint64_t config, struct strbuf *meaning)
{
	static const char *const names[] = {
	    "CPU_CLOCK",        "TASK_CLOCK",      "PAGE_FAULTS",     "CONTEXT_SWITCHES",
	    "CPU_MIGRATIONS",   "PAGE_FAULTS_MIN", "PAGE_FAULTS_MAJ", "ALIGNMENT_FAULTS",
	    "EMULATION_FAULTS", "DUMMY",           "BPF_OUTPUT",      "CGROUP_SWITCHES"};
	if (NAME_IN(names, config))
		strbuf_printf(meaning, "PERF_COUNT_SW_%s", names[config]);
}

static void add_cache_meaning(uint64_t config, struct strbuf *meaning)
{
	static const char *const caches[] = {"L1D", "L1I", "LL", "DTLB", "ITLB", "BPU", "NODE"};
	static const char *const operations[] = {"READ", "WRITE", "PREFETCH"};
	static const char *const results[] = {"ACCESS", "MISS"};
	const char *cache = NAME_IN(caches, bit_field(config, 0, 8));
	const char *operation = NAME_IN(operations, bit_field(config, 8, 8));
	const char *result = NAME_IN(results, bit_field(config, 16, 8));
	if (cache && operation && result)
		strbuf_printf(
		    meaning,
		    "PERF_COUNT_HW_CACHE_RESULT_%s | PERF_COUNT_HW_CACHE_OP_%s | PERF_COUNT_HW_CACHE_%s",
		    result, operation, cache);
}

static void add_remark(const char *remark, struct strbuf *text)
{
	if (!remark || !*remark)
		return;
	strbuf_puts(text, " (");
	strbuf_puts_visible(text, remark);
	strbuf_putc(text, ')');
}

static void add_config_meaning(const struct recording *recording, const struct event_attr *attr,
                               const char *name, struct strbuf *text)
{
	AUTO(strbuf_free) struct strbuf meaning = {0};
	/* On hybrid machines, the upper half of a generic event's config chooses the PMU. */
	bool generic = attr->type == EVENT_HARDWARE || attr->type == EVENT_HW_CACHE;
	const char *pmu =
	    generic && attr->config >> 32 ? recording_pmu_name(recording, attr->config >> 32) : NULL;
	if (pmu)
		strbuf_printf(&meaning, "%s/", pmu);
	size_t start = meaning.size;
	if (attr->type == EVENT_HARDWARE)
		add_hardware_meaning(attr->config, &meaning);
	else if (attr->type == EVENT_SOFTWARE)
		add_software_meaning(attr->config, &meaning);
	else if (attr->type == EVENT_HW_CACHE)
		add_cache_meaning(attr->config, &meaning);
	else if (attr->type == EVENT_TRACEPOINT && name)
		strbuf_puts(&meaning, name);
	if (pmu && meaning.size == start)
		strbuf_printf(&meaning, "config=%#" PRIx64, attr->config);
	if (pmu)
		strbuf_putc(&meaning, '/');
	add_remark(strbuf_string(&meaning), text);
}

static const char *type_name(const struct recording *recording, uint32_t type)
{
	static const char *const names[] = {"PERF_TYPE_HARDWARE",   "PERF_TYPE_SOFTWARE",
	                                    "PERF_TYPE_TRACEPOINT", "PERF_TYPE_HW_CACHE",
	                                    "PERF_TYPE_RAW",        "PERF_TYPE_BREAKPOINT"};
	if (type != EVENT_RAW && NAME_IN(names, type))
		return names[type];
	return recording_pmu_name(recording, type) ?: NAME_IN(names, type);
}

void attr_text(const struct recording *recording, const struct event_attr *attr, const char *name,
               const char *assign, struct strbuf *text)
{
	const struct listing *listing = &(struct listing){text, assign};
	strbuf_printf(text, "type%s%u", assign, attr->type);
	add_remark(type_name(recording, attr->type), text);
	add_decimal(listing, "size", attr->size);
	strbuf_printf(text, ", config%s%#" PRIx64, assign, attr->config);
	add_config_meaning(recording, attr, name, text);
	add_decimal(listing, "{ sample_period, sample_freq }", attr->sample_period);
	add_bits(listing, "sample_type", attr->sample_type, sample_fields);
	add_bits(listing, "read_format", attr->read_format, read_fields);
	add_flags(listing, attr);
	add_decimal(listing, "{ wakeup_events, wakeup_watermark }", attr->wakeup_events);
	add_decimal(listing, "bp_type", attr->bp_type);
	add_hex(listing, "{ bp_addr, config1 }", attr->config1);
	add_hex(listing, "{ bp_len, config2 }", attr->config2);
	add_bits(listing, "branch_sample_type", attr->branch_sample_type, branch_kinds);
	add_hex(listing, "sample_regs_user", attr->sample_regs_user);
	add_decimal(listing, "sample_stack_user", attr->sample_stack_user);
	if (attr->clockid)
		strbuf_printf(text, ", clockid%s%d", assign, attr->clockid);
	add_hex(listing, "sample_regs_intr", attr->sample_regs_intr);
	add_decimal(listing, "aux_watermark", attr->aux_watermark);
	add_decimal(listing, "sample_max_stack", attr->sample_max_stack);
	add_decimal(listing, "aux_sample_size", attr->aux_sample_size);
	add_decimal(listing, "sig_data", attr->sig_data);
	add_decimal(listing, "aux_start_paused", bit_field(attr->aux_action, 0, 1));
	add_decimal(listing, "aux_pause", bit_field(attr->aux_action, 1, 1));
	add_decimal(listing, "aux_resume", bit_field(attr->aux_action, 2, 1));
}
