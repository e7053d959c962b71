/*
 * usage: make_shape OUTPUT SHAPE SIZE BINARY [pipe] [zstd]
 *
 * Writes a recording that is large in one respect, which SIZE counts; see `shapes` below. Its
 * samples fall on the functions of BINARY. The records go through a buffer for each CPU, and the
 * buffers are emptied in rounds, as perf record does it. The same arguments give the same records.
 */
#include "base/text.h"
#include "image/image.h"
#include "perfdata/writer.h"
#include "tools/mapped_build_id.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PROGRAM_ADDRESS UINT64_C(0x555500000000)
#define CODE_ADDRESS UINT64_C(0x7f0000000000)

enum {
	/* This is above Linux's largest pid, so no real process has these perf maps. */
	FIRST_PID = 20000000,
	MAPPED_PID = 100000000,
	USUAL_CPUS = 8,
	RECORDS_PER_CPU_AND_ROUND = 512,
	PERIOD = 250000,
	HOT_PLACES = 2000,
	DEEPEST = 127, /* the default of kernel.perf_event_max_stack */
	PAGE = 4096,
};

struct maker {
	uint64_t size, state, time, buffered;
	const char *folder; /* of the output */
	const char *binary;
	struct build_id build_id;
	uint64_t binary_size;
	u64_vec places; /* offsets of instructions in the binary, shuffled */
	struct writer writer;
	VEC(struct event) events;
	VEC(struct encoder) buffers; /* by CPU */
	struct arena arena;
};

struct task {
	int32_t pid, tid;
};

static const struct task first_task = {FIRST_PID, FIRST_PID};

_Noreturn void out_of_memory(void)
{
	fputs("make_shape: out of memory\n", stderr);
	exit(1);
}

static void check(struct error *error)
{
	if (error) {
		fprintf(stderr, "make_shape: %s\n", error->message);
		exit(1);
	}
}

static uint64_t draw(struct maker *maker, uint64_t limit)
{
	return hash_word(++maker->state) % limit;
}

/* Low numbers come up most often, as hot code does in a profile. */
static uint64_t draw_skewed(struct maker *maker, uint64_t limit)
{
	return draw(maker, draw(maker, limit) + 1);
}

static void add_place(struct maker *maker, struct image *image, uint64_t address)
{
	uint64_t offset;
	if (image_address_to_offset(image, address, &offset))
		vec_push(&maker->places, offset);
}

/* What follows an x86 call of a function's start is an instruction, and a true return address. */
static void add_return_addresses(struct maker *maker, struct image *image,
                                 const struct symbol *function)
{
	enum {
		CALL = 0xe8,
		CALL_SIZE = 5
	};
	struct bytes code;
	check(image_read(image, function->start, &code));
	for (size_t at = 0; at + CALL_SIZE < MIN(code.size, function->end - function->start); at++) {
		if (code.data[at] != CALL)
			continue;
		uint64_t next = function->start + at + CALL_SIZE;
		uint64_t target = next + (int32_t)load_u32(code.data + at + 1, false);
		const struct symbol *callee = image_symbol_at(image, target);
		if (callee && callee->start == target)
			add_place(maker, image, next);
	}
}

static void find_places(struct maker *maker)
{
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct image_set *images = image_set_new(&(struct image_options){0}, &runtime);
	uint32_t id;
	check(image_set_open(images, maker->binary, &id));
	struct image *image = image_set_get(images, id);
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (int pass = 0; pass < 2 && !maker->places.count; pass++) {
		for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
			if (symbol->type != STT_FUNC || symbol->origin != SYMBOL_NAMED)
				continue;
			if (pass == 0)
				add_return_addresses(maker, image, symbol);
			else
				add_place(maker, image, symbol->start);
		}
	}
	if (!maker->places.count)
		check(error_new("%s has no functions", maker->binary));
	uint64_t *places = maker->places.items;
	for (size_t i = 1; i < maker->places.count; i++) {
		uint64_t other = draw(maker, i + 1), place = places[i];
		places[i] = places[other];
		places[other] = place;
		maker->binary_size = MAX(maker->binary_size, place);
	}
	maker->binary_size = align_up(MAX(maker->binary_size, places[0]) + 1, PAGE);
	image_set_free(images);
	runtime_free(&runtime);
}

