/* Whole-buffer decompression. Results are from malloc; errors say only the cause. */
#pragma once

#include "base/error.h"

enum compression {
	COMPRESSION_NONE,
	COMPRESSION_ZLIB,
	COMPRESSION_GZIP,
	COMPRESSION_XZ,
	COMPRESSION_ZSTD,
};

/* Tells the compression of a whole file by its first bytes. */
enum compression compression_of(struct bytes bytes);

/* Decompresses content that must come to exactly `size` bytes. */
struct error *decompress_exactly(enum compression compression, struct bytes packed, uint64_t size,
                                 struct bytes *content) MUST_CHECK;

/* Decompresses content of unknown size. */
struct error *decompress_all(enum compression compression, struct bytes packed,
                             struct bytes *content) MUST_CHECK;
