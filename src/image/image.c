/* Loads one image, answers questions about it, and gives its symbols the names that are shown. */
#include "image/demangle.h"
#include "image/folded_code.h"
#include "image/go/pclntab.h"
#include "image/internal.h"
#include "image/jit/jit_dump.h"

void image_note_problem(struct image *image, enum problem problem, const char *format, ...)
{
	if (problem <= image->problem)
		return;
	AUTO(strbuf_free) struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&text, format);
	image->problem = problem;
	image->problem_text = arena_copy(&image->arena, text.data, text.size);
}

void image_say_damage(struct image *image, struct error *error)
{
	runtime_say_error(image->set->runtime, SEVERITY_DAMAGE, error);
}

const struct elf_file *image_keep_file(struct image *image, struct elf_file *file)
{
	inputs_add(&image->set->runtime->inputs, file->path, &file->mapping.status, INPUT_CONTENT);
	LOCK_SCOPE(&image->lock);
	vec_push(&image->open_files, file);
	return file;
}

/*
 * A debug file keeps its binary's segments, but not their places in that file. Linkers put each
 * segment at the first offset that agrees with its address modulo the alignment.
 */
static uint64_t likely_offset(const struct elf_segment *segment, uint64_t previous_end)
{
	return previous_end + ((segment->address - previous_end) & (MAX(segment->alignment, 1) - 1));
}

static void read_load_ranges(struct image *image, const struct elf_file *file)
{
	size_t count = 0;
	for (size_t i = 0; i < file->segment_count; i++)
		count += file->segments[i].type == PT_LOAD;
	if (!image->ranges.count)
		vec_expect(&image->ranges, count);
	uint64_t end = 0;
	for (size_t i = 0; i < file->segment_count; i++) {
		const struct elf_segment *segment = &file->segments[i];
		if (segment->type != PT_LOAD)
			continue;
		uint64_t offset = image->runtime_file ? segment->offset : likely_offset(segment, end);
		end = offset + segment->memory_size;
		uint64_t stored = image->runtime_file ? segment->file_size : segment->memory_size;
		vec_push(&image->ranges,
		         (struct load_range){offset, segment->address, segment->memory_size, stored});
	}
}

bool image_adopt_files(struct image *image)
{
	const struct elf_file *file = image->runtime_file;
	if (!file)
		file = find_debug_file_for_symbols(image);
	if (!file)
		return false;
	image->problem = PROBLEM_NONE;
	image->arch = arch_from_elf(file->machine, file->is_64_bit);
	image->is_big_endian = file->is_big_endian;
	image->is_linear = file->type == ET_REL;
	read_load_ranges(image, file);
	runtime_say(image->set->runtime, SEVERITY_DETAIL, "%s is read from %s", image->identity.name,
	            file->path);
	return true;
}

static void load_binary(struct image *image, void (*locate)(struct image *image))
{
	if (!locate_in_bundle(image))
		locate(image);
	if (image_adopt_files(image))
		load_elf_symbols(image);
	else if (image->identity.kind == IMAGE_MODULE)
		load_module_from_kallsyms(image);
}

static void load_single_symbol(struct image *image)
{
	const struct image_identity *identity = &image->identity;
	image->is_linear = true;
	image->bias = identity->load_address;
	vec_push(&image->symbols.list, (struct symbol){.start = identity->load_address,
	                                               .end = identity->load_address + identity->size,
	                                               .name = identity->name,
	                                               .binding = STB_GLOBAL,
	                                               .type = STT_FUNC});
}

static void load_by_kind(struct image *image)
{
	switch (image->identity.kind) {
	case IMAGE_FILE:
		load_binary(image, locate_program);
		break;
	case IMAGE_VDSO:
		load_binary(image, locate_vdso);
		break;
	case IMAGE_MODULE:
		if (image->set->options.modules)
			load_binary(image, locate_module);
		break;
	case IMAGE_KERNEL:
		load_kernel(image);
		break;
	case IMAGE_KSYMBOL:
		load_single_symbol(image);
		break;
	case IMAGE_JIT:
		load_jit(image);
		break;
	case IMAGE_MEMORY:
		break;
	}
}

