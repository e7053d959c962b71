/* The columns of the table of lines, and of a line's rows. */
#include "base/sort.h"
#include "base/text.h"
#include "query/keys.h"
#include "render/c2c_text.h"
#include "timeline/task_name.h"

#include <inttypes.h>

enum {
	ADDRESS_WIDTH = 18,
	COUNT_WIDTH = 7,
	NAME_LIMIT = 30,
	NODE_SHARES_WIDTH = 21,
};

/* One function gives a table's headings and its cells, so the two cannot part. */
struct pen {
	const struct c2c_sheet *sheet;
	enum c2c_part part;
	struct strbuf *text;
	size_t start;
	unsigned spanned; /* how many more columns the last upper heading covers */
	struct strbuf cell;
};

static void pen_free(struct pen *pen)
{
	strbuf_free(&pen->cell);
}

static void put_gap(struct pen *pen)
{
	strbuf_repeat(pen->text, ' ', pen->text->size > pen->start || pen->part == PART_CELLS ? 2 : 0);
}

static void span(struct pen *pen, const char *heading, unsigned columns)
{
	if (pen->part != PART_UPPER_HEADING)
		return;
	put_gap(pen);
	strbuf_puts(pen->text, heading);
	pen->spanned = columns;
}

/* Whether the caller has to write the cell; a heading is written here. */
static bool column(struct pen *pen, const char *upper, const char *heading, int width)
{
	if (pen->spanned) {
		pen->spanned--;
		return false;
	}
	put_gap(pen);
	if (pen->part == PART_RULE)
		strbuf_repeat(pen->text, '.', width);
	else if (pen->part != PART_CELLS)
		strbuf_printf(pen->text, "%*s", width, pen->part == PART_HEADING ? heading : upper);
	pen->cell.size = 0;
	return pen->part == PART_CELLS;
}

static void put_cell(struct pen *pen, int width, bool right)
{
	while (pen->cell.size > (size_t)width)
		strbuf_drop_character(&pen->cell);
	strbuf_printf(pen->text, right ? "%*s" : "%-*s", width, strbuf_string(&pen->cell));
}

static void number(struct pen *pen, const char *upper, const char *heading, int width,
                   uint64_t value)
{
	if (column(pen, upper, heading, width))
		strbuf_decimal(pen->text, value, width, ' ');
}

static void address(struct pen *pen, const char *heading, uint64_t value)
{
	if (column(pen, "", heading, ADDRESS_WIDTH)) {
		strbuf_printf(&pen->cell, "0x%" PRIx64, value);
		put_cell(pen, ADDRESS_WIDTH, true);
	}
}

static void share(struct pen *pen, const char *upper, const char *heading,
                  const struct c2c_counts *part, const struct c2c_counts *whole, uint64_t set)
{
	if (!column(pen, upper, heading, COUNT_WIDTH))
		return;
	uint64_t total = c2c_sum(whole, set);
	strbuf_two_decimals(pen->text, total ? 100.0 * c2c_sum(part, set) / total : 0, COUNT_WIDTH - 1);
	strbuf_putc(pen->text, '%');
}

static void put_list(const uint32_t *items, size_t count, struct strbuf *text)
{
	for (size_t first = 0, last; first < count; first = last + 1) {
		for (last = first; last + 1 < count && items[last + 1] == items[last] + 1;)
			last++;
		strbuf_printf(text, "%s%u", first ? "," : "", items[first]);
		if (last > first)
			strbuf_printf(text, "-%u", items[last]);
	}
	strbuf_puts(text, count ? "" : "N/A");
}

static void memory_columns(struct pen *pen, const struct c2c_group *group, int width)
{
	if (column(pen, "", "Node", width)) {
		put_list(group->memory_nodes.items, group->memory_nodes.count, &pen->cell);
		put_cell(pen, width, true);
	}
	number(pen, "", "PA cnt", 6, group->physical_addresses);
}

static void span_address(struct pen *pen, const char *title, int node_width)
{
	int dashes = ADDRESS_WIDTH + node_width + 8 - (int)strlen(title);
	pen->cell.size = 0;
	strbuf_repeat(&pen->cell, '-', (dashes + 1) / 2);
	strbuf_printf(&pen->cell, " %s ", title);
	strbuf_repeat(&pen->cell, '-', dashes / 2);
	span(pen, strbuf_string(&pen->cell), 3);
}

