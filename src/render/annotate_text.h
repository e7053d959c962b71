/* Annotations as the text of perf's --stdio and --stdio2. */
#pragma once

#include "base/output.h"
#include "view/annotation_plan.h"
#include "view/explanation.h"

enum annotate_form {
	FORM_DEFAULT, /* long; compact for a function with no samples */
	FORM_LONG,
	FORM_COMPACT,
	FORM_JSON, /* see render/json/annotate.h */
};

enum annotate_measure {
	SHOW_PERCENT,
	SHOW_SAMPLES,
	SHOW_PERIOD,
};

/* Which instructions of the compact form show their offset. */
enum offset_level {
	OFFSETS_OF_TARGETS = 1,
	OFFSETS_OF_CALLS,
	OFFSETS_OF_ALL,
};

struct annotate_style {
	enum annotate_form form;
	enum annotate_measure measure;
	enum percent_type percent_type;
	bool color;
	bool long_source, compact_source; /* whether each form has source lines */
	bool encodings;
	bool line_summary;
	bool full_paths;
	bool hit_list;
	const struct access_profile *accesses; /* for remarks about memory; or NULL */
	bool operand_types;                    /* with `accesses` */
	const char *narrowing; /* what the samples are limited to, for the heading; or NULL */

	/* For the compact form: */
	bool offsets; /* rather than addresses */
	bool line_numbers, jump_counts;
	uint64_t offset_level;
	uint32_t parts; /* enum explanation_part; any of them means the compact form */
};

struct annotate_printer {
	const struct annotate_style *style;
	struct disassembler *disassembler;
	struct source_cache *sources;
	struct runtime *runtime;
	/* With style.parts: */
	const struct sampled_functions *functions;
	struct evidence *evidence; /* prepared for those parts */
};

/* Formats the functions on all threads, and writes them in order. */
struct error *print_annotations(const struct annotate_printer *printer,
                                const struct annotation_plan *plan, struct output *output)
    MUST_CHECK;

/* "local period" */
const char *percent_type_name(enum percent_type type);

/* "Percent", "Samples" or "Period". */
const char *measure_title(enum annotate_measure measure);
