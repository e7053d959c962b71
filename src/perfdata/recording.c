/*
 * Opens a recording in each of its forms, reads what its header, its feature sections or a pipe's
 * like records say, and finds records in it again. A file of another format gets advice.
 */
#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/opening.h"
#include "perfdata/records.h"
#include "perfdata/tracing_data.h"

#include <ctype.h>
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

enum {
	EVENT_UPDATE_NAME = 2,
	BUILD_ID_FIELD_SIZE = 24,
	BRANCH_KIND_BITS = 20, /* up to BRANCH_SAMPLE_COUNTERS */
	READ_FORMAT_BITS = 5,  /* up to READ_LOST */
	TAR_MAGIC_AT = 257,
	TEXT_SAMPLE = 256,
	SMALLEST_ATTR = 64,
	HEADER_WITHOUT_FEATURES = 72,
};

const char *cursor_feature_string(struct cursor *cursor)
{
	struct cursor field = cursor_over(cursor_bytes(cursor, cursor_u32(cursor)), false);
	const char *text = cursor_left(&field) ? cursor_string(&field) : "";
	if (field.overrun)
		cursor_fail(cursor);
	return text;
}

const char *recording_feature_string(const struct recording *recording, enum feature feature)
{
	struct cursor cursor = recording_feature(recording, feature);
	const char *text = cursor_feature_string(&cursor);
	return cursor.overrun ? NULL : text;
}

static void report_feature(const struct recording *recording, enum feature feature,
                           struct runtime *runtime)
{
	runtime_say_error(runtime, SEVERITY_DAMAGE,
	                  recording_section_error(recording, recording->features[feature].data,
	                                          feature_name(feature)));
}

static bool read_binary(struct recording *recording, uint16_t misc, struct bytes body)
{
	struct cursor cursor = cursor_over(body, recording->swap);
	struct listed_binary binary = {.pid = (int32_t)cursor_u32(&cursor),
	                               .mode = misc & MISC_MODE_MASK};
	struct bytes id = cursor_bytes(&cursor, BUILD_ID_FIELD_SIZE);
	binary.path = cursor_string(&cursor);
	if (cursor.overrun)
		return false;
	id.size = misc & MISC_BUILD_ID_SIZE ? id.data[BUILD_ID_MAX] : BUILD_ID_MAX;
	binary.build_id = build_id_from(id);
	vec_push(&recording->binaries, binary);
	return true;
}

static bool read_binaries(struct recording *recording)
{
	struct cursor cursor = recording_feature(recording, FEATURE_BUILD_ID);
	while (cursor_left(&cursor)) {
		cursor_u32(&cursor);
		uint16_t misc = cursor_u16(&cursor), size = cursor_u16(&cursor);
		if (!read_binary(recording, misc,
		                 cursor_bytes(&cursor, size - (uint64_t)RECORD_HEADER_SIZE)))
			return false;
	}
	return true;
}

static bool read_names(struct recording *recording)
{
	struct cursor cursor = recording_feature(recording, FEATURE_EVENT_DESC);
	uint32_t count = cursor_u32(&cursor), attr_size = cursor_u32(&cursor);
	for (uint32_t i = 0; i < count && !cursor.overrun; i++) {
		cursor_take(&cursor, attr_size);
		uint32_t id_count = cursor_u32(&cursor), index = i;
		const char *name = cursor_feature_string(&cursor);
		const uint8_t *ids = cursor_take_array(&cursor, id_count, 8);
		if (ids && id_count && count != recording->events.count)
			index = recording_event_of_id(recording, load_u64(ids, recording->swap));
		if (ids && index < recording->events.count && !recording->events.items[index].name && *name)
			recording->events.items[index].name = name;
	}
	return !cursor.overrun;
}

static bool read_groups(struct recording *recording)
{
	struct cursor cursor = recording_feature(recording, FEATURE_GROUP_DESC);
	uint64_t next_free = 0;
	for (uint32_t left = cursor_u32(&cursor); left; left--) {
		const char *name = cursor_feature_string(&cursor);
		uint64_t leader = cursor_u32(&cursor), size = cursor_u32(&cursor);
		if (cursor.overrun || !size || leader < next_free ||
		    leader + size > recording->events.count)
			return false;
		struct event *events = recording->events.items + leader;
		events->group_size = size;
		events->group_name = text_equal(name, "{anon_group}") ? NULL : name;
		for (size_t member = 0; member < size; member++)
			events[member].leader = leader;
		next_free = leader + size;
	}
	return !cursor.overrun;
}

