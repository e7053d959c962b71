/* Listings as text: perf's long and compact forms, and the tables of an analysis above the latter.
 */
#include "commands/annotate/text.h"

#include "base/parallel.h"
#include "base/text.h"
#include "image/search/files.h"
#include "listing/columns.h"
#include "listing/words.h"

#include <ctype.h>

enum {
	LISTED_LOOPS = 8
};

/* One function on its way to text. */
struct writer {
	const struct annotate_style *style;
	const struct planned_function *planned;
	struct strbuf *text;
	struct listing listing;
	listing_column_vec columns;
	struct strbuf scratch;
	int address_width, label_width, jump_count_width, mnemonic_width;
	const struct source_position *named; /* by the last remark of -l */
};

static void writer_free(struct writer *writer)
{
	listing_free(&writer->listing);
	vec_free(&writer->columns);
	strbuf_free(&writer->scratch);
}

static void begin_look(struct writer *writer, enum look look)
{
	if (writer->style->color && look_escape(look))
		strbuf_puts(writer->text, look_escape(look));
}

static void end_look(struct writer *writer, enum look look)
{
	if (writer->style->color && look_escape(look))
		strbuf_puts(writer->text, LOOK_END);
}

/* As in perf, a cell's colour covers the space before or after it too. */
static void put_cell(struct writer *writer, struct cell cell, int width, const char *after)
{
	begin_look(writer, cell.look);
	cell_put(cell, width, false, writer->text);
	strbuf_puts(writer->text, after);
	end_look(writer, cell.look);
}

static int figure_width(struct writer *writer)
{
	return writer->style->measure == SHOW_PERIOD ? 11 : 7;
}

/* The width of the figures of all events, with a space for each. */
static int figures_width(struct writer *writer)
{
	return (figure_width(writer) + 1) * (int)writer->listing.event_count;
}

static void put_figures(struct writer *writer, const struct counts *counts, bool includes_calls)
{
	for (size_t event = 0; event < writer->listing.event_count; event++)
		put_cell(writer, listing_figure(&writer->listing, counts, event, includes_calls),
		         figure_width(writer), " ");
}

/* Leaves blanks where no event has samples. */
static void put_counts(struct writer *writer, const struct counts *counts, bool includes_calls)
{
	if (listing_has_samples(&writer->listing, counts))
		put_figures(writer, counts, includes_calls);
	else
		strbuf_repeat(writer->text, ' ', figures_width(writer));
}

static void put_title(struct writer *writer, const char *title)
{
	if (writer->listing.event_count)
		strbuf_printf(writer->text, "%*s ", figures_width(writer) - 1, title);
}

/* Headings name the kernel by its vmlinux, if the code is from one. */
static const char *binary_path(struct writer *writer)
{
	struct image *image = writer->listing.function.image;
	const struct elf_file *file = image_runtime_file(image);
	return file && image_identity(image)->kind == IMAGE_KERNEL ? file->path
	                                                           : image_long_name(image);
}

/* Drops the spaces at the end first. */
static void end_line(struct writer *writer)
{
	while (writer->text->data[writer->text->size - 1] == ' ')
		writer->text->size--;
	strbuf_putc(writer->text, '\n');
}

/* Writes spaces for tabs. */
static void put_source_text(struct writer *writer, const char *line)
{
	const char *start = line, *end = start + strlen(start);
	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	size_t origin = writer->text->size;
	for (const char *tab; (tab = memchr(start, '\t', end - start)); start = tab + 1) {
		strbuf_add_visible(writer->text, start, tab - start);
		strbuf_repeat(writer->text, ' ', 8 - (ptrdiff_t)((writer->text->size - origin) % 8));
	}
	strbuf_add_visible(writer->text, start, end - start);
}

/* "file.c:12", or "binary[address]" where the line is unknown. */
static void put_position(struct writer *writer, struct source_position position, uint64_t address)
{
	listing_put_position(writer->text, &writer->listing, position);
	if (position.file)
		return;
	strbuf_puts_visible(writer->text, image_short_name(writer->listing.function.image));
	strbuf_printf(writer->text, "[%" PRIx64 "]", address);
}

