/*
 * Tasks and address spaces as they were at any moment of a recording. Built once, then read-only,
 * so samples can be resolved in any order and on any thread.
 */
#pragma once

#include "base/interner.h"
#include "image/image.h"
#include "perfdata/sample.h"

/* perf's order of records: by time, then by arrival. */
struct moment {
	uint64_t time, position;
};

static inline bool moment_before(struct moment a, struct moment b)
{
	return a.time != b.time ? a.time < b.time : a.position < b.position;
}

static inline struct moment sample_moment(const struct sample *sample)
{
	return (struct moment){sample->lookup_time ? sample->lookup_time : sample->time,
	                       sample->position};
}

/* A mapping is kept as it was made, though later ones may hide parts of it. */
struct mapping {
	uint64_t start, end;
	uint64_t bias; /* run-time address - bias = offset in the image */
	uint64_t page_offset, inode, inode_generation;
	uint32_t image;
	uint32_t prot, flags, major, minor;
	bool is_jit;      /* the functions of a jitdump may lie over it */
	bool is_assembly; /* of .NET, whose precompiled methods are in the jitdump too */
};

/* A task at one moment. */
struct task_state {
	int32_t pid, tid;
	/* Ids for timeline_name, NO_ID for a task with no name, which perf shows as ":TID". */
	uint32_t comm;       /* a task's first name also covers the time before it, as in report */
	uint32_t comm_known; /* the name as far as it was known at that moment, as in script */
	/* Versions of address spaces: where two are equal, so are all their mappings. */
	uint32_t space, kernel_space;
};

struct timeline;

/* Adds the images that the recording maps. Malformed records are told to the runtime. */
struct timeline *timeline_build(const struct recording *recording, struct image_set *images,
                                struct runtime *runtime);
void timeline_free(struct timeline *timeline);

/* Gives each image a new id, and takes its shift from every offset in it. Call it before use. */
void timeline_renumber_images(struct timeline *timeline, const uint32_t *new_ids,
                              const uint64_t *shifts);

const char *timeline_name(const struct timeline *timeline, uint32_t comm);

/* Returns the path of a sample's cgroup id, or NULL. */
const char *timeline_cgroup(const struct timeline *timeline, uint64_t id);

/* Its device in the high word and its inode in the low; 0 if no record tells. */
uint64_t timeline_cgroup_namespace(const struct timeline *timeline, int32_t tid,
                                   struct moment moment);

/* All that were ever made, in the order of their records; an image's repeated one stands once. */
size_t timeline_mappings(const struct timeline *timeline, const struct mapping **mappings);

/* The process that a thread belonged to at a moment, or -1. For traces, which know only the tid. */
int32_t timeline_pid_of(const struct timeline *timeline, int32_t tid, struct moment moment);

/* Returns how many threads were running, as switch records tell; at least 1. */
uint32_t timeline_parallelism(const struct timeline *timeline, struct moment moment);

/* This is one life of a thread id, with its last name and address space. */
struct task_summary {
	struct task_state state;
	int32_t parent_pid, parent_tid; /* -1 if unknown */
};

typedef VEC(struct task_summary) task_summary_vec;
void timeline_list_tasks(const struct timeline *timeline, task_summary_vec *tasks);

/* A part of an address space that one mapping covers, or a gap if `mapping` is NULL. */
struct mapped_range {
	uint64_t start, last;
	const struct mapping *mapping;
};

struct mapped_range timeline_range_at(const struct timeline *timeline, uint32_t space,
                                      uint64_t address);

enum {
	TASK_CACHE_SIZE = 64,
	RANGE_CACHE_SIZE = 256
};

/* A reader is one worker's view of the timeline, which remembers its recent answers. */
struct timeline_reader {
	const struct timeline *timeline;
	uint64_t time_mask;
	uint32_t last_change; /* of a space; the next one asked for is mostly close behind */
	struct cached_task {
		struct moment from, until;
		int32_t asked_pid;
		struct task_state state;
	} tasks[TASK_CACHE_SIZE];
	struct cached_range {
		uint32_t space;
		struct mapped_range range;
	} ranges[RANGE_CACHE_SIZE];
};

void timeline_reader_init(struct timeline_reader *reader, const struct timeline *timeline);
void timeline_reader_fill(struct timeline_reader *reader, struct cached_task *slot, int32_t pid,
                          int32_t tid, struct moment moment);

/* The result is valid until the reader's next timeline_task. */
static inline const struct task_state *timeline_task(struct timeline_reader *reader, int32_t pid,
                                                     int32_t tid, struct moment moment)
{
	struct cached_task *slot = &reader->tasks[(uint32_t)tid % TASK_CACHE_SIZE];
	moment.time &= reader->time_mask;
	if (UNLIKELY(slot->state.tid != tid || slot->asked_pid != pid ||
	             moment_before(moment, slot->from) || !moment_before(moment, slot->until)))
		timeline_reader_fill(reader, slot, pid, tid, moment);
	return &slot->state;
}

/* The result is valid until the reader's next look-up. */
static inline const struct mapped_range *timeline_find_range(struct timeline_reader *reader,
                                                             uint32_t space, uint64_t address)
{
	struct cached_range *slot = &reader->ranges[hash_step(space, address >> 18) % RANGE_CACHE_SIZE];
	if (UNLIKELY(slot->space != space || address < slot->range.start || address > slot->range.last))
		*slot = (struct cached_range){space, timeline_range_at(reader->timeline, space, address)};
	return &slot->range;
}

/* Returns the mapping at a run-time address in one version of a space, or NULL. */
static inline const struct mapping *timeline_find(struct timeline_reader *reader, uint32_t space,
                                                  uint64_t address)
{
	return timeline_find_range(reader, space, address)->mapping;
}

/* Returns the mapping that a task saw at a run-time address in the given mode, or NULL. */
static inline const struct mapping *timeline_mapping(struct timeline_reader *reader,
                                                     const struct task_state *task,
                                                     enum cpu_mode mode, uint64_t address)
{
	if (mode == MODE_USER)
		return timeline_find(reader, task->space, address);
	return mode == MODE_KERNEL ? timeline_find(reader, task->kernel_space, address) : NULL;
}

/* Tries user space and then the kernel, for branch addresses, which carry no mode. */
static inline const struct mapping *timeline_mapping_any(struct timeline_reader *reader,
                                                         const struct task_state *task,
                                                         uint64_t address, enum cpu_mode *mode)
{
	const struct mapping *mapping = timeline_find(reader, task->space, address);
	*mode = MODE_USER;
	if (!mapping && (mapping = timeline_find(reader, task->kernel_space, address)))
		*mode = MODE_KERNEL;
	return mapping;
}
