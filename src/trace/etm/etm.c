/*
 * Opens a CoreSight trace: reads the metadata of its trace units, sorts each queue's bytes into
 * segments and those into pieces, and shows the packets for -D.
 */
#include "trace/etm/etm.h"

#include "base/sort.h"
#include "perfdata/records.h"
#include "trace/etm/packets.h"

#include <inttypes.h>

enum {
	FIRST_RESERVED_ID = 0x70,
	NEWEST_VERSION = 2,
	VERSION_0_PARAMETERS = 7,
	TRACE_ID_MASK = 0x7f,
	CUT_SIZE = 256 << 10,
	PADDING_LIMIT = 64,
	AUXTRACE_CORESIGHT = 3,
	TIMESTAMPS_ARE_VIRTUAL = 1,
	EDGE_KINDS = KIND_TRACE_BEGIN | KIND_TRACE_END,
};

/* An even byte is an id or seven bits of data; the last byte holds a further bit for each. */
static uint8_t *read_mixed_frame(struct segment_reader *reader, const uint8_t *frame, uint8_t *out)
{
	const struct etm_segment *segment = reader->segment;
	uint8_t own = segment->unit->trace_id;
	for (unsigned at = 0; at < FRAME_SIZE; at += 2) {
		uint8_t extra = frame[FRAME_SIZE - 1] >> at / 2 & 1, next_id = reader->id;
		if (frame[at] & 1) {
			uint8_t id = frame[at] >> 1;
			reader->met_unknown_id |=
			    reader->id == own && id && id < FIRST_RESERVED_ID && !segment->sources[id];
			next_id = extra ? reader->id : id;
			reader->id = id;
		} else if (reader->id == own && !reader->met_unknown_id) {
			*out++ = frame[at] | extra;
		}
		if (at + 2 < FRAME_SIZE && next_id == own && !reader->met_unknown_id)
			*out++ = frame[at + 1];
	}
	return out;
}

static uint8_t *read_plain_frame(const uint8_t *frame, uint8_t *out)
{
	unsigned extras = frame[FRAME_SIZE - 1];
	for (unsigned at = 0; at < FRAME_SIZE; at += 2, extras >>= 1) {
		out[at] = frame[at] | (extras & 1);
		out[at + 1] = frame[at + 1];
	}
	return out + FRAME_SIZE - 1;
}

size_t segment_read(struct segment_reader *reader, size_t until, uint8_t *out)
{
	const struct etm_segment *segment = reader->segment;
	reader->met_unknown_id = false;
	if (!segment->sources) {
		size_t size = until - reader->offset;
		memcpy(out, segment->bytes.data + reader->offset, size);
		reader->offset = until;
		return size;
	}
	uint8_t *at = out;
	for (; reader->offset < until && !reader->met_unknown_id; reader->offset += FRAME_SIZE) {
		const uint8_t *frame = segment->bytes.data + reader->offset;
		if (frame_changes_id(frame))
			at = read_mixed_frame(reader, frame, at);
		else if (reader->id == segment->unit->trace_id)
			at = read_plain_frame(frame, at);
	}
	return at - out;
}

#define MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define MAGIC_ETE UINT64_C(0x5050505050505050)

static enum etm_register register_at(bool is_ete, uint64_t index)
{
	index += !is_ete && index >= TRCDEVARCH;
	return MIN(index, ETM_REGISTER_COUNT);
}

static struct error *read_unit(struct etm *etm, struct cursor *info)
{
	uint64_t magic = cursor_u64(info);
	struct etm_unit unit = {.cpu = (int32_t)cursor_u64(info), .is_ete = magic == MAGIC_ETE};
	uint64_t count = etm->version ? cursor_u64(info) : VERSION_0_PARAMETERS;
	for (uint64_t i = 0; i < count && !info->overrun; i++) {
		uint64_t value = cursor_u64(info);
		if (register_at(unit.is_ete, i) < ETM_REGISTER_COUNT)
			unit.registers[register_at(unit.is_ete, i)] = value;
	}
	if (magic == MAGIC_ETM3)
		return error_new("is of ETMv3 or PTM, and hotlens decodes only ETMv4 and ETE");
	if (info->overrun || count < VERSION_0_PARAMETERS)
		return error_new("is too short for the trace units that it lists");
	if (magic != MAGIC_ETM4 && magic != MAGIC_ETE)
		return error_new("lists a trace unit of an unknown kind (0x%" PRIx64 ")", magic);
	if (unit.registers[TRCCONFIGR] & (CONFIG_CONDITIONALS | CONFIG_Q_ELEMENTS | CONFIG_DATA))
		return error_new("asks for data, conditional or Q elements (TRCCONFIGR 0x%" PRIx64
		                 "), which hotlens does not decode",
		                 unit.registers[TRCCONFIGR]);
	unit.trace_id = unit.registers[TRCTRACEIDR] & TRACE_ID_MASK;
	vec_push(&etm->units, unit);
	return NULL;
}

