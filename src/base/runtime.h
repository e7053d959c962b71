/*
 * The runtime is what every layer shares during one command: the thread count, the messages for the
 * user, the files that were read and the progress line. All of it is thread-safe.
 */
#pragma once

#include "base/error.h"
#include "base/inputs.h"
#include "base/interner.h"
#include "base/vec.h"

#include <pthread.h>
#include <stdatomic.h>

enum severity {
	SEVERITY_DETAIL,  /* shown with -v */
	SEVERITY_NOTE,    /* hidden by -q */
	SEVERITY_WARNING, /* the result may not be what the user expects */
	SEVERITY_DAMAGE,  /* an input is bad: what can be saved is shown, and the exit status is 1 */
};

struct message {
	enum severity severity;
	char *text;
	uint32_t first, last, recordings; /* private: those that it is about, and how many */
};

typedef VEC(struct message) message_vec;

struct runtime {
	unsigned threads;
	bool skips_details; /* nobody will see them, and there may be some for every binary */
	pthread_mutex_t lock;
	message_vec messages;
	struct interner queued;      /* the severity and text of each */
	struct interner recordings;  /* the paths of all that were opened */
	_Atomic(const char *) stage; /* a string literal; NULL between stages */
	_Atomic uint64_t done, total;
	struct inputs inputs;
};

/* A thread count of 0 means as many as there are cores to run on. */
void runtime_init(struct runtime *runtime, unsigned threads);
void runtime_free(struct runtime *runtime);

/* Queues a message. Repeats are dropped. */
void runtime_say(struct runtime *runtime, enum severity severity, const char *format, ...)
    PRINTF_LIKE(3);

void runtime_add_recording(struct runtime *runtime, const char *path);

/*
 * For a text that does not name its recording. That name is put before it, unless the same is said
 * of all the command's recordings. `path` may be NULL.
 */
void runtime_say_about(struct runtime *runtime, const char *path, enum severity severity,
                       const char *format, ...) PRINTF_LIKE(4);

/* Queues the message of an error that does not stop the command, and frees it. NULL is ignored. */
void runtime_say_error(struct runtime *runtime, enum severity severity, struct error *error);

/* Takes the queued messages, in an order that does not depend on threads. */
message_vec runtime_take_messages(struct runtime *runtime);
void messages_free(message_vec *messages);

/* Names the work under way; `total` is its size in any unit, or 0 if unknown. */
void progress_begin(struct runtime *runtime, const char *stage, uint64_t total);

static inline void progress_advance(struct runtime *runtime, uint64_t amount)
{
	atomic_fetch_add_explicit(&runtime->done, amount, memory_order_relaxed);
}
