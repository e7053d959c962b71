#include "bundle/manifest.h"

#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <libdeflate.h>

#define FIRST_WORD "hotlens-bundle "
#define CHECKSUM_WORD "# checksum "

enum column {
	COLUMN_ROLE,
	COLUMN_MEMBER,
	COLUMN_SIZE,
	COLUMN_CRC,
	COLUMN_BINARY,
	COLUMN_BUILD_ID,
	COLUMN_INODE,
	COLUMN_ASKED,
	COLUMN_ORIGIN,
	COLUMN_COUNT,
};

enum {
	LINE_LIMIT = 5 * BUNDLE_MEMBER_LIMIT
};

/* Copies of a stack that hardly changes shrink several hundred times; zeros shrink 30,000 times. */
uint64_t bundle_size_limit(uint64_t packed_size)
{
	return MIN(BIT(30) + 4000 * MIN(packed_size, BIT(38)), BIT(38));
}

const char *bundle_role_name(enum bundle_role role)
{
	static const char *const names[ROLE_COUNT] = {
	    [ROLE_RECORDING] = "recording", [ROLE_RECORDING_SHARD] = "recording-part",
	    [ROLE_KALLSYMS] = "kallsyms",   [ROLE_GIVEN_KALLSYMS] = "given-kallsyms",
	    [ROLE_KCORE] = "kcore",         [ROLE_BINARY] = "binary",
	    [ROLE_DEBUG] = "debug",         [ROLE_RELATED] = "debug-part",
	    [ROLE_JIT_MAP] = "jit-map",     [ROLE_JIT_DUMP] = "jit-dump",
	    [ROLE_SOURCE] = "source",       [ROLE_STALE_SOURCE] = "stale-source",
	    [ROLE_DATA] = "data",
	};
	return names[role];
}

/* The field, after a tab. */
static void put_field(struct strbuf *text, const char *field)
{
	strbuf_putc(text, '\t');
	for (const uint8_t *at = (const uint8_t *)(field ?: ""); *at; at++) {
		if (*at < ' ' || *at >= 0x7f || *at == '%')
			strbuf_printf(text, "%%%02X", *at);
		else
			strbuf_putc(text, (char)*at);
	}
}

static void put_subject(struct strbuf *text, const struct bundle_key *key)
{
	put_field(text, key->binary);
	put_field(text, key->build_id);
	strbuf_printf(text, "\t%" PRIu64, key->inode);
	put_field(text, key->asked);
}

static struct strbuf spell_key(const struct bundle_key *key)
{
	struct strbuf text = {0};
	strbuf_puts(&text, bundle_role_name(key->role));
	put_subject(&text, key);
	return text;
}

void manifest_add(struct manifest *manifest, const struct manifest_line *line)
{
	AUTO(strbuf_free) struct strbuf key = spell_key(&line->key);
	if (interner_add(&manifest->keys, key.data, key.size) < manifest->lines.count)
		return;
	vec_push(&manifest->lines, *line);
	struct manifest_line *copy = vec_last(&manifest->lines);
	const char **texts[] = {&copy->key.binary, &copy->key.build_id, &copy->key.asked, &copy->member,
	                        &copy->origin};
	for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
		*texts[i] = arena_strdup(&manifest->arena, *texts[i] ?: "");
}

const struct manifest_line *manifest_find(const struct manifest *manifest,
                                          const struct bundle_key *key)
{
	AUTO(strbuf_free) struct strbuf text = spell_key(key);
	uint32_t id = interner_find(&manifest->keys, text.data, text.size);
	return id == NO_ID ? NULL : &manifest->lines.items[id];
}

void manifest_format(const struct manifest *manifest, struct strbuf *text)
{
	size_t start = text->size;
	strbuf_printf(text, FIRST_WORD "%d\n", BUNDLE_LAYOUT);
	strbuf_puts(text,
	            "# role\tmember\tsize\tcrc32\tbinary\tbuild id\tinode\tasked for as\tfound at\n");
	vec_each (line, &manifest->lines) {
		strbuf_puts(text, bundle_role_name(line->key.role));
		put_field(text, line->member);
		strbuf_printf(text, "\t%" PRIu64 "\t%08" PRIx32, line->size, line->crc);
		put_subject(text, &line->key);
		put_field(text, line->origin);
		strbuf_putc(text, '\n');
	}
	/* Neither tar nor libarchive's zstd has a checksum of contents. */
	strbuf_printf(text, CHECKSUM_WORD "%08" PRIx32 "\n",
	              libdeflate_crc32(0, text->data + start, text->size - start));
}

