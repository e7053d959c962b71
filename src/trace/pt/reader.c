/*
 * Reads the packets of a piece. Timing packets go to the clock, those of control flow to the
 * follower, and the rest become samples.
 */
#include "trace/pt/pt.h"

struct ipt_clock {
	uint64_t ticks; /* of the TSC */
	uint64_t last_tsc;
	/* MTC packets count a slower crystal clock, from a point that a TMA packet gives. */
	bool has_crystal;
	uint32_t last_mtc, known_mtc_bits;
	uint64_t crystal_start, crystal_ticks;
	/* CYC packets count the core's cycles from the last of the others. */
	uint64_t cycles_start, cycles;
	uint8_t ratio;
};

/*
 * Follows a program through its code as the packets direct. Instructions count as run only once a
 * packet shows that execution got past them.
 */

enum {
	RETURN_STACK_SIZE = 64, /* as the hardware's */
	TSC_BITS = 56,
	CRYSTAL_BITS = 16,
	/* An estimate may run this far ahead of the next TSC packet, and time then stands still. */
	SLIP_LIMIT = 1 << 16,
	/* After so many blocks with no packet, it is worth asking whether they ever end. */
	SUSPICIOUS_RUN = 32,
	FAR_KINDS = KIND_SYSCALL | KIND_INTERRUPT | KIND_VM_ENTRY,
	INTERRUPT_KIND = KIND_BRANCH | KIND_CALL | KIND_ASYNC | KIND_INTERRUPT,
	START_KIND = KIND_BRANCH | KIND_TRACE_BEGIN,
	STEP_PACKETS = 16,
	COUNTING_STEP_PACKETS = 4096,
	RELEASE_SIZE = 256 << 10,
	WAITING_LIMIT = 4,
};

enum follow_state {
	FOLLOW_OFF,         /* tracing is disabled */
	FOLLOW_RUNNING,     /* `block` is next */
	FOLLOW_INTERRUPTED, /* before `block`; the next packet says where to */
	FOLLOW_LOST,        /* in missing code, until a packet gives an address */
	FOLLOW_OVERFLOWED,  /* the same, and the next FUP is only that address */
	FOLLOW_BROKEN,      /* until the next PSB, as the packets themselves are in doubt */
};

/* perf's numbers for the causes of gaps. */
enum gap_code {
	CODE_BAD_PACKET = 3,
	CODE_NO_INSTRUCTION = 5,
	CODE_MISMATCH,
	CODE_OVERFLOW,
	CODE_LOST_DATA,
	CODE_ENDLESS_LOOP = 10,
};

struct follower {
	const struct trace *trace;
	const struct ipt *ipt;
	const struct aux_queue *queue;
	struct execution *execution;
	enum follow_state state;
	struct basic_block *block;
	uint8_t set; /* of the next address that a packet gives */

	/* Outcomes of branches that wait behind an indirect one, the oldest in the highest bit. */
	uint64_t outcomes;
	unsigned outcome_count;
	uint64_t returns[RETURN_STACK_SIZE];
	unsigned return_top, return_count;

	struct ipt_clock clock;
	bool is_behind_clock; /* the execution has not been told of the clock's time */
	struct running_thread thread;

	/* The last gap since the last PSB. With FOLLOW_BROKEN it is yet to be reported. */
	struct trace_gap gap;
	bool is_in_gap; /* nothing has run since */
};

static inline bool follow_has_block(const struct follower *follower)
{
	return follower->state == FOLLOW_RUNNING || follower->state == FOLLOW_INTERRUPTED;
}

/* Returns 0 if the address is not known. */
static inline uint64_t follow_address(const struct follower *follower)
{
	return follow_has_block(follower) ? follower->block->start : 0;
}

static uint64_t crystal_to_tsc(const struct ipt *ipt, uint64_t ticks)
{
	uint64_t numerator = ipt->info[INFO_CRYSTAL_NUMERATOR];
	uint64_t denominator = ipt->info[INFO_CRYSTAL_DENOMINATOR];
	return ticks / denominator * numerator + ticks % denominator * numerator / denominator;
}

static void reach(struct ipt_clock *clock, uint64_t ticks)
{
	clock->ticks = MAX(clock->ticks, ticks);
	clock->cycles_start = ticks;
	clock->cycles = 0;
}

