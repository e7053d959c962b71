/* The TRACING_DATA section: copies of the tracefs files that describe the recorded tracepoints. */
#pragma once

#include "perfdata/recording.h"

struct tracing_format {
	const char *system; /* "sched" */
	struct bytes text;
};

/* It points into the section. A zeroed one may be freed. */
struct tracing_data {
	bool is_big_endian;
	uint32_t long_size, page_size; /* the recorder's */
	struct bytes page_header;
	struct bytes strings; /* the kernel's constant strings, to which payloads point */
	VEC(struct tracing_format) formats;
};

/* Returns false if the section is malformed; what precedes the fault is kept. */
bool tracing_data_read(struct tracing_data *data, struct bytes section);
void tracing_data_free(struct tracing_data *data);

/* Names the tracepoints that have no name yet, as in an old pipe, by their formats. */
void tracing_data_name_events(struct recording *recording);
