/* `annotate --json` */
#pragma once

#include "commands/annotate/text.h"
#include "commands/annotate/type_counts.h"
#include "table/json_values.h"

/* What every function of the document has; style.parts must hold these. */
#define JSON_PARTS (ANALYZE_CASES | ANALYZE_LOOPS | ANALYZE_INLINES | ANALYZE_LINES)

/* Heeds the style's percent type, parts, memory, operand_types, narrowing and long_source. */
struct error *print_annotations_json(const struct annotate_printer *printer, struct output *output)
    MUST_CHECK;

/* Prints the document of --data-type. `narrowing` may be NULL. */
struct error *print_types_json(const struct type_counts *types, const char *narrowing,
                               struct output *output) MUST_CHECK;
