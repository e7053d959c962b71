/* Keys for memory accesses: what served them, and which data they touched. */
#include "perfdata/data_source.h"
#include "perfdata/names.h"
#include "query/field_refs.h"
#include "query/keys/keys.h"

#include <inttypes.h>

enum {
	ADDRESS_COLUMN = 22
};

enum {
	FIRST_SIZE_PLUS_ONE,
	HAS_OTHER_SIZE
};

/* Different words can read alike, so each is spelled once to find its row. */
static struct key_value source_value(KEY_VALUE_PARAMETERS)
{
	uint64_t *text_plus_one = key_table_at(
	    &context->source_texts, (uint64_t[]){(uintptr_t)key, key_word(context, key, subject)});
	if (!*text_plus_one) {
		AUTO(strbuf_free) struct strbuf text = {0};
		key->format(context, key, subject, &text);
		*text_plus_one = interner_add(&context->texts, text.data, text.size) + 1;
	}
	return (struct key_value){.high = *text_plus_one};
}

#define SOURCE_FORMAT(aspect)                                        \
	static void format_##aspect(KEY_FORMAT_PARAMETERS)               \
	{                                                                \
		data_source_##aspect(key_word(context, key, subject), text); \
	}

SOURCE_FORMAT(level)
SOURCE_FORMAT(snoop)
SOURCE_FORMAT(tlb)
SOURCE_FORMAT(locked)
SOURCE_FORMAT(blocked)

static void add_address(char mode, uint64_t address, struct strbuf *text)
{
	strbuf_add(text, (char[]){'[', mode, ']', ' '}, 4);
	strbuf_puts(text, address ? "0x" : "");
	strbuf_hex(text, address, 16, '0');
}

struct location key_data(const struct key_context *context, const struct sort_key *key,
                         struct subject subject, uint64_t *address)
{
	struct sampled_access access = bucket_access(context->profile, subject.bucket);
	struct location data = access_data_location(&access);
	uint64_t into_line = key->traits & KEY_WHOLE_LINE ? access.address % context->line_size : 0;
	*address = access.address - into_line;
	data.mode = access.code.mode;
	data.address -= into_line;
	if (into_line && data.symbol)
		data.symbol = image_symbol_at(data.image, data.address);
	return data;
}

static struct key_value data_value(KEY_VALUE_PARAMETERS)
{
	uint64_t address;
	struct location data = key_data(context, key, subject, &address);
	return (struct key_value){(uintptr_t)data.symbol ^ (uint64_t)data.mode << 60,
	                          data.symbol ? data.address : address};
}

static void format_data(KEY_FORMAT_PARAMETERS)
{
	uint64_t address;
	struct location data = key_data(context, key, subject, &address);
	if (data.symbol)
		strbuf_printf(text, "[%c] %s+0x%" PRIx64, mode_letter(data.mode),
		              image_symbol_name(data.image, data.symbol),
		              data.address - data.symbol->start);
	else
		add_address(mode_letter(data.mode), address, text);
}

static void format_physical(KEY_FORMAT_PARAMETERS)
{
	add_address(mode_letter(bucket_location(context->profile, subject.bucket, DIM_LOCATION)->mode),
	            key_word(context, key, subject), text);
}

static struct key_value physical_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){bucket_location(context->profile, subject.bucket, DIM_LOCATION)->mode,
	                          key_word(context, key, subject)};
}

static struct field_ref ref_of(const struct key_context *context, struct subject subject)
{
	struct sampled_access access = bucket_access(context->profile, subject.bucket);
	return field_refs_find(context->field_refs, &access);
}

static uint64_t name_hash(const struct data_type *type)
{
	return hash_bytes(type->name, strlen(type->name));
}

static struct key_value type_value(KEY_VALUE_PARAMETERS)
{
	struct field_ref ref = ref_of(context, subject);
	if (!ref.type)
		return (struct key_value){.high = ref.is_stack_operation};
	uint64_t *sizes = key_table_at(&context->type_sizes, &(uint64_t){name_hash(ref.type)});
	sizes[FIRST_SIZE_PLUS_ONE] = sizes[FIRST_SIZE_PLUS_ONE] ?: ref.type->size + 1;
	sizes[HAS_OTHER_SIZE] |= sizes[FIRST_SIZE_PLUS_ONE] != ref.type->size + 1;
	uint64_t part = key->traits & KEY_WHOLE_LINE ? ref.offset / context->line_size : ref.offset;
	return (struct key_value){data_type_identity(ref.type), ref.offset_unknown ? UINT64_MAX : part};
}

