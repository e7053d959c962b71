/*
 * Reads why a compiler left a loop scalar or a call in place, from the records that
 * -fsave-optimization-record writes. These run to hundreds of megabytes, of which a general YAML or
 * JSON parser reads a tenth in a second, so the few records that matter are searched for.
 */
#pragma once

#include "base/error.h"

enum remark_kind {
	REMARK_NOT_VECTORIZED,
	REMARK_NOT_INLINED,
};

/* The texts are untrusted, and last only for the call. */
struct remark {
	enum remark_kind kind;
	const char *file;
	uint64_t line;
	const char *callee; /* "" unless it is about a call */
	const char *reason;
	bool is_vague; /* another remark on the same loop probably says more */
};

typedef void remark_taker(void *context, const struct remark *remark);

/* These take what they can before they fail. gcc's JSON is given without its gzip. */
struct error *remarks_read_clang(struct bytes yaml, remark_taker *take, void *context) MUST_CHECK;
struct error *remarks_read_gcc(struct bytes json, remark_taker *take, void *context) MUST_CHECK;

#define CLANG_REMARKS ".opt.yaml"
#define GCC_REMARKS ".opt-record.json.gz"

/* The ending of the path says whose records they are. */
struct error *remarks_read(const char *path, remark_taker *take, void *context) MUST_CHECK;
