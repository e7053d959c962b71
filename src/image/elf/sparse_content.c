#include "image/elf/sparse_content.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "base/vec.h"
#include "image/elf/deflate.h"

#include <libdeflate.h>
#include <sys/mman.h>

enum {
	PAGE = 4096,
	HISTORY = DEFLATE_WINDOW + PAGE, /* enough for the pages of a window */
	ZLIB_HEADER_BITS = 16,
	LARGEST_RATIO = 1032,
	SPANS_PER_PART = 4,
	SPANS_PER_RUN = 4 * SPANS_PER_PART, /* where a part holds far more than the others */
	LARGEST_RUN = 64 << 20,
	MOST_THREADS = 6, /* more would wait for their turn */
};

/* A span is the blocks from one noted place to the next. */
struct span {
	uint64_t offset, bit;
	struct once loaded;
};

struct sparse_content {
	struct sparse_source source;
	uint8_t *data;
	bool *is_kept;          /* by page: it has a head or a span's window, and is never rewritten */
	VEC(struct span) spans; /* the last one marks the end */
};

struct worker {
	struct deflate_decoder *decoder;
	struct deflate_run run;
	VEC(struct sort_pair) blocks; /* from the offset of each in the run to its bit */
};

/*
 * The stream is cut into parts. A thread guesses where the first block of its part starts, and its
 * work counts only if the blocks before end exactly there. The threads take turns to hand it in.
 */
struct pass {
	struct sparse_content *content;
	uint64_t part_bits;
	struct worker workers[MOST_THREADS];

	pthread_mutex_t lock;
	pthread_cond_t turn_passed;
	size_t turn;
	atomic_bool is_over;

	/* These belong to the thread whose turn it is. */
	uint64_t bit, offset, next_record;
	uint32_t checksum;
	bool is_whole;
	uint8_t *recent; /* HISTORY bytes before `offset`, and room for a span */
};

static void release_stream(const struct sparse_source *source, uint64_t first_bit, uint64_t end_bit)
{
	if (source->is_mapped)
		file_release_pages(
		    (struct bytes){source->stream.data + first_bit / 8, (end_bit - first_bit) / 8});
}

/* Goes on to a block that the next part's thread can find. Returns false at damage. */
static bool decode_run(const struct sparse_source *source, struct worker *worker, uint64_t bit,
                       uint64_t end)
{
	struct deflate_run *run = &worker->run;
	*run = deflate_start(bit);
	worker->blocks.count = 0;
	do {
		if (!worker->blocks.count || vec_last(&worker->blocks)->key < run->size)
			vec_push(&worker->blocks, (struct sort_pair){run->size, run->end_bit});
		if (!deflate_add_block(worker->decoder, run, MIN(source->size, LARGEST_RUN)))
			return false;
	} while (!run->is_last && run->size < SPANS_PER_RUN * source->span_size &&
	         (run->end_bit < end || (!deflate_block_is_findable(source->stream, run->end_bit) &&
	                                 run->end_bit - end < 8 * source->span_size)));
	return true;
}

static void keep(struct sparse_content *content, uint64_t start, uint64_t end)
{
	for (uint64_t page = start / PAGE; page * PAGE < end; page++)
		content->is_kept[page] = true;
}

/* Takes the next `size` bytes of the content, which stand after the history in `recent`. */
static void take_content(struct pass *pass, size_t size)
{
	struct sparse_content *content = pass->content;
	const struct sparse_source *source = &content->source;
	uint64_t start = pass->offset, end = start + size;
	pass->checksum = libdeflate_adler32(pass->checksum, pass->recent + HISTORY, size);
	while (pass->next_record < end) {
		uint64_t record = pass->next_record, left = source->size - record;
		struct bytes head = {pass->recent + (HISTORY + record - start),
		                     MIN(left, SPARSE_HEAD_SIZE)};
		keep(content, record, record + head.size);
		if (record + head.size > end)
			break;
		uint64_t record_size = source->record_size(head, source->context);
		pass->next_record += MIN(record_size, left);
	}
	for (uint64_t at = align_up(start - MIN(start, HISTORY), PAGE); at < end; at += PAGE)
		if (content->is_kept[at / PAGE])
			memcpy(content->data + at, pass->recent + (HISTORY + at - start), MIN(PAGE, end - at));
	memmove(pass->recent, pass->recent + size, HISTORY);
	pass->offset = end;
}

