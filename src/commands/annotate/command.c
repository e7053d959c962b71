/* hotlens annotate */
#include "base/text.h"
#include "cli/input.h"
#include "commands/annotate/code_options.h"
#include "commands/annotate/json.h"
#include "commands/annotate/type_text.h"
#include "match/function_search.h"
#include "query/selection.h"

struct annotate_settings {
	struct input_settings input;
	struct selection_options selection;
	struct plan_options plan;
	struct code_settings code;
	bool explain, cases, loops, inlines, lines, calls, branches, exact;
	const char *data_type; /* "" for all */
	const char *symbol, *binary;
	enum choice color, group, tui, short_names;
	enum syntax configured_syntax;
	bool stdio, stdio2, json, skip_missing;
	bool browses; /* settled from the rest */
};

#define S struct annotate_settings

static const struct option_spec options[] = {
    INCLUDE(merged_input_options, S, input),
    FLAG('q', "quiet", S, input.quiet, "print no notes"),
    STRING('s', "symbol", "NAME", S, symbol, "the function to show; the same as the argument"),
    STRING(0, "binary", "FILE", S, binary, "read the function from this binary, with no recording",
           .ours = true),

    EXTEND(filter_options, S, selection, "dsos cpu"),
    NUMBER(0, "percent-limit", "PERCENT", S, plan.percent_limit,
           "leave out functions below this share of every event"),
    FLAG(0, "skip-missing", S, skip_missing, "pass over functions whose code cannot be read"),

    CHOICE(0, "tui", S, tui, "open the browser (default on a terminal)"),
    FLAG(0, "stdio", S, stdio, "the long form: addresses, source lines and every figure"),
    FLAG(0, "stdio2", S, stdio2, "the compact form: labels, arrows and names"),
    FLAG(0, "json", S, json, "print JSON, with the loops, inlined calls and source lines",
         .ours = true),
    CALLBACK(0, "stdio-color", "WHEN", S, color, parse_color, "colour: always, never or auto",
             .implied = "always", .words = "always never auto"),
    CHOICE(0, "group", S, group, "a column for each event, grouped in the recording or not"),
    FLAG(0, "skip-empty", S, plan.skip_empty, "leave out events that have no samples"),
    FLAG('l', "print-line", S, code.style.line_summary, "first list the hottest source lines"),
    FLAG('P', "full-paths", S, code.style.full_paths, "show whole paths"),
    FLAG(0, "hot", S, code.style.only_hot, "leave out the stretches that have no samples",
         .ours = true),
    CHOICE(0, "short-names", S, short_names,
           "shorten names as far as they stay distinct (default in the browser)", .ours = true),
    INCLUDE(code_options, S, code),
    INCLUDE(listing_options, S, code),

    FLAG(0, "explain", S, explain, "all of the next seven that the recording allows", .ours = true),
    FLAG(0, "cases", S, cases, "label the cases of jump tables, and show a .cold part too",
         .ours = true),
    FLAG(0, "loops", S, loops, "bracket the loops and list the hottest", .ours = true),
    FLAG(0, "inlines", S, inlines, "the cost of each inlined call, as a tree", .ours = true),
    FLAG(0, "lines", S, lines, "the source of every file that has cost, line by line",
         .ours = true),
    FLAG(0, "calls", S, calls, "the time under each call, from call stacks", .ours = true),
    FLAG(0, "branches", S, branches, "taken and missed rates, cycles and IPC, from branch stacks",
         .ours = true),
    FLAG(0, "exact", S, exact, "how often each instruction ran, from an instruction trace",
         .ours = true),

    INCLUDE(symbol_options, S, input),
    FLAG('m', "modules", S, input.session.images.modules,
         "name the code of kernel modules (default)"),

    REFUSED(0, "gtk", "there is no GTK interface; use --stdio or --stdio2"),
    REFUSED('D', "dump-raw-trace", "use 'hotlens report -D'"),
    IGNORED(0, "objdump", "PATH", "hotlens disassembles by itself"),
    IGNORED(0, "addr2line", "PATH", "hotlens reads source lines by itself"),
    INCLUDE(trace_options, S, input),
    INCLUDE(wall_options, S, input),
    STRING(0, "cacheline", "ADDRESS", S, selection.cache_line,
           "only accesses to the cache line at this address; implies --memory", .ours = true),
    FLAG(0, "memory", S, code.style.memory,
         "show each instruction's mean load latency and what served its loads", .ours = true),
    FLAG(0, "code-with-type", S, code.style.operand_types,
         "show the type and field that each instruction accesses"),
    STRING(0, "data-type", "NAME", S, data_type,
           "show the fields of the sampled types, or of this one, in place of code", .implied = ""),
    REFUSED(0, "type-stat", "it counts the steps of perf's own search for data types"),
    REFUSED(0, "insn-stat", "it counts the steps of perf's own search for data types"),
    OPTIONS_END,
};

