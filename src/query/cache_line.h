/* Which cache line an access touches. An address alone does not say: each process has its own. */
#pragma once

#include "query/selection.h"

#include <sys/mman.h>

/* Equal in every process that sees the same memory. */
struct line_identity {
	uint64_t owner, offset; /* the owner is a pid, the kernel, or a file that is mapped shared */
};

#define LINE_OF_KERNEL BIT(32)
#define LINE_OF_FILE BIT(63)

/*
 * Also finds what is mapped at the data address. The kernel touches user memory too, and that is
 * the same line as when the process does.
 */
static inline __attribute__((always_inline)) struct line_identity
line_touched(struct timeline_reader *timeline, const struct task_state *task,
             const struct sample *sample, uint64_t line_size, const struct mapping **data)
{
	*data = timeline_mapping(timeline, task, sample->mode, sample->addr);
	bool in_kernel = sample->mode != MODE_USER;
	const struct mapping *user = !in_kernel ? *data
	                             : *data    ? NULL
	                                        : timeline_find(timeline, task->space, sample->addr);
	uint64_t start = sample->addr & -line_size;
	*data = user ? user : *data;
	if (user && user->flags & MAP_SHARED)
		return (struct line_identity){LINE_OF_FILE | (user->inode << 24 ^ user->image),
		                              start - user->start + user->page_offset};
	return (struct line_identity){in_kernel && !user ? LINE_OF_KERNEL : (uint32_t)task->pid, start};
}

/*
 * Narrows a filter with one range of data to one cache line: of those that its tasks have at that
 * address, the most contended. A shared line is followed into every process, at any address.
 */
struct error *selection_choose_line(struct selection *selection, struct session *session)
    MUST_CHECK;

/* Adds the line at this address, as that process sees it, to the selected data. */
void selection_add_line_use(struct selection *selection, uint32_t pid, uint64_t address,
                            uint64_t line_size);
