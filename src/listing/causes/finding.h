/* A finding is a part of the time with its cause, the evidence and what to try. */
#pragma once

#include "image/lines.h"
#include "query/scan/profile.h"

enum cause {
	CAUSE_UNKNOWN,
	CAUSE_NONE,
	CAUSE_DEPENDENCY,
	CAUSE_DIVIDE,
	CAUSE_MEMORY,
	CAUSE_NOT_VECTORIZED,
	CAUSE_BRANCHES,
	CAUSE_ATOMICS,
	CAUSE_ALLOCATION,
	CAUSE_LIBRARY_CALLS,
	CAUSE_SYSTEM_CALLS,
	CAUSE_PAGE_FAULTS,
	CAUSE_WAITING,
	CAUSE_UNOPTIMIZED,
};

enum {
	EVIDENCE_LIMIT = 8
};

/* A rule names a cause if its test holds. The first that does is taken. */
struct evidence;
struct finding;
struct rule {
	const char *name;
	enum cause cause;
	bool (*holds)(const struct evidence *evidence, struct finding *finding); /* NULL for a call */
	const char *verdict; /* follows the subject: "waits for memory" */
	const char *advice;
};

/* Its texts are untrusted. A figure that is not known is 0. */
struct finding {
	const struct rule *rule;
	bool is_likely; /* the samples fit the cause, but no measurement confirms it */
	bool is_scalar; /* an innermost loop that is known to use no vectors */
	struct counts counts;
	struct image *image; /* of the place; NULL if it is unknown, as is the next */
	const struct symbol *symbol;
	uint64_t address;
	struct source_position position;
	uint32_t loop; /* in the function's listing, or NO_ID */
	const char *evidence[EVIDENCE_LIMIT];
	unsigned evidence_count;

	double nanoseconds, estimate, trips; /* of an iteration, measured and by its instructions */
	int64_t stride;
	uint64_t footprint;
	const uint32_t *marked; /* the instructions that the evidence points at */
	uint32_t marked_count;
};

typedef VEC(struct finding) finding_vec;

const char *cause_name(enum cause cause);

/* The rule of that name, which must exist. */
const struct rule *rule_named(const char *name);

/* Adds a sentence of evidence, unless there are too many. */
void finding_add(struct finding *finding, struct arena *arena, const char *format, ...)
    PRINTF_LIKE(3);

/* Appends "waits for memory", or "probably waits for memory". */
void finding_put_verdict(struct strbuf *text, const struct finding *finding);

/* The user's line at an address, as "blur.c:12"; or the address, if no line is known. */
const char *place_name(struct arena *arena, struct image *image, uint64_t address);

/* Whether its samples tell where time goes: it is a clock, or counts cycles. */
bool event_measures_time(const struct event *event);
