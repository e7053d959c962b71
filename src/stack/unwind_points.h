/*
 * An unwind point is what is known of the frame at an address. Each worker finds it once: from the
 * binary's call-frame rules, or from the calling convention where the binary has none.
 */
#pragma once

#include "base/interner.h"
#include "base/key_table.h"
#include "image/unwind/frame_rules.h"
#include "timeline/timeline.h"

enum {
	LONGEST_CALL = 8, /* in bytes */
	RECENT_POINT_BITS = 12,
	RECENT_GRANULE_BITS = 5,
};

struct unwind_point {
	const struct frame_rules *rules; /* NULL if there are none; only the used bytes exist */
	const struct symbol *symbol;     /* may be NULL */
	const struct arch *arch;         /* may be NULL */
	/* If the rules only save registers, the return address among them: where, from the CFA. */
	int16_t saved_at;
	uint16_t saved_size; /* else 0 */
	bool binary_is_missing;
	bool is_outermost;        /* where a process or thread begins */
	bool calls_on_side_stack; /* it is the outermost there, but has callers on another */
	bool is_in_c_library;
	bool is_in_jit, is_in_jvm, is_in_python;
	bool follows_no_call; /* the code shows that nothing returns to this address */
};

/* Neighbouring instructions mostly have one point. Each return address has its own. */
struct point_run {
	uint64_t first;
	uint32_t size;
	uint32_t next; /* in its list; or NO_ID */
	struct unwind_point point;
};

struct unwind_cache {
	struct image_set *images;
	struct key_table lists;     /* from an image, a kind of list and a place to its first run + 1 */
	VEC(struct point_run) runs; /* of offsets */
	struct interner rules;
	struct image_point {
		const struct image *image;
		struct unwind_point point; /* what holds for all of the image */
	} image_points[8];
	uint8_t last_call_size;
	struct recent_point {
		const struct mapping *mapping;
		uint64_t first; /* a run-time address */
		uint32_t size;
		bool is_return_address;
		struct unwind_point point;
	} recent[1 << RECENT_POINT_BITS];
};

void unwind_cache_init(struct unwind_cache *cache, struct image_set *images);
void unwind_cache_free(struct unwind_cache *cache);

const struct unwind_point *unwind_point_find(struct unwind_cache *cache,
                                             const struct mapping *mapping, uint64_t address,
                                             bool is_return_address);

static inline struct recent_point *recent_point_of(struct unwind_cache *cache, uint64_t address,
                                                   bool by_granule)
{
	uint64_t place = by_granule ? address >> RECENT_GRANULE_BITS : address;
	return &cache->recent[hash_top_bits(place, RECENT_POINT_BITS)];
}

static inline bool recent_point_holds(const struct recent_point *recent,
                                      const struct mapping *mapping, uint64_t address,
                                      bool is_return_address)
{
	return address - recent->first < recent->size && recent->mapping == mapping &&
	       recent->is_return_address == is_return_address;
}

/*
 * The unwind point of an instruction, or of the call before a return address; valid until the next
 * call. `mapping` may be NULL.
 */
static inline const struct unwind_point *unwind_point_at(struct unwind_cache *cache,
                                                         const struct mapping *mapping,
                                                         uint64_t address, bool is_return_address)
{
	const struct recent_point *recent = recent_point_of(cache, address, !is_return_address);
	if (UNLIKELY(!recent_point_holds(recent, mapping, address, is_return_address)))
		return unwind_point_find(cache, mapping, address, is_return_address);
	return &recent->point;
}
