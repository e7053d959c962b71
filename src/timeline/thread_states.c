#include "timeline/thread_states.h"

#include "base/sort.h"

enum {
	LONGEST_SPAN = 100000000 /* in nanoseconds, while events keep coming */
};

bool thread_event_read(const struct recording *recording, const struct record *record,
                       struct thread_event *event, struct error **damage)
{
	struct decoded_record decoded;
	bool is_task = record->type == RECORD_FORK || record->type == RECORD_EXIT;
	bool is_exec = record->type == RECORD_COMM && record->misc & MISC_COMM_EXEC;
	if ((!record_is_switch(record->type) && !is_task && !is_exec) ||
	    (*damage = record_decode(recording, record, &decoded)))
		return false;
	*event = (struct thread_event){.time = decoded.trailer.time,
	                               .pid = is_task ? decoded.task.pid : decoded.trailer.pid,
	                               .tid = is_task ? decoded.task.tid : decoded.trailer.tid};
	if (is_task)
		event->step = record->type == RECORD_FORK ? STEP_FORK : STEP_EXIT;
	else
		event->step = is_exec ? STEP_EXEC : thread_step_of_switch(record->misc);
	return thread_event_is_real(event);
}

static void count_until(struct thread_states *states, struct thread_state *thread, uint64_t time)
{
	uint64_t length = time - MIN(time, thread->counted);
	thread->counted += length;
	if (thread->state == STATE_RUNNING)
		thread->span.running += length;
	else if (thread->state == STATE_RUNNABLE)
		thread->span.runnable += length;
	else if (thread->state == STATE_BLOCKED && length)
		states->take_wait(states->context, &(struct wait){thread->counted, length, thread->stack,
		                                                  thread->span.pid, thread->span.tid});
}

static void end_span(struct thread_states *states, struct thread_state *thread)
{
	thread->span.end = thread->counted;
	if (thread->span.running || thread->span.runnable)
		vec_push(&states->spans, thread->span);
	thread->span.running = thread->span.runnable = 0;
}

static bool is_active(const struct thread_state *thread)
{
	return thread->state == STATE_RUNNING || thread->state == STATE_RUNNABLE;
}

/* A thread that calls exec takes the number of its process, and no record ends its former one. */
static void end_former_thread(struct thread_states *states, const struct thread_event *exec)
{
	vec_each (id, &states->busy) {
		struct thread_state *thread = &states->threads.items[*id];
		if (thread->span.pid != exec->pid || thread->span.tid == exec->tid)
			continue;
		count_until(states, thread, exec->time);
		thread->state = STATE_ENDED;
	}
}

static uint32_t thread_id(struct thread_states *states, uint64_t tid)
{
	uint32_t *id = &states->recent_ids[tid % ARRAY_COUNT(states->recent_ids)];
	if (*id < states->ids.count && *key_table_key(&states->ids, *id) == tid)
		return *id;
	*id = key_table_add(&states->ids, &tid);
	if (*id == states->threads.count)
		vec_add(&states->threads);
	return *id;
}

void thread_states_step(struct thread_states *states, const struct thread_event *event)
{
	static const enum run_state next[] = {
	    [STEP_FORK] = STATE_RUNNABLE,    [STEP_EXEC] = STATE_RUNNING,  [STEP_RUN] = STATE_RUNNING,
	    [STEP_PREEMPT] = STATE_RUNNABLE, [STEP_BLOCK] = STATE_BLOCKED, [STEP_EXIT] = STATE_ENDED};
	uint32_t id = thread_id(states, (uint32_t)event->tid);
	struct thread_state *thread = &states->threads.items[id];
	if (event->step == STEP_LAST_STACK || event->step == STEP_BLOCKED_STACK) {
		bool is_blocked = thread->state == STATE_BLOCKED;
		if (event->step == STEP_LAST_STACK
		        ? !is_blocked
		        : is_blocked && thread->entered <= event->since && !thread->stack)
			thread->stack = event->stack;
		return;
	}
	if (event->time - MIN(event->time, states->span_start) > LONGEST_SPAN)
		thread_states_end_spans(states, event->time);
	/* A thread still switches after the record of its exit, and never comes back from the last. */
	if (thread->state == STATE_ENDED && event->step > STEP_EXEC)
		return;
	if (event->step == STEP_EXEC)
		end_former_thread(states, event);
	count_until(states, thread, event->time);
	thread->state = next[event->step];
	thread->entered = thread->counted;
	thread->stack = event->step == STEP_BLOCK ? event->stack ?: thread->stack : 0;
	thread->span.pid = event->pid;
	thread->span.tid = event->tid;
	/* A long delay must not be divided among the samples after the next wait. */
	if (thread->state == STATE_ENDED ||
	    (thread->state == STATE_BLOCKED && thread->span.runnable >= SHORT_WAIT))
		end_span(states, thread);
	if (!thread->is_busy && is_active(thread)) {
		thread->is_busy = true;
		vec_push(&states->busy, id);
	}
}

void thread_states_follow(struct thread_states *states, thread_event_vec *events, uint64_t until)
{
	AUTO_VEC VEC(struct sort_pair) order = {0};
	thread_event_vec later = {0};
	vec_each (event, events) {
		if (event->time <= until)
			vec_push(&order, (struct sort_pair){event->time, event - events->items});
		else
			vec_push(&later, *event);
	}
	sort_pairs(order.items, order.count);
	vec_each (next, &order)
		thread_states_step(states, &events->items[next->value]);
	events->count = 0;
	vec_each (event, &later)
		vec_push(events, *event);
	vec_free(&later);
}

void thread_states_end_spans(struct thread_states *states, uint64_t time)
{
	size_t kept = 0;
	vec_each (id, &states->busy) {
		struct thread_state *thread = &states->threads.items[*id];
		thread->is_busy = is_active(thread);
		if (thread->is_busy) {
			count_until(states, thread, time);
			states->busy.items[kept++] = *id;
		}
		end_span(states, thread);
	}
	states->busy.count = kept;
	states->span_start = time;
}

void thread_states_end_waits(struct thread_states *states, uint64_t time, uint64_t least)
{
	vec_each (thread, &states->threads)
		if (thread->state == STATE_BLOCKED && time - MIN(time, thread->counted) >= least)
			count_until(states, thread, time);
}

void thread_states_free(struct thread_states *states)
{
	vec_free(&states->spans);
	key_table_free(&states->ids);
	vec_free(&states->threads);
	vec_free(&states->busy);
}
