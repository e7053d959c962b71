/* The inside of a timeline, for this folder only. */
#pragma once

#include "base/parallel.h"
#include "perfdata/records.h"
#include "timeline/spaces.h"
#include "timeline/timeline.h"

/* From `from` on, and until its owner's next change, `value` holds. */
struct change {
	struct moment from;
	uint32_t owner, value;
};

/* Changes are added in order of time, then grouped by owner. */
struct history {
	VEC(struct change) changes;
	u32_vec first; /* by owner, and one more */
};

/* This is one life of a thread id. */
struct life {
	int32_t pid, tid, parent_pid, parent_tid;
	uint32_t process; /* the owner of its address space */
	uint32_t first_comm, comm;
};

/* A life under one of its names. */
struct named_life {
	uint32_t life, comm;
};

struct namespace_change {
	struct moment from;
	uint64_t id;
	int32_t tid;
};

enum {
	KERNEL_PROCESS = 0
};

struct timeline {
	const struct recording *recording;
	uint64_t time_mask;       /* 0 if records have no times, so that file order decides */
	struct key_table threads; /* tid: its latest life. A row's id owns the tid's changes */
	VEC(struct life) lives;
	VEC(struct named_life) named_lives;
	struct history thread_history; /* of named lives */
	u32_vec latest_spaces;         /* by process */
	struct history space_history;
	struct history running_history; /* of the number of running threads; one owner */
	struct once running_once;
	struct spaces spaces;
	VEC(struct mapping) mappings;
	struct interner names;
	struct key_table cgroups;                /* id: name */
	VEC(struct namespace_change) namespaces; /* by thread and time */
};

/* Adds the image of a mapping of user space. False if samples cannot be in it. */
bool timeline_user_mapping(const struct recording *recording, struct image_set *images,
                           const struct decoded_record *record, struct mapping *mapping);

/* Fills `running_history`. */
void timeline_count_running(void *timeline);

void timeline_read_namespaces(struct timeline *timeline, const struct recording *recording,
                              struct runtime *runtime);
