#include "view/evidence.h"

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
	return evidence->session && session_has_instruction_trace(evidence->session);
}

static struct error *lacks(const struct evidence *evidence, const char *what, const char *option)
{
	if (!evidence->session)
		return error_new("there is no recording, and so no %s", what);
	return error_new("%s has no %s; record with %s", evidence->session->recording.path, what,
	                 option);
}

static void index_stacks(struct evidence *evidence)
{
	const struct profile *profile = &evidence->stack_table;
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
	if (!evidence->session)
		return lacks(evidence, "call stacks", "-g");
	TRY(session_check_stacks(evidence->session));
	profile_free(&evidence->stack_table);
	/* A call counts whichever binary or function it leads to. */
	struct selection any_code = selection_of_any_code(evidence->selection);
	TRY(profile_build(&evidence->stack_table, evidence->session,
	                  &(struct query){BIT(DIM_STACK), .selection = &any_code,
	                                  .stacks = selection_stacks(&any_code)}));
	index_stacks(evidence);
	evidence->loaded |= LOADED_STACKS;
	return NULL;
}

void evidence_lend_stacks(struct evidence *evidence, const struct profile *profile)
{
	evidence->has_lent_stacks = true;
	evidence->stack_table = *profile;
	evidence->hidden_sites = selection_hidden_keys(evidence->selection, profile);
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
	TRY(profile_build(
	    &profile, evidence->session,
	    &(struct query){BLOCK_DIMENSIONS, UNIT_BRANCH, .selection = evidence->selection}));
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
	exact_counts_free(&evidence->exact);
	TRY(exact_counts_build(&evidence->exact, evidence->session, evidence->selection));
	evidence->loaded |= LOADED_TRACE;
	return NULL;
}

void evidence_free(struct evidence *evidence)
{
	if (!evidence->has_lent_stacks)
		profile_free(&evidence->stack_table);
	free(evidence->hidden_sites);
	key_table_free(&evidence->stack_functions);
	vec_each (sites, &evidence->stack_sites)
		vec_free(sites);
	vec_free(&evidence->stack_sites);
	block_profile_free(&evidence->blocks);
	exact_counts_free(&evidence->exact);
	evidence->loaded = 0;
}
