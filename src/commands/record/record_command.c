/* The commands record, mem record and c2c record. */
#include "cli/config.h"
#include "cli/terminal.h"
#include "commands/record/options.h"
#include "image/jit/runtimes.h"
#include "record/recorder/run.h"

#include <inttypes.h>
#include <stdio.h>

enum {
	HIGHEST_COMPRESSION = 22
};

struct record_settings {
	struct record_options record;
	const char *output;
	uint64_t compression;
	unsigned verbosity;
	bool quiet, no_cache, dry_run, jit, for_latency;
	char own_filter[32];
};

static struct error *parse_max_size(void *field, const char *value, bool negated)
{
	return parse_size(negated ? "0" : value, 1, field);
}

/* "-1", "MS", or "FROM-TO,FROM-TO" */
static struct error *parse_delay(void *field, const char *value, bool negated)
{
	struct record_options *options = field;
	u64_vec *times = &options->switch_times;
	options->starts_off = !negated && text_equal(value, "-1");
	times->count = 0;
	if (negated || options->starts_off || text_equal(value, "0"))
		return NULL;
	for (const char *at = value; *at >= '0' && *at <= '9'; at++) {
		char *end;
		uint64_t time = strtoull(at, &end, 10);
		if (times->count && time <= *vec_last(times))
			break;
		vec_push(times, time);
		at = end;
		if (!*at && (times->count == 1 || times->count % 2 == 0))
			return NULL;
		if (*at != (times->count % 2 ? '-' : ','))
			break;
	}
	return error_new("'%s' is neither milliseconds nor rising ranges such as 10-20,50-80", value);
}

static struct error *parse_synthesis(void *field, const char *value, bool negated)
{
	enum synthesis *synthesis = field;
	if (negated || text_equal(value, "no"))
		*synthesis = SYNTHESIZE_NOTHING;
	else if (text_equal(value, "cgroup"))
		*synthesis = SYNTHESIZE_CGROUPS;
	else if (text_equal(value, "task"))
		*synthesis = SYNTHESIZE_TASKS;
	else if (text_equal(value, "all") || text_equal(value, "mmap"))
		*synthesis = SYNTHESIZE_ALL;
	else
		return error_new("'%s' is not all, mmap, task, cgroup or no", value);
	return NULL;
}

/* Small letters are units of time, and capitals of size. */
static bool parse_limit(const char *text, struct rotation *rotation)
{
	static const char letters[] = "smhdBKMG";
	static const uint64_t units[] = {SECOND, 60 * SECOND, 3600 * SECOND, 86400 * SECOND,
	                                 1,      1 << 10,     1 << 20,       1 << 30};
	char *end;
	uint64_t number = strtoull(text, &end, 10);
	const char *letter = *end && !end[1] ? strchr(letters, *end) : NULL;
	return letter && number && *text != '-' &&
	       !__builtin_mul_overflow(number, units[letter - letters],
	                               *end >= 'a' ? &rotation->span : &rotation->size);
}

static struct error *parse_rotation(void *field, const char *value, bool negated)
{
	struct rotation *rotation = field;
	*rotation = (struct rotation){.is_wanted = !negated, .most_files = rotation->most_files};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(value ?: "", ",", &arena, &words);
	vec_each (word, &words)
		if (!text_equal(*word, "signal") && !parse_limit(*word, rotation))
			return error_new("'%s' is not signal, a size such as 100M or a time such as 30s",
			                 *word);
	return NULL;
}

static struct error *parse_snapshot(void *field, const char *value, bool negated)
{
	struct snapshot_request *request = field;
	*request =
	    (struct snapshot_request){.is_wanted = !negated, .at_exit = !negated && *value == 'e'};
	return negated || !value[request->at_exit]
	           ? NULL
	           : parse_size(value + request->at_exit, 1, &request->size);
}

static struct error *exclude_recorder(void *field, const char *value, bool negated)
{
	(void)value;
	struct record_settings *settings = field;
	snprintf(settings->own_filter, sizeof settings->own_filter, "common_pid != %d", (int)getpid());
	if (!negated)
		vec_push(&settings->record.events, (struct event_word){settings->own_filter, true});
	return NULL;
}

#define RECORD struct record_settings

