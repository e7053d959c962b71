/* The tables of `perf c2c report`, whole or a line of text at a time for the browser. */
#pragma once

#include "base/output.h"
#include "commands/memory/c2c.h"
#include "table/table.h"

enum node_detail {
	NODES_PLAIN,
	NODES_WITH_SHARES,
	NODES_WITH_CPUS,
	NODE_DETAILS,
};

/* How the tables are laid out. Set the first part, then call c2c_sheet_fit; it must not move. */
struct c2c_sheet {
	const struct c2c *c2c;
	const char *coalesce; /* as typed */
	unsigned node_detail;
	bool full_symbols, no_source;
	bool in_browser; /* rows are not numbered, and name their data */

	struct table lines, rows; /* like c2c.lines and c2c.rows */
	u32_vec nodes;            /* that have CPUs, in order */
};

void c2c_sheet_fit(struct c2c_sheet *sheet);
void c2c_sheet_show_nodes(struct c2c_sheet *sheet, enum node_detail detail);
void c2c_sheet_free(struct c2c_sheet *sheet);

/* "Total HITMs" */
const char *c2c_display_name(enum c2c_display display);

/* "false sharing: board.produced, board.consumed" */
void c2c_put_verdict(const struct c2c_line *line, struct strbuf *text);

/* These append whole lines. */
void c2c_put_object(const struct c2c *c2c, const struct c2c_object *object, struct strbuf *text);
void c2c_put_layout(const struct c2c *c2c, const struct c2c_line *line, bool names_first,
                    struct strbuf *text);
void c2c_put_chains(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text);
void c2c_put_totals(const struct c2c_sheet *sheet, struct strbuf *text);
void c2c_put_banner(const char *title, struct strbuf *text);

struct error *c2c_print(const struct c2c_sheet *sheet, struct output *output) MUST_CHECK;
