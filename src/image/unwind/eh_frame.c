#include "image/unwind/eh_frame.h"

#include <dwarf.h>

static struct error *find_by_segment(const struct elf_file *file, struct frame_section *section)
{
	const struct elf_segment *segment = elf_segment_of_type(file, PT_GNU_EH_FRAME);
	struct frame_section header = {.file = file};
	if (!segment || !elf_bytes_at(file, segment->address, &header.bytes))
		return NULL;
	header.address = segment->address;
	struct cursor cursor = elf_cursor(file, header.bytes);
	cursor_u8(&cursor);
	uint8_t encoding = cursor_u8(&cursor);
	cursor_u16(&cursor);
	section->address = frame_section_pointer(&header, &cursor, encoding);
	if (cursor.overrun || !elf_bytes_at(file, section->address, &section->bytes))
		return error_at(file->path, segment->offset, ".eh_frame_hdr points outside the file");
	section->file_offset = section->bytes.data - file->bytes.data;
	return NULL;
}

struct error *frame_section_open(const struct elf_file *file, bool is_debug_frame,
                                 struct frame_section *section)
{
	*section = (struct frame_section){.file = file, .is_debug_frame = is_debug_frame};
	if (!file->section_count && !is_debug_frame)
		return find_by_segment(file, section);
	struct elf_section *found =
	    elf_section_named(file, is_debug_frame ? ".debug_frame" : ".eh_frame");
	/* A module's .eh_frame is not relocated, so it does not say where its functions are. */
	if (!found || (file->type == ET_REL && !is_debug_frame))
		return NULL;
	section->address = found->address;
	section->file_offset = found->offset;
	section->has_known_size = true;
	return elf_section_bytes(file, found, &section->bytes);
}

static uint64_t read_number(const struct elf_file *file, struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return elf_word(file, cursor);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return cursor_sleb(cursor);
	case DW_EH_PE_udata2:
		return cursor_u16(cursor);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_u16(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

uint64_t frame_section_pointer(const struct frame_section *section, struct cursor *cursor,
                               uint8_t encoding)
{
	if (encoding == DW_EH_PE_omit)
		return 0;
	uint64_t location = section->address + (cursor->at - section->bytes.data);
	uint64_t value = read_number(section->file, cursor, encoding);
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		value += location;
	return section->file->is_64_bit ? value : (uint32_t)value;
}

/* What a CIE and an FDE begin with. */
struct record {
	struct cursor body; /* overrun if the record is cut short */
	uint64_t end, cie_offset;
	bool is_empty, is_cie;
};

static struct record read_record(const struct frame_section *section, uint64_t offset)
{
	struct cursor cursor = elf_cursor(section->file, section->bytes);
	cursor_take(&cursor, offset);
	uint64_t length = cursor_u32(&cursor);
	bool is_wide = length == UINT32_MAX;
	if (is_wide)
		length = cursor_u64(&cursor);
	uint64_t id_offset = cursor.at - section->bytes.data;
	struct record record = {.body = elf_cursor(section->file, cursor_bytes(&cursor, length)),
	                        .end = id_offset + length,
	                        .is_empty = !length && !cursor.overrun};
	if (record.is_empty)
		return record;
	/* In .eh_frame the id has four bytes whatever the length has. */
	uint64_t id =
	    is_wide && section->is_debug_frame ? cursor_u64(&record.body) : cursor_u32(&record.body);
	record.is_cie = section->is_debug_frame ? id == (is_wide ? UINT64_MAX : UINT32_MAX) : id == 0;
	record.cie_offset = section->is_debug_frame ? id : id_offset - id;
	return record;
}

static void read_augmentation(const struct frame_section *section, const char *letters,
                              struct cursor *data, struct frame_cie *cie)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			cie->pointer_encoding = cursor_u8(data);
		else if (*letters == 'P')
			frame_section_pointer(section, data, cursor_u8(data));
		else if (*letters == 'L')
			cursor_u8(data);
		else if (*letters == 'S')
			cie->is_signal_frame = true;
	}
}

