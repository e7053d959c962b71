#include "record/off_cpu/off_cpu.h"

#include "record/events/stack_copies.h"
#include "record/off_cpu/switch_watch.h"

enum {
	MILLISECOND = 1000000,
	LIVE_WAIT_PIECE = 250 * MILLISECOND,
	FIRST_READS = 50 * MILLISECOND, /* by then, threads that were found blocked have their stacks */
	MOST_FRAMES = 8000,             /* so that a sample fits into a record */
};

/* The kernel counts its ids up from 1, and never gets this far. */
#define OFF_CPU_ID BIT(62)

/* A stack is stored as these words, and then its chain. */
enum {
	STACK_KIND,
	STACK_CUT,
	STACK_CHAIN,
};

struct off_cpu {
	struct switch_watch *watch;
	struct switch_news news;
	struct thread_states states;
	struct event event;
	uint64_t threshold;
	uint64_t started_at; /* a monotonic_now() */
	bool is_on, is_cut_due;
	bool is_counting; /* what `is_on` was at the time that `states` has reached */
	u64_vec toggles;  /* the later times at which that changed */
	struct interner stacks;
	uint64_t woken_stack; /* of a thread that was found waiting for a CPU, and no longer blocked */
	u64_vec words;
	struct key_table brief; /* thread, stack: the end and the length of all such waits */
	struct encoder out;
};

struct error *off_cpu_prepare(struct sampling_plan *plan, const struct target_options *target)
{
	struct sampling_options *options = &plan->options;
	if (!options->off_cpu)
		return options->off_cpu_threshold ? error_new("--off-cpu-thresh needs --off-cpu") : NULL;
	bool has_trace = false;
	vec_each (event, &plan->events)
		has_trace |= event->is_trace;
	const char *obstacle = target->cpus      ? "-C, which would miss switches"
	                       : target->cgroups ? "-G, which would miss threads that leave; use -p"
	                       : options->keeps_kernel_clock    ? "--no-clockid"
	                       : options->times == TRISTATE_OFF ? "--no-timestamp"
	                       : has_trace                      ? "a hardware trace"
	                                                        : NULL;
	if (obstacle)
		return error_new("--off-cpu cannot be used with %s", obstacle);
	options->identifiers = true;
	options->times = TRISTATE_ON;
	options->clock = options->has_clock ? options->clock : CLOCK_MONOTONIC;
	options->has_clock = true;
	options->stacks.method = options->stacks.method ?: STACKS_AUTO;
	return NULL;
}

static void write_wait(struct off_cpu *off_cpu, const struct wait *wait)
{
	struct sample sample = {.id = OFF_CPU_ID,
	                        .pid = wait->pid,
	                        .tid = wait->tid,
	                        .time = wait->end,
	                        .period = wait->length,
	                        .mode = MODE_USER};
	struct bytes stack = off_cpu->stacks.entries.items[wait->stack - 1];
	const unaligned_u64 *words = (const unaligned_u64 *)stack.data;
	sample.stream_id = words[STACK_KIND];
	sample.chain_cut = words[STACK_CUT];
	sample.chain = words + STACK_CHAIN;
	sample.chain_count = stack.size / sizeof *words - STACK_CHAIN;
	if (sample.chain_count > 1) {
		sample.mode = sample.chain[0] == CONTEXT_KERNEL ? MODE_KERNEL : MODE_USER;
		sample.ip = sample.chain[1];
	}
	encode_sample(&off_cpu->out, &off_cpu->event.attr, &sample);
}

static uint64_t add_stack(struct off_cpu *off_cpu, const uint64_t *words, size_t count)
{
	return interner_add(&off_cpu->stacks, words, count * sizeof *words) + UINT64_C(1);
}

static void take_wait(void *context, const struct wait *taken)
{
	struct off_cpu *off_cpu = context;
	if (!off_cpu->is_counting)
		return;
	struct wait wait = *taken;
	if (wait.length < SHORT_WAIT && wait.stack == off_cpu->woken_stack)
		wait.stack = 0;
	if (!wait.stack)
		wait.stack = add_stack(
		    off_cpu, (uint64_t[]){wait.length < SHORT_WAIT ? WAIT_SHORT : WAIT_OTHER, CUT_NONE},
		    STACK_CHAIN);
	if (wait.length >= off_cpu->threshold) {
		write_wait(off_cpu, &wait);
		return;
	}
	uint64_t *sum = key_table_at(
	    &off_cpu->brief, (uint64_t[]){(uint64_t)wait.pid << 32 | (uint32_t)wait.tid, wait.stack});
	/* Laid end to end they stop before any exec, which would give the addresses a new meaning. */
	sum[0] = sum[0] ? sum[0] + wait.length : wait.end;
	sum[1] += wait.length;
}

