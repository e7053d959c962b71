/*
 * Decodes DEFLATE (RFC 1951) from the start of any block, which no library does without knowing the
 * 32 KiB of content before it. The result is symbols: each is a byte, or a place in that window.
 */
#pragma once

#include "base/basics.h"

enum {
	DEFLATE_WINDOW = 32768
};

struct deflate_decoder;

/* A run is the blocks that were decoded since deflate_start. */
struct deflate_run {
	uint64_t first_bit, end_bit; /* in the stream */
	size_t size;                 /* of the content */
	bool is_last;                /* the stream ends with it */
};

/* The stream must outlive the decoder, which one thread uses at a time. */
struct deflate_decoder *deflate_decoder_new(struct bytes stream);
void deflate_decoder_free(struct deflate_decoder *decoder);

/*
 * Returns the first bit from `first` to before `end` where a block with codes of its own seems to
 * start that is not the last one; or `end`. Chance may produce such a start.
 */
uint64_t deflate_find_block(struct deflate_decoder *decoder, uint64_t first, uint64_t end);

/* Tells whether the block at that bit is of the kind that deflate_find_block finds. */
bool deflate_block_is_findable(struct bytes stream, uint64_t bit);

struct deflate_run deflate_start(uint64_t bit);

/* Adds the next block. Returns false if that is corrupt, or the run gets larger than `most`. */
bool deflate_add_block(struct deflate_decoder *decoder, struct deflate_run *run, size_t most);

/* Gives the decoder the DEFLATE_WINDOW bytes before its run, for deflate_copy. */
void deflate_set_window(struct deflate_decoder *decoder, const uint8_t *window);

/* Writes `size` bytes of the run's content, from `offset` on. */
void deflate_copy(const struct deflate_decoder *decoder, size_t offset, size_t size, uint8_t *to);
