/*
 * What the HTML page holds: a tree of stacks by instruction, and rows of samples on it by event,
 * thread and time, from which the page's script works out every figure. The order of every table
 * is the same for any number of threads. It points into its sessions, but not into their profiles.
 */
#pragma once

#include "base/prefix_tree.h"
#include "commands/export/stack_table.h"
#include "commands/memory/c2c.h"
#include "listing/listing.h"
#include "match/change.h"
#include "match/matcher.h"

/* The script's FUNCTION_KIND. */
enum html_function_kind {
	HTML_REAL,
	HTML_INLINED,
	HTML_UNKNOWN,  /* all addresses of a binary that have no symbol */
	HTML_LEFT_OUT, /* callers that html_shrink dropped */
};

struct html_function {
	const char *name;
	struct image *image; /* with `symbol`, only for a real function whose code can be read */
	const struct symbol *symbol;
	enum html_function_kind kind;
	uint32_t binary;
	uint32_t whole;   /* the function that a cold part belongs to; else itself */
	uint32_t match;   /* one for all that are the same across builds; itself without a baseline */
	uint32_t problem; /* why it has no code, in page.problems; or NO_ID */
	bool is_own;      /* see query/own_frames.h */
	struct function_source source; /* for the matcher, also where `symbol` is NULL */
};

struct html_event {
	const struct event *event;
	uint32_t run; /* in page.runs; NO_ID for the events that are shown */
	struct event_totals totals;
	double lost; /* the period of the samples that its recording lost */
};

/* The rows of the two key tables of a page. */
struct html_inline {
	uint32_t function, parent;
};

struct html_frame {
	uint32_t function;
	uint32_t call;   /* the innermost in page.inlines, or NO_ID */
	uint32_t offset; /* from the function's start; NO_ID where it is of no use */
};

struct html_row {
	uint32_t node, event, thread, slice;
	uint32_t access;       /* access_of's number less one; NO_ID for any other sample */
	uint32_t period_class; /* only until html_compare has worked out `squares` */
	struct counts counts;
	double squares; /* as in a run_cost; 0 without a baseline */
};

/* The time line, in nanoseconds. There are no slices if the samples have no times. */
struct html_time {
	uint64_t start, slice;
	uint32_t count;
};

/* The worst of the shared cache lines. A zeroed one has none; it must not move. */
struct html_cache {
	struct c2c c2c;
	struct key_table listed; /* line_identity: index in c2c.lines */
};

/* A recording that is there only to be compared. */
struct html_run {
	struct session *session;
	uint32_t side; /* 0 for the baseline; 1 for one of several that the page's session merges */
	uint32_t first_function;
};

struct html_page {
	struct session *session;
	struct html_cache cache;
	VEC(struct html_event) events; /* those with samples */
	VEC(struct html_run) runs;     /* by side; none without a baseline */
	VEC(struct stack_thread) threads;
	struct html_time time;
	struct interner binaries, problems;
	VEC(struct html_function) functions;
	struct key_table symbols; /* image's binary, start: real function + 1; not of the baseline */
	struct key_table images;  /* image: binary of the table */
	struct key_table inlines, frames;
	struct prefix_tree stacks; /* its keys are frames */
	VEC(struct html_row) rows; /* distinct, by node */
	const char *own_pattern;   /* of --own-code, which only says how the page opens; or NULL */
	uint32_t left_out_frame;   /* NO_ID until html_shrink needs it */
	uint64_t rare_below;       /* paths of fewer samples have lost callers; 0 if none has */
	bool has_coarser_time, has_baseline, tags_periods;
	struct arena arena;
};

/* Scans the selected samples, and fails if there are none. Free the page even after an error. */
struct error *html_page_build(struct html_page *page, struct session *session,
                              struct report_options options, bool has_baseline) MUST_CHECK;
void html_page_free(struct html_page *page);

/* Scans a recording to compare. Add the baseline's first. */
struct error *html_add_run(struct html_page *page, struct session *session,
                           struct report_options options, uint32_t side) MUST_CHECK;

/* Call it after the last run is added. It fails if no event is in all of them. */
struct error *html_compare(struct html_page *page) MUST_CHECK;

/* Appends the event in each run of a side, and returns the run that lacks it, or NULL. */
const struct html_run *html_compared_events(const struct html_page *page, uint32_t event,
                                            uint32_t side, u32_vec *events);

/* Names the process whose threads have the most samples. */
const char *html_busiest_process(const struct html_page *page);

/* Finds the id of a real function; NO_ID if it is on no stack. */
uint32_t html_function_of(const struct html_page *page, struct image *image,
                          const struct symbol *symbol);

/* Gives up detail of time or of rare stacks; every function keeps its own samples. False at the
 * end. */
bool html_shrink(struct html_page *page);

/* Gives the percentage of samples that have lost callers. */
double html_left_out_share(const struct html_page *page);

/*
 * Appends the functions that have code and, with all that they call, at least this share of some
 * event; the most useful first. Returns how many others have code.
 */
size_t html_rank_functions(const struct html_page *page, double least_percent, u32_vec *ranked);

/* These are for the files of the page's model. */
void html_mark_own(struct html_page *page, const struct stack_table *table,
                   const uint32_t *function_ids);
void html_merge_rows(struct html_page *page);
uint32_t html_add_function(struct html_page *page, struct html_function function);

static inline struct prefix_node html_node_at(const struct html_page *page, uint32_t id)
{
	return page->stacks.nodes.items[id];
}

static inline struct html_frame html_frame_at(const struct html_page *page, uint32_t id)
{
	const uint64_t *key = key_table_key(&page->frames, id);
	return (struct html_frame){key[0] >> 32, (uint32_t)key[0], key[1]};
}

static inline uint32_t html_add_frame(struct html_page *page, struct html_frame frame)
{
	return key_table_add(&page->frames,
	                     (uint64_t[]){(uint64_t)frame.function << 32 | frame.call, frame.offset});
}

static inline struct html_inline html_inline_at(const struct html_page *page, uint32_t id)
{
	uint64_t key = *key_table_key(&page->inlines, id);
	return (struct html_inline){key >> 32, (uint32_t)key};
}

/* The node must not be the root. */
static inline const struct html_function *html_node_function(const struct html_page *page,
                                                             uint32_t node)
{
	return &page->functions.items[html_frame_at(page, html_node_at(page, node).key).function];
}

/* Fills the inputs of the functions' listings, and sets what their style shows. */
struct error *html_prepare_listings(const struct html_page *page, struct analysis_inputs *inputs,
                                    struct annotate_style *style) MUST_CHECK;
