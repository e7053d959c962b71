/* The recorded machine's cache lines and NUMA nodes. */
#pragma once

#include "perfdata/recording.h"

/* A power of two: as the header or its list of caches says, else the architecture's usual one. */
uint32_t recording_line_size(const struct recording *recording);

/* Appends the socket of each CPU, if the header lists them. */
void recording_read_sockets(const struct recording *recording, u32_vec *sockets);

struct node_range {
	uint64_t first, last;
	uint32_t node;
};

/* A zeroed one knows no node. */
struct numa_map {
	VEC(struct node_range) cpus, memory; /* both in order */
};

void numa_map_read(struct numa_map *map, const struct recording *recording);
void numa_map_free(struct numa_map *map);

/* These return NO_ID where the recording does not say. */
uint32_t numa_node_of_cpu(const struct numa_map *map, uint32_t cpu);
uint32_t numa_node_of_memory(const struct numa_map *map, uint64_t physical_address);
