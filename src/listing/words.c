#include "listing/words.h"

#include "base/text.h"

#include <inttypes.h>

const char *percent_type_name(enum percent_type type)
{
	static const char *const names[] = {
	    [PERCENT_LOCAL_PERIOD] = "local period",
	    [PERCENT_GLOBAL_PERIOD] = "global period",
	    [PERCENT_LOCAL_HITS] = "local hits",
	    [PERCENT_GLOBAL_HITS] = "global hits",
	};
	return names[type];
}

const char *measure_title(enum annotate_measure measure)
{
	static const char *const titles[] = {
	    [SHOW_PERCENT] = "Percent", [SHOW_SAMPLES] = "Samples", [SHOW_PERIOD] = "Period"};
	return titles[measure];
}

const char *arrow_glyph(enum arrow arrow)
{
	static const char *const glyphs[] = {[ARROW_NONE] = " ",
	                                     [ARROW_UP] = "↑",
	                                     [ARROW_DOWN] = "↓",
	                                     [ARROW_OUT] = "→",
	                                     [ARROW_RETURN] = "←"};
	return glyphs[arrow];
}

const char *listing_path(const struct listing *listing, const char *path)
{
	return listing->style->full_paths ? path : path_base_name(path);
}

void listing_put_position(struct strbuf *text, const struct listing *listing,
                          struct source_position position)
{
	if (!position.file)
		return;
	strbuf_puts_visible(text, listing_path(listing, position.file->path));
	strbuf_printf(text, ":%" PRIu32, position.line);
}

bool listing_has_label(const struct listing *listing, uint32_t index)
{
	const struct instruction *instruction = listing_instruction(listing, index);
	uint64_t level = listing->style->offset_level;
	return instruction->jump_sources || level >= OFFSETS_OF_ALL ||
	       (level == OFFSETS_OF_CALLS && flow_is_call(instruction->decoded.flow)) ||
	       (listing->analysis.cases && listing->analysis.cases[index].ranges.count);
}

static void put_label(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	render_label(text, &listing->function, listing_instruction(listing, index));
}

void listing_put_cases(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	const struct case_labels *labels = &listing->analysis.cases[index];
	vec_each (range, &labels->ranges) {
		bool is_first = range == labels->ranges.items;
		bool begins_list = is_first || range[-1].jump != range->jump;
		strbuf_puts(text, is_first ? "" : begins_list ? "; " : ", ");
		if (range->is_default)
			strbuf_puts(text, "default");
		else
			strbuf_printf(text, "%s%" PRId64, begins_list ? "case " : "", range->first);
		if (range->last != range->first)
			strbuf_printf(text, "...%" PRId64, range->last);
		if (range != vec_last(&labels->ranges) && range[1].jump == range->jump)
			continue;
		const struct jump_tables *tables = &listing->analysis.tables;
		if (tables->all.count > 1) {
			strbuf_puts(text, " of the jump at ");
			put_label(text, listing, range->jump);
		}
		if (tables->all.items[tables->of_jump[range->jump]].is_guessed)
			strbuf_puts(text, " (table guessed)");
	}
}

const char *listing_function_name(const struct listing *listing, struct image *image,
                                  const struct symbol *symbol)
{
	return short_name(&listing->names, image_symbol_name(image, symbol));
}

static void add_destination_names(struct short_names *names, const destination_vec *destinations)
{
	vec_each (to, destinations)
		short_names_add(names, to->symbol ? image_symbol_name(to->image, to->symbol) : NULL);
}

void listing_shorten_names(struct listing *listing)
{
	struct function *function = &listing->function;
	struct analysis *analysis = &listing->analysis;
	struct short_names *names = &listing->names;
	short_names_add(names, image_symbol_name(function->image, function->symbol));
	if (function->cold)
		short_names_add(names, image_symbol_name(function->image, function->cold));
	vec_each (node, &analysis->inlines)
		short_names_add(names, node->name);
	for (size_t i = 0; i < function->instructions.count; i++) {
		short_names_add(names, function->instructions.items[i].target.name);
		if (analysis->calls)
			add_destination_names(names, &analysis->calls[i].callees);
		if (analysis->branches)
			add_destination_names(names, &analysis->branches[i].targets);
		if (analysis->exact)
			add_destination_names(names, &analysis->exact[i].targets);
	}
	short_names_settle(names);
	vec_each (node, &analysis->inlines)
		node->name = short_name(names, node->name);
	vec_each (instruction, &function->instructions)
		instruction->target.name = short_name(names, instruction->target.name);
}

