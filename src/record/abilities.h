/* What this user can record on this machine, found by opening the events as `record` would. */
#pragma once

#include "record/host.h"

struct ability {
	const char *what, *how; /* `how` is what a command line needs for it */
	struct error *obstacle; /* NULL if it works */
};

typedef VEC(struct ability) ability_vec;

/* The events are never started. The caller frees the obstacles and the vector. */
ability_vec abilities_probe(struct host *host);
