/* Compares a page's recording with its baseline, by the matcher and the margin of diff. */
#include "base/text.h"
#include "commands/html/model.h"

/* Returns what the matcher made of each function of the page. */
static const struct matched_function **match_functions(const struct html_page *page,
                                                       struct matcher *matcher)
{
	size_t count = page->functions.count, shown = page->runs.items[0].first_function;
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, count);
	vec_each (row, &page->rows)
		samples[html_node_function(page, row->node) - page->functions.items] += row->counts.samples;
	vec_each (run, &page->runs) {
		matcher_add_recording(matcher, run->session, run->side);
		size_t end = run == vec_last(&page->runs) ? count : run[1].first_function;
		for (size_t id = run->first_function; id < end; id++)
			matcher_add_function(matcher, page->functions.items[id].source, samples[id]);
	}
	matcher_add_recording(matcher, page->session, 1);
	for (size_t id = 0; id < shown; id++)
		matcher_add_function(matcher, page->functions.items[id].source, samples[id]);
	matcher_settle(matcher, page->session->runtime);
	const struct matched_function **matched = NEW_ARRAY(const struct matched_function *, count);
	for (size_t id = 0; id < count; id++)
		matched[id] = &matcher->functions.items[(id + count - shown) % count];
	return matched;
}

/* Adds the function that stands for the code of a binary that cannot be matched. */
static uint32_t add_stand_in(struct html_page *page, uint32_t binary)
{
	const char *name = interner_string(&page->binaries, binary);
	AUTO_FREE char *bracketed = xasprintf(*name == '[' ? "%s" : "[%s]", name);
	const char *problem = "this stands for the functions that have no names to match them by";
	return html_add_function(
	    page, (struct html_function){.name = bracketed,
	                                 .kind = HTML_UNKNOWN,
	                                 .binary = binary,
	                                 .problem = interner_add_string(&page->problems, problem)});
}

/* Of the functions that match, the one of the lowest rank stands for all. */
enum rank {
	RANK_UNKNOWN,
	RANK_FUNCTION,
	RANK_COLD,
	RANK_INLINED,
	RANK_COUNT,
};

static enum rank rank_of(const struct html_function *function, const struct matched_function *code)
{
	return function->kind == HTML_UNKNOWN ? RANK_UNKNOWN
	       : code->is_inlined             ? RANK_INLINED
	       : code->is_cold                ? RANK_COLD
	                                      : RANK_FUNCTION;
}

/*
 * A function that moved to another binary is still one, or all its callees would seem to be new.
 * So the binary counts only for unnamed code, and for a name that one recording has in several.
 */
static void group_functions(struct html_page *page, const struct matcher *matcher,
                            const struct matched_function **matched)
{
	size_t count = page->functions.count;
	AUTO_FREE bool *needs_binary = NEW_ARRAY(bool, matcher->names.entries.count);
	AUTO(key_table_free) struct key_table binaries = KEY_TABLE(2, 1), groups = KEY_TABLE(2, 1);
	vec_each (code, &matcher->functions) {
		uint64_t *first = key_table_at(&binaries, (uint64_t[]){code->name, code->recording});
		*first = *first ?: code->binary + 1;
		needs_binary[code->name] |= !code->is_named || *first != code->binary + 1;
	}
	for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
		for (size_t id = 0; id < count; id++) {
			const struct matched_function *code = matched[id];
			if (rank_of(&page->functions.items[id], code) != rank)
				continue;
			bool is_pooled = code->is_pooled || rank == RANK_UNKNOWN;
			uint64_t *first = key_table_at(
			    &groups,
			    (uint64_t[]){is_pooled ? NO_ID : code->name,
			                 is_pooled || needs_binary[code->name] ? code->binary : NO_ID});
			if (!*first)
				*first = 1 + (code->is_pooled && rank != RANK_UNKNOWN
				                  ? add_stand_in(page, page->functions.items[id].binary)
				                  : id);
			page->functions.items[id].match = *first - 1;
		}
	}
}

/*
 * diff squares the mean period of each function's samples of one class. Each row gets its part of
 * that, so that the script's sums are diff's however stacks, threads and time divide the samples.
 */
static void share_out_squares(struct html_page *page)
{
	AUTO(key_table_free) struct key_table classes = KEY_TABLE(3, 2);
	for (int pass = 0; pass < 2; pass++) {
		vec_each (row, &page->rows) {
			uint64_t key[] = {row->event,
			                  html_node_function(page, row->node) - page->functions.items,
			                  row->period_class};
			struct counts *class = (struct counts *)key_table_at(&classes, key);
			if (!pass)
				counts_add(class, row->counts);
			else
				row->squares =
				    (double)row->counts.period * (double)class->period / (double)class->samples;
		}
	}
	vec_each (row, &page->rows)
		row->period_class = 0;
	html_merge_rows(page);
}

const struct html_run *html_compared_events(const struct html_page *page, uint32_t event,
                                            uint32_t side, u32_vec *events)
{
	const struct html_event *all = page->events.items;
	if (side > vec_last(&page->runs)->side)
		vec_push(events, event);
	vec_each (run, &page->runs) {
		if (run->side != side)
			continue;
		uint32_t id = 0;
		while (id < page->events.count &&
		       (all[id].run != run - page->runs.items ||
		        !text_equal(all[id].event->name, all[event].event->name)))
			id++;
		if (id == page->events.count)
			return run;
		vec_push(events, id);
	}
	return NULL;
}

static struct error *check_events(const struct html_page *page)
{
	const struct html_run *first_lacking = NULL;
	for (uint32_t id = 0; page->events.items[id].run == NO_ID; id++) {
		AUTO_VEC u32_vec events = {0};
		const struct html_run *lacking = html_compared_events(page, id, 0, &events)
		                                     ?: html_compared_events(page, id, 1, &events);
		if (!lacking)
			return NULL;
		first_lacking = first_lacking ?: lacking;
	}
	return error_new("--baseline: %s has no samples of %s, nor is any other event in all the "
	                 "recordings",
	                 (first_lacking ?: page->runs.items)->session->recording.path,
	                 page->events.items->event->name);
}

struct error *html_compare(struct html_page *page)
{
	TRY(check_events(page));
	page->has_baseline = true;
	AUTO(matcher_free) struct matcher matcher = {0};
	AUTO_FREE const struct matched_function **matched = match_functions(page, &matcher);
	group_functions(page, &matcher, matched);
	share_out_squares(page);
	return NULL;
}
