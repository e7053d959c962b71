/* The command stat. */
#include "base/output_file.h"
#include "base/refusal.h"
#include "cli/terminal.h"
#include "commands/record/options.h"
#include "commands/record/stat_text.h"
#include "record/counting/counting.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <stdio.h>

enum {
	INTERVALS_FOR_A_HEADING = 25,
};

struct stat_settings {
	struct counting_options counting;
	struct count_style style;
	unsigned verbosity;
	uint64_t log_fd;
	const char *separator, *output;
	bool appends, groups_digits, quiet;
};

#define SPLIT_PARSER(name, split)                                           \
	static struct error *name(void *field, const char *value, bool negated) \
	{                                                                       \
		(void)value;                                                        \
		*(enum count_split *)field = negated ? SPLIT_NONE : (split);        \
		return NULL;                                                        \
	}

SPLIT_PARSER(split_by_thread, SPLIT_THREAD)
SPLIT_PARSER(split_by_cpu, SPLIT_CPU)
SPLIT_PARSER(split_by_core, SPLIT_CORE)
SPLIT_PARSER(split_by_cluster, SPLIT_CLUSTER)
SPLIT_PARSER(split_by_die, SPLIT_DIE)
SPLIT_PARSER(split_by_socket, SPLIT_SOCKET)
SPLIT_PARSER(split_by_node, SPLIT_NODE)

static struct error *split_by_cache(void *field, const char *value, bool negated)
{
	struct counting_options *options = field;
	options->split = negated ? SPLIT_NONE : SPLIT_CACHE;
	options->cache_level = 0;
	if (negated || !*value)
		return NULL;
	if ((*value | 0x20) != 'l' || value[1] < '1' || value[1] > '9' || value[2])
		return error_new("'%s' is not a level such as L2", value);
	options->cache_level = value[1] - '0';
	return NULL;
}

static struct error *parse_delay(void *field, const char *value, bool negated)
{
	struct counting_options *options = field;
	options->delay = 0;
	options->starts_off = !negated && text_equal(value, "-1");
	if (!negated && !options->starts_off && !text_to_u64(value, 10, &options->delay))
		return error_new("'%s' is neither a whole number nor -1", value);
	return NULL;
}

#define STAT struct stat_settings
#define NO_METRICS "vendor metrics are not supported; count their events with -e"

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
    CALLBACK('A', "no-aggr", NULL, STAT, counting.split, split_by_cpu, "show each CPU by itself"),
    INTEGER('r', "repeat", "N", STAT, counting.repeats,
            "run N times, 0 for ever, and show means and errors"),
    FLAG('S', "sync", STAT, counting.syncs, "flush the disks before each run"),
    CALLBACK('D', "delay", "MS", STAT, counting, parse_delay,
             "start counting late; with -1, when --control says so"),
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
    CALLBACK(0, "per-socket", NULL, STAT, counting.split, split_by_socket,
             "show each socket by itself"),
    CALLBACK(0, "per-die", NULL, STAT, counting.split, split_by_die, "show each die by itself"),
    CALLBACK(0, "per-cluster", NULL, STAT, counting.split, split_by_cluster,
             "show each cluster of cores by itself"),
    CALLBACK(0, "per-cache", "LEVEL", STAT, counting, split_by_cache,
             "show each cache by itself: those of the last level, or of one such as L2",
             .implied = "", .attached_only = true),
    CALLBACK(0, "per-core", NULL, STAT, counting.split, split_by_core, "show each core by itself"),
    CALLBACK(0, "per-node", NULL, STAT, counting.split, split_by_node,
             "show each NUMA node by itself"),
    REFUSED(0, "percore-show-thread", "see -A and --per-core"),
    CALLBACK(0, "per-thread", NULL, STAT, counting.split, split_by_thread,
             "show each thread of -p or -t by itself"),
    IGNORED(0, "no-merge", NULL, "each PMU's count is always shown by itself"),
    REFUSED(0, "hybrid-merge", "each PMU's count is always shown by itself"),
    REFUSED(0, "cputype", "name the PMU in the event, as in cpu_core/cycles/"),
    REFUSED(0, "pmu-filter", "name the PMU in the event, as in cpu_core/cycles/"),
    REFUSED(0, "for-each-cgroup", "repeat the event, and name a cgroup for each with -G"),
    FLAG('j', "json-output", STAT, style.is_json, "print a JSON object for each count"),
    COUNT('v', "verbose", STAT, verbosity,
          "show each counter's reading; twice, the attributes too"),
    FLAG(0, "table", STAT, style.lists_runs, "with -r, list the time of each run"),
    STRING(0, "pre", "COMMAND", STAT, counting.before, "run this shell command before each run"),
    STRING(0, "post", "COMMAND", STAT, counting.after, "run this shell command after each run"),
    REFUSED(0, "interval-clear", "intervals are printed one below the other"),
    FLAG(0, "summary", STAT, counting.sums_intervals, "with -I, end with the sum of the intervals"),
    FLAG(0, "no-csv-summary", STAT, style.hides_summary_word,
         "with -x, do not start its lines with 'summary'"),
    IGNORED(0, "affinity", NULL, "counters are read from wherever hotlens runs"),
    STRING(0, "control", "CHANNEL", STAT, counting.control, CONTROL_HELP),
    OPTIONS_END,
};

