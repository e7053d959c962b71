/* The ring buffers, against a producer that writes as the kernel does. */
#include "record/recorder/ring.h"

#include "base/hash.h"
#include "base/parallel.h"
#include "support/support.h"

#include <linux/perf_event.h>
#include <sched.h>

enum {
	BUFFER_SIZE = 1024,
	RECORDS = 20000,
};

struct simulation {
	struct perf_event_mmap_page control;
	uint8_t buffer[BUFFER_SIZE];
	struct ring ring;
	bool is_aux;
};

/* Any size up to the whole buffer. A trace comes in pieces of odd sizes too. */
static size_t make_record(uint32_t number, bool is_aux, uint8_t *record)
{
	uint16_t size = 8 + hash_word(number) % (number % 16 ? 15 : BUFFER_SIZE / 8) * 8;
	for (size_t i = 0; i < size; i++)
		record[i] = number + i;
	memcpy(record + 6, &size, sizeof size);
	return size - (is_aux ? number % 8 : 0);
}

static void produce(void *context)
{
	struct simulation *simulation = context;
	struct perf_event_mmap_page *control = &simulation->control;
	__u64 *head = simulation->is_aux ? &control->aux_head : &control->data_head;
	__u64 *tail = simulation->is_aux ? &control->aux_tail : &control->data_tail;
	uint8_t record[BUFFER_SIZE];
	for (uint32_t number = 0; number < RECORDS; number++) {
		size_t size = make_record(number, simulation->is_aux, record);
		while (*head + size - __atomic_load_n(tail, __ATOMIC_ACQUIRE) > BUFFER_SIZE)
			sched_yield();
		for (size_t i = 0; i < size; i++)
			simulation->buffer[(*head + i) % BUFFER_SIZE] = record[i];
		__atomic_store_n(head, *head + size, __ATOMIC_RELEASE);
	}
}

/* The positions start just before they overflow. */
static void simulation_init(struct simulation *simulation, bool is_aux)
{
	*simulation = (struct simulation){
	    .control = {.data_head = -4096, .data_tail = -4096, .aux_head = -4096, .aux_tail = -4096},
	    .ring = {.control = &simulation->control,
	             .data = simulation->buffer,
	             .aux = simulation->buffer,
	             .data_size = BUFFER_SIZE,
	             .aux_size = BUFFER_SIZE},
	    .is_aux = is_aux};
}

static void records_arrive_whole_and_in_order(void **state)
{
	(void)state;
	struct simulation simulation;
	simulation_init(&simulation, false);
	struct job producer = {0};
	assert_true(job_try_start(&producer, produce, &simulation));
	AUTO(strbuf_free) struct strbuf scratch = {0};
	uint8_t expected[BUFFER_SIZE];
	size_t wrapped = 0;
	for (uint32_t number = 0; number < RECORDS; sched_yield()) {
		struct ring_content content = ring_peek(&simulation.ring);
		for (uint64_t offset = 0; offset < content.size; number++) {
			struct bytes record = ring_next_record(&content, &offset, &scratch);
			assert_int_equal(record.size, make_record(number, false, expected));
			assert_memory_equal(record.data, expected, record.size);
			wrapped += record.data == (const uint8_t *)scratch.data;
		}
		ring_release(&simulation.ring, &content);
	}
	job_wait(&producer);
	assert_true(wrapped > 100);
}

static void a_trace_arrives_without_gaps(void **state)
{
	(void)state;
	AUTO(strbuf_free) struct strbuf expected = {0}, got = {0};
	uint8_t record[BUFFER_SIZE];
	for (uint32_t number = 0; number < RECORDS; number++)
		strbuf_add(&expected, record, make_record(number, true, record));
	struct simulation simulation;
	simulation_init(&simulation, true);
	struct job producer = {0};
	assert_true(job_try_start(&producer, produce, &simulation));
	for (; got.size < expected.size; sched_yield()) {
		struct ring_content content = ring_peek_aux(&simulation.ring);
		assert_int_equal(content.start, got.size - 4096);
		for (size_t i = 0; i < ARRAY_COUNT(content.pieces); i++)
			strbuf_add(&got, content.pieces[i].data, content.pieces[i].size);
		ring_release_aux(&simulation.ring, &content);
	}
	job_wait(&producer);
	assert_memory_equal(got.data, expected.data, expected.size);
}

static void a_bad_size_ends_the_walk(void **state)
{
	(void)state;
	static const uint16_t sizes[] = {0, 4, 12, 24, 65528};
	for (size_t i = 0; i < ARRAY_COUNT(sizes); i++) {
		uint16_t words[8] = {[3] = sizes[i]};
		struct ring_content content = {.pieces = {{(uint8_t *)words, sizeof words}},
		                               .size = sizeof words};
		assert_int_equal(ring_next_record(&content, &(uint64_t){0}, NULL).size, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(records_arrive_whole_and_in_order),
	    cmocka_unit_test(a_trace_arrives_without_gaps),
	    cmocka_unit_test(a_bad_size_ends_the_walk),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
