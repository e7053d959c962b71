/* Which fields script prints for which event: the defaults, -F, and what the samples can give. */
#pragma once

#include "perfdata/recording.h"

enum script_field {
	FIELD_COMM,
	FIELD_PID,
	FIELD_TID,
	FIELD_CPU,
	FIELD_MISC,
	FIELD_TOD,
	FIELD_TIME,
	FIELD_PERIOD,
	FIELD_EVENT,
	FIELD_FLAGS,
	FIELD_TRACE,
	FIELD_ADDR,
	FIELD_DATA_SRC,
	FIELD_WEIGHT,
	FIELD_INS_LAT,
	FIELD_RETIRE_LAT,
	FIELD_CGROUP,
	FIELD_IP,
	FIELD_SYM,
	FIELD_SYMOFF,
	FIELD_DSO,
	FIELD_DSOFF,
	FIELD_SRCLINE,
	FIELD_IREGS,
	FIELD_UREGS,
	FIELD_BRSTACK,
	FIELD_BRSTACKSYM,
	FIELD_BRSTACKOFF,
	FIELD_BPF_OUTPUT,
	FIELD_INSNLEN,
	FIELD_INSN,
	FIELD_BRSTACKINSN,
	FIELD_BRSTACKINSNLEN,
	FIELD_PHYS_ADDR,
	FIELD_DATA_PAGE_SIZE,
	FIELD_CODE_PAGE_SIZE,
	FIELD_SRCCODE,
	FIELD_CALLINDENT,
	FIELD_IPC,
	FIELD_SYNTH,
	FIELD_DISASM,
	FIELD_COUNT,
};

/* Sets of fields are masks: FIELD(COMM) | FIELD(TID). */
#define FIELD(name) BIT(FIELD_##name)

/* The kinds of event that have their own lists: those of enum event_type, and these. */
enum {
	FIELD_CLASS_SYNTH = EVENT_BREAKPOINT + 1,
	FIELD_CLASS_OTHER,
	FIELD_CLASS_COUNT,
};

/* What the -F options have said. A zeroed one stands for the defaults. */
struct field_choices {
	struct field_choice {
		bool chosen;   /* some -F applies to this class */
		bool replaced; /* its defaults are dropped */
		bool silenced; /* by an empty list, which needs such events to exist */
		uint64_t added, removed;
		uint64_t required; /* it is an error if the samples lack these */
	} classes[FIELD_CLASS_COUNT];
};

/* One -F option: "[TYPE:]FIELD,..." or "[TYPE:]+FIELD,-FIELD,...". */
struct error *field_choices_parse(struct field_choices *choices, const char *text) MUST_CHECK;

/* Fills one mask for each event, or says why a chosen field cannot be printed. */
struct error *fields_of_events(const struct field_choices *choices,
                               const struct recording *recording, bool with_stacks,
                               uint64_t *fields) MUST_CHECK;

/* Whether each sample is one taken branch, whose `addr` is its target. */
bool event_is_branch_trace(const struct event *event);
