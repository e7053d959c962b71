/* Reads a piece's packets, and hands each to the follower or the clock, or makes a sample of it. */
#include "trace/pt/follow.h"

enum {
	STEP_PACKETS = 16,
	COUNTING_STEP_PACKETS = 4096,
	RELEASE_SIZE = 256 << 10,
	WAITING_LIMIT = 4,
	START_KIND = KIND_BRANCH | KIND_TRACE_BEGIN,
};

struct ipt_reader {
	struct follower follower;
	struct ipt_parser parser;
	const struct ipt_span *span;
	size_t at, released; /* in the span */
	uint64_t end;        /* of the piece, as an offset in the queue */
	bool is_done, follows_cut;
	uint64_t last_address;

	/* Between a PSB and its PSBEND. */
	bool is_in_psb;
	uint64_t psb_offset, psb_address;
	uint8_t shown_ratio;

	/* Packets whose place the next FUP gives. That FUP is then no interrupt. */
	struct packet waiting[WAITING_LIMIT];
	unsigned waiting_count;
	bool is_aborting;
};

static uint64_t offset_of(const struct ipt_reader *reader)
{
	return reader->span->offset + reader->at;
}

static struct bytes rest_of_span(const struct ipt_reader *reader)
{
	return (struct bytes){reader->span->bytes.data + reader->at,
	                      reader->span->bytes.size - reader->at};
}

static void release(struct ipt_reader *reader)
{
	size_t end = MIN(reader->at, reader->span->bytes.size);
	recording_release_around(reader->follower.trace->recording,
	                         reader->span->position + reader->released, end - reader->released);
	reader->released = end;
}

static void next_span(struct ipt_reader *reader)
{
	release(reader);
	reader->at -= reader->span->bytes.size;
	reader->released = 0;
	reader->span++;
}

static bool is_continued(const struct ipt_span *span)
{
	return !span->is_last && span[1].continues;
}

/* False at the end of the bytes that belong together. */
static bool read_packet(struct ipt_reader *reader, struct packet *packet)
{
	while (reader->at >= reader->span->bytes.size && is_continued(reader->span))
		next_span(reader);
	struct bytes bytes = rest_of_span(reader);
	uint8_t joined[PACKET_SIZE_LIMIT];
	if (UNLIKELY(bytes.size < sizeof joined)) {
		memcpy(joined, bytes.data, bytes.size);
		bytes.data = joined;
		for (const struct ipt_span *span = reader->span;
		     bytes.size < sizeof joined && is_continued(span); span++) {
			size_t size = MIN(span[1].bytes.size, sizeof joined - bytes.size);
			memcpy(joined + bytes.size, span[1].bytes.data, size);
			bytes.size += size;
		}
	}
	*packet = ipt_parse(&reader->parser, bytes);
	if (packet->size > bytes.size || (packet->type == PACKET_BAD && bytes.size < sizeof joined))
		return false;
	reader->follower.execution->position = reader->span->position + reader->at;
	reader->at += packet->size;
	return true;
}

/* Stops before a PSB, or at the end of the bytes that belong together. Returns what it skipped. */
static uint64_t seek_psb(struct ipt_reader *reader)
{
	uint64_t start = offset_of(reader);
	for (;; next_span(reader)) {
		if (reader->at < reader->span->bytes.size)
			reader->at += ipt_find_psb(rest_of_span(reader));
		if (reader->at < reader->span->bytes.size || !is_continued(reader->span))
			break;
	}
	reader->follower.state = FOLLOW_LOST;
	reader->parser.item_size = 0;
	reader->is_in_psb = false;
	bool is_found = reader->at < reader->span->bytes.size;
	reader->is_done = offset_of(reader) + is_found > reader->end;
	return offset_of(reader) - start;
}

static void recover(struct ipt_reader *reader)
{
	struct follower *follower = &reader->follower;
	follower->gap.skipped = seek_psb(reader);
	execution_gap(follower->execution, follower->gap);
}

/* A snapshot begins anywhere. Other data begins with a PSB, unless that is damaged. */
static void synchronize(struct ipt_reader *reader)
{
	struct follower *follower = &reader->follower;
	follower->execution->position = reader->span->position + reader->at;
	uint64_t skipped = seek_psb(reader);
	if (skipped < PSB_SIZE || follower->ipt->overlaps)
		return;
	follow_gap(follower, GAP_DAMAGE, CODE_BAD_PACKET);
	follower->gap.skipped = skipped;
	follower->state = FOLLOW_LOST;
	execution_gap(follower->execution, follower->gap);
}

