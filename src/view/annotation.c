#include "view/annotation.h"

#include "image/files.h"

enum {
	CONTEXT_LINES = 5 /* shown before a line, unless they have been shown already */
};

static void count_hits(struct annotation *annotation, const struct sampled_function *sampled)
{
	const struct function *function = &annotation->function;
	for (size_t column = 0; column < annotation->column_count; column++) {
		uint32_t event = annotation->columns[column].event;
		counts_add(&annotation->totals[column], sampled_total(sampled, event));
		vec_each (hit, &sampled->hits) {
			uint32_t index =
			    hit->event == event ? function_index_at(function, hit->address) : NO_ID;
			if (index != NO_ID)
				counts_add(&annotation_counts(annotation, index)[column], hit->counts);
		}
	}
}

static struct error *build(struct annotation *annotation, const struct sampled_function *sampled,
                           const struct sampled_function *cold)
{
	struct function *function = &annotation->function;
	TRY(function_locate(function, sampled->image, sampled->symbol));
	if (cold)
		function_join_cold(function, cold->symbol);
	function_decode(function);
	annotation->counts =
	    NEW_ARRAY(struct counts, function->instructions.count * annotation->column_count);
	annotation->totals = NEW_ARRAY(struct counts, annotation->column_count);
	count_hits(annotation, sampled);
	if (cold && function->cold)
		count_hits(annotation, cold);
	return NULL;
}

struct error *annotation_build(struct annotation *annotation,
                               const struct sampled_function *sampled,
                               const event_column_vec *columns)
{
	*annotation = (struct annotation){.columns = columns->items,
	                                  .column_count = sampled->hits.count ? columns->count : 0};
	return build(annotation, sampled, NULL);
}

struct error *annotation_build_whole(struct annotation *annotation,
                                     const struct sampled_functions *functions, struct image *image,
                                     const struct symbol *symbol, const event_column_vec *columns)
{
	*annotation = (struct annotation){.columns = columns->items, .column_count = columns->count};
	const struct symbol *warm = symbol_warm_part(image, symbol);
	const struct symbol *cold = warm ? symbol : symbol_cold_part(image, symbol);
	struct sampled_function parts[] = {
	    sampled_functions_get(functions, image, warm ? warm : symbol),
	    sampled_functions_get(functions, image, cold),
	};
	return build(annotation, &parts[0], cold ? &parts[1] : NULL);
}

void annotation_free(struct annotation *annotation)
{
	function_free(&annotation->function);
	free(annotation->counts);
	free(annotation->totals);
	free(annotation->positions);
	arena_free(&annotation->arena);
}

void annotation_find_positions(struct annotation *annotation)
{
	if (annotation->positions)
		return;
	const struct function *function = &annotation->function;
	annotation->positions = NEW_ARRAY(struct source_position, function->instructions.count);
	for (size_t i = 0; i < function->instructions.count; i++)
		annotation->positions[i] =
		    image_line_at(function->image, function->instructions.items[i].address);
}

double annotation_percent(const struct annotation *annotation, size_t column, struct counts counts,
                          enum percent_type type)
{
	bool is_local = type == PERCENT_LOCAL_PERIOD || type == PERCENT_LOCAL_HITS;
	bool of_hits = type == PERCENT_LOCAL_HITS || type == PERCENT_GLOBAL_HITS;
	struct counts total = is_local ? annotation->totals[column] : annotation->columns[column].total;
	uint64_t part = of_hits ? counts.samples : counts.period;
	uint64_t whole = of_hits ? total.samples : total.period;
	return part && whole ? 100.0 * (double)part / (double)whole : 0;
}

double annotation_peak(const struct annotation *annotation, const struct counts *row,
                       enum percent_type type)
{
	double peak = 0;
	for (size_t column = 0; column < annotation->column_count; column++) {
		double percent = annotation_percent(annotation, column, row[column], type);
		peak = MAX(peak, percent);
	}
	return peak;
}

struct line_order {
	const struct annotation *annotation;
	enum percent_type type;
};

