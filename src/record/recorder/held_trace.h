/* The newest part of a ring's hardware trace, which -S keeps in memory until it is asked for. */
#pragma once

#include "record/recorder/ring.h"

/* A zeroed one is empty. */
struct held_trace {
	struct strbuf bytes;
	size_t dropped; /* at the front of `bytes` */
	u64_vec sizes;  /* of the parts after those, as the kernel finished them */
	uint64_t end;   /* counts all bytes that the ring ever had */
};

/* Drops whole parts that are not needed to keep `limit` bytes, so no packet is cut. */
void held_trace_add(struct held_trace *trace, const struct ring_content *content, uint64_t limit);

/* Empties it. The result is valid until the next call. */
struct ring_content held_trace_take(struct held_trace *trace);
void held_trace_free(struct held_trace *trace);
