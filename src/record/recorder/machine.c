#include "record/recorder/machine.h"

#include "record/events/sampling.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <time.h>

static void add_text(struct writer *writer, enum feature feature, const char *text)
{
	if (text)
		encode_feature_string(writer_feature(writer, feature), text);
}

static void add_strings(struct encoder *out, const string_vec *strings)
{
	encode_u32(out, strings->count);
	vec_each (text, strings)
		encode_feature_string(out, *text);
}

/* Frees the entries. */
static void add_counted(struct encoder *out, uint32_t count, struct encoder *entries)
{
	encode_u32(out, count);
	strbuf_add(&out->bytes, entries->bytes.data, entries->bytes.size);
	strbuf_free(&entries->bytes);
}

static void describe_cpu_model(struct host *host, struct writer *writer)
{
	/* The first CPU is enough, and the kernel takes its time over each. */
	AUTO(strbuf_free) struct strbuf start = {0};
	error_free(file_read("/proc/cpuinfo", 4096, &start));
	const char *info = strbuf_string(&start);
	static const char *const name_keys[] = {"model name", "cpu", "uarch", "Processor"};
	const char *name = NULL;
	for (size_t i = 0; !name && i < ARRAY_COUNT(name_keys); i++)
		name = host_field(host, info, name_keys[i]);
	add_text(writer, FEATURE_CPUDESC, name);

	const char *id = host_arm_model(host, host->online.items[0]);
	const char *vendor = host_field(host, info, "vendor_id");
	const char *family = host_field(host, info, "cpu family");
	if (!id && vendor && family)
		id = arena_printf(&host->arena, "%s,%s,%d,%d", vendor, family,
		                  (int)number_or(host_field(host, info, "model"), 10, 0),
		                  (int)number_or(host_field(host, info, "stepping"), 10, 0));
	add_text(writer, FEATURE_CPUID, id);
}

static const char *cpu_text(struct host *host, uint32_t cpu, const char *name)
{
	return host_text(host, "%s/devices/system/cpu/cpu%u/%s", host->sysfs, cpu, name);
}

/* A list that several CPUs share is taken from the first of them. */
static void add_siblings(struct host *host, const char *name, struct encoder *out)
{
	AUTO_VEC string_vec lists = {0};
	vec_each (cpu, &host->online) {
		const char *list = cpu_text(host, *cpu, name);
		if (number_or(list, 10, -1) == *cpu)
			vec_push(&lists, list);
	}
	add_strings(out, &lists);
}

static void describe_topology(struct host *host, uint32_t cpu_count, struct writer *writer)
{
	uint32_t first = host->online.items[0];
	if (!cpu_text(host, first, "topology/core_siblings_list"))
		return;
	struct encoder *out = writer_feature(writer, FEATURE_CPU_TOPOLOGY);
	add_siblings(host, "topology/core_siblings_list", out);
	add_siblings(host, "topology/thread_siblings_list", out);
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
		encode_u32(out, number_or(cpu_text(host, cpu, "topology/core_id"), 10, -1));
		encode_u32(out, number_or(cpu_text(host, cpu, "topology/physical_package_id"), 10, -1));
	}
	if (!cpu_text(host, first, "topology/die_cpus_list"))
		return;
	add_siblings(host, "topology/die_cpus_list", out);
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
		encode_u32(out, number_or(cpu_text(host, cpu, "topology/die_id"), 10, -1));
}

static const char *cache_text(struct host *host, uint32_t cpu, unsigned index, const char *name)
{
	const char *text =
	    cpu_text(host, cpu, arena_printf(&host->arena, "cache/index%u/%s", index, name));
	return text ? text : "";
}

