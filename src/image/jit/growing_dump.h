/*
 * A recorder follows the jitdump of a running process for its unwind rules. The file may shrink or
 * be damaged, so it is read and not mapped, and a fault only ends the following.
 */
#pragma once

#include "base/strbuf.h"
#include "image/jit/jit.h"

struct growing_dump {
	int32_t pid;
	uint32_t image_id; /* of the image that gets the rules, and nothing else */
	struct image *image;
	int fd;               /* -1 once it has been given up */
	struct strbuf buffer; /* the file's header, then the records being read */
	size_t header_size;
	uint64_t offset; /* of the first byte that is not in `buffer` for good */
	VEC(struct jit_placement) waiting;
	size_t placed;
};

/* Also reads what the file has so far. */
void growing_dump_open(struct growing_dump *dump, struct image_set *images, int32_t pid,
                       const char *path);
void growing_dump_close(struct growing_dump *dump);

/* Adds an image to another set, and returns its id there. The rules of a growing dump go along. */
uint32_t live_image_move(struct image *image, struct image_set *images);

/* Reads the whole records that the file has gained. */
void growing_dump_read(struct growing_dump *dump);

/* Returns the next function that was loaded by that time of CLOCK_MONOTONIC, or NULL. */
const struct jit_placement *growing_dump_next(struct growing_dump *dump, uint64_t time);
