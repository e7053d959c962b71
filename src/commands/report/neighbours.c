#include "commands/report/neighbours.h"

#include "base/text.h"

struct side {
	neighbour_vec *found;
	struct key_table functions; /* identity: the last stack group that counted */
	uint32_t *of_frame;         /* a place in `found`, plus one */
};

static struct side side_new(neighbour_vec *found, const struct logical_frames *logical_frames)
{
	return (struct side){found, KEY_TABLE(3, 1), NEW_ARRAY(uint32_t, logical_frames->count)};
}

static void side_free(struct side *side)
{
	key_table_free(&side->functions);
	free(side->of_frame);
}

static void count_neighbour(struct side *side, const struct logical_frames *logical_frames,
                            uint32_t frame_id, const struct stack_group *stack_group,
                            struct counts counts)
{
	if (!side->of_frame[frame_id]) {
		const struct location *location = frame_location(logical_frames, frame_id);
		const char *inner = frame_inner_name(logical_frames, frame_id) ?: "";
		uint64_t identity[] = {location->image_id,
		                       location->symbol ? location->symbol->start : location->offset,
		                       hash_bytes(inner, strlen(inner))};
		side->of_frame[frame_id] = key_table_add(&side->functions, identity) + 1;
		if (side->functions.count > side->found->count)
			vec_push(side->found, (struct neighbour){.frame_id = frame_id});
	}
	uint32_t id = side->of_frame[frame_id] - 1;
	uint64_t *last = key_table_values(&side->functions, id);
	if (*last != (uintptr_t)stack_group)
		counts_add(&side->found->items[id].counts, counts);
	*last = (uintptr_t)stack_group;
}

static bool same_function(const struct logical_frames *logical_frames, uint32_t a, uint32_t b)
{
	const struct location *left = frame_location(logical_frames, a),
	                      *right = frame_location(logical_frames, b);
	if (left->symbol != right->symbol || left->image != right->image)
		return false;
	if (!left->symbol)
		return left->offset == right->offset;
	return !logical_frame(logical_frames, a).inlined == !logical_frame(logical_frames, b).inlined &&
	       text_equal(frame_inner_name(logical_frames, a) ?: "",
	                  frame_inner_name(logical_frames, b) ?: "");
}

static int compare_neighbours(const void *left, const void *right, void *logical_frames)
{
	const struct neighbour *a = left, *b = right;
	int order = COMPARE(b->counts.period, a->counts.period);
	return order ? order
	             : logical_frames_compare(logical_frames, a->frame_id, b->frame_id, false, false);
}

static void set_shares(struct neighbour *neighbours, size_t count, uint64_t all, uint64_t total)
{
	for (size_t i = 0; i < count; i++) {
		neighbours[i].percent = percent_of(neighbours[i].counts.period, all);
		neighbours[i].percent_of_subject = percent_of(neighbours[i].counts.period, total);
	}
}

void neighbours_find(struct neighbours *neighbours, const struct report *report, uint32_t frame_id,
                     uint32_t event)
{
	const struct logical_frames *logical_frames = &report->logical_frames;
	bool caller_first = report->plan.caller_first;
	AUTO_FREE bool *is_subject = NEW_ARRAY(bool, logical_frames->count);
	for (uint32_t other = 0; other < logical_frames->count; other++)
		is_subject[other] = same_function(logical_frames, frame_id, other);
	AUTO(side_free) struct side before =
	    side_new(caller_first ? &neighbours->callers : &neighbours->callees, logical_frames);
	AUTO(side_free) struct side after =
	    side_new(caller_first ? &neighbours->callees : &neighbours->callers, logical_frames);
	AUTO_FREE bool *hidden = selection_hidden_keys(report->options.selection, &report->profile);
	struct counts own = {0};
	const uint32_t *examples = report->stack_groups.bucket_classes.examples.items;
	vec_each (stack_group, &report->stack_groups.items) {
		if (stack_group->event != event || (hidden && hidden[examples[stack_group->bucket_class]]))
			continue;
		struct path path = stack_group->path;
		struct counts counts = {0};
		for (size_t i = 0; i < path.count; i++) {
			if (LIKELY(!is_subject[path.ids[i]]))
				continue;
			const uint64_t *sums = stack_group_sums(&report->stack_groups, stack_group);
			counts = (struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]};
			if (i)
				count_neighbour(&before, logical_frames, path.ids[i - 1], stack_group, counts);
			if (i + 1 < path.count)
				count_neighbour(&after, logical_frames, path.ids[i + 1], stack_group, counts);
			if (i == (caller_first ? path.count - 1 : 0))
				counts_add(&own, counts);
		}
		counts_add(&neighbours->subject.counts, counts);
	}
	uint64_t all = report->profile.totals[event].all.period,
	         total = neighbours->subject.counts.period;
	neighbours->subject.frame_id = frame_id;
	neighbours->own_percent = percent_of(own.period, all);
	set_shares(&neighbours->subject, 1, all, total);
	for (int is_callees = 0; is_callees < 2; is_callees++) {
		neighbour_vec *found = is_callees ? &neighbours->callees : &neighbours->callers;
		set_shares(found->items, found->count, all, total);
		vec_sort_with(found, compare_neighbours, (void *)logical_frames);
	}
}

void neighbours_free(struct neighbours *neighbours)
{
	vec_free(&neighbours->callers);
	vec_free(&neighbours->callees);
	*neighbours = (struct neighbours){0};
}
