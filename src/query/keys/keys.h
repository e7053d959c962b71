/* Sort keys: the properties by which samples are grouped into rows. Each is an entry of a table. */
#pragma once

#include "query/blocks.h"
#include "query/frames.h"
#include "query/short_names.h"
#include "timeline/task_name.h"

/* What a row is about: any one of its buckets and any one of its frames. */
struct subject {
	uint32_t bucket, frame_id;
	uint64_t samples; /* of the whole row */
};

struct key_options {
	bool verbose, full_source_path, nanoseconds;
};

/* What keys need to tell subjects apart and to name them. */
struct key_context {
	const struct profile *profile;
	const struct logical_frames *logical_frames;
	struct key_options options;
	struct tracepoints *tracepoints;       /* NULL unless a key needs it */
	const struct block_profile *blocks;    /* measured; for ipc_lbr */
	const struct short_names *short_names; /* for call graphs; NULL for whole names */
	const uint32_t *parents;               /* by stack: a location, or NO_ID */

	struct interner texts;
	struct image_ids {
		uint32_t name, binary; /* ids in `texts`, plus one; 0 until needed */
	} *images;
	struct key_table thread_names; /* tid: the part << 32 | its last name there */
	u32_vec sockets;               /* by CPU */
	struct key_table source_texts; /* key, data source: id in `texts`, plus one */
	struct key_table type_sizes;   /* hash of a name: the first size, whether there is another */
	uint64_t *mapping_sizes;       /* by location; NULL until a key needs them */
	struct field_refs *field_refs;
	uint32_t line_size;
};

void key_context_init(struct key_context *context, const struct logical_frames *logical_frames,
                      const struct key_options *options);
void key_context_free(struct key_context *context);

/* A function's name as the context shows it. It may be NULL. */
static inline const char *key_shown_name(const struct key_context *context, const char *name)
{
	return context->short_names ? short_name(context->short_names, name) : name;
}

/* Equal for subjects that belong in one row, and such subjects have the same text. */
struct key_value {
	uint64_t high, low;
};

enum key_trait {
	KEY_OF_FRAMES = 1 << 0, /* depends on the frame alone, so callers have their own */
	KEY_NEEDS_LINES = 1 << 1,
	KEY_BRANCH_MODE = 1 << 2, /* only with UNIT_BRANCH */
	KEY_MEMORY_MODE = 1 << 3, /* only with UNIT_WEIGHTED */
	KEY_ASCENDING = 1 << 4,   /* ordered by the low word of its value, and not by its text */
	KEY_DESCENDING = 1 << 5,
	KEY_RIGHT_ALIGNED = 1 << 6,
	KEY_RAGGED = 1 << 7,           /* not padded at the end of a line */
	KEY_FIXED_WIDTH = 1 << 8,      /* a longer text does not widen the column */
	KEY_WHOLE_LINE = 1 << 9,       /* is about the cache line of the data */
	KEY_ROOM_FOR_OFFSET = 1 << 10, /* least_width is in addition to the longest name */
	KEY_MODE_AND_NAME = 1 << 11,   /* its text is "[k] name", and the name gives the order */
	/* What all the samples of a row share: of the key's frame, */
	KEY_BY_IMAGE = 1 << 12,
	KEY_BY_FUNCTION = 1 << 13,
	KEY_BY_ADDRESS = 1 << 14,
	KEY_BY_LINE = 1 << 15,
	/* or of the task. */
	KEY_BY_COMMAND = 1 << 16,
	KEY_BY_PROCESS = 1 << 17,
	KEY_BY_THREAD = 1 << 18,
};

/* What a key's value is, for programs. */
enum key_type {
	KEY_TYPE_TEXT,
	KEY_TYPE_NUMBER,  /* from `number` */
	KEY_TYPE_ADDRESS, /* the word of its dimension */
	KEY_TYPE_TASK,    /* its `number` is the id */
	KEY_TYPE_FUNCTION,
	KEY_TYPE_LINE,
	KEY_TYPE_FILE,
	KEY_TYPE_DATA,
	KEY_TYPE_IPC,
	KEY_TYPE_NONE, /* only perf's text has it */
};

struct sort_key {
	const char *name, *header;
	enum dimension dimension; /* the one that it reads */
	uint64_t more_dimensions;
	uint32_t traits;
	uint32_t least_width;
	/* Called on one thread. If NULL, subjects are told apart by their text. */
	struct key_value (*value)(struct key_context *context, const struct sort_key *key,
	                          struct subject subject);
	/* Called on any thread. The text is raw: renderers make it safe. */
	void (*format)(const struct key_context *context, const struct sort_key *key,
	               struct subject subject, struct strbuf *text);
	enum key_type type;
	/* Called on any thread. UNKNOWN_NUMBER says that the subject has none. */
	uint64_t (*number)(const struct key_context *context, const struct sort_key *key,
	                   struct subject subject);
	const char *unknown; /* how format_number spells that */
	/* For a tracepoint's field, which is a column of that event only. */
	const struct tracepoint_field *field;
	uint32_t event;
	bool raw;
};

