/*
 * Keeps the set of images, tells the user of those that could not be read, and unites the sets of
 * several recordings so that each binary stands once.
 */
#include "base/text.h"
#include "image/image.h"
#include "image/internal.h"

#include <sys/utsname.h>

char *cache_folder_find(const char *chosen)
{
	chosen = chosen ? chosen : getenv("PERF_BUILDID_DIR");
	if (chosen && *chosen)
		return text_equal(chosen, "/dev/null") ? NULL : xstrdup(chosen);
	const char *home = getenv("HOME");
	return home ? xasprintf("%s/.debug", home) : NULL;
}

enum {
	MOST_NAMED = 5 /* further problems are only counted, unless -v is given */
};

static const char *find_cache_folder(struct image_set *set)
{
	if (set->options.symfs)
		return arena_printf(&set->arena, "%s/.debug", set->options.symfs);
	AUTO_FREE char *folder = cache_folder_find(set->options.build_id_dir);
	return folder ? arena_strdup(&set->arena, folder) : NULL;
}

static void compare_with_host(struct image_set *set)
{
	const struct image_options *options = &set->options;
	struct utsname host;
	if (options->symfs || options->bundle || uname(&host) != 0)
		return;
	set->is_other_arch = options->arch && options->arch != arch_from_uname(host.machine);
	set->is_this_machine = !options->host_name || text_equal(options->host_name, host.nodename);
	set->is_this_release = set->is_this_machine && options->kernel_release &&
	                       text_equal(options->kernel_release, host.release);
}

/* "DIR", "DIR,hierarchy" or "DIR,flat" */
static void take_symfs(struct image_set *set, const char *text)
{
	char *folder = arena_strdup(&set->arena, text);
	set->symfs_is_flat = text_ends_with(folder, ",flat");
	if (set->symfs_is_flat || text_ends_with(folder, ",hierarchy"))
		*strrchr(folder, ',') = '\0';
	/* "--symfs /" changes no path, but vouches for the files. */
	set->options.symfs = folder[strspn(folder, "/")] ? folder : NULL;
	set->is_vouched_for = !set->options.symfs;
}

struct image_set *image_set_new(const struct image_options *options, struct runtime *runtime)
{
	struct image_set *set = NEW(struct image_set);
	set->options = *options;
	set->users = 1;
	/* The recording, which has these, may be closed while a later one borrows from the set. */
	if (options->kernel_release)
		set->options.kernel_release = arena_strdup(&set->arena, options->kernel_release);
	if (options->host_name)
		set->options.host_name = arena_strdup(&set->arena, options->host_name);
	if (options->symfs)
		take_symfs(set, options->symfs);
	text_split(options->debug_dirs ?: "", ":", &set->arena, &set->debug_dirs);
	set->runtime = runtime;
	set->cache_folder = find_cache_folder(set);
	set->debuginfod.runtime = runtime;
	compare_with_host(set);
	return set;
}

static void free_kernel_view(struct kernel_view *view)
{
	kallsyms_free(&view->symbols);
	kcore_close(view->memory);
}

static unsigned block_of(uint32_t id)
{
	return 31 - __builtin_clz(id + 1);
}

static struct image *own_image(const struct image_set *set, uint32_t id)
{
	unsigned block = block_of(id);
	return &set->blocks[block][id + 1 - BIT(block)];
}

struct image_set *image_set_keep(struct image_set *set)
{
	set->users++;
	return set;
}

/* Each borrowed image is a user of its set, so this must be quick until the last one goes. */
static void drop_user(struct image_set *set)
{
	if (--set->users)
		return;
	for (uint32_t id = 0; !set->united_count && id < set->count; id++) {
		struct image *image = image_set_get(set, id);
		if (image->set != set)
			drop_user(image->set);
		image_release(own_image(set, id));
	}
	vec_free(&set->borrowed);
	vec_free(&set->debug_dirs);
	for (size_t i = 0; i < ARRAY_COUNT(set->blocks); i++)
		free(set->blocks[i]);
	free_kernel_view(&set->recorded_kernel);
	free_kernel_view(&set->running_kernel);
	kallsyms_free(&set->stored_kallsyms);
	debuginfod_close(&set->debuginfod);
	interner_free(&set->identities);
	strbuf_free(&set->identity_key);
	key_table_free(&set->listed_maps);
	arena_free(&set->arena);
	free(set);
}

void image_set_free(struct image_set *set)
{
	if (!set)
		return;
	image_set_say_problems(set);
	drop_user(set);
}

