/* The events that this machine has, for `list`. */
#pragma once

#include "record/host.h"

enum event_kind {
	KIND_HARDWARE,
	KIND_CACHE,
	KIND_SOFTWARE,
	KIND_TOOL,
	KIND_PMU,
	KIND_VENDOR,
	KIND_TRACEPOINT,
	KIND_COUNT,
};

struct catalog_entry {
	enum event_kind kind;
	const char *name, *pmu;
	const char *other_name, *description, *encoding; /* each may be NULL */
};

typedef VEC(struct catalog_entry) catalog;

/* `kinds` has a bit for each enum event_kind. Texts live as long as the host. */
void catalog_collect(catalog *entries, struct host *host, uint64_t kinds);
