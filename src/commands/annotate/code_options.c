#include "commands/annotate/code_options.h"

#include "base/text.h"
#include "cli/config.h"
#include "cli/terminal.h"

#include <unistd.h>

struct error *parse_syntax(void *field, const char *value, bool negated)
{
	enum syntax *syntax = field;
	if (negated || text_equal(value, "att"))
		*syntax = SYNTAX_ATT;
	else if (text_equal(value, "intel"))
		*syntax = SYNTAX_INTEL;
	else
		return error_new("the style '%s' is not supported; there are att and intel", value);
	return NULL;
}

static struct error *parse_percent_type(void *field, const char *value, bool negated)
{
	static const char *const spellings[][2] = {
	    [PERCENT_LOCAL_PERIOD] = {"local-period", "period-local"},
	    [PERCENT_GLOBAL_PERIOD] = {"global-period", "period-global"},
	    [PERCENT_LOCAL_HITS] = {"local-hits", "hits-local"},
	    [PERCENT_GLOBAL_HITS] = {"global-hits", "hits-global"},
	};
	for (size_t type = 0; type < ARRAY_COUNT(spellings); type++) {
		if (negated || text_equal(value, spellings[type][0]) ||
		    text_equal(value, spellings[type][1])) {
			*(enum percent_type *)field = type;
			return NULL;
		}
	}
	return error_new("'%s' is not local-period, global-period, local-hits or global-hits", value);
}

static struct error *choose_measure(enum annotate_measure *field, enum annotate_measure measure,
                                    bool negated)
{
	if (!negated || *field == measure)
		*field = negated ? SHOW_PERCENT : measure;
	return NULL;
}

static struct error *show_samples(void *field, const char *value, bool negated)
{
	(void)value;
	return choose_measure(field, SHOW_SAMPLES, negated);
}

static struct error *show_period(void *field, const char *value, bool negated)
{
	(void)value;
	return choose_measure(field, SHOW_PERIOD, negated);
}

#define S struct code_settings

const struct option_spec code_options[] = {
    CALLBACK(0, "percent-type", "TYPE", S, style.percent_type, parse_percent_type,
             "local-period (default), global-period, local-hits or global-hits",
             .words = "local-period global-period local-hits global-hits"),
    CHOICE(0, "source", S, source, "show source lines (default in the long form)"),
    STRING(0, "prefix", "DIR", S, prefix, "look for source files under this folder"),
    INTEGER(0, "prefix-strip", "N", S, prefix_strip, "drop N folders from source paths first"),
    FLAG(0, "asm-raw", S, style.encodings, "show the bytes of each instruction"),
    CALLBACK('M', "disassembler-style", "STYLE", S, syntax, parse_syntax,
             "x86 syntax: att (default) or intel", .words = "att intel"),
    OPTIONS_END,
};

const struct option_spec listing_options[] = {
    CALLBACK('n', "show-nr-samples", NULL, S, style.measure, show_samples,
             "show sample counts instead of percentages"),
    CALLBACK(0, "show-total-period", NULL, S, style.measure, show_period,
             "show sums of periods instead of percentages"),
    FLAG(0, "hide-source", S, hide_source, "compact form: no source without --source (default)",
         .ours = true),
    CHOICE(0, "line-numbers", S, line_numbers,
           "compact form: number the source lines (default with --source)", .ours = true),
    FLAG(0, "offsets", S, style.offsets, "compact form: offsets, not addresses (default)",
         .ours = true),
    INTEGER(0, "offset-level", "N", S, style.offset_level,
            "compact form: label 1 jump targets, 2 calls too, 3 everything", .ours = true),
    FLAG(0, "jump-counts", S, style.jump_counts, "compact form: count the jumps to each label",
         .ours = true),
    OPTIONS_END,
};

struct error *listing_configure(struct code_settings *settings, const struct config *config)
{
	static const struct config_binding bindings[] = {LISTING_BINDINGS, {0}};
	return config_apply(config, &(struct command){.options = listing_options, .bindings = bindings},
	                    settings);
}

struct error *code_settings_settle(struct code_settings *settings)
{
	if (settings->prefix_strip && !settings->prefix)
		return error_new("--prefix-strip needs --prefix");
	struct annotate_style *style = &settings->style;
	style->long_source = choice_or(settings->source, true);
	style->compact_source = choice_or(settings->source, !settings->hide_source);
	style->line_numbers = choice_or(settings->line_numbers, settings->source == CHOICE_ON);
	return NULL;
}

