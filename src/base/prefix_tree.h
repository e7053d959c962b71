/*
 * A tree that gives each distinct path of keys a node. Ids are dense, and a node comes after its
 * parent. Most nodes of call stacks have one child, so only the later children are hashed.
 */
#pragma once

#include "base/key_table.h"
#include "base/vec.h"

struct prefix_node {
	uint32_t parent, key; /* NO_ID in the root, which is node 0 */
};

struct prefix_tree {
	VEC(struct prefix_node) nodes;
	u32_vec first_children;          /* by node; 0 for none */
	struct key_table later_children; /* parent << 32 | key: the node */
};

/* Has only its root. A zeroed tree may be freed. */
struct prefix_tree prefix_tree_new(void);
void prefix_tree_free(struct prefix_tree *tree);

/* Spares a new tree from growing until it has that many nodes and leaves. */
void prefix_tree_expect(struct prefix_tree *tree, size_t nodes, size_t leaves);

/* Frees all but the nodes. Nothing can be added afterwards. */
void prefix_tree_seal(struct prefix_tree *tree);

/* Starts to load what prefix_tree_child will search. In a large tree the misses then overlap. */
static inline __attribute__((always_inline)) void
prefix_tree_prefetch(const struct prefix_tree *tree, uint32_t parent, uint32_t key)
{
	const struct id_index *index = &tree->later_children.index;
	if (index->slots)
		__builtin_prefetch(
		    &index->slots[hash_words(&(uint64_t){(uint64_t)parent << 32 | key}, 1) & index->mask]);
}

/* The child with that key, which is added if new; its id then equals the former count. */
static inline uint32_t prefix_tree_child(struct prefix_tree *tree, uint32_t parent, uint32_t key)
{
	uint32_t first = tree->first_children.items[parent], id = tree->nodes.count;
	if (!first) {
		tree->first_children.items[parent] = id;
	} else if (tree->nodes.items[first].key == key) {
		return first;
	} else {
		uint64_t *known =
		    key_table_at(&tree->later_children, &(uint64_t){(uint64_t)parent << 32 | key});
		if (*known)
			return *known;
		*known = id;
	}
	vec_push(&tree->nodes, (struct prefix_node){parent, key});
	vec_push(&tree->first_children, 0);
	return id;
}
