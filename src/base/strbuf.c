#include "base/strbuf.h"

#include "base/vec.h"

#include <stdio.h>

void strbuf_grow(struct strbuf *buffer, size_t extra)
{
	if (extra > SIZE_MAX / 2)
		out_of_memory();
	size_t needed = buffer->size + extra + 1;
	buffer->data = vec_grow(buffer->data, &buffer->capacity, MAX(needed, 64), 1);
}

void strbuf_vprintf(struct strbuf *buffer, const char *format, va_list arguments)
{
	va_list again;
	va_copy(again, arguments);
	char *end = strbuf_extend(buffer, 0);
	size_t room = buffer->capacity - buffer->size;
	int length = vsnprintf(end, room, format, arguments);
	if (length > 0) {
		end = strbuf_extend(buffer, length);
		if ((size_t)length >= room)
			vsnprintf(end, (size_t)length + 1, format, again);
	}
	va_end(again);
}

static char *open_gap(struct strbuf *buffer, size_t at, size_t size)
{
	size_t moved = buffer->size - at;
	strbuf_extend(buffer, size);
	memmove(buffer->data + at + size, buffer->data + at, moved);
	return buffer->data + at;
}

void strbuf_insert(struct strbuf *buffer, size_t at, const char *text)
{
	size_t size = strlen(text);
	memcpy(open_gap(buffer, at, size), text, size);
}

void strbuf_align_right(struct strbuf *buffer, size_t start, int width)
{
	ptrdiff_t room = width - (ptrdiff_t)(buffer->size - start);
	if (room > 0)
		memset(open_gap(buffer, start, room), ' ', room);
}

void strbuf_printf(struct strbuf *buffer, const char *format, ...)
{
	STRBUF_PRINT_ARGUMENTS(buffer, format);
}

/* Makes room for a number of `count` digits, fills what it leaves of the width, and gives its end.
 */
static inline char *room_for_digits(struct strbuf *buffer, int count, int width, char fill)
{
	enum {
		USUAL_WIDTH = 16 /* a fill of a fixed size takes one instruction */
	};
	int size = MAX(count, width);
	char *start = strbuf_extend(buffer, size + USUAL_WIDTH);
	buffer->size -= USUAL_WIDTH;
	if (UNLIKELY(width > USUAL_WIDTH))
		memset(start, fill, width);
	else
		memset(start, fill, USUAL_WIDTH);
	return start + size;
}

void strbuf_decimal(struct strbuf *buffer, uint64_t value, int width, char fill)
{
	static const char pairs[] = "0001020304050607080910111213141516171819"
	                            "2021222324252627282930313233343536373839"
	                            "4041424344454647484950515253545556575859"
	                            "6061626364656667686970717273747576777879"
	                            "8081828384858687888990919293949596979899";
	int count = 1;
	for (uint64_t tenth = value / 10, power = 1; power <= tenth; power *= 10)
		count++;
	char *at = room_for_digits(buffer, count, width, fill);
	for (; count >= 2; value /= 100, count -= 2) {
		at -= 2;
		memcpy(at, pairs + value % 100 * 2, 2);
	}
	if (count)
		at[-1] = (char)('0' + value);
}

void strbuf_hex(struct strbuf *buffer, uint64_t value, int width, char fill)
{
	int count = 16 - __builtin_clzll(value | 1) / 4;
	for (char *at = room_for_digits(buffer, count, width, fill); count--; value >>= 4)
		*--at = "0123456789abcdef"[value & 15];
}

void strbuf_two_decimals(struct strbuf *buffer, double value, int width)
{
	/* Near a tie, only printf's exact arithmetic rounds as perf's output does. */
	if (value >= 0 && value < 1e6) {
		double scaled = value * 100 + 0.5;
		uint64_t hundredths = (uint64_t)scaled;
		double excess = scaled - (double)hundredths;
		if (excess > 1e-6 && excess < 1 - 1e-6) {
			strbuf_decimal(buffer, hundredths / 100, width - 3, ' ');
			strbuf_putc(buffer, '.');
			strbuf_decimal(buffer, hundredths % 100, 2, '0');
			return;
		}
	}
	strbuf_printf(buffer, "%*.2f", width, value);
}

const char *strbuf_string(struct strbuf *buffer)
{
	*strbuf_extend(buffer, 0) = '\0';
	return buffer->data;
}

char *strbuf_take(struct strbuf *buffer)
{
	char *text = (char *)strbuf_string(buffer);
	*buffer = (struct strbuf){0};
	return text;
}

void strbuf_free(struct strbuf *buffer)
{
	free(buffer->data);
	*buffer = (struct strbuf){0};
}
