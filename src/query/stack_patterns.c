#include "query/stack_patterns.h"

#include "query/scan/scan.h"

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

void frame_pattern_init(struct frame_pattern *pattern, const char *text, enum pattern_kind kind)
{
	*pattern = (struct frame_pattern){kind, .name = function_name_from(text),
	                                  .least_fit = FIT_CLONE, .verdicts = KEY_TABLE(1, 1)};
	if (kind == PATTERN_REGEX && regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB) != 0)
		out_of_memory();
}

void frame_pattern_free(struct frame_pattern *pattern)
{
	if (pattern->kind == PATTERN_REGEX)
		regfree(&pattern->regex);
	key_table_free(&pattern->verdicts);
}

static bool matches_symbol(struct frame_pattern *pattern, struct image *image,
                           const struct symbol *symbol)
{
	if (!symbol)
		return false;
	uint32_t known = pattern->verdicts.count;
	uint64_t *verdict = key_table_at(&pattern->verdicts, &(uint64_t){(uintptr_t)symbol});
	if (pattern->verdicts.count > known)
		*verdict =
		    pattern->kind == PATTERN_CALLER
		        ? function_name_fit(&pattern->name, image, symbol) >= pattern->least_fit
		        : regexec(&pattern->regex, image_symbol_name(image, symbol), 0, NULL, 0) == 0;
	return *verdict;
}

bool stack_matches(struct stack stack, struct image_set *images, struct frame_pattern *pattern)
{
	for (size_t i = pattern->kind == PATTERN_CALLER; i < stack.count; i++) {
		const struct frame *frame = &stack.frames[i];
		struct image *image = frame->mapping ? image_set_get(images, frame->mapping->image) : NULL;
		if (image && matches_symbol(pattern, image,
		                            frame_symbol(image, frame->address - frame->mapping->bias,
		                                         frame->mode, frame->flags)))
			return true;
	}
	return false;
}

/* A branch history also holds functions that have returned, and those are no callers. */
static bool *match_locations(const struct profile *profile, struct frame_pattern *pattern)
{
	uint8_t ignored = pattern->kind == PATTERN_CALLER ? FRAME_BRANCH_FROM | FRAME_BRANCH_TO : 0;
	bool *matches = NEW_ARRAY(bool, profile->locations.count);
	vec_each (location, &profile->locations)
		matches[location - profile->locations.items] =
		    !(location->flags & ignored) &&
		    matches_symbol(pattern, location->image, location->symbol);
	return matches;
}

static bool *match_regex(const struct profile *profile, const char *text)
{
	AUTO(frame_pattern_free) struct frame_pattern pattern;
	frame_pattern_init(&pattern, text, PATTERN_REGEX);
	return match_locations(profile, &pattern);
}

void profile_hide_unmatched(const struct profile *profile, struct frame_pattern *pattern,
                            bool *hidden)
{
	AUTO_FREE bool *matches = match_locations(profile, pattern);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
		size_t frame = pattern->kind == PATTERN_CALLER;
		while (frame < stack.count && !matches[stack.ids[frame]])
			frame++;
		hidden[bucket] |= frame >= stack.count;
	}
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
	AUTO_FREE bool *matches = match_regex(profile, pattern);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		uint64_t *words = profile->buckets + bucket * profile->bucket_words;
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
	AUTO_FREE bool *matches = match_regex(profile, pattern);
	uint32_t *parents = NEW_ARRAY(uint32_t, profile->stacks.count);
	for (uint32_t id = 0; id < profile->stacks.count; id++) {
		struct location_list stack = profile_stack(profile, id);
		size_t index = find_frame(stack, matches, outermost);
		parents[id] = index < stack.count ? stack.ids[index] : NO_ID;
	}
	return parents;
}
