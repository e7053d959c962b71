/* A change and its verdict in words, for both forms of diff. */
#pragma once

#include "commands/diff/inputs.h"
#include "table/cell.h"

/* "39.5ms" or "1.25G": three figures, or four from 100 on. With `sign`, also a plus. */
void put_cost(struct strbuf *text, double amount, enum cost_kind cost, bool sign);

/* "+12.5%", or "new" or "gone". */
void put_relative_change(struct strbuf *text, const struct change *change);

/* "slower", "faster?", "more", "~ noise" and so on. */
const char *verdict_word(const struct change *change, enum cost_kind cost);

/* Only a firm change stands out. */
enum look verdict_look(const struct change *change);

/* "228ms -> 99.5ms, -129ms +-17.8ms (-56.4%), faster" */
void put_change(struct strbuf *text, const struct change *change, enum cost_kind cost);

/* The paths of a side's runs, with spaces between them. */
void put_side(struct strbuf *text, const struct diff_inputs *inputs, size_t side);
