#include "base/text_file.h"

#include <ctype.h>
#include <inttypes.h>

struct bytes skip_byte_order_mark(struct bytes text)
{
	static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
	if (text.size < sizeof mark || memcmp(text.data, mark, sizeof mark) != 0)
		return text;
	return (struct bytes){text.data + sizeof mark, text.size - sizeof mark};
}

struct bytes text_take_line(struct cursor *rest, bool *has_ending)
{
	/* The search goes by windows, or each line of a file without LF would search all of it. */
	const size_t window = 256;
	const uint8_t *ending = NULL;
	size_t left = cursor_left(rest);
	for (size_t done = 0; done < left && !ending; done += window) {
		const uint8_t *from = rest->at + done;
		size_t size = MIN(left - done, window);
		ending = memchr(from, '\n', size);
		ending = memchr(from, '\r', ending ? (size_t)(ending - from) : size) ?: ending;
	}
	struct bytes line = cursor_bytes(rest, ending ? (size_t)(ending - rest->at) : left);
	*has_ending = ending;
	if (ending && cursor_u8(rest) == '\r' && cursor_left(rest) && *rest->at == '\n')
		cursor_u8(rest);
	return line;
}

struct line_reader {
	text_line_taker *take;
	void *context;
	struct strbuf unread;
	uint64_t number, offset; /* of the last line; of the unread text */
	uint64_t first_with_nul;
};

static struct bytes trim(struct bytes line)
{
	while (line.size && isspace(line.data[line.size - 1]))
		line.size--;
	while (line.size && isspace(*line.data))
		line = (struct bytes){line.data + 1, line.size - 1};
	return line;
}

/* The first `size` unread bytes end in LF. */
static void take_lines(struct line_reader *reader, size_t size)
{
	struct bytes whole = {(const uint8_t *)reader->unread.data, size};
	bool may_have_nul = memchr(whole.data, 0, size), has_ending;
	for (struct cursor rest = cursor_over(whole, false); cursor_left(&rest);) {
		struct bytes line = text_take_line(&rest, &has_ending);
		uint64_t offset = reader->offset + (line.data - whole.data);
		line = trim(reader->number++ ? line : skip_byte_order_mark(line));
		char *text = (char *)line.data;
		text[line.size] = 0;
		if (may_have_nul && strlen(text) != line.size)
			reader->first_with_nul = reader->first_with_nul ?: reader->number;
		else if (line.size)
			reader->take(reader->context,
			             (struct text_line){text, line.size, reader->number, offset});
	}
	reader->offset += size;
	reader->unread.size -= size;
	memmove(reader->unread.data, whole.data + size, reader->unread.size);
}

static void take_piece(void *context, size_t added)
{
	struct line_reader *reader = context;
	const char *last = memrchr(reader->unread.data + reader->unread.size - added, '\n', added);
	if (last)
		take_lines(reader, last + 1 - reader->unread.data);
}

static struct error *take_rest(struct line_reader *reader, const char *path)
{
	strbuf_putc(&reader->unread, '\n');
	take_lines(reader, reader->unread.size);
	return reader->first_with_nul
	           ? error_new("%s: holds NUL bytes in line %" PRIu64 "; save it as UTF-8", path,
	                       reader->first_with_nul)
	           : NULL;
}

struct error *text_file_read(const char *path, size_t limit, text_line_taker *take, void *context)
{
	struct line_reader reader = {.take = take, .context = context};
	struct error *error = file_read_through(path, limit, &reader.unread, take_piece, &reader);
	error = error ?: take_rest(&reader, path);
	strbuf_free(&reader.unread);
	return error;
}

struct error *text_read(const char *path, struct strbuf text, text_line_taker *take, void *context)
{
	struct line_reader reader = {.take = take, .context = context, .unread = text};
	struct error *error = take_rest(&reader, path);
	strbuf_free(&reader.unread);
	return error;
}
