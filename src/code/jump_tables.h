/* Finds where a function's indirect jumps go, as far as tables in the binary say. */
#pragma once

#include "code/function.h"

/* Instructions are given by their index. */
struct jump_table {
	uint64_t address;
	u32_vec targets;       /* by entry; NO_ID for one that leaves the function */
	int64_t first_value;   /* the case that the first entry stands for */
	uint32_t default_case; /* where the range check goes; NO_ID if none was found */
	bool is_guessed;       /* no known path from the code that takes its address leads to a jump */
};

/* A zeroed one may be freed. */
struct jump_tables {
	VEC(struct jump_table) all;
	uint32_t *of_jump; /* by instruction: its index in `all`, or NO_ID */
};

void jump_tables_find(struct jump_tables *tables, const struct function *function);
void jump_tables_free(struct jump_tables *tables);
