/* From a record's source packet and events to the kernel's data source word. */
#include "trace/spe/spe.h"

#include <linux/perf_event.h>

/* Those that old system headers lack. */
#define LEVEL_NUMBER_IO (UINT64_C(10) << PERF_MEM_LVLNUM_SHIFT)
#define PEER (UINT64_C(2) << 38)

#define LEVEL(mask, number)                                                                   \
	((uint64_t)PERF_MEM_LVL_##mask << PERF_MEM_LVL_SHIFT | (uint64_t)PERF_MEM_LVLNUM_##number \
	                                                           << PERF_MEM_LVLNUM_SHIFT)
#define SNOOP(how) ((uint64_t)PERF_MEM_SNOOP_##how << PERF_MEM_SNOOP_SHIFT)
#define SNOOP_BITS (UINT64_C(0x1f) << PERF_MEM_SNOOP_SHIFT)
#define HIT PERF_MEM_S(LVL, HIT)
#define MISS PERF_MEM_S(LVL, MISS)
#define REMOTE PERF_MEM_S(REMOTE, REMOTE)

#define FROM_L1 (LEVEL(L1, L1) | HIT)
#define FROM_L2 (LEVEL(L2, L2) | HIT)
#define FROM_L3 (LEVEL(L3, L3) | HIT)
#define FROM_RAM (LEVEL(LOC_RAM, RAM) | HIT | SNOOP(NONE))
#define FROM_OTHER_CHIP (LEVEL(REM_CCE1, ANY_CACHE) | REMOTE | PEER)

enum {
	SOURCE_LIMIT = 19
};

struct spe_sources {
	uint64_t meanings[SOURCE_LIMIT];
};

static const struct spe_sources arm_sources = {{
    [0] = FROM_L1 | SNOOP(NONE),
    [8] = FROM_L2 | SNOOP(NONE),
    [9] = FROM_L2 | PEER,        /* another core */
    [10] = FROM_L3 | PEER,       /* the cluster */
    [11] = FROM_L3 | SNOOP(HIT), /* the system cache */
    [12] = FROM_L3 | PEER,       /* another cluster */
    [13] = FROM_OTHER_CHIP,
    [14] = FROM_RAM,
}};

static const struct spe_sources ampere_sources = {{
    [0] = FROM_L2 | PEER,
    [3] = FROM_L3 | SNOOP(HIT),
    [5] = FROM_OTHER_CHIP,
    [7] = FROM_RAM,
    [8] = FROM_L1 | SNOOP(NONE),
    [9] = FROM_L2 | SNOOP(NONE),
}};

static const struct spe_sources hisilicon_sources = {{
    [0] = FROM_L2 | PEER,
    [1] = FROM_L2 | PEER | SNOOP(HITM),
    [2] = FROM_L3 | SNOOP(HIT),
    [3] = FROM_L3 | SNOOP(HITM),
    [4] = LEVEL(REM_CCE1, L3) | HIT | PEER,
    [5] = LEVEL(REM_CCE1, L3) | HIT | PEER | SNOOP(HITM),
    [6] = LEVEL(REM_CCE2, ANY_CACHE) | REMOTE | PEER,
    [7] = LEVEL(REM_CCE2, ANY_CACHE) | REMOTE | PEER | SNOOP(HITM),
    [8] = FROM_RAM,
    [9] = LEVEL(REM_RAM1, RAM) | HIT | REMOTE,
    [13] = PERF_MEM_S(LVL, IO) | LEVEL_NUMBER_IO | HIT | SNOOP(NONE),
    [16] = FROM_L2 | SNOOP(NONE),
    [17] = FROM_L2 | SNOOP(HITM),
    [18] = FROM_L1 | SNOOP(NONE),
}};

const struct spe_sources *spe_sources_of(const struct spe_cpu *cpu)
{
	switch (spe_cpu_model(cpu)) {
	case 0x41d0c: /* Neoverse N1 */
	case 0x41d49: /* N2 */
	case 0x41d40: /* V1 */
	case 0x41d4f: /* V2 */
	case 0x41d84: /* V3 */
	case 0x41d4b: /* Cortex-A78C */
	case 0x41d4d: /* A715 */
	case 0x41d81: /* A720 */
	case 0x41d89: /* A720AE */
	case 0x41d87: /* A725 */
	case 0x41d44: /* X1 */
	case 0x41d4c: /* X1C */
	case 0x41d4e: /* X3 */
	case 0x41d82: /* X4 */
	case 0x41d85: /* X925 */
	case 0x4e010: /* NVIDIA Olympus */
		return &arm_sources;
	case 0xc0ac4: /* AmpereOne */
		return &ampere_sources;
	case 0x48d06: /* HIP12 */
		return &hisilicon_sources;
	default:
		return NULL;
	}
}

static const struct cache {
	uint32_t access, miss;
	uint64_t level;
} caches[] = {
    {SPE_L1_ACCESS, SPE_L1_MISS, LEVEL(L1, L1)},
    {SPE_L2_ACCESS, SPE_L2_MISS, LEVEL(L2, L2)},
    {SPE_LLC_ACCESS, SPE_LLC_MISS, LEVEL(L3, L3)},
};

static uint64_t furthest_level(uint64_t events)
{
	for (size_t i = ARRAY_COUNT(caches); i--;)
		if (events & (caches[i].access | caches[i].miss))
			return caches[i].level | (events & caches[i].miss ? MISS : HIT);
	return LEVEL(NA, NA);
}

/* The nearest cache that had the data. */
static uint64_t load_level(uint64_t events)
{
	for (size_t i = 0; i < ARRAY_COUNT(caches); i++) {
		if (events & caches[i].access && !(events & caches[i].miss))
			return caches[i].level | HIT;
		if (events & SPE_RECENTLY_FETCHED)
			return LEVEL(LFB, LFB) | HIT;
	}
	return furthest_level(events);
}

static uint64_t operation_and_level(const struct spe_record *record, uint64_t events,
                                    const struct spe_sources *sources)
{
	if (!spe_has(record, SPE_MEMORY_OPERATION))
		return PERF_MEM_S(OP, NA) | LEVEL(NA, NA);
	/* Cores with known sources give none for stores. */
	if (record->values[SPE_MEMORY_OPERATION] & SPE_STORE)
		return PERF_MEM_S(OP, STORE) |
		       (sources ? LEVEL(NA, NA) | SNOOP(NA) : furthest_level(events));
	uint64_t source = spe_has(record, SPE_SOURCE) ? record->values[SPE_SOURCE] : SOURCE_LIMIT;
	uint64_t meaning = sources && source < SOURCE_LIMIT ? sources->meanings[source] : 0;
	return PERF_MEM_S(OP, LOAD) | (meaning ? meaning : load_level(events));
}

uint64_t spe_data_source(const struct spe_record *record, const struct spe_cpu *cpu,
                         const struct spe_sources *sources)
{
	uint64_t events = spe_get(record, SPE_EVENTS);
	uint64_t word = operation_and_level(record, events, sources);
	if (!(word & SNOOP_BITS) && events & SPE_SNOOPED)
		word |= events & SPE_MODIFIED ? SNOOP(HITM) : SNOOP(HIT);
	else if (!(word & SNOOP_BITS))
		word |= cpu->known_events & SPE_SNOOPED ? SNOOP(NONE) : SNOOP(NA);
	if (events & SPE_REMOTE)
		word |= REMOTE;
	if (events & (SPE_TLB_ACCESS | SPE_TLB_MISS))
		word |= PERF_MEM_S(TLB, WK) |
		        (events & SPE_TLB_MISS ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, HIT));
	return word;
}
