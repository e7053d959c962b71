#include "image/dwarf/line_table.h"

#include "base/text.h"
#include "image/dwarf/debug_info.h"
#include "image/dwarf/range_map.h"

#include <ctype.h>

struct file_entry {
	const char *name; /* NULL if it cannot be read */
	uint64_t folder;
	const uint8_t *md5;
	_Atomic(const struct source_file *) joined;
};

typedef VEC(struct file_entry) file_entry_vec;

/* The header of a table. */
struct line_files {
	struct dwarf_format format;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	const uint8_t *operand_counts;
	file_entry_vec folders, files; /* before DWARF 5, entry 0 of each is a blank */
	struct cursor program;
};

struct row {
	uint64_t address;
	uint32_t file, line, column, discriminator;
};

struct line_rows {
	VEC(struct row) rows;
	u32_vec sequence_starts; /* and the end of the last */
	address_range_vec sequences;
};

static void read_old_entries(struct cursor *cursor, bool are_files, file_entry_vec *entries)
{
	vec_add(entries);
	while (cursor_left(cursor) && *cursor->at) {
		struct file_entry *entry = vec_add(entries);
		entry->name = cursor_string(cursor);
		if (are_files) {
			entry->folder = dwarf_uleb(cursor);
			dwarf_uleb(cursor); /* time */
			dwarf_uleb(cursor); /* size */
		}
	}
	cursor_u8(cursor);
}

static void read_entries(struct dwarf_unit *unit, struct dwarf_format format, struct cursor *cursor,
                         file_entry_vec *entries)
{
	struct attribute fields[UINT8_MAX];
	unsigned field_count = cursor_u8(cursor);
	for (unsigned i = 0; i < field_count; i++) {
		fields[i].name = dwarf_uleb(cursor);
		fields[i].form = dwarf_uleb(cursor);
	}
	uint64_t count = dwarf_uleb(cursor);
	if (count > cursor_left(cursor))
		cursor_fail(cursor);
	while (count-- && !cursor->overrun) {
		struct file_entry *entry = vec_add(entries);
		for (unsigned i = 0; i < field_count; i++) {
			struct attribute value = fields[i];
			form_read(cursor, format, &value);
			if (value.name == DW_LNCT_path)
				entry->name = unit_string(unit, &value);
			else if (value.name == DW_LNCT_directory_index)
				entry->folder = value.number;
			else if (value.name == DW_LNCT_MD5 && value.form == DW_FORM_data16)
				entry->md5 = value.data;
		}
	}
}

/* Returns the cause of a fault, or NULL. */
static const char *read_header(struct dwarf_unit *unit, struct line_files *table)
{
	struct cursor section = dwarf_cursor(unit->file, DEBUG_LINE, unit->line_offset);
	struct dwarf_format *format = &table->format;
	struct cursor cursor = dwarf_take_contribution(&section, &format->offset_size);
	if (cursor.overrun)
		return "runs past the end of the section";
	format->version = cursor_u16(&cursor);
	if (format->version < 2 || format->version > 5)
		return "has a version other than 2 to 5";
	format->address_size = unit->format.address_size;
	if (format->version == 5)
		cursor_take(&cursor, 2); /* the sizes of addresses and segments */
	uint64_t header_size = dwarf_number(&cursor, format->offset_size);
	struct cursor header = cursor_over(cursor_bytes(&cursor, header_size), cursor.swap);
	table->program = cursor;

	table->instruction_size = cursor_u8(&header);
	cursor_take(&header, format->version >= 4 ? 2 : 1); /* VLIW operations; default_is_stmt */
	table->line_base = (int8_t)cursor_u8(&header);
	table->line_range = cursor_u8(&header);
	table->opcode_base = cursor_u8(&header);
	table->operand_counts = cursor_take(&header, table->opcode_base - UINT64_C(1));
	if (format->version == 5) {
		read_entries(unit, *format, &header, &table->folders);
		read_entries(unit, *format, &header, &table->files);
	} else {
		read_old_entries(&header, false, &table->folders);
		read_old_entries(&header, true, &table->files);
	}
	if (header.overrun)
		return "has a malformed header";
	return table->line_range ? NULL : "has a line range of 0";
}

