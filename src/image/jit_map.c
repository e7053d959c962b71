/* The symbols of a perf-PID.map. It has no times, so where lines overlap the last one wins. */
#include "image/internal.h"
#include "image/jit_dump.h"

enum {
	FETCH_AHEAD = 8
};

/* A line that the sweep has reached. Names lie in the file's order, so the higher is the newer. */
struct open_line {
	const char *name;
	uint64_t end;
	uint32_t symbol; /* NO_ID while newer lines have hidden all of it */
};

typedef VEC(struct open_line) line_heap;
typedef VEC(struct sort_pair) start_vec; /* a line's start, and the offset of its size */

/* Returns what follows the number, or NULL. strtoull would take most of the time of a large map. */
static inline const char *read_hex(const char *text, uint64_t *number)
{
	static const uint8_t value_plus_one[256] = {
	    ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['a'] = 11,
	    12,        13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16};
	while (*text == ' ' || *text == '\t')
		text++;
	if (text[0] == '0' && (text[1] | 0x20) == 'x')
		text += 2;
	const char *first = text;
	uint64_t sum = 0;
	for (unsigned digit; (digit = value_plus_one[(uint8_t)*text]); text++)
		sum = sum << 4 | (digit - 1);
	*number = sum;
	return text == first ? NULL : text;
}

/* A line is "START SIZE NAME", with the numbers in hex and the name reaching to its end. */
static void list_lines(struct image *image, start_vec *starts)
{
	struct strbuf *text = &image->perf_map;
	strbuf_putc(text, '\n');
	size_t bad_lines = 0, first_bad = 0;
	for (char *line = text->data, *next; line < text->data + text->size; line = next) {
		char *end = rawmemchr(line, '\n');
		next = end + 1;
		end -= end > line && end[-1] == '\r';
		*end = 0;
		uint64_t start, size;
		const char *size_text = read_hex(line, &start);
		const char *name = size_text ? read_hex(size_text, &size) : NULL;
		if (name && (*name == ' ' || *name == '\t') && start != UINT64_MAX)
			vec_push(starts, (struct sort_pair){start, size_text - text->data});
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

static struct open_line open_line(const char *text, struct sort_pair start)
{
	uint64_t size;
	const char *name = read_hex(text + start.value, &size) + 1;
	return (struct open_line){name, start.key + MIN(MAX(size, 1), UINT64_MAX - start.key), NO_ID};
}

static void push_line(line_heap *heap, struct open_line line)
{
	size_t at = heap->count;
	vec_push(heap, line);
	for (; at && heap->items[(at - 1) / 2].name < line.name; at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = line;
}

static void pop_newest(line_heap *heap)
{
	struct open_line *lines = heap->items, last = lines[--heap->count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
		child += child + 1 < heap->count && lines[child + 1].name > lines[child].name;
		if (lines[child].name < last.name)
			break;
		lines[at] = lines[child];
	}
	lines[at] = last;
}

/*
 * A line's symbol reaches from the first to the last address at which it is the newest. What lies
 * between is then inside it, and a look-up prefers that. Returns how many lines met another name.
 */
static size_t sweep(const char *text, const start_vec *starts, symbol_vec *symbols)
{
	AUTO_VEC line_heap heap = {0};
	const struct sort_pair *lines = starts->items;
	size_t overlaps = 0, next = 0;
	for (uint64_t at = 0; next < starts->count || heap.count;) {
		at = heap.count ? at : lines[next].key;
		for (; next < starts->count && lines[next].key == at; next++) {
			if (next + FETCH_AHEAD < starts->count)
				__builtin_prefetch(text + lines[next + FETCH_AHEAD].value);
			struct open_line line = open_line(text, lines[next]);
			overlaps += heap.count && !text_equal(heap.items->name, line.name);
			push_line(&heap, line);
		}
		struct open_line *newest = heap.items;
		if (newest->symbol == NO_ID) {
			newest->symbol = symbols->count;
			vec_push(symbols, (struct symbol){.start = at,
			                                  .name = newest->name,
			                                  .binding = STB_GLOBAL,
			                                  .type = STT_FUNC});
		}
		at = next < starts->count ? MIN(newest->end, lines[next].key) : newest->end;
		symbols->items[newest->symbol].end = at;
		while (heap.count && heap.items->end <= at)
			pop_newest(&heap);
	}
	return overlaps;
}

void add_map_symbols(struct image *image, const struct jit_dump *dump)
{
	AUTO_VEC start_vec starts = {0};
	list_lines(image, &starts);
	const char *text = image->perf_map.data;
	if (dump) {
		size_t kept = 0;
		vec_each (start, &starts)
			if (!jit_dump_extent_in(dump, start->key, open_line(text, *start).end))
				starts.items[kept++] = *start;
		starts.count = kept;
	}
	sort_pairs(starts.items, starts.count);
	symbol_table_reserve(&image->symbols, starts.count);
	size_t overlaps = sweep(text, &starts, &image->symbols.list);
	if (overlaps)
		runtime_say(image_runtime(image), SEVERITY_NOTE,
		            "process %d compiled new code over %zu of its functions. A perf map has no "
		            "times, so the newest name is shown; a jitdump (node --perf-prof) has them",
		            image->identity.pid, overlaps);
}
