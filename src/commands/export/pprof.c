/*
 * pprof's profile.proto. Addresses are each binary's own, so they are the same in every run. Where
 * the binary was not found they are file offsets, which pprof can name later by the build id. The
 * date is from the recording's clock data, or else that of its file. Pyroscope refuses a '-' in a
 * sample type, and Parca needs ids that count up from 1.
 */
#include "base/text.h"
#include "commands/export/export.h"
#include "commands/export/rare_stacks.h"
#include "image/search/files.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>

/* Field numbers, by message. */
/* clang-format off */
enum {
	PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
	PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
	PROFILE_COMMENT, PROFILE_DEFAULT_TYPE,
	TYPE_NAME = 1, TYPE_UNIT,
	ENTRY_LOCATIONS = 1, ENTRY_VALUES, ENTRY_LABEL,
	LABEL_KEY = 1, LABEL_TEXT,
	MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_PATH, MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINES,
	LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE,
	LINE_FUNCTION = 1, LINE_NUMBER,
	FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_START_LINE,
};
/* clang-format on */

#define PAGE_MASK UINT64_C(4095)

/* This is the little of Protocol Buffers' wire format that pprof needs. */
static void protobuf_varint(struct strbuf *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		strbuf_putc(out, (char)(value | 0x80));
	strbuf_putc(out, (char)value);
}

/* Zero is every field's default, and so is not written. */
static void protobuf_number(struct strbuf *out, unsigned field, uint64_t value)
{
	if (!value)
		return;
	protobuf_varint(out, field << 3);
	protobuf_varint(out, value);
}

static void protobuf_bytes(struct strbuf *out, unsigned field, const void *data, size_t size)
{
	protobuf_varint(out, field << 3 | 2);
	protobuf_varint(out, size);
	strbuf_add(out, data, size);
}

/* Writes a message or a packed list, and empties it. */
static void protobuf_nested(struct strbuf *out, unsigned field, struct strbuf *content)
{
	protobuf_bytes(out, field, content->data, content->size);
	content->size = 0;
}

struct code_range {
	uint32_t binary;
	uint64_t start, last, bias; /* address - bias = offset */
	uint64_t samples;
	bool has_functions, has_lines;
};

struct writer {
	const struct export *export;
	const struct stack_table *table;
	struct strbuf out, message, part, text;
	struct interner strings;
	struct key_table functions; /* name, system name, file, start line */
	struct key_table range_ids; /* binary, bias */
	VEC(struct code_range) ranges;
	uint32_t *location_of_frame;       /* by the innermost frame at an address; 0 until written */
	struct key_table merged_locations; /* a frame of a merged stack: its location */
	uint32_t location_count;
};

/* Readers refuse strings that are not UTF-8, and print the rest to terminals. */
static uint32_t string_id(struct writer *writer, const char *raw)
{
	writer->text.size = 0;
	strbuf_puts_visible(&writer->text, raw ?: "");
	return interner_add_string(&writer->strings, strbuf_string(&writer->text));
}

static uint32_t placeholder_id(struct writer *writer, const char *name)
{
	uint32_t text = string_id(writer, name);
	return key_table_add(&writer->functions, (uint64_t[]){text, text, 0, 0}) + 1;
}

/* Stores drop a frame that has no function, so one with no symbol is named by its binary. */
static uint32_t function_id(struct writer *writer, uint32_t frame)
{
	const struct stack_function *function = frame_function(writer->table, frame);
	if (!function->symbol) {
		AUTO_FREE char *name = unnamed_code_name(function->image);
		return placeholder_id(writer, name);
	}
	AUTO(strbuf_free) struct strbuf label = {0};
	add_function_label(writer->table, function, &label);
	uint64_t key[4] = {string_id(writer, strbuf_string(&label))};
	key[1] = function_is_stripped(function) ? key[0] : string_id(writer, function->linkage_name);
	key[2] = string_id(writer, writer->table->frames.items[frame].file);
	key[3] = function->start_line;
	return key_table_add(&writer->functions, key) + 1;
}

