/*
 * One worker's way through the segments of a piece. A cut lies at any byte. The worker before it
 * reads on, past the next A-sync packet, to the first address that comes with a context; the worker
 * after it finds the same address, and starts there.
 */
#include "trace/etm/etm.h"
#include "trace/etm/packets.h"

enum follow_state {
	FOLLOW_UNKNOWN,     /* until the next address */
	FOLLOW_STARTING,    /* at `address`, where nothing has run yet */
	FOLLOW_RUNNING,     /* at `address` */
	FOLLOW_JUMPING,     /* `block` ended in an indirect branch whose target is still to come */
	FOLLOW_INTERRUPTED, /* at `address`, by an exception whose handler is still to come */
};

enum {
	RETURN_STACK_SIZE = 16,
	WAITING_LIMIT = 4096,
	SYNC_SIZE = 12,
	WINDOW_SIZE = 1024,
	SMALL_WINDOW_SIZE = 32,  /* where every sample of a step is held in memory */
	SEARCH_LIMIT = 64 << 10, /* for a timestamp, or for the address after a cut */
};

struct follower {
	struct execution *execution;
	const struct trace *trace;
	const struct etm_segment *segment;
	enum follow_state state;
	bool is_ready; /* running, with `block` at the address, and the execution knows task and time */
	struct basic_block *block;
	uint64_t address;
	uint8_t set;
	uint64_t last; /* the instruction before `address`; 0 if a branch led there */

	bool has_context, is_64_bit, is_guest;
	bool has_moved; /* the execution has yet to hear of a new thread or time */
	int32_t tid;
	uint64_t time;

	bool awaits_exception_address;
	struct element exception;
	uint32_t exception_kind;

	bool has_return_stack, waits_are_traced;
	struct {
		uint64_t address;
		uint8_t set;
	} returns[RETURN_STACK_SIZE];
	uint32_t return_top, return_count;

	struct trace_gap last_gap;
	uint64_t last_gap_at; /* the count of instructions then; all ones if there was none */
};

static inline uint64_t etm_time(const struct trace *trace, uint64_t timestamp)
{
	return trace->aux.clock.known ? aux_clock_time(&trace->aux.clock, timestamp) : timestamp;
}

struct speculation {
	element_taker *take; /* of what is committed */
	void *context;
	uint32_t limit;  /* how many atoms and exceptions may be uncertain at once */
	uint32_t depth;  /* how many are */
	uint32_t unseen; /* of those, how many came before decoding began */
	VEC(struct element) waiting;
};

static bool is_speculative(const struct element *element)
{
	return element->type == ELEMENT_ATOMS || element->type == ELEMENT_EXCEPTION ||
	       element->type == ELEMENT_SOURCE_ADDRESS;
}

/* Drops what is uncertain, as at the end of the trace. */
static void speculation_discard(struct speculation *speculation)
{
	speculation->waiting.count = speculation->depth = speculation->unseen = 0;
}

static void give_up(struct speculation *speculation)
{
	speculation_discard(speculation);
	speculation->take(speculation->context, &(struct element){.type = ELEMENT_DAMAGE});
}

/* Other elements are as certain as the last atom or exception before them. */
static void commit(struct speculation *speculation, uint32_t count)
{
	uint32_t unseen = MIN(count, speculation->unseen);
	speculation->depth -= count;
	speculation->unseen -= unseen;
	count -= unseen;
	size_t done = 0;
	for (; !speculation->unseen && done < speculation->waiting.count; done++) {
		const struct element *element = &speculation->waiting.items[done];
		if (is_speculative(element) && !count--)
			break;
		speculation->take(speculation->context, element);
		if (!speculation->waiting.count)
			return; /* the element proved to be damage, which discards the rest */
	}
	speculation->waiting.count -= done;
	if (done)
		memmove(speculation->waiting.items, speculation->waiting.items + done,
		        speculation->waiting.count * sizeof *speculation->waiting.items);
}

static void cancel(struct speculation *speculation, uint32_t count)
{
	speculation->depth -= count;
	for (; count && speculation->waiting.count; speculation->waiting.count--)
		count -= is_speculative(vec_last(&speculation->waiting));
	speculation->unseen -= count;
}

