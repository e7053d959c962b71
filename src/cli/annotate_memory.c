#include "cli/annotate_memory.h"

#include "listing/words.h"
#include "render/json/annotate.h"
#include "render/type_text.h"

#include <inttypes.h>

#define S struct memory_settings

const struct option_spec memory_options[] = {
    STRING(0, "cacheline", "ADDRESS", S, cache_line,
           "only accesses to the cache line at this address; implies --memory", .ours = true),
    FLAG(0, "memory", S, accesses,
         "show each instruction's mean load latency and what served its loads", .ours = true),
    FLAG(0, "code-with-type", S, operand_types,
         "show the type and field that each instruction accesses"),
    STRING(0, "data-type", "NAME", S, data_type,
           "show the fields of the sampled types, or of this one, in place of code", .implied = ""),
    OPTIONS_END,
};

struct error *memory_settings_settle(struct memory_settings *settings, bool has_no_recording,
                                     struct selection_options *selection,
                                     struct session_options *session)
{
	if (settings->data_type && (settings->accesses || settings->operand_types))
		return error_new(
		    "--data-type shows no code, so it takes neither --memory nor --code-with-type");
	selection->cache_line = settings->cache_line;
	settings->accesses |= settings->cache_line != NULL;
	if (!settings->accesses && !settings->data_type)
		return NULL;
	session->itrace.purpose = ITRACE_FOR_MEMORY;
	return has_no_recording ? error_new("--binary reads no recording, which --cacheline, --memory "
	                                    "and --data-type need")
	                        : NULL;
}

/* Leaves out the filters that perf has, under which the heading stays perf's. */
char *narrowing_of(const struct selection *selection)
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

struct error *untouched_line(const char *path, const struct selection *selection)
{
	return error_new("%s: no sample that passes the filters is in cache line %#" PRIx64
	                 "; 'hotlens c2c report' lists the shared lines",
	                 path, selection->data.items->first);
}

struct error *annotate_types(const struct invocation *invocation,
                             const struct session_options *input,
                             const struct selection_options *typed, const char *function,
                             const char *type, const struct annotate_style *style)
{
	AUTO(session_close) struct session session = {0};
	AUTO(selection_free) struct selection selection = {0};
	AUTO(type_counts_free) struct type_counts types = {0};
	TRY(session_open(&session, input, invocation->runtime));
	TRY(selection_parse(&selection, typed, &session));
	AUTO_FREE char *narrowing = narrowing_of(&selection);
	if (function && selection.symbols.entries.count &&
	    interner_find(&selection.symbols, function, strlen(function)) == NO_ID)
		return error_new("%s is not among the functions of --symbols", function);
	if (function) {
		interner_free(&selection.symbols);
		interner_add_string(&selection.symbols, function);
	}
	TRY(type_counts_build(&types, &session, &selection, *type ? type : NULL));
	if (!types.events.count && selection.data.count)
		return untouched_line(session.recording.path, &selection);
	if (!types.events.count)
		return error_new("%s: there are no samples that pass the filters", session.recording.path);
	if (!types.types.count && *type)
		return error_new(
		    "no sample is known to touch the type '%s'; plain --data-type lists the types", type);
	if (!types.types.count)
		return error_new(
		    "%s: the type of the data is known for none of %" PRIu64
		    " samples; that needs debug information, and data addresses or x86-64 or AArch64 code",
		    session.recording.path, types.untyped + types.stack_operations);
	if (style->form == FORM_JSON)
		return print_types_json(&types, narrowing, invocation->output);
	struct annotate_style own = *style;
	own.narrowing = narrowing;
	return print_types(&types, &own, invocation->output);
}
