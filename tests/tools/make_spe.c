/*
 * usage: make_spe OUTPUT BINARY [NAME=NUMBER...]
 *
 * Writes an Arm SPE recording of seeded random operations in the functions of an ELF file, which it
 * names by the path given. It shares nothing with the decoder. Names and their defaults:
 *
 *   bytes=100000 buffer=4194304   the size of the whole trace, and of each buffer
 *   seed=1 cpus=2 version=2 midr=0x410fd4f0
 *   context=1 timestamps=1        whether records hold these
 *   wide=1                        as with -a; 0 follows the threads
 *   per_thread=0                  one buffer for each thread, and no times at all
 *   rare=0                        1: the packets of newer and other cores; 2: and calls and returns
 *   pipe=0 swap=0
 *   list=0                        print each record's thread, PC and bytes
 */
#include "base/text.h"
#include "image/image.h"
#include "mapped_build_id.h"
#include "perfdata/writer.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#define LOAD_ADDRESS UINT64_C(0xaaaa00000000)
#define HEAP_ADDRESS UINT64_C(0xffff00000000)
#define KERNEL_ADDRESS UINT64_C(0xffff800080000000)

enum {
	PMU_TYPE = 9,
	EVENT_ID = 100,
	PID = 1000,
	REGION_SIZE = 1 << 28,
	SLICE_RECORDS = 200,
	PLACE_LIMIT = 20000,
	NANOSECONDS_PER_TICK = 40,
};

struct settings {
	uint64_t bytes, buffer, seed, cpus, version, midr, context, timestamps, wide, per_thread, rare,
	    pipe, swap, list;
};

struct queue {
	uint64_t ticks, written, slices;
};

struct maker {
	struct settings is;
	struct writer writer;
	struct event event;
	u64_vec places;
	struct strbuf trace;
};

static void check(struct error *error)
{
	if (!error)
		return;
	fprintf(stderr, "make_spe: %s\n", error->message);
	exit(1);
}

static uint64_t below(struct maker *maker, uint64_t limit)
{
	maker->is.seed = maker->is.seed * UINT64_C(6364136223846793005) + 1442695040888963407;
	return (maker->is.seed >> 24) % limit;
}

static bool one_in(struct maker *maker, uint64_t count)
{
	return !below(maker, count);
}

static bool rarely(struct maker *maker)
{
	return maker->is.rare && one_in(maker, 4);
}

static void put(struct maker *maker, uint8_t header, unsigned size, uint64_t payload)
{
	if (header >= 0x98 && rarely(maker))
		strbuf_putc(&maker->trace, 0x20); /* the long form of the same header */
	strbuf_putc(&maker->trace, (char)header);
	for (unsigned i = 0; i < size; i++)
		strbuf_putc(&maker->trace, (char)(payload >> 8 * i));
}

static void put_code_address(struct maker *maker, unsigned index, uint64_t address)
{
	put(maker, 0xb0 + index, 8, bit_field(address, 0, 56) | BIT(63) | (address >> 63) << 62);
}

/* A few places are hot, and most are not. */
static size_t pick_place(struct maker *maker)
{
	return below(maker, 1 + below(maker, 1 + below(maker, maker->places.count)));
}

static uint64_t put_access(struct maker *maker, bool is_store, size_t place)
{
	static const struct {
		uint16_t source, events;
	} outcomes[] = {{8, 0x8},    {8, 0x8},    {9, 0x8},    {10, 0x108},
	                {11, 0x108}, {12, 0x308}, {13, 0x708}, {14, 0x308}};
	bool is_shared = place % 8 < 2, misses = one_in(maker, is_shared ? 2 : 10);
	unsigned outcome = below(maker, ARRAY_COUNT(outcomes));
	uint64_t offset = 8 * (is_shared ? place % 512 : below(maker, 1 << 16));
	uint64_t source = misses ? outcomes[outcome].source : 0;
	put(maker, 0x49, 1, (rarely(maker) ? below(maker, 128) << 1 : 0) | is_store);
	put(maker, 0xb2, 8,
	    (rarely(maker) ? bit_field(KERNEL_ADDRESS, 0, 56) : HEAP_ADDRESS) + offset +
	        (rarely(maker) ? below(maker, 256) << 56 : 0));
	put(maker, 0x9a, 2, 1);
	put(maker, 0xb3, 8, BIT(63) | (BIT(32) + offset));
	if (!is_store)
		put(maker, 0x53, 2, rarely(maker) ? below(maker, 20) : source);
	return 0x14 | (misses ? outcomes[outcome].events : 0) | (one_in(maker, 50) ? 0x20 : 0) |
	       (rarely(maker) ? below(maker, 1 << 10) << 16 : 0);
}

