#include "query/exact.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "timeline/task_name.h"
#include "trace/decoder.h"

/* Key words of the tables. An instruction has only the first two. */
enum {
	FROM_IMAGE,
	FROM_OFFSET,
	TO_IMAGE,
	TO_OFFSET,
	EDGE_WORDS,
	INSTRUCTION_WORDS = TO_IMAGE,
};

enum {
	VALUE_COUNT,
	VALUE_TAKEN = 1, /* of an instruction */
	VALUE_KIND = 1,  /* of an edge */
};

struct counter {
	const struct filter *filter;
	struct trace_reader *reader;
	struct timeline_reader timeline;
	struct key_table instructions, edges;
};

struct counting {
	struct trace_pass *pass;
	struct counter *counters; /* by worker */
};

static bool passes(const struct counter *counter, const struct sample *sample,
                   const struct task_state *task)
{
	const struct filter *filter = counter->filter;
	if (!filter || !filter_on_tasks(filter))
		return !filter || filter_admits(filter, sample);
	const char *comm = task_name(counter->timeline.timeline, task->comm, task->tid);
	return filter_admits(filter, sample) && filter_shows_task(filter, task->pid, task->tid, comm);
}

static void count_sample(void *context, const struct sample *sample)
{
	struct counter *counter = context;
	const struct task_state *task =
	    timeline_task(&counter->timeline, sample->pid, sample->tid, sample_moment(sample));
	const struct mapping *from =
	    timeline_mapping(&counter->timeline, task, sample->mode, sample->ip);
	if (!from || !passes(counter, sample, task))
		return;
	uint64_t key[EDGE_WORDS] = {from->image, sample->ip - from->bias, NO_ID, sample->addr};
	uint64_t *counts = key_table_at(&counter->instructions, key);
	counts[sample->event == EXACT_BRANCH ? VALUE_TAKEN : VALUE_COUNT] += sample->repeats + 1;
	if (sample->event != EXACT_BRANCH)
		return;
	enum cpu_mode mode;
	const struct mapping *to = timeline_mapping_any(&counter->timeline, task, sample->addr, &mode);
	if (to) {
		key[TO_IMAGE] = to->image;
		key[TO_OFFSET] -= to->bias;
	}
	counts = key_table_at(&counter->edges, key);
	counts[VALUE_COUNT] += sample->repeats + 1;
	counts[VALUE_KIND] |= sample->branch_kind & ~(uint32_t)KIND_TRACE_END;
}

static struct error *count_piece(void *context, unsigned worker, size_t piece)
{
	struct counting *counting = context;
	struct counter *counter = &counting->counters[worker];
	if (!counter->reader)
		counter->reader = trace_reader_new(
		    counting->pass, (struct trace_sink){.sample = count_sample, .context = counter});
	progress_advance(counting->pass->trace->runtime, 1);
	return trace_reader_decode(counter->reader, piece);
}

static void merge_table(struct key_table *sum, struct key_table *more, bool second_is_mask)
{
	for (uint32_t row = 0; row < more->count; row++) {
		const uint64_t *values = key_table_values(more, row);
		uint64_t *sums = key_table_at(sum, key_table_key(more, row));
		sums[0] += values[0];
		sums[1] = second_is_mask ? sums[1] | values[1] : sums[1] + values[1];
	}
	key_table_free(more);
}

static int compare_edges(const void *left, const void *right)
{
	const struct exact_edge *a = left, *b = right;
	if (a->from != b->from)
		return COMPARE(a->from, b->from);
	if (a->to != b->to)
		return COMPARE(a->to, b->to);
	return strcmp(a->to_image ? image_long_name(a->to_image) : "",
	              b->to_image ? image_long_name(b->to_image) : "");
}

