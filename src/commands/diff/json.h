/* diff --json; see docs/schema/diff.schema.json and diff-annotate.schema.json. */
#pragma once

#include "base/output.h"
#include "commands/diff/code.h"
#include "commands/diff/diff.h"

struct error *print_diff_json(const struct diff *diff, struct output *output) MUST_CHECK;
struct error *print_diff_code_json(const struct diff_code *code, struct output *output) MUST_CHECK;