static void count_columns(struct pen *pen, const struct c2c_counts *counts)
{
	static const struct {
		const char *span, *heading;
		uint8_t columns, width, count;
	} columns[] = {
	    {"--------- Stores --------", "L1Hit", 3, 7, C2C_STORE_L1_HIT},
	    {NULL, "L1Miss", 0, 7, C2C_STORE_L1_MISS},
	    {NULL, "N/A", 0, 7, C2C_STORE_NO_LEVEL},
	    {"----- Core Load Hit -----", "FB", 3, 7, C2C_FILL_BUFFER},
	    {NULL, "L1", 0, 7, C2C_L1},
	    {NULL, "L2", 0, 7, C2C_L2},
	    {"- LLC Load Hit --", "LclHit", 2, 8, C2C_LLC},
	    {NULL, "LclHitm", 0, 7, C2C_LOCAL_HITM},
	    {"- RMT Load Hit --", "RmtHit", 2, 8, C2C_REMOTE_HIT},
	    {NULL, "RmtHitm", 0, 7, C2C_REMOTE_HITM},
	    {"--- Load Dram ----", "Lcl", 2, 8, C2C_LOCAL_RAM},
	    {NULL, "Rmt", 0, 8, C2C_REMOTE_RAM},
	};
	number(pen, "Total", "records", COUNT_WIDTH, c2c_sum(counts, C2C_RECORDS));
	number(pen, "Total", "Loads", COUNT_WIDTH, c2c_sum(counts, C2C_SERVED_LOADS));
	number(pen, "Total", "Stores", COUNT_WIDTH, counts->of[C2C_STORES]);
	for (size_t i = 0; i < ARRAY_COUNT(columns); i++) {
		if (columns[i].span)
			span(pen, columns[i].span, columns[i].columns);
		number(pen, "", columns[i].heading, columns[i].width, counts->of[columns[i].count]);
	}
}

void c2c_put_line(const struct c2c_sheet *sheet, enum c2c_part part, const struct c2c_line *line,
                  struct strbuf *text)
{
	static const char *const metrics[] = {"Tot", "Lcl", "Rmt", "Peer"};
	static const struct c2c_line no_line;
	const struct c2c *c2c = sheet->c2c;
	AUTO(pen_free) struct pen pen = {sheet, part, text, .start = text->size};
	enum c2c_display display = c2c->options.display;
	bool peer = display == DISPLAY_PEER;
	number(&pen, "", "Index", 5, line ? line - c2c->lines.items : 0);
	line = line ? line : &no_line;
	const struct c2c_counts *counts = &line->group.counts;
	span_address(&pen, c2c->options.double_lines ? "Double-Cacheline" : "Cacheline",
	             sheet->line_node_width);
	address(&pen, "Address", line->address);
	memory_columns(&pen, &line->group, sheet->line_node_width);
	share(&pen, metrics[display], peer ? "Snoop" : "Hitm", counts, &c2c->all, c2c_metric(display));
	span(&pen, peer ? "------- Load Peer -------" : "------- Load Hitm -------", 3);
	number(&pen, "", "Total", COUNT_WIDTH, c2c_sum(counts, peer ? C2C_PEER : C2C_HITM));
	number(&pen, "", peer ? "Local" : "LclHitm", COUNT_WIDTH,
	       counts->of[peer ? C2C_LOCAL_PEER : C2C_LOCAL_HITM]);
	number(&pen, "", peer ? "Remote" : "RmtHitm", COUNT_WIDTH,
	       counts->of[peer ? C2C_REMOTE_PEER : C2C_REMOTE_HITM]);
	count_columns(&pen, counts);
}

static void put_thread(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text)
{
	strbuf_printf(text, "%7d:", row->key.tid);
	strbuf_puts_visible(text, task_name(c2c->session->timeline, row->key.comm, row->key.tid));
}

static void put_symbol(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text)
{
	(void)c2c;
	strbuf_printf(text, "[%c] ", mode_letter(row->code.mode));
	if (row->code.symbol)
		strbuf_puts_visible(text, image_symbol_name(row->code.image, row->code.symbol));
	else
		strbuf_printf(text, "%#.16" PRIx64, row->code.offset);
}

static void put_binary(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text)
{
	(void)c2c;
	strbuf_puts_visible(text, row->code.image ? image_short_name(row->code.image) : "[unknown]");
}

static void put_source(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text)
{
	const struct location *code = &row->code;
	struct source_position position =
	    code->image ? image_line_at(code->image, code->address) : (struct source_position){0};
	if (position.file) {
		strbuf_puts_visible(text, path_base_name(position.file->path));
		strbuf_printf(text, ":%u", position.line);
	} else if (code->image) {
		put_binary(c2c, row, text);
		strbuf_printf(text, "[%" PRIx64 "]", code->address);
	} else {
		strbuf_puts(text, "??:0");
	}
}

typedef void row_text(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text);

