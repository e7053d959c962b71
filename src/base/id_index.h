/* The open-addressing index behind key_table and interner: from a hash to candidate ids. */
#pragma once

#include "base/basics.h"

enum {
	KEY_BATCH = 64
};

struct id_slot {
	uint32_t hash;
	uint32_t id_plus_one; /* 0 in an empty slot */
};

struct id_index {
	struct id_slot *slots;
	uint32_t mask;
};

/* Doubles the index, or makes the first one. */
void id_index_grow(struct id_index *index);

static inline void id_index_make_room(struct id_index *index, size_t count)
{
	if (UNLIKELY(count >= index->mask / 2))
		id_index_grow(index);
}

/* The first id that has the hash, which nearly always is the one wanted; or NO_ID. */
static inline uint32_t id_index_guess(const struct id_index *index, uint32_t hash)
{
	uint32_t at = hash;
	while (index->slots[at & index->mask].id_plus_one &&
	       index->slots[at & index->mask].hash != hash)
		at++;
	return index->slots[at & index->mask].id_plus_one - 1;
}
