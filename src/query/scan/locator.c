#include "query/scan/locator.h"

#include "image/lines.h"
#include "image/search/files.h"

enum {
	STRETCH_BITS = 15,
	COARSE_BITS = 11,
	FINE_BITS = 7,
	CALLER_BITS = 14,
};

/* A stretch is filed under the largest granule of offsets that no neighbour has taken. */
enum fineness {
	COARSE,
	FINE,
	EXACT
};

/* Offsets that are one location. */
struct known_stretch {
	uint64_t word, first;
	uint32_t size, id;
};

struct known_caller {
	uint64_t address;
	uint32_t space_plus_one, id;
};

struct known_frame {
	uint64_t address;
	const struct mapping *mapping;
	uint16_t mode_and_flags;
	uint32_t id;
};

void locator_init(struct locator *locator, struct image_set *images, const struct query *query)
{
	bool has_details = query->stacks.source == STACK_BRANCH;
	*locator = (struct locator){
	    .locations = KEY_TABLE(has_details ? LOCATION_WORDS_WITH_DETAIL : LOCATION_WORDS, 0),
	    .images = images,
	    .grain = query->grain,
	    .merges_unnamed = query->merges_unnamed && query->grain != GRAIN_ADDRESS,
	    .stretches = NEW_ARRAY(struct known_stretch, BIT(STRETCH_BITS)),
	    .callers = NEW_ARRAY(struct known_caller, BIT(CALLER_BITS)),
	    .inlined_locations = KEY_TABLE(query->grain == GRAIN_LINES ? 5 : 3, 1)};
}

void locator_forget_spaces(struct locator *locator)
{
	memset(locator->callers, 0, BIT(CALLER_BITS) * sizeof *locator->callers);
}

struct key_table locator_finish(struct locator *locator)
{
	free(locator->stretches);
	free(locator->callers);
	free(locator->frames);
	key_table_free(&locator->inlined_locations);
	return locator->locations;
}

uint32_t locate_exactly(struct locator *locator, struct spot spot)
{
	if (LIKELY(locator->locations.key_words == LOCATION_WORDS))
		return key_table_add_pair(&locator->locations, spot.word, spot.offset);
	uint64_t key[LOCATION_WORDS_WITH_DETAIL] = {
	    [LOCATION_IMAGE_MODE_FLAGS] = spot.word, [LOCATION_OFFSET] = spot.offset};
	return key_table_add(&locator->locations, key);
}

static uint32_t locate_function(struct locator *locator, struct spot spot,
                                const struct symbol *symbol)
{
	uint64_t word = location_word(spot.word >> 16, spot.word >> 8, LOCATION_IS_FUNCTION);
	return locate_exactly(locator, (struct spot){word, (uintptr_t)symbol});
}

/* The first spot that is met stands for all that are alike in these ways. */
static uint32_t locate_first(struct locator *locator, struct spot spot,
                             const struct inlined_call *call, const struct symbol *symbol,
                             struct source_position line)
{
	uint64_t *first = key_table_at(&locator->inlined_locations,
	                               (uint64_t[]){(uintptr_t)call, (uintptr_t)symbol, spot.word,
	                                            (uintptr_t)line.file, line.line});
	if (!*first)
		*first = locate_exactly(locator, spot) + 1;
	return *first - 1;
}

static uint32_t locate_unnamed(struct locator *locator, struct spot spot)
{
	return locator->merges_unnamed
	           ? locate_first(locator, spot, NULL, NULL, (struct source_position){0})
	           : locate_exactly(locator, spot);
}

/* Any address of one inlined copy, or of one of its lines, can stand for the rest. */
static uint32_t locate_among_inlines(struct locator *locator, struct spot spot, struct image *image,
                                     const struct symbol *symbol)
{
	uint64_t address;
	if (!image_offset_to_address(image, spot.offset, &address))
		return locate_exactly(locator, spot);
	address -= !!(spot.word & FRAME_RETURN_ADDRESS);
	const struct inlined_call *call = image_inlined_at(image, address);
	struct source_position line = {0};
	if (locator->grain == GRAIN_LINES)
		line = image_line_at(image, address);
	return call || line.file ? locate_first(locator, spot, call, symbol, line)
	                         : locate_function(locator, spot, symbol);
}

