/* Gathers the files of a new archive, and writes it. */
#pragma once

#include "archive/manifest.h"
#include "archive/member_names.h"
#include "base/runtime.h"

enum content_life {
	CONTENT_MAPPED,  /* a mapped file that outlives the draft; its pages are given back once read */
	CONTENT_LASTING, /* other memory that does */
	CONTENT_PASSING, /* the draft makes a copy */
};

struct packed_file {
	struct archive_key key;
	const char *origin; /* where it was found */
	const char *member; /* a fixed name; or NULL, to put it at `place` in the folder "files" */
	const char *place;
	struct bytes content;
	enum content_life life;
};

/* A zeroed one is empty. */
struct archive_draft {
	struct manifest manifest;
	VEC(struct drafted_member {
		const char *name;
		struct bytes content;
		bool is_mapped;
	}) members;
	struct interner contents; /* like `members`: the size, checksum and wanted name of each */
	struct member_names names;
	struct arena arena;
};

/* Both do nothing if the key is there already. One file may serve under several keys. */
void archive_draft_add(struct archive_draft *draft, const struct packed_file *file);
void archive_draft_add_missing(struct archive_draft *draft, const struct archive_key *key);

struct archive_sizes {
	uint64_t unpacked, packed;
};

/* Each member gets `time`. Fails rather than write more than a reader takes. */
struct error *archive_draft_write(const struct archive_draft *draft, int fd, int64_t time,
                                  struct runtime *runtime, struct archive_sizes *sizes) MUST_CHECK;
void archive_draft_free(struct archive_draft *draft);
