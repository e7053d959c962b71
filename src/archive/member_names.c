#include "archive/member_names.h"

#include "base/text.h"

enum {
	PART_LIMIT = 200,
	PATH_LIMIT = 2000,
};

/* 0 for a control character, a backslash or a byte that is not UTF-8. */
static size_t tame_character_size(const char *text)
{
	uint8_t byte = text[0];
	if (byte < 0x80)
		return byte >= ' ' && byte != 0x7f && byte != '\\';
	return byte == 0xc2 && (uint8_t)text[1] < 0xa0 ? 0
	                                               : utf8_character_size(text, strnlen(text, 4));
}

/* Appends each part after a slash. */
static void add_tame_path(struct strbuf *name, const char *path)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec parts = {0};
	text_split(strlen(path) > PATH_LIMIT ? path_base_name(path) : path, "/", &arena, &parts);
	size_t kept = 0;
	vec_each (part, &parts) {
		if (text_equal(*part, ".."))
			kept -= kept > 0;
		else if (!text_equal(*part, "."))
			parts.items[kept++] = *part;
	}
	for (size_t i = 0; i < kept; i++) {
		const char *part = parts.items[i];
		strbuf_putc(name, '/');
		for (size_t at = 0, size; part[at] && at < PART_LIMIT; at += size ?: 1) {
			size = tame_character_size(part + at);
			strbuf_add(name, size ? part + at : "_", size ?: 1);
		}
	}
	strbuf_puts(name, kept ? "" : "/_");
}

static bool is_free(const struct member_names *names, const struct strbuf *name)
{
	for (size_t end = 1; end <= name->size; end++)
		if ((end == name->size || name->data[end] == '/') &&
		    interner_find(&names->files, name->data, end) != NO_ID)
			return false;
	return interner_find(&names->folders, name->data, name->size) == NO_ID;
}

const char *member_names_give(struct member_names *names, const char *folder, const char *path)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	strbuf_puts(&name, folder);
	add_tame_path(&name, path);
	if (!is_free(names, &name)) {
		name.size = 0;
		strbuf_printf(&name, "%s.%zu", folder, ++names->clashes);
		add_tame_path(&name, path);
	}
	for (size_t end = 1; end < name.size; end++)
		if (name.data[end] == '/')
			interner_add(&names->folders, name.data, end);
	return interner_string(&names->files, interner_add(&names->files, name.data, name.size));
}

void member_names_free(struct member_names *names)
{
	interner_free(&names->files);
	interner_free(&names->folders);
}
