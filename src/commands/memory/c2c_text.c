/* A whole c2c report, and the parts of it that say what the data is. */
#include "commands/memory/c2c_text.h"

#include "base/parallel.h"
#include "base/text.h"
#include "commands/report/text.h"

#include <inttypes.h>

enum {
	NAMED_FIELD_LIMIT = 6,
	LINE_BATCH = 64,
	LAYOUT_INDENT = 9,
};

static void put_field_names(const struct c2c_line *line, enum sharing sharing, struct strbuf *text)
{
	size_t count = 0;
	vec_each (field, &line->fields) {
		if (!(field->sharing & sharing) || ++count > NAMED_FIELD_LIMIT)
			continue;
		strbuf_puts(text, count > 1 ? ", " : "");
		strbuf_puts_visible(text, field->name ? field->name : "");
		if (!field->name || !field->type)
			strbuf_printf(text, field->name ? " (offset 0x%x)" : "offset 0x%x", field->offset);
	}
	if (count > NAMED_FIELD_LIMIT)
		strbuf_printf(text, " and %zu more", count - NAMED_FIELD_LIMIT);
}

void c2c_put_verdict(const struct c2c_line *line, struct strbuf *text)
{
	if (!line->sharing)
		strbuf_puts(text, line->threads < 2   ? "no verdict: only one thread was sampled"
		                  : !line->is_written ? "no verdict: no write was sampled"
		                                      : "no verdict: too few samples");
	if (line->sharing == (SHARING_TRUE | SHARING_FALSE))
		strbuf_puts(text, "both; ");
	if (line->sharing & SHARING_TRUE) {
		strbuf_puts(text, "true sharing: ");
		put_field_names(line, SHARING_TRUE, text);
	}
	if (line->sharing & SHARING_FALSE) {
		strbuf_puts(text, line->sharing & SHARING_TRUE ? "; false sharing: " : "false sharing: ");
		put_field_names(line, SHARING_FALSE, text);
	}
}

void c2c_put_object(const struct c2c *c2c, const struct c2c_object *object, struct strbuf *text)
{
	const struct data_type *type = object->ref.type;
	uint64_t first = MAX(-object->start, 0),
	         end = MIN(type->size, (uint64_t)(c2c->line_size - object->start));
	strbuf_puts(text, "holds ");
	if (first || end < type->size)
		strbuf_printf(text, "bytes %" PRIu64 "-%" PRIu64 " of ", first, end - 1);
	strbuf_puts_visible(text, object->ref.variable ? object->ref.variable : "an object");
	strbuf_puts(text, " (");
	strbuf_puts_visible(text, type->name);
	strbuf_printf(text, ", %" PRIu64 " bytes)\n", type->size);
}

/* `name_width` is 0 to put the name last. */
static void put_field(const struct c2c_field *field, int name_width, struct strbuf *text)
{
	static const char *const sharings[] = {"", "true", "false", "both"};
	if (name_width) {
		size_t start = text->size;
		strbuf_puts_visible(text, c2c_field_name(field));
		strbuf_repeat(text, ' ', name_width - (ptrdiff_t)(text->size - start));
	}
	strbuf_printf(text, " %-8s  0x%02x  ", name_width ? sharings[field->sharing] : "",
	              field->offset);
	strbuf_printf(text, field->size ? "%4u" : "   ?", field->size);
	strbuf_printf(text, "  %7" PRIu64 "  %7" PRIu64 "  %7" PRIu64 "  %7u  %7u", field->loads,
	              field->stores, field->contended, field->threads, field->writers);
	if (!name_width) {
		strbuf_printf(text, "  %-7s  ", sharings[field->sharing]);
		strbuf_puts_visible(text, c2c_field_name(field));
	}
	strbuf_puts(text, field->type ? "  // " : "");
	strbuf_puts_visible(text, field->type ? field->type : "");
	strbuf_putc(text, '\n');
}

void c2c_put_layout(const struct c2c *c2c, const struct c2c_line *line, bool names_first,
                    struct strbuf *text)
{
	uint32_t half = c2c->options.double_lines ? c2c->line_size / 2 : UINT32_MAX;
	int indent = names_first ? 0 : LAYOUT_INDENT, width = (int)strlen("Data");
	vec_each (field, &line->fields)
		width = MAX(width, (int)strlen(c2c_field_name(field)));
	vec_each (object, &line->objects) {
		strbuf_repeat(text, ' ', indent);
		c2c_put_object(c2c, object, text);
	}
	if (names_first)
		strbuf_printf(text, "%-*s Sharing ", width, "Data");
	strbuf_printf(text, "%*sOffset  Size    Loads   Stores     %s  Threads  Writers%s\n", indent,
	              "", c2c->options.display == DISPLAY_PEER ? "Peer" : "HITM",
	              names_first ? "" : "  Sharing  Data");
	vec_each (field, &line->fields) {
		if (field->offset >= half && field != line->fields.items && field[-1].offset < half)
			strbuf_printf(text, "%*s------ the second cache line\n", indent, "");
		put_field(field, names_first ? width : 0, text);
	}
}

