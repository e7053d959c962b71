#include "record/recorder/ring_queue.h"

#include "base/file.h"
#include "perfdata/records.h"
#include "perfdata/sample.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum {
	KEPT_CAPACITY = 16 << 20,
	/* Past the first of these sizes copies get ever shorter; at the second the rings must wait. */
	LONG_QUEUE = 64 << 20,
	FULL_QUEUE = 192 << 20,
	HALVING_STEP = 8 << 20,
	SHORTEST_COPY = 256,
	MOST_PEEKS = 4,
	SHORT_SLICE = 500000, /* in nanoseconds */
};

/* There is no lock, since a thread that waits for a CPU while holding it would stop the other. */
struct ring_queue {
	ring_vec *rings;
	int poll_fd, news_fd, request_fd, answer_fd;
	pthread_t thread;
	bool is_running;
	_Atomic bool must_stop;
	_Atomic size_t hangups;
	_Atomic uint64_t handovers; /* orders the uses of `taken` */
	struct queued_records taken;

	/* Only the thread uses these, and the rings. */
	struct queued_records filling;
	struct ring_content *contents; /* by ring */
	struct sample_reader reader;
	struct strbuf scratch;
};

static size_t longest_copy(size_t queued)
{
	if (queued < LONG_QUEUE)
		return RECORD_MAX_SIZE;
	return MAX((size_t)(32 << 10) >> MIN((queued - LONG_QUEUE) / HALVING_STEP, 16), SHORTEST_COPY);
}

/* A copy that the kernel did not fill keeps a spare word, which tells that it was not cut. */
static void add_sample(struct queued_records *queued, struct bytes whole,
                       const struct sample *sample)
{
	struct strbuf *out = &queued->bytes;
	size_t begin = out->size;
	uint64_t filled = MIN(sample->user_stack.size, longest_copy(begin));
	bool is_shortened = filled < sample->user_stack.size;
	uint64_t space = is_shortened ? filled : MIN(align_up(filled + 1, 8), sample->user_stack_space);
	const uint8_t *copy = sample->user_stack.data, *rest = copy + sample->user_stack_space + 8;
	queued->shortened += is_shortened;
	strbuf_add(out, whole.data, copy - 8 - whole.data);
	strbuf_add(out, &space, sizeof space);
	strbuf_add(out, copy, space);
	strbuf_add(out, &filled, sizeof filled);
	strbuf_add(out, rest, whole.data + whole.size - rest);
	uint16_t size = out->size - begin;
	memcpy(out->data + begin + 6, &size, sizeof size);
}

static void add_record(struct ring_queue *queue, struct bytes whole)
{
	struct queued_records *queued = &queue->filling;
	struct record record = record_in_memory(whole);
	const struct sample *sample = &queue->reader.sample;
	struct record_trailer trailer = {0};
	struct cursor fields;
	bool is_sample = sample_parse_quietly(&queue->reader, &record);
	if (record.type != RECORD_SAMPLE)
		error_free(record_split(queue->reader.recording, &record, &fields, &trailer));
	vec_push(&queued->order,
	         (struct sort_pair){is_sample ? sample->time : trailer.time, queued->bytes.size});
	if (is_sample && sample->user_stack_space)
		add_sample(queued, whole, sample);
	else
		strbuf_add(&queued->bytes, whole.data, whole.size);
}

/* If no ring has grown between two looks at all, they were all like this at one moment. */
static void peek_at_once(struct ring_queue *queue)
{
	bool has_grown = true;
	for (int peeks = 0; has_grown && peeks < MOST_PEEKS; peeks++) {
		has_grown = !peeks;
		for (size_t i = 0; i < queue->rings->count; i++) {
			struct ring_content content = ring_peek(&queue->rings->items[i]);
			has_grown |= content.size != queue->contents[i].size;
			queue->contents[i] = content;
		}
	}
}

static void empty_rings(struct ring_queue *queue)
{
	peek_at_once(queue);
	for (size_t i = 0; i < queue->rings->count; i++) {
		struct ring *ring = &queue->rings->items[i];
		const struct ring_content *content = &queue->contents[i];
		for (uint64_t offset = 0; offset < content->size && !queue->filling.is_damaged;) {
			struct bytes whole = ring_next_record(content, &offset, &queue->scratch);
			queue->filling.is_damaged = !whole.size;
			if (whole.size)
				add_record(queue, whole);
		}
		queue->filling.was_full |= ring_peek(ring).size + RECORD_MAX_SIZE > ring->data_size;
		ring_release(ring, content);
	}
}

void ask_for_quick_wakeups(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = {.size = sizeof attr, .nice = getpriority(PRIO_PROCESS, 0), .runtime = SHORT_SLICE};
	if (sched_getscheduler(0) != SCHED_OTHER)
		return;
	syscall(SYS_sched_setattr, 0, &attr, 0);
	setpriority(PRIO_PROCESS, 0, -NZERO); /* only a privileged user gets it */
}