static void take_tsc(struct ipt_clock *clock, uint64_t low_bits, uint64_t reference)
{
	clock->last_tsc =
	    reference ? reference + sign_extend(low_bits - reference, TSC_BITS) : low_bits;
	clock->has_crystal = false;
	if (clock->ticks - clock->last_tsc > SLIP_LIMIT)
		clock->ticks = 0;
	reach(clock, clock->last_tsc);
}

static void take_tma(struct ipt_clock *clock, const struct ipt *ipt, uint64_t payload)
{
	clock->has_crystal = ipt->info[INFO_CRYSTAL_NUMERATOR] && ipt->info[INFO_CRYSTAL_DENOMINATOR];
	if (!clock->has_crystal)
		return;
	uint32_t crystal = bit_field(payload, 0, CRYSTAL_BITS);
	clock->last_mtc = crystal >> ipt->mtc_shift;
	clock->known_mtc_bits = MIN(CRYSTAL_BITS - ipt->mtc_shift, 8);
	clock->crystal_start = clock->last_tsc - bit_field(payload, 24, 9) -
	                       crystal_to_tsc(ipt, crystal & (BIT(ipt->mtc_shift) - 1));
	clock->crystal_ticks = 0;
}

static void take_mtc(struct ipt_clock *clock, const struct ipt *ipt, uint32_t mtc)
{
	uint64_t periods = bit_field(mtc - clock->last_mtc - 1, 0, clock->known_mtc_bits) + 1;
	clock->last_mtc = mtc;
	clock->known_mtc_bits = 8;
	clock->crystal_ticks += periods << ipt->mtc_shift;
	reach(clock, clock->crystal_start + crystal_to_tsc(ipt, clock->crystal_ticks));
}

/* Takes TSC, TMA, MTC, CYC and CBR. `reference` is a whole TSC value of about that time, or 0. */
static void ipt_clock_update(struct ipt_clock *clock, const struct ipt *ipt, struct packet packet,
                             uint64_t reference)
{
	if (packet.type == PACKET_TSC) {
		take_tsc(clock, packet.payload, reference);
	} else if (packet.type == PACKET_TMA) {
		take_tma(clock, ipt, packet.payload);
	} else if (packet.type == PACKET_MTC && clock->has_crystal) {
		take_mtc(clock, ipt, packet.payload);
	} else if (packet.type == PACKET_CBR && clock->ratio != (uint8_t)packet.payload) {
		clock->ratio = packet.payload;
		reach(clock, clock->ticks);
	} else if (packet.type == PACKET_CYC && clock->ratio && clock->ticks) {
		clock->cycles += packet.payload;
		uint64_t estimate = clock->cycles_start + clock->cycles * ipt->nominal_ratio / clock->ratio;
		clock->ticks = MAX(clock->ticks, estimate);
	}
}

static bool is_prefix(uint8_t byte)
{
	static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
	                                 0x66, 0x67, 0xf0, 0xf2, 0xf3};
	return (byte & 0xf0) == 0x40 || memchr(legacy, byte, sizeof legacy);
}

bool ipt_ends_block(const struct decoded *decoded, const uint8_t *bytes, unsigned set,
                    uint32_t *kind)
{
	static const struct {
		const char *opcode;
		bool needs_repeat_prefix;
		uint32_t kind;
	} special[] = {
	    {"\xcc", false, KIND_BRANCH | KIND_CALL | KIND_INTERRUPT},          /* int3 */
	    {"\xcd", false, KIND_BRANCH | KIND_CALL | KIND_INTERRUPT},          /* int */
	    {"\xf1", false, KIND_BRANCH | KIND_CALL | KIND_INTERRUPT},          /* int1 */
	    {"\xcf", false, KIND_BRANCH | KIND_RETURN | KIND_INTERRUPT},        /* iret */
	    {"\x0f\x07", false, KIND_BRANCH | KIND_RETURN | KIND_SYSCALL},      /* sysret */
	    {"\x0f\x35", false, KIND_BRANCH | KIND_RETURN | KIND_SYSCALL},      /* sysexit */
	    {"\x0f\x01\xc2", false, KIND_BRANCH | KIND_CALL | KIND_VM_ENTRY},   /* vmlaunch */
	    {"\x0f\x01\xc3", false, KIND_BRANCH | KIND_CALL | KIND_VM_ENTRY},   /* vmresume */
	    {"\x0f\x01\xca", true, KIND_BRANCH | KIND_RETURN | KIND_INTERRUPT}, /* erets, eretu */
	    {"\x0f\x01\xec", true, KIND_BRANCH | KIND_RETURN | KIND_INTERRUPT}, /* uiret */
	    {"\xc7\xf8", false, 0},                                             /* xbegin */
	};
	(void)set;
	size_t start = 0;
	bool repeats = false;
	for (; start + 1 < decoded->size && is_prefix(bytes[start]); start++)
		repeats |= bytes[start] >= 0xf2;
	for (size_t i = 0; i < ARRAY_COUNT(special); i++) {
		size_t size = strlen(special[i].opcode);
		if (start + size <= decoded->size && !memcmp(bytes + start, special[i].opcode, size) &&
		    (repeats || !special[i].needs_repeat_prefix))
			*kind = special[i].kind;
	}
	return *kind;
}