static const struct arch *find_arch(const struct recording *recording)
{
	const char *machine = recording_feature_string(recording, FEATURE_ARCH);
	const struct arch *named = machine ? arch_from_uname(machine) : NULL;
	struct cursor cursor = recording_feature(recording, FEATURE_E_MACHINE);
	uint32_t elf_machine = cursor_u32(&cursor);
	/* uname names the kernel's instruction set, and tells the word size as well. */
	if (named || cursor.overrun)
		return named;
	const struct arch *wide = arch_from_elf(elf_machine, true);
	return wide ? wide : arch_from_elf(elf_machine, false);
}

static struct error *read_pipe_event(struct recording *recording, const struct record *record)
{
	struct cursor body = cursor_over(record->body, recording->swap), head = body;
	cursor_u32(&head);
	uint32_t size = cursor_u32(&head);
	struct event_attr attr = attr_decode(cursor_bytes(&body, size ? size : 64), recording->swap);
	if (body.overrun)
		return recording_error(recording, record->position, "an event is longer than its record");
	return header_add_event(recording, &attr, cursor_bytes(&body, cursor_left(&body)));
}

static void read_event_update(struct recording *recording, struct cursor *body)
{
	uint64_t kind = cursor_u64(body);
	uint32_t event = recording_event_of_id(recording, cursor_u64(body));
	if (kind == EVENT_UPDATE_NAME && event != NO_ID)
		recording->events.items[event].name = cursor_string(body);
}

/* Old pipes name events by their config. */
static void read_event_type(struct recording *recording, struct cursor *body)
{
	uint64_t config = cursor_u64(body);
	struct bytes name = cursor_bytes(body, cursor_left(body));
	vec_each (event, &recording->events)
		if (event->attr.type == EVENT_TRACEPOINT && event->attr.config == config && !event->name)
			event->name = arena_copy(&recording->arena, name.data, name.size);
}

static void read_simpleperf_record(struct recording *recording, uint32_t type, struct cursor *body,
                                   struct strbuf *joined)
{
	if (type == RECORD_SIMPLEPERF_SPLIT) {
		strbuf_add(joined, body->at, cursor_left(body));
	} else if (type == RECORD_SIMPLEPERF_SPLIT_END) {
		struct bytes whole = {arena_copy(&recording->arena, joined->data, joined->size),
		                      joined->size};
		struct cursor inner = cursor_over(whole, recording->swap);
		joined->size = 0;
		uint32_t inner_type = cursor_u32(&inner);
		cursor_u32(&inner);
		if (inner_type == RECORD_SIMPLEPERF_KERNEL_SYMBOL)
			read_simpleperf_record(recording, inner_type, &inner, joined);
	} else if (type == RECORD_SIMPLEPERF_KERNEL_SYMBOL) {
		recording->embedded_kallsyms = cursor_bytes(body, cursor_u32(body));
	} else if (type == RECORD_SIMPLEPERF_EVENT_ID) {
		for (uint64_t left = cursor_u64(body); left && !body->overrun; left--) {
			uint64_t event = cursor_u64(body), id = cursor_u64(body);
			if (event < recording->events.count)
				*key_table_at(&recording->event_of_id, &id) = event;
		}
	}
}

static struct error *read_side_record(struct recording *recording, const struct record *record,
                                      struct strbuf *joined, struct runtime *runtime)
{
	struct cursor body = cursor_over(record->body, recording->swap);
	uint64_t feature;
	switch (record->type) {
	case RECORD_LOST:
		cursor_u64(&body);
		recording->lost_records += cursor_u64(&body);
		break;
	case RECORD_LOST_SAMPLES:
		/* With this bit they were dropped on purpose, by a filter. */
		recording->lost_samples += record->misc & MISC_LOST_SAMPLES_BPF ? 0 : cursor_u64(&body);
		break;
	case RECORD_ATTR:
		return recording->is_pipe ? read_pipe_event(recording, record) : NULL;
	case RECORD_EVENT_TYPE:
		read_event_type(recording, &body);
		break;
	case RECORD_TRACING_DATA:
		recording->features[FEATURE_TRACING_DATA] = record->payload;
		break;
	case RECORD_BUILD_ID:
		body.overrun = !read_binary(recording, record->misc, record->body);
		break;
	case RECORD_EVENT_UPDATE:
		read_event_update(recording, &body);
		break;
	case RECORD_FEATURE:
		/* A feature with no content may be the mark that ends them. */
		feature = cursor_u64(&body);
		if (feature < FEATURE_LIMIT && (cursor_left(&body) || feature == FEATURE_BRANCH_STACK))
			recording->features[feature] = cursor_bytes(&body, cursor_left(&body));
		break;
	default:
		read_simpleperf_record(recording, record->type, &body, joined);
	}
	if (body.overrun)
		runtime_say_error(runtime, SEVERITY_DAMAGE, record_too_short(recording, record));
	return NULL;
}

