/*
 * The content of a large zlib stream of records, of which memory holds only the heads of the
 * records and what is asked for. All cores decode the stream once, to check it and to note places
 * from which it can be decoded again.
 */
#pragma once

#include "base/basics.h"

enum {
	SPARSE_HEAD_SIZE = 1024
};

struct sparse_source {
	struct bytes stream;
	bool is_mapped; /* so its pages can be given back */
	uint64_t size;  /* of the content */
	/* Returns the size of the record that has this head, which is not 0. */
	uint64_t (*record_size)(struct bytes head, const void *context);
	const void *context;
	unsigned threads;
	size_t span_size; /* about so much of the content is loaded at once */
};

struct sparse_content;

/* Returns NULL if the stream is corrupt or has enormous blocks: decompress_exactly can tell. */
struct sparse_content *sparse_content_open(const struct sparse_source *source);
void sparse_content_free(struct sparse_content *content);

/* Only the heads of records, and what has been loaded, may be read. */
struct bytes sparse_content_bytes(const struct sparse_content *content);

/* The range must lie in the content. Any thread may call it. */
void sparse_content_load(struct sparse_content *content, uint64_t offset, uint64_t size);
