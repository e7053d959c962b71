#include "record/recorder/feed.h"

#include "base/file.h"
#include "base/text.h"
#include "image/jit/jit.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

enum {
	/* Images are read again after so many seconds, which frees those that are out of use. */
	LIBRARY_LIFE = 60,
	MOST_MESSAGES = 100,
};

static void run_recorder(void *context)
{
	struct live_feed *feed = context;
	feed->failure = recorder_run(feed->recorder, feed->stop_fd, &(enum recorder_stop){STOP_ASKED});
	eventfd_write(feed->ended_fd, 1);
}

struct error *live_feed_open(struct live_feed *feed, const struct record_options *record,
                             const struct session_options *reading, struct runtime *runtime)
{
	feed->runtime = runtime;
	feed->options = *reading;
	feed->record = record;
	TRY(recorder_plan(&feed->recorder, record, 0, runtime));
	if ((feed->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
	    (feed->ended_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		return error_errno(errno, "cannot wait for samples");
	TRY(recorder_open(feed->recorder));
	TRY(recorder_begin(feed->recorder, NULL));
	if (!job_try_start(&feed->job, run_recorder, feed))
		return error_new("cannot start a thread to read the samples (see 'ulimit -u')");
	struct sched_param priority = {MIN(record->priority, 100)};
	int refusal =
	    record->priority ? pthread_setschedparam(feed->job.thread, SCHED_FIFO, &priority) : 0;
	return refusal ? error_errno(refusal, "cannot take the real-time priority of -r") : NULL;
}

bool live_feed_wait(const struct live_feed *feed, int other_fd, int milliseconds)
{
	struct pollfd watched[] = {{feed->ended_fd, POLLIN, 0}, {other_fd, POLLIN, 0}};
	return poll(watched, ARRAY_COUNT(watched), milliseconds) > 0 && watched[0].revents;
}

struct error *live_feed_stop(struct live_feed *feed)
{
	if (!feed->job.running)
		return NULL;
	eventfd_write(feed->stop_fd, 1);
	job_wait(&feed->job);
	struct error *later = recorder_finish(feed->recorder, &(struct record_totals){0});
	if (feed->failure)
		error_free(later);
	return feed->failure ?: later;
}

static struct error *open_snapshot(struct live_feed *feed, uint64_t since, bool is_library)
{
	AUTO(close_fd) int fd = -1;
	struct record_totals totals;
	TRY(recorder_snapshot(feed->recorder, since, &fd, is_library ? &totals : &feed->totals));
	snprintf(feed->path, sizeof feed->path, "/proc/self/fd/%d", fd);
	feed->options.path = feed->path;
	feed->options.images.is_live = true;
	feed->options.lent_images = feed->library.images;
	/* After the snapshot, so that the files know all the code that its samples are in. */
	if (!is_library)
		image_set_refresh_jit(feed->library.images);
	struct session *session = is_library ? &feed->library : &feed->session;
	TRY(session_open(session, &feed->options, feed->runtime));
	session->recording.path = "the live recording";
	return NULL;
}

struct error *live_feed_advance(struct live_feed *feed, bool only_new)
{
	uint64_t now = monotonic_now(), since = only_new ? feed->totals.read_at : 0;
	session_close(&feed->session);
	if (!feed->library.images || (now - feed->library_time) / 1e9 > LIBRARY_LIFE) {
		session_close(&feed->library);
		TRY(open_snapshot(feed, UINT64_MAX, true));
		feed->library_time = now;
	}
	TRY(open_snapshot(feed, since, false));
	held_files_update(&feed->held, feed->library.images);
	feed->since = MAX(since, feed->totals.kept_since);
	return NULL;
}

static bool is_new_kind(struct live_feed *feed, const char *text)
{
	AUTO(strbuf_free) struct strbuf kind = {0};
	for (; *text; text++)
		if (!isdigit((unsigned char)*text))
			strbuf_putc(&kind, *text);
	size_t known = feed->said.entries.count;
	return known < MOST_MESSAGES && interner_add_string(&feed->said, strbuf_string(&kind)) == known;
}

static void say_messages(struct live_feed *feed)
{
	vec_each (message, &feed->unsaid)
		runtime_say(feed->runtime, message->severity, "%s", message->text);
	messages_free(&feed->unsaid);
}

void live_feed_sift_messages(struct live_feed *feed, bool says)
{
	AUTO(messages_free) message_vec taken = runtime_take_messages(feed->runtime);
	vec_each (message, &taken)
		if (is_new_kind(feed, message->text))
			vec_push(&feed->unsaid,
			         (struct message){message->severity, .text = xstrdup(message->text)});
	if (says)
		say_messages(feed);
}

void live_feed_close(struct live_feed *feed)
{
	error_free(live_feed_stop(feed));
	say_messages(feed);
	interner_free(&feed->said);
	session_close(&feed->session);
	session_close(&feed->library);
	held_files_free(&feed->held);
	recorder_close(&feed->recorder);
	close_fd(&feed->stop_fd);
	close_fd(&feed->ended_fd);
}

static void describe_target(const struct target_options *target, struct strbuf *text)
{
	const char *const parts[][2] = {{"process", target->pids},
	                                {"thread", target->tids},
	                                {"user", target->user},
	                                {"CPU", target->cpus},
	                                {"cgroup", target->cgroups}};
	size_t start = text->size;
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
		if (!parts[i][1])
			continue;
		strbuf_printf(text, "%s%s ", text->size > start ? ", " : "", parts[i][0]);
		strbuf_puts_visible(text, parts[i][1]);
	}
	if (text->size == start)
		strbuf_puts(text, "all CPUs");
}

void live_feed_describe(const struct live_feed *feed, struct strbuf *text)
{
	const struct record_totals *totals = &feed->totals;
	double seconds = (totals->read_at - MIN(feed->since, totals->read_at)) / 1e9;
	uint64_t samples = feed->session.recording.record_counts[RECORD_SAMPLE];
	strbuf_printf(text, "Last %.1f s of ", seconds);
	describe_target(&feed->record->target, text);
	strbuf_printf(text, ", %.0f samples/s, lost: %" PRIu64, seconds ? samples / seconds : 0,
	              totals->lost);
	if (totals->lost)
		strbuf_printf(text, " (%.1f%%; see -m, -F)",
		              100.0 * totals->lost / (totals->lost + totals->samples));
	if (totals->throttles)
		strbuf_printf(text, ", throttled: %" PRIu64, totals->throttles);
}