struct stat_printer {
	struct output output;
	struct count_style style;
	uint64_t intervals;
	unsigned verbosity;
	bool is_quiet;
};

static void describe_events(void *context, const selector_vec *events, bool is_asked)
{
	const struct stat_printer *printer = context;
	if (is_asked || printer->verbosity > 1)
		events_show(events, printer->verbosity > 1);
}

static void note_reading(void *context, const struct selector *event, const struct reading *reading)
{
	const struct stat_printer *printer = context;
	if (!printer->verbosity)
		return;
	AUTO(strbuf_free) struct strbuf name = {0};
	strbuf_puts_visible(&name, event->name);
	fprintf(stderr, "%s: %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", strbuf_string(&name),
	        reading->value, reading->enabled, reading->running);
}

static struct error *print_counts(void *context, const struct count_table *table)
{
	struct stat_printer *printer = context;
	AUTO(strbuf_free) struct strbuf text = {0};
	if (table->is_interval && printer->intervals++ % INTERVALS_FOR_A_HEADING == 0)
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
	if (counting->repeats != 1 && counting->split == SPLIT_THREAD)
		return error_new("-r and --per-thread cannot be combined");
	if (settings->style.lists_runs && counting->repeats < 2)
		return error_new("--table needs -r with 2 or more runs");
	if (settings->style.is_json && settings->separator)
		return error_new("-j and -x cannot be combined");
	if (counting->starts_off && !counting->control)
		return error_new("-D -1 needs --control, or nothing would be counted");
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
	if (settings->style.is_json)
		return NULL;
	char date[32];
	AUTO_FREE char *line = xasprintf("# started on %s\n", ctime_r(&(time_t){time(NULL)}, date));
	return write_all(file->own.fd, settings->output, line, strlen(line));
}

static struct error *run_stat(struct invocation *invocation, void *context)
{
	const struct stat_settings *settings = context;
	terminal_release(invocation->output);
	invocation->verbosity = settings->verbosity;
	TRY(refusal(check_settings(settings, &invocation->arguments)));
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
	    .verbosity = settings->verbosity,
	    .style = settings->style};
	printer.style.separator = separator && text_equal(separator, "\\t") ? "\t" : separator;
	printer.style.thousands = text_equal(thousands, ".") ? "," : thousands;
	struct error *error =
	    counting_run(&settings->counting, &invocation->arguments, invocation->runtime,
	                 (struct count_sink){print_counts, describe_events, note_reading, &printer},
	                 &invocation->exit_status);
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
