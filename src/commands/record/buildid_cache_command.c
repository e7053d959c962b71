/* The command buildid-cache. */
#include "base/refusal.h"
#include "cli/input.h"
#include "commands/record/options.h"
#include "image/elf/elf_file.h"
#include "record/recorder/build_id_cache.h"

#include <errno.h>

struct cache_settings {
	struct input_settings input;
	const char *added, *updated, *removed, *purged, *recording;
	bool lists, purges_all;
};

#define CACHE struct cache_settings

static const struct option_spec cache_options[] = {
    STRING('a', "add", "FILE,...", CACHE, added, "copy these binaries or debug files to the cache"),
    STRING('u', "update", "FILE,...", CACHE, updated, "the same, in place of earlier copies"),
    STRING('r', "remove", "FILE,...", CACHE, removed, "remove the copies with these files' ids"),
    STRING('p', "purge", "FILE,...", CACHE, purged, "remove every build that had these paths"),
    FLAG('P', "purge-all", CACHE, purges_all, "remove all copies"),
    FLAG('l', "list", CACHE, lists, "list the build ids and paths"),
    STRING('M', "missing", "FILE", CACHE, recording,
           "list the binaries of this recording that the cache lacks"),
    PICK(input_options, CACHE, input, "force verbose"),
    REFUSED('k', "kcore", "'record --kcore' keeps the kernel's code with a recording"),
    REFUSED(0, "debuginfod", "debug files are fetched by the command that reads"),
    REFUSED(0, "target-ns", "name the file under /proc/PID/root"),
    OPTIONS_END,
};

enum change {
	CHANGE_ADD,
	CHANGE_UPDATE,
	CHANGE_REMOVE,
	CHANGE_PURGE,
};

/* Removes the entries that have the name, or all if that is NULL. */
static struct error *purge(const char *folder, const char *name, struct runtime *runtime)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC cache_entries entries = cache_list(folder, &arena);
	bool is_found = !name;
	vec_each (entry, &entries) {
		if (name && !text_equal(entry->name, name))
			continue;
		TRY(cache_remove(entry));
		is_found = true;
	}
	if (!is_found)
		runtime_say(runtime, SEVERITY_WARNING, "%s is not in the cache", name);
	return NULL;
}

static struct error *change_one(const char *folder, const char *path, enum change change,
                                struct runtime *runtime)
{
	AUTO_FREE char *name = realpath(path, NULL);
	if (change == CHANGE_PURGE)
		return purge(folder, name ?: path, runtime);
	if (!name)
		return error_errno(errno, "%s", path);
	struct elf_file *file;
	TRY(elf_open(name, &file));
	/* A file without code must not take the place of its binary. */
	bool is_debug = file->section_count && !elf_section_named(file, ".text") &&
	                elf_section_named(file, ".debug_info");
	struct cache_entry entry = {folder, name, is_debug ? "debug" : "elf", file->build_id};
	elf_close(file);
	if (!entry.build_id.size)
		return error_new("%s holds no build id", path);
	runtime_say(runtime, SEVERITY_DETAIL, "%s %s", build_id_format(&entry.build_id).text, name);
	if (change == CHANGE_REMOVE) {
		if (!cache_has(&entry, 0))
			runtime_say(runtime, SEVERITY_WARNING, "%s is not in the cache", path);
		return cache_remove(&entry);
	}
	/* A binary and its debug file share the folder that has the name of the first. */
	AUTO(arena_free) struct arena arena = {0};
	entry.name = cache_name_of(&entry, &arena) ?: name;
	AUTO(close_fd) int fd = -1;
	TRY(file_open_regular(name, &fd, NULL));
	return change == CHANGE_UPDATE ? cache_replace_file(&entry, fd) : cache_add_file(&entry, fd);
}

static void change_each(const char *folder, const char *list, enum change change,
                        struct runtime *runtime)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec paths = {0};
	text_split(list ?: "", ",", &arena, &paths);
	vec_each (path, &paths)
		runtime_say_error(runtime, SEVERITY_DAMAGE, change_one(folder, *path, change, runtime));
}

static void add_line(const struct cache_entry *entry, struct strbuf *text)
{
	strbuf_printf(text, "%s ", build_id_format(&entry->build_id).text);
	strbuf_puts_visible(text, entry->name);
	strbuf_putc(text, '\n');
}

static struct error *add_missing(struct invocation *invocation, struct cache_settings *settings,
                                 const char *folder, struct strbuf *text)
{
	struct session_options *options = &settings->input.session;
	options->path = options->paths[options->path_count++] = settings->recording;
	AUTO(session_close) struct session session = {0};
	TRY(input_open(invocation, &settings->input, &session));
	vec_each (binary, &session.recording.binaries) {
		/* The link leads to the folder of whichever kind of file it is. */
		struct cache_entry entry = {folder, binary->path, "", binary->build_id};
		if (entry.build_id.size && !cache_has(&entry, 0))
			add_line(&entry, text);
	}
	return NULL;
}

static struct error *run_cache(struct invocation *invocation, void *context)
{
	struct cache_settings *settings = context;
	struct runtime *runtime = invocation->runtime;
	invocation->verbosity = settings->input.verbosity;
	if (!(settings->added || settings->updated || settings->removed || settings->purged ||
	      settings->recording || settings->lists || settings->purges_all))
		return refusal(error_new("buildid-cache needs one of -a, -u, -r, -p, -P, -l and -M"));
	AUTO_FREE char *folder = build_id_cache_folder(invocation);
	if (!folder)
		return error_new("there is no build-id cache; name a folder with --buildid-dir");
	change_each(folder, settings->added, CHANGE_ADD, runtime);
	change_each(folder, settings->removed, CHANGE_REMOVE, runtime);
	change_each(folder, settings->purged, CHANGE_PURGE, runtime);
	if (settings->purges_all)
		TRY(purge(folder, NULL, runtime));
	change_each(folder, settings->updated, CHANGE_UPDATE, runtime);
	AUTO(strbuf_free) struct strbuf text = {0};
	if (settings->lists) {
		AUTO(arena_free) struct arena arena = {0};
		AUTO_VEC cache_entries entries = cache_list(folder, &arena);
		vec_each (entry, &entries)
			add_line(entry, &text);
	}
	if (settings->recording)
		TRY(add_missing(invocation, settings, folder, &text));
	return output_write(invocation->output, &text);
}

const struct command buildid_cache_command = {
    .name = "buildid-cache",
    .summary = "add binaries to the build-id cache, remove them or list them",
    .examples = "hotlens buildid-cache -l\n"
                "hotlens buildid-cache -a ./program\n",
    .options = cache_options,
    .settings_size = sizeof(struct cache_settings),
    .run = run_cache,
};
