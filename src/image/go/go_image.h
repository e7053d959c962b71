/* What Go's function table says of an image whose symbols or DWARF were left out. */
#pragma once

#include "image/lines.h"
#include "image/unwind/frame_rules.h"

/* Opens the table if the image needs it, and adds the names that it lacks. For use while loading.
 */
void go_load(struct image *image);

/* The rest find nothing in other images. */
bool go_has_lines(struct image *image);
struct source_position go_line_at(struct image *image, uint64_t address);
const struct inlined_call *go_inlined_at(struct image *image, uint64_t address);
void go_find_inliners(struct image *image, const char *name, inliner_vec *holders);
bool go_rules_at(struct image *image, uint64_t address, struct frame_rules *rules);

/* Go saves the frame pointer in each frame, but neither its table nor its .debug_frame says so. */
void go_add_frame_pointer(struct image *image, struct frame_rules *rules);
