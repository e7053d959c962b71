/* The samples that `top` shows: from a running recorder to one session after another. */
#pragma once

#include "base/parallel.h"
#include "image/search/held_files.h"
#include "query/session.h"
#include "record/recorder/recorder.h"

/* A recorder on a thread of its own, and the latest snapshot of it. */
struct live_feed {
	const struct record_options *record;
	struct recorder *recorder;
	struct job job;
	int stop_fd, ended_fd; /* the latter can be read once the recorder has stopped */
	struct error *failure; /* the recorder's; read it after job_wait */
	struct runtime *runtime;
	struct session_options options;
	char path[32]; /* of the latest snapshot */

	/* Owns the images, so that a refresh need not read symbols again. */
	struct session library;
	uint64_t library_time;
	struct held_files held;

	struct session session;
	struct record_totals totals;
	uint64_t since; /* when the session's samples begin, as a monotonic_now() */

	struct interner said; /* messages without their figures */
	message_vec unsaid;
};

#define LIVE_FEED_INIT {.stop_fd = -1, .ended_fd = -1}

/* Close the feed even after an error. It must not move. */
struct error *live_feed_open(struct live_feed *feed, const struct record_options *record,
                             const struct session_options *reading, struct runtime *runtime)
    MUST_CHECK;
void live_feed_close(struct live_feed *feed);

/* Waits until the tasks end, `other_fd` (or -1) can be read or time is up; true for the first. */
bool live_feed_wait(const struct live_feed *feed, int other_fd, int milliseconds);

/* Stops the recorder and gives its error. The feed can still advance. */
struct error *live_feed_stop(struct live_feed *feed) MUST_CHECK;

/*
 * Replaces the session by one of all samples that are kept, or `only_new` ones. Nothing may still
 * use the former.
 */
struct error *live_feed_advance(struct live_feed *feed, bool only_new) MUST_CHECK;

/*
 * Each refresh would repeat its warnings with other figures. This takes the runtime's messages,
 * and keeps the first of each kind until it is called with `says`.
 */
void live_feed_sift_messages(struct live_feed *feed, bool says);

/* Appends "Last 20.0 s of process 12, 3990 samples/s, lost: 0". */
void live_feed_describe(const struct live_feed *feed, struct strbuf *text);
