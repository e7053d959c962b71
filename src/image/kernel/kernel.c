/* The kernel and its modules: where their symbols and code come from, and undoing KASLR. */
#include "image/image.h"
#include "image/internal.h"

string_vec vmlinux_paths(const char *release, bool can_verify, struct arena *arena)
{
	static const char *const around_release[][2] = {
	    {"/boot/vmlinux-", ""},
	    {"/usr/lib/debug/boot/vmlinux-", ""},
	    {"/lib/modules/", "/build/vmlinux"},
	    {"/usr/lib/debug/lib/modules/", "/vmlinux"},
	    {"/usr/lib/debug/boot/vmlinux-", ".debug"},
	};
	string_vec candidates = {0};
	if (can_verify) {
		vec_push(&candidates, "vmlinux");
		vec_push(&candidates, "/boot/vmlinux");
	}
	for (size_t i = 0; release && i < ARRAY_COUNT(around_release); i++)
		vec_push(&candidates, arena_printf(arena, "%s%s%s", around_release[i][0], release,
		                                   around_release[i][1]));
	return candidates;
}

static const struct image_identity *recorded_kernel(const struct image_set *set)
{
	for (uint32_t id = 0; id < set->count; id++) {
		const struct image_identity *identity = &image_set_get(set, id)->identity;
		if (identity->kind == IMAGE_KERNEL)
			return identity;
	}
	return NULL;
}

static bool runs_recorded_kernel(const struct image_set *set)
{
	const struct image_identity *kernel = recorded_kernel(set);
	if (set->options.symfs)
		return false;
	struct build_id running = elf_read_notes_build_id("/sys/kernel/notes");
	if (kernel && kernel->build_id.size && running.size)
		return build_id_equal(&kernel->build_id, &running);
	return set->is_this_release;
}

/* A file that is not there is no fault. */
static void say_if_damaged(struct image_set *set, struct error *error)
{
	if (error)
		runtime_say_error(set->runtime, error->errnum ? SEVERITY_DETAIL : SEVERITY_DAMAGE, error);
}

/* The kernel's own list is open to all, but shows addresses only to some. */
static struct error *read_kallsyms(struct image_set *set, struct kallsyms *kallsyms,
                                   const char *path)
{
	struct error *error = kallsyms_read(kallsyms, path);
	if (kallsyms->kernel.count || kallsyms->modules.count)
		inputs_add(&set->runtime->inputs, path, NULL,
		           text_equal(path, "/proc/kallsyms") ? INPUT_SECRET : INPUT_CONTENT);
	return error;
}

static char *path_in_kcore_dir(const struct image_set *set, const char *name)
{
	const char *recording = set->options.recording_path;
	if (!recording)
		return NULL;
	char *path = xasprintf("%s/kcore_dir/%s", recording, name);
	if (access(path, F_OK) == 0)
		return path;
	free(path);
	return NULL;
}

static void read_recorded_symbols(void *argument)
{
	struct image_set *set = argument;
	AUTO_FREE char *path = path_in_kcore_dir(set, "kallsyms");
	if (path)
		say_if_damaged(set, read_kallsyms(set, &set->recorded_kernel.symbols, path));
}

static const char *reference_symbol(const struct image_identity *kernel)
{
	return kernel->reference_symbol && *kernel->reference_symbol ? kernel->reference_symbol
	                                                             : "_text";
}

/* A recorder rounds the end of the text up to a page, or leaves it as it is. */
static bool has_text_as_recorded(const struct kallsyms *kallsyms,
                                 const struct image_identity *kernel)
{
	uint64_t page = sysconf(_SC_PAGESIZE), end = kernel->load_address + kernel->size;
	return kallsyms_address_of(kallsyms, reference_symbol(kernel)) == kernel->load_address &&
	       align_up(kallsyms_address_of(kallsyms, "_etext"), page) == align_up(end, page);
}

