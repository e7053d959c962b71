/*
 * Names the code that a process compiled while it ran, from its perf-PID.map and its jitdump. Pids
 * repeat and /tmp is shared, so a map that bears a process's pid is first checked to be that
 * process's.
 */
#include "base/clock.h"
#include "base/proc.h"
#include "image/internal.h"
#include "image/jit/jit_dump.h"
#include "image/jit/perf_map.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/utsname.h>

bool is_anonymous_path(const char *path)
{
	static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "[stack",
	                                       "/SYSV",  "[heap]",    "[anon:",         "[anon_shmem:"};
	for (size_t i = 0; *path && i < ARRAY_COUNT(prefixes); i++)
		if (path[1] == prefixes[i][1] && text_starts_with(path, prefixes[i]))
			return true;
	return false;
}

bool is_memfd_path(const char *path)
{
	return text_starts_with(path, "/memfd:");
}

bool is_jit_dump_path(const char *path)
{
	const char *name = path_base_name(path);
	return *name == 'j' && fnmatch("jit-[0-9]*.dump", name, 0) == 0;
}

static bool refuse(struct image *image, const char *path, const char *reason)
{
	image_note_problem(image, PROBLEM_EXPLAINED,
	                   "%s %s, so JIT code is shown without its names. If it is the right file, "
	                   "give --symfs /",
	                   path, reason);
	return false;
}

/* False, with a problem noted, if this machine's file is not the process's. */
static bool jit_is_of_this_host(struct image *image, const char *path)
{
	const char *recorded = image->set->options.host_name;
	struct utsname host;
	return image->set->is_vouched_for || !recorded ||
	       (uname(&host) == 0 && text_equal(recorded, host.nodename)) ||
	       refuse(image, path, "is this host's, and the recording was made on another");
}

/* The process that has a pid now. */
struct holder {
	int64_t started; /* 0 if there is none */
	uid_t user;
};

static struct holder find_holder(struct image *image)
{
	int number = locate_process(image);
	AUTO_FREE char *folder = xasprintf("/proc/%d", number);
	struct stat status;
	if (stat(folder, &status) != 0)
		return (struct holder){0};
	return (struct holder){proc_start_time(number), status.st_uid};
}

/* A recording does not say whose a process was. These are the users who can be believed. */
static bool is_known_user(uid_t user, const struct jit_process *process)
{
	const char *sudo = getenv("SUDO_UID");
	uint64_t sudo_user;
	return !user || user == geteuid() || user == process->recording_owner ||
	       (sudo && text_to_u64(sudo, 10, &sudo_user) && user == sudo_user);
}

static bool jit_map_is_of_process(struct image *image, const char *path, const struct stat *status)
{
	const struct jit_process *process = &image->jit->process;
	/* Files are stamped by a coarse clock, and some file systems keep only seconds. */
	int64_t written = nanoseconds(status->st_mtim);
	int64_t slack = status->st_mtim.tv_nsec ? SECOND / 20 : 2 * SECOND;
	int64_t boot = clock_origin(CLOCK_BOOTTIME);
	struct holder holder = find_holder(image);
	int64_t last_seen = process->ended_before ?: process->recorded_before;
	bool is_successor = last_seen && holder.started - slack > last_seen;
	bool still_runs = holder.started && !is_successor;
	if (!is_known_user(status->st_uid, process) && !(still_runs && status->st_uid == holder.user))
		return refuse(image, path, "belongs to another user");

	int64_t started = process->started_after ?: still_runs ? holder.started : 0;
	if (!started && process->recorded_before > boot)
		started = boot;
	if (written + slack < started)
		return refuse(image, path, "is older than the recorded process");
	bool has_ended = process->ended_before && !still_runs;
	if ((has_ended && written - slack > process->ended_before) ||
	    (is_successor && written + slack >= holder.started))
		return refuse(image, path, "was written after the recorded process had ended");
	return true;
}

