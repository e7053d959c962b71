/* Sorting a queue's bytes into spans, and those into pieces. Nothing here reads a packet. */
#include "trace/etm/frames.h"

#include "base/sort.h"

enum {
	CUT_SIZE = 256 << 10,
	PADDING_LIMIT = 64,
};

struct lister {
	const struct recording *recording;
	const struct etm *etm;
	const struct aux_queue *queue;
	const struct etm_unit **sources; /* by trace id */
	bool cuts;
	etm_span_vec *spans;
	uint64_t covered; /* the AUX offset that was reached, since snapshots overlap */
};

static const struct etm_unit *unit_of_cpu(const struct etm *etm, int32_t cpu)
{
	vec_each (unit, &etm->units)
		if (unit->cpu == cpu)
			return unit;
	return etm->units.items;
}

/* Ids are unique only among the units that share a sink. */
static void name_sources(struct lister *lister)
{
	const struct etm_unit *own = unit_of_cpu(lister->etm, lister->queue->cpu);
	vec_each (unit, &lister->etm->units)
		if (unit->trace_id && (!lister->sources[unit->trace_id] || unit->sink == own->sink))
			lister->sources[unit->trace_id] = unit;
	if (own->trace_id)
		lister->sources[own->trace_id] = own;
}

static struct etm_span span_from(struct etm_span span, size_t offset)
{
	span.bytes = (struct bytes){span.bytes.data + offset, span.bytes.size - offset};
	span.position += offset;
	span.aux_offset += offset;
	return span;
}

/* `ids` has the trace id in force at each cut. */
static void add_cut_spans(struct lister *lister, struct etm_span whole, const u32_vec *ids)
{
	bool speculates = whole.unit->registers[TRCIDR8];
	size_t stride = lister->cuts && !speculates ? CUT_SIZE : whole.bytes.size;
	for (size_t offset = 0; offset < whole.bytes.size; offset += stride) {
		struct etm_span span = span_from(whole, offset);
		span.size = MIN(stride, span.bytes.size);
		span.follows_cut = offset;
		span.first_id = ids ? ids->items[offset / CUT_SIZE] : 0;
		span.ends_in_loss &= span.size == span.bytes.size;
		vec_push(lister->spans, span);
	}
}

/* Takes the frames before the first barrier, and returns their size. */
static size_t add_frames(struct lister *lister, struct etm_span span)
{
	AUTO_VEC u32_vec ids_at_cuts = {0};
	AUTO_VEC u32_vec present = {0};
	bool is_present[TRACE_ID_COUNT] = {0};
	uint8_t id = 0;
	size_t size = 0;
	for (; size < span.bytes.size; size += FRAME_SIZE) {
		const uint8_t *frame = span.bytes.data + size;
		if (size % CUT_SIZE == 0) {
			vec_push(&ids_at_cuts, id);
			recording_release_around(lister->recording, span.position + size,
			                         MIN(span.bytes.size - size, CUT_SIZE));
		}
		if (!frame_changes_id(frame))
			continue;
		if (frame_is_barrier(frame))
			break;
		for (unsigned at = 0; at < FRAME_SIZE; at += 2) {
			if (!(frame[at] & 1))
				continue;
			id = frame[at] >> 1;
			if (lister->sources[id] && !is_present[id])
				vec_push(&present, id);
			is_present[id] = true;
		}
	}
	span.ends_in_loss |= size < span.bytes.size;
	span.bytes.size = size;
	span.sources = lister->sources;
	vec_each (source, &present) {
		span.unit = lister->sources[*source];
		add_cut_spans(lister, span, &ids_at_cuts);
	}
	return size;
}

static bool is_raw(const struct lister *lister, const struct aux_fragment *fragment)
{
	if (!fragment && !lister->queue->fragments.count)
		return lister->etm->units.items->is_ete;
	return (fragment ? fragment : lister->queue->fragments.items)->flags & AUX_CORESIGHT_RAW;
}

/* The part of a buffer between two AUX offsets. */
static void add_stretch(struct lister *lister, const struct aux_buffer *buffer, uint64_t from,
                        uint64_t to, const struct aux_fragment *fragment)
{
	from = MAX(MAX(from, lister->covered), buffer->offset);
	if (from >= to || from - buffer->offset >= buffer->bytes.size)
		return;
	size_t start = from - buffer->offset, size = MIN(to - from, buffer->bytes.size - start);
	lister->covered = from + size;
	struct etm_span span = {.bytes = {buffer->bytes.data + start, size},
	                        .position = buffer->data_position + start,
	                        .aux_offset = from,
	                        .fragment = fragment,
	                        .ends_in_loss = fragment && fragment->flags & AUX_TRUNCATED};
	if (is_raw(lister, fragment)) {
		int32_t cpu = lister->queue->cpu;
		span.unit = unit_of_cpu(lister->etm, cpu < 0 && fragment ? fragment->cpu : cpu);
		add_cut_spans(lister, span, NULL);
		return;
	}
	span.bytes.size -= size % FRAME_SIZE;
	while (span.bytes.size) {
		size_t taken = add_frames(lister, span) + FRAME_SIZE;
		span = span_from(span, MIN(taken, span.bytes.size));
	}
}

