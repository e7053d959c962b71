/* Members and objects that several documents share; see docs/schema/common.schema.json. */
#pragma once

#include "query/frames.h"
#include "table/json_document.h"

/* The member "recordings"; `session` is NULL if none was read. */
void json_recordings(struct json *json, const struct session *session);

/* {name, path, build_id}, or null without an image. */
void json_binary(struct json *json, const char *name, struct image *image);

/* {file, line}, or null if it is not known. */
void json_position(struct json *json, const char *name, struct source_position position);

/* The members "samples", "period" and "percent". */
void json_counts(struct json *json, struct counts counts, double percent);

/* The member "mode"; null if it is not known. */
void json_mode(struct json *json, enum cpu_mode mode);

/* The members that say which function a location is in, given the call inlined there, or NULL. */
void json_function(struct json *json, const struct location *location, const char *name,
                   bool is_inlined);

/* NO_ID is written as null. */
void json_index(struct json *json, const char *name, uint32_t index);

/* For figures that are 0 when they are not known: that is written as null. */
void json_if_known(struct json *json, const char *name, double value);

/* Writes `count` items of an open array, formatted on all threads, each on its own line. */
struct json_items {
	size_t count, batch_size;
	struct error *(*put)(const void *context, unsigned worker, size_t index, struct json *json);
	const void *context;
};

struct error *json_print_items(struct json *json, struct json_items items, unsigned threads,
                               struct output *output) MUST_CHECK;

/* json_document_end, with the binaries that the session lacks among the warnings. It may be NULL.
 */
struct error *json_finish(struct json *json, const struct session *session, struct runtime *runtime,
                          struct output *output) MUST_CHECK;
