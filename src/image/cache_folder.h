/* Where the build-id cache is, for those that read it and those that add to it. */
#pragma once

/* `chosen` may be NULL. Returns NULL if there is no cache, and otherwise a path to free. */
char *cache_folder_find(const char *chosen);
