#include "render/type_text.h"

#include "base/text.h"
#include "perfdata/topology.h"
#include "render/colors.h"

#include <inttypes.h>

enum {
	INDENT = 4,
	DEPTH_LIMIT = 32,
	ROW_LIMIT = 20000, /* nested unions can have exponentially many fields */
};

struct layout {
	const struct type_profile *types;
	const struct annotate_style *style;
	const struct sampled_type *sampled;
	int width;
	uint64_t line_size, line, rows;
	struct strbuf *text;
};

/* An offset of UINT64_MAX stands for the samples whose place in the type is not known. */
static void put_figures(const struct layout *layout, uint64_t offset, uint64_t size, bool is_whole)
{
	for (size_t column = 0; column < layout->types->events.count; column++) {
		struct counts total = sampled_type_counts(layout->sampled, column, 0, UINT64_MAX);
		counts_add(&total, sampled_type_counts(layout->sampled, column, UINT64_MAX, 1));
		struct counts counts =
		    is_whole ? total : sampled_type_counts(layout->sampled, column, offset, size);
		double percent = total.period ? 100.0 * counts.period / total.period : 0;
		const char *color = layout->style->color ? percent_color(percent) : NULL;
		strbuf_printf(layout->text, "%s ", color ? color : "");
		if (layout->style->measure == SHOW_PERCENT)
			strbuf_two_decimals(layout->text, percent, layout->width);
		else
			strbuf_decimal(layout->text,
			               layout->style->measure == SHOW_PERIOD ? counts.period : counts.samples,
			               layout->width, ' ');
		strbuf_puts(layout->text, color ? "\033[m" : "");
	}
}

static void put_margin(const struct layout *layout, int depth)
{
	strbuf_repeat(layout->text, ' ',
	              (ptrdiff_t)(layout->width + 1) * layout->types->events.count + 24 +
	                  (ptrdiff_t)depth * INDENT);
}

static void put_member(struct layout *layout, const struct data_member *member, uint64_t offset,
                       int depth)
{
	struct strbuf *text = layout->text;
	const struct data_type *type = member->type;
	if (offset / layout->line_size != layout->line) {
		layout->line = offset / layout->line_size;
		put_margin(layout, depth);
		strbuf_printf(text, "/* --- cache line %" PRIu64 ", from %#" PRIx64 " --- */\n",
		              layout->line, layout->line * layout->line_size);
	}
	put_figures(layout, offset, member->size, !depth);
	strbuf_printf(text, " %#10" PRIx64 " %#10" PRIx64 "  %*s", offset, member->size, depth * INDENT,
	              "");
	strbuf_puts_visible(text, type->name);
	strbuf_putc(text, '\t');
	strbuf_puts_visible(text, member->name ? member->name : "");
	if (member->bit_size)
		strbuf_printf(text, ":%u", member->bit_size);
	if (type->member_count && depth < DEPTH_LIMIT && layout->rows < ROW_LIMIT) {
		layout->rows += type->member_count;
		strbuf_puts(text, " {\n");
		for (const struct data_member *inner = type->members;
		     inner < type->members + type->member_count; inner++)
			put_member(layout, inner, offset + inner->offset, depth + 1);
		put_margin(layout, depth);
		strbuf_putc(text, '}');
	}
	strbuf_puts(text, ";\n");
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
	put_member(layout, &(struct data_member){.type = sampled->type, .size = sampled->type->size}, 0,
	           0);
	bool is_placed = true;
	vec_each (hit, &sampled->hits)
		is_placed &= hit->offset != UINT64_MAX;
	if (!is_placed) {
		put_figures(layout, UINT64_MAX, 1, false);
		strbuf_printf(text, " %10s %10s  (at an offset that the code computes)\n", "?", "?");
	}
	strbuf_putc(text, '\n');
}

struct error *print_types(const struct type_profile *types, const struct annotate_style *style,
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