static int count_fields(uint64_t sample_type, uint64_t fields)
{
	return __builtin_popcountll(sample_type & fields);
}

/* Where the id is in a sample and in a trailer, which must not depend on the event. */
static struct error *locate_ids(struct recording *recording)
{
	vec_each (event, &recording->events) {
		uint64_t type = event->attr.sample_type;
		int in_sample = -1, in_trailer = -1;
		if (type & SAMPLE_IDENTIFIER) {
			in_sample = in_trailer = 0;
		} else if (type & SAMPLE_ID) {
			in_sample = count_fields(type, SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_ADDR);
			in_trailer = count_fields(type, SAMPLE_STREAM_ID | SAMPLE_CPU);
		}
		if (event == recording->events.items) {
			recording->sample_id_word = in_sample;
			recording->trailer_id_word = in_trailer;
		} else if (in_sample != recording->sample_id_word ||
		           in_trailer != recording->trailer_id_word ||
		           (in_sample < 0 && recording->record_counts[RECORD_SAMPLE])) {
			return error_new("%s: the samples of event %zu cannot be told from those of the first: "
			                 "they have no id, or have it in another place",
			                 recording->path, (size_t)(event - recording->events.items) + 1);
		}
	}
	if (recording->events.count == 1)
		recording->sample_id_word = recording->trailer_id_word = -1;
	return NULL;
}

static void index_deferred_chains(struct recording *recording, struct runtime *runtime)
{
	vec_each (position, &recording->deferred_records) {
		struct record record = recording_record_at(recording, *position);
		struct record_trailer trailer;
		struct cursor fields;
		struct error *error = record_split(recording, &record, &fields, &trailer);
		if (!error) {
			uint64_t key[] = {(uint32_t)trailer.tid, cursor_u64(&fields)};
			*key_table_at(&recording->deferred_chains, key) = *position;
		}
		runtime_say_error(runtime, SEVERITY_DAMAGE, error);
	}
}

static void warn_of_newer_bits(const struct recording *recording, const struct event *event,
                               uint64_t bits, const char *effect, struct runtime *runtime)
{
	if (bits)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s: the samples of %s have fields that are newer than this hotlens (0x%" PRIx64
		            "); %s",
		            recording->path, event->name, bits, effect);
}

/* What the kernel allows, but a reader of records cannot be sure of. */
static struct error *check_layout(const struct recording *recording, const struct event *event,
                                  struct runtime *runtime)
{
	const struct event_attr *attr = &event->attr;
	warn_of_newer_bits(recording, event, attr->sample_type & ~(uint64_t)SAMPLE_KNOWN_FIELDS,
	                   "they are taken to come last, and skipped", runtime);
	if (event_samples(event, SAMPLE_BRANCH_STACK))
		warn_of_newer_bits(recording, event, attr->branch_sample_type & -BIT(BRANCH_KIND_BITS),
		                   "branches and what follows them may be misread", runtime);
	if (attr_has(attr, ATTR_SAMPLE_ID_ALL) !=
	    attr_has(&recording->events.items->attr, ATTR_SAMPLE_ID_ALL))
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s: %s and the first event differ in sample_id_all, so the times of tasks and "
		            "mappings may be misread",
		            recording->path, event->name);
	if (!event_samples(event, SAMPLE_READ))
		return NULL;
	warn_of_newer_bits(recording, event, attr->read_format & -BIT(READ_FORMAT_BITS),
	                   "counters and what follows them may be misread", runtime);
	/* Periods are changes of counters, so each reading must say whose it is. */
	if (!(attr->read_format & READ_ID) &&
	    (attr->read_format & READ_GROUP || !event_samples(event, SAMPLE_ID | SAMPLE_IDENTIFIER)))
		return error_new("%s: the samples of %s hold counters without their ids, which cannot be "
		                 "told apart",
		                 recording->path, event->name);
	return NULL;
}

static void forget_description(struct recording *recording)
{
	recording->binaries.count = recording->lost_records = recording->lost_samples = 0;
	vec_each (event, &recording->events) {
		/* The names that were read come back, and a default one may give way to them. */
		event->name = NULL;
		if (recording->is_pipe)
			vec_free(&event->ids);
	}
	if (recording->is_pipe) {
		recording->events.count = 0;
		key_table_free(&recording->event_of_id);
	}
}

