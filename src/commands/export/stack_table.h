/*
 * Call stacks with their weights, for flame graphs and other tools' formats. The samples are those
 * that a report with the same options shows. Every table is in an order that threads cannot change.
 * Texts are raw, and they and the images live as long as both this and the session.
 */
#pragma once

#include "commands/report/report.h"

/* What makes two frames one. The finer, the slower. */
enum frame_detail {
	FRAMES_BY_NAME,     /* one function stands for its inlined copies and its other builds */
	FRAMES_BY_FUNCTION, /* as report's rows; frame N is function N, here and above */
	FRAMES_BY_LINE,
	FRAMES_BY_ADDRESS,
};

enum thread_detail {
	THREADS_TOGETHER,
	THREADS_BY_COMM,
	THREADS_BY_PID, /* and by name, as is the next */
	THREADS_BY_TID,
};

struct stack_shape {
	enum frame_detail frames;
	enum thread_detail threads;
	uint64_t time_quantum; /* in nanoseconds; 0 for no times, 1 for each sample's own */
	bool merge_unnamed;    /* a binary's addresses without a symbol are one function, "[binary]" */
	bool start_lines;      /* look up where each function is declared */
};

struct stack_binary {
	struct image *image;
	const char *name, *path;
	struct build_id build_id; /* as recorded, else that of the file found */
};

struct stack_function {
	const char *name;                /* with no symbol, "0x1f40" or "[binary]" */
	const char *linkage_name;        /* not demangled; NULL with no symbol */
	struct image *image;             /* NULL if nothing was mapped */
	const struct symbol *symbol;     /* NULL if unresolved; if inlined, the real function's */
	const struct inlined_call *call; /* if inlined, one of its calls */
	uint64_t offset;                 /* with no symbol, the one that names it */
	uint32_t binary;                 /* NO_ID if nothing was mapped */
	uint32_t start_line;             /* if the shape asks for it; 0 if unknown */
	uint8_t mode;                    /* enum cpu_mode */
	bool is_inlined;                 /* into the frame before it */
};

struct stack_frame {
	uint32_t function;
	uint32_t line;    /* from FRAMES_BY_LINE on; 0 if unknown. In a caller, that of the call */
	const char *file; /* from FRAMES_BY_LINE on; NULL if unknown */
	/* With FRAMES_BY_ADDRESS; see image/image.h. In a caller they lie inside the call. */
	uint64_t address, offset;
	uint32_t inline_depth; /* with FRAMES_BY_ADDRESS: how many frames before it have this address */
};

struct stack_thread {
	int32_t pid, tid; /* -1 if not told apart */
	const char *comm; /* "" if not told apart */
};

struct stack_weight {
	uint32_t event, thread, stack; /* `event` is the session's */
	uint32_t tag;                  /* from the options' tagger, or 0 */
	uint64_t time;                 /* the start of its quantum */
	struct counts counts;
};

struct stack_table {
	struct session *session;
	struct stack_shape shape;
	VEC(struct stack_binary) binaries;    /* by name */
	VEC(struct stack_function) functions; /* by name, then binary */
	VEC(struct stack_frame) frames;       /* by function */
	VEC(struct stack_thread) threads;     /* by pid, tid and name */
	/*
	 * Ids of frames, outermost first; distinct, and sorted as a dictionary is. None is empty: the
	 * last real function is the sample's own, also in a recording without stacks.
	 */
	VEC(struct sorted_path) stacks;
	VEC(struct stack_weight) weights; /* distinct; by event, thread, time, tag and stack */
	struct event_totals *totals;      /* by event; `shown` is the sum of its weights */
	VEC(struct arena) storage;
};

/*
 * The build heeds the options' `selection`, `stacks`, `inlines`, `ignore_callees` and `tagger`.
 * Free the table even after an error. A zeroed one may be freed.
 */
struct error *stack_table_build(struct stack_table *table, struct session *session,
                                const struct report_options *options,
                                const struct stack_shape *shape) MUST_CHECK;
void stack_table_free(struct stack_table *table);

static inline const struct stack_function *frame_function(const struct stack_table *table,
                                                          uint32_t frame)
{
	return &table->functions.items[table->frames.items[frame].function];
}

/* A stripped function is known only by its unwind entry, and so is called "0x1f40". */
static inline bool function_is_stripped(const struct stack_function *function)
{
	return function->symbol && function->symbol->origin == SYMBOL_UNNAMED && !function->is_inlined;
}

/* What stands for a binary's code without symbols, such as "[libc.so.6]". Free it. */
char *unnamed_code_name(struct image *image);

/* The stacks as a prefix tree. A node comes before its children, which are in order of frame. */
struct stack_tree {
	VEC(struct stack_node {
		uint32_t parent; /* NO_ID for an outermost frame */
		uint32_t frame;
	}) nodes;
	u32_vec node_of_stack;
};

void stack_tree_build(struct stack_tree *tree, const struct stack_table *table);
void stack_tree_free(struct stack_tree *tree);
