/* From the workers' counts to one profile: common ids, symbols, filters and totals. */
#include "query/scan/profile.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "query/scan/scan.h"
#include "timeline/task_name.h"

#include <stdio.h>

#define LOCATION_DIMENSIONS                                                                   \
	(BIT(DIM_LOCATION) | BIT(DIM_DATA_LOCATION) | BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | \
	 BIT(DIM_BLOCK_START))

enum {
	JUDGING_BATCH = 4096
};

struct merger {
	struct profile *profile;
	const struct query *query;
	worker_counts_vec workers;
	uint32_t **location_ids; /* by worker and its own id */
	struct key_table comms;  /* the scan's value: id in profile.comms */
	uint32_t last_comm;      /* a row of that; neighbouring buckets are mostly of one command */
};

/*
 * The workers' locations become the profile's. Each image is one task: sorting its locations finds
 * the equal ones, and makes the search for their symbols stay in the cache.
 */

/* The locations of one image, or of none. */
struct image_locations {
	uint32_t image;
	struct sort_pair *locations; /* offset: mode and flags, worker and id */
	size_t count, distinct, first_location;
	bool is_named;
};

struct sorter {
	struct profile *profile;
	const struct query *query;
	const worker_counts_vec *workers;
	uint32_t **new_ids;
	VEC(struct image_locations) groups;
};

static uint64_t location_reference(uint64_t word, size_t worker, uint32_t id)
{
	return word << 48 | (uint64_t)worker << 32 | id;
}

static const uint64_t *referenced_key(const struct sorter *sorter, uint64_t reference)
{
	return key_table_key(&sorter->workers->items[(uint16_t)(reference >> 32)].locations, reference);
}

/* Busy images tend to be the slow ones to load, so they start first, after the kernel. */
static int compare_groups(const void *left, const void *right, void *images)
{
	const struct image_locations *a = left, *b = right;
	bool a_is_kernel =
	    a->image != NO_ID && image_identity(image_set_get(images, a->image))->kind == IMAGE_KERNEL;
	bool b_is_kernel =
	    b->image != NO_ID && image_identity(image_set_get(images, b->image))->kind == IMAGE_KERNEL;
	return a_is_kernel != b_is_kernel ? COMPARE(b_is_kernel, a_is_kernel)
	                                  : COMPARE(b->count, a->count);
}

/* Returns the array that the groups are parts of. */
static struct sort_pair *fill_groups(struct sorter *sorter)
{
	struct image_set *images = sorter->profile->session->images;
	size_t slots = image_set_count(images) + 1, total = 0;
	AUTO_FREE size_t *next = NEW_ARRAY(size_t, slots);
	/* The id of no image wraps round to the first slot. */
	vec_each (counted, sorter->workers) {
		for (uint32_t id = 0; id < counted->locations.count; id++)
			next[(uint32_t)((*key_table_key(&counted->locations, id) >> 16) + 1)]++;
		total += counted->locations.count;
	}
	struct sort_pair *locations = xmalloc_filled_soon(total, sizeof *locations);
	for (size_t slot = 0, first = 0; slot < slots; slot++) {
		size_t count = next[slot];
		if (count)
			vec_push(&sorter->groups, (struct image_locations){.image = slot - 1,
			                                                   .locations = locations + first,
			                                                   .count = count});
		next[slot] = first;
		first += count;
	}
	vec_each (counted, sorter->workers) {
		for (uint32_t id = 0; id < counted->locations.count; id++) {
			const uint64_t *key = key_table_key(&counted->locations, id);
			locations[next[(uint32_t)((key[LOCATION_IMAGE_MODE_FLAGS] >> 16) + 1)]++] =
			    (struct sort_pair){key[LOCATION_OFFSET],
			                       location_reference(key[LOCATION_IMAGE_MODE_FLAGS],
			                                          counted - sorter->workers->items, id)};
		}
	}
	vec_sort_with(&sorter->groups, compare_groups, images);
	return locations;
}

static struct image *image_to_name(const struct sorter *sorter, const struct image_locations *group)
{
	if (group->image == NO_ID)
		return NULL;
	struct image *image = image_set_get(sorter->profile->session->images, group->image);
	/* A binary that is not selected needs no symbols, unless its code is a caller or a target. */
	uint64_t others =
	    BIT(DIM_STACK) | BIT(DIM_DATA_LOCATION) | BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO);
	const struct selection *selection = sorter->query->selection;
	bool names_all = sorter->profile->dimensions & others ||
	                 sorter->query->grain != GRAIN_ADDRESS || selection->hide_unresolved;
	return names_all || selection_shows_image(selection, image) ? image : NULL;
}

