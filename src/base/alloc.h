/*
 * Allocation that never returns NULL. Running out of memory is the one failure that is not a
 * returned value, so check every size that comes from input against that input first.
 */
#pragma once

#include "base/basics.h"

#include <stdlib.h>

/* The program that links this library defines this, to report the failure and exit. */
_Noreturn void out_of_memory(void);

void *xmalloc(size_t size) __attribute__((malloc, returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));

/*
 * These allocate an array that will be written all over, and spare it a fault for each page: a
 * large one gets huge pages, and a smaller one gets its pages at once.
 */
void *xmalloc_filled_soon(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *xcalloc_filled_soon(size_t count, size_t size) __attribute__((malloc, returns_nonnull));

char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t limit) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)xcalloc((count), sizeof(type)))

static inline void free_pointee(void *pointer)
{
	free(*(void **)pointer);
}

#define AUTO_FREE AUTO(free_pointee)
