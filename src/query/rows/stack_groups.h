/*
 * The first step of grouping. Sites that no key and no call tree can tell apart are merged into
 * bundles, which are far fewer, since stacks of addresses become paths of functions. Where the scan
 * has made its stacks of functions already, each site is a bundle, and several may be alike.
 */
#pragma once

#include "query/keys/keys.h"
#include "query/keys/measures.h"
#include "query/rows/paths.h"

/* What makes two frames one node of a call tree. */
enum node_kind {
	NODE_FUNCTION,
	NODE_ADDRESS,
	NODE_LINE,
};

struct bundle_plan {
	sort_key_vec keys;
	struct sum_layout sums;
	const uint32_t *table_of_event; /* events with the same number share rows */
	bool paths;                     /* needs DIM_STACK */
	bool spends_stacks; /* the profile's stacks are by function, and paths may overwrite them */
	bool caller_first;
	bool hide_unresolved;
	enum node_kind node_kind;
	const bool *place_hidden, *site_hidden; /* either may be NULL */
};

/* Distinct combinations of the values of some keys, each with one site or place that has them. */
struct classes {
	struct key_table table;
	u32_vec examples;
	uint32_t last; /* neighbours are mostly alike */
};

struct bundle {
	struct path path; /* in the plan's direction; one place stands for all that are alike */
	uint32_t site_class, event;
	uint32_t own_class; /* of its own place; NO_ID if that is hidden */
	uint32_t sums;
	uint32_t shared; /* places in common with the bundle before it, if of its class and event */
};

struct bundles {
	const struct bundle_plan *plan;
	/* A site's class starts with its table's number; then each key has two words, in order. */
	struct classes site_classes, place_classes;
	uint32_t *class_of_place; /* NO_ID if hidden */
	uint32_t *node_of_place;  /* with paths */
	VEC(struct bundle) items; /* with paths, sorted by event, site class and path */
	struct counts *before; /* with paths: for each item and the end, the sum of those before it */
	struct key_table sums;
	VEC(struct interner) path_storage;
};

void bundles_build(struct bundles *bundles, const struct bundle_plan *plan,
                   struct key_context *context);
void bundles_free(struct bundles *bundles);

static inline const uint64_t *bundle_sums(const struct bundles *bundles,
                                          const struct bundle *bundle)
{
	return key_table_values(&bundles->sums, bundle->sums);
}
