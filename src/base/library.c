#include "base/library.h"

#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>

struct error *library_load(const char *const *file_names, const char *package,
                           const struct library_function *functions, size_t function_count,
                           void *table, void **handle)
{
	const char *const *name = file_names;
	void *library = NULL;
	for (; *name && !(library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL)); name++) {
		/* The loader has no other way to tell a missing file from, say, a lack of memory. */
		const char *cause = dlerror();
		if (strstr(cause, strerror(ENOMEM))) /* the name that was tried may not even exist */
			return error_errno(ENOMEM, "cannot load %s", package);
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

static int replace_prefix_by_path(struct dl_phdr_info *library, size_t size, void *context)
{
	(void)size;
	const char **name = context;
	bool matches = text_starts_with(path_base_name(library->dlpi_name), *name);
	if (matches)
		*name = library->dlpi_name;
	return matches;
}

const char *library_path(const char *prefix)
{
	return dl_iterate_phdr(replace_prefix_by_path, (void *)&prefix) ? prefix : NULL;
}
