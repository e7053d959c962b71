/* Annotations as the text of perf's --stdio and --stdio2. */
#pragma once

#include "base/output.h"
#include "commands/annotate/plan.h"

struct annotate_printer {
	const struct annotate_style *style;
	struct disassembler *disassembler;
	struct runtime *runtime;
	struct analysis_inputs *inputs; /* prepared for what the style shows */
	const struct annotation_plan *plan;
};

/* Builds the listing of one of the plan's functions, with the parts of the style. Free it even
 * after an error. */
struct error *printer_build_listing(const struct annotate_printer *printer, size_t index,
                                    struct listing *listing) MUST_CHECK;

/* Formats the functions on all threads, and writes them in order. */
struct error *print_annotations(const struct annotate_printer *printer, struct output *output)
    MUST_CHECK;
