#include "cli/input.h"

#include "base/refusal.h"
#include "base/text.h"
#include "cli/config.h"
#include "query/stack_patterns.h"

enum {
	JOB_LIMIT = 1024
};

#define INPUT struct input_settings

struct error *parse_inputs(void *field, const char *value, bool negated)
{
	struct session_options *session = field;
	if (negated)
		session->path_count = 0;
	else if (session->path_count == INPUT_LIMIT)
		return error_new("at most %d recordings can be merged", INPUT_LIMIT);
	else
		session->paths[session->path_count++] = value;
	session->path = negated ? NULL : session->paths[0];
	return NULL;
}

static struct error *parse_input(void *field, const char *value, bool negated)
{
	((struct session_options *)field)->reads_last_only = true;
	return parse_inputs(field, value, negated);
}

const struct option_spec input_options[] = {
    CALLBACK('i', "input", "FILE", INPUT, session, parse_input,
             "the recording (default: perf.data, or standard input if that is a pipe)"),
    FLAG('f', "force", INPUT, session.force, "read a recording that belongs to another user"),
    COUNT('v', "verbose", INPUT, verbosity, "show more detail"),
    INTEGER(0, "jobs", "N", INPUT, jobs, "use N threads (default: one for each core)",
            .ours = true),
    OPTIONS_END,
};

const struct option_spec merged_input_options[] = {
    CALLBACK('i', "input", "FILE", INPUT, session, parse_inputs,
             "the recording (default: perf.data, or standard input if that is a pipe); repeat it "
             "to merge several"),
    {.kind = OPTION_INCLUDE, .included = input_options + 1},
    OPTIONS_END,
};

const struct option_spec symbol_options[] = {
    STRING(0, "symfs", "DIR", INPUT, session.images.symfs,
           "look for binaries under this folder; with DIR,flat by their base names"),
    STRING(0, "debug-dir", "DIR", INPUT, session.images.debug_dirs,
           "look for debug files in this unpacked package; several as DIR:DIR"),
    STRING('k', "vmlinux", "FILE", INPUT, session.images.vmlinux, "the kernel's binary"),
    STRING(0, "kallsyms", "FILE", INPUT, session.images.kallsyms,
           "a copy of the recorded machine's /proc/kallsyms"),
    FLAG(0, "ignore-vmlinux", INPUT, session.images.ignore_vmlinux, "do not look for a vmlinux"),
    FLAG(0, "demangle", INPUT, session.images.demangle,
         "demangle names of C++, Rust and others (default; see --no-demangle)"),
    FLAG(0, "demangle-kernel", INPUT, session.images.demangle_kernel, "demangle kernel names too"),
    OPTIONS_END,
};

const struct option_spec wall_options[] = {
    FLAG(0, "wall", INPUT, session.wall,
         "weigh by wall time, on and off the CPU; see 'record --off-cpu'", .ours = true),
    OPTIONS_END,
};

const struct option_spec trace_options[] = {
    CALLBACK(0, "itrace", "LETTERS", INPUT, session.itrace, itrace_parse,
             "which samples to make from a hardware trace, such as i1000i or M", .implied = "",
             .attached_only = true),
    OPTIONS_END,
};

struct error *parse_pattern(void *field, const char *value, bool negated)
{
	*(const char **)field = value;
	return negated ? NULL : pattern_check(value);
}

#define FILTERS struct selection_options

