#include "tui/line.h"

#include "base/text.h"

enum {
	TAB_STOP = 8
};

static void add_glyph(struct line *line, enum look look, wchar_t character, int width)
{
	vec_push(&line->glyphs, (struct glyph){character, width, look, false});
	line->width += width;
}

/* These reorder the text around them. */
static bool sets_direction(wchar_t character)
{
	return (character >= 0x202a && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

static void add_character(struct line *line, enum look look, wchar_t character)
{
	static const wchar_t drawn[] = L"─│┌┐└┘├╭╰→←↑↓▸·…", in_ascii[] = L"-|+++++/\\><^v>.~";
	int width = sets_direction(character) ? -1 : wcwidth(character);
	const wchar_t *known = width < 0 ? wcschr(drawn, character) : NULL;
	if (width >= 0) {
		add_glyph(line, look, character, width);
	} else if (known) {
		add_glyph(line, look, in_ascii[known - drawn], 1);
	} else {
		AUTO_FREE char *code = xasprintf("\\u%04x", (unsigned)character);
		for (const char *at = code; *at; at++)
			add_glyph(line, look, *at, 1);
	}
}

void line_puts(struct line *line, enum look look, const char *text)
{
	AUTO(strbuf_free) struct strbuf visible = {0};
	strbuf_puts_visible(&visible, text);
	int origin = line->width;
	for (size_t at = 0, size; at < visible.size; at += size) {
		const uint8_t *bytes = (const uint8_t *)visible.data + at;
		size = utf8_character_size(visible.data + at, visible.size - at);
		wchar_t character = size == 1 ? *bytes : *bytes & 0x7f >> size;
		for (size_t i = 1; i < size; i++)
			character = character << 6 | (bytes[i] & 0x3f);
		if (character == '\t')
			line_pad(line, line->width + TAB_STOP - (line->width - origin) % TAB_STOP);
		else
			add_character(line, look, character);
	}
}

void line_printf(struct line *line, enum look look, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&text, format);
	line_puts(line, look, strbuf_string(&text));
}

void line_pad(struct line *line, int column)
{
	while (line->width < column)
		add_glyph(line, LOOK_PLAIN, ' ', 1);
}

void line_reverse(struct line *line, int column)
{
	int width = line->width;
	for (size_t i = line->glyphs.count; i-- && width > column; width -= line->glyphs.items[i].width)
		line->glyphs.items[i].is_reversed = true;
}

void line_cut(struct line *line, int width)
{
	while (line->glyphs.count && line->width > width)
		line->width -= line->glyphs.items[--line->glyphs.count].width;
}

void line_restyle(struct line *line, int column, enum look look)
{
	vec_each (glyph, &line->glyphs) {
		if (column <= 0)
			glyph->look = look;
		column -= glyph->width;
	}
}

void line_to_text(const struct line *line, struct strbuf *text)
{
	size_t count = line->glyphs.count;
	while (count && line->glyphs.items[count - 1].character == ' ')
		count--;
	for (size_t i = 0; i < count; i++) {
		wchar_t character = line->glyphs.items[i].character;
		if (character < 0x80)
			strbuf_putc(text, (char)character);
		else
			strbuf_printf(text, "%lc", (wint_t)character);
	}
}

struct line *lines_add_headings(line_vec *lines)
{
	vec_push(lines, (struct line){.heads_columns = true});
	return vec_last(lines);
}

void line_free(struct line *line)
{
	vec_free(&line->glyphs);
	*line = (struct line){0};
}

void lines_free(line_vec *lines)
{
	vec_each (line, lines)
		line_free(line);
	vec_free(lines);
}

void lines_add_text(line_vec *lines, enum look look, const char *text, int width)
{
	while (*text) {
		size_t size = strcspn(text, "\n");
		const char *space = width > 0 && size > (size_t)width ? memrchr(text, ' ', width) : NULL;
		if (space)
			size = space - text;
		AUTO_FREE char *piece = xstrndup(text, size);
		line_puts(vec_add(lines), look, piece);
		text += size + (text[size] != 0);
	}
}
