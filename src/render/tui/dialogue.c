/* Menus, boxes of text and questions. */
#include "base/text.h"
#include "render/tui/tui.h"

struct dialogue {
	struct tui_view view;
	const char *title;
	const line_vec *lines;
	uint32_t chosen;
};

static void put_title(struct tui_view *view, line_vec *lines)
{
	line_puts(vec_add(lines), LOOK_STRONG, ((struct dialogue *)view)->title);
}

static void put_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct line *source = &((struct dialogue *)view)->lines->items[index];
	vec_each (glyph, &source->glyphs)
		vec_push(&line->glyphs, *glyph);
	line->width = source->width;
}

static struct error *accept(struct tui_view *view)
{
	((struct dialogue *)view)->chosen = view->row_count ? view->cursor : NO_ID;
	view->is_done = true;
	return NULL;
}

static uint32_t converse(struct tui *tui, const struct tui_operations *operations,
                         const char *title, const line_vec *lines, size_t first)
{
	struct dialogue dialogue = {{operations, lines->count, .cursor = first}, title, lines, NO_ID};
	error_free(tui_run(tui, &dialogue.view));
	return dialogue.chosen;
}

uint32_t tui_choose(struct tui *tui, const char *title, const line_vec *choices, size_t first)
{
	static const struct tui_action actions[] = {
	    {"Enter", "choose", .run = accept, .hint = "Enter choose"}, {0}};
	static const struct tui_operations menu = {actions, PLACE_BOX, .row = put_row,
	                                           .head = put_title};
	return converse(tui, &menu, title, choices, first);
}

void tui_show_text(struct tui *tui, const char *title, const line_vec *lines)
{
	static const struct tui_action actions[] = {
	    {"Enter h ? F1", "close", .run = accept, .hint = "Up Down Space scroll"}, {0}};
	static const struct tui_operations text = {actions, PLACE_BOX, .has_no_cursor = true,
	                                           .row = put_row, .head = put_title};
	converse(tui, &text, title, lines, 0);
}

bool tui_ask(struct tui *tui, const char *question, struct strbuf *answer)
{
	for (;;) {
		AUTO(line_free) struct line line = {0};
		line_printf(&line, LOOK_STRONG, "%s ", question);
		line_printf(&line, LOOK_PLAIN, "%s_", strbuf_string(answer));
		tui_draw(tui, &line);
		struct key key = screen_read_key(tui->screen, -1);
		if (text_equal(key.name, "Enter"))
			return true;
		if (text_equal(key.name, "Esc") || text_equal(key.name, "Ctrl-C"))
			return false;
		if (text_equal(key.name, "Backspace"))
			strbuf_drop_character(answer);
		else if (text_equal(key.name, "Ctrl-U"))
			answer->size = 0;
		else if (text_equal(key.name, "Space"))
			strbuf_putc(answer, ' ');
		else if (!key.name[1])
			strbuf_puts(answer, key.name);
	}
}
