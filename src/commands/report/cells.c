#include "commands/report/cells.h"

static struct cell measure_cell(const struct report *report, const struct report_row *row,
                                const struct measure *measure, size_t member)
{
	if (measure_needs_children(measure) && !report->options.children)
		return cell_with_look(cell_unknown("N/A"), LOOK_FAINT);
	if (measure->kind == MEASURE_COUNT)
		return cell_count(
		    report_row_sums(report, row, member)[report->plan.sums.word[measure->sum]]);
	double value = report_measure(report, row, measure, member);
	return measure->kind == MEASURE_SHARE  ? cell_share(value)
	       : measure->kind == MEASURE_RATE ? cell_percent(value, 1)
	                                       : cell_real(value, 1);
}

static struct cell key_cell(const struct report *report, const struct report_row *row, size_t index,
                            struct strbuf *scratch)
{
	if (report->options.short_names && report_put_short_text(report, row, index, scratch))
		return cell_text(strbuf_string(scratch));
	return row->texts[index] ? cell_text(row->texts[index]) : (struct cell){0};
}

struct cell report_cell(const struct cell_request *request)
{
	const struct report *report = request->model;
	const struct report_row *row = &report->rows.items[request->row];
	const struct column *column = report_column_of(request->column);
	enum sum sum = request->column->index;
	switch ((enum report_field)request->column->field) {
	case REPORT_KEY:
		return key_cell(report, row, column->key_index, request->scratch);
	case REPORT_MEASURE:
		return measure_cell(report, row, column->measure, request->part);
	case REPORT_SUM:
		return cell_count(report_row_sums(report, row, request->part)[sum]);
	case REPORT_SHARE:
		return cell_share(report_measure(
		    report, row, &(struct measure){.sum = sum, .whole = SUM_PERIOD}, request->part));
	default:
		return (struct cell){0};
	}
}

struct table report_columns_table(const struct report *report, const struct report_table *events)
{
	struct table table = {report, report_cell, .row_count = report->rows.count};
	vec_each (column, &report->columns) {
		if (!report_table_has(events, column))
			continue;
		struct table_column *added = vec_add(&table.columns);
		*added = (struct table_column){.title = column->header, .data = column};
		if (column->measure) {
			added->field = REPORT_MEASURE;
			added->parts = column->measure->like_key ? 1 : events->events.count;
		} else {
			added->flags = column->key->traits & KEY_RIGHT_ALIGNED ? COLUMN_TITLE_LEFT | COLUMN_FITS
			                                                       : COLUMN_WORDS;
		}
	}
	return table;
}
