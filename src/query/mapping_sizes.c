#include "query/mapping_sizes.h"

/* By image, the distinct ranges of offsets that were mapped, the latest first. */
static void list_ranges(const struct timeline *timeline, struct key_table *listed,
                        range_vec *by_image)
{
	const struct mapping *mappings;
	for (size_t i = timeline_mappings(timeline, &mappings); i--;) {
		const struct mapping *mapping = &mappings[i];
		struct range range = {mapping->start - mapping->bias, mapping->end - 1 - mapping->bias};
		uint32_t known = listed->count;
		if (mapping->image != NO_ID &&
		    key_table_add(listed, (uint64_t[]){mapping->image, range.first, range.last}) == known)
			vec_push(&by_image[mapping->image], range);
	}
}

static uint64_t size_around(const range_vec *ranges, uint64_t offset)
{
	vec_each (range, ranges)
		if (offset - range->first <= range->last - range->first)
			return range->last - range->first + 1;
	return 0;
}

uint64_t *profile_mapping_sizes(const struct profile *profile)
{
	const struct session *session = profile->session;
	uint32_t images = image_set_count(session->images);
	AUTO_FREE range_vec *by_image = NEW_ARRAY(range_vec, images);
	AUTO(key_table_free) struct key_table listed = KEY_TABLE(3, 0);
	for (size_t i = 0; i < session_part_count(session); i++)
		list_ranges(session_part(session, i)->timeline, &listed, by_image);
	uint64_t *sizes = NEW_ARRAY(uint64_t, profile->locations.count);
	vec_each (location, &profile->locations)
		if (location->image)
			sizes[location - profile->locations.items] =
			    size_around(&by_image[location->image_id], location->offset);
	for (uint32_t image = 0; image < images; image++)
		vec_free(&by_image[image]);
	return sizes;
}
