#include "base/prefix_tree.h"

struct prefix_tree prefix_tree_new(void)
{
	struct prefix_tree tree = {.later_children = KEY_TABLE(1, 1)};
	vec_push(&tree.nodes, (struct prefix_node){NO_ID, NO_ID});
	vec_push(&tree.first_children, 0);
	return tree;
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
