/* The summary of wall time, as lines of text. */
#pragma once

#include "query/wall_summary.h"

/* Returns how many of the waits are worth a line. */
size_t wall_site_lines(const struct wall_summary *summary);

/* Appends " 52.1%  1.20 s  lock  take < work < main", without a newline. */
void wall_put_site(const struct wall_summary *summary, size_t index, struct strbuf *text);

/* Appends the waits and the threads as comments. */
void wall_put_summary(const struct wall_summary *summary, struct strbuf *text);
