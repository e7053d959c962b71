/* What a page gives up to stay small: detail of time, the callers of rare stacks, cold code. */
#include "commands/html/model.h"

enum {
	PREFETCH_DISTANCE = 16,
	USEFUL_SLICES = 50,
	LEAST_SLICES = 4,
	NARROW_PATHS = 500,      /* side by side in a flame graph */
	OWN_SAMPLES_WEIGHT = 10, /* in the ranking, against samples in callees */
};

static void halve_time(struct html_page *page)
{
	page->time.slice *= 2;
	page->time.count = (page->time.count + 1) / 2;
	vec_each (row, &page->rows)
		row->slice /= 2;
	page->has_coarser_time = true;
}

/*
 * For each node, whether its path of functions has fewer samples. Call sites and builds are not
 * told apart, so that a box of a flame graph is kept or lost whole, and on both sides of a
 * comparison.
 */
static bool *find_rare_nodes(const struct html_page *page, uint64_t least)
{
	uint32_t count = page->stacks.nodes.count;
	AUTO_FREE uint32_t *match_of = NEW_ARRAY(uint32_t, page->frames.count);
	for (uint32_t frame = 0; frame < page->frames.count; frame++)
		match_of[frame] = page->functions.items[html_frame_at(page, frame).function].match;
	AUTO(prefix_tree_free) struct prefix_tree paths = prefix_tree_new();
	prefix_tree_expect(&paths, count, MIN(count, page->rows.count));
	AUTO_FREE uint32_t *path_of = xcalloc_filled_soon(count, sizeof *path_of);
	for (uint32_t id = 1; id < count; id++) {
		struct prefix_node soon = html_node_at(page, MIN(id + PREFETCH_DISTANCE, count - 1));
		if (soon.parent < id)
			prefix_tree_prefetch(&paths, path_of[soon.parent], match_of[soon.key]);
		struct prefix_node node = html_node_at(page, id);
		path_of[id] = prefix_tree_child(&paths, path_of[node.parent], match_of[node.key]);
	}
	prefix_tree_seal(&paths);
	AUTO_FREE uint64_t *samples = xcalloc_filled_soon(paths.nodes.count, sizeof *samples);
	vec_each (row, &page->rows)
		samples[path_of[row->node]] += row->counts.samples;
	for (uint32_t path = paths.nodes.count - 1; path; path--)
		samples[paths.nodes.items[path].parent] += samples[path];
	bool *is_rare = NEW_ARRAY(bool, count);
	for (uint32_t id = 1; id < count; id++)
		is_rare[id] = samples[path_of[id]] < least;
	return is_rare;
}

static uint32_t left_out_frame(struct html_page *page)
{
	if (page->left_out_frame == NO_ID) {
		uint32_t id = html_add_function(
		    page, (struct html_function){.name = "[rare callers]",
		                                 .kind = HTML_LEFT_OUT,
		                                 .binary = interner_add_string(&page->binaries, ""),
		                                 .problem = NO_ID});
		page->left_out_frame = html_add_frame(page, (struct html_frame){id, NO_ID, NO_ID});
	}
	return page->left_out_frame;
}

static uint64_t next_rarity(const struct html_page *page)
{
	return page->rare_below ? 4 * page->rare_below : 2;
}

static void fold_rare_stacks(struct html_page *page)
{
	page->rare_below = next_rarity(page);
	prefix_tree_seal(&page->stacks);
	AUTO_FREE bool *is_rare = find_rare_nodes(page, page->rare_below);
	AUTO(prefix_tree_free) struct prefix_tree old = page->stacks;
	struct prefix_tree *stacks = &page->stacks;
	*stacks = prefix_tree_new();
	prefix_tree_expect(stacks, old.nodes.count, MIN(old.nodes.count, page->rows.count));
	/* The new id of each node, or of its nearest ancestor that is kept. */
	AUTO_FREE uint32_t *kept = xcalloc_filled_soon(old.nodes.count, sizeof *kept);
	for (uint32_t id = 1; id < old.nodes.count; id++) {
		struct prefix_node node = old.nodes.items[id];
		kept[id] = is_rare[id] ? kept[node.parent]
		                       : prefix_tree_child(stacks, kept[node.parent], node.key);
	}
	/* By kept node, its child for the callers that are left out; 0 until that is needed. */
	AUTO_FREE uint32_t *left_out = NEW_ARRAY(uint32_t, stacks->nodes.count);
	vec_each (row, &page->rows) {
		struct prefix_node soon =
		    old.nodes.items[row[MIN(PREFETCH_DISTANCE, vec_last(&page->rows) - row)].node];
		uint32_t above = kept[soon.parent];
		prefix_tree_prefetch(stacks, is_rare[soon.parent] ? left_out[above] : above, soon.key);
		struct prefix_node node = old.nodes.items[row->node];
		uint32_t caller = kept[node.parent];
		if (is_rare[node.parent]) {
			if (!left_out[caller])
				left_out[caller] = prefix_tree_child(stacks, caller, left_out_frame(page));
			caller = left_out[caller];
		}
		row->node =
		    is_rare[row->node] ? prefix_tree_child(stacks, caller, node.key) : kept[row->node];
	}
}

