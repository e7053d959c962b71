/* A profile as one HTML file that needs nothing else. */
#pragma once

#include "base/output.h"
#include "code/disassembler.h"
#include "commands/html/model.h"
#include "image/source_text.h"

struct html_options {
	uint64_t size_limit;  /* of the file, in bytes */
	double percent_limit; /* functions below it have no code */
	const struct selection *selection;
	struct disassembler *disassembler;
	struct source_cache *sources; /* NULL to leave the source out */
	char *const *argv;
};

struct html_summary {
	uint64_t size;
	size_t with_code; /* functions, as are the next two */
	size_t below_limit, without_room;
	size_t source_files;
};

/* Shrinks the page as far as it must. Takes in the runtime's warnings, and leaves them there too.
 */
struct error *html_write(struct html_page *page, const struct html_options *options,
                         struct output *output, struct html_summary *summary) MUST_CHECK;
