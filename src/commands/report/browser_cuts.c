/* Keeps rows apart whose names differ only beyond the edge of the screen. */
#include "commands/report/browser.h"
#include "tui/table_lines.h"

enum {
	LEAD = 8,    /* bytes shown before the place where two names part */
	TELLING = 4, /* columns that must be in sight after it */
	LEAST_ROOM = 24,
};

static const char *last_text(const struct table *table, size_t row, struct strbuf *scratch)
{
	return table_cell(table, vec_last(&table->columns), row, 0, scratch).text ?: "";
}

void find_partings(struct report_view *self, struct id_range rows)
{
	const struct table *table = &self->table;
	self->partings.count = 0;
	if (!self->report->options.short_names || self->report->levels.count != 1 ||
	    !table->columns.count || !(vec_last(&table->columns)->flags & COLUMN_LEFT))
		return;
	AUTO(strbuf_free) struct strbuf scratch = {0};
	AUTO(arena_free) struct arena arena = {0};
	const char **texts = ARENA_ARRAY(&arena, const char *, rows.count);
	vec_resize(&self->partings, rows.count);
	uint32_t *partings = self->partings.items;
	for (uint32_t i = 0; i < rows.count; i++) {
		texts[i] = arena_strdup(&arena, last_text(table, rows.first + i, &scratch));
		for (uint32_t other = 0; other < i; other++) {
			uint32_t at = 0;
			while (texts[i][at] && texts[i][at] == texts[other][at])
				at++;
			if (texts[i][at] == texts[other][at])
				continue;
			partings[i] = MAX(partings[i], at);
			partings[other] = MAX(partings[other], at);
		}
	}
}

void show_parting(const struct report_view *self, uint32_t row, int indent, struct line *line)
{
	uint32_t index = row - shown_table(self)->rows.first;
	int edge = screen_whole().width;
	if (line->width <= edge || index >= self->partings.count || self->partings.items[index] <= LEAD)
		return;
	struct table others = self->table;
	others.columns.count--;
	AUTO(line_free) struct line before = {0};
	line_pad(&before, indent);
	line_put_row(&before, &others, row);
	int room = edge - before.width;
	AUTO(strbuf_free) struct strbuf scratch = {0};
	const char *text = last_text(&self->table, row, &scratch);
	AUTO_FREE char *shared = xstrndup(text, self->partings.items[index]);
	if (room < LEAST_ROOM || screen_width(text) <= room || screen_width(shared) + TELLING <= room)
		return;
	const char *rest = text + strlen(shared) - MIN(strlen(shared), (size_t)LEAD);
	while (rest > text && (*rest & 0xc0) == 0x80)
		rest--;
	int kept = MAX(room / 2, room - 1 - screen_width(rest));
	line_cut(line, before.width + kept);
	line_printf(line, LOOK_PLAIN, ELLIPSIS "%s", rest);
}