#define UNKNOWN_NUMBER UINT64_MAX

typedef VEC(const struct sort_key *) sort_key_vec;

/* Whether the key has one of these traits, and is about the sample's own code and its callers. */
static inline bool key_sorts_frames(const struct sort_key *key, uint32_t by)
{
	return key->traits & KEY_OF_FRAMES && key->traits & by;
}

/* Each ends with a NULL name. */
extern const struct sort_key task_keys[], code_keys[], sample_keys[], branch_keys[], memory_keys[];

/* The key with this name or else, as in perf, the first that starts with it; or NULL. */
const struct sort_key *sort_key_find(const char *name);

/* Appends the names of all keys, each after a space. */
void sort_key_list(struct strbuf *names);

/*
 * Appends the keys for "FIELD", "EVENT.FIELD", "%2.FIELD", "EVENT.*" or "trace_fields", each with
 * an optional "/raw". None if no tracepoint has such a field.
 */
void sort_keys_for_fields(const struct session *session, const struct tracepoints *tracepoints,
                          const char *name, bool raw, struct arena *arena, sort_key_vec *keys);

struct key_value sort_key_value(struct key_context *context, const struct sort_key *key,
                                struct subject subject);

/* For the files that define keys. */

#define KEY_VALUE_PARAMETERS \
	struct key_context *context, const struct sort_key *key, struct subject subject
#define KEY_NUMBER_PARAMETERS \
	const struct key_context *context, const struct sort_key *key, struct subject subject
#define KEY_FORMAT_PARAMETERS                                                              \
	const struct key_context *context, const struct sort_key *key, struct subject subject, \
	    struct strbuf *text

static inline uint64_t key_word(const struct key_context *context, const struct sort_key *key,
                                struct subject subject)
{
	return bucket_get(context->profile, subject.bucket, key->dimension);
}

/* Finds what a key is about, as a frame id: the code, an end of a branch or a data address. */
static inline uint32_t key_frame(const struct key_context *context, const struct sort_key *key,
                                 struct subject subject)
{
	return key->traits & KEY_OF_FRAMES ? subject.frame_id : key_word(context, key, subject);
}

struct key_value word_value(KEY_VALUE_PARAMETERS);
struct key_value image_value(KEY_VALUE_PARAMETERS);
struct key_value function_value(KEY_VALUE_PARAMETERS);
struct key_value address_value(KEY_VALUE_PARAMETERS);
struct key_value line_value(KEY_VALUE_PARAMETERS);
void format_number(KEY_FORMAT_PARAMETERS);
void format_page_size(KEY_FORMAT_PARAMETERS);
void format_image(KEY_FORMAT_PARAMETERS);
void format_function(KEY_FORMAT_PARAMETERS);
void format_address(KEY_FORMAT_PARAMETERS);
void format_line(KEY_FORMAT_PARAMETERS);

#define NUMBER_KEY(number_, format_) \
	.type = KEY_TYPE_NUMBER, .number = (number_), .format = (format_)

/* The traits, value and format of a key for some frame. */
#define IMAGE_KEY(more) \
	.traits = KEY_BY_IMAGE | (more), .value = image_value, .format = format_image
#define FUNCTION_KEY(more)                                                                        \
	.traits = KEY_BY_FUNCTION | KEY_MODE_AND_NAME | KEY_RAGGED | (more), .value = function_value, \
	.format = format_function, .type = KEY_TYPE_FUNCTION
#define ADDRESS_KEY(more)                                                   \
	.traits = KEY_BY_ADDRESS | KEY_RAGGED | (more), .value = address_value, \
	.format = format_address, .type = KEY_TYPE_FUNCTION
#define LINE_KEY(more)                                                                            \
	.traits = KEY_BY_LINE | KEY_NEEDS_LINES | (more), .value = line_value, .format = format_line, \
	.type = KEY_TYPE_LINE

/* The access's data, or with KEY_WHOLE_LINE the start of its cache line; and its run-time address.
 */
struct location key_data(const struct key_context *context, const struct sort_key *key,
                         struct subject subject, uint64_t *address);

/* The last name of the thread with this id, which may be written in `room`. */
const char *key_task_name(const struct key_context *context, int32_t tid, struct name_room *room);

/* Where the name starts in the text of a key with KEY_MODE_AND_NAME. */
size_t key_name_offset(const struct key_context *context);

/* The letter in "[k]". */
char mode_letter(enum cpu_mode mode);
