/* A report's rows: their texts, their figures and their call trees. */
#include "base/parallel.h"
#include "base/text.h"
#include "commands/report/report.h"

enum {
	TEXT_BATCH = 256
};

double report_measure(const struct report *report, const struct report_row *row,
                      const struct measure *measure, size_t member)
{
	const struct sum_layout *layout = &report->plan.sums;
	return measure_value(measure, layout, report_row_sums(report, row, member),
	                     report_row_table(report, row)->totals + member * layout->words);
}

double report_row_share(const struct report *report, const struct report_row *row)
{
	const struct measure share = {.sum = report->options.children ? SUM_CHILDREN : SUM_PERIOD,
	                              .whole = SUM_PERIOD};
	double largest = 0;
	for (size_t member = 0; member < report_row_table(report, row)->events.count; member++) {
		double percent = report_measure(report, row, &share, member);
		largest = MAX(largest, percent);
	}
	return largest;
}

bool report_row_reaches_limit(const struct report *report, const struct report_row *row)
{
	/* perf compares in single precision, which matters to a row right at the limit. */
	double limit = report->options.percent_limit;
	return limit == 0 || (float)report_row_share(report, row) >= (float)limit;
}

bool report_table_has(const struct report_table *table, const struct column *column)
{
	if (column->measure)
		return !(table->unused_parts & BIT(column->measure->sum));
	if (!column->key->field)
		return true;
	vec_each (event, &table->events)
		if (*event == column->key->event)
			return true;
	return false;
}

/* Rows of one class have one text in each key of that class, so only the first is formatted. */
struct text_writer {
	struct report *report;
	struct id_range level;
	uint32_t *first_of_bucket_class, *first_of_frame_class;
};

static const struct report_row *text_source(const struct text_writer *writer,
                                            const struct report_row *row,
                                            const struct sort_key *key)
{
	const struct row *data = report_row_data(writer->report, row);
	if (key->number) /* it may be a sum over the row */
		return row;
	return writer->report->rows.items + (key->traits & KEY_OF_FRAMES
	                                         ? writer->first_of_frame_class[data->frame_class]
	                                         : writer->first_of_bucket_class[data->bucket_class]);
}

static void write_texts(void *context, unsigned worker, size_t batch)
{
	const struct text_writer *writer = context;
	struct report *report = writer->report;
	struct arena *arena = &report->row_storage.items[worker];
	AUTO(strbuf_free) struct strbuf text = {0};
	for (size_t i = batch * TEXT_BATCH; i < MIN((batch + 1) * TEXT_BATCH, writer->level.count);
	     i++) {
		struct report_row *row = &report->rows.items[writer->level.first + i];
		row->texts = ARENA_ARRAY(arena, const char *, report->plan.keys.count);
		for (size_t k = report_first_key(report, row->level);
		     k < report->level_ends.items[row->level]; k++) {
			const struct sort_key *key = report->plan.keys.items[k];
			if (text_source(writer, row, key) != row)
				continue;
			text.size = 0;
			key->format(&report->keys, key, report_row_subject(report, row), &text);
			/* Neighbours mostly have one binary and one command. */
			const char *above = i % TEXT_BATCH ? row[-1].texts[k] : NULL;
			row->texts[k] = above && text_equal(above, strbuf_string(&text))
			                    ? above
			                    : arena_copy(arena, text.data, text.size);
		}
	}
}

static void share_texts(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	const struct text_writer *writer = context;
	struct report *report = writer->report;
	for (size_t i = batch * TEXT_BATCH; i < MIN((batch + 1) * TEXT_BATCH, writer->level.count);
	     i++) {
		struct report_row *row = &report->rows.items[writer->level.first + i];
		for (size_t k = report_first_key(report, row->level);
		     k < report->level_ends.items[row->level]; k++)
			if (!row->texts[k])
				row->texts[k] = text_source(writer, row, report->plan.keys.items[k])->texts[k];
	}
}

static void write_level(struct report *report, struct id_range level)
{
	const struct stack_groups *groups = &report->stack_groups;
	AUTO_FREE uint32_t *of_buckets = NEW_ARRAY(uint32_t, groups->bucket_classes.table.count);
	AUTO_FREE uint32_t *of_frames = NEW_ARRAY(uint32_t, groups->frame_classes.table.count);
	for (uint32_t id = level.first + level.count; id-- > level.first;) {
		const struct row *data = report_row_data(report, &report->rows.items[id]);
		of_buckets[data->bucket_class] = of_frames[data->frame_class] = id;
	}
	struct text_writer writer = {report, level, of_buckets, of_frames};
	size_t batches = (level.count + TEXT_BATCH - 1) / TEXT_BATCH;
	parallel_each(report->session->runtime->threads, batches, write_texts, &writer);
	parallel_each(report->session->runtime->threads, batches, share_texts, &writer);
}

