/* Files that people write in an editor. */
#pragma once

#include "base/file.h"

/* Without the byte-order mark of UTF-8, if it starts with one. */
struct bytes skip_byte_order_mark(struct bytes text);

/* Reads a file into `storage` and points at its text. Refuses one with NUL bytes, as UTF-16 has. */
struct error *text_file_read(const char *path, size_t limit, struct strbuf *storage,
                             const char **text) MUST_CHECK;
