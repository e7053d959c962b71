#include "image/jit_dump.h"

#include "base/cursor.h"
#include "base/key_table.h"
#include "base/sort.h"
#include "base/text.h"

enum {
	MAGIC = 0x4A695444,
	FILE_HEADER_SIZE = 40,
	RECORD_HEADER_SIZE = 16,
	FLAG_ARCH_TIMESTAMP = 1,
	LINE_BIAS = 0x40, /* the size of an ELF header */
};

enum record_type {
	CODE_LOAD,
	CODE_MOVE,
	CODE_DEBUG_INFO,
};

struct reader {
	struct jit_dump *dump;
	struct key_table by_index; /* from the writer's number for a function to its last placement */
	uint64_t time;             /* of the record being read */
	size_t first_waiting_line; /* lines come before the code that they describe */
};

/* Node.js 20 writes garbage for some paths, with zeros in it, which derails the later entries. */
static bool has_sound_lines(const struct jit_dump *dump, const struct jit_function *function)
{
	for (size_t i = function->first_line; i < dump->lines.count; i++)
		if (dump->lines.items[i].address - function->start > function->size + LINE_BIAS)
			return false;
	return true;
}

static void read_load(struct reader *reader, struct cursor *body)
{
	struct jit_dump *dump = reader->dump;
	cursor_take(body, 16); /* pid, tid and a second address */
	struct jit_function function = {.start = cursor_u64(body)};
	function.compiled_at = function.start;
	function.size = cursor_u64(body);
	uint64_t index = cursor_u64(body);
	function.name = cursor_string(body);
	function.code = cursor_take(body, function.size);
	function.first_line = reader->first_waiting_line;
	if (has_sound_lines(dump, &function))
		function.line_count = dump->lines.count - function.first_line;
	reader->first_waiting_line = dump->lines.count;
	if (body->overrun || !function.size || function.start >= JIT_SPARE_ADDRESSES / 2)
		return;
	*key_table_at(&reader->by_index, &index) = dump->placements.count;
	vec_push(&dump->placements, (struct jit_placement){.time = reader->time,
	                                                   .start = function.start,
	                                                   .size = function.size,
	                                                   .function = dump->functions.count});
	vec_push(&dump->functions, function);
}

static void read_move(struct reader *reader, struct cursor *body)
{
	struct jit_dump *dump = reader->dump;
	cursor_take(body, 24); /* pid, tid and two addresses */
	uint64_t start = cursor_u64(body);
	cursor_u64(body);
	uint64_t index = cursor_u64(body);
	uint32_t id = key_table_find(&reader->by_index, &index);
	if (body->overrun || id == NO_ID || start >= JIT_SPARE_ADDRESSES / 2)
		return;
	uint64_t *last = key_table_values(&reader->by_index, id);
	struct jit_placement moved = dump->placements.items[*last];
	moved.moved_from = moved.start;
	moved.start = start;
	moved.time = reader->time;
	*last = dump->placements.count;
	vec_push(&dump->placements, moved);
}

static void read_lines(struct reader *reader, struct cursor *body)
{
	struct jit_dump *dump = reader->dump;
	dump->lines.count = reader->first_waiting_line;
	cursor_u64(body);
	const char *previous = "";
	for (uint64_t left = cursor_u64(body); left && !body->overrun; left--) {
		struct jit_line line = {.address = cursor_u64(body)};
		line.line = cursor_u32(body);
		cursor_u32(body);
		line.path = cursor_string(body);
		if (text_equal(line.path, "\xff") || text_equal(line.path, previous))
			line.path = previous;
		previous = line.path;
		vec_push(&dump->lines, line);
	}
}

static struct error *read_records(struct reader *reader, const char *path, struct cursor *cursor)
{
	while (cursor_left(cursor)) {
		uint64_t offset = cursor->at - reader->dump->file.bytes.data;
		uint32_t type = cursor_u32(cursor), size = cursor_u32(cursor);
		reader->time = cursor_u64(cursor);
		/* A writer that still runs, or was killed, leaves part of a record or unused space. */
		if (cursor->overrun || (!type && !size))
			return NULL;
		if (size < RECORD_HEADER_SIZE)
			return error_at(path, offset, "a record of only %u bytes", size);
		struct cursor body =
		    cursor_over(cursor_bytes(cursor, size - RECORD_HEADER_SIZE), cursor->swap);
		if (cursor->overrun)
			return NULL;
		if (type == CODE_LOAD)
			read_load(reader, &body);
		else if (type == CODE_MOVE)
			read_move(reader, &body);
		else if (type == CODE_DEBUG_INFO)
			read_lines(reader, &body);
		if (body.overrun)
			return error_at(path, offset, "a record's content is longer than the record");
	}
	return NULL;
}

