/* The Firefox Profiler's processed format. Its reader upgrades every older version. */
#include "base/json.h"
#include "base/text.h"
#include "commands/export/export.h"
#include "image/search/files.h"

#include <elf.h>

enum {
	PROCESSED_VERSION = 61,
	GECKO_VERSION = 33,
	RESOURCE_LIBRARY = 1,
	DEEPEST_INLINE = 255, /* the reader keeps the depth in a byte */
};

#define MILLISECOND 1e6
#define NONE INT64_MIN /* written as null */

typedef VEC(int64_t) number_vec;

struct writer {
	const struct export *export;
	const struct stack_table *table;
	struct output *output;
	struct strbuf text;
	struct json json;
	struct interner strings;
	struct stack_tree tree;
	double interval; /* milliseconds */
};

#define ADD_ROW(cells, ...)                                    \
	do {                                                       \
		const int64_t row[] = {__VA_ARGS__};                   \
		for (size_t cell = 0; cell < ARRAY_COUNT(row); cell++) \
			vec_push(cells, row[cell]);                        \
	} while (0)

static void add_number(struct json *json, int64_t value)
{
	if (value == NONE)
		json_null(json, NULL);
	else
		json_signed(json, NULL, value);
}

/* The format has an array for each column, where `cells` is by row. '?' marks a Boolean one. */
static void add_table(struct json *json, const char *name, const char *columns,
                      const number_vec *cells)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec names = {0};
	text_split(columns, " ", &arena, &names);
	json_object(json, name);
	for (size_t column = 0; column < names.count; column++) {
		bool is_flag = names.items[column][0] == '?';
		json_array(json, names.items[column] + is_flag);
		for (size_t cell = column; cell < cells->count; cell += names.count)
			if (is_flag)
				json_bool(json, NULL, cells->items[cell]);
			else
				add_number(json, cells->items[cell]);
		json_end_array(json);
	}
	json_unsigned(json, "length", cells->count / MAX(names.count, 1));
	json_end_object(json);
}

static void add_empty_array(struct json *json, const char *name)
{
	json_array(json, name);
	json_end_array(json);
}