/* In a branch history the details are not compared, so a location may stand twice. */
static bool repeats_location(const struct sorter *sorter, const struct image_locations *group,
                             size_t index)
{
	const struct sort_pair *pair = &group->locations[index];
	return index && pair->key == pair[-1].key && pair->value >> 48 == pair[-1].value >> 48 &&
	       sorter->query->stacks.source != STACK_BRANCH;
}

static int compare_pair_values(const void *a, const void *b)
{
	return COMPARE(((const struct sort_pair *)a)->value, ((const struct sort_pair *)b)->value);
}

static void sort_group(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct sorter *sorter = context;
	struct image_locations *group = &sorter->groups.items[index];
	struct sort_pair *locations = group->locations;
	sort_pairs(locations, group->count);
	for (size_t first = 0, end = 1; first < group->count; first = end++) {
		bool mixed = false;
		for (; end < group->count && locations[end].key == locations[first].key; end++)
			mixed |= locations[end].value >> 48 != locations[first].value >> 48;
		if (mixed)
			qsort(locations + first, end - first, sizeof *locations, compare_pair_values);
	}
	for (size_t i = 0; i < group->count; i++)
		group->distinct += !repeats_location(sorter, group, i);
	struct image *image = image_to_name(sorter, group);
	if (image)
		image_load(image);
	group->is_named = image;
	progress_advance(sorter->profile->session->runtime, 1);
}

const struct symbol *frame_symbol(struct image *image, uint64_t offset, uint8_t mode, uint8_t flags)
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
	    frame_symbol(location->image, location->offset, location->mode, location->flags);
}

static void fill_locations(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct sorter *sorter = context;
	struct profile *profile = sorter->profile;
	const struct image_locations *group = &sorter->groups.items[index];
	struct image *image =
	    group->image == NO_ID ? NULL : image_set_get(profile->session->images, group->image);
	uint32_t id = group->first_location - 1;
	for (size_t i = 0; i < group->count; i++) {
		struct sort_pair pair = group->locations[i];
		if (!repeats_location(sorter, group, i)) {
			struct location *location = &profile->locations.items[++id];
			*location = (struct location){
			    image, NULL, pair.key, pair.key, group->image, pair.value >> 56, pair.value >> 48,
			    0};
			if (group->is_named)
				name_location(location);
			if (profile->branch_details)
				memcpy(&profile->branch_details[id],
				       referenced_key(sorter, pair.value) + LOCATION_WORDS,
				       sizeof(struct branch_detail));
		}
		sorter->new_ids[(uint16_t)(pair.value >> 32)][(uint32_t)pair.value] = id;
	}
	if (image)
		image_release_pages(image);
}

/* By image, since how busy a group is depends on how many workers saw each location. */
static size_t number_locations(struct sorter *sorter)
{
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, sorter->groups.count);
	for (size_t i = 0; i < sorter->groups.count; i++)
		order[i] = (struct sort_pair){sorter->groups.items[i].image, i};
	sort_pairs(order, sorter->groups.count);
	size_t total = 0;
	for (size_t i = 0; i < sorter->groups.count; i++) {
		struct image_locations *group = &sorter->groups.items[order[i].value];
		group->first_location = total;
		total += group->distinct;
	}
	return total;
}

/* Returns an array of the new ids for each worker. The caller frees them all. */
static uint32_t **locations_merge(struct profile *profile, const struct query *query,
                                  worker_counts_vec *workers)
{
	struct runtime *runtime = profile->session->runtime;
	struct sorter sorter = {profile, query, workers, NEW_ARRAY(uint32_t *, workers->count), {0}};
	AUTO_FREE struct sort_pair *locations = fill_groups(&sorter);
	progress_begin(runtime, "Reading symbols", sorter.groups.count);
	parallel_each(runtime->threads, sorter.groups.count, sort_group, &sorter);
	size_t total = number_locations(&sorter);
	profile->locations.items = xmalloc_filled_soon(total, sizeof(struct location));
	profile->locations.count = profile->locations.capacity = total;
	if (query->stacks.source == STACK_BRANCH)
		profile->branch_details = NEW_ARRAY(struct branch_detail, total);
	for (size_t i = 0; i < workers->count; i++)
		sorter.new_ids[i] = NEW_ARRAY(uint32_t, workers->items[i].locations.count);
	parallel_each(runtime->threads, sorter.groups.count, fill_locations, &sorter);
	vec_each (counted, workers)
		key_table_free(&counted->locations);
	vec_free(&sorter.groups);
	return sorter.new_ids;
}