static bool ends_well(const struct pass *pass)
{
	struct cursor trailer = cursor_over(pass->content->source.stream, !HOST_IS_BIG_ENDIAN);
	cursor_take(&trailer, (pass->bit + 7) / 8);
	return cursor_u32(&trailer) == pass->checksum && !trailer.overrun &&
	       pass->offset == pass->content->source.size;
}

static void take_run(struct pass *pass, struct worker *worker)
{
	struct sparse_content *content = pass->content;
	const struct sparse_source *source = &content->source;
	const struct deflate_run *run = &worker->run;
	uint64_t start = pass->offset;
	if (run->size > source->size - start) {
		pass->is_over = true;
		return;
	}
	vec_each (block, &worker->blocks) {
		uint64_t offset = start + block->key;
		if (offset - vec_last(&content->spans)->offset < source->span_size)
			continue;
		vec_push(&content->spans, (struct span){offset, .bit = block->value});
		keep(content, offset - MIN(offset, DEFLATE_WINDOW), offset);
	}
	deflate_set_window(worker->decoder, pass->recent + HISTORY - DEFLATE_WINDOW);
	size_t done = 0;
	do {
		size_t size = MIN(source->span_size, run->size - done);
		deflate_copy(worker->decoder, done, size, pass->recent + HISTORY);
		take_content(pass, size);
		done += size;
	} while (done < run->size);
	pass->bit = run->end_bit;
	pass->is_whole = run->is_last && ends_well(pass);
	pass->is_over = run->is_last;
}

static void wait_for_turn(struct pass *pass, size_t part)
{
	LOCK_SCOPE(&pass->lock);
	while (pass->turn != part)
		pthread_cond_wait(&pass->turn_passed, &pass->lock);
}

static void pass_turn(struct pass *pass)
{
	LOCK_SCOPE(&pass->lock);
	pass->turn++;
	pthread_cond_broadcast(&pass->turn_passed);
}

static void read_part(void *context, unsigned worker_index, size_t part)
{
	struct pass *pass = context;
	const struct sparse_source *source = &pass->content->source;
	struct worker *worker = &pass->workers[worker_index];
	worker->decoder = worker->decoder ?: deflate_decoder_new(source->stream);
	uint64_t first = part * pass->part_bits;
	uint64_t end = MIN(first + pass->part_bits, (uint64_t)source->stream.size * 8);
	uint64_t guess = !part || pass->is_over || source->threads == 1
	                     ? end
	                     : deflate_find_block(worker->decoder, first, end);
	bool is_decoded = guess < end && decode_run(source, worker, guess, end);
	if (!part)
		is_decoded = decode_run(source, worker, guess = ZLIB_HEADER_BITS, end);
	wait_for_turn(pass, part);
	if (is_decoded && guess == pass->bit && !pass->is_over)
		take_run(pass, worker);
	while (!pass->is_over && pass->bit < end) {
		if (decode_run(source, worker, pass->bit, end))
			take_run(pass, worker);
		else
			pass->is_over = true;
	}
	pass_turn(pass);
	release_stream(source, first, end);
}

