/* `hotlens script` */
#include "base/refusal.h"
#include "commands/script/script.h"

#include "base/text.h"
#include "cli/input.h"
#include "commands/inspect/inspect.h"
#include "commands/report/graph_options.h"

enum {
	CALL_TRACE_BINARY_WIDTH = 50
};

struct settings {
	struct input_settings input;
	struct script_options script;
	struct call_graph_settings call_graph; /* what shapes a tree has nothing to act on */
	uint64_t max_stack;
	bool header, header_only, full_header, merge_chains;
	bool call_trace, return_trace;
	const char *instruction_trace;
};

static struct error *parse_fields(void *field, const char *value, bool negated)
{
	return negated ? error_new("cannot be negated") : field_choices_parse(field, value);
}

#define S struct settings
#define NO_SCRIPTING "hotlens runs no Perl or Python scripts; pipe its text into one"
#define NO_FILTERS "hotlens loads no filter libraries; see -c, -S, --dsos, --pid and --time"
#define NO_GUESTS "guests' samples are not resolved"

#define FIELD_NAMES                                                                           \
	"comm pid tid cpu misc tod time period event flags trace addr data_src weight ins_lat "   \
	"retire_lat cgroup ip sym symoff dso dsoff srcline iregs uregs brstack brstacksym "       \
	"brstackoff bpf-output insnlen insn brstackinsn brstackinsnlen phys_addr data_page_size " \
	"code_page_size srccode callindent ipc synth disasm"

