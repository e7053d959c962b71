/*
 * From the workers' places to the profile's locations. Each image is one task: sorting its places
 * finds the equal ones, and makes the search for their symbols stay in the cache.
 */
#include "base/parallel.h"
#include "base/sort.h"
#include "query/scan.h"

/* The places of one image, or of none. */
struct shelf {
	uint32_t image;
	struct sort_pair *places; /* offset: mode and flags, tally and id */
	size_t count, distinct, first_location;
	bool is_named;
};

struct sorter {
	struct profile *profile;
	const struct query *query;
	const tally_vec *tallies;
	uint32_t **new_ids;
	VEC(struct shelf) shelves;
};

static uint64_t place_reference(uint64_t word, size_t tally, uint32_t id)
{
	return word << 48 | (uint64_t)tally << 32 | id;
}

static const uint64_t *referenced_key(const struct sorter *sorter, uint64_t reference)
{
	return key_table_key(&sorter->tallies->items[(uint16_t)(reference >> 32)].places, reference);
}

/* Busy images tend to be the slow ones to load, so they start first, after the kernel. */
static int compare_shelves(const void *left, const void *right, void *images)
{
	const struct shelf *a = left, *b = right;
	bool a_is_kernel =
	    a->image != NO_ID && image_identity(image_set_get(images, a->image))->kind == IMAGE_KERNEL;
	bool b_is_kernel =
	    b->image != NO_ID && image_identity(image_set_get(images, b->image))->kind == IMAGE_KERNEL;
	return a_is_kernel != b_is_kernel ? COMPARE(b_is_kernel, a_is_kernel)
	                                  : COMPARE(b->count, a->count);
}

/* Returns the array that the shelves are parts of. */
static struct sort_pair *fill_shelves(struct sorter *sorter)
{
	struct image_set *images = sorter->profile->session->images;
	size_t slots = image_set_count(images) + 1, total = 0;
	AUTO_FREE size_t *next = NEW_ARRAY(size_t, slots);
	/* The id of no image wraps round to the first slot. */
	vec_each (tally, sorter->tallies) {
		for (uint32_t id = 0; id < tally->places.count; id++)
			next[(uint32_t)((*key_table_key(&tally->places, id) >> 16) + 1)]++;
		total += tally->places.count;
	}
	struct sort_pair *places = xmalloc_filled_soon(total, sizeof *places);
	for (size_t slot = 0, first = 0; slot < slots; slot++) {
		size_t count = next[slot];
		if (count)
			vec_push(&sorter->shelves,
			         (struct shelf){.image = slot - 1, .places = places + first, .count = count});
		next[slot] = first;
		first += count;
	}
	vec_each (tally, sorter->tallies) {
		for (uint32_t id = 0; id < tally->places.count; id++) {
			const uint64_t *key = key_table_key(&tally->places, id);
			places[next[(uint32_t)((key[PLACE_IMAGE_MODE_FLAGS] >> 16) + 1)]++] =
			    (struct sort_pair){key[PLACE_OFFSET],
			                       place_reference(key[PLACE_IMAGE_MODE_FLAGS],
			                                       tally - sorter->tallies->items, id)};
		}
	}
	vec_sort_with(&sorter->shelves, compare_shelves, images);
	return places;
}

static struct image *image_to_name(const struct sorter *sorter, const struct shelf *shelf)
{
	if (shelf->image == NO_ID)
		return NULL;
	struct image *image = image_set_get(sorter->profile->session->images, shelf->image);
	/* A binary that is not selected needs no symbols, unless its code is a caller or a target. */
	uint64_t others =
	    BIT(DIM_STACK) | BIT(DIM_DATA_LOCATION) | BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO);
	const struct selection *selection = sorter->query->selection;
	bool names_all = sorter->profile->dimensions & others ||
	                 sorter->query->grain != GRAIN_ADDRESS || selection->hide_unresolved;
	return names_all || selection_shows_image(selection, image) ? image : NULL;
}

/* In a branch history the details are not compared, so a location may stand twice. */
static bool repeats_place(const struct sorter *sorter, const struct shelf *shelf, size_t index)
{
	const struct sort_pair *place = &shelf->places[index];
	return index && place->key == place[-1].key && place->value >> 48 == place[-1].value >> 48 &&
	       sorter->query->stacks.source != STACK_BRANCH;
}

static int compare_pair_values(const void *a, const void *b)
{
	return COMPARE(((const struct sort_pair *)a)->value, ((const struct sort_pair *)b)->value);
}

