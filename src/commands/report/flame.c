#include "commands/report/flame.h"

#include "base/prefix_tree.h"

enum {
	PREFETCH_DISTANCE = 8
};

struct planter {
	struct flame *flame;
	const struct stack_groups *groups;
	struct prefix_tree functions; /* has the ids of the flame's nodes */
	u32_vec frames, nodes;        /* of the last stack, outermost first */
};

static uint32_t child_of(struct planter *planter, uint32_t parent, uint32_t frame_id)
{
	struct flame *flame = planter->flame;
	uint32_t id =
	    prefix_tree_child(&planter->functions, parent, planter->groups->node_of_frame[frame_id]);
	uint32_t depth = flame->nodes.items[parent].depth + 1;
	if (id == flame->nodes.count)
		vec_push(&flame->nodes,
		         (struct flame_node){.parent = parent, .frame_id = frame_id, .depth = depth});
	return id;
}

/* Neighbouring stacks mostly start alike. The first `shared` frames are known to. */
static void add_stack(struct planter *planter, const struct stack_group *group, size_t shared)
{
	struct path path = group->path;
	size_t known = planter->frames.count;
	vec_resize(&planter->frames, path.count);
	vec_resize(&planter->nodes, path.count);
	uint32_t node = shared ? planter->nodes.items[shared - 1] : 0;
	for (size_t depth = shared; depth < path.count; depth++) {
		uint32_t frame_id =
		    path.ids[planter->groups->plan->caller_first ? depth : path.count - 1 - depth];
		if (depth >= known || planter->frames.items[depth] != frame_id) {
			known = 0;
			planter->frames.items[depth] = frame_id;
			planter->nodes.items[depth] = child_of(planter, node, frame_id);
		}
		node = planter->nodes.items[depth];
	}
	const struct counts *before = planter->groups->before + (group - planter->groups->items.items);
	planter->flame->nodes.items[node].self += before[1].period - before[0].period;
}

/* The browser may only have hidden the rows of a zoom, whose keys then decide. */
static bool is_shown(const struct report *report, const struct stack_group *group,
                     const bool *hidden_frames)
{
	const struct stack_groups *groups = &report->stack_groups;
	if (group->own_class == NO_ID)
		return false;
	uint32_t frame_id = groups->frame_classes.examples.items[group->own_class];
	return !(hidden_frames && frame_id != NO_ID && hidden_frames[frame_id]) &&
	       selection_shows_key(report->options.selection, &report->profile,
	                           groups->bucket_classes.examples.items[group->bucket_class]);
}

struct ranking {
	const struct flame *flame;
	const struct logical_frames *logical_frames;
};

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct ranking *ranking = context;
	const struct flame_node *a = &ranking->flame->nodes.items[*(const uint32_t *)left];
	const struct flame_node *b = &ranking->flame->nodes.items[*(const uint32_t *)right];
	return COMPARE(b->total, a->total)
	           ?: COMPARE(a->depth, b->depth)
	           ?: logical_frames_compare(ranking->logical_frames, a->frame_id, b->frame_id, false,
	                                     false);
}

static void link_children(struct flame *flame, const struct report *report)
{
	struct flame_node *nodes = flame->nodes.items;
	for (uint32_t id = flame->nodes.count; id--;) {
		nodes[id].total += nodes[id].self;
		if (id) {
			nodes[nodes[id].parent].total += nodes[id].total;
			nodes[nodes[id].parent].children.count++;
		}
	}
	vec_resize(&flame->order, flame->nodes.count);
	for (uint32_t id = 0, used = 0; id < flame->nodes.count; id++) {
		uint32_t count = nodes[id].children.count;
		nodes[id].children = (struct id_range){used, 0};
		used += count;
		if (id) {
			struct id_range *siblings = &nodes[nodes[id].parent].children;
			flame->order.items[siblings->first + siblings->count++] = id;
		}
	}
	struct ranking ranking = {flame, &report->logical_frames};
	vec_each (node, &flame->nodes)
		if (node->children.count > 1)
			qsort_r(flame->order.items + node->children.first, node->children.count,
			        sizeof(uint32_t), compare_nodes, &ranking);
}

void flame_build(struct flame *flame, const struct report *report, const struct report_table *table)
{
	*flame = (struct flame){.whole = table->totals[SUM_PERIOD]};
	vec_push(&flame->nodes, (struct flame_node){.parent = NO_ID, .frame_id = NO_ID});
	const struct stack_groups *groups = &report->stack_groups;
	struct planter planter = {flame, groups, .functions = prefix_tree_new()};
	AUTO_FREE bool *hidden_frames = report_hidden_frames(report);
	uint32_t shared = 0;
	vec_each (group, &groups->items) {
		if (vec_last(&groups->items) - group >= PREFETCH_DISTANCE)
			__builtin_prefetch(group[PREFETCH_DISTANCE].path.ids + group[PREFETCH_DISTANCE].shared);
		shared = groups->plan->caller_first ? MIN(shared, group->shared) : 0;
		if (group->event == table->events.items[0] && is_shown(report, group, hidden_frames)) {
			add_stack(&planter, group, shared);
			shared = group->path.count;
		}
	}
	link_children(flame, report);
	prefix_tree_free(&planter.functions);
	vec_free(&planter.frames);
	vec_free(&planter.nodes);
}

void flame_free(struct flame *flame)
{
	vec_free(&flame->nodes);
	vec_free(&flame->order);
}

uint64_t flame_search(const struct flame *flame, const struct report *report, const char *text,
                      bool *is_found, u32_vec *found)
{
	AUTO_FREE bool *is_covered = NEW_ARRAY(bool, flame->nodes.count);
	AUTO_FREE bool *is_judged = NEW_ARRAY(bool, report->logical_frames.count);
	AUTO_FREE bool *matches = NEW_ARRAY(bool, report->logical_frames.count);
	uint64_t period = 0;
	for (uint32_t id = 1; id < flame->nodes.count; id++) {
		const struct flame_node *node = &flame->nodes.items[id];
		if (!is_judged[node->frame_id]) {
			const char *name = frame_function_name(&report->logical_frames, node->frame_id);
			is_judged[node->frame_id] = true;
			matches[node->frame_id] =
			    *text && name &&
			    (strstr(name, text) || strstr(key_shown_name(&report->keys, name), text));
		}
		is_found[id] = matches[node->frame_id];
		is_covered[id] = is_found[id] || is_covered[node->parent];
		period += is_found[id] && !is_covered[node->parent] ? node->total : 0;
		if (is_found[id])
			vec_push(found, id);
	}
	vec_sort_with(found, compare_nodes, (&(struct ranking){flame, &report->logical_frames}));
	return period;
}
