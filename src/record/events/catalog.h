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

const char *event_kind_label(enum event_kind kind);

/* Each word is a kind or a pattern, and `pmu` may be NULL. Texts live as long as the host. */
struct error *catalog_find(catalog *entries, struct host *host, const string_vec *words,
                           const char *pmu) MUST_CHECK;
