/* Targets for the files that give an image its names, lines, types and call-frame rules. */
#include "code/pointers.h"
#include "fuzz/fuzz.h"
#include "image/elf/decompress.h"
#include "image/elf/sparse_content.h"
#include "image/jit/jit.h"
#include "image/lines.h"
#include "image/search/files.h"
#include "image/unwind/frame_rules.h"
#include "image/variables.h"

enum {
	SYMBOLS_ASKED = 24, /* of each image, so that a run stays short */
	PLACES_ASKED = 4,   /* in each symbol */
};

typedef void place_user(struct image *image, uint64_t address);

static void use_code(struct image *image, const struct symbol *symbol)
{
	AUTO(function_free) struct function function = {0};
	struct error *error = function_locate(&function, image, symbol);
	if (!error)
		function_decode(&function);
	error_free(error);
}

static void use_place(struct image *image, uint64_t address)
{
	uint64_t end, offset;
	const struct symbol *symbol = image_symbol_at(image, address);
	FUZZ_CHECK(!symbol || (symbol->start <= address && address < symbol->end));
	if (image_address_to_offset(image, address, &offset))
		image_symbol_at_offset(image, offset);
	image_content_at(image, address, &end);
	fuzz_use_text(image_got_slot_name(image, address));
	struct code_relocation relocation;
	if (image_relocation_in(image, address, 4, &relocation))
		fuzz_use_text(relocation.name);
	struct frame_rules rules;
	FUZZ_CHECK(!image_frame_rules(image, address, &rules) || rules.count <= SLOT_COUNT);
	if (symbol && symbol->start == address) {
		fuzz_use_text(image_symbol_name(image, symbol));
		fuzz_use_text(image_symbol_alias(image, symbol, 0));
		fuzz_use_text(symbol->file);
		use_code(image, symbol);
	}
}

static void use_name(struct image *image, uint64_t address)
{
	const struct symbol *symbol = image_symbol_at(image, address);
	FUZZ_CHECK(!symbol || (symbol->start <= address && address < symbol->end));
	fuzz_use_text(symbol ? image_symbol_name(image, symbol) : NULL);
}

static void use_position(struct source_position position)
{
	fuzz_use_text(position.file ? position.file->path : NULL);
}

static void use_jit_place(struct image *image, uint64_t address)
{
	use_place(image, address);
	use_position(image_line_at(image, address));
}

static void use_type(const struct data_type *type, uint64_t offset)
{
	AUTO(strbuf_free) struct strbuf path = {0};
	struct data_field field;
	if (!type)
		return;
	fuzz_use_text(type->name);
	data_type_field_at(type, offset, &field, &path);
	data_type_pointee_at(type, offset);
	data_type_has_array_at(type, offset);
}

static void use_debug_info(struct image *image, uint64_t address)
{
	use_position(image_line_at(image, address));
	for (const struct inlined_call *call = image_inlined_at(image, address); call;
	     call = call->caller) {
		fuzz_use_text(image_inlined_name(image, call));
		use_position(call->call_site);
	}
	struct source_function function;
	if (image_function_at(image, address, &function)) {
		fuzz_use_text(function.name);
		use_position(function.declared);
	}
	struct field_ref variable = variable_field_ref(image, address);
	fuzz_use_text(variable.variable);
	use_type(variable.type, variable.offset);
	for (unsigned number = 4; number < 8; number++) {
		struct data_object object;
		if (image_object_at(image, address, (struct register_offset){number, 8}, &object))
			use_type(object.type, object.offset);
	}
}

static void use_places(struct image *image, place_user *use)
{
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i += 1 + count / SYMBOLS_ASKED) {
		FUZZ_CHECK(!i || symbols[i - 1].start < symbols[i].start);
		for (uint64_t part = 0; part < PLACES_ASKED; part++)
			use(image,
			    symbols[i].start + (symbols[i].end - symbols[i].start) / PLACES_ASKED * part);
	}
	const struct elf_file *file = image_runtime_file(image);
	const struct elf_section *text = file ? elf_section_named(file, ".text") : NULL;
	for (uint64_t part = 0; text && part < PLACES_ASKED; part++)
		use(image, text->address + text->size / PLACES_ASKED * part);
}

struct scene {
	struct runtime runtime;
	struct image_set *set;
};