/* An unfinished recording may tell only where the kernel was, and no build id, host or release. */
static void read_running_symbols_if_in_place(struct image_set *set)
{
	const struct image_options *options = &set->options;
	const struct image_identity *kernel = recorded_kernel(set);
	if (options->symfs || options->bundle || options->host_name || options->kernel_release ||
	    !kernel || kernel->build_id.size || !kernel->load_address || set->is_other_arch)
		return;
	struct kallsyms running = {0};
	say_if_damaged(set, read_kallsyms(set, &running, "/proc/kallsyms"));
	if (!has_text_as_recorded(&running, kernel)) {
		kallsyms_free(&running);
		return;
	}
	set->running_kernel.symbols = running;
}

static void read_running_symbols(void *argument)
{
	struct image_set *set = argument;
	if (runs_recorded_kernel(set))
		say_if_damaged(set, read_kallsyms(set, &set->running_kernel.symbols, "/proc/kallsyms"));
	else
		read_running_symbols_if_in_place(set);
}

static const struct kallsyms *recorded_symbols(struct image_set *set)
{
	once_run(&set->recorded_kernel.symbols_read, read_recorded_symbols, set);
	return &set->recorded_kernel.symbols;
}

static const struct kallsyms *running_symbols(struct image_set *set)
{
	once_run(&set->running_kernel.symbols_read, read_running_symbols, set);
	return &set->running_kernel.symbols;
}

static void read_embedded_kallsyms(struct image_set *set)
{
	struct strbuf text = {0};
	strbuf_add(&text, set->options.embedded_kallsyms.data, set->options.embedded_kallsyms.size);
	say_if_damaged(set, kallsyms_parse(&set->stored_kallsyms, "the recording's kallsyms", text));
}

static void read_cached_kallsyms(struct image_set *set)
{
	const struct image_identity *kernel = recorded_kernel(set);
	/* The copy may be of another boot, which only the recorded address can make up for. */
	if (!kernel || !kernel->load_address || !kernel->build_id.size || !set->cache_folder)
		return;
	AUTO_FREE char *inside = xasprintf("%s/[kernel.kallsyms]/%s/kallsyms", set->cache_folder,
	                                   build_id_format(&kernel->build_id).text);
	AUTO_FREE char *linked = locate_in_cache(set, &kernel->build_id, "kallsyms");
	const char *paths[] = {inside, linked};
	for (size_t i = 0; i < ARRAY_COUNT(paths) && !set->stored_kallsyms.path; i++)
		error_free(read_kallsyms(set, &set->stored_kallsyms, paths[i]));
}

static bool read_bundled_kallsyms(struct image_set *set, enum bundle_role role)
{
	AUTO(file_unmap) struct mapped_file file;
	const struct manifest_line *line =
	    bundle_map(set->options.bundle, &(struct bundle_key){.role = role}, &file);
	if (!line)
		return false;
	struct strbuf text = {0};
	strbuf_add(&text, file.bytes.data, file.bytes.size);
	say_if_damaged(set, error_wrap(kallsyms_parse(&set->stored_kallsyms, line->origin, text), "%s",
	                               set->options.recording_path));
	return true;
}

bool prefers_kallsyms(const struct image_set *set)
{
	return set->options.kallsyms ||
	       bundle_lists(set->options.bundle, &(struct bundle_key){.role = ROLE_GIVEN_KALLSYMS});
}

/* The cached copy comes before /proc/kallsyms, which takes the kernel ten times as long. */
static void choose_kallsyms(void *argument)
{
	struct image_set *set = argument;
	set->kallsyms = &set->stored_kallsyms;
	if (set->options.kallsyms) {
		say_if_damaged(set, read_kallsyms(set, &set->stored_kallsyms, set->options.kallsyms));
	} else if (read_bundled_kallsyms(set,
	                                 prefers_kallsyms(set) ? ROLE_GIVEN_KALLSYMS : ROLE_KALLSYMS)) {
		return;
	} else if (recorded_symbols(set)->kernel.count) {
		set->kallsyms = recorded_symbols(set);
	} else if (set->options.embedded_kallsyms.size) {
		read_embedded_kallsyms(set);
	} else {
		read_cached_kallsyms(set);
		set->kallsyms_is_cached = set->stored_kallsyms.kernel.count;
		/* Without the recorded address, nothing shows that KASLR has not moved the kernel since. */
		const struct image_identity *kernel = recorded_kernel(set);
		if (!set->stored_kallsyms.kernel.count && (!kernel || kernel->load_address))
			set->kallsyms = running_symbols(set);
	}
}

