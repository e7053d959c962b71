#include "view/stack_frames.h"

#include "base/parallel.h"
#include "base/text.h"
#include "image/files.h"

#include <inttypes.h>

enum {
	NAMING_BATCH = 256
};

/* A function or a frame before the sorting, with the id that its places have meanwhile. */
struct draft {
	struct stack_function function;
	struct stack_frame frame;
	uint64_t start; /* of a function */
	uint32_t place, id;
};

typedef VEC(struct draft) draft_vec;

struct namer {
	struct stack_profile *profile;
	const struct places *places;
	u32_vec used; /* places */
	uint32_t *binary_of_image, *id_of_place;
	draft_vec drafts;
};

static int compare_binaries(const void *left, const void *right)
{
	const struct stack_binary *a = left, *b = right;
	int order = strcmp(a->name, b->name);
	order = order ?: memcmp(a->build_id.bytes, b->build_id.bytes, BUILD_ID_MAX);
	return order || a->build_id.size ? order : strcmp(a->path, b->path);
}

static int compare_images(const void *left, const void *right, void *binaries)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct stack_binary *of_image = binaries;
	return compare_binaries(&of_image[a], &of_image[b]) ?: COMPARE(a, b);
}

static struct build_id build_id_of(struct image *image)
{
	const struct build_id *recorded = &image_identity(image)->build_id;
	const struct elf_file *file = recorded->size ? NULL : image_runtime_file(image);
	return file ? file->build_id : *recorded;
}

/* One binary is several images if it was mapped from several paths or mounts. */
static void list_binaries(struct namer *namer)
{
	struct stack_profile *profile = namer->profile;
	AUTO_FREE struct stack_binary *of_image =
	    NEW_ARRAY(struct stack_binary, image_set_count(profile->session->images));
	AUTO_VEC u32_vec images = {0};
	vec_each (place, &namer->used) {
		const struct location *location = place_location(namer->places, *place);
		struct image *image = location->image;
		if (!image || of_image[location->image_id].image)
			continue;
		of_image[location->image_id] = (struct stack_binary){
		    image, image_short_name(image), image_long_name(image), build_id_of(image)};
		vec_push(&images, location->image_id);
	}
	vec_sort_with(&images, compare_images, of_image);
	vec_each (image, &images) {
		if (!profile->binaries.count ||
		    compare_binaries(vec_last(&profile->binaries), &of_image[*image]))
			vec_push(&profile->binaries, of_image[*image]);
		namer->binary_of_image[*image] = profile->binaries.count - 1;
	}
}

static void draft_functions(struct namer *namer)
{
	const struct places *places = namer->places;
	AUTO(key_table_free) struct key_table known = KEY_TABLE(3, 0);
	AUTO(interner_free) struct interner inner_names = {0};
	vec_each (place, &namer->used) {
		const struct location *location = place_location(places, *place);
		struct stack_function function = {
		    .image = location->image,
		    .symbol = location->symbol,
		    .binary = location->image ? namer->binary_of_image[location->image_id] : NO_ID,
		    .mode = location->mode,
		    .is_inlined = place_detail(places, *place).inlined};
		uint64_t start = location->symbol                      ? location->symbol->start
		                 : namer->profile->shape.merge_unnamed ? 0
		                                                       : location->offset;
		const char *inner = place_inner_name(places, *place);
		uint64_t key[] = {(uint64_t)function.binary << 16 | function.mode << 2 |
		                      function.is_inlined << 1 | !function.symbol,
		                  start, inner ? interner_add_string(&inner_names, inner) : NO_ID};
		uint32_t id = namer->id_of_place[*place] = key_table_add(&known, key);
		if (id == namer->drafts.count)
			vec_push(
			    &namer->drafts,
			    (struct draft){.function = function, .start = start, .place = *place, .id = id});
	}
}

static const char *unnamed_name(const struct stack_profile *profile, const struct draft *draft,
                                struct arena *arena)
{
	if (!profile->shape.merge_unnamed)
		return arena_printf(arena, "0x%" PRIx64, draft->start);
	if (draft->function.binary == NO_ID)
		return "[unknown]";
	if (image_identity(draft->function.image)->kind == IMAGE_JIT)
		return "[JIT]";
	const char *name = profile->binaries.items[draft->function.binary].name;
	return name[0] == '[' ? name : arena_printf(arena, "[%s]", name);
}

