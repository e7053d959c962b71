#include "query/busy_images.h"

#include "base/sort.h"
#include "image/lines.h"

enum {
	CHUNKS_LOOKED_AT = 8,
	BYTES_LOOKED_AT = 48 << 10, /* of each; about what one page fault brings */
};

static void look_at_chunk(const struct session *session, const struct query *query,
                          const struct chunk *whole, struct key_table *hits)
{
	struct chunk start = {.position = whole->position, .size = MIN(whole->size, BYTES_LOOKED_AT)};
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, &session->recording);
	struct timeline_reader timeline;
	timeline_reader_init(&timeline, session->timeline);
	const struct sample *sample = &reader.sample;
	struct record record;
	for (struct record_walk walk = recording_walk(&session->recording, &start);
	     record_walk_next(&walk, &record);) {
		if (!sample_parse_quietly(&reader, &record) || sample->counter_count ||
		    !selection_admits(query->selection, sample))
			continue;
		const struct task_state *task =
		    timeline_task(&timeline, sample->pid, sample->tid, sample_moment(sample));
		const struct mapping *mapping = timeline_mapping(&timeline, task, sample->mode, sample->ip);
		if (mapping)
			++*key_table_at(hits, &(uint64_t){mapping->image});
	}
	recording_release_around(&session->recording, whole->position, whole->size);
}

u32_vec busy_images_find(const struct session *session, const struct query *query)
{
	u32_vec images = {0};
	if (query->grain == GRAIN_ADDRESS || query->tagger.tag || query->unit == UNIT_BRANCH ||
	    !(query->dimensions & BIT(DIM_LOCATION)) || session->runtime->threads == 1)
		return images;
	AUTO(key_table_free) struct key_table hits = KEY_TABLE(1, 1);
	size_t chunks = session->recording.chunks.count, step = chunks / CHUNKS_LOOKED_AT + 1;
	for (size_t i = step / 2; i < chunks; i += step)
		look_at_chunk(session, query, &session->recording.chunks.items[i], &hits);
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, hits.count);
	for (uint32_t id = 0; id < hits.count; id++)
		order[id] = (struct sort_pair){~*key_table_values(&hits, id), *key_table_key(&hits, id)};
	sort_pairs(order, hits.count);
	for (uint32_t i = 0; i < hits.count; i++)
		vec_push(&images, order[i].value);
	return images;
}

void busy_image_load(const struct session *session, const struct query *query, uint32_t id)
{
	struct image *image = image_set_get(session->images, id);
	image_load(image);
	if (query->grain == GRAIN_INLINES)
		image_prepare_lines(image);
}
