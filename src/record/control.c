#include "record/control.h"

#include "base/file.h"
#include "record/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>

enum {
	LINE_LIMIT = 256
};

/* With both ends open, a FIFO neither waits for the other program nor ends when that closes it. */
static struct error *open_fifo(const char *path, int *fd)
{
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISFIFO(status.st_mode))
		return error_new("--control: %s is not a FIFO; mkfifo makes one", path);
	*fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return *fd < 0 ? error_errno(errno, "--control: cannot open %s", path) : NULL;
}

static struct error *copy_descriptor(const char *text, int *fd)
{
	uint64_t number;
	if (!text_to_u64(text, 10, &number) || number > INT_MAX ||
	    (*fd = fcntl(number, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_new("--control: '%s' is not an open descriptor", text);
	return NULL;
}

struct error *control_open(struct control *control, const char *text)
{
	if (!text)
		return NULL;
	bool is_fifo = text_starts_with(text, "fifo:");
	if (!is_fifo && !text_starts_with(text, "fd:"))
		return error_new("--control: '%s' is neither fifo:PATH[,PATH] nor fd:N[,N]", text);
	struct error *(*open_end)(const char *, int *) = is_fifo ? open_fifo : copy_descriptor;
	AUTO_FREE char *ends = xstrdup(strchr(text, ':') + 1);
	char *answers = ends;
	TRY(open_end(strsep(&answers, ","), &control->fd));
	return answers && *answers ? open_end(answers, &control->ack_fd) : NULL;
}

void control_close(struct control *control)
{
	close_fd(&control->fd);
	close_fd(&control->ack_fd);
}

static bool is_ready(int fd, short events)
{
	return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) > 0;
}

/* A command ends with a newline or a NUL, or with the write that brought it, as in perf. */
static void read_line(struct control *control, char line[LINE_LIMIT])
{
	size_t length = 0;
	for (size_t taken = 0; taken < PIPE_BUF && is_ready(control->fd, POLLIN); taken++) {
		char byte;
		ssize_t size = read(control->fd, &byte, 1);
		if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
			close_fd(&control->fd);
		if (size <= 0 || byte == '\n' || !byte)
			break;
		if (length < LINE_LIMIT - 1) /* the rest of a long line is no command of its own */
			line[length++] = byte;
	}
	line[length] = 0;
}

static void switch_named(const selector_vec *events, const char *name, bool on,
                         struct runtime *runtime)
{
	bool is_found = false;
	vec_each (event, events) {
		if (event->is_member || !text_equal(event->name, name))
			continue;
		counters_switch(&(selector_vec){.items = event, .count = 1}, on);
		is_found = true;
	}
	if (!is_found)
		runtime_say(runtime, SEVERITY_WARNING,
		            "--control: '%s' is neither an event by itself nor a group's leader", name);
}

enum control_command control_next(struct control *control, const selector_vec *events,
                                  struct runtime *runtime)
{
	static const char *const words[] = {
	    [CONTROL_ENABLE] = "enable", [CONTROL_DISABLE] = "disable", [CONTROL_SNAPSHOT] = "snapshot",
	    [CONTROL_STOP] = "stop",     [CONTROL_EVLIST] = "evlist",   [CONTROL_PING] = "ping"};
	char line[LINE_LIMIT], *rest;
	read_line(control, line);
	const char *word = strtok_r(line, " \t\r", &rest);
	if (!word)
		return CONTROL_NONE;
	const char *name = strtok_r(NULL, " \t\r", &rest);
	for (enum control_command command = CONTROL_ENABLE; command < ARRAY_COUNT(words); command++) {
		if (!text_equal(word, words[command]))
			continue;
		bool switches = command == CONTROL_ENABLE || command == CONTROL_DISABLE;
		control->skips_first_event =
		    name && events->count && !text_equal(name, events->items->name);
		if (switches && name)
			switch_named(events, name, command == CONTROL_ENABLE, runtime);
		else if (switches)
			counters_switch(events, command == CONTROL_ENABLE);
		return command;
	}
	runtime_say(runtime, SEVERITY_WARNING,
	            "--control: a line is not enable, disable, snapshot, stop, evlist or ping");
	return CONTROL_NONE;
}

void control_acknowledge(const struct control *control, struct runtime *runtime)
{
	static const char answer[] = "ack\n"; /* programs expect the NUL too */
	if (control->ack_fd >= 0 &&
	    (!is_ready(control->ack_fd, POLLOUT) || write(control->ack_fd, answer, sizeof answer) < 0))
		runtime_say(runtime, SEVERITY_WARNING, "--control: an acknowledgement could not be sent");
}
