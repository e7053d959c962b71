#include "query/row_set.h"

/* Classes that agree in their first words form a group. */
static uint32_t *group_classes(const struct classes *classes, uint32_t words)
{
	AUTO(key_table_free) struct key_table prefixes = KEY_TABLE(words, 0);
	uint32_t *groups = NEW_ARRAY(uint32_t, classes->table.count);
	for (uint32_t id = 0; id < classes->table.count; id++)
		groups[id] = words == classes->table.key_words
		                 ? id
		                 : key_table_add(&prefixes, key_table_key(&classes->table, id));
	return groups;
}

static uint64_t row_key(const struct row_set *set, uint32_t site_class, uint32_t place_class)
{
	return (uint64_t)set->site_groups[site_class] << 32 | set->place_groups[place_class];
}

/* The last row that a class of places led to, which the next bundle nearly always shares. */
struct recent_row {
	uint32_t site_class_plus_one, row;
};

struct row_finder {
	struct row_set *set;
	const struct event_member *members; /* NULL once all rows exist */
	struct recent_row *recent;
};

static struct row_finder row_finder_new(struct row_set *set, const struct event_member *members)
{
	return (struct row_finder){
	    set, members, NEW_ARRAY(struct recent_row, set->bundles->place_classes.table.count)};
}

static void row_finder_free(struct row_finder *finder)
{
	free(finder->recent);
}

static uint32_t find_or_add_row(struct row_finder *finder, const struct bundle *bundle,
                                uint32_t place_class)
{
	struct row_set *set = finder->set;
	const struct bundle_plan *plan = set->bundles->plan;
	uint32_t id =
	    key_table_add(&set->row_ids, &(uint64_t){row_key(set, bundle->site_class, place_class)});
	if (id == set->rows.count) {
		size_t words = (size_t)finder->members[bundle->event].member_count * plan->sums.words;
		vec_push(&set->rows,
		         (struct row){plan->table_of_event[bundle->event], bundle->site_class, place_class,
		                      NO_ID, ARENA_ARRAY(&set->storage, uint64_t, words)});
	}
	return id;
}

/* The row, unless the place is hidden or this bundle has met the row already. */
static inline struct row *meet_row(struct row_finder *finder, uint32_t bundle_id,
                                   uint32_t place_class)
{
	if (place_class == NO_ID)
		return NULL;
	const struct bundle *bundle = &finder->set->bundles->items.items[bundle_id];
	struct recent_row *recent = &finder->recent[place_class];
	if (UNLIKELY(recent->site_class_plus_one != bundle->site_class + 1))
		*recent = (struct recent_row){bundle->site_class + 1,
		                              find_or_add_row(finder, bundle, place_class)};
	struct row *row = &finder->set->rows.items[recent->row];
	if (row->last_bundle == bundle_id)
		return NULL;
	row->last_bundle = bundle_id;
	return row;
}

static inline void add_children(const struct sum_layout *layout, uint64_t *sums,
                                const uint64_t *own, size_t depth)
{
	sums[SUM_CHILDREN] += own[SUM_PERIOD];
	sums[SUM_DEPTH] = MAX(sums[SUM_DEPTH], depth);
	if (layout->wanted & BIT(SUM_LATENCY_CHILDREN))
		sums[layout->word[SUM_LATENCY_CHILDREN]] += own[layout->word[SUM_LATENCY]];
}

static void add_bundle(struct row_finder *finder, uint32_t id)
{
	const struct bundles *bundles = finder->set->bundles;
	const struct bundle *bundle = &bundles->items.items[id];
	const struct sum_layout *layout = &bundles->plan->sums;
	const uint64_t *own = bundle_sums(bundles, id);
	size_t first_word = (size_t)finder->members[bundle->event].member * layout->words;
	struct row *row = meet_row(finder, id, bundle_own_class(bundles, bundle));
	if (row) {
		for (size_t word = 0; word < layout->words; word++)
			row->sums[first_word + word] += own[word];
		add_children(layout, row->sums + first_word, own, bundle->path.count);
	}
	for (size_t i = 0; finder->set->children && i < bundle->path.count; i++)
		if ((row = meet_row(finder, id, bundles->class_of_place[bundle->path.places[i]])))
			add_children(layout, row->sums + first_word, own, bundle->path.count - i);
}