/* Writes `line`, unless it is 0, in `width` columns and a space. */
static void put_line_number(struct writer *writer, uint32_t line, int width)
{
	size_t start = writer->text->size;
	if (line)
		strbuf_decimal(writer->text, line, 0, ' ');
	strbuf_repeat(writer->text, ' ', width - (ptrdiff_t)(writer->text->size - start));
	strbuf_putc(writer->text, ' ');
}

static void put_row_text(struct writer *writer, const struct listing_row *row)
{
	if (row->kind == ROW_SOURCE)
		put_source_text(writer, row->text);
	else
		listing_put_heading(writer->text, &writer->listing, row);
}

/* Writes what tells the function from others of its name: its parameters and its file. */
static void put_distinction(struct writer *writer)
{
	const struct function *function = &writer->listing.function;
	AUTO_FREE char *full_name = symbol_full_name(function->symbol);
	strbuf_puts_visible(writer->text, full_name);
	struct source_function source;
	const char *file = function->symbol->file;
	if (image_function_at(function->image, function->symbol->start, &source) &&
	    source.declared.file)
		file = source.declared.file->path;
	if (file) {
		strbuf_puts(writer->text, " in ");
		strbuf_puts_visible(writer->text, file);
	} else {
		strbuf_puts(writer->text, " at ");
		strbuf_hex(writer->text, function->symbol->start, 0, ' ');
	}
}

static void print_line_summary(struct writer *writer)
{
	struct listing *listing = &writer->listing;
	AUTO_VEC line_cost_vec costs = {0};
	listing_line_costs(listing, &costs);
	strbuf_puts(writer->text, "\nSorted summary for file ");
	strbuf_puts_visible(writer->text, binary_path(writer));
	strbuf_putc(writer->text, '\n');
	strbuf_repeat(writer->text, '-', 46);
	strbuf_puts(writer->text, "\n\n");
	size_t start = writer->text->size;
	vec_each (cost, &costs) {
		double peak = listing_peak(listing, cost->counts);
		if (peak <= NOTABLE_PERCENT)
			continue;
		for (size_t event = 0; event < listing->event_count; event++) {
			double share = listing_share(listing, cost->counts, event, false);
			put_cell(writer, cell_with_look(cell_real(share, 2), look_of_share(share)), 8, "");
		}
		begin_look(writer, look_of_share(peak));
		strbuf_putc(writer->text, ' ');
		put_position(writer, cost->position, cost->address);
		end_look(writer, look_of_share(peak));
		strbuf_putc(writer->text, '\n');
	}
	if (writer->text->size == start)
		strbuf_printf(writer->text, " Nothing higher than %.1f%%\n", NOTABLE_PERCENT);
}

/* The long form, --stdio: every instruction with its address and figures. */

static void print_long_heading(struct writer *writer)
{
	const struct listing *listing = &writer->listing;
	struct strbuf *text = writer->text;
	size_t start = text->size;
	strbuf_printf(text, " %-*s|\tSource code & Disassembly of ", figures_width(writer),
	              listing->event_count ? measure_title(writer->style->measure) : "");
	strbuf_puts_visible(writer->text, listing_path(&writer->listing, binary_path(writer)));
	if (listing->event_count) {
		strbuf_puts(text, " for ");
		strbuf_puts_visible(text, writer->planned->events->name);
		strbuf_printf(text, " (%" PRIu64 " samples, percent: %s)", listing->totals[0].samples,
		              percent_type_name(writer->style->percent_type));
	}
	if (writer->style->narrowing)
		strbuf_printf(text, ", %s", writer->style->narrowing);
	strbuf_putc(text, '\n');
	strbuf_repeat(text, '-', (ptrdiff_t)(text->size - start) + 4);
	strbuf_putc(text, '\n');
}

static void print_hit_list(struct writer *writer)
{
	const struct listing *listing = &writer->listing;
	for (size_t i = 0; i < listing->function.instructions.count; i++)
		if (listing_counts(listing, i)->samples)
			strbuf_printf(writer->text, "%32" PRIx64 ": %" PRIu64 "\n",
			              listing->function.instructions.items[i].address,
			              listing_counts(listing, i)->samples);
	strbuf_printf(writer->text, "%32s: %" PRIu64 "\n", "h->nr_samples", listing->totals[0].samples);
}

