/* The command stat. */
#include "base/output_file.h"
#include "cli/record_options.h"
#include "cli/terminal.h"
#include "cli/workload.h"
#include "record/counters.h"
#include "record/counting.h"
#include "render/counts_text.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>

enum {
	MILLISECOND = 1000000,
	TASK_CHECK_MILLISECONDS = 100,
	INTERVALS_FOR_A_HEADING = 25,
};

struct stat_settings {
	struct counting_options counting;
	uint64_t repeats, interval, interval_limit, timeout, delay, log_fd;
	const char *separator, *output;
	bool appends, groups_digits, syncs, quiet;
};

#define STAT struct stat_settings
#define NO_METRICS "vendor metrics are not supported; count their events with -e"
#define NO_SUMS "counts are summed over all CPUs, or shown for each with -A"

static const struct option_spec stat_options[] = {
    INCLUDE(event_options, STAT, counting.events),
    INCLUDE(target_option_table, STAT, counting.target),
    COUNT('d', "detailed", STAT, counting.detail, "add cache events; up to three times"),
    FLAG('n', "null", STAT, counting.no_events, "count nothing, and only take the time"),
    FLAG('i', "no-inherit", STAT, counting.no_inherit, "do not follow new threads and processes"),
    FLAG(0, "all-user", STAT, counting.all_user, "count only in user space"),
    FLAG(0, "all-kernel", STAT, counting.all_kernel, "count only in the kernel"),
    FLAG(0, "scale", STAT, counting.is_scaled,
         "make up for the time that an event had no counter (default; see --no-scale)"),
    FLAG('A', "no-aggr", STAT, counting.per_cpu, "show each CPU by itself"),
    INTEGER('r', "repeat", "N", STAT, repeats,
            "run N times, 0 for ever, and show means and errors"),
    FLAG('S', "sync", STAT, syncs, "flush the disks before each run"),
    INTEGER('D', "delay", "MS", STAT, delay, "start counting late"),
    INTEGER(0, "timeout", "MS", STAT, timeout, "stop after this time"),
    INTEGER('I', "interval-print", "MS", STAT, interval, "print the counts of each interval"),
    INTEGER(0, "interval-count", "N", STAT, interval_limit, "stop after N intervals"),
    STRING('x', "field-separator", "TEXT", STAT, separator, "print fields with this between them"),
    FLAG('B', "big-num", STAT, groups_digits,
         "group digits as the locale does (default; see --no-big-num)"),
    STRING('o', "output", "FILE", STAT, output, "write here instead of to standard error"),
    FLAG(0, "append", STAT, appends, "add to the end of that file"),
    INTEGER(0, "log-fd", "N", STAT, log_fd, "write to this descriptor"),
    FLAG(0, "quiet", STAT, quiet, "print no counts"),
    REFUSED('M', "metrics", NO_METRICS),
    REFUSED(0, "metric-only", NO_METRICS),
    REFUSED(0, "metric-no-group", NO_METRICS),
    REFUSED(0, "metric-no-merge", NO_METRICS),
    REFUSED(0, "metric-no-threshold", NO_METRICS),
    REFUSED(0, "topdown", NO_METRICS),
    REFUSED(0, "td-level", NO_METRICS),
    REFUSED('T', "transaction", NO_METRICS),
    REFUSED(0, "smi-cost", NO_METRICS),
    REFUSED(0, "iostat", NO_METRICS),
    REFUSED(0, "record-tpebs", NO_METRICS),
    REFUSED(0, "tpebs-mode", NO_METRICS),
    REFUSED(0, "per-socket", NO_SUMS),
    REFUSED(0, "per-die", NO_SUMS),
    REFUSED(0, "per-cluster", NO_SUMS),
    REFUSED(0, "per-cache", NO_SUMS),
    REFUSED(0, "per-core", NO_SUMS),
    REFUSED(0, "per-node", NO_SUMS),
    REFUSED(0, "percore-show-thread", NO_SUMS),
    REFUSED(0, "per-thread", "counts are summed over all threads; -t counts one"),
    REFUSED(0, "no-merge", "each PMU's count is always shown by itself"),
    REFUSED(0, "hybrid-merge", "each PMU's count is always shown by itself"),
    REFUSED(0, "cputype", "name the PMU in the event, as in cpu_core/cycles/"),
    REFUSED(0, "pmu-filter", "name the PMU in the event, as in cpu_core/cycles/"),
    REFUSED(0, "for-each-cgroup", "repeat the event, and name a cgroup for each with -G"),
    REFUSED('j', "json-output", "use -x for output that programs can read"),
    REFUSED('v', "verbose", "'record --dry-run -v' shows an event's attributes"),
    REFUSED(0, "table", "only the mean and its error are shown"),
    REFUSED(0, "pre", "only the measured command is run"),
    REFUSED(0, "post", "only the measured command is run"),
    REFUSED(0, "interval-clear", "intervals are printed one below the other"),
    REFUSED(0, "summary", "intervals are not summed up"),
    REFUSED(0, "no-csv-summary", "intervals are not summed up"),
    REFUSED(0, "affinity", "counters are read from wherever hotlens runs"),
    REFUSED(0, "control", "there is no control channel; see -D and --timeout"),
    OPTIONS_END,
};

