/* Names for code that a process compiled while it ran, from its perf-PID.map and its jitdump. */
#include "base/proc.h"
#include "image/internal.h"
#include "image/jit_dump.h"

#include <errno.h>

enum {
	LARGEST_MAP = INT32_MAX
};

/* Called before the file is read, so that what is written meanwhile counts as a change. */
static bool watch_file(struct image *image, const char *path)
{
	if (stat(path, &image->jit->status) != 0)
		return false;
	image->jit->file = arena_strdup(&image->arena, path);
	inputs_add(&image->set->runtime->inputs, path, &image->jit->status, INPUT_CONTENT);
	return true;
}

static bool try_map(struct image *image, const char *root, long pid)
{
	AUTO_FREE char *path = xasprintf("%s/tmp/perf-%ld.map", root, pid);
	bool is_vouched_for = image->set->is_vouched_for || (*root && image->set->options.symfs);
	bool is_there = watch_file(image, path);
	if (!is_there && errno == ENOENT)
		return false;
	if (is_there && !is_vouched_for && S_ISREG(image->jit->status.st_mode) &&
	    !(jit_is_of_this_host(image, path) &&
	      jit_map_is_of_process(image, path, &image->jit->status)))
		return false;
	struct error *error = file_read(path, LARGEST_MAP, &image->perf_map);
	if (!error) {
		image->path = arena_strdup(&image->arena, path);
		return true;
	}
	image->perf_map.size = 0;
	if (error->errnum != ENOENT)
		image_note_problem(image, PROBLEM_EXPLAINED, "%s, so JIT code is shown without names",
		                   error->message);
	error_free(error);
	return false;
}

static bool read_bundled_map(struct image *image)
{
	AUTO(file_unmap) struct mapped_file file;
	const char *origin = image_map_bundled(image, ROLE_JIT_MAP, NULL, &file);
	if (!origin)
		return false;
	strbuf_add(&image->perf_map, file.bytes.data, file.bytes.size);
	image->path = origin;
	return true;
}

static bool read_map(struct image *image, const char *container)
{
	if (read_bundled_map(image))
		return true;
	int32_t pid = image->identity.pid;
	long inner = image->set->is_this_machine ? proc_innermost_pid(locate_process(image)) : 0;
	return (inner && (*container || inner != pid) && try_map(image, container, inner)) ||
	       (*image->root && try_map(image, image->root, pid)) ||
	       (image_trusts_host(image) && try_map(image, "", pid));
}

static struct error *open_dump_file(struct image *image, const char *path)
{
	watch_file(image, path);
	return jit_dump_open(path, &image->jit_dump);
}

static void open_dump(struct image *image, const char *container)
{
	const char *recorded = image->jit->process.dump_path;
	AUTO_FREE char *inside = xasprintf("%s%s", *container ? container : image->root, recorded);
	struct mapped_file bundled;
	struct error *error;
	if (image_map_bundled(image, ROLE_JIT_DUMP, NULL, &bundled))
		error = jit_dump_open_mapped(recorded, bundled, &image->jit_dump);
	else if ((*container || *image->root) && image_trusts_paths(image) && access(inside, F_OK) == 0)
		error = open_dump_file(image, inside);
	else if (image_trusts_host(image) &&
	         (access(recorded, F_OK) != 0 || jit_is_of_this_host(image, recorded)))
		error = open_dump_file(image, recorded);
	else
		error = error_errno(ENOENT, "%s", recorded);
	if (error && error->errnum) {
		image_note_problem(image, PROBLEM_MISSING, "%s", recorded);
		error_free(error);
	} else {
		image_say_damage(image, error);
	}
}

static void add_dump_symbols(struct image *image)
{
	const struct jit_dump *dump = image->jit_dump;
	const struct arch *arch =
	    arch_from_elf(dump->elf_machine, !image->arch || image->arch->word_size == 8);
	arch = arch ? arch : arch_from_elf(dump->elf_machine, false);
	image->arch = arch ? arch : image->arch;
	image->is_big_endian = dump->is_big_endian;
	vec_each (function, &dump->functions)
		vec_push(&image->symbols.list, (struct symbol){.start = function->start,
		                                               .end = function->start + function->size,
		                                               .name = function->name,
		                                               .binding = STB_GLOBAL,
		                                               .type = STT_FUNC});
}

