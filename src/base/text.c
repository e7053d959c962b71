#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

const char *path_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

char *path_folder(const char *path)
{
	return xasprintf("%.*s.", (int)(path_base_name(path) - path), path);
}

void text_split(const char *text, const char *separators, struct arena *arena, string_vec *pieces)
{
	while (*(text += strspn(text, separators))) {
		size_t length = strcspn(text, separators);
		vec_push(pieces, arena_copy(arena, text, length));
		text += length;
	}
}

bool text_to_u64(const char *text, int base, uint64_t *value)
{
	char *end;
	errno = 0;
	*value = strtoull(text, &end, base);
	return isxdigit((unsigned char)*text) && !*end && errno == 0;
}

bool text_to_double(const char *text, double *value)
{
	char *end;
	*value = strtod(text, &end);
	return end != text && !*end && isfinite(*value);
}

unsigned utf8_character_size(const char *data, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)data;
	if (bytes[0] < 0x80)
		return 1;
	unsigned length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || length > size)
		return 0;
	uint32_t code = bytes[0] & 0x7fu >> length;
	for (unsigned i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void strbuf_hide_separator(struct strbuf *buffer, size_t start, const char *separator)
{
	if (!separator || !*separator)
		return;
	size_t size = MAX(utf8_character_size(separator, strlen(separator)), 1);
	for (size_t at = start; at + size <= buffer->size; at++)
		if (buffer->data[at] == *separator && !memcmp(buffer->data + at, separator, size))
			memset(buffer->data + at, '.', size);
}

void strbuf_drop_character(struct strbuf *buffer)
{
	while (buffer->size)
		if ((buffer->data[--buffer->size] & 0xc0) != 0x80)
			return;
}

/* The size of the character at `data` if a terminal only displays it, else 0. */
static unsigned harmless_size(const char *data, size_t size)
{
	uint8_t first = data[0];
	if (LIKELY(first < 0x80))
		return (first >= ' ' && first != 0x7f) || first == '\t';
	unsigned length = utf8_character_size(data, size);
	bool c1_control = length == 2 && first == 0xc2 && (uint8_t)data[1] < 0xa0;
	return c1_control ? 0 : length;
}

/* Tells whether each of eight bytes is from ' ' to '~'. */
static bool all_printable(uint64_t bytes)
{
	const uint64_t ones = UINT64_MAX / 255;
	return !((bytes | (bytes - ones * ' ') | (bytes + ones)) & ones * 0x80);
}

void strbuf_add_visible(struct strbuf *buffer, const char *data, size_t size)
{
	size_t copied = 0;
	for (size_t at = 0; at < size;) {
		if (size - at >= 8 && all_printable(*(const unaligned_u64 *)(data + at))) {
			at += 8;
			continue;
		}
		unsigned length = harmless_size(data + at, size - at);
		if (LIKELY(length)) {
			at += length;
			continue;
		}
		strbuf_add(buffer, data + copied, at - copied);
		strbuf_puts(buffer, "\\x");
		strbuf_hex(buffer, (uint8_t)data[at], 2, '0');
		copied = ++at;
	}
	if (copied < size)
		strbuf_add(buffer, data + copied, size - copied);
}

size_t edit_distance(const char *a, const char *b)
{
	size_t columns = strlen(b) + 1, length = strlen(a);
	AUTO_FREE size_t *cells = NEW_ARRAY(size_t, 3 * columns);
	for (size_t i = 0; i <= length; i++) {
		size_t *row = cells + i % 3 * columns;
		const size_t *above = cells + (i + 2) % 3 * columns;
		const size_t *two_above = cells + (i + 1) % 3 * columns;
		for (size_t j = 0; j < columns; j++) {
			if (!i || !j) {
				row[j] = i + j;
				continue;
			}
			size_t gap = MIN(above[j], row[j - 1]) + 1;
			row[j] = MIN(gap, above[j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return cells[length % 3 * columns + columns - 1];
}
