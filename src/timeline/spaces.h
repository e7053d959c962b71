/*
 * Address spaces as persistent trees. Mapping something gives a new version and leaves the old one
 * as it was, so a fork costs nothing and any past version can still be searched.
 */
#pragma once

#include "base/vec.h"

enum {
	EMPTY_SPACE = 0
};

/* A piece of a mapping that nothing newer hides. */
struct space_node {
	uint64_t start, last;
	uint32_t mapping;
	uint32_t children[2]; /* lower and higher addresses */
	uint32_t priority;
};

/* A zeroed one holds only EMPTY_SPACE. */
struct spaces {
	VEC(struct space_node) nodes;
	size_t first_private; /* nodes from here on belong to no version yet, and may change */
	uint64_t seed;
};

/* The version in which [start, last] holds `mapping`, or nothing if that is NO_ID. */
uint32_t spaces_map(struct spaces *spaces, uint32_t space, uint64_t start, uint64_t last,
                    uint32_t mapping);

/*
 * Takes what spaces_map has just returned. If that is seen to equal the earlier version, its nodes
 * are dropped and the earlier one is returned.
 */
uint32_t spaces_prefer(struct spaces *spaces, uint32_t newest, uint32_t earlier);

/* A version that is a space with a second tree over it. Only spaces_layers can take it apart. */
uint32_t spaces_overlay(struct spaces *spaces, uint32_t space, uint32_t overlay);

/* Returns the version's space; `overlay` is EMPTY_SPACE if nothing lies over that. */
uint32_t spaces_layers(const struct spaces *spaces, uint32_t version, uint32_t *overlay);

/* The piece at the address, or the gap around it with NO_ID as its mapping. */
struct space_node spaces_find(const struct spaces *spaces, uint32_t space, uint64_t address);

void spaces_free(struct spaces *spaces);