static const struct option_spec options[] = {
    INCLUDE(input_options, S, input),
    CALLBACK('F', "fields", "[TYPE:]LIST", S, script.fields, parse_fields,
             "what to print, or with + and - what to add and remove; TYPE is hw, sw, trace, raw, "
             "break or synth. Fields: " FIELD_NAMES,
             .words = FIELD_NAMES),
    FLAG(0, "header", S, header, "begin with the recording's header"),
    FLAG(0, "header-only", S, header_only, "print only the header"),
    FLAG('I', "show-info", S, full_header, "include the machine's topology in the header"),
    FLAG(0, "ns", S, script.nanoseconds, "print times to the nanosecond"),
    FLAG(0, "reltime", S, script.relative_time, "count times from the first line"),
    FLAG(0, "deltatime", S, script.delta_time, "count times from the line before"),
    FLAG('L', "Latency", S, script.narrow, "narrow columns for the task and the CPU"),
    FLAG(0, "show-kernel-path", S, script.kernel_path, "name the kernel by the path of its binary"),
    FLAG(0, "full-source-path", S, script.full_source_path, "print srcline with its folders"),
    INTEGER(0, "max-blocks", "N", S, script.max_blocks, "end brstackinsn after N blocks"),
    FLAG(0, "per-event-dump", S, script.file_per_event,
         "write each event's samples to RECORDING.EVENT.dump"),
    FLAG('D', "dump-raw-trace", S, script.dump, "also print each record's bytes and fields"),
    FLAG(0, "dump-unsorted-raw-trace", S, script.unsorted, "the same, in the order of the file"),

    CALLBACK(0, "call-graph", "LIST", S, call_graph, parse_call_graph_words,
             "the source of stacks (fp, dwarf, lbr or branch) and their order (callee or caller), "
             "anywhere in a list such as report takes",
             .ours = true, .words = "fp dwarf lbr branch callee caller"),
    FLAG('G', "hide-call-graph", S, script.hide_stacks,
         "print each sample's address, not its stack"),
    INTEGER(0, "max-stack", "N", S, max_stack, "keep the N innermost frames (default: all)"),
    STRING(0, "stop-bt", "LIST", S, script.stop_symbols,
           "end each stack at any of these functions"),
    FLAG(0, "inline", S, script.inlines,
         "show inlined functions in stacks (default; see --no-inline)"),
    FLAG(0, "stitch-lbr", S, script.stack.stitch_lbr,
         "extend LBR call stacks from earlier samples"),
    FLAG(0, "merge-callchains", S, merge_chains,
         "join deferred user chains to their samples (always done)"),

    EXTEND(filter_options, S, script.selection, "comms pid tid cpu dsos symbols time"),
    INTEGER(0, "addr-range", "BYTES", S, script.address_range,
            "how far each address of -S reaches"),
    STRING(0, "switch-on", "EVENT", S, script.switch_on, "start printing at each such event"),
    STRING(0, "switch-off", "EVENT", S, script.switch_off, "stop printing at each such event"),
    FLAG(0, "show-on-off-events", S, script.show_switching, "print the events that switch too"),

    FLAG(0, "show-task-events", S, script.shown.tasks, "print forks, names and exits"),
    FLAG(0, "show-mmap-events", S, script.shown.mappings, "print mappings"),
    FLAG(0, "show-switch-events", S, script.shown.switches, "print context switches"),
    FLAG(0, "show-namespace-events", S, script.shown.namespaces, "print tasks' namespaces"),
    FLAG(0, "show-cgroup-events", S, script.shown.cgroups, "print cgroups"),
    FLAG(0, "show-lost-events", S, script.shown.losses, "print losses of records"),
    FLAG(0, "show-round-events", S, script.shown.rounds,
         "print the recorder's round marks, and keep the order of the file"),
    FLAG(0, "show-bpf-events", S, script.shown.bpf, "print BPF programs and their symbols"),
    FLAG(0, "show-text-poke-events", S, script.shown.text_pokes, "print changes to kernel code"),
    INCLUDE(symbol_options, S, input),
    INCLUDE(trace_options, S, input),
    FLAG(0, "call-trace", S, call_trace, "print a hardware trace's calls, indented by depth"),
    FLAG(0, "call-ret-trace", S, return_trace, "the same with returns, and the kind of each"),
    STRING(0, "insn-trace", "raw|disasm", S, instruction_trace,
           "print each instruction of a hardware trace, as bytes or as text", .implied = "raw",
           .attached_only = true),

    REFUSED('s', "script", NO_SCRIPTING),
    REFUSED('g', "gen-script", NO_SCRIPTING),
    REFUSED('l', "list", NO_SCRIPTING),
    REFUSED('a', "all-cpus", "it is for scripts that record, and " NO_SCRIPTING),
    REFUSED(0, "dlfilter", NO_FILTERS),
    REFUSED(0, "dlarg", NO_FILTERS),
    REFUSED(0, "list-dlfilters", NO_FILTERS),
    REFUSED('d', "debug-mode", "-D shows the time of each record"),
    REFUSED(0, "graph-function", "--call-trace shows the calls of all functions"),
    REFUSED(0, "xed", "hotlens runs no outside disassembler; use --insn-trace=disasm"),
    IGNORED(0, "addr2line", "PATH", "hotlens reads line tables itself"),
    IGNORED(0, "unwind-style", "STYLE", "hotlens has one unwinder, its own"),
    REFUSED(0, "guestmount", NO_GUESTS),
    REFUSED(0, "guestvmlinux", NO_GUESTS),
    REFUSED(0, "guestkallsyms", NO_GUESTS),
    REFUSED(0, "guestmodules", NO_GUESTS),
    REFUSED(0, "guest-code", NO_GUESTS),
    OPTIONS_END,
};

static struct error *check(const struct invocation *invocation, const struct settings *settings)
{
	if (invocation->arguments.count)
		return error_new("script %s: " NO_SCRIPTING ". A recording is named with -i",
		                 invocation->arguments.items[0]);
	if (settings->script.relative_time && settings->script.delta_time)
		return error_new("script: --reltime and --deltatime exclude each other");
	if (!settings->merge_chains)
		return error_new("script: --no-merge-callchains is not supported; -D shows deferred chains "
		                 "as they were recorded");
	return NULL;
}

