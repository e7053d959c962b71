/* The command stat. */
#include "base/output_file.h"
#include "cli/terminal.h"
#include "commands/record/options.h"
#include "commands/record/stat_text.h"
#include "record/counting/counting.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>

enum {
	INTERVALS_FOR_A_HEADING = 25,
};

struct stat_settings {
	struct counting_options counting;
	uint64_t log_fd;
	const char *separator, *output;
	bool appends, groups_digits, quiet;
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
    INTEGER('r', "repeat", "N", STAT, counting.repeats,
            "run N times, 0 for ever, and show means and errors"),
    FLAG('S', "sync", STAT, counting.syncs, "flush the disks before each run"),
    INTEGER('D', "delay", "MS", STAT, counting.delay, "start counting late"),
    INTEGER(0, "timeout", "MS", STAT, counting.timeout, "stop after this time"),
    INTEGER('I', "interval-print", "MS", STAT, counting.interval,
            "print the counts of each interval"),
    INTEGER(0, "interval-count", "N", STAT, counting.interval_limit, "stop after N intervals"),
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

struct stat_printer {
	struct output output;
	struct count_style style;
	uint64_t intervals;
	bool is_quiet;
};

static struct error *print_counts(void *context, const struct count_table *table)
{
	struct stat_printer *printer = context;
	AUTO(strbuf_free) struct strbuf text = {0};
	if (printer->style.is_interval && printer->intervals++ % INTERVALS_FOR_A_HEADING == 0)
		counts_interval_heading(table, &printer->style, &text);
	counts_text(table, &printer->style, &text);
	return printer->is_quiet ? NULL : output_write(&printer->output, &text);
}

static struct error *check_settings(const struct stat_settings *settings, const string_vec *words)
{
	const struct counting_options *counting = &settings->counting;
	if (words->count &&
	    (text_equal(words->items[0], "record") || text_equal(words->items[0], "report")))
		return error_new("'stat %s' is not supported; keep the counts with -x and -o",
		                 words->items[0]);
	if (counting->repeats != 1 && counting->interval)
		return error_new("-r and -I cannot be combined");
	if (counting->repeats != 1 && !words->count && !counting->timeout)
		return error_new("-r needs a command to repeat");
	if (settings->appends && !settings->output)
		return error_new("--append needs -o");
	if (counting->interval_limit && !counting->interval)
		return error_new("--interval-count needs -I");
	if (MAX(counting->interval, MAX(counting->timeout, counting->delay)) > INT32_MAX)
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

static struct error *run_stat(struct invocation *invocation, void *context)
{
	const struct stat_settings *settings = context;
	terminal_release(invocation->output);
	TRY(check_settings(settings, &invocation->arguments));
	AUTO(output_file_close) struct output_file file = {0};
	if (settings->output)
		TRY(open_output(invocation, settings, &file));
	const char *separator = settings->separator;
	locale_t locale = settings->groups_digits ? newlocale(LC_NUMERIC_MASK, "", NULL) : NULL;
	/* The decimal point stays a point, so a point cannot also group digits. */
	const char *thousands = locale ? nl_langinfo_l(THOUSEP, locale) : "";
	struct stat_printer printer = {
	    .is_quiet = settings->quiet,
	    .output = {.fd = settings->output ? file.own.fd : (int)settings->log_fd,
	               .name = settings->output ?: "the log"},
	    .style = {.separator = separator && text_equal(separator, "\\t") ? "\t" : separator,
	              .is_interval = settings->counting.interval,
	              .thousands = text_equal(thousands, ".") ? "," : thousands}};
	struct error *error =
	    counting_run(&settings->counting, &invocation->arguments, invocation->runtime,
	                 (struct count_sink){print_counts, &printer}, &invocation->exit_status);
	if (locale)
		freelocale(locale);
	return error;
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
        &(const struct stat_settings){
            .counting = {.target.any_cpu = true, .is_scaled = true, .repeats = 1},
            .log_fd = STDERR_FILENO,
            .groups_digits = true},
    .max_arguments = SIZE_MAX,
    .takes_command = true,
    .run = run_stat,
    .release = release_stat,
    .lacked_subcommands = (const char *const[]){"record", "report", NULL},
};
