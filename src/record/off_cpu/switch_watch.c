#include "record/off_cpu/switch_watch.h"

#include "arch/registers.h"
#include "base/parallel.h"
#include "record/counters.h"
#include "record/events/stack_copies.h"
#include "record/events/terms.h"
#include "record/off_cpu/blocked_thread.h"
#include "record/recorder/ring_queue.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

/* Times are in nanoseconds. */
enum {
	/* These two leave time to read any wait of SHORT_WAIT. */
	LOOK_INTERVAL = 300000,
	WORTH_READING = 100000,
	SETTLING_TIME = 200000, /* between the time of a record and its being in a ring */
	READS_IN_A_LOOK = 64,
	/* Samples slow a program that switches more often in a second, so they pause. */
	STORM_RATE = 40000,
	CALM_RATE = 10000, /* far lower, since the samples themselves lower the rate */
	STORM_WINDOW = 4000000,
	CALM_WINDOW = 50000000,
	LARGEST_RING = 4 << 20,
	LARGEST_TOTAL = 64 << 20,
	COPIES_IN_A_RING = 32,
	SMALLEST_COPY = 8 << 10,
	LARGEST_COPY = 32 << 10,
	MOST_UNREAD_STACKS = 64 << 20,
};

/* An event with its rings. */
struct source {
	struct sampling_plan plan;
	ring_vec rings;
	struct event event;
	struct recording layout;
};

/* The words that are kept of each thread. */
enum {
	THREAD_PID,
	THREAD_CHANGED, /* the time of its latest switch */
	THREAD_RAN,     /* and of the latest onto a CPU */
	THREAD_SAMPLED, /* and of its latest sample */
	THREAD_IS_BLOCKED,
	THREAD_IS_LISTED, /* in `unread` */
	THREAD_WORDS,
};

struct switch_watch {
	struct host *host;
	const struct target *target;
	clockid_t clock;
	int own_pid;
	struct source switches, samples; /* the latter has no rings if the kernel may not be sampled */
	struct job job;
	atomic_bool is_stopping;
	uint64_t stopped_at;

	pthread_mutex_t lock; /* over what follows, and the rings */
	struct switch_news news;
	struct key_table threads; /* tid */
	u32_vec unread;           /* rows of the threads that may be blocked without a stack */
	struct sample_reader reader;
	struct strbuf scratch;
	uint64_t window_start, window_switches;
	bool is_in_storm, is_paused;
	int refusal; /* why the system did not let a stack be read, or 0 */
};

void switch_news_free(struct switch_news *news)
{
	vec_free(&news->events);
	strbuf_free(&news->stacks);
	vec_free(&news->stack_order);
}

const struct raw_stack *switch_news_stack(const struct switch_news *news, uint64_t offset,
                                          struct sample *sample)
{
	const struct raw_stack *raw = (const struct raw_stack *)(news->stacks.data + offset);
	const unaligned_u64 *chain = (const unaligned_u64 *)(raw + 1);
	const unaligned_u64 *registers = chain + raw->chain_count;
	const unaligned_u64 *copy = registers + __builtin_popcountll(raw->register_mask);
	*sample = (struct sample){
	    .pid = raw->event.pid,
	    .tid = raw->event.tid,
	    .chain = chain,
	    .chain_count = raw->chain_count,
	    .user_registers = {raw->abi, raw->register_mask, raw->register_mask ? registers : NULL},
	    .user_stack = {(const uint8_t *)copy, raw->stack_size},
	    .user_stack_space = raw->stack_space};
	return raw;
}

static uint64_t *thread_of(struct switch_watch *watch, int32_t tid)
{
	return key_table_at(&watch->threads, &(uint64_t){(uint32_t)tid});
}

