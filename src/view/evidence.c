#include "view/evidence.h"

#include "query/function_name.h"
#include "trace/decoder.h"

enum {
	LOADED_STACKS = 1 << 0,
	LOADED_BRANCHES = 1 << 1,
	LOADED_TRACE = 1 << 2,
};

bool evidence_has_stacks(const struct evidence *evidence)
{
	return evidence->session &&
	       stack_sources_present(&evidence->session->recording) & STACK_CALL_SOURCES;
}

bool evidence_has_branches(const struct evidence *evidence)
{
	if (!evidence->session)
		return false;
	vec_each (event, &evidence->session->recording.events)
		if (event_samples(event, SAMPLE_BRANCH_STACK) &&
		    !(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK))
			return true;
	return false;
}

bool evidence_has_trace(const struct evidence *evidence)
{
	const struct session *session = evidence->session;
	return session && session->trace && session->trace->decoder->follows_execution;
}

static struct error *lacks(const struct evidence *evidence, const char *what, const char *option)
{
	if (!evidence->session)
		return error_new("there is no recording, and so no %s", what);
	return error_new("%s has no %s; record with %s", evidence->session->recording.path, what,
	                 option);
}

static bool *match_callers(const struct profile *profile, const char *caller)
{
	struct function_name name = function_name_from(caller);
	AUTO(key_table_free) struct key_table verdicts = KEY_TABLE(1, 1);
	bool *matches = NEW_ARRAY(bool, profile->locations.count);
	vec_each (location, &profile->locations) {
		if (!location->symbol)
			continue;
		uint32_t known = verdicts.count;
		uint64_t *verdict = key_table_at(&verdicts, &(uint64_t){(uintptr_t)location->symbol});
		if (verdicts.count > known)
			*verdict = function_name_matches(&name, location->image, location->symbol, true);
		matches[location - profile->locations.items] = *verdict;
	}
	return matches;
}

bool *profile_sites_not_under(const struct profile *profile, const char *caller)
{
	AUTO_FREE bool *matches = match_callers(profile, caller);
	bool *is_outside = NEW_ARRAY(bool, profile->site_count);
	for (size_t site = 0; site < profile->site_count; site++) {
		struct location_list stack = profile_stack(profile, site_get(profile, site, DIM_STACK));
		size_t frame = 1;
		while (frame < stack.count && !matches[stack.ids[frame]])
			frame++;
		is_outside[site] = frame >= stack.count;
	}
	return is_outside;
}

static void profile_keep_called_from(struct profile *profile, const char *caller)
{
	AUTO_FREE bool *is_outside = profile_sites_not_under(profile, caller);
	size_t kept = 0, words = profile->site_words;
	for (size_t event = 0; event < session_event_count(profile->session); event++)
		profile->totals[event].shown = (struct counts){0};
	for (size_t site = 0; site < profile->site_count; site++) {
		if (is_outside[site])
			continue;
		counts_add(&profile->totals[site_get(profile, site, DIM_EVENT)].shown,
		           site_counts(profile, site));
		memmove(profile->sites + kept++ * words, profile->sites + site * words,
		        words * sizeof *profile->sites);
	}
	profile->site_count = kept;
}

struct error *evidence_scan(const struct evidence *evidence, struct query query,
                            struct profile *profile)
{
	if (!query.filter)
		query.filter = evidence->filter;
	query.stacks = evidence->stacks;
	if (evidence->caller)
		query.dimensions |= BIT(DIM_STACK);
	if (query.dimensions & BIT(DIM_STACK) && !evidence_has_stacks(evidence))
		return lacks(evidence, "call stacks", "-g");
	if (!query.stacks.max_depth)
		query.stacks.max_depth = DEFAULT_MAX_STACK;
	TRY(profile_build(profile, evidence->session, &query));
	if (evidence->caller)
		profile_keep_called_from(profile, evidence->caller);
	return NULL;
}

static void index_stacks(struct evidence *evidence)
{
	const struct profile *profile = &evidence->stack_profile;
	evidence->stack_functions = KEY_TABLE(1, 0);
	AUTO_FREE uint32_t *functions = NEW_ARRAY(uint32_t, profile->locations.count);
	for (size_t id = 0; id < profile->locations.count; id++)
		functions[id] = key_table_add(&evidence->stack_functions,
		                              &(uint64_t){(uintptr_t)profile->locations.items[id].symbol});
	vec_resize(&evidence->stack_sites, evidence->stack_functions.count);
	for (uint32_t site = 0; site < profile->site_count; site++) {
		struct location_list stack = profile_stack(profile, site_get(profile, site, DIM_STACK));
		for (size_t frame = 0; frame < stack.count; frame++) {
			u32_vec *sites = &evidence->stack_sites.items[functions[stack.ids[frame]]];
			if (!sites->count || *vec_last(sites) != site)
				vec_push(sites, site);
		}
	}
}

struct error *evidence_load_stacks(struct evidence *evidence)
{
	if (evidence->loaded & LOADED_STACKS)
		return NULL;
	profile_free(&evidence->stack_profile);
	/* A call counts whichever binary or function it leads to. */
	struct filter filter = evidence->filter ? *evidence->filter : (struct filter){0};
	filter.dsos = filter.symbols = (struct interner){0};
	TRY(evidence_scan(evidence, (struct query){.dimensions = BIT(DIM_STACK), .filter = &filter},
	                  &evidence->stack_profile));
	index_stacks(evidence);
	evidence->loaded |= LOADED_STACKS;
	return NULL;
}

void evidence_lend_stacks(struct evidence *evidence, const struct profile *profile,
                          const bool *hidden_sites)
{
	evidence->has_lent_stacks = true;
	evidence->stack_profile = *profile;
	evidence->hidden_sites = hidden_sites;
	evidence->loaded |= LOADED_STACKS;
}

const u32_vec *evidence_sites_with(const struct evidence *evidence, const struct symbol *symbol)
{
	uint32_t id = key_table_find(&evidence->stack_functions, &(uint64_t){(uintptr_t)symbol});
	return id == NO_ID || !symbol ? NULL : &evidence->stack_sites.items[id];
}

struct error *evidence_load_branches(struct evidence *evidence)
{
	if (evidence->loaded & LOADED_BRANCHES)
		return NULL;
	if (!evidence_has_branches(evidence))
		return lacks(evidence, "branch stacks", "-b");
	AUTO(profile_free) struct profile profile = {0};
	TRY(evidence_scan(evidence, (struct query){.dimensions = BLOCK_DIMENSIONS, .unit = UNIT_BRANCH},
	                  &profile));
	block_profile_collect(&evidence->blocks, &profile);
	evidence->loaded |= LOADED_BRANCHES;
	return NULL;
}

struct error *evidence_load_trace(struct evidence *evidence)
{
	if (evidence->loaded & LOADED_TRACE)
		return NULL;
	if (!evidence->session)
		return error_new("there is no recording, and so no instruction trace");
	if (evidence->caller)
		return error_new("exact counts cannot be narrowed to a caller");
	exact_counts_free(&evidence->exact);
	TRY(exact_counts_build(&evidence->exact, evidence->session, evidence->filter));
	evidence->loaded |= LOADED_TRACE;
	return NULL;
}

void evidence_free(struct evidence *evidence)
{
	if (!evidence->has_lent_stacks)
		profile_free(&evidence->stack_profile);
	key_table_free(&evidence->stack_functions);
	vec_each (sites, &evidence->stack_sites)
		vec_free(sites);
	vec_free(&evidence->stack_sites);
	block_profile_free(&evidence->blocks);
	exact_counts_free(&evidence->exact);
	evidence->loaded = 0;
}