/* pprof takes mappings of two profiles for one only if their sizes agree. */
static void widen_to_segment(struct code_range *range, struct image *image)
{
	const struct elf_file *file =
	    image_identity(image)->kind == IMAGE_FILE ? image_runtime_file(image) : NULL;
	for (size_t i = 0; file && i < file->segment_count; i++) {
		const struct elf_segment *segment = &file->segments[i];
		if (segment->type == PT_LOAD && range->start - segment->address < segment->file_size) {
			range->start = segment->address;
			range->last = segment->address + segment->file_size - 1;
			return;
		}
	}
}

/* NULL if nothing was mapped. Valid until the next call. */
static struct code_range *range_of(struct writer *writer, uint32_t id)
{
	const struct stack_frame *frame = &writer->table->frames.items[id];
	const struct stack_function *function = frame_function(writer->table, id);
	if (function->binary == NO_ID)
		return NULL;
	uint64_t bias = frame->address - frame->offset;
	uint32_t index = key_table_add(&writer->range_ids, (uint64_t[]){function->binary, bias});
	if (index == writer->ranges.count) {
		vec_push(&writer->ranges, (struct code_range){function->binary, frame->address,
		                                              frame->address, .bias = bias});
		widen_to_segment(vec_last(&writer->ranges), function->image);
	}
	return &writer->ranges.items[index];
}

static bool is_program(const struct stack_binary *binary)
{
	return image_identity(binary->image)->kind == IMAGE_FILE && !strstr(binary->name, ".so");
}

/* The first is taken for the main program. */
static int compare_ranges(const void *left, const void *right, void *binaries)
{
	const struct code_range *a = left, *b = right;
	const struct stack_binary *binary = binaries;
	return COMPARE(is_program(&binary[b->binary]), is_program(&binary[a->binary]))
	           ?: COMPARE(b->samples, a->samples)
	           ?: COMPARE(a->binary, b->binary)
	           ?: COMPARE(a->bias, b->bias);
}

static void find_ranges(struct writer *writer)
{
	const struct stack_table *table = writer->table;
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, table->frames.count);
	vec_each (weight, &table->weights) {
		struct path path = table->stacks.items[weight->stack].path;
		samples[path.ids[path.count - 1]] += weight->counts.samples;
	}
	for (uint32_t id = 0; id < table->frames.count; id++) {
		const struct stack_frame *frame = &table->frames.items[id];
		struct code_range *range = range_of(writer, id);
		if (!range)
			continue;
		range->start = MIN(range->start, frame->address);
		range->last = MAX(range->last, frame->address);
		range->samples += samples[id];
		range->has_functions |= frame_function(table, id)->symbol != NULL;
		range->has_lines |= frame->file != NULL;
	}
	vec_sort_with(&writer->ranges, compare_ranges, table->binaries.items);
	key_table_free(&writer->range_ids);
	vec_each (range, &writer->ranges)
		key_table_add(&writer->range_ids, (uint64_t[]){range->binary, range->bias});
}

static void add_mappings(struct writer *writer)
{
	struct strbuf *message = &writer->message;
	vec_each (range, &writer->ranges) {
		const struct stack_binary *binary = &writer->table->binaries.items[range->binary];
		uint64_t start = range->start - MIN(range->start & PAGE_MASK, range->start - range->bias);
		enum image_kind kind = image_identity(binary->image)->kind;
		bool is_file = kind == IMAGE_FILE || kind == IMAGE_VDSO;
		protobuf_number(message, MAPPING_ID, range - writer->ranges.items + 1);
		protobuf_number(message, MAPPING_START, start);
		protobuf_number(message, MAPPING_LIMIT, ((range->last | PAGE_MASK) + 1) ?: UINT64_MAX);
		protobuf_number(message, MAPPING_OFFSET, is_file ? start - range->bias : 0);
		protobuf_number(message, MAPPING_PATH, string_id(writer, binary->path));
		protobuf_number(message, MAPPING_BUILD_ID,
		                string_id(writer, build_id_format(&binary->build_id).text));
		protobuf_number(message, MAPPING_HAS_FUNCTIONS, range->has_functions);
		for (unsigned field = MAPPING_HAS_FILES; field <= MAPPING_HAS_INLINES; field++)
			protobuf_number(message, field, range->has_lines);
		protobuf_nested(&writer->out, PROFILE_MAPPING, message);
	}
}

