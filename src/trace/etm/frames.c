#include "trace/etm/frames.h"

enum {
	FIRST_RESERVED_ID = 0x70
};

/* An even byte is an id or seven bits of data; the last byte holds a further bit for each. */
static uint8_t *read_mixed_frame(struct span_reader *reader, const uint8_t *frame, uint8_t *out)
{
	const struct etm_span *span = reader->span;
	uint8_t own = span->unit->trace_id;
	for (unsigned at = 0; at < FRAME_SIZE; at += 2) {
		uint8_t extra = frame[FRAME_SIZE - 1] >> at / 2 & 1, next_id = reader->id;
		if (frame[at] & 1) {
			uint8_t id = frame[at] >> 1;
			reader->met_stranger |=
			    reader->id == own && id && id < FIRST_RESERVED_ID && !span->sources[id];
			next_id = extra ? reader->id : id;
			reader->id = id;
		} else if (reader->id == own && !reader->met_stranger) {
			*out++ = frame[at] | extra;
		}
		if (at + 2 < FRAME_SIZE && next_id == own && !reader->met_stranger)
			*out++ = frame[at + 1];
	}
	return out;
}

static uint8_t *read_plain_frame(const uint8_t *frame, uint8_t *out)
{
	unsigned extras = frame[FRAME_SIZE - 1];
	for (unsigned at = 0; at < FRAME_SIZE; at += 2, extras >>= 1) {
		out[at] = frame[at] | (extras & 1);
		out[at + 1] = frame[at + 1];
	}
	return out + FRAME_SIZE - 1;
}

size_t span_read(struct span_reader *reader, size_t until, uint8_t *out)
{
	const struct etm_span *span = reader->span;
	reader->met_stranger = false;
	if (!span->sources) {
		size_t size = until - reader->offset;
		memcpy(out, span->bytes.data + reader->offset, size);
		reader->offset = until;
		return size;
	}
	uint8_t *at = out;
	for (; reader->offset < until && !reader->met_stranger; reader->offset += FRAME_SIZE) {
		const uint8_t *frame = span->bytes.data + reader->offset;
		if (frame_changes_id(frame))
			at = read_mixed_frame(reader, frame, at);
		else if (reader->id == span->unit->trace_id)
			at = read_plain_frame(frame, at);
	}
	return at - out;
}
