/* A growable byte string, with number formatting that is fast enough for per-sample output. */
#pragma once

#include "base/basics.h"

#include <stdarg.h>
#include <string.h>

struct strbuf {
	char *data; /* not terminated; see strbuf_string */
	size_t size, capacity;
};

void strbuf_grow(struct strbuf *buffer, size_t extra);

/* Lengthens the string by `size` bytes, which the caller fills. */
static inline char *strbuf_extend(struct strbuf *buffer, size_t size)
{
	if (UNLIKELY(!buffer->data || size >= buffer->capacity - buffer->size))
		strbuf_grow(buffer, size);
	buffer->size += size;
	return buffer->data + buffer->size - size;
}

static inline void strbuf_add(struct strbuf *buffer, const void *data, size_t size)
{
	if (size)
		memcpy(strbuf_extend(buffer, size), data, size);
}

static inline void strbuf_puts(struct strbuf *buffer, const char *text)
{
	strbuf_add(buffer, text, strlen(text));
}

static inline void strbuf_putc(struct strbuf *buffer, char byte)
{
	*strbuf_extend(buffer, 1) = byte;
}

/* Appends nothing if `count` is negative. */
static inline void strbuf_repeat(struct strbuf *buffer, char byte, ptrdiff_t count)
{
	if (count > 0)
		memset(strbuf_extend(buffer, count), byte, count);
}

/* Moves what follows `at` aside for the text. */
void strbuf_insert(struct strbuf *buffer, size_t at, const char *text);

/* Puts spaces before what follows `start`, until that is `width` bytes long. */
void strbuf_align_right(struct strbuf *buffer, size_t start, int width);

void strbuf_printf(struct strbuf *buffer, const char *format, ...) PRINTF_LIKE(2);
void strbuf_vprintf(struct strbuf *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Appends the formatted arguments of the printf-like function that it stands in. */
#define STRBUF_PRINT_ARGUMENTS(buffer, format)            \
	do {                                                  \
		va_list format_arguments;                         \
		va_start(format_arguments, format);               \
		strbuf_vprintf(buffer, format, format_arguments); \
		va_end(format_arguments);                         \
	} while (0)

/* Numbers right-aligned in at least `width` columns, filled with `fill` (' ' or '0'). */
void strbuf_decimal(struct strbuf *buffer, uint64_t value, int width, char fill);
void strbuf_hex(struct strbuf *buffer, uint64_t value, int width, char fill);

/* Appends the value as "%*.2f" would. */
void strbuf_two_decimals(struct strbuf *buffer, double value, int width);

/* The content as a C string, valid until the next change. */
const char *strbuf_string(struct strbuf *buffer) __attribute__((returns_nonnull));

/* The content as a C string for the caller to free; the buffer is left empty. */
char *strbuf_take(struct strbuf *buffer) __attribute__((returns_nonnull));

void strbuf_free(struct strbuf *buffer);
