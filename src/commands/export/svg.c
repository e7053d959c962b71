/* A flame graph. It is whole without its script, which sites that show pictures do not run. */
#include "base/sort.h"
#include "base/text.h"
#include "commands/export/export.h"
#include "commands/export/zoom_script.h"

#include <inttypes.h>

/* In pixels. */
enum {
	MARGIN = 10,
	HEAD = 52,
	ROW = 16,
	INDENT = 3,
	BOXES_PER_PIXEL = 10, /* narrower ones are left out */
	/* So many boxes for each pixel of the width are drawn. A browser takes 50 microseconds for one.
	 */
	DRAWN_PER_PIXEL = 5,
};

/* In bytes. With the script, a file stays under 5 MB. */
enum {
	ROOM_FOR_BOXES = 3000000,
	ROOM_FOR_ALL = 4900000, /* the narrow boxes have what the drawn ones leave */
	LONGEST_HEADING = 1000, /* characters */
};

#define CHARACTER_WIDTH 6.63 /* of a monospaced font of 11 pixels */

enum box_kind {
	BOX_ALL,
	BOX_THREAD,
	BOX_FRAME,
};

struct box {
	enum box_kind kind;
	uint32_t id, depth;
	struct counts before, counts; /* `before` is of all that lies to its left */
};

typedef VEC(struct box) box_vec;

/* The boxes that are not drawn, which a search must still count. zoom.js reads them. */
struct narrow_boxes {
	size_t count;
	struct key_table labels; /* kind << 32 | id: the weight that no box of its label is around */
	/* ";STEP,WEIGHT,LABEL,LABEL..." for those of one extent, which ends STEP after the last. */
	struct strbuf text;
	uint64_t start, end;
};

/* Boxes are drawn from the widest down, and callers first, until this one. */
struct rank {
	uint64_t weight;
	uint32_t depth;
};

struct graph {
	const struct export *export;
	struct counts total, done;
	double scale; /* pixels for one unit of weight */
	box_vec open, boxes;
	uint32_t *open_counts; /* by frame */
	struct rank first_undrawn;
	uint32_t width, rows;
	struct narrow_boxes narrow;
	struct strbuf label, visible;
	struct short_names names; /* of the boxes that are drawn */
};

static struct rank rank_of(const struct graph *graph, const struct box *box)
{
	return (struct rank){export_value(graph->export, box->counts), box->depth};
}

static int compare_ranks(struct rank a, struct rank b)
{
	return COMPARE(b.weight, a.weight) ?: COMPARE(a.depth, b.depth);
}

static void open_box(struct graph *graph, enum box_kind kind, uint32_t id)
{
	struct box box = {kind, id, graph->open.count, .before = graph->done};
	vec_push(&graph->open, box);
	if (kind == BOX_FRAME)
		graph->open_counts[id]++;
}

static void add_narrow_box(struct graph *graph, const struct box *box, bool is_outermost)
{
	struct narrow_boxes *narrow = &graph->narrow;
	uint64_t start = export_value(graph->export, box->before);
	uint64_t end = export_value(graph->export, graph->done);
	uint32_t label =
	    key_table_add(&narrow->labels, &(uint64_t){(uint64_t)box->kind << 32 | box->id});
	*key_table_values(&narrow->labels, label) += is_outermost ? end - start : 0;
	bool is_first = !narrow->count++;
	if (narrow->text.size > ROOM_FOR_ALL)
		return;
	if (is_first || start != narrow->start || end != narrow->end)
		strbuf_printf(&narrow->text, ";%" PRIu64 ",%" PRIu64, end - narrow->end, end - start);
	narrow->start = start;
	narrow->end = end;
	strbuf_putc(&narrow->text, ',');
	strbuf_decimal(&narrow->text, label, 0, ' ');
}

static int compare_boxes(const void *left, const void *right, void *graph)
{
	return compare_ranks(rank_of(graph, left), rank_of(graph, right));
}

static void close_boxes(struct graph *graph, size_t kept)
{
	for (; graph->open.count > kept; graph->open.count--) {
		struct box box = *vec_last(&graph->open);
		box.counts = (struct counts){graph->done.samples - box.before.samples,
		                             graph->done.period - box.before.period};
		bool is_outermost = box.kind != BOX_FRAME || !--graph->open_counts[box.id];
		struct rank rank = rank_of(graph, &box);
		if (box.depth && (rank.weight * graph->scale * BOXES_PER_PIXEL < 1 ||
		                  compare_ranks(rank, graph->first_undrawn) >= 0)) {
			add_narrow_box(graph, &box, is_outermost);
			continue;
		}
		vec_push(&graph->boxes, box);
		graph->rows = MAX(graph->rows, box.depth + 1);
	}
}

