/* The report: for each event or group of events, rows of samples grouped by keys, in order. */
#pragma once

#include "query/rows/call_tree.h"
#include "table/cell.h"

enum graph_layout {
	GRAPH_ABSOLUTE,
	GRAPH_FRACTAL,
	GRAPH_FLAT,
	GRAPH_FOLDED,
	GRAPH_NONE,
};

enum graph_value {
	GRAPH_PERCENT,
	GRAPH_PERIOD,
	GRAPH_COUNT,
};

struct graph_options {
	enum graph_layout layout;
	enum graph_value value;
	enum node_kind node_kind;
	bool caller_first;
	bool branch_counts;
	double threshold;     /* percent */
	uint64_t print_limit; /* 0 for none */
};

/* Nothing here is left to a default that depends on the recording, except the keys. */
struct report_options {
	const char *sort, *fields; /* NULL for the unit's default; a leading '+' adds to it */
	enum unit unit;
	uint64_t group_sort_index;
	bool children, hierarchy, skip_empty, inlines, raw_trace;
	bool show_samples, show_period, show_modes, latency_first;
	bool total_cycles; /* with UNIT_BRANCH: also gathers `blocks` */
	bool relative;     /* shares are of what passes the filters */
	bool plain_names;  /* rows do not tell namesakes apart */
	bool is_live;      /* top: without the empty IPC column that perf report adds to --sort */
	double percent_limit;
	uint64_t time_quantum;
	/* Regular expressions that have been checked, or NULL. `parent` adds its key. */
	const char *parent, *ignore_callees;
	const char *own_code; /* the pattern for query/own_frames.h; NULL to fold nothing */
	bool inline_self;     /* samples belong to the innermost inlined function */
	bool short_names;
	const struct selection *selection;
	struct key_options keys;
	struct graph_options graph;
	struct stack_options stacks;
	uint64_t more_dimensions;
	const struct wall_summary *wall_summary; /* to show above the rows; or NULL */
	bool only_rows;      /* nothing else will read the profile, so it need not keep addresses */
	bool merges_unnamed; /* see struct query */
	bool own_inlines;    /* `inlines` applies even without stacks */
	struct scan_tagger tagger; /* if set, the tag is the first key */
};

/* A key or a measure. */
struct column {
	const struct sort_key *key;
	const struct measure *measure;
	const char *header;
	uint32_t key_index; /* in plan.keys */
	uint32_t level;     /* of a key, in a hierarchy */
	bool elided;        /* a filter leaves it only one value */
};

typedef VEC(struct column) column_vec;

struct report_row {
	uint32_t level, row; /* in report.levels[level] */
	uint32_t parent;     /* in report.rows; at the top level, its table */
	struct id_range children;
	const char **texts; /* by key index, for the keys of its level; raw text */
};

struct report_table {
	u32_vec events; /* those that have a column, by member number */
	uint32_t leader;
	bool is_forced;        /* its events are no recorded group */
	uint64_t *totals;      /* sums for each member: what shares are of */
	uint64_t samples;      /* of all members */
	uint64_t unused_parts; /* BIT(SUM_...) of the kinds of memory access that it lacks */
	struct id_range rows;  /* those of the top level */
};

/* What a report needs to show short names. */
struct shortening {
	struct short_names functions;
	const char **binaries; /* by image id */
	/* The address of an inlined function's short name: the symbol that holds it. */
	struct key_table hosts;
};

struct report {
	struct session *session;
	struct report_options options;
	column_vec columns, order; /* as shown, and as sorted by */
	u32_vec level_ends;        /* how many keys each level and those above it have */
	struct arena arena;
	struct tracepoints *tracepoints;

	struct profile profile;
	uint64_t *branch_samples;    /* by event, with UNIT_BRANCH */
	struct block_profile blocks; /* with total_cycles or the key ipc_lbr */
	struct logical_frames logical_frames;
	struct key_context keys;
	uint32_t *parents;
	bool is_folded;               /* into own code; false also if no function is the user's */
	struct shortening shortening; /* empty until short names are first asked for */

	/* The rest is made anew by report_group. */
	struct stack_group_plan plan;
	struct stack_groups stack_groups;
	VEC(struct row_set) levels;
	VEC(struct report_table) tables;
	struct event_member *event_members;
	VEC(struct report_row) rows;
	VEC(struct arena) row_storage; /* by worker */
};

/* Scans the samples and groups them. Free the report even after an error; it must not move. */
struct error *report_build(struct report *report, struct session *session,
                           const struct report_options *options) MUST_CHECK;
void report_free(struct report *report);

/*
 * report_build with own code folded, from the profile of a browser's report that is not and has the
 * same options otherwise. It scans if `counted` is NULL or lacks stacks. If it finds nothing to
 * fold in that profile, it says nothing, and the report can only be freed.
 */
