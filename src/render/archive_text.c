#include "render/archive_text.h"

#include "base/text.h"

enum {
	ROLE_COLUMN = 14,
	SIZE_COLUMN = 10,
};

void put_file_size(struct strbuf *text, uint64_t size, int width)
{
	const char *unit = " KMG";
	double scaled = (double)size;
	for (; scaled >= 1024 && unit[1]; unit++)
		scaled /= 1024;
	if (*unit == ' ')
		strbuf_printf(text, "%*.0f B", MAX(width - 2, 0), scaled);
	else
		strbuf_printf(text, "%*.1f %ciB", MAX(width - 4, 0), scaled, *unit);
}

static bool is_first(struct interner *seen, const char *text)
{
	size_t before = seen->entries.count;
	return interner_add_string(seen, text) == before;
}

static void put_members(const struct manifest *manifest, struct strbuf *text,
                        struct archive_tally *tally)
{
	AUTO(interner_free) struct interner seen = {0};
	vec_each (line, &manifest->lines) {
		if (!*line->member || !is_first(&seen, line->member))
			continue;
		strbuf_printf(text, "%s  %-*s", tally->files++ ? "" : "Packed:\n", ROLE_COLUMN,
		              archive_role_name(line->key.role));
		put_file_size(text, line->size, SIZE_COLUMN);
		strbuf_puts(text, "  ");
		strbuf_puts_visible(text, line->origin);
		strbuf_putc(text, '\n');
		tally->sources += line->key.role == ROLE_SOURCE || line->key.role == ROLE_STALE_SOURCE;
		tally->size += line->size;
	}
}

static void put_missing(const struct manifest *manifest, struct strbuf *text,
                        struct archive_tally *tally)
{
	AUTO(interner_free) struct interner seen = {0};
	AUTO(strbuf_free) struct strbuf row = {0};
	vec_each (line, &manifest->lines) {
		const struct archive_key *key = &line->key;
		if (*line->member || key->role == ROLE_DATA)
			continue;
		row.size = 0;
		strbuf_printf(&row, "  %-*s  ", ROLE_COLUMN, archive_role_name(key->role));
		strbuf_puts(&row, key->role == ROLE_DEBUG ? "for " : "");
		strbuf_puts_visible(&row, *key->asked    ? key->asked
		                          : *key->binary ? key->binary
		                                         : "for the kernel");
		if (*key->build_id && !*key->asked) {
			strbuf_puts(&row, " (build id ");
			strbuf_puts_visible(&row, key->build_id);
			strbuf_putc(&row, ')');
		}
		if (is_first(&seen, strbuf_string(&row)))
			strbuf_printf(text, "%s%s\n", tally->missing++ ? "" : "Not found:\n", row.data);
	}
}

struct archive_tally put_archive_listing(const struct manifest *manifest, struct strbuf *text)
{
	struct archive_tally tally = {0};
	put_members(manifest, text, &tally);
	put_missing(manifest, text, &tally);
	return tally;
}
