/* `script`: a recording's samples as text, in time order. */
#pragma once

#include "base/output.h"
#include "commands/script/fields.h"
#include "query/selection.h"
#include "stack/stack.h"

/* The records to show among the samples. */
struct shown_records {
	bool tasks, mappings, switches, namespaces, cgroups, losses, rounds, bpf, text_pokes;
};

struct script_options {
	struct field_choices fields;
	struct shown_records shown;
	struct stack_options stack;
	bool hide_stacks, callers_first, inlines;
	bool plain_names;         /* namesakes are not told apart */
	const char *stop_symbols; /* a stack ends after any of these */
	uint64_t max_blocks;      /* of brstackinsn; 0 for all */
	bool nanoseconds, relative_time, delta_time;
	bool narrow; /* short task names, and CPUs without brackets */
	bool kernel_path, full_source_path;
	size_t binary_width; /* of the name that callindent prints; 0 for its own */
	bool file_per_event;
	bool dump, unsorted; /* each record as inspect_dump prints it; and in the file's order */

	struct selection_options selection;
	uint64_t address_range;             /* how far each address in the symbol filter reaches */
	const char *switch_on, *switch_off; /* events that start and stop the output */
	bool show_switching;
};

/* Whether each line can be printed before the later samples are known. */
bool script_can_follow(const struct script_options *options);

struct error *script_print(struct session *session, const struct script_options *options,
                           struct output *output) MUST_CHECK;
