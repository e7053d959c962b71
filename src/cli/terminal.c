#include "cli/terminal.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	PROGRESS_DELAY_MS = 500,
	PROGRESS_INTERVAL_MS = 100,
	MOST_DAMAGES_SHOWN = 20,
};

/* False once the progress line is no longer wanted. */
static bool wait_for_tick(struct terminal *terminal, long milliseconds)
{
	struct timespec until;
	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_nsec += milliseconds * 1000000;
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	LOCK_SCOPE(&terminal->lock);
	while (!terminal->progress_over)
		if (pthread_cond_clockwait(&terminal->wake, &terminal->lock, CLOCK_MONOTONIC, &until))
			break;
	return !terminal->progress_over;
}

static void show_progress(void *argument)
{
	struct terminal *terminal = argument;
	struct runtime *runtime = terminal->runtime;
	bool shown = false;
	for (long delay = PROGRESS_DELAY_MS; wait_for_tick(terminal, delay);
	     delay = PROGRESS_INTERVAL_MS) {
		const char *stage = runtime->stage;
		uint64_t done = runtime->done, total = runtime->total;
		if (!stage)
			continue;
		if (total)
			fprintf(stderr, "\r%s: %.0f%%\033[K", stage, 100.0 * MIN(done, total) / total);
		else
			fprintf(stderr, "\r%s\033[K", stage);
		shown = true;
	}
	if (shown)
		fputs("\r\033[K", stderr);
}

static void end_progress(struct terminal *terminal)
{
	pthread_mutex_lock(&terminal->lock);
	terminal->progress_over = true;
	pthread_cond_signal(&terminal->wake);
	pthread_mutex_unlock(&terminal->lock);
	job_wait(&terminal->progress_job);
}

static void start_pager(struct terminal *terminal)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
	/* less then keeps colours, does not fold lines, and leaves if one screen is enough. */
	AUTO_FREE char *script = xasprintf("export LESS=\"${LESS-FRSX}\"; %s", terminal->pager);
	char *const words[] = {"sh", "-c", script, NULL};
	if (posix_spawn(&terminal->pager_pid, "/bin/sh", &actions, NULL, words, environ) == 0) {
		terminal->output.fd = ends[1];
	} else {
		terminal->pager_pid = 0;
		close(ends[1]);
	}
	close(ends[0]);
	posix_spawn_file_actions_destroy(&actions);
}

static void before_first_write(struct output *output)
{
	struct terminal *terminal = (struct terminal *)output;
	struct stat status;
	/* Whatever reads a pipe may write to the same terminal as the progress line. */
	if (isatty(output->fd) || fstat(output->fd, &status) != 0 || S_ISFIFO(status.st_mode))
		end_progress(terminal);
	if (terminal->pager)
		start_pager(terminal);
}

static const char *choose_pager(const char *configured)
{
	const char *pager = getenv("PERF_PAGER");
	pager = pager ? pager : configured;
	pager = pager ? pager : getenv("PAGER");
	if (!pager)
		return "exec $(command -v less || command -v more || echo cat)";
	return *pager && !text_equal(pager, "cat") ? pager : NULL;
}

bool understands_escapes(int fd)
{
	const char *kind = getenv("TERM");
	return isatty(fd) && kind && !text_equal(kind, "dumb");
}

void terminal_open(struct terminal *terminal, struct runtime *runtime, bool paging,
                   const char *configured_pager)
{
	const char *no_color = getenv("NO_COLOR");
	*terminal = (struct terminal){
	    .output = {.fd = STDOUT_FILENO,
	               .name = "standard output",
	               .color = understands_escapes(STDOUT_FILENO) && !(no_color && *no_color),
	               .before_first_write = before_first_write},
	    .runtime = runtime,
	    .pager = paging && isatty(STDOUT_FILENO) ? choose_pager(configured_pager) : NULL,
	    .lock = PTHREAD_MUTEX_INITIALIZER,
	    .wake = PTHREAD_COND_INITIALIZER,
	};
	if (understands_escapes(STDERR_FILENO))
		(void)job_try_start(&terminal->progress_job, show_progress, terminal);
}

void terminal_release(struct output *output)
{
	struct terminal *terminal = (struct terminal *)output;
	end_progress(terminal);
	terminal->pager = NULL;
}

void terminal_close(struct terminal *terminal)
{
	end_progress(terminal);
	if (!terminal->pager_pid)
		return;
	/* Ctrl-C is the pager's now; to leave before it would wreck the terminal. */
	signal(SIGINT, SIG_IGN);
	close(terminal->output.fd);
	int status = 0;
	while (waitpid(terminal->pager_pid, &status, 0) < 0 && errno == EINTR)
		continue;
	/* The shell's statuses for a command that it cannot run or find. */
	if (WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127))
		runtime_say(terminal->runtime, SEVERITY_DAMAGE,
		            "the pager '%s' cannot be run; set PERF_PAGER, or use --no-pager",
		            terminal->pager);
	terminal->pager_pid = 0;
}

void terminal_print_error(const char *prefix, const char *message)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_printf(&text, "hotlens: %s", prefix);
	for (const char *line = message, *end; line; line = *end ? end + 1 : NULL) {
		end = strchrnul(line, '\n');
		strbuf_puts(&text, line == message ? "" : "  ");
		strbuf_add_visible(&text, line, end - line);
		strbuf_putc(&text, '\n');
	}
	fputs(strbuf_string(&text), stderr);
}

enum severity least_severity(const struct invocation *invocation)
{
	return invocation->quiet       ? SEVERITY_WARNING
	       : invocation->verbosity ? SEVERITY_DETAIL
	                               : SEVERITY_NOTE;
}

static void note_private_files(const struct invocation *invocation)
{
	enum {
		MOST_NAMED = 5
	};
	AUTO(strbuf_free) struct strbuf list = {0};
	inputs_take_exposed(&invocation->runtime->inputs, invocation->verbosity ? SIZE_MAX : MOST_NAMED,
	                    &list);
	if (list.size)
		runtime_say(invocation->runtime, SEVERITY_NOTE,
		            "includes %s, which other users cannot read", strbuf_string(&list));
}

bool terminal_print_messages(const struct invocation *invocation)
{
	static const char *const prefixes[] = {
	    [SEVERITY_DETAIL] = "",
	    [SEVERITY_NOTE] = "note: ",
	    [SEVERITY_WARNING] = "warning: ",
	    [SEVERITY_DAMAGE] = "error: ",
	};
	note_private_files(invocation);
	AUTO(messages_free) message_vec messages = runtime_take_messages(invocation->runtime);
	size_t damages = 0, most = invocation->verbosity ? SIZE_MAX : MOST_DAMAGES_SHOWN;
	vec_each (message, &messages) {
		damages += message->severity == SEVERITY_DAMAGE;
		if (message->severity >= least_severity(invocation) && damages <= most)
			terminal_print_error(prefixes[message->severity], message->text);
	}
	if (damages > most) {
		AUTO_FREE char *rest = xasprintf("and %zu more errors (-v lists them)", damages - most);
		terminal_print_error("", rest);
	}
	return damages;
}