const struct kallsyms *best_kallsyms(struct image_set *set)
{
	once_run(&set->kallsyms_chosen, choose_kallsyms, set);
	return set->kallsyms;
}

static bool try_standard_paths(struct image *image)
{
	const char *root = image->root;
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec candidates =
	    vmlinux_paths(image->set->options.kernel_release, image->build_id.size || *root, &arena);
	vec_each (candidate, &candidates) {
		const char *joint = *root && **candidate != '/' ? "/" : "";
		if (locate_try_binary(image, arena_printf(&arena, "%s%s%s", root, joint, *candidate)))
			return true;
	}
	return false;
}

static void locate_vmlinux(struct image *image)
{
	AUTO_FREE char *given = locate_given_vmlinux(image->set);
	if (given) {
		/* The user must hear that this file was refused, even if names are found elsewhere. */
		if (!locate_try_binary(image, given) && image->problem)
			runtime_say(image_runtime(image),
			            image->problem == PROBLEM_DAMAGED ? SEVERITY_DAMAGE : SEVERITY_WARNING,
			            "%s", image->problem_text);
		image->problem = PROBLEM_NONE;
		return;
	}
	if (locate_in_bundle(image))
		return;
	AUTO_FREE char *recorded = xasprintf("%s%s", image->root, image->path);
	if (!(*image->path == '/' && locate_try_binary(image, recorded)) && !locate_by_build_id(image))
		try_standard_paths(image);
}

/* Returns 0 if the file has no such symbol. */
static uint64_t address_in_file(const struct elf_file *file, const char *name)
{
	struct elf_symbol_table table = {0};
	if (file)
		error_free(elf_symbol_table_open(file, elf_section_of_type(file, SHT_SYMTAB), &table));
	/* Global symbols come last. */
	for (size_t i = table.count; i--;) {
		struct elf_symbol symbol = elf_symbol_get(&table, i);
		if (symbol.name && text_equal(symbol.name, name))
			return symbol.value;
	}
	return 0;
}

/* How far the addresses of one view of the kernel are from another's; 0 if either is unknown. */
static uint64_t distance(uint64_t from, uint64_t to)
{
	return from && to ? to - from : 0;
}

static void load_kernel_from_kallsyms(struct image *image)
{
	const struct kallsyms *kallsyms = best_kallsyms(image->set);
	uint64_t listed = kallsyms_address_of(kallsyms, reference_symbol(&image->identity));
	uint64_t shift = distance(listed, image->identity.load_address) + image->bias;
	kallsyms_fill_table(kallsyms, &kallsyms->kernel, shift, &image->symbols);
	if (kallsyms->kernel.count)
		runtime_say(image_runtime(image), SEVERITY_DETAIL, "the kernel's symbols are read from %s",
		            kallsyms->path);
}

static void ask_server_for_vmlinux(struct image *image)
{
	AUTO_FREE char *path =
	    debuginfod_fetch(&image->set->debuginfod, FETCH_DEBUG_FILE, &image->build_id, NULL);
	locate_try_binary(image, path);
}

/* Every architecture's code for KASLR has it in the names of its symbols. */
static bool may_have_moved(const struct elf_file *file)
{
	struct elf_symbol_table table = {0};
	error_free(elf_symbol_table_open(file, elf_section_of_type(file, SHT_SYMTAB), &table));
	for (size_t i = 0; i < table.count; i++) {
		const char *name = elf_symbol_get(&table, i).name;
		if (name && strstr(name, "kaslr"))
			return true;
	}
	return false;
}

