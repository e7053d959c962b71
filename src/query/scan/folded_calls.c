#include "query/scan/folded_calls.h"

#include "base/key_table.h"
#include "base/parallel.h"
#include "image/folded_code.h"

enum {
	LOCATION_BATCH = 512,
	STACK_BATCH = 4096,
};

struct search {
	const struct profile *profile;
	bool *is_folded;         /* by location */
	struct key_table *calls; /* that each worker has looked at */
	atomic_bool has_found;
};

static void look_at_locations(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct search *search = context;
	size_t end = MIN((batch + 1) * LOCATION_BATCH, search->profile->locations.count);
	for (size_t id = batch * LOCATION_BATCH; id < end; id++) {
		const struct location *location = &search->profile->locations.items[id];
		if (location->symbol && image_folded_name(location->image, location->symbol, 0))
			search->has_found = search->is_folded[id] = true;
	}
}

/* By location; NULL if none is folded. */
static bool *find_folded(const struct profile *profile)
{
	size_t count = profile->locations.count;
	struct search search = {profile, .is_folded = NEW_ARRAY(bool, count)};
	parallel_each(profile->session->runtime->threads, (count + LOCATION_BATCH - 1) / LOCATION_BATCH,
	              look_at_locations, &search);
	if (search.has_found)
		return search.is_folded;
	free(search.is_folded);
	return NULL;
}

/* Whether the pair of a frame and its caller is new. */
static bool is_new_call(struct key_table *calls, const uint32_t *ids)
{
	size_t known = calls->count;
	return key_table_add(calls, (uint64_t[]){ids[0], ids[1]}) == known;
}

static bool may_name_callee(const struct profile *profile, const uint32_t *ids)
{
	const struct location *callee = &profile->locations.items[ids[0]];
	const struct location *caller = &profile->locations.items[ids[1]];
	return caller->symbol &&
	       image_folded_callee(
	           callee->image, callee->symbol,
	           (struct calling_code){caller->image, caller->symbol->start, caller->symbol->end});
}

static void look_at_stacks(void *context, unsigned worker, size_t batch)
{
	struct search *search = context;
	const struct profile *profile = search->profile;
	const bool *is_folded = search->is_folded;
	size_t end = MIN((batch + 1) * STACK_BATCH, profile->stacks.count);
	for (size_t id = batch * STACK_BATCH; id < end && !search->has_found; id++) {
		struct location_list stack = profile_stack(profile, id);
		for (size_t i = 0; i + 1 < stack.count; i++)
			if (is_folded[stack.ids[i]] && is_new_call(&search->calls[worker], stack.ids + i) &&
			    may_name_callee(profile, stack.ids + i))
				search->has_found = true;
	}
}

static bool has_folded_calls(const struct profile *profile)
{
	AUTO_FREE bool *is_folded = profile->stacks.count ? find_folded(profile) : NULL;
	if (!is_folded)
		return false;
	unsigned threads = profile->session->runtime->threads;
	AUTO_FREE struct key_table *calls = NEW_ARRAY(struct key_table, threads);
	for (unsigned worker = 0; worker < threads; worker++)
		calls[worker] = KEY_TABLE(2, 0);
	struct search search = {profile, is_folded, .calls = calls};
	parallel_each(threads, (profile->stacks.count + STACK_BATCH - 1) / STACK_BATCH, look_at_stacks,
	              &search);
	for (unsigned worker = 0; worker < threads; worker++)
		key_table_free(&calls[worker]);
	return search.has_found;
}

static uint32_t location_as(struct profile *profile, struct key_table *made, uint32_t id,
                            uint32_t folded_as)
{
	if (!folded_as || folded_as > UINT16_MAX)
		return id;
	uint64_t *new_id = key_table_at(made, (uint64_t[]){id, folded_as});
	if (!*new_id) {
		struct location location = profile->locations.items[id];
		location.folded_as = folded_as;
		*new_id = profile->locations.count;
		vec_push(&profile->locations, location);
	}
	return *new_id;
}

static uint32_t called_as(const struct profile *profile, const uint32_t *ids)
{
	const struct location *callee = &profile->locations.items[ids[0]];
	const struct location *caller = &profile->locations.items[ids[1]];
	if (!caller->symbol)
		return 0;
	return image_folded_callee(
	    callee->image, callee->symbol,
	    calling_code_at(caller->image, caller->address, caller->flags & FRAME_RETURN_ADDRESS));
}

/* A sample's own location follows the first frame of its stack. */
static void rename_buckets(struct profile *profile, struct key_table *made)
{
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		uint64_t *words = profile->buckets + bucket * profile->bucket_words;
		struct location_list stack = profile_stack(profile, words[profile->word[DIM_STACK]]);
		uint64_t *own = &words[profile->word[DIM_LOCATION]];
		const struct location *locations = profile->locations.items;
		if (stack.count && locations[stack.ids[0]].symbol == locations[*own].symbol)
			*own = location_as(profile, made, *own, locations[stack.ids[0]].folded_as);
	}
}

static void name_folded_calls(struct profile *profile)
{
	AUTO_FREE bool *is_folded = find_folded(profile);
	if (!is_folded)
		return;
	AUTO(key_table_free) struct key_table calls = KEY_TABLE(2, 1);
	AUTO(key_table_free) struct key_table made = KEY_TABLE(2, 1);
	vec_each (stack, &profile->stacks) {
		uint32_t *ids = (uint32_t *)stack->data;
		for (size_t left = stack->size / sizeof *ids; left > 1; left--, ids++) {
			if (!is_folded[*ids])
				continue;
			bool is_new = is_new_call(&calls, ids);
			uint64_t *named = key_table_at(&calls, (uint64_t[]){ids[0], ids[1]});
			if (is_new)
				*named = location_as(profile, &made, *ids, called_as(profile, ids));
			*ids = *named;
		}
	}
	if (profile->dimensions & BIT(DIM_LOCATION))
		rename_buckets(profile, &made);
}

struct error *profile_build_naming_folded(struct profile *profile, struct session *session,
                                          struct query *query)
{
	TRY(profile_build(profile, session, query));
	if (query->stacks.source == STACK_BRANCH || !has_folded_calls(profile))
		return NULL;
	if (query->grain != GRAIN_ADDRESS) {
		query->grain = GRAIN_ADDRESS;
		profile_free(profile);
		TRY(profile_build(profile, session, query));
	}
	name_folded_calls(profile);
	return NULL;
}
