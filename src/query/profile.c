/* From the workers' tallies to one profile: common ids, symbols, filters and totals. */
#include "query/profile.h"

#include "base/parallel.h"
#include "query/merge.h"
#include "query/scan.h"
#include "timeline/task_name.h"

#include <stdio.h>

#define LOCATION_DIMENSIONS                                                                   \
	(BIT(DIM_LOCATION) | BIT(DIM_DATA_LOCATION) | BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | \
	 BIT(DIM_BLOCK_START))

enum {
	JUDGING_BATCH = 4096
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
	uint8_t *verdicts;       /* by location */
	struct key_table comms;  /* the scan's value: id in profile.comms */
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

static void judge_locations(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct merger *merger = context;
	const struct query *query = merger->query;
	const struct profile *profile = merger->profile;
	size_t end = MIN((batch + 1) * JUDGING_BATCH, profile->locations.count);
	for (size_t id = batch * JUDGING_BATCH; id < end; id++) {
		const struct location *location = &profile->locations.items[id];
		if (query->hide_unresolved && !location->symbol)
			merger->verdicts[id] = DROPPED;
		else if (query->filter && !filter_shows_code(query->filter, location->image,
		                                             location->symbol, location->offset))
			merger->verdicts[id] = HIDDEN;
	}
}

static void renumber_stacks(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct merger *merger = context;
	const uint32_t *new_ids = merger->location_ids[index];
	vec_each (stack, &merger->tallies.items[index].stacks.entries) {
		uint32_t *ids = (uint32_t *)stack->data;
		for (size_t i = 0; i < stack->size / sizeof *ids; i++)
			ids[i] = new_ids[ids[i]];
	}
}

static uint32_t comm_id(struct merger *merger, uint64_t part, uint64_t scanned)
{
	uint64_t *id_plus_one = key_table_at(&merger->comms, &(uint64_t){part << 33 | scanned});
	if (!*id_plus_one) {
		struct profile *profile = merger->profile;
		const char *name = task_name(session_part(profile->session, part)->timeline,
		                             scanned & COMM_UNNAMED ? NO_ID : scanned, (int32_t)scanned);
		*id_plus_one = interner_add_string(&profile->comms, name) + 1;
	}
	return *id_plus_one - 1;
}

static void renumber_site(struct merger *merger, size_t tally, uint64_t *site)
{
	struct profile *profile = merger->profile;
	const uint8_t *word = profile->word;
	const uint32_t *new_ids = merger->location_ids[tally];
	for (uint64_t left = profile->dimensions & LOCATION_DIMENSIONS; left; left &= left - 1)
		site[word[__builtin_ctzll(left)]] = new_ids[site[word[__builtin_ctzll(left)]]];
	uint32_t part = merger->tallies.items[tally].part;
	if (profile->session->parts)
		site[word[DIM_EVENT]] = profile->session->parts[part].events.items[site[word[DIM_EVENT]]];
	if (profile->dimensions & BIT(DIM_COMM))
		site[word[DIM_COMM]] = comm_id(merger, part, site[word[DIM_COMM]]);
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
	TRY(scan_parts(profile, query, &merger.tallies));

	struct runtime *runtime = session->runtime;
	merger.location_ids = locations_merge(profile, query, &merger.tallies);
	merger.verdicts = NEW_ARRAY(uint8_t, profile->locations.count);
	if (query->hide_unresolved || (query->filter && filter_on_code(query->filter)))
		parallel_each(runtime->threads,
		              (profile->locations.count + JUDGING_BATCH - 1) / JUDGING_BATCH,
		              judge_locations, &merger);
	if (profile->dimensions & BIT(DIM_STACK))
		parallel_each(runtime->threads, merger.tallies.count, renumber_stacks, &merger);

	uint64_t sites = 0;
	vec_each (tally, &merger.tallies)
		sites += tally->sites.count;
	profile->sites = xmalloc_filled_soon(sites, profile->site_words * sizeof *profile->sites);
	for (size_t i = 0; i < merger.tallies.count; i++)
		take_sites(&merger, i);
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
