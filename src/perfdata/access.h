/*
 * Decodes a memory sample's data source word, whether it comes as the old level mask or as a level
 * number. Unlike the word's bits, each answer here excludes the others.
 */
#pragma once

#include "perfdata/recording.h"

enum access_operation {
	ACCESS_LOAD = 1 << 1,
	ACCESS_STORE = 1 << 2,
	ACCESS_PREFETCH = 1 << 3,
	ACCESS_EXECUTE = 1 << 4,
};

/* The values up to LEVEL_UNKNOWN are the kernel's level numbers. */
enum access_level {
	LEVEL_L1 = 1,
	LEVEL_L2,
	LEVEL_L3,
	LEVEL_L4,
	LEVEL_L2_BUFFER,
	LEVEL_MEMORY_SIDE_CACHE,
	LEVEL_L0,
	LEVEL_UNCACHED,
	LEVEL_CXL,
	LEVEL_IO,
	LEVEL_ANY_CACHE,
	LEVEL_FILL_BUFFER,
	LEVEL_RAM,
	LEVEL_PERSISTENT,
	LEVEL_UNKNOWN,
};

/* An origin says where a load's data came from. */
enum origin {
	FROM_L1,
	FROM_FILL_BUFFER,
	FROM_L2,
	FROM_LLC,
	FROM_LOCAL_HITM, /* another core had changed the line */
	FROM_LOCAL_PEER, /* another core had it, on a machine that tells no more */
	FROM_REMOTE_CACHE,
	FROM_REMOTE_HITM,
	FROM_REMOTE_PEER,
	FROM_LOCAL_RAM,
	FROM_REMOTE_RAM,
	FROM_IO,
	FROM_UNCACHED,
	FROM_UNKNOWN,
	ORIGIN_COUNT,
};

struct access {
	uint8_t operation; /* enum access_operation */
	uint8_t level;     /* enum access_level: where it hit or missed */
	uint8_t origin;    /* enum origin */
	bool hit, miss, has_no_level;
	bool snoop_hit, snoop_miss, snoop_hitm;
	bool locked, blocked_by_data, blocked_by_address;
};

struct access access_decode(uint64_t source);

/* Returns the word's level number, corrected where its other bits contradict it; 0 if none. */
unsigned access_level_number(uint64_t source);

/* Another core had the line. */
static inline bool origin_is_contended(enum origin origin)
{
	return origin == FROM_LOCAL_HITM || origin == FROM_REMOTE_HITM || origin == FROM_LOCAL_PEER ||
	       origin == FROM_REMOTE_PEER;
}

/* "local HITM" */
const char *origin_name(enum origin origin);

/* Tells whether the event has one sample for each access; a trace's other classes repeat them. */
bool event_has_accesses(const struct event *event);

/* Fails, saying how to record them, unless an event has accesses with their data addresses. */
struct error *recording_check_accesses(const struct recording *recording) MUST_CHECK;
