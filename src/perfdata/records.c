#include "perfdata/records.h"

#include <sys/mman.h>

static const char *const type_names[RECORD_TOOL_END] = {
    [RECORD_MMAP] = "MMAP",
    "LOST",
    "COMM",
    "EXIT",
    "THROTTLE",
    "UNTHROTTLE",
    "FORK",
    "READ",
    "SAMPLE",
    "MMAP2",
    "AUX",
    "ITRACE_START",
    "LOST_SAMPLES",
    "SWITCH",
    "SWITCH_CPU_WIDE",
    "NAMESPACES",
    "KSYMBOL",
    "BPF_EVENT",
    "CGROUP",
    "TEXT_POKE",
    "AUX_OUTPUT_HW_ID",
    "CALLCHAIN_DEFERRED",
    [RECORD_ATTR] = "ATTR",
    "EVENT_TYPE",
    "TRACING_DATA",
    "BUILD_ID",
    "FINISHED_ROUND",
    "ID_INDEX",
    "AUXTRACE_INFO",
    "AUXTRACE",
    "AUXTRACE_ERROR",
    "THREAD_MAP",
    "CPU_MAP",
    "STAT_CONFIG",
    "STAT",
    "STAT_ROUND",
    "EVENT_UPDATE",
    "TIME_CONV",
    "FEATURE",
    "COMPRESSED",
    "FINISHED_INIT",
    "COMPRESSED2",
    "BPF_METADATA",
    "SCHEDSTAT_CPU",
    "SCHEDSTAT_DOMAIN",
};

const char *record_type_name(uint32_t type)
{
	return type < RECORD_TOOL_END ? type_names[type] : NULL;
}

struct error *record_too_short(const struct recording *recording, const struct record *record)
{
	const char *name = record_type_name(record->type);
	return recording_error(recording, record->position,
	                       "a %s (%u) record is too short for its fields",
	                       name ? name : "simpleperf", record->type);
}

struct error *record_split(const struct recording *recording, const struct record *record,
                           struct cursor *fields, struct record_trailer *trailer)
{
	*fields = cursor_over(record->body, recording->swap);
	*trailer = (struct record_trailer){.pid = -1, .tid = -1, .cpu = -1};
	if (!attr_has(&recording->events.items[0].attr, ATTR_SAMPLE_ID_ALL))
		return NULL;
	size_t id_distance = (recording->trailer_id_word + 1) * 8;
	if (id_distance > record->body.size)
		return record_too_short(recording, record);
	if (id_distance)
		trailer->event =
		    recording_event_of_id(recording, load_u64(fields->end - id_distance, recording->swap));
	uint32_t layout_event = trailer->event == NO_ID ? 0 : trailer->event;
	uint64_t type = recording->events.items[layout_event].attr.sample_type;
	size_t size = 8 * __builtin_popcountll(type & SAMPLE_TRAILER_FIELDS);
	if (size > record->body.size)
		return record_too_short(recording, record);
	struct cursor cursor = *fields;
	cursor.at = fields->end -= size;
	if (type & SAMPLE_TID) {
		trailer->pid = cursor_u32(&cursor);
		trailer->tid = cursor_u32(&cursor);
	}
	if (type & SAMPLE_TIME)
		trailer->time = cursor_u64(&cursor);
	if (type & SAMPLE_ID)
		trailer->id = cursor_u64(&cursor);
	if (type & SAMPLE_STREAM_ID)
		trailer->stream_id = cursor_u64(&cursor);
	if (type & SAMPLE_CPU) {
		trailer->cpu = cursor_u32(&cursor);
		cursor_u32(&cursor);
	}
	if (type & SAMPLE_IDENTIFIER)
		trailer->id = cursor_u64(&cursor);
	return NULL;
}

static void decode_mmap(struct cursor *fields, const struct record *record,
                        struct mmap_record *mmap)
{
	*mmap = (struct mmap_record){.prot = record->misc & MISC_MMAP_DATA ? 0 : PROT_EXEC};
	mmap->pid = cursor_u32(fields);
	mmap->tid = cursor_u32(fields);
	mmap->start = cursor_u64(fields);
	mmap->size = cursor_u64(fields);
	mmap->page_offset = cursor_u64(fields);
	if (record->type == RECORD_MMAP2) {
		if (record->misc & MISC_MMAP_BUILD_ID) {
			uint8_t size = cursor_u8(fields);
			cursor_take(fields, 3);
			struct bytes id = cursor_bytes(fields, BUILD_ID_MAX);
			mmap->build_id = build_id_from((struct bytes){id.data, MIN(size, id.size)});
		} else {
			mmap->major = cursor_u32(fields);
			mmap->minor = cursor_u32(fields);
			mmap->inode = cursor_u64(fields);
			mmap->inode_generation = cursor_u64(fields);
		}
		mmap->prot = cursor_u32(fields);
		mmap->flags = cursor_u32(fields);
	}
	mmap->path = cursor_string(fields);
}

struct error *record_decode(const struct recording *recording, const struct record *record,
                            struct decoded_record *decoded)
{
	struct cursor fields;
	TRY(record_split(recording, record, &fields, &decoded->trailer));
	/* Some writers leave the trailer off the records that they make up, so a name may reach into
	 * it. */
	const uint8_t *fields_end = fields.end;
	fields.end = record->body.data + record->body.size;
	switch (record->type) {
	case RECORD_MMAP:
	case RECORD_MMAP2:
		decode_mmap(&fields, record, &decoded->mmap);
		break;
	case RECORD_COMM:
		decoded->comm.pid = cursor_u32(&fields);
		decoded->comm.tid = cursor_u32(&fields);
		decoded->comm.name = cursor_string(&fields);
		break;
	case RECORD_FORK:
	case RECORD_EXIT:
		decoded->task.pid = cursor_u32(&fields);
		decoded->task.parent_pid = cursor_u32(&fields);
		decoded->task.tid = cursor_u32(&fields);
		decoded->task.parent_tid = cursor_u32(&fields);
		decoded->task.time = cursor_u64(&fields);
		break;
	case RECORD_KSYMBOL:
		decoded->ksymbol.address = cursor_u64(&fields);
		decoded->ksymbol.size = cursor_u32(&fields);
		decoded->ksymbol.type = cursor_u16(&fields);
		decoded->ksymbol.flags = cursor_u16(&fields);
		decoded->ksymbol.name = cursor_string(&fields);
		break;
	case RECORD_CGROUP:
		decoded->cgroup.id = cursor_u64(&fields);
		decoded->cgroup.path = cursor_string(&fields);
		break;
	}
	if (fields.at > fields_end)
		decoded->trailer = (struct record_trailer){.pid = -1, .tid = -1, .cpu = -1};
	return fields.overrun ? record_too_short(recording, record) : NULL;
}