/* In a snapshot, a record's offset is where its data ends. */
static uint64_t fragment_end(const struct aux_fragment *fragment)
{
	return fragment->offset + (fragment->flags & AUX_OVERWRITE ? 0 : fragment->size);
}

/* Bytes that no AUX record speaks for are padding, unless the record was lost. */
static void add_unclaimed(struct lister *lister, const struct aux_buffer *buffer, uint64_t until)
{
	uint64_t from = MAX(lister->covered, buffer->offset);
	if (until > from && (until - from >= PADDING_LIMIT || !lister->queue->fragments.count))
		add_stretch(lister, buffer, from, until, NULL);
}

static void add_buffer(struct lister *lister, const struct aux_buffer *buffer, size_t *next)
{
	const struct aux_queue *queue = lister->queue;
	uint64_t end = buffer->offset + buffer->bytes.size;
	for (; *next < queue->fragments.count; ++*next) {
		const struct aux_fragment *fragment = &queue->fragments.items[*next];
		uint64_t to = fragment_end(fragment), from = to - MIN(to, fragment->size);
		if (from >= end && fragment->size)
			break;
		if (!fragment->size)
			continue;
		add_unclaimed(lister, buffer, from);
		add_stretch(lister, buffer, from, to, fragment);
		if (to > end)
			return;
	}
	add_unclaimed(lister, buffer, end);
}

void etm_list_spans(const struct trace *trace, const struct aux_queue *queue,
                    const struct aux_buffer *only, bool cuts, struct arena *arena,
                    etm_span_vec *spans)
{
	struct lister lister = {.recording = trace->recording,
	                        .etm = trace->state,
	                        .queue = queue,
	                        .cuts = cuts,
	                        .spans = spans};
	lister.sources = ARENA_ARRAY(arena, const struct etm_unit *, TRACE_ID_COUNT);
	name_sources(&lister);
	size_t next_fragment = 0;
	if (only) {
		if (queue->fragments.count)
			next_fragment = count_at_most(&queue->fragments.items->reach, queue->fragments.count,
			                              sizeof *queue->fragments.items, only->offset);
		add_buffer(&lister, only, &next_fragment);
		return;
	}
	vec_each (buffer, &queue->buffers) {
		if (buffer != queue->buffers.items && buffer->offset < buffer[-1].offset)
			lister.covered = 0;
		add_buffer(&lister, buffer, &next_fragment);
	}
}

/* A thread's trace is one stream on whichever CPU it ran. */
static void add_pieces(struct trace_pass *pass, uint32_t number, const etm_span_vec *listed,
                       bool cuts)
{
	bool is_of_thread = pass->trace->aux.queues.items[number].cpu < 0;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, listed->count);
	for (size_t i = 0; i < listed->count; i++)
		order[i] = (struct sort_pair){is_of_thread ? 0 : (uint32_t)listed->items[i].unit->cpu, i};
	sort_pairs(order, listed->count);
	struct etm_span *spans = ARENA_ARRAY(&pass->arena, struct etm_span, listed->count);
	size_t piece_bytes = 0;
	for (size_t i = 0; i < listed->count; i++) {
		spans[i] = listed->items[order[i].value];
		if (!i || order[i].key != order[i - 1].key || (cuts && piece_bytes >= CUT_SIZE)) {
			vec_push(
			    &pass->pieces,
			    (struct trace_piece){.queue = number, .stream = order[i].key, .detail = &spans[i]});
			piece_bytes = 0;
		}
		vec_last(&pass->pieces)->size++;
		piece_bytes += spans[i].size;
	}
}

struct error *etm_plan(struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	bool cuts = execution_allows_cuts(pass);
	for (uint32_t number = 0; number < trace->aux.queues.count; number++) {
		AUTO_VEC etm_span_vec spans = {0};
		etm_list_spans(trace, &trace->aux.queues.items[number], NULL, cuts, &pass->arena, &spans);
		add_pieces(pass, number, &spans, cuts);
	}
	if (trace->aux.size && !pass->pieces.count)
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: none of its CoreSight data comes from a trace unit that it lists",
		            trace->recording->path);
	return execution_plan(pass);
}