/* Of a real function's frame and those inlined into it. */
static uint32_t add_location(struct writer *writer, struct path frames)
{
	const struct stack_table *table = writer->table;
	struct strbuf *message = &writer->message;
	const struct code_range *range = range_of(writer, frames.ids[0]);
	protobuf_number(message, LOCATION_ID, ++writer->location_count);
	protobuf_number(message, LOCATION_MAPPING, range ? range - writer->ranges.items + 1 : 0);
	protobuf_number(message, LOCATION_ADDRESS, table->frames.items[frames.ids[0]].address);
	for (size_t left = frames.count; left; left--) {
		uint32_t frame = frames.ids[left - 1];
		protobuf_number(&writer->part, LINE_FUNCTION, function_id(writer, frame));
		protobuf_number(&writer->part, LINE_NUMBER, table->frames.items[frame].line);
		protobuf_nested(message, LOCATION_LINE, &writer->part);
	}
	protobuf_nested(&writer->out, PROFILE_LOCATION, message);
	return writer->location_count;
}

/* A frame of a merged stack has a function, but no address and no line. */
static uint32_t merged_location(struct writer *writer, uint32_t frame)
{
	uint64_t *id = key_table_at(&writer->merged_locations, &(uint64_t){frame});
	if (*id)
		return *id;
	bool is_placeholder = frame >= RARE_CALLERS;
	const struct code_range *range =
	    is_placeholder ? NULL : range_of(writer, frame & ~WHOLE_FUNCTION);
	protobuf_number(&writer->message, LOCATION_ID, *id = ++writer->location_count);
	protobuf_number(&writer->message, LOCATION_MAPPING,
	                range ? range - writer->ranges.items + 1 : 0);
	protobuf_number(&writer->part, LINE_FUNCTION,
	                is_placeholder ? placeholder_id(writer, frame == RARE_CALLERS ? "[rare callers]"
	                                                                              : "[rare stacks]")
	                               : function_id(writer, frame & ~WHOLE_FUNCTION));
	protobuf_nested(&writer->message, LOCATION_LINE, &writer->part);
	protobuf_nested(&writer->out, PROFILE_LOCATION, &writer->message);
	return *id;
}

/* Innermost first. */
static void list_locations(struct writer *writer, struct path path, struct strbuf *ids)
{
	for (size_t end = path.count; end;) {
		uint32_t innermost = path.ids[end - 1];
		if (innermost & WHOLE_FUNCTION) {
			protobuf_varint(ids, merged_location(writer, path.ids[--end]));
			continue;
		}
		size_t count = writer->table->frames.items[innermost].inline_depth + 1;
		end -= count;
		if (!writer->location_of_frame[innermost])
			writer->location_of_frame[innermost] =
			    add_location(writer, (struct path){path.ids + end, count});
		protobuf_varint(ids, writer->location_of_frame[innermost]);
	}
}

static void add_label(struct writer *writer, const char *key, const char *text,
                      struct strbuf *labels)
{
	protobuf_number(&writer->part, LABEL_KEY, string_id(writer, key));
	protobuf_number(&writer->part, LABEL_TEXT, string_id(writer, text));
	protobuf_nested(labels, ENTRY_LABEL, &writer->part);
}

