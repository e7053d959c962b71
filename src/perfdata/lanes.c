#include "perfdata/lanes.h"

#include "base/parallel.h"
#include "perfdata/opening.h"

enum {
	LANES_ABREAST = 16,
	CONVINCING_RECORDS = 3,
	MOST_THREADS = 16, /* each keeps its lanes' pages in memory */
};

struct course {
	struct bytes records;
	size_t first;
	bool swap;
	lane_vec lanes;
	struct runtime *runtime;
};

static inline bool looks_like_records(const struct course *course, size_t at)
{
	for (int i = 0; i < CONVINCING_RECORDS && at + RECORD_HEADER_SIZE <= course->records.size;
	     i++) {
		uint32_t type = load_u32(course->records.data + at, course->swap);
		uint16_t size = load_u16(course->records.data + at + 6, course->swap);
		if (LIKELY(type - 1 >= RECORD_TOOL_END || !size || size % 8))
			return false;
		at += size;
	}
	return true;
}

static void guess_start(const struct course *course, struct lane *lane)
{
	size_t at = lane->start, limit = MIN(lane->goal, at + RECORD_MAX_SIZE);
	while (at != course->first && at < limit && !looks_like_records(course, at))
		at += 8;
	lane->start = lane->end = at < limit ? at : lane->goal;
}

/* False once the lane has ended. */
static inline bool hop(struct bytes records, bool swap, struct lane *lane)
{
	struct record record;
	uint64_t size;
	if (lane->end >= lane->goal || frame_record(records.data + lane->end, records.size - lane->end,
	                                            swap, &record, &size) != FRAMING_WHOLE)
		return false;
	if (LIKELY(record.type == RECORD_SAMPLE))
		lane->samples++;
	else if (record_is_compressed(record.type))
		return false;
	else
		vec_push(&lane->others, (struct side_record){lane->end, record.type});
	lane->end += size;
	__builtin_prefetch(records.data + lane->end);
	return true;
}

/* The unused end of a stack's copy may hold the remains of older records, which lead nowhere. */
static bool guess_again(const struct course *course, struct lane *lane)
{
	if (lane->end >= lane->goal)
		return false;
	lane->start = (lane->end + 8) & ~(size_t)7;
	lane->samples = lane->others.count = 0;
	guess_start(course, lane);
	return true;
}

static void hop_abreast(void *context, unsigned worker, size_t index)
{
	(void)worker;
	const struct course *course = context;
	const struct bytes records = course->records;
	const bool swap = course->swap;
	struct lane *lanes = course->lanes.items + index * LANES_ABREAST, *running[LANES_ABREAST];
	size_t count = MIN(course->lanes.count - index * LANES_ABREAST, LANES_ABREAST);
	struct bytes own = {records.data + lanes->start, lanes[count - 1].goal - lanes->start};
	for (size_t i = 0; i < count; i++)
		guess_start(course, running[i] = &lanes[i]);
	while (count)
		for (size_t i = 0; i < count; i++)
			if (UNLIKELY(!hop(records, swap, running[i])) && !guess_again(course, running[i]))
				running[i] = running[--count];
	file_release_pages(own);
	progress_advance(course->runtime, own.size);
}

lane_vec lanes_hop(struct bytes records, size_t first, size_t width, bool swap,
                   struct runtime *runtime)
{
	struct course course = {records, first, swap, {0}, runtime};
	for (size_t start = first; start < records.size; start += width)
		vec_push(&course.lanes,
		         (struct lane){.start = start, .goal = MIN(start + width, records.size)});
	parallel_each(MIN(runtime->threads, MOST_THREADS),
	              (course.lanes.count + LANES_ABREAST - 1) / LANES_ABREAST, hop_abreast, &course);
	return course.lanes;
}

void lanes_free(lane_vec *lanes)
{
	vec_each (lane, lanes)
		vec_free(&lane->others);
	vec_free(lanes);
}