/* Times are coarse, so a trace may seem to start just before its thread was switched in. */
static void find_thread(struct follower *follower, uint64_t time)
{
	const struct aux_data *aux = &follower->trace->aux;
	struct running_thread *thread = &follower->thread;
	if (time >= thread->from && time < thread->until)
		return;
	struct running_thread found = aux_running_thread(aux, follower->queue->cpu, time);
	if (found.tid == -1 && follower->state == FOLLOW_RUNNING)
		return;
	if (found.tid == -1)
		found = aux_running_thread(aux, follower->queue->cpu, found.until);
	if (found.tid != -1)
		*thread = found;
}

/* Tells the execution the time and the thread. */
static void follow_locate(struct follower *follower)
{
	const struct ipt *ipt = follower->ipt;
	uint64_t address = follow_address(follower), time = 0;
	bool has_block = follow_has_block(follower);
	unsigned set = has_block ? follower->block->set : 0;
	if (ipt->has_times && follower->clock.ticks)
		time = aux_clock_time(&follower->trace->aux.clock, follower->clock.ticks);
	/* Threads change only in the kernel. */
	if (follower->queue->cpu >= 0 && (!has_block || follower->block->mode == MODE_KERNEL))
		find_thread(follower, time);
	follower->execution->turn = follower->thread.from + 1;
	follower->is_behind_clock = false;
	if (!execution_locate(follower->execution, follower->thread.pid, follower->thread.tid,
	                      follower->queue->cpu, time, ipt->has_times ? 0 : TRACE_END_TIME))
		return;
	follower->block = has_block ? execution_block_at(follower->execution, address, set) : NULL;
}

static void enter_gap(struct follower *follower, struct trace_gap gap)
{
	bool is_in_doubt = gap.cause == GAP_DAMAGE || gap.cause == GAP_MISMATCH;
	follow_locate(follower);
	follower->gap = gap;
	follower->is_in_gap = true;
	follower->outcome_count = follower->return_count = 0;
	follower->state = is_in_doubt                 ? FOLLOW_BROKEN
	                  : gap.cause == GAP_OVERFLOW ? FOLLOW_OVERFLOWED
	                                              : FOLLOW_LOST;
	if (!is_in_doubt)
		execution_gap(follower->execution, gap);
}

/* Enters one of the states that follow a gap. */
static void follow_gap(struct follower *follower, enum gap_cause cause, enum gap_code code)
{
	static const char *const texts[] = {
	    [CODE_BAD_PACKET] = "Bad packet",
	    [CODE_NO_INSTRUCTION] = "Failed to get instruction",
	    [CODE_MISMATCH] = "Trace doesn't match instruction",
	    [CODE_OVERFLOW] = "Overflow packet",
	    [CODE_LOST_DATA] = "Lost trace data",
	    [CODE_ENDLESS_LOOP] = "Never-ending loop",
	};
	struct trace_gap gap = {.cause = cause,
	                        .ip = follow_address(follower),
	                        .code = code,
	                        .text = texts[code],
	                        .is_shown_once = cause == GAP_NO_CODE};
	if (follow_has_block(follower) && (cause == GAP_NO_CODE || cause == GAP_MISMATCH))
		gap.mapping = follower->block->mapping;
	enter_gap(follower, gap);
}

static void fail_at(struct follower *follower, struct basic_block *block)
{
	follower->block = block;
	follow_gap(follower, block->count ? GAP_MISMATCH : block->cause,
	           block->count ? CODE_MISMATCH : CODE_NO_INSTRUCTION);
}

