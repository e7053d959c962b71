#include "commands/memory/c2c_browser.h"

#include "listing/words.h"
#include "tui/table_lines.h"

/* A row of the line, or a line of text under it. */
struct entry {
	const struct c2c_row *row;
	uint32_t text; /* in line_view.chains; NO_ID for the row itself */
};

/* An annotation's samples. A zeroed one has not been read. */
struct samples {
	struct code_scope scope;
	struct c2c_samples read;
};

struct table_view {
	struct tui_view view;
	struct code_browser *browser;
	struct c2c_sheet *sheet;
	struct samples wide; /* all accesses, for every line */
};

struct line_view {
	struct tui_view view;
	struct table_view *table;
	const struct c2c_line *line;
	VEC(struct entry) entries;
	bool *unfolded; /* by row of the line */
	line_vec chains;
	struct samples narrow;
	struct code_visit visit;
	char *heading;
};

static void add_text(line_vec *lines, enum look look, struct strbuf *text)
{
	lines_add_text(lines, look, strbuf_string(text), 0);
	text->size = 0;
}

static void list_entries(struct line_view *self)
{
	const struct c2c *c2c = self->table->sheet->c2c;
	AUTO(strbuf_free) struct strbuf text = {0};
	lines_free(&self->chains);
	self->entries.count = 0;
	for (uint32_t i = 0; i < self->line->rows.count; i++) {
		const struct c2c_row *row = &c2c->rows.items[self->line->rows.first + i];
		uint32_t first = self->chains.count;
		vec_push(&self->entries, (struct entry){row, NO_ID});
		if (self->unfolded[i]) {
			c2c_put_chains(c2c, row, &text);
			add_text(&self->chains, LOOK_PLAIN, &text);
		}
		for (; first < self->chains.count; first++)
			vec_push(&self->entries, (struct entry){row, first});
	}
	self->view.row_count = self->entries.count;
}

static void put_entry(struct tui_view *view, size_t index, struct line *line)
{
	const struct line_view *self = (struct line_view *)view;
	struct entry entry = self->entries.items[index];
	const struct c2c_sheet *sheet = self->table->sheet;
	if (entry.text == NO_ID) {
		line_put_indented_row(line, &sheet->rows, entry.row - sheet->c2c->rows.items);
		return;
	}
	AUTO(strbuf_free) struct strbuf text = {0};
	line_to_text(&self->chains.items[entry.text], &text);
	line_puts(line, LOOK_PLAIN, strbuf_string(&text));
}

static void put_line_head(struct tui_view *view, line_vec *lines)
{
	const struct line_view *self = (struct line_view *)view;
	AUTO(strbuf_free) struct strbuf text = {0};
	line_printf(vec_add(lines), LOOK_PLAIN, "Cacheline %#" PRIx64, self->line->address);
	c2c_put_verdict(self->line, &text);
	lines_add_text(lines, LOOK_STRUCTURE, strbuf_string(&text), screen_whole().width);
	lines_add_titles(lines, &self->table->sheet->rows);
}

static bool has_rows(const struct tui_view *view)
{
	return view->row_count;
}

static struct error *toggle_chains(struct tui_view *view)
{
	struct line_view *self = (struct line_view *)view;
	const struct c2c *c2c = self->table->sheet->c2c;
	if (!c2c->first_chain.count)
		return error_new("there are no call chains; record with -g");
	while (self->entries.items[view->cursor].text != NO_ID)
		view->cursor--;
	self->unfolded[self->entries.items[view->cursor].row - c2c->rows.items -
	               self->line->rows.first] ^= true;
	list_entries(self);
	return NULL;
}

static struct error *read_samples(struct samples *samples, const struct c2c *c2c,
                                  const struct c2c_line *line, const char *heading)
{
	struct c2c_samples *read = &samples->read;
	if (samples->scope.session)
		return NULL;
	TRY(c2c_samples_read(read, c2c, line));
	samples->scope = (struct code_scope){.heading = heading,
	                                     .session = c2c->session,
	                                     .profile = &read->profile,
	                                     .selection = &read->selection,
	                                     .opens_with_accesses = true,
	                                     .events = read->events.items,
	                                     .event_count = read->events.count};
	return NULL;
}

static struct error *annotate_row(struct tui_view *view)
{
	struct line_view *self = (struct line_view *)view;
	const struct c2c *c2c = self->table->sheet->c2c;
	const struct location *code = &self->entries.items[view->cursor].row->code;
	if (!code->symbol)
		return error_new("this access is in no known function");
	tui_busy(view->tui, view, "Reading the accesses");
	TRY(read_samples(&self->narrow, c2c, self->line, self->heading));
	TRY(read_samples(&self->table->wide, c2c, NULL, "all accesses"));
	self->narrow.scope.wider = &self->table->wide.scope;
	return browse_code(&self->visit, &self->narrow.scope,
	                   (struct code_target){code->image, code->symbol, code->address});
}

