/*
 * The result of one scan: samples counted by whichever of their properties a query asks for. Count
 * first, name later: the scan does integer work only, and each distinct location is named once.
 * Ids depend on the threads' timing, so no output may depend on their order.
 */
#pragma once

#include "query/selection.h"

/* What can tell two buckets apart. Each is one word of a bucket's key. */
enum dimension {
	DIM_EVENT,    /* always present */
	DIM_COMM,     /* id for profile_comm */
	DIM_THREAD,   /* pid << 32 | tid */
	DIM_LOCATION, /* id in profile.locations, of the sample's IP */
	DIM_IP,       /* its run-time address */
	DIM_STACK,    /* id for profile_stack */
	DIM_CPU,
	DIM_TIME, /* the start of the sample's time quantum */
	DIM_CGROUP,
	DIM_CGROUP_NAMESPACE,
	DIM_PARALLELISM, /* how many threads were running */
	DIM_RAW,         /* id in profile.payloads, of a tracepoint's data */
	DIM_WEIGHT,
	DIM_WEIGHT2,
	DIM_WEIGHT3,
	DIM_TRANSACTION,
	DIM_CODE_PAGE_SIZE,
	DIM_DATA_ADDRESS,
	DIM_DATA_LOCATION, /* id in profile.locations */
	DIM_DATA_SOURCE,
	DIM_DATA_PAGE_SIZE,
	DIM_PHYSICAL_ADDRESS,
	DIM_SIMD, /* enum simd_flag */
	DIM_WAIT, /* enum wait_kind */
	DIM_TAG,  /* from query.tagger */
	/* With UNIT_BRANCH: */
	DIM_BRANCH_FROM,  /* id in profile.locations */
	DIM_BRANCH_TO,    /* the same */
	DIM_BRANCH_FLAGS, /* without the cycles, with enum branch_geometry */
	DIM_BRANCH_CYCLES,
	DIM_BLOCK_START, /* location of the next older entry's target; one with no image if none */
	DIM_COUNT,
};

/* What is counted. */
enum unit {
	UNIT_SAMPLE,
	UNIT_WEIGHTED, /* a sample, whose period is its weight, or 1 if it has none */
	UNIT_BRANCH,   /* an entry of a branch stack, with period 1; DIM_LOCATION is its target */
	/*
	 * Each instruction that a trace ran, whatever --itrace says, with period 1. A taken branch
	 * counts again with DIM_BRANCH_TO, and with BRANCH_TAKEN and its kind in DIM_BRANCH_FLAGS.
	 */
	UNIT_EXACT,
};

/* Work that a model does in the scan itself, on every sample that selection_admits. */
struct scan_observer {
	void (*observe)(void *context, unsigned worker, struct timeline_reader *timeline,
	                const struct task_state *task, const struct sample *sample);
	void *context;
	/* enum trace_need; 0 for all. Without TRACE_NEEDS_EACH it must heed a sample's `repeats`. */
	uint32_t trace_needs;
	bool is_all_that_counts; /* it sees only samples that pass every filter; the profile is left
	                            empty */
};

/* How finely DIM_LOCATION and stacks tell addresses apart. The coarser, the smaller every table. */
enum grain {
	GRAIN_ADDRESS,
	GRAIN_LINES,    /* as the next, and by one address of each line */
	GRAIN_INLINES,  /* by function, and by one address of each inlined copy */
	GRAIN_FUNCTION, /* a location with a symbol is its start */
};

/* Groups samples in a way that only a view knows. A sample tagged NO_ID counts nowhere. */
struct scan_tagger {
	uint32_t (*tag)(void *context, struct timeline_reader *timeline, const struct task_state *task,
	                const struct sample *sample);
	void *context;
};

/* Tells apart only the addresses that it holds. All others get one location, with no image. */
struct scan_focus {
	bool (*holds)(void *context, const struct mapping *mapping, uint64_t address);
	void *context;
};

struct query {
	uint64_t dimensions; /* BIT(DIM_...) */
	enum unit unit;
	enum grain grain;
	const struct selection *selection; /* NULL selects all */
	struct stack_options stacks;       /* with DIM_STACK */
	uint64_t time_quantum;             /* with DIM_TIME, in nanoseconds */
	bool merges_unnamed; /* unless by address, an image's addresses without a symbol may be one */
	struct scan_focus focus;       /* optional */
	struct scan_observer observer; /* optional */
	struct scan_tagger tagger;     /* with DIM_TAG */
};