struct error *report_build_from(struct report *report, struct session *session,
                                const struct report_options *options, const struct profile *counted)
    MUST_CHECK;

/* Changes options.short_names, and works out the short names if they are new. */
void report_shorten_names(struct report *report, bool shortens);

/* Appends the row's text of a key with short names. False if the whole text stays. */
bool report_put_short_text(const struct report *report, const struct report_row *row, size_t index,
                           struct strbuf *out);

/* Warns that there is nothing to show, and why. */
void report_say_empty(const struct session *session, const struct report_options *options);

/* Frees the report, and builds it again in place from the same session. */
struct error *report_rebuild(struct report *report, const struct report_options *options)
    MUST_CHECK;

/* Whether the locations of the report's profile are where the samples were taken. */
bool report_locates_samples(const struct report *report);

/* Where they are not, this reads a profile of the selected samples by address. */
struct error *report_scan_locations(const struct report *report, const struct selection *selection,
                                    struct profile *profile) MUST_CHECK;

/* report_build without the grouping, for a view that reads the profile and its frames itself. */
struct error *report_scan(struct report *report, struct session *session,
                          const struct report_options *options) MUST_CHECK;

/*
 * Groups the profile again after a change of report->options that needs nothing new from the
 * samples: the filters on what the profile has, `relative` or the graph's order.
 */
void report_group(struct report *report);

/*
 * Far quicker than report_group, for a flat report whose filters have only become narrower, on what
 * its keys tell apart, or whose `relative` has changed. Sets the totals; returns which rows are to
 * be hidden, for the caller to free.
 */
bool *report_sift(struct report *report);

static inline const struct row *report_row_data(const struct report *report,
                                                const struct report_row *row)
{
	return &report->levels.items[row->level].rows.items[row->row];
}

static inline struct subject report_row_subject(const struct report *report,
                                                const struct report_row *row)
{
	return row_subject(&report->levels.items[row->level], report_row_data(report, row));
}

static inline const struct report_table *report_row_table(const struct report *report,
                                                          const struct report_row *row)
{
	return &report->tables.items[report_row_data(report, row)->table];
}

/* Of the keys that a level of the hierarchy adds. */
static inline size_t report_first_key(const struct report *report, size_t level)
{
	return level ? report->level_ends.items[level - 1] : 0;
}

static inline const uint64_t *report_row_sums(const struct report *report,
                                              const struct report_row *row, size_t member)
{
	return report_row_data(report, row)->sums + member * report->plan.sums.words;
}

double report_measure(const struct report *report, const struct report_row *row,
                      const struct measure *measure, size_t member);

/* What --percent-limit is compared with: the row's largest share in any event. */
double report_row_share(const struct report *report, const struct report_row *row);
bool report_row_reaches_limit(const struct report *report, const struct report_row *row);

/*
 * Lists the rows of start-up frames, in order, if they are so many that they would fill a screen.
 * Returns true if it has added other frames that only pass their time on, for the same reason.
 */
bool report_find_start_up(const struct report *report, const struct report_table *table,
                          u32_vec *rows);

/* Says for each frame whether a filter on code hides it. NULL if none can; else free it. */
bool *report_hidden_frames(const struct report *report);

struct thread_share {
	int32_t tid;
	double percent;
};

typedef VEC(struct thread_share) thread_share_vec;

/* Lists the selected threads by their share of the event. The profile must have DIM_THREAD. */
void report_list_threads(const struct report *report, const struct selection *selection,
                         uint32_t event, thread_share_vec *threads);

/* False for the field of another event's tracepoint, and for a kind of access that it lacks. */
bool report_table_has(const struct report_table *table, const struct column *column);

static inline bool report_has_graphs(const struct report *report)
{
	return report->plan.paths && report->options.graph.layout != GRAPH_NONE;
}

/* False if nothing in the row's call tree could pass the threshold. */
bool report_row_has_tree(const struct report *report, const struct report_row *row);

/* Of a row of the last level, for its table's first event. Thread-safe. */
void report_call_tree(const struct report *report, const struct report_row *row,
                      struct call_tree *tree);

/* The figure of these samples of a call tree, in the form that the graph's options ask for. */
struct cell report_graph_cell(const struct report *report, struct counts counts, double share);

/* The figure beside a node: in the flat layouts, that of the paths which end there. */
struct cell report_node_cell(const struct report *report, const struct call_tree *tree,
                             const struct call_node *node);

/* Whether a filter leaves the key only one value. */
bool report_key_is_elided(const struct selection *selection, const struct sort_key *key);

/* The keys as perf's heading of a memory report lists them. */
const char *report_memory_keys(const struct report_options *options);

/* The steps of report_build, for this folder. */
struct error *report_choose_columns(struct report *report) MUST_CHECK;
void report_make_rows(struct report *report);
void report_sort_level(struct report *report, struct id_range level);
