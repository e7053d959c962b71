/*
 * The model of --wall. It adds an event whose periods are nanoseconds of threads' lives, and says
 * what each recorded sample weighs in it: a wait its length, and a sample on a CPU its share of the
 * thread's time there. What is not plain running gets a frame of its own, such as [lock].
 */
#pragma once

#include "query/selection.h"
#include "timeline/switch_waits.h"

#define WALL_EVENT_NAME "wall-time"

/* The frames that the model adds. Those before these are the kinds of wait. */
enum wall_frame {
	FRAME_OF_SAMPLE = WAIT_NONE, /* none is added */
	FRAME_IN_KERNEL = WAIT_KINDS,
	FRAME_NOT_SAMPLED,
	WALL_FRAMES,
};

struct wall_part {
	uint64_t length;
	unsigned frame; /* enum wait_kind or enum wall_frame */
	uint64_t time;  /* its end */
	bool is_span;   /* it lasted for all of its length, and is no sample of a moment */
};

static inline enum wait_kind wall_part_kind(struct wall_part part)
{
	return part.frame < WAIT_KINDS ? part.frame : WAIT_NONE;
}

/* One long wait is neither rare nor unsure, so it counts as the samples that 4 kHz would give. */
static inline uint64_t wall_part_samples(struct wall_part part)
{
	const uint64_t interval = 250000;
	return part.is_span ? (part.length - 1) / interval + 1 : 1;
}

/* Takes the next piece off a part, so that none crosses a quantum or an end of the selected times.
 */
struct wall_part wall_part_cut(struct wall_part *part, uint64_t quantum,
                               const struct selection *selection);

/* Time for which there is no sample, and so no stack. */
struct loose_time {
	int32_t pid, tid;
	struct wall_part part;
};

struct wall_thread {
	int32_t pid, tid;
	uint64_t running, runnable, blocked;
	uint64_t last_time;
	size_t first_window, window_count;
};

/* Spans of one thread, joined until they hold enough samples to divide their running among. */
struct wall_stretch {
	uint64_t running;
	uint64_t period; /* of its samples */
	uint64_t kernel; /* unsampled time that goes under its samples */
};

/* One span. On a crowded machine a stretch lasts for seconds, too long to divide `runnable` in. */
struct wall_window {
	uint64_t end;
	uint64_t runnable;
	uint64_t period; /* of its samples */
	struct wall_stretch stretch;
};

struct wall {
	uint32_t event;
	const struct session *session;
	const struct event *cpu_event; /* NULL if nothing samples threads that run */
	bool has_spans;                /* else the periods of a clock are all that is known */
	struct mapping frames[WALL_FRAMES];
	struct key_table thread_ids; /* tid */
	VEC(struct wall_thread) threads;
	VEC(struct wall_window) windows;
	struct switch_waits switch_waits; /* empty if the recording has its waits as samples */
	VEC(struct loose_time) loose;
	struct key_table dropped; /* tid */
};

/* Adds the images of the frames. A merged session's cannot be added to later. */
void wall_add_images(struct image_set *images);

/* Returns the kind of wait whose frame is in the image, or WAIT_NONE. */
enum wait_kind wall_kind_of_image(const struct image *image);

/* Sets the session's `wall`. Fails if the recording does not tell of waits. */
struct error *wall_open(struct session *session) MUST_CHECK;
void wall_free(struct wall *wall);

/* Visits those samples of one of the recording's chunks that may weigh something. */
struct error *wall_visit(const struct wall *wall, struct sample_reader *reader,
                         const struct chunk *chunk, sample_visitor *visit, void *context)
    MUST_CHECK;

enum {
	MOST_WALL_PARTS = 3
};

/* Returns the number of parts. `kinds` is a worker's cache, and starts as KEY_TABLE(1, 1). */
size_t wall_weigh(const struct wall *wall, struct key_table *kinds,
                  struct timeline_reader *timeline, const struct sample *sample,
                  struct wall_part parts[MOST_WALL_PARTS]);

/* A thread's whole time, whatever is selected. */
struct thread_total {
	int32_t pid, tid;
	const char *name;
	uint64_t running, runnable, blocked;
	bool is_idle; /* it hardly ran, next to the busiest */
};

typedef VEC(struct thread_total) thread_total_vec;

/* Lists the threads of all the session's recordings, those that ran longest first. */
void wall_list_threads(const struct session *session, struct arena *arena,
                       thread_total_vec *threads);

/* Makes the idle threads of a session with one recording weigh nothing. Returns their number. */
size_t wall_drop_idle_threads(struct session *session);
