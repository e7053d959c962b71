#include "query/scan/exact.h"

#include "base/sort.h"

static int compare_edges(const void *left, const void *right)
{
	const struct exact_edge *a = left, *b = right;
	if (a->from != b->from)
		return COMPARE(a->from, b->from);
	if (a->to != b->to)
		return COMPARE(a->to, b->to);
	return strcmp(a->to_image ? image_long_name(a->to_image) : "",
	              b->to_image ? image_long_name(b->to_image) : "");
}

/* False if the code's binary is missing. */
static bool find_address(const struct location *location, uint64_t *address)
{
	return location->image && image_offset_to_address(location->image, location->offset, address);
}

static void add_edge(struct exact_image *image, struct key_table *known, struct exact_edge edge,
                     const struct location *target)
{
	edge.to = target->image ? 0 : target->offset;
	edge.to_image = find_address(target, &edge.to) ? target->image : NULL;
	uint64_t *index_plus_one = key_table_at(
	    known, (uint64_t[]){(uintptr_t)image, edge.from, target->image_id, target->offset});
	if (*index_plus_one) {
		image->edges.items[*index_plus_one - 1].count += edge.count;
		image->edges.items[*index_plus_one - 1].kind |= edge.kind;
	} else {
		vec_push(&image->edges, edge);
		*index_plus_one = image->edges.count;
	}
}

/* Sorts the instructions, and adds up those of one address. */
static void merge_instructions(struct exact_image *image)
{
	vec_sort(&image->instructions, compare_u64);
	struct exact_instruction *items = image->instructions.items;
	size_t kept = 0;
	vec_each (next, &image->instructions) {
		if (kept && items[kept - 1].address == next->address) {
			items[kept - 1].executions += next->executions;
			items[kept - 1].taken += next->taken;
		} else {
			items[kept++] = *next;
		}
	}
	image->instructions.count = kept;
}

static void list_counts(struct exact_counts *counts, struct profile *profile)
{
	AUTO(key_table_free) struct key_table edges = KEY_TABLE(4, 1);
	AUTO_FREE bool *is_no_execution = NEW_ARRAY(bool, profile->bucket_count);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++) {
		const struct location *from = bucket_location(profile, bucket, DIM_LOCATION);
		uint64_t flags = bucket_get(profile, bucket, DIM_BRANCH_FLAGS),
		         count = bucket_counts(profile, bucket).samples, address;
		bool is_known = find_address(from, &address), is_branch = flags & BIT(BRANCH_TAKEN);
		is_no_execution[bucket] = !is_known || is_branch;
		if (!is_known)
			continue;
		struct exact_image *image = &counts->images.items[from->image_id];
		vec_push(&image->instructions,
		         (struct exact_instruction){address, is_branch ? 0 : count, is_branch ? count : 0});
		if (is_branch)
			add_edge(image, &edges,
			         (struct exact_edge){.from = address,
			                             .count = count,
			                             .kind = flags & ~(uint32_t)KIND_TRACE_END},
			         bucket_location(profile, bucket, DIM_BRANCH_TO));
		else
			counts->instructions += count;
	}
	profile_hide(profile, is_no_execution);
	vec_each (image, &counts->images) {
		merge_instructions(image);
		/* The calls of a selected caller count, although its own instructions do not. */
		if (profile->dimensions & BIT(DIM_STACK))
			vec_each (ran, &image->instructions)
				ran->taken = MIN(ran->taken, ran->executions);
		vec_sort(&image->edges, compare_edges);
	}
}

struct error *exact_counts_build(struct exact_counts *counts, struct session *session,
                                 const struct selection *selection)
{
	*counts = (struct exact_counts){0};
	struct selection any_code =
	    selection ? selection_of_any_code(selection) : (struct selection){0};
	any_code.hide_unresolved = false;
	TRY(profile_build(&counts->executions, session,
	                  &(struct query){.dimensions = BIT(DIM_LOCATION) | BIT(DIM_BRANCH_TO) |
	                                                BIT(DIM_BRANCH_FLAGS),
	                                  .unit = UNIT_EXACT,
	                                  .selection = &any_code}));
	for (uint32_t id = 0; id < image_set_count(session->images); id++)
		vec_add(&counts->images)->image = image_set_get(session->images, id);
	list_counts(counts, &counts->executions);
	return NULL;
}

void exact_counts_free(struct exact_counts *counts)
{
	vec_each (image, &counts->images) {
		vec_free(&image->instructions);
		vec_free(&image->edges);
	}
	vec_free(&counts->images);
	profile_free(&counts->executions);
}

const struct exact_image *exact_counts_of(const struct exact_counts *counts,
                                          const struct image *image)
{
	vec_each (candidate, &counts->images)
		if (candidate->image == image)
			return candidate;
	return NULL;
}

struct exact_instruction exact_instruction_at(const struct exact_image *image, uint64_t address)
{
	const struct exact_instruction *items = image->instructions.items;
	size_t past = count_at_most(items, image->instructions.count, sizeof *items, address);
	return past && items[past - 1].address == address ? items[past - 1]
	                                                  : (struct exact_instruction){address, 0, 0};
}

size_t exact_edges_from(const struct exact_image *image, uint64_t address,
                        const struct exact_edge **edges)
{
	const struct exact_edge *items = image->edges.items;
	size_t past = count_at_most(items, image->edges.count, sizeof *items, address), first = past;
	while (first && items[first - 1].from == address)
		first--;
	*edges = first < past ? items + first : NULL;
	return past - first;
}
