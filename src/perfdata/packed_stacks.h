/*
 * Copies of stacks are nearly all of what a compressed recording holds, and each mostly repeats
 * those before it. So they are packed on their way to the temporary file: a block of a stack that
 * is already there is replaced by its distance.
 */
#pragma once

#include "perfdata/sample.h"

/* In place of the size of a stack's copy, this is added to it. */
#define PACKED_STACK_MARK UINT64_C(0x6b63617000000000)

enum {
	SEEN_BLOCK_BITS = 12
};

struct stack_packer {
	struct sample_reader reader;
	uint32_t seen[1 << SEEN_BLOCK_BITS]; /* by hash: where in the output such a block was */
};

/* Appends a record to `out`. Returns whether it was packed, as a sound sample with a stack is. */
bool pack_record(struct stack_packer *packer, const struct record *record, struct strbuf *out);

/* Reads the packed copy that follows the mark into reader->sample. Fails the cursor if it is none.
 */
void unpack_stack(struct sample_reader *reader, struct cursor *cursor);
