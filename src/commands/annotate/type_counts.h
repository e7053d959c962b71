/* Samples by the type of the data that they touched, and by the offset in it. */
#pragma once

#include "query/field_refs.h"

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
	bool has_unknown_offsets;
};

/* A zeroed one may be freed. */
struct type_counts {
	struct session *session;
	u32_vec events;                 /* those with samples: a column for each */
	VEC(struct sampled_type) types; /* the most sampled first */
	uint64_t untyped, stack_operations;
};

/* `name`, if not NULL, selects one type, with or without "struct", "class" or "union". */
struct error *type_counts_build(struct type_counts *types, struct session *session,
                                const struct selection *selection, const char *name) MUST_CHECK;
void type_counts_free(struct type_counts *types);

/* A type itself, or a member at any depth in it. */
struct type_field {
	const struct data_type *type;
	const char *name; /* may be NULL */
	uint64_t offset, size;
	uint32_t bit_size, depth;
	uint32_t parent;  /* the index of the field that holds it */
	bool is_expanded; /* its members follow it */
};

typedef VEC(struct type_field) type_field_vec;

/* Stands for the samples whose offset in the type is not known. */
#define FIELD_AT_UNKNOWN_OFFSET ((struct type_field){.offset = UINT64_MAX, .size = 1, .depth = 1})

/* The type, then its members in the order of their declarations. The caller frees the list. */
type_field_vec sampled_type_fields(const struct sampled_type *sampled);

/* Gives a field's samples of one event, and their share of the type's. */
struct counts type_field_counts(const struct sampled_type *sampled, const struct type_field *field,
                                size_t column, double *percent);