static void write_brief_waits(struct off_cpu *off_cpu)
{
	for (uint32_t id = 0; id < off_cpu->brief.count; id++) {
		const uint64_t *key = key_table_key(&off_cpu->brief, id);
		const uint64_t *sum = key_table_values(&off_cpu->brief, id);
		write_wait(off_cpu, &(struct wait){sum[0], sum[1], key[1], (int32_t)(key[0] >> 32),
		                                   (int32_t)key[0]});
	}
	key_table_free(&off_cpu->brief);
}

struct error *off_cpu_open(struct off_cpu **result, const struct sampling_plan *plan,
                           struct target *target)
{
	struct off_cpu *off_cpu = *result = NEW(struct off_cpu);
	off_cpu->states = THREAD_STATES_INIT(take_wait, off_cpu);
	off_cpu->woken_stack = add_stack(off_cpu, (uint64_t[]){WAIT_CPU, CUT_NONE}, STACK_CHAIN);
	off_cpu->is_on = off_cpu->is_counting = !plan->options.is_delayed;
	off_cpu->brief = KEY_TABLE(2, 2);
	uint64_t threshold = MIN(plan->options.off_cpu_threshold, UINT32_MAX);
	off_cpu->threshold = threshold ? threshold * MILLISECOND : SHORT_WAIT;
	return error_wrap(switch_watch_open(&off_cpu->watch, plan, target), "--off-cpu");
}

void off_cpu_close(struct off_cpu **handle)
{
	struct off_cpu *off_cpu = *handle;
	if (!off_cpu)
		return;
	switch_watch_close(&off_cpu->watch);
	switch_news_free(&off_cpu->news);
	thread_states_free(&off_cpu->states);
	interner_free(&off_cpu->stacks);
	vec_free(&off_cpu->words);
	vec_free(&off_cpu->toggles);
	key_table_free(&off_cpu->brief);
	strbuf_free(&off_cpu->out.bytes);
	free(off_cpu);
	*handle = NULL;
}

struct event off_cpu_event(struct off_cpu *off_cpu, const struct event *first, uint32_t index)
{
	struct event_attr attr = {.type = EVENT_SOFTWARE,
	                          .size = first->attr.size,
	                          .config = SOFTWARE_BPF_OUTPUT,
	                          .sample_period = 1,
	                          .sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID |
	                                         SAMPLE_TIME | SAMPLE_STREAM_ID | SAMPLE_PERIOD |
	                                         SAMPLE_CALLCHAIN | SAMPLE_REGS_USER,
	                          .read_format = first->attr.read_format,
	                          .flags = BIT(ATTR_SAMPLE_ID_ALL) | BIT(ATTR_USE_CLOCKID),
	                          .clockid = first->attr.clockid,
	                          .sample_regs_user = first->attr.sample_regs_user,
	                          .sample_stack_user = LARGEST_STACK_COPY};
	attr_set(&attr, ATTR_EXCLUDE_KERNEL, !switch_watch_samples_kernel(off_cpu->watch));
	attr_mark_unwound(&attr);
	off_cpu->event =
	    (struct event){.attr = attr, .name = "offcpu-time", .leader = index, .group_size = 1};
	vec_push(&off_cpu->event.ids, OFF_CPU_ID);
	return off_cpu->event;
}

struct error *off_cpu_start(struct off_cpu *off_cpu)
{
	off_cpu->started_at = monotonic_now();
	return switch_watch_start(off_cpu->watch);
}

void off_cpu_switch(struct off_cpu *off_cpu, bool on)
{
	if (on != off_cpu->is_on)
		vec_push(&off_cpu->toggles, switch_watch_pause(off_cpu->watch, !on));
	off_cpu->is_on = on;
}

void off_cpu_cut(struct off_cpu *off_cpu)
{
	off_cpu->is_cut_due |= monotonic_now() - off_cpu->started_at > FIRST_READS;
}

