/*
 * debug_query BINARY THREADS [PREFIX STRIP]: answers the questions on standard input, one a line,
 * on several threads and in order. Each answer ends with an empty line.
 */
#include "base/output.h"
#include "base/parallel.h"
#include "base/text.h"
#include "image/source_text.h"
#include "image/variables.h"
#include "query/field_refs.h"

#include <inttypes.h>
#include <stdio.h>

enum {
	QUESTIONS_PER_TASK = 64
};

struct questions {
	struct image *image;
	struct source_cache *sources;
	string_vec lines;
};

static void print_position(struct strbuf *text, struct source_position position)
{
	strbuf_printf(text, "%s:%u:%u", position.file ? position.file->path : "??", position.line,
	              position.column);
}

/* Each frame, innermost first, as "NAME FILE:LINE:COLUMN DISCRIMINATOR" with tabs between. */
static void print_frames(struct questions *questions, const char *words, struct strbuf *text)
{
	uint64_t address = strtoull(words, NULL, 0);
	struct source_position position = image_line_at(questions->image, address);
	const struct inlined_call *call = image_inlined_at(questions->image, address);
	for (;; position = call->call_site, call = call->caller) {
		strbuf_printf(text, "%s\t", call ? call->linkage_name ?: call->name : "");
		print_position(text, position);
		strbuf_printf(text, "\t%u\n", position.discriminator);
		if (!call)
			break;
	}
}

static void print_line(struct questions *questions, const char *words, struct strbuf *text)
{
	print_position(text, image_line_at(questions->image, strtoull(words, NULL, 0)));
	strbuf_putc(text, '\n');
}

static void print_function(struct questions *questions, const char *words, struct strbuf *text)
{
	struct source_function function;
	if (!image_function_at(questions->image, strtoull(words, NULL, 0), &function))
		return;
	strbuf_printf(text, "%s ", function.name ?: "??");
	print_position(text, function.declared);
	strbuf_putc(text, '\n');
}

static void print_inliners(struct questions *questions, const char *name, struct strbuf *text)
{
	AUTO_VEC inliner_vec holders = {0};
	image_find_inliners(questions->image, name, &holders);
	vec_each (holder, &holders)
		strbuf_printf(text, "%s\n", (*holder)->name);
}

static void print_source(struct questions *questions, const char *words, struct strbuf *text)
{
	const struct source_file *file = image_line_at(questions->image, strtoull(words, NULL, 0)).file;
	const struct source_text *source =
	    file ? source_cache_get(questions->sources, questions->image, file) : NULL;
	for (uint32_t line = 1; source && source_text_line(source, line); line++)
		strbuf_printf(text, "%u %s\n", line, source_text_line(source, line));
}

static void print_data(struct questions *questions, const char *words, struct strbuf *text)
{
	struct field_ref place = variable_field_ref(questions->image, strtoull(words, NULL, 0));
	struct data_field field;
	if (!place.type || !data_type_field_at(place.type, place.offset, &field, NULL))
		return;
	field_ref_name(&place, text);
	strbuf_printf(text, "\t%s\t%" PRIu64 "\t%" PRIu64 "\n", field.type ? field.type->name : "",
	              field.offset, field.size);
}

/* Those of the 64 bytes from an address. */
static void print_variables(struct questions *questions, const char *words, struct strbuf *text)
{
	AUTO_VEC data_variable_vec variables = {0};
	uint64_t start = strtoull(words, NULL, 0);
	image_variables_in(questions->image, start, start + 64, &variables);
	vec_each (variable, &variables)
		strbuf_printf(text, "%s\t%s\t%" PRIu64 "\t%" PRIu64 "\n", variable->name,
		              variable->type->name, variable->address, variable->type->size);
}

