#include "image/elf/decompress.h"

#include "base/alloc.h"

#include <libdeflate.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
	/* zlib cannot do better, and real binaries come nowhere near. */
	LARGEST_RATIO = 1032,
	SMALL_CONTENT = 1 << 20,
	LARGEST_FILE_MIB = 2048, /* of what is compressed as a whole: modules and MiniDebugInfo */
};

enum outcome {
	DECOMPRESSED,
	NO_ROOM,
	CORRUPT
};

enum compression compression_of(struct bytes bytes)
{
	if (bytes.size < 6)
		return COMPRESSION_NONE;
	if (memcmp(bytes.data, "\x1f\x8b", 2) == 0)
		return COMPRESSION_GZIP;
	if (memcmp(bytes.data, "\3757zXZ", 6) == 0)
		return COMPRESSION_XZ;
	return memcmp(bytes.data, "\x28\xb5\x2f\xfd", 4) == 0 ? COMPRESSION_ZSTD : COMPRESSION_NONE;
}

static enum outcome decompress_deflate(bool is_gzip, struct bytes packed, uint8_t *to, size_t *size)
{
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
	if (!state)
		out_of_memory();
	enum libdeflate_result result =
	    (is_gzip ? libdeflate_gzip_decompress
	             : libdeflate_zlib_decompress)(state, packed.data, packed.size, to, *size, size);
	libdeflate_free_decompressor(state);
	if (result == LIBDEFLATE_SUCCESS)
		return DECOMPRESSED;
	return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NO_ROOM : CORRUPT;
}

static enum outcome decompress_xz(struct bytes packed, uint8_t *to, size_t *size)
{
	uint64_t memory_limit = 1 << 28;
	size_t read = 0, room = *size;
	*size = 0;
	lzma_ret result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.data, &read,
	                                            packed.size, to, size, room);
	if (result == LZMA_MEM_ERROR)
		out_of_memory();
	if (result == LZMA_OK)
		return DECOMPRESSED;
	return result == LZMA_BUF_ERROR ? NO_ROOM : CORRUPT;
}

static enum outcome decompress_zstd(struct bytes packed, uint8_t *to, size_t *size)
{
	*size = ZSTD_decompress(to, *size, packed.data, packed.size);
	if (!ZSTD_isError(*size))
		return DECOMPRESSED;
	if (ZSTD_getErrorCode(*size) == ZSTD_error_memory_allocation)
		out_of_memory();
	return ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? NO_ROOM : CORRUPT;
}

static enum outcome decompress_within(enum compression compression, struct bytes packed,
                                      size_t room, struct bytes *content)
{
	uint8_t *data = xmalloc_filled_soon(room + 1, 1);
	enum outcome outcome;
	if (compression == COMPRESSION_XZ)
		outcome = decompress_xz(packed, data, &room);
	else if (compression == COMPRESSION_ZSTD)
		outcome = decompress_zstd(packed, data, &room);
	else
		outcome = decompress_deflate(compression == COMPRESSION_GZIP, packed, data, &room);
	if (outcome == DECOMPRESSED)
		*content = (struct bytes){data, room};
	else
		free(data);
	return outcome;
}

static uint64_t size_limit(struct bytes packed)
{
	return MIN((uint64_t)packed.size * LARGEST_RATIO + SMALL_CONTENT, SIZE_MAX / 2);
}

struct error *decompress_exactly(enum compression compression, struct bytes packed, uint64_t size,
                                 struct bytes *content)
{
	if (size > size_limit(packed))
		return error_new(
		    "%zu compressed bytes claim to hold %llu, more than the limit of %d times their size",
		    packed.size, (unsigned long long)size, LARGEST_RATIO);
	struct bytes decompressed = {0};
	if (decompress_within(compression, packed, size, &decompressed) == DECOMPRESSED &&
	    decompressed.size == size) {
		*content = decompressed;
		return NULL;
	}
	free((void *)decompressed.data);
	return error_new("the compressed data is corrupt");
}

struct error *decompress_all(enum compression compression, struct bytes packed,
                             struct bytes *content)
{
	uint64_t limit = MIN(size_limit(packed), (uint64_t)LARGEST_FILE_MIB << 20);
	for (uint64_t room = (uint64_t)packed.size * 12 + 4096; packed.size < limit; room *= 4) {
		enum outcome outcome = decompress_within(compression, packed, MIN(room, limit), content);
		if (outcome == DECOMPRESSED)
			return NULL;
		if (outcome == CORRUPT)
			return error_new("the compressed data is corrupt");
		if (room >= limit)
			break;
	}
	return error_new("it decompresses to more than the limit of %d times its size, or of %d MiB",
	                 LARGEST_RATIO, LARGEST_FILE_MIB);
}
