/* Some trace units report branches before they are certain. This holds them back until they are. */
#pragma once

#include "trace/etm/packets.h"

struct speculation {
	element_taker *take; /* of what is committed */
	void *context;
	uint32_t limit;  /* how many atoms and exceptions may be uncertain at once */
	uint32_t depth;  /* how many are */
	uint32_t unseen; /* of those, how many came before decoding began */
	VEC(struct element) waiting;
};

void speculation_add(struct speculation *speculation, const struct element *element);

/* Drops what is uncertain, as at the end of the trace. */
void speculation_discard(struct speculation *speculation);
