#include "trace/etm/follow.h"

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

/* Whether the block's last instruction uses up an atom. */
static bool has_atom(const struct follower *follower, const struct block *block)
{
	if (block->kind || block->is_open)
		return block->kind;
	uint32_t word = instruction_word(block->code + (block->last - block->start),
	                                 block->end - block->last, block->set);
	return follower->waits_are_traced || !is_wait(word, block->set);
}

void follower_begin(struct follower *follower, const struct etm_span *span, int32_t tid,
                    uint64_t time)
{
	const uint64_t *registers = span->unit->registers;
	*follower = (struct follower){.execution = follower->execution,
	                              .trace = follower->trace,
	                              .span = span,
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
	execution_locate(follower->execution, -1, follower->tid, follower->span->unit->cpu,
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

void follower_pause(struct follower *follower)
{
	struct execution *execution = follower->execution;
	unready(follower);
	if (follower->course == COURSE_JUMPING)
		execution_leave(execution, follower->block, 0, KIND_TRACE_END);
	if (follower->course == COURSE_RUNNING || follower->course == COURSE_INTERRUPTED) {
		uint32_t kind = follower->course == COURSE_RUNNING ? KIND_BRANCH : follower->exception_kind;
		execution_transfer(execution, interrupted_at(follower), 0, kind | KIND_TRACE_END,
		                   follower->address);
	}
	follower->course = COURSE_UNKNOWN;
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

void follower_lose(struct follower *follower, enum gap_cause cause)
{
	unready(follower);
	report_gap(follower, (struct trace_gap){.cause = cause, .ip = follower->address});
	follower->has_context &= cause == GAP_NO_MAPPING;
}

/* The block has no code, or the trace says what its code cannot do. */
static void stumble(struct follower *follower, const struct block *block)
{
	report_gap(follower, (struct trace_gap){.cause = block->count ? GAP_MISMATCH : block->cause,
	                                        .mapping = block->mapping,
	                                        .ip = block->start});
}

static void push_return(struct follower *follower, const struct block *call)
{
	follower->return_top = (follower->return_top + 1) % RETURN_STACK_SIZE;
	follower->return_count = MIN(follower->return_count + 1, RETURN_STACK_SIZE);
	follower->returns[follower->return_top].address = call->end;
	follower->returns[follower->return_top].set = call->set;
}

static inline void land(struct follower *follower, uint64_t address, unsigned set)
{
	const struct block *from = follower->block;
	if (UNLIKELY(follower->has_return_stack) && from->kind & KIND_CALL)
		push_return(follower, from);
	follower->block = execution_jump(follower->execution, from, address, set);
	follower->course = COURSE_RUNNING;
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
	follower->course = COURSE_RUNNING;
}

/* Before instructions run. False if it is not known which. */
static bool get_ready(struct follower *follower)
{
	if (follower->course == COURSE_JUMPING)
		land_by_return_stack(follower);
	if (follower->is_ready)
		return true;
	if (follower->course == COURSE_INTERRUPTED)
		follower_lose(follower, GAP_DAMAGE);
	if (!follower->has_context)
		follower->course = COURSE_UNKNOWN;
	if (follower->course == COURSE_UNKNOWN)
		return false;
	if (follower->is_guest) {
		follower_lose(follower, GAP_NO_MAPPING);
		return false;
	}
	locate(follower);
	if (follower->set != SET_T32)
		follower->set = follower->is_64_bit ? SET_A64 : SET_A32;
	follower->block = execution_block_at(follower->execution, follower->address, follower->set);
	if (follower->course == COURSE_STARTING && follower->block->count)
		announce_start(follower);
	follower->is_ready = true;
	return true;
}

static inline void pass_block(struct follower *follower, struct block *block)
{
	execution_run(follower->execution, block);
	follower->last = block->last;
	follower->block = execution_pass(follower->execution, block);
}

static inline void take_branch(struct follower *follower, struct block *block)
{
	execution_run(follower->execution, block);
	if (!block->is_direct) {
		follower->course = COURSE_JUMPING;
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
		struct block *block = follower->block;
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

void follower_atoms(struct follower *follower, uint32_t atoms, uint32_t count)
{
	for (; count; count--, atoms >>= 1) {
		if (UNLIKELY(!follower->is_ready) && !get_ready(follower))
			return;
		if (UNLIKELY(!follower->block->kind) && !reach_branch(follower))
			continue;
		struct block *block = follower->block;
		if (atoms & 1)
			take_branch(follower, block);
		else if (LIKELY(block->conditional) || block->set == SET_T32) /* it may be amid an IT */
			pass_block(follower, block);
		else
			stumble(follower, block);
	}
}

/*
 * The block that holds `address`, if the code leads there with no branch taken, and unless
 * `passes_branches` with no atom. Else the way is lost, and nothing has run.
 */
static struct block *run_towards(struct follower *follower, uint64_t address, bool passes_branches)
{
	struct block *goal = follower->block;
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
	struct block *block = get_ready(follower) ? run_towards(follower, address, true) : NULL;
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
	if (LIKELY(follower->course == COURSE_JUMPING)) {
		land(follower, address, set);
		return;
	}
	if (follower->is_ready && follower->block->start == address)
		return;
	unready(follower);
	if (follower->course == COURSE_RUNNING && follower->address != address && get_ready(follower))
		stumble(follower, follower->block);
	if (follower->course == COURSE_INTERRUPTED)
		execution_transfer(follower->execution, interrupted_at(follower), address,
		                   follower->exception_kind, follower->address);
	if (follower->course != COURSE_RUNNING)
		follower->last = 0;
	bool starts = follower->course == COURSE_UNKNOWN || follower->course == COURSE_STARTING;
	follower->course = starts ? COURSE_STARTING : COURSE_RUNNING;
	follower->address = address;
	follower->set = set;
}

/* Everything before the address to which the exception will return has run. */
static void take_exception(struct follower *follower, uint64_t resume, unsigned set)
{
	follower->awaits_exception_address = false;
	if (follower->exception.is_target || follower->course == COURSE_INTERRUPTED)
		take_target(follower, resume, set);
	struct block *block = get_ready(follower) ? run_towards(follower, resume, false) : NULL;
	if (block && block->start != resume) {
		struct block *part = execution_block_before(follower->execution, block, resume);
		if (!part) {
			stumble(follower, block);
			return;
		}
		execution_run(follower->execution, part);
		follower->last = part->last;
	}
	unready(follower);
	if (follower->course != COURSE_RUNNING) {
		follower->course = COURSE_UNKNOWN;
		return;
	}
	uint64_t type = follower->exception.value;
	bool is_asynchronous = type < 16 && ASYNCHRONOUS_EXCEPTIONS >> type & 1;
	follower->exception_kind = KIND_BRANCH | KIND_CALL |
	                           (type == EXCEPTION_CALL ? KIND_SYSCALL : KIND_INTERRUPT) |
	                           (is_asynchronous ? KIND_ASYNC : 0);
	follower->course = COURSE_INTERRUPTED;
	follower->address = resume;
}

/* Where the thread id is in the VMID, the kernel runs at EL2 and whatever is at EL1 is a guest's.
 */
static void take_context(struct follower *follower, const struct element *context)
{
	unready(follower);
	follower->has_context = true;
	follower->is_64_bit = context->is_64_bit;
	follower->is_guest =
	    context->level == 1 && follower->span->unit->registers[TRCCONFIGR] & CONFIG_VMID;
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

void follower_take(struct follower *follower, const struct element *element)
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

void follower_hand_over(struct follower *follower)
{
	if (follower->course == COURSE_STARTING)
		get_ready(follower);
}

void follower_take_over(struct follower *follower)
{
	follower->course = COURSE_RUNNING;
}