static void lay_out_key(struct profile *profile, const struct query *query)
{
	uint64_t needed = selection_dimensions(query->selection);
	uint64_t dimensions = query->dimensions | needed | BIT(DIM_EVENT);
	if (needed & BIT(DIM_LOCATION) && query->unit == UNIT_BRANCH)
		dimensions |= BIT(DIM_BRANCH_FROM);
	unsigned words = 0;
	for (unsigned dimension = 0; dimension < DIM_COUNT; dimension++)
		profile->word[dimension] = dimensions & BIT(dimension) ? words++ : DIM_COUNT;
	profile->dimensions = dimensions;
	profile->bucket_words = words + 2;
}

static void renumber_stacks(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct merger *merger = context;
	const uint32_t *new_ids = merger->location_ids[index];
	vec_each (stack, &merger->workers.items[index].stacks.entries) {
		uint32_t *ids = (uint32_t *)stack->data;
		for (size_t i = 0; i < stack->size / sizeof *ids; i++)
			ids[i] = new_ids[ids[i]];
	}
}

static uint32_t comm_id(struct merger *merger, uint64_t worker, uint64_t scanned)
{
	uint64_t key = worker << 33 | scanned;
	if (!merger->comms.count || *key_table_key(&merger->comms, merger->last_comm) != key)
		merger->last_comm = key_table_add(&merger->comms, &key);
	uint64_t *id_plus_one = key_table_values(&merger->comms, merger->last_comm);
	if (!*id_plus_one) {
		struct profile *profile = merger->profile;
		bool is_named = !(scanned & COMM_UNNAMED);
		const char *name = is_named && profile->session->parts
		                       ? interner_string(&merger->workers.items[worker].comms, scanned)
		                       : task_name(profile->session->timeline, is_named ? scanned : NO_ID,
		                                   (int32_t)scanned);
		*id_plus_one = interner_add_string(&profile->comms, name) + 1;
	}
	return *id_plus_one - 1;
}

static void renumber_bucket(struct merger *merger, size_t worker, uint64_t *bucket)
{
	struct profile *profile = merger->profile;
	const uint8_t *word = profile->word;
	const uint32_t *new_ids = merger->location_ids[worker];
	for (uint64_t left = profile->dimensions & LOCATION_DIMENSIONS; left; left &= left - 1)
		bucket[word[__builtin_ctzll(left)]] = new_ids[bucket[word[__builtin_ctzll(left)]]];
	if (profile->dimensions & BIT(DIM_COMM))
		bucket[word[DIM_COMM]] = comm_id(merger, worker, bucket[word[DIM_COMM]]);
	if (profile->dimensions & BIT(DIM_STACK))
		bucket[word[DIM_STACK]] += profile->stacks.count;
	if (profile->dimensions & BIT(DIM_RAW)) {
		struct bytes raw =
		    merger->workers.items[worker].payloads.entries.items[bucket[word[DIM_RAW]]];
		bucket[word[DIM_RAW]] = interner_add(&profile->payloads, raw.data, raw.size);
	}
}

static bool is_unresolved(const struct profile *profile, size_t bucket)
{
	return !bucket_location(profile, bucket, DIM_LOCATION)->symbol ||
	       (profile->dimensions & BIT(DIM_BRANCH_FROM) &&
	        !bucket_location(profile, bucket, DIM_BRANCH_FROM)->symbol);
}

static void take_buckets(struct merger *merger, size_t index, struct key_table *buckets)
{
	struct profile *profile = merger->profile;
	for (uint32_t id = 0; id < buckets->count; id++) {
		size_t bucket = profile->bucket_count;
		uint64_t *words = profile->buckets + bucket * profile->bucket_words;
		memcpy(words, key_table_key(buckets, id), profile->bucket_words * sizeof *words);
		renumber_bucket(merger, index, words);
		if (merger->query->selection->hide_unresolved && is_unresolved(profile, bucket))
			continue;
		struct event_totals *totals = &profile->totals[bucket_get(profile, bucket, DIM_EVENT)];
		counts_add(&totals->all, bucket_counts(profile, bucket));
		totals->shown = totals->all;
		profile->bucket_count++;
	}
	key_table_free(buckets);
}

static void take_counts(struct merger *merger, size_t index)
{
	struct profile *profile = merger->profile;
	struct worker_counts *counted = &merger->workers.items[index];
	take_buckets(merger, index, &counted->first_buckets);
	take_buckets(merger, index, &counted->buckets);
	vec_each (stack, &counted->stacks.entries)
		vec_push(&profile->stacks, *stack);
	vec_push(&profile->stack_storage, counted->stacks.storage);
	counted->stacks.storage = (struct arena){0};
	interner_free(&counted->stacks);
}

