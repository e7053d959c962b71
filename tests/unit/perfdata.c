/* What the writer writes, the reader reads: for random events, in every form of container. */
#include "base/text.h"
#include "perfdata/writer.h"
#include "support/support.h"

#include <stdio.h>

enum {
	EVENTS = 3,
	SAMPLES = 400,
	MOST_WORDS = 96,
};

struct trial {
	struct generator random;
	struct event events[EVENTS];
	struct strbuf expected[SAMPLES]; /* each sample, encoded in the host's order */
	char path[64];
	int fd;
};

static void make_events(struct trial *trial)
{
	struct generator *random = &trial->random;
	for (uint32_t i = 0; i < EVENTS; i++) {
		uint64_t fields = (random_word(random) & SAMPLE_KNOWN_FIELDS) | SAMPLE_IDENTIFIER;
		fields &= fields & SAMPLE_WEIGHT ? ~(uint64_t)SAMPLE_WEIGHT_STRUCT : UINT64_MAX;
		trial->events[i] = (struct event){.name = i ? "member" : "leader", .group_size = i ? 1 : 2};
		struct event_attr *attr = &trial->events[i].attr;
		*attr = (struct event_attr){.size = 160, .sample_type = fields, .sample_period = 7};
		attr->flags = random_word(random) | BIT(ATTR_SAMPLE_ID_ALL);
		attr->read_format = random_below(random, 32) | READ_ID;
		attr->branch_sample_type = random_below(random, BIT(20));
		attr->sample_regs_user = random_word(random);
		attr->sample_regs_intr = random_below(random, 256);
		attr->config4 = random_word(random);
		vec_push(&trial->events[i].ids, 10 + i);
	}
}

static void add_sample(struct trial *trial, struct writer *writer, struct strbuf *expected)
{
	struct generator *random = &trial->random;
	uint64_t words[MOST_WORDS];
	for (size_t i = 0; i < MOST_WORDS; i++)
		words[i] = random_word(random) >> (i % 3 == 2 ? 30 : 1);
	uint32_t event = random_below(random, EVENTS);
	const struct event_attr *attr = &trial->events[event].attr;
	struct counter_value counters[] = {{words[0], 10, words[1]}, {words[3], 11, 0}};
	struct bytes bytes = {(const uint8_t *)words, 8 * random_below(random, 9)};
	struct sample_registers registers = {random_below(random, 3), 0, words};
	struct sample sample = {.id = 10 + event,
	                        .mode = MODE_USER,
	                        .ip = words[4],
	                        .time = words[6],
	                        .addr = words[7],
	                        .stream_id = words[9],
	                        .period = words[10],
	                        .pid = 5,
	                        .tid = -6,
	                        .cpu = 3,
	                        .chain = words,
	                        .chain_count = random_below(random, 20),
	                        .branches = (const void *)words,
	                        .branch_count = random_below(random, 20),
	                        .branch_hw_index = 4,
	                        .branch_counters = words,
	                        .counters = counters,
	                        .counter_count = attr->read_format & READ_GROUP ? 2 : 1,
	                        .time_enabled = 8,
	                        .time_running = 9,
	                        .raw = bytes,
	                        .aux = bytes,
	                        .user_stack = bytes,
	                        .user_stack_space = bytes.size * 2,
	                        .user_registers = registers,
	                        .interrupt_registers = registers,
	                        .weight = 11,
	                        .weight2 = 12,
	                        .weight3 = 13,
	                        .data_source = words[12],
	                        .transaction = words[13],
	                        .physical_address = words[15],
	                        .cgroup = words[16],
	                        .data_page_size = 4096,
	                        .code_page_size = 8192};
	encode_sample(&writer->records, attr, &sample);
	struct encoder native = {0};
	encode_sample(&native, attr, &sample);
	*expected = native.bytes;
}

static void write_trial(struct trial *trial, const struct writer_options *options)
{
	assert_ok(file_open_temporary(&trial->fd));
	snprintf(trial->path, sizeof trial->path, "/proc/self/fd/%d", trial->fd);
	AUTO(writer_free) struct writer writer;
	writer_init(&writer, trial->fd, trial->path, options);
	make_events(trial);
	assert_ok(writer_begin(&writer, trial->events, EVENTS));
	for (size_t i = 0; i < SAMPLES; i++)
		add_sample(trial, &writer, &trial->expected[i]);
	/* In odd pieces, so that records straddle compressed ones. */
	const struct strbuf *records = &writer.records.bytes;
	for (size_t at = 0, size; at < records->size; at += size) {
		size = 1 + random_below(&trial->random, MIN(records->size - at, 3000));
		assert_ok(writer_add(&writer, (struct bytes){(const uint8_t *)records->data + at, size}));
	}
	writer.records.bytes.size = 0;
	assert_ok(writer_finish(&writer));
}

static void trial_free(struct trial *trial)
{
	for (size_t i = 0; i < SAMPLES; i++)
		strbuf_free(&trial->expected[i]);
	for (size_t i = 0; i < EVENTS; i++)
		vec_free(&trial->events[i].ids);
	close_fd(&trial->fd);
}

