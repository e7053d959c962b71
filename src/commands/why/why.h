/* The model of `hotlens why`: the findings of a whole run, largest first. */
#pragma once

#include "listing/listing.h"
#include "perfdata/run_times.h"

enum {
	PATH_LIMIT = 6
};

struct ranked_finding {
	struct finding finding;
	double percent;                /* of the CPU time; for waiting, of the elapsed time */
	const char *callee;            /* of a sum by call; may be NULL */
	const char *function;          /* its short name, as are those of the path; may be NULL */
	bool is_spread;                /* its place is only the largest of several */
	const struct listing *listing; /* NULL for a sum */
	const char *path[PATH_LIMIT];  /* the commonest way to it, innermost function first */
	unsigned path_count;
	const struct location *caller; /* the commonest; may be NULL */
	const char *source;            /* the text of its line; may be NULL */
};

typedef VEC(struct ranked_finding) ranked_finding_vec;

struct why_options {
	const char *function; /* NULL for the whole run */
	const char *remarks;  /* a folder; NULL to look beside the build */
	uint64_t limit;
	bool is_filtered; /* the times of the whole run then do not apply */
};

/* Set the first three members and zero the rest. Texts are untrusted. */
struct why {
	struct session *session;
	const struct selection *selection;
	const struct why_options *options;

	uint32_t event, wait_event; /* the latter is NO_ID without off-CPU samples */
	struct counts total, kernel;
	bool has_times; /* else `division` is of the samples, and knows of no waiting */
	struct run_times times;
	struct run_division division;
	ranked_finding_vec findings;
	string_vec hints; /* what to record or build, for more to be said */

	struct profile profile;
	struct analysis_inputs inputs;
	sampled_function_vec named; /* what options->function means */
	VEC(struct listing *) listings;
	struct arena arena;
};

/* Free it even after an error. */
struct error *why_build(struct why *why) MUST_CHECK;
void why_free(struct why *why);

/* A function's name without what makes it long. The image may be NULL, and the symbol. */
const char *why_name(struct why *why, struct image *image, const struct symbol *symbol);

/* A step of why_build. */
void why_add_reasons(struct why *why);

/* Appends the visible "the loop at a.c:4 in blur waits for memory". */
void why_put_headline(struct strbuf *text, const struct ranked_finding *ranked);

void why_put_text(struct strbuf *text, const struct why *why);
void why_put_notes(struct strbuf *text, const struct why *why); /* as a compiler would */
struct error *why_print_json(const struct why *why, struct output *output) MUST_CHECK;