/* Among a location's flags: it stands for all of its symbol that is not an inlined call. */
enum {
	LOCATION_IS_FUNCTION = 1 << 7
};

/* A distinct place in code or data. */
struct location {
	struct image *image;         /* NULL if nothing was mapped */
	const struct symbol *symbol; /* NULL if unresolved */
	uint64_t offset;             /* in the image; with no image, the run-time address */
	uint64_t address;            /* in the binary if that is known, else the offset */
	uint32_t image_id;           /* NO_ID with no image */
	uint8_t mode;                /* enum cpu_mode */
	uint8_t flags;               /* enum frame_flag */
	uint16_t folded_as;          /* see query/scan/folded_calls.h; 0 for all the symbol's names */
};

/* Bits that the scan adds to a branch's flags, from its run-time addresses. */
enum branch_geometry {
	BRANCH_TAKEN = 59, /* with UNIT_EXACT */
	BRANCH_FORWARD,
	BRANCH_CROSSES_4K,
	BRANCH_CROSSES_2M,
	BRANCH_UNTIMED, /* with DIM_BLOCK_START: the sample's newest entry has no cycles */
};

/* With STACK_BRANCH, what else tells the locations of frames apart. */
struct branch_detail {
	uint64_t flags, loop_iterations, loop_cycles;
};

struct counts {
	uint64_t samples, period;
};

static inline void counts_add(struct counts *sum, struct counts more)
{
	sum->samples += more.samples;
	sum->period += more.period;
}

struct event_totals {
	struct counts all;   /* after the time and CPU filters */
	struct counts shown; /* after every filter: the sum of the event's buckets */
};

struct profile {
	struct session *session;
	uint64_t dimensions;     /* those asked for, and those that the filter needed */
	uint8_t word[DIM_COUNT]; /* the index of each in a bucket's key */
	/* Rows of key words, then struct counts. Only those that pass the filter; keys may repeat. */
	uint64_t *buckets;
	size_t bucket_count, bucket_words;
	VEC(struct location) locations;       /* those of one image lie together, unless `folded_as` */
	struct branch_detail *branch_details; /* by location; NULL without STACK_BRANCH */
	VEC(struct bytes) stacks;
	struct interner comms, payloads;
	struct event_totals *totals; /* by event */
	VEC(struct arena) stack_storage;
};

/* Free the profile even after an error. A zeroed one may be freed. */
struct error *profile_build(struct profile *profile, struct session *session,
                            const struct query *query) MUST_CHECK;
void profile_free(struct profile *profile);

/* Takes out the buckets that a selection hides. The profile must have its dimensions. */
void profile_narrow(struct profile *profile, const struct selection *selection);

/* Takes out the buckets that are `hidden`, and their part of the shown totals. */
void profile_hide(struct profile *profile, const bool *hidden);

static inline uint64_t bucket_get(const struct profile *profile, size_t bucket,
                                  enum dimension dimension)
{
	return profile->buckets[bucket * profile->bucket_words + profile->word[dimension]];
}

static inline struct counts bucket_counts(const struct profile *profile, size_t bucket)
{
	const uint64_t *end = profile->buckets + (bucket + 1) * profile->bucket_words;
	return (struct counts){end[-2], end[-1]};
}

static inline uint64_t bucket_get_or(const struct profile *profile, size_t bucket,
                                     enum dimension dimension, uint64_t fallback)
{
	return profile->dimensions & BIT(dimension) ? bucket_get(profile, bucket, dimension) : fallback;
}

/* For the dimensions that hold a location. */
static inline const struct location *bucket_location(const struct profile *profile, size_t bucket,
                                                     enum dimension dimension)
{
	return &profile->locations.items[bucket_get(profile, bucket, dimension)];
}

static inline const char *profile_comm(const struct profile *profile, uint32_t comm)
{
	return interner_string(&profile->comms, comm);
}

/* Ids in profile.locations, innermost first. Two ids may stand for equal stacks. */
struct location_list {
	const uint32_t *ids;
	size_t count;
};

static inline struct location_list profile_stack(const struct profile *profile, uint32_t stack)
{
	struct bytes bytes = profile->stacks.items[stack];
	return (struct location_list){(const uint32_t *)bytes.data, bytes.size / sizeof(uint32_t)};
}
