#include "trace/pt/follow.h"

enum {
	/* After so many blocks with no packet, it is worth asking whether they ever end. */
	SUSPICIOUS_RUN = 32,
	FAR_KINDS = KIND_SYSCALL | KIND_INTERRUPT | KIND_VM_ENTRY,
	INTERRUPT_KIND = KIND_BRANCH | KIND_CALL | KIND_ASYNC | KIND_INTERRUPT,
	START_KIND = KIND_BRANCH | KIND_TRACE_BEGIN,
};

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

void follow_locate(struct follower *follower)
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

void follow_gap(struct follower *follower, enum gap_cause cause, enum gap_code code)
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

static void fail_at(struct follower *follower, struct block *block)
{
	follower->block = block;
	follow_gap(follower, block->count ? GAP_MISMATCH : block->cause,
	           block->count ? CODE_MISMATCH : CODE_NO_INSTRUCTION);
}

void follow_start(struct follower *follower, uint64_t address, uint32_t kind)
{
	follower->state = FOLLOW_LOST;
	follower->outcome_count = 0;
	follow_locate(follower);
	if (!address || !follower->ipt->has_branches)
		return;
	if (follower->set == SET_16_BITS)
		return follow_gap(follower, GAP_MISMATCH, CODE_NO_INSTRUCTION);
	struct block *block = execution_block_at(follower->execution, address, follower->set);
	if (follower->is_in_gap && !block->count && block->cause == follower->gap.cause &&
	    block->mapping == follower->gap.mapping)
		return;
	follower->block = block;
	follower->state = FOLLOW_RUNNING;
	follower->is_in_gap = false;
	if (kind)
		execution_transfer(follower->execution, 0, address, kind, 0);
}

static inline bool is_near(const struct block *block, uint32_t kind)
{
	return (block->kind & (kind | FAR_KINDS)) == kind;
}

static inline void push_return(struct follower *follower, const struct block *block)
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

/* Whether the code alone says what comes after the block. */
static inline bool needs_no_packet(const struct block *block)
{
	return !block->conditional && (block->is_direct || (block->is_open && block->count));
}

static inline struct block *run_plain_block(struct follower *follower, struct block *block)
{
	execution_run(follower->execution, block);
	if (block->is_open)
		return execution_pass(follower->execution, block);
	if (block->kind & KIND_CALL && block->target != block->end)
		push_return(follower, block);
	return execution_take(follower->execution, block);
}

static bool holds(const struct block *block, uint64_t address)
{
	return address >= block->start && address <= block->last;
}

/* Looks ahead to the first block that holds the address or needs a packet; NULL if none does. */
static struct block *look_ahead(struct follower *follower, struct block *block, uint64_t address)
{
	const struct block *mark = block;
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
static inline struct block *reach_branch(struct follower *follower, struct block *block)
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
static inline struct block *reach_timed_branch(struct follower *follower)
{
	struct block *block = follower->block;
	if (!block->conditional)
		block = reach_branch(follower, block);
	if (LIKELY(!follower->is_behind_clock) || !block)
		return block;
	follower->block = block;
	follow_locate(follower);
	return reach_branch(follower, follower->block);
}

/* A return to a call that a gap hid is one more gap with the same cause. */
static void lose_return(struct follower *follower, struct block *block, bool is_taken)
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
	struct block *block = reach_timed_branch(follower);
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

void follow_outcomes(struct follower *follower, uint64_t outcomes, unsigned count)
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

static void run_indirect_block(struct follower *follower, struct block *block)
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

void follow_jump(struct follower *follower, uint64_t address, bool is_abort)
{
	if (UNLIKELY(follower->state == FOLLOW_INTERRUPTED)) {
		interrupt(follower, address, is_abort ? KIND_BRANCH | KIND_TX_ABORT : INTERRUPT_KIND);
		return follow_start(follower, address, 0);
	}
	struct block *block = follower->state == FOLLOW_RUNNING ? reach_timed_branch(follower) : NULL;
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
	const struct block *exit = address ? look_ahead(follower, follower->block, address) : NULL;
	struct block *block = follower->block;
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

void follow_stop(struct follower *follower, uint64_t address)
{
	if (follower->state == FOLLOW_INTERRUPTED)
		interrupt(follower, address,
		          (address ? INTERRUPT_KIND : KIND_BRANCH | KIND_ASYNC) | KIND_TRACE_END);
	else if (follower->state == FOLLOW_RUNNING)
		leave(follower, address);
	if (follower->state != FOLLOW_BROKEN)
		follower->state = FOLLOW_OFF;
}

void follow_to(struct follower *follower, uint64_t address)
{
	struct execution *execution = follower->execution;
	struct block *block = follower->block, *last = look_ahead(follower, block, address);
	if (!last)
		return follow_gap(follower, GAP_MISMATCH, CODE_ENDLESS_LOOP);
	struct block *part = execution_block_before(execution, last, address);
	bool arrives = part || last->start == address;
	if (follower->outcome_count || (!arrives && last->count))
		return fail_at(follower, block);
	while (block != last)
		block = run_plain_block(follower, block);
	if (!arrives)
		return fail_at(follower, block);
	follower->block = part ? run_plain_block(follower, part) : block;
}
