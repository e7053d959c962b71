#include "image/elf_file.h"
#include "record/build_id_cache.h"
#include "record/existing.h"
#include "record/sampling.h"

#include <stdio.h>
#include <sys/utsname.h>

struct text_bounds {
	const char *symbol; /* at the start */
	uint64_t start, end;
};

/* The kernel prints kallsyms slowly, so no more of it is read than is needed. */
static struct text_bounds read_bounds(const char *path, bool with_end)
{
	struct text_bounds bounds = {0};
	FILE *file = fopen(path, "re");
	if (!file)
		return bounds;
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0, since_start = 0; getline(&line, &capacity, file) > 0;) {
		const char *name = strrchr(line, ' ');
		if (!name)
			continue;
		bool is_best = text_equal(name, " _text\n");
		if (is_best || (!bounds.symbol && text_equal(name, " _stext\n")))
			bounds =
			    (struct text_bounds){is_best ? "_text" : "_stext", strtoull(line, NULL, 16), 0};
		else if (text_equal(name, " _etext\n"))
			bounds.end = strtoull(line, NULL, 16);
		/* _text may be listed a few lines after _stext. */
		since_start += bounds.symbol != NULL;
		if (bounds.end || (!with_end && since_start > 16))
			break;
	}
	fclose(file);
	return bounds;
}

/* On x86 this is the size of the text exactly. Only root sees it. */
static uint64_t size_in_iomem(struct host *host)
{
	const struct arch *arch = host_arch();
	if (!arch || !arch->iomem_has_kernel_text)
		return 0;
	const char *text = host_text(host, "/proc/iomem");
	const char *at = text ? strstr(text, " : Kernel code") : NULL;
	if (!at)
		return 0;
	while (at > text && at[-1] != '\n')
		at--;
	char *dash;
	uint64_t first = strtoull(at, &dash, 16), last = strtoull(dash + 1, NULL, 16);
	return last > first ? last - first + 1 : 0;
}

static uint64_t text_size(const struct existing *existing, const struct build_id *id)
{
	uint64_t size = size_in_iomem(existing->host);
	if (size)
		return size;
	struct cache_entry entry = {existing->binaries->cache_folder, KERNEL_NAME, "kallsyms", *id};
	struct text_bounds bounds = {0};
	if (entry.folder && id->size) {
		AUTO_FREE char *cached = cache_entry_path(&entry);
		bounds = read_bounds(cached, true);
	}
	if (!bounds.end)
		bounds = read_bounds("/proc/kallsyms", true);
	return bounds.end > bounds.start ? bounds.end - bounds.start : 0;
}

/* modules.dep has a line "PATH.ko[.xz]: ..." for each; a file's name may have - where this has _.
 */
static const char *module_path(struct host *host, const char *folder, const string_vec *lines,
                               const char *name)
{
	size_t length = strlen(name);
	vec_each (line, lines) {
		size_t path_size = strcspn(*line, ":"), same = 0;
		const char *base = memrchr(*line, '/', path_size);
		base = base ? base + 1 : *line;
		while (same < length && (base[same] == '-' ? '_' : base[same]) == name[same])
			same++;
		if (same == length && text_starts_with(base + length, ".ko"))
			return arena_printf(&host->arena, "%s/%.*s", folder, (int)path_size, *line);
	}
	return arena_printf(&host->arena, "[%s]", name);
}

typedef VEC(struct decoded_record) record_vec;

/* A line of /proc/modules reads "NAME SIZE USERS DEPENDANTS STATE 0xADDRESS". */
static void find_modules(struct host *host, record_vec *found)
{
	const char *modules = host_text(host, "/proc/modules");
	struct utsname system;
	if (!modules || uname(&system) != 0)
		return;
	const char *folder = arena_printf(&host->arena, "/lib/modules/%s", system.release);
	const char *files = host_text(host, "%s/modules.dep", folder);
	AUTO_VEC string_vec lines = {0};
	AUTO_VEC string_vec file_lines = {0};
	text_split(modules, "\n", &host->arena, &lines);
	text_split(files ? files : "", "\n", &host->arena, &file_lines);
	vec_each (line, &lines) {
		AUTO_VEC string_vec words = {0};
		text_split(*line, " ", &host->arena, &words);
		if (words.count < 6 || !number_or(words.items[5], 16, 0))
			continue;
		const char *name = words.items[0];
		struct decoded_record record = {
		    .mmap = {
		        .pid = KERNEL_PID,
		        .start = number_or(words.items[5], 16, 0),
		        .size = number_or(words.items[1], 10, 0),
		        .path = module_path(host, folder, &file_lines, name),
		        .build_id = elf_read_notes_build_id(arena_printf(
		            &host->arena, "%s/module/%s/notes/.note.gnu.build-id", host->sysfs, name))}};
		vec_push(found, record);
	}
}

static int compare_starts(const void *left, const void *right)
{
	const struct decoded_record *a = left, *b = right;
	return COMPARE(a->mmap.start, b->mmap.start);
}

/* A recording that is never finished has no table of build ids, so they go into these records too.
 */
static void add_mapping(const struct existing *existing, const struct decoded_record *record)
{
	bool has_id = existing->build_ids && record->mmap.build_id.size;
	encode_record(existing->out, existing->attr, has_id ? RECORD_MMAP2 : RECORD_MMAP,
	              MODE_KERNEL | (has_id ? MISC_MMAP_BUILD_ID : 0), record);
}

static void add_modules(const struct existing *existing)
{
	AUTO_VEC record_vec modules = {0};
	find_modules(existing->host, &modules);
	vec_sort(&modules, compare_starts);
	vec_each (module, &modules) {
		/* The size counts the data too, which since Linux 6.4 lies elsewhere. */
		if (module != vec_last(&modules))
			module->mmap.size = MIN(module->mmap.size, module[1].mmap.start - module->mmap.start);
		binaries_note_mapping(existing->binaries, &module->mmap);
		add_mapping(existing, module);
	}
}

void existing_add_kernel(const struct existing *existing, bool is_sampled)
{
	struct host *host = existing->host;
	struct text_bounds bounds = read_bounds("/proc/kallsyms", false);
	struct decoded_record record = {
	    .mmap = {.pid = KERNEL_PID,
	             .start = bounds.start,
	             .page_offset = bounds.start,
	             .build_id = elf_read_notes_build_id("/sys/kernel/notes")}};
	if (bounds.start)
		record.mmap.size = text_size(existing, &record.mmap.build_id);
	struct mmap_record whole = record.mmap;
	whole.path = KERNEL_NAME;
	whole.size = UINT64_MAX - whole.start;
	binaries_note_mapping(existing->binaries, &whole);
	existing->binaries->kernel_is_hidden = !bounds.start;
	record.mmap.path =
	    arena_printf(&host->arena, KERNEL_NAME "%s", bounds.symbol ? bounds.symbol : "_text");
	add_mapping(existing, &record);
	if (!is_sampled)
		return;
	add_modules(existing);
	if (bounds.start && existing->bpf)
		existing_add_bpf(existing);
	if (!bounds.start)
		runtime_say(
		    host->runtime, SEVERITY_WARNING,
		    "the kernel hides its addresses from this user, so its samples get no names; run "
		    "as root, or 'sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1'");
}
