#include "query/keys/measures.h"

#include "perfdata/access.h"
#include "query/keys/name_search.h"

#define SHARE(name, header, sum, whole, width, dimensions) \
	{name, header, MEASURE_SHARE, sum, whole, width, dimensions, .like_key = false}
#define AVERAGE(name, header, sum, dimension) \
	{name, header, MEASURE_AVERAGE, sum, SUM_SAMPLES, 8, BIT(dimension), .like_key = false}

static const struct measure measures[] = {
    SHARE("overhead", "Overhead", SUM_PERIOD, SUM_PERIOD, 8, 0),
    SHARE("latency", "Latency", SUM_LATENCY, SUM_LATENCY, 8, BIT(DIM_PARALLELISM)),
    SHARE("overhead_sys", "sys", SUM_KERNEL, SUM_PERIOD, 8, BIT(DIM_LOCATION)),
    SHARE("overhead_us", "usr", SUM_USER, SUM_PERIOD, 8, BIT(DIM_LOCATION)),
    SHARE("overhead_guest_sys", "guest sys", SUM_GUEST_KERNEL, SUM_PERIOD, 9, BIT(DIM_LOCATION)),
    SHARE("overhead_guest_us", "guest usr", SUM_GUEST_USER, SUM_PERIOD, 9, BIT(DIM_LOCATION)),
    SHARE("overhead_children", "Children", SUM_CHILDREN, SUM_PERIOD, 8, 0),
    SHARE("latency_children", "Latency", SUM_LATENCY_CHILDREN, SUM_LATENCY, 8,
          BIT(DIM_PARALLELISM)),
    {"sample", "Samples", MEASURE_COUNT, SUM_SAMPLES, .width = 12},
    {"period", "Period", MEASURE_COUNT, SUM_PERIOD, .width = 12},
    AVERAGE("weight1", "Weight1", SUM_WEIGHT, DIM_WEIGHT),
    AVERAGE("weight2", "Weight2", SUM_WEIGHT2, DIM_WEIGHT2),
    AVERAGE("weight3", "Weight3", SUM_WEIGHT3, DIM_WEIGHT3),
    AVERAGE("ins_lat", "Weight2", SUM_WEIGHT2, DIM_WEIGHT2),
    AVERAGE("retire_lat", "Weight3", SUM_WEIGHT3, DIM_WEIGHT3),
    AVERAGE("p_stage_cyc", "Weight3", SUM_WEIGHT3, DIM_WEIGHT3),
    {"callchain_branch_predicted", "Predicted", MEASURE_RATE, SUM_PREDICTED, SUM_BRANCHES, 9,
     .like_key = true},
    {"callchain_branch_abort", "Abort", MEASURE_COUNT, SUM_ABORTED, SUM_BRANCHES, 5,
     .like_key = true},
    {"callchain_branch_cycles", "Cycles", MEASURE_AVERAGE, SUM_BRANCH_CYCLES, SUM_BRANCHES, 6,
     .like_key = true},
};

/* These columns break a row's share down by operation, cache, memory, snoop and TLB. */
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

