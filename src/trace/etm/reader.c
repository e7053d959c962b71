/*
 * One worker's way through the spans of a piece. A cut lies at any byte. The worker before it reads
 * on, past the next A-sync packet, to the first address that comes with a context; the worker after
 * it finds the same address, and starts there.
 */
#include "trace/etm/follow.h"
#include "trace/etm/frames.h"
#include "trace/etm/speculation.h"

enum {
	SYNC_SIZE = 12,
	WINDOW_SIZE = 1024,
	SMALL_WINDOW_SIZE = 32,  /* where every sample of a step is held in memory */
	SEARCH_LIMIT = 64 << 10, /* for a timestamp, or for the address after a cut */
};

enum stage {
	STAGE_UNSYNCHRONISED, /* until the next A-sync */
	STAGE_SEEKING_TIME,   /* a look ahead, for the time of what precedes the first timestamp */
	STAGE_TAKING_OVER,
	STAGE_FOLLOWING,
	STAGE_HANDING_OVER,
	STAGE_DONE,
};

struct etm_reader {
	struct trace_reader *reader;
	const struct aux_queue *queue;
	const struct etm_span *span, *last_span;
	struct packet_parser **parsers, *parser; /* by unit; the span's */
	struct follower follower;
	struct speculation speculation;

	enum stage stage, stage_after_sync;
	bool is_plain;    /* following, with no speculation */
	bool has_context; /* since the last A-sync */
	bool has_synchronised, is_past_cut;

	struct span_reader bytes;
	/* Among the unit's own bytes: of the window's first, and of the first after the cut. */
	uint64_t window_offset, cut_offset;
	size_t kept; /* zeros that may begin an A-sync */
	uint8_t window[SYNC_SIZE + WINDOW_SIZE];
};

static void set_stage(struct etm_reader *etm, enum stage stage)
{
	etm->stage = stage;
	etm->is_plain = stage == STAGE_FOLLOWING && !etm->speculation.limit;
}

/* Past the cut's A-sync, it is the next worker's to tell. */
static void take_damage(struct etm_reader *etm)
{
	if (etm->stage == STAGE_HANDING_OVER) {
		follower_pause(&etm->follower);
		set_stage(etm, STAGE_DONE);
	} else if (etm->stage == STAGE_FOLLOWING || etm->stage == STAGE_TAKING_OVER) {
		follower_lose(&etm->follower, GAP_DAMAGE);
		speculation_discard(&etm->speculation);
		etm->stage_after_sync = STAGE_FOLLOWING;
		set_stage(etm, STAGE_UNSYNCHRONISED);
	}
}

static bool is_damage(const struct etm_reader *etm, const struct element *element)
{
	if (etm->follower.awaits_exception_address && element->type == ELEMENT_ATOMS)
		return true;
	return element->type == ELEMENT_DAMAGE || element->type == ELEMENT_CUT_SHORT ||
	       element->type == ELEMENT_CANCEL || element->type == ELEMENT_MISPREDICT ||
	       (element->type == ELEMENT_COMMIT && element->count);
}

/* The worker before the cut follows all this; only where it leaves off matters here. */
static void watch(struct follower *follower, const struct element *element)
{
	if (element->type == ELEMENT_CONTEXT || element->type == ELEMENT_TIMESTAMP)
		follower_take(follower, element);
	else if (element->type == ELEMENT_EXCEPTION || element->type == ELEMENT_ADDRESS)
		follower->awaits_exception_address = element->type == ELEMENT_EXCEPTION;
}

static void take_certain(void *context, const struct element *element)
{
	struct etm_reader *etm = context;
	struct follower *follower = &etm->follower;
	if (etm->stage == STAGE_UNSYNCHRONISED || etm->stage == STAGE_DONE)
		return;
	if (is_damage(etm, element)) {
		take_damage(etm);
		return;
	}
	etm->has_context |= element->type == ELEMENT_CONTEXT;
	bool is_meeting_point =
	    element->type == ELEMENT_ADDRESS && etm->has_context && !follower->awaits_exception_address;
	if (etm->stage == STAGE_TAKING_OVER && !is_meeting_point)
		watch(follower, element);
	else if (element->type == ELEMENT_ATOMS)
		follower_atoms(follower, element->value, element->count);
	else if (element->type != ELEMENT_COMMIT)
		follower_take(follower, element);
	if (is_meeting_point && etm->stage == STAGE_TAKING_OVER) {
		follower_take_over(follower);
		set_stage(etm, STAGE_FOLLOWING);
	} else if (is_meeting_point && etm->stage == STAGE_HANDING_OVER) {
		follower_hand_over(follower);
		set_stage(etm, STAGE_DONE);
	}
}

