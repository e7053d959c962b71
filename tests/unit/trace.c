#include "support/support.h"
#include "trace/aux.h"
#include "trace/itrace.h"
#include "trace/spe/packets.h"

static struct itrace_options settled(const char *text, enum itrace_purpose purpose)
{
	struct itrace_options options = {.purpose = purpose};
	assert_ok(itrace_parse(&options, text, false));
	assert_ok(itrace_settle(&options, "ibcregls", "test"));
	return options;
}

static void periods_take_units(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		uint64_t period;
		enum period_unit unit;
	} cases[] = {
	    {"i", 100000, PERIOD_UNSTATED},         {"i1000", 1000, PERIOD_UNSTATED},
	    {"i1000ig", 1000, PERIOD_INSTRUCTIONS}, {"i 5 t, b", 5, PERIOD_TICKS},
	    {"i2ms", 2000000, PERIOD_NANOSECONDS},  {"i3usl8", 3000, PERIOD_NANOSECONDS},
	    {"i0nss1000", 0, PERIOD_NANOSECONDS},
	};
	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		struct itrace_options options = settled(cases[i].text, ITRACE_FOR_PROFILE);
		assert_int_equal(options.period, cases[i].period);
		assert_int_equal(options.unit, cases[i].unit);
	}
}

static void letters_take_numbers_and_flags(void **state)
{
	(void)state;
	struct itrace_options options = settled("cg8le-os20", ITRACE_FOR_PROFILE);
	assert_true(itrace_has(&options, 'b') && !itrace_has(&options, 'i'));
	assert_true(options.hides_overflow && !options.hides_lost_data);
	assert_int_equal(options.chain_depth, 8);
	assert_int_equal(options.branch_depth, 64);
	assert_int_equal(options.skip, 20);
	assert_error(itrace_parse(&options, "e-", false), "no flag");
	assert_error(itrace_parse(&options, "s", false), "number of samples");
	assert_error(itrace_parse(&options, "i18446744073709551615ms", false), "too long");
}

static void defaults_follow_the_command(void **state)
{
	(void)state;
	assert_int_equal(settled("", ITRACE_FOR_PROFILE).letters,
	                 ITRACE_LETTER('i') | ITRACE_LETTER('b') | ITRACE_LETTER('e'));
	assert_int_equal(settled("", ITRACE_FOR_SCRIPT).letters,
	                 ITRACE_LETTER('c') | ITRACE_LETTER('b') | ITRACE_LETTER('e'));
}

static void a_short_counter_wraps(void **state)
{
	(void)state;
	struct aux_clock clock = {.shift = 1, .multiplier = 3, .zero = 7};
	assert_int_equal(aux_clock_time(&clock, 0x110), 7 + 0x110 * 3 / 2);
	clock.is_short = true;
	clock.cycles = 0xf0;
	clock.mask = 0xff;
	assert_int_equal(aux_clock_time(&clock, 0x10), 7 + 0x110 * 3 / 2);
}

static void an_alignment_packet_pads_to_its_boundary(void **state)
{
	(void)state;
	const uint8_t bytes[] = {0x48, 0, 0x22, 0, 0xff, 0xff, 0xff, 0xff, 0xb0,
	                         4,    0, 0,    0, 0,    0,    0,    0x80, 0x01};
	struct spe_record record;
	assert_int_equal(spe_read_record((struct bytes){bytes, sizeof bytes}, 0, &record), SPE_READ);
	assert_int_equal(spe_get(&record, SPE_PC), BIT(63) | 4);
	for (size_t size = 1; size < sizeof bytes; size++)
		assert_int_equal(spe_read_record((struct bytes){bytes, size}, 0, &record), SPE_DAMAGED);
}

/* The reading of whole records has a quick path of its own, which must agree with single packets.
 */
static void records_are_made_of_their_packets(void **state)
{
	(void)state;
	static const uint8_t headers[] = {0, 1, 0x20, 0x21, 0x42, 0x53, 0x49, 0x65, 0x71, 0x98, 0xb0};
	struct generator generator = {1};
	size_t read = 0;
	for (int round = 0; round < 20000; round++) {
		size_t size = 1 + random_below(&generator, 48);
		AUTO_FREE uint8_t *data = xmalloc(size);
		for (size_t i = 0; i < size; i++)
			data[i] = headers[random_below(&generator, ARRAY_COUNT(headers))];
		struct bytes bytes = {data, size};
		struct spe_record record;
		assert_true(spe_find_record(bytes, 0) <= size);
		if (spe_read_record(bytes, 0, &record) != SPE_READ)
			continue;
		read++;
		size_t offset = record.start;
		while (offset < record.end) {
			struct spe_packet packet = spe_read_packet(bytes, offset);
			if (packet.field >= SPE_PC)
				assert_int_equal(spe_get(&record, packet.field), packet.payload);
			offset += packet.size;
		}
		assert_int_equal(offset, record.end);
	}
	assert_true(read > 500);
}

static void add_random_record(struct generator *generator, struct strbuf *stream)
{
	static const uint8_t extras[] = {0, 0x42, 0x53, 0x49, 0x65, 0x98, 0xb2, 0xb5, 0x20, 0x21};
	struct generator shape = {1 + random_below(generator, 30)};
	for (uint64_t left = 2 + random_below(&shape, 8), first = left; left; left--) {
		uint8_t header = left == first ? 0xb0
		                 : left == 1   ? 0x71
		                               : extras[random_below(&shape, ARRAY_COUNT(extras))];
		strbuf_putc(stream, (char)header);
		if (header >> 4 == 2)
			strbuf_putc(stream, (char)(header = header & 1 ? 0 : 0x99));
		if (header)
			strbuf_add(stream, &(uint64_t){random_word(generator)}, BIT(header >> 4 & 3));
	}
	if (!random_below(generator, 20))
		stream->data[stream->size - 1 - random_below(generator, 18)] ^= 0x10;
}

static void a_known_shape_reads_as_its_packets_do(void **state)
{
	(void)state;
	struct generator generator = {2};
	AUTO(strbuf_free) struct strbuf stream = {0};
	for (int i = 0; i < 20000; i++)
		add_random_record(&generator, &stream);
	struct bytes bytes = {(const uint8_t *)stream.data, stream.size};
	struct spe_shapes shapes = {0};
	for (size_t offset = 0; offset < bytes.size;) {
		struct spe_record plain, shaped;
		enum spe_reading reading = spe_read_record(bytes, offset, &plain);
		assert_int_equal(spe_read_shaped(&shapes, bytes, offset, &shaped), reading);
		offset = reading == SPE_READ ? plain.end : offset + 1;
		if (reading != SPE_READ)
			continue;
		assert_int_equal(shaped.start, plain.start);
		assert_int_equal(shaped.end, plain.end);
		assert_int_equal(shaped.present, plain.present);
		for (enum spe_field field = SPE_PC; field < SPE_FIELD_COUNT; field++)
			if (field != SPE_END)
				assert_int_equal(spe_get(&shaped, field), spe_get(&plain, field));
	}
	assert_int_equal(shapes.count, SPE_SHAPES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(periods_take_units),
	    cmocka_unit_test(letters_take_numbers_and_flags),
	    cmocka_unit_test(defaults_follow_the_command),
	    cmocka_unit_test(a_short_counter_wraps),
	    cmocka_unit_test(an_alignment_packet_pads_to_its_boundary),
	    cmocka_unit_test(records_are_made_of_their_packets),
	    cmocka_unit_test(a_known_shape_reads_as_its_packets_do),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
