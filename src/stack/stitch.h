/*
 * The calls that fell out of a full LBR, recovered from the thread's earlier samples. Found in one
 * pass beforehand, so that stacks can then be walked in any order.
 */
#pragma once

#include "base/key_table.h"
#include "perfdata/recording.h"

struct stitches {
	struct key_table calls;       /* address, the next outer call or NO_ID */
	struct key_table by_position; /* of a sample: its first recovered call */
};

/* How many entries the recording machine's LBR has; 0 if the recording does not say. */
uint32_t recording_lbr_depth(const struct recording *recording);

void stitches_find(struct stitches *stitches, const struct recording *recording, uint32_t depth);
void stitches_free(struct stitches *stitches);

/* NO_ID if nothing was recovered for the sample. A zeroed `stitches` has nothing. */
uint32_t stitches_first_call(const struct stitches *stitches, uint64_t position);

/* Gives the address of `*call` and moves to its caller. */
static inline uint64_t stitches_next(const struct stitches *stitches, uint32_t *call)
{
	const uint64_t *row = key_table_key(&stitches->calls, *call);
	*call = row[1];
	return row[0];
}
