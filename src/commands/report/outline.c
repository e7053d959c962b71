#include "commands/report/outline.h"

#include "base/sort.h"

enum {
	LAST_FOLD,
	LAST_DEEP_FOLD
};

enum {
	TOP_LEVEL = 1 /* the identity of what is above it */
};

/* A node that waits to be listed. */
struct pending {
	struct outline_item item;
	struct fold inherited;
};

void outline_init(struct outline *outline, const struct report *report)
{
	*outline = (struct outline){.report = report, .folds = KEY_TABLE(1, 2)};
}

void outline_forget_trees(struct outline *outline)
{
	vec_each (tree, &outline->trees)
		call_tree_free(tree);
	free(outline->hidden_rows);
	outline->hidden_rows = NULL;
	outline->trees.count = outline->items.count = 0;
}

void outline_free(struct outline *outline)
{
	outline_forget_trees(outline);
	vec_free(&outline->trees);
	vec_free(&outline->items);
	vec_free(&outline->start_up);
	key_table_free(&outline->folds);
}

void outline_fold(struct outline *outline, const struct outline_item *item, bool open, bool deep)
{
	outline->clock++;
	if (!item) {
		outline->everything = (struct fold){outline->clock, open};
		return;
	}
	uint64_t *folds = key_table_at(&outline->folds, &(uint64_t){outline_identity(outline, item)});
	folds[LAST_FOLD] = outline->clock << 1 | open;
	if (deep)
		folds[LAST_DEEP_FOLD] = folds[LAST_FOLD];
}

static struct fold later_fold(struct fold fold, uint64_t stored)
{
	return stored >> 1 > fold.time ? (struct fold){stored >> 1, stored & 1} : fold;
}

/* Adds the item and says whether it is open; `inherited` becomes what it passes on. */
static bool add_item(struct outline *outline, struct outline_item item, bool can_open,
                     struct fold *inherited)
{
	struct fold own = *inherited;
	uint32_t id = key_table_find(&outline->folds, &item.identity);
	if (id != NO_ID) {
		own = later_fold(own, key_table_values(&outline->folds, id)[LAST_FOLD]);
		*inherited = later_fold(*inherited, key_table_values(&outline->folds, id)[LAST_DEEP_FOLD]);
	}
	item.sign = !can_open ? FOLD_NONE : own.is_open ? FOLD_OPEN : FOLD_CLOSED;
	vec_push(&outline->items, item);
	return item.sign == FOLD_OPEN;
}

static uint64_t frame_identity(const struct report *report, uint64_t above, uint32_t frame_id,
                               enum node_kind kind)
{
	const struct location *location = frame_location(&report->logical_frames, frame_id);
	const char *name = frame_function_name(&report->logical_frames, frame_id);
	uint64_t address =
	    location->symbol && kind == NODE_FUNCTION ? location->symbol->start : location->offset;
	return hash_step(hash_step(above, address), name ? hash_bytes(name, strlen(name)) : 1);
}

static struct outline_item frame_item(const struct report *report, struct outline_item above,
                                      uint32_t node, uint32_t frame, uint32_t frame_id)
{
	return (struct outline_item){.identity = frame_identity(report, above.identity, frame_id,
	                                                        report->options.graph.node_kind),
	                             .row = above.row,
	                             .node = node,
	                             .frame_id = frame_id,
	                             .frame = frame,
	                             .depth = above.depth + 1};
}

/* The frames after the first stand under it, all at one depth. Returns the last. */
static struct outline_item add_other_frames(struct outline *outline, struct outline_item item,
                                            struct path frames)
{
	uint32_t depth = item.depth;
	for (uint32_t frame = 1; frame < frames.count; frame++) {
		item = frame_item(outline->report, item, item.node, frame, frames.ids[frame]);
		item.depth = depth + 1;
		item.sign = FOLD_NONE;
		vec_push(&outline->items, item);
	}
	return item;
}

static size_t within_limit(const struct report *report, size_t count)
{
	uint64_t limit = report->options.graph.print_limit;
	return limit ? MIN(count, limit) : count;
}

/* Not recursive, since a stack may fork at each of thousands of frames. */
static void list_tree(struct outline *outline, const struct call_tree *tree, struct pending at)
{
	AUTO_VEC VEC(struct pending) waiting = {0};
	for (const struct call_node *node = tree->nodes.items;;) {
		for (size_t i = node ? within_limit(outline->report, node->children.count) : 0; i--;) {
			uint32_t child = node->children.first + i;
			vec_push(&waiting, (struct pending){frame_item(outline->report, at.item, child, 0,
			                                               tree->nodes.items[child].frames.ids[0]),
			                                    at.inherited});
		}
		if (!waiting.count)
			return;
		at = waiting.items[--waiting.count];
		node = &tree->nodes.items[at.item.node];
		if (add_item(outline, at.item, node->children.count || node->frames.count > 1,
		             &at.inherited))
			at.item = add_other_frames(outline, at.item, node->frames);
		else
			node = NULL;
	}
}

void call_chain_frames(const struct call_tree *tree, uint32_t node, u32_vec *logical_frames)
{
	size_t end = logical_frames->count;
	for (uint32_t at = node; at; at = tree->nodes.items[at].parent)
		end += tree->nodes.items[at].frames.count;
	vec_resize(logical_frames, end);
	for (uint32_t at = node; at; at = tree->nodes.items[at].parent) {
		struct path frames = tree->nodes.items[at].frames;
		end -= frames.count;
		memcpy(logical_frames->items + end, frames.ids, frames.count * sizeof *frames.ids);
	}
}