static void print_blank_line(struct writer *writer)
{
	strbuf_repeat(writer->text, ' ', figures_width(writer) + 1);
	strbuf_puts(writer->text, ":\n");
}

/* `line` is 0 for text that is not a source line. */
static void begin_text_line(struct writer *writer, uint32_t line)
{
	strbuf_repeat(writer->text, ' ', figures_width(writer) + 1);
	strbuf_puts(writer->text, ": ");
	put_line_number(writer, line, writer->address_width);
}

static void print_preamble(struct writer *writer)
{
	const struct function *function = &writer->listing.function;
	const struct elf_file *file = image_runtime_file(function->image);
	const struct elf_section *section = file ? elf_section_at(file, function->symbol->start) : NULL;
	for (int i = 0; i < 3; i++)
		print_blank_line(writer);
	if (section) {
		begin_text_line(writer, 0);
		strbuf_puts(writer->text, "Disassembly of section ");
		strbuf_puts_visible(writer->text, section->name);
		strbuf_puts(writer->text, ":\n");
		print_blank_line(writer);
	}
	begin_text_line(writer, 0);
	strbuf_hex(writer->text, function->symbol->start, function->arch->word_size * 2, '0');
	strbuf_puts(writer->text, " <");
	strbuf_puts_visible(writer->text,
	                    listing_function_name(&writer->listing, function->image, function->symbol));
	strbuf_puts(writer->text, ">:\n");
	if (writer->planned->has_namesake) {
		begin_text_line(writer, 0);
		strbuf_puts(writer->text, "// ");
		put_distinction(writer);
		strbuf_putc(writer->text, '\n');
	}
}

static void put_line_remark(struct writer *writer, uint32_t index, enum look look)
{
	const struct listing *listing = &writer->listing;
	if (listing_peak(listing, listing_counts(listing, index)) <= NOTABLE_PERCENT)
		return;
	const struct source_position *position = &listing->positions[index];
	if (writer->named && position->file && writer->named->file == position->file &&
	    writer->named->line == position->line)
		return;
	writer->named = position;
	begin_look(writer, look);
	strbuf_puts(writer->text, " // ");
	put_position(writer, *position, listing->function.instructions.items[index].address);
	end_look(writer, look);
}

static void print_long_instruction(struct writer *writer, uint32_t index)
{
	const struct function *function = &writer->listing.function;
	const struct instruction *instruction = &function->instructions.items[index];
	struct strbuf *text = writer->text;
	struct cell figure = {0};
	for (size_t event = 0; event < writer->listing.event_count; event++) {
		figure =
		    listing_figure(&writer->listing, listing_counts(&writer->listing, index), event, false);
		begin_look(writer, figure.look);
		strbuf_putc(text, ' ');
		cell_put(figure, figure_width(writer), false, text);
		end_look(writer, figure.look);
	}
	strbuf_puts(text, " : ");
	begin_look(writer, LOOK_ADDRESS);
	strbuf_hex(text, instruction->address, writer->address_width + 2, ' ');
	strbuf_putc(text, ':');
	end_look(writer, LOOK_ADDRESS);
	begin_look(writer, LOOK_STRUCTURE);
	strbuf_repeat(text, ' ', 8 - (writer->address_width + 1) % 8);
	if (writer->style->encodings)
		render_encoding(text, function, instruction);
	render_instruction(text, function, instruction);
	end_look(writer, LOOK_STRUCTURE);
	listing_put_remarks(text, &writer->listing, index, ANALYZE_MEMORY, "  // ");
	if (writer->style->line_summary)
		put_line_remark(writer, index, figure.look);
	strbuf_putc(text, '\n');
}

static void print_long_form(struct writer *writer)
{
	writer->address_width = hex_width(vec_last(&writer->listing.function.instructions)->address);
	print_long_heading(writer);
	if (writer->style->hit_list && writer->listing.event_count)
		print_hit_list(writer);
	print_preamble(writer);
	vec_each (row, &writer->listing.rows) {
		if (row->kind == ROW_INSTRUCTION) {
			print_long_instruction(writer, row->instruction);
		} else if (row->kind == ROW_BLANK) {
			print_blank_line(writer);
		} else {
			begin_text_line(writer, row->number);
			put_row_text(writer, row);
			strbuf_putc(writer->text, '\n');
		}
	}
}