static struct error *read_info(struct etm *etm, struct cursor info)
{
	etm->version = cursor_u64(&info);
	uint64_t pmu_and_count = cursor_u64(&info);
	etm->pmu_type = pmu_and_count >> 32;
	cursor_u64(&info); /* whether it is a snapshot, which the AUX records say too */
	if (etm->version > NEWEST_VERSION)
		return error_new("has version %" PRIu64 ", and hotlens reads up to %d", etm->version,
		                 NEWEST_VERSION);
	for (uint32_t left = pmu_and_count; left; left--)
		TRY(read_unit(etm, &info));
	return etm->units.count ? NULL : error_new("lists no trace unit");
}

/* Once the kernel hands out ids, those of the metadata are only placeholders. */
static struct error *read_hardware_ids(const struct recording *recording, struct etm *etm)
{
	if (!recording->record_counts[RECORD_AUX_OUTPUT_HW_ID])
		return NULL;
	vec_each (unit, &etm->units)
		unit->trace_id = 0;
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_at(recording, *position);
		if (record.type != RECORD_AUX_OUTPUT_HW_ID)
			continue;
		struct cursor fields;
		struct record_trailer trailer;
		TRY(record_split(recording, &record, &fields, &trailer));
		uint64_t word = cursor_u64(&fields);
		if (fields.overrun)
			return record_too_short(recording, &record);
		if (word >> 60)
			return recording_error(recording, record.position,
			                       "this CoreSight trace id has a layout (%" PRIu64
			                       ") that hotlens does not know",
			                       word >> 60);
		vec_each (unit, &etm->units) {
			if (unit->cpu != trailer.cpu)
				continue;
			unit->trace_id = word & TRACE_ID_MASK;
			unit->sink = bit_field(word, 56, 4) ? bit_field(word, 8, 32) : 0;
		}
	}
	return NULL;
}

static struct error *etm_read_metadata(const struct trace *trace, struct etm *etm)
{
	const struct recording *recording = trace->recording;
	struct error *fault = read_info(etm, cursor_over(trace->aux.info, recording->swap));
	if (!fault)
		return read_hardware_ids(recording, etm);
	struct error *error = recording_error(recording, trace->aux.info_position,
	                                      "the CoreSight metadata %s", fault->message);
	error_free(fault);
	return error;
}

static void dump_word(struct strbuf *text, const char *label, uint64_t value)
{
	strbuf_printf(text, "\t%s       %" PRIx64 "\n", label, value);
}

/* The tabs are perf's. */
static void etm_dump_metadata(const struct trace *trace, struct strbuf *text)
{
	static const char *const labels[] = {"TRCCONFIGR\t\t",
	                                     "TRCTRACEIDR\t\t",
	                                     "TRCIDR0\t\t\t",
	                                     "TRCIDR1\t\t\t",
	                                     "TRCIDR2\t\t\t",
	                                     "TRCIDR8\t\t\t",
	                                     "TRCAUTHSTATUS\t\t",
	                                     "TRCDEVARCH              ",
	                                     "TS_SOURCE               ",
	                                     "Unknown parameter\t"};
	const struct etm *etm = trace->state;
	struct cursor info = cursor_over(trace->aux.info, trace->recording->swap);
	dump_word(text, "Header version\t\t", cursor_u64(&info));
	dump_word(text, "PMU type/num cpus\t", cursor_u64(&info));
	dump_word(text, "Snapshot\t\t", cursor_u64(&info));
	vec_each (unit, &etm->units) {
		dump_word(text, "Magic number\t\t", cursor_u64(&info));
		strbuf_printf(text, "\tCPU\t\t\t       %" PRIu64 "\n", cursor_u64(&info));
		uint64_t count = etm->version ? cursor_u64(&info) : VERSION_0_PARAMETERS;
		if (etm->version)
			dump_word(text, "NR_TRC_PARAMS\t\t", count);
		for (uint64_t i = 0; i < count; i++)
			dump_word(text, labels[register_at(unit->is_ete, i)], cursor_u64(&info));
	}
}