static bool is_one_location(const struct locator *locator, struct image *image,
                            const struct symbol *symbol, uint8_t flags)
{
	if (locator->grain == GRAIN_LINES && image_has_jit_lines(image))
		return false;
	return locator->grain == GRAIN_FUNCTION ||
	       !image_has_debug_info_in(image, symbol->start - !!flags, symbol->end + !!flags);
}

static struct known_stretch find_stretch(struct locator *locator, struct spot spot)
{
	struct known_stretch single = {spot.word, spot.offset, 1, NO_ID};
	uint32_t image_id = spot.word >> 16;
	if (locator->grain == GRAIN_ADDRESS || image_id == NO_ID) {
		single.id = locate_unnamed(locator, spot);
		return single;
	}
	struct image *image = image_set_get(locator->images, image_id);
	uint8_t flags = spot.word;
	struct offset_run run = {spot.offset, 1};
	const struct symbol *symbol = flags ? frame_symbol(image, spot.offset, spot.word >> 8, flags)
	                                    : image_symbol_around(image, spot.offset, &run);
	if (!symbol)
		single.id = locate_unnamed(locator, spot);
	else if (!is_one_location(locator, image, symbol, flags))
		single.id = locate_among_inlines(locator, spot, image, symbol);
	else
		return (struct known_stretch){spot.word, run.first, MIN(run.size, UINT32_MAX),
		                              locate_function(locator, spot, symbol)};
	return single;
}

static inline uint64_t granule_of(uint64_t offset, enum fineness fineness)
{
	return offset >> (fineness == COARSE ? COARSE_BITS : fineness == FINE ? FINE_BITS : 0);
}

static inline struct known_stretch *slot_of(const struct locator *locator, struct spot spot,
                                            enum fineness fineness)
{
	uint64_t key = spot.word << 24 ^ granule_of(spot.offset, fineness) ^ (uint64_t)fineness << 56;
	return &locator->stretches[hash_top_bits(key, STRETCH_BITS)];
}

static inline bool holds(const struct known_stretch *stretch, struct spot spot)
{
	return (stretch->word == spot.word) & (spot.offset - stretch->first < stretch->size);
}

static bool has_neighbour(const struct locator *locator, struct spot spot, enum fineness fineness)
{
	const struct known_stretch *slot = slot_of(locator, spot, fineness);
	uint64_t granule = granule_of(spot.offset, fineness);
	return slot->word == spot.word && granule_of(slot->first, fineness) <= granule &&
	       granule <= granule_of(slot->first + slot->size - 1, fineness);
}

static uint32_t learn_stretch(struct locator *locator, struct spot spot)
{
	struct known_stretch found = find_stretch(locator, spot);
	enum fineness fineness = found.size > 1 ? COARSE : EXACT;
	while (fineness != EXACT && has_neighbour(locator, spot, fineness))
		fineness++;
	*slot_of(locator, spot, fineness) = found;
	return found.id;
}

static inline uint32_t locate_from(struct locator *locator, struct spot spot, enum fineness first)
{
#pragma GCC unroll 3
	for (enum fineness fineness = first; fineness <= EXACT; fineness++) {
		const struct known_stretch *slot = slot_of(locator, spot, fineness);
		if (holds(slot, spot))
			return slot->id;
	}
	return learn_stretch(locator, spot);
}

void locator_expect(const struct locator *locator, struct spot spot)
{
	__builtin_prefetch(&slot_of(locator, spot, COARSE)->first);
}