static void list_chains(struct outline *outline, const struct call_tree *tree, struct pending row)
{
	const struct report *report = outline->report;
	AUTO_VEC VEC(struct sort_pair) ends = {0};
	for (uint32_t node = 1; node < tree->nodes.count; node++) {
		struct counts own = tree->nodes.items[node].own;
		if (own.samples && own.period >= tree->threshold.period)
			vec_push(&ends, (struct sort_pair){~own.period, node});
	}
	sort_pairs(ends.items, ends.count);
	for (size_t i = 0; i < ends.count && i < within_limit(report, ends.count); i++) {
		AUTO_VEC u32_vec logical_frames = {0};
		call_chain_frames(tree, ends.items[i].value, &logical_frames);
		struct outline_item item =
		    frame_item(report, row.item, ends.items[i].value, 0, logical_frames.items[0]);
		vec_each (frame_id, &logical_frames)
			item.identity =
			    frame_identity(report, item.identity, *frame_id, report->options.graph.node_kind);
		struct fold inherited = row.inherited;
		if (add_item(outline, item,
		             report->options.graph.layout == GRAPH_FLAT && logical_frames.count > 1,
		             &inherited))
			add_other_frames(outline, item,
			                 (struct path){logical_frames.items, logical_frames.count});
	}
}

/* NO_ID if the row's keys do not tell frames apart. */
static uint32_t report_row_frame(const struct report *report, const struct report_row *row)
{
	for (size_t key = 0; key < report->level_ends.items[row->level]; key++) {
		const struct sort_key *sort = report->plan.keys.items[key];
		if (sort->traits & KEY_OF_FRAMES)
			return row_subject(&report->levels.items[row->level], report_row_data(report, row))
			    .frame_id;
	}
	return NO_ID;
}

static uint64_t row_identity(const struct report *report, const struct report_row *row,
                             uint64_t identity)
{
	for (size_t key = 0; key < report->plan.keys.count; key++) {
		if (!row->texts[key])
			continue;
		identity = hash_step(identity, hash_bytes(row->texts[key], strlen(row->texts[key])));
		/* Overloads read alike. */
		if (key_sorts_frames(report->plan.keys.items[key], KEY_BY_FUNCTION)) {
			const struct symbol *symbol =
			    frame_location(&report->logical_frames, report_row_frame(report, row))->symbol;
			identity = hash_step(identity, symbol ? symbol->start : 0);
		}
	}
	return identity;
}

uint64_t outline_identity(const struct outline *outline, const struct outline_item *item)
{
	return item->identity
	           ?: row_identity(outline->report, &outline->report->rows.items[item->row], TOP_LEVEL);
}

static bool is_listed(const struct outline *outline, uint32_t row)
{
	if (!outline->shows_start_up && outline->start_up.count && row <= *vec_last(&outline->start_up))
		vec_each (hidden, &outline->start_up)
			if (*hidden == row)
				return false;
	return !(outline->hidden_rows && outline->hidden_rows[row]) &&
	       report_row_reaches_limit(outline->report, &outline->report->rows.items[row]);
}

static void list_rows(struct outline *outline, struct id_range rows, uint64_t above,
                      struct fold inherited)
{
	const struct report *report = outline->report;
	enum graph_layout layout = report->options.graph.layout;
	for (uint32_t id = rows.first; id < rows.first + rows.count; id++) {
		const struct report_row *row = &report->rows.items[id];
		if (!is_listed(outline, id))
			continue;
		bool needs_identity = row->level || inherited.is_open || outline->folds.count;
		struct pending at = {{.identity = needs_identity ? row_identity(report, row, above) : 0,
		                      .row = id,
		                      .node = NO_ID,
		                      .depth = row->level},
		                     inherited};
		if (!add_item(outline, at.item, row->children.count || report_row_has_tree(report, row),
		              &at.inherited))
			continue;
		if (row->children.count) {
			list_rows(outline, row->children, at.item.identity, at.inherited);
			continue;
		}
		if (outline->trees.items[id].nodes.count)
			(layout == GRAPH_FLAT || layout == GRAPH_FOLDED ? list_chains : list_tree)(
			    outline, &outline->trees.items[id], at);
	}
}

void outline_list(struct outline *outline, const struct report_table *table)
{
	const struct report *report = outline->report;
	outline->items.count = outline->start_up.count = 0;
	vec_resize(&outline->trees, report->rows.count);
	if (!table)
		return;
	outline->has_passing_frames = report_find_start_up(report, table, &outline->start_up);
	list_rows(outline, table->rows, TOP_LEVEL, outline->everything);
}

/* `step` is 1 or -1. Each node of a tree is taken to bring an item, until they are listed. */
static bool grow_from(struct outline *outline, size_t start, ptrdiff_t step, size_t reach)
{
	bool has_grown = false;
	for (size_t at = start, passed = 0; at < outline->items.count && passed <= reach;
	     at += step, passed++) {
		const struct outline_item *item = &outline->items.items[at];
		const struct report_row *row = &outline->report->rows.items[item->row];
		struct call_tree *tree = &outline->trees.items[item->row];
		if (item->sign != FOLD_OPEN || row->children.count || tree->nodes.count)
			continue;
		report_call_tree(outline->report, row, tree);
		passed += tree->nodes.count;
		has_grown = true;
	}
	return has_grown;
}

void outline_grow(struct outline *outline, const struct report_table *table, size_t *cursor,
                  size_t reach)
{
	for (;;) {
		bool below = grow_from(outline, *cursor, 1, reach),
		     above = grow_from(outline, *cursor, -1, reach);
		if (!below && !above)
			return;
		struct outline_item kept = outline->items.items[*cursor];
		outline_list(outline, table);
		/* Items have only been added. */
		for (const struct outline_item *item = &outline->items.items[*cursor];
		     item->row != kept.row || item->node != kept.node || item->frame != kept.frame; item++)
			++*cursor;
	}
}
