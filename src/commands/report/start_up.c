/* Finds the rows that would fill the first screen and only pass their time on. */
#include "commands/report/report.h"
#include "image/own_code.h"

/* So many leave room for the user's functions. */
enum {
	FEW_START_UP_ROWS = 4,
	FEW_PASSING_ROWS = 10,
};

/* Parts of the first row's time. */
#define NEARLY_ALL 0.9
#define MOST 0.5
#define LITTLE 0.01
#define NEXT_TO_NONE 0.001

struct top_row {
	uint32_t id;
	double self, total;
	struct image *image;
	bool is_own;
};

typedef VEC(struct top_row) top_row_vec;

/* Lists the rows that hold most of the time, but for the kernel's, which say what is waited for. */
static void list_top_rows(const struct report *report, struct id_range rows, top_row_vec *top)
{
	double first =
	    (double)report_row_sums(report, &report->rows.items[rows.first], 0)[SUM_CHILDREN];
	for (uint32_t id = rows.first; id < rows.first + rows.count; id++) {
		const struct report_row *row = &report->rows.items[id];
		const uint64_t *sums = report_row_sums(report, row, 0);
		if ((double)sums[SUM_CHILDREN] <= MOST * first)
			break;
		struct function_ref function = logical_frame_function(
		    &report->logical_frames, report_row_subject(report, row).frame_id);
		enum image_kind kind = function.image ? image_identity(function.image)->kind : IMAGE_KERNEL;
		if (kind == IMAGE_FILE || kind == IMAGE_JIT)
			vec_push(top, (struct top_row){
			                  id, (double)sums[SUM_PERIOD] / first,
			                  (double)sums[SUM_CHILDREN] / first, function.image,
			                  function_is_own(function.image, function.symbol, function.inlined)});
	}
}

static bool starts_up(const struct top_row *row)
{
	return !row->is_own && row->total > NEARLY_ALL && row->self <= NEXT_TO_NONE &&
	       image_identity(row->image)->kind == IMAGE_FILE;
}

/* Of a chain of the user's functions that hold the same time, the last is the one that spends it.
 */
static bool passes_on(const top_row_vec *top, const struct top_row *row)
{
	if (row->self > LITTLE || !row->is_own)
		return row->self <= LITTLE;
	for (const struct top_row *next = row + 1;
	     next <= vec_last(top) && next->total >= row->total - LITTLE; next++)
		if (next->is_own && next->image == row->image)
			return true;
	return false;
}

bool report_find_start_up(const struct report *report, const struct report_table *table,
                          u32_vec *rows)
{
	bool is_by_function = false;
	vec_each (key, &report->plan.keys)
		is_by_function |= key_sorts_frames(*key, KEY_BY_FUNCTION);
	if (!is_by_function || !report->options.children || report->levels.count != 1 ||
	    !table->rows.count || selection_on_code(report->options.selection))
		return false;
	AUTO_VEC top_row_vec top = {0};
	list_top_rows(report, table->rows, &top);
	size_t starting = 0;
	vec_each (row, &top) {
		starting += starts_up(row);
		if (passes_on(&top, row))
			vec_push(rows, row->id);
	}
	if (rows->count - (starting > FEW_START_UP_ROWS ? starting : 0) > FEW_PASSING_ROWS)
		return true;
	rows->count = 0;
	vec_each (row, &top)
		if (starting > FEW_START_UP_ROWS && starts_up(row))
			vec_push(rows, row->id);
	return false;
}
