#include "commands/annotate/type_text.h"

#include "base/text.h"
#include "listing/words.h"
#include "perfdata/topology.h"
#include "table/cell.h"

#include <inttypes.h>

enum {
	INDENT = 4
};

struct layout {
	const struct type_counts *types;
	const struct annotate_style *style;
	const struct sampled_type *sampled;
	int width;
	uint64_t line_size, line;
	struct strbuf *text;
};

static void put_figures(const struct layout *layout, const struct type_field *field)
{
	const struct annotate_style *style = layout->style;
	for (size_t column = 0; column < layout->types->events.count; column++) {
		double percent;
		struct counts counts = type_field_counts(layout->sampled, field, column, &percent);
		struct cell cell =
		    style->measure == SHOW_PERCENT
		        ? cell_real(percent, 2)
		        : cell_count(style->measure == SHOW_PERIOD ? counts.period : counts.samples);
		const char *escape = style->color ? look_escape(look_of_share(percent)) : NULL;
		strbuf_printf(layout->text, "%s ", escape ?: "");
		cell_put(cell, layout->width, false, layout->text);
		strbuf_puts(layout->text, escape ? LOOK_END : "");
	}
}

static void put_margin(const struct layout *layout, uint32_t depth)
{
	strbuf_repeat(layout->text, ' ',
	              (ptrdiff_t)(layout->width + 1) * layout->types->events.count + 24 +
	                  (ptrdiff_t)depth * INDENT);
}

/* `next_depth` is that of the field after it, and tells how many braces to close. */
static void put_field(struct layout *layout, const struct type_field *field, uint32_t next_depth)
{
	struct strbuf *text = layout->text;
	if (field->offset / layout->line_size != layout->line) {
		layout->line = field->offset / layout->line_size;
		put_margin(layout, field->depth);
		strbuf_printf(text, "/* --- cache line %" PRIu64 ", from %#" PRIx64 " --- */\n",
		              layout->line, layout->line * layout->line_size);
	}
	put_figures(layout, field);
	strbuf_printf(text, " %#10" PRIx64 " %#10" PRIx64 "  %*s", field->offset, field->size,
	              (int)field->depth * INDENT, "");
	strbuf_puts_visible(text, field->type->name);
	strbuf_putc(text, '\t');
	strbuf_puts_visible(text, field->name ?: "");
	if (field->bit_size)
		strbuf_printf(text, ":%u", field->bit_size);
	strbuf_puts(text, field->is_expanded ? " {\n" : ";\n");
	for (uint32_t depth = field->depth; depth > next_depth; depth--) {
		put_margin(layout, depth - 1);
		strbuf_puts(text, "};\n");
	}
}

static void put_type(struct layout *layout)
{
	const struct sampled_type *sampled = layout->sampled;
	const u32_vec *events = &layout->types->events;
	struct strbuf *text = layout->text;
	strbuf_puts(text, "Annotate type: '");
	strbuf_puts_visible(text, sampled->type->name);
	strbuf_puts(text, "' in ");
	strbuf_puts_visible(text, image_long_name(sampled->image));
	strbuf_printf(text, " (%" PRIu64 " samples):\n", sampled->samples);
	for (size_t column = 0; events->count > 1 && column < events->count; column++) {
		strbuf_printf(text, " event[%zu] = ", column);
		strbuf_puts_visible(text,
		                    session_event(layout->types->session, events->items[column])->name);
		strbuf_putc(text, '\n');
	}
	strbuf_repeat(text, '=', 76);
	strbuf_printf(text, "\n%*s %10s %10s  field\n", (layout->width + 1) * (int)events->count,
	              measure_title(layout->style->measure), "offset", "size");
	AUTO_VEC type_field_vec fields = sampled_type_fields(sampled);
	vec_each (field, &fields)
		put_field(layout, field, field == vec_last(&fields) ? 0 : field[1].depth);
	if (sampled->has_unknown_offsets) {
		put_figures(layout, &FIELD_AT_UNKNOWN_OFFSET);
		strbuf_printf(text, " %10s %10s  (at an offset that the code computes)\n", "?", "?");
	}
	strbuf_putc(text, '\n');
}

struct error *print_types(const struct type_counts *types, const struct annotate_style *style,
                          struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	if (style->narrowing)
		strbuf_printf(&text, "Counting %s\n", style->narrowing);
	vec_each (sampled, &types->types) {
		put_type(&(struct layout){types, style, sampled, style->measure == SHOW_PERIOD ? 11 : 7,
		                          recording_line_size(&types->session->recording), .text = &text});
		TRY(output_drain(output, &text));
	}
	strbuf_printf(&text,
	              "Samples with no known type: %" PRIu64 ", and %" PRIu64 " of stack operations\n",
	              types->untyped, types->stack_operations);
	return output_write(output, &text);
}