static bool read_all(struct sparse_content *content)
{
	const struct sparse_source *source = &content->source;
	double bits = 8.0 * (double)source->stream.size;
	double parts = 1 + (double)source->size / (double)(SPANS_PER_PART * source->span_size);
	struct pass pass = {content,
	                    .part_bits = 1 + (uint64_t)(bits / parts),
	                    .lock = PTHREAD_MUTEX_INITIALIZER,
	                    .turn_passed = PTHREAD_COND_INITIALIZER,
	                    .bit = ZLIB_HEADER_BITS,
	                    .checksum = 1,
	                    .recent = NEW_ARRAY(uint8_t, HISTORY + source->span_size)};
	vec_push(&content->spans, (struct span){0, .bit = pass.bit});
	parallel_each(MIN(source->threads, MOST_THREADS),
	              ((uint64_t)source->stream.size * 8 - 1) / pass.part_bits + 1, read_part, &pass);
	vec_push(&content->spans, (struct span){source->size, .bit = pass.bit});
	for (size_t i = 0; i < MOST_THREADS; i++) {
		deflate_decoder_free(pass.workers[i].decoder);
		vec_free(&pass.workers[i].blocks);
	}
	free(pass.recent);
	return pass.is_whole;
}

/* It says DEFLATE, a window of up to 32 KiB and no dictionary. */
static bool has_zlib_header(struct bytes stream)
{
	unsigned header = stream.size < 2 ? 0 : load_u16(stream.data, !HOST_IS_BIG_ENDIAN);
	return (header & 0x8f20) == 0x0800 && header % 31 == 0;
}

struct sparse_content *sparse_content_open(const struct sparse_source *source)
{
	if (!has_zlib_header(source->stream) || source->size / LARGEST_RATIO > source->stream.size ||
	    source->size > SIZE_MAX / 2)
		return NULL;
	struct sparse_content *content = NEW(struct sparse_content);
	size_t pages = source->size / PAGE + 1;
	content->source = *source;
	content->is_kept = NEW_ARRAY(bool, pages);
	content->data = aligned_alloc(PAGE, pages * PAGE);
	if (!content->data)
		out_of_memory();
	madvise(content->data, pages * PAGE, MADV_NOHUGEPAGE);
	if (read_all(content))
		return content;
	sparse_content_free(content);
	return NULL;
}

void sparse_content_free(struct sparse_content *content)
{
	if (!content)
		return;
	vec_free(&content->spans);
	free(content->is_kept);
	free(content->data);
	free(content);
}

struct bytes sparse_content_bytes(const struct sparse_content *content)
{
	return (struct bytes){content->data, content->source.size};
}

struct span_request {
	struct sparse_content *content;
	const struct span *span;
	struct deflate_decoder *decoder;
};

static void load_span(void *argument)
{
	struct span_request *request = argument;
	struct sparse_content *content = request->content;
	const struct span *span = request->span;
	request->decoder = request->decoder ?: deflate_decoder_new(content->source.stream);
	uint64_t start = span->offset, size = span[1].offset - start;
	struct deflate_run run = deflate_start(span->bit);
	/* A block fails now only if the file was changed meanwhile, which is said when it is closed. */
	while (run.size < size && deflate_add_block(request->decoder, &run, size))
		continue;
	uint8_t window[DEFLATE_WINDOW] = {0};
	size_t known = MIN(start, DEFLATE_WINDOW);
	memcpy(window + DEFLATE_WINDOW - known, content->data + start - known, known);
	deflate_set_window(request->decoder, window);
	for (uint64_t at = start, end = start + MIN(size, run.size), next; at < end; at = next) {
		next = MIN(align_up(at + 1, PAGE), end);
		if (!content->is_kept[at / PAGE])
			deflate_copy(request->decoder, at - start, next - at, content->data + at);
	}
	release_stream(&content->source, span->bit, span[1].bit);
}

void sparse_content_load(struct sparse_content *content, uint64_t offset, uint64_t size)
{
	if (size <= PAGE && (!size || (content->is_kept[offset / PAGE] &&
	                               content->is_kept[(offset + size - 1) / PAGE])))
		return;
	struct span *spans = content->spans.items;
	struct span_request request = {.content = content};
	size_t first = count_at_most(spans, content->spans.count, sizeof *spans, offset) - 1;
	for (struct span *span = spans + first; span->offset < offset + size; span++) {
		request.span = span;
		once_run(&span->loaded, load_span, &request);
	}
	deflate_decoder_free(request.decoder);
}