static void add_size_of_namesake(const struct key_context *context, const struct data_type *type,
                                 struct strbuf *text)
{
	uint32_t id = type ? key_table_find(&context->type_sizes, &(uint64_t){name_hash(type)}) : NO_ID;
	if (id != NO_ID && key_table_values(&context->type_sizes, id)[HAS_OTHER_SIZE])
		strbuf_printf(text, " [%" PRIu64 " bytes]", type->size);
}

static struct key_value whole_type_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){.high = type_value(context, key, subject).high};
}

static void format_type(KEY_FORMAT_PARAMETERS)
{
	(void)key;
	struct field_ref ref = ref_of(context, subject);
	strbuf_puts(text, field_ref_type_name(&ref));
	add_size_of_namesake(context, ref.type, text);
}

static void format_type_offset(KEY_FORMAT_PARAMETERS)
{
	struct field_ref ref = ref_of(context, subject);
	if (key->traits & KEY_WHOLE_LINE && ref.type && !ref.offset_unknown)
		strbuf_printf(text, "%s: cache-line %" PRIu64, ref.type->name,
		              ref.offset / context->line_size);
	else
		field_ref_describe(&ref, text);
	add_size_of_namesake(context, ref.type, text);
}

#define SOURCE_KEY(name, header, width, aspect) \
	{name,                                      \
	 header,                                    \
	 DIM_DATA_SOURCE,                           \
	 .traits = KEY_MEMORY_MODE,                 \
	 .least_width = (width),                    \
	 .value = source_value,                     \
	 .format = format_##aspect}
#define TYPE_KEY(more, value_, format_) \
	DIM_DATA_ADDRESS, ACCESS_DIMENSIONS, KEY_RAGGED | (more), .value = (value_), .format = (format_)
#define DATA_KEY(more)                                                                           \
	DIM_DATA_ADDRESS, ACCESS_DIMENSIONS,                                                         \
	    KEY_MEMORY_MODE | KEY_RAGGED | KEY_ROOM_FOR_OFFSET | (more), ADDRESS_COLUMN, data_value, \
	    format_data, .type = KEY_TYPE_DATA

const struct sort_key memory_keys[] = {
    {"type", "Data Type", TYPE_KEY(0, whole_type_value, format_type)},
    {"typeoff", "Data Type Offset", TYPE_KEY(0, type_value, format_type_offset)},
    {"typecln", "Data Type Cacheline", TYPE_KEY(KEY_WHOLE_LINE, type_value, format_type_offset)},
    {"symbol_daddr", "Data Symbol", DATA_KEY(0)},
    {"dso_daddr", "Data Object", DIM_DATA_LOCATION, IMAGE_KEY(KEY_MEMORY_MODE)},
    SOURCE_KEY("locked", "Locked", 6, locked),
    SOURCE_KEY("tlb", "TLB access", 22, tlb),
    SOURCE_KEY("mem", "Memory access", 39, level),
    SOURCE_KEY("snoop", "Snoop", 12, snoop),
    {"dcacheline", "Data Cacheline", DATA_KEY(KEY_WHOLE_LINE)},
    {"symbol_iaddr", "Code Symbol", DIM_LOCATION,
     ADDRESS_KEY(KEY_MEMORY_MODE | KEY_ROOM_FOR_OFFSET), .least_width = ADDRESS_COLUMN},
    {"phys_daddr", "Data Physical Address", DIM_PHYSICAL_ADDRESS, BIT(DIM_LOCATION),
     .traits = KEY_MEMORY_MODE, .least_width = ADDRESS_COLUMN, .value = physical_value,
     .format = format_physical, .type = KEY_TYPE_ADDRESS},
    {"data_page_size", "Data Page Size", DIM_DATA_PAGE_SIZE,
     .traits = KEY_MEMORY_MODE | KEY_DESCENDING, .least_width = ADDRESS_COLUMN, .value = word_value,
     NUMBER_KEY(key_word, format_page_size)},
    SOURCE_KEY("blocked", "Blocked", 10, blocked),
    {0},
};
