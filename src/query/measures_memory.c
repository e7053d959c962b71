/* The columns that break a row's share down by operation, cache, memory, snoop and TLB. */
#include "perfdata/access.h"
#include "query/measures.h"

enum part {
	OP_LOAD,
	OP_STORE,
	OP_BOTH,
	OP_PREFETCH,
	OP_EXECUTE,
	OP_OTHER,
	CACHE_L1,
	CACHE_L2,
	CACHE_L3,
	CACHE_L4,
	CACHE_L1_BUFFER,
	CACHE_L2_BUFFER,
	CACHE_OTHER,
	MEMORY_RAM,
	MEMORY_SIDE,
	MEMORY_UNCACHED,
	MEMORY_CXL,
	MEMORY_IO,
	MEMORY_PERSISTENT,
	MEMORY_OTHER,
	SNOOP_HIT,
	SNOOP_HITM,
	SNOOP_MISS,
	SNOOP_OTHER,
	TLB_L1,
	TLB_L2,
	TLB_EITHER,
	TLB_MISS,
	TLB_OTHER,
};

_Static_assert(SUM_FIRST_PART + TLB_OTHER == SUM_LAST_PART, "each part has a sum");

#define PART(name, family_, header, part)                               \
	{name,       header, MEASURE_SHARE,        SUM_FIRST_PART + (part), \
	 SUM_PERIOD, 7,      BIT(DIM_DATA_SOURCE), .family = (family_)}
#define OP(header, part) PART("op", "Mem Op", header, OP_##part)
#define CACHE(header, part) PART("cache", "Cache", header, CACHE_##part)
#define MEMORY(header, part) PART("memory", "Memory", header, MEMORY_##part)
#define SNOOP(header, part) PART("snoop", "Snoop", header, SNOOP_##part)
#define TLB(header, part) PART("dtlb", "D-TLB", header, TLB_##part)

const struct measure memory_measures[] = {
    OP("Load", LOAD),
    OP("Store", STORE),
    OP("Ld+St", BOTH),
    OP("Pfetch", PREFETCH),
    OP("Exec", EXECUTE),
    OP("Other", OTHER),
    CACHE("L1", L1),
    CACHE("L2", L2),
    CACHE("L3", L3),
    CACHE("L4", L4),
    CACHE("L1-buf", L1_BUFFER),
    CACHE("L2-buf", L2_BUFFER),
    CACHE("Other", OTHER),
    MEMORY("RAM", RAM),
    MEMORY("MSC", SIDE),
    MEMORY("Uncach", UNCACHED),
    MEMORY("CXL", CXL),
    MEMORY("IO", IO),
    MEMORY("PMEM", PERSISTENT),
    MEMORY("Other", OTHER),
    SNOOP("Hit", HIT),
    SNOOP("HitM", HITM),
    SNOOP("Miss", MISS),
    SNOOP("Other", OTHER),
    TLB("L1-Hit", L1),
    TLB("L2-Hit", L2),
    TLB("L?-Hit", EITHER),
    TLB("Miss", MISS),
    TLB("Other", OTHER),
    {0},
};

static enum part operation_part(unsigned operation)
{
	return operation == ACCESS_LOAD                    ? OP_LOAD
	       : operation == ACCESS_STORE                 ? OP_STORE
	       : operation == (ACCESS_LOAD | ACCESS_STORE) ? OP_BOTH
	       : operation & ACCESS_PREFETCH               ? OP_PREFETCH
	       : operation & ACCESS_EXECUTE                ? OP_EXECUTE
	                                                   : OP_OTHER;
}

static enum part tlb_part(uint64_t source)
{
	enum {
		HIT = 2,
		MISS = 4,
		L1 = 8,
		L2 = 16
	};
	unsigned mask = bit_field(source, 26, 7);
	return mask == (L1 | HIT)        ? TLB_L1
	       : mask == (L2 | HIT)      ? TLB_L2
	       : mask == (L1 | L2 | HIT) ? TLB_EITHER
	       : mask & MISS             ? TLB_MISS
	                                 : TLB_OTHER;
}

uint64_t memory_sums_of(uint64_t source)
{
	static const uint8_t of_level[LEVEL_UNKNOWN + 1] = {[LEVEL_L1] = CACHE_L1,
	                                                    [LEVEL_L2] = CACHE_L2,
	                                                    [LEVEL_L3] = CACHE_L3,
	                                                    [LEVEL_L4] = CACHE_L4,
	                                                    [LEVEL_FILL_BUFFER] = CACHE_L1_BUFFER,
	                                                    [LEVEL_L2_BUFFER] = CACHE_L2_BUFFER,
	                                                    [LEVEL_RAM] = MEMORY_RAM,
	                                                    [LEVEL_MEMORY_SIDE_CACHE] = MEMORY_SIDE,
	                                                    [LEVEL_UNCACHED] = MEMORY_UNCACHED,
	                                                    [LEVEL_CXL] = MEMORY_CXL,
	                                                    [LEVEL_IO] = MEMORY_IO,
	                                                    [LEVEL_PERSISTENT] = MEMORY_PERSISTENT};
	struct access access = access_decode(source);
	unsigned level = access.hit ? of_level[access.level] : 0;
	enum part snoop = access.snoop_hitm   ? SNOOP_HITM
	                  : access.snoop_hit  ? SNOOP_HIT
	                  : access.snoop_miss ? SNOOP_MISS
	                                      : SNOOP_OTHER;
	uint64_t parts = BIT(operation_part(access.operation)) | BIT(snoop) | BIT(tlb_part(source)) |
	                 BIT(level && level < CACHE_OTHER ? level : CACHE_OTHER) |
	                 BIT(level > CACHE_OTHER ? level : MEMORY_OTHER);
	return parts << SUM_FIRST_PART;
}
