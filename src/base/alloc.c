#include "base/alloc.h"

#include "base/vec.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *checked(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *xmalloc(size_t size)
{
	return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

/* Linux knows this advice from 5.14 on. Without it, the pages come one by one. */
static void *with_pages(void *memory, size_t size)
{
	enum {
		WORTH_A_CALL = 32 << 10
	};
	if (size >= WORTH_A_CALL) {
		size_t before = (uintptr_t)memory % sysconf(_SC_PAGESIZE);
		madvise((char *)memory - before, before + size, MADV_POPULATE_WRITE);
	}
	return memory;
}

void *xmalloc_filled_soon(size_t count, size_t size)
{
	const size_t huge_page = 2 << 20;
	if (count > SIZE_MAX / 2 / size)
		out_of_memory();
	/* One fault for a huge page costs as much as a hundred of the 512 that it saves. */
	size_t whole_pages = (count * size + huge_page / 8) & ~(huge_page - 1);
	if (!whole_pages)
		return with_pages(xmalloc(count * size), count * size);
	void *memory = aligned_alloc(huge_page, align_up(count * size, huge_page));
	if (!memory)
		out_of_memory();
	madvise(memory, whole_pages, MADV_HUGEPAGE);
	return memory;
}

/* A fresh page that is read before it is written would fault twice, and stop the other threads. */
void *xcalloc_filled_soon(size_t count, size_t size)
{
	return memset(xmalloc_filled_soon(count, size), 0, count * size);
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xstrndup(const char *text, size_t limit)
{
	return checked(strndup(text, limit));
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text;
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	size_t doubled = MAX(*capacity * 2, 8);
	*capacity = MAX(needed, doubled);
	return xreallocarray(items, *capacity, item_size);
}

/* libiberty's demanglers call this. Its own would bring a second xmalloc, and exits by itself. */
void *xrealloc(void *old, size_t size);

void *xrealloc(void *old, size_t size)
{
	return xreallocarray(old, size, 1);
}