uint32_t image_set_count(const struct image_set *set)
{
	return set->count;
}

struct image *image_set_get(const struct image_set *set, uint32_t id)
{
	return UNLIKELY(set->borrowed.count) ? set->borrowed.items[id] : own_image(set, id);
}

static const char *module_name(struct arena *arena, const char *path)
{
	if (path[0] == '[')
		return path;
	const char *base = path_base_name(path), *extension = NULL;
	for (const char *at = base; (at = strstr(at, ".ko")); at++)
		extension = at;
	char *name = extension ? arena_printf(arena, "[%.*s]", (int)(extension - base), base)
	                       : arena_strdup(arena, base);
	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

static const char *short_name(struct arena *arena, const struct image_identity *identity)
{
	switch (identity->kind) {
	case IMAGE_MODULE:
		return module_name(arena, identity->name);
	case IMAGE_JIT:
		return arena_printf(arena, "[JIT] tid %d", identity->pid);
	case IMAGE_KERNEL:
		return strstr(identity->name, "vmlinux") ? "[kernel.vmlinux]"
		                                         : path_base_name(identity->name);
	default:
		return path_base_name(identity->name);
	}
}

static uint32_t intern_identity(struct image_set *set, const struct image_identity *identity)
{
	bool is_kernel_code = identity->kind == IMAGE_KERNEL || identity->kind == IMAGE_MODULE ||
	                      identity->kind == IMAGE_KSYMBOL;
	uint64_t words[] = {identity->kind | identity->is_32_bit << 8 | identity->build_id.size << 9 |
	                        identity->is_jit_dump << 7,
	                    identity->inode, is_kernel_code ? identity->load_address : 0};
	struct strbuf *key = &set->identity_key;
	key->size = 0;
	strbuf_add(key, words, sizeof words);
	strbuf_add(key, identity->build_id.bytes, identity->build_id.size);
	strbuf_puts(key, identity->name);
	return interner_add(&set->identities, key->data, key->size);
}

static uint32_t add_again(struct image_set *set, uint32_t id, const struct image_identity *identity)
{
	struct image *image = image_set_get(set, id);
	struct image_identity *known = &image->identity;
	/* A new file with an old one's inode number needs its own, here and in a bundle's manifest. */
	if (!known->build_id.size && known->inode_generation && identity->inode_generation &&
	    known->inode_generation != identity->inode_generation && !(identity->inode >> 32) &&
	    (uint32_t)identity->inode_generation) {
		struct image_identity successor = *identity;
		successor.inode |= identity->inode_generation << 32;
		return image_set_add(set, &successor);
	}
	/* A linker maps its output as data, and writes to it afterwards. */
	if (!known->code_size && identity->code_size && !image->loaded.done) {
		known->code_offset = identity->code_offset;
		known->code_size = identity->code_size;
		known->mapped_at = identity->mapped_at;
	}
	return id;
}

uint32_t image_set_add(struct image_set *set, const struct image_identity *identity)
{
	uint32_t id = intern_identity(set, identity);
	if (id < set->count)
		return add_again(set, id, identity);
	unsigned block = block_of(id);
	if (!set->blocks[block])
		set->blocks[block] = xmalloc_filled_soon(BIT(block), sizeof(struct image));
	struct image *image = image_set_get(set, id);
	*image = (struct image){.set = set, .identity = *identity};
	/* The identity's key ends in the name. */
	struct bytes key = set->identities.entries.items[id];
	image->identity.name = (const char *)key.data + key.size - strlen(identity->name);
	if (identity->reference_symbol)
		image->identity.reference_symbol = arena_strdup(&set->arena, identity->reference_symbol);
	image->short_name = short_name(&set->arena, &image->identity);
	image->demangled = KEY_TABLE(1, 1);
	if (identity->kind == IMAGE_JIT)
		image->jit = ARENA_NEW(&set->arena, struct jit_source);
	set->count = id + 1;
	return id;
}

struct error *image_set_open(struct image_set *set, const char *path, uint32_t *id)
{
	struct elf_file *file;
	TRY(elf_open(path, &file));
	*id = image_set_add(set, &(struct image_identity){.name = path, .build_id = file->build_id});
	elf_close(file);
	image_set_get(set, *id)->is_named_by_user = true;
	return NULL;
}

static struct error *check_readable(const char *option, const char *path)
{
	AUTO(close_fd) int fd = -1;
	return path ? error_wrap(file_open_regular(path, &fd, NULL), "%s", option) : NULL;
}

struct error *image_set_check_options(struct image_set *set)
{
	const struct image_options *options = &set->options;
	struct stat status;
	if (options->symfs && (stat(options->symfs, &status) != 0 || !S_ISDIR(status.st_mode)))
		return error_new("--symfs: %s: not a folder", options->symfs);
	vec_each (folder, &set->debug_dirs)
		if (stat(*folder, &status) != 0 || !S_ISDIR(status.st_mode))
			return error_new("--debug-dir: %s: not a folder; unpack a package first", *folder);
	AUTO_FREE char *vmlinux = locate_given_vmlinux(set);
	TRY(check_readable("--vmlinux", vmlinux));
	return check_readable("--kallsyms", options->kallsyms);
}

struct build_id image_build_id(struct image *image)
{
	const struct build_id *recorded = &image->identity.build_id;
	const struct elf_file *file = recorded->size ? NULL : image_runtime_file(image);
	return file ? file->build_id : *recorded;
}

void image_forget_problem(struct image *image)
{
	image->is_problem_said = true;
}

struct sighting {
	const struct image *image;
	const char *recording; /* the first that has the problem */
	const char *text;      /* of merged recordings, it names those that have it, unless all do */
};

typedef VEC(struct sighting) sighting_vec;

static int compare_problems(const struct image *a, const struct image *b)
{
	return strcmp(a->problem_text, b->problem_text)
	           ?: COMPARE(image_jit_runtime(a), image_jit_runtime(b));
}

static int compare_sightings(const void *left, const void *right)
{
	const struct sighting *a = left, *b = right;
	return compare_problems(a->image, b->image) ?: strcmp(a->recording, b->recording);
}

static const char *place_problem(const struct sighting *first, size_t recordings,
                                 struct arena *arena)
{
	return recordings == 1 ? arena_printf(arena, "%s (in %s)", first->text, first->recording)
	                       : arena_printf(arena, "%s (in %s and %zu more)", first->text,
	                                      first->recording, recordings - 1);
}

/* The distinct problems of one kind, in order. They are not given again. */
static sighting_vec take_problems(struct image_set *set, enum problem problem, struct arena *arena)
{
	AUTO_VEC sighting_vec all = {0};
	for (uint32_t id = 0; id < set->count; id++) {
		struct image *image = image_set_get(set, id);
		if (image->problem != problem || image->is_problem_said)
			continue;
		image->is_problem_said = true;
		for (const struct image *same = image; same; same = same->twin)
			vec_push(&all, (struct sighting){image, same->set->options.recording_path ?: "",
			                                 image->problem_text});
	}
	vec_sort(&all, compare_sightings);
	sighting_vec distinct = {0};
	for (size_t first = 0, end = 1; first < all.count; first = end++) {
		struct sighting sighting = all.items[first];
		size_t recordings = 1;
		for (; end < all.count && !compare_problems(all.items[end].image, sighting.image); end++)
			recordings += !text_equal(all.items[end].recording, all.items[end - 1].recording);
		if (recordings < set->united_count)
			sighting.text = place_problem(&sighting, recordings, arena);
		vec_push(&distinct, sighting);
	}
	return distinct;
}

static const char *sole_recording(const struct image_set *set)
{
	return set->united_count ? NULL : set->options.recording_path;
}

static void say_missing(struct image_set *set)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC sighting_vec names = take_problems(set, PROBLEM_MISSING, &arena);
	if (!names.count)
		return;
	AUTO(strbuf_free) struct strbuf list = {0};
	for (size_t i = 0; i < names.count; i++) {
		if (i < MOST_NAMED)
			strbuf_printf(&list, "%s%s", i ? ", " : "", names.items[i].text);
		else
			runtime_say(set->runtime, SEVERITY_DETAIL, "not found: %s", names.items[i].text);
	}
	if (names.count > MOST_NAMED)
		strbuf_printf(&list, " and %zu more (-v lists them)", names.count - MOST_NAMED);
	runtime_say_about(
	    set->runtime, sole_recording(set), SEVERITY_WARNING,
	    "not %s, so shown without names: %s. Copy the recorded files under %s%s, or set "
	    "DEBUGINFOD_URLS",
	    set->options.bundle ? "in the bundle" : "found", strbuf_string(&list),
	    set->options.symfs ? "" : "a folder and give that to --symfs",
	    set->options.symfs ? set->options.symfs : "");
}

