/* From the workers' tallies to one profile: common ids, symbols, filters and totals. */
#include "query/profile.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "query/scan.h"

#include <inttypes.h>
#include <stdio.h>

#define LOCATION_DIMENSIONS \
	(BIT(DIM_LOCATION) | BIT(DIM_DATA_LOCATION) | BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | \
	 BIT(DIM_BLOCK_START))

enum {
	NAMING_BATCH = 4096
};

enum verdict {
	SHOWN,
	HIDDEN,  /* counts in the absolute totals only */
	DROPPED, /* counts nowhere */
};

struct merger {
	struct profile *profile;
	const struct query *query;
	tally_vec tallies;
	uint32_t **location_ids; /* by tally and its own id */
	uint32_t *images_by_use;
	bool *image_wanted;
	uint8_t *verdicts;      /* by location */
	struct key_table comms; /* the scan's value: id in profile.comms */
};

static void lay_out_key(struct profile *profile, const struct query *query)
{
	const struct filter *filter = query->filter;
	uint64_t dimensions = query->dimensions | BIT(DIM_EVENT);
	if (filter && filter->comms.entries.count)
		dimensions |= BIT(DIM_COMM);
	if (filter && (filter->pids.count || filter->tids.count))
		dimensions |= BIT(DIM_THREAD);
	if (query->hide_unresolved || (filter && filter_on_code(filter)))
		dimensions |= BIT(DIM_LOCATION) | (query->unit == UNIT_BRANCH ? BIT(DIM_BRANCH_FROM) : 0);
	unsigned words = 0;
	for (unsigned dimension = 0; dimension < DIM_COUNT; dimension++)
		profile->word[dimension] = dimensions & BIT(dimension) ? words++ : DIM_COUNT;
	profile->dimensions = dimensions;
	profile->site_words = words + 2;
}

static void merge_locations(struct merger *merger)
{
	struct profile *profile = merger->profile;
	merger->location_ids = NEW_ARRAY(uint32_t *, merger->tallies.count);
	if (!merger->tallies.count)
		return;
	struct key_table *all = &merger->tallies.items[0].places;
	for (size_t i = 1; i < merger->tallies.count; i++) {
		struct key_table *own = &merger->tallies.items[i].places;
		merger->location_ids[i] = NEW_ARRAY(uint32_t, own->count);
		for (uint32_t id = 0; id < own->count; id++)
			merger->location_ids[i][id] = key_table_add(all, key_table_key(own, id));
		key_table_free(own);
	}
	vec_reserve(&profile->locations, all->count);
	for (uint32_t id = 0; id < all->count; id++) {
		const uint64_t *key = key_table_key(all, id);
		uint64_t word = key[PLACE_IMAGE_MODE_FLAGS];
		vec_push(&profile->locations, (struct location){.offset = key[PLACE_OFFSET],
		                                                .address = key[PLACE_OFFSET],
		                                                .image_id = word >> 16,
		                                                .mode = word >> 8,
		                                                .flags = word});
	}
	if (all->key_words == PLACE_WORDS_WITH_DETAIL) {
		profile->branch_details = NEW_ARRAY(struct branch_detail, all->count);
		for (uint32_t id = 0; id < all->count; id++)
			memcpy(&profile->branch_details[id], key_table_key(all, id) + PLACE_WORDS,
			       sizeof(struct branch_detail));
	}
	key_table_free(all);
}

static void load_image(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct merger *merger = context;
	const struct query *query = merger->query;
	uint32_t id = merger->images_by_use[index];
	struct image *image = image_set_get(merger->profile->session->images, id);
	merger->image_wanted[id] =
	    !query->wants_image || query->wants_image(query->wants_image_context, image);
	if (merger->image_wanted[id])
		image_load(image);
	progress_advance(merger->profile->session->runtime, 1);
}

