/* Names for events that a recording does not name: old pipes, cut files and simpleperf's. */
#include "perfdata/event.h"

#include <inttypes.h>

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
