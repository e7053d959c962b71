#include "perfdata/tracing_data.h"

#include "base/text.h"

enum {
	HEADING_LIMIT = 512 /* of a format's first two lines */
};

static void read_formats(struct tracing_data *data, struct cursor *cursor, const char *system)
{
	for (uint32_t count = cursor_u32(cursor); count && !cursor->overrun; count--) {
		struct bytes text = cursor_bytes(cursor, cursor_u64(cursor));
		if (text.size)
			vec_push(&data->formats, (struct tracing_format){system, text});
	}
}

bool tracing_data_read(struct tracing_data *data, struct bytes section)
{
	static const char magic[] = "\027\010Dtracing";
	*data = (struct tracing_data){0};
	struct cursor cursor = cursor_over(section, false);
	const uint8_t *start = cursor_take(&cursor, sizeof magic - 1);
	if (!start || memcmp(start, magic, sizeof magic - 1) != 0)
		return false;
	cursor_string(&cursor); /* the version */
	data->is_big_endian = cursor_u8(&cursor);
	cursor.swap = data->is_big_endian != HOST_IS_BIG_ENDIAN;
	data->long_size = cursor_u8(&cursor) == 4 ? 4 : 8;
	data->page_size = cursor_u32(&cursor);
	cursor_string(&cursor);
	data->page_header = cursor_bytes(&cursor, cursor_u64(&cursor));
	cursor_string(&cursor);
	cursor_take(&cursor, cursor_u64(&cursor)); /* the ring buffer's own header */
	read_formats(data, &cursor, "ftrace");
	for (uint32_t systems = cursor_u32(&cursor); systems && !cursor.overrun; systems--)
		read_formats(data, &cursor, cursor_string(&cursor));
	cursor_take(&cursor, cursor_u32(&cursor)); /* kallsyms */
	data->strings = cursor_bytes(&cursor, cursor_u32(&cursor));
	return !cursor.overrun;
}

void tracing_data_free(struct tracing_data *data)
{
	vec_free(&data->formats);
}

/* A format begins "name: sched_switch\nID: 316\n". Returns the name, or NULL. */
static const char *read_heading(const struct tracing_format *format, struct arena *arena,
                                uint64_t *id)
{
	AUTO_VEC string_vec words = {0};
	text_split(arena_copy(arena, format->text.data, MIN(format->text.size, HEADING_LIMIT)), " \n",
	           arena, &words);
	bool is_sound = words.count >= 4 && text_equal(words.items[0], "name:") &&
	                text_equal(words.items[2], "ID:") && text_to_u64(words.items[3], 10, id);
	return is_sound ? words.items[1] : NULL;
}

static bool lacks_name(const struct event *event)
{
	return !event->name && event->attr.type == EVENT_TRACEPOINT;
}

/* simpleperf stores no formats, but has lines of "NAME,TYPE,CONFIG" among its keys and values. */
static void find_simpleperf_names(struct recording *recording, const struct key_table *unnamed,
                                  const char **names)
{
	AUTO(arena_free) struct arena scratch = {0};
	AUTO_VEC string_vec lines = {0};
	struct cursor pairs = recording_feature(recording, FEATURE_SIMPLEPERF_META_INFO);
	while (cursor_left(&pairs) && !pairs.overrun && !lines.count) {
		const char *key = cursor_string(&pairs), *value = cursor_string(&pairs);
		if (text_equal(key, "event_type_info"))
			text_split(value, "\n", &scratch, &lines);
	}
	vec_each (line, &lines) {
		AUTO_VEC string_vec words = {0};
		uint64_t type, id;
		text_split(*line, ",", &scratch, &words);
		if (words.count != 3 || !text_to_u64(words.items[1], 10, &type) ||
		    type != EVENT_TRACEPOINT || !text_to_u64(words.items[2], 10, &id))
			continue;
		uint32_t row = key_table_find(unnamed, &id);
		if (row != NO_ID && !names[row])
			names[row] = arena_printf(&recording->arena, "%.*s", HEADING_LIMIT, words.items[0]);
	}
}

void tracing_data_name_events(struct recording *recording)
{
	AUTO(key_table_free) struct key_table unnamed = KEY_TABLE(1, 0);
	vec_each (event, &recording->events)
		if (lacks_name(event))
			key_table_add(&unnamed, &event->attr.config);
	if (!unnamed.count)
		return;
	/* Damage is reported by whoever reads the payloads. */
	AUTO(tracing_data_free) struct tracing_data data;
	tracing_data_read(&data, recording->features[FEATURE_TRACING_DATA]);
	AUTO_FREE const char **names = NEW_ARRAY(const char *, unnamed.count);
	vec_each (format, &data.formats) {
		AUTO(arena_free) struct arena scratch = {0};
		uint64_t id;
		const char *name = read_heading(format, &scratch, &id);
		uint32_t row = name ? key_table_find(&unnamed, &id) : NO_ID;
		if (row != NO_ID && !names[row])
			names[row] =
			    arena_printf(&recording->arena, "%.*s:%s", HEADING_LIMIT, format->system, name);
	}
	find_simpleperf_names(recording, &unnamed, names);
	vec_each (event, &recording->events)
		if (lacks_name(event))
			event->name = names[key_table_find(&unnamed, &event->attr.config)];
}
