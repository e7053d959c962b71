/* A diff in the layout of `perf diff`, with intervals; and two versions of a function. */
#pragma once

#include "base/output.h"
#include "commands/diff/code.h"
#include "commands/diff/diff.h"

struct diff_style {
	const char *separator; /* NULL for aligned columns */
	bool intervals, periods, formulas, short_names;
	bool quiet, lists_files, color;
};

struct error *diff_print(const struct diff *diff, const struct diff_style *style,
                         struct output *output) MUST_CHECK;

/* Says which rows failed the gate, and which may have, through the runtime. */
void diff_say_gate(const struct diff *diff);

struct error *diff_code_print(const struct diff_code *code, const struct diff_style *style,
                              struct output *output) MUST_CHECK;

/* As the compact form of annotate writes it. */
void put_version_instruction(struct strbuf *text, const struct version_instruction *item);
