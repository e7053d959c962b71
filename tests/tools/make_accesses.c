/*
 * usage: make_accesses OUTPUT BINARY SAMPLES [LINES]
 *
 * Writes a recording like `perf c2c record`'s: sixteen threads load and store, from seeded random
 * places in the functions of an x86-64 ELF file, all over a heap in which a few lines are
 * contended. With LINES, they touch only so many contended lines.
 */
#include "base/text.h"
#include "image/image.h"
#include "mapped_build_id.h"
#include "perfdata/writer.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#define LOAD_ADDRESS UINT64_C(0x555500000000)
#define HEAP_ADDRESS UINT64_C(0x7f0000000000)

/* A data source from its operation, level mask, level number and snoop; the TLB hits. */
#define SOURCE(operation, mask, number, snoop) \
	((operation) | (mask) << 5 | (snoop) << 19 | UINT64_C(0x1a) << 26 | (uint64_t)(number) << 33)

enum {
	PID = 1000,
	THREADS = 16,
	HEAP_SIZE = 64 << 20,
	HOT_LINES = 200,
	PLACES = 2000,
	ROUND = 4096,
};

static void check(struct error *error)
{
	if (error) {
		fprintf(stderr, "make_accesses: %s\n", error->message);
		exit(1);
	}
}

static uint64_t draw(uint64_t *state, uint64_t limit)
{
	return hash_word(++*state) % limit;
}

static void choose_places(const char *binary, uint64_t places[PLACES])
{
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct image_set *images = image_set_new(&(struct image_options){0}, &runtime);
	uint32_t id;
	check(image_set_open(images, binary, &id));
	const struct symbol *symbols;
	uint64_t count = image_symbols(image_set_get(images, id), &symbols), state = 0;
	for (size_t found = 0; found < PLACES;) {
		if (!count || state > (uint64_t)PLACES * PLACES)
			check(error_new("%s has no functions", binary));
		const struct symbol *symbol = &symbols[draw(&state, count)];
		found += symbol->type == STT_FUNC && symbol->end > symbol->start &&
		         image_address_to_offset(image_set_get(images, id),
		                                 symbol->start + draw(&state, symbol->end - symbol->start),
		                                 &places[found]);
	}
	image_set_free(images);
	runtime_free(&runtime);
}

static void put_mapping(struct writer *writer, const char *path, uint64_t start, uint32_t prot)
{
	struct decoded_record record = {.mmap = {.pid = PID,
	                                         .tid = PID,
	                                         .start = start,
	                                         .size = HEAP_SIZE,
	                                         .prot = prot,
	                                         .flags = MAP_PRIVATE,
	                                         .build_id = build_id_of_file(path),
	                                         .path = path},
	                                .trailer = {.pid = PID, .tid = PID, .id = 1}};
	encode_record(&writer->records, &writer->events->attr, RECORD_MMAP2,
	              MODE_USER | (prot & PROT_EXEC ? 0 : MISC_MMAP_DATA) |
	                  (record.mmap.build_id.size ? MISC_MMAP_BUILD_ID : 0),
	              &record);
}

