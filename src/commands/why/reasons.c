/* Adds the compiler's own reasons to the findings, where the machine code agrees with them. */
#include "base/text.h"
#include "commands/why/why.h"
#include "image/compilation.h"
#include "image/remarks.h"
#include "listing/causes/loop_model.h"

#include <dirent.h>
#include <libgen.h>

enum {
	/* Of a search that the user did not ask for: */
	UNASKED_DEPTH = 4,
	UNASKED_ENTRIES = 2000,
	ASKED_DEPTH = 32,
};

/* A line on which a remark is wanted. */
struct question {
	struct finding *finding;
	struct source_position position;
	const struct symbol *callee; /* NULL for a line of a scalar loop */
	struct image *image;
	uint64_t address;
	const char *answer;
	bool is_vague;
};

struct inquiry {
	struct why *why;
	VEC(struct question) questions;
	struct interner files; /* that were read */

	/* The search for one unit's files: */
	const char *stem, *ending;
	time_t built_at; /* later files are of another build; 0 if they count too */
	size_t entries_left;
};

static void ask(struct inquiry *inquiry, struct finding *finding, struct image *image,
                uint64_t address, const struct symbol *callee)
{
	struct source_position position = image_line_at(image, address);
	vec_each (known, &inquiry->questions)
		if (known->finding == finding && known->callee == callee &&
		    known->position.file == position.file && known->position.line == position.line)
			return;
	if (position.file && position.line && !(callee && callee->origin != SYMBOL_NAMED))
		vec_push(&inquiry->questions,
		         (struct question){finding, position, callee, image, .address = address});
}

static void ask_of(struct inquiry *inquiry, struct ranked_finding *ranked)
{
	struct finding *finding = &ranked->finding;
	const struct listing *listing = ranked->listing;
	if (!listing || finding->rule->cause == CAUSE_UNOPTIMIZED)
		return;
	if (finding->loop == NO_ID) {
		if (ranked->caller && ranked->caller->image)
			ask(inquiry, finding, ranked->caller->image, ranked->caller->address - 1,
			    finding->symbol);
		return;
	}
	const struct loop *loop = &listing->analysis.loops.all.items[finding->loop];
	for (uint32_t i = loop->first; i <= loop->last && i - loop->first < MODELLED_LOOP_LIMIT; i++) {
		const struct instruction *instruction = listing_instruction(listing, i);
		if (listing->analysis.loops.innermost[i] != finding->loop)
			continue;
		if (finding->is_scalar && finding->rule->cause != CAUSE_MEMORY)
			ask(inquiry, finding, finding->image, instruction->address, NULL);
		if (instruction->decoded.flow == FLOW_CALL && instruction->target.symbol)
			ask(inquiry, finding, finding->image, instruction->address, instruction->target.symbol);
	}
}

static void take_remark(void *context, const struct remark *remark)
{
	struct inquiry *inquiry = context;
	vec_each (question, &inquiry->questions) {
		if (question->position.line != remark->line ||
		    !question->callee != (remark->kind == REMARK_NOT_VECTORIZED) ||
		    (question->answer && (!question->is_vague || remark->is_vague)) ||
		    !text_equal(path_base_name(question->position.file->path),
		                path_base_name(remark->file)) ||
		    (question->callee &&
		     (!*remark->callee || !strstr(question->callee->name, remark->callee))))
			continue;
		question->answer = arena_printf(&inquiry->why->arena, "%.200s", remark->reason);
		question->is_vague = remark->is_vague;
	}
}

static void read_once(struct inquiry *inquiry, const char *path)
{
	struct stat status;
	if (stat(path, &status) || (inquiry->built_at && status.st_mtime > inquiry->built_at + 1))
		return;
	uint64_t identity[] = {status.st_dev, status.st_ino};
	uint32_t known = inquiry->files.entries.count;
	if (interner_add(&inquiry->files, identity, sizeof identity) == known)
		runtime_say_error(inquiry->why->session->runtime, SEVERITY_WARNING,
		                  remarks_read(path, take_remark, inquiry));
}

