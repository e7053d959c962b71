/* From the accesses of the shown lines to their rows and their order. */
#include "commands/memory/c2c.h"

#include "base/sort.h"
#include "perfdata/access.h"

uint64_t c2c_sum(const struct c2c_counts *counts, uint64_t set)
{
	uint64_t sum = 0;
	for (; set; set &= set - 1)
		sum += counts->of[__builtin_ctzll(set)];
	return sum;
}

void c2c_counts_add(struct c2c_counts *counts, uint64_t set, uint64_t samples)
{
	for (; set; set &= set - 1)
		counts->of[__builtin_ctzll(set)] += samples;
}

uint64_t c2c_metric(enum c2c_display display)
{
	static const uint64_t sets[] = {[DISPLAY_TOTAL] = C2C_HITM,
	                                [DISPLAY_LOCAL] = BIT(C2C_LOCAL_HITM),
	                                [DISPLAY_REMOTE] = BIT(C2C_REMOTE_HITM),
	                                [DISPLAY_PEER] = C2C_PEER};
	return sets[display];
}

void c2c_row_key(const struct c2c *c2c, const struct c2c_key *key, uint64_t words[ROW_KEY_WORDS])
{
	unsigned by = c2c->options.coalesce;
	words[0] = (uint64_t)key->line << 32 | key->offset;
	words[1] =
	    (by & BY_PID ? (uint64_t)key->pid << 32 : 0) | (by & BY_TID ? (uint32_t)key->tid : 0);
	words[2] = by & (BY_CODE | BY_BINARY) ? key->code_image : 0;
	words[3] = by & BY_CODE ? key->code_offset : 0;
}

static int compare_row_keys(const struct c2c *c2c, const struct c2c_key *a, const struct c2c_key *b)
{
	uint64_t left[ROW_KEY_WORDS], right[ROW_KEY_WORDS];
	c2c_row_key(c2c, a, left);
	c2c_row_key(c2c, b, right);
	for (size_t i = 0; i < ROW_KEY_WORDS; i++)
		if (left[i] != right[i])
			return COMPARE(left[i], right[i]);
	return 0;
}

static int compare_accesses(const void *left, const void *right, void *c2c)
{
	const struct c2c_key *a = left, *b = right;
	int order = compare_row_keys(c2c, a, b);
	return order ? order : a->ip != b->ip ? COMPARE(a->ip, b->ip) : memcmp(a, b, sizeof *a);
}

/* By line and offset in linear time, which leaves short runs to compare. */
static void sort_accesses(struct c2c *c2c)
{
	size_t count = c2c->accesses.count;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, count);
	AUTO_FREE struct c2c_access *unsorted = c2c->accesses.items;
	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_pair){
		    (uint64_t)unsorted[i].key.line * c2c->line_size + unsorted[i].key.offset, i};
	sort_pairs(order, count);
	struct c2c_access *sorted = c2c->accesses.items = xmalloc_filled_soon(count, sizeof *sorted);
	c2c->accesses.capacity = count;
	for (size_t i = 0, first = 0; i < count; i++) {
		sorted[i] = unsorted[order[i].value];
		if (i + 1 == count || order[i + 1].key != order[i].key) {
			qsort_r(sorted + first, i + 1 - first, sizeof *sorted, compare_accesses, c2c);
			first = i + 1;
		}
	}
}

static void add_in_order(u32_vec *set, uint32_t value)
{
	size_t at = set->count;
	while (at && set->items[at - 1] > value)
		at--;
	if (value == NO_ID || (at && set->items[at - 1] == value))
		return;
	vec_push(set, 0);
	memmove(set->items + at + 1, set->items + at, (set->count - 1 - at) * sizeof value);
	set->items[at] = value;
}

static void sum_group(const struct c2c *c2c, struct c2c_group *group)
{
	AUTO(key_table_free) struct key_table seen = KEY_TABLE(1, 0);
	for (uint32_t i = 0; i < group->accesses.count; i++) {
		const struct c2c_access *access = &c2c->accesses.items[group->accesses.first + i];
		uint64_t physical = access->key.physical_address;
		c2c_counts_add(&group->counts, access->key.kinds, access->samples);
		if (physical && key_table_add(&seen, &physical) == group->physical_addresses) {
			group->physical_addresses++;
			add_in_order(&group->memory_nodes, numa_node_of_memory(&c2c->numa, physical));
		}
	}
}

struct location c2c_locate(const struct c2c *c2c, uint32_t image, uint64_t offset, uint8_t mode)
{
	struct location location = {
	    .offset = offset, .address = offset, .image_id = image, .mode = mode};
	if (image == NO_ID)
		return location;
	uint64_t address;
	location.image = image_set_get(c2c->session->images, image);
	location.symbol = image_symbol_at_offset(location.image, offset);
	if (image_offset_to_address(location.image, offset, &address))
		location.address = address;
	return location;
}

static enum c2c_latency latency_of(enum c2c_display display, uint64_t kinds)
{
	uint64_t contended = kinds & (display == DISPLAY_PEER ? C2C_PEER : C2C_HITM);
	if (contended)
		return contended & (BIT(C2C_REMOTE_HITM) | BIT(C2C_REMOTE_PEER)) ? LATENCY_REMOTE
		                                                                 : LATENCY_LOCAL;
	return kinds & BIT(C2C_LOADS) && !(kinds & (C2C_HITM | C2C_PEER)) ? LATENCY_OTHER
	                                                                  : LATENCY_COUNT;
}