/* Goes on at an address with no branch to it; `kind` is 0 if that is not to be shown. */
static void follow_start(struct follower *follower, uint64_t address, uint32_t kind)
{
	follower->state = FOLLOW_LOST;
	follower->outcome_count = 0;
	follow_locate(follower);
	if (!address || !follower->ipt->has_branches)
		return;
	if (follower->set == SET_16_BITS)
		return follow_gap(follower, GAP_MISMATCH, CODE_NO_INSTRUCTION);
	struct basic_block *block = execution_block_at(follower->execution, address, follower->set);
	if (follower->is_in_gap && !block->count && block->cause == follower->gap.cause &&
	    block->mapping == follower->gap.mapping)
		return;
	follower->block = block;
	follower->state = FOLLOW_RUNNING;
	follower->is_in_gap = false;
	if (kind)
		execution_transfer(follower->execution, 0, address, kind, 0);
}

static inline bool is_near(const struct basic_block *block, uint32_t kind)
{
	return (block->kind & (kind | FAR_KINDS)) == kind;
}

static inline void push_return(struct follower *follower, const struct basic_block *block)
{
	follower->returns[++follower->return_top % RETURN_STACK_SIZE] = block->end;
	follower->return_count += follower->return_count < RETURN_STACK_SIZE;
}

static inline uint64_t pop_return(struct follower *follower)
{
	if (!follower->return_count)
		return 0;
	follower->return_count--;
	return follower->returns[follower->return_top-- % RETURN_STACK_SIZE];
}

/* Tells whether the code alone says what comes after the block. */
static inline bool needs_no_packet(const struct basic_block *block)
{
	return !block->conditional && (block->is_direct || (block->is_open && block->count));
}

static inline struct basic_block *run_plain_block(struct follower *follower,
                                                  struct basic_block *block)
{
	execution_run(follower->execution, block);
	if (block->is_open)
		return execution_pass(follower->execution, block);
	if (block->kind & KIND_CALL && block->target != block->end)
		push_return(follower, block);
	return execution_take(follower->execution, block);
}

static bool holds(const struct basic_block *block, uint64_t address)
{
	return address >= block->start && address <= block->last;
}

/* Looks ahead to the first block that holds the address or needs a packet; NULL if none does. */
static struct basic_block *look_ahead(struct follower *follower, struct basic_block *block,
                                      uint64_t address)
{
	const struct basic_block *mark = block;
	for (uint64_t steps = 1; !holds(block, address) && needs_no_packet(block); steps++) {
		block = execution_block_at(follower->execution, block->is_open ? block->end : block->target,
		                           block->set);
		if (block == mark)
			return NULL;
		if (!(steps & (steps - 1)))
			mark = block;
	}
	return block;
}

/* Runs up to the block that the next packet speaks of. NULL after a gap. */
static inline struct basic_block *reach_branch(struct follower *follower, struct basic_block *block)
{
	for (unsigned steps = 0; needs_no_packet(block); steps++) {
		if (UNLIKELY(steps == SUSPICIOUS_RUN) && !look_ahead(follower, block, 0)) {
			follower->block = block;
			follow_gap(follower, GAP_MISMATCH, CODE_ENDLESS_LOOP);
			return NULL;
		}
		block = run_plain_block(follower, block);
	}
	if (LIKELY(block->count))
		return block;
	fail_at(follower, block);
	return NULL;
}

/* The time of a timing packet is that of the branch after it, and not of what leads there. */
static inline struct basic_block *reach_timed_branch(struct follower *follower)
{
	struct basic_block *block = follower->block;
	if (!block->conditional)
		block = reach_branch(follower, block);
	if (LIKELY(!follower->is_behind_clock) || !block)
		return block;
	follower->block = block;
	follow_locate(follower);
	return reach_branch(follower, follower->block);
}

/* A return to a call that a gap hid is one more gap with the same cause. */
static void lose_return(struct follower *follower, struct basic_block *block, bool is_taken)
{
	struct trace_gap gap = follower->gap;
	if (!is_taken || (gap.cause != GAP_NO_CODE && gap.cause != GAP_NO_MAPPING))
		return fail_at(follower, block);
	follower->block = block;
	gap.ip = block->start;
	enter_gap(follower, gap);
}