static void lay_out(struct graph *graph)
{
	const struct stack_table *table = &graph->export->stacks;
	struct weight_list weights = event_weights(table, graph->export->events.items[0]);
	bool has_threads = table->shape.threads != THREADS_TOGETHER;
	struct path last = {0};
	key_table_free(&graph->narrow.labels);
	strbuf_free(&graph->narrow.text);
	graph->narrow = (struct narrow_boxes){.labels = KEY_TABLE(1, 1)};
	graph->done = (struct counts){0};
	graph->boxes.count = graph->rows = 0;
	open_box(graph, BOX_ALL, 0);
	vec_each (weight, &weights) {
		if (has_threads && (weight == weights.items || weight->thread != weight[-1].thread)) {
			close_boxes(graph, 1);
			open_box(graph, BOX_THREAD, weight->thread);
			last.count = 0;
		}
		struct path path = table->stacks.items[weight->stack].path;
		size_t shared = paths_shared(last, path, 0);
		close_boxes(graph, 1 + has_threads + shared);
		for (size_t depth = shared; depth < path.count; depth++)
			open_box(graph, BOX_FRAME, path.ids[depth]);
		counts_add(&graph->done, weight->counts);
		last = path;
	}
	close_boxes(graph, 0);
}

/* At most `limit` characters, the last an ellipsis if it is cut. XML forbids U+FFFE and U+FFFF. */
static void add_text(struct graph *graph, const char *raw, size_t limit, struct strbuf *svg)
{
	graph->visible.size = 0;
	strbuf_puts_visible(&graph->visible, raw);
	const char *at = strbuf_string(&graph->visible), *end = at + graph->visible.size;
	for (size_t size; at < end; at += size) {
		size = utf8_character_size(at, end - at);
		if (!--limit && at + size < end) {
			strbuf_puts(svg, "…");
			return;
		}
		if (strchr("<>&", *at))
			strbuf_puts(svg, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
		else if (*at == '"')
			strbuf_puts(svg, "&quot;");
		else if (text_starts_with(at, "\xef\xbf") && (uint8_t)at[2] >= 0xbe)
			strbuf_printf(svg, "\\xef\\xbf\\x%02x", (uint8_t)at[2]);
		else
			strbuf_add(svg, at, size);
	}
}

/* The hue says what kind of code it is; the shade follows the name, and so is the same each time.
 */
static void add_colour(const struct graph *graph, const struct box *box, struct strbuf *svg)
{
	static const uint8_t darkest[][3] = {[CODE_OTHER] = {190, 190, 190},
	                                     [CODE_USER] = {220, 140, 70},
	                                     [CODE_KERNEL] = {110, 160, 220},
	                                     [CODE_JIT] = {110, 190, 110}},
	                     inlined[] = {220, 190, 100};
	const uint8_t *colour = darkest[CODE_OTHER];
	unsigned shade = 24;
	if (box->kind == BOX_FRAME) {
		const struct stack_function *function = frame_function(&graph->export->stacks, box->id);
		colour = function->is_inlined ? inlined : darkest[function_kind(function)];
		for (const char *at = function->name; *at; at++)
			shade = (shade * 5 + (uint8_t)*at) % 36;
	}
	strbuf_printf(svg, "#%02x%02x%02x", colour[0] + shade, colour[1] + shade, colour[2] + shade);
}

static void add_tooltip(struct graph *graph, const struct box *box, struct strbuf *svg)
{
	const struct stack_table *table = &graph->export->stacks;
	uint64_t whole = export_value(graph->export, graph->total);
	strbuf_puts(svg, "<title>");
	add_text(graph, strbuf_string(&graph->label), SIZE_MAX, svg);
	strbuf_printf(svg, "\n%.2f%%, %" PRIu64 " sample%s, period %" PRIu64,
	              percent_of(export_value(graph->export, box->counts), whole), box->counts.samples,
	              box->counts.samples == 1 ? "" : "s", box->counts.period);
	const struct stack_function *function =
	    box->kind == BOX_FRAME ? frame_function(table, box->id) : NULL;
	if (function && function->binary != NO_ID) {
		strbuf_puts(svg, function->is_inlined ? "\ninlined, in " : "\nin ");
		add_text(graph, table->binaries.items[function->binary].name, SIZE_MAX, svg);
	}
	strbuf_puts(svg, "</title>");
}

static void set_label(struct graph *graph, const struct box *box)
{
	const struct export *export = graph->export;
	graph->label.size = 0;
	if (box->kind == BOX_ALL)
		strbuf_puts(&graph->label, "all");
	else
		(box->kind == BOX_THREAD ? add_thread_label : add_frame_label)(&export->stacks, box->id,
		                                                               &graph->label);
}

static void add_box(struct graph *graph, const struct box *box, struct strbuf *svg)
{
	const struct export *export = graph->export;
	set_label(graph, box);
	double x = MARGIN + export_value(export, box->before) * graph->scale;
	double width =
	    box->depth ? export_value(export, box->counts) * graph->scale : graph->width - 2 * MARGIN;
	unsigned y = HEAD + (graph->rows - 1 - box->depth) * ROW;
	const char *label = strbuf_string(&graph->label), *shown = short_name(&graph->names, label);
	strbuf_puts(svg, "<g");
	/* The script needs the short name again after a zoom. */
	if (!text_equal(shown, label)) {
		strbuf_puts(svg, " data-short=\"");
		add_text(graph, shown, SIZE_MAX, svg);
		strbuf_putc(svg, '"');
	}
	strbuf_putc(svg, '>');
	add_tooltip(graph, box, svg);
	strbuf_printf(svg, "<rect x=\"%.4f\" y=\"%u\" width=\"%.4f\" height=\"%d\" fill=\"", x, y,
	              width, ROW - 1);
	add_colour(graph, box, svg);
	strbuf_puts(svg, "\"/>");
	double room = (width - 2 * INDENT) / CHARACTER_WIDTH;
	if (room >= 3) {
		strbuf_printf(svg, "<text x=\"%.1f\" y=\"%u\">", x + INDENT, y + ROW - 5);
		add_text(graph, shown, (size_t)room, svg);
		strbuf_puts(svg, "</text>");
	}
	strbuf_puts(svg, "</g>\n");
}

/* Keeps the boxes that a browser opens quickly and that fit in their room. Shortens their names. */
static void choose_boxes(struct graph *graph)
{
	lay_out(graph);
	AUTO_VEC box_vec ranked = {0};
	vec_each (box, &graph->boxes)
		vec_push(&ranked, *box);
	vec_sort_with(&ranked, compare_boxes, graph);
	size_t most = MIN(ranked.count, (size_t)graph->width * DRAWN_PER_PIXEL), drawn = 0;
	/* Boxes of one rank come in any order, so they are all drawn or none is. */
	while (most < ranked.count && most > 1 &&
	       !compare_boxes(&ranked.items[most - 1], &ranked.items[most], graph))
		most--;
	for (size_t i = 0; i < most; i++) {
		set_label(graph, &ranked.items[i]);
		short_names_add(&graph->names, strbuf_string(&graph->label));
	}
	short_names_settle(&graph->names);
	AUTO(strbuf_free) struct strbuf text = {0};
	for (; drawn < most; drawn++) {
		add_box(graph, &ranked.items[drawn], &text);
		if (text.size > ROOM_FOR_BOXES)
			break;
	}
	if (drawn == ranked.count)
		return;
	graph->first_undrawn = rank_of(graph, &ranked.items[drawn]);
	lay_out(graph);
}

static void add_narrow_label(struct graph *graph, uint32_t id, struct strbuf *svg)
{
	uint64_t label = *key_table_key(&graph->narrow.labels, id);
	set_label(graph, &(struct box){.kind = label >> 32, .id = label});
	add_text(graph, strbuf_string(&graph->label), SIZE_MAX, svg);
}

/* The boxes, then a line for each label. Returns false if they do not fit. */
static bool add_narrow_extents(struct graph *graph, struct strbuf *svg)
{
	const struct narrow_boxes *narrow = &graph->narrow;
	strbuf_add(svg, narrow->text.data, narrow->text.size);
	for (uint32_t id = 0; id < narrow->labels.count && svg->size <= ROOM_FOR_ALL; id++) {
		strbuf_putc(svg, '\n');
		add_narrow_label(graph, id, svg);
	}
	return svg->size <= ROOM_FOR_ALL;
}

/* " sums", then "WEIGHT LABEL" for as many labels as fit, heaviest first, and "more" after those.
 */
static void add_narrow_sums(struct graph *graph, struct strbuf *svg)
{
	const struct key_table *labels = &graph->narrow.labels;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, labels->count);
	for (uint32_t id = 0; id < labels->count; id++)
		order[id] = (struct sort_pair){~*key_table_values(labels, id), id};
	sort_pairs(order, labels->count);
	strbuf_puts(svg, " sums");
	for (uint32_t i = 0; i < labels->count && ~order[i].key; i++) {
		size_t start = svg->size;
		strbuf_printf(svg, "\n%" PRIu64 " ", ~order[i].key);
		add_narrow_label(graph, order[i].value, svg);
		if (svg->size > ROOM_FOR_ALL) {
			svg->size = start;
			strbuf_puts(svg, "\nmore");
			return;
		}
	}
}

