/* Turns record's options into attributes: what each sample holds and how often one is taken. */
#pragma once

#include "arch/arch.h"
#include "record/events/selector.h"
#include "record/target.h"

/* This is a setting whose default depends on the other options. */
enum tristate {
	TRISTATE_DEFAULT,
	TRISTATE_ON,
	TRISTATE_OFF,
};

#define FREQUENCY_HIGHEST UINT64_MAX

struct sampling_options {
	uint64_t frequency, period; /* 0 if not given */
	struct stack_request stacks;
	uint64_t branches;                            /* enum branch_sampling */
	uint64_t user_registers, interrupt_registers; /* masks */
	uint64_t data_pages, aux_pages;               /* of each buffer; 0 for the default */
	int clock;
	bool keeps_kernel_clock; /* by --no-clockid */
	bool has_clock, is_delayed, strict_frequency;
	enum tristate inherit, times, periods, switches, data_mappings, mmap_build_ids;
	bool addresses, data_sources, weights, physical_addresses, data_page_sizes, code_page_sizes;
	bool cpus, identifiers, transactions, raw, running_time, thread_counts;
	bool all_user, all_kernel, user_stacks_only, kernel_stacks_only;
	bool namespaces, cgroups;
	bool is_snapshot; /* only the newest part of a trace is written, on request */
	bool off_cpu;
	uint64_t off_cpu_threshold; /* in milliseconds; 0 if not given */
	bool spares_physical; /* physical_addresses is only a default, and goes if it is forbidden */
	bool no_samples, no_buffering, no_bpf_events;
	bool keeps_stack_copies; /* beside the chains that the recorder made of them */
};

/* The events on their way to the kernel. A hardware trace changes the options to suit itself. */
struct sampling_plan {
	struct host *host;
	const struct target *target;
	struct sampling_options options;
	selector_vec events;
	const struct trace_kind *trace; /* NULL without a hardware trace */
	uint64_t ring_size;             /* that the copies of stacks were fitted to; else 0 */
	bool text_pokes;                /* a trace needs the kernel's changes to its own code */
};

/* Replaces cycles with cpu-clock, and says so, if this machine cannot sample cycles. */
void sampling_replace_absent_cycles(struct sampling_plan *plan);

/* Completes the attributes, and adds the events that follow tasks and mappings. */
struct error *sampling_configure(struct sampling_plan *plan) MUST_CHECK;

/* Adds an event that samples nothing. It carries the task and mapping records if `tracks`. */
struct selector *sampling_add_dummy(struct sampling_plan *plan, bool tracks);

/* Returns NULL if hotlens does not know this machine's instruction set. */
const struct arch *host_arch(void);

/* Reads a list of this machine's registers; "" means all. */
struct error *register_list_parse(const char *text, uint64_t *mask) MUST_CHECK;
