/*
 * The timeline and the images tell each other of JIT code here. A process has two images of one
 * name. One is its executable anonymous memory, which its perf map names. The other holds all the
 * functions of its jitdump side by side, and the timeline lays each over that memory in its time.
 */
#pragma once

#include "image/image.h"
#include "image/jit/runtimes.h"
#include "perfdata/time_conversion.h"

/* These convert from the clocks that a jitdump may use to that of the samples. */
struct jit_clocks {
	bool knows_monotonic, knows_time_of_day;
	uint64_t from_monotonic, from_time_of_day; /* to be added */
	struct aux_clock counter;
};

/* This is what a recording says of a process with JIT code. */
struct jit_process {
	/* Nanoseconds of the calendar, each 0 if unknown. */
	int64_t started_after, ended_before, recorded_before;
	uint32_t recording_owner;
	enum jit_runtime runtime;
	struct image *parent; /* the memory of its nearest ancestor with a map, unless it ran exec */
	struct build_id kept_map, kept_dump; /* under which the build-id cache may have its files */

	struct image *dump; /* NULL if it mapped no jitdump */
	const char *dump_path;
	uint64_t dump_mapped_at; /* by the samples' clock; 0 if before the recording */
	struct jit_clocks clocks;
};

/* From `time` on, a function of the jitdump is at the run-time address `start`. */
struct jit_placement {
	uint64_t time; /* 0 if unknown; no other placement then overlaps it */
	uint64_t start, size;
	uint64_t moved_from; /* the run-time address that it leaves, or 0 */
	uint64_t address;    /* in the image */
	uint32_t function;   /* private */
};

/* These judge the path of a mapping. A runtime announces its jitdump by mapping it. */
bool is_anonymous_path(const char *path);
bool is_memfd_path(const char *path);
bool is_jit_dump_path(const char *path);

/* A recording lists the copies that the recorder kept of a process's files under these names. */
#define JIT_NAME_PREFIX "/tmp/perf-"
#define KEPT_MAP_NAME JIT_NAME_PREFIX "%d.map"
#define KEPT_DUMP_NAME JIT_NAME_PREFIX "%d.dump"
#define KEPT_JIT_FILE "jit" /* in the build-id cache's entry */

/* Must come before a JIT image is loaded. Copies the path. Not thread-safe. */
void image_describe_jit(struct image *image, const struct jit_process *process);

enum jit_runtime image_jit_runtime(const struct image *image);

/* Tells, without reading it, whether a described image's process seems to have a perf map. */
bool image_has_jit_map(struct image *image);

/* Gives the placements of a jitdump's image in order of time, and returns their count. */
size_t image_jit_placements(struct image *image, const struct jit_placement **placements);

/*
 * Corrects the target of one of the symbol's instructions, if its code ran at another address than
 * it has in the image. False if several functions were there in turn, so that none can be named.
 */
bool image_jit_target(struct image *image, const struct symbol *symbol, uint64_t *target);

/* Has maps and jitdumps read again if they have changed. Nothing may be using their images. */
void image_set_refresh_jit(struct image_set *set);
