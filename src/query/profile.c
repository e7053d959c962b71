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

struct merger {
	struct profile *profile;
	const struct query *query;
	tally_vec tallies;
	uint32_t **location_ids; /* by tally and its own id */

	struct key_table comms; /* the scan's value: id in profile.comms */
};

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
	profile->site_words = words + 2;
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

static bool is_unresolved(const struct profile *profile, size_t site)
{
	return !site_location(profile, site, DIM_LOCATION)->symbol ||
	       (profile->dimensions & BIT(DIM_BRANCH_FROM) &&
	        !site_location(profile, site, DIM_BRANCH_FROM)->symbol);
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
		if (merger->query->selection->hide_unresolved && is_unresolved(profile, site))
			continue;
		struct event_totals *totals = &profile->totals[site_get(profile, site, DIM_EVENT)];
		counts_add(&totals->all, site_counts(profile, site));
		totals->shown = totals->all;
		profile->site_count++;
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

	key_table_free(&merger->comms);
	tallies_free(&merger->tallies);
}

void profile_hide(struct profile *profile, const bool *hidden)
{
	size_t kept = 0, words = profile->site_words;
	for (size_t event = 0; event < session_event_count(profile->session); event++)
		profile->totals[event].shown = (struct counts){0};
	for (size_t site = 0; site < profile->site_count; site++) {
		if (hidden[site])
			continue;
		counts_add(&profile->totals[site_get(profile, site, DIM_EVENT)].shown,
		           site_counts(profile, site));
		memmove(profile->sites + kept++ * words, profile->sites + site * words,
		        words * sizeof *profile->sites);
	}
	profile->site_count = kept;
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
	for (size_t site = 0; site < profile->site_count; site++) {
		uint64_t own = site_get(profile, site, DIM_LOCATION);
		hidden[site] |= !shown[own] && !shown[site_get_or(profile, site, DIM_BRANCH_FROM, own)];
	}
}

void profile_narrow(struct profile *profile, const struct selection *selection)
{
	AUTO_FREE bool *hidden = selection_hidden_keys(selection, profile);
	if (selection_on_code(selection)) {
		hidden = hidden ?: NEW_ARRAY(bool, profile->site_count);
		hide_code(profile, selection, hidden);
	}
	if (hidden)
		profile_hide(profile, hidden);
}

static struct error *count_sites(struct profile *profile, struct session *session,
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

struct error *profile_build(struct profile *profile, struct session *session,
                            const struct query *query)
{
	static const struct selection all;
	struct query own = *query;
	own.selection = query->selection ?: &all;
	if (selection_on_stacks(own.selection) && !(query->dimensions & BIT(DIM_STACK)))
		own.stacks = selection_stacks(own.selection);
	TRY(count_sites(profile, session, &own));
	profile_narrow(profile, own.selection);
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
