/*
 * The sources of stacks share a walker, to which each appends frames. Only this folder includes it.
 */
#pragma once

#include "base/key_table.h"
#include "perfdata/recording.h"
#include "stack/chain_maker.h"
#include "stack/machine.h"
#include "stack/stack.h"
#include "stack/unwind_points.h"

#include <sys/mman.h>

/*
 * The calls that fell out of a full LBR, recovered from the thread's earlier samples. Found in one
 * pass beforehand, so that stacks can then be walked in any order.
 */

struct stitches {
	struct key_table calls;       /* address, the next outer call or NO_ID */
	struct key_table by_position; /* of a sample: its first recovered call */
};

enum {
	SKID_FRAMES = 8 /* how many calls may lie between a sample and its interrupt */
};

/* This says why a stack stops where it does. */
enum stack_end {
	END_WHOLE,
	END_DUMP_TOO_SMALL,
	END_LARGE_FRAME,
	END_TOO_DEEP, /* for the copy that the recorder unwound */
	END_NOT_COPIED,
	END_NO_BINARY,
	END_NO_RULES,
	END_IN_JIT,
	END_IN_JVM,
	END_OUTSIDE,
	END_SIGNAL_STACK,
	END_LOOP,
	END_OVERRAN,
	END_UNJOINED,
	END_NO_FRAME_POINTER,
	END_NO_USER_FRAMES,
	END_KERNEL_LIMIT,
	END_LBR_FULL,
	END_MAX_STACK,
	END_COUNT,
};

struct event_sources {
	enum stack_source chosen;
	enum stack_source calls; /* the same, but for STACK_BRANCH what follows the history */
	uint32_t chain_limit;    /* how many frames the kernel records at most */
	bool has_user_chain;     /* made by the kernel from frame pointers */
	bool is_unwound;         /* by the recorder, so that its chain needs no mending */
};

struct stack_plan {
	const struct recording *recording;
	struct image_set *images;
	struct stack_options options;
	struct event_sources *events;
	uint32_t lbr_depth; /* 0 if unknown */
	struct stitches stitches;
	_Atomic uint64_t ends[END_COUNT];
};

/* Where a frame lies in the stack. */
struct frame_place {
	uint64_t stack_pointer;
	int16_t saved_at; /* as in its unwind point */
	uint16_t saved_size;
};

struct direct_call {
	uint64_t target, end; /* the latter from the caller's start */
};

struct stack_walker {
	struct stack_plan *plan;
	struct unwind_cache points;
	struct plain_step *plain_steps;
	struct key_table decoded_callers;     /* see calls_of */
	VEC(struct direct_call) direct_calls; /* of each caller, by target */
	struct key_table called_before;       /* see restore_leaf_caller */
	uint64_t ends[END_COUNT];
	/* A source may add `room` frames, a few more than are kept, so that a cut can be told. */
	struct frame *frames;
	size_t count, room;
	size_t caller_count; /* at the end of the chain, and left for struct stack */
	bool leaves_callers;
	struct frame_place *places;  /* of each frame that walk_dwarf added */
	struct completer *completer; /* NULL until a recorder needs it */
	uint64_t last_frame_pointer; /* that of the frame where walk_dwarf stopped; 0 if unknown */

	/* Of the sample being walked. */
	struct timeline_reader *timeline;
	const struct task_state *task;
	const struct sample *sample;
};

static inline bool mapping_is_code(const struct mapping *mapping)
{
	return mapping && mapping->prot & PROT_EXEC;
}

static inline bool walker_is_full(const struct stack_walker *walker)
{
	return walker->count >= walker->room;
}

/* Field by field: a frame that is built on the stack and then copied stalls the processor. */
static inline void frame_set(struct frame *frame, uint64_t address, const struct mapping *mapping,
                             uint8_t mode, uint8_t flags)
{
	frame->address = address;
	frame->mapping = mapping;
	frame->mode = mode;
	frame->flags = flags;
	frame->loop_iterations = 0;
	frame->loop_cycles = frame->branch_flags = 0;
}

