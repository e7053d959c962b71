#include "commands/record/options.h"

#include "cli/config.h"
#include "commands/inspect/attr_text.h"
#include "image/image.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static struct error *add_word(event_words *words, const char *value, bool is_filter)
{
	if (!value)
		return error_new("cannot be negated");
	vec_push(words, (struct event_word){value, is_filter});
	return NULL;
}

struct error *parse_event_word(void *words, const char *value, bool negated)
{
	(void)negated;
	return add_word(words, value, false);
}

static struct error *parse_filter(void *words, const char *value, bool negated)
{
	(void)negated;
	return add_word(words, value, true);
}

const struct option_spec event_options[] = {
    OPTION(OPTION_CALLBACK, 'e', "event", "EVENTS", 0, "the events; 'hotlens list' shows them",
           .parse = parse_event_word),
    OPTION(OPTION_CALLBACK, 0, "pfm-events", "EVENTS", 0,
           "the same, since -e takes libpfm4's names too", .parse = parse_event_word),
    OPTION(OPTION_CALLBACK, 0, "filter", "FILTER", 0,
           "the kernel's filter for the tracepoints or the trace before it", .parse = parse_filter),
    OPTIONS_END,
};

#define TARGET struct target_options

const struct option_spec target_option_table[] = {
    STRING('p', "pid", "PID,...", TARGET, pids, "watch these running processes"),
    STRING('t', "tid", "TID,...", TARGET, tids, "watch these running threads"),
    FLAG('a', "all-cpus", TARGET, all_cpus, "watch all CPUs (default without a command)"),
    STRING('C', "cpu", "LIST", TARGET, cpus, "watch these CPUs, as in 0-3,8"),
    STRING('G', "cgroup", "NAME,...", TARGET, cgroups,
           "watch only a cgroup: one for all events, or one for each"),
    OPTIONS_END,
};

struct error *parse_size(const char *text, uint64_t unit, uint64_t *bytes)
{
	static const char letters[] = "BKMG";
	char *end;
	uint64_t number = strtoull(text, &end, 10);
	const char *letter = *end && !end[1] ? strchr(letters, *end & ~0x20) : NULL;
	if (letter && *letter)
		unit = BIT(10 * (letter - letters));
	else if (*end)
		end = (char *)text;
	if (end == text || *text == '-' || __builtin_mul_overflow(number, unit, bytes))
		return error_new("'%s' is not a size such as 64, 512K or 8M", text);
	return NULL;
}

static struct error *parse_page_count(const char *text, uint64_t *pages)
{
	uint64_t bytes, page_size = sysconf(_SC_PAGESIZE);
	TRY(parse_size(text, page_size, &bytes));
	if (!bytes || bytes > BIT(40))
		return error_new("a buffer cannot have the size %s", text);
	for (*pages = 1; *pages * page_size < bytes;)
		*pages *= 2;
	return NULL;
}

static struct error *parse_pages(void *field, const char *value, bool negated)
{
	struct sampling_options *options = field;
	if (negated) {
		options->data_pages = options->aux_pages = 0;
		return NULL;
	}
	const char *comma = strchr(value, ',');
	AUTO_FREE char *data = xstrndup(value, strcspn(value, ","));
	if (*data || !comma)
		TRY(parse_page_count(data, &options->data_pages));
	return comma ? parse_page_count(comma + 1, &options->aux_pages) : NULL;
}

static struct error *parse_period(void *field, const char *value, bool negated)
{
	uint64_t *number = field;
	*number = 0;
	if (!negated && (!text_to_u64(value, 10, number) || !*number || *number > INT64_MAX))
		return error_new("'%s' is not a whole number above 0", value);
	return NULL;
}

static struct error *parse_frequency(void *field, const char *value, bool negated)
{
	if (negated || !text_equal(value, "max"))
		return parse_period(field, value, negated);
	*(uint64_t *)field = FREQUENCY_HIGHEST;
	return NULL;
}

static struct error *parse_call_graph(void *field, const char *value, bool negated)
{
	return stack_request_parse(negated ? "no" : value, field);
}

static struct error *enable_call_graph(void *field, const char *value, bool negated)
{
	(void)value, (void)negated;
	struct stack_request *stacks = field;
	if (!stacks->method)
		*stacks = (struct stack_request){.method = STACKS_AUTO, .is_implied = true};
	return NULL;
}