static void merger_free(struct merger *merger)
{
	for (size_t i = 0; merger->location_ids && i < merger->workers.count; i++)
		free(merger->location_ids[i]);
	free(merger->location_ids);
	key_table_free(&merger->comms);
	worker_counts_free(&merger->workers);
}

void profile_hide(struct profile *profile, const bool *hidden)
{
	size_t kept = 0, words = profile->bucket_words;
	for (size_t event = 0; event < session_event_count(profile->session); event++)
		profile->totals[event].shown = (struct counts){0};
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		if (hidden[bucket])
			continue;
		counts_add(&profile->totals[bucket_get(profile, bucket, DIM_EVENT)].shown,
		           bucket_counts(profile, bucket));
		memmove(profile->buckets + kept++ * words, profile->buckets + bucket * words,
		        words * sizeof *profile->buckets);
	}
	profile->bucket_count = kept;
}

struct code_verdicts {
	const struct profile *profile;
	const struct selection *selection;
	bool *shown; /* by location */
};

static void judge_locations(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	const struct code_verdicts *verdicts = context;
	size_t end = MIN((batch + 1) * JUDGING_BATCH, verdicts->profile->locations.count);
	for (size_t id = batch * JUDGING_BATCH; id < end; id++) {
		const struct location *location = &verdicts->profile->locations.items[id];
		verdicts->shown[id] = selection_shows_code(verdicts->selection, location->image,
		                                           location->symbol, location->offset);
	}
}

/* A branch is shown if either end is. */
static void hide_code(const struct profile *profile, const struct selection *selection,
                      bool *hidden)
{
	AUTO_FREE bool *shown = NEW_ARRAY(bool, profile->locations.count);
	parallel_each(profile->session->runtime->threads,
	              (profile->locations.count + JUDGING_BATCH - 1) / JUDGING_BATCH, judge_locations,
	              &(struct code_verdicts){profile, selection, shown});
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		uint64_t own = bucket_get(profile, bucket, DIM_LOCATION);
		hidden[bucket] |=
		    !shown[own] && !shown[bucket_get_or(profile, bucket, DIM_BRANCH_FROM, own)];
	}
}

void profile_narrow(struct profile *profile, const struct selection *selection)
{
	typed_names_settle(selection->typed_names, profile);
	AUTO_FREE bool *hidden = selection_hidden_keys(selection, profile);
	if (selection_on_code(selection)) {
		hidden = hidden ?: NEW_ARRAY(bool, profile->bucket_count);
		hide_code(profile, selection, hidden);
	}
	if (hidden)
		profile_hide(profile, hidden);
}

static struct error *count_buckets(struct profile *profile, struct session *session,
                                   const struct query *query)
{
	*profile = (struct profile){.session = session};
	profile->totals = NEW_ARRAY(struct event_totals, session_event_count(session));
	lay_out_key(profile, query);
	AUTO(merger_free) struct merger merger = {
	    .profile = profile, .query = query, .comms = KEY_TABLE(1, 1)};
	TRY(scan_samples(profile, query, &merger.workers));

	struct runtime *runtime = session->runtime;
	merger.location_ids = locations_merge(profile, query, &merger.workers);
	if (profile->dimensions & BIT(DIM_STACK))
		parallel_each(runtime->threads, merger.workers.count, renumber_stacks, &merger);

	uint64_t buckets = 0, stacks = 0;
	vec_each (counted, &merger.workers) {
		buckets += counted->buckets.count + counted->first_buckets.count;
		stacks += counted->stacks.entries.count;
	}
	vec_expect(&profile->stacks, stacks);
	profile->buckets =
	    xmalloc_filled_soon(buckets, profile->bucket_words * sizeof *profile->buckets);
	for (size_t i = 0; i < merger.workers.count; i++)
		take_counts(&merger, i);
	return NULL;
}

struct error *profile_build(struct profile *profile, struct session *session,
                            const struct query *query)
{
	static const struct selection all;
	struct query own = *query;
	own.selection = query->selection ?: &all;
	if (selection_on_stacks(own.selection) && !(query->dimensions & BIT(DIM_STACK)))
		own.stacks = selection_stacks(own.selection);
	TRY(count_buckets(profile, session, &own));
	profile_narrow(profile, own.selection);
	return NULL;
}

void profile_free(struct profile *profile)
{
	free(profile->buckets);
	free(profile->totals);
	free(profile->branch_details);
	vec_free(&profile->locations);
	vec_free(&profile->stacks);
	interner_free(&profile->comms);
	interner_free(&profile->payloads);
	vec_each (storage, &profile->stack_storage)
		arena_free(storage);
	vec_free(&profile->stack_storage);
	*profile = (struct profile){0};
}
