#include "commands/inspect/record_text.h"

#include "arch/registers.h"
#include "base/text.h"
#include "perfdata/records.h"

#include <inttypes.h>
#include <sys/mman.h>

void strbuf_permissions(struct strbuf *text, uint32_t prot, uint32_t flags)
{
	strbuf_putc(text, prot & PROT_READ ? 'r' : '-');
	strbuf_putc(text, prot & PROT_WRITE ? 'w' : '-');
	strbuf_putc(text, prot & PROT_EXEC ? 'x' : '-');
	strbuf_putc(text, flags & MAP_SHARED ? 's' : 'p');
}

void strbuf_hex_row(struct strbuf *text, const uint8_t *bytes, size_t count, size_t width)
{
	char *row = memset(strbuf_extend(text, 4 * width + 3), ' ', 4 * width + 2);
	for (size_t i = 0; i < count; i++) {
		row[3 * i + 1] = "0123456789abcdef"[bytes[i] >> 4];
		row[3 * i + 2] = "0123456789abcdef"[bytes[i] & 15];
		row[3 * width + 2 + i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.');
	}
	row[4 * width + 2] = '\n';
}

const char *register_text(const struct recording *recording, unsigned number)
{
	return (recording->arch ? arch_register_name(recording->arch, number) : NULL) ?: "unknown";
}

static void add_mapping(const struct record *record, const struct mmap_record *mmap,
                        struct strbuf *text)
{
	strbuf_printf(text, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, mmap->pid, mmap->tid,
	              mmap->start, mmap->size, mmap->page_offset);
	if (record->type == RECORD_MMAP) {
		strbuf_puts(text, record->misc & MISC_MMAP_DATA ? "]: r" : "]: x");
	} else {
		if (record->misc & MISC_MMAP_BUILD_ID)
			strbuf_printf(text, " <%s>]: ", build_id_format(&mmap->build_id).text);
		else
			strbuf_printf(text, " %02x:%02x %" PRIu64 " %" PRIu64 "]: ", mmap->major, mmap->minor,
			              mmap->inode, mmap->inode_generation);
		strbuf_permissions(text, mmap->prot, mmap->flags);
	}
	strbuf_putc(text, ' ');
	strbuf_puts_visible(text, mmap->path);
}

static void add_namespaces(struct cursor *fields, struct strbuf *text)
{
	static const char *const names[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
	int32_t pid = (int32_t)cursor_u32(fields), tid = (int32_t)cursor_u32(fields);
	uint64_t count = cursor_u64(fields);
	strbuf_printf(text, " %d/%d - nr_namespaces: %" PRIu64 "\n\t\t[", pid, tid, count);
	for (unsigned i = 0; i < count && !fields->overrun; i++) {
		uint64_t device = cursor_u64(fields), inode = cursor_u64(fields);
		strbuf_printf(text, "%s%s%u/%s: %" PRIu64 "/%#" PRIx64, i ? ", " : "",
		              i && i % 4 == 0 ? "\n\t\t " : "", i,
		              i < ARRAY_COUNT(names) ? names[i] : "UNKNOWN", device, inode);
	}
	strbuf_putc(text, ']');
}

static void add_switch(const struct record *record, struct cursor *fields, struct strbuf *text)
{
	bool out = record->misc & MISC_SWITCH_OUT, preempted = record->misc & MISC_SWITCH_PREEMPT;
	strbuf_printf(text, " %-11s", !out ? "IN" : preempted ? "OUT preempt" : "OUT");
	if (record->type == RECORD_SWITCH_CPU_WIDE) {
		int32_t pid = (int32_t)cursor_u32(fields), tid = (int32_t)cursor_u32(fields);
		strbuf_printf(text, "  %s pid/tid: %5d/%-5d", out ? "next" : "prev", pid, tid);
	}
}

static void add_aux(struct cursor *fields, struct strbuf *text)
{
	uint64_t offset = cursor_u64(fields), size = cursor_u64(fields), flags = cursor_u64(fields);
	strbuf_printf(text, " offset: %#" PRIx64 " size: %#" PRIx64 " flags: %#" PRIx64 " [", offset,
	              size, flags);
	/* truncated, overwritten, partial, collision */
	for (unsigned bit = 0; bit < 4; bit++)
		if (flags & BIT(bit))
			strbuf_putc(text, "TOPC"[bit]);
	strbuf_putc(text, ']');
}

static void add_poked_bytes(const char *label, struct bytes bytes, struct strbuf *text)
{
	for (size_t i = 0; i < bytes.size; i++) {
		if (i % 16 == 0)
			strbuf_printf(text, "\n%15s bytes:", label);
		strbuf_printf(text, " %02x", bytes.data[i]);
	}
}

static void add_text_poke(const struct session *session, struct timeline_reader *timeline,
                          struct moment moment, struct cursor *fields, struct strbuf *text)
{
	uint64_t address = cursor_u64(fields), place;
	unsigned old_size = cursor_u16(fields), new_size = cursor_u16(fields);
	strbuf_printf(text, " %" PRIx64 " ", address);
	const struct mapping *mapping =
	    timeline_mapping(timeline, timeline_task(timeline, 0, 0, moment), MODE_KERNEL, address);
	struct image *image = mapping ? image_set_get(session->images, mapping->image) : NULL;
	if (image && image_offset_to_address(image, address - mapping->bias, &place)) {
		const struct symbol *symbol = image_symbol_at(image, place);
		if (symbol) {
			strbuf_puts_visible(text, image_symbol_name(image, symbol));
			strbuf_printf(text, "+0x%" PRIx64, place - symbol->start);
		}
	}
	strbuf_printf(text, " old len %u new len %u", old_size, new_size);
	add_poked_bytes("Old", cursor_bytes(fields, old_size), text);
	add_poked_bytes("New", cursor_bytes(fields, new_size), text);
}

static void add_padded_string(struct cursor *fields, size_t size, int width, struct strbuf *text)
{
	struct bytes room = cursor_bytes(fields, size);
	size_t length = strnlen((const char *)room.data, room.size);
	strbuf_repeat(text, ' ', width - (ptrdiff_t)length);
	strbuf_add_visible(text, (const char *)room.data, length);
}

static void add_bpf_metadata(struct cursor *fields, struct strbuf *text)
{
	enum {
		NAME_SIZE = 512,
		KEY_SIZE = 64,
		VALUE_SIZE = 256
	};
	strbuf_puts(text, " prog ");
	add_padded_string(fields, NAME_SIZE, 0, text);
	uint64_t count = cursor_u64(fields);
	for (unsigned i = 0; i < count && !fields->overrun; i++) {
		strbuf_printf(text, "\n  entry %u: ", i);
		add_padded_string(fields, KEY_SIZE, 20, text);
		strbuf_puts(text, " = ");
		add_padded_string(fields, VALUE_SIZE, 0, text);
	}
}

static void add_decoded(const struct record *record, const struct decoded_record *decoded,
                        struct strbuf *text)
{
	switch (record->type) {
	case RECORD_MMAP:
	case RECORD_MMAP2:
		add_mapping(record, &decoded->mmap, text);
		break;
	case RECORD_COMM:
		strbuf_puts(text, record->misc & MISC_COMM_EXEC ? " exec: " : ": ");
		strbuf_puts_visible(text, decoded->comm.name);
		strbuf_printf(text, ":%d/%d", decoded->comm.pid, decoded->comm.tid);
		break;
	case RECORD_FORK:
	case RECORD_EXIT:
		strbuf_printf(text, "(%d:%d):(%d:%d)", decoded->task.pid, decoded->task.tid,
		              decoded->task.parent_pid, decoded->task.parent_tid);
		break;
	case RECORD_KSYMBOL:
		strbuf_printf(text, " addr %" PRIx64 " len %u type %u flags 0x%x name ",
		              decoded->ksymbol.address, decoded->ksymbol.size, decoded->ksymbol.type,
		              decoded->ksymbol.flags);
		strbuf_puts_visible(text, decoded->ksymbol.name);
		break;
	case RECORD_CGROUP:
		strbuf_printf(text, " cgroup: %" PRIu64 " ", decoded->cgroup.id);
		strbuf_puts_visible(text, decoded->cgroup.path);
		break;
	default:
		break;
	}
}

static void add_fields(const struct record *record, struct cursor *fields, struct strbuf *text)
{
	switch (record->type) {
	case RECORD_NAMESPACES:
		add_namespaces(fields, text);
		break;
	case RECORD_SWITCH:
	case RECORD_SWITCH_CPU_WIDE:
		add_switch(record, fields, text);
		break;
	case RECORD_AUX:
		add_aux(fields, text);
		break;
	case RECORD_AUX_OUTPUT_HW_ID:
		strbuf_printf(text, " hw_id: %#" PRIx64, cursor_u64(fields));
		break;
	case RECORD_ITRACE_START:
		strbuf_printf(text, " pid: %u", cursor_u32(fields));
		strbuf_printf(text, " tid: %u", cursor_u32(fields));
		break;
	case RECORD_LOST:
		cursor_u64(fields); /* the event's id */
		strbuf_printf(text, " lost %" PRIu64, cursor_u64(fields));
		break;
	case RECORD_BPF_EVENT:
		strbuf_printf(text, " type %u", cursor_u16(fields));
		strbuf_printf(text, ", flags %u", cursor_u16(fields));
		strbuf_printf(text, ", id %u", cursor_u32(fields));
		break;
	case RECORD_BPF_METADATA:
		add_bpf_metadata(fields, text);
		break;
	default:
		break;
	}
}

struct error *record_text(const struct session *session, struct timeline_reader *timeline,
                          const struct record *record, struct strbuf *text)
{
	const struct recording *recording = &session->recording;
	struct cursor fields = cursor_over(record->body, recording->swap);
	struct decoded_record decoded = {0};
	if (record->type < RECORD_TOOL_START) {
		TRY(record_decode(recording, record, &decoded));
		TRY(record_split(recording, record, &fields, &decoded.trailer));
	}
	add_decoded(record, &decoded, text);
	add_fields(record, &fields, text);
	if (record->type == RECORD_TEXT_POKE)
		add_text_poke(session, timeline, (struct moment){decoded.trailer.time, record->position},
		              &fields, text);
	strbuf_putc(text, '\n');
	return fields.overrun ? record_too_short(recording, record) : NULL;
}
