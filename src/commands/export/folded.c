/* One line for each stack: "thread;outermost;...;innermost WEIGHT". */
#include "base/parallel.h"
#include "base/text.h"
#include "commands/export/export.h"

enum {
	LINE_BATCH = 128
};

struct folder {
	const struct export *export;
	struct weight_list weights;
	struct strbuf words; /* each frame's, then each thread's, with a semicolon after it */
	u64_vec starts;      /* of each word, and the end */
};

/*
 * Besides semicolons, readers trim a line, skip one that starts with '#', and take a number at the
 * end of the last name for a second weight.
 */
static bool would_be_misread(const char *name, size_t at)
{
	const char *rest = name + at + 1;
	if (name[at] == ' ')
		return !at || !rest[strspn(rest, "0123456789.")];
	return name[at] == ';' || name[at] == '\t' || (name[at] == '#' && !at);
}

static void add_word(struct folder *folder, struct strbuf *label)
{
	const char *name = strbuf_string(label);
	size_t done = 0;
	for (size_t at = 0; (at += strcspn(name + at, " ;\t#")) < label->size; at++) {
		if (!would_be_misread(name, at))
			continue;
		strbuf_add_visible(&folder->words, name + done, at - done);
		strbuf_printf(&folder->words, "\\x%02x", name[at]);
		done = at + 1;
	}
	strbuf_add_visible(&folder->words, name + done, label->size - done);
	strbuf_putc(&folder->words, ';');
	vec_push(&folder->starts, folder->words.size);
	label->size = 0;
}

static inline void copy_word(const struct folder *folder, size_t word, struct strbuf *text)
{
	const uint64_t *start = &folder->starts.items[word];
	strbuf_add(text, folder->words.data + start[0], start[1] - start[0]);
}

static struct error *print_lines(void *context, unsigned worker, size_t batch, struct strbuf *text)
{
	(void)worker;
	const struct folder *folder = context;
	const struct stack_table *table = &folder->export->stacks;
	for (size_t i = batch * LINE_BATCH; i < MIN((batch + 1) * LINE_BATCH, folder->weights.count);
	     i++) {
		const struct stack_weight *weight = &folder->weights.items[i];
		struct path path = table->stacks.items[weight->stack].path;
		if (table->shape.threads != THREADS_TOGETHER)
			copy_word(folder, table->frames.count + weight->thread, text);
		for (size_t depth = 0; depth < path.count; depth++)
			copy_word(folder, path.ids[depth], text);
		text->data[text->size - 1] = ' ';
		strbuf_decimal(text, export_value(folder->export, weight->counts), 0, ' ');
		strbuf_putc(text, '\n');
	}
	return NULL;
}

static struct error *write_folded(const struct export *export, struct output *output)
{
	const struct stack_table *table = &export->stacks;
	struct folder folder = {export, .weights = event_weights(table, export->events.items[0])};
	AUTO(strbuf_free) struct strbuf label = {0};
	vec_push(&folder.starts, 0);
	for (uint32_t frame = 0; frame < table->frames.count; frame++) {
		add_frame_label(table, frame, &label);
		add_word(&folder, &label);
	}
	for (uint32_t thread = 0; thread < table->threads.count; thread++) {
		add_thread_label(table, thread, &label);
		add_word(&folder, &label);
	}
	struct error *error = parallel_print(table->session->runtime->threads,
	                                     (folder.weights.count + LINE_BATCH - 1) / LINE_BATCH,
	                                     print_lines, &folder, output);
	strbuf_free(&folder.words);
	vec_free(&folder.starts);
	return error;
}

const struct export_format folded_format = {
    .name = "folded",
    .endings = {".folded", ".txt"},
    .count = export_count_stacks,
    .write = write_folded,
    .shape = {FRAMES_BY_NAME, THREADS_BY_COMM, .merge_unnamed = true},
};
