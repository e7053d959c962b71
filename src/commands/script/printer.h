/* What the files of this folder share. Nothing here knows where a sample came from. */
#pragma once

#include "code/disassembler.h"
#include "commands/script/script.h"
#include "image/source_text.h"
#include "perfdata/features.h"
#include "query/keys/tracepoints.h"

struct script_event {
	uint64_t fields;
	struct strbuf label; /* its name as a field */
	bool has_stack;
	bool is_branch_trace;
	bool names_addr; /* its `addr` gets a symbol */
};

/* Read-only while samples are printed. */
struct script {
	struct session *session;
	const struct script_options *options;
	struct script_event *events;
	struct selection selection;
	struct sample_judge *judge; /* for all filters but those on code; may be NULL */
	struct interner stop_symbols;
	struct typed_names *stop_names; /* what those mean */
	struct name_stream *names;
	bool is_serial; /* a line depends on those before it, so there is only one printer */
	uint32_t switch_on, switch_off; /* events, or NO_ID */
	struct clock_reference clock;
	struct stack_plan *stacks; /* NULL if none is printed */
	struct tracepoints *tracepoints;
	struct source_cache *sources;
	struct disassembler *disassembler; /* NULL without the disasm field */
};

/* What a line inherits from those before it. If any of it is used, there is only one printer. */
struct script_history {
	uint64_t base_time;
	size_t data_source_width, call_width;
	bool switched_off;
	struct key_table source_lines; /* tid: file and line last shown */
};

struct printed_frame {
	uint64_t address;
	const struct mapping *mapping;
	uint64_t style;
	size_t from_end; /* where its lines begin in printer.stack_text */
	size_t hidden;   /* how much of the text from here on --stop-bt leaves out */
};

enum {
	INSTRUCTION_WORDS = 2,
	RECENT_FRAME_BITS = 12,
	RECENT_RUN_BITS = 15,
};

/* A frame whose whole lines, addresses included, are in printer.frame_lines. */
struct recent_frame {
	uint64_t address;
	const struct mapping *mapping;
	uint32_t style, start, size;
	bool ends_stack;
};

/* Offsets of an image whose texts differ at most in the offset in their function. */
struct recent_run {
	uint64_t first;
	uint32_t size, image, style;
	uint32_t text_start, text_size; /* the text of `first`, in printer.cached_texts */
	uint32_t digit_at;              /* where that has its offset, a 0; or 0 if it needs none */
};

/* One worker's state. */
struct printer {
	const struct script *script;
	unsigned worker;
	struct timeline_reader timeline;
	struct stack_walker *walker;
	struct script_history *history;
	struct key_table cache; /* offset, image and style: where its text is in cached_texts */
	struct strbuf cached_texts;
	struct recent_run *recent_runs; /* NULL until needed */
	struct key_table instructions;  /* offset and image: a struct known_instruction */
	struct key_table spelled;       /* where an instruction's bytes are: its index in spellings */
	VEC(struct instruction_text) spellings;
	struct recent_frame recent_frames[1 << RECENT_FRAME_BITS];
	struct strbuf frame_lines;
	VEC(struct printed_frame) printed; /* the last stack, from its last line back */
	struct strbuf stack_text;          /* which ends with that stack's text */

	/* These describe the line in hand. */
	struct strbuf *text;
	bool has_ticket; /* in the line, or in the text before it */
	const struct sample *sample;
	struct task_state task;
	uint64_t fields;
};

/* A run-time address, and the mapping that holds it or NULL. */
struct mapped_address {
	uint64_t address;
	const struct mapping *mapping;
};

static inline struct image *mapped_image(const struct printer *printer,
                                         struct mapped_address mapped)
{
	return mapped.mapping ? image_set_get(printer->script->session->images, mapped.mapping->image)
	                      : NULL;
}

static inline uint64_t mapped_offset(struct mapped_address mapped)
{
	return mapped.mapping ? mapped.address - mapped.mapping->bias : 0;
}

static inline struct mapped_address sample_address(struct printer *printer)
{
	const struct sample *sample = printer->sample;
	return (struct mapped_address){
	    sample->ip, timeline_mapping(&printer->timeline, &printer->task, sample->mode, sample->ip)};
}

/* Maps an address that may be in the kernel or in user space. */
static inline struct mapped_address map_address(struct printer *printer, uint64_t address)
{
	enum cpu_mode mode;
	return (struct mapped_address){
	    address, timeline_mapping_any(&printer->timeline, &printer->task, address, &mode)};
}

/* What an image says of an address. */
struct located {
	struct image *image; /* NULL if nothing is mapped there */
	uint64_t offset, address;
	bool has_address;
	const struct symbol *symbol; /* NULL if there is none with a real name */
};

/* names.c */
/* Appends a function's name. Returns false if it left a ticket, for replace_tickets. */
bool add_function_name(const struct script *script, struct function_ref function,
                       enum name_scope scope, struct strbuf *text);
/* A text with tickets has a flag after its last line, so that no other need be searched. */
bool take_ticket_flag(struct strbuf *text);
void add_ticket_flag(struct strbuf *text);
void replace_tickets(void *names, struct strbuf *text);
/* Judges a function by every name that it may have among namesakes. */
bool selects_function(const struct selection *selection, struct function_ref function,
                      uint64_t offset);

/* addresses.c */
struct located locate(const struct printer *printer, struct mapped_address mapped);
struct source_position located_position(const struct located *at, uint64_t address);
/* Appends those of " symbol+0x1f (dso+0x2f)\n  file:line" that are among the fields. */
void print_location(struct printer *printer, struct mapped_address mapped, uint64_t fields);
/* Appends what print_location does, without the first space. */
void print_bare_location(struct printer *printer, struct mapped_address mapped, uint64_t fields);
/* Appends `prefix` and "file:line"; nothing if no image is there. */
void print_source_position(struct printer *printer, struct mapped_address mapped,
                           const char *prefix);
void print_stack(struct printer *printer, struct stack stack);

/* code.c */
void print_instruction(struct printer *printer);
void print_branch_instructions(struct printer *printer);
void print_source_code(struct printer *printer, struct mapped_address mapped);

/* line.c */
/* Appends the fields from the task's name to the time, for a record of the given type. */
void print_line_start(struct printer *printer, uint32_t type);
void print_sample(struct printer *printer);
void print_gap(struct printer *printer, const struct trace_gap *gap);