/* A vmlinux that KASLR may have moved by an unknown distance would give only wrong names. */
static void drop_vmlinux_if_unplaced(struct image *image)
{
	const struct elf_file *file = image->runtime_file ?: image->debug_file;
	const char *reference = reference_symbol(&image->identity);
	if (!file || (image->identity.load_address && address_in_file(file, reference)) ||
	    !may_have_moved(file))
		return;
	runtime_say(image_runtime(image), SEVERITY_WARNING,
	            "%s is not used: it is built for KASLR, and %s does not say where %s is. Give "
	            "--kallsyms with the /proc/kallsyms of the recorded boot",
	            file->path, image->identity.load_address ? "it" : "the recording", reference);
	image->runtime_file = image->debug_file = NULL;
}

static void load_vmlinux(struct image *image)
{
	if (!prefers_kallsyms(image->set))
		load_elf_symbols(image);
	const struct elf_file *file = image->symbol_file ? image->symbol_file : image->runtime_file;
	uint64_t linked_at = address_in_file(file, reference_symbol(&image->identity));
	image->bias = distance(image->identity.load_address, linked_at);
}

void load_kernel(struct image *image)
{
	const struct image_options *options = &image->set->options;
	if (!options->ignore_vmlinux) {
		locate_vmlinux(image);
		/* It is hundreds of megabytes, so only when nothing else has the names. */
		if (!image->runtime_file && !best_kallsyms(image->set)->kernel.count)
			ask_server_for_vmlinux(image);
	}
	drop_vmlinux_if_unplaced(image);
	bool has_file = (image->runtime_file || image->debug_file) && image_adopt_files(image);
	if (has_file)
		load_vmlinux(image);
	image->is_linear = true;
	if (!image->symbols.list.count)
		load_kernel_from_kallsyms(image);
	if (image->symbols.list.count) {
		image->problem = PROBLEM_NONE;
		return;
	}
	image->is_linear = has_file;
	image_note_problem(
	    image, PROBLEM_EXPLAINED, "%s is shown without names. %s", image->identity.name,
	    !image->identity.load_address ? "Its address was hidden: record with kernel.kptr_restrict "
	                                    "set to 0, or give --kallsyms "
	                                    "with the /proc/kallsyms of the recorded boot"
	    : image->set->is_this_release
	        ? "Set kernel.kptr_restrict to 0 with sysctl, or give its vmlinux with -k"
	        : "Give the recorded machine's vmlinux with -k, or its /proc/kallsyms "
	          "with --kallsyms");
}

/* A list from another boot has the module somewhere else, and does not say where it began. */
static const kallsym_vec *loaded_as_recorded(const struct kallsyms *kallsyms,
                                             const struct image *image)
{
	const kallsym_vec *symbols = kallsyms_of_module(kallsyms, image->short_name);
	if (!symbols)
		return NULL;
	vec_each (symbol, symbols)
		if (kallsym_is_code(symbol) && symbol->address - image->identity.load_address < 4096)
			return symbols;
	return NULL;
}

static struct build_id running_module_id(const struct image *image)
{
	const char *name = image->short_name;
	if (*name != '[' || strchr(name, '/') || !runs_recorded_kernel(image->set))
		return (struct build_id){0};
	AUTO_FREE char *path = xasprintf("/sys/module/%.*s/notes/.note.gnu.build-id",
	                                 (int)strcspn(name + 1, "]"), name + 1);
	return elf_read_notes_build_id(path);
}

/*
 * A module that is built and loaded again often gets its old address. The cache's kallsyms goes by
 * the kernel's build id alone, so it may then list either build, and the running one the later.
 */