static int compare_line_costs(const void *left, const void *right, void *context)
{
	const struct line_cost *a = left, *b = right;
	const struct line_order *order = context;
	for (size_t column = 0; column < order->annotation->column_count; column++) {
		double first =
		    annotation_percent(order->annotation, column, a->counts[column], order->type);
		double second =
		    annotation_percent(order->annotation, column, b->counts[column], order->type);
		if (first != second)
			return COMPARE(second, first);
	}
	return COMPARE(a->address, b->address);
}

static bool has_samples(const struct annotation *annotation, size_t index)
{
	for (size_t column = 0; column < annotation->column_count; column++)
		if (annotation_counts(annotation, index)[column].samples)
			return true;
	return false;
}

void annotation_line_costs(struct annotation *annotation, enum percent_type type,
                           line_cost_vec *costs)
{
	annotation_find_positions(annotation);
	const struct function *function = &annotation->function;
	AUTO(key_table_free) struct key_table lines = KEY_TABLE(2, 0);
	for (size_t i = 0; i < function->instructions.count; i++) {
		if (!has_samples(annotation, i))
			continue;
		struct source_position position = annotation->positions[i];
		uint64_t address = function->instructions.items[i].address;
		uint64_t key[] = {(uintptr_t)position.file, position.file ? position.line : address};
		uint32_t id = key_table_add(&lines, key);
		if (id == costs->count) {
			struct counts *counts =
			    ARENA_ARRAY(&annotation->arena, struct counts, annotation->column_count);
			vec_push(costs, (struct line_cost){position, address, counts});
		}
		for (size_t column = 0; column < annotation->column_count; column++)
			counts_add(&costs->items[id].counts[column], annotation_counts(annotation, i)[column]);
	}
	vec_sort_with(costs, compare_line_costs, &((struct line_order){annotation, type}));
}

struct listed_file {
	const struct source_file *file;
	const struct source_text *text; /* NULL if it cannot be read */
	uint32_t furthest_line;
};

struct lister {
	struct image *image;
	struct source_cache *sources;
	VEC(struct listed_file) files;
	size_t readable_count;
	struct source_position shown; /* by the last source row */
	listing_row_vec *rows;
};

static struct listed_file *listed_file(struct lister *lister, const struct source_file *file)
{
	vec_each (listed, &lister->files)
		if (listed->file == file)
			return listed;
	const struct source_text *text = source_cache_get(lister->sources, lister->image, file);
	lister->readable_count += text != NULL;
	vec_push(&lister->files, (struct listed_file){file, text, 0});
	return vec_last(&lister->files);
}

static void list_source(struct lister *lister, uint32_t instruction,
                        struct source_position position)
{
	bool is_same_file = position.file == lister->shown.file;
	if (!position.file || (is_same_file && position.line == lister->shown.line))
		return;
	struct listed_file *listed = listed_file(lister, position.file);
	if (!listed->text || !source_text_line(listed->text, position.line))
		return;
	if (!is_same_file && lister->readable_count > 1)
		vec_push(lister->rows, (struct listing_row){ROW_FILE, instruction, 0, position.file->path});
	uint32_t line = position.line > CONTEXT_LINES ? position.line - CONTEXT_LINES : 1;
	if (listed->furthest_line >= line)
		line = MIN(listed->furthest_line + 1, position.line);
	for (; line <= position.line; line++)
		vec_push(lister->rows, (struct listing_row){ROW_SOURCE, instruction, line,
		                                            source_text_line(listed->text, line)});
	listed->furthest_line = MAX(listed->furthest_line, position.line);
	lister->shown = position;
}

void annotation_list(struct annotation *annotation, struct source_cache *sources,
                     listing_row_vec *rows)
{
	struct lister lister = {annotation->function.image, sources, .rows = rows};
	size_t count = annotation->function.instructions.count;
	if (sources) {
		annotation_find_positions(annotation);
		for (size_t i = 0; i < count; i++)
			if (annotation->positions[i].file)
				listed_file(&lister, annotation->positions[i].file);
	}
	if (lister.files.count && !lister.readable_count)
		note_missing_sources(lister.image);
	for (uint32_t i = 0; i < count; i++) {
		if (lister.readable_count)
			list_source(&lister, i, annotation->positions[i]);
		vec_push(rows, (struct listing_row){.kind = ROW_INSTRUCTION, .instruction = i});
	}
	vec_free(&lister.files);
}