static void cross_break(struct ipt_reader *reader)
{
	struct follower *follower = &reader->follower;
	while (is_continued(reader->span)) {
		reader->at = reader->span->bytes.size;
		next_span(reader);
	}
	if (reader->span->loss) {
		follower->state = FOLLOW_LOST;
		follow_gap(follower, GAP_LOST_DATA, CODE_LOST_DATA);
	}
	reader->is_done = reader->span->is_last;
	if (reader->is_done)
		return;
	reader->at = reader->span->bytes.size;
	next_span(reader);
	execution_forget(follower->execution);
	synchronize(reader);
}

static uint64_t address_of(struct ipt_reader *reader, struct packet packet)
{
	static const uint64_t kept_bits[8] = {
	    [1] = UINT64_MAX << 16, [2] = UINT64_MAX << 32, [4] = UINT64_MAX << 48};
	enum {
		SIGN_EXTENDED = 3
	};
	if (!packet.count)
		return 0;
	if (packet.count == SIGN_EXTENDED)
		packet.payload = sign_extend(packet.payload, 48);
	reader->last_address = (reader->last_address & kept_bits[packet.count & 7]) | packet.payload;
	return reader->last_address;
}

static void emit_value(struct ipt_reader *reader, enum synth_kind kind, uint64_t payload,
                       uint64_t address, bool is_exact)
{
	struct follower *follower = &reader->follower;
	const struct ipt *ipt = follower->ipt;
	if (ipt->synth_events[kind] == NO_ID)
		return;
	follow_locate(follower);
	struct synth_value value = {payload, follower->clock.ratio * ipt->khz_per_ratio,
	                            ipt->nominal_ratio, is_exact};
	struct sample sample = execution_sample(follower->execution, ipt->synth_events[kind], address);
	sample.raw = (struct bytes){(const uint8_t *)&value, sizeof value};
	execution_emit(follower->execution, &sample);
}

static void emit_transaction(struct follower *follower, uint64_t mode, uint64_t address)
{
	if (follower->ipt->transaction_event == NO_ID)
		return;
	follow_locate(follower);
	struct sample sample =
	    execution_sample(follower->execution, follower->ipt->transaction_event, address);
	sample.branch_kind = mode & TSX_ABORT    ? KIND_BRANCH | KIND_TX_ABORT
	                     : mode & TSX_INSIDE ? KIND_IN_TX
	                                         : 0;
	execution_emit(follower->execution, &sample);
}

static void emit_event(struct ipt_reader *reader, struct packet packet, uint64_t address)
{
	if (packet.type == PACKET_MODE_TSX)
		emit_transaction(&reader->follower, packet.payload, address);
	else if (packet.type == PACKET_PTWRITE)
		emit_value(reader, SYNTH_PTWRITE, packet.payload, address, packet.has_fup);
	else if (packet.type == PACKET_EXSTOP)
		emit_value(reader, SYNTH_EXSTOP, 0, address, packet.has_fup);
	else if (packet.type == PACKET_MWAIT)
		emit_value(reader, SYNTH_MWAIT, packet.payload, address, false);
	else if (packet.type == PACKET_PWRE)
		emit_value(reader, SYNTH_PWRE, packet.payload, address, false);
	else if (packet.type == PACKET_PWRX)
		emit_value(reader, SYNTH_PWRX, packet.payload, address, false);
}

static void show_ratio(struct ipt_reader *reader)
{
	uint8_t ratio = reader->follower.clock.ratio;
	if (ratio != reader->shown_ratio)
		emit_value(reader, SYNTH_CBR, ratio, follow_address(&reader->follower), false);
	reader->shown_ratio = ratio;
}

static void wait_for_fup(struct ipt_reader *reader, struct packet packet)
{
	if (!reader->is_in_psb && reader->waiting_count < WAITING_LIMIT)
		reader->waiting[reader->waiting_count++] = packet;
}