static uint64_t hot_place(struct maker *maker)
{
	return maker->places.items[draw_skewed(maker, MIN(maker->places.count, HOT_PLACES))];
}

static void begin(struct maker *maker, size_t cpus, size_t event_count, uint64_t more_fields)
{
	for (size_t cpu = 0; cpu < cpus; cpu++)
		vec_push(&maker->buffers, (struct encoder){0});
	for (size_t i = 0; i < event_count; i++) {
		struct event event = {.name = i ? arena_printf(&maker->arena, "r%zx", i) : "cpu-clock",
		                      .group_size = 1,
		                      .attr = {.type = i ? EVENT_RAW : EVENT_SOFTWARE,
		                               .size = 128,
		                               .config = i,
		                               .sample_period = PERIOD,
		                               .sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID |
		                                              SAMPLE_TIME | SAMPLE_CPU | SAMPLE_PERIOD |
		                                              more_fields,
		                               .flags = BIT(ATTR_SAMPLE_ID_ALL)}};
		for (size_t cpu = 0; cpu < cpus; cpu++)
			vec_push(&event.ids, 1 + i * cpus + cpu);
		vec_push(&maker->events, event);
	}
	encode_feature_string(writer_feature(&maker->writer, FEATURE_ARCH), "x86_64");
	for (int i = 0; i < 2; i++)
		encode_u32(writer_feature(&maker->writer, FEATURE_NRCPUS), cpus);
	check(writer_begin(&maker->writer, maker->events.items, event_count));
}

static void end_round(struct maker *maker)
{
	vec_each (buffer, &maker->buffers) {
		check(writer_add(&maker->writer, encoded(buffer)));
		buffer->bytes.size = 0;
	}
	struct encoder *records = &maker->writer.records;
	encode_record_end(records, encode_record_begin(records, RECORD_FINISHED_ROUND, 0));
	check(writer_add_plain(&maker->writer, encoded(records)));
	records->bytes.size = maker->buffered = 0;
}

/* Gives the next record its time and its CPU. */
static struct record_trailer next_record(struct maker *maker, struct task task, size_t event)
{
	if (++maker->buffered > maker->buffers.count * RECORDS_PER_CPU_AND_ROUND)
		end_round(maker);
	uint32_t cpu = draw(maker, maker->buffers.count);
	maker->time += 1 + PERIOD / maker->buffers.count;
	return (struct record_trailer){.id = maker->events.items[event].ids.items[cpu],
	                               .pid = task.pid,
	                               .tid = task.tid,
	                               .cpu = cpu,
	                               .time = maker->time};
}

static void add_record(struct maker *maker, struct task task, uint32_t type, uint16_t misc,
                       struct decoded_record record)
{
	record.trailer = next_record(maker, task, 0);
	if (type == RECORD_FORK || type == RECORD_EXIT)
		record.task.time = record.trailer.time;
	encode_record(&maker->buffers.items[record.trailer.cpu], &maker->events.items->attr, type,
	              MODE_USER | misc, &record);
}

static void add_comm(struct maker *maker, struct task task, const char *name, uint16_t misc)
{
	add_record(maker, task, RECORD_COMM, misc,
	           (struct decoded_record){.comm = {task.pid, task.tid, name}});
}

/* The type is RECORD_FORK or RECORD_EXIT. Every task is a child of the first. */
static void add_task_record(struct maker *maker, struct task task, uint32_t type)
{
	add_record(maker, task, type, 0,
	           (struct decoded_record){.task = {task.pid, FIRST_PID, task.tid, FIRST_PID, 0}});
}

static void add_mapping(struct maker *maker, struct task task, struct mmap_record mmap)
{
	mmap.pid = task.pid;
	mmap.tid = task.tid;
	mmap.prot = PROT_READ | PROT_EXEC;
	mmap.flags = MAP_PRIVATE;
	add_record(maker, task, RECORD_MMAP2, mmap.build_id.size ? MISC_MMAP_BUILD_ID : 0,
	           (struct decoded_record){.mmap = mmap});
}

static void map_binary(struct maker *maker, struct task task, uint64_t start)
{
	add_mapping(maker, task,
	            (struct mmap_record){.start = start,
	                                 .size = maker->binary_size,
	                                 .build_id = maker->build_id,
	                                 .path = maker->binary});
}

