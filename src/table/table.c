#include "table/table.h"

#include "base/parallel.h"

enum {
	ROW_BATCH = 512
};

void table_add_columns(struct table *table, const struct table_column *columns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		vec_push(&table->columns, columns[i]);
}

void table_free(struct table *table)
{
	vec_free(&table->columns);
}

struct fitting {
	struct table *table;
	size_t first, end;
	int (*measure)(const char *text);
	pthread_mutex_t lock;
	int *widths; /* by column */
};

static void fit_batch(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct fitting *fitting = context;
	const struct table *table = fitting->table;
	AUTO_FREE int *widths = NEW_ARRAY(int, table->columns.count);
	AUTO(strbuf_free) struct strbuf scratch = {0}, text = {0};
	size_t first = fitting->first + batch * ROW_BATCH;
	for (size_t row = first; row < MIN(first + ROW_BATCH, fitting->end); row++) {
		for (size_t i = 0; i < table->columns.count; i++) {
			if (!(table->columns.items[i].flags & COLUMN_FITS) || !table->columns.items[i].title)
				continue;
			struct cell cell = table_cell(table, &table->columns.items[i], row, 0, &scratch);
			text.size = 0;
			cell_format(&cell, &text);
			int width = fitting->measure ? fitting->measure(strbuf_string(&text)) : (int)text.size;
			widths[i] = MAX(widths[i], MAX(width, cell.least_width));
		}
	}
	LOCK_SCOPE(&fitting->lock);
	for (size_t i = 0; i < table->columns.count; i++)
		fitting->widths[i] = MAX(fitting->widths[i], widths[i]);
}

void table_fit_rows(struct table *table, size_t first, size_t end, unsigned threads,
                    int (*measure)(const char *text))
{
	AUTO_FREE int *widths = NEW_ARRAY(int, table->columns.count);
	parallel_each(threads, (end - first + ROW_BATCH - 1) / ROW_BATCH, fit_batch,
	              &(struct fitting){table, first, end, measure, .widths = widths});
	vec_each (column, &table->columns) {
		int widest = widths[column - table->columns.items];
		column->width = MAX(column->width, MIN(widest, column->most_width ?: widest));
		if (column->title && !(column->flags & COLUMN_CLIPS))
			column->width = MAX(column->width, (int)strlen(column->title));
	}
}