static void take_fup(struct ipt_reader *reader, uint64_t address)
{
	struct follower *follower = &reader->follower;
	if (reader->is_in_psb) {
		reader->psb_address = address;
		return;
	}
	bool is_interrupt = !reader->waiting_count || reader->is_aborting;
	if (follower->state == FOLLOW_OVERFLOWED) {
		follow_start(follower, address, START_KIND);
	} else if (follower->state == FOLLOW_RUNNING && address) {
		follow_to(follower, address);
		if (follower->state == FOLLOW_RUNNING && is_interrupt)
			follower->state = FOLLOW_INTERRUPTED;
	}
	for (unsigned i = 0; i < reader->waiting_count; i++)
		emit_event(reader, reader->waiting[i], address);
	reader->waiting_count = 0;
}

static void begin_psb(struct ipt_reader *reader)
{
	reader->is_in_psb = true;
	reader->psb_offset = offset_of(reader) - PSB_SIZE;
	reader->psb_address = reader->last_address = 0;
	reader->waiting_count = 0;
	reader->is_aborting = false;
}

/* What runs up to a PSB belongs to the piece before it, which reads that far past its end. */
static void end_psb(struct ipt_reader *reader)
{
	struct follower *follower = &reader->follower;
	uint64_t address = reader->psb_address;
	reader->is_in_psb = false;
	if (follower->state == FOLLOW_RUNNING && address)
		follow_to(follower, address);
	else if (follow_has_block(follower))
		follow_gap(follower, GAP_DAMAGE, CODE_MISMATCH);
	if (follower->state == FOLLOW_BROKEN) {
		execution_gap(follower->execution, follower->gap);
		follower->state = FOLLOW_LOST;
	}
	reader->is_done = reader->psb_offset >= reader->end;
	if (reader->is_done)
		return;
	follower->return_count = 0;
	follow_locate(follower);
	emit_value(reader, SYNTH_PSB, reader->psb_offset, address, true);
	if (reader->follows_cut)
		reader->shown_ratio = follower->clock.ratio;
	if (!address)
		follower->state = FOLLOW_OFF;
	else if (follower->state != FOLLOW_RUNNING)
		follow_start(follower, address, reader->follows_cut ? 0 : START_KIND);
	show_ratio(reader);
	reader->follows_cut = false;
	if (!follower->is_in_gap)
		follower->gap = (struct trace_gap){0};
}

/* Without CYC packets, cycles are estimated from the time and the frequency. */
static void take_time(struct ipt_reader *reader, struct packet packet)
{
	struct follower *follower = &reader->follower;
	const struct ipt *ipt = follower->ipt;
	struct ipt_clock *clock = &follower->clock;
	uint64_t before = clock->ticks;
	ipt_clock_update(clock, ipt, packet, reader->span->reference);
	follower->is_behind_clock |= clock->ticks != before;
	if (packet.type == PACKET_CBR && !reader->is_in_psb)
		show_ratio(reader);
	if (follower->state != FOLLOW_RUNNING)
		return;
	if (packet.type == PACKET_CYC)
		follower->execution->cycles += packet.payload;
	else if (!ipt->counts_cycles && ipt->nominal_ratio && before && clock->ticks > before)
		follower->execution->cycles += (clock->ticks - before) * clock->ratio / ipt->nominal_ratio;
}

static void take_branch(struct ipt_reader *reader, struct packet packet)
{
	struct follower *follower = &reader->follower;
	if (reader->is_in_psb)
		follow_gap(follower, GAP_DAMAGE, CODE_BAD_PACKET);
	else if (packet.type == PACKET_TNT)
		follow_outcomes(follower, packet.payload, packet.count);
	else if (packet.type == PACKET_TIP)
		follow_jump(follower, address_of(reader, packet), reader->is_aborting);
	else if (packet.type == PACKET_TIP_PGD)
		follow_stop(follower, address_of(reader, packet));
	else
		follow_start(follower, address_of(reader, packet), START_KIND);
	reader->waiting_count = 0;
	reader->is_aborting = false;
}

static void take_overflow(struct ipt_reader *reader)
{
	/* An overflow may end a PSB's packets, and then the next piece tells of it. */
	reader->is_done = reader->is_in_psb && reader->psb_offset >= reader->end;
	reader->is_in_psb = reader->is_aborting = reader->follows_cut = false;
	reader->last_address = reader->waiting_count = 0;
	if (!reader->is_done)
		follow_gap(&reader->follower, GAP_OVERFLOW, CODE_OVERFLOW);
}

