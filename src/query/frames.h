/*
 * A location in inlined code has a logical frame for each function there. The first frame ids are
 * those of the locations: each such frame is the real function, at the innermost line.
 */
#pragma once

#include "image/lines.h"
#include "query/namesakes.h"
#include "query/scan/profile.h"

struct logical_frame {
	const struct inlined_call *inlined; /* NULL for the real function */
	struct source_position position;
};

struct id_range {
	uint32_t first, count;
};

struct logical_frames {
	const struct profile *profile;
	size_t count;
	struct logical_frame *details; /* by frame; NULL if neither lines nor inlines were asked for */
	u32_vec extra_locations;       /* of the frames after the first ones */
	struct id_range *frames;       /* by location; NULL without inlines */
	struct namesakes namesakes;
	bool inlined_have_samples; /* the first frames are the innermost; see query/own_frames.h */
	enum name_scope row_scope; /* for a report's rows, which may show the binary too */
};

void logical_frames_build(struct logical_frames *logical_frames, const struct profile *profile,
                          bool lines, bool inlines);

/* The two steps of logical_frames_build, for those who fold frames between them. */
void logical_frames_look_up(struct logical_frames *logical_frames, const struct profile *profile,
                            bool lines, bool inlines);
void logical_frames_name(struct logical_frames *logical_frames);

void logical_frames_free(struct logical_frames *logical_frames);

static inline uint32_t frame_location_id(const struct logical_frames *logical_frames,
                                         uint32_t frame_id)
{
	size_t locations = logical_frames->profile->locations.count;
	return frame_id < locations ? frame_id
	                            : logical_frames->extra_locations.items[frame_id - locations];
}

static inline const struct location *frame_location(const struct logical_frames *logical_frames,
                                                    uint32_t frame_id)
{
	return &logical_frames->profile->locations.items[frame_location_id(logical_frames, frame_id)];
}

static inline struct logical_frame logical_frame(const struct logical_frames *logical_frames,
                                                 uint32_t frame_id)
{
	return logical_frames->details ? logical_frames->details[frame_id] : (struct logical_frame){0};
}

/* The frames that stand for a location in a stack, innermost first. */
static inline struct id_range location_frames(const struct logical_frames *logical_frames,
                                              uint32_t location)
{
	return logical_frames->frames ? logical_frames->frames[location]
	                              : (struct id_range){location, 1};
}

static inline struct function_ref
logical_frame_function(const struct logical_frames *logical_frames, uint32_t frame_id)
{
	const struct location *location = frame_location(logical_frames, frame_id);
	return (struct function_ref){location->image, location->symbol,
	                             logical_frame(logical_frames, frame_id).inlined,
	                             location->folded_as};
}

/* Of the inlined or real function; NULL if there is no symbol. */
static inline const char *logical_frame_name(const struct logical_frames *logical_frames,
                                             uint32_t frame_id, enum name_scope scope)
{
	return namesakes_name(&logical_frames->namesakes,
	                      logical_frame_function(logical_frames, frame_id), scope);
}

/* The name that no other function has. */
static inline const char *frame_function_name(const struct logical_frames *logical_frames,
                                              uint32_t frame_id)
{
	return logical_frame_name(logical_frames, frame_id, NAME_ANYWHERE);
}

/* What tells the frame's function from others that have the code of its symbol; else NULL. */
static inline const char *frame_inner_name(const struct logical_frames *logical_frames,
                                           uint32_t frame_id)
{
	struct function_ref function = logical_frame_function(logical_frames, frame_id);
	return function.inlined || function.folded_as
	           ? namesakes_name(&logical_frames->namesakes, function, NAME_IN_BINARY)
	           : NULL;
}

/* Appends "file.c:12", or with `full_path` the whole path. False if the line is not known. */
bool frame_add_line(const struct logical_frames *logical_frames, uint32_t frame_id, bool full_path,
                    struct strbuf *text);

/* An order by function and binary, then if asked by line and address, that threads cannot change.
 */
int logical_frames_compare(const struct logical_frames *logical_frames, uint32_t a, uint32_t b,
                           bool by_line, bool by_address);