/* How many of the trial's samples the recording has, which must be the first ones, unchanged. */
static size_t count_intact(const struct trial *trial, const struct recording *recording)
{
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, recording);
	size_t count = 0;
	vec_each (chunk, &recording->chunks) {
		struct record record;
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_next(&walk, &record);) {
			if (record.type != RECORD_SAMPLE)
				continue;
			assert_ok(sample_parse(&reader, &record));
			struct encoder again = {0};
			encode_sample(&again, &recording->events.items[reader.sample.event].attr,
			              &reader.sample);
			assert_int_equal(again.bytes.size, trial->expected[count].size);
			assert_memory_equal(again.bytes.data, trial->expected[count].data, again.bytes.size);
			strbuf_free(&again.bytes);
			count++;
		}
	}
	return count;
}

static struct writer_options form(unsigned number)
{
	return (struct writer_options){.pipe = number & 1,
	                               .swap = number & 2,
	                               .compression_level = number / 4 % 3,
	                               .old_compression = number / 4 % 3 == 2};
}

static void every_field_survives_every_form(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < 60; seed++) {
		AUTO(trial_free) struct trial trial = {.random = {seed * BIT(32)}};
		struct writer_options options = form(seed);
		write_trial(&trial, &options);
		AUTO(runtime_free) struct runtime runtime;
		runtime_init(&runtime, 1);
		AUTO(recording_close) struct recording recording;
		assert_ok(recording_open(&recording, trial.path, &runtime));
		assert_int_equal(runtime.messages.count, 0);
		assert_int_equal(recording.events.count, EVENTS);
		for (size_t i = 0; i < EVENTS; i++) {
			assert_memory_equal(&recording.events.items[i].attr, &trial.events[i].attr,
			                    sizeof(struct event_attr));
			assert_string_equal(recording.events.items[i].name, trial.events[i].name);
			assert_int_equal(recording.events.items[i].leader, i == 2 ? 2 : 0);
		}
		assert_int_equal(count_intact(&trial, &recording), SAMPLES);
	}
}

static void a_cut_recording_keeps_its_whole_samples(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < 12; seed++) {
		AUTO(trial_free) struct trial trial = {.random = {seed * BIT(32)}};
		struct writer_options options = form(seed);
		write_trial(&trial, &options);
		size_t before = SAMPLES;
		for (off_t size = lseek(trial.fd, 0, SEEK_END); size > 4000;) {
			size -= 1 + random_below(&trial.random, MIN(size / 4, 2000));
			assert_int_equal(ftruncate(trial.fd, size), 0);
			AUTO(runtime_free) struct runtime runtime;
			runtime_init(&runtime, 1);
			AUTO(recording_close) struct recording recording;
			assert_ok(recording_open(&recording, trial.path, &runtime));
			size_t count = count_intact(&trial, &recording);
			assert_in_range(count, before - MIN(before, 120), before);
			before = count;
			/* A pipe that is cut between two records cannot be told from a whole one. */
			assert_true(runtime.messages.count || options.pipe);
			vec_each (message, &runtime.messages)
				assert_int_equal(message->severity, SEVERITY_WARNING);
		}
	}
}

enum {
	WINDOW_SAMPLES = 500,
	WINDOW_SPACE = 8192,
};

/* The next copy of a stack that grows, shrinks and changes a little. */
static struct bytes next_window(struct generator *random, uint64_t *memory, uint64_t *pointer)
{
	size_t word = random_below(random, WINDOW_SPACE / 8);
	memory[random_below(random, WINDOW_SPACE / 4)] = random_word(random);
	*pointer = 0x7000 + 8 * word;
	size_t size = random_below(random, 4) ? WINDOW_SPACE : random_below(random, WINDOW_SPACE);
	return (struct bytes){(const uint8_t *)(memory + word), size};
}

static void write_windows(int fd, const struct writer_options *options)
{
	AUTO(writer_free) struct writer writer;
	writer_init(&writer, fd, "windows", options);
	struct event event = {
	    .name = "event",
	    .attr = {.size = 128,
	             .sample_type = SAMPLE_REGS_USER | SAMPLE_STACK_USER | SAMPLE_WEIGHT,
	             .sample_regs_user = BIT(7)}};
	encode_feature_string(writer_feature(&writer, FEATURE_ARCH), "x86_64");
	assert_ok(writer_begin(&writer, &event, 1));
	struct generator random = {1};
	uint64_t memory[WINDOW_SPACE / 4] = {0}, pointer;
	for (size_t i = 0; i < WINDOW_SAMPLES; i++) {
		struct sample sample = {.user_stack = next_window(&random, memory, &pointer),
		                        .user_stack_space = WINDOW_SPACE,
		                        .user_registers = {REGISTERS_64, BIT(7), &pointer},
		                        .weight = i};
		encode_sample(&writer.records, &event.attr, &sample);
		if (i % 90 == 0)
			assert_ok(writer_flush(&writer));
	}
	assert_ok(writer_finish(&writer));
}

