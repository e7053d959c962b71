/* The channel of --control, through which another program steers `record` or `stat`. */
#pragma once

#include "record/events/selector.h"

struct control {
	int fd, ack_fd;         /* -1 for none; `fd` also once its writers have gone */
	bool skips_first_event; /* the last enable or disable named another */
};

#define CONTROL_INIT ((struct control){.fd = -1, .ack_fd = -1})

enum control_command {
	CONTROL_NONE, /* no command waits */
	CONTROL_ENABLE,
	CONTROL_DISABLE,
	CONTROL_SNAPSHOT,
	CONTROL_STOP,
	CONTROL_EVLIST,
	CONTROL_PING,
};

/* Reads "fifo:PATH[,PATH]" or "fd:N[,N]". NULL opens nothing. */
struct error *control_open(struct control *control, const char *text) MUST_CHECK;
void control_close(struct control *control);

/*
 * Takes the next command without waiting, and switches the events if it says so. The caller does
 * the rest, and then acknowledges it.
 */
enum control_command control_next(struct control *control, const selector_vec *events,
                                  struct runtime *runtime);
void control_acknowledge(const struct control *control, struct runtime *runtime);
