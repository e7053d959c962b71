#include "query/rows/call_tree.h"

#include "base/sort.h"

#include <inttypes.h>
#include <math.h>

enum {
	PREFETCH_DISTANCE = 8
};

/*
 * Neighbouring stack groups whose paths are the same up to `depth` and at it. Most strands are one
 * stack group, which need not be fetched again, since the strand has all that matters of it.
 */
struct strand {
	uint32_t first, end, depth;
	uint32_t node;          /* of the frame at `depth` */
	struct path first_path; /* whole */
	struct counts total;
};

typedef VEC(struct strand) strand_vec;

struct planter {
	struct call_tree *tree;
	const struct key_context *context;
	const struct stack_groups *stack_groups;
	/* Of the nodes of one level of the tree, and of the next. Each starts a child of its node. */
	strand_vec strands, next_strands;
	VEC(struct id_range) strands_of_node;
	VEC(struct sort_pair) order;
	strand_vec sorted;
};

void call_frame_label(const struct key_context *context, enum node_kind kind, uint32_t frame_id,
                      struct strbuf *text)
{
	const struct logical_frames *logical_frames = context->logical_frames;
	const struct location *location = frame_location(logical_frames, frame_id);
	const char *name = key_shown_name(context, frame_function_name(logical_frames, frame_id));
	if (!name) {
		strbuf_printf(text, "%#" PRIx64, location->offset);
		return;
	}
	strbuf_puts(text, name);
	if (kind != NODE_FUNCTION) {
		strbuf_putc(text, ' ');
		bool known =
		    frame_add_line(logical_frames, frame_id, context->options.full_source_path, text);
		if (!known && kind == NODE_ADDRESS)
			strbuf_printf(text, "+%" PRIu64, location->address - location->symbol->start);
		else if (!known)
			strbuf_puts(text, "??:0");
	}
	if (logical_frame(logical_frames, frame_id).inlined)
		strbuf_puts(text, " (inlined)");
}

static struct path path_of(const struct planter *planter, uint32_t stack_group)
{
	return planter->stack_groups->items.items[stack_group].path;
}

static const uint32_t *frames_of(const struct strand *strand)
{
	return strand->first_path.ids + strand->depth;
}

static struct counts weigh(const struct planter *planter, uint32_t first, uint32_t end)
{
	const struct counts *before = planter->stack_groups->before;
	return (struct counts){before[end].samples - before[first].samples,
	                       before[end].period - before[first].period};
}

static void push_strand(struct planter *planter, struct strand strand)
{
	strand.node = planter->stack_groups->node_of_frame[*frames_of(&strand)];
	vec_push(&planter->next_strands, strand);
}

static void add_strand(struct planter *planter, uint32_t first, uint32_t end, uint32_t depth)
{
	push_strand(planter, (struct strand){first, end, depth, .first_path = path_of(planter, first),
	                                     .total = weigh(planter, first, end)});
}

/* Cuts stack groups that are the same before `depth` into strands, and weighs those that end there.
 */
static struct counts add_strands(struct planter *planter, uint32_t first, uint32_t end,
                                 uint32_t depth)
{
	struct counts ended = {0};
	while (first < end) {
		struct path path = path_of(planter, first);
		uint32_t alike = first + 1, unlike = end;
		for (uint32_t probe = end - 1; alike < unlike; probe = alike + (unlike - alike) / 2) {
			struct path other = path_of(planter, probe);
			if (other.count == depth || (path.count > depth && other.ids[depth] == path.ids[depth]))
				alike = probe + 1;
			else
				unlike = probe;
		}
		if (path.count == depth)
			counts_add(&ended, weigh(planter, first, alike));
		else
			add_strand(planter, first, alike, depth);
		first = alike;
	}
	return ended;
}

/* The row's own stack groups count from the start of their paths, so they are cut out of passages.
 */