static bool read_cie(struct frame_section *section, uint64_t offset)
{
	if (offset >= section->bytes.size)
		return false;
	if (section->cie.offset_plus_one == offset + 1)
		return true;
	struct record record = read_record(section, offset);
	struct cursor *body = &record.body;
	struct frame_cie cie = {.offset_plus_one = offset + 1};
	uint8_t version = cursor_u8(body);
	const char *augmentation = cursor_string(body);
	if (version >= 4)
		cursor_u16(body); /* the sizes of an address and of a segment selector */
	cie.code_alignment = cursor_uleb(body);
	cie.data_alignment = cursor_sleb(body);
	cie.return_register = version == 1 ? cursor_u8(body) : cursor_uleb(body);
	cie.has_augmentation_data = *augmentation == 'z';
	struct cursor data = elf_cursor(
	    section->file, cursor_bytes(body, cie.has_augmentation_data ? cursor_uleb(body) : 0));
	read_augmentation(section, augmentation, &data, &cie);
	cie.instructions = cursor_bytes(body, cursor_left(body));
	section->cie = cie;
	if (record.is_cie && !body->overrun && !data.overrun)
		return true;
	section->cie.offset_plus_one = 0;
	return false;
}

static bool read_fde(struct frame_section *section, struct record *record,
                     struct frame_entry *entry)
{
	struct cursor *body = &record->body;
	if (body->overrun || !read_cie(section, record->cie_offset))
		return false;
	entry->start = frame_section_pointer(section, body, section->cie.pointer_encoding);
	entry->end = entry->start + read_number(section->file, body, section->cie.pointer_encoding);
	if (section->cie.has_augmentation_data)
		cursor_take(body, cursor_uleb(body));
	entry->instructions = cursor_bytes(body, cursor_left(body));
	return !body->overrun;
}

bool frame_section_next(struct frame_section *section, uint64_t *offset, struct frame_entry *entry,
                        struct error **error)
{
	*error = NULL;
	/* A tool that rewrites a binary may append entries after the terminator, or anything else. */
	for (bool has_ended = false; *offset < section->bytes.size;) {
		struct record record = read_record(section, *offset);
		has_ended |= record.is_empty && !section->is_debug_frame;
		if (has_ended && !section->has_known_size)
			return false;
		entry->offset = *offset;
		*offset = record.end;
		if (record.is_empty || (record.is_cie && !record.body.overrun))
			continue;
		if (read_fde(section, &record, entry))
			return true;
		*offset = section->bytes.size;
		if (has_ended)
			return false;
		*error = error_at(section->file->path, section->file_offset + entry->offset,
		                  "a malformed entry in %s",
		                  section->is_debug_frame ? ".debug_frame" : ".eh_frame");
	}
	return false;
}

/* An FDE finds its CIE by a distance, so any bytes around both will do for their section. */
static bool open_segment_around(const struct elf_file *file, uint64_t address,
                                struct frame_section *section)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const struct elf_segment *segment = &file->segments[i];
		if (segment->type != PT_LOAD || address - segment->address >= segment->file_size)
			continue;
		*section = (struct frame_section){
		    .file = file, .address = segment->address, .file_offset = segment->offset};
		return bytes_slice(file->bytes, segment->offset, segment->file_size, &section->bytes);
	}
	return false;
}

/* The table has two words for each function: its start and its FDE, both from the header's. */
static uint64_t table_word(const struct frame_section *header, const uint8_t *table, size_t index)
{
	uint64_t value = header->address + (int32_t)load_u32(table + 4 * index, header->file->swap);
	return header->file->is_64_bit ? value : (uint32_t)value;
}

bool frame_header_find(const struct elf_file *file, uint64_t address, struct frame_section *section,
                       struct frame_entry *entry)
{
	const struct elf_segment *segment = elf_segment_of_type(file, PT_GNU_EH_FRAME);
	struct frame_section header = {.file = file, .address = segment ? segment->address : 0};
	if (!segment || !bytes_slice(file->bytes, segment->offset, segment->file_size, &header.bytes))
		return false;
	struct cursor cursor = elf_cursor(file, header.bytes);
	uint8_t version = cursor_u8(&cursor), section_encoding = cursor_u8(&cursor);
	uint8_t count_encoding = cursor_u8(&cursor), table_encoding = cursor_u8(&cursor);
	frame_section_pointer(&header, &cursor, section_encoding);
	uint64_t count = frame_section_pointer(&header, &cursor, count_encoding), low = 0, high = count;
	const uint8_t *table = cursor_take_array(&cursor, high, 8);
	if (!table || cursor.overrun || version != 1 ||
	    table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		if (table_word(&header, table, 2 * middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	uint64_t place = low ? table_word(&header, table, 2 * low - 1) : 0;
	if (!place || !open_segment_around(file, place, section))
		return false;
	entry->offset = place - section->address;
	struct record record = read_record(section, entry->offset);
	if (record.is_empty || record.is_cie || !read_fde(section, &record, entry) ||
	    entry->start < table_word(&header, table, 2 * low - 2))
		return false;
	if (low < count)
		entry->end = MIN(entry->end, table_word(&header, table, 2 * low));
	return entry->start <= address && address < entry->end;
}