static void hand_over(struct ring_queue *queue)
{
	eventfd_read(queue->request_fd, &(eventfd_t){0});
	queue->handovers++;
	struct queued_records empty = queue->taken;
	queue->taken = queue->filling;
	queue->filling = empty;
	queue->handovers++;
	eventfd_write(queue->answer_fd, 1);
}

static void *keep_rings_empty(void *argument)
{
	struct ring_queue *queue = argument;
	ask_for_quick_wakeups();
	for (;;) {
		struct epoll_event ready[64];
		int count = epoll_wait(queue->poll_fd, ready, ARRAY_COUNT(ready), -1);
		bool has_news = false, is_asked = false;
		for (int i = 0; i < count; i++) {
			is_asked |= ready[i].data.fd == queue->request_fd;
			if (ready[i].events & (EPOLLHUP | EPOLLERR)) {
				epoll_ctl(queue->poll_fd, EPOLL_CTL_DEL, ready[i].data.fd, NULL);
				queue->hangups++;
				has_news = true;
			}
		}
		if (queue->must_stop)
			return NULL;
		if (is_asked || queue->filling.bytes.size < FULL_QUEUE)
			empty_rings(queue);
		if (is_asked)
			hand_over(queue);
		if (has_news || queue->filling.bytes.size >= WORTH_TAKING)
			eventfd_write(queue->news_fd, 1);
	}
}

struct error *ring_queue_open(struct ring_queue **result, ring_vec *rings,
                              const struct recording *layout, uint64_t priority)
{
	struct ring_queue *queue = *result = NEW(struct ring_queue);
	queue->rings = rings;
	queue->contents = NEW_ARRAY(struct ring_content, rings->count);
	sample_reader_init(&queue->reader, layout);
	queue->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	queue->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	queue->request_fd = eventfd(0, EFD_CLOEXEC);
	queue->answer_fd = eventfd(0, EFD_CLOEXEC);
	struct epoll_event interest = {.events = EPOLLIN, .data.fd = queue->request_fd};
	if (queue->poll_fd < 0 || queue->news_fd < 0 || queue->request_fd < 0 || queue->answer_fd < 0 ||
	    epoll_ctl(queue->poll_fd, EPOLL_CTL_ADD, queue->request_fd, &interest) != 0)
		return error_errno(errno, "cannot wait for samples (see 'ulimit -n')");
	/* Signals are for the thread that runs the command. */
	sigset_t all, former;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	int reason = pthread_create(&queue->thread, NULL, keep_rings_empty, queue);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	queue->is_running = !reason;
	/* The recorder tells of a refusal when it asks for its own. */
	if (priority && !reason)
		pthread_setschedparam(queue->thread, SCHED_FIFO,
		                      &(struct sched_param){MIN(priority + 1, 99)});
	return reason ? error_errno(reason, "cannot start a thread (--call-graph fp needs none)")
	              : NULL;
}

static void queued_records_free(struct queued_records *queued)
{
	strbuf_free(&queued->bytes);
	vec_free(&queued->order);
}

void ring_queue_close(struct ring_queue **handle)
{
	struct ring_queue *queue = *handle;
	if (!queue)
		return;
	if (queue->is_running) {
		queue->must_stop = true;
		eventfd_write(queue->request_fd, 1);
		pthread_join(queue->thread, NULL);
	}
	close_fd(&queue->poll_fd);
	close_fd(&queue->news_fd);
	close_fd(&queue->request_fd);
	close_fd(&queue->answer_fd);
	queued_records_free(&queue->taken);
	queued_records_free(&queue->filling);
	sample_reader_free(&queue->reader);
	strbuf_free(&queue->scratch);
	free(queue->contents);
	free(queue);
	*handle = NULL;
}

int ring_queue_poll_fd(const struct ring_queue *queue)
{
	return queue->poll_fd;
}

int ring_queue_news_fd(const struct ring_queue *queue)
{
	return queue->news_fd;
}

size_t ring_queue_take_news(struct ring_queue *queue)
{
	eventfd_read(queue->news_fd, &(eventfd_t){0});
	return atomic_exchange(&queue->hangups, 0);
}

const struct queued_records *ring_queue_take(struct ring_queue *queue)
{
	struct queued_records *taken = &queue->taken;
	if (taken->bytes.size > KEPT_CAPACITY)
		queued_records_free(taken);
	*taken = (struct queued_records){.bytes = taken->bytes, .order = taken->order};
	taken->bytes.size = taken->order.count = 0;
	queue->handovers++;
	eventfd_write(queue->request_fd, 1);
	while (eventfd_read(queue->answer_fd, &(eventfd_t){0}) != 0)
		continue; /* a signal came */
	queue->handovers++;
	sort_pairs(taken->order.items, taken->order.count);
	return taken;
}