void image_set_say_problems(struct image_set *set)
{
	say_missing(set);
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC sighting_vec texts = take_problems(set, PROBLEM_EXPLAINED, &arena);
	for (size_t i = 0; i < texts.count; i++) {
		const struct image *image = texts.items[i].image;
		enum severity severity = i < MOST_NAMED ? SEVERITY_WARNING : SEVERITY_DETAIL;
		if (image->lacks_map)
			runtime_say_about(set->runtime, sole_recording(set), severity,
			                  "%s is missing or empty, so JIT code is shown without names. %s",
			                  texts.items[i].text, jit_runtime_advice(image_jit_runtime(image)));
		else
			runtime_say_about(set->runtime, sole_recording(set), severity, "%s",
			                  texts.items[i].text);
	}
	if (texts.count > MOST_NAMED)
		runtime_say_about(set->runtime, sole_recording(set), SEVERITY_WARNING,
		                  "there are no names for %zu more binaries (-v says why)",
		                  texts.count - MOST_NAMED);
}

/* The ways to know an image again, the surest first. */
enum likeness {
	SAME_BUILD_AND_NAME,
	SAME_BUILD,
	SAME_FILE,
	LIKENESS_COUNT,
};

struct uniter {
	struct image_set *united;
	struct interner keys;
	u32_vec id_of_key;
	struct interner paths;
	VEC(struct elf_file *) files; /* by path; NULL if it cannot be opened */
};