static const struct config_binding bindings[] = {
    {"annotate.demangle", "demangle"},
    {"annotate.demangle_kernel", "demangle-kernel"},
    {"annotate.disassembler_style", "disassembler-style"},
    LISTING_BINDINGS,
    {NULL, NULL},
};

static const struct annotate_settings defaults = {
    .input = INPUT_DEFAULTS,
    .code = CODE_DEFAULTS,
};

/* All that one run holds. A zeroed one may be freed. */
struct annotate_run {
	struct annotate_settings *settings;
	struct annotate_printer printer;
	struct session session;
	struct selection selection;
	struct analysis_inputs inputs;
	struct profile profile;
	sampled_function_vec chosen;
	struct annotation_plan plan;
	char *narrowing;
};

static void annotate_run_free(struct annotate_run *run)
{
	free(run->narrowing);
	annotation_plan_free(&run->plan);
	vec_free(&run->chosen);
	profile_free(&run->profile);
	analysis_inputs_free(&run->inputs);
	selection_free(&run->selection);
	source_cache_free(run->inputs.sources);
	disassembler_free(run->printer.disassembler);
	session_close(&run->session);
}

static void note_configuration(void *opaque_settings)
{
	struct annotate_settings *settings = opaque_settings;
	settings->configured_syntax = settings->code.syntax;
}

static uint32_t named_parts(const struct annotate_settings *settings)
{
	return (settings->cases ? ANALYZE_CASES : 0) | (settings->loops ? ANALYZE_LOOPS : 0) |
	       (settings->inlines ? ANALYZE_INLINES : 0) | (settings->lines ? ANALYZE_LINES : 0) |
	       (settings->calls || settings->input.session.wall ? ANALYZE_CALLS : 0) |
	       (settings->branches ? ANALYZE_BRANCHES : 0) |
	       (settings->exact ? ANALYZE_EXACT | ANALYZE_LOOPS : 0);
}

static struct error *check_data_type(const struct annotate_settings *settings)
{
	const struct code_settings *code = &settings->code;
	const struct {
		bool is_given;
		const char *name;
	} unusable[] = {
	    {code->style.percent_type != PERCENT_LOCAL_PERIOD, "--percent-type"},
	    {settings->plan.percent_limit > 0, "--percent-limit"},
	    {code->style.line_summary, "-l (--print-line)"},
	    {code->style.only_hot, "--hot"},
	    {settings->short_names == CHOICE_ON, "--short-names"},
	    {code->style.encodings, "--asm-raw"},
	    {code->source != CHOICE_UNSET, "--source"},
	    {code->syntax != settings->configured_syntax, "-M (--disassembler-style)"},
	    {settings->group != CHOICE_UNSET, "--group"},
	    {settings->explain || named_parts(settings), "an explanation"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(unusable); i++)
		if (unusable[i].is_given)
			return error_new("--data-type shows types in place of code, and does not take %s",
			                 unusable[i].name);
	return NULL;
}

static struct error *settle_memory(struct annotate_settings *settings)
{
	struct annotate_style *style = &settings->code.style;
	if (settings->data_type && (style->memory || style->operand_types))
		return error_new(
		    "--data-type shows no code, so it takes neither --memory nor --code-with-type");
	style->memory |= settings->selection.cache_line != NULL;
	if (!style->memory && !settings->data_type)
		return NULL;
	settings->input.session.itrace.purpose = ITRACE_FOR_MEMORY;
	return settings->binary ? error_new("--binary reads no recording, which --cacheline, --memory "
	                                    "and --data-type need")
	                        : NULL;
}

static struct error *settle(const struct invocation *invocation, struct annotate_settings *settings)
{
	if (invocation->arguments.count)
		settings->symbol = invocation->arguments.items[0];
	TRY(code_settings_settle(&settings->code));
	TRY(settle_memory(settings));
	if (settings->binary && !settings->symbol)
		return error_new("--binary needs the name of a function");
	if (settings->binary &&
	    (settings->input.session.path || selection_options_filter(&settings->selection)))
		return error_new("--binary reads no recording, so it takes neither -i nor a filter");

