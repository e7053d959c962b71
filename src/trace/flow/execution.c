/* What a pass asks of an execution, and who runs in it. */
#include "trace/flow/state.h"

enum {
	/* Blocks, edges and tasks. Past this they are flushed, so that memory has a bound. */
	CACHE_LIMIT = 1 << 18,
	INHERITED_FIELDS = SAMPLE_TIME | SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU | SAMPLE_IDENTIFIER,
	HARDWARE_BRANCHES = 4,
};

void execution_settle_profile(struct trace *trace)
{
	/* A byte of trace stands for some 5 to 50 instructions, so this keeps thousands of samples. */
	const uint64_t least_bytes_per_period = 1024, longest_period = 10000;
	struct itrace_options *options = &trace->options;
	if (options->purpose != ITRACE_FOR_PROFILE || options->period_given)
		return;
	if (options->is_default)
		options->letters &= ~ITRACE_LETTER('b');
	options->unit = PERIOD_INSTRUCTIONS;
	options->is_scattered = true;
	options->period = 1;
	while (options->period < longest_period &&
	       trace->aux.size / least_bytes_per_period >= options->period * 10)
		options->period *= 10;
}

void execution_add_events(struct trace *trace, uint32_t pmu_type, uint64_t absent_fields,
                          struct execution_rules *rules)
{
	const struct itrace_options *options = &trace->options;
	const struct event *recorded = trace_recorded_event(trace, pmu_type);
	uint64_t fields = (recorded ? recorded->attr.sample_type & INHERITED_FIELDS : 0) | SAMPLE_IP |
	                  SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD;
	fields &= ~absent_fields;
	rules->branch_event = rules->instruction_event = NO_ID;
	if (itrace_has(options, 'b'))
		rules->branch_event =
		    trace_add_event(trace, pmu_type, NULL,
		                    (struct event_attr){.type = EVENT_HARDWARE,
		                                        .config = HARDWARE_BRANCHES,
		                                        .sample_period = 1,
		                                        .sample_type = fields | SAMPLE_ADDR});
	fields |= itrace_has(options, 'g') ? SAMPLE_CALLCHAIN : 0;
	fields |= itrace_has(options, 'l') ? SAMPLE_BRANCH_STACK : 0;
	if (itrace_has(options, 'i'))
		rules->instruction_event =
		    trace_add_event(trace, pmu_type, NULL,
		                    (struct event_attr){.type = EVENT_HARDWARE,
		                                        .config = HARDWARE_INSTRUCTIONS,
		                                        .sample_period = options->period,
		                                        .sample_type = fields});
}

/* Exact counts heed no --itrace letter. */
static bool asks_for(const struct trace_pass *pass, char letter)
{
	return !(pass->needs & TRACE_NEEDS_EXACT) && itrace_has(&pass->trace->options, letter);
}

static bool samples_by_time(const struct trace_pass *pass)
{
	const struct itrace_options *options = &pass->trace->options;
	return asks_for(pass, 'i') && options->period &&
	       (options->unit == PERIOD_NANOSECONDS || options->unit == PERIOD_TICKS);
}

static uint64_t period_of(const struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	uint64_t period = asks_for(pass, 'i') ? MIN(trace->options.period, (uint64_t)INT64_MAX) : 1;
	if (period && samples_by_time(pass) && trace->options.unit == PERIOD_TICKS) {
		struct aux_clock rate = {.shift = trace->aux.clock.shift,
		                         .multiplier = trace->aux.clock.multiplier};
		period = aux_clock_time(&rate, period);
	}
	return MAX(period, 1);
}

static bool makes_chains(const struct trace_pass *pass)
{
	return (asks_for(pass, 'g') || pass->needs & TRACE_NEEDS_EXACT) &&
	       pass->needs & TRACE_NEEDS_CHAIN;
}

static bool keeps_calls(const struct trace_pass *pass)
{
	return makes_chains(pass) || pass->needs & TRACE_NEEDS_DEPTH;
}

static bool keeps_branches(const struct trace_pass *pass)
{
	return asks_for(pass, 'l') && pass->needs & TRACE_NEEDS_BRANCHES;
}

bool execution_allows_cuts(const struct trace_pass *pass)
{
	return !samples_by_time(pass) && !keeps_branches(pass) && !asks_for(pass, 's') &&
	       !(pass->needs & TRACE_NEEDS_CYCLES);
}

struct error *execution_plan(struct trace_pass *pass)
{
	if (keeps_calls(pass)) {
		calls_prepare(pass);
		TRY(trace_pass_measure(pass));
		calls_replay(pass);
		return NULL;
	}
	for (size_t i = 1; period_of(pass) > 1 && i < pass->pieces.count; i++)
		if (trace_same_stream(&pass->pieces.items[i], &pass->pieces.items[i - 1]))
			return trace_pass_measure(pass);
	return NULL;
}

static void choose_events(struct execution_state *state)
{
	const struct trace_pass *pass = state->reader->pass;
	const struct execution_rules *rules = state->rules;
	state->is_exact = pass->needs & TRACE_NEEDS_EXACT;
	state->branch_event = state->is_exact ? EXACT_BRANCH : rules->branch_event;
	state->instruction_event = state->is_exact ? EXACT_INSTRUCTION : rules->instruction_event;
	if (state->reader->measuring)
		state->branch_event = state->instruction_event = NO_ID;
	state->wanted_kinds = (asks_for(pass, 'c') ? rules->call_kinds : 0) |
	                      (asks_for(pass, 'r') ? rules->return_kinds : 0);
	if (!state->wanted_kinds)
		state->wanted_kinds = UINT32_MAX;
}