static void take_element(void *context, const struct element *element)
{
	struct etm_reader *etm = context;
	if (LIKELY(etm->is_plain && !etm->follower.awaits_exception_address)) {
		if (element->type == ELEMENT_ATOMS)
			follower_atoms(&etm->follower, element->value, element->count);
		else if (element->type == ELEMENT_ADDRESS)
			follower_take(&etm->follower, element);
		else
			take_certain(etm, element);
	} else if (etm->stage == STAGE_SEEKING_TIME) {
		if (element->type == ELEMENT_TIMESTAMP && element->value) {
			etm->follower.time = etm_time(etm->reader->trace, element->value);
			set_stage(etm, STAGE_DONE);
		}
	} else if (!etm->speculation.limit) {
		take_certain(etm, element);
	} else if (etm->stage == STAGE_FOLLOWING) {
		speculation_add(&etm->speculation, element);
	}
}

static void meet_sync(struct etm_reader *etm, uint64_t offset)
{
	packet_parser_reset(etm->parser);
	etm->has_context = false;
	if (etm->stage == STAGE_DONE || etm->stage == STAGE_SEEKING_TIME)
		return;
	if (etm->is_past_cut && offset >= etm->cut_offset) {
		bool has_followed = etm->stage != STAGE_TAKING_OVER && etm->has_synchronised;
		set_stage(etm, has_followed ? STAGE_HANDING_OVER : STAGE_DONE);
	} else if (etm->stage == STAGE_UNSYNCHRONISED) {
		set_stage(etm, etm->stage_after_sync);
	}
	etm->has_synchronised = true;
}

static void parse(struct etm_reader *etm, const uint8_t *from, const uint8_t *to)
{
	if (etm->stage != STAGE_UNSYNCHRONISED && etm->stage != STAGE_DONE)
		packet_parser_feed(etm->parser, (struct bytes){from, to - from}, 0);
}

/* A-sync packets are found here and not by the parser, so that damage cannot swallow one. */
static void read_window(struct etm_reader *etm, size_t size)
{
	static const uint8_t sync[SYNC_SIZE] = {[SYNC_SIZE - 1] = 0x80};
	const struct etm_span *span = etm->span;
	size_t offset = etm->bytes.offset;
	if (offset == span->size) {
		etm->is_past_cut = true;
		etm->cut_offset = etm->window_offset + etm->kept;
	}
	etm->follower.execution->position = span->position + offset;
	size_t until = MIN(offset + size, offset < span->size ? span->size : span->bytes.size);
	const uint8_t *at = etm->window, *unparsed = at;
	const uint8_t *end = at + etm->kept + span_read(&etm->bytes, until, etm->window + etm->kept);
	for (; (at = memmem(at, end - at, sync, SYNC_SIZE)); at += SYNC_SIZE) {
		parse(etm, unparsed, at);
		meet_sync(etm, etm->window_offset + (at - etm->window));
		unparsed = at;
	}
	bool is_last = etm->bytes.offset == span->bytes.size;
	for (etm->kept = 0; !is_last && etm->kept < SYNC_SIZE - 1 && end > unparsed && !end[-1]; end--)
		etm->kept++;
	parse(etm, unparsed, end);
	etm->window_offset += end - etm->window;
	memset(etm->window, 0, etm->kept);
	recording_release_around(etm->reader->trace->recording, span->position + offset,
	                         until - offset);
	if (etm->bytes.met_stranger)
		take_damage(etm);
}

static void rewind_span(struct etm_reader *etm, enum stage stage)
{
	set_stage(etm, STAGE_DONE);
	packet_parser_reset(etm->parser);
	etm->bytes = (struct span_reader){.span = etm->span, .id = etm->span->first_id};
	etm->window_offset = etm->kept = 0;
	etm->has_synchronised = etm->is_past_cut = false;
	etm->stage_after_sync = etm->span->follows_cut ? STAGE_TAKING_OVER : STAGE_FOLLOWING;
	set_stage(etm, stage);
}

