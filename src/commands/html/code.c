/* The block of one function: its structure and text. The script adds the selected samples. */
#include "base/text.h"
#include "commands/html/blocks.h"
#include "listing/columns.h"
#include "listing/words.h"

#include <elf.h>

enum {
	LINE_LIMIT = 1000, /* bytes of a source line; a longer one is generated or data */
};

struct writer {
	const struct html_coder *coder;
	struct json *json;
	struct listing listing;
	struct strbuf text;
};

static void writer_free(struct writer *writer)
{
	listing_free(&writer->listing);
	strbuf_free(&writer->text);
}

static void put_part(const struct writer *writer, const struct symbol *symbol, uint32_t first)
{
	struct json *json = writer->json;
	json_object(json, NULL);
	json_id(json, "function",
	        html_function_of(writer->coder->page, writer->listing.function.image, symbol));
	json_address(json, "address", symbol->start);
	json_id(json, "first", first);
	json_end_object(json);
}

/* The script's EXIT. */
enum exit {
	EXIT_NONE,
	EXIT_DIRECT,
	EXIT_INDIRECT, /* also through the PLT */
	EXIT_TO_KERNEL,
};

static enum exit exit_of(const struct instruction *instruction)
{
	enum flow flow = instruction->decoded.flow;
	const struct symbol *target = instruction->target.symbol;
	if (flow == FLOW_SYSCALL)
		return EXIT_TO_KERNEL;
	if (!flow_is_call(flow) && !(flow_is_jump(flow) && instruction->jump_index == NO_ID))
		return EXIT_NONE;
	return instruction->decoded.reference == REFERENCE_BRANCH && target &&
	               target->origin != SYMBOL_PLT
	           ? EXIT_DIRECT
	           : EXIT_INDIRECT;
}

static uint32_t named_callee(const struct writer *writer, const struct instruction *instruction)
{
	const struct html_coder *coder = writer->coder;
	const struct target_name *target = &instruction->target;
	enum exit exit = exit_of(instruction);
	if (exit == EXIT_INDIRECT && target->name &&
	    (!target->symbol || target->symbol->origin == SYMBOL_PLT)) {
		uint32_t name = interner_find(&coder->exported, target->name, strcspn(target->name, "@"));
		if (name != NO_ID && coder->exporters.items[name] != NO_ID)
			return coder->exporters.items[name];
	}
	return exit != EXIT_NONE && instruction->decoded.reference == REFERENCE_BRANCH
	           ? html_function_of(coder->page, writer->listing.function.image, target->symbol)
	           : NO_ID;
}

void html_list_exports(struct html_coder *coder, const u32_vec *functions)
{
	vec_each (id, functions) {
		const struct html_function *function = &coder->page->functions.items[*id];
		const struct symbol *symbol = function->symbol;
		const struct image_identity *identity = image_identity(function->image);
		if (symbol->origin != SYMBOL_NAMED || symbol->binding == STB_LOCAL ||
		    identity->kind != IMAGE_FILE || !strstr(path_base_name(identity->name), ".so"))
			continue;
		const char *name = symbol->name;
		for (size_t i = 0; name; name = image_symbol_alias(function->image, symbol, i++)) {
			const char *shown = image_demangle(function->image, name);
			uint32_t known = interner_add(&coder->exported, shown, strcspn(shown, "@"));
			if (known == coder->exporters.count)
				vec_push(&coder->exporters, *id);
			else if (coder->exporters.items[known] != *id)
				coder->exporters.items[known] = NO_ID;
		}
	}
}

void html_coder_free(struct html_coder *coder)
{
	interner_free(&coder->exported);
	vec_free(&coder->exporters);
}

static void put_instructions(struct writer *writer)
{
	struct json *json = writer->json;
	const struct function *function = &writer->listing.function;
	const struct analysis *analysis = &writer->listing.analysis;
	const struct instruction *all = function->instructions.items;
	size_t count = function->instructions.count;
	int width = mnemonic_width(function);
	JSON_COLUMN(json, "size", count, json_id(json, NULL, all[i].decoded.size));
	json_array(json, "text");
	vec_each (instruction, &function->instructions) {
		render_compact_instruction(&writer->text, function, instruction, width, false);
		json_take(json, NULL, &writer->text);
	}
	json_end_array(json);
	JSON_COLUMN(json, "arrow", count, json_id(json, NULL, instruction_arrow(&all[i])));
	JSON_COLUMN(json, "jump", count, json_id(json, NULL, all[i].jump_index));
	JSON_COLUMN(json, "exit", count, json_id(json, NULL, exit_of(&all[i])));
	JSON_COLUMN(json, "callee", count, json_id(json, NULL, named_callee(writer, &all[i])));
	JSON_COLUMN(json, "loop", count, json_id(json, NULL, analysis->loops.innermost[i]));
	JSON_COLUMN(json, "inline", count, json_id(json, NULL, analysis->inline_of[i]));
	JSON_COLUMN(json, "sourceRow", count, json_id(json, NULL, analysis->source_row_of[i]));
	JSON_COLUMN(json, "caseOf", analysis->tables.all.count ? count : 0,
	            json_id(json, NULL, analysis->cases[i].owner_plus_one - 1));
	JSON_COLUMN(json, "cases", count,
	            (listing_put_cases(&writer->text, &writer->listing, i),
	             json_take(json, NULL, &writer->text)));
}