/* The newest atom went the other way, so addresses after it are void. */
static void mispredict(struct speculation *speculation)
{
	for (size_t i = speculation->waiting.count; i--;) {
		struct element *element = &speculation->waiting.items[i];
		if (element->type == ELEMENT_ATOMS) {
			element->value ^= 1;
			return;
		}
		if (element->type == ELEMENT_ADDRESS)
			memmove(element, element + 1, (--speculation->waiting.count - i) * sizeof *element);
	}
	if (!speculation->unseen)
		give_up(speculation);
}

static void hold(struct speculation *speculation, const struct element *element)
{
	bool is_atoms = element->type == ELEMENT_ATOMS;
	for (uint32_t i = 0; i < (is_atoms ? element->count : 1); i++) {
		vec_push(&speculation->waiting,
		         is_atoms ? (struct element){.value = element->value >> i & 1, .count = 1}
		                  : *element);
		speculation->depth += is_speculative(element);
	}
	commit(speculation, speculation->depth - MIN(speculation->depth, speculation->limit));
	if (speculation->waiting.count > WAITING_LIMIT)
		give_up(speculation);
}

static void speculation_add(struct speculation *speculation, const struct element *element)
{
	switch (element->type) {
	case ELEMENT_COMMIT:
	case ELEMENT_CANCEL:
		if (element->count > speculation->depth)
			give_up(speculation);
		else
			(element->type == ELEMENT_COMMIT ? commit : cancel)(speculation, element->count);
		break;
	case ELEMENT_MISPREDICT:
		mispredict(speculation);
		break;
	case ELEMENT_DISCARD:
	case ELEMENT_OVERFLOW:
	case ELEMENT_DAMAGE:
	case ELEMENT_CUT_SHORT:
		speculation_discard(speculation);
		speculation->take(speculation->context, element);
		break;
	case ELEMENT_INFO:
		if (!speculation->depth)
			speculation->depth = speculation->unseen = MIN(element->count, speculation->limit);
		hold(speculation, element);
		break;
	default:
		hold(speculation, element);
	}
}

enum {
	EXCEPTION_CALL = 2,
	/* Reset, debug halt, system error, debug events, IRQ and FIQ. */
	ASYNCHRONOUS_EXCEPTIONS = 1 << 0 | 1 << 1 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 14 | 1 << 15,
};

/* A Thumb instruction's first half is in the upper bits. */
static uint32_t instruction_word(const uint8_t *bytes, size_t size, unsigned set)
{
	if (set != SET_T32)
		return load_le32(bytes);
	return (uint32_t)load_le16(bytes) << 16 | (size == 4 ? load_le16(bytes + 2) : 0);
}

/* WFI, WFE and their forms with a timeout. */
static bool is_wait(uint32_t word, unsigned set)
{
	if (set == SET_A64)
		return (word & ~0x20) == 0xd503205f || (word & ~0x3f) == 0xd5031000;
	if (set == SET_A32)
		return (word & 0x0ffffffe) == 0x0320f002;
	return (word & ~1) == 0xf3af8002 || word == 0xbf200000 || word == 0xbf300000;
}

/* ISB, also as a CP15 operation, and TSTART. */
static bool is_barrier(uint32_t word, unsigned set)
{
	if (set == SET_A64)
		return (word & ~0xf00) == 0xd50330df || (word & ~0x1f) == 0xd5233060;
	return (word & 0x0fff0fff) == 0x0e070f95 ||
	       (word & ~0xf) == (set == SET_A32 ? 0xf57ff060 : 0xf3bf8f60);
}

bool etm_ends_block(const struct decoded *decoded, const uint8_t *bytes, unsigned set,
                    uint32_t *kind)
{
	if (decoded->flow == FLOW_RETURN && decoded->is_far)
		*kind |= KIND_INTERRUPT;
	if (decoded->flow != FLOW_NEXT)
		return decoded->flow != FLOW_SYSCALL && decoded->flow != FLOW_TRAP;
	uint32_t word = instruction_word(bytes, decoded->size, set);
	return is_wait(word, set) || is_barrier(word, set);
}

