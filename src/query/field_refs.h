/*
 * The variable or type that a sampled access touched: a global by its data address, anything else
 * by the instruction's operand. Where neither is certain, the answer is that it is not known.
 */
#pragma once

#include "code/pointers.h"
#include "query/scan/profile.h"

struct sampled_access {
	struct location code, data; /* `data` is zeroed if the sample has no data address */
	uint64_t ip, address;       /* at run time */
	bool is_late;               /* `code` is the instruction after the one that was sampled */
};

#define ACCESS_DIMENSIONS \
	(BIT(DIM_LOCATION) | BIT(DIM_IP) | BIT(DIM_DATA_LOCATION) | BIT(DIM_DATA_ADDRESS))

/* The profile must have ACCESS_DIMENSIONS. */
struct sampled_access bucket_access(const struct profile *profile, size_t bucket);

/*
 * The data address as a place in a binary. A recording maps neither .bss nor the kernel's data to
 * one, so the binary of the code is tried as well. It has no symbol if neither has one there.
 */
struct location access_data_location(const struct sampled_access *access);

/* Remembers what it has worked out about code. Thread-safe. */
struct field_refs;

struct field_refs *field_refs_new(void);

/* NULL is ignored. */
void field_refs_free(struct field_refs *refs);

struct field_ref field_refs_find(struct field_refs *refs, const struct sampled_access *access);

/* How many bytes the instruction accesses; 0 if that is not known. */
unsigned field_refs_access_size(struct field_refs *refs, const struct location *code);

/* "struct board", "(stack operation)" or "(unknown)". */
const char *field_ref_type_name(const struct field_ref *ref);

/* Appends "struct board +0x8 (consumed)", as perf writes it. */
void field_ref_describe(const struct field_ref *ref, struct strbuf *text);

/* Appends "table[3].lock", or "(struct queue).head" for an object with no name. Needs a type. */
void field_ref_name(const struct field_ref *ref, struct strbuf *text);
