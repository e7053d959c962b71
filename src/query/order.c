#include "query/order.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "perfdata/records.h"

enum {
	/* Small enough for a slice's text to stay in the processor's cache. */
	SLICE_BYTES = 6 << 10, /* of records */
	SHORTEST_SLICE = 8,
	LONGEST_SLICE = 128,
	BATCH_ITEMS_PER_THREAD = 6 << 10,
	/* Bounds the pages of the recording that printing keeps in memory. */
	HELD_CHUNKS_PER_THREAD = 2,
	/* With many CPUs, any few samples touch many chunks. These are read in at most this often. */
	MOST_READINGS = 8,
	PREFETCHED_ITEMS = 4,
	/* Values of ordered_item.event that never leave this file. */
	ROUND_MARK = NO_ID - 1,
	SHOWN_ROUND_MARK = NO_ID - 2,
	TIME_ONLY = NO_ID - 3, /* a record that is not shown, but moves a round's limit */
};

typedef VEC(struct ordered_item) item_vec;

/* One chunk's items in file order. */
struct chunk_items {
	item_vec samples, all;
};

struct order {
	const struct recording *recording;
	struct runtime *runtime;
	const struct order_options *options;
	bool by_time;
	unsigned threads;
	item_printer *print;
	void *context;
	struct output *output;

	struct sample_reader *readers; /* by worker */
	struct chunk_items *scanned;   /* from first_chunk on */
	size_t first_chunk;

	item_vec waiting, spare, ready;
	VEC(struct sort_pair) keys;
	uint64_t limit; /* what the next round mark releases */

	struct trace_merge *merge;
	item_vec before_merge;
	struct arena traced; /* for the items in `ready` */

	const struct ordered_item *batch;
	size_t batch_size, slice_size;

	VEC(struct chunk_use {
		uint32_t items;
		bool is_held;
	}) chunks;
	u32_vec held_chunks; /* which printing has touched since they were last released */
	size_t held_items,
	    used_items; /* how many items they have, and how many of those were printed */
};

static struct error *note_sample(void *context, const struct sample *sample)
{
	item_vec *samples = context;
	vec_push(samples, (struct ordered_item){.time = sample->time,
	                                        .position = sample->position,
	                                        .period = sample->period,
	                                        .event = sample->event});
	return NULL;
}

/* 0 if it has none. A malformed record is reported by whoever reads its content. */
static uint64_t record_time(struct sample_reader *reader, const struct record *record)
{
	struct error *error = NULL;
	uint64_t time = 0;
	if (record->type == RECORD_SAMPLE) {
		error = sample_parse(reader, record);
		time = error || reader->sample.event == NO_ID ? 0 : reader->sample.time;
	} else if (record->type < RECORD_KERNEL_END) {
		struct cursor fields;
		struct record_trailer trailer;
		error = record_split(reader->recording, record, &fields, &trailer);
		time = error ? 0 : trailer.time;
	}
	error_free(error);
	return time;
}

static void note_record(const struct order *order, struct sample_reader *reader,
                        const struct record *record, uint32_t chunk, item_vec *items)
{
	bool shown = record->type < RECORD_TOOL_END ? order->options->records[record->type]
	                                            : order->options->unknown_records;
	if (record->type == RECORD_SAMPLE && !shown)
		return;
	uint32_t event = shown ? NO_ID : TIME_ONLY;
	if (record->type == RECORD_FINISHED_ROUND)
		event = shown ? SHOWN_ROUND_MARK : ROUND_MARK;
	vec_push(items, (struct ordered_item){.time = record_time(reader, record),
	                                      .position = record->position,
	                                      .event = event,
	                                      .chunk = chunk});
}

static struct error *scan_chunk(void *context, unsigned worker, size_t index)
{
	struct order *order = context;
	uint32_t number = order->first_chunk + index;
	const struct chunk *chunk = &order->recording->chunks.items[number];
	struct sample_reader *reader = &order->readers[worker];
	struct chunk_items items = order->scanned[index];
	items.samples.count = items.all.count = 0;
	struct error *error =
	    sample_reader_visit(reader, chunk, order->runtime, note_sample, &items.samples);

	struct record_walk walk = recording_walk(order->recording, chunk);
	struct record record;
	for (size_t next = 0; record_walk_next(&walk, &record);) {
		note_record(order, reader, &record, number, &items.all);
		while (next < items.samples.count &&
		       items.samples.items[next].position == record.position) {
			items.samples.items[next].chunk = number;
			vec_push(&items.all, items.samples.items[next++]);
		}
	}
	order->scanned[index] = items;
	recording_release_behind(order->recording, chunk, order->runtime->threads);
	return error;
}

