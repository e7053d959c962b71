/* A treap, whose nodes are copied along the paths that a change touches. */
#include "timeline/spaces.h"

#include "base/hash.h"

#include <time.h>

enum side {
	LOW,
	HIGH
};

static uint32_t add_node(struct spaces *spaces, struct space_node node)
{
	if (spaces->nodes.count == NO_ID)
		out_of_memory();
	vec_push(&spaces->nodes, node);
	return spaces->nodes.count - 1;
}

static uint32_t add_piece(struct spaces *spaces, uint64_t start, uint64_t last, uint32_t mapping)
{
	/* Equal spaces get equal trees. */
	uint32_t priority = hash_word(spaces->seed + start);
	return add_node(spaces, (struct space_node){start, last, mapping, .priority = priority});
}

static uint32_t with_child(struct spaces *spaces, uint32_t node, enum side side, uint32_t child)
{
	if (spaces->nodes.items[node].children[side] == child)
		return node;
	if (node < spaces->first_private)
		node = add_node(spaces, spaces->nodes.items[node]);
	spaces->nodes.items[node].children[side] = child;
	return node;
}

/* The pieces that lie wholly on one side of the address. */
static uint32_t keep_side(struct spaces *spaces, uint32_t tree, enum side side, uint64_t address)
{
	if (tree == EMPTY_SPACE)
		return tree;
	struct space_node node = spaces->nodes.items[tree];
	if (side == LOW ? node.last >= address : node.start <= address)
		return keep_side(spaces, node.children[side], side, address);
	return with_child(spaces, tree, !side, keep_side(spaces, node.children[!side], side, address));
}

static uint32_t join(struct spaces *spaces, uint32_t low, uint32_t high)
{
	if (low == EMPTY_SPACE || high == EMPTY_SPACE)
		return low == EMPTY_SPACE ? high : low;
	struct space_node a = spaces->nodes.items[low], b = spaces->nodes.items[high];
	if (a.priority > b.priority)
		return with_child(spaces, low, HIGH, join(spaces, a.children[HIGH], high));
	return with_child(spaces, high, LOW, join(spaces, low, b.children[LOW]));
}

uint32_t spaces_map(struct spaces *spaces, uint32_t space, uint64_t start, uint64_t last,
                    uint32_t mapping)
{
	if (!spaces->nodes.count) {
		/* The shape never shows in results, and no input can be made to unbalance it. */
		struct timespec now;
		clock_gettime(CLOCK_MONOTONIC, &now);
		spaces->seed = hash_word(now.tv_nsec);
		vec_add(&spaces->nodes);
	}
	spaces->first_private = spaces->nodes.count;
	struct space_node head = spaces_find(spaces, space, start);
	struct space_node tail = spaces_find(spaces, space, last);
	uint32_t tree = keep_side(spaces, space, LOW, start);
	if (head.mapping != NO_ID && head.start < start)
		tree = join(spaces, tree, add_piece(spaces, head.start, start - 1, head.mapping));
	if (mapping != NO_ID)
		tree = join(spaces, tree, add_piece(spaces, start, last, mapping));
	if (tail.mapping != NO_ID && tail.last > last)
		tree = join(spaces, tree, add_piece(spaces, last + 1, tail.last, tail.mapping));
	return join(spaces, tree, keep_side(spaces, space, HIGH, last));
}

/* Only new nodes are looked into, so this costs no more than making them did. */
static bool looks_equal(const struct spaces *spaces, uint32_t tree, uint32_t earlier)
{
	if (tree < spaces->first_private || earlier == EMPTY_SPACE)
		return tree == earlier;
	const struct space_node *a = &spaces->nodes.items[tree], *b = &spaces->nodes.items[earlier];
	return a->start == b->start && a->last == b->last && a->mapping == b->mapping &&
	       looks_equal(spaces, a->children[LOW], b->children[LOW]) &&
	       looks_equal(spaces, a->children[HIGH], b->children[HIGH]);
}

uint32_t spaces_prefer(struct spaces *spaces, uint32_t newest, uint32_t earlier)
{
	if (!looks_equal(spaces, newest, earlier))
		return newest;
	spaces->nodes.count = spaces->first_private;
	return earlier;
}

/* The two trees hang from a node without a mapping, which no tree has. */
uint32_t spaces_overlay(struct spaces *spaces, uint32_t space, uint32_t overlay)
{
	if (overlay == EMPTY_SPACE)
		return space;
	return add_node(spaces, (struct space_node){.mapping = NO_ID, .children = {space, overlay}});
}

uint32_t spaces_layers(const struct spaces *spaces, uint32_t version, uint32_t *overlay)
{
	*overlay = EMPTY_SPACE;
	if (version == EMPTY_SPACE || spaces->nodes.items[version].mapping != NO_ID)
		return version;
	*overlay = spaces->nodes.items[version].children[1];
	return spaces->nodes.items[version].children[0];
}

struct space_node spaces_find(const struct spaces *spaces, uint32_t space, uint64_t address)
{
	struct space_node gap = {.last = UINT64_MAX, .mapping = NO_ID};
	while (space != EMPTY_SPACE) {
		const struct space_node *node = &spaces->nodes.items[space];
		if (address < node->start)
			gap.last = node->start - 1;
		else if (address > node->last)
			gap.start = node->last + 1;
		else
			return *node;
		space = node->children[address > node->last];
	}
	return gap;
}

void spaces_free(struct spaces *spaces)
{
	vec_free(&spaces->nodes);
}
