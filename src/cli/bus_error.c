#include "cli/bus_error.h"

#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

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
	for (const char *digit; **text && (digit = strchr(digits, *(*text)++));)
		value = value << 4 | (digit - digits);
	return value;
}

/* Lines are "START-END ACCESS OFFSET DEVICE INODE PATH". */
static const char *file_mapped_at(uintptr_t address, char *line, size_t size)
{
	AUTO(close_fd) int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	while (read_line(fd, line, size)) {
		const char *rest = line;
		uintptr_t start = take_hex(&rest), end = take_hex(&rest);
		if (start <= address && address < end)
			return strchr(rest, '/');
	}
	return NULL;
}

void describe_bus_error(const void *address, char *message, size_t size)
{
	char line[PATH_MAX];
	const char *parts[] = {"hotlens: error: ",
	                       file_mapped_at((uintptr_t)address, line, sizeof line) ?: "an input file",
	                       " shrank or became unreadable while it was being read\n"};
	*message = 0;
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		strncat(message, parts[i], size - 1 - strlen(message));
}
