#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

struct error *library_load(const char *const *file_names, const char *package,
                           const struct library_function *functions, size_t function_count,
                           void *table, void **handle)
{
	const char *const *name = file_names;
	void *library = NULL;
	for (; *name && !(library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL)); name++) {
		/* The loader has no other way to tell a missing file from, say, a lack of memory. */
		const char *cause = dlerror();
		if (!strstr(cause, strerror(ENOENT)))
			return error_new("cannot load %s: %s", package, cause);
	}
	if (!library)
		return error_new("a library that this needs is missing; install %s", package);
	for (size_t i = 0; i < function_count; i++) {
		void *address = dlsym(library, functions[i].name);
		if (!address)
			return error_new("%s has no %s; install a newer %s", *name, functions[i].name, package);
		memcpy((char *)table + functions[i].offset, &address, sizeof address);
	}
	if (handle)
		*handle = library;
	return NULL;
}
