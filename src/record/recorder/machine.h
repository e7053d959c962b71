/* The header features that describe the recording machine. */
#pragma once

#include "perfdata/writer.h"
#include "record/host.h"

/* `argv` is the command line, ended by NULL. */
void machine_describe(struct host *host, char *const *argv, struct writer *writer);

/* Ties the clock of the samples to the time of day. */
void machine_describe_clock(int clock, struct writer *writer);
