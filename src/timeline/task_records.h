/* Reads the records of tasks and mappings, decoding them on several threads. */
#pragma once

#include "perfdata/records.h"

struct task_record_entry {
	uint32_t index; /* in recording.side_records */
	uint32_t type;
	uint16_t misc;
	struct decoded_record decoded;
};

/* Calls `visit` for one record at a time, in the file's order. Malformed ones go to the runtime. */
void visit_task_records(const struct recording *recording, struct runtime *runtime,
                        void (*visit)(void *context, const struct task_record_entry *entry),
                        void *context);
