/* The parts that come from debug information: the tree of inlined calls, and the source lines. */
#include "view/explanation_parts.h"

enum {
	CONTEXT_LINES = 2
};

struct inline_tree {
	const struct explainer *explainer;
	struct key_table ids; /* call: place in `nodes`, which have parents before children */
	VEC(struct inline_node) nodes;
	VEC(const struct inlined_call *) missing;
};

static uint32_t inline_node_of(struct inline_tree *tree, const struct inlined_call *call)
{
	uint32_t id;
	for (; (id = key_table_find(&tree->ids, &(uint64_t){(uintptr_t)call})) == NO_ID;
	     call = call->caller)
		vec_push(&tree->missing, call);
	while (tree->missing.count) {
		call = tree->missing.items[--tree->missing.count];
		struct inline_node node = {call, image_inlined_name(tree->explainer->function->image, call),
		                           id, tree->nodes.items[id].depth + 1, new_cost(tree->explainer)};
		vec_push(&tree->nodes, node);
		id = key_table_add(&tree->ids, &(uint64_t){(uintptr_t)call});
	}
	return id;
}

static int compare_inline_nodes(const void *left, const void *right, void *context)
{
	const struct inline_tree *tree = context;
	const struct inline_node *a = &tree->nodes.items[*(const uint32_t *)left];
	const struct inline_node *b = &tree->nodes.items[*(const uint32_t *)right];
	if (a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	int order = compare_heat(tree->explainer->annotation, a->cost.total, b->cost.total);
	return order ? order : COMPARE(a, b);
}

/* By depth and then by heat, each node takes the next free places in its parent's stretch. */
static void lay_out_inlines(struct inline_tree *tree)
{
	struct explanation *explanation = tree->explainer->explanation;
	uint32_t count = tree->nodes.count;
	AUTO_FREE uint32_t *order = NEW_ARRAY(uint32_t, count);
	AUTO_FREE struct stretch {
		uint32_t place, size, used;
	} *stretches = NEW_ARRAY(struct stretch, count);
	for (uint32_t id = count; id--;) {
		struct inline_node *node = &tree->nodes.items[id];
		order[id] = id;
		stretches[id].size++;
		if (id) {
			stretches[node->parent].size += stretches[id].size;
			cost_add_nested(tree->explainer, &tree->nodes.items[node->parent].cost, &node->cost);
		}
	}
	qsort_r(order, count, sizeof *order, compare_inline_nodes, tree);
	vec_resize(&explanation->inlines, count);
	for (uint32_t *id = order; id < order + count; id++) {
		struct inline_node node = tree->nodes.items[*id];
		if (*id) {
			struct stretch *parent = &stretches[node.parent];
			stretches[*id].place = parent->place + 1 + parent->used;
			parent->used += stretches[*id].size;
			node.parent = parent->place;
		}
		explanation->inlines.items[stretches[*id].place] = node;
	}
	for (uint32_t i = 0; i < explanation->instruction_count; i++)
		explanation->inline_of[i] = stretches[explanation->inline_of[i]].place;
}

void explain_inlines(const struct explainer *explainer)
{
	const struct function *function = explainer->function;
	struct explanation *explanation = explainer->explanation;
	struct inline_tree tree = {explainer, .ids = KEY_TABLE(1, 0)};
	key_table_add(&tree.ids, &(uint64_t){0});
	vec_push(&tree.nodes,
	         (struct inline_node){.name = image_symbol_name(function->image, function->symbol),
	                              .parent = NO_ID,
	                              .cost = new_cost(explainer)});
	explanation->inline_of = NEW_ARRAY(uint32_t, explanation->instruction_count);
	for (uint32_t i = 0; i < explanation->instruction_count; i++) {
		uint64_t address = function->instructions.items[i].address;
		uint32_t id = inline_node_of(&tree, image_inlined_at(function->image, address));
		explanation->inline_of[i] = id;
		cost_add_instruction(explainer, &tree.nodes.items[id].cost, i);
	}
	lay_out_inlines(&tree);
	key_table_free(&tree.ids);
	vec_free(&tree.nodes);
	vec_free(&tree.missing);
}

struct file_lines {
	struct source_row heading;
	VEC(struct sort_pair) lines; /* line, instruction */
};

static int compare_files(const void *left, const void *right, void *annotation)
{
	const struct file_lines *a = left, *b = right;
	int order = compare_heat(annotation, a->heading.counts, b->heading.counts);
	return order ? order : COMPARE(a->lines.items[0].value, b->lines.items[0].value);
}

static void add_to_row(const struct explainer *explainer, struct source_row *row, uint32_t index)
{
	if (!row->counts)
		row->counts = new_counts(explainer);
	add_counts(explainer, row->counts, annotation_counts(explainer->annotation, index));
	note_heat(explainer->annotation, &row->hottest, index);
}

struct file_lister {
	struct explanation *explanation;
	const struct source_file *file;
	const struct source_text *text;
	uint64_t next_line; /* after the last one listed; 0 before any */
};

static void list_line(struct file_lister *lister, uint64_t line)
{
	const char *text = lister->text ? source_text_line(lister->text, line) : NULL;
	vec_push(&lister->explanation->source,
	         (struct source_row){SOURCE_LINE, lister->file, line, text, NULL, NO_ID});
	lister->next_line = line + 1;
}

static void list_context(struct file_lister *lister, uint64_t first, uint64_t end)
{
	for (uint64_t line = first; lister->text && line < end && line <= lister->text->line_count;
	     line++)
		list_line(lister, line);
}

static void list_up_to(struct file_lister *lister, uint64_t line)
{
	uint64_t first = line > CONTEXT_LINES ? line - CONTEXT_LINES : 1;
	if (lister->next_line > 1)
		list_context(lister, lister->next_line, MIN(lister->next_line + CONTEXT_LINES, line));
	if (lister->text && lister->next_line > 1 && lister->next_line + 1 < first)
		vec_push(&lister->explanation->source,
		         (struct source_row){SOURCE_GAP, lister->file, .hottest = NO_ID});
	else if (lister->next_line > 1)
		first = lister->next_line;
	list_context(lister, first, line);
	list_line(lister, line);
}

/* Returns whether the text was there. */
static bool list_file(const struct explainer *explainer, struct file_lines *file)
{
	struct explanation *explanation = explainer->explanation;
	struct file_lister lister = {explanation, file->heading.file, NULL, 0};
	if (lister.file && explainer->evidence->sources)
		lister.text =
		    source_cache_get(explainer->evidence->sources, explainer->function->image, lister.file);
	vec_push(&explanation->source, file->heading);
	sort_pairs(file->lines.items, file->lines.count);
	vec_each (pair, &file->lines) {
		if (lister.file && pair->key >= lister.next_line)
			list_up_to(&lister, pair->key);
		if (lister.file)
			add_to_row(explainer, vec_last(&explanation->source), pair->value);
		explanation->source_row_of[pair->value] = explanation->source.count - 1;
	}
	if (lister.next_line > 1)
		list_context(&lister, lister.next_line, lister.next_line + CONTEXT_LINES);
	return lister.text;
}

void explain_lines(const struct explainer *explainer)
{
	struct explanation *explanation = explainer->explanation;
	annotation_find_positions(explainer->annotation);
	AUTO(key_table_free) struct key_table ids = KEY_TABLE(1, 0);
	AUTO_VEC VEC(struct file_lines) files = {0};
	for (uint32_t i = 0; i < explanation->instruction_count; i++) {
		struct source_position position = explainer->annotation->positions[i];
		uint32_t id = key_table_add(&ids, &(uint64_t){(uintptr_t)position.file});
		while (id >= files.count)
			vec_add(&files)->heading =
			    (struct source_row){SOURCE_FILE, position.file, .hottest = NO_ID};
		add_to_row(explainer, &files.items[id].heading, i);
		vec_push(&files.items[id].lines, (struct sort_pair){position.line, i});
	}
	vec_sort_with(&files, compare_files, explainer->annotation);
	explanation->source_row_of = NEW_ARRAY(uint32_t, explanation->instruction_count);
	bool has_file = false, has_text = false;
	vec_each (file, &files) {
		has_file |= file->heading.file != NULL;
		has_text |= list_file(explainer, file);
		vec_free(&file->lines);
	}
	if (has_file && !has_text && explainer->evidence->sources)
		note_missing_sources(explainer->function->image);
}
