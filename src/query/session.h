/* A recording with everything that is needed to make sense of its samples. */
#pragma once

#include "trace/trace.h"

enum {
	INPUT_LIMIT = 10000
};

struct session_options {
	const char *path;
	const char *paths[INPUT_LIMIT]; /* if there are several, session_open merges them */
	size_t path_count;
	bool reads_last_only;        /* the command cannot merge */
	bool force;                  /* read a file that belongs to another user */
	struct image_options images; /* the part that comes from the command line */
	struct itrace_options itrace;
	bool wall;        /* weigh samples by wall time */
	bool keeps_bytes; /* of each record, for a dump */
	struct image_set
	    *lent_images; /* those of a session of the same machine that outlives this one */
};

struct session {
	struct runtime *runtime;
	struct recording recording;
	struct image_set *images;
	bool borrows_images;
	struct timeline *timeline;
	struct trace *trace; /* NULL if there is no hardware trace to decode */
	struct wall *wall;   /* NULL without --wall; of several recordings, the first's */
	/*
	 * Of several recordings merged. `recording` then has their events and sums but no records, and
	 * `timeline` and `trace` are only the first; profile_build reads them all.
	 */
	struct session_part *parts;
	size_t part_count;
	bool spans_machines;   /* or boots */
	uint64_t renewal_time; /* what session_follow last took for a timeline, in nanoseconds */
};

/* Close the session even after an error. A zeroed one may be closed. */
struct error *session_open(struct session *session, const struct session_options *options,
                           struct runtime *runtime) MUST_CHECK;

/* Only the recording's header, for commands that read no sample. */
struct error *session_open_recording(struct session *session, const struct session_options *options,
                                     struct runtime *runtime) MUST_CHECK;

/* Opens the rest after that. With `follows`, a pipe is left open if recording_is_arriving. */
struct error *session_open_rest(struct session *session, const struct session_options *options,
                                bool follows) MUST_CHECK;

/*
 * Waits for more of an open pipe. `renewed` tells whether the session has a new timeline, which
 * leaves no mapping and no symbol of JIT code valid.
 */
struct error *session_follow(struct session *session, bool *renewed) MUST_CHECK;

void session_close(struct session *session);

/* The sessions of its recordings, one each: itself, unless it merges several. */
size_t session_part_count(const struct session *session);
const struct session *session_part(const struct session *session, size_t index);

static inline size_t session_event_count(const struct session *session)
{
	return session->recording.events.count;
}

static inline const struct event *session_event(const struct session *session, uint32_t event)
{
	return &session->recording.events.items[event];
}

/* Tells the runtime of what the samples miss, once all are read. selection_parse calls it. */
void session_warn_of_losses(const struct session *session);

/* Each fails if the recording lacks these, and says how to record them. */
struct error *session_check_stacks(const struct session *session) MUST_CHECK;
struct error *session_check_switches(const struct session *session) MUST_CHECK;

/* Whether a trace tells of every instruction that ran. */
bool session_has_instruction_trace(const struct session *session);

/* The event that is made of such a trace's instructions; NO_ID if --itrace asks for none. */
uint32_t session_instruction_event(const struct session *session);

/* Whether there is a trace, and no event that may have samples has this SAMPLE_ field. */
bool session_trace_lacks(const struct session *session, uint64_t field);

/* For profiles: a note where the samples made from an instruction trace give misleading shares. */
void session_note_trace_period(const struct session *session);
