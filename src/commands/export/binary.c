#include "commands/export/binary.h"

#include "base/text.h"
#include "image/search/files.h"

enum {
	MOST_LISTED = 5
};

struct candidate {
	struct image *image;
	uint32_t id;
	uint64_t samples;
	bool is_chosen;
};

typedef VEC(struct candidate) candidate_vec;

/* Few people rebuild their kernel or their system's libraries, however busy those are. */
static bool is_of_system(struct image *image)
{
	const char *path = image_long_name(image);
	return image_identity(image)->kind != IMAGE_FILE ||
	       ((text_starts_with(path, "/lib") || text_starts_with(path, "/usr/lib")) &&
	        strstr(image_short_name(image), ".so"));
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return COMPARE(is_of_system(a->image), is_of_system(b->image))
	           ?: COMPARE(b->samples, a->samples) ?: COMPARE(a->id, b->id);
}

/* The images that have samples, the likeliest first. */
static candidate_vec list_candidates(const struct profile *profile, uint32_t event)
{
	struct image_set *images = profile->session->images;
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, image_set_count(images));
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		const struct location *location = bucket_location(profile, bucket, DIM_LOCATION);
		if (location->image && bucket_get(profile, bucket, DIM_EVENT) == event)
			samples[location->image_id] += bucket_counts(profile, bucket).samples;
	}
	candidate_vec candidates = {0};
	for (uint32_t id = 0; id < image_set_count(images); id++)
		if (samples[id])
			vec_push(&candidates,
			         (struct candidate){image_set_get(images, id), id, .samples = samples[id]});
	vec_sort(&candidates, compare_candidates);
	return candidates;
}

static bool is_same_build(struct image *a, struct image *b)
{
	struct build_id of_a = image_build_id(a), of_b = image_build_id(b);
	return a == b || (of_a.size && of_b.size && build_id_equal(&of_a, &of_b));
}

static bool has_name(struct image *image, const char *name)
{
	return text_equal(image_short_name(image), name) || text_equal(image_long_name(image), name);
}

static struct error *say_absent(const candidate_vec *candidates, const char *name)
{
	AUTO(strbuf_free) struct strbuf names = {0};
	for (size_t i = 0; i < MIN(candidates->count, MOST_LISTED); i++)
		strbuf_printf(&names, "%s%s", i ? ", " : "", image_short_name(candidates->items[i].image));
	return error_new("--binary: %s has no samples; these have: %s%s", name, strbuf_string(&names),
	                 candidates->count > MOST_LISTED ? " and more" : "");
}

static struct error *choose_recorded(struct chosen_binary *binary, candidate_vec *candidates,
                                     const char *name)
{
	name = name ?: image_long_name(candidates->items->image);
	vec_each (candidate, candidates) {
		if (!has_name(candidate->image, name))
			continue;
		binary->image = binary->image ?: candidate->image;
		if (!is_same_build(binary->image, candidate->image))
			return error_new("several builds of %s were recorded, and their addresses differ; "
			                 "give --binary the file of one",
			                 name);
	}
	if (!binary->image)
		return say_absent(candidates, name);
	vec_each (candidate, candidates)
		candidate->is_chosen = is_same_build(binary->image, candidate->image);
	const struct symbol *symbols;
	if (!image_runtime_file(binary->image) && !image_symbols(binary->image, &symbols))
		return error_new("%s is missing, or differs from the binary that was recorded; give "
		                 "--binary the file of that build",
		                 image_long_name(binary->image));
	return NULL;
}

/* A binary without a build id can be known only by its name. */
static struct error *choose_unchecked(struct chosen_binary *binary, candidate_vec *candidates,
                                      const struct candidate *namesake, const char *path)
{
	const char *recorded = image_long_name(namesake->image);
	struct stat given, in_place;
	if (stat(path, &given) == 0 && stat(recorded, &in_place) == 0 &&
	    is_same_inode(&given, &in_place)) {
		binary->image = NULL;
		return choose_recorded(binary, candidates, recorded);
	}
	runtime_say(image_runtime(binary->image), SEVERITY_WARNING,
	            "no build id of %s was recorded, so %s is taken for it unchecked", recorded, path);
	vec_each (candidate, candidates)
		candidate->is_chosen = has_name(candidate->image, recorded);
	return NULL;
}

static struct error *choose_file(struct chosen_binary *binary, candidate_vec *candidates,
                                 const char *path, struct runtime *runtime)
{
	uint32_t id;
	binary->own_images = image_set_new(&(struct image_options){0}, runtime);
	TRY(error_wrap(image_set_open(binary->own_images, path, &id), "--binary"));
	binary->image = image_set_get(binary->own_images, id);
	const struct candidate *other = NULL;
	bool is_found = false;
	vec_each (candidate, candidates) {
		is_found |= candidate->is_chosen = is_same_build(binary->image, candidate->image);
		if (!candidate->is_chosen && !other && has_name(candidate->image, path_base_name(path)))
			other = candidate;
	}
	if (is_found && other)
		runtime_say(runtime, SEVERITY_WARNING, "the samples of other builds of %s are left out",
		            image_short_name(other->image));
	if (is_found)
		return NULL;
	if (!other)
		return say_absent(candidates, path);
	struct build_id recorded = image_build_id(other->image), given = image_build_id(binary->image);
	if (!recorded.size)
		return choose_unchecked(binary, candidates, other, path);
	return error_new("--binary: %s differs from the binary that was recorded: its build id is "
	                 "%s, not %s",
	                 path, given.size ? build_id_format(&given).text : "missing",
	                 build_id_format(&recorded).text);
}

static void keep_locations(struct profile *profile, struct image *image, const bool *is_chosen)
{
	vec_each (location, &profile->locations) {
		bool is_inside = location->image && is_chosen[location->image_id] &&
		                 image_offset_to_address(image, location->offset, &location->address);
		bool follows_call = location->flags & FRAME_RETURN_ADDRESS;
		location->image = is_inside ? image : NULL;
		location->symbol =
		    is_inside ? image_symbol_at(image, location->address - follows_call) : NULL;
	}
}

struct error *binary_choose(struct chosen_binary *binary, struct profile *profile, uint32_t event,
                            const char *name)
{
	struct session *session = profile->session;
	AUTO_VEC candidate_vec candidates = list_candidates(profile, event);
	if (!candidates.count)
		return error_new("%s: no sample in any binary is left to export", session->recording.path);
	struct stat status;
	if (name && stat(name, &status) == 0 && S_ISREG(status.st_mode))
		TRY(choose_file(binary, &candidates, name, session->runtime));
	else
		TRY(choose_recorded(binary, &candidates, name));
	AUTO_FREE bool *is_chosen = NEW_ARRAY(bool, image_set_count(session->images));
	vec_each (candidate, &candidates)
		is_chosen[candidate->id] = candidate->is_chosen;
	keep_locations(profile, binary->image, is_chosen);
	for (uint32_t id = 0; id < image_set_count(session->images); id++)
		if (image_set_get(session->images, id) != binary->image)
			image_forget_problem(image_set_get(session->images, id));
	if (!name && candidates.count > 1)
		runtime_say(session->runtime, SEVERITY_NOTE, "exported %s; --binary chooses another",
		            image_long_name(binary->image));
	return NULL;
}

void chosen_binary_free(struct chosen_binary *binary)
{
	image_set_free(binary->own_images);
	*binary = (struct chosen_binary){0};
}
