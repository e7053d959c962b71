#include "query/keys/tracepoints.h"

#include "base/parallel.h"
#include "base/risky_call.h"
#include "base/text.h"
#include "perfdata/tracing_data.h"

#include <inttypes.h>

#ifdef HAVE_LIBTRACEEVENT
#include <event-parse.h>
#endif

struct tracepoints {
	const struct session *session;
	struct tracepoint *by_event;
	bool swap;
	struct arena arena;
#ifdef HAVE_LIBTRACEEVENT
	pthread_mutex_t lock;
	struct tep_handle *library;
	struct tep_plugin_list *plugins;
	struct interner formats; /* those read so far, which merged recordings repeat */
	struct trace_seq printed;
	const char *blame; /* formats are small programs, which the library runs without checks */
	uint8_t *payload;  /* PAYLOAD_ROOM bytes, zero between uses */
	struct timeline_reader timeline;
#endif
};

/* False if the payload is too short for the field. */
static bool tracepoint_field_data(const struct tracepoints *tracepoints,
                                  const struct tracepoint_field *field, struct bytes raw,
                                  struct bytes *data)
{
	if (!bytes_slice(raw, field->offset, field->size, data))
		return false;
	if (!field->size)
		return bytes_slice(raw, field->offset, raw.size - field->offset, data);
	if (!field->is_dynamic)
		return true;
	struct cursor cursor = cursor_over(*data, tracepoints->swap);
	uint32_t frame_id = cursor_u32(&cursor);
	uint64_t base = field->is_relative ? field->offset + field->size : 0;
	return !cursor.overrun && bytes_slice(raw, base + (frame_id & 0xffff), frame_id >> 16, data);
}

static bool read_number(struct bytes data, bool swap, uint64_t *value)
{
	struct cursor cursor = cursor_over(data, swap);
	*value = data.size == 1   ? cursor_u8(&cursor)
	         : data.size == 2 ? cursor_u16(&cursor)
	         : data.size == 4 ? cursor_u32(&cursor)
	                          : cursor_u64(&cursor);
	return !cursor.overrun && !cursor_left(&cursor);
}

void tracepoint_print_field(const struct tracepoints *tracepoints,
                            const struct tracepoint_field *field, struct bytes raw,
                            struct strbuf *text)
{
	struct bytes data;
	uint64_t value;
	if (!tracepoint_field_data(tracepoints, field, raw, &data)) {
		strbuf_puts(text, "[cut short]");
	} else if (field->is_text) {
		const char *string = (const char *)data.data;
		strbuf_add_visible(text, string, data.size ? strnlen(string, data.size) : 0);
	} else if (field->is_array || !read_number(data, tracepoints->swap, &value)) {
		strbuf_puts(text, "ARRAY[");
		for (size_t i = 0; i < data.size; i++)
			strbuf_printf(text, "%s%02x", i ? ", " : "", data.data[i]);
		strbuf_putc(text, ']');
	} else if (field->is_pointer) {
		strbuf_printf(text, "0x%" PRIx64, value);
	} else if (field->is_signed) {
		strbuf_printf(text, "%" PRId64, sign_extend(value, data.size * 8));
	} else {
		strbuf_decimal(text, value, 0, ' ');
	}
}

#ifdef HAVE_LIBTRACEEVENT

enum {
	/* The library trusts a payload's 16-bit offsets and lengths, so it gets a roomy copy. */
	PAYLOAD_ROOM = 4 << 16,
	WIDTH_DIGITS = 5,
};

static char *name_kernel_address(void *context, unsigned long long *address, char **module)
{
	struct tracepoints *tracepoints = context;
	struct timeline_reader *timeline = &tracepoints->timeline;
	const struct task_state *idle =
	    timeline_task(timeline, 0, 0, (struct moment){UINT64_MAX - 1, 0});
	const struct mapping *mapping = timeline_mapping(timeline, idle, MODE_KERNEL, *address);
	if (!mapping)
		return NULL;
	struct image *image = image_set_get(tracepoints->session->images, mapping->image);
	uint64_t frame_id;
	if (!image_offset_to_address(image, *address - mapping->bias, &frame_id))
		return NULL;
	const struct symbol *symbol = image_symbol_at(image, frame_id);
	if (!symbol)
		return NULL;
	*address -= frame_id - symbol->start;
	*module = image_identity(image)->kind == IMAGE_MODULE ? (char *)image_short_name(image) : NULL;
	return (char *)image_symbol_name(image, symbol);
}