struct lister {
	const struct recording *recording;
	const struct etm *etm;
	const struct aux_queue *queue;
	const struct etm_unit **sources; /* by trace id */
	bool cuts;
	etm_segment_vec *segments;
	uint64_t covered; /* the AUX offset that was reached, since snapshots overlap */
};

static const struct etm_unit *unit_of_cpu(const struct etm *etm, int32_t cpu)
{
	vec_each (unit, &etm->units)
		if (unit->cpu == cpu)
			return unit;
	return etm->units.items;
}

/* Ids are unique only among the units that share a sink. */
static void name_sources(struct lister *lister)
{
	const struct etm_unit *own = unit_of_cpu(lister->etm, lister->queue->cpu);
	vec_each (unit, &lister->etm->units)
		if (unit->trace_id && (!lister->sources[unit->trace_id] || unit->sink == own->sink))
			lister->sources[unit->trace_id] = unit;
	if (own->trace_id)
		lister->sources[own->trace_id] = own;
}

static struct etm_segment segment_from(struct etm_segment segment, size_t offset)
{
	segment.bytes = (struct bytes){segment.bytes.data + offset, segment.bytes.size - offset};
	segment.position += offset;
	segment.aux_offset += offset;
	return segment;
}

/* `ids` has the trace id in force at each cut. */
static void add_cut_segments(struct lister *lister, struct etm_segment whole, const u32_vec *ids)
{
	bool speculates = whole.unit->registers[TRCIDR8];
	size_t stride = lister->cuts && !speculates ? CUT_SIZE : whole.bytes.size;
	for (size_t offset = 0; offset < whole.bytes.size; offset += stride) {
		struct etm_segment segment = segment_from(whole, offset);
		segment.size = MIN(stride, segment.bytes.size);
		segment.follows_cut = offset;
		segment.first_id = ids ? ids->items[offset / CUT_SIZE] : 0;
		segment.ends_in_loss &= segment.size == segment.bytes.size;
		vec_push(lister->segments, segment);
	}
}

/* Takes the frames before the first barrier, and returns their size. */
static size_t add_frames(struct lister *lister, struct etm_segment segment)
{
	AUTO_VEC u32_vec ids_at_cuts = {0};
	AUTO_VEC u32_vec present = {0};
	bool is_present[TRACE_ID_COUNT] = {0};
	uint8_t id = 0;
	size_t size = 0;
	for (; size < segment.bytes.size; size += FRAME_SIZE) {
		const uint8_t *frame = segment.bytes.data + size;
		if (size % CUT_SIZE == 0) {
			vec_push(&ids_at_cuts, id);
			recording_release_around(lister->recording, segment.position + size,
			                         MIN(segment.bytes.size - size, CUT_SIZE));
		}
		if (!frame_changes_id(frame))
			continue;
		if (frame_is_barrier(frame))
			break;
		for (unsigned at = 0; at < FRAME_SIZE; at += 2) {
			if (!(frame[at] & 1))
				continue;
			id = frame[at] >> 1;
			if (lister->sources[id] && !is_present[id])
				vec_push(&present, id);
			is_present[id] = true;
		}
	}
	segment.ends_in_loss |= size < segment.bytes.size;
	segment.bytes.size = size;
	segment.sources = lister->sources;
	vec_each (source, &present) {
		segment.unit = lister->sources[*source];
		add_cut_segments(lister, segment, &ids_at_cuts);
	}
	return size;
}

static bool is_raw(const struct lister *lister, const struct aux_fragment *fragment)
{
	if (!fragment && !lister->queue->fragments.count)
		return lister->etm->units.items->is_ete;
	return (fragment ? fragment : lister->queue->fragments.items)->flags & AUX_CORESIGHT_RAW;
}

/* The part of a buffer between two AUX offsets. */
static void add_stretch(struct lister *lister, const struct aux_buffer *buffer, uint64_t from,
                        uint64_t to, const struct aux_fragment *fragment)
{
	from = MAX(MAX(from, lister->covered), buffer->offset);
	if (from >= to || from - buffer->offset >= buffer->bytes.size)
		return;
	size_t start = from - buffer->offset, size = MIN(to - from, buffer->bytes.size - start);
	lister->covered = from + size;
	struct etm_segment segment = {.bytes = {buffer->bytes.data + start, size},
	                              .position = buffer->data_position + start,
	                              .aux_offset = from,
	                              .fragment = fragment,
	                              .ends_in_loss = fragment && fragment->flags & AUX_TRUNCATED};
	if (is_raw(lister, fragment)) {
		int32_t cpu = lister->queue->cpu;
		segment.unit = unit_of_cpu(lister->etm, cpu < 0 && fragment ? fragment->cpu : cpu);
		add_cut_segments(lister, segment, NULL);
		return;
	}
	segment.bytes.size -= size % FRAME_SIZE;
	while (segment.bytes.size) {
		size_t taken = add_frames(lister, segment) + FRAME_SIZE;
		segment = segment_from(segment, MIN(taken, segment.bytes.size));
	}
}

