/* Pairs the files of two versions of a function, then their lines, then their instructions. */
#include "base/text.h"
#include "commands/diff/code.h"

#include <ctype.h>

/* Beside these, two lines with the same instructions have a likeness of 1. */
#define SAME_TEXT 4.0F
#define SAME_OFFSET 0.4F
#define ANY_LINE 0.01F

typedef VEC(struct id_range) file_vec;

/* Stretches of the two versions' lines, or of their instructions. */
struct sides {
	const struct code_version *versions;
	struct id_range ranges[2];
};

static const struct version_line *line_at(const struct sides *sides, size_t side, uint32_t index)
{
	return &sides->versions[side].lines.items[sides->ranges[side].first + index];
}

static bool equal_but_for_spaces(const char *a, const char *b)
{
	for (;; a++, b++) {
		while (isspace((unsigned char)*a))
			a++;
		while (isspace((unsigned char)*b))
			b++;
		if (*a != *b || !*a)
			return *a == *b;
	}
}

bool lines_differ(const struct version_line *a, const struct version_line *b)
{
	return a->text && b->text && !equal_but_for_spaces(a->text, b->text);
}

/* In the function's own file, from its first line: edits above it then make no difference. */
static uint32_t line_offset(const struct code_version *version, const struct version_line *line)
{
	return line->position.line -
	       (line->position.file == version->declared.file ? version->declared.line : 0);
}

static bool are_of_one_text(const struct source_file *a, const struct source_file *b)
{
	return a && b && a->has_md5 && b->has_md5 && memcmp(a->md5, b->md5, sizeof a->md5) == 0;
}

static float line_likeness(const void *context, uint32_t left, uint32_t right)
{
	const struct sides *sides = context;
	const struct version_line *a = line_at(sides, 0, left), *b = line_at(sides, 1, right);
	if (are_of_one_text(a->position.file, b->position.file))
		return a->position.line == b->position.line ? SAME_TEXT : 0;
	bool have_text = a->text && b->text && !b->is_stale;
	if (have_text && text_equal(a->path, b->path))
		return a->position.line == b->position.line ? SAME_TEXT : 0;
	uint32_t shared = 0;
	for (size_t bin = 0; bin < MNEMONIC_BINS; bin++)
		shared += MIN(a->mnemonics[bin], b->mnemonics[bin]);
	float share = 2 * (float)shared / (float)(a->instructions.count + b->instructions.count);
	bool same_offset = line_offset(&sides->versions[0], a) == line_offset(&sides->versions[1], b);
	return ANY_LINE + share * share + (same_offset ? SAME_OFFSET : 0) +
	       (have_text && !lines_differ(a, b) ? SAME_TEXT : 0);
}

static float instruction_likeness(const void *context, uint32_t left, uint32_t right)
{
	const struct sides *sides = context;
	const struct instruction_text *a =
	    &sides->versions[0].instructions.items[sides->ranges[0].first + left].instruction->text;
	const struct instruction_text *b =
	    &sides->versions[1].instructions.items[sides->ranges[1].first + right].instruction->text;
	if (!text_equal(a->mnemonic, b->mnemonic))
		return ANY_LINE;
	return text_equal(a->operands, b->operands) ? 2 : 1;
}

/* Appends indices in the whole lists. */
static void align_ranges(const struct sides *sides, likeness_function *likeness,
                         aligned_pair_vec *pairs)
{
	size_t first = pairs->count;
	align_lists(sides->ranges[0].count, sides->ranges[1].count, likeness, sides, pairs);
	for (size_t i = first; i < pairs->count; i++)
		for (size_t side = 0; side < 2; side++)
			if (pairs->items[i].at[side] != NO_ID)
				pairs->items[i].at[side] += sides->ranges[side].first;
}

static bool reaches_limit(double cost, double whole, double percent)
{
	return percent <= 0 || (cost > 0 && 100 * cost >= percent * whole);
}

static void add_row(struct diff_code *code, struct aligned_pair lines, bool opens_file)
{
	struct code_row row = {.opens_file = opens_file, .instructions.first = code->pairs.count};
	struct sides sides = {.versions = code->versions};
	size_t recordings = code->inputs->paths.count;
	AUTO_FREE struct run_cost *costs = NEW_ARRAY(struct run_cost, recordings);
	for (size_t side = 0; side < 2; side++) {
		if (lines.at[side] == NO_ID)
			continue;
		row.lines[side] = &code->versions[side].lines.items[lines.at[side]];
		sides.ranges[side] = row.lines[side]->instructions;
		for (size_t recording = 0; recording < recordings; recording++)
			run_cost_add(&costs[recording], row.lines[side]->costs[recording]);
	}
	row.change = diff_change(code->inputs, code->event, costs, 1);
	if (!reaches_limit(row.change.before, code->change.before, code->percent_limit) &&
	    !reaches_limit(row.change.after, code->change.after, code->percent_limit))
		return;
	align_ranges(&sides, instruction_likeness, &code->pairs);
	row.instructions.count = code->pairs.count - row.instructions.first;
	vec_push(&code->rows, row);
}

static void list_files(const struct code_version *version, file_vec *files)
{
	for (uint32_t i = 0; i < version->lines.count; i++) {
		const struct version_line *line = &version->lines.items[i];
		if (!i || line->position.file != line[-1].position.file)
			vec_push(files, (struct id_range){i, 0});
		vec_last(files)->count++;
	}
}

struct file_lists {
	const struct code_version *versions;
	file_vec files[2];
};

/* The function's own files go together, whatever they are called. */
static float file_likeness(const void *context, uint32_t left, uint32_t right)
{
	const struct file_lists *lists = context;
	const struct code_version *versions = lists->versions;
	const struct source_file *a =
	    versions[0].lines.items[lists->files[0].items[left].first].position.file;
	const struct source_file *b =
	    versions[1].lines.items[lists->files[1].items[right].first].position.file;
	if (!a || !b)
		return a == b ? 1 : 0;
	if (a == versions[0].declared.file && b == versions[1].declared.file)
		return 3;
	if (text_equal(a->path, b->path))
		return 2;
	return text_equal(path_base_name(a->path), path_base_name(b->path)) ? 1 : 0;
}

void diff_code_align(struct diff_code *code)
{
	struct file_lists lists = {.versions = code->versions};
	list_files(&code->versions[0], &lists.files[0]);
	list_files(&code->versions[1], &lists.files[1]);
	AUTO_VEC aligned_pair_vec files = {0};
	align_lists(lists.files[0].count, lists.files[1].count, file_likeness, &lists, &files);
	vec_each (file, &files) {
		struct sides sides = {.versions = code->versions};
		for (size_t side = 0; side < 2; side++)
			if (file->at[side] != NO_ID)
				sides.ranges[side] = lists.files[side].items[file->at[side]];
		AUTO_VEC aligned_pair_vec lines = {0};
		align_ranges(&sides, line_likeness, &lines);
		size_t first_row = code->rows.count;
		vec_each (pair, &lines)
			add_row(code, *pair, code->rows.count == first_row);
	}
	vec_free(&lists.files[0]);
	vec_free(&lists.files[1]);
	AUTO_VEC change_list sampled = {0};
	vec_each (row, &code->rows)
		if (row->change.before + row->change.after > 0)
			vec_push(&sampled, &row->change);
	changes_weigh_together(&sampled);
}
