#include "record/counting.h"

#include "base/file.h"
#include "record/attach.h"

#include <math.h>
#include <unistd.h>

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

void counting_init(struct counting *counting, const struct counting_options *options,
                   struct runtime *runtime)
{
	*counting = (struct counting){.options = options};
	host_open(&counting->host, runtime);
}

void counting_free(struct counting *counting)
{
	selection_free(&counting->events);
	target_free(&counting->target);
	vec_free(&counting->previous);
	vec_free(&counting->tallies);
	host_close(&counting->host);
}

static struct error *select_events(struct counting *counting)
{
	const struct counting_options *options = counting->options;
	selection *events = &counting->events;
	if (options->no_events)
		return options->events.count || options->detail
		           ? error_new("-n counts nothing, so it cannot be combined with -e or -d")
		           : NULL;
	TRY(selection_parse_words(events, &counting->host, &options->events));
	for (size_t level = options->events.count != 0; level <= MIN(options->detail, 3); level++)
		TRY(selection_parse(events, &counting->host, usual_events[level]));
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
	return cgroups ? selection_assign_cgroups(events, &counting->host, cgroups) : NULL;
}

struct error *counting_open(struct counting *counting, int command)
{
	const struct counting_options *options = counting->options;
	struct target *target = &counting->target;
	selection_free(&counting->events);
	target_free(target);
	counting->previous.count = 0;
	TRY(target_resolve(target, &counting->host, &options->target, command));
	if (options->per_cpu && !target_is_cpus(target))
		return error_new("-A shows each CPU, and needs -a or -C");
	if (options->all_user && options->all_kernel)
		return error_new("--all-user and --all-kernel together leave nothing to count");
	TRY(select_events(counting));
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
		         !event->is_member && target->is_command && !options->is_delayed);
		if (options->all_user || options->all_kernel) {
			attr_set(attr, ATTR_EXCLUDE_KERNEL, options->all_user);
			attr_set(attr, ATTR_EXCLUDE_USER, options->all_kernel);
		}
	}
	return attach_counters(&counting->events, &counting->host, target, true);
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

bool counting_has_tasks(const struct counting *counting)
{
	const struct target *target = &counting->target;
	vec_each (thread, &target->threads)
		if (is_alive(thread, target_is_processes(target) && !counting->options->no_inherit))
			return true;
	return target_is_cpus(target);
}

static void tally_add(struct tally *tally, struct count_row row)
{
	double before = tally->row.value, value = row.value;
	if (tally->runs && row.state != COUNT_MEASURED)
		return;
	row.enabled += tally->row.enabled;
	row.running += tally->row.running;
	tally->runs += row.state == COUNT_MEASURED;
	row.value = before + (value - before) / MAX(tally->runs, 1);
	tally->squares += (value - before) * (value - row.value);
	tally->row = row;
}

/* Adds a counter's change to the row. Each is scaled by itself, since CPUs differ in load. */
static void add_reading(const struct counting *counting, const struct selector *event,
                        const struct counter *counter, struct reading *before,
                        struct count_row *row)
{
	struct reading now;
	if (read(counter->fd, &now, sizeof now) != sizeof now)
		return;
	uint64_t enabled = now.enabled - before->enabled, running = now.running - before->running;
	/* On a hybrid CPU, a task's counter also rests while the task is on the other kind of core. */
	bool rests_by_design =
	    counter->cpu < 0 && counting->host.core_count > 1 && event->pmu && event->pmu->is_core;
	double value = (now.value - before->value) * event->scale;
	if (counting->options->is_scaled && running && !rests_by_design)
		value *= (double)enabled / running;
	row->value += value;
	row->enabled += enabled;
	row->running += running;
	row->state = running ? COUNT_MEASURED : row->state;
	*before = now;
}

static struct tally *tally_at(struct counting *counting, size_t index)
{
	if (index == counting->tallies.count)
		return vec_add(&counting->tallies);
	return &counting->tallies.items[index];
}

void counting_measure(struct counting *counting, const uint64_t *times)
{
	size_t next_tally = 0, next_counter = 0;
	tally_add(&counting->elapsed, (struct count_row){.value = times[TOOL_DURATION] / 1e9});
	vec_each (event, &counting->events) {
		struct count_row empty = {.event = event->name,
		                          .unit = event->unit,
		                          .cgroup = event->cgroup,
		                          .cpu = -1,
		                          .is_fraction = event->scale != floor(event->scale),
		                          .state = event->counters.count ? COUNT_NOT_COUNTED
		                                                         : COUNT_NOT_SUPPORTED};
		struct count_row row = empty;
		if (event->tool && times[event->tool] != UINT64_MAX) {
			row.state = COUNT_MEASURED;
			row.value = row.enabled = row.running = times[event->tool];
		}
		vec_each (counter, &event->counters) {
			if (next_counter == counting->previous.count)
				vec_push(&counting->previous, (struct reading){0});
			add_reading(counting, event, counter, &counting->previous.items[next_counter++], &row);
			if (!counting->options->per_cpu)
				continue;
			row.cpu = counter->cpu;
			tally_add(tally_at(counting, next_tally++), row);
			row = empty;
		}
		if (!counting->options->per_cpu || !event->counters.count)
			tally_add(tally_at(counting, next_tally++), row);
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
		return table->seconds;
	vec_each (other, &table->rows)
		if (is_event(other, name) && other->cpu == row->cpu &&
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

static struct count_row tally_result(const struct tally *tally)
{
	struct count_row row = tally->row;
	if (tally->runs > 1) {
		row.error = sqrt(tally->squares / (tally->runs - 1) / tally->runs);
		row.enabled /= tally->runs;
		row.running /= tally->runs;
	}
	return row;
}

void counting_take(struct counting *counting, struct count_table *table)
{
	struct count_row elapsed = tally_result(&counting->elapsed);
	table->runs = counting->elapsed.runs;
	table->seconds = elapsed.value;
	table->seconds_error = elapsed.error;
	table->rows.count = 0;
	vec_each (tally, &counting->tallies)
		vec_push(&table->rows, tally_result(tally));
	if (!counting->options->events.count || counting->options->detail)
		vec_each (row, &table->rows)
			add_ratio(table, row);
	counting->tallies.count = 0;
	counting->elapsed = (struct tally){0};
}
