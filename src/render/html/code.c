/* The block of one function: its structure and text. The script adds the selected samples. */
#include "base/text.h"
#include "render/access_words.h"
#include "render/explanation_words.h"
#include "render/html/blocks.h"
#include "render/instruction.h"

#include <inttypes.h>

enum {
	LISTED_TARGETS = 4,
	LINE_LIMIT = 1000, /* bytes of a source line; a longer one is generated or data */
};

/* Every event as one, since the samples only put the source files in order. */
static void gather_samples(struct html_coder *coder)
{
	const struct html_page *page = coder->page;
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, page->frames.count);
	vec_each (row, &page->rows)
		samples[page_node_at(&page->nodes, row->node).frame] += row->counts.samples;
	sampled_functions_init(&coder->sampled, 1);
	for (uint32_t id = 0; id < page->frames.count; id++) {
		struct page_frame frame = page_frame_at(page, id);
		const struct page_function *function = &page->functions.items[frame.function];
		if (function->symbol && samples[id])
			sampled_functions_add(&coder->sampled, function->image, function->symbol,
			                      (struct hit){function->symbol->start + frame.offset,
			                                   {samples[id], samples[id]},
			                                   0});
	}
	vec_add(&coder->columns);
}

struct error *html_coder_init(struct html_coder *coder, const struct html_page *page,
                              const struct html_options *options)
{
	*coder = (struct html_coder){.page = page,
	                             .options = options,
	                             .evidence = {.session = page->session,
	                                          .selection = options->selection,
	                                          .sources = options->sources}};
	coder->parts = explanation_parts_available(&coder->evidence) & ~(EXPLAIN_CALLS | EXPLAIN_EXACT);
	gather_samples(coder);
	TRY(explanation_prepare(&coder->evidence, coder->parts));
	access_profile_init(&coder->accesses);
	if (!page->cache.c2c.session)
		return NULL;
	return access_profile_scan(&coder->accesses, page->session, options->selection);
}

void html_coder_free(struct html_coder *coder)
{
	evidence_free(&coder->evidence);
	sampled_functions_free(&coder->sampled);
	vec_free(&coder->columns);
	access_profile_free(&coder->accesses);
}

struct listing {
	const struct html_coder *coder;
	struct json *json;
	struct annotation annotation;
	struct explanation explanation;
	struct strbuf text;
};

static void listing_free(struct listing *listing)
{
	explanation_free(&listing->explanation);
	annotation_free(&listing->annotation);
	strbuf_free(&listing->text);
}

static void put_part(const struct listing *listing, const struct symbol *symbol, uint32_t first)
{
	struct json *json = listing->json;
	json_object(json, NULL);
	json_id(json, "function",
	        page_function_of(listing->coder->page, listing->annotation.function.image, symbol));
	json_address(json, "address", symbol->start);
	json_id(json, "first", first);
	json_end_object(json);
}

static uint32_t direct_callee(const struct listing *listing, const struct instruction *instruction)
{
	if (instruction_arrow(instruction) != ARROW_OUT ||
	    instruction->decoded.reference != REFERENCE_BRANCH)
		return NO_ID;
	return page_function_of(listing->coder->page, listing->annotation.function.image,
	                        instruction->target.symbol);
}

static void put_instructions(struct listing *listing)
{
	struct json *json = listing->json;
	const struct function *function = &listing->annotation.function;
	const struct explanation *explanation = &listing->explanation;
	const struct instruction *all = function->instructions.items;
	size_t count = function->instructions.count;
	int width = mnemonic_width(function);
	JSON_COLUMN(json, "size", count, json_id(json, NULL, all[i].decoded.size));
	json_array(json, "text");
	vec_each (instruction, &function->instructions) {
		render_compact_instruction(&listing->text, function, instruction, width, false);
		json_take(json, NULL, &listing->text);
	}
	json_end_array(json);
	JSON_COLUMN(json, "arrow", count, json_id(json, NULL, instruction_arrow(&all[i])));
	JSON_COLUMN(json, "jump", count, json_id(json, NULL, all[i].jump_index));
	JSON_COLUMN(json, "callee", count, json_id(json, NULL, direct_callee(listing, &all[i])));
	JSON_COLUMN(json, "loop", count, json_id(json, NULL, explanation->loops.innermost[i]));
	JSON_COLUMN(json, "inline", count, json_id(json, NULL, explanation->inline_of[i]));
	JSON_COLUMN(json, "sourceRow", count, json_id(json, NULL, explanation->source_row_of[i]));
}

static struct strbuf *begin_clause(struct strbuf *text, const char *words)
{
	strbuf_puts(text, text->size ? ", " : "");
	strbuf_puts(text, words);
	return text;
}