/* Ids are text too, since stores keep no numeric labels. */
static void list_labels(struct writer *writer, uint32_t id, struct strbuf *labels)
{
	const struct stack_thread *thread = &writer->table->threads.items[id];
	enum thread_detail detail = writer->table->shape.threads;
	AUTO_FREE char *pid = xasprintf("%d", thread->pid), *tid = xasprintf("%d", thread->tid);
	labels->size = 0;
	if (*thread->comm)
		add_label(writer, "comm", thread->comm, labels);
	if (detail >= THREADS_BY_PID)
		add_label(writer, "pid", pid, labels);
	if (detail >= THREADS_BY_TID)
		add_label(writer, "tid", tid, labels);
}

static void add_samples(struct writer *writer, const listed_stack_vec *stacks)
{
	const u32_vec *events = &writer->export->events;
	AUTO(strbuf_free) struct strbuf ids = {0};
	AUTO(strbuf_free) struct strbuf labels = {0};
	vec_each (stack, stacks) {
		if (stack == stacks->items || stack->thread != stack[-1].thread)
			list_labels(writer, stack->thread, &labels);
		list_locations(writer, stack->path, &ids);
		protobuf_nested(&writer->message, ENTRY_LOCATIONS, &ids);
		strbuf_repeat(&writer->part, 0, 2 * stack->column);
		protobuf_varint(&writer->part, stack->counts.samples);
		protobuf_varint(&writer->part, stack->counts.period);
		strbuf_repeat(&writer->part, 0, 2 * (events->count - 1 - stack->column));
		protobuf_nested(&writer->message, ENTRY_VALUES, &writer->part);
		strbuf_add(&writer->message, labels.data, labels.size);
		protobuf_nested(&writer->out, PROFILE_SAMPLE, &writer->message);
	}
}

static void add_type(struct writer *writer, unsigned field, const char *name, const char *unit)
{
	protobuf_number(&writer->message, TYPE_NAME, string_id(writer, name));
	protobuf_number(&writer->message, TYPE_UNIT, string_id(writer, unit));
	protobuf_nested(&writer->out, field, &writer->message);
}

/* Stores join a type's parts with colons, and take "cpu" for the time on a processor. */
static char *type_name(const struct event *event, size_t column, struct interner *taken)
{
	char *name = xstrdup(event_is_clock(event) && !event->synthesized ? "cpu" : event->name);
	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	size_t known = taken->entries.count;
	while (interner_add_string(taken, name) < known) {
		AUTO_FREE char *repeated = name;
		name = xasprintf("%s_%zu", repeated, column + 1);
	}
	return name;
}

static void add_types(struct writer *writer)
{
	const u32_vec *events = &writer->export->events;
	AUTO(interner_free) struct interner taken = {0};
	for (size_t column = 0; column < events->count; column++) {
		const struct event *event = session_event(writer->table->session, events->items[column]);
		const char *unit = event_is_clock(event) ? "nanoseconds" : "count";
		AUTO_FREE char *name = type_name(event, column, &taken);
		AUTO_FREE char *counted =
		    events->count > 1 ? xasprintf("%s_samples", name) : xstrdup("samples");
		AUTO_FREE char *comment = xasprintf("%s: event %s", name, event->name);
		add_type(writer, PROFILE_SAMPLE_TYPE, counted, "count");
		add_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
		protobuf_number(&writer->out, PROFILE_COMMENT, string_id(writer, comment));
		if (column)
			continue;
		struct counts total = writer->table->totals[events->items[0]].all;
		add_type(writer, PROFILE_PERIOD_TYPE, name, unit);
		protobuf_number(&writer->out, PROFILE_PERIOD, total.period / MAX(total.samples, 1));
		protobuf_number(&writer->out, PROFILE_DEFAULT_TYPE, string_id(writer, name));
	}
}

static void add_tables(struct writer *writer)
{
	for (uint32_t id = 0; id < writer->functions.count; id++) {
		protobuf_number(&writer->message, FUNCTION_ID, id + 1);
		for (unsigned field = FUNCTION_NAME; field <= FUNCTION_START_LINE; field++)
			protobuf_number(&writer->message, field,
			                key_table_key(&writer->functions, id)[field - FUNCTION_NAME]);
		protobuf_nested(&writer->out, PROFILE_FUNCTION, &writer->message);
	}
	vec_each (string, &writer->strings.entries)
		protobuf_bytes(&writer->out, PROFILE_STRING, string->data, string->size);
}

