#include "base/prefix_tree.h"

struct prefix_tree prefix_tree_new(void)
{
	struct prefix_tree tree = {.later_children = KEY_TABLE(1, 1)};
	vec_push(&tree.nodes, (struct prefix_node){NO_ID, NO_ID});
	vec_push(&tree.first_children, 0);
	return tree;
}

void prefix_tree_expect(struct prefix_tree *tree, size_t nodes, size_t leaves)
{
	vec_expect(&tree->nodes, MAX(nodes, 1));
	vec_expect(&tree->first_children, MAX(nodes, 1));
	tree->nodes.items[0] = (struct prefix_node){NO_ID, NO_ID};
	tree->first_children.items[0] = 0;
	key_table_expect(&tree->later_children, leaves);
}

void prefix_tree_seal(struct prefix_tree *tree)
{
	vec_free(&tree->first_children);
	key_table_free(&tree->later_children);
}

void prefix_tree_free(struct prefix_tree *tree)
{
	prefix_tree_seal(tree);
	vec_free(&tree->nodes);
}
