#include "commands/annotate/json.h"

#include "listing/columns.h"
#include "listing/instruction.h"
#include "table/json.h"

/* One function on its way to JSON. */
struct writer {
	struct json *json;
	struct listing listing;
	struct strbuf words;
};

static void writer_free(struct writer *writer)
{
	listing_free(&writer->listing);
	strbuf_free(&writer->words);
}

/* Writes the words that were gathered, and empties them. */
static void put_words(struct writer *writer, const char *name)
{
	json_string(writer->json, name, strbuf_string(&writer->words));
	writer->words.size = 0;
}

/* Writes one item for each event. */
static void put_shares(const struct writer *writer, const char *name, const struct counts *counts,
                       bool includes_calls)
{
	json_array(writer->json, name);
	for (size_t event = 0; event < writer->listing.event_count; event++) {
		json_object(writer->json, NULL);
		json_counts(writer->json, counts[event],
		            listing_share(&writer->listing, counts, event, includes_calls));
		json_end_object(writer->json);
	}
	json_end_array(writer->json);
}

static void put_cost(const struct writer *writer, const struct cost *cost)
{
	put_shares(writer, "self", cost->self, false);
	put_shares(writer, "total", cost->total, false);
}

static void put_destinations(const struct writer *writer, const char *name,
                             const destination_vec *destinations)
{
	struct json *json = writer->json;
	json_array(json, name);
	vec_each (to, destinations) {
		json_object(json, NULL);
		json_string(json, "name", to->symbol ? image_symbol_name(to->image, to->symbol) : NULL);
		json_string(json, "binary", to->image ? image_short_name(to->image) : NULL);
		json_index(json, "instruction", to->instruction);
		if (to->counts)
			put_shares(writer, "cost", to->counts, true);
		else
			json_unsigned(json, "count", to->count);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_target(struct json *json, const struct instruction *instruction)
{
	const struct target_name *target = &instruction->target;
	json_object(json, "target");
	if (target->is_unlinked)
		json_null(json, "address");
	else
		json_address(json, "address", instruction->decoded.target);
	json_string(json, "name", target->name);
	json_signed(json, "offset", target->offset);
	json_index(json, "instruction", instruction->jump_index);
	json_end_object(json);
}

static void put_code(struct writer *writer, const struct instruction *instruction)
{
	static const char *const flows[] = {[FLOW_NEXT] = "next",
	                                    [FLOW_JUMP] = "jump",
	                                    [FLOW_INDIRECT_JUMP] = "indirect_jump",
	                                    [FLOW_CALL] = "call",
	                                    [FLOW_INDIRECT_CALL] = "indirect_call",
	                                    [FLOW_RETURN] = "return",
	                                    [FLOW_SYSCALL] = "syscall",
	                                    [FLOW_TRAP] = "trap"};
	static const char *const arrows[] = {
	    [ARROW_UP] = "up", [ARROW_DOWN] = "down", [ARROW_OUT] = "out", [ARROW_RETURN] = "return"};
	struct json *json = writer->json;
	const struct function *function = &writer->listing.function;
	const struct decoded *decoded = &instruction->decoded;
	json_address(json, "address", instruction->address);
	render_label(&writer->words, function, instruction);
	put_words(writer, "label");
	struct bytes bytes = instruction_bytes(function, instruction);
	for (size_t i = 0; i < bytes.size; i++)
		strbuf_hex(&writer->words, bytes.data[i], 2, '0');
	put_words(writer, "bytes");
	json_string(json, "mnemonic", instruction->text.mnemonic);
	render_instruction(&writer->words, function, instruction);
	put_words(writer, "text");
	json_string(json, "flow", instruction->is_data ? "data" : flows[decoded->flow]);
	json_bool(json, "conditional", decoded->conditional);
	json_string(json, "arrow", arrows[instruction_arrow(instruction)]);
	if (decoded->reference == REFERENCE_BRANCH || decoded->reference == REFERENCE_DATA)
		put_target(json, instruction);
}

static void put_cases(struct json *json, const struct jump_tables *tables,
                      const struct case_labels *labels)
{
	json_array(json, "cases");
	vec_each (range, &labels->ranges) {
		json_object(json, NULL);
		json_unsigned(json, "jump", range->jump);
		json_bool(json, "default", range->is_default);
		json_bool(json, "guessed", tables->all.items[tables->of_jump[range->jump]].is_guessed);
		if (!range->is_default) {
			json_signed(json, "first", range->first);
			json_signed(json, "last", range->last);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_accesses(struct json *json, const struct instruction_accesses *accesses)
{
	json_object(json, "served_by");
	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		if (accesses->origins[origin])
			json_unsigned(json, origin_name(origin), accesses->origins[origin]);
	json_end_object(json);
	json_array(json, "data");
	vec_each (name, &accesses->data)
		json_string(json, NULL, *name);
	json_end_array(json);
}

/* Counts are a member of the instruction; cells are gathered in an object. */
static void put_provided(struct writer *writer, const struct column_provider *provider,
                         uint32_t index)
{
	const struct listing *listing = &writer->listing;
	const struct counts *counts = provider->counts ? provider->counts(listing, index) : NULL;
	if (counts)
		put_shares(writer, provider->columns->name, counts, provider->includes_calls);
	if (counts && provider->destinations)
		put_destinations(writer, "callees", provider->destinations(listing, index));
	if (!provider->cell || (provider->knows && !provider->knows(listing, index)))
		return;
	json_object(writer->json, provider->group);
	for (size_t i = 0; i < provider->column_count; i++) {
		const struct listing_column *column = &provider->columns[i];
		if (column->name)
			json_cell(writer->json, column->name,
			          provider->cell(listing, index, column->field, &writer->words));
		writer->words.size = 0;
	}
	if (provider->destinations)
		put_destinations(writer, "targets", provider->destinations(listing, index));
	if (provider->part == ANALYZE_MEMORY)
		put_accesses(writer->json, listing_accesses(listing, index));
	json_end_object(writer->json);
}

static void put_instruction(struct writer *writer, uint32_t index)
{
	struct json *json = writer->json;
	const struct listing *listing = &writer->listing;
	const struct analysis *analysis = &writer->listing.analysis;
	const struct instruction *instruction = &listing->function.instructions.items[index];
	json_new_line(json);
	json_object(json, NULL);
	put_code(writer, instruction);
	put_shares(writer, "cost", listing_counts(listing, index), false);
	json_position(json, "position", listing->positions[index]);
	json_index(json, "loop", analysis->loops.innermost[index]);
	json_unsigned(json, "inline", analysis->inline_of[index]);
	const struct case_labels *labels = &analysis->cases[index];
	if (labels->ranges.count)
		put_cases(json, &analysis->tables, labels);
	if (labels->total)
		put_shares(writer, "case_total", labels->total, false);
	if (labels->with_calls)
		put_shares(writer, "case_with_calls", labels->with_calls, true);
	for (size_t id = 1; id < column_provider_count; id++)
		if (listing_shows(listing, column_providers[id].part))
			put_provided(writer, &column_providers[id], index);
	if (listing_describe_operand(listing, index, &writer->words))
		put_words(writer, "data_type");
	json_end_object(json);
}

static void put_loops(const struct writer *writer)
{
	static const char *const kinds[] = {[LOOP_NATURAL] = "natural",
	                                    [LOOP_DISPATCH] = "dispatch",
	                                    [LOOP_IRREDUCIBLE] = "irreducible"};
	struct json *json = writer->json;
	const struct analysis *analysis = &writer->listing.analysis;
	json_array(json, "loops");
	vec_each (loop, &analysis->loops.all) {
		const struct loop_cost *cost = &analysis->loop_costs[loop - analysis->loops.all.items];
		json_new_line(json);
		json_object(json, NULL);
		json_string(json, "kind", kinds[loop->kind]);
		json_bool(json, "guessed", loop->is_guessed);
		json_index(json, "parent", loop->parent);
		json_unsigned(json, "head", loop->head);
		json_unsigned(json, "first", loop->first);
		json_unsigned(json, "last", loop->last);
		json_position(json, "position", cost->position);
		put_cost(writer, &cost->cost);
		if (analysis->calls)
			put_shares(writer, "with_calls", cost->with_calls, true);
		if (analysis->exact) {
			json_unsigned(json, "entries", cost->entries);
			json_unsigned(json, "trips", cost->trips);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_inlines(const struct writer *writer)
{
	struct json *json = writer->json;
	json_array(json, "inlines");
	vec_each (node, &writer->listing.analysis.inlines) {
		json_new_line(json);
		json_object(json, NULL);
		json_string(json, "name", node->name);
		json_index(json, "parent", node->parent);
		json_position(json, "call_site",
		              node->call ? node->call->call_site : (struct source_position){0});
		put_cost(writer, &node->cost);
		json_end_object(json);
	}
	json_end_array(json);
}

/* Returns the row after the file's last. */
static size_t put_source_file(const struct writer *writer, size_t first)
{
	struct json *json = writer->json;
	const struct source_row *rows = writer->listing.analysis.source.items;
	json_object(json, NULL);
	json_string(json, "file", rows[first].file ? rows[first].file->path : NULL);
	put_shares(writer, "cost", rows[first].counts, false);
	json_array(json, "lines");
	size_t next = first + 1;
	for (; next < writer->listing.analysis.source.count && rows[next].kind != SOURCE_FILE; next++) {
		if (rows[next].kind == SOURCE_GAP)
			continue;
		json_new_line(json);
		json_object(json, NULL);
		json_unsigned(json, "line", rows[next].line);
		json_string(json, "text", writer->listing.style->long_source ? rows[next].text : NULL);
		if (rows[next].counts)
			put_shares(writer, "cost", rows[next].counts, false);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
	return next;
}

static void put_symbol(struct json *json, struct image *image, const struct symbol *symbol,
                       size_t size)
{
	json_string(json, "name", image_symbol_name(image, symbol));
	json_string(json, "symbol", symbol->name);
	json_address(json, "address", symbol->start);
	json_unsigned(json, "size", size);
}

static void put_identity(struct json *json, const struct function *function)
{
	put_symbol(json, function->image, function->symbol, function->bytes.size);
	json_binary(json, "binary", function->image);
	json_string(json, "arch", function->arch->name);
	if (function->cold) {
		json_object(json, "cold");
		put_symbol(json, function->image, function->cold, function->cold_bytes.size);
		json_end_object(json);
	}
}

static void put_events(const struct writer *writer, const struct session *session)
{
	struct json *json = writer->json;
	const struct listing *listing = &writer->listing;
	json_array(json, "events");
	for (size_t i = 0; i < listing->event_count; i++) {
		struct counts counts = listing->totals[i];
		json_object(json, NULL);
		json_string(json, "name", session_event(session, listing->events[i].event)->name);
		json_counts(json, counts, listing_global_share(listing, listing->totals, i));
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_summary(const struct writer *writer)
{
	struct json *json = writer->json;
	const struct analysis *analysis = &writer->listing.analysis;
	bool is_sampled = !analysis->exact;
	json_bool(json, "too_few_samples", is_sampled && analysis->caveats.has_too_few);
	json_bool(json, "imprecise", is_sampled && analysis->caveats.is_imprecise);
	if (analysis->calls)
		put_shares(writer, "with_calls", analysis->with_calls, true);
	if (analysis->branches) {
		json_if_known(json, "ipc", analysis->ipc.ipc);
		json_percent(json, "ipc_coverage_percent", analysis->ipc.coverage);
	}
}

static struct error *put_function(const void *context, unsigned worker, size_t index,
                                  struct json *json)
{
	const struct annotate_printer *printer = context;
	progress_advance(printer->runtime, 1);
	AUTO(writer_free) struct writer writer = {.json = json};
	struct listing *listing = &writer.listing;
	TRY(printer_build_listing(printer, index, listing));
	listing_find_positions(listing);
	TRY(function_disassemble(&listing->function, printer->disassembler, worker));

	json_object(json, NULL);
	put_identity(json, &listing->function);
	put_events(&writer, printer->inputs->session);
	put_summary(&writer);
	json_array(json, "instructions");
	for (uint32_t i = 0; i < listing->function.instructions.count; i++)
		put_instruction(&writer, i);
	json_end_array(json);
	put_loops(&writer);
	put_inlines(&writer);
	json_array(json, "sources");
	for (size_t row = 0; row < writer.listing.analysis.source.count;)
		row = put_source_file(&writer, row);
	json_end_array(json);
	json_end_object(json);
	return NULL;
}

struct error *print_annotations_json(const struct annotate_printer *printer, struct output *output)
{
	static const char *const percent_types[] = {[PERCENT_LOCAL_PERIOD] = "local-period",
	                                            [PERCENT_GLOBAL_PERIOD] = "global-period",
	                                            [PERCENT_LOCAL_HITS] = "local-hits",
	                                            [PERCENT_GLOBAL_HITS] = "global-hits"};
	const struct session *session = printer->inputs->session;
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, "annotate");
	json_recordings(&json, session);
	json_string(&json, "percent_type", percent_types[printer->style->percent_type]);
	json_string(&json, "narrowed_to", printer->style->narrowing);
	json_array(&json, "functions");
	progress_begin(printer->runtime, "annotating", printer->plan->functions.count);
	TRY(json_print_items(
	    &json, (struct json_items){printer->plan->functions.count, 1, put_function, printer},
	    printer->runtime->threads, output));
	json_end_array(&json);
	return json_finish(&json, session, printer->runtime, output);
}