static void collect_strands(struct planter *planter, const struct row_set *set,
                            const struct row *row, uint32_t event)
{
	const struct stack_group *stack_groups = planter->stack_groups->items.items;
	for (uint32_t own = row->first_own; own != NO_ID; own = set->next_own[own]) {
		uint32_t first = own;
		while (set->next_own[own] == own + 1 && stack_groups[own + 1].shared)
			own++;
		if (stack_groups[own].event == event)
			add_strands(planter, first, own + 1, 0);
	}
	uint32_t own = row->first_own;
	for (uint32_t id = row->first_passage; id != NO_ID; id = set->passages.items[id].next) {
		struct passage passage = set->passages.items[id];
		for (uint32_t first = passage.first;
		     stack_groups[passage.first].event == event && first < passage.end;) {
			while (own < first)
				own = set->next_own[own];
			uint32_t end = MIN(own, passage.end);
			if (first < end)
				add_strand(planter, first, end, passage.depth);
			first = end + 1;
		}
	}
}

/* How many frames all the strands begin with. Within a strand, its first and last paths tell. */
static size_t shared_length(const struct planter *planter, const struct strand *strands,
                            size_t count)
{
	const uint32_t *nodes = planter->stack_groups->node_of_frame, *model = frames_of(strands);
	size_t length = SIZE_MAX;
	for (size_t i = 0; i < count && length > 1; i++) {
		const struct strand *strand = &strands[i];
		size_t limit = strand->end - strand->first == 1
		                   ? strand->first_path.count
		                   : paths_shared(strand->first_path, path_of(planter, strand->end - 1),
		                                  strand->depth);
		const uint32_t *frames = frames_of(strand);
		limit = MIN(limit - strand->depth, length);
		for (length = i ? 1 : limit;
		     length < limit &&
		     (frames[length] == model[length] || nodes[frames[length]] == nodes[model[length]]);)
			length++;
	}
	return length;
}

static void add_branch_stats(struct planter *planter, struct branch_stats *stats, uint32_t frame_id,
                             uint64_t samples)
{
	const struct logical_frames *logical_frames = planter->context->logical_frames;
	uint32_t location = frame_location_id(logical_frames, frame_id);
	/* Of the frames of one address, the innermost has the branch. */
	if (frame_id == location_frames(logical_frames, location).first)
		branch_stats_add_frame(stats, logical_frames->profile->locations.items[location].flags,
		                       &logical_frames->profile->branch_details[location], samples);
}

/* The frames that strands go on with may differ and still be one node. */
static bool continue_alike(const struct planter *planter, size_t first)
{
	const struct strand *strands = planter->next_strands.items;
	for (size_t i = first + 1; i < planter->next_strands.count; i++)
		if (strands[i].node != strands[first].node)
			return false;
	return first < planter->next_strands.count;
}

/* Takes the frames that the strands share into the node, and leaves what follows in next_strands.
 */
static void advance(struct planter *planter, struct call_node *node, const struct strand *strands,
                    size_t count)
{
	size_t length = shared_length(planter, strands, count);
	for (size_t frame = 0; planter->context->profile->branch_details && frame < length; frame++) {
		struct branch_stats *stats = vec_add(&planter->tree->stats);
		for (size_t i = 0; i < count; i++)
			add_branch_stats(planter, stats, frames_of(&strands[i])[frame],
			                 strands[i].total.samples);
	}
	/* The strands agree on the node's earlier frames too, so any of them has them all. */
	node->frames.ids = frames_of(strands) - node->frames.count;
	node->frames.count += length;
	for (size_t i = 0; i < count; i++) {
		__builtin_prefetch(frames_of(&strands[MIN(i + PREFETCH_DISTANCE, count - 1)]) + length);
		struct strand strand = strands[i];
		strand.depth += length;
		if (strand.end - strand.first > 1)
			counts_add(&node->own, add_strands(planter, strand.first, strand.end, strand.depth));
		else if (strand.depth == strand.first_path.count)
			counts_add(&node->own, strand.total);
		else
			push_strand(planter, strand);
	}
}