/* Called before the file is read, so that what is written meanwhile counts as a change. */
static bool watch_file(struct image *image, const char *path, struct stat *status)
{
	if (stat(path, status) != 0)
		return false;
	image->jit->written = status->st_mtim;
	image->jit->size = status->st_size;
	image->jit->file = arena_strdup(&image->arena, path);
	inputs_add(&image->set->runtime->inputs, path, status, INPUT_CONTENT);
	return true;
}

static bool try_map(struct image *image, const char *path, bool is_vouched_for)
{
	struct stat status;
	bool is_there = watch_file(image, path, &status);
	if (!is_there && errno == ENOENT)
		return false;
	if (is_there && !is_vouched_for && S_ISREG(status.st_mode) &&
	    !(jit_is_of_this_host(image, path) && jit_map_is_of_process(image, path, &status)))
		return false;
	struct error *error = perf_map_read(image, path);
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

/* Returns the path of the copy that the recorder kept, to be freed; NULL if there is none. */
static char *find_kept(const struct image *image, const struct build_id *id)
{
	char *path = locate_in_cache(image->set, id, KEPT_JIT_FILE);
	if (path && access(path, F_OK) == 0)
		return path;
	free(path);
	return NULL;
}

/* A place where a process's map may be. One that is not vouched for must pass the checks. */
typedef bool map_user(struct image *image, const char *path, bool is_vouched_for);

static bool use_map_under(struct image *image, const char *root, long pid, map_user *use)
{
	AUTO_FREE char *path = xasprintf("%s/tmp/perf-%ld.map", root, pid);
	return use(image, path, image->set->is_vouched_for || (*root && image->set->options.symfs));
}

static void list_maps(void *argument)
{
	struct image_set *set = argument;
	DIR *folder = opendir("/tmp");
	if (!folder)
		return;
	set->listed_maps = KEY_TABLE(1, 0);
	for (const struct dirent *entry; errno = 0, (entry = readdir(folder));)
		if (text_starts_with(entry->d_name, "perf-"))
			key_table_add(&set->listed_maps,
			              &(uint64_t){strtol(entry->d_name + strlen("perf-"), NULL, 10)});
	set->has_listed_maps = !errno;
	closedir(folder);
}

/* To look for a missing file is slow, so after many processes the folder is listed instead. */
static bool host_may_have_map(struct image_set *set, int32_t pid)
{
	if (set->options.is_live || set->maps_sought++ < MANY_IMAGES)
		return true;
	once_run(&set->maps_listed, list_maps, set);
	return !set->has_listed_maps || key_table_find(&set->listed_maps, &(uint64_t){pid}) != NO_ID;
}

/* A container that still runs comes before the kept copy, as it may have written more since. */
static bool seek_map(struct image *image, map_user *use)
{
	int32_t pid = image->identity.pid;
	int folder = image->set->is_this_machine ? locate_process(image) : 0;
	const char *container = folder ? locate_container_root(image) : "";
	const char *symfs = image->set->options.symfs;
	long inner = folder ? proc_innermost_pid(folder) : 0;
	AUTO_FREE char *kept = find_kept(image, &image->jit->process.kept_map);
	return (inner && (*container || inner != pid) && use_map_under(image, container, inner, use)) ||
	       (kept && use(image, kept, true)) || (symfs && use_map_under(image, symfs, pid, use)) ||
	       (image_trusts_host(image) && host_may_have_map(image->set, pid) &&
	        use_map_under(image, "", pid, use));
}

static bool map_exists(struct image *image, const char *path, bool is_vouched_for)
{
	(void)image;
	(void)is_vouched_for;
	return access(path, F_OK) == 0;
}

bool image_has_jit_map(struct image *image)
{
	AUTO(file_unmap) struct mapped_file file = {0};
	return image_map_bundled(image, ROLE_JIT_MAP, NULL, &file) || seek_map(image, map_exists);
}

static struct error *open_dump_file(struct image *image, const char *path)
{
	watch_file(image, path, &(struct stat){0});
	return jit_dump_open(path, &image->jit_dump);
}

static void open_dump(struct image *image, const char *container)
{
	const char *recorded = image->jit->process.dump_path;
	AUTO_FREE char *inside = xasprintf("%s%s", *container ? container : image->root, recorded);
	AUTO_FREE char *kept = find_kept(image, &image->jit->process.kept_dump);
	struct mapped_file bundled;
	struct error *error;
	if (image_map_bundled(image, ROLE_JIT_DUMP, NULL, &bundled))
		error = jit_dump_open_mapped(recorded, bundled, &image->jit_dump);
	else if (kept)
		error = open_dump_file(image, kept);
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

/* A forked worker runs its parent's code too, and may go on writing to its parent's map. */
static void inherit_symbols(struct image *image, struct image *parent)
{
	/* The oldest comes first, so that a long line of forks needs no deep recursion. */
	AUTO_VEC VEC(struct image *) unread = {0};
	vec_push(&unread, parent);
	for (struct image *next = parent->jit->process.parent; next && !next->loaded.done;
	     next = next->jit->process.parent)
		vec_push(&unread, next);
	while (unread.count)
		image_load(unread.items[--unread.count]);

	const symbol_vec *own = &image->symbols.list;
	AUTO_VEC symbol_vec inherited = {0};
	size_t passed = 0;
	vec_each (symbol, &parent->symbols.list) {
		while (passed < own->count && own->items[passed].end <= symbol->start)
			passed++;
		if (passed == own->count || own->items[passed].start >= symbol->end)
			vec_push(&inherited, *symbol);
	}
	symbol_table_merge(&image->symbols, &inherited);
}

/* Thousands of processes may lack a map, so the warning is worded only when it is shown. */
static void note_missing_map(struct image *image)
{
	image->problem = PROBLEM_EXPLAINED;
	image->problem_text = image->identity.name;
	image->lacks_map = true;
}

static void load_map(struct image *image)
{
	struct image *other = image->jit->process.dump;
	const struct jit_dump *dump = other ? other->jit_dump : NULL;
	if (read_bundled_map(image) || seek_map(image, try_map))
		perf_map_add_symbols(image, dump);
	if (image->jit->process.parent)
		inherit_symbols(image, image->jit->process.parent);
	if (image->symbols.list.count)
		image->problem = PROBLEM_NONE;
	else if (other && other->problem && !image->problem)
		image_note_problem(image, other->problem, "%s", other->problem_text);
	else if (dump && dump->is_cut && image->problem < PROBLEM_EXPLAINED)
		image_note_problem(image, PROBLEM_EXPLAINED,
		                   "%s ends within a record, so the newest JIT code is shown without "
		                   "names. Its runtime was killed, or still runs and has not written all",
		                   other->jit->process.dump_path);
	else if ((!dump || !dump->functions.count) && image->problem < PROBLEM_EXPLAINED)
		note_missing_map(image);
}

void load_jit(struct image *image)
{
	image->is_linear = true;
	image->jit->was_sought = true;
	if (image->jit->is_growing)
		return;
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

enum jit_runtime image_jit_runtime(const struct image *image)
{
	return image->jit ? image->jit->process.runtime : JIT_RUNTIME_UNKNOWN;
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
	/* A parent has the lower id, so it has been forgotten by now if it has changed. */
	return !source->file || (source->process.parent && !source->process.parent->loaded.done) ||
	       (stat(source->file, &now) == 0 &&
	        (now.st_size != source->size ||
	         memcmp(&now.st_mtim, &source->written, sizeof now.st_mtim) != 0));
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
	/* The list of /tmp lacks the maps that were made since. */
	key_table_free(&set->listed_maps);
	set->maps_listed = (struct once){0};
	set->has_listed_maps = false;
	set->maps_sought = 0;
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
