#include "trace/merge.h"

#include "trace/decoder.h"

struct stream {
	struct trace_reader *reader; /* NULL once it has finished */
	size_t next_piece, end_piece;
	bool in_piece;
	uint64_t time;                /* of the latest item */
	VEC(struct trace_item) items; /* of one step */
	size_t taken;
	struct arena arena; /* what they point to */
};

struct trace_merge {
	struct trace_pass pass;
	VEC(struct stream) streams;
	VEC(struct stream *) heap;     /* those with items, by the time of the next one */
	struct key_table shown_images; /* of gaps that are shown once */
};

static const void *keep(struct arena *arena, const void *data, size_t size)
{
	return size ? arena_copy(arena, data, size) : NULL;
}

static void keep_arrays(struct sample *sample, struct arena *arena)
{
	sample->chain = keep(arena, sample->chain, sample->chain_count * sizeof *sample->chain);
	sample->branches =
	    keep(arena, sample->branches, sample->branch_count * sizeof *sample->branches);
	sample->raw.data = keep(arena, sample->raw.data, sample->raw.size);
	sample->instruction.data = keep(arena, sample->instruction.data, sample->instruction.size);
}

static void hold_sample(void *context, const struct sample *sample)
{
	struct stream *stream = context;
	vec_reserve(&stream->items, stream->items.count + 1);
	struct trace_item *item = &stream->items.items[stream->items.count++];
	item->time = stream->time = MIN(sample_moment(sample).time, TRACE_END_TIME);
	item->is_gap = false;
	item->sample = *sample;
	keep_arrays(&item->sample, &stream->arena);
}

static void hold_gap(void *context, const struct trace_gap *gap)
{
	struct stream *stream = context;
	stream->time = gap->time ? MIN(gap->time, TRACE_END_TIME) : stream->time;
	vec_push(&stream->items,
	         (struct trace_item){.time = stream->time, .is_gap = true, .gap = *gap});
}

/* Leaves the stream with no items only at its end. */
static struct error *refill(struct stream *stream)
{
	stream->items.count = stream->taken = 0;
	arena_free(&stream->arena);
	while (stream->reader && !stream->items.count) {
		struct trace_reader *reader = stream->reader;
		if (stream->in_piece) {
			stream->in_piece = reader->trace->decoder->step(reader);
		} else if (stream->next_piece < stream->end_piece) {
			TRY(reader->trace->decoder->begin(reader,
			                                  &reader->pass->pieces.items[stream->next_piece++]));
			stream->in_piece = true;
		} else {
			trace_reader_finish(reader);
			stream->reader = NULL;
		}
	}
	return NULL;
}

static uint64_t next_time(const struct stream *stream)
{
	return stream->items.items[stream->taken].time;
}

/* At equal times a stream keeps its place, so that the samples of one moment stay together. */
static void sink_down(struct trace_merge *merge, size_t at)
{
	struct stream **heap = merge->heap.items;
	for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		child +=
		    child + 1 < merge->heap.count && next_time(heap[child + 1]) < next_time(heap[child]);
		if (next_time(heap[at]) <= next_time(heap[child]))
			return;
		struct stream *later = heap[at];
		heap[at] = heap[child];
		heap[child] = later;
	}
}

struct error *trace_merge_new(const struct trace *trace, uint32_t needs,
                              struct trace_merge **result)
{
	struct trace_merge *merge = *result = NEW(struct trace_merge);
	merge->shown_images = KEY_TABLE(1, 1);
	TRY(trace_pass_begin(&merge->pass, trace, needs | TRACE_NEEDS_EACH | TRACE_NEEDS_TIME));
	const struct trace_piece *pieces = merge->pass.pieces.items;
	for (size_t i = 0; i < merge->pass.pieces.count; i++) {
		if (!i || !trace_same_stream(&pieces[i], &pieces[i - 1]))
			vec_push(&merge->streams, (struct stream){.next_piece = i});
		vec_last(&merge->streams)->end_piece = i + 1;
	}
	vec_each (stream, &merge->streams) {
		stream->reader =
		    trace_reader_new(&merge->pass, (struct trace_sink){hold_sample, hold_gap, stream});
		TRY(refill(stream));
		if (stream->items.count)
			vec_push(&merge->heap, stream);
	}
	for (size_t i = merge->heap.count / 2; i--;)
		sink_down(merge, i);
	return NULL;
}

void trace_merge_free(struct trace_merge *merge)
{
	if (!merge)
		return;
	vec_each (stream, &merge->streams) {
		trace_reader_finish(stream->reader);
		vec_free(&stream->items);
		arena_free(&stream->arena);
	}
	trace_pass_end(&merge->pass);
	vec_free(&merge->streams);
	vec_free(&merge->heap);
	key_table_free(&merge->shown_images);
	free(merge);
}

static struct error *take_next(struct trace_merge *merge, uint64_t limit, struct arena *arena,
                               const struct trace_item **item)
{
	*item = NULL;
	if (!merge->heap.count || next_time(merge->heap.items[0]) >= limit)
		return NULL;
	struct stream *stream = merge->heap.items[0];
	struct trace_item *copy =
	    arena_copy(arena, &stream->items.items[stream->taken++], sizeof *copy);
	if (!copy->is_gap)
		keep_arrays(&copy->sample, arena);
	*item = copy;
	if (stream->taken == stream->items.count)
		TRY(refill(stream));
	if (!stream->items.count)
		merge->heap.items[0] = merge->heap.items[--merge->heap.count];
	sink_down(merge, 0);
	return NULL;
}

static bool is_repeated_gap(struct trace_merge *merge, const struct trace_item *item)
{
	return item && item->is_gap && item->gap.is_shown_once &&
	       (*key_table_at(&merge->shown_images, &(uint64_t){item->gap.mapping->image}))++;
}

struct error *trace_merge_take(struct trace_merge *merge, uint64_t limit, struct arena *arena,
                               const struct trace_item **item)
{
	do
		TRY(take_next(merge, limit, arena, item));
	while (is_repeated_gap(merge, *item));
	return NULL;
}
