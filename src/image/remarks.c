#include "image/remarks.h"

#include "base/cursor.h"
#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <libdeflate.h>

enum {
	RECORD_LIMIT = 16 << 10, /* a longer record is left out */
	DEFLATE_RATIO_LIMIT = 1032,
};

/* The parts of one record. */
struct pieces {
	struct strbuf file, callee, message;
	uint64_t line;
};

static void pieces_clear(struct pieces *pieces)
{
	pieces->file.size = pieces->callee.size = pieces->message.size = pieces->line = 0;
}

static void pieces_free(struct pieces *pieces)
{
	strbuf_free(&pieces->file);
	strbuf_free(&pieces->callee);
	strbuf_free(&pieces->message);
}

static const char *after(const char *text, const char *lead)
{
	const char *found = strstr(text, lead);
	return found ? found + strlen(lead) : NULL;
}

/* gcc's words for what -O2 finds too costly mean little to a user. */
static const struct {
	const char *start, *reason;
} translations[] = {
    {"versioning for alias required", "its pointers may overlap, which needs a test at run time"},
    {"some scalar iterations would need",
     "its count may not be a multiple of the vector's, which -O2 does not allow for"},
};

static void give(struct pieces *pieces, remark_taker *take, void *context)
{
	strbuf_string(&pieces->message);
	char *text = pieces->message.data;
	size_t size = strcspn(text, "\n");
	while (size && strchr(" .", text[size - 1]))
		size--;
	text[size] = '\0';
	struct remark remark = {REMARK_NOT_VECTORIZED, strbuf_string(&pieces->file), pieces->line,
	                        strbuf_string(&pieces->callee),
	                        .reason = after(text, "not vectorized: ")};
	for (size_t i = 0; i < ARRAY_COUNT(translations); i++)
		remark.reason =
		    text_starts_with(text, translations[i].start) ? translations[i].reason : remark.reason;
	if (strstr(text, "not inlinable: ") || strstr(text, " inlined into ")) {
		remark.kind = REMARK_NOT_INLINED;
		remark.reason = after(text, " because ") ?: after(text, ", ");
	} else if (text_starts_with(text, "the cost-model indicates that vectorization")) {
		remark.reason = text;
	}
	if (!remark.reason || !remark.line || strstr(remark.reason, "basic block"))
		return;
	remark.is_vague = strstr(text, "no vectype") || strstr(text, "could not be identified") ||
	                  strstr(text, ": instruction cannot");
	take(context, &remark);
}

/* Appends a YAML scalar of one line, and returns what follows it. */
static const char *take_scalar(const char *at, const char *ends, struct strbuf *text)
{
	at += strspn(at, " ");
	char quote = *at;
	if (quote != '\'' && quote != '"') {
		strbuf_add(text, at, strcspn(at, ends));
		return at + strcspn(at, ends);
	}
	for (at++; *at && *at != '\n' && *at != '\r'; at++) {
		if (*at == quote && at[1] != quote)
			return at + 1;
		at += *at == quote;
		strbuf_putc(text, *at);
	}
	return at;
}

static void read_document(const char *text, struct pieces *pieces)
{
	const char *place = after(text, "\nDebugLoc:");
	place = place ? after(place, "File:") : NULL;
	place = place ? after(take_scalar(place, ",\r\n", &pieces->file), "Line:") : NULL;
	pieces->line = place ? strtoull(place, NULL, 10) : 0;
	for (const char *at = text; (at = after(at, "\n  - "));) {
		const char *value = at + strcspn(at, ":\n");
		if (*value != ':')
			continue;
		if (text_starts_with(at, "Callee:"))
			take_scalar(value + 1, "\r\n", &pieces->callee);
		take_scalar(value + 1, "\r\n", &pieces->message);
	}
}

static bool ends_with(struct bytes text, const char *ending)
{
	while (text.size && isspace(text.data[text.size - 1]))
		text.size--;
	size_t size = strlen(ending);
	return text.size >= size && !memcmp(text.data + text.size - size, ending, size);
}

static const uint8_t *find(const uint8_t *from, const uint8_t *end, const char *needle)
{
	return memmem(from, end - from, needle, strlen(needle)) ?: end;
}

struct error *remarks_read_clang(struct bytes yaml, remark_taker *take, void *context)
{
	yaml = skip_byte_order_mark(yaml);
	if (!yaml.size)
		return NULL;
	const uint8_t *end = yaml.data + yaml.size;
	if (find(yaml.data, yaml.data + MIN(yaml.size, 5), "--- !") != yaml.data)
		return error_new("it does not start as clang's records do");
	AUTO(pieces_free) struct pieces pieces = {0};
	AUTO(strbuf_free) struct strbuf document = {0};
	for (const uint8_t *at = yaml.data, *next; at < end; at = next) {
		next = find(at + 1, end, "\n--- !");
		if (!ends_with((struct bytes){at, next - at}, "\n..."))
			return error_new("the record at byte %td has no end", at - yaml.data);
		const uint8_t *head_end = at + MIN(next - at, 64);
		if (next - at > RECORD_LIMIT ||
		    (find(at, head_end, " inline") == head_end &&
		     find(at, head_end, " loop-vectorize") == head_end) ||
		    find(at, head_end, "!Passed") != head_end)
			continue;
		document.size = 0;
		strbuf_add(&document, at, next - at);
		pieces_clear(&pieces);
		read_document(strbuf_string(&document), &pieces);
		give(&pieces, take, context);
	}
	return NULL;
}