static struct sample draw_sample(uint64_t *state, const uint64_t places[PLACES], uint64_t lines)
{
	static const struct {
		uint64_t source, latency;
	} loads[] = {{SOURCE(2, 0x0a, 1, 2), 30},
	             {SOURCE(2, 0x12, 12, 2), 90},
	             {SOURCE(2, 0x22, 2, 2), 40},
	             {SOURCE(2, 0x42, 3, 2), 70},
	             {SOURCE(2, 0x82, 13, 8), 250},
	             {SOURCE(2, 0x42, 3, 16), 160},
	             {SOURCE(2, 0x402, 11, 16) | BIT(37), 400}};
	bool is_hot = !draw(state, 3) || lines, is_store = !draw(state, 3);
	uint64_t thread = draw(state, THREADS), line = draw(state, 1 + draw(state, lines ?: HOT_LINES));
	uint64_t kind = draw(state, ARRAY_COUNT(loads) - (is_hot ? 0 : 2));
	uint64_t offset = is_hot ? line * 4096 + (line % 2 ? thread % 8 : draw(state, 2)) * 8
	                         : draw(state, HEAP_SIZE / 8) * 8;
	return (struct sample){
	    .event = is_store,
	    .id = 1 + is_store,
	    .mode = MODE_USER,
	    .pid = PID,
	    .tid = PID + thread,
	    .cpu = thread,
	    .period = 1000,
	    .ip = LOAD_ADDRESS +
	          places[is_hot ? line * 4 + is_store * 2 + draw(state, 2) : draw(state, PLACES)],
	    .addr = HEAP_ADDRESS + offset,
	    .physical_address = BIT(32) + offset,
	    .data_source =
	        is_store ? SOURCE(4, draw(state, 4) ? 0x0a : 0x0c, 15, 1) : loads[kind].source,
	    .weight = is_store ? 0 : loads[kind].latency + draw(state, 64)};
}

static void put_features(struct writer *writer)
{
	encode_feature_string(writer_feature(writer, FEATURE_ARCH), "x86_64");
	for (int count = 0; count < 2; count++)
		encode_u32(writer_feature(writer, FEATURE_NRCPUS), THREADS);
	struct encoder *nodes = writer_feature(writer, FEATURE_NUMA_TOPOLOGY);
	encode_u32(nodes, 2);
	for (uint32_t node = 0; node < 2; node++) {
		encode_u32(nodes, node);
		encode_u64(nodes, 1 << 24);
		encode_u64(nodes, 1 << 23);
		encode_feature_string(nodes, node ? "8-15" : "0-7");
	}
}

int main(int argc, char **argv)
{
	uint64_t count = 0, lines = 0, places[PLACES], state = BIT(40), ids[] = {1, 2};
	if (argc < 4 || argc > 5 || !text_to_u64(argv[3], 10, &count) ||
	    (argc == 5 && (!text_to_u64(argv[4], 10, &lines) || lines > HOT_LINES)))
		check(error_new("usage: make_accesses OUTPUT BINARY SAMPLES [LINES]"));
	choose_places(argv[2], places);
	struct event events[2];
	for (uint32_t i = 0; i < 2; i++)
		events[i] = (struct event){
		    .name = i ? "cpu/mem-stores/P" : "cpu/mem-loads,ldlat=30/P",
		    .leader = i,
		    .group_size = 1,
		    .ids = {&ids[i], 1, 1},
		    .attr = {.type = EVENT_RAW,
		             .size = 128,
		             .config = i ? 0x82d0 : 0x1cd,
		             .sample_period = 1000,
		             .flags = ATTR_SAMPLE_ID_ALL,
		             .sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME |
		                            SAMPLE_ADDR | SAMPLE_CPU | SAMPLE_PERIOD | SAMPLE_WEIGHT |
		                            SAMPLE_DATA_SRC | SAMPLE_PHYS_ADDR}};
	int fd = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
	check(fd < 0 ? error_new("%s cannot be written", argv[1]) : NULL);
	AUTO(writer_free) struct writer writer;
	writer_init(&writer, fd, argv[1], &(struct writer_options){0});
	put_features(&writer);
	check(writer_begin(&writer, events, 2));
	put_mapping(&writer, argv[2], LOAD_ADDRESS, PROT_READ | PROT_EXEC);
	put_mapping(&writer, "//anon", HEAP_ADDRESS, PROT_READ | PROT_WRITE);
	for (uint64_t i = 1; i <= count; i++) {
		struct sample sample = draw_sample(&state, places, lines);
		sample.time = i * 1000;
		encode_sample(&writer.records, &events[sample.event].attr, &sample);
		if (i % ROUND)
			continue;
		encode_record_end(&writer.records,
		                  encode_record_begin(&writer.records, RECORD_FINISHED_ROUND, 0));
		check(writer_flush(&writer));
	}
	check(writer_finish(&writer));
	return 0;
}