static void name_functions(void *context, unsigned worker, size_t batch)
{
	struct namer *namer = context;
	for (size_t i = batch * NAMING_BATCH; i < MIN((batch + 1) * NAMING_BATCH, namer->drafts.count);
	     i++) {
		struct draft *draft = &namer->drafts.items[i];
		struct stack_function *function = &draft->function;
		const char *name = place_function_name(namer->places, draft->place);
		struct arena *arena = &namer->profile->storage.items[worker];
		/* A name that tells namesakes apart goes with the places. */
		bool is_plain = name == place_name(namer->places, draft->place, NAME_PLAIN);
		function->name = !name      ? unnamed_name(namer->profile, draft, arena)
		                 : is_plain ? name
		                            : arena_strdup(arena, name);
		function->linkage_name = function_linkage_name(place_function(namer->places, draft->place));
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct draft *a = left, *b = right;
	return strcmp(a->function.name, b->function.name)
	           ?: COMPARE(a->function.binary, b->function.binary)
	           ?: COMPARE(a->function.is_inlined, b->function.is_inlined)
	           ?: COMPARE(a->start, b->start)
	           ?: COMPARE(a->function.mode, b->function.mode)
	           ?: COMPARE(!a->function.symbol, !b->function.symbol);
}

static void renumber_places(struct namer *namer, const uint32_t *new_ids)
{
	vec_each (place, &namer->used)
		namer->id_of_place[*place] = new_ids[namer->id_of_place[*place]];
	namer->drafts.count = 0;
}

/* The name of a stripped function is its address, which says nothing across binaries. */
static bool is_namesake(const struct stack_function *a, const struct stack_function *b)
{
	return text_equal(a->name, b->name) && (a->binary == b->binary || !function_is_stripped(b));
}

static void list_functions(struct namer *namer)
{
	struct stack_profile *profile = namer->profile;
	draft_functions(namer);
	parallel_each(profile->session->runtime->threads,
	              (namer->drafts.count + NAMING_BATCH - 1) / NAMING_BATCH, name_functions, namer);
	vec_sort(&namer->drafts, compare_functions);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, namer->drafts.count);
	vec_each (draft, &namer->drafts) {
		if (profile->shape.frames != FRAMES_BY_NAME || !profile->functions.count ||
		    !is_namesake(vec_last(&profile->functions), &draft->function))
			vec_push(&profile->functions, draft->function);
		new_ids[draft->id] = profile->functions.count - 1;
	}
	renumber_places(namer, new_ids);
}

static struct draft draft_frame(const struct namer *namer, uint32_t place)
{
	struct source_position position = place_detail(namer->places, place).position;
	struct draft draft = {.frame = {.function = namer->id_of_place[place],
	                                .line = position.file ? position.line : 0,
	                                .file = position.file ? position.file->path : NULL}};
	if (namer->profile->shape.frames == FRAMES_BY_ADDRESS) {
		const struct location *location = place_location(namer->places, place);
		bool follows_call = location->flags & FRAME_RETURN_ADDRESS && location->offset;
		draft.frame.address = location->address - follows_call;
		draft.frame.offset = location->offset - follows_call;
		struct id_range frames =
		    location_frames(namer->places, place_location_id(namer->places, place));
		draft.frame.inline_depth = frames.first + frames.count - 1 - place;
	}
	return draft;
}

static int compare_frames(const void *left, const void *right)
{
	const struct draft *a = left, *b = right;
	return COMPARE(a->frame.function, b->frame.function)
	           ?: COMPARE(a->frame.offset, b->frame.offset)
	           ?: COMPARE(a->frame.inline_depth, b->frame.inline_depth)
	           ?: strcmp(a->frame.file ?: "", b->frame.file ?: "")
	           ?: COMPARE(a->frame.line, b->frame.line);
}

static void list_frames(struct namer *namer)
{
	struct stack_profile *profile = namer->profile;
	if (profile->shape.frames < FRAMES_BY_LINE) {
		for (uint32_t function = 0; function < profile->functions.count; function++)
			vec_push(&profile->frames, (struct stack_frame){.function = function});
		return;
	}
	AUTO(key_table_free) struct key_table known = KEY_TABLE(4, 0);
	vec_each (place, &namer->used) {
		struct draft draft = draft_frame(namer, *place);
		uint64_t key[] = {(uint64_t)draft.frame.function << 32 | draft.frame.line,
		                  (uintptr_t)draft.frame.file, draft.frame.offset,
		                  draft.frame.inline_depth};
		draft.id = namer->id_of_place[*place] = key_table_add(&known, key);
		if (draft.id == namer->drafts.count)
			vec_push(&namer->drafts, draft);
	}
	vec_sort(&namer->drafts, compare_frames);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, namer->drafts.count);
	vec_each (draft, &namer->drafts) {
		if (!profile->frames.count || compare_frames(draft - 1, draft))
			vec_push(&profile->frames, draft->frame);
		new_ids[draft->id] = profile->frames.count - 1;
	}
	renumber_places(namer, new_ids);
}

uint32_t *stack_frames_build(struct stack_profile *profile, const struct places *places,
                             const bool *used)
{
	struct namer namer = {.profile = profile,
	                      .places = places,
	                      .binary_of_image =
	                          NEW_ARRAY(uint32_t, image_set_count(profile->session->images)),
	                      .id_of_place = NEW_ARRAY(uint32_t, places->count)};
	for (uint32_t location = 0; location < places->profile->locations.count; location++) {
		struct id_range range = location_frames(places, location);
		for (uint32_t i = 0; used[location] && i < range.count; i++)
			vec_push(&namer.used, range.first + i);
	}
	list_binaries(&namer);
	list_functions(&namer);
	list_frames(&namer);
	vec_free(&namer.used);
	vec_free(&namer.drafts);
	free(namer.binary_of_image);
	return namer.id_of_place;
}
