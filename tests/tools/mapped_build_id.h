/* For the tools that write recordings: the build id that the kernel would put in a mapping. */
#pragma once

#include "image/elf/elf_file.h"

/* Its size is 0 if the file is missing or has none. */
static inline struct build_id build_id_of_file(const char *path)
{
	struct elf_file *file;
	error_free(elf_open(path, &file));
	struct build_id id = file ? file->build_id : (struct build_id){0};
	elf_close(file);
	return id;
}
