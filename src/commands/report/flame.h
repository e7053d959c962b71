/* A report's stacks as one tree from the outermost callers down, for a flame graph. */
#pragma once

#include "commands/report/report.h"

struct flame_node {
	uint32_t parent, frame_id; /* NO_ID for the root, which is the first node */
	uint32_t depth;
	struct id_range children; /* in flame.order, heaviest first */
	uint64_t total, self;     /* periods */
};

struct flame {
	VEC(struct flame_node) nodes; /* each after its parent */
	u32_vec order;
	uint64_t whole; /* the period that shares are of */
};

/* Counts the samples of one event that the report's selection shows. The report must have paths. */
void flame_build(struct flame *flame, const struct report *report,
                 const struct report_table *table);
void flame_free(struct flame *flame);

/*
 * Marks the nodes whose whole or shown name holds the text, and lists them, heaviest first. Returns
 * the period of the samples that have any of them.
 */
uint64_t flame_search(const struct flame *flame, const struct report *report, const char *text,
                      bool *is_found, u32_vec *found);
