/*
 * A recording's samples and records in the order in which perf delivers them: by time, as far as
 * the round marks allow; what has no time comes at once. Only two rounds are held in memory.
 */
#pragma once

#include "base/output.h"
#include "trace/merge.h"

struct order_options {
	bool by_arrival;               /* keep the file's order */
	bool records[RECORD_TOOL_END]; /* the types of record to deliver beside the samples */
	bool unknown_records;          /* and those of all other types */
	const struct trace *trace;     /* if set, its samples and gaps are merged in by time */
	uint32_t trace_needs;
	/* Adds to a recording that has unread records, while no item is being printed. */
	struct error *(*read_more)(void *context);
};

/* A sample, or a record as such. With leader sampling, one record gives several samples. */
struct ordered_item {
	uint64_t time, position;
	union {
		uint64_t period;
		const struct trace_item *traced;
	};
	uint32_t event; /* NO_ID for a record as such, TRACED_ITEM for `traced` */
	uint32_t chunk;
};

#define TRACED_ITEM (NO_ID - 4)

/* Appends the text of one item. */
typedef struct error *item_printer(void *context, unsigned worker, const struct ordered_item *item,
                                   struct strbuf *text);

/*
 * Prints every item, in slices on `threads` workers; one worker sees the items in order. Malformed
 * samples are told to the runtime and left out.
 */
struct error *order_print(const struct recording *recording, struct runtime *runtime,
                          const struct order_options *options, unsigned threads,
                          item_printer *print, void *context, struct output *output) MUST_CHECK;

/* Parses an item that is a sample into reader->sample. */
struct error *order_read_sample(struct sample_reader *reader, const struct ordered_item *item)
    MUST_CHECK;
