/* Lines are printed as they come, so a quick scan first finds the functions that share a name. */
#include "query/folded_calls.h"
#include "render/script/printer.h"

static void add_functions(struct script *script, struct query query)
{
	struct selection early = {.times = script->selection.times, .cpus = script->selection.cpus};
	query.selection = &early;
	query.merges_unnamed = query.is_preliminary = true;
	bool inlines = query.grain == GRAIN_INLINES;
	AUTO(profile_free) struct profile profile = {0};
	/* Printing meets the same fault, after the samples that come before it. */
	error_free(profile_build_naming_folded(&profile, script->session, &query));
	vec_each (location, &profile.locations) {
		struct function_ref function = {location->image, location->symbol, NULL,
		                                location->folded_as};
		namesakes_add(&script->namesakes, function);
		if (!location->symbol || location->flags & LOCATION_IS_FUNCTION || !inlines)
			continue;
		uint64_t inside = location->address - !!(location->flags & FRAME_RETURN_ADDRESS);
		for (function.inlined = image_inlined_at(location->image, inside); function.inlined;
		     function.inlined = function.inlined->caller)
			namesakes_add(&script->namesakes, function);
	}
}

void find_namesakes(struct script *script, uint64_t fields)
{
	const struct script_options *options = script->options;
	if (options->plain_names)
		return;
	struct query query = {.dimensions = BIT(DIM_LOCATION), .grain = GRAIN_FUNCTION};
	if (fields & FIELD(BRSTACKSYM))
		add_functions(script, (struct query){.dimensions = BIT(DIM_LOCATION) | BIT(DIM_BRANCH_FROM),
		                                     .unit = UNIT_BRANCH});
	bool has_stacks = false;
	for (size_t i = 0; i < session_event_count(script->session); i++)
		has_stacks |= script->events[i].has_stack;
	if (has_stacks) {
		query.dimensions |= BIT(DIM_STACK);
		query.stacks = options->stack;
		query.grain = options->inlines ? GRAIN_INLINES : GRAIN_FUNCTION;
	}
	if (fields & FIELD(SYM))
		add_functions(script, query);
	namesakes_settle(&script->namesakes, script->session->runtime->threads);
}
