#include "record/events/generic_events.h"

#include <strings.h>

const struct generic_event generic_events[] = {
    {EVENT_HARDWARE, 0, "cpu-cycles", "cycles", "clock cycles, at whatever speed the core runs"},
    {EVENT_HARDWARE, 1, "instructions", NULL, "instructions completed"},
    {EVENT_HARDWARE, 2, "cache-references", NULL, "accesses, usually to the last cache level"},
    {EVENT_HARDWARE, 3, "cache-misses", NULL, "misses, usually in the last cache level"},
    {EVENT_HARDWARE, 4, "branch-instructions", "branches", "branches completed"},
    {EVENT_HARDWARE, 5, "branch-misses", NULL, "branches that were mispredicted"},
    {EVENT_HARDWARE, 6, "bus-cycles", NULL, "cycles of the bus clock"},
    {EVENT_HARDWARE, 7, "stalled-cycles-frontend", "idle-cycles-frontend",
     "cycles with no instruction to issue"},
    {EVENT_HARDWARE, 8, "stalled-cycles-backend", "idle-cycles-backend",
     "cycles in which instructions wait to complete"},
    {EVENT_HARDWARE, 9, "ref-cycles", NULL, "cycles of a clock that never changes speed"},
    {EVENT_SOFTWARE, 0, "cpu-clock", NULL, "nanoseconds, by a timer on each CPU"},
    {EVENT_SOFTWARE, 1, "task-clock", NULL, "nanoseconds for which a task runs"},
    {EVENT_SOFTWARE, 2, "page-faults", "faults", "page faults of either kind"},
    {EVENT_SOFTWARE, 3, "context-switches", "cs", "times that a task leaves its CPU"},
    {EVENT_SOFTWARE, 4, "cpu-migrations", "migrations", "times that a task changes CPU"},
    {EVENT_SOFTWARE, 5, "minor-faults", NULL, "page faults served from memory"},
    {EVENT_SOFTWARE, 6, "major-faults", NULL, "page faults that wait for storage"},
    {EVENT_SOFTWARE, 7, "alignment-faults", NULL, "unaligned accesses that the kernel mends"},
    {EVENT_SOFTWARE, 8, "emulation-faults", NULL, "instructions that the kernel emulates"},
    {EVENT_SOFTWARE, 9, "dummy", NULL, "nothing; it carries task and mapping records"},
    {EVENT_SOFTWARE, 10, "bpf-output", NULL, "what BPF programs write"},
    {EVENT_SOFTWARE, 11, "cgroup-switches", NULL, "switches to a task of another cgroup"},
    {0},
};

const char *const tool_event_names[] = {
    [TOOL_DURATION] = "duration_time",
    [TOOL_USER_TIME] = "user_time",
    [TOOL_SYSTEM_TIME] = "system_time",
};

/* The spellings of each value of the three parts of a cache event's name. */
static const char *const cache_words[] = {"L1-dcache l1-d l1d L1-data",
                                          "L1-icache l1-i l1i L1-instruction",
                                          "LLC L2",
                                          "dTLB d-tlb Data-TLB",
                                          "iTLB i-tlb Instruction-TLB",
                                          "branch branches bpu btb bpc",
                                          "node",
                                          NULL};
static const char *const operation_words[] = {
    "load loads read", "store stores write",
    "prefetch prefetches speculative-read speculative-load", NULL};
static const char *const result_words[] = {"refs Reference ops access", "misses miss", NULL};

/* Steps over one of the words and the dash after it, and returns its value or -1. */
static int take_word(const char **text, const char *const *values)
{
	for (int value = 0; values[value]; value++) {
		for (const char *word = values[value]; *word;) {
			size_t length = strcspn(word, " ");
			if (strncasecmp(*text, word, length) == 0 &&
			    (!(*text)[length] || ((*text)[length] == '-' && (*text)[length + 1]))) {
				*text += length + ((*text)[length] == '-');
				return value;
			}
			word += length + (word[length] == ' ');
		}
	}
	return -1;
}

bool cache_event_is_valid(uint64_t config)
{
	static const uint8_t operations[] = {7, 5, 7, 7, 1, 1, 7};
	unsigned cache = bit_field(config, 0, 8), operation = bit_field(config, 8, 8);
	return cache < ARRAY_COUNT(operations) && operation < 3 && operations[cache] >> operation & 1;
}

static bool parse_cache_name(const char *name, uint64_t *config)
{
	int cache = take_word(&name, cache_words);
	int operation = take_word(&name, operation_words), result = take_word(&name, result_words);
	if (operation < 0)
		operation = take_word(&name, operation_words);
	if (cache < 0 || *name)
		return false;
	*config = cache | MAX(operation, 0) << 8 | MAX(result, 0) << 16;
	return cache_event_is_valid(*config);
}

bool generic_event_find(const char *name, uint32_t *type, uint64_t *config)
{
	for (const struct generic_event *event = generic_events; event->name; event++) {
		if (strcasecmp(name, event->name) == 0 ||
		    (event->other_name && strcasecmp(name, event->other_name) == 0)) {
			*type = event->type;
			*config = event->config;
			return true;
		}
	}
	*type = EVENT_HW_CACHE;
	return parse_cache_name(name, config);
}

bool generic_event_apply(struct selector *event, const struct host *host, const char *name)
{
	uint32_t type;
	uint64_t config;
	if (!generic_event_find(name, &type, &config))
		return false;
	const struct pmu *pmu = event->pmu;
	if (pmu && (type == EVENT_SOFTWARE ? pmu->type != EVENT_SOFTWARE : !pmu->is_core))
		return false;
	/* Without a PMU in the code, the kernel takes that of the raw type. */
	if (pmu && pmu->is_core && (host->core_count > 1 || text_equal(pmu->name, "cpu_atom")))
		config |= (uint64_t)pmu->type << 32;
	event->attr.type = type;
	event->attr.config = config;
	if (type == EVENT_SOFTWARE && config <= SOFTWARE_TASK_CLOCK) {
		event->unit = "msec";
		event->scale = 1e-6;
	}
	return true;
}

bool raw_code_parse(const char *text, uint64_t *config)
{
	return text[0] == 'r' && text_to_u64(text + 1, 16, config);
}