void off_cpu_stop(struct off_cpu *off_cpu)
{
	switch_watch_stop(off_cpu->watch);
	off_cpu->is_cut_due = true;
}

static void unwind(struct off_cpu *off_cpu, struct recorder_unwinder *unwinder, uint64_t offset)
{
	struct sample sample;
	const struct raw_stack *raw = switch_news_stack(&off_cpu->news, offset, &sample);
	u64_vec *words = &off_cpu->words;
	vec_resize(words, STACK_CHAIN);
	for (uint32_t i = 0; i < sample.chain_count; i++)
		vec_push(words, sample.chain[i]);
	enum chain_cut cut = unwinder_unwind(unwinder, &sample, words);
	words->items[STACK_KIND] = raw->kind;
	words->items[STACK_CUT] = words->count > MOST_FRAMES ? CUT_TOO_DEEP : cut;
	struct thread_event event = raw->event;
	event.stack = add_stack(off_cpu, words->items, MIN(words->count, MOST_FRAMES));
	vec_push(&off_cpu->news.events, event);
}

/* Converts the queued records from `*done` on, up to a time. */
static void convert_until(struct off_cpu *off_cpu, struct recorder_unwinder *unwinder,
                          const struct queued_records *queued, size_t *done, uint64_t time)
{
	size_t end =
	    count_at_most(queued->order.items, queued->order.count, sizeof(struct sort_pair), time);
	if (end <= *done)
		return;
	struct queued_records part = *queued;
	part.order.items += *done;
	part.order.count = end - *done;
	*done = end;
	struct bytes records = unwinder_convert(unwinder, &part);
	strbuf_add(&off_cpu->out.bytes, records.data, records.size);
}

static void write_loss(struct off_cpu *off_cpu)
{
	struct encoder *out = &off_cpu->out;
	size_t begin = encode_record_begin(out, RECORD_LOST, 0);
	ENCODE_WORDS(out, OFF_CPU_ID, off_cpu->news.lost);
	encode_trailer(
	    out, begin, &off_cpu->event.attr,
	    &(struct record_trailer){.id = OFF_CPU_ID, .time = off_cpu->news.complete_until});
	encode_record_end(out, begin);
}

/* Of the waits in progress, those count that have lasted for `least` since they last did. */
static void count_until(struct off_cpu *off_cpu, uint64_t time, uint64_t least)
{
	struct thread_states *states = &off_cpu->states;
	thread_states_follow(states, &off_cpu->news.events, time);
	thread_states_end_spans(states, time);
	if (least != UINT64_MAX)
		thread_states_end_waits(states, time, least);
	write_brief_waits(off_cpu);
	if (off_cpu->is_counting)
		encode_cpu_spans(&off_cpu->out, &off_cpu->event, &states->spans);
	states->spans.count = 0;
}

static void follow_toggles(struct off_cpu *off_cpu)
{
	size_t kept = 0;
	vec_each (time, &off_cpu->toggles) {
		if (*time > off_cpu->news.complete_until) {
			off_cpu->toggles.items[kept++] = *time;
			continue;
		}
		count_until(off_cpu, *time, 0);
		off_cpu->is_counting ^= true;
	}
	off_cpu->toggles.count = kept;
}

struct bytes off_cpu_convert(struct off_cpu *off_cpu, struct recorder_unwinder *unwinder,
                             const struct queued_records *queued, bool is_live)
{
	struct switch_news *news = &off_cpu->news;
	size_t done = 0;
	off_cpu->out.bytes.size = 0;
	switch_watch_take(off_cpu->watch, news);
	/* The unwinder knows only the latest mappings, so each stack takes its turn among them. */
	vec_each (next, &news->stack_order) {
		convert_until(off_cpu, unwinder, queued, &done, next->key);
		unwind(off_cpu, unwinder, next->value);
	}
	convert_until(off_cpu, unwinder, queued, &done, UINT64_MAX);
	follow_toggles(off_cpu);
	count_until(off_cpu, news->complete_until,
	            off_cpu->is_cut_due ? 0
	            : is_live           ? LIVE_WAIT_PIECE
	                                : UINT64_MAX);
	off_cpu->is_cut_due = false;
	if (news->lost)
		write_loss(off_cpu);
	return encoded(&off_cpu->out);
}