/* Each stands for fields and for --itrace letters, of which a decoder takes those that it has. */
static struct error *expand_trace_options(struct settings *settings)
{
	struct script_options *script = &settings->script;
	struct itrace_options *itrace = &settings->input.session.itrace;
	const char *form = settings->instruction_trace;
	if (form && !text_equal(form, "raw") && !text_equal(form, "disasm"))
		return error_new("--insn-trace: '%s' is not raw or disasm", form);
	if (form) {
		TRY(field_choices_parse(&script->fields, text_equal(form, "raw")
		                                             ? "+insn,-event,-period"
		                                             : "+disasm,-event,-period"));
		TRY(itrace_parse(itrace, itrace->period_given ? "ie" : "i1ie", false));
	}
	if (settings->call_trace || settings->return_trace) {
		TRY(field_choices_parse(&script->fields, "-ip,-addr,-event,-period,+callindent"));
		TRY(itrace_parse(itrace, settings->return_trace ? "cre" : "ce", false));
		itrace->optional_letters = ITRACE_LETTER('w') | ITRACE_LETTER('p');
	}
	script->binary_width = settings->call_trace ? CALL_TRACE_BINARY_WIDTH : 0;
	script->nanoseconds |= form || settings->call_trace || settings->return_trace;
	return settings->return_trace ? field_choices_parse(&script->fields, "+flags") : NULL;
}

static struct error *run(struct invocation *invocation, void *context)
{
	struct settings *settings = context;
	TRY(refusal(check(invocation, settings)));
	TRY(expand_trace_options(settings));
	settings->script.stack.max_depth = MIN(settings->max_stack, UINT32_MAX);
	settings->script.stack.source = settings->call_graph.source;
	settings->script.callers_first = settings->call_graph.graph.caller_first;
	settings->script.hide_stacks |= settings->call_graph.graph.layout == GRAPH_NONE;
	settings->script.dump |= settings->script.unsorted;
	settings->input.session.itrace.purpose = ITRACE_FOR_SCRIPT;
	AUTO(session_close) struct session session = {0};
	settings->input.session.keeps_bytes = settings->script.dump;
	TRY(input_prepare(invocation, &settings->input));
	TRY(session_open_recording(&session, &settings->input.session, invocation->runtime));
	if (!settings->header_only)
		TRY(session_open_rest(&session, &settings->input.session,
		                      !session.recording.record_counts[RECORD_STAT] &&
		                          script_can_follow(&settings->script)));
	if (settings->header || settings->header_only)
		TRY(inspect_header(&session, settings->full_header, invocation->output));
	if (settings->header_only)
		return NULL;
	const struct recording *recording = &session.recording;
	if (recording->record_counts[RECORD_STAT] && !settings->script.dump)
		return input_refuse(invocation, &session,
		                    error_new("%s holds the counts of 'perf stat record', and no samples",
		                              recording->path));
	settings->script.plain_names = !settings->input.session.images.demangle;
	return script_print(&session, &settings->script, invocation->output);
}

const struct command script_command = {
    .name = "script",
    .summary = "print each sample of a recording, in time order",
    .examples = "hotlens script | stackcollapse-perf.pl | flamegraph.pl > profile.svg\n"
                "hotlens script -F +pid,+srcline --ns --time 10%/2\n"
                "hotlens script -F ip,brstack --show-mmap-events\n"
                "hotlens script --call-graph fp --max-stack 8 -c myprogram\n",
    .options = options,
    .bindings = (const struct config_binding[]){{"call-graph.order", "call-graph"}, {0}},
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.input = INPUT_DEFAULTS,
                                         .script.inlines = true,
                                         .max_stack = DEFAULT_MAX_STACK,
                                         .merge_chains = true},
    .max_arguments = SIZE_MAX,
    .run = run,
    .lacked_subcommands = (const char *const[]){"record", "report", NULL},
};
