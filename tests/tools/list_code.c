/*
 * list_code BINARY: every named function of a binary, for comparison with objdump. A line for each
 * function, then for each instruction its address, size, kind, target and text, between tabs.
 */
#include "listing/instruction.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

static void list_function(const struct function *function)
{
	static const char *const flows[] = {"next",          "jump",   "indirect-jump", "call",
	                                    "indirect-call", "return", "syscall",       "trap"};
	AUTO(strbuf_free) struct strbuf text = {0};
	printf("%s\n", function->symbol->name);
	vec_each (instruction, &function->instructions) {
		const struct decoded *decoded = &instruction->decoded;
		text.size = 0;
		render_instruction(&text, function, instruction);
		printf("\t%" PRIx64 "\t%d\t%s%s\t%" PRIx64 "\t%s\n", instruction->address, decoded->size,
		       instruction->is_data ? "data" : flows[decoded->flow],
		       decoded->conditional ? "?" : "", decoded->target, strbuf_string(&text));
	}
}

static struct error *list_binary(struct image_set *images, struct disassembler *disassembler,
                                 const char *path)
{
	uint32_t id;
	TRY(image_set_open(images, path, &id));
	struct image *image = image_set_get(images, id);
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i++) {
		if (symbols[i].origin == SYMBOL_UNNAMED ||
		    (symbols[i].type != STT_FUNC && symbols[i].type != STT_GNU_IFUNC))
			continue;
		AUTO(function_free) struct function function = {0};
		TRY(function_locate(&function, image, &symbols[i]));
		function_decode(&function);
		TRY(function_disassemble(&function, disassembler, 0));
		list_function(&function);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct image_options options = {0};
	struct image_set *images = image_set_new(&options, &runtime);
	struct disassembler *disassembler = disassembler_new(1, SYNTAX_ATT);
	struct error *error = list_binary(images, disassembler, argv[1]);
	int status = error != NULL;
	if (error)
		fprintf(stderr, "%s\n", error->message);
	error_free(error);
	disassembler_free(disassembler);
	image_set_free(images);
	runtime_free(&runtime);
	return status;
}