static void sort_shelf(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct sorter *sorter = context;
	struct shelf *shelf = &sorter->shelves.items[index];
	struct sort_pair *places = shelf->places;
	sort_pairs(places, shelf->count);
	for (size_t first = 0, end = 1; first < shelf->count; first = end++) {
		bool mixed = false;
		for (; end < shelf->count && places[end].key == places[first].key; end++)
			mixed |= places[end].value >> 48 != places[first].value >> 48;
		if (mixed)
			qsort(places + first, end - first, sizeof *places, compare_pair_values);
	}
	for (size_t i = 0; i < shelf->count; i++)
		shelf->distinct += !repeats_place(sorter, shelf, i);
	struct image *image = image_to_name(sorter, shelf);
	if (image)
		image_load(image);
	shelf->is_named = image;
	progress_advance(sorter->profile->session->runtime, 1);
}

const struct symbol *place_symbol(struct image *image, uint64_t offset, uint8_t mode, uint8_t flags)
{
	/* A kernel's chains also hold the addresses of interrupted instructions. */
	bool follows_call = flags & FRAME_RETURN_ADDRESS && mode == MODE_USER;
	const struct symbol *caller = follows_call ? image_symbol_at_offset(image, offset - 1) : NULL;
	return caller ? caller : image_symbol_at_offset(image, offset);
}

static void name_location(struct location *location)
{
	uint64_t converted;
	if (location->flags & LOCATION_IS_FUNCTION) {
		location->symbol = (const struct symbol *)(uintptr_t)location->offset;
		location->address = location->symbol->start;
		location->offset = image_address_to_offset(location->image, location->address, &converted)
		                       ? converted
		                       : location->address;
		return;
	}
	if (image_offset_to_address(location->image, location->offset, &converted))
		location->address = converted;
	location->symbol =
	    place_symbol(location->image, location->offset, location->mode, location->flags);
}

static void fill_locations(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct sorter *sorter = context;
	struct profile *profile = sorter->profile;
	const struct shelf *shelf = &sorter->shelves.items[index];
	struct image *image =
	    shelf->image == NO_ID ? NULL : image_set_get(profile->session->images, shelf->image);
	uint32_t id = shelf->first_location - 1;
	for (size_t i = 0; i < shelf->count; i++) {
		struct sort_pair place = shelf->places[i];
		if (!repeats_place(sorter, shelf, i)) {
			struct location *location = &profile->locations.items[++id];
			*location = (struct location){image,
			                              NULL,
			                              place.key,
			                              place.key,
			                              shelf->image,
			                              place.value >> 56,
			                              place.value >> 48,
			                              0};
			if (shelf->is_named)
				name_location(location);
			if (profile->branch_details)
				memcpy(&profile->branch_details[id],
				       referenced_key(sorter, place.value) + PLACE_WORDS,
				       sizeof(struct branch_detail));
		}
		sorter->new_ids[(uint16_t)(place.value >> 32)][(uint32_t)place.value] = id;
	}
	if (image)
		image_release_pages(image);
}

/* By image, since how busy a shelf is depends on how many workers saw each place. */
static size_t number_locations(struct sorter *sorter)
{
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, sorter->shelves.count);
	for (size_t i = 0; i < sorter->shelves.count; i++)
		order[i] = (struct sort_pair){sorter->shelves.items[i].image, i};
	sort_pairs(order, sorter->shelves.count);
	size_t total = 0;
	for (size_t i = 0; i < sorter->shelves.count; i++) {
		struct shelf *shelf = &sorter->shelves.items[order[i].value];
		shelf->first_location = total;
		total += shelf->distinct;
	}
	return total;
}

uint32_t **locations_merge(struct profile *profile, const struct query *query, tally_vec *tallies)
{
	struct runtime *runtime = profile->session->runtime;
	struct sorter sorter = {profile, query, tallies, NEW_ARRAY(uint32_t *, tallies->count), {0}};
	AUTO_FREE struct sort_pair *places = fill_shelves(&sorter);
	progress_begin(runtime, "Reading symbols", sorter.shelves.count);
	parallel_each(runtime->threads, sorter.shelves.count, sort_shelf, &sorter);
	size_t total = number_locations(&sorter);
	profile->locations.items = xmalloc_filled_soon(total, sizeof(struct location));
	profile->locations.count = profile->locations.capacity = total;
	if (query->stacks.source == STACK_BRANCH)
		profile->branch_details = NEW_ARRAY(struct branch_detail, total);
	for (size_t i = 0; i < tallies->count; i++)
		sorter.new_ids[i] = NEW_ARRAY(uint32_t, tallies->items[i].places.count);
	parallel_each(runtime->threads, sorter.shelves.count, fill_locations, &sorter);
	vec_each (tally, tallies)
		key_table_free(&tally->places);
	vec_free(&sorter.shelves);
	return sorter.new_ids;
}