/* Tells whether the block's last instruction uses up an atom. */
static bool has_atom(const struct follower *follower, const struct basic_block *block)
{
	if (block->kind || block->is_open)
		return block->kind;
	uint32_t word = instruction_word(block->code + (block->last - block->start),
	                                 block->end - block->last, block->set);
	return follower->waits_are_traced || !is_wait(word, block->set);
}

static void follower_begin(struct follower *follower, const struct etm_segment *segment,
                           int32_t tid, uint64_t time)
{
	const uint64_t *registers = segment->unit->registers;
	*follower = (struct follower){.execution = follower->execution,
	                              .trace = follower->trace,
	                              .segment = segment,
	                              .has_moved = true,
	                              .tid = tid,
	                              .time = time,
	                              .has_return_stack = registers[TRCCONFIGR] & CONFIG_RETURN_STACK,
	                              .waits_are_traced = bit_field(registers[TRCIDR2], 31, 1),
	                              .last_gap_at = UINT64_MAX};
}

/* No block may be held across this. */
static void locate(struct follower *follower)
{
	if (!follower->has_moved)
		return;
	execution_locate(follower->execution, -1, follower->tid, follower->segment->unit->cpu,
	                 follower->time, follower->time ? 0 : TRACE_END_TIME);
	follower->has_moved = false;
}

/* Takes the position out of the block, before something else than atoms acts on it. */
static void unready(struct follower *follower)
{
	if (follower->is_ready) {
		follower->address = follower->block->start;
		follower->set = follower->block->set;
	}
	follower->is_ready = false;
}

static uint64_t interrupted_at(const struct follower *follower)
{
	return follower->last ? follower->last : follower->address;
}

/* The trace stops, with or without a gap. */
static void follower_pause(struct follower *follower)
{
	struct execution *execution = follower->execution;
	unready(follower);
	if (follower->state == FOLLOW_JUMPING)
		execution_leave(execution, follower->block, 0, KIND_TRACE_END);
	if (follower->state == FOLLOW_RUNNING || follower->state == FOLLOW_INTERRUPTED) {
		uint32_t kind = follower->state == FOLLOW_RUNNING ? KIND_BRANCH : follower->exception_kind;
		execution_transfer(execution, interrupted_at(follower), 0, kind | KIND_TRACE_END,
		                   follower->address);
	}
	follower->state = FOLLOW_UNKNOWN;
	follower->return_count = 0;
	follower->awaits_exception_address = false;
}

/* Gaps of one cause with nothing decoded between them are one gap. */
static void report_gap(struct follower *follower, struct trace_gap gap)
{
	static const struct {
		int code;
		const char *text;
	} words[GAP_CAUSE_COUNT] = {
	    [GAP_DAMAGE] = {3, "Bad packet"},
	    [GAP_NO_MAPPING] = {5, "Failed to get instruction"},
	    [GAP_NO_CODE] = {5, "Failed to get instruction"},
	    [GAP_MISMATCH] = {6, "Trace doesn't match instruction"},
	    [GAP_OVERFLOW] = {7, "Overflow packet"},
	    [GAP_LOST_DATA] = {8, "Lost trace data"},
	};
	follower_pause(follower);
	locate(follower);
	if (follower->last_gap_at == follower->execution->instructions &&
	    gap.cause == follower->last_gap.cause && gap.mapping == follower->last_gap.mapping)
		return;
	gap.code = words[gap.cause].code;
	gap.text = words[gap.cause].text;
	execution_gap(follower->execution, gap);
	follower->last_gap = gap;
	follower->last_gap_at = follower->execution->instructions;
}

static void follower_lose(struct follower *follower, enum gap_cause cause)
{
	unready(follower);
	report_gap(follower, (struct trace_gap){.cause = cause, .ip = follower->address});
	follower->has_context &= cause == GAP_NO_MAPPING;
}

/* The block has no code, or the trace says what its code cannot do. */
static void stumble(struct follower *follower, const struct basic_block *block)
{
	report_gap(follower, (struct trace_gap){.cause = block->count ? GAP_MISMATCH : block->cause,
	                                        .mapping = block->mapping,
	                                        .ip = block->start});
}

