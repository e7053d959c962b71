/* Where and when each function of a jitdump was, given that runtimes use an address again. */
#include "base/key_table.h"
#include "base/sort.h"
#include "base/text.h"
#include "image/jit_dump.h"

enum {
	MOST_NAMES = 3,
	MOST_COMPARED = 64,
};

/* No machine has been up for 36 years, and no calendar is so early. */
#define LEAST_TIME_OF_DAY BIT(60)
/* A runtime maps its dump when it opens it, so no code is this much older by the same clock. */
#define MOST_TIME_BEFORE_MAPPING UINT64_C(60000000000)

/* 0 if the time cannot be told by the samples' clock. */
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