/* The tables of an analysis. */

/* Without samples, all is listed. */
static bool is_listed(struct writer *writer, const struct counts *counts)
{
	return !writer->listing.analysis.caveats.samples ||
	       listing_has_samples(&writer->listing, counts);
}

static void print_loop(struct writer *writer, uint32_t id)
{
	const struct analysis *analysis = &writer->listing.analysis;
	const struct loop_cost *cost = &analysis->loop_costs[id];
	const struct loop *loop = &analysis->loops.all.items[id];
	put_counts(writer, cost->cost.total, false);
	put_counts(writer, cost->cost.self, false);
	if (listing_shows(&writer->listing, ANALYZE_CALLS))
		put_figures(writer, cost->with_calls, true);
	strbuf_putc(writer->text, ' ');
	listing_put_loop_name(writer->text, &writer->listing, id);
	if (loop->depth)
		strbuf_printf(writer->text, ", depth %" PRIu32, loop->depth + 1);
	listing_put_loop_findings(writer->text, &writer->listing, id, ": ");
	strbuf_putc(writer->text, '\n');
}

static void print_loops(struct writer *writer)
{
	const struct analysis *analysis = &writer->listing.analysis;
	size_t count = analysis->loops.all.count;
	if (!count) {
		strbuf_puts(writer->text, "\nNo loops\n");
		return;
	}
	strbuf_putc(writer->text, '\n');
	put_title(writer, "Total");
	put_title(writer, "Self");
	if (listing_shows(&writer->listing, ANALYZE_CALLS))
		put_title(writer, "+Calls");
	strbuf_puts(writer->text, " Loops\n");
	for (size_t rank = 0; rank < MIN(count, (size_t)LISTED_LOOPS); rank++)
		print_loop(writer, analysis->hottest_loops[rank]);
	if (count > LISTED_LOOPS) {
		for (int i = 0; i < 2 + listing_shows(&writer->listing, ANALYZE_CALLS); i++)
			put_title(writer, "");
		strbuf_printf(writer->text, " and %zu more\n", count - LISTED_LOOPS);
	}
}

static void print_inlines(struct writer *writer)
{
	const struct analysis *analysis = &writer->listing.analysis;
	if (analysis->inlines.count == 1) {
		strbuf_puts(writer->text, image_has_debug_info(writer->listing.function.image)
		                              ? "\nNo inlined calls\n"
		                              : "\nNo debug information, so no inlined calls\n");
		return;
	}
	strbuf_putc(writer->text, '\n');
	put_title(writer, "Total");
	put_title(writer, "Self");
	strbuf_puts(writer->text, " Inlined calls\n");
	vec_each (node, &analysis->inlines) {
		if (!is_listed(writer, node->cost.total))
			continue;
		put_counts(writer, node->cost.total, false);
		put_counts(writer, node->cost.self, false);
		strbuf_repeat(writer->text, ' ', 1 + 2 * (ptrdiff_t)node->depth);
		strbuf_puts_visible(writer->text, node->name);
		if (node->call && node->call->call_site.file) {
			strbuf_puts(writer->text, " at ");
			put_position(writer, node->call->call_site, 0);
		}
		strbuf_putc(writer->text, '\n');
	}
}

static void print_source_row(struct writer *writer, const struct source_row *row)
{
	put_counts(writer, row->counts, false);
	if (row->kind == SOURCE_FILE) {
		strbuf_putc(writer->text, ' ');
		if (row->file)
			strbuf_puts_visible(writer->text, listing_path(&writer->listing, row->file->path));
		else
			strbuf_puts(writer->text, "(no line information)");
	} else if (row->kind == SOURCE_GAP) {
		strbuf_puts(writer->text, "    ...");
	} else {
		strbuf_decimal(writer->text, row->line, 7, ' ');
		strbuf_puts(writer->text, "  ");
		put_source_text(writer, row->text ? row->text : row->line ? "" : "(no one line)");
	}
	end_line(writer);
}

