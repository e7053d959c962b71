#include "commands/bundle/text.h"

#include "base/text.h"

enum {
	ROLE_COLUMN = 14,
	SIZE_COLUMN = 10,
	MOST_MISSING = 5, /* a system library lacks hundreds of sources */
};

static void put_file_size(struct strbuf *text, uint64_t size, int width)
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
                        struct bundle_totals *totals)
{
	AUTO(interner_free) struct interner seen = {0};
	vec_each (line, &manifest->lines) {
		if (!*line->member || !is_first(&seen, line->member))
			continue;
		strbuf_printf(text, "%s  %-*s", totals->files++ ? "" : "Packed:\n", ROLE_COLUMN,
		              bundle_role_name(line->key.role));
		put_file_size(text, line->size, SIZE_COLUMN);
		strbuf_puts(text, "  ");
		strbuf_puts_visible(text, line->origin);
		strbuf_putc(text, '\n');
		totals->sources += line->key.role == ROLE_SOURCE || line->key.role == ROLE_STALE_SOURCE;
		totals->size += line->size;
	}
}

static void describe_missing(const struct bundle_key *key, struct strbuf *text)
{
	strbuf_printf(text, "  %-*s  ", ROLE_COLUMN, bundle_role_name(key->role));
	strbuf_puts(text, key->role == ROLE_DEBUG ? "for " : "");
	strbuf_puts_visible(text, *key->asked    ? key->asked
	                          : *key->binary ? key->binary
	                                         : "for the kernel");
	if (*key->build_id && !*key->asked) {
		strbuf_puts(text, " (build id ");
		strbuf_puts_visible(text, key->build_id);
		strbuf_putc(text, ')');
	}
}

/* Neighbouring lines of one role and binary. */
struct missing_run {
	const struct bundle_key *first;
	size_t count, limit;
};

static void end_run(const struct missing_run *run, struct strbuf *text)
{
	if (run->count <= run->limit)
		return;
	strbuf_printf(text, "  %-*s  and %zu more of ", ROLE_COLUMN, "", run->count - run->limit);
	strbuf_puts_visible(text, run->first->binary);
	strbuf_puts(text, " (-v lists them)\n");
}

static size_t put_missing(const struct manifest *manifest, size_t limit, struct strbuf *text)
{
	AUTO(interner_free) struct interner seen = {0};
	AUTO(strbuf_free) struct strbuf row = {0};
	struct missing_run run = {.limit = limit};
	vec_each (line, &manifest->lines) {
		const struct bundle_key *key = &line->key;
		row.size = 0;
		describe_missing(key, &row);
		if (*line->member || key->role == ROLE_DATA || !is_first(&seen, strbuf_string(&row)))
			continue;
		strbuf_puts(text, run.first ? "" : "Not found:\n");
		if (!run.first || run.first->role != key->role ||
		    !text_equal(run.first->binary, key->binary)) {
			end_run(&run, text);
			run = (struct missing_run){key, 0, limit};
		}
		if (++run.count <= limit)
			strbuf_printf(text, "%s\n", row.data);
	}
	end_run(&run, text);
	return seen.entries.count;
}

struct bundle_totals put_bundle_listing(const struct manifest *manifest, bool verbose,
                                        struct strbuf *text)
{
	struct bundle_totals totals = {0};
	put_members(manifest, text, &totals);
	totals.missing = put_missing(manifest, verbose ? SIZE_MAX : MOST_MISSING, text);
	return totals;
}

void put_bundle_written(const char *path, struct bundle_totals totals, uint64_t packed_size,
                        struct strbuf *text)
{
	strbuf_puts(text, "Wrote ");
	strbuf_puts_visible(text, path);
	strbuf_printf(text, ": %zu file%s, ", totals.files, totals.files == 1 ? "" : "s");
	put_file_size(text, totals.size, 0);
	strbuf_puts(text, " packed into ");
	put_file_size(text, packed_size, 0);
	strbuf_putc(text, '\n');
}
