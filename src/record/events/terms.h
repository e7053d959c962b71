/* The terms between an event's slashes: a PMU's own fields and aliases, and the general ones. */
#pragma once

#include "record/events/selector.h"

/* A new event of the PMU, with the PMU's defaults. */
struct selector selector_of_pmu(struct host *host, const struct pmu *pmu);

/* Applies "term,term=value,alias". */
struct error *terms_apply(struct selector *event, struct host *host, const char *terms) MUST_CHECK;

/* The terms that a PMU's alias stands for; NULL if it has no such alias. Case does not matter. */
const char *pmu_alias(struct host *host, const struct pmu *pmu, const char *name,
                      const char **exact_name);

/* Tells whether a file in a PMU's events folder is an alias, and not a note on one. */
bool is_alias_name(const char *name);

/* Returns the bits of a PMU's field in its config word; 0 if there is no such field. */
uint64_t pmu_field_mask(struct host *host, const struct pmu *pmu, const char *name);

/* Returns the value of a field of the event's PMU; 0 if there is no such field. */
uint64_t selector_field(struct selector *event, struct host *host, const char *name);

/* Sets a field, unless the user has or the PMU lacks it. */
void selector_default_field(struct selector *event, struct host *host, const char *name,
                            uint64_t value);