struct error *describe_recording(struct recording *recording, struct runtime *runtime)
{
	forget_description(recording);
	recording->described = recording->describing_records.count;
	AUTO(strbuf_free) struct strbuf joined = {0};
	vec_each (position, &recording->describing_records) {
		struct record record = recording_record_at(recording, *position);
		TRY(read_side_record(recording, &record, &joined, runtime));
	}
	if (!recording->events.count)
		return error_at(recording->path, recording->is_pipe ? PIPE_HEADER_SIZE : 24,
		                "the recording describes no event");
	if (!read_binaries(recording))
		report_feature(recording, FEATURE_BUILD_ID, runtime);
	if (recording->features[FEATURE_EVENT_DESC].data && !read_names(recording))
		report_feature(recording, FEATURE_EVENT_DESC, runtime);
	if (recording->features[FEATURE_GROUP_DESC].data && !read_groups(recording))
		report_feature(recording, FEATURE_GROUP_DESC, runtime);
	tracing_data_name_events(recording);
	recording->arch = find_arch(recording);
	vec_each (event, &recording->events) {
		if (!event->name) {
			AUTO_FREE char *name = attr_default_name(&event->attr);
			event->name = arena_strdup(&recording->arena, name);
		}
		event->has_skid = event_skids_on(event, recording->arch);
		TRY(check_layout(recording, event, runtime));
	}
	recording->is_simpleperf = recording->features[FEATURE_SIMPLEPERF_META_INFO].data ||
	                           recording->features[FEATURE_SIMPLEPERF_FILE].data;
	return locate_ids(recording);
}

/*
 * Opens a recording in each of its forms, reads its header, and finds records in it again. A file
 * of another format gets advice on what to do with it.
 */

static bool has_at(struct bytes file, size_t offset, const char *magic)
{
	struct bytes found;
	return bytes_slice(file, offset, strlen(magic), &found) &&
	       !memcmp(found.data, magic, found.size);
}

static bool starts_as_text(struct bytes file)
{
	for (size_t i = 0; i < MIN(file.size, (size_t)TEXT_SAMPLE); i++)
		if (!isprint(file.data[i]) && !isspace(file.data[i]))
			return false;
	return true;
}

