#include "image/cache_folder.h"

#include "base/text.h"

char *cache_folder_find(const char *chosen)
{
	chosen = chosen ? chosen : getenv("PERF_BUILDID_DIR");
	if (chosen && *chosen)
		return text_equal(chosen, "/dev/null") ? NULL : xstrdup(chosen);
	const char *home = getenv("HOME");
	return home ? xasprintf("%s/.debug", home) : NULL;
}
