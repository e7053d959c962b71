#include "image/dwarf/range_map.h"

/* A piece reaches from one end of a range to the next end of any range. */
struct piece {
	uint64_t start;
	uint32_t owner;
	uint32_t next_free; /* its own index until it has an owner */
};

static uint32_t first_free_piece(struct piece *pieces, uint32_t at)
{
	while (pieces[at].next_free != at) {
		pieces[at].next_free = pieces[pieces[at].next_free].next_free;
		at = pieces[at].next_free;
	}
	return at;
}

/* Fills in the pieces, and for each end of each range the piece that starts there. */
static uint32_t cut_pieces(const address_range_vec *ranges, struct piece *pieces,
                           uint32_t *piece_of_end)
{
	AUTO_FREE struct sort_pair *ends = NEW_ARRAY(struct sort_pair, 2 * ranges->count);
	for (size_t i = 0; i < ranges->count; i++) {
		ends[2 * i] = (struct sort_pair){ranges->items[i].start, 2 * i};
		ends[2 * i + 1] = (struct sort_pair){ranges->items[i].end, 2 * i + 1};
	}
	sort_pairs(ends, 2 * ranges->count);
	uint32_t count = 0;
	for (size_t i = 0; i < 2 * ranges->count; i++) {
		if (!count || pieces[count - 1].start != ends[i].key) {
			pieces[count] = (struct piece){ends[i].key, NO_ID, count};
			count++;
		}
		piece_of_end[ends[i].value] = count - 1;
	}
	return count;
}

void ranges_flatten(address_range_vec *ranges, enum range_priority priority)
{
	if (!ranges->count)
		return;
	AUTO_FREE struct piece *pieces = NEW_ARRAY(struct piece, 2 * ranges->count);
	AUTO_FREE uint32_t *piece_of_end = NEW_ARRAY(uint32_t, 2 * ranges->count);
	uint32_t piece_count = cut_pieces(ranges, pieces, piece_of_end);

	for (size_t rank = 0; rank < ranges->count; rank++) {
		size_t i = priority == FIRST_RANGE_WINS ? rank : ranges->count - 1 - rank;
		uint32_t at = piece_of_end[2 * i];
		while ((at = first_free_piece(pieces, at)) < piece_of_end[2 * i + 1]) {
			pieces[at].owner = ranges->items[i].owner;
			pieces[at].next_free = at + 1;
		}
	}

	ranges->count = 0;
	for (uint32_t at = 0; at + 1 < piece_count; at++) {
		if (pieces[at].owner == NO_ID)
			continue;
		if (at && pieces[at - 1].owner == pieces[at].owner)
			vec_last(ranges)->end = pieces[at + 1].start;
		else
			vec_push(ranges, (struct address_range){pieces[at].start, pieces[at + 1].start,
			                                        pieces[at].owner});
	}
}
