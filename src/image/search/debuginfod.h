/* Files from the servers that $DEBUGINFOD_URLS names. Without that, nothing is loaded or sent. */
#pragma once

#include "base/build_id.h"
#include "base/runtime.h"

/* It is ready when zeroed, with `runtime` set. It is thread-safe: requests take turns. */
struct debuginfod {
	struct runtime *runtime;
	pthread_mutex_t lock;
	struct debuginfod_session *session;
	bool has_given_up; /* after one failure to reach a server, so that the wait is not repeated */
};

enum fetch_kind {
	FETCH_BINARY,
	FETCH_DEBUG_FILE,
	FETCH_SOURCE,
};

/* Returns the path of the file in the client's cache, for the caller to free; or NULL. */
char *debuginfod_fetch(struct debuginfod *debuginfod, enum fetch_kind kind,
                       const struct build_id *id, const char *source_path);

/* $DEBUGINFOD_URLS; NULL if it names no server. */
const char *debuginfod_servers(void);

/* Loads the library, only to tell whether that works. No server is asked. */
struct error *debuginfod_check(void) MUST_CHECK;

void debuginfod_close(struct debuginfod *debuginfod);
