#include "record/counting/counting.h"

#include "base/file.h"
#include "base/interner.h"
#include "base/refusal.h"
#include "record/control.h"
#include "record/counters.h"
#include "record/counting/parts.h"
#include "record/events/processors.h"
#include "record/workload.h"

#include <math.h>
#include <poll.h>
#include <unistd.h>

enum {
	MILLISECOND = 1000000,
	TASK_CHECK_MILLISECONDS = 100,
};

static const char *const usual_events[] = {
    ("context-switches,cpu-migrations,page-faults,task-clock,branch-misses,branches,cpu-cycles,"
     "instructions"),
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

/* A NULL divisor is the elapsed time. Clocks count in milliseconds. */
static const struct {
	const char *event, *divisor;
	double factor;
	const char *unit, *name;
} ratios[] = {
    {"context-switches", "clock", 1e3, "cs/sec", "cs_per_second"},
    {"cpu-migrations", "clock", 1e3, "migrations/sec", "migrations_per_second"},
    {"page-faults", "clock", 1e3, "faults/sec", "page_faults_per_second"},
    {"clock", NULL, 1e-3, "CPUs", "CPUs_utilized"},
    {"branch-misses", "branches", 100, "%", "branch_miss_rate"},
    {"branches", "clock", 1e-3, "M/sec", "branch_frequency"},
    {"cpu-cycles", "clock", 1e-6, "GHz", "cycles_frequency"},
    {"instructions", "cpu-cycles", 1, "instructions", "insn_per_cycle"},
    {"L1-dcache-load-misses", "L1-dcache-loads", 100, "%", "l1d_miss_rate"},
    {"LLC-load-misses", "LLC-loads", 100, "%", "llc_miss_rate"},
    {"L1-icache-load-misses", "L1-icache-loads", 100, "%", "l1i_miss_rate"},
    {"dTLB-load-misses", "dTLB-loads", 100, "%", "dtlb_miss_rate"},
    {"iTLB-load-misses", "iTLB-loads", 100, "%", "itlb_miss_rate"},
};

typedef VEC(struct count_row) row_vec;

/* A row's measurements so far. */
struct running_mean {
	struct count_row row; /* its value is their mean */
	size_t runs;
	double squares; /* of their distances from it */
};

struct counting {
	const struct counting_options *options;
	const string_vec *command;
	struct count_sink sink;
	struct workload workload;
	struct control control;
	struct parts parts;
	struct host host;
	struct target target;
	selector_vec events;
	VEC(struct reading) previous; /* of each counter, in the order of the events */
	VEC(struct running_mean) means;
	struct running_mean elapsed;
	struct count_table table;
	uint64_t start, last_measured;
	bool is_stopped; /* by the control channel */
};

static struct error *select_events(struct counting *counting)
{
	const struct counting_options *options = counting->options;
	selector_vec *events = &counting->events;
	if (options->no_events)
		return options->events.count || options->detail
		           ? error_new("-n counts nothing, so it cannot be combined with -e or -d")
		           : NULL;
	TRY(selectors_parse_words(events, &counting->host, &options->events));
	for (size_t level = options->events.count != 0; level <= MIN(options->detail, 3); level++)
		TRY(selectors_parse(events, &counting->host, usual_events[level]));
	vec_each (event, events) {
		if (!options->events.count && target_is_cpus(&counting->target) &&
		    text_equal(event->name, "task-clock")) {
			event->name = "cpu-clock";
			event->attr.config = SOFTWARE_CPU_CLOCK;
		}
		if (event->is_trace)
			return error_new("'%s' is a trace, which 'hotlens record' records", event->name);
	}
	const char *cgroups = options->target.cgroups;
	return cgroups ? selectors_assign_cgroups(events, &counting->host, cgroups) : NULL;
}

static struct error *counting_open(struct counting *counting, int command)
{
	const struct counting_options *options = counting->options;
	struct target *target = &counting->target;
	selectors_free(&counting->events);
	target_free(target);
	counting->previous.count = 0;
	TRY(target_resolve(target, &counting->host, &options->target, command));
	if (options->split >= SPLIT_CPU && !target_is_cpus(target))
		return refusal(
		    error_new("-A shows each CPU, and needs -a or -C, as --per-core and its like do"));
	if (options->split == SPLIT_THREAD && (target_is_cpus(target) || target->is_command))
		return refusal(error_new("--per-thread needs -p or -t"));
	if (options->all_user && options->all_kernel)
		return error_new("--all-user and --all-kernel together leave nothing to count");
	TRY(select_events(counting));
	TRY(processors_lead_metrics(&counting->events, &counting->host, false));
	vec_each (event, &counting->events) {
		struct event_attr *attr = &event->attr;
		bool is_uncore = event->pmu && event->pmu->is_uncore;
		if (is_uncore && !target_is_cpus(target))
			return error_new("'%s' counts for whole CPUs and not for a task; add -a", event->name);
		attr->sample_period = 0;
		attr->read_format = READ_TIME_ENABLED | READ_TIME_RUNNING;
		attr_set(attr, ATTR_INHERIT, !options->no_inherit && !target_is_cpus(target));
		attr_set(attr, ATTR_DISABLED, !event->is_member);
		attr_set(attr, ATTR_ENABLE_ON_EXEC,
		         !event->is_member && target->is_command && !options->delay &&
		             !options->starts_off);
		if (options->all_user || options->all_kernel) {
			attr_set(attr, ATTR_EXCLUDE_KERNEL, options->all_user);
			attr_set(attr, ATTR_EXCLUDE_USER, options->all_kernel);
		}
	}
	TRY(attach_counters(&counting->events, &counting->host, target, true));
	parts_find(&counting->parts, &counting->host, target);
	counting->sink.describe(counting->sink.context, &counting->events, false);
	return NULL;
}

/* A process lives while any of its threads does, be it one that started later. */
static bool is_alive(const struct thread_id *thread, bool as_process)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/status", thread->proc_pid,
	                                 as_process ? thread->proc_pid : thread->proc_tid);
	AUTO(strbuf_free) struct strbuf text = {0};
	error_free(file_read(path, 1 << 20, &text));
	const char *status = strbuf_string(&text);
	return text.size &&
	       (!strstr(status, "\nState:\tZ") || (as_process && !strstr(status, "\nThreads:\t1\n")));
}

