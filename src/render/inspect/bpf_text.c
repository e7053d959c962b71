/* The header's sections about BPF programs, whose functions are named by their BTF. */
#include "base/text.h"
#include "render/inspect/feature_text.h"

#include <inttypes.h>

/* Places in the kernel's bpf_prog_info. Its pointers were recorded as offsets into the data. */
enum {
	INFO_ID = 4,
	INFO_NAME = 64,
	INFO_NAME_SIZE = 16,
	INFO_FUNCTION_COUNT = 104,
	INFO_ADDRESSES = 112,
	INFO_SIZES = 120,
	INFO_BTF_ID = 128,
	INFO_TYPE_STRIDE = 132,
	INFO_TYPES = 136,
	INFO_TYPE_COUNT = 144,
	INFO_TAGS = 184,
	TAG_SIZE = 8,
};

struct program {
	struct cursor info, data;
	struct cursor btf; /* empty if it has none */
};

static struct cursor cursor_past(struct cursor cursor, uint64_t size)
{
	cursor_take(&cursor, size);
	return cursor;
}

static uint32_t info_word(const struct program *program, unsigned place)
{
	struct cursor cursor = cursor_past(program->info, place);
	return cursor_u32(&cursor);
}

static struct cursor array_item(const struct program *program, unsigned place, uint64_t offset)
{
	struct cursor pointer = cursor_past(program->info, place);
	return cursor_past(cursor_past(program->data, cursor_u64(&pointer)), offset);
}

static struct cursor find_btf(const struct recording *recording, uint32_t id)
{
	struct cursor cursor = recording_feature(recording, FEATURE_BPF_BTF);
	for (uint32_t count = cursor_u32(&cursor); id && count && !cursor.overrun; count--) {
		uint32_t listed = cursor_u32(&cursor);
		struct bytes data = cursor_bytes(&cursor, cursor_u32(&cursor));
		if (listed == id)
			return cursor_over(data, cursor.swap);
	}
	return cursor_over((struct bytes){0}, false);
}

static const char *btf_type_name(struct cursor btf, uint32_t id)
{
	/* By kind: the bytes that follow a type, and those that follow for each of its members. */
	static const uint8_t fixed[32] = {[1] = 4, [3] = 12, [14] = 4, [17] = 4};
	static const uint8_t each[32] = {[4] = 12, [5] = 12, [6] = 8, [13] = 8, [15] = 12, [19] = 12};
	struct cursor header = cursor_past(btf, 4);
	struct cursor body = cursor_past(btf, cursor_u32(&header));
	struct cursor types = cursor_past(body, cursor_u32(&header));
	cursor_u32(&header);
	struct cursor strings = cursor_past(body, cursor_u32(&header));
	for (; id > 1 && !types.overrun; id--) {
		cursor_u32(&types);
		uint32_t info = cursor_u32(&types), kind = bit_field(info, 24, 5);
		cursor_take(&types, 4 + fixed[kind] + each[kind] * bit_field(info, 0, 16));
	}
	strings = cursor_past(strings, cursor_u32(&types));
	return types.overrun ? "" : cursor_string(&strings);
}

static void add_function_name(const struct program *program, uint32_t index, struct strbuf *text)
{
	strbuf_putc(text, '_');
	if (cursor_left(&program->btf) && index < info_word(program, INFO_TYPE_COUNT)) {
		struct cursor type = array_item(program, INFO_TYPES,
		                                (uint64_t)index * info_word(program, INFO_TYPE_STRIDE) + 4);
		strbuf_puts_visible(text, btf_type_name(program->btf, cursor_u32(&type)));
	} else if (info_word(program, INFO_FUNCTION_COUNT) > 1) {
		strbuf_putc(text, 'F');
	} else {
		struct cursor field = cursor_past(program->info, INFO_NAME);
		struct bytes name = cursor_bytes(&field, INFO_NAME_SIZE);
		size_t length = strnlen((const char *)name.data, name.size);
		strbuf_add_visible(text, (const char *)name.data, length);
		text->size -= !length;
	}
}

static bool add_function(const struct program *program, uint32_t index, struct strbuf *text)
{
	struct cursor tag = array_item(program, INFO_TAGS, (uint64_t)index * TAG_SIZE);
	struct cursor address = array_item(program, INFO_ADDRESSES, index * UINT64_C(8));
	struct cursor size = array_item(program, INFO_SIZES, index * UINT64_C(4));
	strbuf_puts(text, " bpf_prog_");
	for (unsigned i = 0; i < TAG_SIZE; i++)
		strbuf_hex(text, cursor_u8(&tag), 2, '0');
	add_function_name(program, index, text);
	strbuf_printf(text, " addr 0x%" PRIx64 " size %u\n", cursor_u64(&address), cursor_u32(&size));
	return !tag.overrun && !address.overrun && !size.overrun;
}

void list_bpf_programs(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	uint32_t count = cursor_u32(cursor);
	if (!count)
		strbuf_puts(section->text, "# bpf_prog_info empty\n");
	EACH_ITEM (section, count) {
		uint32_t info_size = cursor_u32(cursor), data_size = cursor_u32(cursor);
		cursor_u64(cursor); /* which arrays are there */
		struct program program = {.info =
		                              cursor_over(cursor_bytes(cursor, info_size), cursor->swap)};
		program.data = cursor_over(cursor_bytes(cursor, data_size), cursor->swap);
		program.btf = find_btf(section->recording, info_word(&program, INFO_BTF_ID));
		uint32_t functions = info_word(&program, INFO_FUNCTION_COUNT);
		strbuf_printf(section->text, "# bpf_prog_info %u:%s", info_word(&program, INFO_ID),
		              functions == 1 ? "" : "\n");
		for (uint32_t i = 0; i < functions && !cursor->overrun; i++) {
			if (functions > 1)
				strbuf_printf(section->text, "# \tsub_prog %u:", i);
			if (!add_function(&program, i, section->text))
				cursor_fail(cursor);
		}
	}
}

void list_bpf_types(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	uint32_t count = cursor_u32(cursor);
	if (!count)
		strbuf_puts(section->text, "# btf info empty\n");
	EACH_ITEM (section, count) {
		strbuf_printf(section->text, "# btf info of id %u\n", cursor_u32(cursor));
		cursor_take(cursor, cursor_u32(cursor));
	}
}
