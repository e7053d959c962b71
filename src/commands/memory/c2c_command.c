/* hotlens c2c report */
#include "base/text.h"
#include "cli/input.h"
#include "commands/annotate/code_options.h"
#include "commands/memory/c2c_browser.h"
#include "commands/memory/c2c_json.h"
#include "commands/report/graph_options.h"

struct c2c_settings {
	struct input_settings input;
	struct selection_options selection;
	struct c2c_options c2c;
	struct c2c_sheet sheet;
	struct call_graph_settings call_graph;
	struct code_settings code;
	const char *display;
	enum choice tui;
	bool stdio, json, stitch_lbr;
};

struct c2c_run {
	struct session session;
	struct selection selection;
	struct c2c c2c;
	struct c2c_sheet sheet;
};

static void c2c_run_free(struct c2c_run *run)
{
	c2c_sheet_free(&run->sheet);
	c2c_free(&run->c2c);
	selection_free(&run->selection);
	session_close(&run->session);
}

static struct error *parse_coalesce(const char *list, unsigned *coalesce)
{
	static const char *const names[] = {"pid", "tid", "iaddr", "dso", "offset"};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(list, ",", &arena, &words);
	vec_each (word, &words) {
		size_t index = 0;
		while (!text_equal(*word, names[index]))
			if (++index == ARRAY_COUNT(names))
				return error_new("--coalesce: '%s' is not pid, tid, iaddr or dso", *word);
		*coalesce |= 1U << index;
	}
	return NULL;
}

static struct error *parse_display(const char *name, const struct arch *arch,
                                   enum c2c_display *display)
{
	static const char *const names[] = {"tot", "lcl", "rmt", "peer"};
	name = name ? name : names[c2c_default_display(arch)];
	for (*display = 0; *display < ARRAY_COUNT(names); ++*display)
		if (text_equal(name, names[*display]))
			return NULL;
	return error_new("--display: '%s' is not tot, lcl, rmt or peer", name);
}

static struct error *find_chains(const struct c2c_settings *settings, struct c2c *c2c)
{
	const struct call_graph_settings *wanted = &settings->call_graph;
	const struct recording *recording = &c2c->session->recording;
	if (wanted->graph.layout == GRAPH_NONE || !c2c->rows.count)
		return NULL;
	if (stack_sources_present(recording) & STACK_CALL_SOURCES)
		return c2c_find_chains(c2c, &wanted->graph, &c2c->options.selection->stacks);
	if (wanted->given || settings->stitch_lbr)
		runtime_say(c2c->session->runtime, SEVERITY_NOTE,
		            "%s has no call stacks, so there are no call graphs; record with -g",
		            recording->path);
	return NULL;
}

static void explain_emptiness(const struct c2c *c2c)
{
	const struct session *session = c2c->session;
	if (!c2c->lines.count && !c2c->options.totals_only)
		runtime_say(
		    session->runtime, SEVERITY_NOTE,
		    c2c->shared_lines
		        ? "%s: no shared line counts under '%s'; try another --display, or --show-all"
		        : "%s: no sampled load found its line in another core's cache (%s: 0)",
		    session->recording.path, c2c_display_name(c2c->options.display));
}