const kallsym_vec *module_kallsyms(struct image *image, const struct kallsyms **kallsyms)
{
	struct image_set *set = image->set;
	*kallsyms = best_kallsyms(set);
	bool is_running = *kallsyms == &set->running_kernel.symbols;
	if (!is_running && !set->kallsyms_is_cached && loaded_as_recorded(*kallsyms, image))
		return loaded_as_recorded(*kallsyms, image);
	const struct build_id *recorded = &image->identity.build_id;
	struct build_id running = running_module_id(image);
	if (recorded->size && running.size && !build_id_equal(recorded, &running))
		return NULL;
	if (running.size || !loaded_as_recorded(*kallsyms, image)) {
		const struct kallsyms *now = running_symbols(set);
		*kallsyms = loaded_as_recorded(now, image) ? now : *kallsyms;
	}
	return loaded_as_recorded(*kallsyms, image);
}

void load_module_from_kallsyms(struct image *image)
{
	const struct kallsyms *kallsyms;
	const kallsym_vec *symbols = module_kallsyms(image, &kallsyms);
	if (!symbols)
		return;
	kallsyms_fill_table(kallsyms, symbols, 0, &image->symbols);
	image->is_linear = true;
	image->bias = image->identity.load_address;
	if (image->problem != PROBLEM_DAMAGED)
		image->problem = PROBLEM_NONE;
}

static bool is_kernel_code(const struct image *image)
{
	enum image_kind kind = image->identity.kind;
	return kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_KSYMBOL;
}

static uint64_t run_time_address(const struct image *image, uint64_t address)
{
	uint64_t offset = address - image->bias;
	return image->identity.kind == IMAGE_KERNEL ? offset : offset + image->identity.load_address;
}

static void open_recorded_memory(void *argument)
{
	struct image_set *set = argument;
	AUTO_FREE char *path = path_in_kcore_dir(set, "kcore");
	inputs_add(&set->runtime->inputs, path, NULL, INPUT_CONTENT);
	if (path)
		say_if_damaged(set, kcore_open(path, &set->recorded_kernel.memory));
	struct mapped_file copy;
	const struct manifest_line *line =
	    bundle_map(set->options.bundle, &(struct bundle_key){.role = ROLE_KCORE}, &copy);
	if (line)
		say_if_damaged(set, kcore_open_mapped(line->origin, copy, &set->recorded_kernel.memory));
}

struct kcore *recorded_kernel_memory(struct image_set *set)
{
	once_run(&set->recorded_kernel.memory_opened, open_recorded_memory, set);
	return set->recorded_kernel.memory;
}

bool read_recorded_kernel_memory(struct image *image, uint64_t address, struct bytes *bytes)
{
	struct kcore *memory = is_kernel_code(image) ? recorded_kernel_memory(image->set) : NULL;
	return memory && kcore_read(memory, run_time_address(image, address), bytes);
}

static void open_running_memory(void *argument)
{
	struct image_set *set = argument;
	if (runs_recorded_kernel(set))
		say_if_damaged(set, kcore_open("/proc/kcore", &set->running_kernel.memory));
	if (set->running_kernel.memory)
		inputs_add(&set->runtime->inputs, "/proc/kcore", NULL, INPUT_SECRET);
}

bool read_running_kernel_memory(struct image *image, uint64_t address, struct bytes *bytes)
{
	struct kernel_view *view = &image->set->running_kernel;
	const struct symbol *symbol = is_kernel_code(image) ? image_symbol_at(image, address) : NULL;
	if (!symbol)
		return false;
	once_run(&view->memory_opened, open_running_memory, image->set);
	if (!view->memory)
		return false;
	const struct kallsyms *running = running_symbols(image->set);
	uint64_t now = run_time_address(image, address);
	if (image->identity.kind == IMAGE_KERNEL)
		now += distance(image->identity.load_address,
		                kallsyms_address_of(running, reference_symbol(&image->identity)));
	/* A module or BPF program may have been unloaded since. */
	return kallsyms_has(running, symbol->name, now - (address - symbol->start)) &&
	       kcore_read(view->memory, now, bytes);
}
