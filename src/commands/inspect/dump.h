/* The raw dump, one ordered item at a time, so that script can put its lines in between. */
#pragma once

#include "query/order.h"
#include "query/session.h"
#include "stack/stack.h"

struct dump;

/* script and report call different records "unhandled". */
struct dump *dump_new(const struct session *session, const struct stack_options *stack,
                      bool for_script);
void dump_free(struct dump *dump);

/* The order that delivers every record. */
struct order_options dump_order(bool unsorted);

/* An item_printer, whose context is the dump. */
struct error *dump_item(void *context, unsigned worker, const struct ordered_item *item,
                        struct strbuf *text) MUST_CHECK;