static void free_files(struct dwarf_unit *unit)
{
	if (!unit->files)
		return;
	vec_free(&unit->files->folders);
	vec_free(&unit->files->files);
	free(unit->files);
	unit->files = NULL;
}

static void read_files(void *argument)
{
	struct dwarf_unit *unit = argument;
	unit_open(unit);
	if (!unit->has_lines)
		return;
	unit->files = NEW(struct line_files);
	const char *fault = read_header(unit, unit->files);
	if (fault) {
		dwarf_damaged(unit->file, DEBUG_LINE, unit->line_offset, "the line table %s", fault);
		free_files(unit);
	}
}

/* A Windows path counts too, as a cross compiler may have written one. */
static bool is_absolute(const char *path)
{
	return path[0] == '/' || text_starts_with(path, "\\\\") ||
	       (isalpha((unsigned char)path[0]) && path[1] == ':' && path[2] && strchr("/\\", path[2]));
}

static void append_component(struct strbuf *path, const char *component)
{
	if (!component || !*component)
		return;
	if (is_absolute(component))
		path->size = 0;
	if (path->size && path->data[path->size - 1] != '/')
		strbuf_putc(path, '/');
	strbuf_puts(path, component);
}

static const struct source_file *join_path(struct dwarf_unit *unit, const struct file_entry *entry)
{
	const struct line_files *table = unit->files;
	AUTO(strbuf_free) struct strbuf path = {0};
	if (table->format.version < 5 || entry->folder)
		append_component(&path, unit->folder);
	if (entry->folder < table->folders.count)
		append_component(&path, table->folders.items[entry->folder].name);
	append_component(&path, entry->name);
	return debug_source_file(unit->file->owner, strbuf_string(&path), entry->md5);
}

const struct source_file *unit_source_file(struct dwarf_unit *unit, uint64_t number)
{
	once_run(&unit->files_read, read_files, unit);
	if (!unit->files || number >= unit->files->files.count)
		return NULL;
	struct file_entry *entry = &unit->files->files.items[number];
	const struct source_file *file = atomic_load_explicit(&entry->joined, memory_order_acquire);
	if (!file && entry->name) {
		file = join_path(unit, entry);
		atomic_store_explicit(&entry->joined, file, memory_order_release);
	}
	return file;
}

struct machine {
	struct dwarf_unit *unit;
	struct line_rows *table;
	struct cursor cursor;
	struct row row;
	size_t first_row; /* of the sequence */
};

static const struct row initial_row = {.file = 1, .line = 1};

/* Of several rows for one address, the last holds. */
static inline void emit_row(struct machine *machine)
{
	__auto_type rows = &machine->table->rows;
	if (rows->count > machine->first_row && vec_last(rows)->address == machine->row.address)
		rows->count--;
	vec_push(rows, machine->row);
	machine->row.discriminator = 0;
}

static void end_sequence(struct machine *machine)
{
	struct line_rows *table = machine->table;
	uint64_t end = machine->row.address;
	uint64_t start = table->rows.count > machine->first_row
	                     ? table->rows.items[machine->first_row].address
	                     : end;
	if (debug_is_live(machine->unit->file->owner, start, end)) {
		vec_push(&table->sequences,
		         (struct address_range){start, end, table->sequence_starts.count - 1});
		vec_push(&table->sequence_starts, table->rows.count);
		machine->first_row = table->rows.count;
	}
	table->rows.count = machine->first_row;
	machine->row = initial_row;
}