struct window_check {
	struct generator random;
	uint64_t memory[WINDOW_SPACE / 4], count;
};

static struct error *check_window(void *context, const struct sample *sample)
{
	struct window_check *check = context;
	uint64_t pointer;
	struct bytes stack = next_window(&check->random, check->memory, &pointer);
	assert_int_equal(sample->weight, check->count++);
	assert_int_equal(sample->user_stack_space, WINDOW_SPACE);
	assert_int_equal(sample->user_stack.size, stack.size);
	assert_true(!memcmp(sample->user_stack.data, stack.data, stack.size));
	return NULL;
}

static void packed_stacks_come_back_whole_from_several_frames(void **state)
{
	(void)state;
	for (unsigned number = 4; number < 12; number++) {
		AUTO(close_fd) int fd = -1;
		assert_ok(file_open_temporary(&fd));
		struct writer_options options = form(number);
		write_windows(fd, &options);
		AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
		AUTO(runtime_free) struct runtime runtime;
		runtime_init(&runtime, 1 + number % 3);
		AUTO(recording_close) struct recording recording;
		assert_ok(recording_open(&recording, path, &runtime));
		assert_true(vec_last(&recording.segments)->bytes.size < WINDOW_SAMPLES * WINDOW_SPACE / 4);
		AUTO(sample_reader_free) struct sample_reader reader;
		sample_reader_init(&reader, &recording);
		struct window_check check = {.random = {1}};
		vec_each (chunk, &recording.chunks)
			assert_ok(sample_reader_visit(&reader, chunk, &runtime, check_window, &check));
		assert_int_equal(check.count, WINDOW_SAMPLES);
		assert_int_equal(runtime.messages.count, 0);
	}
}

static struct error *touch_sample(void *context, const struct sample *sample)
{
	uint64_t *sum = context;
	for (size_t i = 0; i < sample->chain_count; i++)
		*sum += sample->chain[i];
	for (size_t i = 0; i < sample->branch_count; i++)
		*sum += sample->branches[i].flags;
	*sum += hash_bytes(sample->user_stack.data, sample->user_stack.size) +
	        hash_bytes(sample->raw.data, sample->raw.size);
	return NULL;
}

static void damage_is_named_and_never_followed(void **state)
{
	(void)state;
	size_t complaints = 0;
	for (unsigned seed = 0; seed < 240; seed++) {
		AUTO(trial_free) struct trial trial = {.random = {seed * BIT(32)}};
		struct writer_options options = form(seed);
		write_trial(&trial, &options);
		off_t size = lseek(trial.fd, 0, SEEK_END);
		for (int flip = 0; flip < 30; flip++) {
			uint8_t byte = random_word(&trial.random);
			assert_int_equal(
			    pwrite(trial.fd, &byte, 1, random_below(&trial.random, flip % 10 ? size : 900)), 1);
		}
		AUTO(runtime_free) struct runtime runtime;
		runtime_init(&runtime, 1);
		AUTO(recording_close) struct recording recording;
		struct error *error = recording_open(&recording, trial.path, &runtime);
		AUTO(sample_reader_free) struct sample_reader reader;
		sample_reader_init(&reader, &recording);
		uint64_t sum = 0;
		for (size_t i = 0; !error && i < recording.chunks.count; i++)
			assert_ok(sample_reader_visit(&reader, &recording.chunks.items[i], &runtime,
			                              touch_sample, &sum));
		runtime_say_error(&runtime, SEVERITY_DAMAGE, error);
		vec_each (message, &runtime.messages)
			assert_true(text_starts_with(message->text, trial.path));
		complaints += runtime.messages.count > 0;
	}
	assert_true(complaints > 120);
}

static void a_stream_refuses_more_ids_than_a_record_holds(void **state)
{
	(void)state;
	struct event event = {.attr.size = sizeof event.attr, .name = "many"};
	size_t most = (UINT16_MAX - RECORD_HEADER_SIZE - sizeof event.attr) / 8;
	for (size_t count = most; count <= most + 1; count++) {
		while (event.ids.count < count)
			vec_push(&event.ids, 1);
		AUTO(close_fd) int fd = -1;
		assert_ok(file_open_temporary(&fd));
		AUTO(writer_free) struct writer writer;
		writer_init(&writer, fd, "stream", &(struct writer_options){.pipe = true});
		struct error *error = writer_begin(&writer, &event, 1);
		assert_int_equal(error != NULL, count > most);
		error_free(error);
	}
	vec_free(&event.ids);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(every_field_survives_every_form),
	    cmocka_unit_test(a_cut_recording_keeps_its_whole_samples),
	    cmocka_unit_test(damage_is_named_and_never_followed),
	    cmocka_unit_test(packed_stacks_come_back_whole_from_several_frames),
	    cmocka_unit_test(a_stream_refuses_more_ids_than_a_record_holds),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