void image_release_pages(struct image *image)
{
	LOCK_SCOPE(&image->lock);
	vec_each (file, &image->open_files)
		file_release_pages((*file)->mapping.bytes);
}

static void load(void *argument)
{
	struct image *image = argument;
	const struct image_options *options = &image->set->options;
	bool is_kernel = image->identity.kind == IMAGE_KERNEL || image->identity.kind == IMAGE_MODULE;
	image->root = options->symfs ? options->symfs : "";
	image->path = image->identity.name;
	image->build_id = image->identity.build_id;
	image->arch = options->arch;
	image->is_big_endian = options->is_big_endian;
	image->demangles = is_kernel ? options->demangle_kernel : options->demangle;
	load_by_kind(image);
	symbol_table_finish(&image->symbols);
	image_set_files_aside(image);
	image_release_pages(image);
	if (image->symbols.list.count)
		image->shown_names = xcalloc(image->symbols.list.count, sizeof *image->shown_names);
	if (image->problem == PROBLEM_DAMAGED)
		runtime_say(image->set->runtime, SEVERITY_DAMAGE, "%s", image->problem_text);
}

void image_load(struct image *image)
{
	once_run(&image->loaded, load, image);
}

void image_release(struct image *image)
{
	for (size_t i = IMAGE_SLOT_COUNT; i--;)
		if (image->slots[i].state)
			image->slots[i].release(image->slots[i].state);
	vec_each (file, &image->open_files) {
		if ((*file)->bytes.size)
			image_say_damage(image,
			                 file_check_unchanged((*file)->path, &(*file)->mapping.status, false));
		elf_close(*file);
	}
	vec_free(&image->open_files);
	vec_each (related, &image->related_files)
		free(related->asked);
	vec_free(&image->related_files);
	vec_free(&image->ranges);
	vec_free(&image->got_slots);
	vec_free(&image->parts);
	vec_free(&image->marks);
	vec_free(&image->code_relocations);
	if (image->unnamed)
		unnamed_functions_free(image->unnamed);
	free(image->unnamed);
	symbol_table_free(&image->symbols);
	free((void *)image->shown_names);
	strbuf_free(&image->perf_map);
	jit_dump_close(image->jit_dump);
	go_table_free(image->go_table);
	key_table_free(&image->demangled);
	arena_free(&image->demangled_text);
	arena_free(&image->arena);
}

const struct image_identity *image_identity(const struct image *image)
{
	return &image->identity;
}

struct runtime *image_runtime(const struct image *image)
{
	return image->set->runtime;
}

const char *image_root(struct image *image)
{
	image_load(image);
	return *image->root ? image->root : NULL;
}

const char *image_short_name(struct image *image)
{
	return image->short_name;
}

const char *image_long_name(struct image *image)
{
	return image->identity.name;
}

const struct arch *image_arch(struct image *image)
{
	image_load(image);
	return image->arch;
}

bool image_is_big_endian(struct image *image)
{
	image_load(image);
	return image->is_big_endian;
}

const struct elf_file *image_runtime_file(struct image *image)
{
	image_take_up_files(image);
	return image->runtime_file;
}

bool image_offset_to_address(struct image *image, uint64_t offset, uint64_t *address)
{
	image_load(image);
	if (image->is_linear) {
		*address = offset + image->bias;
		return true;
	}
	/* Zero-filled data has offsets too, but they may also be those of the next segment's bytes. */
	const struct load_range *found = NULL;
	vec_each (range, &image->ranges) {
		if (offset - range->offset < range->size)
			found = range;
		if (found == range && offset - range->offset < range->stored_size)
			break;
	}
	if (found)
		*address = offset - found->offset + found->address;
	return found;
}

bool image_address_to_offset(struct image *image, uint64_t address, uint64_t *offset)
{
	image_load(image);
	if (image->is_linear) {
		*offset = address - image->bias;
		return true;
	}
	vec_each (range, &image->ranges) {
		if (address - range->address < range->size) {
			*offset = address - range->address + range->offset;
			return true;
		}
	}
	return false;
}

const struct symbol *image_symbol_at(struct image *image, uint64_t address)
{
	image_load(image);
	const struct symbol *named = symbol_table_find(&image->symbols, address);
	if (named || !image->unnamed)
		return named;
	image_take_up_files(image);
	return unnamed_function_at(image->unnamed, address);
}