/* A further sentence for the message that a file is no recording, or "". */
static const char *other_format_advice(struct bytes file)
{
	static const struct {
		size_t offset;
		const char *magic, *advice;
	} formats[] = {
	    {0, "\x1f\x8b", ". It is compressed with gzip; unpack it, or pipe it in with 'zcat'"},
	    {0, "\3757zXZ", ". It is compressed with xz; unpack it, or pipe it in with 'xzcat'"},
	    {0, "BZh",
	     ". It is compressed with bzip2; unpack it, or pipe it in with 'bzcat'. What "
	     "'perf archive' packs is only the binaries, for ~/.debug"},
	    {0, "PK\3\4", ". It is a zip file; unpack it with 'unzip'"},
	    {TAR_MAGIC_AT, "ustar",
	     ". It is a tar file; unpack it, or if it was a bundle, compress it again with 'zstd'"},
	    {0, ELFMAG, ". It is a binary; 'record' runs one, and 'annotate --binary' shows its code"},
	    {0, "version https://git-lfs", ". It is a Git LFS pointer; 'git lfs pull' gets the file"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
		if (has_at(file, formats[i].offset, formats[i].magic))
			return formats[i].advice;
	if (starts_with_zeros(file))
		return ". It has " HALF_COPIED;
	return starts_as_text(file) ? ". It is text; give the file that 'record' wrote" : "";
}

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
		uint64_t entry_offset = cursor.at - file.data;
		struct section section = read_section(&cursor);
		struct bytes ids = {0};
		if (section.size && (!bytes_slice(file, section.offset, section.size, &ids) ||
		                     (id_bytes += ids.size) > file.size))
			return error_at(path, entry_offset, "an event's ids do not fit in the file");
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
		uint64_t entry_offset = table.at - file.data;
		struct section section = read_section(&table);
		if (!table.overrun && !section.offset && !section.size)
			first_zeros = first_zeros ?: entry_offset;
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

/* From a stream to a file, `perf inject` writes the events and their ids over the features. */
static void drop_overwritten_features(struct recording *recording, struct bytes file,
                                      struct section attrs, struct runtime *runtime)
{
	if (attrs.offset < recording->layout.data_offset + recording->layout.data_size)
		return;
	uint64_t start = attrs.offset;
	vec_each (event, &recording->events)
		start -= MIN(start, 8 * event->ids.count);
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		struct bytes *section = &recording->features[feature];
		uint64_t offset = section->data ? section->data - file.data : 0;
		if (!section->size || offset + section->size <= start ||
		    offset >= attrs.offset + attrs.size)
			continue;
		*section = (struct bytes){0};
		runtime_say(runtime, SEVERITY_NOTE,
		            "%s: the header's %s section is not used, since 'perf inject' wrote the events "
		            "over it",
		            recording->path, feature_name(feature) ?: "unknown");
	}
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
		drop_overwritten_features(recording, file, attrs, runtime);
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

static struct error *header_read(struct recording *recording, const char *path, struct bytes file,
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

struct error *growing_map_update(struct growing_map *map, struct recording *recording,
                                 const struct spooled *file)
{
	if (!map->slot) {
		vec_add(&recording->files);
		map->slot = recording->files.count;
	}
	struct mapped_file old = recording->files.items[map->slot - 1];
	if (file->is_whole || file->size > old.bytes.size) {
		/* Names and features point into it. */
		if (old.bytes.size) {
			file_release_pages(old.bytes);
			vec_push(&recording->files, old);
		}
		struct mapped_file *mapped = &recording->files.items[map->slot - 1];
		*mapped = (struct mapped_file){0};
		TRY(file->is_whole
		        ? file_map_fd(file->fd, recording->path, mapped)
		        : file_map_range(file->fd, recording->path, 0, 2 * file->size, &mapped->bytes));
	}
	map->bytes = (struct bytes){recording->files.items[map->slot - 1].bytes.data, file->size};
	return NULL;
}

/* What is needed to read on. */
struct unread {
	struct spool *spool; /* NULL unless the input is a pipe that may deliver more */
	struct growing_map input;
	struct run_index index;
	uint64_t indexed; /* the size of the input when all of it was last looked at */
};

static void unread_free(struct recording *recording)
{
	if (recording->unread) {
		spool_free(recording->unread->spool);
		decompressor_free(recording->unread->index.decompressor);
	}
	free(recording->unread);
	recording->unread = NULL;
}

/* Waits as spool_wait does, and maps what has come. */
static struct error *receive(struct recording *recording, uint64_t size, uint64_t until,
                             struct runtime *runtime)
{
	struct unread *unread = recording->unread;
	if (!unread->spool)
		return NULL;
	struct spooled copy;
	progress_begin(runtime, "Reading the pipe", 0);
	TRY(spool_wait(unread->spool, size, until, &copy));
	TRY(growing_map_update(&unread->input, recording, &copy));
	if (recording->is_pipe)
		unread->index.run.bytes = (struct bytes){unread->input.bytes.data + PIPE_HEADER_SIZE,
		                                         copy.size - PIPE_HEADER_SIZE};
	if (copy.is_whole) {
		spool_free(unread->spool);
		unread->spool = NULL;
	}
	return NULL;
}

/* Only a stream can be read before its end has come. This takes over the descriptor. */
static struct error *open_pipe(struct recording *recording, int fd, struct runtime *runtime)
{
	if (fd < 0)
		return error_errno(errno, "%s", recording->path);
	struct unread *unread = recording->unread;
	unread->input.slot = 1;
	TRY(spool_start(fd, recording->path, &unread->spool));
	TRY(receive(recording, PIPE_HEADER_SIZE - 1, 0, runtime));
	if (!unread->spool)
		return NULL;
	const uint8_t *start = unread->input.bytes.data;
	bool swap = load_u64(start, false) != FILE_MAGIC;
	if (load_u64(start, swap) != FILE_MAGIC || load_u64(start + 8, swap) != PIPE_HEADER_SIZE)
		return receive(recording, UINT64_MAX, 0, runtime);
	spool_defer_interrupt(unread->spool);
	return NULL;
}

static struct error *map_input(struct recording *recording, const char *path,
                               struct runtime *runtime)
{
	struct mapped_file *file = vec_add(&recording->files);
	struct stat *status = &recording->status;
	if (text_equal(path, "-")) {
		recording->path = "standard input";
		if (isatty(STDIN_FILENO))
			return error_new(
			    "standard input is a terminal; pipe a recording in, or name one with -i");
		bool is_file = fstat(STDIN_FILENO, status) == 0 && S_ISREG(status->st_mode);
		inputs_add(&runtime->inputs, "/proc/self/fd/0", status, INPUT_CONTENT);
		if (is_file)
			return file_map_fd(STDIN_FILENO, recording->path, file);
		return open_pipe(recording, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), runtime);
	}
	if (stat(path, status) != 0)
		return error_errno(errno, "%s", path);
	if (!S_ISDIR(status->st_mode))
		inputs_add(&runtime->inputs, path, status, INPUT_CONTENT);
	if (S_ISFIFO(status->st_mode))
		return open_pipe(recording, open(path, O_RDONLY | O_CLOEXEC), runtime);
	recording->is_folder = S_ISDIR(status->st_mode);
	if (!recording->is_folder)
		return file_map(path, file);
	const char *data = arena_printf(&recording->arena, "%s/data", path);
	struct error *error = file_map(data, file);
	*status = file->status;
	inputs_add(&runtime->inputs, data, status, INPUT_CONTENT);
	const char *inside = arena_printf(&recording->arena, "%s/perf.data", path);
	if (error && access(inside, F_OK) == 0) {
		error_free(error);
		return error_new("%s is a folder, but not a recording; did you mean %s?", path, inside);
	}
	return error_wrap(error, "%s is a folder, but not a recording", path);
}

static struct error *index_run(struct recording *recording, const struct record_run *run,
                               struct runtime *runtime)
{
	struct run_index index;
	TRY(index_begin(&index, recording, run));
	struct error *error = index_advance(&index, recording, INDEX_ALL, runtime);
	decompressor_free(index.decompressor);
	return error;
}

static int is_data_shard(const struct dirent *entry)
{
	uint64_t number;
	return text_starts_with(entry->d_name, "data.") && text_to_u64(entry->d_name + 5, 10, &number);
}

/* `record --threads` writes the records of each thread to data.N, with no header. */
static struct error *index_shards(struct recording *recording, const char *folder,
                                  struct runtime *runtime)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, is_data_shard, versionsort);
	if (count < 0)
		return error_errno(errno, "%s", folder);
	struct error *error = NULL;
	for (int i = 0; i < count; i++) {
		struct record_run run = {
		    .path = arena_printf(&recording->arena, "%s/%s", folder, entries[i]->d_name),
		    .ending = RUN_STREAM};
		free(entries[i]);
		struct mapped_file *file = vec_add(&recording->files);
		error = error ? error : file_map(run.path, file);
		inputs_add(&runtime->inputs, run.path, &file->status, INPUT_CONTENT);
		run.bytes = file->bytes;
		vec_push(&recording->shards, run.bytes);
		error = error ? error : index_run(recording, &run, runtime);
	}
	free(entries);
	if (!count && recording->features[FEATURE_DIR_FORMAT].data)
		return error_new(
		    "%s: the files data.0, data.1 and so on, which hold the samples, are missing", folder);
	return error;
}