static void scene_open(struct scene *scene, const char *kallsyms)
{
	runtime_init(&scene->runtime, 1);
	struct image_options options = {
	    .symfs = ".", .kallsyms = kallsyms, .modules = true, .demangle = true};
	scene->set = image_set_new(&options, &scene->runtime);
}

static void scene_close(struct scene *scene)
{
	image_set_free(scene->set);
	runtime_free(&scene->runtime);
}

static struct image *scene_add(struct scene *scene, struct image_identity identity)
{
	return image_set_get(scene->set, image_set_add(scene->set, &identity));
}

static struct image *scene_open_binary(struct scene *scene, struct bytes content)
{
	/* The seeds give their dwz files and debug files this name too. */
	fuzz_write_pair("binary", "binary.dwp", content);
	scene_open(scene, NULL);
	uint32_t id;
	struct error *error = image_set_open(scene->set, "binary", &id);
	struct image *image = error ? NULL : image_set_get(scene->set, id);
	error_free(error);
	return image;
}

void read_elf(struct bytes input)
{
	AUTO(scene_close) struct scene scene = {0};
	struct image *image = scene_open_binary(&scene, input);
	if (image)
		use_places(image, use_place);
}

void read_dwarf(struct bytes input)
{
	AUTO(scene_close) struct scene scene = {0};
	struct image *image = scene_open_binary(&scene, input);
	if (!image)
		return;
	use_places(image, use_debug_info);
	AUTO_VEC inliner_vec holders = {0};
	image_find_inliners(image, "rotate", &holders);
	use_type(image_type_named(image, "packet"), 1);
}

static uint64_t record_size(struct bytes head, const void *context)
{
	(void)context;
	return 1 + 64 * head.data[0];
}

/* The input is the size of the content in two bytes, then the stream. libdeflate is the oracle. */
void read_zlib(struct bytes input)
{
	struct cursor cursor = cursor_over(input, HOST_IS_BIG_ENDIAN);
	struct sparse_source source = {.size = cursor_u16(&cursor), .record_size = record_size};
	source.stream = cursor_bytes(&cursor, cursor_left(&cursor));
	source.threads = 2;
	source.span_size = 4096;
	struct sparse_content *content = sparse_content_open(&source);
	if (!content)
		return;
	sparse_content_load(content, 0, source.size);
	struct bytes expected = {0};
	error_free(decompress_exactly(COMPRESSION_ZLIB, source.stream, source.size, &expected));
	FUZZ_CHECK(!expected.size ||
	           !memcmp(expected.data, sparse_content_bytes(content).data, expected.size));
	free((void *)expected.data);
	sparse_content_free(content);
}

void read_go(struct bytes input)
{
	read_elf(input);
	read_dwarf(input);
}

void read_kallsyms(struct bytes input)
{
	AUTO(scene_close) struct scene scene = {0};
	fuzz_write("kallsyms", input);
	scene_open(&scene, "kallsyms");
	error_free(image_set_check_options(scene.set));
	const struct image_identity identities[] = {
	    {IMAGE_KERNEL, "[kernel.kallsyms]", .reference_symbol = "_text",
	     .load_address = 0xffffffff9a000000},
	    {IMAGE_MODULE, "[zram]", .load_address = 0xffffffffc0000000, .size = 0x4000},
	};
	for (size_t i = 0; i < ARRAY_COUNT(identities); i++)
		use_places(scene_add(&scene, identities[i]), use_name);
}

void read_jit(struct bytes input)
{
	AUTO(scene_close) struct scene scene = {0};
	bool is_dump = input.size >= 4 && (!memcmp(input.data, "DTiJ", 4) || *input.data == 'J');
	fuzz_write("tmp/perf-1.map", is_dump ? (struct bytes){0} : input);
	scene_open(&scene, NULL);
	if (is_dump)
		fuzz_write("jit-1.dump", input);
	struct image *image =
	    scene_add(&scene, (struct image_identity){IMAGE_JIT, "/tmp/perf-1.map", .pid = 1,
	                                              .is_jit_dump = is_dump});
	image_describe_jit(image, &(struct jit_process){.dump_path = "/jit-1.dump",
	                                                .clocks.knows_monotonic = input.size % 2});
	use_places(image, use_jit_place);
}
