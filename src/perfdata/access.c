#include "perfdata/access.h"

#include "base/text.h"

enum level_mask {
	MASK_NONE = 1 << 0,
	MASK_HIT = 1 << 1,
	MASK_MISS = 1 << 2,
	MASK_L3 = 1 << 6,
	MASK_REMOTE_RAM = 3 << 8,
	MASK_REMOTE_CACHE = 3 << 10,
};

enum {
	HOPS_SAME_NODE = 1,
	REGION_MMIO = 7,
};

#define SNOOP_HITM BIT(23)
#define SNOOP_FORWARD BIT(38)

/*
 * The kernel's tables for Intel number Sandy Bridge's shared remote DRAM as L3, and as RAM both
 * Crestmont's remote caches and Panther Cove's device memory.
 */
unsigned access_level_number(uint64_t source)
{
	unsigned number = bit_field(source, 33, 4), mask = bit_field(source, 5, 14);
	if (number == LEVEL_L3 && mask & MASK_REMOTE_RAM)
		return LEVEL_RAM;
	if (number == LEVEL_RAM && !(mask >> 3) && source & (SNOOP_HITM | SNOOP_FORWARD))
		return LEVEL_ANY_CACHE;
	return number == LEVEL_RAM && bit_field(source, 46, 5) == REGION_MMIO ? LEVEL_IO : number;
}

static enum access_level level_of(unsigned mask, unsigned number)
{
	static const uint8_t by_bit[] = {
	    LEVEL_L1,  LEVEL_FILL_BUFFER, LEVEL_L2,        LEVEL_L3, LEVEL_RAM,     LEVEL_RAM,
	    LEVEL_RAM, LEVEL_ANY_CACHE,   LEVEL_ANY_CACHE, LEVEL_IO, LEVEL_UNCACHED};
	if (number && number != LEVEL_UNKNOWN)
		return number;
	return mask >> 3 ? by_bit[__builtin_ctz(mask >> 3)] : LEVEL_UNKNOWN;
}

/* IBS before Zen 4 sets both L3 and "remote cache" for any cache of the same node. */
static bool is_remote(uint64_t source, unsigned mask)
{
	if (bit_field(source, 37, 1) && bit_field(source, 43, 3) != HOPS_SAME_NODE)
		return true;
	return mask & (MASK_REMOTE_RAM | MASK_REMOTE_CACHE) && !(mask & MASK_L3);
}

static enum origin origin_of(const struct access *access, bool remote, bool peer)
{
	/* A changed line comes from the core that has it, whatever level was hit or missed. */
	if (access->snoop_hitm)
		return remote ? FROM_REMOTE_HITM : FROM_LOCAL_HITM;
	if (access->miss && !access->hit && !remote)
		return FROM_UNKNOWN;
	switch (access->level) {
	case LEVEL_L0:
	case LEVEL_L1:
		return FROM_L1;
	case LEVEL_FILL_BUFFER:
	case LEVEL_L2_BUFFER:
		return FROM_FILL_BUFFER;
	case LEVEL_RAM:
	case LEVEL_PERSISTENT:
	case LEVEL_CXL:
	case LEVEL_MEMORY_SIDE_CACHE:
		return remote ? FROM_REMOTE_RAM : FROM_LOCAL_RAM;
	case LEVEL_IO:
		return FROM_IO;
	case LEVEL_UNCACHED:
		return FROM_UNCACHED;
	default:
		break;
	}
	if (peer)
		return remote ? FROM_REMOTE_PEER : FROM_LOCAL_PEER;
	if (access->level == LEVEL_UNKNOWN)
		return FROM_UNKNOWN;
	return remote ? FROM_REMOTE_CACHE : access->level == LEVEL_L2 ? FROM_L2 : FROM_LLC;
}

struct access access_decode(uint64_t source)
{
	unsigned mask = bit_field(source, 5, 14);
	struct access access = {
	    .operation = bit_field(source, 0, 5),
	    .level = level_of(mask, access_level_number(source)),
	    .hit = mask & MASK_HIT,
	    .miss = mask & MASK_MISS,
	    .has_no_level = mask & MASK_NONE,
	    .snoop_hit = source & BIT(21),
	    .snoop_miss = source & BIT(22),
	    .snoop_hitm = source & SNOOP_HITM,
	    .locked = source & BIT(25),
	    .blocked_by_data = source & BIT(41),
	    .blocked_by_address = source & BIT(42),
	};
	/* A level number with no mask is where the data was found. */
	if (access.level != LEVEL_UNKNOWN && !access.miss) {
		access.hit = true;
		access.has_no_level = false;
	}
	access.origin = origin_of(&access, is_remote(source, mask), source & BIT(39));
	return access;
}

const char *origin_name(enum origin origin)
{
	static const char *const names[ORIGIN_COUNT] = {
	    "L1",         "fill buffer",  "L2",          "LLC",         "local HITM",
	    "local peer", "remote cache", "remote HITM", "remote peer", "local RAM",
	    "remote RAM", "I/O",          "uncached",    "unknown"};
	return names[origin];
}

bool event_has_accesses(const struct event *event)
{
	return event_samples(event, SAMPLE_DATA_SRC) &&
	       (!event->synthesized || text_equal(event->name, "memory"));
}

struct error *recording_check_accesses(const struct recording *recording)
{
	vec_each (event, &recording->events)
		if (event_has_accesses(event) && event_samples(event, SAMPLE_ADDR))
			return NULL;
	return error_new("%s has no memory samples (data addresses with their sources); record with "
	                 "'hotlens mem record' or 'hotlens c2c record'",
	                 recording->path);
}