const struct symbol *image_symbol_at_offset(struct image *image, uint64_t offset)
{
	uint64_t address;
	return image_offset_to_address(image, offset, &address) ? image_symbol_at(image, address)
	                                                        : NULL;
}

const struct symbol *image_symbol_around(struct image *image, uint64_t offset,
                                         struct offset_run *run)
{
	*run = (struct offset_run){offset, 1};
	uint64_t address, start, last;
	const struct symbol *symbol =
	    image_offset_to_address(image, offset, &address) ? image_symbol_at(image, address) : NULL;
	if (!symbol)
		return NULL;
	uint64_t end = symbol->end;
	if (symbol->origin != SYMBOL_UNNAMED && symbol != vec_last(&image->symbols.list))
		end = MIN(end, symbol[1].start);
	struct offset_run whole = {offset - (address - symbol->start), end - symbol->start};
	if (address < end && image_offset_to_address(image, whole.first, &start) &&
	    image_offset_to_address(image, whole.first + whole.size - 1, &last) &&
	    start == symbol->start && last == end - 1)
		*run = whole;
	return symbol;
}

size_t image_symbols(struct image *image, const struct symbol **symbols)
{
	image_load(image);
	*symbols = image->symbols.list.items;
	return image->symbols.list.count;
}

static const char *how_to_get_code(const struct image *image)
{
	switch (image->identity.kind) {
	case IMAGE_KERNEL:
		return "give the kernel's vmlinux with -k, or record with --kcore";
	case IMAGE_KSYMBOL:
		return "record with --kcore";
	case IMAGE_JIT:
		if (image_jit_runtime(image) == JIT_RUNTIME_PYTHON)
			return "Python interprets its functions, so see what one calls with "
			       "'hotlens report --caller NAME', or c in the browser";
		return "have the program write a jitdump file, which holds the code that it compiles";
	case IMAGE_MEMORY:
		return "this memory has no file";
	default:
		return "copy the recorded file under a folder and give that to --symfs, or set "
		       "DEBUGINFOD_URLS";
	}
}

struct error *image_read(struct image *image, uint64_t address, struct bytes *bytes)
{
	const struct elf_file *file = image_runtime_file(image);
	/* The kernel patches its code, so a copy of its memory is truer than its file. */
	if (read_recorded_kernel_memory(image, address, bytes) ||
	    (file && elf_bytes_at(file, address, bytes)) ||
	    (image->jit_dump && jit_dump_code_at(image->jit_dump, address, bytes)) ||
	    read_running_kernel_memory(image, address, bytes))
		return NULL;
	if (file)
		return error_new("%s: holds no bytes for the address 0x%llx", file->path,
		                 (unsigned long long)address);
	return error_new("the code of %s was not found; %s", image->identity.name,
	                 how_to_get_code(image));
}

struct slot_request {
	struct image *image;
	struct slot *slot;
	void *(*make)(struct image *image);
	void (*release)(void *state);
};

static void fill_slot(void *argument)
{
	struct slot_request *request = argument;
	request->slot->state = request->make(request->image);
	request->slot->release = request->release;
}

void *image_slot(struct image *image, enum image_slot slot, void *(*make)(struct image *image),
                 void (*release)(void *state))
{
	struct slot_request request = {image, &image->slots[slot], make, release};
	once_run(&request.slot->made, fill_slot, &request);
	return request.slot->state;
}

enum {
	MOST_FOLDED_NAMES = 16 /* a linker folds thousands of trivial functions into one */
};

static bool has_string(const struct elf_file *file, const char *section, const char *text)
{
	struct bytes names = {0};
	if (file)
		error_free(elf_section_bytes(file, elf_section_named(file, section), &names));
	return names.size && memmem(names.data, names.size, text, strlen(text));
}

static void find_language(void *argument)
{
	struct image *image = argument;
	image->is_ada = has_string(image_runtime_file(image), ".dynstr", "libgnat-") ||
	                has_string(image->symbol_file, ".strtab", "gnat_envp");
}

