#include "perfdata/topology.h"

#include "base/sort.h"
#include "base/text.h"
#include "perfdata/features.h"

static bool is_line_size(uint32_t size)
{
	return size >= 16 && size <= 1024 && !(size & (size - 1));
}

uint32_t recording_line_size(const struct recording *recording)
{
	struct cursor stated = recording_feature(recording, FEATURE_CACHE_LINE_SIZE);
	uint32_t size = cursor_u32(&stated);
	if (is_line_size(size))
		return size;
	/* A version and a count, then the first cache's level and line size. */
	struct cursor caches = recording_feature(recording, FEATURE_CACHE);
	cursor_take(&caches, 12);
	size = cursor_u32(&caches);
	if (is_line_size(size))
		return size;
	return recording->arch ? recording->arch->cache_line_size : 64;
}

static void add_cpus(struct numa_map *map, uint32_t node, const char *list)
{
	for (char *end; *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
		uint64_t first = strtoull(list, &end, 10);
		uint64_t last = *end == '-' ? strtoull(end + 1, &end, 10) : first;
		vec_push(&map->cpus, (struct node_range){first, last, node});
	}
}

static void add_blocks(struct numa_map *map, uint32_t node, uint64_t block_size,
                       struct cursor *cursor)
{
	uint64_t bits = cursor_u64(cursor);
	for (uint64_t base = 0; base < bits && !cursor->overrun; base += 64) {
		for (uint64_t word = cursor_u64(cursor); word; word &= word - 1) {
			uint64_t start = (base + __builtin_ctzll(word)) * block_size;
			struct node_range *last = map->memory.count ? vec_last(&map->memory) : NULL;
			if (last && last->node == node && last->last + 1 == start)
				last->last += block_size;
			else
				vec_push(&map->memory, (struct node_range){start, start + block_size - 1, node});
		}
	}
}

void numa_map_read(struct numa_map *map, const struct recording *recording)
{
	*map = (struct numa_map){0};
	struct cursor nodes = recording_feature(recording, FEATURE_NUMA_TOPOLOGY);
	for (uint32_t left = cursor_u32(&nodes); left && !nodes.overrun; left--) {
		uint32_t node = cursor_u32(&nodes);
		cursor_take(&nodes, 16); /* total and free memory */
		add_cpus(map, node, cursor_feature_string(&nodes));
	}
	struct cursor memory = recording_feature(recording, FEATURE_MEM_TOPOLOGY);
	cursor_u64(&memory); /* the version */
	uint64_t block_size = cursor_u64(&memory);
	for (uint64_t left = cursor_u64(&memory); left && block_size && !memory.overrun; left--) {
		uint32_t node = cursor_u64(&memory);
		cursor_u64(&memory); /* the number of bits, which comes again */
		add_blocks(map, node, block_size, &memory);
	}
	vec_sort(&map->cpus, compare_u64);
	vec_sort(&map->memory, compare_u64);
}

void numa_map_free(struct numa_map *map)
{
	vec_free(&map->cpus);
	vec_free(&map->memory);
}

static uint32_t node_at(const struct node_range *ranges, size_t count, uint64_t value)
{
	size_t reached = count_at_most(ranges, count, sizeof *ranges, value);
	return reached && value <= ranges[reached - 1].last ? ranges[reached - 1].node : NO_ID;
}

uint32_t numa_node_of_cpu(const struct numa_map *map, uint32_t cpu)
{
	return node_at(map->cpus.items, map->cpus.count, cpu);
}

uint32_t numa_node_of_memory(const struct numa_map *map, uint64_t physical_address)
{
	return node_at(map->memory.items, map->memory.count, physical_address);
}

/* The feature lists the siblings of cores and threads, then each CPU's core and socket. */
void recording_read_sockets(const struct recording *recording, u32_vec *sockets)
{
	struct cursor counts = recording_feature(recording, FEATURE_NRCPUS);
	struct cursor topology = recording_feature(recording, FEATURE_CPU_TOPOLOGY);
	for (int list = 0; list < 2; list++)
		for (uint32_t left = cursor_u32(&topology); left && !topology.overrun; left--)
			cursor_feature_string(&topology);
	for (uint32_t left = cursor_u32(&counts); left && cursor_left(&topology) >= 8; left--) {
		cursor_u32(&topology);
		vec_push(sockets, cursor_u32(&topology));
	}
}