static void add_narrow_boxes(struct graph *graph, struct strbuf *svg)
{
	strbuf_printf(svg, "<metadata id=\"narrow\">%" PRIu64,
	              export_value(graph->export, graph->total));
	size_t start = svg->size;
	if (!add_narrow_extents(graph, svg)) {
		svg->size = start;
		add_narrow_sums(graph, svg);
	}
	strbuf_puts(svg, "</metadata>\n");
}

static void add_head(struct graph *graph, struct strbuf *svg)
{
	const struct export *export = graph->export;
	const struct session *session = export->stacks.session;
	unsigned height = HEAD + graph->rows * ROW + MARGIN;
	strbuf_printf(svg,
	              "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	              "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" "
	              "viewBox=\"0 0 %u %u\" font-family=\"monospace\" font-size=\"11\">\n<title>",
	              graph->width, height, graph->width, height);
	/* Without a title of the document, Chromium looks for one again at each box's title. */
	add_text(graph, export->title, LONGEST_HEADING, svg);
	strbuf_printf(svg,
	              "</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
	              "<text id=\"title\" x=\"%d\" y=\"22\" font-size=\"16\">",
	              MARGIN);
	add_text(graph, export->title, LONGEST_HEADING, svg);
	strbuf_printf(svg,
	              "</text>\n<text id=\"summary\" x=\"%d\" y=\"40\" fill=\"#555\">%" PRIu64
	              " samples of ",
	              MARGIN, graph->total.samples);
	add_text(graph, session_event(session, export->events.items[0])->name, LONGEST_HEADING, svg);
	strbuf_printf(svg, "; widths by %s", export->options->by_samples ? "samples" : "period");
	if (graph->narrow.count)
		strbuf_printf(svg, "; %zu boxes are too narrow to draw", graph->narrow.count);
	strbuf_printf(
	    svg,
	    "</text>\n<text id=\"search\" x=\"%u\" y=\"22\" text-anchor=\"end\"/>\n"
	    "<style>g, #search { cursor: pointer } g:hover rect { stroke: #000; stroke-width: 0.5 } "
	    ".found rect { fill: #e8e }</style>\n",
	    graph->width - MARGIN);
}