static void text_column(struct pen *pen, const char *upper, const char *heading, int width,
                        row_text *put, const struct c2c_row *row)
{
	if (column(pen, upper, heading, width)) {
		put(pen->sheet->c2c, row, &pen->cell);
		put_cell(pen, width, false);
	}
}

/* Without a topology, every CPU is on node 0. */
static uint32_t node_of(const struct c2c *c2c, uint32_t cpu)
{
	uint32_t node = numa_node_of_cpu(&c2c->numa, cpu);
	return node == NO_ID ? 0 : node;
}

static void put_node_shares(const struct c2c *c2c, const struct c2c_row *row, uint32_t node,
                            struct strbuf *text)
{
	struct c2c_counts counts = {0};
	for (uint32_t i = 0; i < row->group.accesses.count; i++) {
		const struct c2c_access *access = &c2c->accesses.items[row->group.accesses.first + i];
		if (node_of(c2c, access->key.cpu) == node)
			c2c_counts_add(&counts, access->key.kinds, access->samples);
	}
	const uint64_t sets[] = {c2c_metric(c2c->options.display), BIT(C2C_STORES)};
	for (size_t i = 0; i < ARRAY_COUNT(sets); i++) {
		uint64_t total = c2c_sum(&row->group.counts, sets[i]);
		if (total)
			strbuf_printf(text, " %5.1f%%", 100.0 * c2c_sum(&counts, sets[i]) / total);
		else
			strbuf_puts(text, "    n/a");
	}
}

static void put_nodes(const struct c2c_sheet *sheet, const struct c2c_row *row, struct strbuf *text)
{
	AUTO_VEC u32_vec cpus = {0};
	const char *gap = "";
	vec_each (node, &sheet->nodes) {
		cpus.count = 0;
		vec_each (cpu, &row->cpus)
			if (node_of(sheet->c2c, *cpu) == *node)
				vec_push(&cpus, *cpu);
		if (!cpus.count) {
			strbuf_repeat(text, ' ',
			              sheet->node_detail == NODES_WITH_SHARES ? NODE_SHARES_WIDTH : 0);
			continue;
		}
		strbuf_printf(text, "%s%2u", gap, *node);
		gap = " ";
		if (sheet->node_detail == NODES_PLAIN)
			continue;
		strbuf_putc(text, '{');
		if (sheet->node_detail == NODES_WITH_CPUS) {
			put_list(cpus.items, cpus.count, text);
		} else {
			strbuf_decimal(text, cpus.count, 2, ' ');
			put_node_shares(sheet->c2c, row, *node, text);
		}
		strbuf_putc(text, '}');
	}
}

static void code_columns(struct pen *pen, const struct c2c_row *row)
{
	const struct c2c_sheet *sheet = pen->sheet;
	unsigned by = sheet->c2c->options.coalesce;
	if (by & BY_CODE && !sheet->in_browser)
		text_column(pen, "", "Symbol", sheet->symbol_width, put_symbol, row);
	if (by & (BY_CODE | BY_BINARY))
		text_column(pen, "Shared", "Object", sheet->binary_width, put_binary, row);
	if (by & BY_CODE && !sheet->no_source)
		text_column(pen, "", "Source:Line", sheet->source_width, put_source, row);
}

static void figure_columns(struct pen *pen, const struct c2c_row *row, bool peer)
{
	const char *const headings[] = {peer ? "rmt peer" : "rmt hitm", peer ? "lcl peer" : "lcl hitm",
	                                "load"};
	span(pen, "---------- cycles ----------", LATENCY_COUNT);
	for (size_t i = 0; i < LATENCY_COUNT; i++) {
		struct counts latency = row->latencies[i];
		if (column(pen, "", headings[i], 8))
			strbuf_printf(pen->text, "%8.0f",
			              latency.samples ? (double)latency.period / latency.samples : 0);
	}
	number(pen, "Total", "records", COUNT_WIDTH, c2c_sum(&row->group.counts, C2C_RECORDS));
	number(pen, "cpu", "cnt", 8, row->cpus.count);
}

static void share_columns(struct pen *pen, const struct c2c_counts *own,
                          const struct c2c_counts *whole, bool peer)
{
	span(pen, peer ? "-- Peer Snoop --" : "----- HITM -----", 2);
	share(pen, "", peer ? "Rmt" : "RmtHitm", own, whole,
	      BIT(peer ? C2C_REMOTE_PEER : C2C_REMOTE_HITM));
	share(pen, "", peer ? "Lcl" : "LclHitm", own, whole,
	      BIT(peer ? C2C_LOCAL_PEER : C2C_LOCAL_HITM));
	span(pen, "------- Store Refs ------", 3);
	share(pen, "", "L1 Hit", own, whole, BIT(C2C_STORE_L1_HIT));
	share(pen, "", "L1 Miss", own, whole, BIT(C2C_STORE_L1_MISS));
	share(pen, "", "N/A", own, whole, BIT(C2C_STORE_NO_LEVEL));
}