static void print_layout(struct questions *questions, const char *name, struct strbuf *text)
{
	const struct data_type *type = image_type_named(questions->image, name);
	if (!type)
		return;
	strbuf_printf(text, "%s\t%" PRIu64 "\n", type->name, type->size);
	for (size_t i = 0; i < type->member_count; i++) {
		const struct data_member *member = &type->members[i];
		const struct data_type *pointee = data_type_pointee_at(type, member->offset);
		strbuf_printf(text, "%s\t%" PRIu64 "\t%" PRIu64 "\t%s\t%s\n",
		              member->is_base_class ? "(base)" : member->name ?: "",
		              8 * member->offset + member->first_bit, member->bit_size ?: 8 * member->size,
		              member->type->name, pointee ? pointee->name : "");
	}
}

/* ADDRESS REGISTER OFFSET */
static void print_object(struct questions *questions, const char *words, struct strbuf *text)
{
	char *rest;
	uint64_t address = strtoull(words, &rest, 0);
	struct register_offset access = {.dwarf_register = strtoul(rest, &rest, 0)};
	access.offset = strtoll(rest, NULL, 0);
	struct data_object object;
	struct data_field field;
	if (!image_object_at(questions->image, address, access, &object))
		return;
	strbuf_printf(text, "%s%s\t%s\t", object.is_pointed_to ? "*" : "", object.variable ?: "",
	              object.type->name);
	data_type_field_at(object.type, object.offset, &field, text);
	strbuf_putc(text, '\n');
}

/* ADDRESS REGISTER */
static const struct {
	const char *word;
	void (*answer)(struct questions *questions, const char *rest, struct strbuf *text);
} kinds[] = {
    {"frames ", print_frames},       {"line ", print_line},     {"function ", print_function},
    {"inliners ", print_inliners},   {"source ", print_source}, {"data ", print_data},
    {"variables ", print_variables}, {"layout ", print_layout}, {"object ", print_object},
};

static struct error *answer_some(void *context, unsigned worker, size_t task, struct strbuf *text)
{
	(void)worker;
	struct questions *questions = context;
	size_t end = MIN((task + 1) * QUESTIONS_PER_TASK, questions->lines.count);
	for (size_t i = task * QUESTIONS_PER_TASK; i < end; i++) {
		const char *line = questions->lines.items[i];
		size_t kind = 0;
		while (kind < ARRAY_COUNT(kinds) && !text_starts_with(line, kinds[kind].word))
			kind++;
		if (kind == ARRAY_COUNT(kinds))
			return error_new("not a question: %s", line);
		kinds[kind].answer(questions, line + strlen(kinds[kind].word), text);
		strbuf_putc(text, '\n');
	}
	return NULL;
}

static struct error *answer_all(struct questions *questions, unsigned threads)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_FREE char *input = NULL;
	size_t capacity = 0;
	if (getdelim(&input, &capacity, 0, stdin) > 0)
		text_split(input, "\n", &arena, &questions->lines);
	struct output output = {.fd = 1, .name = "standard output"};
	size_t tasks = (questions->lines.count + QUESTIONS_PER_TASK - 1) / QUESTIONS_PER_TASK;
	return parallel_print(threads, tasks, answer_some, questions, &output);
}

int main(int count, char **words)
{
	if (count != 3 && count != 5)
		return 2;
	struct runtime runtime;
	runtime_init(&runtime, strtoul(words[2], NULL, 0));
	struct image_options options = {.demangle = true, .symfs = getenv("SYMFS")};
	struct image_set *images = image_set_new(&options, &runtime);
	struct questions questions = {
	    .sources = count == 5 ? source_cache_new(words[3], strtoul(words[4], NULL, 0))
	                          : source_cache_new(NULL, 0)};
	uint32_t id;
	struct error *error = image_set_open(images, words[1], &id);
	if (!error) {
		questions.image = image_set_get(images, id);
		error = answer_all(&questions, runtime.threads);
	}
	runtime_say_error(&runtime, SEVERITY_DAMAGE, error);

	int status = 0;
	message_vec messages = runtime_take_messages(&runtime);
	vec_each (message, &messages) {
		status |= message->severity == SEVERITY_DAMAGE;
		if (message->severity != SEVERITY_DETAIL)
			fprintf(stderr, "%s\n", message->text);
	}
	messages_free(&messages);
	vec_free(&questions.lines);
	source_cache_free(questions.sources);
	image_set_free(images);
	runtime_free(&runtime);
	return status;
}
