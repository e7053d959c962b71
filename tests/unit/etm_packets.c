/* The packets that hotlens parses itself, against what OpenCSD prints for the same bytes. */
#include "support/support.h"
#include "trace/etm/packets.h"

#include <inttypes.h>

static void add_random(struct generator *generator, struct strbuf *bytes, unsigned count)
{
	while (count--)
		strbuf_putc(bytes, (char)random_word(generator));
}

/* The second byte is the context's, and has the bit for AArch64. */
static void add_context_address(struct generator *generator, struct strbuf *bytes, uint8_t header)
{
	strbuf_putc(bytes, (char)header);
	add_random(generator, bytes, header >= 0x85 ? 8 : 4);
	strbuf_putc(bytes, random_below(generator, 4) ? 0x10 : 0);
}

static void add_packet(struct generator *generator, struct strbuf *bytes)
{
	static const struct {
		uint8_t header, payload;
	} plain[] = {{0x90, 0}, {0x91, 0}, {0x92, 0}, {0x9a, 4}, {0x9b, 4},
	             {0x9d, 8}, {0x9e, 8}, {0x04, 0}, {0x70, 0}};
	uint64_t kind = random_below(generator, ARRAY_COUNT(plain) + 10);
	if (kind < ARRAY_COUNT(plain)) {
		strbuf_putc(bytes, (char)plain[kind].header);
		add_random(generator, bytes, plain[kind].payload);
	} else if (kind == ARRAY_COUNT(plain)) {
		add_context_address(generator, bytes, "\x82\x83\x85\x86"[random_below(generator, 4)]);
	} else if (kind % 3 == 0) {
		strbuf_putc(bytes, (char)(0x95 + random_below(generator, 2)));
		add_random(generator, bytes, 1);
		add_random(generator, bytes, (uint8_t)bytes->data[bytes->size - 1] / 0x80);
	} else {
		strbuf_putc(bytes, (char)(0xc0 + random_below(generator, 0x40)));
	}
}

static void note_element(void *text, const struct element *element)
{
	assert_int_not_equal(element->type, ELEMENT_DAMAGE);
	for (uint32_t i = 0; element->type == ELEMENT_ATOMS && i < element->count; i++)
		strbuf_putc(text, element->value >> i & 1 ? 'E' : 'N');
	if (element->type == ELEMENT_ADDRESS)
		strbuf_printf(text, "%" PRIx64 "\n", element->value);
}

static void note_printed(struct strbuf *text, char *printed)
{
	for (char *line; (line = strsep(&printed, "\n"));) {
		const char *address = strstr(line, "Addr=0x");
		if (address)
			strbuf_printf(text, "%llx\n", strtoull(address + strlen("Addr=0x"), NULL, 16));
		else if (strstr(line, "I_ATOM"))
			strbuf_puts(text, strrchr(line, ' ') + 1);
	}
}

static void parse(struct opencsd *library, struct packet_sink sink, const struct strbuf *bytes,
                  struct generator *generator)
{
	const struct etm_unit unit = {.registers = {[TRCIDR1] = 0x4100f433, [TRCIDR2] = 0x488}};
	struct packet_parser *parser;
	assert_ok(packet_parser_new(library, &unit, sink, &parser));
	for (size_t at = 0, size; at < bytes->size; at += size) {
		size = 1 + random_below(generator, MIN(bytes->size - at, 40));
		packet_parser_feed(parser, (struct bytes){(uint8_t *)bytes->data + at, size}, at);
	}
	packet_parser_free(parser);
}

static void atoms_and_addresses_are_the_librarys(void **state)
{
	(void)state;
	struct opencsd *library;
	struct error *error = opencsd_load(&library);
	if (error) {
		print_message("%s\n", error->message);
		error_free(error);
		opencsd_free(library);
		skip();
	}
	struct generator generator = {1};
	AUTO(strbuf_free) struct strbuf bytes = {0}, printed = {0}, expected = {0}, found = {0};
	strbuf_add(&bytes, "\0\0\0\0\0\0\0\0\0\0\0\x80\x01\0", 14); /* A-sync, trace info */
	for (unsigned i = 0; i < 3; i++)
		add_context_address(&generator, &bytes, 0x85);
	for (unsigned i = 0; i < 5000; i++)
		add_packet(&generator, &bytes);
	parse(library, (struct packet_sink){.text = &printed}, &bytes, &generator);
	parse(library, (struct packet_sink){note_element, .context = &found}, &bytes, &generator);
	note_printed(&expected, (char *)strbuf_string(&printed));
	assert_true(expected.size > 30000);
	assert_string_equal(strbuf_string(&found), strbuf_string(&expected));
	opencsd_free(library);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(atoms_and_addresses_are_the_librarys)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