static void add_categories(struct json *json)
{
	static const char *const categories[][2] = {[CODE_OTHER] = {"Other", "grey"},
	                                            [CODE_USER] = {"User", "yellow"},
	                                            [CODE_KERNEL] = {"Kernel", "orange"},
	                                            [CODE_JIT] = {"JIT", "green"}};
	json_array(json, "categories");
	for (size_t i = 0; i < ARRAY_COUNT(categories); i++) {
		json_object(json, NULL);
		json_string(json, "name", categories[i][0]);
		json_string(json, "color", categories[i][1]);
		json_array(json, "subcategories");
		json_string(json, NULL, "Other");
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static const struct event *event_of(const struct writer *writer)
{
	return session_event(writer->table->session, writer->export->events.items[0]);
}

static double mean_interval(const struct writer *writer)
{
	const struct event *event = event_of(writer);
	struct counts total = writer->table->totals[writer->export->events.items[0]].all;
	if (event_is_clock(event) && total.period)
		return total.period / MILLISECOND / total.samples;
	return attr_has(&event->attr, ATTR_FREQ) && event->attr.sample_period
	           ? 1000.0 / event->attr.sample_period
	           : 1;
}

static void add_meta(struct writer *writer)
{
	struct json *json = &writer->json;
	AUTO_FREE char *product = xasprintf("%s (%s)", writer->export->title, event_of(writer)->name);
	json_object(json, "meta");
	json_unsigned(json, "preprocessedProfileVersion", PROCESSED_VERSION);
	json_unsigned(json, "version", GECKO_VERSION);
	json_string(json, "product", product);
	json_string(json, "importedFrom", "hotlens " HOTLENS_VERSION);
	json_double(json, "interval", writer->interval);
	json_rounded(json, "startTime", writer->export->times.date / MILLISECOND, 0);
	json_unsigned(json, "processType", 0);
	json_unsigned(json, "stackwalk", 1);
	json_bool(json, "symbolicated", true);
	json_bool(json, "usesOnlyOneStackType", true);
	json_bool(json, "sourceCodeIsNotOnSearchfox", true);
	add_categories(json);
	add_empty_array(json, "markerSchema");
	json_object(json, "sampleUnits");
	json_string(json, "time", "ms");
	json_string(json, "eventDelay", "ms");
	json_string(json, "threadCPUDelta", "ns");
	json_end_object(json);
	json_end_object(json);
}

/* The first sixteen bytes as a little-endian GUID, and an age of 0. */
static void add_breakpad_id(struct json *json, const struct build_id *id)
{
	static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
	AUTO(strbuf_free) struct strbuf text = {0};
	for (size_t i = 0; i < ARRAY_COUNT(order); i++)
		strbuf_printf(&text, "%02X", order[i] < id->size ? id->bytes[order[i]] : 0);
	strbuf_putc(&text, '0');
	json_string(json, "breakpadId", strbuf_string(&text));
}

static void add_libraries(struct writer *writer)
{
	struct json *json = &writer->json;
	json_array(json, "libs");
	vec_each (binary, &writer->table->binaries) {
		const struct arch *arch = image_arch(binary->image);
		json_object(json, NULL);
		json_string(json, "arch", arch ? arch->name : "");
		json_string(json, "name", binary->name);
		json_string(json, "path", binary->path);
		json_string(json, "debugName", binary->name);
		json_string(json, "debugPath", binary->path);
		add_breakpad_id(json, &binary->build_id);
		json_string(json, "codeId",
		            binary->build_id.size ? build_id_format(&binary->build_id).text : NULL);
		json_end_object(json);
	}
	json_end_array(json);
}

/* From the binary's first segment, as symbol servers count; -1 where that is not known. */
static int64_t relative_address(struct image *image, uint64_t address)
{
	const struct elf_file *file =
	    image && image_identity(image)->kind == IMAGE_FILE ? image_runtime_file(image) : NULL;
	const struct elf_segment *first = file ? elf_segment_of_type(file, PT_LOAD) : NULL;
	return first && address - first->address <= INT32_MAX ? (int64_t)(address - first->address)
	                                                      : -1;
}

struct code_tables {
	number_vec frames, functions, symbols, sources;
	struct key_table function_ids, symbol_ids, source_ids;
};

static int64_t source_id(struct writer *writer, struct code_tables *tables, const char *file)
{
	if (!file)
		return NONE;
	uint64_t name = interner_add_string(&writer->strings, file);
	size_t known = tables->source_ids.count;
	uint32_t id = key_table_add(&tables->source_ids, &name);
	if (id == known)
		ADD_ROW(&tables->sources, NONE, name, 1, 1, NONE);
	return id;
}

static int64_t symbol_id(struct writer *writer, struct code_tables *tables,
                         const struct stack_function *function)
{
	const struct symbol *symbol = function->symbol;
	int64_t start = symbol ? relative_address(function->image, symbol->start) : -1;
	if (start < 0)
		return NONE;
	size_t known = tables->symbol_ids.count;
	uint32_t id = key_table_add(&tables->symbol_ids, (uint64_t[]){function->binary, start});
	if (id == known)
		ADD_ROW(&tables->symbols, function->binary, start,
		        interner_add_string(&writer->strings, image_symbol_name(function->image, symbol)),
		        symbol->end - symbol->start);
	return id;
}

/* A function has one file here: that of the first of its frames that has any. */
static const char *file_of_function(const struct stack_table *table, size_t first_frame)
{
	const struct stack_frame *first = &table->frames.items[first_frame];
	for (const struct stack_frame *frame = first;
	     frame <= vec_last(&table->frames) && frame->function == first->function; frame++)
		if (frame->file)
			return frame->file;
	return NULL;
}

/* The copies of an inlined function are one. */
static uint32_t function_id(struct writer *writer, struct code_tables *tables, uint32_t id,
                            const char *file)
{
	const struct stack_function *function = &writer->table->functions.items[id];
	uint64_t name = interner_add_string(&writer->strings, function->name);
	int64_t source = source_id(writer, tables, file);
	size_t known = tables->function_ids.count;
	uint32_t row_id =
	    key_table_add(&tables->function_ids, (uint64_t[]){name, function->binary, source,
	                                                      function->is_inlined ? NO_ID : id});
	if (row_id == known)
		ADD_ROW(&tables->functions, name,
		        function->binary == NO_ID ? -1 : (int64_t)function->binary, source, NONE, NONE, 0,
		        0);
	return row_id;
}

static void fill_code_tables(struct writer *writer, struct code_tables *tables)
{
	const struct stack_table *table = writer->table;
	const char *file = NULL;
	int64_t owner = 0, symbol = NONE;
	vec_each (frame, &table->frames) {
		const struct stack_function *function = &table->functions.items[frame->function];
		if (frame == table->frames.items || frame->function != frame[-1].function) {
			file = file_of_function(table, frame - table->frames.items);
			owner = function_id(writer, tables, frame->function, file);
			symbol = symbol_id(writer, tables, function);
		}
		bool has_line = frame->line && file && text_equal(frame->file, file);
		ADD_ROW(&tables->frames, relative_address(function->image, frame->address),
		        MIN(frame->inline_depth, DEEPEST_INLINE), function_kind(function), 0, owner, symbol,
		        0, has_line ? (int64_t)frame->line : NONE, NONE);
	}
}

static void add_code_tables(struct writer *writer)
{
	struct json *json = &writer->json;
	struct code_tables tables = {.function_ids = KEY_TABLE(4, 0),
	                             .symbol_ids = KEY_TABLE(2, 0),
	                             .source_ids = KEY_TABLE(1, 0)};
	fill_code_tables(writer, &tables);
	add_table(
	    json, "frameTable",
	    "address inlineDepth category subcategory func nativeSymbol innerWindowID line column",
	    &tables.frames);
	add_table(json, "funcTable",
	          "name resource source lineNumber columnNumber ?isJS ?relevantForJS",
	          &tables.functions);
	add_table(json, "nativeSymbols", "libIndex address name functionSize", &tables.symbols);
	add_table(json, "sources", "id filename startLine startColumn sourceMapURL", &tables.sources);
	AUTO_VEC number_vec resources = {0};
	vec_each (binary, &writer->table->binaries)
		ADD_ROW(&resources, binary - writer->table->binaries.items,
		        interner_add_string(&writer->strings, binary->name), NONE, RESOURCE_LIBRARY);
	add_table(json, "resourceTable", "lib name host type", &resources);
	vec_free(&tables.frames);
	vec_free(&tables.functions);
	vec_free(&tables.symbols);
	vec_free(&tables.sources);
	key_table_free(&tables.function_ids);
	key_table_free(&tables.symbol_ids);
	key_table_free(&tables.source_ids);
}

/* Far the longest table, so it is written as it is read. */
static struct error *add_stack_table(struct writer *writer)
{
	struct json *json = &writer->json;
	json_object(json, "stackTable");
	for (int prefixes = 0; prefixes < 2; prefixes++) {
		json_array(json, prefixes ? "prefix" : "frame");
		vec_each (node, &writer->tree.nodes) {
			uint32_t id = prefixes ? node->parent : node->frame;
			add_number(json, id == NO_ID ? NONE : (int64_t)id);
			TRY(output_drain(writer->output, &writer->text));
		}
		json_end_array(json);
	}
	json_unsigned(json, "length", writer->tree.nodes.count);
	json_end_object(json);
	return NULL;
}

static struct error *add_shared(struct writer *writer)
{
	struct json *json = &writer->json;
	json_object(json, "shared");
	TRY(add_stack_table(writer));
	add_code_tables(writer);
	json_array(json, "stringArray");
	vec_each (string, &writer->strings.entries)
		json_bytes(json, NULL, (const char *)string->data, string->size);
	json_end_array(json);
	json_end_object(json);
	return NULL;
}

/* Samples without times are laid end to end. */
static void add_times(struct writer *writer, struct weight_list samples)
{
	const struct export_times *times = &writer->export->times;
	uint64_t done = 0;
	json_array(&writer->json, "time");
	vec_each (sample, &samples) {
		uint64_t since = sample->time - MIN(sample->time, times->first);
		json_rounded(&writer->json, NULL,
		             times->duration ? since / MILLISECOND : done * writer->interval, 6);
		done += sample->counts.samples;
	}
	json_end_array(&writer->json);
}

static void add_samples(struct writer *writer, struct weight_list samples)
{
	struct json *json = &writer->json;
	json_object(json, "samples");
	json_unsigned(json, "length", samples.count);
	add_times(writer, samples);
	json_array(json, "stack");
	vec_each (sample, &samples)
		json_unsigned(json, NULL, writer->tree.node_of_stack.items[sample->stack]);
	json_end_array(json);
	json_string(json, "weightType", "samples");
	json_array(json, "weight");
	vec_each (sample, &samples)
		json_unsigned(json, NULL, export_value(writer->export, sample->counts));
	json_end_array(json);
	if (event_is_clock(event_of(writer))) {
		json_array(json, "threadCPUDelta");
		vec_each (sample, &samples)
			json_unsigned(json, NULL, sample->counts.period);
		json_end_array(json);
	}
	json_end_object(json);
}

/* A thread has a track for each of its names. */
struct track {
	const struct stack_thread *thread;
	struct weight_list samples;
	unsigned repeat; /* how many before it have its tid */
};

typedef VEC(struct track) track_vec;

static track_vec list_tracks(const struct writer *writer)
{
	struct weight_list weights = event_weights(writer->table, writer->export->events.items[0]);
	AUTO(key_table_free) struct key_table repeats = KEY_TABLE(1, 1);
	track_vec tracks = {0};
	vec_each (weight, &weights) {
		const struct stack_thread *thread = &writer->table->threads.items[weight->thread];
		if (!tracks.count || vec_last(&tracks)->thread != thread)
			vec_push(&tracks,
			         (struct track){thread,
			                        {weight, 0},
			                        (*key_table_at(&repeats, &(uint64_t){thread->tid}))++});
		vec_last(&tracks)->samples.count++;
	}
	return tracks;
}

/* The one that names the process: of the tracks of its first thread, the longest. */
static const struct track *main_track(const struct track *first, const struct track *end)
{
	const struct track *best = NULL;
	for (const struct track *track = first; track < end && track->thread->pid == first->thread->pid;
	     track++)
		if (track->thread->tid == track->thread->pid &&
		    (!best || track->samples.count > best->samples.count))
			best = track;
	return best;
}

static void add_track(struct writer *writer, const struct track *track, const struct track *main)
{
	struct json *json = &writer->json;
	const struct stack_thread *thread = track->thread;
	AUTO_FREE char *pid = xasprintf("%d", thread->pid);
	AUTO_FREE char *tid = track->repeat ? xasprintf("%d.%u", thread->tid, track->repeat)
	                                    : xasprintf("%d", thread->tid);
	json_object(json, NULL);
	json_string(json, "name", thread->comm);
	json_string(json, "processName", (main ?: track)->thread->comm);
	json_bool(json, "isMainThread", track == main);
	json_string(json, "pid", pid);
	json_string(json, "tid", tid);
	json_string(json, "processType", "default");
	json_unsigned(json, "processStartupTime", 0);
	json_null(json, "processShutdownTime");
	json_unsigned(json, "registerTime", 0);
	json_null(json, "unregisterTime");
	add_empty_array(json, "pausedRanges");
	add_table(json, "markers", "data name startTime endTime phase category", &(number_vec){0});
	add_samples(writer, track->samples);
	json_end_object(json);
}

static struct error *add_threads(struct writer *writer)
{
	AUTO_VEC track_vec tracks = list_tracks(writer);
	const struct track *main = NULL;
	json_array(&writer->json, "threads");
	vec_each (track, &tracks) {
		if (track == tracks.items || track->thread->pid != track[-1].thread->pid)
			main = main_track(track, tracks.items + tracks.count);
		add_track(writer, track, main);
		TRY(output_drain(writer->output, &writer->text));
	}
	json_end_array(&writer->json);
	return NULL;
}

static void writer_free(struct writer *writer)
{
	strbuf_free(&writer->text);
	interner_free(&writer->strings);
	stack_tree_free(&writer->tree);
}

static struct error *write_firefox(const struct export *export, struct output *output)
{
	AUTO(writer_free) struct writer writer = {export, &export->stacks, .output = output};
	writer.json.out = &writer.text;
	writer.interval = mean_interval(&writer);
	stack_tree_build(&writer.tree, &export->stacks);
	json_object(&writer.json, NULL);
	add_meta(&writer);
	add_libraries(&writer);
	TRY(add_shared(&writer));
	TRY(add_threads(&writer));
	json_end_object(&writer.json);
	strbuf_putc(&writer.text, '\n');
	return output_write(output, &writer.text);
}

const struct export_format firefox_format = {
    .name = "firefox",
    .endings = {".json"},
    .count = export_count_stacks,
    .write = write_firefox,
    .shape = {FRAMES_BY_ADDRESS, THREADS_BY_TID, .time_quantum = 1},
    .prefers_samples = true,
    .has_times = true,
    .has_title = true,
    .refuses_lines = "always has them",
    .refuses_split = "has a track for each thread",
};
