/* A recording in the formats of other tools. */
#pragma once

#include "base/output.h"
#include "commands/export/stack_table.h"

struct code_counts;
struct export;

/* Each format defines one of these in its own file, and the command lists them. */
struct export_format {
	const char *name, *endings[2];
	/* `count` runs the format's query and keeps the result in the export, for `write`. */
	struct error *(*count)(struct export *export, const struct report_options *report);
	struct error *(*write)(const struct export *export, struct output *output);
	struct stack_shape shape; /* for export_count_stacks */
	bool takes_all_events, prefers_samples, is_compressed, has_times, has_title, has_width;
	bool has_binary, has_size_limit;
	/* Why an option does not apply, after "the NAME format"; NULL if it does. */
	const char *refuses_lines, *refuses_weight, *refuses_split;
};

struct export_options {
	const struct export_format *format;
	struct stack_shape shape;
	const char *event, *title; /* NULL for the default */
	uint64_t width;            /* of a flame graph, in pixels */
	const char *binary;        /* NULL for the busiest */
	double most_megabytes;     /* before compression; 0 for no limit */
	uint64_t most_stacks;      /* 0 for no limit */
	bool by_samples;           /* and not by periods; pprof has both */
	bool compresses;
};

struct error *export_write(const struct export_options *options, struct session *session,
                           const struct report_options *report, struct output *output) MUST_CHECK;

/* The rest is for the formats. */

/* When the samples were taken, in nanoseconds. */
struct export_times {
	uint64_t first, duration; /* by the samples' clock */
	uint64_t date;            /* of the first, since 1970; 0 if unknown */
};

struct export
{
	const struct export_options *options;
	struct session *session;
	const char *title;
	u32_vec events; /* only one, unless the format takes all */
	struct stack_table stacks;
	struct export_times times;
	struct code_counts *code;
};

/* The query of every format that shows call stacks. */
struct error *export_count_stacks(struct export *export, const struct report_options *report)
    MUST_CHECK;

/* The query of every format for a compiler or a linker. */
struct error *export_count_code(struct export *export, const struct report_options *report)
    MUST_CHECK;

#define FORMAT_OF_ONE_BINARY                                                                   \
	.count = export_count_code, .has_binary = true, .refuses_lines = "has no frames to split", \
	.refuses_weight = "counts samples or branches", .refuses_split = "adds up all tasks"

struct weight_list {
	const struct stack_weight *items;
	size_t count;
};

struct weight_list event_weights(const struct stack_table *table, uint32_t event);

static inline uint64_t export_value(const struct export *export, struct counts counts)
{
	return export->options->by_samples ? counts.samples : counts.period;
}

/* These append raw text: "name" or "libc.so.6+0x1f40"; then " (file.c:12)"; "comm-PID/TID". */
void add_function_label(const struct stack_table *table, const struct stack_function *function,
                        struct strbuf *text);
void add_frame_label(const struct stack_table *table, uint32_t frame, struct strbuf *text);
void add_thread_label(const struct stack_table *table, uint32_t thread, struct strbuf *text);

enum code_kind {
	CODE_OTHER,
	CODE_USER,
	CODE_KERNEL,
	CODE_JIT,
};

enum code_kind function_kind(const struct stack_function *function);
