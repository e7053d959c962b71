/*
 * A sample whose outer frames are a guess is written cut, and replaced if the guess is confirmed.
 * Until the verdict, the records from it on are held back, so that their order stays.
 */
#pragma once

#include "perfdata/writer.h"
#include "stack/chain_maker.h"

/* Zeroed, it is ready. */
struct guesses {
	struct encoder records; /* append whole ones in order of time */
	VEC(struct guess) list;
	struct strbuf released;
};

void guesses_free(struct guesses *guesses);

/* Returns where to encode the completed form of the sample that is appended next. */
struct encoder *guesses_add(struct guesses *guesses, const struct sample *sample,
                            size_t caller_count);

/* Applies what a sample says of its thread's earlier guesses. */
void guesses_judge(struct guesses *guesses, int32_t tid, const struct completion *completion);

/*
 * Gives up the guesses of samples before that time, and returns the records up to the first guess
 * that is still open. They are valid until the next call.
 */
struct bytes guesses_release(struct guesses *guesses, uint64_t time);
