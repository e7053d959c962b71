/* hotlens mem report: the report in memory mode, with a few options of its own. */
#include "base/text.h"
#include "commands/memory/mem_dump.h"
#include "commands/report/command.h"

struct mem_settings {
	struct report_settings report;
	struct mem_dump_options dump;
	bool stores_only, types, dumps;
};

static struct error *parse_operations(void *field, const char *value, bool negated)
{
	bool loads = negated;
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(negated ? "" : value, ",", &arena, &words);
	vec_each (word, &words) {
		if (!text_equal(*word, "load") && !text_equal(*word, "store"))
			return error_new("'%s' is neither load nor store", *word);
		loads |= text_equal(*word, "load");
	}
	*(bool *)field = !loads;
	return NULL;
}

/* NULL for the default keys. */
static char *choose_keys(const struct mem_settings *settings)
{
	const struct mem_dump_options *more = &settings->dump;
	const char *keys = settings->report.report.sort;
	if (!keys && settings->types)
		keys = "mem,snoop,tlb,type";
	else if (!keys && settings->stores_only)
		keys = "mem,sym,dso,symbol_daddr,dso_daddr,tlb,locked";
	else if (!keys && (more->physical_addresses || more->page_sizes))
		keys = "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked";
	if (!keys)
		return NULL;
	return xasprintf("%s%s%s%s", keys, more->physical_addresses ? ",phys_daddr" : "",
	                 more->page_sizes ? ",data_page_size" : "",
	                 settings->types && !strstr(keys, "type") ? ",type" : "");
}

static struct error *dump_samples(struct invocation *invocation, struct mem_settings *settings)
{
	AUTO(session_close) struct session session = {0};
	AUTO(selection_free) struct selection selection = {0};
	settings->report.input.session.reads_last_only = true;
	TRY(input_open(invocation, &settings->report.input, &session));
	if (invocation->arguments.count)
		settings->report.selection.symbol_text = invocation->arguments.items[0];
	TRY(selection_parse(&selection, &settings->report.selection, &session));
	settings->dump.selection = &selection;
	settings->dump.separator = settings->report.separator;
	return mem_dump(&session, &settings->dump, invocation->output);
}

static struct error *run_mem_report(struct invocation *invocation, void *untyped_settings)
{
	struct mem_settings *settings = untyped_settings;
	settings->report.input.session.itrace.purpose = ITRACE_FOR_MEMORY;
	if (settings->dumps && settings->report.json)
		return error_new("--json cannot be used with -D, which is only for text");
	if (settings->dumps)
		return dump_samples(invocation, settings);
	AUTO_FREE char *keys = choose_keys(settings);
	settings->report.report.sort = keys;
	settings->report.report.show_samples = settings->report.mem_mode = true;
	return run_report(invocation, &settings->report);
}

#define S struct mem_settings

static const struct option_spec options[] = {
    INCLUDE(report_options, S, report),
    CALLBACK('t', "type", "LIST", S, stores_only, parse_operations,
             "what was recorded: load, store or both; stores alone have no latency column",
             .words = "load store"),
    FLAG('T', "type-profile", S, types, "add the key type"),
    FLAG('p', "phys-data", S, dump.physical_addresses, "add physical addresses"),
    FLAG(0, "data-page-size", S, dump.page_sizes, "add the sizes of the data's pages"),
    FLAG('D', "dump-raw-samples", S, dumps, "list the samples"),
    STRING('x', NULL, "TEXT", S, report.separator, "the same as --field-separator"),
    OPTIONS_END,
};

const struct command mem_report_command = {
    .name = "mem report",
    .summary = "show which loads and stores wait longest, for which data, and what served them",
    .arguments = "[TEXT OF A SYMBOL]",
    .examples = "  hotlens mem report --stdio -s mem\n"
                "  hotlens mem report --stdio -s symbol,typeoff\n"
                "  hotlens mem report --stdio -F overhead,cache,snoop,symbol\n",
    .options = options,
    .bindings = report_bindings,
    .settings_size = sizeof(S),
    .defaults = &(const S){.report = REPORT_DEFAULTS},
    .max_arguments = 1,
    .run = run_mem_report,
};
