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
struct sampled_access site_access(const struct profile *profile, size_t site);

/*
 * The data address as a place in a binary. A recording maps neither .bss nor the kernel's data to
 * one, so the binary of the code is tried as well. It has no symbol if neither has one there.
 */
struct location access_data_location(const struct sampled_access *access);

/* Remembers what it has worked out about code. Thread-safe. */
struct data_places;

struct data_places *data_places_new(void);

/* NULL is ignored. */
void data_places_free(struct data_places *places);

struct field_ref data_places_find(struct data_places *places, const struct sampled_access *access);

/* How many bytes the instruction accesses; 0 if that is not known. */
unsigned data_places_access_size(struct data_places *places, const struct location *code);

/* "struct board", "(stack operation)" or "(unknown)". */
const char *data_place_type_name(const struct field_ref *place);

/* Appends "struct board +0x8 (consumed)", as perf writes it. */
void data_place_describe(const struct field_ref *place, struct strbuf *text);

/* Appends "table[3].lock", or "(struct queue).head" for an object with no name. Needs a type. */
void data_place_name(const struct field_ref *place, struct strbuf *text);
