#include "query/wall_summary.h"

#include "base/text.h"
#include "query/scan/profile.h"

static bool is_in_c_library(const struct location *location)
{
	return text_starts_with(image_short_name(location->image), "libc.") ||
	       text_starts_with(image_short_name(location->image), "libpthread");
}

/* The kernel and the C library look the same for all waits of a kind, and bare addresses say
 * nothing. */
static bool tells_of_wait(const struct location *location)
{
	return location->mode == MODE_USER && location->symbol &&
	       location->symbol->origin == SYMBOL_NAMED && !is_in_c_library(location);
}

/* Where no caller has a name, as in a stripped program, the innermost binary must do. */
static struct image *find_waiting_binary(const struct profile *profile, struct location_list stack)
{
	for (size_t i = 0; i < stack.count; i++) {
		const struct location *location = &profile->locations.items[stack.ids[i]];
		if (location->mode == MODE_USER && location->image && !is_in_c_library(location))
			return location->image;
	}
	return NULL;
}

static void add_wait(struct wall_summary *summary, struct key_table *ids,
                     const struct profile *profile, size_t bucket)
{
	struct wait_site site = {.kind = bucket_get(profile, bucket, DIM_WAIT)};
	struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
	uint64_t key[1 + SITE_FRAMES] = {site.kind};
	/* A thread is preempted wherever it runs, so those stacks add nothing. */
	for (size_t i = 0, count = 0; site.kind != WAIT_CPU && i < stack.count && count < SITE_FRAMES;
	     i++) {
		const struct location *location = &profile->locations.items[stack.ids[i]];
		if (!tells_of_wait(location))
			continue;
		site.functions[count++] = image_symbol_name(location->image, location->symbol);
		key[count] = (uintptr_t)location->symbol;
	}
	struct image *binary =
	    site.kind == WAIT_CPU || site.functions[0] ? NULL : find_waiting_binary(profile, stack);
	key[1] = binary ? (uintptr_t)binary : key[1];
	uint32_t id = key_table_add(ids, key);
	if (id == summary->sites.count) {
		if (binary)
			site.functions[0] = arena_printf(&summary->arena, "[%s]", image_short_name(binary));
		vec_push(&summary->sites, site);
	}
	summary->sites.items[id].length += bucket_counts(profile, bucket).period;
}

static int compare_sites(const void *left, const void *right)
{
	const struct wait_site *a = left, *b = right;
	int order = COMPARE(b->length, a->length) ?: COMPARE(a->kind, b->kind);
	for (size_t i = 0; !order && i < SITE_FRAMES; i++)
		order = strcmp(a->functions[i] ?: "", b->functions[i] ?: "");
	return order;
}

void wall_summary_choose_threads(struct wall_summary *summary, const struct session *session,
                                 struct selection *selection, bool keeps_idle)
{
	bool hides_idle = !keeps_idle && !selection_on_tasks(selection);
	wall_list_threads(session, &summary->arena, &summary->threads);
	vec_each (thread, &summary->threads)
		summary->hidden_threads += hides_idle && thread->is_idle;
	vec_each (thread, &summary->threads)
		if (summary->hidden_threads && !thread->is_idle)
			vec_push(&selection->tids,
			         (struct range){(uint32_t)thread->tid, (uint32_t)thread->tid});
}

struct error *wall_summary_find_sites(struct wall_summary *summary, struct session *session,
                                      const struct selection *selection)
{
	AUTO(profile_free) struct profile profile = {0};
	TRY(profile_build(&profile, session,
	                  &(struct query){BIT(DIM_WAIT) | BIT(DIM_LOCATION) | BIT(DIM_STACK),
	                                  .grain = GRAIN_FUNCTION, .selection = selection,
	                                  .stacks = selection_stacks(selection)}));
	AUTO(key_table_free) struct key_table ids = KEY_TABLE(1 + SITE_FRAMES, 0);
	for (size_t bucket = 0; bucket < profile.bucket_count; bucket++) {
		summary->total += bucket_counts(&profile, bucket).period;
		if (bucket_get(&profile, bucket, DIM_WAIT) != WAIT_NONE)
			add_wait(summary, &ids, &profile, bucket);
	}
	vec_sort(&summary->sites, compare_sites);
	return NULL;
}

void wall_summary_free(struct wall_summary *summary)
{
	vec_free(&summary->threads);
	vec_free(&summary->sites);
	arena_free(&summary->arena);
}