static bool counting_has_tasks(const struct counting *counting)
{
	const struct target *target = &counting->target;
	vec_each (thread, &target->threads)
		if (is_alive(thread, target_is_processes(target) && !counting->options->no_inherit))
			return true;
	return target_is_cpus(target);
}

static void mean_add(struct running_mean *mean, struct count_row row)
{
	double before = mean->row.value, value = row.value;
	if (mean->runs && row.state != COUNT_MEASURED)
		return;
	row.enabled += mean->row.enabled;
	row.running += mean->row.running;
	mean->runs += row.state == COUNT_MEASURED;
	row.value = before + (value - before) / MAX(mean->runs, 1);
	mean->squares += (value - before) * (value - row.value);
	mean->row = row;
}

/* Adds a counter's change to the row. Each is scaled by itself, since CPUs differ in load. */
static void add_reading(const struct counting *counting, const struct selector *event,
                        const struct counter *counter, struct reading *before,
                        struct count_row *row)
{
	struct reading now;
	if (read(counter->fd, &now, sizeof now) != sizeof now)
		return;
	counting->sink.note_reading(counting->sink.context, event, &now);
	uint64_t enabled = now.enabled - before->enabled, running = now.running - before->running;
	/* On a hybrid CPU, a task's counter also rests while the task is on the other kind of core. */
	bool rests_by_design =
	    counter->cpu < 0 && counting->host.core_count > 1 && event->pmu && event->pmu->is_core;
	double value = (now.value - (event->is_level ? 0 : before->value)) * event->scale;
	if (counting->options->is_scaled && running && !rests_by_design && !event->is_level)
		value *= (double)enabled / running;
	row->value += value;
	row->enabled += enabled;
	row->running += running;
	row->state = running ? COUNT_MEASURED : row->state;
	*before = now;
}

static struct running_mean *mean_at(struct counting *counting, size_t index)
{
	if (index == counting->means.count)
		return vec_add(&counting->means);
	return &counting->means.items[index];
}