/* Busy images tend to be the large ones, so they start first. */
static void load_images(struct merger *merger)
{
	struct session *session = merger->profile->session;
	uint32_t count = image_set_count(session->images), used = 0;
	AUTO_FREE struct sort_pair *uses = NEW_ARRAY(struct sort_pair, count);
	vec_each (location, &merger->profile->locations)
		if (location->image_id != NO_ID)
			uses[location->image_id].key++;
	for (uint32_t id = 0; id < count; id++) {
		bool is_kernel = image_identity(image_set_get(session->images, id))->kind == IMAGE_KERNEL;
		if (uses[id].key)
			uses[used++] = (struct sort_pair){is_kernel ? 0 : UINT32_MAX - uses[id].key, id};
	}
	sort_pairs(uses, used);
	merger->images_by_use = NEW_ARRAY(uint32_t, used);
	merger->image_wanted = NEW_ARRAY(bool, count);
	for (uint32_t i = 0; i < used; i++)
		merger->images_by_use[i] = uses[i].value;
	progress_begin(session->runtime, "Reading symbols", used);
	parallel_each(session->runtime->threads, used, load_image, merger);
}

static void name_locations(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct merger *merger = context;
	const struct query *query = merger->query;
	struct profile *profile = merger->profile;
	size_t end = MIN((batch + 1) * NAMING_BATCH, profile->locations.count);
	for (size_t id = batch * NAMING_BATCH; id < end; id++) {
		struct location *location = &profile->locations.items[id];
		if (location->image_id != NO_ID)
			location->image = image_set_get(profile->session->images, location->image_id);
		if (location->image && merger->image_wanted[location->image_id]) {
			uint64_t address;
			if (image_offset_to_address(location->image, location->offset, &address))
				location->address = address;
			location->symbol = image_symbol_at_offset(location->image, location->offset);
		}
		if (query->hide_unresolved && !location->symbol)
			merger->verdicts[id] = DROPPED;
		else if (query->filter && filter_on_code(query->filter) &&
		         !filter_shows_code(query->filter, location->image, location->symbol,
		                            location->offset))
			merger->verdicts[id] = HIDDEN;
	}
}

static void renumber_stacks(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct merger *merger = context;
	const uint32_t *new_ids = merger->location_ids[index];
	if (!new_ids)
		return;
	vec_each (stack, &merger->tallies.items[index].stacks.entries) {
		uint32_t *ids = (uint32_t *)stack->data;
		for (size_t i = 0; i < stack->size / sizeof *ids; i++)
			ids[i] = new_ids[ids[i]];
	}
}

static uint32_t comm_id(struct merger *merger, uint64_t scanned)
{
	uint64_t *id_plus_one = key_table_at(&merger->comms, &scanned);
	if (!*id_plus_one) {
		struct profile *profile = merger->profile;
		char unnamed[16];
		snprintf(unnamed, sizeof unnamed, ":%d", (int32_t)scanned);
		const char *name =
		    scanned & COMM_UNNAMED ? unnamed : timeline_name(profile->session->timeline, scanned);
		*id_plus_one = interner_add_string(&profile->comms, name) + 1;
	}
	return *id_plus_one - 1;
}

static void renumber_site(struct merger *merger, size_t tally, uint64_t *site)
{
	struct profile *profile = merger->profile;
	const uint8_t *word = profile->word;
	const uint32_t *new_ids = merger->location_ids[tally];
	for (uint64_t left = new_ids ? profile->dimensions & LOCATION_DIMENSIONS : 0; left;
	     left &= left - 1)
		site[word[__builtin_ctzll(left)]] = new_ids[site[word[__builtin_ctzll(left)]]];
	if (profile->dimensions & BIT(DIM_COMM))
		site[word[DIM_COMM]] = comm_id(merger, site[word[DIM_COMM]]);
	if (profile->dimensions & BIT(DIM_STACK))
		site[word[DIM_STACK]] += profile->stacks.count;
	if (profile->dimensions & BIT(DIM_RAW)) {
		struct bytes raw = merger->tallies.items[tally].payloads.entries.items[site[word[DIM_RAW]]];
		site[word[DIM_RAW]] = interner_add(&profile->payloads, raw.data, raw.size);
	}
}

bool site_task_is_shown(const struct profile *profile, const struct filter *filter, size_t site)
{
	if (!filter_on_tasks(filter))
		return true;
	uint64_t thread =
	    profile->dimensions & BIT(DIM_THREAD) ? site_get(profile, site, DIM_THREAD) : 0;
	const char *comm = profile->dimensions & BIT(DIM_COMM)
	                       ? profile_comm(profile, site_get(profile, site, DIM_COMM))
	                       : "";
	return filter_shows_task(filter, thread >> 32, (int32_t)thread, comm);
}