static void add_stack(struct switch_watch *watch, struct thread_event event, enum wait_kind kind,
                      const struct sample *sample)
{
	struct strbuf *out = &watch->news.stacks;
	const struct sample_registers *registers = &sample->user_registers;
	if (out->size > MOST_UNREAD_STACKS)
		return;
	struct raw_stack raw = {.event = event,
	                        .kind = kind,
	                        .chain_count = sample->chain_count,
	                        .stack_size = sample->user_stack.size,
	                        .stack_space = sample->user_stack_space,
	                        .abi = registers->abi,
	                        .register_mask = registers->values ? registers->mask : 0};
	vec_push(&watch->news.stack_order, (struct sort_pair){event.time, out->size});
	strbuf_add(out, &raw, sizeof raw);
	strbuf_add(out, sample->chain, sample->chain_count * sizeof(uint64_t));
	if (registers->values)
		strbuf_add(out, registers->values,
		           __builtin_popcountll(raw.register_mask) * sizeof(uint64_t));
	strbuf_add(out, sample->user_stack.data, raw.stack_size);
	strbuf_repeat(out, 0, -out->size % 8);
	/* A read may have come too late, so it says nothing of the thread's next wait. */
	uint64_t *thread = thread_of(watch, event.tid);
	if (event.step == STEP_LAST_STACK)
		thread[THREAD_SAMPLED] = MAX(thread[THREAD_SAMPLED], event.time);
}

static void add_event(struct switch_watch *watch, const struct thread_event *event)
{
	if (event->pid == watch->own_pid)
		return;
	vec_push(&watch->news.events, *event);
	watch->window_switches += event->step == STEP_RUN;
	uint32_t row = key_table_add(&watch->threads, &(uint64_t){(uint32_t)event->tid});
	uint64_t *thread = key_table_values(&watch->threads, row);
	if (event->step == STEP_RUN)
		thread[THREAD_RAN] = MAX(thread[THREAD_RAN], event->time);
	if (event->time < thread[THREAD_CHANGED])
		return;
	thread[THREAD_PID] = event->pid;
	thread[THREAD_CHANGED] = event->time;
	thread[THREAD_IS_BLOCKED] = event->step == STEP_BLOCK;
	if (thread[THREAD_IS_BLOCKED] && !thread[THREAD_IS_LISTED]) {
		thread[THREAD_IS_LISTED] = true;
		vec_push(&watch->unread, row);
	}
}

static void take_switch(struct switch_watch *watch, const struct record *record)
{
	struct thread_event event;
	struct error *error = NULL;
	if (record->type == RECORD_LOST)
		watch->news.lost += load_u64(record->body.data + sizeof(uint64_t), false);
	else if (thread_event_read(&watch->switches.layout, record, &event, &error))
		add_event(watch, &event);
	error_free(error);
}

static void take_sample(struct switch_watch *watch, const struct record *record)
{
	const struct sample *sample = &watch->reader.sample;
	if (sample_parse_quietly(&watch->reader, record) && sample->tid > 0 &&
	    sample->pid != watch->own_pid)
		add_stack(watch,
		          (struct thread_event){sample->time, sample->time, 0, sample->pid, sample->tid,
		                                STEP_LAST_STACK},
		          WAIT_NONE, sample);
}

static void empty_rings(struct switch_watch *watch, struct source *source,
                        void (*take)(struct switch_watch *, const struct record *))
{
	vec_each (ring, &source->rings) {
		struct ring_content content = ring_peek(ring);
		struct bytes whole;
		for (uint64_t at = 0; (whole = ring_next_record(&content, &at, &watch->scratch)).size;) {
			struct record record = record_in_memory(whole);
			take(watch, &record);
		}
		ring_release(ring, &content);
	}
}

/* A sample comes before its switch, so in this order no switch is seen without its sample. */
static void empty_all_rings(struct switch_watch *watch)
{
	empty_rings(watch, &watch->switches, take_switch);
	empty_rings(watch, &watch->samples, take_sample);
}