static void use_outcomes(struct follower *follower)
{
	struct execution *execution = follower->execution;
	uint64_t outcomes = follower->outcomes;
	unsigned count = follower->outcome_count;
	struct basic_block *block = reach_timed_branch(follower);
	while (block) {
		bool is_taken = outcomes >> (count - 1) & 1;
		if (LIKELY(block->conditional)) {
			execution_run(execution, block);
			block = execution_choose(execution, block, is_taken);
		} else if (is_near(block, KIND_RETURN) && follower->ipt->compresses_returns) {
			uint64_t address = pop_return(follower);
			if (!address || !is_taken)
				return lose_return(follower, block, is_taken);
			execution_run(execution, block);
			block = execution_jump(execution, block, address, block->set);
		} else {
			break;
		}
		if (!--count)
			break;
		if (!block->conditional)
			block = reach_branch(follower, block);
	}
	if (block) {
		follower->block = block;
		follower->outcome_count = count;
	}
}

/* What TNT, TIP and TIP.PGD say. An address is 0 if the packet has none. */
static void follow_outcomes(struct follower *follower, uint64_t outcomes, unsigned count)
{
	if (UNLIKELY(follower->state != FOLLOW_RUNNING || !count)) {
		if (count && follower->state != FOLLOW_LOST)
			follow_gap(follower, GAP_DAMAGE, CODE_MISMATCH);
		return;
	}
	if (UNLIKELY(follower->outcome_count))
		return fail_at(follower, follower->block);
	follower->outcomes = outcomes;
	follower->outcome_count = count;
	use_outcomes(follower);
}

static void run_indirect_block(struct follower *follower, struct basic_block *block)
{
	execution_run(follower->execution, block);
	if (is_near(block, KIND_CALL))
		push_return(follower, block);
	else if (is_near(block, KIND_RETURN))
		pop_return(follower);
}

static void interrupt(struct follower *follower, uint64_t to, uint32_t kind)
{
	follow_locate(follower);
	uint64_t from = follower->block->start;
	execution_transfer(follower->execution, from, to, kind, from);
}

static void follow_jump(struct follower *follower, uint64_t address, bool is_abort)
{
	if (UNLIKELY(follower->state == FOLLOW_INTERRUPTED)) {
		interrupt(follower, address, is_abort ? KIND_BRANCH | KIND_TX_ABORT : INTERRUPT_KIND);
		return follow_start(follower, address, 0);
	}
	struct basic_block *block =
	    follower->state == FOLLOW_RUNNING ? reach_timed_branch(follower) : NULL;
	if (UNLIKELY(!block)) {
		if (follower->state != FOLLOW_BROKEN)
			follow_start(follower, address, START_KIND);
		return;
	}
	if (UNLIKELY(block->conditional || !address || follower->set == SET_16_BITS))
		return fail_at(follower, block);
	run_indirect_block(follower, block);
	follower->block = execution_jump(follower->execution, block, address, follower->set);
	if (follower->outcome_count)
		use_outcomes(follower);
}

/* With an address filter, a direct branch out of the range ends the trace too. */
static void leave(struct follower *follower, uint64_t address)
{
	const struct basic_block *exit =
	    address ? look_ahead(follower, follower->block, address) : NULL;
	struct basic_block *block = follower->block;
	if (exit && exit != block && exit->start == address) {
		while (needs_no_packet(block) && (block->is_open ? block->end : block->target) != address)
			block = run_plain_block(follower, block);
	} else if (!(block = reach_timed_branch(follower))) {
		return;
	}
	bool falls_out = (block->conditional || block->is_open) && address == block->end;
	if (follower->outcome_count || !block->count ||
	    (block->is_direct && address != block->target && !falls_out))
		return fail_at(follower, block);
	run_indirect_block(follower, block);
	if (falls_out)
		execution_transfer(follower->execution, block->last, address, KIND_BRANCH | KIND_TRACE_END,
		                   0);
	else
		execution_leave(follower->execution, block, address, KIND_TRACE_END);
}

static void follow_stop(struct follower *follower, uint64_t address)
{
	if (follower->state == FOLLOW_INTERRUPTED)
		interrupt(follower, address,
		          (address ? INTERRUPT_KIND : KIND_BRANCH | KIND_ASYNC) | KIND_TRACE_END);
	else if (follower->state == FOLLOW_RUNNING)
		leave(follower, address);
	if (follower->state != FOLLOW_BROKEN)
		follower->state = FOLLOW_OFF;
}

