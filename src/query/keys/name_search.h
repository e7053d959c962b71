/* How keys and measures are found: by their name or else, as in perf, the first that starts so. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <strings.h>

struct name_search {
	const char *typed;
	const void *found; /* NULL if nothing fits */
	bool is_exact;
};

static inline void name_search_offer(struct name_search *search, const char *name, const void *item,
                                     bool may_be_cut)
{
	size_t size = strlen(search->typed);
	if (search->is_exact || strncasecmp(name, search->typed, size) != 0)
		return;
	search->is_exact = !name[size];
	if (search->is_exact || (may_be_cut && !search->found))
		search->found = item;
}