static void read_thread(struct switch_watch *watch, int32_t pid, int32_t tid, uint64_t blocked_at)
{
	const struct arch *arch = host_arch();
	struct thread_event event = {
	    .since = clock_now(watch->clock), .pid = pid, .tid = tid, .step = STEP_BLOCKED_STACK};
	struct blocked_thread thread;
	watch->scratch.size = 0;
	void *copy = strbuf_extend(&watch->scratch, LARGEST_STACK_COPY);
	int reason =
	    blocked_thread_read(watch->host->proc_depth, tid, &thread, copy, LARGEST_STACK_COPY);
	event.time = clock_now(watch->clock);
	if (reason == EPERM || reason == EACCES || reason == ENOSYS)
		watch->refusal = reason;
	/* It was woken at once, and has not been given a CPU since. */
	if (reason == EAGAIN && event.time - blocked_at < SHORT_WAIT)
		add_stack(watch, event, WAIT_CPU, &(struct sample){0});
	if (reason || !arch)
		return;
	const struct arch_registers *registers = arch->registers;
	unsigned pc = registers->perf_pc, slot = registers->stack_slot;
	unsigned stack_pointer = registers->perf_numbers ? registers->perf_numbers[slot] : slot;
	uint64_t values[2];
	values[pc > stack_pointer] = thread.pc;
	values[pc <= stack_pointer] = thread.stack_pointer;
	add_stack(
	    watch, event, thread.kind,
	    &(struct sample){.user_registers = {arch->word_size == 8 ? REGISTERS_64 : REGISTERS_32,
	                                        BIT(pc) | BIT(stack_pointer), values},
	                     .user_stack = {copy, thread.stack_size},
	                     .user_stack_space = LARGEST_STACK_COPY});
}

static void read_blocked_threads(struct switch_watch *watch, uint64_t now)
{
	size_t kept = 0, reads = 0;
	vec_each (row, &watch->unread) {
		uint64_t *thread = key_table_values(&watch->threads, *row);
		bool lacks_stack =
		    thread[THREAD_IS_BLOCKED] && thread[THREAD_SAMPLED] <= thread[THREAD_RAN];
		thread[THREAD_IS_LISTED] = lacks_stack && (thread[THREAD_CHANGED] + WORTH_READING > now ||
		                                           reads++ >= READS_IN_A_LOOK);
		if (thread[THREAD_IS_LISTED])
			watch->unread.items[kept++] = *row;
		else if (lacks_stack)
			read_thread(watch, (int32_t)thread[THREAD_PID],
			            (int32_t)*key_table_key(&watch->threads, *row), thread[THREAD_CHANGED]);
	}
	watch->unread.count = kept;
}

static bool takes_samples(const struct switch_watch *watch)
{
	return watch->samples.rings.count && !watch->is_in_storm && !watch->is_paused;
}

static void heed_storms(struct switch_watch *watch, uint64_t now)
{
	uint64_t length = now - watch->window_start;
	if (length < (watch->is_in_storm ? CALM_WINDOW : STORM_WINDOW))
		return;
	bool is_storm =
	    watch->window_switches * SECOND / length > (watch->is_in_storm ? CALM_RATE : STORM_RATE);
	if (is_storm != watch->is_in_storm) {
		watch->is_in_storm = is_storm;
		counters_switch(&watch->samples.plan.events, takes_samples(watch));
	}
	watch->window_start = now;
	watch->window_switches = 0;
}

/* To be woken by each switch would slow the program more than to look now and then does. */
static void keep_looking(void *argument)
{
	struct switch_watch *watch = argument;
	ask_for_quick_wakeups();
	prctl(PR_SET_TIMERSLACK, 1);
	while (!watch->is_stopping) {
		pthread_mutex_lock(&watch->lock);
		uint64_t now = clock_now(watch->clock);
		empty_all_rings(watch);
		if (!watch->is_paused)
			read_blocked_threads(watch, now);
		heed_storms(watch, now);
		bool is_urgent = !takes_samples(watch) && !watch->is_paused;
		pthread_mutex_unlock(&watch->lock);
		nanosleep(&(struct timespec){.tv_nsec = is_urgent ? LOOK_INTERVAL : SHORT_WAIT}, NULL);
	}
}