static void map_anonymous(struct maker *maker, struct task task, uint64_t size)
{
	add_mapping(
	    maker, task,
	    (struct mmap_record){
	        .start = CODE_ADDRESS, .size = size, .page_offset = CODE_ADDRESS, .path = "//anon"});
}

static void exec_program(struct maker *maker, struct task task, const char *name)
{
	add_comm(maker, task, name, MISC_COMM_EXEC);
	map_binary(maker, task, PROGRAM_ADDRESS);
}

static void add_sample(struct maker *maker, struct task task, size_t event, struct sample sample)
{
	struct record_trailer who = next_record(maker, task, event);
	sample.misc = MODE_USER;
	sample.id = who.id;
	sample.pid = who.pid;
	sample.tid = who.tid;
	sample.cpu = who.cpu;
	sample.time = who.time;
	sample.period = PERIOD;
	encode_sample(&maker->buffers.items[who.cpu], &maker->events.items[event].attr, &sample);
}

static void sample_at(struct maker *maker, struct task task, uint64_t address)
{
	add_sample(maker, task, 0, (struct sample){.ip = address});
}

static void sample_binary(struct maker *maker, struct task task, uint64_t start, size_t count)
{
	while (count--)
		sample_at(maker, task, start + hot_place(maker));
}

static void begin_program(struct maker *maker, size_t cpus, size_t events, uint64_t more_fields)
{
	begin(maker, cpus, events, more_fields);
	exec_program(maker, first_task, "program");
}

static struct task fork_process(struct maker *maker, uint64_t number)
{
	struct task task = {FIRST_PID + 1 + number, FIRST_PID + 1 + number};
	add_task_record(maker, task, RECORD_FORK);
	return task;
}

static void write_samples(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, 1, 0);
	for (uint64_t i = 0; i < maker->size; i++)
		sample_at(maker, first_task,
		          PROGRAM_ADDRESS + maker->places.items[draw_skewed(maker, maker->places.count)]);
}

static void write_anonymous(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, 1, 0);
	for (uint64_t i = 0; i < maker->size; i++) {
		struct task task = fork_process(maker, i);
		map_anonymous(maker, task, PAGE);
		for (int j = 0; j < 2; j++)
			sample_at(maker, task, CODE_ADDRESS + 16 * draw(maker, 4));
		sample_binary(maker, task, PROGRAM_ADDRESS, 2);
		add_task_record(maker, task, RECORD_EXIT);
	}
}

static void write_processes(struct maker *maker)
{
	static const char *const names[] = {"sh", "sed", "grep", "cc1", "as", "ld", "make", "rm"};
	enum {
		MAPPINGS = 4
	};
	begin_program(maker, USUAL_CPUS, 1, 0);
	for (uint64_t i = 0; i < maker->size; i++) {
		struct task task = fork_process(maker, i);
		add_comm(maker, task, names[draw(maker, ARRAY_COUNT(names))], MISC_COMM_EXEC);
		for (uint64_t j = 0; j < MAPPINGS; j++) {
			uint64_t start = CODE_ADDRESS + (j << 36) + PAGE * draw(maker, 1 << 20);
			map_binary(maker, task, start);
			sample_binary(maker, task, start, 2);
		}
		add_task_record(maker, task, RECORD_EXIT);
	}
}

static void write_file(const char *path, struct bytes content)
{
	FILE *file = fopen(path, "w");
	if (!file || fwrite(content.data, content.size, 1, file) != 1 || fclose(file) != 0)
		check(error_errno(errno, "cannot write %s", path));
}

