/*
 * A selection says which samples count, and which events stand side by side. It holds every filter,
 * and a sample must pass them all. Time, CPU and data filters drop a sample from every total, as
 * hide_unresolved does. The other filters only hide it, so it stays in the absolute totals.
 */
#pragma once

#include "base/interner.h"
#include "query/namesakes.h"
#include "query/session.h"
#include "query/typed_names.h"
#include "stack/stack.h"

#define DEFAULT_PARENT "^sys_|^do_page_fault"

enum event_grouping {
	GROUPS_RECORDED,
	GROUPS_NONE,
	GROUPS_ALL,
	GROUPS_FORCED, /* an option only: GROUPS_ALL, unless each event is in a recorded group */
};

/* Which part of the wall time is shown. */
enum wall_side {
	SIDE_BOTH,
	SIDE_RUNNING,
	SIDE_WAITING,
};

/* The options as typed; NULL where not given. Lists take commas and file://PATH. */
struct selection_options {
	const char *comms, *pids, *tids, *cpus, *sockets, *parallelism, *time, *cache_line;
	const char *dsos, *symbols, *symbol_text, *caller;
	const char *parent; /* a regular expression that has been checked */
	bool exclude_other, hide_unresolved;
	enum event_grouping grouping;
};

bool selection_options_filter(const struct selection_options *options);

struct range {
	uint64_t first, last;
};

typedef VEC(struct range) range_vec;

/* Parses --time: "START,END" in seconds, "10%/2" for the second tenth, or "0%-10%". */
struct error *time_filter_parse(const char *text, const struct session *session, range_vec *ranges)
    MUST_CHECK;

/* The times of the first and last samples; from the header if it has them, else by a scan. */
struct range session_time_span(const struct session *session);

/*
 * An empty list lets everything pass, and so a zeroed selection selects all. A copy borrows the
 * lists of the original, and is not freed.
 */
struct selection {
	range_vec times, cpus;
	range_vec data;              /* run-time addresses of accessed data */
	struct key_table line_users; /* pid, line address: who sees the chosen line; may be empty */
	bool hide_unresolved;

	struct interner comms;
	range_vec pids, tids, parallelism;
	range_vec sockets, socket_cpus;
	enum wall_side side;

	struct interner dsos, symbols;
	u64_vec symbol_addresses; /* entries of the symbol list that are numbers */
	const char *symbol_text;
	struct typed_names *typed_names; /* what `symbols` and `caller` mean; may be NULL */

	const char *caller, *second_caller; /* names of functions that must be among the callers */
	const char *parent;                 /* a regular expression that some frame must match */
	struct stack_options stacks;        /* how stacks are read; zeroed for the defaults */

	enum event_grouping grouping;
};

/*
 * Fails if the recording lacks a fact that a filter needs. Every command that counts samples comes
 * here, so this also warns of the samples that were lost. Free the selection even after an error.
 */
struct error *selection_parse(struct selection *selection, const struct selection_options *options,
                              struct session *session) MUST_CHECK;
void selection_free(struct selection *selection);

/* A copy in which the lists and texts that `narrower` has replace those of `selection`. */
struct selection selection_narrowed(const struct selection *selection,
                                    const struct selection *narrower);

/* A copy with only the filters that drop samples from every total. */
struct selection selection_of_totals(const struct selection *selection);

/* A copy without the filters on binaries and functions. */
struct selection selection_of_any_code(const struct selection *selection);

/* The stack options for finding callers: never the branch history. */
struct stack_options selection_stacks(const struct selection *selection);

/* Appends a phrase such as "only thread 7" for each filter, with commas between. */
void selection_describe(const struct selection *selection, struct strbuf *text);

/* The first of the events that stand side by side with this one. */
uint32_t selection_leader(const struct selection *selection, const struct session *session,
                          uint32_t event);

/* The BIT(DIM_...) that a profile must have to be judged. */
uint64_t selection_dimensions(const struct selection *selection);

static inline bool selection_on_tasks(const struct selection *selection)
{
	return selection->comms.entries.count || selection->pids.count || selection->tids.count;
}

static inline bool selection_on_code(const struct selection *selection)
{
	return selection->dsos.entries.count || selection->symbols.entries.count ||
	       selection->symbol_text;
}

static inline bool selection_on_stacks(const struct selection *selection)
{
	return selection->caller || selection->second_caller || selection->parent;
}

static inline bool selection_on_samples(const struct selection *selection)
{
	return selection->times.count || selection->cpus.count || selection->data.count;
}

static inline bool ranges_allow(const range_vec *ranges, uint64_t value)
{
	for (size_t i = 0; i < ranges->count; i++)
		if (value >= ranges->items[i].first && value <= ranges->items[i].last)
			return true;
	return !ranges->count;
}

static inline bool selection_admits_data(const struct selection *selection,
                                         const struct sample *sample)
{
	vec_each (line, &selection->data)
		if (sample->addr >= line->first && sample->addr <= line->last)
			return !selection->line_users.count ||
			       key_table_find_pair(&selection->line_users, (uint32_t)sample->pid,
			                           line->first) != NO_ID;
	return !selection->data.count;
}

/* Judges a sample by its time, CPU and data. */
static inline bool selection_admits(const struct selection *selection, const struct sample *sample)
{
	return ranges_allow(&selection->times, sample->time) &&
	       ranges_allow(&selection->cpus, (uint32_t)sample->cpu) &&
	       selection_admits_data(selection, sample);
}

bool selection_shows_task(const struct selection *selection, int32_t pid, int32_t tid,
                          const char *comm);

/* `image` and `symbol` are NULL where unknown. */
bool selection_shows_image(const struct selection *selection, struct image *image);
bool selection_shows_code(const struct selection *selection, struct image *image,
                          const struct symbol *symbol, uint64_t offset);

/* Judges the code of any frame, also by the name that tells it from its namesakes. */
bool selection_shows_function(const struct selection *selection, const struct namesakes *namesakes,
                              struct function_ref function, uint64_t offset);

struct profile;

/* Judges a counted key by its task, socket and parallelism. */
bool selection_shows_key(const struct selection *selection, const struct profile *profile,
                         size_t bucket);

/* Says for each counted key whether those or its stack hide it. NULL if none can; else free it. */
bool *selection_hidden_keys(const struct selection *selection, const struct profile *profile);

/* A judge applies the filters that selection_admits does not, for those who take samples singly. */
struct sample_judge;

/* The judge is NULL if there are no such filters. The selection is copied, and its lists borrowed.
 */
struct error *sample_judge_new(struct sample_judge **judge, const struct selection *selection,
                               struct session *session) MUST_CHECK;
void sample_judge_free(struct sample_judge **judge);
bool sample_judge_shows(struct sample_judge *judge, unsigned worker,
                        struct timeline_reader *timeline, const struct task_state *task,
                        const struct sample *sample);