static bool is_unchanged_file(struct uniter *uniter, const struct image *image)
{
	const struct image_set *set = image->set;
	if (image->identity.kind != IMAGE_FILE || set->options.bundle)
		return false;
	if (set->options.symfs || set->is_vouched_for)
		return true;
	uint32_t path = interner_add_string(&uniter->paths, image->identity.name);
	if (path == uniter->files.count)
		error_free(elf_open(image->identity.name, vec_add(&uniter->files)));
	const struct elf_file *file = uniter->files.items[path];
	const struct build_id *id = &image->identity.build_id;
	return file &&
	       (id->size ? build_id_equal(id, &file->build_id) : !doubt_about_file(image, file));
}

/* Empty if the image cannot be known in that way. */
static struct strbuf make_key(struct uniter *uniter, const struct image *image,
                              enum likeness likeness)
{
	const struct image_identity *identity = &image->identity;
	struct strbuf key = {0};
	if (likeness == SAME_FILE ? !is_unchanged_file(uniter, image) : !identity->build_id.size)
		return key;
	strbuf_add(&key, (uint8_t[]){likeness, identity->kind, identity->is_32_bit}, 3);
	if (likeness == SAME_FILE) {
		strbuf_add(&key, &identity->inode, sizeof identity->inode);
		strbuf_printf(&key, "%s\n", image->set->options.host_name ?: "");
	} else {
		strbuf_add(&key, identity->build_id.bytes, BUILD_ID_MAX);
	}
	/* Two kernels line up only if both are placed, and by the same symbol. */
	if (identity->kind == IMAGE_KERNEL && identity->load_address)
		strbuf_printf(&key, "%s\n", identity->reference_symbol ?: "");
	if (likeness != SAME_BUILD)
		strbuf_puts(&key, identity->name);
	return key;
}

/* Copies of a binary under several names in one recording stay apart, as in its own report. */
static bool may_stand_for(const struct image *known, const struct image *image,
                          enum likeness likeness)
{
	if (likeness == SAME_FILE)
		return !known->identity.build_id.size || !image->identity.build_id.size;
	return likeness == SAME_BUILD_AND_NAME || known->set != image->set;
}

static bool has_names(struct image *image)
{
	const struct symbol *symbols;
	return image_symbols(image, &symbols);
}

static bool is_bundled(struct image *image)
{
	AUTO(file_unmap) struct mapped_file file = {0};
	return image_map_bundled(image, ROLE_BINARY, NULL, &file);
}

/* A binary may be gone from where one recording saw it, and still be where another did. */
static struct image *better_image(struct image *known, struct image *image)
{
	if (!known->identity.build_id.size || !image->identity.build_id.size)
		return image->identity.build_id.size ? image : known;
	if (known->set->options.bundle || image->set->options.bundle)
		return is_bundled(image) && !is_bundled(known) ? image : known;
	if (text_equal(known->identity.name, image->identity.name) || has_names(known))
		return known;
	bool is_better = has_names(image);
	(is_better ? known : image)->is_problem_said = true;
	return is_better ? image : known;
}

/* The one that stands in keeps the other, whose bundle may have files that its own lacks. */
static struct image *join(struct image *known, struct image *image)
{
	struct image *better = better_image(known, image);
	if (!known->identity.build_id.size || !image->identity.build_id.size)
		return better;
	if (better == known) {
		image->twin = known->twin;
		known->twin = image;
	} else {
		image->twin = known;
	}
	return better;
}

