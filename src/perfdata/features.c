#include "perfdata/features.h"

#include "base/text.h"

const char *feature_name(uint64_t feature)
{
	static const char *const names[FEATURE_KNOWN_END] = {NULL,
	                                                     "TRACING_DATA",
	                                                     "BUILD_ID",
	                                                     "HOSTNAME",
	                                                     "OSRELEASE",
	                                                     "VERSION",
	                                                     "ARCH",
	                                                     "NRCPUS",
	                                                     "CPUDESC",
	                                                     "CPUID",
	                                                     "TOTAL_MEM",
	                                                     "CMDLINE",
	                                                     "EVENT_DESC",
	                                                     "CPU_TOPOLOGY",
	                                                     "NUMA_TOPOLOGY",
	                                                     "BRANCH_STACK",
	                                                     "PMU_MAPPINGS",
	                                                     "GROUP_DESC",
	                                                     "AUXTRACE",
	                                                     "STAT",
	                                                     "CACHE",
	                                                     "SAMPLE_TIME",
	                                                     "MEM_TOPOLOGY",
	                                                     "CLOCKID",
	                                                     "DIR_FORMAT",
	                                                     "BPF_PROG_INFO",
	                                                     "BPF_BTF",
	                                                     "COMPRESSED",
	                                                     "CPU_PMU_CAPS",
	                                                     "CLOCK_DATA",
	                                                     "HYBRID_TOPOLOGY",
	                                                     "PMU_CAPS",
	                                                     "CPU_DOMAIN_INFO",
	                                                     "E_MACHINE",
	                                                     "CLN_SIZE"};
	return feature < FEATURE_KNOWN_END ? names[feature] : NULL;
}

const char *recording_pmu_name(const struct recording *recording, uint32_t type)
{
	struct cursor cursor = recording_feature(recording, FEATURE_PMU_MAPPINGS);
	for (uint32_t count = cursor_u32(&cursor); count && !cursor.overrun; count--) {
		uint32_t listed = cursor_u32(&cursor);
		const char *name = cursor_feature_string(&cursor);
		if (listed == type && !cursor.overrun)
			return name;
	}
	return NULL;
}

/* Reads one PMU's whole list. */
static const char *find_capability(struct cursor *cursor, const char *name)
{
	const char *found = NULL;
	for (uint32_t count = cursor_u32(cursor); count && !cursor->overrun; count--) {
		bool wanted = text_equal(cursor_feature_string(cursor), name);
		const char *value = cursor_feature_string(cursor);
		found = wanted ? value : found;
	}
	return found;
}

const char *recording_pmu_capability(const struct recording *recording, const char *name)
{
	struct cursor cursor = recording_feature(recording, FEATURE_CPU_PMU_CAPS);
	const char *value = find_capability(&cursor, name);
	cursor = recording_feature(recording, FEATURE_PMU_CAPS);
	for (uint32_t count = cursor_u32(&cursor); !value && count && !cursor.overrun; count--) {
		value = find_capability(&cursor, name);
		cursor_feature_string(&cursor);
	}
	return value;
}

bool recording_clock_reference(const struct recording *recording, struct clock_reference *reference)
{
	struct cursor cursor = recording_feature(recording, FEATURE_CLOCK_DATA);
	uint32_t version = cursor_u32(&cursor);
	reference->clock = cursor_u32(&cursor);
	reference->time_of_day = cursor_u64(&cursor);
	reference->time = cursor_u64(&cursor);
	reference->monotonic = cursor_left(&cursor) >= 8 ? cursor_u64(&cursor) : 0;
	return version == 1 && !cursor.overrun;
}
