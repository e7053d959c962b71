/* Finds what works on this machine, for `doctor`. The caller frees each list and its obstacles. */
#pragma once

#include "record/host.h"

struct ability {
	const char *what, *how; /* `how` is the command line or the file for it */
	struct error *obstacle; /* NULL if it works */
	const char *feature;    /* for a library, its name in `version --build-options` */
};

typedef VEC(struct ability) ability_vec;

/* Finds what this user can record. The events are opened as `record` would, but never started. */
ability_vec abilities_probe(struct host *host);

ability_vec abilities_of_libraries(void);
ability_vec abilities_of_symbols(struct host *host, const char *cache_setting);
ability_vec abilities_of_kernel(struct host *host, const char *release);
