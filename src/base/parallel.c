#include "base/parallel.h"

#include "base/alloc.h"
#include "base/output.h"
#include "base/vec.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *run_job(void *argument)
{
	struct job *job = argument;
	job->function(job->argument);
	return NULL;
}

bool job_try_start(struct job *job, void (*function)(void *argument), void *argument)
{
	*job = (struct job){.function = function, .argument = argument};
	job->running = pthread_create(&job->thread, NULL, run_job, job) == 0;
	return job->running;
}

void job_start(struct job *job, void (*function)(void *argument), void *argument)
{
	if (!job_try_start(job, function, argument))
		function(argument);
}

void job_wait(struct job *job)
{
	if (job->running)
		pthread_join(job->thread, NULL);
	job->running = false;
}

enum {
	ONCE_UNCLAIMED,
	ONCE_RUNNING,
	ONCE_AWAITED,
	ONCE_OVER,
};

void once_run_locked(struct once *once, void (*function)(void *argument), void *argument)
{
	unsigned turn = ONCE_UNCLAIMED;
	if (atomic_compare_exchange_strong(&once->turn, &turn, ONCE_RUNNING)) {
		function(argument);
		atomic_store_explicit(&once->done, true, memory_order_release);
		if (atomic_exchange(&once->turn, ONCE_OVER) == ONCE_AWAITED)
			syscall(SYS_futex, &once->turn, FUTEX_WAKE_PRIVATE, INT_MAX);
		return;
	}
	for (; turn != ONCE_OVER; turn = once->turn)
		if (turn == ONCE_AWAITED ||
		    atomic_compare_exchange_strong(&once->turn, &turn, ONCE_AWAITED))
			syscall(SYS_futex, &once->turn, FUTEX_WAIT_PRIVATE, ONCE_AWAITED, NULL);
}

struct loop {
	parallel_task *task;
	void *context;
	atomic_size_t next, end;
	atomic_uint workers;
	pthread_mutex_t lock;
	struct error *error;
};

static void record_failure(struct loop *loop, size_t index, struct error *error)
{
	LOCK_SCOPE(&loop->lock);
	if (index < loop->end) {
		error_free(loop->error);
		loop->error = error;
		loop->end = index;
	} else {
		error_free(error);
	}
}

static void work(void *argument)
{
	struct loop *loop = argument;
	unsigned worker = loop->workers++;
	for (size_t index; (index = loop->next++) < loop->end;) {
		struct error *error = loop->task(loop->context, worker, index);
		if (error)
			record_failure(loop, index, error);
	}
}

struct error *parallel_for(unsigned threads, size_t count, parallel_task *task, void *context)
{
	struct loop loop = {
	    .task = task, .context = context, .end = count, .lock = PTHREAD_MUTEX_INITIALIZER};
	size_t workers = MIN(threads, count);
	AUTO_FREE struct job *jobs = NEW_ARRAY(struct job, workers);
	for (size_t i = 1; i < workers; i++)
		if (!job_try_start(&jobs[i], work, &loop))
			break;
	work(&loop);
	for (size_t i = 1; i < workers; i++)
		job_wait(&jobs[i]);
	return loop.error;
}

struct infallible {
	void (*task)(void *context, unsigned worker, size_t index);
	void *context;
};

static struct error *run_infallible(void *context, unsigned worker, size_t index)
{
	const struct infallible *call = context;
	call->task(call->context, worker, index);
	return NULL;
}

void parallel_each(unsigned threads, size_t count,
                   void (*task)(void *context, unsigned worker, size_t index), void *context)
{
	struct infallible call = {task, context};
	error_free(parallel_for(threads, count, run_infallible, &call));
}

enum {
	SLOTS_OF_THREAD = 8,
	WAITING_BYTES_OF_THREAD = 1 << 20,
	LARGEST_SPARE_TEXT = 4 << 20,
};

