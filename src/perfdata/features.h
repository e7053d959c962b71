/* Facts from a recording's feature sections that more than the header listing needs. */
#pragma once

#include "perfdata/recording.h"

/* "CPU_TOPOLOGY"; NULL for one that hotlens does not know. */
const char *feature_name(uint64_t feature);

/* Returns the recorded machine's name for an attribute type, such as "cpu_core"; or NULL. */
const char *recording_pmu_name(const struct recording *recording, uint32_t type);

/* A capability of the PMU called "cpu" or, failing that, of the first that has it; or NULL. */
const char *recording_pmu_capability(const struct recording *recording, const char *name);

/* This is one moment by the clock of the samples and by the calendar, in nanoseconds. */
struct clock_reference {
	uint32_t clock;
	uint64_t time_of_day, time;
	uint64_t monotonic; /* the same moment by CLOCK_MONOTONIC, where hotlens added it; or 0 */
};

bool recording_clock_reference(const struct recording *recording,
                               struct clock_reference *reference);
