#include "base/alignment.h"

enum {
	STRETCH_LIMIT = 2048
};

struct stretch {
	uint32_t first, count;
};

/* `best` holds the most that can be had from each two places to the ends. */
static void align_stretches(struct stretch left, struct stretch right, likeness_function *likeness,
                            const void *context, aligned_pair_vec *pairs)
{
	size_t width = (size_t)right.count + 1;
	AUTO_FREE float *best = NEW_ARRAY(float, (left.count + 1) * width);
	for (uint32_t i = left.count; i--;) {
		for (uint32_t j = right.count; j--;) {
			float *here = &best[i * width + j];
			float paired = likeness(context, left.first + i, right.first + j) + here[width + 1];
			*here = MAX(paired, MAX(here[1], here[width]));
		}
	}
	for (uint32_t i = 0, j = 0; i < left.count || j < right.count;) {
		const float *here = &best[i * width + j];
		bool takes_left = i < left.count, takes_right = j < right.count;
		if (takes_left && takes_right) {
			float gain = likeness(context, left.first + i, right.first + j);
			if (gain <= 0 || gain + here[width + 1] < MAX(here[1], here[width])) {
				takes_left = here[width] >= here[1];
				takes_right = !takes_left;
			}
		}
		vec_push(pairs, (struct aligned_pair){{takes_left ? left.first + i : NO_ID,
		                                       takes_right ? right.first + j : NO_ID}});
		i += takes_left;
		j += takes_right;
	}
}

static struct stretch stretch_of(uint64_t count, uint64_t part, uint64_t parts)
{
	uint32_t first = count * part / parts;
	return (struct stretch){first, count * (part + 1) / parts - first};
}

void align_lists(uint32_t left_count, uint32_t right_count, likeness_function *likeness,
                 const void *context, aligned_pair_vec *pairs)
{
	uint32_t parts = MAX(left_count, right_count) / STRETCH_LIMIT + 1;
	for (uint32_t part = 0; part < parts; part++)
		align_stretches(stretch_of(left_count, part, parts), stretch_of(right_count, part, parts),
		                likeness, context, pairs);
}