/*
 * V8 and LLVM add to the address of every line, to make up for a fault of older perf injects; other
 * writers do not. The file does not say which, but some function's lines begin at its first byte.
 */
static uint64_t find_line_bias(const struct jit_dump *dump)
{
	uint64_t least = UINT64_MAX;
	vec_each (function, &dump->functions)
		if (function->line_count)
			least =
			    MIN(least, dump->lines.items[function->first_line].address - function->compiled_at);
	return least == LINE_BIAS ? LINE_BIAS : 0;
}

struct error *jit_dump_open(const char *path, struct jit_dump **dump)
{
	struct mapped_file file;
	*dump = NULL;
	TRY(file_map(path, &file));
	return jit_dump_open_mapped(path, file, dump);
}

struct error *jit_dump_open_mapped(const char *path, struct mapped_file file,
                                   struct jit_dump **dump)
{
	*dump = NULL;
	struct cursor cursor = cursor_over(file.bytes, false);
	uint32_t magic = cursor_u32(&cursor);
	cursor.swap = magic != MAGIC;
	cursor_u32(&cursor);
	uint32_t header_size = cursor_u32(&cursor), machine = cursor_u32(&cursor);
	cursor_take(&cursor, 16); /* padding, the pid and a time whose unit varies by writer */
	uint64_t flags = cursor_u64(&cursor);
	cursor_take(&cursor, (uint64_t)header_size - FILE_HEADER_SIZE);
	if ((cursor.swap && __builtin_bswap32(magic) != MAGIC) || header_size < FILE_HEADER_SIZE ||
	    cursor.overrun) {
		file_unmap(&file);
		return error_at(path, 0, "not a jitdump file");
	}
	*dump = NEW(struct jit_dump);
	**dump = (struct jit_dump){.file = file,
	                           .elf_machine = machine,
	                           .is_big_endian = cursor.swap != HOST_IS_BIG_ENDIAN,
	                           .counts_cycles = flags & FLAG_ARCH_TIMESTAMP};
	struct reader reader = {.dump = *dump, .by_index = KEY_TABLE(1, 1)};
	struct error *error = read_records(&reader, path, &cursor);
	key_table_free(&reader.by_index);
	(*dump)->line_bias = find_line_bias(*dump);
	return error;
}

void jit_dump_close(struct jit_dump *dump)
{
	if (!dump)
		return;
	vec_free(&dump->functions);
	vec_free(&dump->placements);
	vec_free(&dump->extents);
	arena_free(&dump->names);
	vec_free(&dump->lines);
	file_unmap(&dump->file);
	free(dump);
}

const struct jit_function *jit_dump_function_at(const struct jit_dump *dump, uint64_t address)
{
	const struct jit_function *all = dump->functions.items;
	size_t count = count_at_most(all, dump->functions.count, sizeof *all, address);
	return count && address - all[count - 1].start < all[count - 1].size ? &all[count - 1] : NULL;
}

bool jit_dump_code_at(const struct jit_dump *dump, uint64_t address, struct bytes *code)
{
	const struct jit_function *function = jit_dump_function_at(dump, address);
	if (!function || !function->code)
		return false;
	uint64_t skipped = address - function->start;
	*code = (struct bytes){function->code + skipped, function->size - skipped};
	return true;
}

const struct jit_line *jit_dump_line_at(const struct jit_dump *dump, uint64_t address)
{
	const struct jit_function *function = jit_dump_function_at(dump, address);
	if (!function || !function->line_count)
		return NULL;
	const struct jit_line *lines = &dump->lines.items[function->first_line];
	uint64_t as_written = address - function->start + function->compiled_at + dump->line_bias;
	size_t count = count_at_most(lines, function->line_count, sizeof *lines, as_written);
	return count ? &lines[count - 1] : NULL;
}