/* Lines of `0xADDRESS : "text"`: the kernel's constant strings, to which payloads point. */
static void read_strings(struct tracepoints *tracepoints, struct bytes section)
{
	string_vec lines = {0};
	text_split(arena_copy(&tracepoints->arena, section.data, section.size), "\n",
	           &tracepoints->arena, &lines);
	vec_each (line, &lines) {
		const char *string = strstr(*line, ": \"");
		if (string && string[3])
			tep_register_print_string(tracepoints->library, string + 2, strtoull(*line, NULL, 16));
	}
	vec_free(&lines);
}

static void load_tracing_data(struct tracepoints *tracepoints, const struct tracing_data *data)
{
	struct tep_handle *library = tracepoints->library;
	tracepoints->swap = data->is_big_endian != HOST_IS_BIG_ENDIAN;
	tep_set_file_bigendian(library, data->is_big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_page_size(library, (int)data->page_size);
	/* The page header's fields tell the kernel's word size, which may not be the recorder's. */
	int long_size = (int)data->long_size;
	struct bytes page = data->page_header;
	char *page_text = arena_copy(&tracepoints->arena, page.data, page.size);
	if (!tep_parse_header_page(library, page_text, page.size, long_size))
		long_size = tep_get_header_page_size(library) == 4 ? 4 : 8;
	tep_set_long_size(library, long_size);
	vec_each (format, &data->formats) {
		struct bytes text = format->text;
		size_t known = tracepoints->formats.entries.count;
		if (interner_add(&tracepoints->formats, text.data, text.size) == known)
			tep_parse_event(library, (const char *)text.data, text.size, format->system);
	}
	read_strings(tracepoints, data->strings);
}

/* The library prints again each time that its buffer has grown by a page. */
static bool has_huge_width(const char *printing)
{
	for (const char *at = printing; at && (at = strchr(at, '%')); at++)
		for (size_t i = strspn(at + 1, "0123456789.-+# "); i; i--)
			if (strspn(at + i, "0123456789") > WIDTH_DIGITS)
				return true;
	return false;
}

static void describe(struct tracepoints *tracepoints, struct tep_event *format,
                     struct tracepoint *tracepoint)
{
	if (has_huge_width(format->print_fmt.format))
		format->flags |= TEP_EVENT_FL_FAILED; /* its fields are then shown plainly */
	tracepoint->format = format;
	tracepoint->name = arena_printf(&tracepoints->arena, "%s:%s", format->system, format->name);
	for (const struct tep_format_field *field = format->format.fields; field; field = field->next)
		vec_push(&tracepoint->fields, (struct tracepoint_field){
		                                  .name = field->name,
		                                  .offset = field->offset,
		                                  .size = field->size,
		                                  .is_signed = field->flags & TEP_FIELD_IS_SIGNED,
		                                  .is_text = field->flags & TEP_FIELD_IS_STRING,
		                                  .is_array = field->flags & TEP_FIELD_IS_ARRAY,
		                                  .is_pointer = field->flags & TEP_FIELD_IS_POINTER,
		                                  .is_dynamic = field->flags & TEP_FIELD_IS_DYNAMIC,
		                                  .is_relative = field->flags & TEP_FIELD_IS_RELATIVE,
		                              });
}

static void read_section(struct tracepoints *tracepoints, const struct recording *recording)
{
	struct bytes section = recording->features[FEATURE_TRACING_DATA];
	if (!section.size)
		return;
	AUTO(tracing_data_free) struct tracing_data data;
	if (!tracing_data_read(&data, section))
		runtime_say_error(tracepoints->session->runtime, SEVERITY_DAMAGE,
		                  recording_section_error(recording, section.data, "TRACING_DATA"));
	struct risky_call call;
	risky_call_begin(&call, tracepoints->blame);
	if (data.long_size)
		load_tracing_data(tracepoints, &data);
	risky_call_end(&call);
}

static void load(struct tracepoints *tracepoints)
{
	const struct session *session = tracepoints->session;
	const struct recording *recording = &session->recording;
	struct tep_handle *library = tracepoints->library = tep_alloc();
	if (!library)
		out_of_memory();
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_flag(library, TEP_NSEC_OUTPUT);
	tracepoints->plugins = tep_load_plugins(library);
	tracepoints->payload = xcalloc(PAYLOAD_ROOM, 1);
	trace_seq_init(&tracepoints->printed);
	if (session->timeline) {
		timeline_reader_init(&tracepoints->timeline, session->timeline);
		tep_set_function_resolver(library, name_kernel_address, tracepoints);
	}

	tracepoints->blame = arena_printf(&tracepoints->arena,
	                                  "%s: libtraceevent crashed on a tracepoint's format or "
	                                  "payload, so one of them is malformed",
	                                  recording->path);
	for (size_t i = 0; i < session_part_count(session); i++)
		read_section(tracepoints, &session_part(session, i)->recording);
	for (uint32_t i = 0; i < recording->events.count; i++) {
		const struct event *event = session_event(session, i);
		if (event->attr.type != EVENT_TRACEPOINT)
			continue;
		struct tep_event *format = tep_find_event(library, (int)event->attr.config);
		if (format)
			describe(tracepoints, format, &tracepoints->by_event[i]);
		else
			runtime_say(session->runtime, SEVERITY_WARNING,
			            "%s: the format of %s was not recorded, so its fields are not shown",
			            recording->path, event->name);
	}
}

static void unload(struct tracepoints *tracepoints)
{
	if (!tracepoints->library)
		return;
	trace_seq_destroy(&tracepoints->printed);
	tep_unload_plugins(tracepoints->plugins, tracepoints->library);
	tep_free(tracepoints->library);
	free(tracepoints->payload);
	interner_free(&tracepoints->formats);
}

/* The library finds the format by the payload's first field, and trusts all the others. */
static bool fits_format(const struct tracepoints *tracepoints, const struct tracepoint *tracepoint,
                        struct bytes raw)
{
	struct cursor cursor = cursor_over(raw, tracepoints->swap);
	if (cursor_u16(&cursor) != tracepoint->format->id || raw.size > RECORD_MAX_SIZE)
		return false;
	struct bytes data;
	vec_each (field, &tracepoint->fields)
		if (!field->is_array && !tracepoint_field_data(tracepoints, field, raw, &data))
			return false;
	return true;
}

/* Line ends are part of some formats; other control characters come from the traced system. */
static void add_lines(struct strbuf *text, const char *lines, size_t size)
{
	for (const char *end; (end = memchr(lines, '\n', size)); lines = end + 1) {
		strbuf_add_visible(text, lines, end - lines);
		strbuf_putc(text, '\n');
		size -= end + 1 - lines;
	}
	strbuf_add_visible(text, lines, size);
}

void tracepoint_print(struct tracepoints *tracepoints, uint32_t event, struct bytes raw,
                      struct strbuf *text)
{
	const struct tracepoint *tracepoint = tracepoint_of(tracepoints, event);
	if (!tracepoint || !raw.size)
		return;
	if (!fits_format(tracepoints, tracepoint, raw)) {
		runtime_say(tracepoints->session->runtime, SEVERITY_DAMAGE,
		            "%s: a sample of %s does not fit that tracepoint's format",
		            tracepoints->session->recording.path, tracepoint->name);
		strbuf_puts(text, "[malformed payload]");
		return;
	}
	LOCK_SCOPE(&tracepoints->lock);
	struct tep_record record = {.data = memcpy(tracepoints->payload, raw.data, raw.size),
	                            .size = (int)raw.size};
	trace_seq_reset(&tracepoints->printed);
	struct risky_call call;
	risky_call_begin(&call, tracepoints->blame);
	tep_print_event(tracepoints->library, &tracepoints->printed, &record, "%s", TEP_PRINT_INFO);
	risky_call_end(&call);
	add_lines(text, tracepoints->printed.buffer, tracepoints->printed.len);
	memset(tracepoints->payload, 0, raw.size);
}

#else

static void load(struct tracepoints *tracepoints)
{
	runtime_say(tracepoints->session->runtime, SEVERITY_WARNING,
	            "tracepoint fields are not shown: install libtraceevent-dev and rebuild hotlens");
}

static void unload(struct tracepoints *tracepoints)
{
	(void)tracepoints;
}

void tracepoint_print(struct tracepoints *tracepoints, uint32_t event, struct bytes raw,
                      struct strbuf *text)
{
	(void)tracepoints, (void)event, (void)raw, (void)text;
}

#endif

struct tracepoints *tracepoints_open(const struct session *session)
{
	struct tracepoints *tracepoints = NEW(struct tracepoints);
	tracepoints->session = session;
	tracepoints->by_event = NEW_ARRAY(struct tracepoint, session_event_count(session));
	bool any = false;
	vec_each (event, &session->recording.events)
		any |= event->attr.type == EVENT_TRACEPOINT;
	if (any)
		load(tracepoints);
	return tracepoints;
}

void tracepoints_close(struct tracepoints *tracepoints)
{
	if (!tracepoints)
		return;
	unload(tracepoints);
	for (size_t i = 0; i < session_event_count(tracepoints->session); i++)
		vec_free(&tracepoints->by_event[i].fields);
	free(tracepoints->by_event);
	arena_free(&tracepoints->arena);
	free(tracepoints);
}

const struct tracepoint *tracepoint_of(const struct tracepoints *tracepoints, uint32_t event)
{
	return tracepoints->by_event[event].format ? &tracepoints->by_event[event] : NULL;
}