static void put_case_cost(struct strbuf *text, const struct listing *listing, uint32_t index)
{
	const struct case_labels *labels = &listing->analysis.cases[index];
	bool shows_calls = listing_shows(listing, ANALYZE_CALLS) && labels->with_calls;
	const struct counts *most = shows_calls ? labels->with_calls : labels->total;
	if (!listing_has_samples(listing, most))
		return;
	size_t event = listing_leading_event(listing, most);
	strbuf_printf(text, "  // %.2f%% in all", listing_share(listing, labels->total, event, false));
	if (most[event].period != labels->total[event].period)
		strbuf_printf(text, ", %.2f%% with calls", listing_share(listing, most, event, true));
}

void listing_put_heading(struct strbuf *text, const struct listing *listing,
                         const struct listing_row *row)
{
	if (row->kind == ROW_FILE) {
		strbuf_puts(text, "// ");
		strbuf_puts_visible(text, listing_path(listing, row->text));
	} else if (row->kind == ROW_CASES) {
		listing_put_cases(text, listing, row->instruction);
		strbuf_putc(text, ':');
		put_case_cost(text, listing, row->instruction);
	} else if (row->kind == ROW_GAP) {
		strbuf_puts(text, row->text);
	} else if (row->kind == ROW_COLD) {
		strbuf_puts_visible(
		    text, listing_function_name(listing, listing->function.image, listing->function.cold));
		strbuf_putc(text, ':');
	}
}

void listing_put_destination(struct strbuf *text, const struct listing *listing,
                             const struct destination *destination)
{
	if (destination->instruction != NO_ID) {
		put_label(text, listing, destination->instruction);
	} else if (destination->symbol) {
		strbuf_puts_visible(
		    text, listing_function_name(listing, destination->image, destination->symbol));
	} else {
		const char *name = destination->image ? image_short_name(destination->image) : "unknown";
		strbuf_puts(text, *name == '[' ? "" : "[");
		strbuf_puts_visible(text, name);
		strbuf_puts(text, *name == '[' ? "" : "]");
	}
}

void listing_put_loop_name(struct strbuf *text, const struct listing *listing, uint32_t loop)
{
	static const char *const kinds[] = {[LOOP_NATURAL] = "loop ",
	                                    [LOOP_DISPATCH] = "dispatch loop ",
	                                    [LOOP_IRREDUCIBLE] = "cycle "};
	const struct loop *shape = &listing->analysis.loops.all.items[loop];
	struct source_position position = listing->analysis.loop_costs[loop].position;
	strbuf_puts(text, kinds[shape->kind]);
	put_label(text, listing, shape->first);
	strbuf_putc(text, '-');
	put_label(text, listing, shape->last);
	if (position.file && position.line) {
		strbuf_puts(text, " at ");
		strbuf_puts_visible(text, path_base_name(position.file->path));
		strbuf_printf(text, ":%" PRIu32, position.line);
	}
	if (shape->kind == LOOP_IRREDUCIBLE)
		strbuf_puts(text, ", entered at several places");
	if (shape->is_guessed)
		strbuf_puts(text, ", jump targets guessed");
}

void listing_put_loop_findings(struct strbuf *text, const struct listing *listing, uint32_t loop,
                               const char *lead)
{
	const struct loop_cost *cost = &listing->analysis.loop_costs[loop];
	vec_each (finding, &listing->analysis.findings) {
		if (finding->loop != loop || !finding->rule->cause ||
		    !listing_shows(listing, ANALYZE_CAUSES))
			continue;
		strbuf_puts(text, lead);
		finding_put_verdict(text, finding);
		if (finding->nanoseconds > 0)
			strbuf_printf(text, " (%.*f ns each)", finding->nanoseconds < 10, finding->nanoseconds);
		lead = ", ";
	}
	if (!listing_shows(listing, ANALYZE_EXACT))
		return;
	strbuf_printf(text, "%s%" PRIu64 " %s", lead, cost->entries,
	              cost->entries == 1 ? "entry" : "entries");
	if (cost->trips && cost->entries)
		strbuf_printf(text, ", %.1f trips each", (double)cost->trips / (double)cost->entries);
	else if (cost->trips)
		strbuf_printf(text, ", %" PRIu64 " trips", cost->trips);
}

void listing_put_caveats(struct strbuf *text, const struct listing *listing)
{
	const struct caveats *caveats = &listing->analysis.caveats;
	if (caveats->has_too_few)
		strbuf_printf(text, "Only %" PRIu64 " sample%s: a share may be off by %.0f points\n",
		              caveats->samples, caveats->samples == 1 ? "" : "s", caveats->margin);
	if (caveats->is_imprecise)
		strbuf_puts(text, "The event is not precise: cost may lie an instruction late\n");
}

const char *listing_ipc_note(const struct listing *listing)
{
	return listing_shows(listing, ANALYZE_BRANCHES) && listing->analysis.has_impossible_ipc
	           ? "An IPC with ? is impossible: the recording lacks a branch or cycles there\n"
	           : "";
}
