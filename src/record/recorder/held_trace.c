#include "record/recorder/held_trace.h"

void held_trace_add(struct held_trace *trace, const struct ring_content *content, uint64_t limit)
{
	struct strbuf *bytes = &trace->bytes;
	for (size_t i = 0; i < ARRAY_COUNT(content->pieces); i++)
		strbuf_add(bytes, content->pieces[i].data, content->pieces[i].size);
	vec_push(&trace->sizes, content->size);
	trace->end = content->start + content->size;
	size_t first = 0;
	while (bytes->size - trace->dropped - trace->sizes.items[first] >= limit)
		trace->dropped += trace->sizes.items[first++];
	trace->sizes.count -= first;
	memmove(trace->sizes.items, trace->sizes.items + first,
	        trace->sizes.count * sizeof *trace->sizes.items);
	if (trace->dropped < limit)
		return;
	bytes->size -= trace->dropped;
	memmove(bytes->data, bytes->data + trace->dropped, bytes->size);
	trace->dropped = 0;
}

struct ring_content held_trace_take(struct held_trace *trace)
{
	size_t size = trace->bytes.size - trace->dropped;
	struct ring_content content = {.start = trace->end - size, .size = size};
	if (size)
		content.pieces[0] = (struct bytes){(uint8_t *)trace->bytes.data + trace->dropped, size};
	trace->bytes.size = trace->dropped = trace->sizes.count = 0;
	return content;
}

void held_trace_free(struct held_trace *trace)
{
	strbuf_free(&trace->bytes);
	vec_free(&trace->sizes);
}