static struct error *open_source(struct source *source, const struct sampling_plan *plan,
                                 struct target *target, struct event_attr attr, const char *name,
                                 uint64_t ring_size)
{
	struct host *host = plan->host;
	struct selector event = selector_of_pmu(host, host_pmu(host, "software"));
	const uint64_t shared = BIT(ATTR_INHERIT) | BIT(ATTR_USE_CLOCKID) | BIT(ATTR_SAMPLE_ID_ALL);
	attr.type = EVENT_SOFTWARE;
	attr.size = event.attr.size;
	attr.sample_period = 1;
	attr.sample_type |= SAMPLE_TID | SAMPLE_TIME;
	attr.clockid = plan->options.clock;
	attr.flags |= (plan->events.items->attr.flags & shared) | BIT(ATTR_DISABLED);
	event.attr = attr;
	event.name = name;
	source->plan = (struct sampling_plan){.host = host, .target = target, .ring_size = ring_size};
	vec_push(&source->plan.events, event);
	TRY(attach_counters(&source->plan.events, host, target, false));
	TRY(rings_map(&source->rings, &source->plan));
	source->event = (struct event){.attr = source->plan.events.items->attr, .name = name};
	return recording_of_events(&source->layout, "the kernel's buffer", &source->event, 1,
	                           host->runtime);
}

static uint64_t choose_ring_size(const struct sampling_plan *plan, const struct target *target,
                                 bool has_samples)
{
	uint64_t size = switch_ring_space(plan) >> has_samples;
	size_t rings = target->cpus.count ?: target->threads.count;
	while (!geteuid() && size < LARGEST_RING && 2 * size * rings <= LARGEST_TOTAL)
		size *= 2;
	return size;
}

struct error *switch_watch_open(struct switch_watch **result, const struct sampling_plan *plan,
                                struct target *target)
{
	struct switch_watch *watch = *result = NEW(struct switch_watch);
	*watch = (struct switch_watch){.host = plan->host,
	                               .target = target,
	                               .clock = plan->options.clock,
	                               .own_pid = getpid(),
	                               .is_paused = plan->options.is_delayed,
	                               .threads = KEY_TABLE(1, THREAD_WORDS)};
	pthread_mutex_init(&watch->lock, NULL);
	struct event_attr samples = {
	    .type = EVENT_SOFTWARE, .config = SOFTWARE_CONTEXT_SWITCHES, .flags = BIT(ATTR_DISABLED)};
	bool has_samples = !plan->options.all_user && host_arch() && !counter_probe(&samples);
	uint64_t ring_size = choose_ring_size(plan, target, has_samples);
	struct event_attr switches = {.config = SOFTWARE_DUMMY,
	                              .flags = BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV) |
	                                       BIT(ATTR_CONTEXT_SWITCH) | BIT(ATTR_TASK) |
	                                       BIT(ATTR_COMM) | BIT(ATTR_COMM_EXEC)};
	attr_set(&switches, ATTR_ENABLE_ON_EXEC, target->is_command);
	TRY(open_source(&watch->switches, plan, target, switches, "dummy:u", ring_size));
	if (!has_samples)
		return NULL;
	samples.flags |= BIT(ATTR_EXCLUDE_CALLCHAIN_USER);
	attr_set(&samples, ATTR_ENABLE_ON_EXEC, target->is_command && !watch->is_paused);
	samples.sample_type = SAMPLE_CALLCHAIN | SAMPLE_REGS_USER | SAMPLE_STACK_USER;
	samples.sample_stack_user = MIN(MAX(ring_size / COPIES_IN_A_RING, SMALLEST_COPY), LARGEST_COPY);
	TRY(register_list_parse("", &samples.sample_regs_user));
	TRY(open_source(&watch->samples, plan, target, samples, "context-switches", ring_size));
	sample_reader_init(&watch->reader, &watch->samples.layout);
	return NULL;
}

