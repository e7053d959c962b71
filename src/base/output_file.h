/*
 * A file that a command writes. It takes its name only when it is whole, never in place of an
 * input, a recording, a bundle or a program, and is no more readable than the inputs or what it
 * replaces.
 */
#pragma once

#include "base/file.h"
#include "base/inputs.h"
#include "base/output.h"

/* Close it even after an error; a zeroed one may be closed. Once open, it must not move. */
struct output_file {
	struct output *output; /* where to write */
	bool is_bundle;        /* set before opening: an earlier bundle is then kept as NAME.old */
	struct output own;
	struct inputs *inputs;
	struct pending_file pending;
	bool is_direct; /* a device, a FIFO or a log, which a rename would replace */
};

/* If `standard` is not NULL, a NULL path and "-" stand for that output. */
struct error *output_file_open(struct output_file *file, struct inputs *inputs, const char *path,
                               struct output *standard) MUST_CHECK;

/* A file that is read while it grows, so it is written in place and needs no commit. */
struct error *output_file_open_log(struct output_file *file, struct inputs *inputs,
                                   const char *path, bool appends) MUST_CHECK;

struct error *output_file_commit(struct output_file *file) MUST_CHECK;
void output_file_close(struct output_file *file);