static void push_return(struct follower *follower, const struct basic_block *call)
{
	follower->return_top = (follower->return_top + 1) % RETURN_STACK_SIZE;
	follower->return_count = MIN(follower->return_count + 1, RETURN_STACK_SIZE);
	follower->returns[follower->return_top].address = call->end;
	follower->returns[follower->return_top].set = call->set;
}

static inline void land(struct follower *follower, uint64_t address, unsigned set)
{
	const struct basic_block *from = follower->block;
	if (UNLIKELY(follower->has_return_stack) && from->kind & KIND_CALL)
		push_return(follower, from);
	follower->block = execution_jump(follower->execution, from, address, set);
	follower->state = FOLLOW_RUNNING;
	follower->address = address;
	follower->set = set;
	follower->last = 0;
	follower->is_ready = !follower->has_moved && !follower->is_guest;
}

/* An indirect branch with no address went where the return stack said. */
static void land_by_return_stack(struct follower *follower)
{
	if (!follower->return_count) {
		bool was_lost = follower->has_return_stack && follower->last_gap_at != UINT64_MAX;
		if (was_lost)
			report_gap(follower, follower->last_gap);
		else
			stumble(follower, follower->block);
		return;
	}
	uint32_t top = follower->return_top;
	follower->return_top = (top + RETURN_STACK_SIZE - 1) % RETURN_STACK_SIZE;
	follower->return_count--;
	land(follower, follower->returns[top].address, follower->returns[top].set);
}

static void announce_start(struct follower *follower)
{
	execution_transfer(follower->execution, 0, follower->address, KIND_BRANCH | KIND_TRACE_BEGIN,
	                   0);
	follower->state = FOLLOW_RUNNING;
}

/* Before instructions run. False if it is not known which. */
static bool get_ready(struct follower *follower)
{
	if (follower->state == FOLLOW_JUMPING)
		land_by_return_stack(follower);
	if (follower->is_ready)
		return true;
	if (follower->state == FOLLOW_INTERRUPTED)
		follower_lose(follower, GAP_DAMAGE);
	if (!follower->has_context)
		follower->state = FOLLOW_UNKNOWN;
	if (follower->state == FOLLOW_UNKNOWN)
		return false;
	if (follower->is_guest) {
		follower_lose(follower, GAP_NO_MAPPING);
		return false;
	}
	locate(follower);
	if (follower->set != SET_T32)
		follower->set = follower->is_64_bit ? SET_A64 : SET_A32;
	follower->block = execution_block_at(follower->execution, follower->address, follower->set);
	if (follower->state == FOLLOW_STARTING && follower->block->count)
		announce_start(follower);
	follower->is_ready = true;
	return true;
}

static inline void pass_block(struct follower *follower, struct basic_block *block)
{
	execution_run(follower->execution, block);
	follower->last = block->last;
	follower->block = execution_pass(follower->execution, block);
}

static inline void take_branch(struct follower *follower, struct basic_block *block)
{
	execution_run(follower->execution, block);
	if (!block->is_direct) {
		follower->state = FOLLOW_JUMPING;
		follower->is_ready = false;
		return;
	}
	if (UNLIKELY(follower->has_return_stack) && block->kind & KIND_CALL)
		push_return(follower, block);
	follower->last = 0;
	follower->block = execution_take(follower->execution, block);
}

/* Runs on to a branch. False if the atom was used up before one, or the way was lost. */
static bool reach_branch(struct follower *follower)
{
	while (!follower->block->kind) {
		struct basic_block *block = follower->block;
		if (!block->count) {
			stumble(follower, block);
			return false;
		}
		pass_block(follower, block);
		if (has_atom(follower, block))
			return false;
	}
	return true;
}

static __attribute__((noinline)) bool take_rare_atom(struct follower *follower, bool is_taken)
{
	if (!follower->is_ready && !get_ready(follower))
		return false;
	if (!follower->block->kind && !reach_branch(follower))
		return true;
	struct basic_block *block = follower->block;
	if (is_taken)
		take_branch(follower, block);
	else if (block->conditional || block->set == SET_T32) /* it may be amid an IT */
		pass_block(follower, block);
	else
		stumble(follower, block);
	return true;
}

