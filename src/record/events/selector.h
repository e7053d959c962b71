/* The events that a command asks for, from perf's syntax to the kernel's attributes. */
#pragma once

#include "perfdata/event.h"
#include "record/host.h"

enum stack_method {
	STACKS_NONE,
	STACKS_FP,
	STACKS_DWARF,
	STACKS_LBR,
	STACKS_AUTO, /* unwound by the recorder */
};

struct stack_request {
	enum stack_method method;
	uint32_t size;   /* bytes of stack to copy; 0 for the default */
	bool is_implied; /* by -g alone, so that the configuration may choose */
	uint16_t depth;  /* 0 for the kernel's limit */
};

/* Reads "auto[,SIZE]", "fp[,DEPTH]", "dwarf[,SIZE]", "lbr" or "no". */
struct error *stack_request_parse(const char *text, struct stack_request *request) MUST_CHECK;

/* Adds a list such as "any_call,u" to enum branch_sampling bits. */
struct error *branch_filter_parse(const char *text, uint64_t *kinds) MUST_CHECK;

/* Terms of one event that overrule the command's options; NULL or 0 where there is none. */
struct event_overrides {
	uint64_t period, frequency, stack_size, max_stack;
	const char *call_graph, *branch_type, *time, *inherit, *sink;
};

/* The command itself measures these for `stat`. */
enum tool_event {
	TOOL_NONE,
	TOOL_DURATION,
	TOOL_USER_TIME,
	TOOL_SYSTEM_TIME,
};

/* A counter is an event opened for one CPU and thread, either of which may be -1. */
struct counter {
	int fd, cpu, tid;
	uint64_t id;
};

enum {
	CONFIG_WORDS = 5
};

struct selector {
	struct event_attr attr;
	const char *name;
	const struct pmu *pmu; /* NULL if any will do */
	const char *filter, *cgroup, *group_name;
	const char *system; /* of a tracepoint */
	const char *unit;   /* of a count multiplied by `scale`; may be NULL */
	double scale;
	enum tool_event tool;
	struct event_overrides overrides;
	uint64_t given_bits[CONFIG_WORDS]; /* of each config word, those that terms have set */

	bool is_member;       /* of the group that the nearest earlier non-member leads */
	bool is_copy;         /* one of those made for each PMU that knows the name */
	bool is_renamed;      /* by a name= term */
	bool is_weak;         /* may leave its group if it does not fit */
	bool reads_group;     /* :S */
	bool best_precision;  /* :P */
	bool is_trace;        /* writes to an AUX buffer */
	bool is_level;        /* reads as a present value, such as a temperature, and not as a sum */
	bool is_bare;         /* takes no stacks, registers or branches */
	bool is_unwound;      /* the recorder turns its copies of the stack into chains */
	bool shows_registers; /* by --user-regs, so that other readers must find them too */
	bool is_immediate;    /* never switched: runs once opened, or from the exec if it says so */
	bool spares_physical; /* can do without physical addresses, which take privileges */
	bool is_everywhere;   /* on all CPUs and for all tasks, whatever the target */

	VEC(struct counter) counters;
};

typedef VEC(struct selector) selector_vec;

/* Appends the events of one -e option. */
struct error *selectors_parse(selector_vec *events, struct host *host, const char *text) MUST_CHECK;

/* Closes the counters too. */
void selectors_free(selector_vec *events);
void selector_close(struct selector *event);

/* A word is one -e or --filter option. A filter belongs to the events of the -e before it. */
struct event_word {
	const char *text;
	bool is_filter;
};

typedef VEC(struct event_word) event_words;

struct error *selectors_parse_words(selector_vec *events, struct host *host,
                                    const event_words *words) MUST_CHECK;

/* Gives the events the cgroups of a -G list: one each, or the only one to all. */
struct error *selectors_assign_cgroups(selector_vec *events, struct host *host, const char *list)
    MUST_CHECK;

/* The index after the last member of the group that `leader` leads. */
size_t selectors_group_end(const selector_vec *events, size_t leader);

static inline void attr_set(struct event_attr *attr, enum attr_flag flag, bool on)
{
	attr->flags = (attr->flags & ~BIT(flag)) | (uint64_t)on << flag;
}

static inline void attr_set_precision(struct event_attr *attr, unsigned precision)
{
	attr_set(attr, ATTR_PRECISE_IP, precision & 1);
	attr_set(attr, ATTR_PRECISE_IP + 1, precision & 2);
}

/* Changes the kernel's attribute of an event that the recorder unwinds into the file's. */
void selector_mark_unwound(const struct selector *event, struct event_attr *attr);

/* Appends modifier letters to the name, after a colon if it needs one. */
void selector_add_letters(struct selector *event, struct host *host, const char *letters);
