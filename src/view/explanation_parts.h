/* The parts of an explanation, for the files that work them out. */
#pragma once

#include "view/explanation.h"

struct explainer {
	struct explanation *explanation;
	struct annotation *annotation;
	const struct function *function;
	const struct evidence *evidence;
};

void explain_inlines(const struct explainer *explainer);
void explain_lines(const struct explainer *explainer);
void explain_branches(const struct explainer *explainer);
void explain_exact(const struct explainer *explainer);

/* These add to the loops' costs too, which must be there. */
void explain_calls(const struct explainer *explainer);
void explain_trips(const struct explainer *explainer);

static inline struct counts *new_counts(const struct explainer *explainer)
{
	return ARENA_ARRAY(&explainer->explanation->arena, struct counts,
	                   explainer->annotation->column_count);
}

void add_counts(const struct explainer *explainer, struct counts *sum, const struct counts *more);

/* Negative if `a` is the hotter, by the first column in which they differ. */
int compare_heat(const struct annotation *annotation, const struct counts *a,
                 const struct counts *b);

/* Makes the instruction the hottest if it is hotter than that, or if that is NO_ID. */
void note_heat(const struct annotation *annotation, uint32_t *hottest, uint32_t instruction);

struct cost new_cost(const struct explainer *explainer);
void cost_add_instruction(const struct explainer *explainer, struct cost *cost, uint32_t index);
void cost_add_nested(const struct explainer *explainer, struct cost *cost,
                     const struct cost *nested);
