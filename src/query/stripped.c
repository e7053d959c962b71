#include "query/stripped.h"

#include "image/search/debug_packages.h"

enum {
	LEAST_PERCENT = 10,
	LEAST_SAMPLES = 50, /* fewer may be no more than a program's start-up */
};

void profile_advise_on_stripped(const struct profile *profile)
{
	struct image_set *images = profile->session->images;
	uint32_t count = image_set_count(images), first = 0;
	while (first < count && !image_lacks_debug_package(image_set_get(images, first)))
		first++;
	if (first == count || !(profile->dimensions & BIT(DIM_LOCATION)))
		return;
	AUTO_FREE uint64_t *unnamed = NEW_ARRAY(uint64_t, count);
	uint64_t total = 0;
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		const struct location *location = bucket_location(profile, bucket, DIM_LOCATION);
		uint64_t samples = bucket_counts(profile, bucket).samples;
		total += samples;
		if (location->image && (!location->symbol || location->symbol->origin == SYMBOL_UNNAMED))
			unnamed[location->image_id] += samples;
	}
	uint32_t most = first;
	for (uint32_t id = first; id < count; id++)
		if (unnamed[id] > unnamed[most] && image_lacks_debug_package(image_set_get(images, id)))
			most = id;
	double percent = percent_of(unnamed[most], total);
	if (unnamed[most] >= LEAST_SAMPLES && percent >= LEAST_PERCENT)
		image_advise_debug_package(image_set_get(images, most), percent);
}