static void describe_branch(struct listing *listing, uint32_t index)
{
	const struct function *function = &listing->annotation.function;
	const struct branch_cost *cost = &listing->explanation.branches[index];
	struct strbuf *text = &listing->text;
	uint64_t judged = cost->predicted + cost->mispredicted;
	if (cost->passes && is_conditional_branch(&function->instructions.items[index]))
		render_rate(begin_clause(text, "taken "), cost->exits, cost->passes, 0, "%");
	if (judged)
		render_rate(begin_clause(text, "missed "), cost->mispredicted, judged, 0, "%");
	if (cost->most_cycles && cost->ipc > 0)
		strbuf_printf(begin_clause(text, "IPC "), "%.2f%s", cost->ipc,
		              cost->is_ipc_impossible ? "? (a branch or cycles are missing)" : "");
	if (cost->most_cycles)
		strbuf_printf(begin_clause(text, ""), "%" PRIu32 " cycles (%" PRIu32 " to %" PRIu32 ")",
		              cost->average_cycles, cost->least_cycles, cost->most_cycles);
	for (size_t i = 0; i < MIN(cost->targets.count, (size_t)LISTED_TARGETS); i++) {
		render_destination(begin_clause(text, i ? "" : "to "), function, &cost->targets.items[i]);
		strbuf_printf(text, " ×%" PRIu64, cost->targets.items[i].count);
	}
	if (cost->targets.count > LISTED_TARGETS)
		strbuf_printf(text, " and %zu more", cost->targets.count - LISTED_TARGETS);
}

static void describe_flow_and_memory(struct listing *listing, uint32_t index)
{
	const struct function *function = &listing->annotation.function;
	if (listing->explanation.branches)
		describe_branch(listing, index);
	render_accesses(&listing->coder->accesses, false, function,
	                function->instructions.items[index].address, listing->text.size ? "; " : "",
	                &listing->text);
}

static void describe_cases(struct listing *listing, uint32_t index)
{
	render_case_labels(&listing->text, &listing->annotation.function, &listing->explanation, index);
}

static void put_texts(struct listing *listing, const char *name,
                      void (*describe)(struct listing *listing, uint32_t index))
{
	json_array(listing->json, name);
	for (uint32_t index = 0; index < listing->explanation.instruction_count; index++) {
		describe(listing, index);
		json_take(listing->json, NULL, &listing->text);
	}
	json_end_array(listing->json);
}

static void put_loops(struct listing *listing)
{
	struct json *json = listing->json;
	const struct loops *loops = &listing->explanation.loops;
	json_array(json, "loops");
	for (uint32_t id = 0; id < loops->all.count; id++) {
		const struct loop *loop = &loops->all.items[id];
		json_object(json, NULL);
		render_loop_name(&listing->text, &listing->annotation.function, &listing->explanation, id);
		json_take(json, "name", &listing->text);
		json_id(json, "first", loop->first);
		json_id(json, "parent", loop->parent);
		json_id(json, "depth", loop->depth);
		json_end_object(json);
	}
	json_end_array(json);
	json_id(json, "levels", loops->levels);
	for (uint32_t index = 0; index < listing->explanation.instruction_count; index++)
		for (uint32_t level = 0; level < loops->levels; level++)
			strbuf_putc(&listing->text, (char)('0' + loop_bracket(loops, index, level)));
	json_take(json, "brackets", &listing->text);
}

static void put_inlines(struct listing *listing)
{
	struct json *json = listing->json;
	json_array(json, "inlines");
	vec_each (node, &listing->explanation.inlines) {
		json_object(json, NULL);
		json_string(json, "name", node->name);
		if (node->call && node->call->call_site.file)
			strbuf_printf(&listing->text, "%s:%" PRIu32,
			              path_base_name(node->call->call_site.file->path),
			              node->call->call_site.line);
		json_take(json, "site", &listing->text);
		json_id(json, "parent", node->parent);
		json_id(json, "depth", node->depth);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_source(struct listing *listing, string_vec *quoted)
{
	struct json *json = listing->json;
	const struct source_row *rows = listing->explanation.source.items;
	size_t count = listing->explanation.source.count;
	json_object(json, "source");
	JSON_COLUMN(json, "kind", count, json_id(json, NULL, rows[i].kind));
	JSON_COLUMN(json, "line", count, json_unsigned(json, NULL, rows[i].line));
	json_array(json, "text");
	vec_each (row, &listing->explanation.source) {
		if (!row->text) {
			json_string(json, NULL, row->kind == SOURCE_FILE && row->file ? row->file->path : NULL);
			continue;
		}
		strbuf_add(&listing->text, row->text, strnlen(row->text, LINE_LIMIT + 1));
		if (listing->text.size > LINE_LIMIT) {
			strbuf_drop_character(&listing->text);
			strbuf_puts(&listing->text, "…");
		}
		json_take(json, NULL, &listing->text);
		if (!quoted->count || *vec_last(quoted) != row->file->path)
			vec_push(quoted, row->file->path);
	}
	json_end_array(json);
	json_end_object(json);
}

struct error *html_put_code(struct html_coder *coder, unsigned worker, uint32_t id,
                            struct json *json, string_vec *quoted)
{
	const struct page_function *wanted = &coder->page->functions.items[id];
	AUTO(listing_free) struct listing listing = {.coder = coder, .json = json};
	struct function *function = &listing.annotation.function;
	TRY(annotation_build_whole(&listing.annotation, &coder->sampled, wanted->image, wanted->symbol,
	                           &coder->columns));
	TRY(function_disassemble(function, coder->options->disassembler, worker));
	TRY(explain(&listing.explanation, &listing.annotation, &coder->evidence, coder->parts));
	json_object(json, NULL);
	json_array(json, "parts");
	put_part(&listing, function->symbol, 0);
	if (function->cold)
		put_part(&listing, function->cold, function->warm_count);
	json_end_array(json);
	put_instructions(&listing);
	put_texts(&listing, "cases", describe_cases);
	put_texts(&listing, "remarks", describe_flow_and_memory);
	put_loops(&listing);
	put_inlines(&listing);
	put_source(&listing, quoted);
	json_end_object(json);
	return NULL;
}
