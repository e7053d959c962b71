#include "query/stack_patterns.h"

#include <regex.h>

struct error *pattern_check(const char *pattern)
{
	regex_t compiled;
	int failure = regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
	if (!failure) {
		regfree(&compiled);
		return NULL;
	}
	char reason[128];
	regerror(failure, &compiled, reason, sizeof reason);
	return error_new("'%s' is not a regular expression: %s", pattern, reason);
}

static bool *match_locations(const struct profile *profile, const char *pattern)
{
	enum {
		UNTRIED,
		MATCHES,
		DIFFERS
	};
	regex_t compiled;
	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
		out_of_memory();
	AUTO(key_table_free) struct key_table tried = KEY_TABLE(1, 1);
	bool *matches = NEW_ARRAY(bool, profile->locations.count);
	vec_each (location, &profile->locations) {
		if (!location->symbol)
			continue;
		uint64_t *result = key_table_at(&tried, &(uint64_t){(uintptr_t)location->symbol});
		if (*result == UNTRIED) {
			const char *name = image_symbol_name(location->image, location->symbol);
			*result = regexec(&compiled, name, 0, NULL, 0) == 0 ? MATCHES : DIFFERS;
		}
		matches[location - profile->locations.items] = *result == MATCHES;
	}
	regfree(&compiled);
	return matches;
}

/* The stack's length if nothing matches. */
static size_t find_frame(struct location_list stack, const bool *matches, bool outermost)
{
	for (size_t step = 0; step < stack.count; step++) {
		size_t index = outermost ? stack.count - 1 - step : step;
		if (matches[stack.ids[index]])
			return index;
	}
	return stack.count;
}

void profile_ignore_callees(struct profile *profile, const char *pattern)
{
	AUTO_FREE bool *matches = match_locations(profile, pattern);
	for (size_t site = 0; site < profile->site_count; site++) {
		uint64_t *words = profile->sites + site * profile->site_words;
		uint32_t id = words[profile->word[DIM_STACK]];
		struct location_list stack = profile_stack(profile, id);
		size_t cut = find_frame(stack, matches, true);
		if (cut == stack.count)
			continue;
		words[profile->word[DIM_LOCATION]] = stack.ids[cut];
		profile->stacks.items[id] = (struct bytes){(const uint8_t *)(stack.ids + cut),
		                                           (stack.count - cut) * sizeof *stack.ids};
	}
}

uint32_t *profile_find_parents(const struct profile *profile, const char *pattern, bool outermost)
{
	AUTO_FREE bool *matches = match_locations(profile, pattern);
	uint32_t *parents = NEW_ARRAY(uint32_t, profile->stacks.count);
	for (uint32_t id = 0; id < profile->stacks.count; id++) {
		struct location_list stack = profile_stack(profile, id);
		size_t index = find_frame(stack, matches, outermost);
		parents[id] = index < stack.count ? stack.ids[index] : NO_ID;
	}
	return parents;
}