static struct error *write_svg(const struct export *export, struct output *output)
{
	struct graph graph = {export, .width = export->options->width,
	                      .total = export->stacks.totals[export->events.items[0]].shown};
	graph.scale = (graph.width - 2.0 * MARGIN) / MAX(export_value(export, graph.total), 1);
	AUTO_FREE uint32_t *open_counts = NEW_ARRAY(uint32_t, export->stacks.frames.count);
	graph.open_counts = open_counts;
	choose_boxes(&graph);
	AUTO(strbuf_free) struct strbuf svg = {0};
	add_head(&graph, &svg);
	for (size_t left = graph.boxes.count; left; left--)
		add_box(&graph, &graph.boxes.items[left - 1], &svg);
	add_narrow_boxes(&graph, &svg);
	strbuf_puts(&svg, "<script><![CDATA[\n" ZOOM_SCRIPT "]]></script>\n</svg>\n");
	vec_free(&graph.open);
	vec_free(&graph.boxes);
	key_table_free(&graph.narrow.labels);
	strbuf_free(&graph.narrow.text);
	strbuf_free(&graph.label);
	strbuf_free(&graph.visible);
	short_names_free(&graph.names);
	return output_write(output, &svg);
}

const struct export_format svg_format = {
    .name = "svg",
    .endings = {".svg"},
    .count = export_count_stacks,
    .write = write_svg,
    .shape = {FRAMES_BY_FUNCTION, THREADS_BY_COMM, .merge_unnamed = true},
    .has_title = true,
    .has_width = true,
};