static uint64_t put_branch(struct maker *maker, uint64_t target)
{
	uint64_t operation = below(maker, 3), link = maker->is.rare > 1 ? below(maker, 4) : 0;
	put(maker, 0x4a, 1, operation | link << 3 | (rarely(maker) ? 4 : 0));
	put_code_address(maker, 1, target);
	return (operation == 1 && one_in(maker, 3) ? 0x40 : 0) | (one_in(maker, 10) ? 0x80 : 0);
}

/* Returns the events that suit it. */
static uint64_t put_operation(struct maker *maker, size_t place)
{
	if (place % 4 == 0)
		return put_access(maker, false, place);
	if (place % 8 == 1)
		return put_access(maker, true, place);
	if (place % 4 == 2)
		return put_branch(maker, maker->places.items[place / 2]);
	uint64_t vector = below(maker, 128) << 1 | 8;
	put(maker, 0x48, 1, rarely(maker) ? vector : rarely(maker) ? below(maker, 8) : 0);
	return rarely(maker) ? below(maker, 4) << 17 : 0;
}

static void put_rare_packets(struct maker *maker)
{
	if (rarely(maker))
		put_code_address(maker, 4, maker->places.items[pick_place(maker)]);
	if (rarely(maker))
		put(maker, 0xb6, 8, below(maker, UINT32_MAX));
	if (rarely(maker))
		put(maker, 0x9e, 2, below(maker, 4096));
	if (rarely(maker))
		strbuf_add(&maker->trace, "\x21\x98\x07\x00", 4); /* counter number 8 */
}

static void put_record(struct maker *maker, int32_t tid, uint64_t ticks)
{
	struct strbuf *trace = &maker->trace;
	size_t start = trace->size, place = pick_place(maker);
	uint64_t pc = place % 19 == 18 ? KERNEL_ADDRESS + 4 * (place % 64) : maker->places.items[place];
	if (!maker->is.rare)
		put_code_address(maker, 0, pc);
	uint64_t events = 2 | put_operation(maker, place);
	if (maker->is.rare)
		put_code_address(maker, 0, pc);
	if (maker->is.context)
		put(maker, 0x65, 4, tid);
	events |= rarely(maker) ? BIT(11 + below(maker, 5)) | BIT(48 + below(maker, 16)) : 0;
	unsigned size_code = events >> 32 ? 3 : events >> 16 ? 2 : events >> 8 || !maker->is.rare;
	put(maker, 0x42 | size_code << 4, 1 << size_code, events);
	put(maker, 0x99, 2, 1 + below(maker, 4));
	put(maker, 0x98, 2, 5 + below(maker, events & 8 ? 300 : 10));
	put_rare_packets(maker);
	unsigned end_size = maker->is.timestamps ? 9 : 1;
	if (!maker->is.rare)
		strbuf_repeat(trace, 0, (ptrdiff_t)(start + 64 - end_size - trace->size));
	put(maker, maker->is.timestamps ? 0x71 : 0x01, end_size - 1, ticks);
	if (!maker->is.list)
		return;
	printf("%d %" PRIx64 " ", tid, pc);
	for (size_t i = start; i < trace->size; i++)
		printf("%02x", (uint8_t)trace->data[i]);
	putchar('\n');
}

static void add_words(struct maker *maker, uint32_t type, uint16_t misc,
                      const struct record_trailer *trailer, size_t count, const uint64_t *words)
{
	struct encoder *records = &maker->writer.records;
	size_t begin = encode_record_begin(records, type, misc);
	for (size_t i = 0; i < count; i++)
		encode_u64(records, words[i]);
	if (trailer)
		encode_trailer(records, begin, &maker->event.attr, trailer);
	encode_record_end(records, begin);
}