/* Writes a string for each instruction: what the column shows, if there is one, or else the
 * remarks. */
static void put_texts(struct writer *writer, const char *name, const struct listing_column *column)
{
	/* The script says these itself, for the selected samples. */
	uint32_t parts = ~(ANALYZE_LOOPS | ANALYZE_INLINES);
	AUTO(strbuf_free) struct strbuf scratch = {0};
	json_array(writer->json, name);
	for (uint32_t i = 0; i < writer->listing.function.instructions.count; i++) {
		if (column)
			cell_put(listing_cell(&writer->listing, column, i, &scratch), 0, false, &writer->text);
		else
			listing_put_remarks(&writer->text, &writer->listing, i, parts, "");
		json_take(writer->json, NULL, &writer->text);
	}
	json_end_array(writer->json);
}

/* The script adds the columns of counts. */
static void put_columns(struct writer *writer)
{
	AUTO_VEC listing_column_vec columns = {0};
	listing_columns(&writer->listing, IN_HTML, 0, &columns);
	json_array(writer->json, "columns");
	vec_each (column, &columns) {
		if (column->provider->counts)
			continue;
		json_object(writer->json, NULL);
		json_string(writer->json, "title", column->title);
		put_texts(writer, "cells", column);
		json_end_object(writer->json);
	}
	json_end_array(writer->json);
}

static void put_loops(struct writer *writer)
{
	struct json *json = writer->json;
	const struct loops *loops = &writer->listing.analysis.loops;
	json_array(json, "loops");
	for (uint32_t id = 0; id < loops->all.count; id++) {
		const struct loop *loop = &loops->all.items[id];
		json_object(json, NULL);
		listing_put_loop_name(&writer->text, &writer->listing, id);
		json_take(json, "name", &writer->text);
		listing_put_loop_findings(&writer->text, &writer->listing, id, ", ");
		json_take(json, "findings", &writer->text);
		json_id(json, "first", loop->first);
		json_id(json, "parent", loop->parent);
		json_id(json, "depth", loop->depth);
		json_end_object(json);
	}
	json_end_array(json);
	json_id(json, "levels", loops->levels);
	for (uint32_t index = 0; index < writer->listing.function.instructions.count; index++)
		for (uint32_t level = 0; level < loops->levels; level++)
			strbuf_putc(&writer->text, (char)('0' + loop_bracket(loops, index, level)));
	json_take(json, "brackets", &writer->text);
}

static void put_inlines(struct writer *writer)
{
	struct json *json = writer->json;
	json_array(json, "inlines");
	vec_each (node, &writer->listing.analysis.inlines) {
		json_object(json, NULL);
		json_string(json, "name", node->name);
		if (node->call)
			listing_put_position(&writer->text, &writer->listing, node->call->call_site);
		json_take(json, "site", &writer->text);
		json_id(json, "parent", node->parent);
		json_id(json, "depth", node->depth);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_source(struct writer *writer, string_vec *quoted)
{
	struct json *json = writer->json;
	const struct source_row *rows = writer->listing.analysis.source.items;
	size_t count = writer->listing.analysis.source.count;
	json_object(json, "source");
	JSON_COLUMN(json, "kind", count, json_id(json, NULL, rows[i].kind));
	JSON_COLUMN(json, "line", count, json_unsigned(json, NULL, rows[i].line));
	json_array(json, "text");
	vec_each (row, &writer->listing.analysis.source) {
		if (!row->text) {
			json_string(json, NULL, row->kind == SOURCE_FILE && row->file ? row->file->path : NULL);
			continue;
		}
		strbuf_add(&writer->text, row->text, strnlen(row->text, LINE_LIMIT + 1));
		if (writer->text.size > LINE_LIMIT) {
			strbuf_drop_character(&writer->text);
			strbuf_puts(&writer->text, "…");
		}
		json_take(json, NULL, &writer->text);
		if (!quoted->count || *vec_last(quoted) != row->file->path)
			vec_push(quoted, row->file->path);
	}
	json_end_array(json);
	json_end_object(json);
}

struct error *html_put_code(struct html_coder *coder, unsigned worker, uint32_t id,
                            struct json *json, string_vec *quoted)
{
	const struct html_function *wanted = &coder->page->functions.items[id];
	AUTO(writer_free) struct writer writer = {
	    coder, json,
	    .listing = {&coder->style, coder->inputs, .shows_accesses = coder->style.memory}};
	struct function *function = &writer.listing.function;
	TRY(listing_build_whole(&writer.listing, wanted->image, wanted->symbol,
	                        &coder->inputs->events));
	TRY(function_disassemble(function, coder->options->disassembler, worker));
	TRY(listing_analyze(&writer.listing, coder->style.parts));
	json_object(json, NULL);
	json_array(json, "parts");
	put_part(&writer, function->symbol, 0);
	if (function->cold)
		put_part(&writer, function->cold, function->warm_count);
	json_end_array(json);
	put_instructions(&writer);
	put_columns(&writer);
	put_texts(&writer, "remarks", NULL);
	json_string(json, "note", listing_ipc_note(&writer.listing));
	put_loops(&writer);
	put_inlines(&writer);
	put_source(&writer, quoted);
	json_end_object(json);
	return NULL;
}
