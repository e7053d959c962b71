/* The columns of the table of lines, and of a line's rows. */
#include "base/sort.h"
#include "base/text.h"
#include "commands/memory/c2c_text.h"
#include "query/keys/keys.h"

#include <inttypes.h>

enum {
	ADDRESS_WIDTH = 18,
	COUNT_WIDTH = 7,
	NAME_LIMIT = 30,
	NODE_SHARES_WIDTH = 21,
	UNNAMED_BINARY_WIDTH = 16,
};

/* A column's `index` is the set of counts for SUM and SHARE, and the kind for LATENCY. */
enum field {
	SUM,
	SHARE,
	MEMORY_NODES,
	PHYSICAL_ADDRESSES,
	INDEX,
	ADDRESS,
	DATA,
	PID,
	THREAD,
	CODE_ADDRESS,
	LATENCY,
	CPU_COUNT,
	SYMBOL,
	BINARY,
	SOURCE,
	CPU_NODES,
};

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
			strbuf_printf(text, " %5.1f%%", percent_of(c2c_sum(&counts, sets[i]), total));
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

/* The columns that lines and rows have in common. A share is of `whole`. */
static struct cell group_cell(const struct cell_request *request, const struct c2c_group *group,
                              const struct c2c_counts *whole)
{
	const struct table_column *column = request->column;
	uint64_t sum = c2c_sum(&group->counts, column->index);
	if (column->field == SUM)
		return cell_count(sum);
	if (column->field == SHARE)
		return cell_percent(percent_of(sum, c2c_sum(whole, column->index)), 2);
	if (column->field == PHYSICAL_ADDRESSES)
		return cell_count(group->physical_addresses);
	put_list(group->memory_nodes.items, group->memory_nodes.count, request->scratch);
	return cell_text(strbuf_string(request->scratch));
}

static struct cell line_cell(const struct cell_request *request)
{
	const struct c2c *c2c = ((const struct c2c_sheet *)request->model)->c2c;
	const struct c2c_line *line = &c2c->lines.items[request->row];
	if (request->column->field == INDEX)
		return cell_count(request->row);
	return request->column->field == ADDRESS ? cell_address(line->address)
	                                         : group_cell(request, &line->group, &c2c->all);
}

static void put_source(const struct location *code, struct strbuf *text)
{
	struct source_position position =
	    code->image ? image_line_at(code->image, code->address) : (struct source_position){0};
	if (position.file)
		strbuf_printf(text, "%s:%u", path_base_name(position.file->path), position.line);
	else if (code->image)
		strbuf_printf(text, "%s[%" PRIx64 "]", image_short_name(code->image), code->address);
	else
		strbuf_puts(text, "??:0");
}

static struct cell row_cell(const struct cell_request *request)
{
	const struct c2c_sheet *sheet = request->model;
	const struct c2c_row *row = &sheet->c2c->rows.items[request->row];
	const struct location *code = &row->code;
	struct strbuf *text = request->scratch;
	switch ((enum field)request->column->field) {
	case INDEX:
		return (struct cell){0};
	case ADDRESS:
		return cell_address(row->key.offset);
	case DATA:
		return cell_text(c2c_field_name(c2c_field_at(row->line, row->key.offset)));
	case PID:
		return cell_integer(row->key.pid);
	case CODE_ADDRESS:
		return cell_address(row->key.ip);
	case LATENCY:
		return cell_real(c2c_mean_latency(row, request->column->index), 0);
	case CPU_COUNT:
		return cell_count(row->cpus.count);
	case BINARY:
		/* perf leaves room for an address beside one that has no symbol. */
		return (struct cell){CELL_TEXT, .least_width = code->symbol ? 0 : UNNAMED_BINARY_WIDTH,
		                     .text = code->image ? image_short_name(code->image) : "[unknown]"};
	case THREAD:
		strbuf_printf(text, "%7d:%s", row->key.tid,
		              task_name(sheet->c2c->session->timeline, row->key.comm, row->key.tid));
		break;
	case SYMBOL:
		strbuf_printf(text, "[%c] ", mode_letter(code->mode));
		if (code->symbol)
			strbuf_puts(text, image_symbol_name(code->image, code->symbol));
		else
			strbuf_printf(text, "%#.16" PRIx64, code->offset);
		break;
	case SOURCE:
		put_source(code, text);
		break;
	case CPU_NODES:
		put_nodes(sheet, row, text);
		break;
	default:
		return group_cell(request, &row->group, &row->line->group.counts);
	}
	return cell_text(strbuf_string(text));
}