/* Tells whether the next block of a ready follower is all that the atom changes. */
static inline bool is_plain_atom(const struct follower *follower, const struct basic_block *block,
                                 bool is_taken)
{
	return block->is_direct & (block->conditional | is_taken) &
	       !(follower->has_return_stack & !!(block->kind & KIND_CALL));
}

static inline void follower_atoms(struct follower *follower, uint64_t atoms, uint32_t count)
{
	struct execution *execution = follower->execution;
	while (count) {
		struct basic_block *block = follower->block;
		if (LIKELY(follower->is_ready)) {
			for (; count && is_plain_atom(follower, block, atoms & 1); count--, atoms >>= 1) {
				execution_run(execution, block);
				follower->last = block->last & ((atoms & 1) - 1);
				block = execution_choose(execution, block, atoms & 1);
			}
			follower->block = block;
			if (!count)
				return;
		}
		if (LIKELY(follower->is_ready && block->kind && atoms & 1))
			take_branch(follower, block);
		else if (!take_rare_atom(follower, atoms & 1))
			return;
		count--;
		atoms >>= 1;
	}
}

/*
 * The block that holds `address`, if the code leads there with no branch taken, and unless
 * `passes_branches` with no atom. Else the way is lost, and nothing has run.
 */
static struct basic_block *run_towards(struct follower *follower, uint64_t address,
                                       bool passes_branches)
{
	struct basic_block *goal = follower->block;
	while (goal->count && address >= goal->end &&
	       (!has_atom(follower, goal) || (passes_branches && (goal->conditional || !goal->kind))))
		goal = execution_pass(follower->execution, goal);
	if (address != goal->start && (address < goal->start || address >= goal->end)) {
		stumble(follower, goal);
		return NULL;
	}
	while (follower->block != goal)
		pass_block(follower, follower->block);
	return goal;
}

static void take_source_address(struct follower *follower, uint64_t address)
{
	struct basic_block *block = get_ready(follower) ? run_towards(follower, address, true) : NULL;
	if (block && block->last == address && block->count && has_atom(follower, block))
		follower_atoms(follower, 1, 1);
	else if (block)
		stumble(follower, block);
}

static unsigned set_of(const struct follower *follower, const struct element *address)
{
	return address->is_thumb ? SET_T32 : follower->is_64_bit ? SET_A64 : SET_A32;
}

static inline void take_target(struct follower *follower, uint64_t address, unsigned set)
{
	if (LIKELY(follower->state == FOLLOW_JUMPING)) {
		land(follower, address, set);
		return;
	}
	if (follower->is_ready && follower->block->start == address)
		return;
	unready(follower);
	if (follower->state == FOLLOW_RUNNING && follower->address != address && get_ready(follower))
		stumble(follower, follower->block);
	if (follower->state == FOLLOW_INTERRUPTED)
		execution_transfer(follower->execution, interrupted_at(follower), address,
		                   follower->exception_kind, follower->address);
	if (follower->state != FOLLOW_RUNNING)
		follower->last = 0;
	bool starts = follower->state == FOLLOW_UNKNOWN || follower->state == FOLLOW_STARTING;
	follower->state = starts ? FOLLOW_STARTING : FOLLOW_RUNNING;
	follower->address = address;
	follower->set = set;
}

/* Everything before the address to which the exception will return has run. */
static void take_exception(struct follower *follower, uint64_t resume, unsigned set)
{
	follower->awaits_exception_address = false;
	if (follower->exception.is_target || follower->state == FOLLOW_INTERRUPTED)
		take_target(follower, resume, set);
	struct basic_block *block = get_ready(follower) ? run_towards(follower, resume, false) : NULL;
	if (block && block->start != resume) {
		struct basic_block *part = execution_block_before(follower->execution, block, resume);
		if (!part) {
			stumble(follower, block);
			return;
		}
		execution_run(follower->execution, part);
		follower->last = part->last;
	}
	unready(follower);
	if (follower->state != FOLLOW_RUNNING) {
		follower->state = FOLLOW_UNKNOWN;
		return;
	}
	uint64_t type = follower->exception.value;
	bool is_asynchronous = type < 16 && ASYNCHRONOUS_EXCEPTIONS >> type & 1;
	follower->exception_kind = KIND_BRANCH | KIND_CALL |
	                           (type == EXCEPTION_CALL ? KIND_SYSCALL : KIND_INTERRUPT) |
	                           (is_asynchronous ? KIND_ASYNC : 0);
	follower->state = FOLLOW_INTERRUPTED;
	follower->address = resume;
}

