/* Annotations as the text of perf's --stdio and --stdio2. */
#pragma once

#include "base/output.h"
#include "view/annotation_plan.h"

struct annotate_printer {
	const struct annotate_style *style;
	struct disassembler *disassembler;
	struct source_cache *sources;
	struct runtime *runtime;
	/* With style.parts: */
	const struct sampled_functions *functions;
	struct evidence *evidence; /* prepared for those parts */
};

/* Builds a function's listing, with the parts of the style. Free it even after an error. */
struct error *printer_build_listing(const struct annotate_printer *printer,
                                    const struct planned_function *planned, struct listing *listing)
    MUST_CHECK;

/* Formats the functions on all threads, and writes them in order. */
struct error *print_annotations(const struct annotate_printer *printer,
                                const struct annotation_plan *plan, struct output *output)
    MUST_CHECK;
