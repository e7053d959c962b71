/*
 * The payloads of tracepoint samples, read with the formats that the recording holds. Thread-safe:
 * printing takes a lock, since libtraceevent is not.
 */
#pragma once

#include "query/session.h"

struct tracepoint_field {
	const char *name;
	uint32_t offset, size;
	bool is_signed, is_text, is_array, is_pointer;
	bool is_dynamic;  /* it holds the offset and length of its data */
	bool is_relative; /* and that offset counts from the field's end */
};

struct tracepoint {
	const char *name;                    /* "sched:sched_switch" */
	VEC(struct tracepoint_field) fields; /* without those common to all tracepoints */
	struct tep_event *format;
};

struct tracepoints;

/*
 * If the recording has tracepoint events whose formats cannot be read, the runtime is told. With a
 * timeline in the session, kernel addresses in payloads get their names.
 */
struct tracepoints *tracepoints_open(const struct session *session);
void tracepoints_close(struct tracepoints *tracepoints);

/* NULL if the event is no tracepoint, or its format is not known. */
const struct tracepoint *tracepoint_of(const struct tracepoints *tracepoints, uint32_t event);

/* Appends a sample's raw data as its format prints it. Nothing without a format. */
void tracepoint_print(struct tracepoints *tracepoints, uint32_t event, struct bytes raw,
                      struct strbuf *text);

/* Appends a field's plain value: text, a number or a list of bytes. */
void tracepoint_print_field(const struct tracepoints *tracepoints,
                            const struct tracepoint_field *field, struct bytes raw,
                            struct strbuf *text);