struct error *browser_wanted(const struct invocation *invocation, const char *command,
                             enum choice tui, bool wants_text, bool *wanted)
{
	static const struct option_spec setting[] = {
	    OPTION(OPTION_FLAG, 0, "tui", NULL, 0, ""),
	    OPTIONS_END,
	};
	bool can_draw = understands_escapes(STDOUT_FILENO);
	if (tui == CHOICE_ON && wants_text)
		return error_new("--tui cannot be used with an option that asks for text");
	if (tui == CHOICE_ON && !can_draw)
		return error_new("--tui: standard output is not a terminal that can show the browser");
	AUTO_FREE char *key = xasprintf("tui.%s", command);
	const struct config_binding bindings[] = {{key, "tui"}, {0}};
	bool allowed = true;
	TRY(config_apply(invocation->config,
	                 &(struct command){.options = setting, .bindings = bindings}, &allowed));
	*wanted = choice_or(tui, allowed && !wants_text && can_draw && isatty(STDIN_FILENO));
	return NULL;
}

struct error *browser_open(struct browser *browser, const struct invocation *invocation,
                           const struct code_settings *settings)
{
	terminal_release(invocation->output);
	browser->code = (struct code_browser){
	    .tui = &browser->tui,
	    .style = settings->style,
	    .syntax = settings->syntax,
	    .sources = source_cache_new(settings->prefix, MIN(settings->prefix_strip, UINT32_MAX))};
	browser->code.style.parts = ANALYZE_LOOPS | ANALYZE_CALLS | ANALYZE_BRANCHES | ANALYZE_CAUSES;
	return tui_open(&browser->tui, invocation->runtime, least_severity(invocation));
}

void browser_close(struct browser *browser)
{
	tui_close(&browser->tui);
	source_cache_free(browser->code.sources);
	disassembler_free(browser->code.disassembler);
	strbuf_free(&browser->code.search);
	browser->code = (struct code_browser){0};
}

/* The functions that have no samples belong to every set of events. */
static void plan_scope(const struct annotation_plan *plan, const struct event_set *set,
                       struct arena *arena, struct code_scope *scope)
{
	uint32_t *events = ARENA_ARRAY(arena, uint32_t, set->columns.count);
	struct code_target *targets = ARENA_ARRAY(arena, struct code_target, plan->functions.count);
	scope->events = events;
	scope->targets = targets;
	vec_each (column, &set->columns)
		events[scope->event_count++] = column->event;
	vec_each (planned, &plan->functions)
		if (planned->events == set || !planned->events->columns.count)
			targets[scope->target_count++] =
			    (struct code_target){planned->sampled.image, planned->sampled.symbol, 0};
}

struct error *browse_plan(const struct invocation *invocation, const struct code_settings *settings,
                          struct annotate_printer *printer, struct code_scope scope)
{
	const struct annotation_plan *plan = printer->plan;
	if (!plan->functions.count)
		return NULL;
	AUTO(strbuf_free) struct strbuf heading = {0};
	selection_describe(scope.selection, &heading);
	scope.heading = heading.size ? strbuf_string(&heading) : NULL;
	AUTO(arena_free) struct arena arena = {0};
	/* The last set is that of no events. */
	size_t count = MAX(plan->event_sets.count - 1, 1), first = 0;
	struct code_scope *scopes = ARENA_ARRAY(&arena, struct code_scope, count);
	for (size_t i = 0; i < count; i++) {
		scopes[i] = scope;
		scopes[i].next_events = count > 1 ? &scopes[(i + 1) % count] : NULL;
		plan_scope(plan, plan->event_sets.items[i], &arena, &scopes[i]);
		if (plan->event_sets.items[i] == plan->functions.items[0].events)
			first = i;
	}
	image_set_say_problems(scope.session->images);
	AUTO(browser_close) struct browser browser = {0};
	TRY(browser_open(&browser, invocation, settings));
	browser.code.shows_whole_names = !settings->style.short_names;
	browser.code.disassembler = printer->disassembler;
	printer->disassembler = NULL;
	AUTO(code_visit_free) struct code_visit visit = {.browser = &browser.code};
	return browse_code(&visit, &scopes[first], scopes[first].targets[0]);
}
