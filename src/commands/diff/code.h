/* Two versions of one function, with their lines and instructions side by side. */
#pragma once

#include "base/alignment.h"
#include "commands/diff/inputs.h"
#include "listing/listing.h"
#include "match/matcher.h"

enum {
	MNEMONIC_BINS = 32
};

struct version_hit {
	uint64_t address;
	uint32_t recording;
	struct run_cost cost;
};

struct version_instruction {
	const struct listing *listing;
	const struct instruction *instruction;
	struct source_position position;
	struct counts counts; /* of all runs */
	uint32_t line;        /* in the version's */
};

struct version_line {
	struct source_position position; /* no file for the code whose line is unknown */
	const char *text;                /* NULL if the source is missing, or is the other version's */
	const char *path;                /* where the text was found */
	bool is_stale;                   /* the text may not be what was compiled */
	struct id_range instructions;
	struct run_cost *costs;            /* by recording */
	uint32_t mnemonics[MNEMONIC_BINS]; /* how many of each hash */
};

struct code_version {
	struct analysis_inputs inputs; /* has only the sources */
	const struct session *session; /* the one that has the code; NULL if none has */
	struct image *image;
	VEC(const struct symbol *) symbols; /* the function first, then its copies; no cold parts */
	VEC(struct version_hit) hits;
	struct function_identity instance; /* of the same template, if this lacks the wanted one */

	/* From diff_code_build: */
	VEC(struct listing) listings; /* one for each symbol; the hits are counted here instead */
	struct source_position declared;
	VEC(struct version_instruction) instructions; /* by line */
	VEC(struct version_line) lines;               /* by file, the function's own first */
};

struct code_row {
	const struct version_line *lines[2]; /* one may be NULL */
	bool opens_file;
	struct change change;
	struct id_range instructions; /* in diff_code.pairs */
};

/* Set the first four and each version's sources. Free it even after an error. */
struct diff_code {
	struct diff_inputs *inputs; /* two sides */
	const char *typed_name;
	struct disassembler *disassembler;
	double percent_limit; /* lines below this share of the function in both versions are left out */

	struct function_identity wanted; /* what the typed name was found to mean */
	struct error *search_error;      /* of the first recording, while none has the function */
	const struct diff_event *event;
	struct code_version versions[2];
	struct change change;
	VEC(struct code_row) rows;
	aligned_pair_vec pairs; /* of indices in the versions' instructions */
	struct arena arena;
};

/* Reads all the inputs. The sessions that have the two versions stay open. */
struct error *diff_code_build(struct diff_code *code) MUST_CHECK;

/* Also frees the sources and the disassembler. */
void diff_code_free(struct diff_code *code);

/* Whether both have text, and more than spaces differ. */
bool lines_differ(const struct version_line *a, const struct version_line *b);

/* The step of diff_code_build that makes the rows, for this folder. */
void diff_code_align(struct diff_code *code);
