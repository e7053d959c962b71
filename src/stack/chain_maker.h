/* Unwinds a sample into an ordinary call chain, for a recorder. stack_walk reads such chains. */
#pragma once

#include "stack/stack.h"

struct made_chain {
	enum chain_cut cut;
	bool may_improve; /* a reader that has more files might get further with the same bytes */
};

/*
 * Appends the instruction's address and the return addresses, by the sample's user registers and
 * its copy of the stack. The sample's own chain, if it has one, is the kernel's walk along frame
 * pointers, and continues a stack that outgrows the copy. Unless it `trusts_frame_pointers`, that
 * stops at the first function without one.
 */
struct made_chain stack_make_chain(struct stack_walker *walker, struct timeline_reader *timeline,
                                   const struct task_state *task, const struct sample *sample,
                                   bool trusts_frame_pointers, u64_vec *chain);
