/*
 * A map has no times, so where its lines overlap the last one wins. A long-running process writes
 * millions of lines, so they are read and parsed in pieces, on all threads.
 */
#include "image/jit/perf_map.h"

#include "image/internal.h"
#include "image/jit/jit_dump.h"

#include <errno.h>

enum {
	LARGEST_MAP = INT32_MAX,
	PIECE_SIZE = 2 << 20, /* a huge page */
	SIZE_BITS = 24,
};

struct reading {
	int fd;
	const char *path;
	struct strbuf *text;
};

static struct error *read_piece(void *context, unsigned worker, size_t index)
{
	(void)worker;
	const struct reading *reading = context;
	size_t end = MIN((index + 1) * PIECE_SIZE, reading->text->size);
	for (size_t at = index * PIECE_SIZE; at < end;) {
		ssize_t got = pread(reading->fd, reading->text->data + at, end - at, (off_t)at);
		if (!got)
			return error_new("%s: it was cut short while it was being read", reading->path);
		if (got < 0 && errno != EINTR)
			return error_errno(errno, "%s", reading->path);
		at += MAX(got, 0);
	}
	return NULL;
}

struct error *perf_map_read(struct image *image, const char *path)
{
	AUTO(close_fd) int fd = -1;
	struct stat status = {0};
	TRY(file_open_regular(path, &fd, &status));
	size_t size = status.st_size, capacity = size + sizeof "\n";
	if (size > LARGEST_MAP)
		return error_new("%s: larger than the limit of %d bytes", path, LARGEST_MAP);
	strbuf_free(&image->perf_map);
	image->perf_map = (struct strbuf){xmalloc_filled_soon(capacity, 1), size, capacity};
	return parallel_for(image_runtime(image)->threads, (size + PIECE_SIZE - 1) / PIECE_SIZE,
	                    read_piece, &(struct reading){fd, path, &image->perf_map});
}

/* A line that the sweep has reached. Names lie in the file's order, so the higher is the newer. */
struct open_line {
	const char *name;
	uint64_t end;
	uint32_t symbol; /* NO_ID while newer lines have hidden all of it */
};

typedef VEC(struct open_line) line_heap;

/*
 * The key is a line's start. The value holds the offset of its name and its size; or, for a size
 * that does not fit in SIZE_BITS, the offset of that size's text and 0.
 */
typedef VEC(struct sort_pair) start_vec;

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

/* Whole lines of the text, and where in the list of all lines they go. */
struct piece {
	char *start, *end;
	size_t first, count;
	size_t bad_lines, first_bad;
};

struct parsing {
	const char *text;
	VEC(struct piece) pieces;
	struct sort_pair *starts;
};

static void count_lines(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct piece *piece = &((struct parsing *)context)->pieces.items[index];
	size_t count = 0;
	for (char *line = piece->start, *end; line < piece->end; line = end + 1) {
		end = rawmemchr(line, '\n');
		count += end - line >= (ptrdiff_t)strlen("0 0 ");
	}
	piece->count = count;
}

/* A line is "START SIZE NAME", with the numbers in hex and the name reaching to its end. */
static void parse_lines(void *context, unsigned worker, size_t index)
{
	(void)worker;
	const struct parsing *parsing = context;
	struct piece *piece = &parsing->pieces.items[index];
	struct sort_pair *starts = parsing->starts + piece->first;
	size_t count = 0;
	for (char *line = piece->start, *next; line < piece->end; line = next) {
		char *end = rawmemchr(line, '\n');
		next = end + 1;
		end -= end > line && end[-1] == '\r';
		*end = 0;
		uint64_t start, size;
		const char *size_text = read_hex(line, &start);
		const char *gap = size_text ? read_hex(size_text, &size) : NULL;
		if (gap && (*gap == ' ' || *gap == '\t') && start != UINT64_MAX) {
			size = size >> SIZE_BITS ? 0 : size;
			uint64_t offset = (size ? gap + 1 : size_text) - parsing->text;
			starts[count++] = (struct sort_pair){start, offset << SIZE_BITS | size};
		} else if (*line && !piece->bad_lines++) {
			piece->first_bad = line - parsing->text;
		}
	}
	piece->count = count;
}

static void list_lines(struct image *image, start_vec *starts)
{
	struct strbuf *text = &image->perf_map;
	strbuf_putc(text, '\n');
	struct parsing parsing = {.text = text->data};
	for (char *start = text->data, *last = start + text->size - 1, *end; start <= last;
	     start = end) {
		end = (char *)rawmemchr(start + MIN(last - start, PIECE_SIZE), '\n') + 1;
		vec_push(&parsing.pieces, (struct piece){start, .end = end});
	}
	unsigned threads = image_runtime(image)->threads;
	parallel_each(threads, parsing.pieces.count, count_lines, &parsing);
	vec_each (piece, &parsing.pieces) {
		piece->first = starts->capacity;
		starts->capacity += piece->count;
	}
	parsing.starts = starts->items = xmalloc_filled_soon(starts->capacity, sizeof *starts->items);
	parallel_each(threads, parsing.pieces.count, parse_lines, &parsing);
	size_t bad_lines = 0, first_bad = 0;
	vec_each (piece, &parsing.pieces) {
		if (piece->first != starts->count)
			memmove(starts->items + starts->count, starts->items + piece->first,
			        piece->count * sizeof *starts->items);
		starts->count += piece->count;
		first_bad = bad_lines ? first_bad : piece->first_bad;
		bad_lines += piece->bad_lines;
	}
	vec_free(&parsing.pieces);
	/* Not damage: runtimes write names with line breaks in them, and may be cut off mid-line. */
	if (bad_lines)
		runtime_say_error(image_runtime(image), SEVERITY_WARNING,
		                  error_at(image->path, first_bad,
		                           "a line is not START SIZE NAME; %zu such lines are skipped",
		                           bad_lines));
}

static inline struct open_line open_line(const char *text, struct sort_pair start)
{
	const char *name = text + (start.value >> SIZE_BITS);
	uint64_t size = bit_field(start.value, 0, SIZE_BITS);
	if (!size)
		name = read_hex(name, &size) + 1;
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

void perf_map_add_symbols(struct image *image, const struct jit_dump *dump)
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
