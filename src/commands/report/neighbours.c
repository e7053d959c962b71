#include "commands/report/neighbours.h"

#include "base/text.h"

struct side {
	neighbour_vec *found;
	struct key_table functions; /* identity: the last bundle that counted */
	uint32_t *of_place;         /* a place in `found`, plus one */
};

static struct side side_new(neighbour_vec *found, const struct places *places)
{
	return (struct side){found, KEY_TABLE(3, 1), NEW_ARRAY(uint32_t, places->count)};
}

static void side_free(struct side *side)
{
	key_table_free(&side->functions);
	free(side->of_place);
}

static void count_neighbour(struct side *side, const struct places *places, uint32_t place,
                            const struct bundle *bundle, struct counts counts)
{
	if (!side->of_place[place]) {
		const struct location *location = place_location(places, place);
		const char *inner = place_inner_name(places, place) ?: "";
		uint64_t identity[] = {location->image_id,
		                       location->symbol ? location->symbol->start : location->offset,
		                       hash_bytes(inner, strlen(inner))};
		side->of_place[place] = key_table_add(&side->functions, identity) + 1;
		if (side->functions.count > side->found->count)
			vec_push(side->found, (struct neighbour){.place = place});
	}
	uint32_t id = side->of_place[place] - 1;
	uint64_t *last = key_table_values(&side->functions, id);
	if (*last != (uintptr_t)bundle)
		counts_add(&side->found->items[id].counts, counts);
	*last = (uintptr_t)bundle;
}

static bool same_function(const struct places *places, uint32_t a, uint32_t b)
{
	const struct location *left = place_location(places, a), *right = place_location(places, b);
	if (left->symbol != right->symbol || left->image != right->image)
		return false;
	if (!left->symbol)
		return left->offset == right->offset;
	return !place_detail(places, a).inlined == !place_detail(places, b).inlined &&
	       text_equal(place_inner_name(places, a) ?: "", place_inner_name(places, b) ?: "");
}

static int compare_neighbours(const void *left, const void *right, void *places)
{
	const struct neighbour *a = left, *b = right;
	int order = COMPARE(b->counts.period, a->counts.period);
	return order ? order : places_compare(places, a->place, b->place, false, false);
}

static void set_shares(struct neighbour *neighbours, size_t count, uint64_t all, uint64_t total)
{
	for (size_t i = 0; i < count; i++) {
		neighbours[i].percent = percent_of(neighbours[i].counts.period, all);
		neighbours[i].percent_of_subject = percent_of(neighbours[i].counts.period, total);
	}
}

void neighbours_find(struct neighbours *neighbours, const struct report *report, uint32_t place,
                     uint32_t event)
{
	const struct places *places = &report->places;
	bool caller_first = report->plan.caller_first;
	AUTO_FREE bool *is_subject = NEW_ARRAY(bool, places->count);
	for (uint32_t other = 0; other < places->count; other++)
		is_subject[other] = same_function(places, place, other);
	AUTO(side_free) struct side before =
	    side_new(caller_first ? &neighbours->callers : &neighbours->callees, places);
	AUTO(side_free) struct side after =
	    side_new(caller_first ? &neighbours->callees : &neighbours->callers, places);
	AUTO_FREE bool *hidden = selection_hidden_keys(report->options.selection, &report->profile);
	struct counts own = {0};
	const uint32_t *examples = report->bundles.site_classes.examples.items;
	vec_each (bundle, &report->bundles.items) {
		if (bundle->event != event || (hidden && hidden[examples[bundle->site_class]]))
			continue;
		struct path path = bundle->path;
		struct counts counts = {0};
		for (size_t i = 0; i < path.count; i++) {
			if (LIKELY(!is_subject[path.places[i]]))
				continue;
			const uint64_t *sums = bundle_sums(&report->bundles, bundle);
			counts = (struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]};
			if (i)
				count_neighbour(&before, places, path.places[i - 1], bundle, counts);
			if (i + 1 < path.count)
				count_neighbour(&after, places, path.places[i + 1], bundle, counts);
			if (i == (caller_first ? path.count - 1 : 0))
				counts_add(&own, counts);
		}
		counts_add(&neighbours->subject.counts, counts);
	}
	uint64_t all = report->profile.totals[event].all.period,
	         total = neighbours->subject.counts.period;
	neighbours->subject.place = place;
	neighbours->own_percent = percent_of(own.period, all);
	set_shares(&neighbours->subject, 1, all, total);
	for (int is_callees = 0; is_callees < 2; is_callees++) {
		neighbour_vec *found = is_callees ? &neighbours->callees : &neighbours->callers;
		set_shares(found->items, found->count, all, total);
		vec_sort_with(found, compare_neighbours, (void *)places);
	}
}

void neighbours_free(struct neighbours *neighbours)
{
	vec_free(&neighbours->callers);
	vec_free(&neighbours->callees);
	*neighbours = (struct neighbours){0};
}
