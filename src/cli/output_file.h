/* The destination of -o. A regular file takes its name only when it is whole. */
#pragma once

#include "base/file.h"
#include "cli/command.h"

struct output_file {
	struct output *output; /* where to write */
	struct output own;
	struct pending_file pending;
	bool is_direct; /* a device or a FIFO, which a rename would replace */
};

/*
 * NULL and "-" are standard output. Refuses to replace one of the `inputs`, or any other recording.
 * Close the file even after an error; a zeroed one may be closed. It must not move.
 */
struct error *output_file_open(struct output_file *file, const struct invocation *invocation,
                               const char *path, const char *const *inputs, size_t input_count)
    MUST_CHECK;
struct error *output_file_commit(struct output_file *file) MUST_CHECK;
void output_file_close(struct output_file *file);
