#include "trace/flow/calls.h"

#include "base/parallel.h"
#include "base/sort.h"

enum {
	STEP_LIMIT = 4096
};

/* One thread running without a pause in one piece. */
struct call_stretch {
	uint64_t thread;
	uint64_t time;
	/* What it does to the stack; after the replay, the stack that it starts with. */
	const struct call_step *steps;
	size_t step_count;
	struct call_stretch *next;
};

static void push(call_step_vec *steps, struct call_step step)
{
	if (steps->count == STEP_LIMIT) {
		steps->count = STEP_LIMIT / 2;
		memcpy(steps->items, steps->items + steps->count, steps->count * sizeof step);
		steps->items[0].kind = steps->items[0].kind == STEP_CALL ? STEP_CALL : STEP_FORGET;
	}
	vec_push(steps, step);
}

/* A return may skip frames, as longjmp does. One with no call is noted only if `is_partial`. */
static void apply(call_step_vec *steps, struct call_step step, bool is_partial)
{
	if (step.kind == STEP_FORGET)
		steps->count = 0;
	for (size_t i = steps->count; step.kind == STEP_RETURN && i--;) {
		if (steps->items[i].kind != STEP_CALL)
			break;
		if (steps->items[i].address == step.address) {
			steps->count = i;
			return;
		}
	}
	if (step.kind == STEP_CALL || is_partial)
		push(steps, step);
}

static void keep_steps(struct trace_pass *pass, struct call_stretch *stretch,
                       const call_step_vec *steps)
{
	stretch->step_count = steps->count;
	if (steps->count)
		stretch->steps =
		    arena_copy(&pass->arena, steps->items, steps->count * sizeof *steps->items);
}

void calls_prepare(struct trace_pass *pass)
{
	pass->stretches = ARENA_ARRAY(&pass->arena, struct call_stretch *, pass->pieces.count);
}

void calls_replay(struct trace_pass *pass)
{
	AUTO_VEC VEC(struct call_stretch *) all = {0};
	AUTO_VEC VEC(struct sort_pair) order = {0};
	uint64_t time = 0;
	for (size_t i = 0; i < pass->pieces.count; i++) {
		if (i && !trace_same_stream(&pass->pieces.items[i], &pass->pieces.items[i - 1]))
			time = 0;
		for (struct call_stretch *stretch = pass->stretches[i]; stretch; stretch = stretch->next) {
			time = MAX(time, stretch->time);
			vec_push(&order, (struct sort_pair){time, all.count});
			vec_push(&all, stretch);
		}
	}
	sort_pairs(order.items, order.count);
	AUTO(key_table_free) struct key_table threads = KEY_TABLE(1, 0);
	AUTO_VEC VEC(call_step_vec) stacks = {0};
	vec_each (pair, &order) {
		struct call_stretch *stretch = all.items[pair->value], measured = *stretch;
		uint32_t thread = key_table_add(&threads, &stretch->thread);
		vec_resize(&stacks, threads.count);
		keep_steps(pass, stretch, &stacks.items[thread]);
		for (size_t i = 0; i < measured.step_count; i++)
			apply(&stacks.items[thread], measured.steps[i], false);
	}
	vec_each (stack, &stacks)
		vec_free(stack);
}

void calls_begin_piece(struct call_tracker *tracker, const struct trace_piece *piece)
{
	struct trace_pass *pass = tracker->reader->pass;
	tracker->link = &pass->stretches[piece - pass->pieces.items];
	tracker->steps.count = 0;
}

void calls_end_piece(struct call_tracker *tracker)
{
	struct trace_pass *pass = tracker->reader->pass;
	if (tracker->stretch) {
		LOCK_SCOPE(&pass->lock);
		keep_steps(pass, tracker->stretch, &tracker->steps);
	}
	tracker->stretch = NULL;
	tracker->steps.count = 0;
}

void calls_begin_stretch(struct call_tracker *tracker, uint64_t thread, uint64_t time)
{
	struct trace_pass *pass = tracker->reader->pass;
	calls_end_piece(tracker);
	if (tracker->reader->measuring) {
		LOCK_SCOPE(&pass->lock);
		tracker->stretch = *tracker->link = ARENA_NEW(&pass->arena, struct call_stretch);
		*tracker->stretch = (struct call_stretch){.thread = thread, .time = time};
	}
	struct call_stretch *stretch = *tracker->link;
	if (!stretch)
		return;
	for (size_t i = 0; i < stretch->step_count; i++)
		vec_push(&tracker->steps, stretch->steps[i]);
	tracker->link = &stretch->next;
}

void calls_step(struct call_tracker *tracker, enum call_step_kind kind, uint64_t address)
{
	apply(&tracker->steps, (struct call_step){address, kind}, tracker->reader->measuring);
}