/* Puts the bundle's recording in place of the bundle itself, and names it for messages. */
static struct error *unpack_bundle(struct recording *recording, struct runtime *runtime,
                                   const char **path)
{
	struct mapped_file *file = recording->files.items;
	AUTO(file_unmap) struct mapped_file packed = *file;
	*file = (struct mapped_file){0};
	TRY(bundle_open(recording->path, packed.bytes, runtime, &recording->bundle));
	const struct manifest_line *line =
	    bundle_map(recording->bundle, &(struct bundle_key){.role = ROLE_RECORDING}, file);
	if (!line)
		return error_new("%s: the bundle holds no whole recording", recording->path);
	*path = arena_printf(&recording->arena, "%s(%s)", recording->path, line->member);
	recording->status.st_mtim = file->status.st_mtim;
	recording->is_folder = bundle_lists(
	    recording->bundle, &(struct bundle_key){.role = ROLE_RECORDING_SHARD, .asked = "0"});
	return NULL;
}

static struct error *index_bundled_shards(struct recording *recording, struct runtime *runtime)
{
	for (size_t number = 0;; number++) {
		struct bundle_key key = {.role = ROLE_RECORDING_SHARD,
		                         .asked = arena_printf(&recording->arena, "%zu", number)};
		if (!bundle_lists(recording->bundle, &key))
			return NULL;
		struct mapped_file *file = vec_add(&recording->files);
		const struct manifest_line *line = bundle_map(recording->bundle, &key, file);
		if (!line)
			continue;
		struct record_run run = {
		    .path = arena_printf(&recording->arena, "%s(%s)", recording->path, line->member),
		    .bytes = file->bytes,
		    .ending = RUN_STREAM};
		vec_push(&recording->shards, run.bytes);
		TRY(index_run(recording, &run, runtime));
	}
}

static struct error *open_input(struct recording *recording, const char *path,
                                struct runtime *runtime)
{
	*recording = (struct recording){.path = path,
	                                .unread = NEW(struct unread),
	                                .event_of_id = KEY_TABLE(1, 1),
	                                .deferred_chains = KEY_TABLE(2, 1),
	                                .earlier_readings = KEY_TABLE(2, 1)};
	TRY(map_input(recording, path, runtime));
	struct record_run run;
	const char *header_path =
	    recording->is_folder ? arena_printf(&recording->arena, "%s/data", path) : recording->path;
	if (!recording->is_folder && may_be_bundle(recording->files.items[0].bytes))
		TRY(unpack_bundle(recording, runtime, &header_path));
	struct unread *unread = recording->unread;
	TRY(header_read(recording, header_path,
	                unread->spool ? unread->input.bytes : recording->files.items[0].bytes, runtime,
	                &run));
	if (!recording->is_folder && recording->features[FEATURE_DIR_FORMAT].data)
		return error_new(
		    "%s is only the header of a recording made with --threads; name its folder",
		    recording->path);
	return index_begin(&unread->index, recording, &run);
}

