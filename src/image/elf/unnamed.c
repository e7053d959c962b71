#include "image/elf/unnamed.h"

#include <dwarf.h>

enum {
	TABLE_ENTRY_SIZE = 8, /* where a function starts, and where its FDE is */
	BLOCK = 8,            /* entries that the directory takes as one */
	MANY_FUNCTIONS = 64,  /* their FDEs have brought in most of the pages of the others */
	RELEASES = 8,
};

/* Only in the encoding that every linker writes. */
static bool find_table(struct unnamed_functions *functions)
{
	const struct elf_file *file = functions->file;
	const struct elf_segment *segment = elf_segment_of_type(file, PT_GNU_EH_FRAME);
	struct bytes header;
	if (!segment || !bytes_slice(file->bytes, segment->offset, segment->file_size, &header))
		return false;
	static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
	                                DW_EH_PE_datarel | DW_EH_PE_sdata4};
	struct cursor cursor = elf_cursor(file, header);
	cursor_take(&cursor, sizeof usual + 4);
	struct bytes table = cursor_bytes(&cursor, (uint64_t)cursor_u32(&cursor) * TABLE_ENTRY_SIZE);
	if (cursor.overrun || memcmp(header.data, usual, sizeof usual) != 0)
		return false;
	functions->table = table;
	functions->table_base = segment->address;
	functions->count = table.size / TABLE_ENTRY_SIZE;
	return true;
}

static struct error *read_frame_ranges(struct unnamed_functions *functions)
{
	struct frame_entry entry;
	struct error *error = NULL;
	for (uint64_t offset = 0; frame_section_next(&functions->frames, &offset, &entry, &error);)
		if (entry.start && entry.start < entry.end)
			vec_push(&functions->ranges, (struct sort_pair){entry.start, entry.end});
	return error;
}

/* An entry of .ARM.exidx holds only a start: it reaches to the next, or to its section's end. */
static struct error *read_arm_ranges(struct unnamed_functions *functions)
{
	const struct elf_file *file = functions->file;
	struct elf_section *table = elf_section_of_type(file, SHT_ARM_EXIDX);
	struct bytes entries;
	TRY(elf_section_bytes(file, table, &entries));
	for (size_t at = 0; at + 8 <= entries.size; at += 8) {
		int64_t distance = sign_extend(load_u32(entries.data + at, file->swap), 31);
		uint32_t start = (table->address + at + distance) & ~UINT64_C(1);
		const struct elf_section *section = elf_section_at(file, start);
		if (section && section->flags & SHF_EXECINSTR)
			vec_push(&functions->ranges,
			         (struct sort_pair){start, section->address + section->size});
	}
	return NULL;
}

static struct error *read_entries(struct unnamed_functions *functions)
{
	TRY(frame_section_open(functions->file, false, &functions->frames));
	if (functions->file->machine == EM_ARM)
		TRY(read_arm_ranges(functions));
	if (functions->ranges.count || !find_table(functions))
		TRY(read_frame_ranges(functions));
	return NULL;
}

static uint64_t table_address(const struct unnamed_functions *functions, size_t index, size_t field)
{
	const uint8_t *at = functions->table.data + index * TABLE_ENTRY_SIZE + field * 4;
	return functions->table_base + sign_extend(load_u32(at, functions->file->swap), 32);
}

static uint64_t start_of(const void *items, size_t index)
{
	const struct unnamed_functions *functions = items;
	return functions->table.size ? table_address(functions, index, 0)
	                             : functions->ranges.items[index].key;
}

static uint64_t start_of_block(const void *items, size_t block)
{
	return start_of(items, block * BLOCK);
}

static void make_index(void *argument)
{
	struct unnamed_functions *functions = argument;
	runtime_say_error(functions->runtime, SEVERITY_DAMAGE, read_entries(functions));
	sort_pairs(functions->ranges.items, functions->ranges.count);
	functions->count += functions->ranges.count;
	functions->made = xcalloc_filled_soon(functions->count, sizeof *functions->made);
	directory_build(&functions->directory, (functions->count + BLOCK - 1) / BLOCK, start_of_block,
	                functions);
}

/* Returns 0 unless the FDE has the usual encoding, which shows in its giving the listed start. */
static uint32_t usual_size(const struct unnamed_functions *functions, size_t index)
{
	enum {
		START_AT = 8,
		SIZE_AT = 12
	};
	uint64_t place = table_address(functions, index, 1);
	bool swap = functions->file->swap;
	struct bytes fde;
	if (!bytes_slice(functions->frames.bytes, place - functions->frames.address, SIZE_AT + 4, &fde))
		return 0;
	uint64_t start = place + START_AT + sign_extend(load_u32(fde.data + START_AT, swap), 32);
	uint32_t size = load_u32(fde.data + SIZE_AT, swap);
	return start == table_address(functions, index, 0) && size <= INT32_MAX ? size : 0;
}