/* The copies of the binary differ in their build ids. */
static void write_libraries(struct maker *maker)
{
	struct strbuf content = {0};
	check(file_read(maker->binary, SIZE_MAX, &content));
	struct build_id id = maker->build_id;
	char *id_place = memmem(content.data, content.size, id.bytes, id.size);
	if (!id_place || id.size < sizeof(uint64_t))
		check(error_new("%s has no build id", maker->binary));
	const char *folder = arena_printf(&maker->arena, "%s/copies-of-%s", maker->folder,
	                                  path_base_name(maker->binary));
	mkdir(folder, 0777);
	begin_program(maker, USUAL_CPUS, 1, 0);
	for (uint64_t i = 0; i < maker->size; i++) {
		const char *path = arena_printf(&maker->arena, "%s/lib%" PRIu64 ".so", folder, i);
		memcpy(id.bytes, &(uint64_t){hash_word(i + 1)}, sizeof(uint64_t));
		memcpy(id_place, id.bytes, id.size);
		write_file(path, (struct bytes){(const uint8_t *)content.data, content.size});
		add_mapping(maker, first_task,
		            (struct mmap_record){.start = CODE_ADDRESS + i * maker->binary_size,
		                                 .size = maker->binary_size,
		                                 .build_id = id,
		                                 .path = path});
	}
	for (uint64_t i = 0; i < 20 * maker->size; i++)
		sample_binary(maker, first_task,
		              CODE_ADDRESS + draw(maker, maker->size) * maker->binary_size, 1);
	strbuf_free(&content);
}

/* A runtime fills several regions of code at once, so the lines are not in order of address. */
static void write_perf_map(struct maker *maker)
{
	enum {
		FUNCTION_SIZE = 256,
		REGIONS = 4
	};
	struct task task = {MAPPED_PID + maker->size, MAPPED_PID + maker->size};
	uint64_t per_region = (maker->size + REGIONS - 1) / REGIONS;
	struct strbuf map = {0};
	for (uint64_t i = 0; i < maker->size; i++)
		strbuf_printf(&map,
		              "%" PRIx64 " %x JS:*handler%" PRIu64 " /srv/app/module%" PRIu64 ".js:%" PRIu64
		              ":7\n",
		              CODE_ADDRESS + (i % REGIONS * per_region + i / REGIONS) * FUNCTION_SIZE,
		              FUNCTION_SIZE - 32, i, i / 100, i % 100 * 10 + 1);
	write_file(arena_printf(&maker->arena, "/tmp/perf-%d.map", task.pid),
	           (struct bytes){(const uint8_t *)map.data, map.size});
	strbuf_free(&map);
	begin(maker, USUAL_CPUS, 1, 0);
	exec_program(maker, task, "runtime");
	map_anonymous(maker, task, align_up(REGIONS * per_region * FUNCTION_SIZE, PAGE));
	for (uint64_t i = 0; i < maker->size / 5 + 1; i++) {
		uint64_t function = hash_word(draw_skewed(maker, maker->size / 50 + 1)) % maker->size;
		sample_at(maker, task, CODE_ADDRESS + function * FUNCTION_SIZE + 8 * draw(maker, 16));
	}
}

static void write_remapped(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, 1, 0);
	for (uint64_t i = 0; i < maker->size; i++) {
		if (i % 2) {
			map_anonymous(maker, first_task, maker->binary_size + PAGE);
			sample_at(maker, first_task, CODE_ADDRESS + 16 * draw(maker, 64));
		} else {
			map_binary(maker, first_task, CODE_ADDRESS);
			sample_binary(maker, first_task, CODE_ADDRESS, 1);
		}
	}
}

static void sample_threads(struct maker *maker, size_t samples_each)
{
	for (uint64_t i = 0; i < maker->size; i++) {
		struct task task = {FIRST_PID, FIRST_PID + 1 + i};
		add_task_record(maker, task, RECORD_FORK);
		add_comm(maker, task, arena_printf(&maker->arena, "worker-%" PRIu64, i), 0);
	}
	for (uint64_t i = 0; i < samples_each * maker->size; i++)
		sample_binary(maker, (struct task){FIRST_PID, FIRST_PID + 1 + draw(maker, maker->size)},
		              PROGRAM_ADDRESS, 1);
}

static void write_cpus(struct maker *maker)
{
	begin_program(maker, maker->size, 1, 0);
	sample_threads(maker, 4000);
}

static void write_threads(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, 1, 0);
	sample_threads(maker, 50);
}

static void write_events(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, maker->size, 0);
	for (uint64_t i = 0; i < 1000 * maker->size; i++)
		add_sample(maker, first_task, draw(maker, maker->size),
		           (struct sample){.ip = PROGRAM_ADDRESS + hot_place(maker)});
}

