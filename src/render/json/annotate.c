#include "render/json/annotate.h"

#include "render/instruction.h"
#include "view/access_profile.h"

/* One function on its way to JSON. */
struct writer {
	struct json *json;
	const struct annotate_style *style;
	struct annotation annotation;
	struct explanation explanation;
	struct strbuf words;
};

static void writer_free(struct writer *writer)
{
	explanation_free(&writer->explanation);
	annotation_free(&writer->annotation);
	strbuf_free(&writer->words);
}

/* Writes the words that were gathered, and empties them. */
static void put_words(struct writer *writer, const char *name)
{
	json_string(writer->json, name, strbuf_string(&writer->words));
	writer->words.size = 0;
}

/* One item for each event. Without counts, each is zero. */
static void put_shares(const struct writer *writer, const char *name, const struct counts *counts,
                       bool includes_calls)
{
	const struct annotation *annotation = &writer->annotation;
	enum percent_type type = writer->style->percent_type;
	json_array(writer->json, name);
	for (size_t column = 0; column < annotation->column_count; column++) {
		struct counts own = counts ? counts[column] : (struct counts){0};
		json_object(writer->json, NULL);
		json_counts(writer->json, own,
		            includes_calls ? explanation_call_percent(&writer->explanation, annotation,
		                                                      column, own, type)
		                           : annotation_percent(annotation, column, own, type));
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
	const struct function *function = &writer->annotation.function;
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

static void put_branches(const struct writer *writer, const struct branch_cost *cost)
{
	struct json *json = writer->json;
	json_object(json, "branches");
	json_unsigned(json, "passes", cost->passes);
	json_unsigned(json, "exits", cost->exits);
	json_unsigned(json, "predicted", cost->predicted);
	json_unsigned(json, "mispredicted", cost->mispredicted);
	json_if_known(json, "ipc", cost->ipc);
	json_bool(json, "ipc_is_impossible", cost->is_ipc_impossible);
	json_if_known(json, "average_cycles", cost->average_cycles);
	json_if_known(json, "least_cycles", cost->least_cycles);
	json_if_known(json, "most_cycles", cost->most_cycles);
	put_destinations(writer, "targets", &cost->targets);
	json_end_object(json);
}

static void put_executions(const struct writer *writer, const struct execution_count *count)
{
	json_object(writer->json, "exact");
	json_unsigned(writer->json, "runs", count->executions);
	json_unsigned(writer->json, "taken", count->taken);
	put_destinations(writer, "targets", &count->targets);
	json_end_object(writer->json);
}

static void put_accesses(struct json *json, const struct instruction_accesses *accesses)
{
	json_object(json, "accesses");
	json_unsigned(json, "loads", accesses->loads);
	json_unsigned(json, "stores", accesses->stores);
	json_if_known(json, "mean_load_cycles",
	              (double)accesses->load_latency / (double)MAX(accesses->loads, 1));
	json_object(json, "served_by");
	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		if (accesses->origins[origin])
			json_unsigned(json, origin_name(origin), accesses->origins[origin]);
	json_end_object(json);
	json_array(json, "data");
	vec_each (name, &accesses->data)
		json_string(json, NULL, *name);
	json_end_array(json);
	json_end_object(json);
}

static void put_memory(struct writer *writer, uint64_t address)
{
	const struct access_profile *profile = writer->style->accesses;
	struct image *image = writer->annotation.function.image;
	const struct instruction_accesses *accesses = access_profile_at(profile, image, address);
	if (accesses)
		put_accesses(writer->json, accesses);
	if (!writer->style->operand_types)
		return;
	struct field_ref place = access_profile_operand(profile, image, address);
	if (place.type) {
		data_place_describe(&place, &writer->words);
		put_words(writer, "data_type");
	}
}

static void put_instruction(struct writer *writer, uint32_t index)
{
	struct json *json = writer->json;
	const struct annotation *annotation = &writer->annotation;
	const struct explanation *explanation = &writer->explanation;
	const struct instruction *instruction = &annotation->function.instructions.items[index];
	json_new_line(json);
	json_object(json, NULL);
	put_code(writer, instruction);
	put_shares(writer, "cost", annotation_counts(annotation, index), false);
	json_position(json, "position", annotation->positions[index]);
	json_index(json, "loop", explanation->loops.innermost[index]);
	json_unsigned(json, "inline", explanation->inline_of[index]);
	if (explanation->cases[index].ranges.count)
		put_cases(json, &explanation->tables, &explanation->cases[index]);
	if (explanation->calls && explanation->calls[index].counts) {
		put_shares(writer, "calls", explanation->calls[index].counts, true);
		put_destinations(writer, "callees", &explanation->calls[index].callees);
	}
	if (explanation->branches)
		put_branches(writer, &explanation->branches[index]);
	if (explanation->exact)
		put_executions(writer, &explanation->exact[index]);
	if (writer->style->accesses)
		put_memory(writer, instruction->address);
	json_end_object(json);
}

static void put_loops(const struct writer *writer)
{
	static const char *const kinds[] = {[LOOP_NATURAL] = "natural",
	                                    [LOOP_DISPATCH] = "dispatch",
	                                    [LOOP_IRREDUCIBLE] = "irreducible"};
	struct json *json = writer->json;
	const struct explanation *explanation = &writer->explanation;
	json_array(json, "loops");
	vec_each (loop, &explanation->loops.all) {
		const struct loop_cost *cost =
		    &explanation->loop_costs[loop - explanation->loops.all.items];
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
		if (explanation->calls)
			put_shares(writer, "with_calls", cost->with_calls, true);
		if (explanation->exact) {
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
	vec_each (node, &writer->explanation.inlines) {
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
	const struct source_row *rows = writer->explanation.source.items;
	json_object(json, NULL);
	json_string(json, "file", rows[first].file ? rows[first].file->path : NULL);
	put_shares(writer, "cost", rows[first].counts, false);
	json_array(json, "lines");
	size_t next = first + 1;
	for (; next < writer->explanation.source.count && rows[next].kind != SOURCE_FILE; next++) {
		if (rows[next].kind == SOURCE_GAP)
			continue;
		json_new_line(json);
		json_object(json, NULL);
		json_unsigned(json, "line", rows[next].line);
		json_string(json, "text", writer->style->long_source ? rows[next].text : NULL);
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
	const struct annotation *annotation = &writer->annotation;
	json_array(json, "events");
	for (size_t i = 0; i < annotation->column_count; i++) {
		struct counts counts = annotation->totals[i];
		json_object(json, NULL);
		json_string(json, "name", session_event(session, annotation->columns[i].event)->name);
		json_counts(json, counts, annotation_percent(annotation, i, counts, PERCENT_GLOBAL_PERIOD));
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_summary(const struct writer *writer)
{
	struct json *json = writer->json;
	const struct explanation *explanation = &writer->explanation;
	bool is_sampled = !explanation->exact;
	json_bool(json, "too_few_samples", is_sampled && explanation->caveats.has_too_few);
	json_bool(json, "imprecise", is_sampled && explanation->caveats.is_imprecise);
	if (explanation->calls)
		put_shares(writer, "with_calls", explanation->with_calls, true);
	if (explanation->branches) {
		json_if_known(json, "ipc", explanation->ipc.ipc);
		json_percent(json, "ipc_coverage_percent", explanation->ipc.coverage);
	}
}

struct error *json_annotated_function(struct json *json, const struct annotate_printer *printer,
                                      const struct planned_function *planned, unsigned worker)
{
	AUTO(writer_free) struct writer writer = {.json = json, .style = printer->style};
	struct annotation *annotation = &writer.annotation;
	TRY(annotation_build_whole(annotation, printer->functions, planned->sampled.image,
	                           planned->sampled.symbol, &planned->events->columns));
	TRY(explain(&writer.explanation, annotation, printer->evidence, printer->style->parts));
	annotation_find_positions(annotation);
	TRY(function_disassemble(&annotation->function, printer->disassembler, worker));

	json_object(json, NULL);
	put_identity(json, &annotation->function);
	put_events(&writer, printer->evidence->session);
	put_summary(&writer);
	json_array(json, "instructions");
	for (uint32_t index = 0; index < annotation->function.instructions.count; index++)
		put_instruction(&writer, index);
	json_end_array(json);
	put_loops(&writer);
	put_inlines(&writer);
	json_array(json, "sources");
	for (size_t row = 0; row < writer.explanation.source.count;)
		row = put_source_file(&writer, row);
	json_end_array(json);
	json_end_object(json);
	return NULL;
}

struct job_of_functions {
	const struct annotate_printer *printer;
	const struct annotation_plan *plan;
};

static struct error *put_planned(const void *context, unsigned worker, size_t index,
                                 struct json *json)
{
	const struct job_of_functions *job = context;
	progress_advance(job->printer->runtime, 1);
	return json_annotated_function(json, job->printer, &job->plan->functions.items[index], worker);
}

struct error *print_annotations_json(const struct annotate_printer *printer,
                                     const struct annotation_plan *plan, struct output *output)
{
	static const char *const percent_types[] = {[PERCENT_LOCAL_PERIOD] = "local-period",
	                                            [PERCENT_GLOBAL_PERIOD] = "global-period",
	                                            [PERCENT_LOCAL_HITS] = "local-hits",
	                                            [PERCENT_GLOBAL_HITS] = "global-hits"};
	const struct session *session = printer->evidence->session;
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, "annotate");
	json_recordings(&json, session);
	json_string(&json, "percent_type", percent_types[printer->style->percent_type]);
	json_string(&json, "narrowed_to", printer->style->narrowing);
	json_array(&json, "functions");
	progress_begin(printer->runtime, "annotating", plan->functions.count);
	struct job_of_functions job = {printer, plan};
	TRY(json_print_items(&json, (struct json_items){plan->functions.count, 1, put_planned, &job},
	                     printer->runtime->threads, output));
	json_end_array(&json);
	return json_finish(&json, session, printer->runtime, output);
}