struct text_slot {
	struct strbuf text;
	bool ready, failed;
};

/* Index i uses slot i % slot_count, once index i - slot_count has been written. */
struct print_queue {
	parallel_printer *printer;
	void *context;
	struct output *output;
	struct text_slot *slots;
	size_t slot_count, written;
	size_t waiting_bytes, most_waiting_bytes; /* of the texts that are ready */
	VEC(struct strbuf) spare_texts;           /* a stack, so that few ever grow large */
	bool writing, stopped;
	pthread_mutex_t lock;
	pthread_cond_t slot_freed;
};

/* Called with the lock, which it drops while it writes. */
static struct error *write_ready_texts(struct print_queue *queue)
{
	struct error *error = NULL;
	queue->writing = true;
	while (!queue->stopped) {
		struct text_slot *slot = &queue->slots[queue->written % queue->slot_count];
		if (!slot->ready)
			break;
		size_t size = slot->text.size;
		pthread_mutex_unlock(&queue->lock);
		error = output_write(queue->output, &slot->text);
		if (size > LARGEST_SPARE_TEXT)
			strbuf_free(&slot->text);
		pthread_mutex_lock(&queue->lock);
		queue->stopped = error || slot->failed;
		queue->waiting_bytes -= size;
		vec_push(&queue->spare_texts, slot->text);
		*slot = (struct text_slot){0};
		queue->written++;
		pthread_cond_broadcast(&queue->slot_freed);
	}
	queue->writing = false;
	return error;
}

static bool is_too_far_ahead(const struct print_queue *queue, size_t index)
{
	return index >= queue->written + queue->slot_count ||
	       (index > queue->written && queue->waiting_bytes > queue->most_waiting_bytes);
}

/* Gives an empty text to fill. Returns false if printing has stopped. */
static bool wait_for_slot(struct print_queue *queue, size_t index, struct strbuf *text)
{
	LOCK_SCOPE(&queue->lock);
	while (!queue->stopped && is_too_far_ahead(queue, index))
		pthread_cond_wait(&queue->slot_freed, &queue->lock);
	if (!queue->stopped && queue->spare_texts.count)
		*text = queue->spare_texts.items[--queue->spare_texts.count];
	return !queue->stopped;
}

static struct error *print_one(void *context, unsigned worker, size_t index)
{
	struct print_queue *queue = context;
	struct strbuf text = {0};
	if (!wait_for_slot(queue, index, &text))
		return NULL;
	struct text_slot *slot = &queue->slots[index % queue->slot_count];
	struct error *error = queue->printer(queue->context, worker, index, &text);
	LOCK_SCOPE(&queue->lock);
	*slot = (struct text_slot){.text = text, .ready = true, .failed = error != NULL};
	queue->waiting_bytes += text.size;
	struct error *write_error = queue->writing ? NULL : write_ready_texts(queue);
	if (!error)
		return write_error;
	error_free(write_error);
	return error;
}

struct error *parallel_print(unsigned threads, size_t count, parallel_printer *printer,
                             void *context, struct output *output)
{
	struct print_queue queue = {
	    .printer = printer,
	    .context = context,
	    .output = output,
	    .slot_count = (size_t)threads * SLOTS_OF_THREAD,
	    .most_waiting_bytes = (size_t)threads * WAITING_BYTES_OF_THREAD,
	    .lock = PTHREAD_MUTEX_INITIALIZER,
	    .slot_freed = PTHREAD_COND_INITIALIZER,
	};
	queue.slots = NEW_ARRAY(struct text_slot, queue.slot_count);
	struct error *error = parallel_for(threads, count, print_one, &queue);
	for (size_t i = 0; i < queue.slot_count; i++)
		strbuf_free(&queue.slots[i].text);
	free(queue.slots);
	vec_each (text, &queue.spare_texts)
		strbuf_free(text);
	vec_free(&queue.spare_texts);
	return error;
}
