/* What every --json document starts and ends with; see docs/json.md. */
#pragma once

#include "base/json.h"
#include "base/output.h"
#include "base/runtime.h"

/* Raised only when a member is removed or changes its meaning. */
#define JSON_SCHEMA_VERSION 1

/* Opens the top object, with "schema": "hotlens.KIND", "version" and "generator". */
void json_document_begin(struct json *json, const char *kind);

/*
 * Adds "warnings", closes the top object and writes what is left of the text. The messages stay
 * queued, so they still reach standard error and decide the exit status.
 */
struct error *json_document_end(struct json *json, struct runtime *runtime, struct output *output)
    MUST_CHECK;

/* A share, from 0 to 100. */
static inline void json_percent(struct json *json, const char *name, double percent)
{
	json_rounded(json, name, percent, 6);
}