/* Two 32-bit fields as one word. */
static uint64_t pair(const struct maker *maker, uint32_t first, uint32_t second)
{
	return !!maker->is.swap != HOST_IS_BIG_ENDIAN ? (uint64_t)first << 32 | second
	                                              : (uint64_t)second << 32 | first;
}

static int32_t thread_of(const struct maker *maker, uint64_t cpu, uint64_t slice)
{
	return (int32_t)(PID + cpu + (maker->is.per_thread ? 0 : slice % 2 * maker->is.cpus));
}

/* One turn of a thread on a CPU. */
static void add_slice(struct maker *maker, uint64_t cpu, struct queue *queue, size_t room)
{
	int32_t tid = thread_of(maker, cpu, queue->slices++);
	struct record_trailer who = {.pid = PID, .tid = tid, .cpu = (int32_t)cpu, .id = EVENT_ID};
	size_t start = maker->trace.size;
	who.time = (queue->ticks += maker->is.cpus) * NANOSECONDS_PER_TICK;
	if (queue->slices == 1)
		add_words(maker, RECORD_ITRACE_START, 0, &who, 1, (uint64_t[]){pair(maker, PID, tid)});
	if (queue->slices == 1 && maker->is.wide)
		add_words(maker, RECORD_SWITCH_CPU_WIDE, MISC_SWITCH_OUT,
		          &(struct record_trailer){.cpu = who.cpu, .time = who.time, .id = EVENT_ID}, 1,
		          (uint64_t[]){pair(maker, PID, tid)});
	if (!maker->is.wide)
		add_words(maker, RECORD_SWITCH, 0, &who, 0, NULL);
	/* No two records of any CPUs have the same time. */
	for (int left = SLICE_RECORDS; left && maker->trace.size < room; left--)
		put_record(maker, tid, queue->ticks += maker->is.cpus * (1 + below(maker, 50)));
	strbuf_repeat(&maker->trace, 0, (ptrdiff_t)(-maker->trace.size % 8));
	who.time = (queue->ticks += maker->is.cpus) * NANOSECONDS_PER_TICK;
	if (maker->is.wide)
		add_words(maker, RECORD_SWITCH_CPU_WIDE, MISC_SWITCH_OUT, &who, 1,
		          (uint64_t[]){pair(maker, PID, thread_of(maker, cpu, queue->slices))});
	else
		add_words(maker, RECORD_SWITCH, MISC_SWITCH_OUT, &who, 0, NULL);
	add_words(maker, RECORD_AUX, 0, &who, 3,
	          (uint64_t[]){queue->written + start, maker->trace.size - start, 0});
}

static void add_buffer(struct maker *maker, uint64_t cpu, struct queue *queue, size_t room)
{
	const struct settings *is = &maker->is;
	maker->trace.size = 0;
	while (maker->trace.size < room)
		add_slice(maker, cpu, queue, room);
	check(writer_flush(&maker->writer));
	if (!is->pipe) {
		struct encoder *index = writer_feature(&maker->writer, FEATURE_AUXTRACE);
		encode_u64(index, maker->writer.data_offset + maker->writer.data_size);
		encode_u64(index, 48);
	}
	int32_t tid = is->per_thread ? thread_of(maker, cpu, 0) : is->wide ? -1 : PID;
	add_words(maker, RECORD_AUXTRACE, 0, NULL, 5,
	          (uint64_t[]){maker->trace.size, queue->written, queue->ticks, pair(maker, cpu, tid),
	                       pair(maker, is->per_thread ? UINT32_MAX : cpu, 0)});
	strbuf_add(&maker->writer.records.bytes, maker->trace.data, maker->trace.size);
	queue->written += maker->trace.size;
}