static const struct option_spec record_options[] = {
    INCLUDE(event_options, RECORD, record.events),
    OPTION(OPTION_CALLBACK, 0, "exclude-perf", NULL, 0,
           "leave the recorder out of the tracepoints before it", .parse = exclude_recorder),
    INCLUDE(target_option_table, RECORD, record.target),
    STRING('u', "uid", "USER", RECORD, record.target.user, "watch the processes of a user"),
    FLAG(0, "per-thread", RECORD, record.target.any_cpu,
         "use a buffer for each thread, and follow no new ones"),
    INCLUDE(sampling_option_table, RECORD, record.sampling),
    CALLBACK('D', "delay", "MS", RECORD, record, parse_delay,
             "start late, only in ranges such as 10-20,50-80, or with -1 when --control says so"),
    STRING('o', "output", "FILE", RECORD, output,
           "the recording, or - (default: perf.data, or standard output if that is a pipe)"),
    INTEGER('z', "compression-level", "N", RECORD, compression,
            "compress with zstd, at level 1 to 22", .implied = "1", .attached_only = true),
    CALLBACK(0, "max-size", "SIZE", RECORD, record.max_size, parse_max_size,
             "stop when the recording has this size, as in 100M"),
    FLAG('N', "no-buildid-cache", RECORD, no_cache, "do not copy binaries to the build-id cache"),
    FLAG('B', "no-buildid", RECORD, record.no_build_ids, "neither copy nor list binaries"),
    FLAG(0, "buildid-all", RECORD, record.all_build_ids,
         "copy and list binaries without samples too"),
    CALLBACK(0, "synth", "WHAT", RECORD, record.synthesis, parse_synthesis,
             "which records to make for running tasks: all, mmap, task, cgroup or no",
             .words = "all mmap task cgroup no"),
    INTEGER('r', "realtime", "N", RECORD, record.priority,
            "run the recorder at this SCHED_FIFO priority"),
    FLAG(0, "jit", RECORD, jit,
         "have the command's Python, Node.js, JVM or .NET name its compiled code"),
    FLAG(0, "dry-run", RECORD, dry_run, "check the options and events, and record nothing"),
    COUNT('v', "verbose", RECORD, verbosity, "show the attributes of the events"),
    FLAG('q', "quiet", RECORD, quiet, "print only warnings and errors"),
    IGNORED(0, "timestamp-boundary", NULL, "the first and last sample's times are always recorded"),
    FLAG(0, "latency", RECORD, for_latency,
         "record the context switches that 'report --latency' needs"),
    FLAG(0, "overwrite", RECORD, record.overwrites,
         "keep only the newest samples, as many as -m holds, and write them at the end or on "
         "SIGUSR2"),
    IGNORED(0, "tail-synthesize", NULL, "every file has the tasks and mappings of its samples"),
    CALLBACK('S', "snapshot", "[e][SIZE]", RECORD, record.snapshot, parse_snapshot,
             "write only the newest part of a trace: on SIGUSR2, and with e at the end",
             .implied = "", .attached_only = true),
    REFUSED(0, "aux-sample", "traces are recorded whole, not inside samples"),
    CALLBACK(0, "switch-output", "WHEN", RECORD, record.rotation, parse_rotation,
             "start a new file on SIGUSR2, or after a size or time such as 100M or 30s",
             .implied = "signal", .attached_only = true),
    REFUSED(0, "switch-output-event",
            "a new file starts on a signal, a size, a time or a command of --control"),
    INTEGER(0, "switch-max-files", "N", RECORD, record.rotation.most_files,
            "keep only the newest N of those files"),
    FLAG(0, "timestamp-filename", RECORD, record.stamps_name,
         "add the time of day to the name of the file"),
    STRING(0, "control", "CHANNEL", RECORD, record.control, CONTROL_HELP),
    IGNORED(0, "threads", "SPEC", "one thread reads all buffers; see -m", .implied = "",
            .attached_only = true),
    IGNORED(0, "aio", "N", "buffers are written directly", .implied = "", .attached_only = true),
    IGNORED(0, "affinity", "node|cpu",
            "the recorder stays where the scheduler puts it; use taskset"),
    IGNORED(0, "mmap-flush", "SIZE", "a buffer is written when half full, and ten times a second"),
    IGNORED(0, "num-thread-synthesize", "N", "one thread lists the running tasks"),
    IGNORED(0, "proc-map-timeout", "MS", "a process's mappings are always read to the end"),
    FLAG(0, "kcore", RECORD, record.copies_kcore,
         "make the recording a folder, with a copy of the kernel's code"),
    IGNORED(0, "vmlinux", "FILE", "recording needs no vmlinux; give it to the command that reads"),
    IGNORED(0, "debuginfod", "URLS", "debug files are fetched by the command that reads",
            .implied = "", .attached_only = true),
    REFUSED(0, "setup-filter", "it needs BPF"),
    OPTIONS_END,
};

