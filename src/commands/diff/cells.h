/* The figures of a diff as typed cells, which its text and its JSON both show. */
#pragma once

#include "commands/diff/diff.h"
#include "table/table.h"

/* The fields from DIFF_BEFORE to DIFF_VERDICT are those of any change, in the order of JSON. */
enum diff_field {
	DIFF_SHARE,
	DIFF_BASE_PERIOD,
	DIFF_PERIOD,
	DIFF_COMPUTED,
	DIFF_FORMULA,
	DIFF_MARGIN,
	DIFF_BEFORE,
	DIFF_AFTER,
	DIFF_CHANGE,
	DIFF_LOW,
	DIFF_HIGH,
	DIFF_RELATIVE,
	DIFF_P_VALUE,
	DIFF_VERDICT,
	DIFF_KEY,
};

/* By field. The title of DIFF_COMPUTED is that of the method. */
extern const struct table_column diff_columns[DIFF_KEY];

/* The field must be from DIFF_MARGIN to DIFF_VERDICT. */
struct cell change_cell(const struct change *change, enum diff_field field);

/* The field must be neither DIFF_FORMULA nor DIFF_KEY. A change is from the baseline to `side`. */
struct cell diff_cell(const struct diff *diff, const struct diff_table *table,
                      const struct diff_row *row, size_t side, enum diff_field field);