static struct error *parse_branches(void *field, const char *value, bool negated)
{
	*(uint64_t *)field = 0;
	return negated ? NULL : branch_filter_parse(value ? value : "any", field);
}

static struct error *parse_registers(void *field, const char *value, bool negated)
{
	*(uint64_t *)field = 0;
	return negated ? NULL : register_list_parse(value, field);
}

static struct error *parse_clock(void *field, const char *value, bool negated)
{
	static const struct {
		const char *name;
		int id;
	} clocks[] = {
	    {"monotonic", CLOCK_MONOTONIC},
	    {"monotonic_raw", CLOCK_MONOTONIC_RAW},
	    {"realtime", CLOCK_REALTIME},
	    {"boottime", CLOCK_BOOTTIME},
	    {"tai", CLOCK_TAI},
	    {"mono", CLOCK_MONOTONIC},
	    {"raw", CLOCK_MONOTONIC_RAW},
	    {"real", CLOCK_REALTIME},
	    {"boot", CLOCK_BOOTTIME},
	};
	struct sampling_options *options = field;
	options->has_clock = !negated;
	options->keeps_kernel_clock = negated;
	options->clock = 0;
	if (negated)
		return NULL;
	const char *name = value + (strncasecmp(value, "CLOCK_", 6) == 0 ? 6 : 0);
	for (size_t i = 0; i < ARRAY_COUNT(clocks); i++) {
		uint64_t id;
		options->clock = clocks[i].id;
		if (strcasecmp(name, clocks[i].name) == 0 ||
		    (text_to_u64(name, 10, &id) && id == (uint64_t)clocks[i].id))
			return NULL;
	}
	return error_new("'%s' is not monotonic, monotonic_raw, realtime, boottime or tai", value);
}

static struct error *parse_wish(void *field, const char *value, bool negated)
{
	(void)value;
	*(enum tristate *)field = negated ? TRISTATE_OFF : TRISTATE_ON;
	return NULL;
}

static struct error *parse_opposite_wish(void *field, const char *value, bool negated)
{
	return parse_wish(field, value, !negated);
}

#define SAMPLING struct sampling_options
#define WISH(letter, name, field, help) \
	CALLBACK(letter, name, NULL, SAMPLING, field, parse_wish, help)