static void writer_free(struct writer *writer)
{
	strbuf_free(&writer->out);
	strbuf_free(&writer->message);
	strbuf_free(&writer->part);
	strbuf_free(&writer->text);
	interner_free(&writer->strings);
	key_table_free(&writer->functions);
	key_table_free(&writer->range_ids);
	vec_free(&writer->ranges);
	key_table_free(&writer->merged_locations);
	free(writer->location_of_frame);
}

static struct strbuf encode(const struct export *export, const listed_stack_vec *stacks)
{
	const struct stack_table *table = &export->stacks;
	AUTO(writer_free) struct writer writer = {export,
	                                          table,
	                                          .functions = KEY_TABLE(4, 0),
	                                          .range_ids = KEY_TABLE(2, 0),
	                                          .merged_locations = KEY_TABLE(1, 1),
	                                          .location_of_frame =
	                                              NEW_ARRAY(uint32_t, table->frames.count)};
	string_id(&writer, "");
	add_types(&writer);
	protobuf_number(&writer.out, PROFILE_TIME, export->times.date);
	protobuf_number(&writer.out, PROFILE_DURATION, export->times.duration);
	find_ranges(&writer);
	add_mappings(&writer);
	add_samples(&writer, stacks);
	add_tables(&writer);
	struct strbuf encoded = writer.out;
	writer.out = (struct strbuf){0};
	return encoded;
}

static bool fits(const void *context, const listed_stack_vec *stacks)
{
	const struct export *export = context;
	const struct export_options *options = export->options;
	if (options->most_stacks && stacks->count > options->most_stacks)
		return false;
	if (options->most_megabytes <= 0)
		return true;
	AUTO(strbuf_free) struct strbuf encoded = encode(export, stacks);
	return (double)encoded.size <= options->most_megabytes * 1e6;
}

static struct error *shrink(const struct export *export, struct stack_list *list)
{
	static const char *const losses[] = {[LOSS_ADDRESSES] = "addresses and lines",
	                                     [LOSS_CALLERS] = "callers",
	                                     [LOSS_FUNCTIONS] = "functions"};
	if (!stack_list_shrink(list, &export->stacks, fits, export))
		return error_new("no profile of these binaries, events and labels is small enough for "
		                 "--max-size or --max-samples; raise the limit, or give --split none");
	runtime_say(export->session->runtime, SEVERITY_NOTE,
	            "to meet the limit, the rarest stacks, with %" PRIu64 " samples, lost their %s",
	            list->merged_samples, losses[list->loss]);
	return NULL;
}

static struct error *write_pprof(const struct export *export, struct output *output)
{
	const struct stack_table *table = &export->stacks;
	AUTO(stack_list_free) struct stack_list list = {0};
	for (uint32_t column = 0; column < export->events.count; column++) {
		struct weight_list weights = event_weights(table, export->events.items[column]);
		vec_each (weight, &weights)
			vec_push(&list.stacks, (struct listed_stack){column, weight->thread,
			                                             table->stacks.items[weight->stack].path,
			                                             weight->counts});
	}
	if (!fits(export, &list.stacks))
		TRY(shrink(export, &list));
	AUTO(strbuf_free) struct strbuf encoded = encode(export, &list.stacks);
	return output_write(output, &encoded);
}

const struct export_format pprof_format = {
    .name = "pprof",
    .endings = {".pb", ".pprof"},
    .count = export_count_stacks,
    .write = write_pprof,
    .shape = {FRAMES_BY_ADDRESS, .threads = THREADS_BY_COMM, .start_lines = true},
    .takes_all_events = true,
    .is_compressed = true,
    .has_times = true,
    .has_size_limit = true,
    .refuses_lines = "always has them",
    .refuses_weight = "has both; choose with pprof's -sample_index",
};
