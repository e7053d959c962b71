#include "cli/faults.h"

#include "base/file.h"
#include "base/risky_call.h"
#include "tui/screen.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>

#define OWN_MAPS "/proc/self/maps"

/* NOLINTNEXTLINE(*-non-const-global-variables): a signal handler has no other way to be told */
static struct timespec started_at;

static _Noreturn void die_with(const char *subject, const char *rest)
{
	/* Inputs are never read from inside curses. */
	screen_restore_terminal();
	const char *parts[] = {"hotlens: error: ", subject, rest, "\n"};
	struct iovec pieces[ARRAY_COUNT(parts)];
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		pieces[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
	ssize_t written = writev(STDERR_FILENO, pieces, ARRAY_COUNT(parts));
	(void)written;
	_exit(EXIT_FAILURE);
}

void die(const char *message)
{
	die_with(message, "");
}

/* Byte by byte, since stdio is not for signal handlers. False at the end. */
static bool read_line(int fd, char *line, size_t size)
{
	size_t length = 0;
	char next = 0;
	while (read(fd, &next, 1) == 1 && next != '\n')
		if (length + 1 < size)
			line[length++] = (char)((uint8_t)next < ' ' ? '?' : next);
	line[length] = 0;
	return next == '\n';
}

static uintptr_t take_hex(const char **text)
{
	static const char digits[] = "0123456789abcdef";
	uintptr_t value = 0;
	for (const char *digit; **text && (digit = strchr(digits, **text)); ++*text)
		value = value << 4 | (digit - digits);
	*text += **text != 0; /* the separator */
	return value;
}

/* Lines are "START-END ACCESS OFFSET DEVICE INODE PATH". */
static const char *file_mapped_at(uintptr_t address, char *line, size_t size)
{
	AUTO(close_fd) int fd = open(OWN_MAPS, O_RDONLY | O_CLOEXEC);
	while (read_line(fd, line, size)) {
		const char *rest = line;
		uintptr_t start = take_hex(&rest), end = take_hex(&rest);
		if (start <= address && address < end)
			return strchr(rest, '/');
	}
	return NULL;
}

static const char *file_changed_since_start(char *line, size_t size)
{
	AUTO(close_fd) int fd = open(OWN_MAPS, O_RDONLY | O_CLOEXEC);
	while (read_line(fd, line, size)) {
		const char *path = strchr(line, '/');
		struct stat status;
		if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
		    (COMPARE(status.st_ctim.tv_sec, started_at.tv_sec)
		         ?: COMPARE(status.st_ctim.tv_nsec, started_at.tv_nsec)) >= 0)
			return path;
	}
	return NULL;
}

/* Inputs are mapped, so one that shrinks while it is read raises SIGBUS. */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
	(void)number, (void)context;
	size_t size = getpagesize();
	char *page = (char *)fault->si_addr - (uintptr_t)fault->si_addr % size;
	if (lost_pages_are_tolerated() &&
	    mmap(page, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page)
		return;
	char line[PATH_MAX];
	die_with(file_mapped_at((uintptr_t)fault->si_addr, line, sizeof line) ?: "an input file",
	         " shrank or became unreadable while it was being read");
}

static void on_crash(int number)
{
	if (risky_call_blame())
		die(risky_call_blame());
	/* What was checked once, such as the end of a string, no longer holds in such a file. */
	char line[PATH_MAX];
	const char *changed = file_changed_since_start(line, sizeof line);
	if (changed)
		die_with(changed, " was changed while it was being read, and hotlens cannot go on");
	signal(number, SIG_DFL); /* not sooner, since other threads may meet the same fault */
	screen_end_by_signal(number);
}

void faults_catch(void)
{
	clock_gettime(CLOCK_REALTIME_COARSE, &started_at); /* the clock of file times */
	struct sigaction bus = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, present;
	sigaction(SIGBUS, &bus, NULL);
	static const int crashes[] = {SIGSEGV, SIGFPE, SIGILL, SIGABRT};
	struct sigaction crash = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
	for (size_t i = 0; i < ARRAY_COUNT(crashes); i++)
		if (sigaction(crashes[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
			sigaction(crashes[i], &crash, NULL); /* a sanitizer's handler stays */
}
