/* Finds the frames of a runtime that nearly every stack starts with. */
#include "commands/report/report.h"
#include "image/own_code.h"

enum {
	FEW_START_UP_ROWS = 4 /* so many leave room for the user's functions */
};

#define NEARLY_ALL 0.9 /* of the first row's time */
#define NEXT_TO_NONE 0.001

void report_find_start_up(const struct report *report, const struct report_table *table,
                          u32_vec *rows)
{
	bool is_by_function = false;
	vec_each (key, &report->plan.keys)
		is_by_function |= key_sorts_frames(*key, KEY_BY_FUNCTION);
	if (!is_by_function || !report->options.children || report->levels.count != 1 ||
	    !table->rows.count || selection_on_code(report->options.selection))
		return;
	double most =
	    (double)report_row_sums(report, &report->rows.items[table->rows.first], 0)[SUM_CHILDREN];
	for (uint32_t id = table->rows.first; id < table->rows.first + table->rows.count; id++) {
		const struct report_row *row = &report->rows.items[id];
		const uint64_t *sums = report_row_sums(report, row, 0);
		if ((double)sums[SUM_CHILDREN] <= NEARLY_ALL * most)
			break;
		struct function_ref function = logical_frame_function(
		    &report->logical_frames, report_row_subject(report, row).frame_id);
		/* The kernel's frames say what a program waits for, and are no start. */
		bool is_in_file = function.image && image_identity(function.image)->kind == IMAGE_FILE;
		if ((double)sums[SUM_PERIOD] <= NEXT_TO_NONE * most && is_in_file &&
		    !function_is_own(function.image, function.symbol, function.inlined))
			vec_push(rows, id);
	}
	if (rows->count <= FEW_START_UP_ROWS)
		rows->count = 0;
}
