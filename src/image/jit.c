/* Names for code that a process compiled while it ran, from its perf-PID.map and its jitdump. */
#include "image/internal.h"
#include "image/jit_dump.h"

#include <errno.h>
#include <fnmatch.h>

enum {
	LARGEST_MAP = INT32_MAX
};

/* The pid that the process has inside its container, or 0. */
static long inner_pid(int32_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
	AUTO(strbuf_free) struct strbuf status = {0};
	error_free(file_read(path, 1 << 20, &status));
	const char *line = strstr(strbuf_string(&status), "\nNSpid:");
	const char *last = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
	return last ? strtol(last, NULL, 10) : 0;
}

static bool try_map(struct image *image, const char *root, long pid)
{
	AUTO_FREE char *path = xasprintf("%s/tmp/perf-%ld.map", root, pid);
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

static bool read_archived_map(struct image *image)
{
	AUTO(file_unmap) struct mapped_file file;
	const char *origin = image_map_archived(image, ROLE_JIT_MAP, NULL, &file);
	if (!origin)
		return false;
	strbuf_add(&image->perf_map, file.bytes.data, file.bytes.size);
	image->path = origin;
	return true;
}

static bool read_map(struct image *image, const char *container)
{
	if (read_archived_map(image))
		return true;
	int32_t pid = image->identity.pid;
	long inner = image->set->is_this_machine ? inner_pid(pid) : 0;
	return (inner && (*container || inner != pid) && try_map(image, container, inner)) ||
	       (*image->root && try_map(image, image->root, pid)) ||
	       (image_trusts_host(image) && try_map(image, "", pid));
}

/* "START SIZE NAME", with the numbers in hex and the name reaching to the end of the line. */
static bool parse_map_line(char *line, struct symbol *symbol)
{
	char *size_text, *name;
	uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
	if (size_text == line || name == size_text || (*name != ' ' && *name != '\t'))
		return false;
	*symbol = (struct symbol){.start = start,
	                          .end = start + MIN(MAX(size, 1), UINT64_MAX - start),
	                          .name = name + 1,
	                          .binding = STB_GLOBAL,
	                          .type = STT_FUNC};
	return true;
}

static void parse_map(struct image *image, symbol_vec *symbols)
{
	struct strbuf *text = &image->perf_map;
	strbuf_putc(text, '\n');
	size_t bad_lines = 0, first_bad = 0;
	for (char *line = text->data, *next; line < text->data + text->size; line = next) {
		char *end = rawmemchr(line, '\n');
		next = end + 1;
		end -= end > line && end[-1] == '\r';
		*end = 0;
		struct symbol symbol;
		if (parse_map_line(line, &symbol))
			vec_push(symbols, symbol);
		else if (*line && !bad_lines++)
			first_bad = line - text->data;
	}
	/* Not damage: runtimes write names with line breaks in them, and may be cut off mid-line. */
	if (bad_lines)
		runtime_say_error(image_runtime(image), SEVERITY_WARNING,
		                  error_at(image->path, first_bad,
		                           "a line is not START SIZE NAME; %zu such lines are skipped",
		                           bad_lines));
}

/* Of the lines with one start, the last is the newest. Returns how many had another name. */
static size_t add_map_symbols(struct image *image)
{
	AUTO_VEC symbol_vec symbols = {0};
	parse_map(image, &symbols);
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, symbols.count);
	for (size_t i = 0; i < symbols.count; i++)
		order[i] = (struct sort_pair){symbols.items[i].start, i};
	sort_pairs(order, symbols.count);
	AUTO_VEC symbol_vec newest = {0};
	size_t replaced = 0;
	for (size_t i = 0; i < symbols.count; i++) {
		const struct symbol *symbol = &symbols.items[order[i].value];
		if (newest.count && vec_last(&newest)->start == symbol->start)
			replaced += !text_equal(newest.items[--newest.count].name, symbol->name);
		vec_push(&newest, *symbol);
	}
	symbol_table_merge(&image->symbols, &newest);
	return replaced;
}

/* A process announces its jitdump by mapping it. */
const char *recorded_dump_path(const struct image *image)
{
	for (uint32_t id = image->set->count; id--;) {
		const struct image_identity *other = &image_set_get(image->set, id)->identity;
		if (other->kind == IMAGE_FILE && other->pid == image->identity.pid &&
		    fnmatch("jit-[0-9]*.dump", path_base_name(other->name), 0) == 0)
			return other->name;
	}
	return NULL;
}

static void open_dump(struct image *image, const char *container)
{
	const char *recorded = recorded_dump_path(image);
	if (!recorded)
		return;
	AUTO_FREE char *inside = xasprintf("%s%s", *container ? container : image->root, recorded);
	struct mapped_file archived;
	struct error *error;
	if (image_map_archived(image, ROLE_JIT_DUMP, NULL, &archived))
		error = jit_dump_open_mapped(recorded, archived, &image->jit_dump);
	else if (image_trusts_paths(image) && access(inside, F_OK) == 0)
		error = jit_dump_open(inside, &image->jit_dump);
	else if (image_trusts_host(image))
		error = jit_dump_open(recorded, &image->jit_dump);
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

void load_jit(struct image *image)
{
	const char *container = locate_container_root(image);
	image->is_linear = true;
	size_t replaced = 0;
	open_dump(image, container);
	if (image->jit_dump) {
		add_dump_symbols(image);
		replaced = image->jit_dump->replaced;
	} else {
		image->demangles = false; /* a map's names are meant to be shown as they are */
	}
	if (read_map(image, container)) {
		size_t replaced_in_map = add_map_symbols(image);
		replaced = MAX(replaced, replaced_in_map);
	}
	if (replaced)
		runtime_say(image_runtime(image), SEVERITY_NOTE,
		            "process %d compiled new code over %zu of its functions; their samples are "
		            "counted for the new code",
		            image->identity.pid, replaced);
	if (image->symbols.list.count)
		image->problem = PROBLEM_NONE;
	else
		image_note_problem(image, PROBLEM_EXPLAINED,
		                   "%s is missing or empty, so JIT code is shown without names. Have the "
		                   "program write it (node --perf-basic-prof, python -X perf)",
		                   image->identity.name);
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