const struct option_spec sampling_option_table[] = {
    CALLBACK('F', "freq", "HZ", SAMPLING, frequency, parse_frequency,
             "samples a second, or 'max' (default: 4000)"),
    FLAG(0, "strict-freq", SAMPLING, strict_frequency, "fail if the kernel allows fewer"),
    CALLBACK('c', "count", "N", SAMPLING, period, parse_period, "sample every Nth event"),
    CALLBACK('g', NULL, NULL, SAMPLING, stacks, enable_call_graph,
             "record stacks; they need no frame pointers"),
    CALLBACK(0, "call-graph", "HOW", SAMPLING, stacks, parse_call_graph,
             "record stacks: auto[,BYTES] as -g does, fp[,DEPTH], dwarf[,BYTES] or lbr",
             .words = "auto fp dwarf lbr"),
    FLAG(0, "keep-stack-copies", SAMPLING, keeps_stack_copies,
         "with -g, also keep the bytes that each stack was unwound from"),
    FLAG(0, "kernel-callchains", SAMPLING, kernel_stacks_only, "only the kernel's part of stacks"),
    FLAG(0, "user-callchains", SAMPLING, user_stacks_only, "only the user part of stacks"),
    CALLBACK('b', "branch-any", NULL, SAMPLING, branches, parse_branches,
             "record the last taken branches"),
    CALLBACK('j', "branch-filter", "KIND,...", SAMPLING, branches, parse_branches,
             "the same for some kinds, as in any_call,u"),
    FLAG('d', "data", SAMPLING, addresses, "record data addresses and where the data came from"),
    FLAG(0, "sample-mem-info", SAMPLING, data_sources, "record only where the data came from"),
    WISH(0, "data-mmap", data_mappings, "record mappings of data (default with -d and dwarf)"),
    FLAG(0, "phys-data", SAMPLING, physical_addresses, "record physical data addresses"),
    FLAG(0, "data-page-size", SAMPLING, data_page_sizes, "record the page size of data"),
    FLAG(0, "code-page-size", SAMPLING, code_page_sizes, "record the page size of code"),
    FLAG('W', "weight", SAMPLING, weights, "record latencies"),
    FLAG(0, "transaction", SAMPLING, transactions, "record why transactions abort"),
    FLAG(0, "sample-cpu", SAMPLING, cpus, "record each sample's CPU"),
    FLAG(0, "sample-identifier", SAMPLING, identifiers, "put the event's id first in each sample"),
    WISH('T', "timestamp", times, "record times (default without --per-thread)"),
    WISH('P', "period", periods, "record periods (default with a frequency)"),
    FLAG('R', "raw-samples", SAMPLING, raw, "record the PMU's raw data"),
    CALLBACK('I', "intr-regs", "NAME,...", SAMPLING, interrupt_registers, parse_registers,
             "record registers as they were at the sample", .implied = "", .attached_only = true),
    CALLBACK(0, "user-regs", "NAME,...", SAMPLING, user_registers, parse_registers,
             "record the registers of user space", .implied = "", .attached_only = true),
    FLAG(0, "running-time", SAMPLING, running_time, "with :S, record how long events ran"),
    FLAG('s', "stat", SAMPLING, thread_counts, "record each thread's counts when it ends"),
    FLAG('n', "no-samples", SAMPLING, no_samples, "take no samples"),
    FLAG(0, "off-cpu", SAMPLING, off_cpu, "also record where threads wait, for --wall; implies -g"),
    INTEGER(0, "off-cpu-thresh", "MS", SAMPLING, off_cpu_threshold,
            "store waits of this length one by one, and add up shorter ones (default 1)"),
    WISH(0, "switch-events", switches, "record context switches"),
    FLAG(0, "namespaces", SAMPLING, namespaces, "record each task's namespaces"),
    FLAG(0, "all-cgroups", SAMPLING, cgroups, "record each sample's cgroup"),
    WISH(0, "buildid-mmap", mmap_build_ids, "put build ids into mapping records (default)"),
    FLAG(0, "no-bpf-event", SAMPLING, no_bpf_events, "do not record BPF programs"),
    FLAG(0, "all-user", SAMPLING, all_user, "sample only user space"),
    FLAG(0, "all-kernel", SAMPLING, all_kernel, "sample only the kernel"),
    CALLBACK('i', "no-inherit", NULL, SAMPLING, inherit, parse_opposite_wish,
             "do not follow new threads and processes (default with -t)"),
    OPTION(
        OPTION_CALLBACK, 'k', "clockid", "CLOCK", 0,
        "the clock of the times: monotonic (the default), monotonic_raw, realtime, boottime or tai",
        .parse = parse_clock, .words = "monotonic monotonic_raw realtime boottime tai"),
    OPTION(OPTION_CALLBACK, 'm', "mmap-pages", "SIZE[,TRACE]", 0,
           "the size of each buffer, in pages or as in 8M", .parse = parse_pages),
    FLAG(0, "no-buffering", SAMPLING, no_buffering, "write each sample at once"),
    OPTIONS_END,
};

struct error *stack_request_configure(const struct config *config, const char *key,
                                      struct stack_request *stacks)
{
	const char *mode = config_get(config, key) ?: config_get(config, "call-graph.record-mode");
	if (!mode || !stacks->is_implied)
		return NULL;
	const char *size =
	    text_equal(mode, "dwarf") ? config_get(config, "call-graph.dump-size") : NULL;
	AUTO_FREE char *text = xasprintf("%s%s%s", mode, size ? "," : "", size ?: "");
	return error_wrap(stack_request_parse(text, stacks), "the configured call-graph.record-mode");
}

void events_show(const selector_vec *events, bool with_attributes)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (event, events) {
		strbuf_puts_visible(&text, event->name);
		if (with_attributes) {
			strbuf_puts(&text, ": ");
			attr_text(&(struct recording){0}, &event->attr, event->name, ": ", &text);
		}
		strbuf_putc(&text, '\n');
	}
	fputs(strbuf_string(&text), stderr);
}

char *build_id_cache_folder(const struct invocation *invocation)
{
	return cache_folder_find(config_get(invocation->config, "buildid.dir"));
}
