/*
 * What is known of the frame at a place in the code, worked out once by each worker: the binary's
 * call-frame rules, or those that the calling convention implies where the binary has none.
 */
#pragma once

#include "base/interner.h"
#include "base/key_table.h"
#include "image/frame_rules.h"
#include "timeline/timeline.h"

enum {
	LONGEST_CALL = 8, /* in bytes */
	RECENT_SITE_BITS = 11,
};

struct code_site {
	const struct frame_rules *rules; /* NULL if there are none; only the used bytes exist */
	const struct symbol *symbol;     /* may be NULL */
	const struct arch *arch;         /* may be NULL */
	/* If the rules only save registers, the return address among them: where, from the CFA. */
	int16_t saved_at;
	uint16_t saved_size; /* else 0 */
	bool binary_is_missing;
	bool is_outermost; /* where a process or thread begins */
	bool is_in_c_library;
	bool follows_no_call; /* the code shows that nothing returns to this address */
};

struct site_cache {
	struct image_set *images;
	struct key_table ids; /* image and kind of address, offset */
	VEC(struct code_site) sites;
	struct interner rules;
	struct recent_site {
		const struct mapping *mapping;
		uint64_t place; /* the address, shifted left for its kind */
		struct code_site site;
	} recent[1 << RECENT_SITE_BITS];
};

void site_cache_init(struct site_cache *cache, struct image_set *images);
void site_cache_free(struct site_cache *cache);

struct code_site site_find(struct site_cache *cache, const struct mapping *mapping,
                           uint64_t address, bool is_return_address);

/*
 * The site of an instruction, or of the call before a return address; valid until the next call.
 * `mapping` may be NULL.
 */
static inline const struct code_site *site_at(struct site_cache *cache,
                                              const struct mapping *mapping, uint64_t address,
                                              bool is_return_address)
{
	uint64_t place = address << 1 | is_return_address;
	struct recent_site *recent = &cache->recent[hash_step(0, place) >> (64 - RECENT_SITE_BITS)];
	if (UNLIKELY(recent->place != place || recent->mapping != mapping))
		*recent = (struct recent_site){mapping, place,
		                               site_find(cache, mapping, address, is_return_address)};
	return &recent->site;
}