/* What is least missed goes first: fine steps of time, boxes too narrow to see, time, the rest. */
bool html_shrink(struct html_page *page)
{
	uint64_t samples = 0;
	vec_each (event, &page->events)
		samples += event->totals.shown.samples;
	bool has_fine_time =
	    page->time.count >= 2 * USEFUL_SLICES && page->rows.count > page->stacks.nodes.count;
	bool has_narrow_paths = next_rarity(page) <= MAX(samples / NARROW_PATHS, 2);
	if (has_fine_time || (!has_narrow_paths && page->time.count >= 2 * LEAST_SLICES))
		halve_time(page);
	else if (page->rare_below <= MIN(samples, UINT64_MAX / 4))
		fold_rare_stacks(page);
	else
		return false;
	html_merge_rows(page);
	return true;
}

double html_left_out_share(const struct html_page *page)
{
	double lost = 0, all = 0;
	vec_each (row, &page->rows) {
		uint32_t caller = html_node_at(page, row->node).parent;
		all += (double)row->counts.samples;
		if (caller && html_node_at(page, caller).key == page->left_out_frame)
			lost += (double)row->counts.samples;
	}
	return 100 * lost / all;
}

struct worth {
	double share, score; /* the greatest over the events */
	double own, total;   /* of one event */
};

/* For each node, its function unless a caller is in the same one; then NO_ID. */
static uint32_t *outermost_functions(const struct html_page *page, const uint32_t *function_of)
{
	uint32_t *outermost = NEW_ARRAY(uint32_t, page->stacks.nodes.count);
	for (uint32_t node = 1; node < page->stacks.nodes.count; node++) {
		uint32_t above = html_node_at(page, node).parent;
		while (above && function_of[above] != function_of[node])
			above = html_node_at(page, above).parent;
		outermost[node] = above ? NO_ID : function_of[node];
	}
	return outermost;
}

static struct worth *weigh_functions(const struct html_page *page)
{
	uint32_t count = page->stacks.nodes.count;
	struct worth *worths = NEW_ARRAY(struct worth, page->functions.count);
	AUTO_FREE uint32_t *function_of = NEW_ARRAY(uint32_t, count);
	for (uint32_t node = 1; node < count; node++)
		function_of[node] = html_node_function(page, node)->whole;
	AUTO_FREE uint32_t *outermost = outermost_functions(page, function_of);
	for (uint32_t event = 0; event < page->events.count; event++) {
		if (page->events.items[event].run != NO_ID)
			break;
		AUTO_FREE double *totals = NEW_ARRAY(double, count);
		vec_each (row, &page->rows) {
			double period = row->event == event ? (double)row->counts.period : 0;
			totals[row->node] += period;
			worths[function_of[row->node]].own += period;
		}
		for (uint32_t node = count - 1; node; node--) {
			totals[html_node_at(page, node).parent] += totals[node];
			if (outermost[node] != NO_ID)
				worths[outermost[node]].total += totals[node];
		}
		for (struct worth *worth = worths; worth < worths + page->functions.count; worth++) {
			double all = MAX(totals[0], 1);
			double score = (OWN_SAMPLES_WEIGHT * worth->own + worth->total) / all;
			*worth = (struct worth){.share = MAX(worth->share, 100 * worth->total / all),
			                        .score = MAX(worth->score, score)};
		}
	}
	return worths;
}

static int compare_worths(const void *left, const void *right, void *context)
{
	const struct worth *worths = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return COMPARE(worths[b].score, worths[a].score) ?: COMPARE(a, b);
}

size_t html_rank_functions(const struct html_page *page, double least_percent, u32_vec *ranked)
{
	AUTO_FREE struct worth *worths = weigh_functions(page);
	size_t others = 0;
	for (uint32_t id = 0; id < page->functions.count; id++) {
		const struct html_function *function = &page->functions.items[id];
		if (!function->symbol || function->whole != id)
			continue;
		if (worths[id].share >= least_percent)
			vec_push(ranked, id);
		else
			others++;
	}
	vec_sort_with(ranked, compare_worths, worths);
	return others;
}