/* Returns whether a file was found. */
static bool search(struct inquiry *inquiry, const char *folder, unsigned depth)
{
	struct dirent **entries = NULL;
	int count = inquiry->entries_left ? scandir(folder, &entries, NULL, alphasort) : 0;
	inquiry->entries_left -= MIN(inquiry->entries_left, (size_t)MAX(count, 0));
	bool found = false;
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
		if (text_ends_with(name, inquiry->ending) && strstr(name, inquiry->stem)) {
			read_once(inquiry, path);
			found = true;
		} else if (depth && entries[i]->d_type == DT_DIR && *name != '.') {
			found |= search(inquiry, path, depth - 1);
		}
		free(entries[i]);
	}
	free(entries);
	return found;
}

/* A unit's records are named after its object file, which usually has the source's name in it. */
static void read_unit(struct inquiry *inquiry, struct image *image, struct compilation unit)
{
	const char *name = path_base_name(unit.source), *asked = inquiry->why->options->remarks;
	AUTO_FREE char *stem = xstrndup(name, strcspn(name, "."));
	inquiry->stem = stem;
	inquiry->ending = text_starts_with(unit.producer, "GNU") ? GCC_REMARKS : CLANG_REMARKS;
	inquiry->entries_left = asked ? SIZE_MAX : UNASKED_ENTRIES;
	if (asked) {
		if (search(inquiry, asked, ASKED_DEPTH))
			return;
		inquiry->stem = "";
		if (!search(inquiry, asked, ASKED_DEPTH))
			runtime_say(inquiry->why->session->runtime, SEVERITY_WARNING,
			            "--remarks: %s has no *%s; build with -fsave-optimization-record", asked,
			            inquiry->ending);
		return;
	}
	AUTO_FREE char *binary = xstrdup(image_long_name(image));
	struct stat status;
	if (stat(binary, &status))
		return;
	inquiry->built_at = status.st_mtime;
	if (!search(inquiry, dirname(binary), 0) && unit.folder && !search(inquiry, unit.folder, 0))
		search(inquiry, unit.folder, UNASKED_DEPTH);
}

static void add_answers(struct inquiry *inquiry, struct finding *finding)
{
	struct arena *arena = &inquiry->why->arena;
	const struct question *best = NULL;
	unsigned calls = 0;
	vec_each (question, &inquiry->questions) {
		if (question->finding != finding || !question->answer)
			continue;
		if (question->callee && calls++ < 2)
			finding_add(finding, arena, "The compiler did not inline %s at %s: %s.",
			            why_name(inquiry->why, question->image, question->callee),
			            place_name(arena, question->image, question->address), question->answer);
		if (!question->callee && (!best || (best->is_vague && !question->is_vague)))
			best = question;
	}
	if (best)
		finding_add(finding, arena, "The compiler did not vectorize it: %s.", best->answer);
	else if (finding->is_scalar && finding->rule->cause == CAUSE_NOT_VECTORIZED &&
	         !inquiry->files.entries.count)
		finding_add(finding, arena,
		            "Build with -g -fsave-optimization-record to see the compiler's reason.");
}

void why_add_reasons(struct why *why)
{
	struct inquiry inquiry = {.why = why};
	vec_each (ranked, &why->findings)
		ask_of(&inquiry, ranked);
	AUTO(key_table_free) struct key_table units = KEY_TABLE(1, 0);
	vec_each (question, &inquiry.questions) {
		struct compilation unit = image_compilation_at(question->image, question->address);
		uint32_t known = units.count;
		if (unit.source && unit.producer &&
		    key_table_add(&units, &(uint64_t){(uintptr_t)unit.source}) == known)
			read_unit(&inquiry, question->image, unit);
	}
	vec_each (ranked, &why->findings)
		add_answers(&inquiry, &ranked->finding);
	vec_free(&inquiry.questions);
	interner_free(&inquiry.files);
}