static void add_trace(struct maker *maker)
{
	const struct settings *is = &maker->is;
	AUTO_FREE struct queue *queues = NEW_ARRAY(struct queue, is->cpus);
	uint64_t rounds = (is->bytes + is->cpus * is->buffer - 1) / (is->cpus * is->buffer);
	if (!is->pipe)
		encode_u64(writer_feature(&maker->writer, FEATURE_AUXTRACE), rounds * is->cpus);
	uint64_t latest = is->cpus * 1000000;
	for (uint64_t round = 0; round < rounds; round++) {
		uint64_t start = (latest / is->cpus + 1) * is->cpus;
		for (uint64_t cpu = 0; cpu < is->cpus; cpu++) {
			queues[cpu].ticks = start + cpu;
			add_buffer(maker, cpu, &queues[cpu], is->bytes / rounds / is->cpus);
			latest = MAX(latest, queues[cpu].ticks);
		}
		add_words(maker, RECORD_FINISHED_ROUND, 0, NULL, 0, NULL);
	}
}

static void add_metadata(struct maker *maker)
{
	const struct settings *is = &maker->is;
	add_words(maker, RECORD_TIME_CONV, 0, NULL, 3, (uint64_t[]){10, NANOSECONDS_PER_TICK << 10, 0});
	const uint64_t old[] = {PMU_TYPE, !is->per_thread}, header[] = {2, 4, PMU_TYPE, is->cpus};
	AUTO_VEC u64_vec words = {0};
	vec_push(&words, pair(maker, 4, 0));
	for (size_t i = 0; i < (is->version == 1 ? ARRAY_COUNT(old) : ARRAY_COUNT(header)); i++)
		vec_push(&words, is->version == 1 ? old[i] : header[i]);
	for (uint64_t cpu = 0; is->version != 1 && cpu < is->cpus; cpu++) {
		uint64_t part[] = {0x1010101010101010, cpu, 4, is->midr, PMU_TYPE, 256, 0xff80f8aa};
		for (size_t i = 0; i < ARRAY_COUNT(part); i++)
			vec_push(&words, part[i]);
	}
	add_words(maker, RECORD_AUXTRACE_INFO, 0, NULL, words.count, words.items);
}

static void add_mapping(struct maker *maker, int32_t pid, uint64_t start, const char *path)
{
	bool is_heap = start == HEAP_ADDRESS;
	struct decoded_record record = {.trailer.id = EVENT_ID,
	                                .mmap = {.pid = pid,
	                                         .tid = pid,
	                                         .start = start,
	                                         .size = REGION_SIZE,
	                                         .page_offset = start == LOAD_ADDRESS ? 0 : start,
	                                         .prot = PROT_READ | (is_heap ? PROT_WRITE : PROT_EXEC),
	                                         .flags = MAP_PRIVATE,
	                                         .build_id = build_id_of_file(path),
	                                         .path = path}};
	encode_record(&maker->writer.records, &maker->event.attr, RECORD_MMAP2,
	              (pid < 0 ? MODE_KERNEL : MODE_USER) | (is_heap ? MISC_MMAP_DATA : 0) |
	                  (record.mmap.build_id.size ? MISC_MMAP_BUILD_ID : 0),
	              &record);
}

static void add_tasks(struct maker *maker, const char *binary)
{
	add_mapping(maker, -1, KERNEL_ADDRESS, "[kernel.kallsyms]_text");
	for (int32_t tid = PID; tid < PID + 2 * (int32_t)maker->is.cpus; tid++) {
		AUTO_FREE char *name = xasprintf("worker%d", tid - PID);
		encode_record(&maker->writer.records, &maker->event.attr, RECORD_COMM, 0,
		              &(struct decoded_record){.trailer.id = EVENT_ID, .comm = {PID, tid, name}});
	}
	add_mapping(maker, PID, LOAD_ADDRESS, binary);
	add_mapping(maker, PID, HEAP_ADDRESS, "//anon");
}

static void find_places(struct maker *maker, const char *binary)
{
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct image_set *images = image_set_new(&(struct image_options){0}, &runtime);
	uint32_t id;
	check(image_set_open(images, binary, &id));
	struct image *image = image_set_get(images, id);
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t tries = count ? MIN(count * 20, PLACE_LIMIT) : 0; tries; tries--) {
		const struct symbol *symbol = &symbols[below(maker, count)];
		uint64_t size = symbol->end - symbol->start, offset;
		if (symbol->type == STT_FUNC && symbol->origin == SYMBOL_NAMED && size >= 8 &&
		    symbol->name[0] != '_' &&
		    image_address_to_offset(image, symbol->start + 4 * below(maker, size / 4), &offset))
			vec_push(&maker->places, LOAD_ADDRESS + offset);
	}
	if (!maker->places.count)
		check(error_new("%s has no functions", binary));
	image_set_free(images);
	runtime_free(&runtime);
}

