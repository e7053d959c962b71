/* Unwinds a sample into an ordinary call chain, for a recorder. stack_walk reads such chains. */
#pragma once

#include "stack/stack.h"

/*
 * A stack that outgrew its copy may seem to go on as the thread's previous one did. That is a guess
 * until a later whole stack of the thread bears it out, so each sample also judges earlier guesses.
 */
struct completion {
	size_t joint;            /* how many entries of the chain stay */
	const uint64_t *callers; /* the return addresses after them; valid until the next sample */
	size_t caller_count;     /* 0 without a guess */
	size_t
	    standing;  /* the thread's earlier guesses of more callers than this are not to be used, */
	bool confirms; /* and with this the others are */
};

enum {
	LONGEST_GUESS = 50000000
}; /* the nanoseconds within which the verdict comes, or none */

struct made_chain {
	enum chain_cut cut;
	bool may_improve; /* a reader that has more files might get further with the same bytes */
	struct completion completion;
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
