/* The order of a report's rows. Each gets a string of bytes that sorts as the row should. */
#include "base/parallel.h"
#include "base/sort.h"
#include "commands/report/report.h"

enum {
	ROW_BATCH = 512,
	FETCH_STEP = 16,
	SHORT_RUN = 32,
	WORKERS_RUN = 4096,
	DEEPEST_RADIX = 256, /* bytes */
};

/* Rows that agree in their bytes before the offset. */
struct tie {
	struct sort_pair *order;
	size_t count, offset;
};

struct sorter {
	const struct report *report;
	const struct report_row *rows;
	size_t count;
	struct bytes *bytes;   /* by row */
	struct arena *storage; /* by worker */
	VEC(struct tie) ties;  /* left for the workers */
};

static void add_number(struct strbuf *bytes, uint64_t number, bool descending)
{
	number = descending ? ~number : number;
	number = HOST_IS_BIG_ENDIAN ? number : __builtin_bswap64(number);
	strbuf_add(bytes, &number, sizeof number);
}

static void add_sum(const struct report *report, struct strbuf *bytes,
                    const struct measure *measure, const struct report_row *row, size_t member)
{
	uint64_t sum = report_row_sums(report, row, member)[report->plan.sums.word[measure->sum]];
	if (measure->kind == MEASURE_AVERAGE) {
		/* The bits of a double that is not negative sort as it does. */
		double average = report_measure(report, row, measure, member);
		memcpy(&sum, &average, sizeof sum);
	}
	add_number(bytes, sum, true);
}

static void add_measure(const struct report *report, struct strbuf *bytes,
                        const struct measure *measure, const struct report_row *row)
{
	size_t members = report_row_table(report, row)->events.count;
	size_t first = report->options.group_sort_index;
	if (measure->like_key || measure->family)
		return;
	if (first && first < members)
		add_sum(report, bytes, measure, row, first);
	for (size_t member = 0; member < members; member++)
		add_sum(report, bytes, measure, row, member);
	/* Of rows with equal shares, callers come first. */
	if (measure->sum == SUM_CHILDREN && report_has_graphs(report))
		add_number(bytes, report_row_sums(report, row, 0)[SUM_DEPTH],
		           report->options.graph.caller_first);
}

static void add_key(const struct report *report, struct strbuf *bytes, const struct column *column,
                    const struct report_row *row)
{
	const char *text = row->texts[column->key_index];
	if (!text)
		return;
	if (column->key->traits & (KEY_ASCENDING | KEY_DESCENDING)) {
		struct key_value value = row_key_value(&report->levels.items[row->level],
		                                       report_row_data(report, row), column->key_index);
		add_number(bytes, value.low, !(column->key->traits & KEY_ASCENDING));
		return;
	}
	if (column->key->traits & KEY_MODE_AND_NAME) {
		/* By name whatever the mode, and addresses last. */
		text += key_name_offset(&report->keys);
		strbuf_putc(bytes, (char)(*text == '0'));
	}
	strbuf_add(bytes, text, strlen(text) + 1);
}

static const char *source_path(const struct report *report, const struct sort_key *key,
                               struct subject subject)
{
	const struct source_file *file =
	    logical_frame(&report->logical_frames, key_frame(&report->keys, key, subject))
	        .position.file;
	return file ? file->path : "";
}

/* Rows that read alike, such as overloads, still need an order that threads cannot change. */
static int compare_hidden(const struct report *report, const struct report_row *a,
                          const struct report_row *b)
{
	const struct row_set *level = &report->levels.items[a->level];
	struct subject left = row_subject(level, report_row_data(report, a)),
	               right = row_subject(level, report_row_data(report, b));
	int order = 0;
	for (size_t k = report_first_key(report, a->level);
	     !order && k < report->level_ends.items[a->level]; k++) {
		const struct sort_key *key = report->plan.keys.items[k];
		order = strcmp(a->texts[k], b->texts[k]);
		if (!order && key->traits & KEY_NEEDS_LINES)
			order = strcmp(source_path(report, key, left), source_path(report, key, right));
		if (!order && key->traits & (KEY_BY_FUNCTION | KEY_BY_ADDRESS))
			order = logical_frames_compare(
			    &report->logical_frames, key_frame(&report->keys, key, left),
			    key_frame(&report->keys, key, right), false, key->traits & KEY_BY_ADDRESS);
	}
	size_t words = report_row_table(report, a)->events.count * report->plan.sums.words;
	return order ? order
	             : memcmp(report_row_sums(report, a, 0), report_row_sums(report, b, 0),
	                      words * sizeof(uint64_t));
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct sorter *sorter = context;
	const struct sort_pair *a = left, *b = right;
	if (a->key != b->key)
		return COMPARE(a->key, b->key);
	/* No row's bytes are the beginning of another's. */
	struct bytes first = sorter->bytes[a->value], second = sorter->bytes[b->value];
	return memcmp(first.data, second.data, MIN(first.size, second.size))
	           ?: compare_hidden(sorter->report, &sorter->rows[a->value], &sorter->rows[b->value]);
}

