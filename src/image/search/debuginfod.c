#include "image/search/debuginfod.h"

#include "base/clock.h"
#include "base/library.h"
#include "base/parallel.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

enum {
	SILENCE_SECONDS = 15,   /* unless $DEBUGINFOD_TIMEOUT says otherwise */
	DOWNLOAD_SECONDS = 600, /* and $DEBUGINFOD_MAXTIME */
};

#define PACKAGE "libdebuginfod1"
static const char *const library_names[] = {"libdebuginfod.so.1", NULL};

struct client;
typedef int find_function(struct client *, const unsigned char *id, int size, char **path);

struct debuginfod_session {
	struct client *(*debuginfod_begin)(void);
	void (*debuginfod_end)(struct client *);
	find_function *debuginfod_find_executable, *debuginfod_find_debuginfo;
	int (*debuginfod_find_source)(struct client *, const unsigned char *id, int size,
	                              const char *source_path, char **path);
	void (*debuginfod_set_progressfn)(struct client *, int (*)(struct client *, long, long));
	const char *(*debuginfod_get_url)(struct client *);
	void (*debuginfod_set_user_data)(struct client *, void *);

	struct client *client;
	struct runtime *runtime;
	double silence_limit, time_limit; /* seconds */
	double started, last_heard;
	long received;
	bool timed_out;
};

static int on_progress(struct client *client, long received, long total)
{
	/* The callback gets only the client, so the function that leads from it is looked up anew. */
	static const struct library_function getter = {"debuginfod_get_user_data", 0};
	struct debuginfod_session *(*get_session)(struct client *);
	struct error *error =
	    library_load(library_names, PACKAGE, &getter, 1, (void *)&get_session, NULL);
	if (error) {
		error_free(error);
		return 1;
	}
	struct debuginfod_session *session = get_session(client);
	double now = (double)clock_now(CLOCK_MONOTONIC) / SECOND;
	/* Until a server sends the file, the first number counts polls. Its size may stay unknown. */
	if ((total > 0 || session->debuginfod_get_url(client)) && received != session->received) {
		session->received = received;
		session->last_heard = now;
		session->runtime->total = total;
		session->runtime->done = MIN(received, total);
	}
	session->timed_out = now - session->last_heard > session->silence_limit ||
	                     now - session->started > session->time_limit;
	return session->timed_out;
}

static struct error *load(struct debuginfod_session *session)
{
	static const struct library_function functions[] = {
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_begin),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_end),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_find_executable),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_find_debuginfo),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_find_source),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_set_progressfn),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_get_url),
	    LIBRARY_FUNCTION(struct debuginfod_session, debuginfod_set_user_data),
	};
	return library_load(library_names, PACKAGE, functions, ARRAY_COUNT(functions), session, NULL);
}

struct error *debuginfod_check(void)
{
	return load(&(struct debuginfod_session){0});
}

/* As for the library, zero or less means no limit. */
static double limit_of(const char *variable, double fallback)
{
	const char *text = getenv(variable);
	double seconds;
	if (!text || !text_to_double(text, &seconds))
		return fallback;
	return seconds > 0 ? seconds : INFINITY;
}

static struct error *open_session(struct debuginfod *debuginfod)
{
	struct debuginfod_session session = {.runtime = debuginfod->runtime};
	TRY(load(&session));
	session.client = session.debuginfod_begin();
	if (!session.client)
		return error_new("the client could not be started");
	session.debuginfod_set_progressfn(session.client, on_progress);
	session.silence_limit = limit_of("DEBUGINFOD_TIMEOUT", SILENCE_SECONDS);
	session.time_limit = limit_of("DEBUGINFOD_MAXTIME", DOWNLOAD_SECONDS);
	debuginfod->session = memcpy(NEW(struct debuginfod_session), &session, sizeof session);
	session.debuginfod_set_user_data(session.client, debuginfod->session);
	return NULL;
}

static int find(struct debuginfod_session *session, enum fetch_kind kind, const struct build_id *id,
                const char *source_path, char **path)
{
	if (kind == FETCH_SOURCE)
		return session->debuginfod_find_source(session->client, id->bytes, id->size, source_path,
		                                       path);
	return (kind == FETCH_BINARY
	            ? session->debuginfod_find_executable
	            : session->debuginfod_find_debuginfo)(session->client, id->bytes, id->size, path);
}

static struct error *request(struct debuginfod *debuginfod, enum fetch_kind kind,
                             const struct build_id *id, const char *source_path, char **path)
{
	if (!debuginfod->session)
		TRY(open_session(debuginfod));
	struct debuginfod_session *session = debuginfod->session;
	struct runtime *runtime = debuginfod->runtime;
	const char *stage = runtime->stage;
	uint64_t done = runtime->done, total = runtime->total;
	progress_begin(runtime, "Downloading from debuginfod", 0);
	session->started = session->last_heard = (double)clock_now(CLOCK_MONOTONIC) / SECOND;
	session->received = 0;
	int result = find(session, kind, id, source_path, path);
	progress_begin(runtime, stage, total);
	progress_advance(runtime, done);
	if (result >= 0) {
		close(result);
		return NULL;
	}
	*path = NULL;
	if (session->timed_out || result == -ETIME)
		return error_new("no answer in time (DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME set the "
		                 "seconds to wait)");
	/* These are about the one file: not there, larger than allowed, or a relative source path. */
	if (result == -ENOENT || result == -EFBIG || (kind == FETCH_SOURCE && result == -EINVAL))
		return NULL;
	return error_errno(-result, "the request failed");
}

const char *debuginfod_servers(void)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	return servers && servers[strspn(servers, " ")] ? servers : NULL;
}

char *debuginfod_fetch(struct debuginfod *debuginfod, enum fetch_kind kind,
                       const struct build_id *id, const char *source_path)
{
	if (!id->size || !debuginfod_servers())
		return NULL;
	LOCK_SCOPE(&debuginfod->lock);
	if (debuginfod->has_given_up)
		return NULL;
	char *path = NULL;
	struct error *error = request(debuginfod, kind, id, source_path, &path);
	debuginfod->has_given_up = error;
	runtime_say_error(debuginfod->runtime, SEVERITY_WARNING,
	                  error_wrap(error, "going on without debuginfod (DEBUGINFOD_URLS)"));
	return path;
}

void debuginfod_close(struct debuginfod *debuginfod)
{
	if (debuginfod->session)
		debuginfod->session->debuginfod_end(debuginfod->session->client);
	free(debuginfod->session);
}