static void show_piece(const char *name)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts_visible(&text, name);
	fprintf(stderr, "[ hotlens record: Dump %s ]\n", strbuf_string(&text));
}

static void list_events(const selector_vec *events)
{
	events_show(events, false);
}

static void show_totals(const struct record_totals *totals, const struct record_settings *settings,
                        const struct record_run *run)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_printf(&text, "[ hotlens record: Captured and wrote %.3f MB ",
	              totals->bytes / 1048576.0);
	if (run->earlier_files)
		strbuf_printf(&text, "in %" PRIu64 " files, the last ", run->earlier_files + 1);
	strbuf_puts_visible(&text, run->output.name);
	strbuf_printf(&text, " (%" PRIu64 " samples", totals->samples);
	if (totals->trace_bytes)
		strbuf_printf(&text, ", %.3f MB of trace", totals->trace_bytes / 1048576.0);
	if (settings->compression)
		strbuf_printf(&text, ", %.3f MB before compression",
		              totals->uncompressed_bytes / 1048576.0);
	strbuf_puts(&text, "); ");
	run_times_describe(&totals->times, &text);
	fprintf(stderr, "%s ]\n", strbuf_string(&text));
}

static struct error *apply_configuration(const struct config *config,
                                         struct record_settings *settings)
{
	const char *build_ids = config_get(config, "record.build-id") ?: "";
	settings->no_cache |= text_equal(build_ids, "no-cache");
	settings->record.no_build_ids |= text_equal(build_ids, "skip");
	return stack_request_configure(config, "record.call-graph", &settings->record.sampling.stacks);
}

static struct error *record_with(struct invocation *invocation, struct record_settings *settings,
                                 struct record_run *run)
{
	if (settings->compression > HIGHEST_COMPRESSION)
		return error_new("the highest level of -z is %d", HIGHEST_COMPRESSION);
	settings->record.compression_level = settings->compression;
	settings->record.stamps_name |= settings->record.rotation.is_wanted;
	if (settings->for_latency)
		settings->record.sampling.switches = TRISTATE_ON;
	if (settings->jit && !invocation->arguments.count)
		return error_new("--jit sets the environment of a command, and none is given");
	if (settings->jit)
		jit_runtimes_prepare_environment();
	TRY(record_run_plan(run, &invocation->arguments));
	struct error *error = run->is_dry ? NULL : record_run_begin(run);
	if (settings->verbosity)
		events_show(recorder_events(run->recorder), true);
	if (error || run->is_dry)
		return error;
	terminal_print_messages(invocation);
	struct record_totals totals;
	TRY(record_run_finish(run, &totals));
	terminal_print_messages(invocation);
	if (!settings->quiet)
		show_totals(&totals, settings, run);
	return NULL;
}

static struct error *run_record(struct invocation *invocation, void *context)
{
	struct record_settings *settings = context;
	terminal_release(invocation->output);
	invocation->quiet = settings->quiet;
	invocation->verbosity = settings->verbosity;
	struct error *error = apply_configuration(invocation->config, settings);
	AUTO_FREE char *cache = settings->no_cache ? NULL : build_id_cache_folder(invocation);
	settings->record.cache_folder = cache;
	settings->record.argv = invocation->argv;
	struct record_run run =
	    RECORD_RUN_INIT(.options = &settings->record, .runtime = invocation->runtime,
	                    .path = settings->output, .is_dry = settings->dry_run,
	                    .piece_written = settings->quiet ? NULL : show_piece,
	                    .list_events = list_events);
	error = error ?: record_with(invocation, settings, &run);
	record_run_close(&run);
	invocation->exit_status = run.workload.status;
	return error;
}

static void release_record(void *context)
{
	struct record_settings *settings = context;
	vec_free(&settings->record.events);
	vec_free(&settings->record.switch_times);
}

const struct command record_command = {
    .name = "record",
    .summary = "sample a command, running processes or the whole machine into perf.data",
    .arguments = "[[--] COMMAND...]",
    .examples = "hotlens record -g ./program\n"
                "hotlens record --call-graph dwarf -p PID\n"
                "hotlens record -a -e sched:sched_switch sleep 1\n",
    .options = record_options,
    .settings_size = sizeof(struct record_settings),
    .max_arguments = SIZE_MAX,
    .takes_command = true,
    .run = run_record,
    .release = release_record,
};