static uint64_t word_at(struct bytes bytes, size_t offset)
{
	if (offset + 8 <= bytes.size)
		return load_u64(bytes.data + offset, !HOST_IS_BIG_ENDIAN);
	uint64_t word = 0;
	for (size_t at = offset; at < offset + 8; at++)
		word = word << 8 | (at < bytes.size ? bytes.data[at] : 0);
	return word;
}

/* Long ties are split at once; the short ones that this leaves are put off, for the workers. */
static void break_tie(struct sorter *sorter, struct tie tie)
{
	struct sort_pair *order = tie.order;
	for (size_t i = 0; i < tie.count; i++) {
		if (i + 2 * FETCH_STEP < tie.count) {
			__builtin_prefetch(&sorter->bytes[order[i + 2 * FETCH_STEP].value]);
			__builtin_prefetch(sorter->bytes[order[i + FETCH_STEP].value].data + tie.offset);
		}
		order[i].key = word_at(sorter->bytes[order[i].value], tie.offset);
	}
	if (tie.count < SHORT_RUN || tie.offset >= DEEPEST_RADIX) {
		qsort_r(order, tie.count, sizeof *order, compare_rows, sorter);
		return;
	}
	sort_pairs(order, tie.count);
	for (size_t first = 0, end = 1; first < tie.count; first = end++) {
		while (end < tie.count && order[end].key == order[first].key)
			end++;
		struct tie next = {order + first, end - first, tie.offset + 8};
		if (next.count > 1 && next.count < WORKERS_RUN && tie.count >= WORKERS_RUN)
			vec_push(&sorter->ties, next);
		else if (next.count > 1)
			break_tie(sorter, next);
	}
}

static void break_short_tie(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct sorter *sorter = context;
	break_tie(sorter, sorter->ties.items[index]);
}

static void write_bytes(void *context, unsigned worker, size_t batch)
{
	struct sorter *sorter = context;
	const struct report *report = sorter->report;
	AUTO(strbuf_free) struct strbuf bytes = {0};
	size_t first = batch * ROW_BATCH, end = MIN(first + ROW_BATCH, sorter->count);
	for (size_t i = first; i < end; i++) {
		const struct report_row *row = &sorter->rows[i];
		size_t start = bytes.size;
		add_number(&bytes, row->parent, false);
		vec_each (column, &report->order) {
			if (column->key)
				add_key(report, &bytes, column, row);
			else
				add_measure(report, &bytes, column->measure, row);
		}
		sorter->bytes[i].size = bytes.size - start;
	}
	const uint8_t *kept = arena_copy(&sorter->storage[worker], bytes.data, bytes.size);
	for (size_t i = first; i < end; kept += sorter->bytes[i++].size)
		sorter->bytes[i].data = kept;
}

static void sort_rows(struct sorter *sorter, struct sort_pair *order)
{
	unsigned threads = sorter->report->session->runtime->threads;
	sorter->bytes = xmalloc_filled_soon(sorter->count, sizeof *sorter->bytes);
	sorter->storage = NEW_ARRAY(struct arena, threads);
	parallel_each(threads, (sorter->count + ROW_BATCH - 1) / ROW_BATCH, write_bytes, sorter);
	break_tie(sorter, (struct tie){order, sorter->count, 0});
	parallel_each(threads, sorter->ties.count, break_short_tie, sorter);
	for (unsigned worker = 0; worker < threads; worker++)
		arena_free(&sorter->storage[worker]);
	free(sorter->storage);
	free(sorter->bytes);
	vec_free(&sorter->ties);
}

void report_sort_level(struct report *report, struct id_range level)
{
	struct report_row *rows = report->rows.items + level.first;
	AUTO_FREE struct sort_pair *order = xmalloc_filled_soon(level.count, sizeof *order);
	for (uint32_t i = 0; i < level.count; i++)
		order[i].value = i;
	sort_rows(&(struct sorter){.report = report, .rows = rows, .count = level.count}, order);
	AUTO_FREE struct report_row *unsorted = xmalloc_filled_soon(level.count, sizeof *unsorted);
	memcpy(unsorted, rows, level.count * sizeof *rows);
	for (uint32_t i = 0; i < level.count; i++)
		rows[i] = unsorted[order[i].value];
}