static void describe_caches(struct host *host, struct writer *writer)
{
	static const char *const numbers[] = {"level", "coherency_line_size", "number_of_sets",
	                                      "ways_of_associativity"};
	static const char *const texts[] = {"type", "size", "shared_cpu_list"};
	struct encoder entries = {0};
	uint32_t count = 0;
	vec_each (cpu, &host->online) {
		const char *sharers;
		for (unsigned index = 0; *(sharers = cache_text(host, *cpu, index, texts[2])); index++) {
			if (number_or(sharers, 10, -1) != *cpu)
				continue;
			for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
				encode_u32(&entries, number_or(cache_text(host, *cpu, index, numbers[i]), 10, 0));
			for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
				encode_feature_string(&entries, cache_text(host, *cpu, index, texts[i]));
			count++;
		}
	}
	if (count) {
		struct encoder *out = writer_feature(writer, FEATURE_CACHE);
		encode_u32(out, 1); /* the version */
		add_counted(out, count, &entries);
	}
}

/* Which blocks of physical memory a node has, as a bitmap. */
static void add_memory_blocks(struct host *host, uint32_t node, struct encoder *out)
{
	AUTO_VEC string_vec names = host_list(host, "%s/devices/system/node/node%u", host->sysfs, node);
	AUTO_VEC u64_vec bitmap = {0};
	uint64_t bits = 0;
	vec_each (name, &names) {
		uint64_t block;
		if (!text_starts_with(*name, "memory") ||
		    !text_to_u64(*name + strlen("memory"), 10, &block))
			continue;
		bits = MAX(bits, block + 1);
		vec_resize(&bitmap, (bits + 63) / 64);
		bitmap.items[block / 64] |= BIT(block % 64);
	}
	ENCODE_WORDS(out, node, bits, bits);
	encode_words(out, bitmap.items, bitmap.count);
}

static void describe_nodes(struct host *host, struct writer *writer)
{
	const char *folder = arena_printf(&host->arena, "%s/devices/system/node", host->sysfs);
	AUTO_VEC u32_vec nodes = {0};
	if (!cpu_list_parse(host_text(host, "%s/online", folder), &nodes))
		return;
	struct encoder *out = writer_feature(writer, FEATURE_NUMA_TOPOLOGY);
	encode_u32(out, nodes.count);
	vec_each (node, &nodes) {
		const char *memory = host_text(host, "%s/node%u/meminfo", folder, *node);
		const char *cpus = host_text(host, "%s/node%u/cpulist", folder, *node);
		encode_u32(out, *node);
		for (int is_free = 0; is_free < 2; is_free++) {
			const char *key =
			    arena_printf(&host->arena, "Node %u Mem%s", *node, is_free ? "Free" : "Total");
			encode_u64(out, number_or(host_field(host, memory, key), 10, 0));
		}
		encode_feature_string(out, cpus ? cpus : "");
	}
	const char *block = host_text(host, "%s/devices/system/memory/block_size_bytes", host->sysfs);
	if (!block)
		return;
	out = writer_feature(writer, FEATURE_MEM_TOPOLOGY);
	ENCODE_WORDS(out, 1 /* the version */, number_or(block, 16, 0), nodes.count);
	vec_each (node, &nodes)
		add_memory_blocks(host, *node, out);
}

/* Returns false, and adds nothing, if the PMU has no capabilities. */
static bool add_capabilities(struct host *host, const struct pmu *pmu, struct encoder *out)
{
	AUTO_VEC string_vec names = host_list(host, "%s/caps", pmu->folder);
	if (names.count)
		encode_u32(out, names.count);
	vec_each (name, &names) {
		const char *value = host_text(host, "%s/caps/%s", pmu->folder, *name);
		encode_feature_string(out, *name);
		encode_feature_string(out, value ? value : "");
	}
	return names.count;
}

