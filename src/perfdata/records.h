/* The records other than samples that describe tasks, mappings and kernel code. */
#pragma once

#include "perfdata/recording.h"

/* A trailer follows a kernel record with sample_id_all. Absent fields are as in a sample. */
struct record_trailer {
	uint32_t event; /* NO_ID if the id is unknown */
	int32_t pid, tid, cpu;
	uint64_t time, id, stream_id;
};

/* Reads the trailer; `fields` is left over the record's own part. */
struct error *record_split(const struct recording *recording, const struct record *record,
                           struct cursor *fields, struct record_trailer *trailer) MUST_CHECK;

/* RECORD_MMAP and RECORD_MMAP2. For the former, prot says only whether the mapping is code. */
struct mmap_record {
	int32_t pid, tid;
	uint64_t start, size, page_offset;
	uint32_t major, minor;
	uint64_t inode, inode_generation;
	struct build_id build_id;
	uint32_t prot, flags;
	const char *path;
};

struct comm_record {
	int32_t pid, tid;
	const char *name;
};

/* RECORD_FORK and RECORD_EXIT */
struct task_record {
	int32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
};

struct ksymbol_record {
	uint64_t address;
	uint32_t size;
	uint16_t type, flags;
	const char *name;
};

enum {
	KSYMBOL_UNREGISTER = 1
};

struct cgroup_record {
	uint64_t id;
	const char *path;
};

struct decoded_record {
	struct record_trailer trailer;
	union {
		struct mmap_record mmap;
		struct comm_record comm;
		struct task_record task;
		struct ksymbol_record ksymbol;
		struct cgroup_record cgroup;
	};
};

/* Decodes any kernel record but a sample. Types with no member above give only their trailer. */
struct error *record_decode(const struct recording *recording, const struct record *record,
                            struct decoded_record *decoded) MUST_CHECK;

/* The error for a record that ends before its fields do. */
struct error *record_too_short(const struct recording *recording, const struct record *record)
    MUST_CHECK;

/* "MMAP2", as perf names it; NULL for an unknown type. */
const char *record_type_name(uint32_t type);