/* If the VMID holds the thread id, the kernel runs at EL2 and whatever is at EL1 is a guest's. */
static void take_context(struct follower *follower, const struct element *context)
{
	unready(follower);
	follower->has_context = true;
	follower->is_64_bit = context->is_64_bit;
	follower->is_guest =
	    context->level == 1 && follower->segment->unit->registers[TRCCONFIGR] & CONFIG_VMID;
	if (context->has_thread && (int32_t)context->value != follower->tid) {
		follower->tid = (int32_t)context->value;
		follower->has_moved = true;
	}
}

static void take_timestamp(struct follower *follower, uint64_t timestamp)
{
	const struct etm *etm = follower->trace->state;
	if (!etm->has_kernel_time || !timestamp)
		return;
	unready(follower);
	follower->time = etm_time(follower->trace, timestamp);
	follower->has_moved = true;
}

static void follower_take(struct follower *follower, const struct element *element)
{
	switch (element->type) {
	case ELEMENT_ADDRESS:
		if (UNLIKELY(follower->awaits_exception_address))
			take_exception(follower, element->value, set_of(follower, element));
		else
			take_target(follower, element->value, set_of(follower, element));
		break;
	case ELEMENT_SOURCE_ADDRESS:
		take_source_address(follower, element->value);
		break;
	case ELEMENT_CONTEXT:
		take_context(follower, element);
		break;
	case ELEMENT_EXCEPTION:
		follower->exception = *element;
		follower->awaits_exception_address = true;
		break;
	case ELEMENT_TIMESTAMP:
		take_timestamp(follower, element->value);
		break;
	case ELEMENT_INFO:
		follower->return_count = 0;
		break;
	case ELEMENT_OVERFLOW:
		follower_lose(follower, GAP_OVERFLOW);
		break;
	default:
		follower_pause(follower);
	}
}

/* Where one worker hands the trace to the next, at an address element that both have taken. */
static void follower_hand_over(struct follower *follower)
{
	if (follower->state == FOLLOW_STARTING)
		get_ready(follower);
}

static void follower_take_over(struct follower *follower)
{
	follower->state = FOLLOW_RUNNING;
}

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
	const struct etm_segment *segment, *last_segment;
	struct packet_parser **parsers, *parser; /* by unit; the segment's */
	struct follower follower;
	struct speculation speculation;

	enum stage stage, stage_after_sync;
	bool is_plain;    /* following, with no speculation */
	bool has_context; /* since the last A-sync */
	bool has_synchronised, is_past_cut;

	struct segment_reader bytes;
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
		else if (element->type == ELEMENT_ADDRESS && etm->follower.state == FOLLOW_JUMPING)
			land(&etm->follower, element->value, set_of(&etm->follower, element));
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
	const struct etm_segment *segment = etm->segment;
	size_t offset = etm->bytes.offset;
	if (offset == segment->size) {
		etm->is_past_cut = true;
		etm->cut_offset = etm->window_offset + etm->kept;
	}
	etm->follower.execution->position = segment->position + offset;
	size_t until = MIN(offset + size, offset < segment->size ? segment->size : segment->bytes.size);
	const uint8_t *at = etm->window, *unparsed = at;
	const uint8_t *end = at + etm->kept + segment_read(&etm->bytes, until, etm->window + etm->kept);
	for (; (at = memmem(at, end - at, sync, SYNC_SIZE)); at += SYNC_SIZE) {
		parse(etm, unparsed, at);
		meet_sync(etm, etm->window_offset + (at - etm->window));
		unparsed = at;
	}
	bool is_last = etm->bytes.offset == segment->bytes.size;
	for (etm->kept = 0; !is_last && etm->kept < SYNC_SIZE - 1 && end > unparsed && !end[-1]; end--)
		etm->kept++;
	parse(etm, unparsed, end);
	etm->window_offset += end - etm->window;
	memset(etm->window, 0, etm->kept);
	recording_release_around(etm->reader->trace->recording, segment->position + offset,
	                         until - offset);
	if (etm->bytes.met_unknown_id)
		take_damage(etm);
}