static size_t count_frame_keys(const struct bundle_plan *plan, size_t key_count)
{
	size_t count = 0;
	for (size_t i = 0; i < key_count; i++)
		count += !!(plan->keys.items[i]->traits & KEY_OF_FRAMES);
	return count;
}

void row_set_build(struct row_set *set, const struct bundles *bundles, size_t key_count,
                   const struct event_member *members, bool children)
{
	size_t frame_keys = count_frame_keys(bundles->plan, key_count);
	*set = (struct row_set){
	    .bundles = bundles,
	    .children = children,
	    .site_groups = group_classes(&bundles->site_classes, 1 + 2 * (key_count - frame_keys)),
	    .place_groups = group_classes(&bundles->place_classes, 2 * frame_keys),
	    .row_ids = KEY_TABLE(1, 0)};
	AUTO(row_finder_free) struct row_finder finder = row_finder_new(set, members);
	for (uint32_t id = 0; id < bundles->items.count; id++)
		add_bundle(&finder, id);
}

void row_set_free(struct row_set *set)
{
	vec_free(&set->rows);
	vec_free(&set->first_bundle);
	vec_free(&set->bundle_ids);
	free(set->site_groups);
	free(set->place_groups);
	key_table_free(&set->row_ids);
	arena_free(&set->storage);
}

uint32_t row_set_row_of(const struct row_set *set, const struct row *finer)
{
	return key_table_find(&set->row_ids,
	                      &(uint64_t){row_key(set, finer->site_class, finer->place_class)});
}

struct subject row_subject(const struct row_set *set, const struct row *row)
{
	const struct bundles *bundles = set->bundles;
	return (struct subject){bundles->site_classes.examples.items[row->site_class],
	                        bundles->place_classes.examples.items[row->place_class],
	                        row->sums[SUM_SAMPLES]};
}

struct key_value row_key_value(const struct row_set *set, const struct row *row, size_t index)
{
	const struct bundles *bundles = set->bundles;
	size_t frame_keys = count_frame_keys(bundles->plan, index);
	const uint64_t *words =
	    bundles->plan->keys.items[index]->traits & KEY_OF_FRAMES
	        ? key_table_key(&bundles->place_classes.table, row->place_class) + 2 * frame_keys
	        : key_table_key(&bundles->site_classes.table, row->site_class) + 1 +
	              2 * (index - frame_keys);
	return (struct key_value){words[0], words[1]};
}

/* Counts each row's bundles into `next` or, once there is room for them, stores them there. */
static void visit_memberships(struct row_set *set, const bool *wanted, uint32_t *next,
                              uint32_t *ids)
{
	const struct bundles *bundles = set->bundles;
	AUTO(row_finder_free) struct row_finder finder = row_finder_new(set, NULL);
	vec_each (row, &set->rows)
		row->last_bundle = NO_ID;
	for (uint32_t id = 0; id < bundles->items.count; id++) {
		const struct bundle *bundle = &bundles->items.items[id];
		size_t frames = set->children ? bundle->path.count : 0;
		for (size_t i = 0; i <= frames; i++) {
			const struct row *row = meet_row(&finder, id,
			                                 i ? bundles->class_of_place[bundle->path.places[i - 1]]
			                                   : bundle_own_class(bundles, bundle));
			if (!row || (wanted && !wanted[row - set->rows.items]))
				continue;
			uint32_t at = next[row - set->rows.items]++;
			if (ids)
				ids[at] = id;
		}
	}
}

void row_set_index_bundles(struct row_set *set, const bool *wanted)
{
	size_t rows = set->rows.count;
	set->first_bundle.count = 0;
	vec_resize(&set->first_bundle, rows + 2);
	uint32_t *first = set->first_bundle.items;
	visit_memberships(set, wanted, first + 2, NULL);
	for (size_t row = 0; row < rows; row++)
		if (__builtin_add_overflow(first[row + 2], first[row + 1], &first[row + 2]))
			out_of_memory();
	vec_reserve(&set->bundle_ids, first[rows + 1]);
	visit_memberships(set, wanted, first + 1, set->bundle_ids.items);
}