struct execution *execution_new(struct trace_reader *reader, const struct execution_rules *rules)
{
	const struct trace_pass *pass = reader->pass;
	struct execution *execution = NEW(struct execution);
	struct execution_state *state = execution->state = NEW(struct execution_state);
	*state = (struct execution_state){.reader = reader,
	                                  .rules = rules,
	                                  .keeps_calls = keeps_calls(pass),
	                                  .makes_chains = makes_chains(pass),
	                                  .counts_cycles = pass->needs & TRACE_NEEDS_CYCLES,
	                                  .keeps_branches = keeps_branches(pass),
	                                  .samples_by_time = samples_by_time(pass),
	                                  .period = period_of(pass),
	                                  .is_scattered = reader->trace->options.is_scattered,
	                                  .tasks = KEY_TABLE(TASK_WORDS, 0),
	                                  .blocks = KEY_TABLE(3, 1),
	                                  .edges = KEY_TABLE(3, 1),
	                                  .calls.reader = reader};
	choose_events(state);
	bool each = pass->needs & (TRACE_NEEDS_EACH | TRACE_NEEDS_TIME) || asks_for(pass, 's');
	bool has_instructions = state->instruction_event != NO_ID;
	bool shows_targets = has_instructions && !state->is_exact && pass->needs & TRACE_NEEDS_DATA;
	state->sums_branches = !each;
	state->sums_instructions = has_instructions && !each && !shows_targets && state->period == 1 &&
	                           !state->samples_by_time && !state->keeps_calls &&
	                           !state->keeps_branches;
	execution->watches_branches = (each && state->branch_event != NO_ID) || shows_targets ||
	                              state->keeps_calls || state->keeps_branches;
	if (state->keeps_branches)
		state->branches =
		    NEW_ARRAY(struct branch_entry, (size_t)2 * reader->trace->options.branch_depth);
	return execution;
}

void execution_finish(struct execution *execution)
{
	struct execution_state *state = execution->state;
	blocks_flush(execution);
	vec_free(&state->calls.steps);
	vec_free(&state->chain);
	free(state->branches);
	free(state);
	free(execution);
}

void execution_begin(struct execution *execution, const struct trace_piece *piece)
{
	struct execution_state *state = execution->state;
	execution->instructions = state->last_sample = piece->units_before;
	execution->next_sample = UINT64_MAX;
	if (state->instruction_event != NO_ID && !state->sums_instructions && !state->samples_by_time) {
		state->last_sample -= piece->units_before % state->period;
		execution->next_sample = sample_after(state, piece->units_before);
	}
	state->task_id = NO_ID;
	state->turn = state->skipped = state->time_slot = execution->cycles = 0;
	memset(state->counted, 0, sizeof state->counted);
	state->branch_count = 0;
	if (state->keeps_calls)
		calls_begin_piece(&state->calls, piece);
}

void execution_end(struct execution *execution)
{
	struct execution_state *state = execution->state;
	release_held_sample(execution);
	calls_end_piece(&state->calls);
	state->reader->units = execution->instructions;
}

static bool change_task(struct execution *execution)
{
	struct execution_state *state = execution->state;
	struct trace_reader *reader = state->reader;
	state->task = *timeline_task(&reader->timeline, execution->pid, execution->tid,
	                             execution_moment(execution));
	const struct task_state *task = &state->task;
	int32_t cpu = reader->pass->needs & TRACE_NEEDS_CPU ? execution->cpu : -1;
	uint64_t key[TASK_WORDS] = {
	    [TASK_THREAD] = (uint64_t)execution->pid << 32 | (uint32_t)execution->tid,
	    [TASK_SPACES] = (uint64_t)task->space << 32 | task->kernel_space,
	    [TASK_NAME_AND_CPU] = (uint64_t)task->comm << 32 | (uint32_t)cpu,
	};
	if (state->task_id != NO_ID &&
	    !memcmp(key, key_table_key(&state->tasks, state->task_id), sizeof key))
		return false;
	if ((uint64_t)state->blocks.count + state->edges.count + state->tasks.count > CACHE_LIMIT)
		blocks_flush(execution);
	state->task_id = key_table_add(&state->tasks, key);
	return true;
}

bool execution_locate(struct execution *execution, int32_t pid, int32_t tid, int32_t cpu,
                      uint64_t time, uint64_t lookup_time)
{
	struct execution_state *state = execution->state;
	bool is_other_thread = state->task_id == NO_ID || tid != execution->tid;
	execution->tid = tid;
	execution->cpu = cpu;
	execution->time = time;
	state->lookup_time = lookup_time;
	if (pid != -1)
		execution->pid = pid;
	else if (is_other_thread || execution->pid == -1)
		execution->pid =
		    timeline_pid_of(state->reader->trace->timeline, tid, execution_moment(execution));
	if (is_other_thread)
		state->branch_count = 0;
	uint32_t former_name = state->task.comm;
	bool has_changed = change_task(execution);
	if (state->keeps_calls && (is_other_thread || state->task.comm != former_name))
		begin_stretch(execution);
	if (state->samples_by_time && state->instruction_event != NO_ID &&
	    time / state->period > state->time_slot) {
		state->time_slot = time / state->period;
		execution->next_sample = execution->instructions + 1;
	}
	return has_changed;
}
