/*
 * Converts perf_event_attr between its recorded form and ours, and names the events that a
 * recording does not: those of old pipes, cut files and simpleperf.
 */
#include "perfdata/event.h"

#include "base/text.h"
#include "perfdata/sample.h"

#include <inttypes.h>

_Static_assert(sizeof(struct event_attr) == 144, "the layout is the kernel's");

static uint64_t reverse_bits(uint64_t value, unsigned width)
{
	uint64_t reversed = 0;
	for (unsigned bit = 0; bit < width; bit++)
		reversed |= (value >> bit & 1) << (width - 1 - bit);
	return reversed;
}

/* Within a field of two bits the order is not mirrored, so this undoes that part. */
static uint64_t swap_precision_bits(uint64_t flags)
{
	uint64_t precision = bit_field(flags, ATTR_PRECISE_IP, 2);
	return flags ^ (precision ^ reverse_bits(precision, 2)) << ATTR_PRECISE_IP;
}

static void swap_fields(struct event_attr *attr)
{
	uint64_t *words[] = {&attr->config,
	                     &attr->sample_period,
	                     &attr->sample_type,
	                     &attr->read_format,
	                     &attr->flags,
	                     &attr->config1,
	                     &attr->config2,
	                     &attr->branch_sample_type,
	                     &attr->sample_regs_user,
	                     &attr->sample_regs_intr,
	                     &attr->sig_data,
	                     &attr->config3,
	                     &attr->config4};
	uint32_t *halves[] = {&attr->type,
	                      &attr->size,
	                      &attr->wakeup_events,
	                      &attr->bp_type,
	                      &attr->sample_stack_user,
	                      (uint32_t *)&attr->clockid,
	                      &attr->aux_watermark,
	                      &attr->aux_sample_size,
	                      &attr->aux_action};
	for (size_t i = 0; i < ARRAY_COUNT(words); i++)
		*words[i] = __builtin_bswap64(*words[i]);
	for (size_t i = 0; i < ARRAY_COUNT(halves); i++)
		*halves[i] = __builtin_bswap32(*halves[i]);
	attr->sample_max_stack = __builtin_bswap16(attr->sample_max_stack);
}

struct event_attr attr_decode(struct bytes bytes, bool swap)
{
	struct event_attr attr = {0};
	if (bytes.size)
		memcpy(&attr, bytes.data, MIN(bytes.size, sizeof attr));
	if (swap)
		swap_fields(&attr);
	/* Big-endian compilers fill bit fields from the top. */
	if (swap != HOST_IS_BIG_ENDIAN) {
		attr.flags = swap_precision_bits(reverse_bits(attr.flags, 64));
		attr.aux_action = reverse_bits(attr.aux_action, 32);
	}
	return attr;
}

void attr_encode(const struct event_attr *attr, bool swap, struct strbuf *out)
{
	struct event_attr stored = *attr;
	if (swap != HOST_IS_BIG_ENDIAN) {
		stored.flags = reverse_bits(swap_precision_bits(stored.flags), 64);
		stored.aux_action = reverse_bits(stored.aux_action, 32);
	}
	if (swap)
		swap_fields(&stored);
	strbuf_add(out, &stored, MIN(attr->size, sizeof stored));
	strbuf_repeat(out, 0, (ptrdiff_t)attr->size - (ptrdiff_t)sizeof stored);
}

bool arch_heeds_precision(const struct arch *arch)
{
	return !arch || arch->heeds_precision;
}

/* A tracepoint, a fault and AMD's op sampling all name the very instruction. */
bool event_skids_on(const struct event *event, const struct arch *arch)
{
	const struct event_attr *attr = &event->attr;
	if (attr->type == EVENT_SOFTWARE)
		return event_is_clock(event);
	return !(attr_precision(attr) && arch_heeds_precision(arch)) &&
	       attr->type != EVENT_TRACEPOINT && attr->type != EVENT_BREAKPOINT &&
	       !text_starts_with(event->name, "ibs_");
}

static const char *const hardware_names[] = {
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
};

static const char *const software_names[] = {
    "cpu-clock",        "task-clock",   "page-faults",  "context-switches",
    "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
    "emulation-faults", "dummy",        "bpf-output",   "cgroup-switches",
};

static void add_cache_name(struct strbuf *name, uint64_t config)
{
	static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
	                                     "iTLB",      "branch",    "node"};
	static const char *const accesses[][2] = {
	    {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
	unsigned cache = bit_field(config, 0, 8), access = bit_field(config, 8, 8);
	unsigned result = bit_field(config, 16, 8);
	if (cache < ARRAY_COUNT(caches) && access < ARRAY_COUNT(accesses) && result < 2)
		strbuf_printf(name, "%s-%s", caches[cache], accesses[access][result]);
	else
		strbuf_puts(name, "invalid-cache");
}

static void add_modifiers(struct strbuf *name, const struct event_attr *attr)
{
	AUTO(strbuf_free) struct strbuf letters = {0};
	if (attr->flags & (BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_USER) | BIT(ATTR_EXCLUDE_HV))) {
		strbuf_repeat(&letters, 'k', !attr_has(attr, ATTR_EXCLUDE_KERNEL));
		strbuf_repeat(&letters, 'u', !attr_has(attr, ATTR_EXCLUDE_USER));
		strbuf_repeat(&letters, 'h', !attr_has(attr, ATTR_EXCLUDE_HV));
	}
	strbuf_repeat(&letters, 'p', attr_precision(attr));
	if (attr->flags & (BIT(ATTR_EXCLUDE_HOST) | BIT(ATTR_EXCLUDE_GUEST))) {
		strbuf_repeat(&letters, 'H', !attr_has(attr, ATTR_EXCLUDE_HOST));
		strbuf_repeat(&letters, 'G', !attr_has(attr, ATTR_EXCLUDE_GUEST));
	}
	if (letters.size)
		strbuf_printf(name, ":%s", strbuf_string(&letters));
}

char *attr_default_name(const struct event_attr *attr)
{
	struct strbuf name = {0};
	uint32_t code = attr->config; /* on hybrid CPUs the high half is the PMU */
	switch (attr->type) {
	case EVENT_HARDWARE:
		strbuf_puts(&name,
		            code < ARRAY_COUNT(hardware_names) ? hardware_names[code] : "unknown-hardware");
		break;
	case EVENT_SOFTWARE:
		/* A killed recorder wrote no names. Its waits are the only such event with stream ids. */
		if (code == SOFTWARE_BPF_OUTPUT && attr->sample_type & SAMPLE_STREAM_ID &&
		    attr_is_unwound(attr))
			return xstrdup("offcpu-time");
		strbuf_puts(&name,
		            code < ARRAY_COUNT(software_names) ? software_names[code] : "unknown-software");
		break;
	case EVENT_HW_CACHE:
		add_cache_name(&name, code);
		break;
	case EVENT_RAW:
		strbuf_printf(&name, "raw 0x%" PRIx64, attr->config);
		break;
	case EVENT_BREAKPOINT:
		strbuf_printf(&name, "mem:0x%" PRIx64 ":%s%s%s", attr->config1,
		              attr->bp_type & 1 ? "r" : "", attr->bp_type & 2 ? "w" : "",
		              attr->bp_type & 4 ? "x" : "");
		break;
	case EVENT_TRACEPOINT:
		return xasprintf("unknown tracepoint id=%#" PRIx64, attr->config);
	default:
		return xasprintf("unknown event PMU=%" PRIu32 " config=%#" PRIx64, attr->type,
		                 attr->config);
	}
	add_modifiers(&name, attr);
	return strbuf_take(&name);
}
