#include "commands/bundle/plan.h"

#include "base/parallel.h"
#include "code/function.h"
#include "query/scan/exact.h"
#include "query/scan/profile.h"
#include "trace/decoder.h"

struct image_needs {
	struct key_table functions; /* symbol */
	VEC(const struct source_file *) sources;
};

struct planner {
	struct session *session;
	bool wants_sources;
	struct image_needs *needs; /* by image */
	uint32_t image_count;
};

static void planner_free(struct planner *planner)
{
	for (uint32_t id = 0; id < planner->image_count; id++) {
		key_table_free(&planner->needs[id].functions);
		vec_free(&planner->needs[id].sources);
	}
	free(planner->needs);
}

static void need_function(struct image_needs *needs, const struct symbol *symbol)
{
	if (symbol)
		key_table_add(&needs->functions, &(uint64_t){(uintptr_t)symbol});
}

/* A scan loads each image that it meets, which is how an image comes to be packed. */
static struct error *scan(struct planner *planner, struct query query)
{
	AUTO(profile_free) struct profile profile = {0};
	query.grain = GRAIN_FUNCTION;
	TRY(profile_build(&profile, planner->session, &query));
	bool is_of_data = query.dimensions & BIT(DIM_DATA_LOCATION);
	vec_each (location, &profile.locations)
		if (location->image && !is_of_data)
			need_function(&planner->needs[location->image_id], location->symbol);
	return NULL;
}

static struct error *follow_trace(struct planner *planner)
{
	AUTO(exact_counts_free) struct exact_counts counts = {0};
	TRY(exact_counts_build(&counts, planner->session, NULL));
	for (uint32_t id = 0; id < counts.images.count; id++)
		vec_each (instruction, &counts.images.items[id].instructions)
			need_function(&planner->needs[id],
			              image_symbol_at(counts.images.items[id].image, instruction->address));
	return NULL;
}

static struct error *find_needs(struct planner *planner)
{
	const struct session *session = planner->session;
	const struct recording *recording = &session->recording;
	uint32_t sources = stack_sources_present(recording);
	if (!sources)
		TRY(scan(planner, (struct query){.dimensions = BIT(DIM_LOCATION)}));
	for (enum stack_source source = STACK_FP; source <= STACK_BRANCH; source++)
		if (sources & BIT(source))
			TRY(scan(planner,
			         (struct query){.dimensions = BIT(DIM_LOCATION) | BIT(DIM_STACK),
			                        .stacks = {.source = source, .max_depth = DEFAULT_MAX_STACK}}));
	if (recording_samples(recording, SAMPLE_ADDR))
		TRY(scan(planner, (struct query){.dimensions = BIT(DIM_DATA_LOCATION)}));
	return session->trace && session->trace->decoder->follows_execution ? follow_trace(planner)
	                                                                    : NULL;
}

static void list_sources_of(struct image *image, const struct symbol *symbol,
                            struct key_table *seen)
{
	AUTO(function_free) struct function function = {0};
	struct error *error = symbol ? function_locate(&function, image, symbol) : NULL;
	if (symbol && !error)
		function_decode(&function);
	error_free(error); /* then it cannot be annotated either */
	vec_each (instruction, &function.instructions) {
		const struct source_file *file = image_line_at(image, instruction->address).file;
		if (file)
			key_table_add(seen, &(uint64_t){(uintptr_t)file});
	}
}

static int compare_sources(const void *left, const void *right)
{
	const struct source_file *a = *(const struct source_file *const *)left;
	const struct source_file *b = *(const struct source_file *const *)right;
	return strcmp(a->path, b->path) ?: memcmp(b->md5, a->md5, sizeof a->md5);
}

static void examine_image(void *context, unsigned worker, size_t id)
{
	(void)worker;
	struct planner *planner = context;
	struct image *image = image_set_get(planner->session->images, id);
	struct image_needs *needs = &planner->needs[id];
	progress_advance(planner->session->runtime, 1);
	if (!image_is_loaded(image))
		return;
	image_find_debug_files(image);
	if (!planner->wants_sources || !image_has_debug_info(image))
		return;
	AUTO(key_table_free) struct key_table seen = KEY_TABLE(1, 0);
	for (uint32_t i = 0; i < needs->functions.count; i++) {
		const struct symbol *symbol = (const void *)(uintptr_t)*key_table_key(&needs->functions, i);
		list_sources_of(image, symbol, &seen);
		list_sources_of(image, symbol_cold_part(image, symbol) ?: symbol_warm_part(image, symbol),
		                &seen);
	}
	for (uint32_t i = 0; i < seen.count; i++)
		vec_push(&needs->sources, (const struct source_file *)(uintptr_t)*key_table_key(&seen, i));
	vec_sort(&needs->sources, compare_sources);
}

static void pack_recording(struct bundle_draft *draft, const struct recording *recording)
{
	const struct manifest_line *earlier =
	    recording->bundle ? manifest_find(bundle_manifest(recording->bundle),
	                                      &(struct bundle_key){.role = ROLE_RECORDING})
	                      : NULL;
	struct packed_file file = {{.role = ROLE_RECORDING},
	                           earlier ? earlier->origin : recording->path,
	                           recording->shards.count ? "perf.data/data" : "perf.data",
	                           .content = recording->files.items[0].bytes,
	                           .life = CONTENT_MAPPED};
	bundle_draft_add(draft, &file);
	for (size_t i = 0; i < recording->shards.count; i++) {
		AUTO_FREE char *member = xasprintf("perf.data/data.%zu", i);
		file.key =
		    (struct bundle_key){.role = ROLE_RECORDING_SHARD, .asked = strrchr(member, '.') + 1};
		file.member = member;
		file.content = recording->shards.items[i];
		bundle_draft_add(draft, &file);
	}
}

/* A recording is private as a rule, and is what the user means to pass on. */
static void name_private_files(struct runtime *runtime, const struct manifest *manifest)
{
	vec_each (line, &manifest->lines)
		if (line->key.role != ROLE_RECORDING && line->key.role != ROLE_RECORDING_SHARD)
			inputs_mark_packed(&runtime->inputs, line->origin);
}

struct error *bundle_plan_build(struct bundle_draft *draft, struct session *session,
                                struct source_cache *sources)
{
	uint32_t count = image_set_count(session->images);
	AUTO(planner_free) struct planner planner = {session, sources,
	                                             NEW_ARRAY(struct image_needs, count), count};
	for (uint32_t id = 0; id < count; id++)
		planner.needs[id].functions = KEY_TABLE(1, 0);
	TRY(find_needs(&planner));
	progress_begin(session->runtime, "Finding debug files", count);
	parallel_each(session->runtime->threads, count, examine_image, &planner);

	pack_recording(draft, &session->recording);
	for (uint32_t id = 0; id < count; id++)
		if (image_is_loaded(image_set_get(session->images, id)))
			pack_image(draft, image_set_get(session->images, id));
	pack_kernel(draft, session->images);
	for (uint32_t id = 0; id < count; id++)
		vec_each (file, &planner.needs[id].sources)
			pack_source(draft, sources, image_set_get(session->images, id), *file);
	name_private_files(session->runtime, &draft->manifest);
	return NULL;
}