static void add_row(struct c2c *c2c, struct id_range range)
{
	const struct c2c_access *accesses = c2c->accesses.items + range.first;
	struct c2c_row row = {.group.accesses = range, .key = accesses->key};
	uint64_t kinds = 0;
	for (uint32_t i = 0; i < range.count; i++)
		kinds |= accesses[i].key.kinds;
	if (!(kinds & (BIT(C2C_STORES) | c2c_metric(c2c->options.display))))
		return;
	sum_group(c2c, &row.group);
	row.code = c2c_locate(c2c, row.key.code_image, row.key.code_offset, row.key.mode);
	for (const struct c2c_access *access = accesses; access < accesses + range.count; access++) {
		enum c2c_latency latency = latency_of(c2c->options.display, access->key.kinds);
		if (latency != LATENCY_COUNT)
			counts_add(&row.latencies[latency], (struct counts){access->samples, access->weight});
		add_in_order(&row.cpus, access->key.cpu);
	}
	vec_push(&c2c->rows, row);
}

static int compare_groups(const struct c2c *c2c, const struct c2c_group *a,
                          const struct c2c_group *b)
{
	uint64_t metric = c2c_metric(c2c->options.display);
	int order = COMPARE(c2c_sum(&b->counts, metric), c2c_sum(&a->counts, metric));
	return order ? order : COMPARE(c2c_sum(&b->counts, C2C_HITM), c2c_sum(&a->counts, C2C_HITM));
}

static int compare_rows(const void *left, const void *right, void *c2c)
{
	const struct c2c_row *a = left, *b = right;
	int order = a->key.offset != b->key.offset ? COMPARE(a->key.offset, b->key.offset)
	                                           : compare_groups(c2c, &a->group, &b->group);
	return order ? order : compare_row_keys(c2c, &a->key, &b->key);
}

static int compare_lines(const void *left, const void *right, void *c2c)
{
	const struct c2c_line *a = left, *b = right;
	int order = compare_groups(c2c, &a->group, &b->group);
	return order                      ? order
	       : a->address != b->address ? COMPARE(a->address, b->address)
	                                  : memcmp(&a->identity, &b->identity, sizeof a->identity);
}

static void fill_line(struct c2c *c2c, struct c2c_line *line)
{
	const struct c2c_access *accesses = c2c->accesses.items;
	uint32_t first = line->group.accesses.first, end = first + line->group.accesses.count;
	sum_group(c2c, &line->group);
	line->address = UINT64_MAX;
	line->rows.first = c2c->rows.count;
	for (uint32_t i = first; i < end; i++) {
		line->address = MIN(line->address, accesses[i].key.address - accesses[i].key.offset);
		if (i + 1 == end || compare_row_keys(c2c, &accesses[i].key, &accesses[i + 1].key)) {
			add_row(c2c, (struct id_range){first, i + 1 - first});
			first = i + 1;
		}
	}
	line->rows.count = c2c->rows.count - line->rows.first;
	if (line->rows.count)
		qsort_r(c2c->rows.items + line->rows.first, line->rows.count, sizeof(struct c2c_row),
		        compare_rows, c2c);
	c2c_judge(c2c, line);
}

struct error *c2c_build(struct c2c *c2c, struct session *session, const struct c2c_options *options)
{
	*c2c =
	    (struct c2c){.session = session,
	                 .options = *options,
	                 .line_size = recording_line_size(&session->recording) << options->double_lines,
	                 .row_ids = KEY_TABLE(ROW_KEY_WORDS, 0),
	                 .refs = field_refs_new()};
	if (session->parts)
		return error_new("%s: the cache lines of different recordings cannot be merged",
		                 session->recording.path);
	TRY(recording_check_accesses(&session->recording));
	numa_map_read(&c2c->numa, &session->recording);
	TRY(c2c_scan(c2c));
	sort_accesses(c2c);
	for (size_t i = c2c->accesses.count; i--;) {
		struct id_range *range = &c2c->lines.items[c2c->accesses.items[i].key.line].group.accesses;
		*range = (struct id_range){i, range->count + 1};
	}
	vec_each (line, &c2c->lines)
		fill_line(c2c, line);
	vec_sort_with(&c2c->lines, compare_lines, c2c);
	vec_each (line, &c2c->lines)
		for (uint32_t i = 0; i < line->rows.count; i++)
			c2c->rows.items[line->rows.first + i].line = line;
	vec_each (row, &c2c->rows) {
		uint64_t words[ROW_KEY_WORDS];
		c2c_row_key(c2c, &row->key, words);
		key_table_add(&c2c->row_ids, words);
	}
	return NULL;
}

void c2c_free(struct c2c *c2c)
{
	report_free(&c2c->chains);
	vec_each (line, &c2c->lines) {
		vec_free(&line->group.memory_nodes);
		vec_free(&line->fields);
		vec_free(&line->objects);
	}
	vec_each (row, &c2c->rows) {
		vec_free(&row->group.memory_nodes);
		vec_free(&row->cpus);
	}
	vec_free(&c2c->lines);
	vec_free(&c2c->rows);
	vec_free(&c2c->accesses);
	vec_free(&c2c->first_chain);
	vec_free(&c2c->next_chain);
	key_table_free(&c2c->line_ids);
	key_table_free(&c2c->row_ids);
	numa_map_free(&c2c->numa);
	field_refs_free(c2c->refs);
	arena_free(&c2c->arena);
}
