/* Gathers the files of a new bundle, and writes it. */
#pragma once

#include "base/interner.h"
#include "base/runtime.h"
#include "bundle/manifest.h"

/* A zeroed one has given no name. */
struct member_names {
	struct interner files, folders;
	size_t clashes;
};

enum content_life {
	CONTENT_MAPPED,  /* a mapped file that outlives the draft; its pages are given back once read */
	CONTENT_LASTING, /* other memory that does */
	CONTENT_PASSING, /* the draft makes a copy */
};

struct packed_file {
	struct bundle_key key;
	const char *origin; /* where it was found */
	const char *member; /* a fixed name; or NULL, to put it at `path` in the folder "files" */
	const char *path;
	struct bytes content;
	enum content_life life;
};

/* A zeroed one is empty. */
struct bundle_draft {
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
void bundle_draft_add(struct bundle_draft *draft, const struct packed_file *file);
void bundle_draft_add_missing(struct bundle_draft *draft, const struct bundle_key *key);

struct bundle_sizes {
	uint64_t unpacked, packed;
};

/* Each member gets `time`. Fails rather than write more than a reader takes. */
struct error *bundle_draft_write(const struct bundle_draft *draft, int fd, int64_t time,
                                 struct runtime *runtime, struct bundle_sizes *sizes) MUST_CHECK;
void bundle_draft_free(struct bundle_draft *draft);
