/* The header of a perf.data file or pipe. */
#include "perfdata/opening.h"

#include <inttypes.h>

enum {
	SMALLEST_ATTR = 64,
	HEADER_WITHOUT_FEATURES = 72,
};

struct section {
	uint64_t offset, size;
};

static struct section read_section(struct cursor *cursor)
{
	uint64_t offset = cursor_u64(cursor);
	return (struct section){offset, cursor_u64(cursor)};
}

struct error *header_add_event(struct recording *recording, const struct event_attr *attr,
                               struct bytes ids)
{
	uint32_t index = recording->events.count;
	if (index == EVENT_LIMIT)
		return error_new("%s: more events than the limit of %d", recording->path, EVENT_LIMIT);
	struct event *event = vec_add(&recording->events);
	*event = (struct event){.attr = *attr, .leader = index, .group_size = 1};
	for (struct cursor cursor = cursor_over(ids, recording->swap); cursor_left(&cursor) >= 8;) {
		uint64_t id = cursor_u64(&cursor);
		vec_push(&event->ids, id);
		*key_table_at(&recording->event_of_id, &id) = index;
	}
	return NULL;
}

static struct error *read_events(struct recording *recording, const char *path, struct bytes file,
                                 struct section attrs, uint64_t entry_size)
{
	struct bytes table;
	if (entry_size < SMALLEST_ATTR + SECTION_SIZE)
		return error_at(path, 16, "an event's size is given as %" PRIu64 " bytes", entry_size);
	if (!bytes_slice(file, attrs.offset, attrs.size, &table))
		return error_at(path, 24, "the list of events lies past the end of the file, at 0x%zx",
		                file.size);
	uint64_t id_bytes = 0;
	for (struct cursor cursor = cursor_over(table, recording->swap);
	     cursor_left(&cursor) >= entry_size;) {
		struct event_attr attr =
		    attr_decode(cursor_bytes(&cursor, entry_size - SECTION_SIZE), recording->swap);
		uint64_t place = cursor.at - file.data;
		struct section section = read_section(&cursor);
		struct bytes ids = {0};
		if (section.size && (!bytes_slice(file, section.offset, section.size, &ids) ||
		                     (id_bytes += ids.size) > file.size))
			return error_at(path, place, "an event's ids do not fit in the file");
		TRY(header_add_event(recording, &attr, ids));
	}
	return NULL;
}

/* The bitmap is made of the writer's longs, so a 32-bit big-endian one has its halves exchanged. */
static void read_feature_bits(struct cursor *cursor, uint64_t *bits)
{
	for (size_t i = 0; i < FEATURE_LIMIT / 64; i++)
		bits[i] = cursor_u64(cursor);
	bool big_endian = cursor->swap != HOST_IS_BIG_ENDIAN;
	if (big_endian && !(bits[0] & BIT(FEATURE_HOSTNAME)) && bits[0] >> 32 & BIT(FEATURE_HOSTNAME))
		for (size_t i = 0; i < FEATURE_LIMIT / 64; i++)
			bits[i] = bits[i] << 32 | bits[i] >> 32;
}

static void read_features(struct recording *recording, const char *path, struct bytes file,
                          const uint64_t *bits, struct runtime *runtime)
{
	struct cursor table = cursor_over(file, recording->swap);
	cursor_take(&table, recording->layout.data_offset + recording->layout.data_size);
	size_t lost = 0;
	uint64_t first_zeros = 0, end = 0;
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		if (!(bits[feature / 64] & BIT(feature % 64)))
			continue;
		uint64_t place = table.at - file.data;
		struct section section = read_section(&table);
		if (!table.overrun && !section.offset && !section.size)
			first_zeros = first_zeros ?: place;
		else if (table.overrun ||
		         !bytes_slice(file, section.offset, section.size, &recording->features[feature]))
			lost++;
		else
			end = MAX(end, section.offset + section.size);
	}
	if (first_zeros)
		runtime_say_error(runtime, SEVERITY_DAMAGE,
		                  error_at(path, first_zeros,
		                           "in place of sections of its header (such as build ids and "
		                           "event names), it has " HALF_COPIED));
	struct cursor rest = cursor_over(file, recording->swap);
	cursor_take(&rest, end);
	if (end && cursor_u64(&rest) == FILE_MAGIC)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s holds another recording at offset 0x%" PRIx64
		            ", which is not read; to merge recordings, give each its own -i",
		            path, end);
	if (lost)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s is truncated: it ends at offset 0x%zx, after its records; %zu sections of "
		            "its header (such as build ids and event names) are missing",
		            path, file.size, lost);
}

