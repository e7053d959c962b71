#include "query/scan/profile_copy.h"

static void *copy_array(const void *items, size_t count, size_t size)
{
	void *copy = xmalloc_filled_soon(count, size);
	return count ? memcpy(copy, items, count * size) : copy;
}

static void copy_interner(struct interner *copy, const struct interner *interner)
{
	vec_each (entry, &interner->entries)
		interner_add(copy, entry->data, entry->size);
}

void profile_copy(struct profile *copy, const struct profile *profile)
{
	*copy = (struct profile){.session = profile->session,
	                         .dimensions = profile->dimensions,
	                         .bucket_count = profile->bucket_count,
	                         .bucket_words = profile->bucket_words};
	memcpy(copy->word, profile->word, sizeof copy->word);
	copy->buckets = copy_array(profile->buckets, profile->bucket_count,
	                           profile->bucket_words * sizeof *profile->buckets);
	copy->totals =
	    copy_array(profile->totals, session_event_count(profile->session), sizeof *profile->totals);
	vec_each (location, &profile->locations)
		vec_push(&copy->locations, *location);
	vec_each (stack, &profile->stacks)
		vec_push(&copy->stacks, *stack);
	copy_interner(&copy->comms, &profile->comms);
	copy_interner(&copy->payloads, &profile->payloads);
}
