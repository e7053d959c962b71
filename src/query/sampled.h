/* A profile's samples, gathered by function. */
#pragma once

#include "query/scan/exact.h"
#include "query/scan/profile.h"

/* Samples of one event at one address. Several hits may share both. */
struct hit {
	uint64_t address;
	struct counts counts;
	uint32_t event;
};

/* One with only `image` and `symbol` set is a function with no samples. */
struct sampled_function {
	struct image *image;
	const struct symbol *symbol;
	VEC(struct hit) hits;  /* in no order */
	struct counts *totals; /* by event; NULL if there are no hits */
};

typedef VEC(struct sampled_function) sampled_function_vec;

/* A zeroed one is empty. */
struct sampled_functions {
	sampled_function_vec all; /* in no order */
	struct key_table index;   /* symbol: index in `all` */
	struct arena arena;
	size_t event_count;
	struct counts *totals; /* by event, of all that were collected */
	uint64_t unresolved;   /* samples outside any function */
};

void sampled_functions_init(struct sampled_functions *functions, size_t event_count);
void sampled_functions_add(struct sampled_functions *functions, struct image *image,
                           const struct symbol *symbol, struct hit hit);

/*
 * Gathers the samples of a profile that has DIM_LOCATION. If the profile holds more than is wanted,
 * `selection` says which tasks and stacks count; else it is NULL.
 */
void sampled_functions_collect(struct sampled_functions *functions, const struct profile *profile,
                               const struct selection *selection);
void sampled_functions_free(struct sampled_functions *functions);

/* The functions of one name. Counting by address only in them keeps the tables in the cache. */
struct focus {
	const char *name;     /* NULL for all functions */
	bool includes_kernel; /* whose symbols are slow to load */
	bool joins_cold;      /* a function and its cold part are counted for either name */
	bool needs_lines;     /* starts reading debug information as soon as a function is found */
};

/*
 * Builds the profile and collects it. The functions outside the focus may be missing, unless those
 * inside have no samples: then the rest tell where the name is inlined, or what was meant.
 */
struct error *sampled_functions_scan(struct sampled_functions *functions, struct profile *profile,
                                     struct session *session, const struct selection *selection,
                                     const struct focus *focus) MUST_CHECK;

/* Collects each run of an instruction as a sample. The profile is moved out of the counts. */
struct error *sampled_functions_take_exact(struct sampled_functions *functions,
                                           struct profile *profile, struct exact_counts *counts,
                                           const struct selection *selection) MUST_CHECK;

/* Moves the samples of each cold part to its function, and puts that in its place in `chosen`. */
void sampled_functions_join_cold(struct sampled_functions *functions, sampled_function_vec *chosen);

/* The function with its samples, if it has any; they still belong to `functions`. */
struct sampled_function sampled_functions_get(const struct sampled_functions *functions,
                                              struct image *image, const struct symbol *symbol);

static inline struct counts sampled_total(const struct sampled_function *function, uint32_t event)
{
	return function->totals ? function->totals[event] : (struct counts){0};
}
