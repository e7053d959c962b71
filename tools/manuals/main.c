/* usage: manuals TEMPLATES SHARE
 * Writes the man pages and completions into a folder that is laid out as /usr/share is. */
#include "manuals.h"

#include "base/file.h"

#include <errno.h>
#include <stdio.h>

enum {
	TEMPLATE_SIZE_LIMIT = 1 << 20
};

/* The line that holds this is replaced. */
#define MARK "@TABLES@"

void out_of_memory(void)
{
	abort();
}

static struct error *save(const char *folder, const char *name, const struct strbuf *text)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(path, 0755) != 0 && errno != EEXIST)
			return error_errno(errno, "%s", path);
	}
	AUTO(pending_file_close) struct pending_file file = {0};
	TRY(pending_file_open(&file, path, 0644));
	TRY(write_all(file.fd, path, text->data, text->size));
	return pending_file_commit(&file);
}

static struct error *fill_template(const char *path, table_writer *write_tables,
                                   struct arena *arena, struct strbuf *out)
{
	AUTO(strbuf_free) struct strbuf template = {0};
	TRY(file_read(path, TEMPLATE_SIZE_LIMIT, &template));
	const char *text = strbuf_string(&template), *mark = strstr(text, MARK "\n");
	const char *before = mark ? memrchr(text, '\n', mark - text) : NULL;
	if (!before)
		return error_new("%s: no line after the first ends with " MARK, path);
	strbuf_add(out, text, before + 1 - text);
	AUTO(levels_free) level_vec levels = levels_list(arena);
	write_tables(&levels, arena, out);
	strbuf_puts(out, mark + strlen(MARK "\n"));
	return NULL;
}

static struct error *write_manuals(const char *templates, const char *share)
{
	static const struct {
		const char *template, *name;
		table_writer *write_tables;
	} files[] = {
	    {"hotlens.1.in", "man/man1/hotlens.1", write_man_overview},
	    {"bash.sh", "bash-completion/completions/hotlens", write_bash_tables},
	    {"zsh.in", "zsh/site-functions/_hotlens", write_zsh_tables},
	    {"fish.in", "fish/vendor_completions.d/hotlens.fish", write_fish_tables},
	};
	AUTO(arena_free) struct arena arena = {0};
	for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
		AUTO(strbuf_free) struct strbuf text = {0};
		if (files[i].write_tables == write_man_overview)
			write_man_title("hotlens", &text);
		TRY(fill_template(arena_printf(&arena, "%s/%s", templates, files[i].template),
		                  files[i].write_tables, &arena, &text));
		TRY(save(share, files[i].name, &text));
	}
	for (const struct command *const *command = commands; *command; command++) {
		AUTO(strbuf_free) struct strbuf text = {0};
		write_man_page(*command, &arena, &text);
		TRY(save(share, arena_printf(&arena, "man/man1/%s.1", man_page_name(*command, &arena)),
		         &text));
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct error *error =
	    argc == 3 ? write_manuals(argv[1], argv[2]) : error_new("usage: manuals TEMPLATES SHARE");
	if (!error)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s\n", error->message);
	error_free(error);
	return EXIT_FAILURE;
}