static void set_option(struct settings *settings, const char *word)
{
#define SETTING(name) {#name "=", &settings->name}
	const struct {
		const char *prefix;
		uint64_t *value;
	} options[] = {SETTING(bytes),   SETTING(buffer),     SETTING(seed),    SETTING(cpus),
	               SETTING(version), SETTING(midr),       SETTING(context), SETTING(timestamps),
	               SETTING(wide),    SETTING(per_thread), SETTING(rare),    SETTING(pipe),
	               SETTING(swap),    SETTING(list)};
	for (size_t i = 0; i < ARRAY_COUNT(options); i++)
		if (text_starts_with(word, options[i].prefix) &&
		    text_to_u64(word + strlen(options[i].prefix), 0, options[i].value))
			return;
	check(error_new("unknown setting %s", word));
}

static void begin(struct maker *maker)
{
	const struct settings *is = &maker->is;
	maker->event =
	    (struct event){.name = "arm_spe_0//",
	                   .group_size = 1,
	                   .attr = {.type = PMU_TYPE,
	                            .size = 128,
	                            .config = is->timestamps,
	                            .sample_period = 4096,
	                            .sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID |
	                                           SAMPLE_ADDR | SAMPLE_DATA_SRC | SAMPLE_PHYS_ADDR |
	                                           (is->per_thread ? 0 : SAMPLE_TIME | SAMPLE_CPU),
	                            .flags = BIT(ATTR_SAMPLE_ID_ALL)}};
	vec_push(&maker->event.ids, EVENT_ID);
	AUTO_FREE char *cpu_id = xasprintf("0x%016" PRIx64, is->midr);
	AUTO_FREE char *cpu_list = xasprintf("0-%" PRIu64, is->cpus - 1);
	encode_feature_string(writer_feature(&maker->writer, FEATURE_ARCH), "aarch64");
	encode_feature_string(writer_feature(&maker->writer, FEATURE_CPUID), cpu_id);
	struct encoder *cpus = writer_feature(&maker->writer, FEATURE_NRCPUS);
	encode_u32(cpus, is->cpus);
	encode_u32(cpus, is->cpus);
	struct encoder *nodes = writer_feature(&maker->writer, FEATURE_NUMA_TOPOLOGY);
	encode_u32(nodes, 1);
	encode_u32(nodes, 0);
	encode_u64(nodes, BIT(24));
	encode_u64(nodes, BIT(23));
	encode_feature_string(nodes, cpu_list);
	check(writer_begin(&maker->writer, &maker->event, 1));
}

int main(int argc, char **argv)
{
	struct maker maker = {.is = {.bytes = 100000,
	                             .buffer = 4 << 20,
	                             .seed = 1,
	                             .cpus = 2,
	                             .version = 2,
	                             .midr = 0x410fd4f0,
	                             .context = 1,
	                             .timestamps = 1,
	                             .wide = 1}};
	for (int i = 3; i < argc; i++)
		set_option(&maker.is, argv[i]);
	if (argc < 3 || !maker.is.cpus || !maker.is.buffer)
		check(error_new("usage: make_spe OUTPUT BINARY [NAME=NUMBER...]"));
	find_places(&maker, argv[2]);
	AUTO(pending_file_close) struct pending_file file = {0};
	check(pending_file_open(&file, argv[1], 0600));
	writer_init(&maker.writer, file.fd, argv[1],
	            &(struct writer_options){.pipe = maker.is.pipe, .swap = maker.is.swap});
	begin(&maker);
	add_metadata(&maker);
	add_tasks(&maker, argv[2]);
	add_trace(&maker);
	check(writer_finish(&maker.writer));
	check(pending_file_commit(&file));
	writer_free(&maker.writer);
	vec_free(&maker.event.ids);
	vec_free(&maker.places);
	strbuf_free(&maker.trace);
	return 0;
}
