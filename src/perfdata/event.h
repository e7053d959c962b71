/* An event of a recording says what was counted, and what each of its samples holds. */
#pragma once

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/strbuf.h"
#include "base/vec.h"
#include "perfdata/abi.h"

/* The kernel's perf_event_attr, in the host's byte order. */
struct event_attr {
	uint32_t type, size;
	uint64_t config;
	uint64_t sample_period; /* the frequency, with ATTR_FREQ */
	uint64_t sample_type, read_format;
	uint64_t flags; /* by enum attr_flag, whatever order the recording's compiler gave the bits */
	uint32_t wakeup_events, bp_type;
	uint64_t config1, config2;
	uint64_t branch_sample_type, sample_regs_user;
	uint32_t sample_stack_user;
	int32_t clockid;
	uint64_t sample_regs_intr;
	uint32_t aux_watermark;
	uint16_t sample_max_stack, reserved;
	uint32_t aux_sample_size, aux_action;
	uint64_t sig_data, config3, config4;
};

static inline bool attr_has(const struct event_attr *attr, enum attr_flag flag)
{
	return attr->flags >> flag & 1;
}

static inline unsigned attr_precision(const struct event_attr *attr)
{
	return bit_field(attr->flags, ATTR_PRECISE_IP, 2);
}

/* Decodes an attribute of any length. What is missing is zero, and what is newer is dropped. */
struct event_attr attr_decode(struct bytes bytes, bool swap);

/* Appends attr->size bytes. Without `swap` they are what perf_event_open takes. */
void attr_encode(const struct event_attr *attr, bool swap, struct strbuf *out);

/* perf's name for an event that the recording does not name. The caller frees it. */
char *attr_default_name(const struct event_attr *attr);

struct event {
	struct event_attr attr;
	const char *name;
	u64_vec ids;
	uint32_t leader;        /* index of its group's first event; its own if it is in no group */
	uint32_t group_size;    /* of a leader: itself and the members, which follow it */
	const char *group_name; /* of a leader; NULL if it has none */
	bool synthesized;       /* made from a hardware trace, and not in the file */
	bool is_presampled;     /* the hardware picked its samples, so even period 1 is not every one */
	bool has_skid;          /* a sample's address lies after the instruction that caused it */
};

/* Tells whether the PMUs act on precise_ip. An unknown (NULL) architecture's are taken to. */
bool arch_heeds_precision(const struct arch *arch);

/* Works out `has_skid` for a recorded event. `arch` may be NULL. */
bool event_skids_on(const struct event *event, const struct arch *arch);

static inline bool event_samples(const struct event *event, uint64_t fields)
{
	return event->attr.sample_type & fields;
}

/* "cycles" stands for "cycles:u" and "cycles/period=99/" too. */
static inline bool event_name_is(const char *name, const char *typed)
{
	return !strncmp(name, typed, strlen(typed)) && strchr(":/", name[strlen(typed)]);
}

/* Its periods are nanoseconds. */
static inline bool event_is_clock(const struct event *event)
{
	return event->attr.type == EVENT_SOFTWARE &&
	       (event->attr.config == SOFTWARE_CPU_CLOCK || event->attr.config == SOFTWARE_TASK_CLOCK);
}

/* Each sample is a wait, whose period is its length in nanoseconds. */
static inline bool event_is_off_cpu(const struct event *event)
{
	return event->attr.type == EVENT_SOFTWARE && event->attr.config == SOFTWARE_BPF_OUTPUT &&
	       event->name && event_name_is(event->name, "offcpu-time");
}

/* It takes its samples when a thread leaves the CPU. */
static inline bool event_is_switch(const struct event *event)
{
	if (event->attr.type == EVENT_TRACEPOINT)
		return event->name && event_name_is(event->name, "sched:sched_switch");
	return event->attr.type == EVENT_SOFTWARE && event->attr.config == SOFTWARE_CONTEXT_SWITCHES;
}

static inline bool event_is_dummy(const struct event *event)
{
	return event->attr.type == EVENT_SOFTWARE && event->attr.config == SOFTWARE_DUMMY;
}