static void print_lines(struct writer *writer)
{
	strbuf_putc(writer->text, '\n');
	put_title(writer, measure_title(writer->style->measure));
	strbuf_puts(writer->text, " Source\n");
	bool is_file_listed = false;
	vec_each (row, &writer->listing.analysis.source) {
		if (row->kind == SOURCE_FILE)
			is_file_listed = is_listed(writer, row->counts);
		if (is_file_listed && (!writer->style->only_hot || is_listed(writer, row->counts)))
			print_source_row(writer, row);
	}
}

static void print_analysis_tables(struct writer *writer)
{
	const struct analysis *analysis = &writer->listing.analysis;
	if (!listing_shows(&writer->listing, ANALYZE_EXACT))
		listing_put_caveats(writer->text, &writer->listing);
	if (listing_shows(&writer->listing, ANALYZE_BRANCHES) && analysis->ipc.ipc > 0)
		strbuf_printf(writer->text, "IPC: %.2f, from blocks that hold %.1f%% of the instructions\n",
		              analysis->ipc.ipc, analysis->ipc.coverage);
	strbuf_puts(writer->text, listing_ipc_note(&writer->listing));
	if (listing_shows(&writer->listing, ANALYZE_CALLS) && writer->listing.event_count)
		strbuf_printf(writer->text,
		              "With what it calls: %" PRIu64 " samples, %.2f%% of the event\n",
		              analysis->with_calls[0].samples,
		              listing_global_share(&writer->listing, analysis->with_calls, 0));
	if (listing_shows(&writer->listing, ANALYZE_LOOPS))
		print_loops(writer);
	if (listing_shows(&writer->listing, ANALYZE_INLINES))
		print_inlines(writer);
	if (listing_shows(&writer->listing, ANALYZE_LINES))
		print_lines(writer);
	strbuf_putc(writer->text, '\n');
}

/* The compact form, --stdio2: labels and arrows instead of addresses, and no zeros. */

static void print_totals(struct writer *writer)
{
	const struct event_set *events = writer->planned->events;
	double samples = (double)events->total.samples;
	const char *unit = " KMG";
	for (; samples > 1000 && unit[1]; unit++)
		samples /= 1000;
	strbuf_printf(writer->text, "Samples: %" PRIu64 "%c of event%s '", (uint64_t)samples, *unit,
	              events->is_group ? "s" : "");
	strbuf_puts_visible(writer->text, events->name);
	strbuf_puts(writer->text, "', ");
	/* Wall time is not sampled at any rate. */
	if (!events->is_wall_time)
		strbuf_printf(writer->text, "%" PRIu64 " Hz, ", events->frequency);
	strbuf_printf(writer->text, "Event count (approx.): %" PRIu64 ", [percent: %s]\n",
	              events->total.period, percent_type_name(writer->style->percent_type));
}

static void print_compact_heading(struct writer *writer)
{
	const struct function *function = &writer->listing.function;
	if (listing_shows(&writer->listing, ANALYZE_EXACT))
		strbuf_printf(writer->text, "Exact counts: %" PRIu64 " instructions executed\n",
		              writer->listing.event_count ? writer->listing.totals[0].period : 0);
	else if (writer->listing.event_count)
		print_totals(writer);
	if (writer->style->narrowing)
		strbuf_printf(writer->text, "Counting %s\n", writer->style->narrowing);
	strbuf_puts_visible(writer->text,
	                    listing_function_name(&writer->listing, function->image, function->symbol));
	strbuf_puts(writer->text, "() ");
	strbuf_puts_visible(writer->text, binary_path(writer));
	if (writer->planned->has_namesake) {
		strbuf_puts(writer->text, "  // ");
		put_distinction(writer);
	}
	strbuf_putc(writer->text, '\n');
}

static void print_titles(struct writer *writer)
{
	size_t start = writer->text->size;
	vec_each (column, &writer->columns) {
		if (column->provider->counts)
			put_title(writer, column->title);
		else
			put_cell(writer, cell_text(column->title), column->width, column->fills_gap ? "" : " ");
	}
	if (writer->text->size > start)
		end_line(writer);
}

