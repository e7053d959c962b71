#include "query/call_tree.h"

#include "base/sort.h"

#include <inttypes.h>
#include <math.h>

/* What is left of one bundle's path. */
struct strand {
	const uint32_t *at, *end;
	struct counts counts;
};

struct planter {
	struct call_tree *tree;
	const struct key_context *context;
	const uint32_t *node_of_place;
	enum node_kind kind;
	VEC(struct strand) strands, spare;
	VEC(struct sort_pair) order;
	VEC(struct id_range) strands_of_node;
};

void call_frame_label(const struct key_context *context, enum node_kind kind, uint32_t place,
                      struct strbuf *text)
{
	const struct places *places = context->places;
	const struct location *location = place_location(places, place);
	const char *name = place_function_name(places, place);
	if (!name) {
		strbuf_printf(text, "%#" PRIx64, location->offset);
		return;
	}
	strbuf_puts(text, name);
	if (kind != NODE_FUNCTION) {
		strbuf_putc(text, ' ');
		bool known = place_add_line(places, place, context->options.full_source_path, text);
		if (!known && kind == NODE_ADDRESS)
			strbuf_printf(text, "+%" PRIu64, location->address - location->symbol->start);
		else if (!known)
			strbuf_puts(text, "??:0");
	}
	if (place_detail(places, place).inlined)
		strbuf_puts(text, " (inlined)");
}

static void collect_strands(struct planter *planter, const struct row_set *set, uint32_t row,
                            uint32_t event)
{
	const struct bundles *bundles = set->bundles;
	uint32_t own_class = set->rows.items[row].place_class;
	for (uint32_t i = set->first_bundle.items[row]; i < set->first_bundle.items[row + 1]; i++) {
		uint32_t id = set->bundle_ids.items[i];
		const struct bundle *bundle = &bundles->items.items[id];
		if (bundle->event != event || !bundle->path.count)
			continue;
		const uint64_t *sums = bundle_sums(bundles, id);
		struct strand strand = {bundle->path.places,
		                        bundle->path.places + bundle->path.count,
		                        {sums[SUM_SAMPLES], sums[SUM_PERIOD]}};
		if (bundle_own_class(bundles, bundle) != own_class)
			while (bundles->class_of_place[*strand.at] != own_class)
				strand.at++;
		vec_push(&planter->strands, strand);
	}
}

/* How many frames all the strands begin with. */
static size_t shared_length(const struct planter *planter, const struct strand *strands,
                            size_t count)
{
	const uint32_t *nodes = planter->node_of_place, *first = strands->at;
	size_t length = strands->end - first;
	for (size_t i = 1; i < count && length > 1; i++) {
		const uint32_t *other = strands[i].at;
		size_t limit = MIN(length, (size_t)(strands[i].end - other));
		for (length = 1; length < limit && nodes[other[length]] == nodes[first[length]];)
			length++;
	}
	return length;
}

static void add_branch_stats(struct planter *planter, const struct strand *strands, size_t count,
                             size_t length)
{
	const struct places *places = planter->context->places;
	for (size_t frame = 0; frame < length; frame++) {
		struct branch_stats *stats = vec_add(&planter->tree->stats);
		for (size_t i = 0; i < count; i++) {
			uint32_t place = strands[i].at[frame], location = place_location_id(places, place);
			/* Of the frames of one address, the innermost has the branch. */
			if (place == location_frames(places, location).first)
				branch_stats_add_frame(stats, places->profile->locations.items[location].flags,
				                       &places->profile->branch_details[location],
				                       strands[i].counts.samples);
		}
	}
}

static void add_node(struct planter *planter, uint32_t parent, struct id_range range,
                     struct counts total)
{
	struct strand *strands = planter->strands.items + range.first;
	size_t length = shared_length(planter, strands, range.count), kept = 0;
	struct call_node node = {.frames = {strands->at, length},
	                         .total = total,
	                         .parent = parent,
	                         .first_stats = planter->tree->stats.count};
	if (planter->context->profile->branch_details)
		add_branch_stats(planter, strands, range.count, length);
	for (size_t i = 0; i < range.count; i++) {
		strands[i].at += length;
		if (strands[i].at == strands[i].end)
			counts_add(&node.own, strands[i].counts);
		else
			strands[kept++] = strands[i];
	}
	vec_push(&planter->tree->nodes, node);
	vec_push(&planter->strands_of_node, (struct id_range){range.first, kept});
}

static void sort_by_next_frame(struct planter *planter, struct id_range range)
{
	struct strand *strands = planter->strands.items + range.first;
	vec_reserve(&planter->order, range.count);
	vec_reserve(&planter->spare, range.count);
	for (size_t i = 0; i < range.count; i++)
		planter->order.items[i] = (struct sort_pair){planter->node_of_place[*strands[i].at], i};
	sort_pairs(planter->order.items, range.count);
	for (size_t i = 0; i < range.count; i++)
		planter->spare.items[i] = strands[planter->order.items[i].value];
	memcpy(strands, planter->spare.items, range.count * sizeof *strands);
}

struct branch_off {
	struct id_range strands;
	struct counts total;
};

static int compare_branch_offs(const void *left, const void *right, void *context)
{
	const struct planter *planter = context;
	const struct branch_off *a = left, *b = right;
	if (a->total.period != b->total.period)
		return COMPARE(b->total.period, a->total.period);
	return places_compare(planter->context->places, *planter->strands.items[a->strands.first].at,
	                      *planter->strands.items[b->strands.first].at,
	                      planter->kind != NODE_FUNCTION, planter->kind == NODE_ADDRESS);
}

static void add_children(struct planter *planter, uint32_t parent)
{
	struct id_range range = planter->strands_of_node.items[parent];
	if (!range.count)
		return;
	const struct call_node *node = &planter->tree->nodes.items[parent];
	uint64_t least = ceil((node->total.period - node->own.period) * planter->tree->threshold.share);
	least = MAX(least, planter->tree->threshold.period);
	sort_by_next_frame(planter, range);
	AUTO_VEC VEC(struct branch_off) offs = {0};
	for (uint32_t i = 0; i < range.count;) {
		struct branch_off off = {.strands.first = range.first + i};
		for (uint64_t key = planter->order.items[i].key;
		     i < range.count && planter->order.items[i].key == key; i++) {
			counts_add(&off.total, planter->strands.items[range.first + i].counts);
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
	struct planter planter = {.tree = tree,
	                          .context = context,
	                          .node_of_place = set->bundles->node_of_place,
	                          .kind = set->bundles->plan->node_kind};
	collect_strands(&planter, set, row, event);
	struct call_node root = {.parent = NO_ID};
	vec_each (strand, &planter.strands)
		counts_add(&root.total, strand->counts);
	vec_push(&tree->nodes, root);
	vec_push(&planter.strands_of_node, (struct id_range){0, planter.strands.count});
	for (uint32_t node = 0; node < tree->nodes.count; node++)
		add_children(&planter, node);
	vec_free(&planter.strands);
	vec_free(&planter.spare);
	vec_free(&planter.order);
	vec_free(&planter.strands_of_node);
}

void call_tree_free(struct call_tree *tree)
{
	vec_free(&tree->nodes);
	vec_free(&tree->stats);
}