static void add_node(struct planter *planter, uint32_t parent, struct id_range range,
                     struct counts total)
{
	struct call_node node = {
	    .total = total, .parent = parent, .first_stats = planter->tree->stats.count};
	size_t first = planter->next_strands.count;
	advance(planter, &node, planter->sorted.items + range.first, range.count);
	while (!node.own.samples && continue_alike(planter, first)) {
		size_t count = planter->next_strands.count - first;
		AUTO_FREE struct strand *strands = NEW_ARRAY(struct strand, count);
		memcpy(strands, planter->next_strands.items + first, count * sizeof *strands);
		planter->next_strands.count = first;
		advance(planter, &node, strands, count);
	}
	vec_push(&planter->tree->nodes, node);
	vec_push(&planter->strands_of_node,
	         (struct id_range){first, planter->next_strands.count - first});
}

static void sort_by_node(struct planter *planter, struct id_range range)
{
	const struct strand *strands = planter->strands.items + range.first;
	vec_reserve(&planter->order, range.count);
	vec_reserve(&planter->sorted, range.count);
	for (size_t i = 0; i < range.count; i++)
		planter->order.items[i] = (struct sort_pair){strands[i].node, i};
	sort_pairs(planter->order.items, range.count);
	for (size_t i = 0; i < range.count; i++)
		planter->sorted.items[i] = strands[planter->order.items[i].value];
}

struct branch_off {
	struct id_range strands; /* in `sorted` */
	struct counts total;
};

static int compare_branch_offs(const void *left, const void *right, void *context)
{
	const struct planter *planter = context;
	const struct branch_off *a = left, *b = right;
	if (a->total.period != b->total.period)
		return COMPARE(b->total.period, a->total.period);
	enum node_kind kind = planter->stack_groups->plan->node_kind;
	return logical_frames_compare(planter->context->logical_frames,
	                              *frames_of(&planter->sorted.items[a->strands.first]),
	                              *frames_of(&planter->sorted.items[b->strands.first]),
	                              kind != NODE_FUNCTION, kind == NODE_ADDRESS);
}

static void add_children(struct planter *planter, uint32_t parent)
{
	struct id_range range = planter->strands_of_node.items[parent];
	if (!range.count)
		return;
	const struct call_node *node = &planter->tree->nodes.items[parent];
	uint64_t least =
	    ceil((node->total.period - node->own.period) * MIN(planter->tree->threshold.share, 2));
	least = MAX(least, planter->tree->threshold.period);
	sort_by_node(planter, range);
	AUTO_VEC VEC(struct branch_off) offs = {0};
	for (uint32_t i = 0; i < range.count;) {
		struct branch_off off = {.strands.first = i};
		for (uint64_t key = planter->order.items[i].key;
		     i < range.count && planter->order.items[i].key == key; i++) {
			counts_add(&off.total, planter->sorted.items[i].total);
			off.strands.count++;
		}
		if (off.total.period >= least)
			vec_push(&offs, off);
	}
	vec_sort_with(&offs, compare_branch_offs, planter);
	planter->tree->nodes.items[parent].children =
	    (struct id_range){planter->tree->nodes.count, offs.count};
	vec_each (off, &offs)
		add_node(planter, parent, off->strands, off->total);
}

void call_tree_build(struct call_tree *tree, const struct row_set *set,
                     const struct key_context *context, uint32_t row, uint32_t event,
                     struct call_threshold threshold)
{
	*tree = (struct call_tree){.threshold = threshold};
	struct planter planter = {.tree = tree, .context = context, .stack_groups = set->stack_groups};
	collect_strands(&planter, set, &set->rows.items[row], event);
	struct call_node root = {.parent = NO_ID};
	vec_each (strand, &planter.next_strands)
		counts_add(&root.total, strand->total);
	vec_push(&tree->nodes, root);
	vec_push(&planter.strands_of_node, (struct id_range){0, planter.next_strands.count});
	for (uint32_t node = 0; node < tree->nodes.count;) {
		strand_vec spent = planter.strands;
		planter.strands = planter.next_strands;
		planter.next_strands = spent;
		planter.next_strands.count = 0;
		for (size_t level_end = tree->nodes.count; node < level_end; node++)
			add_children(&planter, node);
	}
	vec_free(&planter.strands);
	vec_free(&planter.next_strands);
	vec_free(&planter.sorted);
	vec_free(&planter.order);
	vec_free(&planter.strands_of_node);
}

void call_tree_free(struct call_tree *tree)
{
	vec_free(&tree->nodes);
	vec_free(&tree->stats);
}
