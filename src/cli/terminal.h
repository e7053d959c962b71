/* Standard output and error as a person sees them: the pager, the progress line, the messages. */
#pragma once

#include "base/output.h"
#include "base/parallel.h"
#include "cli/command.h"

#include <sys/types.h>

struct terminal {
	struct output output; /* first, so that its callback can find the rest */
	struct runtime *runtime;
	const char *pager; /* a shell command; NULL for none */
	pid_t pager_pid;

	struct job progress_job;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	bool progress_over;
};

/* A pager is used only if standard output is a terminal and `paging` is set. */
void terminal_open(struct terminal *terminal, struct runtime *runtime, bool paging,
                   const char *configured_pager);

/* Waits for the pager to end. */
void terminal_close(struct terminal *terminal);

/* For a command that draws on the terminal or shares it with a child: no progress, no pager. */
void terminal_release(struct output *output);

bool understands_escapes(int fd);

/* Of the messages that the user wants to see. */
enum severity least_severity(const struct invocation *invocation);

/* Prints the queued messages, and says whether any told of damage. */
bool terminal_print_messages(const struct invocation *invocation);

void terminal_print_error(const char *prefix, const char *message);