/* The outermost frames form a tree with eight callees to a caller, and the others are random. */
static void sample_stack(struct maker *maker, uint64_t number, size_t depth)
{
	enum {
		TREE_DEPTH = 7
	};
	uint64_t chain[1 + DEEPEST] = {CONTEXT_USER}, path = 0;
	for (size_t level = 0; level < depth; level++, number /= 8) {
		path = hash_word(path + 1 + number % 8);
		chain[depth - level] =
		    PROGRAM_ADDRESS + (level < TREE_DEPTH ? maker->places.items[path % maker->places.count]
		                                          : hot_place(maker));
	}
	add_sample(maker, first_task, 0,
	           (struct sample){.ip = chain[1], .chain = chain, .chain_count = 1 + depth});
}

static void write_stacks(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, 1, SAMPLE_CALLCHAIN);
	for (uint64_t i = 0; i < maker->size; i++)
		sample_stack(maker, i, 8 + draw(maker, 9));
}

static void write_deep_stacks(struct maker *maker)
{
	begin_program(maker, USUAL_CPUS, 1, SAMPLE_CALLCHAIN);
	for (uint64_t i = 0; i < maker->size; i++)
		sample_stack(maker, i, DEEPEST - draw(maker, 28));
}

static const struct shape {
	const char *name, *counted;
	void (*write)(struct maker *maker);
} shapes[] = {
    {"samples", "samples, all over the binary", write_samples},
    {"anonymous", "processes that run anonymous code and have no perf map", write_anonymous},
    {"processes", "short processes, each with an exec and four mappings", write_processes},
    {"libraries", "copies of the binary, which are written beside the output", write_libraries},
    {"perf-map", "lines of a perf map, which is written to /tmp", write_perf_map},
    {"remapped", "mappings of one address", write_remapped},
    {"cpus", "CPUs, with a thread and 4,000 samples for each", write_cpus},
    {"threads", "named threads, with 50 samples for each", write_threads},
    {"events", "events, with 1,000 samples for each", write_events},
    {"stacks", "distinct stacks of 8 to 16 frames", write_stacks},
    {"deep-stacks", "distinct stacks of 100 to 127 frames", write_deep_stacks},
};

static _Noreturn void print_usage(void)
{
	fputs("usage: make_shape OUTPUT SHAPE SIZE BINARY [pipe] [zstd]\nSIZE counts:\n", stderr);
	for (size_t i = 0; i < ARRAY_COUNT(shapes); i++)
		fprintf(stderr, "  %-12s %s\n", shapes[i].name, shapes[i].counted);
	exit(2);
}

static const char *absolute_path(struct maker *maker, const char *path)
{
	AUTO_FREE char *absolute = realpath(path, NULL);
	if (!absolute)
		check(error_errno(errno, "cannot find %s", path));
	return arena_strdup(&maker->arena, absolute);
}

static void maker_free(struct maker *maker)
{
	writer_free(&maker->writer);
	vec_each (event, &maker->events)
		vec_free(&event->ids);
	vec_each (buffer, &maker->buffers)
		strbuf_free(&buffer->bytes);
	vec_free(&maker->events);
	vec_free(&maker->buffers);
	vec_free(&maker->places);
	arena_free(&maker->arena);
}

int main(int argc, char **argv)
{
	const struct shape *shape = NULL;
	for (size_t i = 0; argc >= 5 && i < ARRAY_COUNT(shapes); i++)
		if (text_equal(argv[2], shapes[i].name))
			shape = &shapes[i];
	struct maker maker = {.size = shape ? strtoull(argv[3], NULL, 0) : 0, .time = 1000000000};
	if (!maker.size)
		print_usage();
	struct writer_options options = {.old_compression = true};
	for (int i = 5; i < argc; i++) {
		options.pipe |= text_equal(argv[i], "pipe");
		options.compression_level |= text_equal(argv[i], "zstd");
	}
	AUTO_FREE char *folder = path_folder(argv[1]);
	maker.folder = absolute_path(&maker, folder);
	maker.binary = absolute_path(&maker, argv[4]);
	maker.build_id = build_id_of_file(maker.binary);
	find_places(&maker);
	AUTO(pending_file_close) struct pending_file file = {0};
	check(pending_file_open(&file, argv[1], 0600));
	writer_init(&maker.writer, file.fd, argv[1], &options);
	shape->write(&maker);
	end_round(&maker);
	check(writer_finish(&maker.writer));
	check(pending_file_commit(&file));
	maker_free(&maker);
	return 0;
}
