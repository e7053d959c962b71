/* Which samples a query counts. */
#pragma once

#include "base/interner.h"
#include "query/namesakes.h"
#include "query/session.h"

/* The options as typed; NULL where not given. Lists take commas and file://PATH. */
struct filter_options {
	const char *comms, *dsos, *symbols, *pids, *tids, *cpus, *time, *cache_line;
};

struct range {
	uint64_t first, last;
};

typedef VEC(struct range) range_vec;

/* Appends a list such as "0,2-5", which may be NULL. */
struct error *ranges_parse(const char *list, range_vec *ranges) MUST_CHECK;

/* An empty list lets everything pass. A zeroed filter is empty. */
struct filter {
	struct interner comms, dsos, symbols;
	range_vec pids, tids, cpus, times;
	range_vec data; /* run-time addresses of accessed data */
	struct key_table
	    line_users;           /* pid, line address: who sees the chosen line there; may be empty */
	u64_vec symbol_addresses; /* entries of the symbol list that are numbers */
};

struct error *filter_parse(struct filter *filter, const struct filter_options *options,
                           struct session *session) MUST_CHECK;
void filter_free(struct filter *filter);

static inline bool ranges_allow(const range_vec *ranges, uint64_t value)
{
	for (size_t i = 0; i < ranges->count; i++)
		if (value >= ranges->items[i].first && value <= ranges->items[i].last)
			return true;
	return !ranges->count;
}

static inline bool filter_admits_data(const struct filter *filter, const struct sample *sample)
{
	vec_each (line, &filter->data)
		if (sample->addr >= line->first && sample->addr <= line->last)
			return !filter->line_users.count ||
			       key_table_find_pair(&filter->line_users, (uint32_t)sample->pid, line->first) !=
			           NO_ID;
	return !filter->data.count;
}

/* Time, CPU and data: a sample that fails is not part of any total. */
static inline bool filter_admits(const struct filter *filter, const struct sample *sample)
{
	return ranges_allow(&filter->times, sample->time) &&
	       ranges_allow(&filter->cpus, (uint32_t)sample->cpu) && filter_admits_data(filter, sample);
}

static inline bool filter_on_tasks(const struct filter *filter)
{
	return filter->comms.entries.count || filter->pids.count || filter->tids.count;
}

static inline bool filter_on_code(const struct filter *filter)
{
	return filter->dsos.entries.count || filter->symbols.entries.count;
}

/* The rest: a sample that fails is hidden, but stays in the absolute totals. */
bool filter_shows_task(const struct filter *filter, int32_t pid, int32_t tid, const char *comm);

/* `image` and `symbol` are NULL where unknown. */
bool filter_shows_image(const struct filter *filter, struct image *image);
bool filter_shows_code(const struct filter *filter, struct image *image,
                       const struct symbol *symbol, uint64_t offset);

/* filter_shows_code for any frame, also by the name that tells it from its namesakes. */
bool filter_shows_function(const struct filter *filter, const struct namesakes *namesakes,
                           struct function_ref function, uint64_t offset);
