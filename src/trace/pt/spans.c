/* Laying a queue's buffers end to end, and cutting them into pieces at PSBs. */
#include "trace/pt/pt.h"

enum {
	CUT_SIZE = 256 << 10,
	PADDING_LIMIT = 7,
	/* A PSB and the timestamp after it, which make the bytes unlike any others. */
	SIGNATURE_SIZE = 32,
};

typedef VEC(struct ipt_span) address_range_vec;

/* The payload before a PSB may end as a PSB begins, so it is the last of the pattern that counts.
 */
size_t ipt_find_psb(struct bytes bytes)
{
	static const char pattern[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";
	const uint8_t *found = memmem(bytes.data, bytes.size, pattern, PSB_SIZE);
	if (!found)
		return bytes.size;
	size_t at = found - bytes.data;
	while (at + PSB_SIZE + 2 <= bytes.size && !memcmp(bytes.data + at + PSB_SIZE, pattern, 2))
		at += 2;
	return at;
}

static struct bytes bytes_from(struct bytes bytes, size_t offset)
{
	return (struct bytes){bytes.data + offset, bytes.size - offset};
}

/* How many bytes at the start of a snapshot the one before it holds too. */
static size_t overlap_of(struct bytes earlier, struct bytes later, size_t *padding)
{
	struct bytes tail = {0};
	for (struct bytes rest = earlier;; rest = bytes_from(rest, PSB_SIZE)) {
		rest = bytes_from(rest, ipt_find_psb(rest));
		if (rest.size < SIGNATURE_SIZE)
			break;
		tail = rest;
	}
	if (!tail.size)
		return 0;
	const uint8_t *found = memmem(later.data, later.size, tail.data, tail.size - PADDING_LIMIT);
	if (!found)
		return 0;
	size_t end = found - later.data + tail.size - PADDING_LIMIT;
	for (*padding = PADDING_LIMIT;
	     *padding && end < later.size && later.data[end] == tail.data[tail.size - *padding]; end++)
		--*padding;
	return end;
}

/* Says whether the span goes on from the last, whose padding it then takes off. */
static void join(const struct trace *trace, const struct aux_buffer *buffer, struct ipt_span *last,
                 struct ipt_span *span)
{
	const struct ipt *ipt = trace->state;
	size_t padding = buffer[-1].offset + buffer[-1].bytes.size - buffer->offset;
	if (ipt->overlaps) {
		size_t overlap = overlap_of(buffer[-1].bytes, buffer->bytes, &padding);
		recording_release_around(trace->recording, buffer[-1].data_position, buffer[-1].bytes.size);
		span->bytes = bytes_from(span->bytes, overlap);
		span->position += overlap;
		span->continues = overlap;
	} else {
		span->continues = padding <= PADDING_LIMIT && !last->loss;
	}
	if (span->continues)
		last->bytes.size -= MIN(padding, last->bytes.size);
}

static void add_buffer(const struct trace *trace, const struct aux_queue *queue,
                       const struct aux_buffer *buffer, size_t *next_fragment,
                       address_range_vec *spans)
{
	const struct ipt *ipt = trace->state;
	struct ipt_span span = {
	    .bytes = buffer->bytes, .position = buffer->data_position, .reference = buffer->reference};
	if (spans->count)
		join(trace, buffer, vec_last(spans), &span);
	uint64_t start = buffer->offset, end = start + buffer->bytes.size;
	for (; !ipt->overlaps && *next_fragment < queue->fragments.count; ++*next_fragment) {
		const struct aux_fragment *fragment = &queue->fragments.items[*next_fragment];
		uint64_t fragment_end = fragment->offset + fragment->size;
		if (fragment_end > end)
			break;
		if (!(fragment->flags & AUX_TRUNCATED) || fragment_end < start)
			continue;
		struct ipt_span part = span;
		part.bytes.size = MIN(fragment_end - start, span.bytes.size);
		part.loss = fragment;
		vec_push(spans, part);
		span.bytes = bytes_from(span.bytes, part.bytes.size);
		span.position += part.bytes.size;
		span.continues = false;
		start = fragment_end;
	}
	vec_push(spans, span);
}

static void add_pieces(struct trace_pass *pass, uint32_t queue, struct ipt_span *span)
{
	bool cuts = execution_allows_cuts(pass);
	uint64_t start = 0, next_cut = CUT_SIZE;
	vec_push(&pass->pieces, (struct trace_piece){.queue = queue, .detail = span});
	for (;; span++) {
		while (cuts && next_cut < span->offset + span->bytes.size) {
			size_t from = next_cut - MIN(next_cut, span->offset);
			size_t at = from + ipt_find_psb(bytes_from(span->bytes, from));
			if (at + PSB_SIZE >= span->bytes.size)
				break;
			vec_last(&pass->pieces)->size = span->offset + at - start;
			vec_push(&pass->pieces,
			         (struct trace_piece){.queue = queue, .start = at, .detail = span});
			start = span->offset + at;
			next_cut = start + CUT_SIZE;
			recording_release_around(pass->trace->recording, span->position + from, at - from);
		}
		if (span->is_last)
			break;
		span[1].offset = span->offset + span->bytes.size;
	}
	vec_last(&pass->pieces)->size = span->offset + span->bytes.size - start;
}

struct error *ipt_plan(struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	for (uint32_t number = 0; number < trace->aux.queues.count; number++) {
		const struct aux_queue *queue = &trace->aux.queues.items[number];
		AUTO_VEC address_range_vec spans = {0};
		size_t next_fragment = 0;
		vec_each (buffer, &queue->buffers)
			add_buffer(trace, queue, buffer, &next_fragment, &spans);
		if (!spans.count)
			continue;
		vec_last(&spans)->is_last = true;
		add_pieces(pass, number,
		           arena_copy(&pass->arena, spans.items, spans.count * sizeof *spans.items));
	}
	return execution_plan(pass);
}
