#include "stack/stitch.h"

#include "base/sort.h"
#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/sample.h"

enum {
	LBR_DEPTH_LIMIT = 1024
};

struct last_sample {
	VEC(struct branch_entry) branches;
	uint64_t hw_index;
	uint32_t first_call;
};

struct stitcher {
	struct stitches *stitches;
	uint32_t depth;
	struct key_table threads; /* tid; its id is an index in `last` */
	VEC(struct last_sample) last;
};

uint32_t recording_lbr_depth(const struct recording *recording)
{
	const char *text = recording_pmu_capability(recording, "branches");
	uint64_t depth;
	return text && text_to_u64(text, 10, &depth) && depth <= LBR_DEPTH_LIMIT ? depth : 0;
}

/* The LBR is a ring: if the oldest entry is still in its slot, so were those before it. */
static uint32_t recover(struct stitcher *stitcher, const struct last_sample *last,
                        const struct sample *sample)
{
	if (!sample->branch_count || sample->branch_count > stitcher->depth)
		return NO_ID;
	uint64_t depth = stitcher->depth, oldest = sample->branch_count - 1;
	uint64_t slot = (sample->branch_hw_index % depth + depth - oldest) % depth;
	size_t same = (last->hw_index % depth + depth - slot) % depth;
	if (same >= last->branches.count ||
	    memcmp(&last->branches.items[same], &sample->branches[oldest],
	           sizeof(struct branch_entry)) != 0)
		return NO_ID;
	uint32_t call = last->first_call;
	for (size_t i = last->branches.count - 1; i > same; i--)
		call = key_table_add(&stitcher->stitches->calls,
		                     (uint64_t[]){last->branches.items[i].from, call});
	return call;
}

static void stitch(struct stitcher *stitcher, const struct sample *sample)
{
	uint32_t thread = key_table_add(&stitcher->threads, (uint64_t[]){(uint32_t)sample->tid});
	if (thread == stitcher->last.count)
		vec_push(&stitcher->last, (struct last_sample){.first_call = NO_ID});
	struct last_sample *last = &stitcher->last.items[thread];
	last->first_call = recover(stitcher, last, sample);
	if (last->first_call != NO_ID)
		*key_table_at(&stitcher->stitches->by_position, &sample->position) = last->first_call;
	last->hw_index = sample->branch_hw_index;
	last->branches.count = 0;
	for (uint32_t i = 0; i < MIN(sample->branch_count, stitcher->depth); i++)
		vec_push(&last->branches, sample->branches[i]);
}

static bool parse_lbr_sample(struct sample_reader *reader, const struct record *record)
{
	const struct sample *sample = &reader->sample;
	return sample_parse_quietly(reader, record) && sample->branch_hw_index != UINT64_MAX &&
	       reader->recording->events.items[sample->event].attr.branch_sample_type &
	           BRANCH_SAMPLE_CALL_STACK;
}

void stitches_find(struct stitches *stitches, const struct recording *recording, uint32_t depth)
{
	*stitches = (struct stitches){.calls = KEY_TABLE(2, 0), .by_position = KEY_TABLE(1, 1)};
	struct sample_reader reader;
	sample_reader_init(&reader, recording);
	AUTO_VEC VEC(struct sort_pair) order = {0};
	vec_each (chunk, &recording->chunks) {
		struct record record;
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_next(&walk, &record);)
			if (parse_lbr_sample(&reader, &record))
				vec_push(&order, (struct sort_pair){reader.sample.time, record.position});
	}
	sort_pairs(order.items, order.count);

	struct stitcher stitcher = {.stitches = stitches, .depth = depth, .threads = KEY_TABLE(1, 0)};
	vec_each (pair, &order) {
		struct record record = recording_record_at(recording, pair->value);
		if (parse_lbr_sample(&reader, &record))
			stitch(&stitcher, &reader.sample);
	}
	vec_each (last, &stitcher.last)
		vec_free(&last->branches);
	vec_free(&stitcher.last);
	key_table_free(&stitcher.threads);
	sample_reader_free(&reader);
}

void stitches_free(struct stitches *stitches)
{
	key_table_free(&stitches->calls);
	key_table_free(&stitches->by_position);
}

uint32_t stitches_first_call(const struct stitches *stitches, uint64_t position)
{
	uint32_t id = key_table_find(&stitches->by_position, &position);
	return id == NO_ID ? NO_ID : *key_table_values(&stitches->by_position, id);
}
