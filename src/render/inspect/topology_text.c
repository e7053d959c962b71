/* The header's sections about the recorded machine's processors and memory. */
#include "perfdata/names.h"
#include "render/inspect/feature_text.h"

#include <inttypes.h>

static void list_strings(struct section *section, const char *label)
{
	EACH_ITEM (section, cursor_u32(&section->cursor))
		section_add_string(section, label, "\n");
}

/* The section grew at its end: sockets and threads, then each CPU's ids, then dies. */
void list_cpu_topology(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	struct cursor counts = recording_feature(section->recording, FEATURE_NRCPUS);
	uint32_t cpus = cursor_u32(&counts);
	struct strbuf *text = section->text;
	AUTO(strbuf_free) struct strbuf threads = {0};
	list_strings(section, "# sibling sockets : ");
	section->text = &threads;
	list_strings(section, "# sibling threads : ");
	section->text = text;

	/* In a pipe, sections are padded to 8 bytes. */
	bool has_ids = cursor_left(cursor) >= 8;
	struct cursor ids =
	    cursor_over(cursor_bytes(cursor, has_ids ? cpus * UINT64_C(8) : 0), cursor->swap);
	size_t before_dies = text->size;
	if (cursor_left(cursor) >= 8)
		list_strings(section, "# sibling dies    : ");
	bool has_dies = text->size > before_dies;
	strbuf_add(text, threads.data, threads.size);
	if (!has_ids)
		strbuf_puts(text, "# Core ID and Socket ID information is not available\n");
	for (unsigned cpu = 0; cursor_left(&ids); cpu++) {
		strbuf_printf(text, "# CPU %u: Core ID %d, ", cpu, (int)cursor_u32(&ids));
		if (has_dies)
			strbuf_printf(text, "Die ID %d, ", (int)cursor_u32(cursor));
		strbuf_printf(text, "Socket ID %d\n", (int)cursor_u32(&ids));
	}
}

void list_numa_topology(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	EACH_ITEM (section, cursor_u32(cursor)) {
		uint32_t node = cursor_u32(cursor);
		uint64_t total = cursor_u64(cursor), unused = cursor_u64(cursor);
		strbuf_printf(section->text,
		              "# node%u meminfo  : total = %" PRIu64 " kB, free = %" PRIu64
		              " kB\n# node%u cpu list : ",
		              node, total, unused, node);
		section_add_string(section, "", "\n");
	}
}

void list_caches(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	cursor_u32(cursor); /* the version */
	strbuf_puts(section->text, "# CPU cache info:\n");
	EACH_ITEM (section, cursor_u32(cursor)) {
		strbuf_printf(section->text, "#  L%u", cursor_u32(cursor));
		cursor_take(cursor, 12); /* line size, sets and ways */
		size_t start = section->text->size;
		section_add_string(section, " ", "");
		struct cursor ahead = *cursor;
		ptrdiff_t size_length = (ptrdiff_t)strlen(cursor_feature_string(&ahead));
		strbuf_repeat(section->text, ' ', 16 - (ptrdiff_t)(section->text->size - start));
		strbuf_repeat(section->text, ' ', 8 - size_length);
		section_add_string(section, " ", " [");
		section_add_string(section, "", "]\n");
	}
}

void list_memory_topology(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	cursor_u64(cursor); /* the version */
	uint64_t block_size = cursor_u64(cursor), count = cursor_u64(cursor);
	strbuf_printf(section->text, "# memory nodes (nr %" PRIu64 ", block size 0x%" PRIx64 "):\n",
	              count, block_size);
	AUTO_VEC u64_vec blocks = {0};
	EACH_ITEM (section, count) {
		strbuf_printf(section->text, "#  %3" PRIu64 " [", cursor_u64(cursor));
		cursor_u64(cursor); /* the number of bits, which comes again */
		uint64_t present = 0;
		blocks.count = 0;
		for (uint64_t bits = cursor_u64(cursor); bits && !cursor->overrun; bits -= MIN(bits, 64)) {
			vec_push(&blocks, bit_field(cursor_u64(cursor), 0, MIN(bits, 64)));
			present += __builtin_popcountll(*vec_last(&blocks));
		}
		strbuf_byte_size(section->text, present * block_size);
		strbuf_puts(section->text, "]: ");
		bit_list_text(blocks.items, blocks.count, section->text);
		strbuf_putc(section->text, '\n');
	}
}

void list_hybrid_topology(struct section *section)
{
	strbuf_puts(section->text, "# hybrid cpu system:\n");
	EACH_ITEM (section, cursor_u32(&section->cursor)) {
		section_add_string(section, "# ", " cpu list : ");
		section_add_string(section, "", "\n");
	}
}

void list_cpu_domains(struct section *section)
{
	enum {
		FIRST_VERSION_WITH_NAMES = 17
	};
	struct cursor *cursor = &section->cursor;
	uint32_t version = cursor_u32(cursor), most = cursor_u32(cursor);
	strbuf_printf(section->text, "# schedstat version\t: %u\n# Maximum sched domains\t: %u\n",
	              version, most);
	while (cursor_left(cursor) >= 8) {
		uint32_t cpu = cursor_u32(cursor), count = cursor_u32(cursor);
		strbuf_printf(section->text, "# cpu\t\t: %u\n# nr_domains\t: %u\n", cpu, count);
		EACH_ITEM (section, count) {
			strbuf_printf(section->text, "# Domain\t\t: %u\n", cursor_u32(cursor));
			if (version >= FIRST_VERSION_WITH_NAMES)
				section_add_string(section, "# Domain name      : ", "\n");
			section_add_string(section, "# Domain cpu map   : ", "\n");
			section_add_string(section, "# Domain cpu list  : ", "\n");
		}
	}
}