static struct error *cycle_nodes(struct tui_view *view)
{
	struct c2c_sheet *sheet = ((struct line_view *)view)->table->sheet;
	static const char *const words[NODE_DETAILS] = {"the nodes", "each node's shares",
	                                                "each node's CPUs"};
	c2c_sheet_show_nodes(sheet, (sheet->node_detail + 1) % NODE_DETAILS);
	tui_say(view->tui, "Last column (Shift-Right): %s", words[sheet->node_detail]);
	return NULL;
}

static struct error *toggle_full_symbols(struct tui_view *view)
{
	struct c2c_sheet *sheet = ((struct line_view *)view)->table->sheet;
	sheet->full_symbols = !sheet->full_symbols;
	c2c_sheet_fit(sheet);
	tui_say(view->tui, "Long names are %s", sheet->full_symbols ? "shown whole" : "cut");
	return NULL;
}

static struct error *show_layout(struct tui_view *view)
{
	const struct line_view *self = (struct line_view *)view;
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO(lines_free) line_vec lines = {0};
	c2c_put_layout(self->table->sheet->c2c, self->line, true, &text);
	add_text(&lines, LOOK_PLAIN, &text);
	tui_show_text(view->tui, "What lies on the line", &lines);
	return NULL;
}

static const struct tui_action line_actions[] = {
    {"a", "annotate this instruction, counting only this line's accesses", annotate_row, has_rows,
     .hint = "a annotate"},
    {"Enter", "show or hide the call chains", toggle_chains, has_rows, .hint = "Enter call chains"},
    {"f", "list the fields on the line", show_layout, .hint = "f fields"},
    {"n", "nodes: plain, with shares, with CPUs", cycle_nodes, .hint = "n nodes"},
    {"s", "show long names whole, or cut them", toggle_full_symbols, .hint = "s names"},
    {0},
};

static struct error *open_line(struct tui_view *view)
{
	static const struct tui_operations operations = {
	    .actions = line_actions, .row = put_entry, .head = put_line_head};
	struct table_view *table = (struct table_view *)view;
	const struct c2c_line *line = &table->sheet->c2c->lines.items[view->cursor];
	AUTO_FREE bool *unfolded = NEW_ARRAY(bool, line->rows.count);
	AUTO_FREE char *heading = xasprintf(LINE_NARROWING, line->address);
	struct line_view self = {.view.operations = &operations,
	                         .table = table,
	                         .line = line,
	                         .unfolded = unfolded,
	                         .visit.browser = table->browser,
	                         .heading = heading};
	list_entries(&self);
	struct error *error = tui_run(view->tui, &self.view);
	code_visit_free(&self.visit);
	c2c_samples_free(&self.narrow.read);
	lines_free(&self.chains);
	vec_free(&self.entries);
	return error;
}

static struct error *show_totals(struct tui_view *view)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO(lines_free) line_vec lines = {0};
	c2c_put_totals(((struct table_view *)view)->sheet, &text);
	add_text(&lines, LOOK_PLAIN, &text);
	tui_show_text(view->tui, "Totals", &lines);
	return NULL;
}

static void put_table_row(struct tui_view *view, size_t index, struct line *line)
{
	line_put_indented_row(line, &((struct table_view *)view)->sheet->lines, index);
}

static void put_table_head(struct tui_view *view, line_vec *lines)
{
	const struct c2c_sheet *sheet = ((struct table_view *)view)->sheet;
	line_printf(vec_add(lines), LOOK_PLAIN,
	            "Shared Data Cache Line Table  (%zu entries, sorted on %s)", view->row_count,
	            c2c_display_name(sheet->c2c->options.display));
	lines_add_titles(lines, &sheet->lines);
}

static void put_table_foot(struct tui_view *view, line_vec *lines)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	if (view->row_count)
		c2c_put_verdict(&((struct table_view *)view)->sheet->c2c->lines.items[view->cursor], &text);
	line_puts(vec_add(lines), LOOK_STRUCTURE, strbuf_string(&text));
}

struct error *browse_c2c(struct code_browser *browser, struct c2c_sheet *sheet)
{
	static const struct tui_action actions[] = {
	    {"d Enter", "show who touches this line", open_line, has_rows, .hint = "d details"},
	    {"t", "show the totals", show_totals, .hint = "t totals"},
	    {0},
	};
	static const struct tui_operations operations = {
	    .actions = actions, .row = put_table_row, .head = put_table_head, .foot = put_table_foot};
	struct table_view self = {
	    {&operations, .row_count = sheet->c2c->lines.count}, browser, .sheet = sheet};
	struct error *error = tui_run(browser->tui, &self.view);
	c2c_samples_free(&self.wide.read);
	return error;
}
