/* The parts of a machine or a process whose counts `stat` shows apart. */
#pragma once

#include "base/key_table.h"
#include "record/counting/counts.h"
#include "record/events/selector.h"
#include "record/target.h"

/* A zeroed one, with its split and level set, is empty. */
struct parts {
	enum count_split split;
	unsigned cache_level;
	struct key_table owners; /* the CPUs or threads that have counters */
	string_vec names;        /* like `owners` */
};

/* Names the parts now, since a thread's name goes when it ends. */
void parts_find(struct parts *parts, struct host *host, const struct target *target);

/* As in "S0-D0-C3" or "make-1234". Empty if nothing is split. */
const char *parts_name(struct parts *parts, struct host *host, const struct counter *counter);
void parts_free(struct parts *parts);