/* An upper title that starts with a dash gets the odd one on its left, as in perf. */
#define UNDER(title) .upper = (title)
#define AND .flags = COLUMN_CONTINUES
#define COUNT(title, count, width, ...) \
	{NULL, title, SUM, width, .index = BIT(C2C_##count), __VA_ARGS__}
#define SHARE_OF(title, set, ...) {NULL, title, SHARE, COUNT_WIDTH, .index = (set), __VA_ARGS__}
#define MEMORY_COLUMNS                                                     \
	{NULL, "Node", MEMORY_NODES, .flags = COLUMN_CONTINUES | COLUMN_FITS}, \
	{                                                                      \
		NULL, "PA cnt", PHYSICAL_ADDRESSES, AND                            \
	}

static void add_line_columns(struct table *table, const struct c2c_options *options)
{
	static const char *const metrics[] = {"Tot", "Lcl", "Rmt", "Peer"};
	bool peer = options->display == DISPLAY_PEER;
	const struct table_column columns[] = {
	    {NULL, "Index", .field = INDEX},
	    {NULL, "Address", ADDRESS, ADDRESS_WIDTH,
	     UNDER(options->double_lines ? "- Double-Cacheline " : "- Cacheline ")},
	    MEMORY_COLUMNS,
	    SHARE_OF(peer ? "Snoop" : "Hitm", c2c_metric(options->display),
	             UNDER(metrics[options->display])),
	    {NULL, "Total", SUM, COUNT_WIDTH, .index = peer ? C2C_PEER : C2C_HITM,
	     UNDER(peer ? " Load Peer " : " Load Hitm ")},
	    {NULL, peer ? "Local" : "LclHitm", SUM, COUNT_WIDTH, AND,
	     .index = BIT(peer ? C2C_LOCAL_PEER : C2C_LOCAL_HITM)},
	    {NULL, peer ? "Remote" : "RmtHitm", SUM, COUNT_WIDTH, AND,
	     .index = BIT(peer ? C2C_REMOTE_PEER : C2C_REMOTE_HITM)},
	    {NULL, "records", SUM, UNDER("Total"), .index = C2C_RECORDS},
	    {NULL, "Loads", SUM, COUNT_WIDTH, UNDER("Total"), .index = C2C_SERVED_LOADS},
	    COUNT("Stores", STORES, 7, UNDER("Total")),
	    COUNT("L1Hit", STORE_L1_HIT, 7, UNDER("- Stores ")),
	    COUNT("L1Miss", STORE_L1_MISS, 7, AND),
	    COUNT("N/A", STORE_NO_LEVEL, 7, AND),
	    COUNT("FB", FILL_BUFFER, 7, UNDER(" Core Load Hit ")),
	    COUNT("L1", L1, 7, AND),
	    COUNT("L2", L2, 7, AND),
	    COUNT("LclHit", LLC, 8, UNDER(" LLC Load Hit ")),
	    COUNT("LclHitm", LOCAL_HITM, 7, AND),
	    COUNT("RmtHit", REMOTE_HIT, 8, UNDER(" RMT Load Hit ")),
	    COUNT("RmtHitm", REMOTE_HITM, 7, AND),
	    COUNT("Lcl", LOCAL_RAM, 8, UNDER(" Load Dram ")),
	    COUNT("Rmt", REMOTE_RAM, 8, AND),
	};
	table_add_columns(table, columns, ARRAY_COUNT(columns));
}

/* The names of all fields count, so that the column is as wide for every line. */
static int data_width(const struct c2c *c2c, int limit)
{
	size_t width = strlen("(unknown)");
	vec_each (line, &c2c->lines)
		vec_each (field, &line->fields)
			width = MAX(width, strlen(c2c_field_name(field)));
	return limit ? MIN((int)width, limit) : (int)width;
}

/* A column that is not wanted has no title. A screen is narrow, so there the names come first. */
static void add_row_columns(struct c2c_sheet *sheet)
{
	const uint32_t name = COLUMN_LEFT | COLUMN_FITS | COLUMN_CLIPS;
	unsigned by = sheet->c2c->options.coalesce;
	bool peer = sheet->c2c->options.display == DISPLAY_PEER, screen = sheet->in_browser,
	     code = by & BY_CODE;
	int limit = sheet->full_symbols ? 0 : NAME_LIMIT;
	const struct table_column columns[] = {
	    {NULL, screen ? NULL : "Num", INDEX, .width = 5},
	    {NULL, screen ? "Data" : NULL, DATA, data_width(sheet->c2c, limit),
	     .flags = COLUMN_LEFT | COLUMN_CLIPS},
	    {NULL, screen && code ? "Symbol" : NULL, SYMBOL, 6, name, .most_width = limit},
	    SHARE_OF(peer ? "Rmt" : "RmtHitm", BIT(peer ? C2C_REMOTE_PEER : C2C_REMOTE_HITM),
	             UNDER(peer ? " Peer Snoop " : " HITM ")),
	    SHARE_OF(peer ? "Lcl" : "LclHitm", BIT(peer ? C2C_LOCAL_PEER : C2C_LOCAL_HITM), AND),
	    SHARE_OF("L1 Hit", BIT(C2C_STORE_L1_HIT), UNDER("- Store Refs ")),
	    SHARE_OF("L1 Miss", BIT(C2C_STORE_L1_MISS), AND),
	    SHARE_OF("N/A", BIT(C2C_STORE_NO_LEVEL), AND),
	    {NULL, "Offset", ADDRESS, ADDRESS_WIDTH, UNDER("- Data address ")},
	    MEMORY_COLUMNS,
	    {NULL, by & BY_PID ? "Pid" : NULL, PID, .width = COUNT_WIDTH},
	    {NULL, by & BY_TID ? "Tid" : NULL, THREAD, 8, .flags = name},
	    {NULL, code ? "Code address" : NULL, CODE_ADDRESS, .width = ADDRESS_WIDTH},
	    {NULL, peer ? "rmt peer" : "rmt hitm", LATENCY, UNDER(" cycles "), .index = LATENCY_REMOTE},
	    {NULL, peer ? "lcl peer" : "lcl hitm", LATENCY, AND, .index = LATENCY_LOCAL},
	    {NULL, "load", LATENCY, 8, AND, .index = LATENCY_OTHER},
	    {NULL, "records", SUM, UNDER("Total"), .index = C2C_RECORDS},
	    {NULL, "cnt", CPU_COUNT, 8, UNDER("cpu")},
	    {NULL, code && !screen ? "Symbol" : NULL, SYMBOL, 6, name, .most_width = limit},
	    {NULL, by & (BY_CODE | BY_BINARY) ? "Object" : NULL, BINARY, 6, name, UNDER("Shared")},
	    {NULL, code && !sheet->no_source ? "Source:Line" : NULL, SOURCE, 11, name,
	     .most_width = limit},
	};
	table_add_columns(&sheet->rows, columns, ARRAY_COUNT(columns));
}

void c2c_sheet_show_nodes(struct c2c_sheet *sheet, enum node_detail detail)
{
	bool peer = sheet->c2c->options.display == DISPLAY_PEER;
	const char *const titles[] = {
	    "Node", peer ? "Node{cpus %peers %stores}" : "Node{cpus %hitms %stores}", "Node{cpu list}"};
	sheet->node_detail = detail;
	vec_last(&sheet->rows.columns)->title = titles[detail];
}

void c2c_sheet_fit(struct c2c_sheet *sheet)
{
	const struct c2c *c2c = sheet->c2c;
	c2c_sheet_free(sheet);
	sheet->lines = (struct table){sheet, line_cell, .row_count = c2c->lines.count};
	sheet->rows = (struct table){sheet, row_cell, .row_count = c2c->rows.count};
	add_line_columns(&sheet->lines, &c2c->options);
	add_row_columns(sheet);
	table_fit(&sheet->lines);
	table_fit(&sheet->rows);
	vec_push(&sheet->rows.columns,
	         (struct table_column){.field = CPU_NODES, .width = 4, .flags = COLUMN_LEFT});
	c2c_sheet_show_nodes(sheet, MIN(sheet->node_detail, NODES_WITH_CPUS));
	AUTO_VEC u32_vec nodes = {0};
	vec_push(&nodes, 0);
	vec_each (cpus, &c2c->numa.cpus)
		vec_push(&nodes, cpus->node);
	vec_sort(&nodes, compare_u32);
	vec_each (node, &nodes)
		if (node == nodes.items || node[-1] != *node)
			vec_push(&sheet->nodes, *node);
}

void c2c_sheet_free(struct c2c_sheet *sheet)
{
	table_free(&sheet->lines);
	table_free(&sheet->rows);
	vec_free(&sheet->nodes);
}