void locate_batch(struct locator *locator, const struct spot *spots, size_t count, uint32_t *ids)
{
	if (locator->grain == GRAIN_ADDRESS && locator->locations.key_words == LOCATION_WORDS) {
		key_table_add_batch(&locator->locations, (const uint64_t *)spots, LOCATION_WORDS, count,
		                    ids);
		return;
	}
	uint8_t missed[KEY_BATCH];
	for (size_t i = 0; i < count; i++)
		missed[i] = i;
#pragma GCC unroll 3
	for (enum fineness fineness = COARSE; fineness <= EXACT; fineness++) {
		const struct known_stretch *slots[KEY_BATCH];
		for (size_t i = 0; i < count; i++) {
			slots[i] = slot_of(locator, spots[missed[i]], fineness);
			__builtin_prefetch(&slots[i]->first);
		}
		/* Misses are listed without a branch, since nothing could predict it. */
		size_t misses = 0;
		for (size_t i = 0; i < count; i++) {
			uint8_t at = missed[misses] = missed[i];
			ids[at] = slots[i]->id;
			misses += !holds(slots[i], spots[at]);
		}
		count = misses;
	}
	/* An earlier one of them may have taught the cache. */
	for (size_t i = 0; i < count; i++)
		ids[missed[i]] = locate_from(locator, spots[missed[i]], COARSE);
}

static uint32_t locate_frame(struct locator *locator, const struct frame *frame)
{
	struct spot spot = spot_at(frame->mapping, frame->address, frame->mode, frame->flags);
	return frame->flags || locator->grain == GRAIN_ADDRESS ? locate_from(locator, spot, EXACT)
	                                                       : locate_from(locator, spot, COARSE);
}

static void locate_frames(struct locator *locator, struct stack stack, uint32_t *ids)
{
	if (stack.count > locator->frame_capacity) {
		locator->frame_count = 0;
		locator->frame_capacity = 2 * stack.count;
		locator->frames =
		    xreallocarray(locator->frames, locator->frame_capacity, sizeof *locator->frames);
	}
	size_t first = locator->frame_capacity - stack.count;
	size_t unknown = stack.count - MIN(stack.count, locator->frame_count);
	for (size_t i = 0; i < stack.count; i++) {
		const struct frame *frame = &stack.frames[i];
		struct known_frame *known = &locator->frames[first + i];
		uint16_t mode_and_flags = frame->mode | frame->flags << 8;
		if (i < unknown || known->address != frame->address || known->mapping != frame->mapping ||
		    known->mode_and_flags != mode_and_flags)
			*known = (struct known_frame){frame->address, frame->mapping, mode_and_flags,
			                              locate_frame(locator, frame)};
		ids[i] = known->id;
	}
	locator->frame_count = MAX(locator->frame_count, stack.count);
}

void locate_stack(struct locator *locator, struct stack_walker *walker, uint32_t space,
                  struct stack stack, uint32_t *ids)
{
	locate_frames(locator, stack, ids);
	ids += stack.count;
	struct known_caller *callers = locator->callers;
	for (size_t i = 0; i < stack.caller_count; i++) {
		uint64_t address = stack.callers[i];
		struct known_caller *known = &callers[hash_top_bits(address + space, CALLER_BITS)];
		if (UNLIKELY(known->address != address || known->space_plus_one != space + 1)) {
			struct frame frame = stack_caller_frame(walker, address);
			*known = (struct known_caller){address, space + 1, locate_frame(locator, &frame)};
		}
		ids[i] = known->id;
	}
}

/* In a branch history, a branch's source follows its target. */
void locate_history(struct locator *locator, struct stack stack, uint32_t *ids)
{
	for (size_t i = 0; i < stack.count; i++) {
		const struct frame *frame = &stack.frames[i];
		struct branch_detail detail = {0};
		if (frame->flags & FRAME_BRANCH_FROM)
			detail = (struct branch_detail){frame->branch_flags, frame->loop_iterations,
			                                frame->loop_cycles};
		else if (frame->flags & FRAME_BRANCH_TO && i + 1 < stack.count)
			detail.flags = frame->branch_flags | branch_geometry(frame[1].address, frame->address);
		struct spot spot = spot_at(frame->mapping, frame->address, frame->mode, frame->flags);
		uint64_t key[LOCATION_WORDS_WITH_DETAIL] = {
		    [LOCATION_IMAGE_MODE_FLAGS] = spot.word, [LOCATION_OFFSET] = spot.offset};
		memcpy(key + LOCATION_WORDS, &detail, sizeof detail);
		ids[i] = key_table_add(&locator->locations, key);
	}
}