void c2c_put_chains(const struct c2c *c2c, const struct c2c_row *row, struct strbuf *text)
{
	uint32_t id = c2c->first_chain.count ? c2c->first_chain.items[row - c2c->rows.items] : NO_ID;
	for (; id != NO_ID; id = c2c->next_chain.items[id])
		report_put_graph(&c2c->chains, &c2c->chains.rows.items[id], &(struct report_style){0},
		                 text);
}

static void put_rows(struct table_text *writer, size_t index)
{
	static const char rule[] =
	    "  ----------------------------------------------------------------------\n";
	const struct c2c *c2c = ((const struct c2c_sheet *)writer->table->model)->c2c;
	const struct c2c_line *line = &c2c->lines.items[index];
	struct strbuf *text = writer->out;
	bool peer = c2c->options.display == DISPLAY_PEER;
	const enum c2c_count counts[] = {peer ? C2C_REMOTE_PEER : C2C_REMOTE_HITM,
	                                 peer ? C2C_LOCAL_PEER : C2C_LOCAL_HITM, C2C_STORE_L1_HIT,
	                                 C2C_STORE_L1_MISS, C2C_STORE_NO_LEVEL};
	strbuf_printf(text, "%s%s%7zu", index ? "\n" : "", rule, index);
	for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
		strbuf_printf(text, "  %7" PRIu64, line->group.counts.of[counts[i]]);
	strbuf_printf(text, "  %#18" PRIx64 "\n%s", line->address, rule);
	for (uint32_t row = line->rows.first; row < line->rows.first + line->rows.count; row++) {
		table_put_row(writer, row);
		c2c_put_chains(c2c, &c2c->rows.items[row], text);
	}
}

static void put_sharing(struct table_text *writer, size_t index)
{
	const struct c2c *c2c = ((const struct c2c_sheet *)writer->table->model)->c2c;
	const struct c2c_line *line = &c2c->lines.items[index];
	strbuf_printf(writer->out, "\n%7zu  %#" PRIx64 "  ", index, line->address);
	c2c_put_verdict(line, writer->out);
	strbuf_putc(writer->out, '\n');
	c2c_put_layout(c2c, line, false, writer->out);
}

/* Each section has a piece of text for every line. */
struct section {
	const char *title;
	void (*put)(struct table_text *writer, size_t index);
	const struct table *table;
	bool has_heading;
};

static struct error *put_batch(void *context, unsigned worker, size_t batch, struct strbuf *text)
{
	(void)worker;
	const struct section *section = context;
	const struct c2c *c2c = ((const struct c2c_sheet *)section->table->model)->c2c;
	AUTO(table_text_free) struct table_text writer = {section->table, .out = text};
	for (size_t i = batch * LINE_BATCH; i < MIN((batch + 1) * LINE_BATCH, c2c->lines.count); i++)
		section->put(&writer, i);
	return NULL;
}

struct error *c2c_print(const struct c2c_sheet *sheet, struct output *output)
{
	const struct c2c *c2c = sheet->c2c;
	struct section sections[] = {
	    {"           Shared Data Cache Line Table", table_put_row, &sheet->lines, true},
	    {"      Shared Cache Line Distribution Pareto", put_rows, &sheet->rows, c2c->lines.count},
	    {"          Shared Cache Line Verdicts", put_sharing, &sheet->lines, false},
	};
	AUTO(strbuf_free) struct strbuf text = {0};
	c2c_put_totals(sheet, &text);
	for (size_t i = 0; i < ARRAY_COUNT(sections) && !c2c->options.totals_only; i++) {
		strbuf_putc(&text, '\n');
		c2c_put_banner(sections[i].title, &text);
		if (sections[i].has_heading) {
			strbuf_puts(&text, "#\n");
			table_put_heading(&(struct table_text){sections[i].table, .out = &text});
		}
		TRY(output_write(output, &text));
		TRY(parallel_print(c2c->session->runtime->threads,
		                   (c2c->lines.count + LINE_BATCH - 1) / LINE_BATCH, put_batch,
		                   &sections[i], output));
	}
	return output_write(output, &text);
}