static void describe_pmus(struct host *host, struct writer *writer)
{
	struct encoder *names = writer_feature(writer, FEATURE_PMU_MAPPINGS);
	struct encoder *of_cpu = &writer->features[FEATURE_CPU_PMU_CAPS];
	struct encoder of_others = {0};
	uint32_t others = 0;
	encode_u32(names, host->pmus.count);
	if (host->core_count > 1)
		encode_u32(writer_feature(writer, FEATURE_HYBRID_TOPOLOGY), host->core_count);
	vec_each (pmu, &host->pmus) {
		encode_u32(names, pmu->type);
		encode_feature_string(names, pmu->name);
		if (host->core_count > 1 && pmu->is_core) {
			const char *cpus = pmu_text(host, pmu, "cpus");
			add_text(writer, FEATURE_HYBRID_TOPOLOGY, pmu->name);
			add_text(writer, FEATURE_HYBRID_TOPOLOGY, cpus ? cpus : "");
		}
		if (text_equal(pmu->name, "cpu")) {
			writer->has_feature[FEATURE_CPU_PMU_CAPS] = add_capabilities(host, pmu, of_cpu);
		} else if (add_capabilities(host, pmu, &of_others)) {
			encode_feature_string(&of_others, pmu->name);
			others++;
		}
	}
	if (others)
		add_counted(writer_feature(writer, FEATURE_PMU_CAPS), others, &of_others);
}

void machine_describe(struct host *host, char *const *argv, struct writer *writer)
{
	struct utsname system;
	if (uname(&system) == 0) {
		add_text(writer, FEATURE_HOSTNAME, system.nodename);
		add_text(writer, FEATURE_OSRELEASE, system.release);
		add_text(writer, FEATURE_ARCH, system.machine);
	}
	add_text(writer, FEATURE_VERSION, "hotlens " HOTLENS_VERSION);
	AUTO_VEC u32_vec present = {0};
	cpu_list_parse(host_text(host, "%s/devices/system/cpu/present", host->sysfs), &present);
	uint32_t cpu_count = *vec_last(present.count ? &present : &host->online) + 1;
	encode_u32(writer_feature(writer, FEATURE_NRCPUS), cpu_count);
	encode_u32(writer_feature(writer, FEATURE_NRCPUS), host->online.count);
	struct sysinfo memory;
	if (sysinfo(&memory) == 0)
		encode_u64(writer_feature(writer, FEATURE_TOTAL_MEM),
		           (uint64_t)memory.totalram * memory.mem_unit >> 10);
	AUTO_VEC string_vec words = {0};
	while (argv && *argv)
		vec_push(&words, *argv++);
	add_strings(writer_feature(writer, FEATURE_CMDLINE), &words);
	describe_cpu_model(host, writer);
	describe_topology(host, cpu_count, writer);
	describe_caches(host, writer);
	describe_nodes(host, writer);
	describe_pmus(host, writer);
	/*
	 * perf 6.1 does not know this feature. It refuses a stream that has it, and its `inject` writes
	 * a broken file. So the size is left out if it is the one that readers assume.
	 */
	const char *line_size = cache_text(host, host->online.items[0], 0, "coherency_line_size");
	if (*line_size && !text_equal(line_size, "64") && !writer->options.pipe)
		encode_u32(writer_feature(writer, FEATURE_CACHE_LINE_SIZE), number_or(line_size, 10, 0));
}

void machine_describe_clock(int clock, struct writer *writer)
{
	struct timespec resolution, day, own, monotonic;
	if (clock_getres(clock, &resolution) != 0 || clock_gettime(CLOCK_REALTIME, &day) != 0 ||
	    clock_gettime(clock, &own) != 0 || clock_gettime(CLOCK_MONOTONIC, &monotonic) != 0)
		return;
	encode_u64(writer_feature(writer, FEATURE_CLOCKID), nanoseconds(resolution));
	struct encoder *out = writer_feature(writer, FEATURE_CLOCK_DATA);
	encode_u32(out, 1); /* the version */
	encode_u32(out, clock);
	ENCODE_WORDS(out, nanoseconds(day), nanoseconds(own));
	/* perf reads no further. This ties a jitdump's clock to those that tick at its rate. */
	if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_RAW)
		encode_u64(out, nanoseconds(monotonic));
}
