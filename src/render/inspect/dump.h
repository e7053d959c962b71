/* The raw dump, one ordered item at a time, so that script can put its lines in between. */
#pragma once

#include "query/order.h"
#include "query/session.h"
#include "stack/stack.h"

struct dump;

/* Free it even after an error. script and report call different records "unhandled". */
struct error *dump_new(const struct session *session, const struct stack_options *stack,
                       bool for_script, struct dump **result) MUST_CHECK;
void dump_free(struct dump *dump);

/* The order that delivers every record. */
struct order_options dump_order(bool unsorted);

/* An item_printer, whose context is the dump. */
struct error *dump_item(void *context, unsigned worker, const struct ordered_item *item,
                        struct strbuf *text) MUST_CHECK;

/* The rest is for the files of the dump. */

struct dump_worker {
	const struct session *session;
	bool for_script;
	struct stack_plan *stacks;
	struct stack_walker *walker;
	struct sample_reader reader;
	struct timeline_reader timeline;
};

/* What follows "PERF_RECORD_SAMPLE" for the reader's sample. */
void dump_sample(struct dump_worker *worker, const struct record *record, struct strbuf *text);
void dump_recorded_chain(const unaligned_u64 *chain, size_t count, struct strbuf *text);

/* The same for a record that perf wrote itself; false if it is too short. */
bool dump_tool_record(struct dump_worker *worker, const struct record *record, struct strbuf *text);