static void rewind_segment(struct etm_reader *etm, enum stage stage)
{
	set_stage(etm, STAGE_DONE);
	packet_parser_reset(etm->parser);
	etm->bytes = (struct segment_reader){.segment = etm->segment, .id = etm->segment->first_id};
	etm->window_offset = etm->kept = 0;
	etm->has_synchronised = etm->is_past_cut = false;
	etm->stage_after_sync = etm->segment->follows_cut ? STAGE_TAKING_OVER : STAGE_FOLLOWING;
	set_stage(etm, stage);
}

/* Whose trace it is until a context says. */
static int32_t first_thread(const struct etm_reader *etm, uint64_t time)
{
	const struct etm_segment *segment = etm->segment;
	const struct aux_queue *queue = etm->queue;
	if (queue->cpu < 0)
		return queue->tid;
	if (segment->fragment && segment->unit->cpu == queue->cpu)
		return segment->fragment->tid;
	return aux_running_thread(&etm->reader->trace->aux, segment->unit->cpu, time).tid;
}

static void begin_segment(struct etm_reader *etm)
{
	const struct etm *shared = etm->reader->trace->state;
	const struct etm_segment *segment = etm->segment;
	uint64_t time = segment->fragment ? segment->fragment->time : 0;
	etm->parser = etm->parsers[segment->unit - shared->units.items];
	etm->speculation.limit = segment->unit->registers[TRCIDR8];
	speculation_discard(&etm->speculation);
	follower_begin(&etm->follower, segment, first_thread(etm, time), time);
	if (shared->has_kernel_time) {
		rewind_segment(etm, STAGE_SEEKING_TIME);
		while (etm->stage != STAGE_DONE &&
		       etm->bytes.offset < MIN(segment->bytes.size, SEARCH_LIMIT))
			read_window(etm, (size_t)4 * SMALL_WINDOW_SIZE);
	}
	rewind_segment(etm, STAGE_UNSYNCHRONISED);
}

static bool segment_is_over(struct etm_reader *etm)
{
	const struct etm_segment *segment = etm->segment;
	if (etm->stage == STAGE_DONE || etm->bytes.offset == segment->bytes.size)
		return true;
	uint64_t past_cut = etm->is_past_cut ? etm->window_offset + etm->kept - etm->cut_offset : 0;
	if (!etm->has_synchronised)
		return past_cut >= SYNC_SIZE;
	return etm->stage == STAGE_HANDING_OVER && past_cut > SEARCH_LIMIT;
}

static void end_segment(struct etm_reader *etm)
{
	if (etm->stage != STAGE_DONE)
		follower_pause(&etm->follower);
	if (etm->segment->ends_in_loss)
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
	etm->segment = piece->detail;
	etm->last_segment = etm->segment + piece->size - 1;
	for (const struct etm_segment *segment = etm->segment; segment <= etm->last_segment;
	     segment++) {
		struct packet_parser **parser = &etm->parsers[segment->unit - shared->units.items];
		if (!*parser)
			TRY(packet_parser_new(shared->library, segment->unit,
			                      (struct packet_sink){.take = take_element, .context = etm},
			                      parser));
	}
	execution_begin(etm->follower.execution, piece);
	begin_segment(etm);
	return NULL;
}

bool etm_step(struct trace_reader *reader)
{
	struct etm_reader *etm = reader->state;
	read_window(etm, reader->pass->needs & TRACE_NEEDS_EACH ? SMALL_WINDOW_SIZE : WINDOW_SIZE);
	if (!segment_is_over(etm))
		return true;
	end_segment(etm);
	if (etm->segment == etm->last_segment) {
		execution_end(etm->follower.execution);
		return false;
	}
	etm->segment++;
	begin_segment(etm);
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
