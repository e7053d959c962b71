/* The text of addresses. It is worked out once for each function, or offset of an image. */
#include "base/text.h"
#include "commands/script/printer.h"
#include "image/folded_code.h"
#include "image/search/files.h"
#include "query/scan/scan.h"

#include <elf.h>

#define LOCATION_FIELDS (FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO) | FIELD(DSOFF) | FIELD(SRCLINE))

enum {
	/* A style is some of LOCATION_FIELDS, and these. */
	STYLE_FRAME = 1 << 0, /* whole lines of a stack, each but the last ended by a NUL byte */
	STYLE_RETURN_ADDRESS = 1 << 1,
	STYLE_USER = 1 << 2,

	CACHE_LIMIT = 2 << 20,  /* bytes of text for each worker */
	RELEASE_INTERVAL = 512, /* new addresses */
	RUN_GRAIN_BITS = 8,     /* offsets that share a place among the recent runs */
	FRAME_LINES_LIMIT = 1 << 20,
	FRAME_PREFIX = 17, /* a tab and the address */
	INLINE_LIMIT = 255,
	FOLDED_AS_SHIFT = 48, /* in the key of a frame, above its offset in a file */
};

_Static_assert(LOCATION_FIELDS <= UINT32_MAX && !(LOCATION_FIELDS & 7), "a style is one half-word");

/* A row of printer.cache holds this. */
struct __attribute__((may_alias)) cached_text {
	uint64_t start : 26, size : 27;
	uint64_t has_ticket : 1;
	uint64_t is_folded : 1;
	uint64_t breaks : 8; /* NUL bytes between its lines */
	uint64_t ends_stack : 1;
	uint32_t settled;  /* how many names were when it was made */
	uint32_t digit_at; /* where the offset in the function begins, or 0 */
};

static const struct symbol *if_named(const struct symbol *symbol)
{
	return symbol && symbol->origin != SYMBOL_UNNAMED ? symbol : NULL;
}

struct located locate(const struct printer *printer, struct mapped_address mapped)
{
	struct located at = {.image = mapped_image(printer, mapped), .offset = mapped_offset(mapped)};
	at.has_address = at.image && image_offset_to_address(at.image, at.offset, &at.address);
	if (at.has_address)
		at.symbol = if_named(image_symbol_at(at.image, at.address));
	else
		at.address = at.offset;
	return at;
}

/* perf knows a module by its path only if the build-id table lists that. */
static const char *recorded_name(const struct recording *recording, struct image *image)
{
	const struct image_identity *identity = image_identity(image);
	if (identity->kind != IMAGE_MODULE)
		return identity->name;
	vec_each (binary, &recording->binaries)
		if (binary->mode == MODE_KERNEL && text_equal(binary->path, identity->name))
			return identity->name;
	return image_short_name(image);
}

static void add_image(const struct script *script, struct image *image, uint64_t offset,
                      uint64_t style, struct strbuf *text)
{
	const char *name = image ? recorded_name(&script->session->recording, image) : "[unknown]";
	bool with_offset = image && (style & FIELD(DSOFF));
	if (with_offset || (image && script->options->kernel_path)) {
		enum image_kind kind = image_identity(image)->kind;
		const struct symbol *symbols;
		name = image_long_name(image);
		if (kind == IMAGE_JIT || kind == IMAGE_KSYMBOL ||
		    (kind == IMAGE_KERNEL && *name == '[' && image_symbols(image, &symbols)))
			with_offset = false;
	}
	strbuf_puts(text, " (");
	strbuf_puts_visible(text, name);
	if (with_offset) {
		strbuf_puts(text, "+0x");
		strbuf_hex(text, offset, 0, ' ');
	}
	strbuf_putc(text, ')');
}