static void take_packet(struct ipt_reader *reader, struct packet packet)
{
	struct follower *follower = &reader->follower;
	switch (packet.type) {
	case PACKET_BAD:
		return follow_gap(follower, GAP_DAMAGE, CODE_BAD_PACKET);
	case PACKET_TNT ... PACKET_TIP_PGD:
		return take_branch(reader, packet);
	case PACKET_FUP:
		return take_fup(reader, address_of(reader, packet));
	case PACKET_PSB:
		return begin_psb(reader);
	case PACKET_PSBEND:
		return reader->is_in_psb ? end_psb(reader) : (void)0;
	case PACKET_OVF:
		return take_overflow(reader);
	case PACKET_STOP:
		follower->state = FOLLOW_OFF;
		return;
	case PACKET_MODE_EXEC:
		follower->set = packet.payload & EXEC_64_BITS   ? SET_64_BITS
		                : packet.payload & EXEC_32_BITS ? SET_32_BITS
		                                                : SET_16_BITS;
		return wait_for_fup(reader, packet);
	case PACKET_MODE_TSX:
		reader->is_aborting = !reader->is_in_psb && packet.payload & TSX_ABORT;
		return wait_for_fup(reader, packet);
	case PACKET_TSC ... PACKET_CBR:
		return take_time(reader, packet);
	default:
		if (packet.has_fup || packet.type == PACKET_MWAIT ||
		    (packet.type == PACKET_PWRE && reader->waiting_count))
			wait_for_fup(reader, packet);
		else
			emit_event(reader, packet, follow_address(follower));
	}
}

static void advance(struct ipt_reader *reader)
{
	struct follower *follower = &reader->follower;
	struct packet packet;
	uint8_t byte = reader->at < reader->span->bytes.size ? reader->span->bytes.data[reader->at] : 1;
	if (UNLIKELY(offset_of(reader) > reader->end && !reader->is_in_psb)) {
		follow_gap(follower, GAP_DAMAGE, CODE_BAD_PACKET);
	} else if (is_short_tnt(&reader->parser, byte) && !reader->is_in_psb) {
		reader->at++;
		follow_outcomes(follower, byte >> 1, 30 - __builtin_clz(byte));
	} else if (!byte) {
		reader->at++;
	} else if (read_packet(reader, &packet)) {
		take_packet(reader, packet);
	} else {
		cross_break(reader);
	}
	if (UNLIKELY(follower->state == FOLLOW_BROKEN))
		recover(reader);
}

struct error *ipt_begin(struct trace_reader *owner, const struct trace_piece *piece)
{
	const struct trace *trace = owner->trace;
	const struct ipt *ipt = trace->state;
	const struct aux_queue *queue = &trace->aux.queues.items[piece->queue];
	const struct ipt_span *span = piece->detail;
	if (!owner->state) {
		struct ipt_reader *made = owner->state = NEW(struct ipt_reader);
		made->follower.execution = execution_new(owner, &ipt->rules);
	}
	struct ipt_reader *reader = owner->state;
	struct execution *execution = reader->follower.execution;
	ipt_parser_free(&reader->parser);
	*reader = (struct ipt_reader){.follower = {.trace = trace,
	                                           .ipt = ipt,
	                                           .queue = queue,
	                                           .execution = execution,
	                                           .thread = {.pid = -1, .tid = queue->tid}},
	                              .span = span,
	                              .at = piece->start,
	                              .released = piece->start,
	                              .end = span->offset + piece->start + piece->size,
	                              .follows_cut = span->offset + piece->start};
	TRY(ipt_parser_init(&reader->parser, ipt->library));
	execution_begin(execution, piece);
	synchronize(reader);
	return NULL;
}

bool ipt_step(struct trace_reader *owner)
{
	struct ipt_reader *reader = owner->state;
	unsigned limit = owner->pass->needs & TRACE_NEEDS_EACH ? STEP_PACKETS : COUNTING_STEP_PACKETS;
	for (unsigned i = 0; i < limit && !reader->is_done; i++)
		advance(reader);
	if (reader->is_done || reader->at - reader->released >= RELEASE_SIZE)
		release(reader);
	if (reader->is_done)
		execution_end(reader->follower.execution);
	return !reader->is_done;
}

void ipt_finish(struct trace_reader *owner)
{
	struct ipt_reader *reader = owner->state;
	execution_finish(reader->follower.execution);
	ipt_parser_free(&reader->parser);
	free(reader);
}