/* Records may add to what the header says. */
static struct error *describe_again(struct recording *recording, struct runtime *runtime)
{
	if (recording->described != recording->describing_records.count)
		return describe_recording(recording, runtime);
	return locate_ids(recording);
}

struct error *recording_read_rest(struct recording *recording, struct runtime *runtime)
{
	if (!recording->unread)
		return NULL;
	TRY(receive(recording, UINT64_MAX, 0, runtime));
	TRY(index_advance(&recording->unread->index, recording, INDEX_ALL, runtime));
	unread_free(recording);
	if (recording->is_folder)
		TRY(recording->bundle ? index_bundled_shards(recording, runtime)
		                      : index_shards(recording, recording->path, runtime));
	TRY(describe_again(recording, runtime));
	index_deferred_chains(recording, runtime);
	if (recording_samples(recording, SAMPLE_READ))
		counters_carry(recording);
	return NULL;
}

struct error *recording_open_header(struct recording *recording, const char *path,
                                    struct runtime *runtime)
{
	TRY(open_input(recording, path, runtime));
	struct unread *unread = recording->unread;
	while (recording->is_pipe) {
		TRY(index_advance(&unread->index, recording, INDEX_HEADER, runtime));
		if (unread->index.is_past_header || !unread->spool)
			break;
		TRY(receive(recording, unread->input.bytes.size, 0, runtime));
	}
	/* Whatever is odd about a stream is told by reading all of it. */
	if (recording->is_pipe &&
	    !(unread->index.is_past_header && recording->record_counts[RECORD_ATTR])) {
		recording->described = SIZE_MAX;
		return recording_read_rest(recording, runtime);
	}
	return describe_recording(recording, runtime);
}

struct error *recording_open(struct recording *recording, const char *path, struct runtime *runtime)
{
	TRY(recording_open_header(recording, path, runtime));
	return recording_read_rest(recording, runtime);
}

bool recording_is_arriving(const struct recording *recording)
{
	if (!recording->unread || !recording->unread->spool ||
	    recording->record_counts[RECORD_AUXTRACE_INFO])
		return false;
	/* Periods that come from counters, and deferred chains, depend on later records. */
	vec_each (event, &recording->events)
		if (event_samples(event, SAMPLE_READ) || attr_has(&event->attr, ATTR_DEFER_CALLCHAIN))
			return false;
	return true;
}

struct error *recording_read_more(struct recording *recording, uint64_t until,
                                  struct runtime *runtime)
{
	struct unread *unread = recording->unread;
	TRY(receive(recording, unread->indexed, until, runtime));
	unread->indexed = unread->input.bytes.size;
	if (!unread->spool)
		return recording_read_rest(recording, runtime);
	TRY(index_advance(&unread->index, recording, INDEX_SO_FAR, runtime));
	TRY(describe_again(recording, runtime));
	return recording_is_arriving(recording) ? NULL : recording_read_rest(recording, runtime);
}

static bool holds(struct bytes whole, const uint8_t *at)
{
	return (uintptr_t)at - (uintptr_t)whole.data < whole.size;
}

struct error *recording_check_unchanged(const struct recording *recording)
{
	vec_each (segment, &recording->segments) {
		bool is_first = segment == recording->segments.items;
		bool is_finished =
		    is_first && recording->features[FEATURE_EVENT_DESC].data && !recording->is_pipe;
		vec_each (file, &recording->files)
			if (holds(file->bytes, segment->bytes.data))
				TRY(file_check_unchanged(segment->path, &file->status, !is_finished));
	}
	return NULL;
}

void recording_close(struct recording *recording)
{
	unread_free(recording);
	vec_each (segment, &recording->segments)
		vec_free(&segment->shifts);
	vec_each (event, &recording->events)
		vec_free(&event->ids);
	vec_each (file, &recording->files)
		file_unmap(file);
	vec_free(&recording->events);
	vec_free(&recording->files);
	vec_free(&recording->shards);
	bundle_close(recording->bundle);
	vec_free(&recording->binaries);
	vec_free(&recording->segments);
	vec_free(&recording->chunks);
	vec_free(&recording->side_records);
	vec_free(&recording->deferred_records);
	vec_free(&recording->describing_records);
	vec_free(&recording->carried_counters);
	key_table_free(&recording->event_of_id);
	key_table_free(&recording->deferred_chains);
	key_table_free(&recording->earlier_readings);
	arena_free(&recording->arena);
}