/* Adds the counts since the last call. `times` are by enum tool_event; all ones if unknown. */
static void counting_measure(struct counting *counting, const uint64_t *times)
{
	size_t next_mean = 0, next_counter = 0;
	mean_add(&counting->elapsed, (struct count_row){.value = times[TOOL_DURATION] / 1e9});
	vec_push(&counting->table.run_seconds, times[TOOL_DURATION] / 1e9);
	vec_each (event, &counting->events) {
		struct count_row empty = {.event = event->name,
		                          .unit = event->unit,
		                          .cgroup = event->cgroup,
		                          .part = "",
		                          .is_fraction = event->scale != floor(event->scale),
		                          .state = event->counters.count ? COUNT_NOT_COUNTED
		                                                         : COUNT_NOT_SUPPORTED};
		AUTO(interner_free) struct interner parts = {0};
		AUTO_VEC row_vec rows = {0};
		vec_each (counter, &event->counters) {
			if (next_counter == counting->previous.count)
				vec_push(&counting->previous, (struct reading){0});
			empty.part = parts_name(&counting->parts, &counting->host, counter);
			uint32_t index = interner_add_string(&parts, empty.part);
			if (!rows.items || index == rows.count)
				vec_push(&rows, empty);
			rows.items[index].counters++;
			add_reading(counting, event, counter, &counting->previous.items[next_counter++],
			            &rows.items[index]);
		}
		if (event->tool && times[event->tool] != UINT64_MAX) {
			empty.state = COUNT_MEASURED;
			empty.value = empty.enabled = empty.running = times[event->tool];
		}
		/* An event without counters has a row in each part, and a time in the first. */
		for (size_t i = 0; !event->counters.count && i < counting->parts.names.count; i++) {
			empty.part = counting->parts.names.items[i];
			if (interner_add_string(&parts, empty.part) == rows.count && !(event->tool && i))
				vec_push(&rows, empty);
		}
		if (!rows.count)
			vec_push(&rows, empty);
		vec_each (row, &rows)
			mean_add(mean_at(counting, next_mean++), *row);
	}
}

/* The name's length up to the event's own part: that of "cpu_core/", or 0. */
static size_t prefix_size(const char *name)
{
	return strchr(name, '/') ? strcspn(name, "/") + 1 : 0;
}

static bool is_event(const struct count_row *row, const char *name)
{
	const char *own = row->event + prefix_size(row->event);
	if (text_equal(name, "clock"))
		return is_event(row, "task-clock") || is_event(row, "cpu-clock");
	return row->state == COUNT_MEASURED && event_name_is(own, name);
}

/* What follows the event's own name, such as "u" in "cycles:u" and "cpu/cycles/u". */
static const char *qualifiers(const struct count_row *row)
{
	const char *own = row->event + prefix_size(row->event), *end = own + strcspn(own, ":/");
	return end + (*end != 0);
}

/* A clock runs whatever its modifiers are; other events must have counted the same code. */
static double find_divisor(const struct count_table *table, const struct count_row *row,
                           const char *name)
{
	if (!name)
		return table->elapsed.value;
	vec_each (other, &table->rows)
		if (is_event(other, name) && text_equal(other->part, row->part) &&
		    (text_equal(name, "clock") || text_equal(qualifiers(other), qualifiers(row))) &&
		    text_equal(other->cgroup ?: "", row->cgroup ?: "") &&
		    strncmp(other->event, row->event, prefix_size(other->event)) == 0)
			return other->value;
	return 0;
}

static void add_ratio(const struct count_table *table, struct count_row *row)
{
	for (size_t i = 0; i < ARRAY_COUNT(ratios); i++) {
		double divisor =
		    is_event(row, ratios[i].event) ? find_divisor(table, row, ratios[i].divisor) : 0;
		if (divisor)
			row->ratio = (struct count_ratio){ratios[i].unit, ratios[i].name,
			                                  ratios[i].factor * row->value / divisor};
	}
}

static struct count_row mean_result(const struct running_mean *mean)
{
	struct count_row row = mean->row;
	if (mean->runs > 1) {
		row.error = sqrt(mean->squares / (mean->runs - 1) / mean->runs);
		row.enabled /= mean->runs;
		row.running /= mean->runs;
	}
	row.error_percent = row.value ? 100 * row.error / row.value : 0;
	row.running_percent = row.running == row.enabled ? 100 : percent_of(row.running, row.enabled);
	return row;
}

static int compare_parts(const void *a, const void *b, void *rows)
{
	uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
	const struct count_row *row = rows;
	return strverscmp(row[first].part, row[second].part) ?: (first > second) - (first < second);
}

