/* `annotate --json` */
#pragma once

#include "render/annotate_text.h"
#include "render/json/values.h"
#include "view/type_profile.h"

/* What every function of the document has; style.parts must hold these. */
#define JSON_EXPLANATIONS (EXPLAIN_CASES | EXPLAIN_LOOPS | EXPLAIN_INLINES | EXPLAIN_LINES)

/* Of the style, heeds the percent type, parts, accesses, narrowing and long_source. */
struct error *print_annotations_json(const struct annotate_printer *printer,
                                     const struct annotation_plan *plan, struct output *output)
    MUST_CHECK;

/* One item of "functions". Thread-safe, once the evidence is prepared for the style's parts. */
struct error *json_annotated_function(struct json *json, const struct annotate_printer *printer,
                                      const struct planned_function *planned, unsigned worker)
    MUST_CHECK;

/* For --data-type. `narrowing` may be NULL. */
struct error *print_types_json(const struct type_profile *types, const char *narrowing,
                               struct output *output) MUST_CHECK;
