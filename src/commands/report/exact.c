#include "commands/report/exact.h"

struct builder {
	struct exact_report *report;
	const struct report_options *options;
	struct key_table row_ids; /* image, symbol */
};

static struct exact_row *row_at(struct builder *builder, struct image *image, uint64_t address)
{
	const struct symbol *symbol = image_symbol_at(image, address);
	uint32_t id =
	    key_table_add(&builder->row_ids, (uint64_t[]){(uintptr_t)image, (uintptr_t)symbol});
	if (id == builder->report->rows.count) {
		const char *name = symbol ? image_symbol_name(image, symbol) : "[unknown]";
		vec_push(&builder->report->rows, (struct exact_row){image, symbol, name, 0, 0});
	}
	return &builder->report->rows.items[id];
}

static bool is_call(struct image *image, const struct exact_edge *edge)
{
	if (!edge->to_image || edge->kind & KIND_RETURN)
		return false;
	const struct symbol *callee = image_symbol_at(edge->to_image, edge->to);
	return edge->kind & KIND_CALL ||
	       (callee && callee->start == edge->to && callee != image_symbol_at(image, edge->from));
}

static bool passes_filters(const struct report_options *options, const struct exact_row *row)
{
	uint64_t offset = 0;
	if (row->symbol && !image_address_to_offset(row->image, row->symbol->start, &offset))
		offset = 0;
	return (row->symbol || !options->selection->hide_unresolved) &&
	       selection_shows_code(options->selection, row->image, row->symbol, offset);
}

static int compare_rows(const void *left, const void *right)
{
	const struct exact_row *a = left, *b = right;
	int order = COMPARE(b->instructions, a->instructions);
	order = order ? order : strcmp(image_long_name(a->image), image_long_name(b->image));
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : COMPARE(b->calls, a->calls);
}

static void select_rows(struct exact_report *report, const struct report_options *options)
{
	size_t kept = 0;
	vec_each (row, &report->rows) {
		if ((row->instructions || row->calls) && passes_filters(options, row))
			report->rows.items[kept++] = *row;
		else if (options->relative)
			report->instructions -= row->instructions;
	}
	report->rows.count = kept;
	vec_sort(&report->rows, compare_rows);
	while (report->rows.count && percent_of(vec_last(&report->rows)->instructions,
	                                        report->instructions) < options->percent_limit)
		report->rows.count--;
}

struct error *exact_report_build(struct exact_report *report, struct session *session,
                                 const struct report_options *options)
{
	*report = (struct exact_report){0};
	AUTO(exact_counts_free) struct exact_counts counts = {0};
	TRY(exact_counts_build(&counts, session, options->selection));
	struct builder builder = {report, options, KEY_TABLE(2, 0)};
	vec_each (image, &counts.images) {
		vec_each (instruction, &image->instructions)
			row_at(&builder, image->image, instruction->address)->instructions +=
			    instruction->executions;
		vec_each (edge, &image->edges)
			if (is_call(image->image, edge))
				row_at(&builder, edge->to_image, edge->to)->calls += edge->count;
	}
	key_table_free(&builder.row_ids);
	report->instructions = counts.instructions;
	select_rows(report, options);
	return NULL;
}

void exact_report_free(struct exact_report *report)
{
	vec_free(&report->rows);
}

enum field {
	NAME,
	BINARY,
	INSTRUCTIONS,
	SHARE,
	CALLS,
	PER_CALL,
};

static struct cell exact_cell(const struct cell_request *request)
{
	const struct exact_report *report = request->model;
	const struct exact_row *row = &report->rows.items[request->row];
	switch ((enum field)request->column->field) {
	case NAME:
		return row->symbol ? cell_text(row->name) : cell_unknown(row->name);
	case BINARY:
		return cell_text(image_short_name(row->image));
	case INSTRUCTIONS:
		return cell_count(row->instructions);
	case SHARE:
		return cell_share(percent_of(row->instructions, report->instructions));
	case CALLS:
		return cell_count(row->calls);
	default:
		return row->calls ? cell_real((double)row->instructions / (double)row->calls, 1)
		                  : cell_unknown("-");
	}
}

struct table exact_report_table(const struct exact_report *report)
{
	static const struct table_column columns[] = {
	    {"name", .field = NAME},
	    {"binary", .field = BINARY},
	    {NULL, "Overhead", SHARE, .flags = COLUMN_FITS},
	    {"instructions", "Instructions", INSTRUCTIONS, .flags = COLUMN_FITS},
	    {"percent", .field = SHARE},
	    {"calls", "Calls", CALLS, .flags = COLUMN_FITS},
	    {NULL, "Per Call", PER_CALL, .flags = COLUMN_FITS},
	    {NULL, "Shared Object", BINARY, .flags = COLUMN_WORDS},
	    {NULL, "Symbol", NAME, .flags = COLUMN_WORDS},
	};
	struct table table = {report, exact_cell, .row_count = report->rows.count};
	table_add_columns(&table, columns, ARRAY_COUNT(columns));
	return table;
}