/* Only the row of an instruction has figures. */
static void put_columns(struct writer *writer, const struct listing_row *row)
{
	const struct listing *listing = &writer->listing;
	bool has_figures = row->kind == ROW_INSTRUCTION;
	vec_each (column, &writer->columns) {
		const struct column_provider *provider = column->provider;
		struct cell cell = {0};
		if (provider->counts) {
			put_counts(writer, has_figures ? provider->counts(listing, row->instruction) : NULL,
			           provider->includes_calls);
			continue;
		}
		if (has_figures)
			cell = listing_cell(listing, column, row->instruction, &writer->scratch);
		put_cell(writer, cell, column->width, column->fills_gap ? "" : " ");
	}
}

/* A line that stands before an instruction continues only the brackets that are open there. */
static void put_brackets(struct writer *writer, uint32_t index, bool is_before)
{
	static const char *const glyphs[] = {
	    [BRACKET_NONE] = " ",  [BRACKET_OPEN] = "┌",   [BRACKET_INSIDE] = "│",
	    [BRACKET_CLOSE] = "└", [BRACKET_SINGLE] = "[", [BRACKET_GAP] = ":",
	};
	const struct loops *loops = &writer->listing.analysis.loops;
	if (!listing_shows(&writer->listing, ANALYZE_LOOPS) || !loops->levels)
		return;
	for (uint32_t level = 0; level < loops->levels; level++) {
		enum bracket bracket = loop_bracket(loops, index, level);
		if (is_before && bracket != BRACKET_GAP)
			bracket = bracket == BRACKET_INSIDE || bracket == BRACKET_CLOSE ? BRACKET_INSIDE
			                                                                : BRACKET_NONE;
		strbuf_puts(writer->text, glyphs[bracket]);
	}
	strbuf_putc(writer->text, ' ');
}

static const char *label_of(struct writer *writer, const struct instruction *instruction)
{
	writer->scratch.size = 0;
	render_label(&writer->scratch, &writer->listing.function, instruction);
	return strbuf_string(&writer->scratch);
}

static void put_label(struct writer *writer, uint32_t index)
{
	const struct instruction *instruction = listing_instruction(&writer->listing, index);
	if (writer->jump_count_width && instruction->jump_sources)
		put_cell(writer, cell_count(instruction->jump_sources), writer->jump_count_width - 1, " ");
	else
		strbuf_repeat(writer->text, ' ', writer->jump_count_width);
	if (writer->style->offsets && !listing_has_label(&writer->listing, index)) {
		strbuf_repeat(writer->text, ' ', writer->label_width + 2);
		return;
	}
	begin_look(writer, LOOK_ADDRESS);
	if (writer->style->offsets)
		put_cell(writer, cell_text(label_of(writer, instruction)), writer->label_width, "");
	else
		strbuf_hex(writer->text, instruction->address, writer->label_width, ' ');
	strbuf_putc(writer->text, ':');
	end_look(writer, LOOK_ADDRESS);
	strbuf_putc(writer->text, ' ');
}

static void put_compact_instruction(struct writer *writer, uint32_t index)
{
	const struct listing *listing = &writer->listing;
	const struct instruction *instruction = listing_instruction(listing, index);
	struct strbuf *text = writer->text;
	put_label(writer, index);
	if (writer->style->encodings)
		render_encoding(text, &listing->function, instruction);
	enum look look = listing_never_ran(listing, index) ? LOOK_FAINT : LOOK_PLAIN;
	begin_look(writer, look);
	strbuf_puts(text, arrow_glyph(instruction_arrow(instruction)));
	strbuf_putc(text, ' ');
	render_compact_instruction(text, &listing->function, instruction, writer->mnemonic_width,
	                           !writer->style->offsets);
	listing_put_remarks(text, listing, index, ANALYZE_MEMORY, "  // ");
	end_look(writer, look);
	if (!writer->style->parts)
		return;
	size_t start = text->size;
	begin_look(writer, LOOK_FAINT);
	if (listing_put_remarks(text, listing, index, ~ANALYZE_MEMORY, "  // "))
		end_look(writer, LOOK_FAINT);
	else
		text->size = start;
}