static void make_ready(struct order *order, const struct ordered_item *item)
{
	if (item->event != TIME_ONLY)
		vec_push(&order->ready, *item);
}

/* Releases what waits up to the limit. The latest time that waited is the next limit. */
static void end_round(struct order *order)
{
	size_t count = order->waiting.count;
	if (!count)
		return;
	vec_reserve(&order->keys, count);
	struct sort_pair *keys = order->keys.items;
	for (size_t i = 0; i < count; i++)
		keys[i] = (struct sort_pair){order->waiting.items[i].time, i};
	sort_pairs(keys, count);

	item_vec kept = order->spare;
	kept.count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct ordered_item *item = &order->waiting.items[keys[i].value];
		if (item->time <= order->limit)
			make_ready(order, item);
		else
			vec_push(&kept, *item);
	}
	order->limit = keys[count - 1].key;
	order->spare = order->waiting;
	order->waiting = kept;
}

static void arrive(struct order *order, struct ordered_item item)
{
	if (item.event == SHOWN_ROUND_MARK) {
		item.event = NO_ID;
		make_ready(order, &item);
		end_round(order);
	} else if (item.event == ROUND_MARK) {
		end_round(order);
	} else if (order->by_time && item.time && item.time != UINT64_MAX) {
		vec_push(&order->waiting, item);
	} else {
		make_ready(order, &item);
	}
}

static struct error *print_slice(void *context, unsigned worker, size_t index, struct strbuf *text)
{
	const struct order *order = context;
	size_t end = MIN((index + 1) * order->slice_size, order->batch_size);
	for (size_t i = index * order->slice_size; i < end; i++) {
		const struct ordered_item *ahead = &order->batch[MIN(i + PREFETCHED_ITEMS, end - 1)];
		if (ahead->chunk != NO_ID)
			__builtin_prefetch(
			    recording_walk(order->recording, &(struct chunk){.position = ahead->position}).at);
		TRY(order->print(order->context, worker, &order->batch[i], text));
	}
	return NULL;
}

static size_t batch_limit(const struct order *order)
{
	return (size_t)order->threads * BATCH_ITEMS_PER_THREAD;
}

static bool holds_enough(const struct order *order)
{
	return order->held_chunks.count >= (size_t)order->threads * HELD_CHUNKS_PER_THREAD &&
	       order->used_items * MOST_READINGS >= order->held_items;
}

static void release_chunks(struct order *order)
{
	vec_each (chunk, &order->held_chunks) {
		recording_release_behind(order->recording, &order->recording->chunks.items[*chunk], 0);
		order->chunks.items[*chunk].is_held = false;
	}
	order->held_chunks.count = order->held_items = order->used_items = 0;
}

/* Goes on from the batch's size so far. Returns whether it is full. */
static bool fill_batch(struct order *order, size_t first)
{
	order->batch = order->ready.items + first;
	for (; first + order->batch_size < order->ready.count; order->batch_size++) {
		uint32_t number = order->batch[order->batch_size].chunk;
		if (order->batch_size == batch_limit(order))
			return true;
		if (number == NO_ID)
			continue;
		struct chunk_use *chunk = &order->chunks.items[number];
		if (!chunk->is_held) {
			if (holds_enough(order))
				return true;
			chunk->is_held = true;
			vec_push(&order->held_chunks, number);
			order->held_items += chunk->items;
		}
		order->used_items++;
	}
	return false;
}

/* Prints the full batches, or with `all` everything that is ready. */
static struct error *print_ready(struct order *order, bool all)
{
	size_t done = 0;
	while (done < order->ready.count && (fill_batch(order, done) || all)) {
		size_t slices = (order->batch_size + order->slice_size - 1) / order->slice_size;
		TRY(parallel_print(order->threads, slices, print_slice, order, order->output));
		if (holds_enough(order))
			release_chunks(order);
		done += order->batch_size;
		order->batch_size = 0;
	}
	if (done) {
		order->ready.count -= done;
		memmove(order->ready.items, order->ready.items + done,
		        order->ready.count * sizeof *order->ready.items);
	}
	return NULL;
}

static struct error *print_with_traced(struct order *order)
{
	struct error *error = print_ready(order, true);
	arena_free(&order->traced);
	return error;
}

static struct error *merge_trace_until(struct order *order, uint64_t time)
{
	for (const struct trace_item *traced;;) {
		if (order->ready.count >= batch_limit(order))
			TRY(print_with_traced(order));
		TRY(trace_merge_take(order->merge, time, &order->traced, &traced));
		if (!traced)
			return NULL;
		vec_push(&order->ready,
		         (struct ordered_item){.traced = traced, .event = TRACED_ITEM, .chunk = NO_ID});
	}
}