/* Brings the events of each core or socket together. */
static void order_by_part(struct count_table *table)
{
	AUTO_VEC u32_vec order = {0};
	AUTO_VEC row_vec rows = {0};
	vec_each (row, &table->rows) {
		vec_push(&order, row - table->rows.items);
		vec_push(&rows, *row);
	}
	vec_sort_with(&order, compare_parts, rows.items);
	for (size_t i = 0; i < order.count; i++)
		table->rows.items[i] = rows.items[order.items[i]];
}

/* Gives the sink the means of the measurements so far, and starts afresh. */
static struct error *hand_over(struct counting *counting)
{
	struct count_table *table = &counting->table;
	table->elapsed = mean_result(&counting->elapsed);
	table->runs = counting->elapsed.runs;
	table->rows.count = 0;
	vec_each (mean, &counting->means)
		vec_push(&table->rows, mean_result(mean));
	if (!counting->options->events.count || counting->options->detail)
		vec_each (row, &table->rows)
			add_ratio(table, row);
	if (table->split >= SPLIT_CORE)
		order_by_part(table);
	counting->means.count = 0;
	counting->elapsed = (struct running_mean){0};
	if (table->is_interval)
		table->elapsed.value = (counting->last_measured - counting->start) / 1e9;
	struct error *error = counting->sink.take(counting->sink.context, table);
	table->run_seconds.count = 0;
	return error;
}

static uint64_t usage_nanoseconds(struct timeval time)
{
	return nanoseconds((struct timespec){time.tv_sec, time.tv_usec * 1000});
}

static void measure(struct counting *counting, uint64_t now)
{
	const struct workload *workload = &counting->workload;
	struct count_table *table = &counting->table;
	table->has_usage = counting->target.is_command && !workload->pid && !table->is_interval;
	uint64_t user = usage_nanoseconds(workload->usage.ru_utime);
	uint64_t system = usage_nanoseconds(workload->usage.ru_stime);
	table->user_seconds = user / 1e9;
	table->system_seconds = system / 1e9;
	counting_measure(counting,
	                 (uint64_t[]){[TOOL_DURATION] = now - counting->last_measured,
	                              [TOOL_USER_TIME] = table->has_usage ? user : UINT64_MAX,
	                              [TOOL_SYSTEM_TIME] = table->has_usage ? system : UINT64_MAX});
	counting->last_measured = now;
}

/* Returns false if the control channel says to stop. */
static bool obey_control(struct counting *counting)
{
	struct runtime *runtime = counting->host.runtime;
	enum control_command command = control_next(&counting->control, &counting->events, runtime);
	if (command == CONTROL_EVLIST)
		counting->sink.describe(counting->sink.context, &counting->events, true);
	if (command)
		control_acknowledge(&counting->control, runtime);
	counting->is_stopped |= command == CONTROL_STOP;
	return !counting->is_stopped;
}

/* Returns false if the measurement is over before the deadline, which is 0 for none. */
static bool sleep_until(struct counting *counting, uint64_t deadline)
{
	bool watches_tasks = !counting->target.is_command && counting->target.threads.count;
	while (!workload_is_over(&counting->workload) && obey_control(counting) &&
	       (!watches_tasks || counting_has_tasks(counting))) {
		uint64_t now = monotonic_now();
		if (deadline && now >= deadline)
			return true;
		uint64_t left = deadline ? (deadline - now + MILLISECOND - 1) / MILLISECOND : INT32_MAX;
		struct pollfd sources[] = {{.fd = counting->workload.signal_fd, .events = POLLIN},
		                           {.fd = counting->control.fd, .events = POLLIN}};
		poll(sources, ARRAY_COUNT(sources),
		     MIN(left, watches_tasks ? TASK_CHECK_MILLISECONDS : INT32_MAX));
	}
	return false;
}

static struct error *count_until_over(struct counting *counting)
{
	const struct counting_options *options = counting->options;
	uint64_t end = options->timeout ? counting->start + options->timeout * MILLISECOND : 0;
	for (uint64_t number = 1; options->interval; number++) {
		uint64_t next = counting->start + number * options->interval * MILLISECOND;
		if (end && end <= next)
			break;
		if (!sleep_until(counting, next) || number == options->interval_limit)
			return NULL;
		measure(counting, monotonic_now());
		TRY(hand_over(counting));
	}
	sleep_until(counting, end);
	return NULL;
}