static void print_compact_row(struct writer *writer, const struct listing_row *row)
{
	const struct listing *listing = &writer->listing;
	int indent = writer->label_width + writer->jump_count_width + 1;
	size_t start = writer->text->size;
	put_columns(writer, row);
	/* Without a line of titles, the first row has the title, unless it has figures. */
	const char *title = writer->columns.items->title;
	if (row == listing->rows.items && listing->event_count && !writer->style->parts &&
	    !(row->kind == ROW_INSTRUCTION && listing_has_samples(listing, listing_counts(listing, 0))))
		memcpy(writer->text->data + start, title, strlen(title));
	put_brackets(writer, row->instruction, row->kind != ROW_INSTRUCTION);
	strbuf_repeat(writer->text, ' ',
	              row->kind == ROW_CASES || row->kind == ROW_GAP ? indent + 2
	                                                             : row->kind != ROW_COLD);
	if (row->kind == ROW_INSTRUCTION) {
		put_compact_instruction(writer, row->instruction);
	} else if (row->kind == ROW_SOURCE || row->kind == ROW_FILE) {
		begin_look(writer, LOOK_FAINT);
		put_line_number(writer, writer->style->line_numbers ? row->number : 0, indent);
		put_row_text(writer, row);
		end_look(writer, LOOK_FAINT);
	} else {
		put_row_text(writer, row);
	}
	end_line(writer);
}

static int jump_count_width(const struct function *function)
{
	uint32_t most = 0;
	vec_each (instruction, &function->instructions)
		most = MAX(most, instruction->jump_sources);
	return most >= 100 ? 6 : most >= 10 ? 3 : 2;
}

static void print_compact_form(struct writer *writer)
{
	const struct function *function = &writer->listing.function;
	const struct annotate_style *style = writer->style;
	int last_label = (int)strlen(label_of(writer, vec_last(&function->instructions)));
	writer->label_width =
	    MAX(last_label,
	        hex_width(function->bytes.size + (style->offsets ? 0 : function->symbol->start)));
	writer->jump_count_width = style->jump_counts ? jump_count_width(function) : 0;
	writer->mnemonic_width = mnemonic_width(function);
	listing_columns(&writer->listing, IN_TEXT, 0, &writer->columns);
	print_compact_heading(writer);
	if (style->parts) {
		print_analysis_tables(writer);
		print_titles(writer);
	}
	vec_each (row, &writer->listing.rows)
		print_compact_row(writer, row);
}

struct error *printer_build_listing(const struct annotate_printer *printer, size_t index,
                                    struct listing *listing)
{
	const struct planned_function *planned = &printer->plan->functions.items[index];
	const struct annotate_style *style = printer->style;
	*listing = (struct listing){style, printer->inputs, .shows_accesses = style->memory};
	if (!style->parts)
		return listing_build(listing, &planned->sampled, &planned->events->columns);
	TRY(listing_build_whole(listing, planned->sampled.image, planned->sampled.symbol,
	                        &planned->events->columns));
	return listing_analyze(listing, style->parts);
}

static struct error *print_function(void *context, unsigned worker, size_t index,
                                    struct strbuf *text)
{
	const struct annotate_printer *printer = context;
	const struct annotate_style *style = printer->style;
	const struct planned_function *planned = &printer->plan->functions.items[index];
	AUTO(writer_free) struct writer writer = {style, planned, .text = text};
	TRY(printer_build_listing(printer, index, &writer.listing));
	bool has_samples = writer.listing.event_count;
	bool is_compact = style->form == FORM_COMPACT || (style->form == FORM_DEFAULT && !has_samples);
	bool has_source = is_compact ? style->compact_source : style->long_source;
	listing_lay_out(&writer.listing, has_source ? printer->inputs->sources : NULL, BIT(ROW_LOOP));
	if (style->line_summary && has_samples)
		print_line_summary(&writer);
	/* Last, so that LLVM has had the longest time to load. */
	TRY(function_disassemble(&writer.listing.function, printer->disassembler, worker));
	if (style->short_names)
		listing_shorten_names(&writer.listing);
	if (is_compact)
		print_compact_form(&writer);
	else
		print_long_form(&writer);
	progress_advance(printer->runtime, 1);
	return NULL;
}

struct error *print_annotations(const struct annotate_printer *printer, struct output *output)
{
	progress_begin(printer->runtime, "annotating", printer->plan->functions.count);
	return parallel_print(printer->runtime->threads, printer->plan->functions.count, print_function,
	                      (void *)printer, output);
}