static void load_dump(struct image *image)
{
	open_dump(image, locate_container_root(image));
	/* Without a dump the samples fall in the process's other image, which then says why. */
	image->is_problem_said = true;
	if (!image->jit_dump)
		return;
	jit_dump_arrange(image->jit_dump, &image->jit->process);
	add_dump_symbols(image);
	if (image->jit_dump->undecided)
		runtime_say(image_runtime(image), SEVERITY_WARNING,
		            "%s: several functions held one address in turn, and the recording's clock "
		            "cannot be tied to this file's, so their samples are named 'A or B'. Record "
		            "with %s",
		            image->jit->process.dump_path,
		            image->jit_dump->counts_cycles ? "--no-clockid"
		                                           : "-k monotonic, which is hotlens's default");
}

static void load_map(struct image *image)
{
	struct image *other = image->jit->process.dump;
	const struct jit_dump *dump = other ? other->jit_dump : NULL;
	image->demangles = false; /* a map's names are meant to be shown as they are */
	if (read_map(image, locate_container_root(image)))
		add_map_symbols(image, dump);
	if (image->symbols.list.count)
		image->problem = PROBLEM_NONE;
	else if (other && other->problem && !image->problem)
		image_note_problem(image, other->problem, "%s", other->problem_text);
	else if (!dump || !dump->functions.count)
		image_note_problem(image, PROBLEM_EXPLAINED,
		                   "%s is missing or empty, so JIT code is shown without names. Have the "
		                   "program write it (node --perf-basic-prof, python -X perf)",
		                   image->identity.name);
}

void load_jit(struct image *image)
{
	image->is_linear = true;
	image->jit->was_sought = true;
	if (image->identity.is_jit_dump)
		load_dump(image);
	else
		load_map(image);
}

void image_describe_jit(struct image *image, const struct jit_process *process)
{
	struct arena *arena = &image->set->arena;
	const char *path = image->jit->process.dump_path;
	if (process->dump_path && !(path && text_equal(path, process->dump_path)))
		path = arena_strdup(arena, process->dump_path);
	image->jit->process = *process;
	image->jit->process.dump_path = path;
}

size_t image_jit_placements(struct image *image, const struct jit_placement **placements)
{
	image_load(image);
	*placements = image->jit_dump ? image->jit_dump->placements.items : NULL;
	return image->jit_dump ? image->jit_dump->placements.count : 0;
}

/* A file that has gone, as a container's does when it ends, keeps its names. */
static bool is_outdated(const struct image *image)
{
	const struct jit_source *source = image->jit;
	struct stat now;
	if (!source || !source->was_sought)
		return false;
	return !source->file ||
	       (stat(source->file, &now) == 0 &&
	        (now.st_size != source->status.st_size ||
	         memcmp(&now.st_mtim, &source->status.st_mtim, sizeof now.st_mtim) != 0));
}

static void forget(struct image *image)
{
	image_release(image);
	*image->jit = (struct jit_source){.process = image->jit->process};
	*image = (struct image){.set = image->set,
	                        .identity = image->identity,
	                        .short_name = image->short_name,
	                        .jit = image->jit,
	                        .demangled = KEY_TABLE(1, 1)};
}

void image_set_refresh_jit(struct image_set *set)
{
	for (uint32_t id = 0; id < set->count; id++)
		if (is_outdated(image_set_get(set, id)))
			forget(image_set_get(set, id));
}

bool image_jit_target(struct image *image, const struct symbol *symbol, uint64_t *target)
{
	const struct jit_dump *dump = image->jit_dump;
	const struct jit_function *function = dump ? jit_dump_function_at(dump, symbol->start) : NULL;
	if (!function)
		return true;
	uint64_t shift = function->start - function->compiled_at;
	if (*target >= JIT_SPARE_ADDRESSES / 2)
		*target -= shift;
	if (*target - function->compiled_at < function->size) {
		*target += shift;
		return true;
	}
	const struct jit_extent *extent = jit_dump_extent_in(dump, *target, *target + 1);
	return !extent || !extent->was_reused;
}

bool image_has_jit_lines(struct image *image)
{
	image_load(image);
	return image->jit_dump && image->jit_dump->lines.count;
}

bool image_jit_line(struct image *image, uint64_t address, const char **path, uint32_t *line)
{
	image_load(image);
	const struct jit_line *found =
	    image->jit_dump ? jit_dump_line_at(image->jit_dump, address) : NULL;
	if (!found)
		return false;
	*path = found->path;
	*line = found->line;
	return true;
}