static void add_position(const struct script *script, const struct located *at,
                         struct source_position position, struct strbuf *text)
{
	if (position.file) {
		const char *path = position.file->path;
		strbuf_puts_visible(text, script->options->full_source_path ? path : path_base_name(path));
		strbuf_putc(text, ':');
		strbuf_decimal(text, position.line, 0, ' ');
	} else if (at->symbol && image_identity(at->image)->kind == IMAGE_FILE) {
		strbuf_puts(text, "??:0");
	} else {
		strbuf_puts_visible(text, image_short_name(at->image));
		strbuf_putc(text, '[');
		strbuf_hex(text, at->address, 0, ' ');
		strbuf_putc(text, ']');
	}
}

struct source_position located_position(const struct located *at, uint64_t address)
{
	return at->has_address ? image_line_at(at->image, address) : (struct source_position){0};
}

void print_source_position(struct printer *printer, struct mapped_address mapped,
                           const char *prefix)
{
	struct located at = locate(printer, mapped);
	if (!at.image)
		return;
	strbuf_puts(printer->text, prefix);
	add_position(printer->script, &at, located_position(&at, at.address), printer->text);
}

struct function_at {
	const struct inlined_call *call; /* NULL for the real function */
	struct source_position position;
	uint32_t folded_as;
};

static bool ends_stack(const struct script *script, struct function_ref function)
{
	const struct selection stops = {.symbols = script->stop_symbols,
	                                .typed_names = script->stop_names};
	return stops.symbols.entries.count && selects_function(&stops, function, 0);
}

static void add_function(const struct script *script, const struct located *at,
                         struct function_at function, uint64_t style, struct strbuf *text,
                         struct cached_text *cached)
{
	const struct inlined_call *call = function.call;
	struct function_ref ref = {at->image, at->symbol, call, function.folded_as};
	if (style & FIELD(SYM)) {
		strbuf_putc(text, ' ');
		cached->has_ticket |= !add_function_name(
		    script, ref, style & FIELD(DSO) ? NAME_IN_BINARY : NAME_ANYWHERE, text);
		if (at->symbol && (style & FIELD(SYMOFF))) {
			strbuf_puts(text, "+0x");
			cached->digit_at = text->size - cached->start;
			strbuf_hex(text, at->address - at->symbol->start, 0, ' ');
		}
	}
	if ((style & FIELD(DSO)) && !call)
		add_image(script, at->image, at->offset, style, text);
	if ((style & FIELD(SRCLINE)) && at->image) {
		strbuf_puts(text, "\n  ");
		add_position(script, at, function.position, text);
	}
	if (call)
		strbuf_puts(text, " (inlined)");
	if (style & STYLE_FRAME)
		strbuf_putc(text, '\n');
	cached->ends_stack = at->symbol && ends_stack(script, ref);
}

static struct cached_text describe(struct printer *printer, struct mapped_address mapped,
                                   uint64_t style, uint32_t folded_as)
{
	const struct script *script = printer->script;
	struct located at = locate(printer, mapped);
	uint64_t inside = at.address - !!(style & STYLE_RETURN_ADDRESS);
	if (inside != at.address && at.has_address)
		at.symbol =
		    if_named(frame_symbol(at.image, at.offset, style & STYLE_USER ? MODE_USER : MODE_KERNEL,
		                          FRAME_RETURN_ADDRESS));
	struct function_at function = {0};
	if (style & FIELD(SRCLINE))
		function.position = located_position(&at, inside);
	if ((style & STYLE_FRAME) && script->options->inlines && at.symbol)
		function.call = image_inlined_at(at.image, inside);
	AUTO_VEC VEC(struct function_at) functions = {0};
	for (vec_push(&functions, function); function.call; vec_push(&functions, function))
		function =
		    (struct function_at){functions.count < INLINE_LIMIT ? function.call->caller : NULL,
		                         function.call->call_site, 0};

	vec_last(&functions)->folded_as = folded_as;

	struct strbuf *text = &printer->cached_texts;
	struct cached_text cached = {
	    .start = text->size, .is_folded = at.symbol && image_folded_name(at.image, at.symbol, 0)};
	for (size_t i = 0; i < functions.count && !cached.ends_stack; i++) {
		if (i)
			strbuf_putc(text, '\0');
		cached.breaks = i;
		function = functions.items[script->options->callers_first ? functions.count - 1 - i : i];
		add_function(script, &at, function, style, text, &cached);
	}
	cached.size = text->size - cached.start;
	return cached;
}