/* In a snapshot, a record's offset is where its data ends. */
static uint64_t fragment_end(const struct aux_fragment *fragment)
{
	return fragment->offset + (fragment->flags & AUX_OVERWRITE ? 0 : fragment->size);
}

/* Bytes that no AUX record speaks for are padding, unless the record was lost. */
static void add_unclaimed(struct lister *lister, const struct aux_buffer *buffer, uint64_t until)
{
	uint64_t from = MAX(lister->covered, buffer->offset);
	if (until > from && (until - from >= PADDING_LIMIT || !lister->queue->fragments.count))
		add_stretch(lister, buffer, from, until, NULL);
}

static void add_buffer(struct lister *lister, const struct aux_buffer *buffer, size_t *next)
{
	const struct aux_queue *queue = lister->queue;
	uint64_t end = buffer->offset + buffer->bytes.size;
	for (; *next < queue->fragments.count; ++*next) {
		const struct aux_fragment *fragment = &queue->fragments.items[*next];
		uint64_t to = fragment_end(fragment), from = to - MIN(to, fragment->size);
		if (from >= end && fragment->size)
			break;
		if (!fragment->size)
			continue;
		add_unclaimed(lister, buffer, from);
		add_stretch(lister, buffer, from, to, fragment);
		if (to > end)
			return;
	}
	add_unclaimed(lister, buffer, end);
}

/* Appends a queue's segments in order; those of one buffer only, if that is given. */
static void etm_list_segments(const struct trace *trace, const struct aux_queue *queue,
                              const struct aux_buffer *only, bool cuts, struct arena *arena,
                              etm_segment_vec *segments)
{
	struct lister lister = {.recording = trace->recording,
	                        .etm = trace->state,
	                        .queue = queue,
	                        .cuts = cuts,
	                        .segments = segments};
	lister.sources = ARENA_ARRAY(arena, const struct etm_unit *, TRACE_ID_COUNT);
	name_sources(&lister);
	size_t next_fragment = 0;
	if (only) {
		if (queue->fragments.count)
			next_fragment = count_at_most(&queue->fragments.items->reach, queue->fragments.count,
			                              sizeof *queue->fragments.items, only->offset);
		add_buffer(&lister, only, &next_fragment);
		return;
	}
	vec_each (buffer, &queue->buffers) {
		if (buffer != queue->buffers.items && buffer->offset < buffer[-1].offset)
			lister.covered = 0;
		add_buffer(&lister, buffer, &next_fragment);
	}
}

/* A thread's trace is one stream on whichever CPU it ran. */
static void add_pieces(struct trace_pass *pass, uint32_t number, const etm_segment_vec *listed,
                       bool cuts)
{
	bool is_of_thread = pass->trace->aux.queues.items[number].cpu < 0;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, listed->count);
	for (size_t i = 0; i < listed->count; i++)
		order[i] = (struct sort_pair){is_of_thread ? 0 : (uint32_t)listed->items[i].unit->cpu, i};
	sort_pairs(order, listed->count);
	struct etm_segment *segments = ARENA_ARRAY(&pass->arena, struct etm_segment, listed->count);
	size_t piece_bytes = 0;
	for (size_t i = 0; i < listed->count; i++) {
		segments[i] = listed->items[order[i].value];
		if (!i || order[i].key != order[i - 1].key || (cuts && piece_bytes >= CUT_SIZE)) {
			vec_push(&pass->pieces, (struct trace_piece){.queue = number,
			                                             .stream = order[i].key,
			                                             .detail = &segments[i]});
			piece_bytes = 0;
		}
		vec_last(&pass->pieces)->size++;
		piece_bytes += segments[i].size;
	}
}

/* A piece's `detail` is its first segment, and its `size` is their count. */
static struct error *etm_plan(struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	bool cuts = execution_allows_cuts(pass);
	for (uint32_t number = 0; number < trace->aux.queues.count; number++) {
		AUTO_VEC etm_segment_vec segments = {0};
		etm_list_segments(trace, &trace->aux.queues.items[number], NULL, cuts, &pass->arena,
		                  &segments);
		add_pieces(pass, number, &segments, cuts);
	}
	if (trace->aux.size && !pass->pieces.count)
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: none of its CoreSight data comes from a trace unit that it lists",
		            trace->recording->path);
	return execution_plan(pass);
}

