#include "query/cache_line.h"

#include "perfdata/access.h"
#include "perfdata/topology.h"
#include "query/scan/profile.h"

#include <inttypes.h>

/* A row of a census: one process's accesses to one line through one address. */
enum {
	USE_OWNER,
	USE_OFFSET,
	USE_PID,
	USE_ADDRESS,
	USE_KEY_WORDS,
};

enum {
	IS_WANTED, /* by the filter on tasks */
	CONTENDED,
	SAMPLES,
	FIGURE_COUNT,
};

struct census {
	const struct selection *selection;
	struct session *session;
	uint64_t line_size;
	const struct line_identity *only; /* NULL for any line */
	struct key_table *uses;           /* by worker */
};

static void count_use(void *context, unsigned worker, struct timeline_reader *timeline,
                      const struct task_state *task, const struct sample *sample)
{
	const struct census *census = context;
	const struct mapping *data;
	struct line_identity line = line_touched(timeline, task, sample, census->line_size, &data);
	if (census->only && memcmp(&line, census->only, sizeof line) != 0)
		return;
	uint64_t *figures = key_table_at(&census->uses[worker],
	                                 (uint64_t[]){line.owner, line.offset, (uint32_t)sample->pid,
	                                              sample->addr & -census->line_size});
	const char *comm = task->comm == NO_ID ? "" : timeline_name(timeline->timeline, task->comm);
	figures[IS_WANTED] |= selection_shows_task(census->selection, task->pid, task->tid, comm);
	figures[CONTENDED] += origin_is_contended(access_decode(sample->data_source).origin);
	figures[SAMPLES]++;
}

/* Adds a worker's rows to a table whose key is theirs, or the first words of it. */
static void add_rows(struct key_table *sums, const struct key_table *rows)
{
	for (uint32_t row = 0; row < rows->count; row++) {
		uint64_t *sum = key_table_at(sums, key_table_key(rows, row));
		const uint64_t *figures = key_table_values(rows, row);
		sum[IS_WANTED] |= figures[IS_WANTED];
		sum[CONTENDED] += figures[CONTENDED];
		sum[SAMPLES] += figures[SAMPLES];
	}
}

static struct error *take_census(struct census census, struct key_table *uses)
{
	unsigned threads = census.session->runtime->threads;
	AUTO_FREE struct key_table *by_worker = census.uses = NEW_ARRAY(struct key_table, threads);
	for (unsigned i = 0; i < threads; i++)
		by_worker[i] = KEY_TABLE(USE_KEY_WORDS, FIGURE_COUNT);
	struct selection admitted = {.times = census.selection->times, .cpus = census.selection->cpus};
	if (!census.only)
		admitted.data = census.selection->data;
	struct query query = {.selection = &admitted,
	                      .observer = {.observe = count_use,
	                                   .context = &census,
	                                   .trace_needs = TRACE_NEEDS_DATA,
	                                   .is_all_that_counts = true}};
	AUTO(profile_free) struct profile profile = {0};
	struct error *error = profile_build(&profile, census.session, &query);
	for (unsigned i = 0; i < threads; i++) {
		add_rows(uses, &by_worker[i]);
		key_table_free(&by_worker[i]);
	}
	return error;
}

static bool is_better(const struct key_table *lines, uint32_t a, uint32_t b)
{
	int order = 0;
	for (size_t i = 0; !order && i < FIGURE_COUNT; i++)
		order = COMPARE(key_table_values(lines, a)[i], key_table_values(lines, b)[i]);
	for (size_t i = 0; !order && i < USE_PID; i++)
		order = COMPARE(key_table_key(lines, b)[i], key_table_key(lines, a)[i]);
	return order > 0;
}

/* Also counts the lines that the filter's tasks have at the address. */
static struct line_identity best_line(const struct key_table *uses, size_t *wanted)
{
	AUTO(key_table_free) struct key_table lines = KEY_TABLE(USE_PID, FIGURE_COUNT);
	add_rows(&lines, uses);
	uint32_t best = 0;
	for (uint32_t row = 0; row < lines.count; row++) {
		*wanted += key_table_values(&lines, row)[IS_WANTED];
		best = is_better(&lines, row, best) ? row : best;
	}
	const uint64_t *key = key_table_key(&lines, best);
	return (struct line_identity){key[USE_OWNER], key[USE_OFFSET]};
}

void selection_add_line_use(struct selection *selection, uint32_t pid, uint64_t address,
                            uint64_t line_size)
{
	key_table_add(&selection->line_users, (uint64_t[]){pid, address});
	if (!selection->data.count || !ranges_allow(&selection->data, address))
		vec_push(&selection->data, (struct range){address, address + line_size - 1});
}

struct error *selection_choose_line(struct selection *selection, struct session *session)
{
	struct census census = {selection, session,
	                        .line_size = recording_line_size(&session->recording)};
	AUTO(key_table_free) struct key_table uses = KEY_TABLE(USE_KEY_WORDS, FIGURE_COUNT);
	TRY(take_census(census, &uses));
	if (!uses.count)
		return NULL;
	size_t wanted = 0;
	struct line_identity line = best_line(&uses, &wanted);
	census.only = &line;
	if (line.owner & LINE_OF_FILE)
		TRY(take_census(census, &uses));
	uint64_t lowest_pid = UINT64_MAX;
	for (uint32_t row = 0; row < uses.count; row++) {
		const uint64_t *use = key_table_key(&uses, row);
		if (use[USE_OWNER] != line.owner || use[USE_OFFSET] != line.offset)
			continue;
		selection_add_line_use(selection, use[USE_PID], use[USE_ADDRESS], census.line_size);
		lowest_pid = MIN(lowest_pid, use[USE_PID]);
	}
	if (wanted > 1)
		runtime_say(session->runtime, SEVERITY_WARNING,
		            "--cacheline: processes have %zu different lines at %#" PRIx64
		            "; only that of process %" PRId32 " is shown, and --pid picks another",
		            wanted, selection->data.items->first, (int32_t)lowest_pid);
	return NULL;
}
