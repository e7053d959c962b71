#include "commands/export/rare_stacks.h"

#include "base/sort.h"

enum {
	KEY_WORDS = 2,  /* a group's column and thread come before its path */
	PRECISION = 32, /* the search for how many stacks can stay ends within this part of them */
};

struct shrinker {
	const struct stack_table *table;
	uint32_t *stand_ins;     /* by frame: the one that stands for its whole function */
	listed_stack_vec ranked; /* the busiest first */
	u32_vec group_of;        /* by rank */
	const struct interner *groups;
};

/* The addresses of a binary that have no symbol count as one function. */
static uint32_t *find_stand_ins(const struct stack_table *table)
{
	uint32_t *stand_ins = NEW_ARRAY(uint32_t, table->frames.count);
	AUTO(key_table_free) struct key_table firsts = KEY_TABLE(2, 1);
	for (uint32_t id = 0; id < table->frames.count; id++) {
		const struct stack_function *function = frame_function(table, id);
		uint64_t *first = key_table_at(
		    &firsts, (uint64_t[]){function->binary, function->symbol ? (uintptr_t)function : 0});
		*first = *first ?: id | WHOLE_FUNCTION;
		stand_ins[id] = *first;
	}
	return stand_ins;
}

static void add_path(const struct shrinker *shrinker, struct path path, enum loss loss,
                     u32_vec *key)
{
	if (loss == LOSS_FUNCTIONS) {
		vec_push(key, RARE_STACKS);
		return;
	}
	size_t first = 0;
	if (loss == LOSS_CALLERS) {
		first = path.count - 1;
		while (first &&
		       frame_function(shrinker->table, path.ids[first] & ~WHOLE_FUNCTION)->is_inlined)
			first--;
		vec_push(key, RARE_CALLERS);
	}
	for (size_t i = first; i < path.count; i++)
		vec_push(key, shrinker->stand_ins[path.ids[i] & ~WHOLE_FUNCTION]);
}

/* Ranks the stacks, and finds the group that each would be merged into. */
static void group_stacks(struct shrinker *shrinker, struct stack_list *list)
{
	size_t count = list->stacks.count;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, count);
	AUTO_VEC u32_vec key = {0};
	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_pair){~list->stacks.items[i].counts.samples, i};
	sort_pairs(order, count);
	shrinker->ranked.count = shrinker->group_of.count = 0;
	shrinker->groups = &list->paths[list->loss];
	for (size_t i = 0; i < count; i++) {
		struct listed_stack stack = list->stacks.items[order[i].value];
		key.count = 0;
		vec_push(&key, stack.column);
		vec_push(&key, stack.thread);
		add_path(shrinker, stack.path, list->loss, &key);
		vec_push(&shrinker->ranked, stack);
		vec_push(&shrinker->group_of,
		         interner_add(&list->paths[list->loss], key.items, key.count * sizeof *key.items));
	}
}

/* Lists the `kept` busiest stacks, and the groups of the others. */
static void merge_rest(const struct shrinker *shrinker, size_t kept, struct stack_list *list)
{
	AUTO_FREE uint32_t *places = NEW_ARRAY(uint32_t, shrinker->groups->entries.count);
	list->stacks.count = list->merged_samples = 0;
	for (size_t rank = 0; rank < shrinker->ranked.count; rank++) {
		struct listed_stack stack = shrinker->ranked.items[rank];
		if (rank < kept) {
			vec_push(&list->stacks, stack);
			continue;
		}
		uint32_t group = shrinker->group_of.items[rank];
		list->merged_samples += stack.counts.samples;
		if (places[group]) {
			counts_add(&list->stacks.items[places[group] - 1].counts, stack.counts);
			continue;
		}
		struct bytes key = shrinker->groups->entries.items[group];
		stack.path = (struct path){(const uint32_t *)key.data + KEY_WORDS,
		                           key.size / sizeof(uint32_t) - KEY_WORDS};
		vec_push(&list->stacks, stack);
		places[group] = list->stacks.count;
	}
}

static void shrinker_free(struct shrinker *shrinker)
{
	free(shrinker->stand_ins);
	vec_free(&shrinker->ranked);
	vec_free(&shrinker->group_of);
}

bool stack_list_shrink(struct stack_list *list, const struct stack_table *table,
                       stack_list_test *fits, const void *context)
{
	AUTO(shrinker_free) struct shrinker shrinker = {table, .stand_ins = find_stand_ins(table)};
	do {
		if (list->loss == LOSS_FUNCTIONS)
			return false;
		list->loss++;
		group_stacks(&shrinker, list);
		merge_rest(&shrinker, 0, list);
	} while (!fits(context, &list->stacks));
	size_t fitting = 0, too_many = shrinker.ranked.count;
	while (too_many - fitting > fitting / PRECISION + 1) {
		size_t kept = fitting + (too_many - fitting) / 2;
		merge_rest(&shrinker, kept, list);
		*(fits(context, &list->stacks) ? &fitting : &too_many) = kept;
	}
	merge_rest(&shrinker, fitting, list);
	return true;
}

void stack_list_free(struct stack_list *list)
{
	vec_free(&list->stacks);
	for (size_t i = 0; i < LOSS_COUNT; i++)
		interner_free(&list->paths[i]);
}
