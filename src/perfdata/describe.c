/* What a recording says of itself, from a file's feature sections or the like records of a pipe. */
#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/opening.h"
#include "perfdata/records.h"
#include "perfdata/tracing_data.h"

#include <inttypes.h>

enum {
	EVENT_UPDATE_NAME = 2,
	BUILD_ID_FIELD_SIZE = 24,
	BRANCH_KIND_BITS = 20, /* up to BRANCH_SAMPLE_COUNTERS */
	READ_FORMAT_BITS = 5,  /* up to READ_LOST */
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

struct error *describe_recording(struct recording *recording, struct runtime *runtime)
{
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
	TRY(locate_ids(recording));
	index_deferred_chains(recording, runtime);
	return NULL;
}