/* Ada's names look like C's, so only a binary that has GNAT's runtime is taken to have them. */
static bool is_ada_name(struct image *image, const char *name)
{
	if (image->identity.kind != IMAGE_FILE || !may_be_ada(name))
		return false;
	once_run(&image->language_known, find_language, image);
	return image->is_ada;
}

/* The caller frees the result, which is NULL for a plain name. */
static char *demangle_in(struct image *image, const char *name)
{
	if (image->jit && may_be_java(name))
		return demangle_java(name);
	/* The other names of a perf map are meant to be shown as they are. */
	if (image->jit && !image->identity.is_jit_dump)
		return NULL;
	return demangle_name(name, false) ?: is_ada_name(image, name) ? demangle_ada(name) : NULL;
}

const char *image_demangle(struct image *image, const char *name)
{
	image_load(image);
	if (!image->demangles ||
	    !(may_be_mangled(name) || (image->jit && may_be_java(name)) || is_ada_name(image, name)))
		return name;
	uint64_t key = (uintptr_t)name;
	const char *shown = NULL;
	pthread_mutex_lock(&image->lock);
	uint32_t id = key_table_find(&image->demangled, &key);
	if (id != NO_ID)
		memcpy(&shown, key_table_values(&image->demangled, id), sizeof shown);
	pthread_mutex_unlock(&image->lock);
	if (shown)
		return shown;

	AUTO_FREE char *demangled = demangle_in(image, name);
	LOCK_SCOPE(&image->lock);
	uint64_t *cached = key_table_at(&image->demangled, &key);
	memcpy(&shown, cached, sizeof shown);
	if (!shown)
		shown = demangled ? arena_strdup(&image->demangled_text, demangled) : name;
	memcpy(cached, &shown, sizeof shown);
	return shown;
}

/* The caller frees the result, which is NULL if the code is not folded. */
static char *join_folded_names(struct image *image, const struct symbol *symbol)
{
	AUTO(interner_free) struct interner names = {0};
	AUTO(strbuf_free) struct strbuf text = {0};
	const char *name;
	size_t left_out = 0;
	for (size_t i = 0; (name = image_folded_name(image, symbol, i)); i++) {
		size_t listed = names.entries.count;
		if (listed == MOST_FOLDED_NAMES)
			left_out++;
		else if (interner_add_string(&names, image_demangle(image, name)) == listed)
			strbuf_printf(&text, "%s%s", listed ? " or " : "", interner_string(&names, listed));
	}
	if (left_out)
		strbuf_printf(&text, " or %zu more", left_out);
	return text.size ? strbuf_take(&text) : NULL;
}

const char *image_symbol_name(struct image *image, const struct symbol *symbol)
{
	if ((!image->demangles && !symbol->has_twin) || symbol->origin == SYMBOL_UNNAMED)
		return symbol->name;
	_Atomic(const char *) *cached = &image->shown_names[symbol - image->symbols.list.items];
	const char *shown = atomic_load_explicit(cached, memory_order_acquire);
	if (shown)
		return shown;
	AUTO_FREE char *text = symbol->has_twin ? join_folded_names(image, symbol) : NULL;
	if (!text && image->demangles)
		text = demangle_in(image, symbol->name);
	const char *made = symbol->name;
	if (text) {
		LOCK_SCOPE(&image->lock);
		made = arena_strdup(&image->demangled_text, text);
	}
	return atomic_compare_exchange_strong(cached, &shown, made) ? made : shown;
}

uint64_t image_function_key(struct image *image, const struct symbol *symbol)
{
	if (image->jit)
		return hash_bytes(symbol->name, strlen(symbol->name));
	if (!symbol->is_part)
		return symbol->start;
	const struct sort_pair *parts = image->parts.items;
	return parts[count_at_most(parts, image->parts.count, sizeof *parts, symbol->start) - 1].value;
}

char *symbol_full_name(const struct symbol *symbol)
{
	char *name = demangle_name(symbol->name, true);
	return name ? name : xstrdup(symbol->name);
}

const char *image_symbol_alias(struct image *image, const struct symbol *symbol, size_t index)
{
	const struct symbol_alias *alias = symbol_table_alias(&image->symbols, symbol, index);
	return alias ? alias->name : NULL;
}