/* "load,store", or perf's names for the memory events. */
static struct error *parse_accesses(void *field, const char *value, bool negated)
{
	struct memory_request *request = field;
	if (!negated && text_equal(value, "list")) {
		request->wants_list = true;
		return NULL;
	}
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(negated ? "" : value, ",", &arena, &words);
	vec_each (word, &words) {
		bool both = text_equal(*word, "mem-ldst") || text_equal(*word, "spe-ldst");
		bool loads = text_equal(*word, "load") || text_equal(*word, "ldlat-loads") ||
		             text_equal(*word, "spe-load");
		bool stores = text_equal(*word, "store") || text_equal(*word, "ldlat-stores") ||
		              text_equal(*word, "spe-store");
		if (!both && !loads && !stores)
			return error_new(
			    "'%s' is not load, store, ldlat-loads, ldlat-stores, mem-ldst, spe-load, "
			    "spe-store or spe-ldst",
			    *word);
		request->loads |= loads || both;
		request->stores |= stores || both;
	}
	return NULL;
}

static struct error *list_accesses(struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(&text, "ldlat-loads   loads, with Intel PEBS\n"
	                   "ldlat-stores  stores, with Intel PEBS\n"
	                   "mem-ldst      loads and stores, with AMD IBS\n"
	                   "spe-load      loads, with Arm SPE\n"
	                   "spe-store     stores, with Arm SPE\n"
	                   "spe-ldst      loads and stores, with Arm SPE\n");
	return output_write(output, &text);
}

static struct error *run_memory_record(struct invocation *invocation, void *context)
{
	struct record_settings *settings = context;
	struct memory_request *memory = &settings->record.memory;
	if (!memory->loads && !memory->stores)
		memory->loads = memory->stores = true;
	if (memory->wants_list)
		return list_accesses(invocation->output);
	if (memory->latency && !memory->loads)
		return error_new("--ldlat applies to loads, and only stores are sampled");
	settings->record.sampling.addresses = true;
	settings->record.sampling.spares_physical |= !settings->record.sampling.physical_addresses;
	settings->record.sampling.weights |= memory->loads;
	return run_record(invocation, settings);
}

/* Options that come later in a table take the letters of record's. */
static const struct option_spec mem_record_options[] = {
    {.kind = OPTION_INCLUDE, .included = record_options},
    CALLBACK('t', "type", "load,store", RECORD, record.memory, parse_accesses,
             "which accesses to sample (default: both)", .words = "load store"),
    CALLBACK('e', NULL, "NAME,...", RECORD, record.memory, parse_accesses,
             "the same by perf's names, such as ldlat-loads; list shows them"),
    STRING(0, "ldlat", "CYCLES", RECORD, record.memory.latency,
           "sample only loads that take this long (default: 30)"),
    FLAG('U', NULL, RECORD, record.sampling.all_user, "the same as --all-user"),
    FLAG('K', NULL, RECORD, record.sampling.all_kernel, "the same as --all-kernel"),
    FLAG('p', NULL, RECORD, record.sampling.physical_addresses,
         "the same as --phys-data; a process is named with --pid"),
    OPTIONS_END,
};

const struct command mem_record_command = {
    .name = "mem record",
    .summary = "sample loads and stores, with their addresses and latencies",
    .arguments = "[[--] COMMAND...]",
    .examples = "hotlens mem record ./program\n"
                "hotlens mem record -t load --ldlat 128 --pid PID\n",
    .options = mem_record_options,
    .settings_size = sizeof(struct record_settings),
    .max_arguments = SIZE_MAX,
    .takes_command = true,
    .run = run_memory_record,
    .release = release_record,
};

static const struct option_spec c2c_record_options[] = {
    {.kind = OPTION_INCLUDE, .included = record_options},
    CALLBACK('e', NULL, "NAME,...", RECORD, record.memory, parse_accesses,
             "which accesses to sample, such as ldlat-loads; list shows them (default: all)"),
    STRING('l', "ldlat", "CYCLES", RECORD, record.memory.latency,
           "sample only loads that take this long (default: 30)"),
    FLAG('u', NULL, RECORD, record.sampling.all_user, "the same as --all-user"),
    FLAG('k', NULL, RECORD, record.sampling.all_kernel, "the same as --all-kernel"),
    OPTIONS_END,
};

const struct command c2c_record_command = {
    .name = "c2c record",
    .summary = "sample loads and stores, to find cache lines that cores fight over",
    .arguments = "[[--] COMMAND...]",
    .examples = "hotlens c2c record ./program\n"
                "hotlens c2c record -u -a sleep 5\n",
    .options = c2c_record_options,
    .settings_size = sizeof(struct record_settings),
    .defaults =
        &(struct record_settings){
            .record.sampling = {.physical_addresses = true, .spares_physical = true, .cpus = true}},
    .max_arguments = SIZE_MAX,
    .takes_command = true,
    .run = run_memory_record,
    .release = release_record,
};