	struct annotate_style *style = &settings->code.style;
	style->form = settings->stdio2 ? FORM_COMPACT : settings->stdio ? FORM_LONG : FORM_DEFAULT;
	style->color = choice_or(settings->color, invocation->output->color);
	if (settings->data_type)
		TRY(check_data_type(settings));
	if (settings->explain || named_parts(settings))
		style->form = FORM_COMPACT;
	if (settings->json && (settings->stdio2 || settings->color == CHOICE_ON))
		return error_new("--json cannot be used with %s, which lays out text",
		                 settings->stdio2 ? "--stdio2" : "--stdio-color");
	if (settings->json && style->only_hot)
		return error_new("--json cannot be used with --hot, as it holds every instruction");
	if (settings->json && settings->short_names == CHOICE_ON)
		return error_new("--json cannot be used with --short-names, which is only for text");
	if (settings->json)
		style->form = FORM_JSON;
	style->hit_list = settings->input.verbosity;
	bool wants_text = style->form != FORM_DEFAULT || style->line_summary || settings->data_type;
	TRY(browser_wanted(invocation, "annotate", settings->tui, wants_text, &settings->browses));
	style->short_names = choice_or(settings->short_names, settings->browses);
	if (settings->group != CHOICE_UNSET)
		settings->selection.grouping = settings->group == CHOICE_ON ? GROUPS_ALL : GROUPS_NONE;
	return NULL;
}

static struct error *prepare_analysis(struct annotate_run *run)
{
	struct annotate_settings *settings = run->settings;
	run->inputs.session = settings->binary ? NULL : &run->session;
	uint32_t parts = named_parts(settings) | (settings->json ? JSON_PARTS : 0) |
	                 (settings->explain ? analysis_parts_available(&run->inputs) : 0);
	parts = settings->code.style.parts = parts ? parts | ANALYZE_CASES : 0;
	settings->plan.selection = &run->selection;
	settings->plan.counts_calls = parts & ANALYZE_CALLS;
	return analysis_prepare(&run->inputs, parts);
}

/* One thread scans a small recording in less time than LLVM takes to load beside it. */
static bool is_small(const struct session *session)
{
	const uint64_t most_samples = 500000, most_images = 100;
	return !session->trace && session->recording.record_counts[RECORD_SAMPLE] < most_samples &&
	       image_set_count(session->images) < most_images;
}

static struct error *scan_functions(struct annotate_run *run, struct focus focus)
{
	struct runtime *runtime = run->printer.runtime;
	unsigned threads = runtime->threads;
	if (focus.name && is_small(&run->session) && !selection_on_stacks(&run->selection)) {
		disassembler_load_ahead(run->printer.disassembler);
		runtime->threads = 1;
		focus.needs_lines = false; /* large debug information needs all threads */
	}
	struct error *error = sampled_functions_scan(&run->inputs.functions, &run->profile,
	                                             &run->session, &run->selection, &focus);
	runtime->threads = threads;
	return error;
}

static struct error *read_recording(struct annotate_run *run)
{
	const struct annotate_settings *settings = run->settings;
	const struct session_options *input = &settings->input.session;
	const struct annotate_style *style = &settings->code.style;
	TRY(prepare_analysis(run));
	if (style->parts & ANALYZE_EXACT)
		return sampled_functions_take_exact(&run->inputs.functions, &run->profile,
		                                    &run->inputs.exact, &run->selection);
	session_note_trace_period(&run->session);
	struct focus focus = {
	    .name = settings->browses ? NULL : settings->symbol,
	    .includes_kernel =
	        settings->selection.dsos || input->images.vmlinux || input->images.kallsyms,
	    .joins_cold = style->parts,
	    .needs_lines = style->line_summary || style->parts ||
	                   (settings->stdio2 ? style->compact_source : style->long_source),
	};
	TRY(scan_functions(run, focus));
	if (run->selection.caller && !run->profile.bucket_count)
		return error_new("--caller: no sample is under a function called '%s'",
		                 run->selection.caller);
	return NULL;
}

static struct error *open_binary(struct annotate_run *run)
{
	uint32_t id;
	run->session.images = image_set_new(&run->settings->input.session.images, run->printer.runtime);
	TRY(prepare_analysis(run));
	return image_set_open(run->session.images, run->settings->binary, &id);
}

static struct error *choose_functions(struct annotate_run *run)
{
	const char *path = run->session.recording.path;
	struct function_search search = {.name = run->settings->symbol,
	                                 .sampled = &run->inputs.functions,
	                                 .images = run->session.images,
	                                 .selection = &run->selection,
	                                 .runtime = run->printer.runtime};
	if (search.name)
		return find_functions(&search, &run->chosen);
	vec_each (function, &run->inputs.functions.all)
		vec_push(&run->chosen, *function);
	if (run->chosen.count || (run->inputs.functions.unresolved && run->settings->skip_missing))
		return NULL;
	if (run->inputs.functions.unresolved)
		return error_new("%s: no sample is in a known function", path);
	return error_new("%s: there are no samples%s", path,
	                 run->session.recording.record_counts[RECORD_SAMPLE] ||
	                         run->selection.data.count
	                     ? " that pass the filters"
	                     : "");
}

/* Fails only if that leaves nothing to show. */
static struct error *drop_unreadable(struct annotate_run *run)
{
	struct annotation_plan *plan = &run->plan;
	size_t kept = 0;
	vec_each (planned, &plan->functions) {
		struct function function;
		struct error *error =
		    function_locate(&function, planned->sampled.image, planned->sampled.symbol);
		if (!error)
			plan->functions.items[kept++] = *planned;
		runtime_say_error(run->printer.runtime,
		                  run->settings->skip_missing ? SEVERITY_DETAIL : SEVERITY_WARNING, error);
	}
	bool lost_all = plan->functions.count && !kept;
	plan->functions.count = kept;
	if (lost_all && !run->settings->skip_missing)
		return error_new("the code of %s cannot be read",
		                 run->settings->symbol ? run->settings->symbol : "the sampled functions");
	return NULL;
}

/* Leaves out the filters that perf has, under which the heading stays perf's. */
static char *narrowing_of(const struct selection *selection)
{
	struct selection ours = *selection;
	ours.dsos = (struct interner){0};
	ours.cpus = ours.data = (range_vec){0};
	AUTO(strbuf_free) struct strbuf text = {0};
	selection_describe(&ours, &text);
	if (selection->data.count)
		strbuf_printf(&text, "%s" LINE_NARROWING, text.size ? ", " : "",
		              selection->data.items->first);
	return text.size ? xasprintf("%s", strbuf_string(&text)) : NULL;
}

static struct error *untouched_line(const struct annotate_run *run)
{
	return error_new("%s: no sample that passes the filters is in cache line %#" PRIx64
	                 "; 'hotlens c2c report' lists the shared lines",
	                 run->session.recording.path, run->selection.data.items->first);
}

static struct error *annotate_types(struct annotate_run *run, struct output *output)
{
	const struct annotate_style *style = &run->settings->code.style;
	const char *function = run->settings->symbol, *type = run->settings->data_type;
	struct selection *selection = &run->selection;
	AUTO(type_counts_free) struct type_counts types = {0};
	if (function && selection->symbols.entries.count &&
	    interner_find(&selection->symbols, function, strlen(function)) == NO_ID)
		return error_new("%s is not among the functions of --symbols", function);
	if (function) {
		interner_free(&selection->symbols);
		interner_add_string(&selection->symbols, function);
		typed_names_free(selection->typed_names);
		selection->typed_names = typed_names_new(&selection->symbols, selection->caller);
	}
	TRY(type_counts_build(&types, &run->session, selection, *type ? type : NULL));
	if (!types.events.count && selection->data.count)
		return untouched_line(run);
	if (!types.events.count)
		return error_new("%s: there are no samples that pass the filters",
		                 run->session.recording.path);
	if (!types.types.count && *type)
		return error_new(
		    "no sample is known to touch the type '%s'; plain --data-type lists the types", type);
	if (!types.types.count)
		return error_new(
		    "%s: the type of the data is known for none of %" PRIu64
		    " samples; that needs debug information, and data addresses or x86-64 or AArch64 code",
		    run->session.recording.path, types.untyped + types.stack_operations);
	if (style->form == FORM_JSON)
		return print_types_json(&types, style->narrowing, output);
	return print_types(&types, style, output);
}
static struct error *annotate(struct invocation *invocation, void *opaque_settings)
{
	struct annotate_settings *settings = opaque_settings;
	struct runtime *runtime = invocation->runtime;
	TRY(settle(invocation, settings));
	TRY(input_prepare(invocation, &settings->input));
	AUTO(annotate_run_free) struct annotate_run run = {
	    .settings = settings,
	    .printer = {&settings->code.style,
	                disassembler_new(runtime->threads, settings->code.syntax), runtime, &run.inputs,
	                &run.plan},
	    .inputs = {.selection = &run.selection,
	               .sources = source_cache_new(settings->code.prefix,
	                                           MIN(settings->code.prefix_strip, UINT32_MAX))},
	};
	if (settings->json)
		source_cache_for_document(run.inputs.sources);
	if (!settings->binary) {
		TRY(session_open(&run.session, &settings->input.session, runtime));
		TRY(selection_parse(&run.selection, &settings->selection, &run.session));
		settings->code.style.narrowing = run.narrowing = narrowing_of(&run.selection);
	}
	if (settings->data_type)
		return annotate_types(&run, invocation->output);
	TRY(settings->binary ? open_binary(&run) : read_recording(&run));
	/* The browser reads the accesses itself. */
	if (settings->code.style.memory)
		TRY(settings->browses ? recording_check_accesses(&run.session.recording)
		                      : analysis_prepare(&run.inputs, ANALYZE_MEMORY));
	if (run.selection.data.count && !run.profile.bucket_count)
		return untouched_line(&run);
	TRY(choose_functions(&run));
	if (settings->code.style.parts)
		sampled_functions_join_cold(&run.inputs.functions, &run.chosen);
	annotation_plan_build(&run.plan, settings->binary ? NULL : &run.profile, &run.chosen,
	                      settings->symbol, &settings->plan);
	if (run.chosen.count && !run.plan.functions.count)
		runtime_say(runtime, SEVERITY_NOTE, "no function reaches the limit of %g%%",
		            settings->plan.percent_limit);
	vec_each (planned, &run.plan.functions)
		if (!settings->binary && !planned->sampled.hits.count)
			runtime_say(runtime, SEVERITY_NOTE,
			            run.session.wall
			                ? "%s has no time of its own; that of its callees is under its calls"
			                : "%s has no samples",
			            image_symbol_name(planned->sampled.image, planned->sampled.symbol));
	TRY(drop_unreadable(&run));
	if (settings->browses) {
		struct code_scope scope = {.session = &run.session,
		                           .profile = settings->binary ? NULL : &run.profile,
		                           .selection = &run.selection,
		                           .opens_with_accesses = settings->code.style.memory};
		return browse_plan(invocation, &settings->code, &run.printer, scope);
	}
	return (settings->json ? print_annotations_json : print_annotations)(&run.printer,
	                                                                     invocation->output);
}

const struct command annotate_command = {
    .name = "annotate",
    .summary = "show which instructions and source lines are hot",
    .arguments = "[FUNCTION]",
    .examples = "  hotlens annotate --stdio2 parse_line\n"
                "  hotlens annotate --explain parse_line\n"
                "  hotlens annotate --percent-limit 5 -l\n"
                "  hotlens annotate -i board.data --symfs board/root --prefix ~/src main\n"
                "  hotlens annotate --binary ./app --source main\n",
    .options = options,
    .bindings = bindings,
    .configured = note_configuration,
    .settings_size = sizeof(struct annotate_settings),
    .defaults = &defaults,
    .max_arguments = 1,
    .run = annotate,
};
