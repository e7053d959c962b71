/* Work on several threads, with results and errors that do not depend on how many there are. */
#pragma once

#include "base/error.h"
#include "base/strbuf.h"

#include <pthread.h>
#include <stdatomic.h>

/* `worker` is below the thread count and lets a task use state of its own without locks. */
typedef struct error *parallel_task(void *context, unsigned worker, size_t index);

/*
 * Runs the task for each index below `count`; the caller's thread takes part. After a failure no
 * later index is started, and the error of the lowest failed index is returned.
 */
struct error *parallel_for(unsigned threads, size_t count, parallel_task *task, void *context)
    MUST_CHECK;

/* Runs a task that cannot fail for each index, as parallel_for does. */
void parallel_each(unsigned threads, size_t count,
                   void (*task)(void *context, unsigned worker, size_t index), void *context);

struct output;
typedef struct error *parallel_printer(void *context, unsigned worker, size_t index,
                                       struct strbuf *text);

/* Runs like parallel_for and writes each index's text in order, holding only a few at a time. */
struct error *parallel_print(unsigned threads, size_t count, parallel_printer *printer,
                             void *context, struct output *output) MUST_CHECK;

/* A job is a function that runs beside its starter. A zeroed job counts as finished. */
struct job {
	pthread_t thread;
	bool running;
	void (*function)(void *argument);
	void *argument;
};

/* Runs the function at once if no thread can be had. The job must not move until waited for. */
void job_start(struct job *job, void (*function)(void *argument), void *argument);

/* Returns false, and runs nothing, if no thread can be had. */
bool job_try_start(struct job *job, void (*function)(void *argument), void *argument);
void job_wait(struct job *job);

static inline pthread_mutex_t *lock_mutex(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void unlock_mutex(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the scope. */
#define LOCK_SCOPE(mutex) \
	AUTO(unlock_mutex) __attribute__((unused)) pthread_mutex_t *scope_lock = lock_mutex(mutex)

/* Lazy set-up of part of a shared object. A zeroed one has not run. */
struct once {
	atomic_bool done;
	atomic_uint turn; /* a futex, since each of many thousand images has a dozen of these */
};

void once_run_locked(struct once *once, void (*function)(void *argument), void *argument);

static inline void once_run(struct once *once, void (*function)(void *argument), void *argument)
{
	if (UNLIKELY(!atomic_load_explicit(&once->done, memory_order_acquire)))
		once_run_locked(once, function, argument);
}
