/* The part of the replay that follows JIT code: see image/jit.h. For this folder only. */
#pragma once

#include "image/jit.h"
#include "timeline/history.h"

struct jit_replay {
	struct timeline *timeline;
	const struct image_finder *finder;
	struct runtime *runtime;
	bool is_needed;         /* else every call returns at once */
	struct key_table dumps; /* pid: the image of the jitdump that it mapped */
	struct key_table lives; /* pid: how many of its processes had JIT code */
	VEC(struct jit_state) processes;
	struct jit_clocks clocks;
	bool has_clocks;
};

void jit_replay_init(struct jit_replay *replay, struct timeline *timeline,
                     const struct image_finder *finder, struct runtime *runtime);

/* Sees every mapping of user space before the replay. */
void jit_replay_expect(struct jit_replay *replay, const struct mmap_record *mmap,
                       const struct mapping *mapping);

/* Puts the code that the process has compiled so far into its history, and returns its overlay. */
uint32_t jit_replay_until(struct jit_replay *replay, uint32_t process, struct moment now);

/* The first two come before the process gets its new space. */
void jit_replay_mapping(struct jit_replay *replay, uint32_t process, int32_t pid, uint32_t mapping,
                        struct moment now);
void jit_replay_fork(struct jit_replay *replay, uint32_t parent, uint32_t child, struct moment now);
void jit_replay_exec(struct jit_replay *replay, uint32_t process, struct moment now);
void jit_replay_exit(struct jit_replay *replay, uint32_t process, bool is_leader,
                     struct moment now);

/* Adds the remaining code, describes the processes to their images and frees the replay. */
void jit_replay_finish(struct jit_replay *replay, struct moment now);
