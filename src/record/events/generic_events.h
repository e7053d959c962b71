/* The names that mean the same on every machine: hardware, cache and software events. */
#pragma once

#include "record/events/selector.h"

struct generic_event {
	uint32_t type; /* enum event_type */
	uint64_t config;
	const char *name, *other_name; /* the latter may be NULL */
	const char *description;
};

/* The list ends with a NULL name. Cache events are not in it. */
extern const struct generic_event generic_events[];

bool generic_event_find(const char *name, uint32_t *type, uint64_t *config);

/* Makes the event the one of that name, if there is one that its PMU can count. */
bool generic_event_apply(struct selector *event, const struct host *host, const char *name);

/* Tells whether a config of EVENT_HW_CACHE names an operation that its cache has. */
bool cache_event_is_valid(uint64_t config);

/* Reads "r1a8" or "r0x1a8". */
bool raw_code_parse(const char *text, uint64_t *config);

/* duration_time and the like, by enum tool_event. */
extern const char *const tool_event_names[TOOL_SYSTEM_TIME + 1];