/* Finds the brace that opens the object around a string, going back from the string's quote. */
static const uint8_t *object_around(const uint8_t *quote, const uint8_t *floor)
{
	bool is_in_string = false;
	unsigned depth = 0;
	for (const uint8_t *at = quote; at-- > floor;) {
		size_t slashes = 0;
		while (*at == '"' && at - slashes > floor && *(at - slashes - 1) == '\\')
			slashes++;
		is_in_string ^= *at == '"' && slashes % 2 == 0;
		depth += !is_in_string && *at == '}';
		if (!is_in_string && *at == '{' && !depth--)
			return at;
	}
	return NULL;
}

static const uint8_t *take_string(const uint8_t *at, const uint8_t *end, struct strbuf *text)
{
	text->size = 0;
	for (at++; at < end && *at != '"'; at++) {
		bool is_escape = *at == '\\' && at + 1 < end;
		at += is_escape;
		strbuf_putc(text, (char)(is_escape && *at == 'n' ? '\n' : *at));
	}
	return at;
}

struct object_reader {
	struct pieces pieces;
	struct strbuf text, member, key; /* `member` is of the record, and `key` is the latest */
};

static void take_value(struct object_reader *reader, unsigned depth)
{
	struct pieces *pieces = &reader->pieces;
	const char *member = strbuf_string(&reader->member), *key = strbuf_string(&reader->key);
	const char *text = strbuf_string(&reader->text);
	if (text_equal(member, "location") && text_equal(key, "file"))
		strbuf_puts(&pieces->file, text);
	if (!text_equal(member, "message"))
		return;
	if (depth == 2 && text_equal(key, "symtab_node")) {
		pieces->callee.size = 0;
		strbuf_add(&pieces->callee, text, strcspn(text, "/"));
	} else if (depth == 1 || (depth == 2 && (text_equal(key, "stmt") || text_equal(key, "expr")))) {
		strbuf_puts(&pieces->message, text);
	}
}

/* Returns the end of the object, or NULL. Its members come in any order. */
static const uint8_t *read_object(const uint8_t *at, const uint8_t *end,
                                  struct object_reader *reader)
{
	for (unsigned depth = 0; at < end; at++) {
		depth += *at == '{';
		if (*at == '}' && !--depth)
			return at;
		if (isdigit(*at) && text_equal(strbuf_string(&reader->member), "location") &&
		    text_equal(strbuf_string(&reader->key), "line"))
			reader->pieces.line = reader->pieces.line * 10 + *at - '0';
		if (*at != '"')
			continue;
		at = take_string(at, end, &reader->text);
		if (end - at < 2)
			return NULL;
		if (at[1] != ':') {
			take_value(reader, depth);
			continue;
		}
		struct strbuf *name = depth == 1 ? &reader->member : &reader->key;
		name->size = 0;
		strbuf_add(name, reader->text.data, reader->text.size);
	}
	return NULL;
}

struct error *remarks_read_gcc(struct bytes json, remark_taker *take, void *context)
{
	static const char *const needles[] = {
	    "\"versioning for alias required",
	    "\"not vectorized: ", "\"some scalar iterations would need", "\"  not inlinable: "};
	if (json.size < 2 || memcmp(json.data, "[{", 2) != 0)
		return error_new("it does not start as gcc's records do");
	const uint8_t *end = json.data + json.size;
	struct object_reader reader = {0};
	for (size_t i = 0; i < ARRAY_COUNT(needles); i++) {
		/* Nothing is read twice, so that no input takes quadratic time. */
		for (const uint8_t *done = json.data, *at; (at = find(done, end, needles[i])) < end;) {
			const uint8_t *start = object_around(at, at - MIN(at - done, RECORD_LIMIT));
			const uint8_t *limit = at + MIN(end - at, RECORD_LIMIT);
			pieces_clear(&reader.pieces);
			const uint8_t *stop = start ? read_object(start, limit, &reader) : NULL;
			if (stop)
				give(&reader.pieces, take, context);
			done = start && !stop ? limit : stop && stop > at ? stop : at + 1;
		}
	}
	pieces_free(&reader.pieces);
	strbuf_free(&reader.text);
	strbuf_free(&reader.member);
	strbuf_free(&reader.key);
	return ends_with(json, "]") ? NULL : error_new("it is cut short at byte %zu", json.size);
}

static struct error *read_packed(struct bytes packed, remark_taker *take, void *context)
{
	size_t size =
	    packed.size < 18 ? 0 : load_u32(packed.data + packed.size - 4, HOST_IS_BIG_ENDIAN);
	if (!size || size / DEFLATE_RATIO_LIMIT > packed.size)
		return error_new("its gzip data is damaged or cut short");
	AUTO_FREE uint8_t *plain = xmalloc_filled_soon(size, 1);
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	if (!decompressor)
		out_of_memory();
	enum libdeflate_result result =
	    libdeflate_gzip_decompress(decompressor, packed.data, packed.size, plain, size, NULL);
	libdeflate_free_decompressor(decompressor);
	if (result != LIBDEFLATE_SUCCESS)
		return error_new("its gzip data is damaged or cut short");
	return remarks_read_gcc((struct bytes){plain, size}, take, context);
}

struct error *remarks_read(const char *path, remark_taker *take, void *context)
{
	AUTO(file_unmap) struct mapped_file file = {0};
	TRY(file_map(path, &file));
	struct error *fault = (text_ends_with(path, GCC_REMARKS) ? read_packed : remarks_read_clang)(
	    file.bytes, take, context);
	struct error *error = fault ? error_new("%s: %s; some of the compiler's reasons may be missing",
	                                        path, fault->message)
	                            : NULL;
	error_free(fault);
	return error;
}