static struct error *run_c2c(struct invocation *invocation, void *untyped_settings)
{
	struct c2c_settings *settings = untyped_settings;
	AUTO(c2c_run_free) struct c2c_run run = {.sheet = settings->sheet};
	if (settings->json && run.sheet.node_detail)
		return error_new("--json cannot be used with --node-info; each row lists its CPUs");
	TRY(parse_coalesce(run.sheet.coalesce, &settings->c2c.coalesce));
	TRY(browser_wanted(invocation, "c2c", settings->tui,
	                   settings->stdio || settings->json || settings->c2c.totals_only,
	                   &run.sheet.in_browser));
	TRY(listing_configure(&settings->code, invocation->config));
	TRY(code_settings_settle(&settings->code));
	settings->input.session.itrace.purpose = ITRACE_FOR_MEMORY;
	TRY(input_open(invocation, &settings->input, &run.session));
	const struct recording *recording = &run.session.recording;
	TRY(parse_display(settings->display, recording->arch, &settings->c2c.display));
	TRY(selection_parse(&run.selection, &settings->selection, &run.session));
	run.selection.stacks = (struct stack_options){.source = settings->call_graph.source,
	                                              .max_depth = DEFAULT_MAX_STACK,
	                                              .stitch_lbr = settings->stitch_lbr};
	settings->c2c.selection = &run.selection;
	TRY(c2c_build(&run.c2c, &run.session, &settings->c2c));
	if (!c2c_sum(&run.c2c.all, BIT(C2C_LOADS) | BIT(C2C_STORES)))
		return error_new(
		    selection_options_filter(&settings->selection)
		        ? "%s: no load or store passes the filters"
		        : "%s has no sample of a load or store; record with 'hotlens c2c record'",
		    recording->path);
	TRY(find_chains(settings, &run.c2c));
	explain_emptiness(&run.c2c);
	if (settings->json)
		return print_c2c_json(&run.c2c, !run.sheet.no_source, invocation->output);
	run.sheet.c2c = &run.c2c;
	c2c_sheet_fit(&run.sheet);
	if (!run.sheet.in_browser)
		return c2c_print(&run.sheet, invocation->output);
	image_set_say_problems(run.session.images);
	AUTO(browser_close) struct browser browser = {0};
	TRY(browser_open(&browser, invocation, &settings->code));
	return browse_c2c(&browser.code, &run.sheet);
}

#define S struct c2c_settings

static const struct option_spec options[] = {
    INCLUDE(input_options, S, input),
    FLAG(0, "stdio", S, stdio, "print text"),
    FLAG(0, "json", S, json, "print JSON", .ours = true),
    CHOICE(0, "tui", S, tui, "open the browser (default on a terminal)", .ours = true),
    FLAG(0, "stats", S, c2c.totals_only, "print only the totals"),
    STRING(
        'd', "display", "KIND", S, display,
        "order lines by HITM loads (tot, lcl or rmt), or by peer loads (peer, the default on Arm)",
        .words = "tot lcl rmt peer"),
    STRING('c', "coalesce", "LIST", S, sheet.coalesce,
           "what makes a row beside the offset: pid, tid, iaddr (default), dso",
           .words = "pid tid iaddr dso"),
    COUNT('N', "node-info", S, sheet.node_detail, "show each node's shares; twice, its CPUs"),
    CALLBACK('g', "call-graph", "LIST", S, call_graph, parse_call_graph_words,
             "as in report (default with stacks: fractal,0,callee)", .implied = "fractal",
             .words = CALL_GRAPH_WORDS),
    FLAG(0, "stitch-lbr", S, stitch_lbr, "extend full LBR call stacks with earlier ones"),
    FLAG(0, "double-cl", S, c2c.double_lines, "take pairs of lines as one, as prefetchers do"),
    FLAG(0, "show-all", S, c2c.show_all, "show every sampled line, however little it is contended"),
    FLAG(0, "full-symbols", S, sheet.full_symbols, "do not cut long names"),
    FLAG(0, "no-source", S, sheet.no_source, "leave out the column of source lines"),
    CALLBACK('M', "disassembler-style", "STYLE", S, code.syntax, parse_syntax,
             "x86 syntax in the browser: att (default) or intel", .words = "att intel"),
    STRING(0, "prefix", "DIR", S, code.prefix, "look for source files under this folder",
           .ours = true),
    INTEGER(0, "prefix-strip", "N", S, code.prefix_strip, "drop N folders from source paths first",
            .ours = true),
    EXTEND(filter_options, S, selection, ""),
    INCLUDE(symbol_options, S, input),
    INCLUDE(trace_options, S, input),
    IGNORED(0, "objdump", "PATH", "hotlens disassembles by itself"),
    OPTIONS_END,
};

const struct command c2c_report_command = {
    .name = "c2c report",
    .summary = "show the cache lines that cores fight over, and whether that is false sharing",
    .examples = "  hotlens c2c report\n"
                "  hotlens c2c report --stdio -c tid,iaddr -N\n"
                "  hotlens annotate --cacheline 0x5557bd308080\n",
    .options = options,
    .settings_size = sizeof(S),
    .defaults = &(const S){.input = INPUT_DEFAULTS,
                           .code = CODE_DEFAULTS,
                           .sheet.coalesce = "iaddr",
                           .call_graph.graph.layout = GRAPH_FRACTAL},
    .run = run_c2c,
};