const struct option_spec filter_options[] = {
    STRING('c', "comms", "LIST", FILTERS, comms, "only these commands; any list takes file://PATH"),
    STRING('d', "dsos", "LIST", FILTERS, dsos, "only these binaries"),
    STRING('S', "symbols", "LIST", FILTERS, symbols, "only these functions, or these addresses"),
    STRING(0, "symbol-filter", "TEXT", FILTERS, symbol_text,
           "only functions whose names hold this"),
    STRING(0, "pid", "LIST", FILTERS, pids, "only these processes"),
    STRING(0, "tid", "LIST", FILTERS, tids, "only these threads"),
    STRING('C', "cpu", "LIST", FILTERS, cpus, "only these CPUs, as in 0,2-5"),
    STRING(0, "socket-filter", "N", FILTERS, sockets, "only this socket"),
    STRING(0, "parallelism", "LIST", FILTERS, parallelism, "only while this many threads ran"),
    STRING(0, "time", "SPANS", FILTERS, time,
           "only these times: START,END in seconds, 10%/2 or 0%-25%"),
    STRING(0, "cacheline", "ADDRESS", FILTERS, cache_line,
           "only accesses to the cache line at this address", .ours = true),
    STRING(0, "caller", "NAME", FILTERS, caller, "only samples taken under this function",
           .ours = true),
    CALLBACK('p', "parent", "REGEX", FILTERS, parent, parse_pattern,
             "with --exclude-other, what a function of the stack must match"),
    FLAG('x', "exclude-other", FILTERS, exclude_other, "leave out samples with no such parent"),
    FLAG('U', "hide-unresolved", FILTERS, hide_unresolved, "leave out samples with no symbol"),
    OPTIONS_END,
};

struct error *parse_color(void *field, const char *value, bool negated)
{
	enum choice *color = field;
	if (negated || text_equal(value, "never"))
		*color = CHOICE_OFF;
	else if (text_equal(value, "always"))
		*color = CHOICE_ON;
	else if (text_equal(value, "auto"))
		*color = CHOICE_UNSET;
	else
		return error_new("'%s' is not always, never or auto", value);
	return NULL;
}

static void keep_last_input(struct session_options *session, struct runtime *runtime)
{
	session->path = session->paths[0] = session->paths[session->path_count - 1];
	session->path_count = 1;
	runtime_say(
	    runtime, SEVERITY_WARNING,
	    "this shows one recording, so only the last -i counts: %s. Reports, annotate, export "
	    "and html merge several",
	    session->path);
}

struct error *input_prepare(struct invocation *invocation, struct input_settings *settings)
{
	if (settings->jobs > JOB_LIMIT)
		return error_new("--jobs: at most %d threads can be used", JOB_LIMIT);
	if (settings->jobs)
		invocation->runtime->threads = settings->jobs;
	invocation->verbosity = settings->verbosity;
	invocation->runtime->skips_details = !settings->verbosity;
	invocation->quiet = settings->quiet;
	settings->session.images.build_id_dir = config_get(invocation->config, "buildid.dir");
	const struct image_options *images = &settings->session.images;
	inputs_add(&invocation->runtime->inputs, images->kallsyms, NULL, INPUT_CONTENT);
	inputs_add(&invocation->runtime->inputs, images->vmlinux, NULL, INPUT_SETTING);
	if (settings->session.reads_last_only && settings->session.path_count > 1)
		keep_last_input(&settings->session, invocation->runtime);
	if (!settings->session.path) {
		struct stat input;
		bool piped = fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode);
		settings->session.path = piped ? "-" : "perf.data";
		settings->session.paths[settings->session.path_count++] = settings->session.path;
	}
	for (size_t i = 0; i < settings->session.path_count; i++)
		invocation->reads_stdin |= text_equal(settings->session.paths[i] ?: "", "-");
	return NULL;
}

struct error *input_open(struct invocation *invocation, struct input_settings *settings,
                         struct session *session)
{
	TRY(input_prepare(invocation, settings));
	return session_open(session, &settings->session, invocation->runtime);
}

struct error *input_refuse(struct invocation *invocation, const struct session *session,
                           struct error *error)
{
	int ends[2];
	if (!invocation->reads_stdin || pipe(ends) != 0)
		return refusal(error);
	struct bytes whole = session->recording.files.items->bytes;
	pid_t writer = fork();
	if (!writer) {
		close(ends[0]);
		_exit(write(ends[1], whole.data, whole.size) < 0);
	}
	invocation->reads_stdin = writer < 0 || dup2(ends[0], STDIN_FILENO) < 0;
	close(ends[0]);
	close(ends[1]);
	return refusal(error);
}