/* Does nothing if the walker is full. */
static inline void walker_add(struct stack_walker *walker, struct frame frame)
{
	if (!walker_is_full(walker))
		walker->frames[walker->count++] = frame;
}

static inline const struct mapping *walker_user_mapping(struct stack_walker *walker,
                                                        uint64_t address)
{
	return timeline_find(walker->timeline, walker->task->space, address);
}

static inline struct unwind_point walker_point(struct stack_walker *walker,
                                               const struct frame *frame)
{
	return *unwind_point_at(&walker->points, frame->mapping, frame->address,
	                        frame->flags & FRAME_RETURN_ADDRESS);
}

/* No thread begins in JIT code, so a stack that stops there is cut. Else this returns `end`. */
static inline enum stack_end end_at_point(const struct unwind_point *point, enum stack_end end)
{
	return point->is_in_jvm ? END_IN_JVM : point->is_in_jit ? END_IN_JIT : end;
}

/* Returns the address without its signature, or as it is if no way of removing one finds code. */
uint64_t walker_remove_signature(struct stack_walker *walker, uint64_t address);

/* A user return address without its signature or Thumb bit, and with its mapping. */
static inline struct frame walker_return_frame(struct stack_walker *walker,
                                               const struct arch_registers *registers,
                                               uint64_t address)
{
	address &= ~(uint64_t)registers->has_mode_bit;
	const struct mapping *mapping = walker_user_mapping(walker, address);
	if (UNLIKELY(!mapping && registers->signs_return_addresses)) {
		address = walker_remove_signature(walker, address);
		mapping = walker_user_mapping(walker, address);
	}
	return (struct frame){
	    .address = address, .mapping = mapping, .mode = MODE_USER, .flags = FRAME_RETURN_ADDRESS};
}

/* These append frames. The first returns the chain's index of the user frames, or its end. */
uint32_t walk_kernel_chain(struct stack_walker *walker);
void walk_user_chain(struct stack_walker *walker, uint32_t user_at);
enum stack_end walk_dwarf(struct stack_walker *walker);

/*
 * Gives the end of a chain that the recorder unwound. Returns true if it has added the frames,
 * because the sample's copy of the stack now leads further.
 */
bool walk_kept_stack(struct stack_walker *walker, enum stack_end *end);

/* Takes each of a thread's samples in turn, just after walk_dwarf. */
struct completion complete_from_previous(struct stack_walker *walker, enum stack_end end);
void completer_free(struct completer *completer);

/* Sets the machine's frame pointer, if the stack shows where the frame's record is. */
void recover_frame_pointer(struct stack_walker *walker, struct machine *machine,
                           const struct frame *frame, const struct unwind_point *point);

/* What a function's code says of whether it calls another; the higher, the likelier. */
enum call_likelihood {
	CALLS_NOTHING,
	CALLS_OTHERS, /* one of which may have jumped there */
	CALLS_UNKNOWN,
	CALLS_IT,
};

struct likely_call {
	enum call_likelihood likelihood;
	uint64_t end; /* of the call, from the caller's start; 0 unless there is exactly one */
};

/* Decodes the calls of the frame's function, once. Returns their id, or NO_ID if it is unknown. */
uint32_t calls_of(struct stack_walker *walker, const struct frame *frame);

/* Whether one of the calls with that id goes to `callee`. */
struct likely_call find_call(const struct stack_walker *walker, uint32_t id,
                             const struct symbol *callee, bool is_same_image);

/*
 * Inserts the caller that the kernel's chain skipped after the user frame at `index`, for which
 * there must be room. Returns false if one is still missing.
 */
bool restore_leaf_caller(struct stack_walker *walker, size_t index);

bool lacks_frame_record(const struct unwind_point *point);
bool reached_kernel_limit(const struct sample *sample, uint32_t limit);

/*
 * Nearly every caller's frame is plain: its CFA is a register plus an offset, and what it saved
 * lies in words beside that. A run of such frames is unwound by one look-up each.
 */

struct plain_step *plain_steps_new(void);