bool switch_watch_samples_kernel(const struct switch_watch *watch)
{
	return watch->samples.rings.count;
}

static void add_existing(struct switch_watch *watch, uint64_t time)
{
	AUTO_VEC thread_vec processes = {0}, all = {0};
	if (target_is_cpus(watch->target))
		processes_list(watch->host, &processes);
	vec_each (process, &processes)
		threads_list(watch->host, *process, &all);
	vec_each (thread, target_is_cpus(watch->target) ? &all : &watch->target->threads) {
		char state = thread_state_letter(thread->proc_tid);
		if (state && state != 'Z' && state != 'X')
			add_event(watch, &(struct thread_event){.time = time,
			                                        .pid = thread->pid,
			                                        .tid = thread->tid,
			                                        .step = state == 'R' ? STEP_RUN : STEP_BLOCK});
	}
}

struct error *switch_watch_start(struct switch_watch *watch)
{
	watch->window_start = clock_now(watch->clock);
	if (!watch->target->is_command) {
		counters_switch(&watch->switches.plan.events, true);
		counters_switch(&watch->samples.plan.events, takes_samples(watch));
		add_existing(watch, watch->window_start);
	}
	/* Signals are for the thread that runs the command. */
	sigset_t all, former;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	bool has_started = job_try_start(&watch->job, keep_looking, watch);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	return has_started ? NULL : error_new("--off-cpu: cannot start a thread");
}

uint64_t switch_watch_pause(struct switch_watch *watch, bool pauses)
{
	LOCK_SCOPE(&watch->lock);
	watch->is_paused = pauses;
	counters_switch(&watch->samples.plan.events, takes_samples(watch));
	return clock_now(watch->clock);
}

void switch_watch_take(struct switch_watch *watch, struct switch_news *news)
{
	struct switch_news *own = &watch->news, empty = *news;
	pthread_mutex_lock(&watch->lock);
	news->complete_until = watch->stopped_at ?: (uint64_t)clock_now(watch->clock) - SETTLING_TIME;
	empty_all_rings(watch);
	vec_each (event, &own->events)
		vec_push(&news->events, *event);
	news->stacks = own->stacks;
	news->stack_order = own->stack_order;
	news->lost = own->lost;
	own->stacks = empty.stacks;
	own->stack_order = empty.stack_order;
	own->events.count = own->stacks.size = own->stack_order.count = own->lost = 0;
	pthread_mutex_unlock(&watch->lock);
	sort_pairs(news->stack_order.items, news->stack_order.count);
}

void switch_watch_stop(struct switch_watch *watch)
{
	watch->stopped_at = clock_now(watch->clock);
	watch->is_stopping = true;
	job_wait(&watch->job);
	counters_switch(&watch->switches.plan.events, false);
	counters_switch(&watch->samples.plan.events, false);
	if (watch->refusal && !switch_watch_samples_kernel(watch))
		runtime_say(
		    watch->host->runtime, SEVERITY_WARNING,
		    "some waits have a length but no stack, since blocked threads could not be read "
		    "(%s); that takes the right to trace them, which the sysctl "
		    "kernel.yama.ptrace_scope or a container may withhold",
		    strerror(watch->refusal));
}

static void source_free(struct source *source)
{
	recording_close(&source->layout);
	rings_free(&source->rings);
	selectors_free(&source->plan.events);
}

void switch_watch_close(struct switch_watch **handle)
{
	struct switch_watch *watch = *handle;
	if (!watch)
		return;
	watch->is_stopping = true;
	job_wait(&watch->job);
	sample_reader_free(&watch->reader);
	source_free(&watch->switches);
	source_free(&watch->samples);
	switch_news_free(&watch->news);
	key_table_free(&watch->threads);
	vec_free(&watch->unread);
	strbuf_free(&watch->scratch);
	pthread_mutex_destroy(&watch->lock);
	free(watch);
	*handle = NULL;
}
