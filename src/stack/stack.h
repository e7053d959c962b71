/* Walks one sample's call stack, from whichever source the recording has and the user chose. */
#pragma once

#include "timeline/timeline.h"

enum stack_source {
	STACK_BEST, /* LBR call stack, else DWARF, else frame pointers */
	STACK_FP,
	STACK_DWARF,
	STACK_LBR,
	STACK_BRANCH, /* the branch history, then the recorded chain */
};

/* The sources that hold callers, and so are used without being asked for. */
#define STACK_CALL_SOURCES (BIT(STACK_FP) | BIT(STACK_DWARF) | BIT(STACK_LBR))

/* Takes "fp", "dwarf", "lbr" or "branch". Returns false for any other word. */
bool stack_source_parse(const char *word, enum stack_source *source);
const char *stack_source_word(enum stack_source source);

enum {
	DEFAULT_MAX_STACK = 1 << 15 /* more than a sample's records can hold */
};

struct stack_options {
	enum stack_source source;
	uint32_t max_depth; /* the innermost frames are kept */
	bool stitch_lbr;
	bool leaves_callers; /* see struct stack */
};

/* A caller from DWARF or the LBR has an address inside its call, and so no flag. */
enum frame_flag {
	FRAME_RETURN_ADDRESS = 1 << 0, /* lines and inlines are those of the byte before it */
	FRAME_BRANCH_FROM = 1 << 1,    /* from the branch history, as is the next */
	FRAME_BRANCH_TO = 1 << 2,
};

struct frame {
	uint64_t address;              /* run-time, without signature bits */
	const struct mapping *mapping; /* NULL if nothing was mapped there */
	uint8_t mode;                  /* enum cpu_mode */
	uint8_t flags;                 /* enum frame_flag */
	/* With FRAME_BRANCH_*: the entry's flags, and on FROM the further rounds of a loop that begins
	 * here. */
	uint32_t loop_iterations;
	uint64_t loop_cycles, branch_flags;
};

/* The innermost frame comes first. */
struct stack {
	const struct frame *frames;
	size_t count;
	/* With leaves_callers, further user frames may be left as the recorded return addresses. */
	const unaligned_u64 *callers;
	size_t caller_count;
};

/* The workers of one pass share a plan: the source of each event, and the counts of cut stacks. */
struct stack_plan;
struct stack_walker;

/* Notes to the runtime when the recording lacks the source that was asked for. */
struct stack_plan *stack_plan_new(const struct recording *recording, struct image_set *images,
                                  const struct stack_options *options, struct runtime *runtime);
void stack_plan_free(struct stack_plan *plan);

/* The sources that some event of the recording has, as BIT(source). */
uint32_t stack_sources_present(const struct recording *recording);

/* The source used for an event; STACK_BEST if it has no stacks. */
enum stack_source stack_plan_source(const struct stack_plan *plan, uint32_t event);

/* Each worker has its own walker. Freeing it adds its counts of cut stacks to the plan. */
struct stack_walker *stack_walker_new(struct stack_plan *plan);
void stack_walker_free(struct stack_walker *walker);

/* The stack is valid until the walker's next call. Samples may come in any order. */
struct stack stack_walk(struct stack_walker *walker, struct timeline_reader *timeline,
                        const struct task_state *task, const struct sample *sample);

/* The frame of one of the last stack's `callers`. It depends only on that and the task's space. */
struct frame stack_caller_frame(struct stack_walker *walker, uint64_t address);

/* Says in one line how many stacks were cut or doubtful, if any. Free the walkers first. */
void stack_plan_summarize(const struct stack_plan *plan, struct runtime *runtime);