/* Runs up to the address of a FUP, but not the instruction there. */
static void follow_to(struct follower *follower, uint64_t address)
{
	struct execution *execution = follower->execution;
	struct basic_block *block = follower->block, *last = look_ahead(follower, block, address);
	if (!last)
		return follow_gap(follower, GAP_MISMATCH, CODE_ENDLESS_LOOP);
	struct basic_block *part = execution_block_before(execution, last, address);
	bool arrives = part || last->start == address;
	if (follower->outcome_count || (!arrives && last->count))
		return fail_at(follower, block);
	while (block != last)
		block = run_plain_block(follower, block);
	if (!arrives)
		return fail_at(follower, block);
	follower->block = part ? run_plain_block(follower, part) : block;
}

struct ipt_reader {
	struct follower follower;
	struct ipt_parser parser;
	const struct ipt_segment *segment;
	size_t at, released; /* in the segment */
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
	return reader->segment->offset + reader->at;
}

static struct bytes rest_of_segment(const struct ipt_reader *reader)
{
	return (struct bytes){reader->segment->bytes.data + reader->at,
	                      reader->segment->bytes.size - reader->at};
}

static void release(struct ipt_reader *reader)
{
	size_t end = MIN(reader->at, reader->segment->bytes.size);
	recording_release_around(reader->follower.trace->recording,
	                         reader->segment->position + reader->released, end - reader->released);
	reader->released = end;
}

static void next_segment(struct ipt_reader *reader)
{
	release(reader);
	reader->at -= reader->segment->bytes.size;
	reader->released = 0;
	reader->segment++;
}

static bool is_continued(const struct ipt_segment *segment)
{
	return !segment->is_last && segment[1].continues;
}

/* Returns false at the end of the bytes that belong together. */
static bool read_packet(struct ipt_reader *reader, struct packet *packet)
{
	while (reader->at >= reader->segment->bytes.size && is_continued(reader->segment))
		next_segment(reader);
	struct bytes bytes = rest_of_segment(reader);
	uint8_t joined[PACKET_SIZE_LIMIT];
	if (UNLIKELY(bytes.size < sizeof joined)) {
		memcpy(joined, bytes.data, bytes.size);
		bytes.data = joined;
		for (const struct ipt_segment *segment = reader->segment;
		     bytes.size < sizeof joined && is_continued(segment); segment++) {
			size_t size = MIN(segment[1].bytes.size, sizeof joined - bytes.size);
			memcpy(joined + bytes.size, segment[1].bytes.data, size);
			bytes.size += size;
		}
	}
	*packet = ipt_parse(&reader->parser, bytes);
	if (packet->size > bytes.size || (packet->type == PACKET_BAD && bytes.size < sizeof joined))
		return false;
	reader->follower.execution->position = reader->segment->position + reader->at;
	reader->at += packet->size;
	return true;
}

/* Stops before a PSB, or at the end of the bytes that belong together. Returns what it skipped. */
static uint64_t seek_psb(struct ipt_reader *reader)
{
	uint64_t start = offset_of(reader);
	for (;; next_segment(reader)) {
		if (reader->at < reader->segment->bytes.size)
			reader->at += ipt_find_psb(rest_of_segment(reader));
		if (reader->at < reader->segment->bytes.size || !is_continued(reader->segment))
			break;
	}
	reader->follower.state = FOLLOW_LOST;
	reader->parser.item_size = 0;
	reader->is_in_psb = false;
	bool is_found = reader->at < reader->segment->bytes.size;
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
	follower->execution->position = reader->segment->position + reader->at;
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
	while (is_continued(reader->segment)) {
		reader->at = reader->segment->bytes.size;
		next_segment(reader);
	}
	if (reader->segment->loss) {
		follower->state = FOLLOW_LOST;
		follow_gap(follower, GAP_LOST_DATA, CODE_LOST_DATA);
	}
	reader->is_done = reader->segment->is_last;
	if (reader->is_done)
		return;
	reader->at = reader->segment->bytes.size;
	next_segment(reader);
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
	ipt_clock_update(clock, ipt, packet, reader->segment->reference);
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
	uint8_t byte =
	    reader->at < reader->segment->bytes.size ? reader->segment->bytes.data[reader->at] : 1;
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
	const struct ipt_segment *segment = piece->detail;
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
	                              .segment = segment,
	                              .at = piece->start,
	                              .released = piece->start,
	                              .end = segment->offset + piece->start + piece->size,
	                              .follows_cut = segment->offset + piece->start};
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
