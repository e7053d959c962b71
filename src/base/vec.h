/* Growable arrays. A zeroed one is empty; growing moves the items. */
#pragma once

#include "base/alloc.h"

#include <string.h>

#define VEC(type)                \
	struct {                     \
		__typeof__(type) *items; \
		size_t count, capacity;  \
	}

typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;
typedef VEC(const char *) string_vec;

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
    __attribute__((returns_nonnull));

/* Makes room for `total` items in all. */
#define vec_reserve(vec, total)                                   \
	((void)(LIKELY((vec)->items && (total) <= (vec)->capacity) || \
	        ((vec)->items =                                       \
	             vec_grow((vec)->items, &(vec)->capacity, (total), sizeof *(vec)->items))))

/* Gives an empty vector room for items that are about to come; see xmalloc_filled_soon. */
#define vec_expect(vec, total)                      \
	(free((vec)->items), (vec)->capacity = (total), \
	 (void)((vec)->items = xmalloc_filled_soon((vec)->capacity, sizeof *(vec)->items)))

/* The value must not point into the vector or read its count. */
#define vec_push(vec, ...) \
	(vec_reserve(vec, (vec)->count + 1), (void)((vec)->items[(vec)->count++] = (__VA_ARGS__)))

/* Appends a zeroed item and returns its address. */
#define vec_add(vec)                     \
	(vec_reserve(vec, (vec)->count + 1), \
	 (__typeof__((vec)->items))memset(&(vec)->items[(vec)->count++], 0, sizeof *(vec)->items))

/* Sets the count; new items are zeroed. */
#define vec_resize(vec, total)                                             \
	do {                                                                   \
		size_t resized_count = (total);                                    \
		vec_reserve(vec, resized_count);                                   \
		if (resized_count > (vec)->count)                                  \
			memset((vec)->items + (vec)->count, 0,                         \
			       (resized_count - (vec)->count) * sizeof *(vec)->items); \
		(vec)->count = resized_count;                                      \
	} while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is the name being declared */
#define vec_each(item, vec) \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define vec_sort(vec, compare) \
	((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

#define vec_sort_with(vec, compare, context)                                           \
	((vec)->count > 1                                                                  \
	     ? qsort_r((vec)->items, (vec)->count, sizeof *(vec)->items, compare, context) \
	     : (void)0)

#define vec_free(vec) (free((vec)->items), (void)memset((vec), 0, sizeof *(vec)))

/* Frees a local vector, as in `AUTO_VEC u32_vec ids = {0};`, since `items` comes first. */
#define AUTO_VEC AUTO(free_pointee)