static const struct measure memory_measures[] = {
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

/* Returns BIT(SUM_...) of the parts that an access with this data source belongs to. */
static uint64_t memory_sums_of(uint64_t source)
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

const struct measure *measure_find(const char *name)
{
	struct name_search search = {.typed = name};
	for (size_t i = 0; i < ARRAY_COUNT(measures); i++)
		name_search_offer(&search, measures[i].name, &measures[i], true);
	for (const struct measure *part = memory_measures; part->name; part++)
		name_search_offer(&search, part->name, part, false);
	return search.found;
}

void measure_list(struct strbuf *names)
{
	for (size_t i = 0; i < ARRAY_COUNT(measures); i++)
		strbuf_printf(names, " %s", measures[i].name);
	for (const struct measure *part = memory_measures; part->name; part++)
		if (!part[1].name || strcmp(part[1].name, part->name) != 0)
			strbuf_printf(names, " %s", part->name);
}

double measure_value(const struct measure *measure, const struct sum_layout *layout,
                     const uint64_t *sums, const uint64_t *totals)
{
	uint64_t sum = sums[layout->word[measure->sum]];
	if (measure->kind == MEASURE_COUNT)
		return sum;
	uint64_t whole = (measure->kind == MEASURE_SHARE ? totals : sums)[layout->word[measure->whole]];
	if (!whole)
		return 0;
	return (measure->kind == MEASURE_AVERAGE ? 1.0 : 100.0) * sum / whole;
}

struct sum_layout sum_layout_new(uint64_t wanted)
{
	struct sum_layout layout = {.wanted = wanted | (BIT(SUM_DEPTH + 1) - 1)};
	for (unsigned sum = 0; sum < SUM_COUNT; sum++)
		if (layout.wanted & BIT(sum))
			layout.word[sum] = layout.words++;
	return layout;
}

void sum_layout_fit(struct sum_layout *layout, const struct profile *profile)
{
	layout->latency_scale = UINT32_MAX;
	for (size_t event = 0; event < session_event_count(profile->session); event++)
		if (profile->totals[event].all.period)
			layout->latency_scale =
			    MIN(layout->latency_scale, UINT64_MAX / profile->totals[event].all.period);
}

/* The source of a branch has its cycles, and its target the rest, so each counts once. */
static uint64_t branch_history_sum(const struct profile *profile, size_t bucket, enum sum sum)
{
	if (!profile->branch_details || !(profile->dimensions & BIT(DIM_STACK)))
		return 0;
	struct location_list stack = profile_stack(profile, bucket_get(profile, bucket, DIM_STACK));
	uint64_t total = 0;
	for (size_t i = 0; i < stack.count; i++) {
		if (!(profile->locations.items[stack.ids[i]].flags & FRAME_BRANCH_FROM))
			continue;
		uint64_t flags = profile->branch_details[stack.ids[i]].flags;
		total += sum == SUM_PREDICTED       ? !!(flags & BRANCH_FLAG_PREDICTED)
		         : sum == SUM_ABORTED       ? !!(flags & BRANCH_FLAG_ABORT)
		         : sum == SUM_BRANCH_CYCLES ? BRANCH_CYCLES(flags)
		                                    : 1;
	}
	return total;
}

static uint64_t rare_sum(const struct sum_layout *layout, const struct profile *profile,
                         size_t bucket, enum sum sum)
{
	static const uint8_t modes[] = {MODE_KERNEL, MODE_USER, MODE_GUEST_KERNEL, MODE_GUEST_USER};
	struct counts counts = bucket_counts(profile, bucket);
	if (sum >= SUM_FIRST_PART)
		return memory_sums_of(bucket_get(profile, bucket, DIM_DATA_SOURCE)) & BIT(sum)
		           ? counts.period
		           : 0;
	if (sum == SUM_LATENCY)
		return counts.period *
		       (layout->latency_scale / bucket_get(profile, bucket, DIM_PARALLELISM));
	if (sum >= SUM_KERNEL && sum <= SUM_GUEST_USER)
		return bucket_location(profile, bucket, DIM_LOCATION)->mode == modes[sum - SUM_KERNEL]
		           ? counts.period
		           : 0;
	if (sum >= SUM_WEIGHT && sum <= SUM_WEIGHT3)
		return counts.samples * bucket_get(profile, bucket, DIM_WEIGHT + (sum - SUM_WEIGHT));
	return sum >= SUM_BRANCHES ? counts.samples * branch_history_sum(profile, bucket, sum) : 0;
}

void sums_add_bucket(const struct sum_layout *layout, const struct profile *profile, size_t bucket,
                     uint64_t *sums)
{
	struct counts counts = bucket_counts(profile, bucket);
	sums[SUM_SAMPLES] += counts.samples;
	sums[SUM_PERIOD] += counts.period;
	for (uint64_t left = layout->wanted & -BIT(SUM_DEPTH + 1); left; left &= left - 1)
		sums[layout->word[__builtin_ctzll(left)]] +=
		    rare_sum(layout, profile, bucket, __builtin_ctzll(left));
}
