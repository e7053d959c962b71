/*
 * All parsing of untrusted bytes goes through a cursor. A read past the end gives zeros and sets
 * `overrun`, which stays set: read a whole structure, then check once.
 */
#pragma once

#include "base/basics.h"

#include <string.h>

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

struct cursor {
	const uint8_t *at, *end;
	bool swap; /* the bytes are not in the host's order */
	bool overrun;
};

static inline uint16_t load_u16(const void *at, bool swap)
{
	uint16_t value;
	memcpy(&value, at, sizeof value);
	return swap ? __builtin_bswap16(value) : value;
}

static inline uint32_t load_u32(const void *at, bool swap)
{
	uint32_t value;
	memcpy(&value, at, sizeof value);
	return swap ? __builtin_bswap32(value) : value;
}

static inline uint64_t load_u64(const void *at, bool swap)
{
	uint64_t value;
	memcpy(&value, at, sizeof value);
	return swap ? __builtin_bswap64(value) : value;
}

static inline struct cursor cursor_over(struct bytes bytes, bool swap)
{
	const uint8_t *data = bytes.data ? bytes.data : (const uint8_t *)"";
	return (struct cursor){.at = data, .end = data + bytes.size, .swap = swap};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->overrun = true;
}

/* Steps over `size` bytes and returns the first, or NULL if there are too few. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
	if (UNLIKELY(size > cursor_left(cursor))) {
		cursor_fail(cursor);
		return NULL;
	}
	cursor->at += size;
	return cursor->at - size;
}

/* Steps over `count` items of a small, non-zero size, safe from overflow. */
static inline const uint8_t *cursor_take_array(struct cursor *cursor, uint64_t count, size_t size)
{
	return cursor_take(cursor, count > cursor_left(cursor) ? UINT64_MAX : count * size);
}

static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t size)
{
	const uint8_t *data = cursor_take(cursor, size);
	return data ? (struct bytes){data, size} : (struct bytes){cursor->end, 0};
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	const uint8_t *at = cursor_take(cursor, 1);
	return at ? *at : 0;
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	const uint8_t *at = cursor_take(cursor, 2);
	return at ? load_u16(at, cursor->swap) : 0;
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	const uint8_t *at = cursor_take(cursor, 4);
	return at ? load_u32(at, cursor->swap) : 0;
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	const uint8_t *at = cursor_take(cursor, 8);
	return at ? load_u64(at, cursor->swap) : 0;
}

/* A NUL-terminated string in place; "" and an overrun if it has no end. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *nul = memchr(cursor->at, 0, cursor_left(cursor));
	if (!nul) {
		cursor_fail(cursor);
		return "";
	}
	return (const char *)cursor_take(cursor, nul - cursor->at + 1);
}

uint64_t cursor_uleb(struct cursor *cursor);
int64_t cursor_sleb(struct cursor *cursor);

/* The part of `whole` at [offset, offset + size), if it lies inside. */
static inline bool bytes_slice(struct bytes whole, uint64_t offset, uint64_t size,
                               struct bytes *part)
{
	if (offset > whole.size || size > whole.size - offset)
		return false;
	*part = (struct bytes){offset ? whole.data + offset : whole.data, size};
	return true;
}