static enum verdict judge(const struct merger *merger, size_t site)
{
	const struct profile *profile = merger->profile;
	const struct filter *filter = merger->query->filter;
	enum verdict verdict = SHOWN;
	if (profile->dimensions & BIT(DIM_LOCATION))
		verdict = merger->verdicts[site_get(profile, site, DIM_LOCATION)];
	if (profile->dimensions & BIT(DIM_BRANCH_FROM)) {
		/* A branch is shown if either end is, and dropped if either is. */
		enum verdict source = merger->verdicts[site_get(profile, site, DIM_BRANCH_FROM)];
		verdict = source == DROPPED || verdict == DROPPED ? DROPPED : MIN(verdict, source);
	}
	return verdict == SHOWN && filter && !site_task_is_shown(profile, filter, site) ? HIDDEN
	                                                                                : verdict;
}

static void take_sites(struct merger *merger, size_t index)
{
	struct profile *profile = merger->profile;
	struct tally *tally = &merger->tallies.items[index];
	for (uint32_t id = 0; id < tally->sites.count; id++) {
		size_t site = profile->site_count;
		uint64_t *words = profile->sites + site * profile->site_words;
		memcpy(words, key_table_key(&tally->sites, id), profile->site_words * sizeof *words);
		renumber_site(merger, index, words);
		enum verdict verdict = judge(merger, site);
		struct event_totals *totals = &profile->totals[site_get(profile, site, DIM_EVENT)];
		if (verdict != DROPPED)
			counts_add(&totals->all, site_counts(profile, site));
		if (verdict == SHOWN) {
			counts_add(&totals->shown, site_counts(profile, site));
			profile->site_count++;
		}
	}
	key_table_free(&tally->sites);
	vec_each (stack, &tally->stacks.entries)
		vec_push(&profile->stacks, *stack);
	vec_push(&profile->stack_storage, tally->stacks.storage);
	tally->stacks.storage = (struct arena){0};
}

static void merger_free(struct merger *merger)
{
	for (size_t i = 0; merger->location_ids && i < merger->tallies.count; i++)
		free(merger->location_ids[i]);
	free(merger->location_ids);
	free(merger->images_by_use);
	free(merger->image_wanted);
	free(merger->verdicts);
	key_table_free(&merger->comms);
	tallies_free(&merger->tallies);
}

struct error *profile_build(struct profile *profile, struct session *session,
                            const struct query *query)
{
	*profile = (struct profile){.session = session};
	profile->totals = NEW_ARRAY(struct event_totals, session_event_count(session));
	lay_out_key(profile, query);
	AUTO(merger_free) struct merger merger = {
	    .profile = profile, .query = query, .comms = KEY_TABLE(1, 1)};
	TRY(scan_samples(profile, query, &merger.tallies));

	struct runtime *runtime = session->runtime;
	merge_locations(&merger);
	load_images(&merger);
	merger.verdicts = NEW_ARRAY(uint8_t, profile->locations.count);
	parallel_each(runtime->threads, (profile->locations.count + NAMING_BATCH - 1) / NAMING_BATCH,
	              name_locations, &merger);
	if (profile->dimensions & BIT(DIM_STACK))
		parallel_each(runtime->threads, merger.tallies.count, renumber_stacks, &merger);

	uint64_t sites = 0, unknown_ids = 0;
	vec_each (tally, &merger.tallies) {
		sites += tally->sites.count;
		unknown_ids += tally->unknown_ids;
	}
	profile->sites = xreallocarray(NULL, sites, profile->site_words * sizeof *profile->sites);
	for (size_t i = 0; i < merger.tallies.count; i++)
		take_sites(&merger, i);
	if (unknown_ids)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s: %" PRIu64 " samples belong to no event of the recording and are left out",
		            session->recording.path, unknown_ids);
	return NULL;
}

void profile_free(struct profile *profile)
{
	free(profile->sites);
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
