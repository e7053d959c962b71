/* Reads a jitdump, and finds where and when each function was, as runtimes use an address again. */
#include "image/jit/jit_dump.h"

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
	MOST_NAMES = 3,
	MOST_COMPARED = 64,
};

enum record_type {
	CODE_LOAD,
	CODE_MOVE,
	CODE_DEBUG_INFO,
	CODE_CLOSE,
	CODE_UNWINDING_INFO,
};

struct reader {
	struct jit_dump *dump;
	const uint8_t *first_byte;
	struct key_table by_index;  /* from the writer's number for a function to its last placement */
	uint64_t time;              /* of the record being read */
	size_t first_waiting_line;  /* lines come before the code that they describe */
	struct bytes waiting_rules; /* and so do unwind rules */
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
	function.eh_frame = reader->waiting_rules;
	reader->waiting_rules = (struct bytes){0};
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

/* The record holds an .eh_frame, and then its .eh_frame_hdr. */
static void read_rules(struct reader *reader, struct cursor *body)
{
	uint64_t size = cursor_u64(body), header_size = cursor_u64(body);
	cursor_u64(body); /* how much of it is in the process's memory */
	reader->waiting_rules = cursor_bytes(body, size - MIN(header_size, size));
}

static struct error *read_records(struct reader *reader, const char *path, struct cursor *cursor)
{
	while (cursor_left(cursor)) {
		uint64_t offset = cursor->at - reader->first_byte;
		uint32_t type = cursor_u32(cursor), size = cursor_u32(cursor);
		reader->time = cursor_u64(cursor);
		/* A writer that still runs, or was killed, leaves part of a record or unused space. */
		reader->dump->is_cut = cursor->overrun;
		if (cursor->overrun || (!type && !size))
			return NULL;
		if (size < RECORD_HEADER_SIZE)
			return error_at(path, offset, "a record of only %u bytes", size);
		struct cursor body =
		    cursor_over(cursor_bytes(cursor, size - RECORD_HEADER_SIZE), cursor->swap);
		if (cursor->overrun && type > CODE_UNWINDING_INFO)
			return error_at(path, offset, "a record of unknown type %u is longer than the file",
			                type);
		reader->dump->is_cut = cursor->overrun;
		if (cursor->overrun)
			return NULL;
		if (type == CODE_LOAD)
			read_load(reader, &body);
		else if (type == CODE_MOVE)
			read_move(reader, &body);
		else if (type == CODE_DEBUG_INFO)
			read_lines(reader, &body);
		else if (type == CODE_UNWINDING_INFO)
			read_rules(reader, &body);
		if (body.overrun)
			return error_at(path, offset, "a record's content is longer than the record");
		if (type != CODE_DEBUG_INFO && type != CODE_UNWINDING_INFO)
			reader->dump->settled_size = offset + size;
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
	struct error *error = jit_dump_read(path, file.bytes, dump);
	if (*dump)
		(*dump)->file = file;
	else
		file_unmap(&file);
	return error;
}

struct error *jit_dump_read(const char *path, struct bytes bytes, struct jit_dump **dump)
{
	*dump = NULL;
	struct cursor cursor = cursor_over(bytes, false);
	uint32_t magic = cursor_u32(&cursor);
	cursor.swap = magic != MAGIC;
	cursor_u32(&cursor);
	uint32_t header_size = cursor_u32(&cursor), machine = cursor_u32(&cursor);
	cursor_take(&cursor, 16); /* padding, the pid and a time whose unit varies by writer */
	uint64_t flags = cursor_u64(&cursor);
	cursor_take(&cursor, (uint64_t)header_size - FILE_HEADER_SIZE);
	if ((cursor.swap && __builtin_bswap32(magic) != MAGIC) || header_size < FILE_HEADER_SIZE ||
	    cursor.overrun)
		return error_at(path, 0, "not a jitdump file");
	*dump = NEW(struct jit_dump);
	**dump = (struct jit_dump){.header_size = header_size,
	                           .settled_size = header_size,
	                           .elf_machine = machine,
	                           .is_big_endian = cursor.swap != HOST_IS_BIG_ENDIAN,
	                           .counts_cycles = flags & FLAG_ARCH_TIMESTAMP};
	struct reader reader = {.dump = *dump, .first_byte = bytes.data, .by_index = KEY_TABLE(1, 1)};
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

/* No machine has been up for 36 years, and no calendar is so early. */
#define LEAST_TIME_OF_DAY BIT(60)
/* A runtime maps its dump when it opens it, so no code is this much older by the same clock. */
#define MOST_TIME_BEFORE_MAPPING UINT64_C(60000000000)

/* Returns 0 if the time cannot be told by the samples' clock. */
static uint64_t sample_time(const struct jit_dump *dump, const struct jit_clocks *clocks,
                            uint64_t time)
{
	if (!time)
		return 0;
	if (dump->counts_cycles)
		return clocks->counter.known ? MAX((int64_t)aux_clock_time(&clocks->counter, time), 1) : 0;
	if (time >= LEAST_TIME_OF_DAY)
		return clocks->knows_time_of_day ? MAX((int64_t)(time + clocks->from_time_of_day), 1) : 0;
	return clocks->knows_monotonic ? MAX((int64_t)(time + clocks->from_monotonic), 1) : 0;
}

static bool convert_times(struct jit_dump *dump, const struct jit_process *process)
{
	vec_each (placement, &dump->placements) {
		placement->time = sample_time(dump, &process->clocks, placement->time);
		if (!placement->time ||
		    placement->time + MOST_TIME_BEFORE_MAPPING < process->dump_mapped_at)
			return false;
	}
	return true;
}

static void sort_by_time(struct jit_dump *dump)
{
	size_t count = dump->placements.count;
	struct jit_placement *all = dump->placements.items;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, count);
	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_pair){all[i].time, i};
	sort_pairs(order, count);
	dump->placements.items = NEW_ARRAY(struct jit_placement, count);
	dump->placements.capacity = count;
	for (size_t i = 0; i < count; i++)
		dump->placements.items[i] = all[order[i].value];
	free(all);
}

/* The same code under the same name at the same address is one function, however often loaded. */
static void merge_repeats(struct jit_dump *dump)
{
	AUTO(key_table_free) struct key_table first = KEY_TABLE(3, 1);
	AUTO_FREE uint32_t *same = NEW_ARRAY(uint32_t, dump->functions.count);
	for (uint32_t id = 0; id < dump->functions.count; id++) {
		const struct jit_function *function = &dump->functions.items[id];
		uint64_t key[] = {function->start, function->size,
		                  hash_bytes(function->name, strlen(function->name))};
		uint64_t *known = key_table_at(&first, key);
		const struct jit_function *other = *known ? &dump->functions.items[*known - 1] : NULL;
		if (!other || !text_equal(other->name, function->name) ||
		    memcmp(other->code, function->code, function->size) != 0)
			*known = id + 1;
		same[id] = *known - 1;
	}
	vec_each (placement, &dump->placements)
		placement->function = same[placement->function];
}

static void find_extents(struct jit_dump *dump)
{
	AUTO_VEC VEC(struct sort_pair) order = {0};
	vec_each (placement, &dump->placements)
		vec_push(&order, (struct sort_pair){placement->start, placement - dump->placements.items});
	sort_pairs(order.items, order.count);
	uint32_t first = NO_ID;
	vec_each (next, &order) {
		const struct jit_placement *placement = &dump->placements.items[next->value];
		uint64_t end = placement->start + placement->size;
		struct jit_extent *last = dump->extents.count ? vec_last(&dump->extents) : NULL;
		if (last && placement->start < last->end) {
			last->end = MAX(last->end, end);
			last->was_reused |= placement->function != first;
		} else {
			first = placement->function;
			vec_push(&dump->extents, (struct jit_extent){placement->start, end, false});
		}
	}
}

/* "a or b" for the placements that hold one address. */
static const char *name_all(struct jit_dump *dump, const u32_vec *holders)
{
	const char *names[MOST_NAMES];
	size_t count = 0;
	bool has_more = holders->count > MOST_COMPARED;
	for (size_t i = 0; i < MIN(holders->count, MOST_COMPARED); i++) {
		uint32_t function = dump->placements.items[holders->items[i]].function;
		const char *name = dump->functions.items[function].name;
		bool is_new = true;
		for (size_t known = 0; known < count; known++)
			is_new &= !text_equal(names[known], name);
		has_more |= is_new && count == MOST_NAMES;
		if (is_new && count < MOST_NAMES)
			names[count++] = name;
	}
	qsort(names, count, sizeof *names, compare_strings);
	AUTO(strbuf_free) struct strbuf text = {0};
	for (size_t i = 0; i < count; i++)
		strbuf_printf(&text, "%s%.1000s", i ? " or " : "", names[i]);
	strbuf_puts(&text, has_more ? " or others" : "");
	return arena_strdup(&dump->names, strbuf_string(&text));
}

/* A placement of what is known of the addresses. Until the end, `address` is within the function.
 */
static struct jit_placement decide(struct jit_dump *dump, const u32_vec *holders, uint64_t start,
                                   uint64_t end)
{
	const struct jit_placement *first = &dump->placements.items[*holders->items];
	struct jit_placement piece = {.start = start,
	                              .size = end - start,
	                              .address = start - first->start,
	                              .function = first->function};
	if (holders->count == 1)
		return piece;
	piece.address = 0;
	piece.function = dump->functions.count;
	struct jit_function all = {start, end - start, name_all(dump, holders), .compiled_at = start};
	vec_push(&dump->functions, all);
	dump->undecided++;
	return piece;
}

/* Without times, cuts the placements into pieces that do not overlap. */
static void cut_overlaps(struct jit_dump *dump)
{
	AUTO_VEC VEC(struct sort_pair) edges = {0};
	AUTO(key_table_free) struct key_table seen = KEY_TABLE(2, 0);
	vec_each (placement, &dump->placements) {
		size_t index = placement - dump->placements.items, known = seen.count;
		if (key_table_add_pair(&seen, placement->start, placement->function) < known)
			continue;
		vec_push(&edges, (struct sort_pair){placement->start, 2 * index});
		vec_push(&edges, (struct sort_pair){placement->start + placement->size, 2 * index + 1});
	}
	sort_pairs(edges.items, edges.count);
	AUTO_VEC u32_vec holders = {0};
	vec_reserve(&holders, dump->placements.count);
	AUTO_FREE uint32_t *slots = NEW_ARRAY(uint32_t, dump->placements.count);
	typeof(dump->placements) pieces = {0};
	vec_each (edge, &edges) {
		uint32_t index = edge->value / 2;
		if (holders.count && edge->key > edge[-1].key)
			vec_push(&pieces, decide(dump, &holders, edge[-1].key, edge->key));
		if (edge->value % 2) {
			uint32_t last = holders.items[--holders.count];
			holders.items[slots[last] = slots[index]] = last;
		} else {
			slots[index] = holders.count;
			vec_push(&holders, index);
		}
	}
	vec_free(&dump->placements);
	dump->placements = pieces;
}

/*
 * A function keeps the address that it was compiled at if no other has taken that. A spare address
 * has the same low 32 bits, so that alignment and 32-bit jumps stay right.
 */
static void give_addresses(struct jit_dump *dump)
{
	AUTO_VEC VEC(struct sort_pair) order = {0};
	AUTO_FREE bool *is_listed = NEW_ARRAY(bool, dump->functions.count);
	struct jit_function *all = dump->functions.items;
	vec_each (placement, &dump->placements) {
		if (!is_listed[placement->function])
			vec_push(&order,
			         (struct sort_pair){all[placement->function].start, placement->function});
		is_listed[placement->function] = true;
	}
	sort_pairs(order.items, order.count);
	uint64_t taken_until = 0, spare = JIT_SPARE_ADDRESSES;
	vec_each (next, &order) {
		struct jit_function *function = &all[next->value];
		if (function->start >= taken_until && function->code) {
			taken_until = function->start + function->size;
		} else {
			next->key = function->start = spare + (uint32_t)function->start;
			spare += BIT(33);
		}
	}
	vec_each (placement, &dump->placements)
		placement->address += all[placement->function].start;
	sort_pairs(order.items, order.count);
	memset(&dump->functions, 0, sizeof dump->functions);
	vec_each (next, &order)
		vec_push(&dump->functions, all[next->value]);
	free(all);
}

void jit_dump_arrange(struct jit_dump *dump, const struct jit_process *process)
{
	bool has_times = convert_times(dump, process);
	merge_repeats(dump);
	find_extents(dump);
	if (has_times)
		sort_by_time(dump);
	else
		cut_overlaps(dump);
	give_addresses(dump);
}

const struct jit_extent *jit_dump_extent_in(const struct jit_dump *dump, uint64_t start,
                                            uint64_t end)
{
	const struct jit_extent *all = dump->extents.items;
	size_t count = count_at_most(all, dump->extents.count, sizeof *all, end - 1);
	return count && all[count - 1].end > start ? &all[count - 1] : NULL;
}