static void list_counts(struct exact_counts *counts, const struct counter *sum)
{
	for (uint32_t row = 0; row < sum->instructions.count; row++) {
		const uint64_t *key = key_table_key(&sum->instructions, row);
		const uint64_t *values = key + INSTRUCTION_WORDS;
		struct exact_image *image = &counts->images.items[key[FROM_IMAGE]];
		struct exact_instruction instruction = {0, values[VALUE_COUNT], values[VALUE_TAKEN]};
		if (!image_offset_to_address(image->image, key[FROM_OFFSET], &instruction.address))
			continue;
		vec_push(&image->instructions, instruction);
		counts->instructions += instruction.executions;
	}
	for (uint32_t row = 0; row < sum->edges.count; row++) {
		const uint64_t *key = key_table_key(&sum->edges, row), *values = key + EDGE_WORDS;
		struct exact_image *image = &counts->images.items[key[FROM_IMAGE]];
		struct exact_edge edge = {
		    .to = key[TO_OFFSET], .count = values[VALUE_COUNT], .kind = values[VALUE_KIND]};
		if (key[TO_IMAGE] != NO_ID)
			edge.to_image = counts->images.items[key[TO_IMAGE]].image;
		if (edge.to_image && !image_offset_to_address(edge.to_image, key[TO_OFFSET], &edge.to)) {
			edge.to_image = NULL;
			edge.to = 0;
		}
		if (image_offset_to_address(image->image, key[FROM_OFFSET], &edge.from))
			vec_push(&image->edges, edge);
	}
	vec_each (image, &counts->images) {
		vec_sort(&image->instructions, compare_u64);
		vec_sort(&image->edges, compare_edges);
	}
}

static struct error *count_trace(const struct session *session, const struct filter *filter,
                                 struct counter *counters)
{
	if (!session->trace || !session->trace->decoder->follows_execution)
		return error_new(
		    "--exact: %s holds no instruction trace; record one with hotlens record -e "
		    "cs_etm//u or -e intel_pt//u",
		    session->recording.path);
	uint32_t needs = TRACE_NEEDS_EXACT | (filter && filter->times.count ? TRACE_NEEDS_TIME : 0) |
	                 (filter && filter->cpus.count ? TRACE_NEEDS_CPU : 0);
	AUTO(trace_pass_end) struct trace_pass pass = {0};
	TRY(trace_pass_begin(&pass, session->trace, needs));
	unsigned threads = session->runtime->threads;
	for (struct counter *counter = counters; counter < counters + threads; counter++) {
		*counter = (struct counter){
		    .filter = filter, .instructions = counter->instructions, .edges = counter->edges};
		timeline_reader_init(&counter->timeline, session->timeline);
	}
	progress_begin(session->runtime, "Decoding the trace", pass.pieces.count);
	struct error *error =
	    parallel_for(threads, pass.pieces.count, count_piece, &(struct counting){&pass, counters});
	for (unsigned worker = 0; worker < threads; worker++)
		trace_reader_finish(counters[worker].reader);
	return error;
}

struct error *exact_counts_build(struct exact_counts *counts, struct session *session,
                                 const struct filter *filter)
{
	*counts = (struct exact_counts){0};
	unsigned threads = session->runtime->threads;
	AUTO_FREE struct counter *counters = NEW_ARRAY(struct counter, threads);
	for (struct counter *counter = counters; counter < counters + threads; counter++) {
		counter->instructions = KEY_TABLE(INSTRUCTION_WORDS, 2);
		counter->edges = KEY_TABLE(EDGE_WORDS, 2);
	}
	struct error *error = NULL;
	for (size_t i = 0; !error && i < session_part_count(session); i++)
		error = count_trace(session_part(session, i), filter, counters);
	for (unsigned worker = 1; worker < threads; worker++) {
		merge_table(&counters->instructions, &counters[worker].instructions, false);
		merge_table(&counters->edges, &counters[worker].edges, true);
	}
	for (uint32_t id = 0; id < image_set_count(session->images); id++)
		vec_add(&counts->images)->image = image_set_get(session->images, id);
	list_counts(counts, counters);
	key_table_free(&counters->instructions);
	key_table_free(&counters->edges);
	return error;
}

void exact_counts_free(struct exact_counts *counts)
{
	vec_each (image, &counts->images) {
		vec_free(&image->instructions);
		vec_free(&image->edges);
	}
	vec_free(&counts->images);
}

const struct exact_image *exact_counts_of(const struct exact_counts *counts,
                                          const struct image *image)
{
	vec_each (candidate, &counts->images)
		if (candidate->image == image)
			return candidate;
	return NULL;
}

struct exact_instruction exact_instruction_at(const struct exact_image *image, uint64_t address)
{
	const struct exact_instruction *items = image->instructions.items;
	size_t past = count_at_most(items, image->instructions.count, sizeof *items, address);
	return past && items[past - 1].address == address ? items[past - 1]
	                                                  : (struct exact_instruction){address, 0, 0};
}

size_t exact_edges_from(const struct exact_image *image, uint64_t address,
                        const struct exact_edge **edges)
{
	const struct exact_edge *items = image->edges.items;
	size_t past = count_at_most(items, image->edges.count, sizeof *items, address), first = past;
	while (first && items[first - 1].from == address)
		first--;
	*edges = first < past ? items + first : NULL;
	return past - first;
}
