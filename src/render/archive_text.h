/* What `hotlens bundle` says it packed. */
#pragma once

#include "archive/manifest.h"

struct archive_tally {
	size_t files, sources, missing;
	uint64_t size;
};

/* Appends a line for each member, then the files that were not found: all if `verbose`. */
struct archive_tally put_archive_listing(const struct manifest *manifest, bool verbose,
                                         struct strbuf *text);

/* "512 B", "12.3 MiB" */
void put_file_size(struct strbuf *text, uint64_t size, int width);
