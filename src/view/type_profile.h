/* Samples by the type of the data that they touched, and by the place in it. */
#pragma once

#include "query/data_places.h"

struct type_hit {
	uint64_t offset; /* UINT64_MAX if it is not known */
	uint32_t column;
	struct counts counts;
};

struct sampled_type {
	const struct data_type *type;
	struct image *image;
	uint64_t samples;
	VEC(struct type_hit) hits;
};

/* A zeroed one may be freed. */
struct type_profile {
	struct session *session;
	u32_vec events;                 /* those with samples: a column for each */
	VEC(struct sampled_type) types; /* the most sampled first */
	uint64_t untyped, stack_operations;
};

/* `name`, if not NULL, selects one type, with or without "struct", "class" or "union". */
struct error *type_profile_build(struct type_profile *types, struct session *session,
                                 const struct selection *selection, const char *name) MUST_CHECK;
void type_profile_free(struct type_profile *types);

/* The samples at the `size` bytes from `offset`. */
struct counts sampled_type_counts(const struct sampled_type *sampled, size_t column,
                                  uint64_t offset, uint64_t size);
