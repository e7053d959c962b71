/* What each instruction's sampled accesses cost, what served them and what they touched. */
#pragma once

#include "perfdata/access.h"
#include "query/field_refs.h"

#include <inttypes.h>

/* This format takes the line's address, and gives a listing's heading. */
#define LINE_NARROWING "only accesses to cache line %#" PRIx64

struct instruction_accesses {
	uint64_t loads, stores;
	uint64_t load_latency; /* the sum, in cycles; 0 if the recording has none */
	uint64_t origins[ORIGIN_COUNT];
	string_vec
	    data; /* in order, the names of what it touched; only when the samples are narrowed */
};

/* A zeroed one may be freed. */
struct access_profile {
	struct key_table ids; /* image, address */
	VEC(struct instruction_accesses) instructions;
	struct interner names;
};

void access_profile_free(struct access_profile *accesses);

/* Fills a zeroed profile with the selected samples; it is still zeroed after an error. */
struct error *access_profile_scan(struct access_profile *accesses, struct session *session,
                                  const struct selection *selection) MUST_CHECK;

/* NULL if the instruction has no such samples. */
const struct instruction_accesses *access_profile_at(const struct access_profile *accesses,
                                                     struct image *image, uint64_t address);
