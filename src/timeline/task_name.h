/* The name under which a task is shown and filtered. */
#pragma once

#include "timeline/timeline.h"

#include <stdio.h>

struct name_room {
	char text[sizeof ":-2147483648"];
};

static inline const char *task_name_in(const struct timeline *timeline, uint32_t comm, int32_t tid,
                                       struct name_room *room)
{
	if (comm != NO_ID)
		return timeline_name(timeline, comm);
	snprintf(room->text, sizeof room->text, ":%d", tid);
	return room->text;
}

/* Its command, or ":TID" if `comm` is NO_ID. Valid until the end of the block. */
#define task_name(timeline, comm, tid) task_name_in(timeline, comm, tid, &(struct name_room){0})