static void run_extended(struct machine *machine)
{
	struct bytes bytes = cursor_bytes(&machine->cursor, dwarf_uleb(&machine->cursor));
	struct cursor operands = cursor_over(bytes, machine->cursor.swap);
	switch (cursor_u8(&operands)) {
	case DW_LNE_end_sequence:
		end_sequence(machine);
		break;
	case DW_LNE_set_address:
		machine->row.address = dwarf_number(&operands, MIN(cursor_left(&operands), 8));
		break;
	case DW_LNE_set_discriminator:
		machine->row.discriminator = dwarf_uleb(&operands);
		break;
	}
}

static inline void run_standard(struct machine *machine, const struct line_files *header,
                                unsigned opcode)
{
	struct cursor *cursor = &machine->cursor;
	struct row *row = &machine->row;
	switch (opcode) {
	case 0:
		run_extended(machine);
		break;
	case DW_LNS_copy:
		emit_row(machine);
		break;
	case DW_LNS_advance_pc:
		row->address += dwarf_uleb(cursor) * header->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)cursor_sleb(cursor);
		break;
	case DW_LNS_set_file:
		row->file = dwarf_uleb(cursor);
		break;
	case DW_LNS_set_column:
		row->column = dwarf_uleb(cursor);
		break;
	case DW_LNS_const_add_pc:
		row->address += (255 - header->opcode_base) / header->line_range * header->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += cursor_u16(cursor);
		break;
	default:
		for (unsigned left = header->operand_counts[opcode - 1]; left; left--)
			dwarf_uleb(cursor);
	}
}

static void read_rows(void *argument)
{
	struct dwarf_unit *unit = argument;
	once_run(&unit->files_read, read_files, unit);
	const struct line_files *header = unit->files;
	if (!header)
		return;
	unit->rows = NEW(struct line_rows);
	vec_push(&unit->rows->sequence_starts, 0);
	struct machine machine = {
	    .unit = unit, .table = unit->rows, .cursor = header->program, .row = initial_row};
	while (cursor_left(&machine.cursor)) {
		unsigned opcode = cursor_u8(&machine.cursor);
		if (opcode < header->opcode_base) {
			run_standard(&machine, header, opcode);
			continue;
		}
		opcode -= header->opcode_base;
		machine.row.address += opcode / header->line_range * header->instruction_size;
		machine.row.line += header->line_base + opcode % header->line_range;
		emit_row(&machine);
	}
	if (machine.cursor.overrun || unit->rows->rows.count > machine.first_row)
		dwarf_damaged(unit->file, DEBUG_LINE, unit->line_offset,
		              "the line table ends in the middle of a sequence");
	ranges_flatten(&unit->rows->sequences, FIRST_RANGE_WINS);
}

struct source_position unit_line_at(struct dwarf_unit *unit, uint64_t address)
{
	once_run(&unit->rows_read, read_rows, unit);
	const struct line_rows *table = unit->rows;
	uint32_t sequence = table ? ranges_owner_at(&table->sequences, address) : NO_ID;
	if (sequence == NO_ID)
		return (struct source_position){0};
	const uint32_t *bounds = &table->sequence_starts.items[sequence];
	const struct row *rows = &table->rows.items[bounds[0]];
	size_t after = count_at_most(rows, bounds[1] - bounds[0], sizeof *rows, address);
	const struct row *row = &rows[after ? after - 1 : 0];
	const struct source_file *file = unit_source_file(unit, row->file);
	if (!file) {
		unit_damaged(unit, "lines of a file that its line table does not name");
		return (struct source_position){0};
	}
	return (struct source_position){.file = file,
	                                .line = row->line,
	                                .column = row->column,
	                                .discriminator = row->discriminator};
}

void unit_free_lines(struct dwarf_unit *unit)
{
	free_files(unit);
	if (!unit->rows)
		return;
	vec_free(&unit->rows->rows);
	vec_free(&unit->rows->sequence_starts);
	vec_free(&unit->rows->sequences);
	free(unit->rows);
}
