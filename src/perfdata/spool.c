#include "perfdata/spool.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/parallel.h"
#include "bundle/reader.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

enum {
	BUFFER_SIZE = 1 << 18
};

struct spool {
	const char *path;
	int from, stop;
	struct job job;
	pthread_mutex_t lock;
	pthread_cond_t grown;
	struct spooled copy;
	uint64_t awaited; /* a size that the copy must pass */
	struct error *error;
	bool defers_interrupt;
};

static struct error *copy_pipe(struct spool *spool)
{
	AUTO_FREE uint8_t *buffer = xmalloc(BUFFER_SIZE);
	for (bool first = true;;) {
		struct pollfd fds[] = {{.fd = spool->from, .events = POLLIN},
		                       {.fd = spool->stop, .events = POLLIN}};
		if (poll(fds, ARRAY_COUNT(fds), -1) < 0 && errno == EINTR)
			continue;
		if (fds[1].revents)
			return NULL;
		ssize_t got = read(spool->from, buffer, BUFFER_SIZE);
		if (got < 0 && (errno == EINTR || errno == EAGAIN))
			continue;
		if (got < 0)
			return error_errno(errno, "%s", spool->path);
		TRY(write_all(spool->copy.fd, "the temporary copy of the input (see TMPDIR)", buffer, got));
		LOCK_SCOPE(&spool->lock);
		spool->copy.size += got;
		/* What does not start as a recording does may never end. */
		if (!got || (first && buffer[0] != 'P' && buffer[0] != '2' && buffer[0] != ZSTD_FIRST_BYTE))
			return NULL;
		first = false;
		if (spool->copy.size > spool->awaited)
			pthread_cond_signal(&spool->grown);
	}
}

static void run(void *argument)
{
	struct spool *spool = argument;
	struct error *error = copy_pipe(spool);
	LOCK_SCOPE(&spool->lock);
	spool->error = error;
	spool->copy.is_whole = true;
	pthread_cond_signal(&spool->grown);
}

struct error *spool_start(int from, const char *path, struct spool **result)
{
	struct spool *spool = *result = NEW(struct spool);
	*spool = (struct spool){.path = path,
	                        .from = from,
	                        .stop = eventfd(0, EFD_CLOEXEC),
	                        .lock = PTHREAD_MUTEX_INITIALIZER,
	                        .grown = PTHREAD_COND_INITIALIZER,
	                        .copy.fd = -1,
	                        .awaited = UINT64_MAX};
	if (spool->stop < 0)
		return error_errno(errno, "%s", path);
	TRY(file_open_temporary(&spool->copy.fd));
	job_start(&spool->job, run, spool);
	return NULL;
}

static void announce_deferral(int number)
{
	(void)number;
	static const char note[] =
	    "hotlens: note: interrupted; the recording is still read to the end of "
	    "its pipe, and Ctrl-C again quits\n";
	int former = errno;
	(void)!write(STDERR_FILENO, note, sizeof note - 1);
	errno = former;
}

static bool replace_interrupt_handler(sighandler_t from, sighandler_t to)
{
	struct sigaction present, next = {.sa_handler = to, .sa_flags = SA_RESETHAND | SA_RESTART};
	return sigaction(SIGINT, NULL, &present) == 0 && present.sa_handler == from &&
	       sigaction(SIGINT, &next, NULL) == 0;
}

void spool_defer_interrupt(struct spool *spool)
{
	spool->defers_interrupt = replace_interrupt_handler(SIG_DFL, announce_deferral);
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	if (spool->defers_interrupt)
		replace_interrupt_handler(announce_deferral, SIG_DFL);
	eventfd_write(spool->stop, 1);
	job_wait(&spool->job);
	error_free(spool->error);
	close_fd(&spool->from);
	close_fd(&spool->stop);
	close_fd(&spool->copy.fd);
	free(spool);
}

struct error *spool_wait(struct spool *spool, uint64_t size, uint64_t until,
                         struct spooled *spooled)
{
	struct timespec end = {(time_t)(until / SECOND), (long)(until % SECOND)};
	LOCK_SCOPE(&spool->lock);
	while (!spool->copy.is_whole &&
	       !pthread_cond_clockwait(&spool->grown, &spool->lock, CLOCK_MONOTONIC, &end))
		continue;
	spool->awaited = size;
	while (!spool->copy.is_whole && spool->copy.size <= size)
		pthread_cond_wait(&spool->grown, &spool->lock);
	spool->awaited = UINT64_MAX;
	*spooled = spool->copy;
	struct error *error = spool->error;
	spool->error = NULL;
	return error;
}
