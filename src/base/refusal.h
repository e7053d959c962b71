/*
 * A refusal is an error about a request that hotlens does not know or does not serve, found before
 * anything was run or written. So another perf can still take the whole command line.
 */
#pragma once

#include "base/error.h"

enum {
	ERRNUM_REFUSAL = -1
};

/* Marks the error as a refusal, and returns it. NULL stays NULL. */
static inline MUST_CHECK struct error *refusal(struct error *error)
{
	if (error)
		error->errnum = ERRNUM_REFUSAL;
	return error;
}

static inline bool is_refusal(const struct error *error)
{
	return error && error->errnum == ERRNUM_REFUSAL;
}
