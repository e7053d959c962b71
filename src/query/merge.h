/* Several recordings as one session, for session.c and the scan. */
#pragma once

#include "query/session.h"

struct session_part {
	struct session session; /* its images are those of the whole */
	struct image_set *own_images;
	u32_vec events; /* for each of its own, the whole's */
};

struct error *merge_open(struct session *whole, const struct session_options *options,
                         struct runtime *runtime) MUST_CHECK;
void merge_close(struct session *whole);

/* The two halves of session_open for one recording; the images can be renumbered between them. */
struct error *session_open_timeline(struct session *session, const struct session_options *options,
                                    struct runtime *runtime) MUST_CHECK;
struct error *session_open_trace(struct session *session, const struct session_options *options)
    MUST_CHECK;