static bool has_timestamps(const struct trace *trace, const struct etm *etm)
{
	return etm->units.items->registers[TRCCONFIGR] & CONFIG_TIMESTAMPS &&
	       !itrace_has(&trace->options, 'Z');
}

static void settle_times(struct trace *trace, struct etm *etm)
{
	struct itrace_options *options = &trace->options;
	bool is_virtual = trace->aux.clock.known;
	vec_each (unit, &etm->units)
		is_virtual &= unit->registers[TS_SOURCE] == TIMESTAMPS_ARE_VIRTUAL;
	etm->has_kernel_time = has_timestamps(trace, etm) && (is_virtual || itrace_has(options, 'T'));
	if (has_timestamps(trace, etm) && !etm->has_kernel_time)
		runtime_say(trace->runtime, SEVERITY_NOTE,
		            "%s: the trace's clock may not be the kernel's, so samples have the time at "
		            "which their buffer was closed; add T to --itrace if the clocks are the same",
		            trace->recording->path);
	bool is_in_time = options->unit == PERIOD_NANOSECONDS || options->unit == PERIOD_TICKS;
	if (is_in_time && etm->has_kernel_time && trace->aux.clock.known)
		return;
	if (is_in_time && options->period)
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: the trace has no usable times, so the period is %" PRIu64 " instructions",
		            trace->recording->path, options->period);
	options->unit = PERIOD_INSTRUCTIONS;
}

static struct error *etm_open(struct trace *trace)
{
	struct etm *etm = trace->state = NEW(struct etm);
	TRY(etm_read_metadata(trace, etm));
	TRY(error_wrap(opencsd_load(&etm->library), "%s holds a CoreSight trace",
	               trace->recording->path));
	execution_settle_profile(trace);
	settle_times(trace, etm);
	etm->rules = (struct execution_rules){.sets = {[SET_A64] = {&aarch64_code, false},
	                                               [SET_A32] = {&arm_code, false},
	                                               [SET_T32] = {&arm_code, true}},
	                                      .ends_block = etm_ends_block,
	                                      .branch_flags = BRANCH_FLAG_PREDICTED,
	                                      .call_kinds = KIND_CALL | EDGE_KINDS,
	                                      .return_kinds = KIND_RETURN | EDGE_KINDS};
	execution_add_events(trace, etm->pmu_type, has_timestamps(trace, etm) ? 0 : SAMPLE_TIME,
	                     &etm->rules);
	return NULL;
}

static void etm_close(void *state)
{
	struct etm *etm = state;
	opencsd_free(etm->library);
	vec_free(&etm->units);
	free(etm);
}

static void dump_segment(const struct etm *etm, const struct etm_segment *segment,
                         struct strbuf *text)
{
	strbuf_printf(text, "\n. ... CoreSight %s Trace data: size 0x%zx bytes\n",
	              segment->unit->is_ete ? "ETE" : "ETMV4I", segment->size);
	struct packet_parser *parser;
	struct error *error =
	    packet_parser_new(etm->library, segment->unit, (struct packet_sink){.text = text}, &parser);
	if (error) {
		strbuf_printf(text, "\t%s\n", error->message);
		error_free(error);
		return;
	}
	for (struct segment_reader reader = {.segment = segment}; reader.offset < segment->size;) {
		uint8_t bytes[FRAME_SIZE];
		uint64_t index = segment->aux_offset + reader.offset;
		size_t size = segment_read(&reader, MIN(reader.offset + FRAME_SIZE, segment->size), bytes);
		packet_parser_feed(parser, (struct bytes){bytes, size}, index);
	}
	packet_parser_free(parser);
}

static void etm_dump(const struct trace *trace, const struct aux_queue *queue,
                     const struct aux_buffer *buffer, struct strbuf *text)
{
	if (!queue) {
		etm_dump_metadata(trace, text);
		return;
	}
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC etm_segment_vec segments = {0};
	etm_list_segments(trace, queue, buffer, false, &arena, &segments);
	vec_each (segment, &segments)
		dump_segment(trace->state, segment, text);
}

const struct trace_decoder etm_decoder = {
    .name = "CoreSight",
    .types = {AUXTRACE_CORESIGHT},
    .letters = "ibcreglsZT",
    .follows_execution = true,
    .open = etm_open,
    .close = etm_close,
    .plan = etm_plan,
    .begin = etm_begin,
    .step = etm_step,
    .finish = etm_finish,
    .dump = etm_dump,
};