static __attribute__((noinline)) struct cached_text
remember(struct printer *printer, struct mapped_address mapped, uint64_t style, const uint64_t *key)
{
	if (printer->cached_texts.size > CACHE_LIMIT) {
		key_table_free(&printer->cache);
		printer->cached_texts.size = 0;
		if (printer->recent_runs)
			memset(printer->recent_runs, 0, sizeof *printer->recent_runs << RECENT_RUN_BITS);
	}
	/* Names and code are read once for each address, so a binary's pages need not stay. */
	if (printer->cache.count % RELEASE_INTERVAL == RELEASE_INTERVAL - 1 && mapped.mapping) {
		const struct elf_file *file = image_runtime_file(mapped_image(printer, mapped));
		if (file)
			file_release_pages(file->mapping.bytes);
	}
	unsigned settled = printer->script->names->settled;
	strbuf_extend(&printer->cached_texts, 0); /* so that even an empty text has an address */
	struct cached_text cached =
	    describe(printer, mapped, style, (key[0] ^ mapped_offset(mapped)) >> FOLDED_AS_SHIFT);
	cached.settled = settled;
	*(struct cached_text *)key_table_at(&printer->cache, key) = cached;
	return cached;
}

static inline struct cached_text text_of(struct printer *printer, struct mapped_address mapped,
                                         uint64_t style, uint64_t folded_as)
{
	uint64_t key[2] = {mapped_offset(mapped) ^ folded_as << FOLDED_AS_SHIFT,
	                   style << 32 | (mapped.mapping ? mapped.mapping->image : NO_ID)};
	uint32_t id = key_table_find_pair(&printer->cache, key[0], key[1]);
	if (UNLIKELY(id == NO_ID))
		return remember(printer, mapped, style, key);
	struct cached_text cached = *(const struct cached_text *)key_table_values(&printer->cache, id);
	if (UNLIKELY(cached.has_ticket) && cached.settled != printer->script->names->settled)
		return remember(printer, mapped, style, key);
	return cached;
}

/* Finds the run around an address. It is stored in `recent` if its text is final. */
static __attribute__((noinline)) struct recent_run find_run(struct printer *printer,
                                                            struct mapped_address mapped,
                                                            uint32_t style,
                                                            struct recent_run *recent)
{
	struct offset_run run = {mapped_offset(mapped), 1};
	if (mapped.mapping && !(style & (FIELD(DSOFF) | FIELD(SRCLINE)))) {
		struct offset_run around;
		const struct symbol *symbol =
		    image_symbol_around(mapped_image(printer, mapped), run.first, &around);
		/* Some offsets within a zero-filled variable may be those of another segment. */
		if (symbol && symbol->type != STT_OBJECT)
			run = around;
	}
	mapped.address -= mapped_offset(mapped) - run.first;
	struct cached_text cached = text_of(printer, mapped, style, 0);
	struct recent_run found = {.first = run.first,
	                           .size = MIN(run.size, UINT32_MAX),
	                           .image = mapped.mapping ? mapped.mapping->image : NO_ID,
	                           .style = style,
	                           .text_start = cached.start,
	                           .text_size = cached.size,
	                           .digit_at = run.size > 1 ? cached.digit_at : 0};
	if (cached.has_ticket)
		printer->has_ticket = true;
	else
		*recent = found;
	return found;
}