struct stat_run {
	const struct stat_settings *settings;
	struct invocation *invocation;
	struct counting counting;
	struct workload workload;
	struct output output;
	struct count_style style;
	struct count_table table;
	uint64_t start, last_measured, intervals;
};

static struct error *print_counts(struct stat_run *run)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	counting_take(&run->counting, &run->table);
	if (run->style.is_interval) {
		run->table.seconds = (run->last_measured - run->start) / 1e9;
		if (run->intervals++ % INTERVALS_FOR_A_HEADING == 0)
			counts_interval_heading(&run->table, &run->style, &text);
	}
	counts_text(&run->table, &run->style, &text);
	return run->settings->quiet ? NULL : output_write(&run->output, &text);
}

static uint64_t usage_nanoseconds(struct timeval time)
{
	return nanoseconds_of((struct timespec){time.tv_sec, time.tv_usec * 1000});
}

static void measure(struct stat_run *run)
{
	const struct workload *workload = &run->workload;
	struct count_table *table = &run->table;
	uint64_t now = monotonic_now();
	table->has_usage = run->counting.target.is_command && !workload->pid && !run->style.is_interval;
	uint64_t user = usage_nanoseconds(workload->usage.ru_utime);
	uint64_t system = usage_nanoseconds(workload->usage.ru_stime);
	table->user_seconds = user / 1e9;
	table->system_seconds = system / 1e9;
	counting_measure(&run->counting,
	                 (uint64_t[]){[TOOL_DURATION] = now - run->last_measured,
	                              [TOOL_USER_TIME] = table->has_usage ? user : UINT64_MAX,
	                              [TOOL_SYSTEM_TIME] = table->has_usage ? system : UINT64_MAX});
	run->last_measured = now;
}

/* False if the measurement is over before the deadline, which is 0 for none. */
static bool sleep_until(struct stat_run *run, uint64_t deadline)
{
	bool watches_tasks = !run->counting.target.is_command && run->counting.target.threads.count;
	while (!workload_is_over(&run->workload) &&
	       (!watches_tasks || counting_has_tasks(&run->counting))) {
		uint64_t now = monotonic_now();
		if (deadline && now >= deadline)
			return true;
		uint64_t left = deadline ? (deadline - now + MILLISECOND - 1) / MILLISECOND : INT32_MAX;
		workload_await_signal(&run->workload,
		                      MIN(left, watches_tasks ? TASK_CHECK_MILLISECONDS : INT32_MAX));
	}
	return false;
}

static struct error *count_until_over(struct stat_run *run)
{
	const struct stat_settings *settings = run->settings;
	uint64_t end = settings->timeout ? run->start + settings->timeout * MILLISECOND : 0;
	for (uint64_t number = 1; settings->interval; number++) {
		uint64_t next = run->start + number * settings->interval * MILLISECOND;
		if (end && end <= next)
			break;
		if (!sleep_until(run, next) || number == settings->interval_limit)
			return NULL;
		measure(run);
		TRY(print_counts(run));
	}
	sleep_until(run, end);
	return NULL;
}

static struct error *run_once(struct stat_run *run)
{
	const struct stat_settings *settings = run->settings;
	struct workload *workload = &run->workload;
	if (settings->syncs)
		sync();
	TRY(workload_prepare(workload, &run->invocation->arguments, false));
	TRY(counting_open(&run->counting, workload->pid));
	if (!run->counting.target.is_command && !settings->delay)
		counters_switch(&run->counting.events, true);
	run->start = run->last_measured = monotonic_now();
	TRY(workload_start(workload));
	if (settings->delay) {
		sleep_until(run, run->start + settings->delay * MILLISECOND);
		counters_switch(&run->counting.events, true);
		run->start = run->last_measured = monotonic_now();
	}
	TRY(count_until_over(run));
	counters_switch(&run->counting.events, false);
	measure(run);
	bool is_cut_short = workload->pid && !workload->stop_signal;
	workload_say_if_killed(workload, run->invocation->runtime);
	workload_end(workload);
	workload->status = is_cut_short ? 0 : workload->status;
	return NULL;
}

static const char *describe_subject(struct stat_run *run)
{
	const struct target_options *target = &run->settings->counting.target;
	struct arena *arena = &run->counting.host.arena;
	if (target->pids || target->tids)
		return arena_printf(arena, "%s id '%s'", target->pids ? "process" : "thread",
		                    target->pids ?: target->tids);
	if (target->cpus)
		return arena_printf(arena, "'CPU(s) %s'", target->cpus);
	if (target->all_cpus || target->cgroups || !run->invocation->arguments.count)
		return "'system wide'";
	AUTO(strbuf_free) struct strbuf words = {0};
	vec_each (word, &run->invocation->arguments)
		strbuf_printf(&words, " %s", *word);
	return arena_printf(arena, "'%s'", strbuf_string(&words) + 1);
}

