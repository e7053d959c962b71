/* What a page gives up to stay small: detail of time, the callers of rare stacks, cold code. */
#include "commands/html/model.h"

enum {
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
 * For each node, the samples of its path of functions. Call sites and builds are not told apart,
 * so that a box of a flame graph is kept or lost whole, and on both sides of a comparison.
 */
static uint64_t *samples_by_path(const struct html_page *page)
{
	uint32_t count = page->nodes.count;
	AUTO(key_table_free) struct key_table paths = KEY_TABLE(1, 1);
	AUTO_FREE uint32_t *path_of = NEW_ARRAY(uint32_t, count);
	html_add_node(&paths, NO_ID, NO_ID);
	for (uint32_t node = 1; node < count; node++)
		path_of[node] = html_add_node(&paths, path_of[html_node_at(&page->nodes, node).parent],
		                              html_node_function(page, node)->match);
	vec_each (row, &page->rows)
		*key_table_values(&paths, path_of[row->node]) += row->counts.samples;
	for (uint32_t path = paths.count - 1; path; path--)
		*key_table_values(&paths, html_node_at(&paths, path).parent) +=
		    *key_table_values(&paths, path);
	uint64_t *samples = NEW_ARRAY(uint64_t, count);
	for (uint32_t node = 0; node < count; node++)
		samples[node] = *key_table_values(&paths, path_of[node]);
	return samples;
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
	AUTO_FREE uint64_t *samples = samples_by_path(page);
	uint64_t least = page->rare_below = next_rarity(page);
	AUTO(key_table_free) struct key_table old = page->nodes;
	page->nodes = KEY_TABLE(1, 0);
	html_add_node(&page->nodes, NO_ID, NO_ID);
	/* The new id of each node, or of its nearest ancestor that is kept. */
	AUTO_FREE uint32_t *kept = NEW_ARRAY(uint32_t, old.count);
	for (uint32_t id = 1; id < old.count; id++) {
		struct html_node node = html_node_at(&old, id);
		kept[id] = samples[id] < least ? kept[node.parent]
		                               : html_add_node(&page->nodes, kept[node.parent], node.frame);
	}
	vec_each (row, &page->rows) {
		struct html_node node = html_node_at(&old, row->node);
		uint32_t caller = kept[node.parent];
		if (node.parent && samples[node.parent] < least)
			caller = html_add_node(&page->nodes, caller, left_out_frame(page));
		row->node = html_add_node(&page->nodes, caller, node.frame);
	}
}

/* What is least missed goes first: fine steps of time, boxes too narrow to see, time, the rest. */
bool html_shrink(struct html_page *page)
{
	uint64_t samples = 0;
	vec_each (event, &page->events)
		samples += event->totals.shown.samples;
	bool has_fine_time =
	    page->time.count >= 2 * USEFUL_SLICES && page->rows.count > page->nodes.count;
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
		uint32_t caller = html_node_at(&page->nodes, row->node).parent;
		all += (double)row->counts.samples;
		if (caller && html_node_at(&page->nodes, caller).frame == page->left_out_frame)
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
	uint32_t *outermost = NEW_ARRAY(uint32_t, page->nodes.count);
	for (uint32_t node = 1; node < page->nodes.count; node++) {
		uint32_t above = html_node_at(&page->nodes, node).parent;
		while (above && function_of[above] != function_of[node])
			above = html_node_at(&page->nodes, above).parent;
		outermost[node] = above ? NO_ID : function_of[node];
	}
	return outermost;
}

static struct worth *weigh_functions(const struct html_page *page)
{
	uint32_t count = page->nodes.count;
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
			totals[html_node_at(&page->nodes, node).parent] += totals[node];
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