/* One pass in order costs less than many single reads, and lets the FDEs' pages go for good. */
static void read_all_sizes(struct unnamed_functions *functions)
{
	struct bytes file = functions->file->mapping.bytes, frames = functions->frames.bytes;
	uint32_t *sizes = xmalloc_filled_soon(functions->count, sizeof *sizes);
	for (size_t part = 1, index = 0; part <= RELEASES; part++) {
		for (; index < functions->count * part / RELEASES; index++)
			sizes[index] = usual_size(functions, index);
		if (part == RELEASES)
			functions->sizes = sizes;
		if ((uintptr_t)frames.data - (uintptr_t)file.data < file.size)
			file_release_pages(frames);
	}
}

/* Returns 0 if the entry is malformed. */
static uint64_t end_of(const struct unnamed_functions *functions, size_t index)
{
	if (!functions->table.size)
		return functions->ranges.items[index].value;
	const uint32_t *sizes = functions->sizes;
	uint32_t size = sizes ? sizes[index] : usual_size(functions, index);
	if (size)
		return start_of(functions, index) + size;
	struct frame_section frames = functions->frames;
	uint64_t offset = table_address(functions, index, 1) - frames.address;
	struct frame_entry entry;
	struct error *error;
	if (frame_section_next(&frames, &offset, &entry, &error))
		return entry.end;
	runtime_say_error(functions->runtime, SEVERITY_DAMAGE, error);
	return 0;
}

/* Nearly every Arm instruction has the condition "always" in its top bits; few Thumb pairs do. */
static bool looks_like_thumb(const struct elf_file *file, const struct symbol *function)
{
	struct bytes code;
	if (function->start % 4 || !elf_bytes_at(file, function->start, &code))
		return true;
	size_t words = MIN(MIN(code.size, function->end - function->start) / 4, 8), always = 0;
	for (size_t i = 0; i < words; i++)
		always += code.data[4 * i + 3] >> 4 == 0xe;
	return always * 2 <= words;
}

/* Linkers merge neighbours in .ARM.exidx that unwind alike, so an entry may span many functions. */
static void write_name(const struct elf_file *file, const struct symbol *function,
                       struct strbuf *name)
{
	strbuf_puts(name, "0x");
	strbuf_hex(name, function->start, 0, ' ');
	if (file->machine == EM_ARM && elf_section_of_type(file, SHT_ARM_EXIDX)) {
		strbuf_puts(name, "-0x");
		strbuf_hex(name, function->end, 0, ' ');
	}
}

/* Another thread may have been faster. */
static const struct symbol *keep_function(struct unnamed_functions *functions, size_t index,
                                          struct symbol function)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	write_name(functions->file, &function, &name);
	LOCK_SCOPE(&functions->lock);
	if (!functions->made[index]) {
		function.name = arena_copy(&functions->arena, name.data, name.size);
		functions->made[index] =
		    memcpy(ARENA_NEW(&functions->arena, struct symbol), &function, sizeof function);
	}
	return functions->made[index];
}

/* It ends before whatever is next, and is empty if it starts in a named symbol. */
static const struct symbol *make_function(struct unnamed_functions *functions, size_t index)
{
	if (++functions->made_count == MANY_FUNCTIONS && functions->table.size)
		read_all_sizes(functions);
	uint64_t start = start_of(functions, index);
	uint64_t end = symbol_table_find(functions->named, start) ? 0 : end_of(functions, index);
	const symbol_vec *named = &functions->named->list;
	size_t next = symbol_table_count_at_most(functions->named, start);
	if (next < named->count)
		end = MIN(end, named->items[next].start);
	if (index + 1 < functions->count)
		end = MIN(end, start_of(functions, index + 1));
	struct symbol function = {
	    .start = start, .end = MAX(end, start), .origin = SYMBOL_UNNAMED, .type = STT_FUNC};
	function.is_thumb =
	    functions->file->machine == EM_ARM && looks_like_thumb(functions->file, &function);
	return keep_function(functions, index, function);
}

const struct symbol *unnamed_function_at(struct unnamed_functions *functions, uint64_t address)
{
	once_run(&functions->indexed, make_index, functions);
	size_t low = 0, high = functions->count;
	directory_narrow(&functions->directory, address, &low, &high);
	low = low ? (low - 1) * BLOCK : 0;
	high = MIN(high * BLOCK, functions->count);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (start_of(functions, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	const struct symbol *function = functions->made[low - 1];
	if (!function)
		function = make_function(functions, low - 1);
	return address < function->end ? function : NULL;
}

void unnamed_functions_free(struct unnamed_functions *functions)
{
	vec_free(&functions->ranges);
	free((void *)functions->made);
	free(functions->sizes);
	directory_free(&functions->directory);
	arena_free(&functions->arena);
}