static bool unescape(char *field)
{
	char *to = field;
	for (const char *from = field; *from; to++) {
		if (*from != '%') {
			*to = *from++;
			continue;
		}
		if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
			return false;
		*to = (char)strtoul((char[]){from[1], from[2], 0}, NULL, 16);
		from += 3;
		if (!*to)
			return false;
	}
	*to = 0;
	return true;
}

/* Returns the cause of a fault, or NULL. */
static const char *parse_line(struct manifest *manifest, char *text)
{
	char *fields[COLUMN_COUNT] = {strsep(&text, "\t")};
	enum bundle_role role = 0;
	while (role < ROLE_COUNT && !text_equal(fields[COLUMN_ROLE], bundle_role_name(role)))
		role++;
	if (role == ROLE_COUNT)
		return NULL; /* a comment, or a later release's */
	for (size_t i = 1; i < COLUMN_COUNT; i++) {
		if (!(fields[i] = strsep(&text, "\t")))
			return "too few columns";
		if (!unescape(fields[i]))
			return "a % that starts no byte";
	}
	struct manifest_line line = {.key = {role, fields[COLUMN_BINARY], fields[COLUMN_BUILD_ID],
	                                     .asked = fields[COLUMN_ASKED]},
	                             .member = fields[COLUMN_MEMBER],
	                             .origin = fields[COLUMN_ORIGIN]};
	uint64_t crc;
	if (!text_to_u64(fields[COLUMN_SIZE], 10, &line.size) ||
	    !text_to_u64(fields[COLUMN_INODE], 10, &line.key.inode) ||
	    !text_to_u64(fields[COLUMN_CRC], 16, &crc) || crc > UINT32_MAX)
		return "a size, checksum or inode that is not a number";
	bool is_list = role == ROLE_KALLSYMS || role == ROLE_GIVEN_KALLSYMS || role == ROLE_JIT_MAP;
	if (is_list && line.size > INT32_MAX) /* these are read into memory */
		return "a list of symbols is larger than the limit of 2 GiB";
	line.crc = crc;
	manifest_add(manifest, &line);
	return NULL;
}

static char *take_line(char **rest)
{
	char *line = strsep(rest, "\n");
	if (line)
		*strchrnul(line, '\r') = 0;
	return line;
}

static struct error *check_layout(const char *line)
{
	uint64_t layout;
	if (!text_starts_with(line, FIRST_WORD) ||
	    !text_to_u64(line + strlen(FIRST_WORD), 10, &layout) || !layout)
		return error_new(MANIFEST_NAME ": line 1: not \"" FIRST_WORD "VERSION\"");
	if (layout > BUNDLE_LAYOUT)
		return error_new("this bundle has layout %" PRIu64 ", and hotlens " HOTLENS_VERSION
		                 " reads layouts up to %d; a newer hotlens is needed",
		                 layout, BUNDLE_LAYOUT);
	return NULL;
}

static uint32_t add_to_checksum(uint32_t crc, const char *line)
{
	return libdeflate_crc32(libdeflate_crc32(crc, line, strlen(line)), "\n", 1);
}

static bool contradicts_checksum(const char *line, uint32_t crc)
{
	uint64_t given;
	return text_starts_with(line, CHECKSUM_WORD) &&
	       !(text_to_u64(line + strlen(CHECKSUM_WORD), 16, &given) && given == crc);
}

struct error *manifest_parse(struct manifest *manifest, struct bytes text)
{
	text = skip_byte_order_mark(text);
	AUTO_FREE char *copy = xstrndup(text.size ? (const char *)text.data : "", text.size);
	bool has_nul = strlen(copy) != text.size;
	char *rest = copy;
	TRY(check_layout(take_line(&rest)));
	if (has_nul)
		return error_new(MANIFEST_NAME ": holds a NUL byte");
	size_t number = 2;
	uint32_t crc = add_to_checksum(0, copy);
	for (char *line; (line = take_line(&rest)); number++) {
		bool is_changed = contradicts_checksum(line, crc);
		crc = add_to_checksum(crc, line);
		const char *fault = is_changed ? "the lines before this checksum were damaged or edited; "
		                                 "to read the bundle anyway, repack it without this line"
		                               : parse_line(manifest, line);
		if (fault)
			return error_new(MANIFEST_NAME ": line %zu: %s", number, fault);
		if (manifest->lines.count > LINE_LIMIT)
			return error_new(MANIFEST_NAME ": more than the limit of %d lines", LINE_LIMIT);
	}
	return NULL;
}

void manifest_free(struct manifest *manifest)
{
	vec_free(&manifest->lines);
	interner_free(&manifest->keys);
	arena_free(&manifest->arena);
}