void c2c_put_row(const struct c2c_sheet *sheet, enum c2c_part part, const struct c2c_line *line,
                 const struct c2c_row *row, struct strbuf *text)
{
	static const struct c2c_row no_row;
	AUTO(pen_free) struct pen pen = {sheet, part, text, .start = text->size};
	unsigned by = sheet->c2c->options.coalesce;
	bool peer = sheet->c2c->options.display == DISPLAY_PEER;
	row = row ? row : &no_row;
	/* A screen is narrow, so there the names come first. */
	if (sheet->in_browser) {
		if (column(&pen, "", "Data", sheet->data_width)) {
			strbuf_puts_visible(&pen.cell,
			                    c2c_field_at(line, row->key.offset)->name ?: "(unknown)");
			put_cell(&pen, sheet->data_width, false);
		}
		if (by & BY_CODE)
			text_column(&pen, "", "Symbol", sheet->symbol_width, put_symbol, row);
	} else if (column(&pen, "", "Num", 5)) {
		put_cell(&pen, 5, true);
	}
	share_columns(&pen, &row->group.counts, line ? &line->group.counts : NULL, peer);
	span_address(&pen, "Data address", sheet->row_node_width);
	address(&pen, "Offset", row->key.offset);
	memory_columns(&pen, &row->group, sheet->row_node_width);
	if (by & BY_PID && column(&pen, "", "Pid", COUNT_WIDTH))
		strbuf_printf(text, "%*d", COUNT_WIDTH, row->key.pid);
	if (by & BY_TID)
		text_column(&pen, "", "Tid", sheet->thread_width, put_thread, row);
	if (by & BY_CODE)
		address(&pen, "Code address", row->key.ip);
	figure_columns(&pen, row, peer);
	code_columns(&pen, row);
	const char *const headings[] = {
	    "Node", peer ? "Node{cpus %peers %stores}" : "Node{cpus %hitms %stores}", "Node{cpu list}"};
	if (column(&pen, "", headings[sheet->node_detail], 4))
		put_nodes(sheet, row, text);
}

static int widest(const struct c2c_sheet *sheet, row_text *put, size_t least, size_t limit)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (row, &sheet->c2c->rows) {
		text.size = 0;
		put(sheet->c2c, row, &text);
		/* perf leaves room for an address beside one that has no symbol. */
		least = MAX(least, put == put_binary && !row->code.symbol ? MAX(text.size, 16) : text.size);
	}
	return sheet->full_symbols ? least : MIN(least, limit);
}

static void fit_nodes(int *width, const struct c2c_group *group)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	put_list(group->memory_nodes.items, group->memory_nodes.count, &text);
	*width = MAX(*width, (int)text.size);
}

void c2c_sheet_fit(struct c2c_sheet *sheet)
{
	const struct c2c *c2c = sheet->c2c;
	bool has_source = c2c->options.coalesce & BY_CODE && !sheet->no_source;
	sheet->thread_width = widest(sheet, put_thread, 8, SIZE_MAX);
	sheet->symbol_width = widest(sheet, put_symbol, strlen("Symbol"), NAME_LIMIT);
	sheet->binary_width = widest(sheet, put_binary, strlen("Object"), SIZE_MAX);
	sheet->source_width =
	    has_source ? widest(sheet, put_source, strlen("Source:Line"), NAME_LIMIT) : 0;
	sheet->line_node_width = sheet->row_node_width = strlen("Node");
	size_t data_width = strlen("(unknown)");
	vec_each (line, &c2c->lines) {
		fit_nodes(&sheet->line_node_width, &line->group);
		vec_each (field, &line->fields)
			data_width = MAX(data_width, field->name ? strlen(field->name) : 0);
	}
	sheet->data_width = sheet->full_symbols ? data_width : MIN(data_width, NAME_LIMIT);
	vec_each (row, &c2c->rows)
		fit_nodes(&sheet->row_node_width, &row->group);
	AUTO_VEC u32_vec nodes = {0};
	vec_push(&nodes, 0);
	vec_each (cpus, &c2c->numa.cpus)
		vec_push(&nodes, cpus->node);
	vec_sort(&nodes, compare_u32);
	sheet->nodes.count = 0;
	vec_each (node, &nodes)
		if (node == nodes.items || node[-1] != *node)
			vec_push(&sheet->nodes, *node);
}

void c2c_sheet_free(struct c2c_sheet *sheet)
{
	vec_free(&sheet->nodes);
}