static void link_level(struct report *report, struct id_range above, struct id_range level)
{
	struct report_row *rows = report->rows.items;
	AUTO_FREE uint32_t *positions = NEW_ARRAY(uint32_t, above.count);
	for (uint32_t i = above.first; i < above.first + above.count; i++)
		positions[rows[i].row] = i;
	for (struct report_row *row = rows + level.first; row < rows + level.first + level.count;
	     row++) {
		const struct row *data = report_row_data(report, row);
		row->parent = row->level
		                  ? positions[row_set_row_of(&report->levels.items[row->level - 1], data)]
		                  : data->table;
	}
	report_sort_level(report, level);
	for (uint32_t i = level.first; i < level.first + level.count; i++) {
		struct id_range *siblings = rows[i].level ? &rows[rows[i].parent].children
		                                          : &report->tables.items[rows[i].parent].rows;
		siblings->first = siblings->count++ ? siblings->first : i;
	}
}

static void release_image_pages(struct image_set *images)
{
	for (uint32_t id = 0; id < image_set_count(images); id++)
		image_release_pages(image_set_get(images, id));
}

void report_make_rows(struct report *report)
{
	/* Most names that were read have been demangled, and so copied. */
	release_image_pages(report->session->images);
	unsigned threads = report->session->runtime->threads;
	size_t total = 0;
	vec_each (level, &report->levels)
		total += level->rows.count;
	vec_expect(&report->rows, total);
	for (uint32_t level = 0; level < report->levels.count; level++)
		for (uint32_t row = 0; row < report->levels.items[level].rows.count; row++)
			vec_push(&report->rows, (struct report_row){.level = level, .row = row});
	vec_resize(&report->row_storage, threads);
	uint32_t first = 0;
	vec_each (level, &report->levels) {
		write_level(report, (struct id_range){first, level->rows.count});
		first += level->rows.count;
	}
	release_image_pages(report->session->images);
	struct id_range above = {0};
	vec_each (grouping, &report->levels) {
		struct id_range level = {above.first + above.count, grouping->rows.count};
		link_level(report, above, level);
		above = level;
	}
	if (report->options.short_names)
		report_shorten_names(report, true);
}

static struct call_threshold threshold_of(const struct report *report,
                                          const struct report_table *table)
{
	const struct graph_options *graph = &report->options.graph;
	if (graph->layout == GRAPH_FRACTAL)
		return (struct call_threshold){.share = graph->threshold / 100};
	double period = table->totals[SUM_PERIOD] * (graph->threshold / 100);
	return (struct call_threshold){.period = saturated_u64(period)};
}

bool report_row_has_tree(const struct report *report, const struct report_row *row)
{
	return report_has_graphs(report) && row->level == report->levels.count - 1 &&
	       report_row_sums(report, row, 0)[SUM_CHILDREN] >=
	           threshold_of(report, report_row_table(report, row)).period;
}

void report_call_tree(const struct report *report, const struct report_row *row,
                      struct call_tree *tree)
{
	const struct report_table *table = report_row_table(report, row);
	call_tree_build(tree, vec_last(&report->levels), &report->keys, row->row,
	                table->events.items[0], threshold_of(report, table));
	uint64_t row_period = report_row_sums(report, row, 0)[SUM_CHILDREN];
	tree->event_period = table->totals[SUM_PERIOD];
	vec_each (node, &tree->nodes)
		node->level_period = node->total.period - node->own.period;
	/* As in perf, the frames that all of the row's samples share are no level of their own. */
	struct call_node *root = tree->nodes.items;
	tree->has_trunk = root->children.count == 1 && root[1].total.period == row_period;
	root[tree->has_trunk].level_period = root->level_period = row_period;
}

struct cell report_graph_cell(const struct report *report, struct counts counts, double share)
{
	enum graph_value value = report->options.graph.value;
	if (value == GRAPH_PERCENT)
		return cell_share(share);
	return cell_with_look(cell_count(value == GRAPH_PERIOD ? counts.period : counts.samples),
	                      look_of_share(share));
}

struct cell report_node_cell(const struct report *report, const struct call_tree *tree,
                             const struct call_node *node)
{
	enum graph_layout layout = report->options.graph.layout;
	struct counts counts = layout == GRAPH_FLAT || layout == GRAPH_FOLDED ? node->own : node->total;
	return report_graph_cell(report, counts,
	                         layout == GRAPH_FRACTAL ? call_node_fractal_share(tree, node)
	                                                 : call_tree_share(tree, counts));
}
