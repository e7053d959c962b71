#include "base/file_kind.h"

#include "base/file.h"

#include <elf.h>
#include <string.h>

bool may_be_bundle(struct bytes file)
{
	return file.size >= 4 && memcmp(file.data, "\x28\xb5\x2f\xfd", 4) == 0;
}

enum file_kind file_kind_of(const char *path)
{
	AUTO(close_fd) int fd = -1;
	struct stat status;
	uint8_t magic[8];
	error_free(file_open_regular(path, &fd, &status));
	if (fd < 0 || read(fd, magic, sizeof magic) != sizeof magic)
		return FILE_KIND_OTHER;
	if (!memcmp(magic, "PERFILE2", sizeof magic) || !memcmp(magic, "2ELIFREP", sizeof magic))
		return FILE_KIND_RECORDING;
	if (may_be_bundle((struct bytes){magic, sizeof magic}))
		return FILE_KIND_BUNDLE;
	return memcmp(magic, ELFMAG, SELFMAG) ? FILE_KIND_OTHER : FILE_KIND_PROGRAM;
}