static struct recent_run run_around(struct printer *printer, struct mapped_address mapped,
                                    uint32_t style)
{
	if (UNLIKELY(!printer->recent_runs))
		printer->recent_runs = NEW_ARRAY(struct recent_run, BIT(RECENT_RUN_BITS));
	uint64_t offset = mapped_offset(mapped);
	uint32_t image = mapped.mapping ? mapped.mapping->image : NO_ID;
	uint64_t hash = hash_step(0, offset >> RUN_GRAIN_BITS ^ (uint64_t)(image ^ style) << 32);
	struct recent_run *recent = &printer->recent_runs[hash >> (64 - RECENT_RUN_BITS)];
	if (offset - recent->first < recent->size && recent->image == image && recent->style == style)
		return *recent;
	return find_run(printer, mapped, style, recent);
}

static void print_from(struct printer *printer, struct mapped_address mapped, uint64_t fields,
                       size_t skip)
{
	if (!(fields & LOCATION_FIELDS))
		return;
	struct recent_run run = run_around(printer, mapped, fields & LOCATION_FIELDS);
	const char *cached = printer->cached_texts.data + run.text_start;
	if (run.digit_at) {
		strbuf_add(printer->text, cached + skip, run.digit_at - skip);
		strbuf_hex(printer->text, mapped_offset(mapped) - run.first, 0, ' ');
		skip = run.digit_at + 1;
	}
	strbuf_add(printer->text, cached + skip, run.text_size - skip);
}

void print_location(struct printer *printer, struct mapped_address mapped, uint64_t fields)
{
	print_from(printer, mapped, fields, 0);
}

void print_bare_location(struct printer *printer, struct mapped_address mapped, uint64_t fields)
{
	print_from(printer, mapped, fields | FIELD(SYM), 1);
}

/* Eight hexadecimal digits, all at once; the first `blanks` of them are zeros to show as spaces. */
static inline void put_digits(char *at, uint32_t value, unsigned blanks)
{
	const uint64_t each_byte = UINT64_C(0x0101010101010101);
	uint64_t digits = value;
	digits = (digits | digits << 16) & UINT64_C(0x0000ffff0000ffff);
	digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
	digits = (digits | digits << 4) & each_byte * 0xf;
	uint64_t letters = (digits + each_byte * 6) >> 4 & each_byte;
	digits += each_byte * '0' + letters * ('a' - '0' - 10);
	uint64_t leading = blanks >= 8 ? UINT64_MAX : ~(UINT64_MAX >> 8 * blanks);
	digits -= leading & each_byte * ('0' - ' ');
	*(unaligned_u64 *)at = HOST_IS_BIG_ENDIAN ? digits : __builtin_bswap64(digits);
}

static inline char *put_frame_line(char *at, uint64_t address, const char *rest, size_t size)
{
	unsigned blanks = __builtin_clzll(address | 1) / 4;
	*at = '\t';
	put_digits(at + 1, address >> 32, blanks);
	put_digits(at + 9, address, blanks > 8 ? blanks - 8 : 0);
	return mempcpy(at + FRAME_PREFIX, rest, size);
}

/* Room for `size` bytes that end at the end of the buffer, of which `used` are kept. */
static char *room_before_end(struct strbuf *buffer, size_t used, size_t size)
{
	if (UNLIKELY(size > buffer->size)) {
		size_t old_size = buffer->size;
		strbuf_extend(buffer, size);
		memmove(buffer->data + buffer->size - used, buffer->data + old_size - used, used);
	}
	return buffer->data + buffer->size - size;
}

static __attribute__((noinline)) uint16_t called_as(const struct printer *printer,
                                                    struct mapped_address mapped,
                                                    const struct frame *caller)
{
	struct located at = locate(printer, mapped);
	struct located from =
	    locate(printer, (struct mapped_address){caller->address, caller->mapping});
	if (!from.has_address)
		return 0;
	uint32_t folded_as = image_folded_callee(
	    at.image, at.symbol,
	    calling_code_at(from.image, from.address, caller->flags & FRAME_RETURN_ADDRESS));
	return folded_as <= UINT16_MAX ? folded_as : 0;
}

