#include "query/own_frames.h"

#include "image/own_code.h"

void own_judge_init(struct own_judge *judge, const char *pattern)
{
	*judge = (struct own_judge){*pattern, .verdicts = KEY_TABLE(1, 1)};
	if (*pattern && regcomp(&judge->pattern, pattern, REG_EXTENDED | REG_NOSUB) != 0)
		out_of_memory();
}

void own_judge_free(struct own_judge *judge)
{
	if (judge->has_pattern)
		regfree(&judge->pattern);
	key_table_free(&judge->verdicts);
}

static bool matches(const struct own_judge *judge, const char *text)
{
	return text && regexec(&judge->pattern, text, 0, NULL, 0) == 0;
}

static bool is_picked(const struct own_judge *judge, struct function_ref function)
{
	return matches(judge, image_long_name(function.image)) ||
	       matches(judge, namesakes_name(&(struct namesakes){0}, function, NAME_PLAIN)) ||
	       matches(judge, function_source_path(function.image, function.symbol, function.inlined));
}

bool own_judge_says(struct own_judge *judge, struct function_ref function)
{
	if (!function.image)
		return false;
	uint64_t key = function.inlined  ? (uintptr_t)inlined_function(function.inlined)
	               : function.symbol ? (uintptr_t)function.symbol
	                                 : (uintptr_t)function.image;
	uint32_t known = judge->verdicts.count;
	uint64_t *verdict = key_table_at(&judge->verdicts, &key);
	if (judge->verdicts.count > known)
		*verdict = judge->has_pattern
		               ? is_picked(judge, function)
		               : function_is_own(function.image, function.symbol, function.inlined);
	return *verdict;
}

/* Returns by frame whether it is the user's; or NULL if none is. */
static bool *find_own_frames(const struct logical_frames *logical_frames, const char *pattern)
{
	AUTO(own_judge_free) struct own_judge judge;
	own_judge_init(&judge, pattern);
	bool *own = NEW_ARRAY(bool, logical_frames->count), has_any = false;
	for (uint32_t frame_id = 0; frame_id < logical_frames->count; frame_id++)
		has_any |= own[frame_id] =
		    own_judge_says(&judge, logical_frame_function(logical_frames, frame_id));
	if (has_any)
		return own;
	free(own);
	return NULL;
}

/* Afterwards `own` says of each location whether it has a frame of the user's. */
static void drop_inlined_frames(struct logical_frames *logical_frames, bool *own)
{
	uint32_t locations = logical_frames->profile->locations.count, kept = locations;
	for (uint32_t id = 0; logical_frames->frames && id < locations; id++) {
		struct id_range all = logical_frames->frames[id];
		uint32_t first = kept;
		for (uint32_t at = all.first; at >= locations && at < all.first + all.count; at++) {
			if (!own[at])
				continue;
			logical_frames->extra_locations.items[kept - locations] = id;
			logical_frames->details[kept++] = logical_frames->details[at];
		}
		own[id] |= kept > first;
		logical_frames->frames[id] =
		    kept > first ? (struct id_range){first, kept - first} : (struct id_range){id, 1};
	}
	logical_frames->count = kept;
	logical_frames->extra_locations.count = kept - locations;
}

static void drop_locations(struct profile *profile, const bool *own)
{
	/* A copy of a profile only borrows its stacks until now. */
	struct arena *storage = profile->stack_storage.count ? NULL : vec_add(&profile->stack_storage);
	AUTO_VEC u32_vec room = {0};
	vec_each (stack, &profile->stacks) {
		const uint32_t *ids = (const uint32_t *)stack->data;
		size_t count = stack->size / sizeof *ids, kept = 0;
		if (!count)
			continue;
		vec_reserve(&room, count);
		for (size_t i = 0; i < count; i++) {
			room.items[kept] = ids[i];
			kept += own[ids[i]];
		}
		if (!kept)
			room.items[kept++] = ids[0];
		stack->size = kept * sizeof *ids;
		stack->data = storage ? arena_copy(storage, room.items, stack->size)
		                      : memcpy((uint32_t *)ids, room.items, stack->size);
	}
}

static void move_samples(struct profile *profile, const bool *own)
{
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		uint64_t *words = profile->buckets + bucket * profile->bucket_words;
		struct location_list stack = profile_stack(profile, words[profile->word[DIM_STACK]]);
		uint64_t *location = &words[profile->word[DIM_LOCATION]];
		if (stack.count && !own[*location] && own[stack.ids[0]])
			*location = stack.ids[0];
	}
}

void give_samples_to_inlined(struct logical_frames *logical_frames)
{
	logical_frames->inlined_have_samples = true;
	for (size_t id = 0; logical_frames->frames && id < logical_frames->profile->locations.count;
	     id++)
		logical_frames->details[id] = logical_frames->details[logical_frames->frames[id].first];
}

bool fold_into_own_frames(struct logical_frames *logical_frames, struct profile *profile,
                          const char *pattern)
{
	AUTO_FREE bool *own = find_own_frames(logical_frames, pattern);
	if (!own)
		return false;
	drop_inlined_frames(logical_frames, own);
	give_samples_to_inlined(logical_frames);
	drop_locations(profile, own);
	if (profile->dimensions & BIT(DIM_STACK) && profile->dimensions & BIT(DIM_LOCATION))
		move_samples(profile, own);
	return true;
}
