/* Telling what a file is that was given for a recording, and what to do with it. */
#include "perfdata/opening.h"

#include <ctype.h>
#include <elf.h>

enum {
	TAR_MAGIC_AT = 257,
	TEXT_SAMPLE = 256,
};

static bool has_at(struct bytes file, size_t offset, const char *magic)
{
	struct bytes found;
	return bytes_slice(file, offset, strlen(magic), &found) &&
	       !memcmp(found.data, magic, found.size);
}

static bool starts_as_text(struct bytes file)
{
	for (size_t i = 0; i < MIN(file.size, (size_t)TEXT_SAMPLE); i++)
		if (!isprint(file.data[i]) && !isspace(file.data[i]))
			return false;
	return true;
}

const char *other_format_advice(struct bytes file)
{
	static const struct {
		size_t offset;
		const char *magic, *advice;
	} formats[] = {
	    {0, "\x1f\x8b", ". It is compressed with gzip; unpack it, or pipe it in with 'zcat'"},
	    {0, "\3757zXZ", ". It is compressed with xz; unpack it, or pipe it in with 'xzcat'"},
	    {0, "BZh",
	     ". It is compressed with bzip2; unpack it, or pipe it in with 'bzcat'. What "
	     "'perf archive' packs is only the binaries, for ~/.debug"},
	    {0, "PK\3\4", ". It is a zip file; unpack it with 'unzip'"},
	    {TAR_MAGIC_AT, "ustar",
	     ". It is a tar file; unpack it, or if it was a bundle, compress it again with 'zstd'"},
	    {0, ELFMAG, ". It is a binary; 'record' runs one, and 'annotate --binary' shows its code"},
	    {0, "version https://git-lfs", ". It is a Git LFS pointer; 'git lfs pull' gets the file"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
		if (has_at(file, formats[i].offset, formats[i].magic))
			return formats[i].advice;
	if (starts_with_zeros(file))
		return ". It has " HALF_COPIED;
	return starts_as_text(file) ? ". It is text; give the file that 'record' wrote" : "";
}
