/*
 * Decides which binaries and functions of several recordings are the same code, though they were
 * built anew. docs/diff.md lists what may differ. A renamed binary is paired with one that is gone
 * by the first of these: its build id; its name without versions and hashes; the functions that
 * hold most of its samples; or that each has most of its recording's samples.
 *
 * Nothing here points into a session, so each may be closed before the next is added.
 */
#pragma once

#include "query/session.h"

/* What stays of a function's name from one build to the next. A zeroed one may be freed. */
struct function_identity {
	char *name;      /* see common_function_name */
	char *signature; /* the name with its parameters, if the symbol has them */
	char *file;      /* of a static C function; or NULL */
	bool is_cold;
};

struct function_identity function_identity_of(const struct symbol *symbol);
void function_identity_free(struct function_identity *identity);

enum closeness {
	CLOSENESS_NONE,
	CLOSENESS_NAME,   /* the two have one name, but other parameters and another file */
	CLOSENESS_PARTLY, /* they have one name, but other parameters or another file */
	CLOSENESS_FULL,
};

enum closeness function_closeness(const struct function_identity *wanted,
                                  const struct symbol *symbol);

/* A function as one recording has it. */
struct function_source {
	struct image *image;         /* NULL if nothing was mapped */
	const struct symbol *symbol; /* NULL if unresolved */
	uint64_t offset;             /* names the code that has no symbol */
	const char *inlined_name;    /* not demangled; NULL unless this is a call inlined in `symbol` */
};

/*
 * Names are ids in matcher.names. After matcher_settle, two functions are the same code if their
 * `binary` and `name` are equal.
 */
struct matched_function {
	uint32_t recording;
	uint32_t binary, build; /* the build is NO_ID if it is not known */
	uint32_t name;          /* of unnamed code, its address */
	uint32_t distinction;   /* the name that tells it from namesakes, or NO_ID */
	uint64_t samples;       /* without those of its callees, so there may be none */
	bool is_named, is_inlined, is_cold, has_cold_part;
	bool is_pooled; /* it cannot be matched, and has one name with all such code of its binary */
};

/* A zeroed one is empty. */
struct matcher {
	VEC(struct matched_recording {
		uint32_t path; /* in `names` */
		uint32_t side; /* the runs of one version share it */
	}) recordings;
	VEC(struct matched_function) functions; /* by recording */
	struct interner names;
	struct key_table mapped; /* binary, recording: whether it has samples or not */
	struct key_table images; /* image of the last recording: binary, build */
};

void matcher_free(struct matcher *matcher);

/* Add the baseline first. The session must have been scanned. */
void matcher_add_recording(struct matcher *matcher, const struct session *session, uint32_t side);

/* Adds a function of the last recording, also if it is there already. The result soon moves. */
const struct matched_function *
matcher_add_function(struct matcher *matcher, struct function_source source, uint64_t samples);

/* Call it once, after the last addition. It says which binaries it pairs or cannot look into. */
void matcher_settle(struct matcher *matcher, struct runtime *runtime);

static inline const char *matcher_name(const struct matcher *matcher, uint32_t name)
{
	return interner_string(&matcher->names, name);
}