/* Whose trace it is until a context says. */
static int32_t first_thread(const struct etm_reader *etm, uint64_t time)
{
	const struct etm_span *span = etm->span;
	const struct aux_queue *queue = etm->queue;
	if (queue->cpu < 0)
		return queue->tid;
	if (span->fragment && span->unit->cpu == queue->cpu)
		return span->fragment->tid;
	return aux_running_thread(&etm->reader->trace->aux, span->unit->cpu, time).tid;
}

static void begin_span(struct etm_reader *etm)
{
	const struct etm *shared = etm->reader->trace->state;
	const struct etm_span *span = etm->span;
	uint64_t time = span->fragment ? span->fragment->time : 0;
	etm->parser = etm->parsers[span->unit - shared->units.items];
	etm->speculation.limit = span->unit->registers[TRCIDR8];
	speculation_discard(&etm->speculation);
	follower_begin(&etm->follower, span, first_thread(etm, time), time);
	if (shared->has_kernel_time) {
		rewind_span(etm, STAGE_SEEKING_TIME);
		while (etm->stage != STAGE_DONE && etm->bytes.offset < MIN(span->bytes.size, SEARCH_LIMIT))
			read_window(etm, (size_t)4 * SMALL_WINDOW_SIZE);
	}
	rewind_span(etm, STAGE_UNSYNCHRONISED);
}

static bool span_is_over(struct etm_reader *etm)
{
	const struct etm_span *span = etm->span;
	if (etm->stage == STAGE_DONE || etm->bytes.offset == span->bytes.size)
		return true;
	uint64_t past_cut = etm->is_past_cut ? etm->window_offset + etm->kept - etm->cut_offset : 0;
	if (!etm->has_synchronised)
		return past_cut >= SYNC_SIZE;
	return etm->stage == STAGE_HANDING_OVER && past_cut > SEARCH_LIMIT;
}

static void end_span(struct etm_reader *etm)
{
	if (etm->stage != STAGE_DONE)
		follower_pause(&etm->follower);
	if (etm->span->ends_in_loss)
		follower_lose(&etm->follower, GAP_LOST_DATA);
}

struct error *etm_begin(struct trace_reader *reader, const struct trace_piece *piece)
{
	const struct etm *shared = reader->trace->state;
	struct etm_reader *etm = reader->state;
	if (!etm) {
		etm = reader->state = NEW(struct etm_reader);
		etm->reader = reader;
		etm->parsers = NEW_ARRAY(struct packet_parser *, shared->units.count);
		etm->follower.trace = reader->trace;
		etm->follower.execution = execution_new(reader, &shared->rules);
		etm->speculation = (struct speculation){.take = take_certain, .context = etm};
	}
	etm->queue = &reader->trace->aux.queues.items[piece->queue];
	etm->span = piece->detail;
	etm->last_span = etm->span + piece->size - 1;
	for (const struct etm_span *span = etm->span; span <= etm->last_span; span++) {
		struct packet_parser **parser = &etm->parsers[span->unit - shared->units.items];
		if (!*parser)
			TRY(packet_parser_new(shared->library, span->unit,
			                      (struct packet_sink){.take = take_element, .context = etm},
			                      parser));
	}
	execution_begin(etm->follower.execution, piece);
	begin_span(etm);
	return NULL;
}

bool etm_step(struct trace_reader *reader)
{
	struct etm_reader *etm = reader->state;
	read_window(etm, reader->pass->needs & TRACE_NEEDS_EACH ? SMALL_WINDOW_SIZE : WINDOW_SIZE);
	if (!span_is_over(etm))
		return true;
	end_span(etm);
	if (etm->span == etm->last_span) {
		execution_end(etm->follower.execution);
		return false;
	}
	etm->span++;
	begin_span(etm);
	return true;
}

void etm_finish(struct trace_reader *reader)
{
	const struct etm *shared = reader->trace->state;
	struct etm_reader *etm = reader->state;
	execution_finish(etm->follower.execution);
	for (size_t i = 0; i < shared->units.count; i++)
		packet_parser_free(etm->parsers[i]);
	free(etm->parsers);
	vec_free(&etm->speculation.waiting);
	free(etm);
}