/* Runs the command of --pre or --post, which may be NULL, under the workload's signal handling. */
static struct error *run_hook(struct counting *counting, const char *option, const char *command)
{
	struct workload *workload = &counting->workload;
	if (!command || workload->stop_signal)
		return NULL;
	struct workload shell = *workload;
	shell.pid = 0;
	shell.gate_fd = -1;
	const char *words[] = {"/bin/sh", "-c", command};
	TRY(workload_prepare(&shell, &(string_vec){.items = words, .count = ARRAY_COUNT(words)},
	                     false));
	TRY(workload_start(&shell));
	workload_wait(&shell);
	workload_finish(&shell, counting->host.runtime);
	return shell.status || shell.stop_signal
	           ? error_new("the command of %s ended with status %d", option, shell.status)
	           : NULL;
}

static struct error *run_once(struct counting *counting)
{
	const struct counting_options *options = counting->options;
	struct workload *workload = &counting->workload;
	TRY(workload_prepare(workload, counting->command, false));
	TRY(counting_open(counting, workload->pid));
	TRY(run_hook(counting, "--pre", options->before));
	if (options->syncs)
		sync();
	if (!counting->target.is_command && !options->delay && !options->starts_off)
		counters_switch(&counting->events, true);
	counting->start = counting->last_measured = monotonic_now();
	TRY(workload_start(workload));
	if (options->delay) {
		sleep_until(counting, counting->start + options->delay * MILLISECOND);
		counters_switch(&counting->events, true);
		counting->start = counting->last_measured = monotonic_now();
	}
	TRY(count_until_over(counting));
	counters_switch(&counting->events, false);
	measure(counting, monotonic_now());
	workload_finish(workload, counting->host.runtime);
	return NULL;
}

/* Reads the stopped counters once more, against their start. */
static struct error *sum_intervals(struct counting *counting)
{
	uint64_t end = counting->last_measured;
	counting->previous.count = 0;
	counting->last_measured = counting->start;
	counting->table.is_interval = false;
	counting->table.is_summary = true;
	measure(counting, end);
	return hand_over(counting);
}

static const char *describe_subject(struct counting *counting)
{
	const struct target_options *target = &counting->options->target;
	struct arena *arena = &counting->host.arena;
	if (target->pids || target->tids)
		return arena_printf(arena, "%s id '%s'", target->pids ? "process" : "thread",
		                    target->pids ?: target->tids);
	if (target->cpus)
		return arena_printf(arena, "'CPU(s) %s'", target->cpus);
	if (target->all_cpus || target->cgroups || !counting->command->count)
		return "'system wide'";
	AUTO(strbuf_free) struct strbuf words = {0};
	vec_each (word, counting->command)
		strbuf_printf(&words, " %s", *word);
	return arena_printf(arena, "'%s'", strbuf_string(&words) + 1);
}

static struct error *run_all(struct counting *counting)
{
	const struct counting_options *options = counting->options;
	counting->table.subject = describe_subject(counting);
	counting->table.split = counting->parts.split = options->split;
	counting->parts.cache_level = options->cache_level;
	counting->table.is_interval = options->interval;
	TRY(control_open(&counting->control, options->control));
	TRY(workload_catch_signals(&counting->workload));
	for (uint64_t done = 1;; done++) {
		TRY(run_once(counting));
		bool is_last =
		    done == options->repeats || counting->workload.stop_signal || counting->is_stopped;
		struct error *failure = run_hook(counting, "--post", options->after);
		is_last |= failure != NULL;
		runtime_say_error(counting->host.runtime, SEVERITY_DAMAGE, failure);
		if (is_last || !options->repeats)
			TRY(hand_over(counting));
		if (is_last)
			return options->interval && options->sums_intervals ? sum_intervals(counting) : NULL;
	}
}

struct error *counting_run(const struct counting_options *options, const string_vec *command,
                           struct runtime *runtime, struct count_sink sink, int *exit_status)
{
	struct counting counting = {options, command, sink, .workload = WORKLOAD_INIT,
	                            .control = CONTROL_INIT};
	host_open(&counting.host, runtime);
	struct error *error = run_all(&counting);
	workload_close(&counting.workload);
	*exit_status = counting.workload.status;
	selectors_free(&counting.events);
	if (counting.target.cpus.count && !counting.target.is_some_cpus)
		host_say_new_cpus(&counting.host);
	target_free(&counting.target);
	vec_free(&counting.previous);
	vec_free(&counting.means);
	vec_free(&counting.table.rows);
	vec_free(&counting.table.run_seconds);
	parts_free(&counting.parts);
	control_close(&counting.control);
	host_close(&counting.host);
	return error;
}
