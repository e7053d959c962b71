#include "image/elf/sparse_content.h"
#include "base/cursor.h"
#include "base/vec.h"
#include "support/support.h"

#include <libdeflate.h>

struct sample {
	VEC(uint8_t) content;
	u64_vec records;
	struct sparse_source source;
};

static void sample_free(struct sample *sample)
{
	vec_free(&sample->content);
	vec_free(&sample->records);
	free((void *)sample->source.stream.data);
}

static uint64_t record_size(struct bytes head, const void *context)
{
	(void)context;
	return load_u32(head.data, false);
}

/* Noise, few letters, and matches of any length and distance give blocks of every type. */
static void fill_record(struct generator *generator, uint8_t *content, size_t at, size_t end)
{
	unsigned letters = 1 << random_below(generator, 9), matches = random_below(generator, 4);
	while (at < end) {
		size_t farthest = BIT(random_below(generator, 16));
		size_t distance = 1 + random_below(generator, MIN(at, farthest));
		size_t length = random_below(generator, 4) < matches
		                    ? random_below(generator, BIT(random_below(generator, 10)))
		                    : 0;
		for (; length && at + 1 < end; length--, at++)
			content[at] = content[at - distance];
		content[at++] = random_below(generator, letters);
	}
}

static struct sample make_sample(struct generator *generator, size_t least, int level)
{
	struct sample sample = {0};
	while (sample.content.count < least) {
		size_t start = sample.content.count;
		uint32_t size = 4 + random_below(generator, BIT(random_below(generator, 17)));
		vec_push(&sample.records, start);
		vec_resize(&sample.content, start + size);
		memcpy(sample.content.items + start, &size, sizeof size);
		fill_record(generator, sample.content.items, start + sizeof size, start + size);
	}
	struct libdeflate_compressor *packer = libdeflate_alloc_compressor(level);
	size_t size = sample.content.count, room = libdeflate_zlib_compress_bound(packer, size);
	uint8_t *stream = xmalloc(room);
	room = libdeflate_zlib_compress(packer, sample.content.items, size, stream, room);
	libdeflate_free_compressor(packer);
	sample.source =
	    (struct sparse_source){{stream, room}, .size = size, .record_size = record_size};
	sample.source.threads = 1 + random_below(generator, 4);
	sample.source.span_size = 1000 + random_below(generator, 30000);
	return sample;
}

static void heads_and_loaded_ranges_are_the_content(void **state)
{
	(void)state;
	struct generator generator = {1};
	for (unsigned round = 0; round < 40; round++) {
		AUTO(sample_free) struct sample sample =
		    make_sample(&generator, BIT(round % 20), (int)random_below(&generator, 7));
		struct sparse_content *content = sparse_content_open(&sample.source);
		assert_non_null(content);
		struct bytes bytes = sparse_content_bytes(content);
		const uint8_t *expected = sample.content.items;
		vec_each (start, &sample.records)
			assert_memory_equal(bytes.data + *start, expected + *start,
			                    MIN(bytes.size - *start, SPARSE_HEAD_SIZE));
		for (unsigned i = 0; i < 10; i++) {
			size_t start = random_below(&generator, bytes.size);
			size_t size = 1 + random_below(&generator, MIN(bytes.size - start, BIT(2 * i)));
			sparse_content_load(content, start, size);
			assert_memory_equal(bytes.data + start, expected + start, size);
		}
		sparse_content_load(content, 0, bytes.size);
		assert_memory_equal(bytes.data, expected, bytes.size);
		sparse_content_free(content);
	}
}

static uint64_t any_size(struct bytes head, const void *context)
{
	(void)context;
	return 1 + head.data[0] * 100;
}

static void damage_is_refused_or_harmless(void **state)
{
	(void)state;
	struct generator generator = {2};
	AUTO(sample_free) struct sample sample = make_sample(&generator, 150000, 6);
	uint8_t *stream = (uint8_t *)sample.source.stream.data;
	unsigned refused = 0;
	for (unsigned round = 0; round < 150; round++) {
		struct sparse_source source = sample.source;
		source.record_size = any_size;
		size_t at = random_below(&generator, source.stream.size);
		uint8_t flip = round % 3 ? 0 : 1 << random_below(&generator, 8);
		source.stream.size = round % 3 == 1 ? at : source.stream.size;
		source.size = round % 3 == 2 ? random_below(&generator, 2 * source.size) : source.size;
		stream[at] ^= flip;
		struct sparse_content *content = sparse_content_open(&source);
		refused += !content;
		if (content) {
			assert_int_equal(source.size, sample.content.count);
			sparse_content_load(content, 0, source.size);
			assert_memory_equal(sparse_content_bytes(content).data, sample.content.items,
			                    source.size);
		}
		sparse_content_free(content);
		stream[at] ^= flip;
	}
	assert_true(refused > 140);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(heads_and_loaded_ranges_are_the_content),
	                                   cmocka_unit_test(damage_is_refused_or_harmless)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
