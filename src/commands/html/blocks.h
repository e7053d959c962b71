/* The blocks of data in a page, for this folder. page/data.js describes each. */
#pragma once

#include "base/json.h"
#include "commands/html/html.h"
#include "listing/listing.h"

/* All that comes before the blocks: the policy, the style and the script. Made by embed.py. */
extern const char html_head[];

/* NO_ID is written as -1. */
static inline void json_id(struct json *json, const char *name, uint32_t id)
{
	json_signed(json, name, id == NO_ID ? -1 : (int64_t)id);
}

/* Writes the text and empties it. */
static inline void json_take(struct json *json, const char *name, struct strbuf *text)
{
	json_string(json, name, strbuf_string(text));
	text->size = 0;
}

/* An array of `count` values, each written by `put` with `i` set to its index. */
#define JSON_COLUMN(json, name, count, put)  \
	do {                                     \
		json_array(json, name);              \
		for (size_t i = 0; i < (count); i++) \
			(put);                           \
		json_end_array(json);                \
	} while (0)

void html_put_samples(const struct html_page *page, struct json *json);
void html_put_about(const struct html_page *page, const struct html_options *options,
                    const struct html_summary *summary, struct json *json);

/* What the blocks of code share. */
struct html_coder {
	const struct html_page *page;
	const struct html_options *options;
	struct annotate_style style;
	struct analysis_inputs *inputs; /* prepared for the style */
	struct interner exported;       /* the names by which a PLT stub can lead to a function */
	u32_vec exporters;              /* by name: that function, or NO_ID if several have it */
};

/* Notes the names that shared libraries give these functions. */
void html_list_exports(struct html_coder *coder, const u32_vec *functions);
void html_coder_free(struct html_coder *coder);

/* Thread-safe. Appends the paths of the files whose text it holds. */
struct error *html_put_code(struct html_coder *coder, unsigned worker, uint32_t function,
                            struct json *json, string_vec *quoted) MUST_CHECK;
