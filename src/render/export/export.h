/* A stack profile in the formats of other tools. */
#pragma once

#include "base/output.h"
#include "view/stack_profile.h"

/* When the samples were taken, in nanoseconds. */
struct export_times {
	uint64_t first, duration; /* by the samples' clock */
	uint64_t date;            /* of the first, since 1970; 0 if unknown */
};

/* Within the span of the filter's times. The durations of several recordings add up. */
struct export_times export_times(const struct session *session, const struct selection *selection);

struct export
{
	const struct stack_profile *profile;
	u32_vec events;  /* only pprof takes more than one */
	bool by_samples; /* and not by periods; pprof has both */
	const char *title;
	uint32_t width;            /* of a flame graph, in pixels */
	struct export_times times; /* for pprof and firefox */
};

/* Each needs the shape that cli/export.c gives it. */
struct error *export_folded(const struct export *export, struct output *output) MUST_CHECK;
struct error *export_svg(const struct export *export, struct output *output) MUST_CHECK;
struct error *export_firefox(const struct export *export, struct output *output) MUST_CHECK;

/* Not yet compressed, as its readers expect it to be. */
struct error *export_pprof(const struct export *export, struct output *output) MUST_CHECK;

/* The rest is for the formats. */

struct weight_list {
	const struct stack_weight *items;
	size_t count;
};

struct weight_list event_weights(const struct stack_profile *profile, uint32_t event);

static inline uint64_t export_value(const struct export *export, struct counts counts)
{
	return export->by_samples ? counts.samples : counts.period;
}

/* These append raw text: "name" or "libc.so.6+0x1f40"; then " (file.c:12)"; "comm-PID/TID". */
void add_function_label(const struct stack_profile *profile, const struct stack_function *function,
                        struct strbuf *text);
void add_frame_label(const struct stack_profile *profile, uint32_t frame, struct strbuf *text);
void add_thread_label(const struct stack_profile *profile, uint32_t thread, struct strbuf *text);

enum code_kind {
	CODE_OTHER,
	CODE_USER,
	CODE_KERNEL,
	CODE_JIT,
};

enum code_kind function_kind(const struct stack_function *function);