static uint32_t add_image(struct uniter *uniter, struct image *image)
{
	struct image_set *united = uniter->united;
	uint32_t id = NO_ID;
	size_t known_keys = uniter->keys.entries.count;
	for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++) {
		AUTO(strbuf_free) struct strbuf key = make_key(uniter, image, likeness);
		uint32_t key_id = key.size ? interner_add(&uniter->keys, key.data, key.size) : NO_ID;
		if (id != NO_ID || key_id >= known_keys)
			continue;
		uint32_t other = uniter->id_of_key.items[key_id];
		if (may_stand_for(united->borrowed.items[other], image, likeness))
			id = other;
	}
	if (id == NO_ID) {
		id = united->count++;
		vec_push(&united->borrowed, image);
	} else {
		united->borrowed.items[id] = join(united->borrowed.items[id], image);
	}
	while (uniter->id_of_key.count < uniter->keys.entries.count)
		vec_push(&uniter->id_of_key, id);
	return id;
}

struct image_set *image_set_unite(struct image_set *const *sets, size_t count, u32_vec *ids)
{
	struct uniter uniter = {.united = image_set_new(&sets[0]->options, sets[0]->runtime)};
	for (size_t set = 0; set < count; set++) {
		for (uint32_t id = 0; id < sets[set]->count; id++) {
			uint32_t new_id = add_image(&uniter, image_set_get(sets[set], id));
			vec_push(&ids[set], new_id);
		}
	}
	interner_free(&uniter.keys);
	vec_free(&uniter.id_of_key);
	interner_free(&uniter.paths);
	vec_each (file, &uniter.files)
		elf_close(*file);
	vec_free(&uniter.files);
	uniter.united->united_count = count;
	return uniter.united;
}

/* What a recording brings along may differ from what another has of the same build. */
static bool may_be_shared(const struct image *image)
{
	const struct image_identity *identity = &image->identity;
	const struct image_options *options = &image->set->options;
	if (options->bundle || options->embedded_kallsyms.size)
		return false;
	return identity->kind == IMAGE_FILE ||
	       (identity->kind == IMAGE_KERNEL && identity->build_id.size && identity->load_address &&
	        !recorded_kernel_memory(image->set));
}

static struct strbuf sharing_key(const struct image *image)
{
	const struct image_identity *identity = &image->identity;
	struct strbuf key = {0};
	strbuf_printf(&key, "%d %s %llx %s", identity->kind, build_id_format(&identity->build_id).text,
	              (unsigned long long)identity->load_address, identity->name);
	return key;
}

static bool is_same_binary(const struct image *image, struct image *loaded)
{
	const struct image_set *set = image->set;
	return image->identity.build_id.size ||
	       (loaded->runtime_file && image->identity.inode == loaded->identity.inode &&
	        text_equal(set->options.host_name ?: "", loaded->set->options.host_name ?: "") &&
	        (set->options.symfs || set->is_vouched_for ||
	         !doubt_about_file(image, image_runtime_file(loaded))));
}

void image_set_borrow(struct image_set *set, const struct image_set *earlier)
{
	AUTO(interner_free) struct interner keys = {0};
	AUTO_VEC VEC(struct image *) offered = {0};
	for (uint32_t id = 0; id < earlier->count; id++) {
		struct image *image = image_set_get(earlier, id);
		if (!image->loaded.done || image->problem || !may_be_shared(image))
			continue;
		AUTO(strbuf_free) struct strbuf key = sharing_key(image);
		if (interner_add(&keys, key.data, key.size) == offered.count)
			vec_push(&offered, image);
	}
	for (uint32_t id = set->borrowed.count; id < set->count; id++)
		vec_push(&set->borrowed, own_image(set, id));
	vec_each (image, &set->borrowed) {
		AUTO(strbuf_free) struct strbuf key = sharing_key(*image);
		uint32_t found = interner_find(&keys, key.data, key.size);
		if (found >= offered.count || !offered.items[found] || (*image)->loaded.done ||
		    !may_be_shared(*image) || !is_same_binary(*image, offered.items[found]))
			continue;
		*image = offered.items[found];
		offered.items[found] = NULL; /* two images of a set stay two */
		image_set_keep((*image)->set);
	}
}

uint64_t image_offset_shift(const struct image *image, const struct image *stand_in)
{
	return image->identity.kind == IMAGE_KERNEL
	           ? image->identity.load_address - stand_in->identity.load_address
	           : 0;
}
