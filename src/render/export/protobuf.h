/* The little of Protocol Buffers' wire format that pprof needs. */
#pragma once

#include "base/strbuf.h"

static inline void protobuf_varint(struct strbuf *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		strbuf_putc(out, (char)(value | 0x80));
	strbuf_putc(out, (char)value);
}

/* Zero is every field's default, and so is not written. */
static inline void protobuf_number(struct strbuf *out, unsigned field, uint64_t value)
{
	if (!value)
		return;
	protobuf_varint(out, field << 3);
	protobuf_varint(out, value);
}

static inline void protobuf_bytes(struct strbuf *out, unsigned field, const void *data, size_t size)
{
	protobuf_varint(out, field << 3 | 2);
	protobuf_varint(out, size);
	strbuf_add(out, data, size);
}

/* Writes a message or a packed list, and empties it. */
static inline void protobuf_nested(struct strbuf *out, unsigned field, struct strbuf *content)
{
	protobuf_bytes(out, field, content->data, content->size);
	content->size = 0;
}
