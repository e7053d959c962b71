/* What `hotlens bundle` says it packed. */
#pragma once

#include "bundle/manifest.h"

struct bundle_totals {
	size_t files, sources, missing;
	uint64_t size;
};

/* Appends a line for each member, then the files that were not found: all if `verbose`. */
struct bundle_totals put_bundle_listing(const struct manifest *manifest, bool verbose,
                                        struct strbuf *text);

/* Appends "Wrote NAME: 3 files, 12.3 MiB packed into 512 B". */
void put_bundle_written(const char *path, struct bundle_totals totals, uint64_t packed_size,
                        struct strbuf *text);