static struct error *run_all(struct stat_run *run)
{
	const struct stat_settings *settings = run->settings;
	run->table.subject = describe_subject(run);
	TRY(workload_catch_signals(&run->workload));
	for (uint64_t done = 1;; done++) {
		TRY(run_once(run));
		bool is_last = done == settings->repeats || run->workload.stop_signal;
		if (is_last || !settings->repeats)
			TRY(print_counts(run));
		if (is_last)
			return NULL;
	}
}

static struct error *check_settings(const struct stat_settings *settings, const string_vec *words)
{
	if (words->count &&
	    (text_equal(words->items[0], "record") || text_equal(words->items[0], "report")))
		return error_new("'stat %s' is not supported; keep the counts with -x and -o",
		                 words->items[0]);
	if (settings->repeats != 1 && settings->interval)
		return error_new("-r and -I cannot be combined");
	if (settings->repeats != 1 && !words->count && !settings->timeout)
		return error_new("-r needs a command to repeat");
	if (settings->appends && !settings->output)
		return error_new("--append needs -o");
	if (settings->interval_limit && !settings->interval)
		return error_new("--interval-count needs -I");
	if (MAX(settings->interval, MAX(settings->timeout, settings->delay)) > INT32_MAX)
		return error_new("a time can be at most %d milliseconds", INT32_MAX);
	if (settings->log_fd > INT32_MAX || fcntl(settings->log_fd, F_GETFD) < 0)
		return error_new("the descriptor of --log-fd is not open");
	return NULL;
}

static struct error *open_output(struct invocation *invocation,
                                 const struct stat_settings *settings, struct output_file *file)
{
	struct inputs *inputs = &invocation->runtime->inputs;
	const string_vec *words = &invocation->arguments;
	if (words->count && strchr(words->items[0], '/'))
		inputs_add(inputs, words->items[0], NULL, INPUT_SETTING);
	TRY(output_file_open_log(file, inputs, settings->output, settings->appends));
	char date[32];
	AUTO_FREE char *line = xasprintf("# started on %s\n", ctime_r(&(time_t){time(NULL)}, date));
	return write_all(file->own.fd, settings->output, line, strlen(line));
}

static struct error *stat_with(struct invocation *invocation, struct stat_settings *settings)
{
	TRY(check_settings(settings, &invocation->arguments));
	AUTO(output_file_close) struct output_file file = {0};
	if (settings->output)
		TRY(open_output(invocation, settings, &file));
	const char *separator = settings->separator;
	locale_t locale = settings->groups_digits ? newlocale(LC_NUMERIC_MASK, "", NULL) : NULL;
	/* The decimal point stays a point, so a point cannot also group digits. */
	const char *thousands = locale ? nl_langinfo_l(THOUSEP, locale) : "";
	struct stat_run run = {
	    .settings = settings,
	    .invocation = invocation,
	    .workload = WORKLOAD_INIT,
	    .output = {.fd = settings->output ? file.own.fd : (int)settings->log_fd,
	               .name = settings->output ?: "the log"},
	    .style = {.separator = separator && text_equal(separator, "\\t") ? "\t" : separator,
	              .is_interval = settings->interval,
	              .thousands = text_equal(thousands, ".") ? "," : thousands}};
	settings->counting.is_delayed = settings->delay;
	counting_init(&run.counting, &settings->counting, invocation->runtime);
	struct error *error = run_all(&run);
	workload_close(&run.workload);
	invocation->exit_status = run.workload.status;
	counting_free(&run.counting);
	vec_free(&run.table.rows);
	if (locale)
		freelocale(locale);
	return error;
}

static struct error *run_stat(struct invocation *invocation, void *context)
{
	struct stat_settings *settings = context;
	terminal_release(invocation->output);
	return stat_with(invocation, settings);
}

static void release_stat(void *context)
{
	struct stat_settings *settings = context;
	vec_free(&settings->counting.events);
}

const struct command stat_command = {
    .name = "stat",
    .summary = "count events while a command runs, in running processes or on the whole machine",
    .arguments = "[[--] COMMAND...]",
    .examples = "hotlens stat -r 5 ./program\n"
                "hotlens stat -e cycles,instructions -I 1000 -p PID\n",
    .options = stat_options,
    .settings_size = sizeof(struct stat_settings),
    .defaults =
        &(const struct stat_settings){.counting = {.target.any_cpu = true, .is_scaled = true},
                                      .repeats = 1,
                                      .log_fd = STDERR_FILENO,
                                      .groups_digits = true},
    .max_arguments = SIZE_MAX,
    .takes_command = true,
    .run = run_stat,
    .release = release_stat,
    .lacked_subcommands = (const char *const[]){"record", "report", NULL},
};
