#include "record/counting/parts.h"

static unsigned topology_id(struct host *host, int cpu, const char *file)
{
	const char *text =
	    host_text(host, "%s/devices/system/cpu/cpu%d/topology/%s", host->sysfs, cpu, file);
	return MAX(number_or(text, 10, 0), 0);
}

static unsigned node_of(struct host *host, int cpu)
{
	AUTO_VEC string_vec names = host_list(host, "%s/devices/system/cpu/cpu%d", host->sysfs, cpu);
	vec_each (name, &names)
		if (text_starts_with(*name, "node"))
			return number_or(*name + strlen("node"), 10, 0);
	return 0;
}

/* As in perf, a cache has the number of its first CPU. A level that is absent gives the last. */
static const char *name_of_cache(struct host *host, int cpu, unsigned wanted)
{
	int64_t level = 0, first = cpu;
	for (unsigned index = 0; !wanted || level < wanted; index++) {
		const char *folder = arena_printf(&host->arena, "%s/devices/system/cpu/cpu%d/cache/index%u",
		                                  host->sysfs, cpu, index);
		const char *text = host_text(host, "%s/level", folder);
		if (!text)
			break;
		level = number_or(text, 10, 0);
		first = number_or(host_text(host, "%s/shared_cpu_list", folder), 10, cpu);
	}
	return arena_printf(&host->arena, "L%d-ID%d", (int)level, (int)first);
}

static const char *name_of_cpu(const struct parts *parts, struct host *host, int cpu)
{
	enum count_split split = parts->split;
	struct arena *arena = &host->arena;
	if (split == SPLIT_CPU)
		return arena_printf(arena, "%d", cpu);
	if (split == SPLIT_NODE)
		return arena_printf(arena, "N%u", node_of(host, cpu));
	const char *socket = arena_printf(arena, "S%u", topology_id(host, cpu, "physical_package_id"));
	if (split == SPLIT_SOCKET)
		return socket;
	const char *die = arena_printf(arena, "%s-D%u", socket, topology_id(host, cpu, "die_id"));
	if (split == SPLIT_DIE)
		return die;
	if (split == SPLIT_CACHE)
		return arena_printf(arena, "%s-%s", die, name_of_cache(host, cpu, parts->cache_level));
	if (split == SPLIT_CLUSTER)
		return arena_printf(arena, "%s-CLS%u", die, topology_id(host, cpu, "cluster_id"));
	return arena_printf(arena, "%s-C%u", die, topology_id(host, cpu, "core_id"));
}

static const char *name_of_thread(struct host *host, struct thread_id thread)
{
	return arena_printf(&host->arena, "%s-%d", thread_text(host, thread, "comm") ?: "", thread.tid);
}

void parts_find(struct parts *parts, struct host *host, const struct target *target)
{
	parts_free(parts);
	parts->owners = KEY_TABLE(1, 0);
	if (parts->split == SPLIT_THREAD) {
		vec_each (thread, &target->threads)
			if (key_table_add(&parts->owners, &(uint64_t){thread->tid}) == parts->names.count)
				vec_push(&parts->names, name_of_thread(host, *thread));
	} else if (parts->split) {
		vec_each (cpu, &target->cpus)
			if (key_table_add(&parts->owners, &(uint64_t){*cpu}) == parts->names.count)
				vec_push(&parts->names, name_of_cpu(parts, host, *cpu));
	}
}

const char *parts_name(struct parts *parts, struct host *host, const struct counter *counter)
{
	if (!parts->split)
		return "";
	int owner = parts->split == SPLIT_THREAD ? counter->tid : counter->cpu;
	size_t index = key_table_add(&parts->owners, &(uint64_t){owner});
	/* A thread may have ended meanwhile, and an uncore event may count on any CPU. */
	if (index == parts->names.count)
		vec_push(&parts->names, parts->split == SPLIT_THREAD
		                            ? arena_printf(&host->arena, "%d", owner)
		                            : name_of_cpu(parts, host, owner));
	return parts->names.items[index];
}

void parts_free(struct parts *parts)
{
	key_table_free(&parts->owners);
	vec_free(&parts->names);
}