uint64_t segment_unpacked_offset(const struct segment *segment, uint64_t offset)
{
	size_t low = 0, high = segment->shifts.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (segment->shifts.items[middle].from > offset)
			high = middle;
		else
			low = middle + 1;
	}
	return offset + (low ? segment->shifts.items[low - 1].saved : 0);
}

struct record_walk recording_walk(const struct recording *recording, const struct chunk *chunk)
{
	const struct segment *segment = segment_at(recording, chunk->position);
	const uint8_t *start = segment->bytes.data + (chunk->position - segment->position);
	return (struct record_walk){start, start + chunk->size, chunk->position, recording->swap};
}

bool record_walk_next(struct record_walk *walk, struct record *record)
{
	return record_walk_step(walk, record);
}

struct record recording_record_at(const struct recording *recording, uint64_t position)
{
	const struct segment *segment = segment_at(recording, position);
	struct chunk rest = {.position = position,
	                     .size = segment->position + segment->bytes.size - position};
	struct record_walk walk = recording_walk(recording, &rest);
	struct record record = {.position = position};
	record_walk_step(&walk, &record);
	return record;
}

void recording_release(const struct recording *recording, const struct chunk *chunk)
{
	file_release_pages((struct bytes){recording_walk(recording, chunk).at, chunk->size});
}

void recording_release_behind(const struct recording *recording, const struct chunk *chunk,
                              size_t lag)
{
	enum {
		LARGEST_FOLIO = 2 << 20
	};
	recording_release(recording, chunk);
	if ((size_t)(chunk - recording->chunks.items) < lag)
		return;
	const struct chunk *done = chunk - lag;
	uint64_t back =
	    MIN(done->position - segment_at(recording, done->position)->position, LARGEST_FOLIO);
	recording_release(
	    recording, &(struct chunk){.position = done->position - back, .size = back + done->size});
}

void recording_release_around(const struct recording *recording, uint64_t position, uint64_t size)
{
	enum {
		FAULT_AROUND = 4 << 20, /* a fault maps a whole large folio, also what was given back */
		STRIDE = 256 << 10,     /* small reads leave the work to the one that crosses a multiple */
	};
	if (position / STRIDE == (position + size) / STRIDE)
		return;
	const struct segment *segment = segment_at(recording, position);
	uint64_t offset = position - segment->position, start = offset - MIN(offset, FAULT_AROUND);
	uint64_t end = MIN(offset + size + FAULT_AROUND, segment->bytes.size);
	file_release_pages((struct bytes){segment->bytes.data + start, end - start});
}

struct record recording_record_onward(const struct recording *recording, uint64_t position,
                                      const struct chunk **chunk)
{
	for (; position - (*chunk)->position >= (*chunk)->size; ++*chunk)
		recording_release(recording, *chunk);
	return recording_record_at(recording, position);
}

struct error *recording_error(const struct recording *recording, uint64_t position,
                              const char *format, ...)
{
	const struct segment *segment = segment_at(recording, position);
	AUTO(strbuf_free) struct strbuf cause = {0};
	STRBUF_PRINT_ARGUMENTS(&cause, format);
	return error_new("%s: at offset 0x%" PRIx64 "%s: %s", segment->path,
	                 segment_unpacked_offset(segment, bit_field(position, 0, POSITION_OFFSET_BITS)),
	                 segment->decompressed ? " of the decompressed records" : "",
	                 strbuf_string(&cause));
}

struct error *recording_section_error(const struct recording *recording, const uint8_t *section,
                                      const char *name)
{
	AUTO_FREE char *cause = xasprintf("the header's %s section is malformed", name);
	vec_each (segment, &recording->segments)
		if (holds(segment->bytes, section))
			return recording_error(recording, segment->position + (section - segment->bytes.data),
			                       "%s", cause);
	/* A pipe's copy may have been mapped anew since. */
	const struct mapped_file *file = recording->files.items;
	while (file < vec_last(&recording->files) && !holds(file->bytes, section))
		file++;
	return error_at(recording->segments.items->path, section - file->bytes.data, "%s", cause);
}

uint32_t recording_event_of_id(const struct recording *recording, uint64_t id)
{
	uint32_t row = key_table_find(&recording->event_of_id, &id);
	if (row != NO_ID)
		return *key_table_values(&recording->event_of_id, row);
	const struct event *first = recording->events.items;
	if (!first)
		return NO_ID;
	bool only_one = recording->events.count == 1 || first[1].synthesized;
	return !id || only_one || !attr_has(&first->attr, ATTR_SAMPLE_ID_ALL) ? 0 : NO_ID;
}

bool recording_samples(const struct recording *recording, uint64_t fields)
{
	vec_each (event, &recording->events)
		if (event_samples(event, fields))
			return true;
	return false;
}