static struct error *read_file_header(struct recording *recording, struct cursor *cursor,
                                      uint64_t header_size, struct runtime *runtime,
                                      struct record_run *run)
{
	const char *path = run->path;
	struct bytes file = run->bytes;
	uint64_t entry_size = cursor_u64(cursor), feature_bits[FEATURE_LIMIT / 64] = {0};
	struct section attrs = read_section(cursor), data = read_section(cursor);
	if (read_section(cursor).offset == FILE_UNFINISHED)
		data.size = 0;
	if (header_size >= FILE_HEADER_SIZE)
		read_feature_bits(cursor, feature_bits);
	if (cursor->overrun)
		return error_at(path, file.size, "the file ends inside its header");
	TRY(read_events(recording, path, file, attrs, entry_size));
	if (data.offset < header_size || data.offset > file.size)
		return error_at(path, 40, "the records are said to start at 0x%" PRIx64 ", %s", data.offset,
		                data.offset < header_size ? "inside the header"
		                                          : "past the end of the file");
	recording->layout = (struct file_layout){data.offset, data.size};
	run->file_offset = data.offset;
	if (data.size && bytes_slice(file, data.offset, data.size, &run->bytes)) {
		read_features(recording, path, file, feature_bits, runtime);
		return NULL;
	}
	run->bytes = (struct bytes){file.data + data.offset, file.size - data.offset};
	run->ending = RUN_KNOWN_SHORT;
	recording->is_cut = true;
	runtime_say(
	    runtime, SEVERITY_WARNING,
	    "%s is %s: it ends at offset 0x%zx. Every whole record is used, but the build ids and "
	    "event names, which come last, are missing",
	    path,
	    data.size ? "truncated"
	              : "unfinished (the recorder was killed, could not write, or still runs)",
	    file.size);
	return NULL;
}

struct error *header_read(struct recording *recording, const char *path, struct bytes file,
                          struct runtime *runtime, struct record_run *run)
{
	if (!file.size)
		return error_new("%s is empty", path);
	struct cursor cursor = cursor_over(file, false);
	uint64_t magic = cursor_u64(&cursor);
	if (magic != FILE_MAGIC && magic != __builtin_bswap64(FILE_MAGIC)) {
		bool ancient = file.size >= 8 && memcmp(file.data, "PERFFILE", 8) == 0;
		if (!ancient)
			return error_at(path, 0, "not a perf recording: it does not start with PERFILE2%s",
			                other_format_advice(file));
		magic = HOST_IS_BIG_ENDIAN ? 0 : FILE_MAGIC;
	}
	recording->swap = cursor.swap = magic != FILE_MAGIC;
	uint64_t header_size = cursor_u64(&cursor);
	if (cursor.overrun)
		return error_at(path, file.size, "the file ends inside its header");
	*run = (struct record_run){.path = path, .bytes = file};
	if (header_size == PIPE_HEADER_SIZE) {
		recording->is_pipe = true;
		run->bytes = cursor_bytes(&cursor, cursor_left(&cursor));
		run->file_offset = PIPE_HEADER_SIZE;
		run->ending = RUN_STREAM;
		return NULL;
	}
	if (header_size < HEADER_WITHOUT_FEATURES)
		return error_at(path, 8, "the header's size is given as %" PRIu64 " bytes", header_size);
	return read_file_header(recording, &cursor, header_size, runtime, run);
}
