/* A merge sort that remembers common prefixes, so that no frame is compared twice. */
#include "query/rows/paths.h"

#include "base/alloc.h"
#include "base/parallel.h"

enum {
	SHORTEST_PARALLEL = 4096,
	PREFETCH_DISTANCE = 6,
};

static bool comes_first(struct path a, struct path b, uint32_t shared)
{
	return shared == a.count || (shared < b.count && a.ids[shared] < b.ids[shared]);
}

/*
 * A path is compared from about where it parts from the one before it. GCC drops a call of a
 * function that only prefetches.
 */
static inline __attribute__((always_inline)) void fetch_ahead(const struct sorted_path *next,
                                                              const struct sorted_path *end)
{
	if (end - next > PREFETCH_DISTANCE)
		__builtin_prefetch(next[PREFETCH_DISTANCE].path.ids + next[PREFETCH_DISTANCE].shared);
}

/* The `shared` of each run's next path is kept relative to the last path put out. */
static void merge(struct sorted_path *from, size_t middle, size_t count, struct sorted_path *to)
{
	struct sorted_path *left = from, *right = from + middle;
	while (left < from + middle && right < from + count) {
		fetch_ahead(left, from + middle);
		fetch_ahead(right, from + count);
		bool take_left = left->shared > right->shared;
		if (left->shared == right->shared) {
			uint32_t shared = paths_shared(left->path, right->path, left->shared);
			take_left = comes_first(left->path, right->path, shared);
			(take_left ? right : left)->shared = shared;
		}
		*to++ = take_left ? *left++ : *right++;
	}
	size_t left_over = from + middle - left;
	memcpy(to, left, left_over * sizeof *to);
	memcpy(to + left_over, right, (from + count - right) * sizeof *to);
}

/* Both arrays hold the same paths; the sorted ones end up in `result`. */
struct sorting {
	struct sorted_path *result, *spare;
	size_t count;
	unsigned threads;
};

static void sort(void *argument)
{
	const struct sorting *whole = argument;
	if (whole->count < 2)
		return;
	size_t middle = whole->count / 2;
	unsigned lent = whole->count < SHORTEST_PARALLEL ? 0 : whole->threads / 2;
	struct sorting left = {whole->spare, whole->result, middle, lent};
	struct sorting right = {whole->spare + middle, whole->result + middle, whole->count - middle,
	                        whole->threads - lent};
	struct job job = {0};
	if (lent)
		job_start(&job, sort, &left);
	else
		sort(&left);
	sort(&right);
	job_wait(&job);
	merge(whole->spare, middle, whole->count, whole->result);
}

void paths_sort(struct sorted_path *paths, size_t count, unsigned threads)
{
	AUTO_FREE struct sorted_path *spare = xmalloc_filled_soon(count, sizeof *spare);
	for (size_t i = 0; i < count; i++) {
		paths[i].shared = 0;
		spare[i] = paths[i];
	}
	sort(&(struct sorting){paths, spare, count, threads});
}