/* Writes a frame's lines. The result has no style if they cannot be used again. */
static __attribute__((noinline)) struct recent_frame
write_frame(struct printer *printer, const struct frame *frame, bool has_caller, uint64_t style)
{
	struct mapped_address mapped = {frame->address, frame->mapping};
	struct cached_text cached = text_of(printer, mapped, style, 0);
	if (UNLIKELY(cached.is_folded)) {
		if (has_caller)
			cached = text_of(printer, mapped, style, called_as(printer, mapped, frame + 1));
		style = 0; /* its text depends on its caller, so the next stack must not reuse it */
	}
	if (UNLIKELY(cached.has_ticket)) {
		printer->has_ticket = true;
		style = 0; /* a later stack can have the name itself */
	}
	const char *line = printer->cached_texts.data + cached.start, *end = line + cached.size;
	struct strbuf *lines = &printer->frame_lines;
	if (lines->size > FRAME_LINES_LIMIT) {
		memset(printer->recent_frames, 0, sizeof printer->recent_frames);
		lines->size = 0;
	}
	size_t size = cached.size + FRAME_PREFIX + cached.breaks * (FRAME_PREFIX - 1);
	char *at = strbuf_extend(lines, size);
	for (unsigned i = 0; i < cached.breaks; i++) {
		size_t length = strlen(line);
		at = put_frame_line(at, frame->address, line, length);
		line += length + 1;
	}
	put_frame_line(at, frame->address, line, end - line);
	return (struct recent_frame){frame->address,     frame->mapping, style,
	                             lines->size - size, size,           cached.ends_stack};
}

/* Puts a frame's lines before those of `next`, the frame that is printed after it. */
static struct printed_frame prepend_frame(struct printer *printer, const struct frame *frame,
                                          bool has_caller, uint64_t style,
                                          struct printed_frame next)
{
	struct recent_frame *recent =
	    &printer->recent_frames[hash_step(0, frame->address) >> (64 - RECENT_FRAME_BITS)];
	if (recent->address != frame->address || recent->mapping != frame->mapping ||
	    recent->style != style)
		*recent = write_frame(printer, frame, has_caller, style);
	size_t size = next.from_end + recent->size;
	memcpy(room_before_end(&printer->stack_text, next.from_end, size),
	       printer->frame_lines.data + recent->start, recent->size);
	return (struct printed_frame){frame->address, frame->mapping, recent->style, size,
	                              recent->ends_stack ? next.from_end : next.hidden};
}

/* Neighbouring samples mostly share their callers, whose text is then still there. */
void print_stack(struct printer *printer, struct stack stack)
{
	uint64_t plain_style = (printer->fields & LOCATION_FIELDS) | STYLE_FRAME;
	bool callers_first = printer->script->options->callers_first;
	size_t reusable = printer->printed.count;
	vec_reserve(&printer->printed, stack.count);
	struct printed_frame *printed = printer->printed.items, last = {0};
	for (size_t i = 0; i < stack.count; last = printed[i++]) {
		const struct frame *frame = &stack.frames[callers_first ? i : stack.count - 1 - i];
		uint64_t style = plain_style |
		                 (frame->flags & FRAME_RETURN_ADDRESS ? STYLE_RETURN_ADDRESS : 0) |
		                 (frame->mode == MODE_USER ? STYLE_USER : 0);
		if (i < reusable && printed[i].address == frame->address &&
		    printed[i].mapping == frame->mapping && printed[i].style == style)
			continue;
		reusable = 0;
		printed[i] =
		    prepend_frame(printer, frame, frame + 1 < stack.frames + stack.count, style, last);
	}
	printer->printed.count = stack.count;
	if (stack.count)
		strbuf_add(printer->text,
		           printer->stack_text.data + printer->stack_text.size - last.from_end,
		           last.from_end - last.hidden);
}