/* As print_ready, with the trace's items among the records. */
static struct error *print_released(struct order *order, bool all)
{
	if (!order->merge)
		return print_ready(order, all);
	item_vec records = order->ready;
	order->ready = order->before_merge;
	order->before_merge = records;
	vec_each (item, &records) {
		TRY(merge_trace_until(order, item->time == UINT64_MAX ? 0 : item->time));
		vec_push(&order->ready, *item);
	}
	order->before_merge.count = 0;
	TRY(merge_trace_until(order, all ? UINT64_MAX : 0));
	return print_with_traced(order);
}

static size_t items_in_slice(const struct recording *recording)
{
	uint64_t bytes = 1;
	vec_each (segment, &recording->segments)
		bytes += segment->bytes.size;
	uint64_t items = SLICE_BYTES * recording->record_counts[RECORD_SAMPLE] / bytes;
	return MIN(MAX(items, SHORTEST_SLICE), LONGEST_SLICE);
}

static struct error *print_chunks(struct order *order, size_t stride)
{
	const struct recording *recording = order->recording;
	bool has_long_items =
	    order->options->records[RECORD_AUXTRACE] && recording->record_counts[RECORD_AUXTRACE];
	order->slice_size = has_long_items ? 1 : items_in_slice(recording);
	size_t total = recording->chunks.count;
	progress_begin(order->runtime, "Printing", total - order->first_chunk);
	for (size_t count; order->first_chunk < total; order->first_chunk += count) {
		count = MIN(stride, total - order->first_chunk);
		TRY(parallel_for(order->runtime->threads, count, scan_chunk, order));
		for (size_t i = 0; i < count; i++) {
			vec_push(&order->chunks, (struct chunk_use){.items = order->scanned[i].all.count});
			vec_each (item, &order->scanned[i].all)
				arrive(order, *item);
		}
		progress_advance(order->runtime, count);
		TRY(print_released(order, false));
	}
	return NULL;
}

static struct error *print_all(struct order *order, size_t stride)
{
	if (order->options->trace)
		TRY(trace_merge_new(order->options->trace, order->options->trace_needs, &order->merge));
	TRY(print_chunks(order, stride));
	while (order->recording->unread) {
		TRY(print_ready(order, true));
		TRY(order->options->read_more(order->context));
		TRY(print_chunks(order, stride));
	}
	order->limit = UINT64_MAX;
	end_round(order);
	return print_released(order, true);
}

struct error *order_print(const struct recording *recording, struct runtime *runtime,
                          const struct order_options *options, unsigned threads,
                          item_printer *print, void *context, struct output *output)
{
	size_t stride = (size_t)runtime->threads * 2;
	/* Where only samples have times, sorting them would part them from their records. */
	bool all_timed =
	    recording->events.count && attr_has(&recording->events.items[0].attr, ATTR_SAMPLE_ID_ALL);
	struct order order = {
	    .recording = recording,
	    .runtime = runtime,
	    .options = options,
	    .by_time = all_timed && !options->by_arrival,
	    .threads = threads,
	    .print = print,
	    .context = context,
	    .output = output,
	    .readers = NEW_ARRAY(struct sample_reader, runtime->threads),
	    .scanned = NEW_ARRAY(struct chunk_items, stride),
	};
	for (unsigned i = 0; i < runtime->threads; i++) {
		sample_reader_init(&order.readers[i], recording);
		order.readers[i].keep_deferred = order.readers[i].needs_only_first_fields = true;
	}
	struct error *error = print_all(&order, stride);
	uint64_t strays = 0;
	for (unsigned i = 0; i < runtime->threads; i++) {
		strays += order.readers[i].unknown_ids;
		sample_reader_free(&order.readers[i]);
	}
	/* A dump shows them. */
	if (!error && !options->records[RECORD_SAMPLE])
		samples_say_strays(recording, strays, runtime);
	for (size_t i = 0; i < stride; i++) {
		vec_free(&order.scanned[i].samples);
		vec_free(&order.scanned[i].all);
	}
	free(order.readers);
	free(order.scanned);
	vec_free(&order.waiting);
	vec_free(&order.spare);
	vec_free(&order.ready);
	vec_free(&order.keys);
	vec_free(&order.before_merge);
	arena_free(&order.traced);
	trace_merge_free(order.merge);
	vec_free(&order.chunks);
	vec_free(&order.held_chunks);
	return error;
}

struct error *order_read_sample(struct sample_reader *reader, const struct ordered_item *item)
{
	struct record record = recording_record_at(reader->recording, item->position);
	TRY(sample_parse(reader, &record));
	reader->sample.event = item->event;
	reader->sample.period = item->period;
	return NULL;
}
