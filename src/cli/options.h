/*
 * Command lines as perf reads them: bundled letters, any unique prefix of a long name, and --no-
 * before it. A command's table of options gives its parser, its help and its documentation.
 */
#pragma once

#include "base/error.h"
#include "base/strbuf.h"
#include "base/vec.h"

/* For options whose default depends on the recording. */
enum choice {
	CHOICE_UNSET,
	CHOICE_ON,
	CHOICE_OFF,
};

static inline bool choice_or(enum choice choice, bool fallback)
{
	return choice == CHOICE_UNSET ? fallback : choice == CHOICE_ON;
}

enum option_kind {
	OPTION_END,
	OPTION_FLAG,     /* bool */
	OPTION_CHOICE,   /* enum choice */
	OPTION_COUNT,    /* unsigned, raised by each use */
	OPTION_STRING,   /* const char * */
	OPTION_INTEGER,  /* uint64_t */
	OPTION_NUMBER,   /* double, not negative */
	OPTION_CALLBACK, /* anything */
	OPTION_REFUSED,  /* perf has it and hotlens does not; the help text says why */
	OPTION_IGNORED,  /* it only picks how perf works inside, and cannot change our result */
	OPTION_INCLUDE,  /* another table, for a structure inside the settings */
};

struct option_spec {
	enum option_kind kind;
	char letter;       /* 0 if it has none */
	const char *name;  /* one that starts with "no-" is negated by leaving that out */
	const char *value; /* the value's name in the help; NULL if it takes none */
	size_t offset;     /* of the field in the command's settings */
	const char *help;
	/* `value` is NULL if the option takes none, or is negated. */
	struct error *(*parse)(void *field, const char *value, bool negated);
	/* If set, the value is optional and this stands for a missing one. */
	const char *implied;
	bool attached_only; /* an optional value is never the next word */
	bool ours;          /* perf does not have it */
	const struct option_spec *included;
	/* The only long names to include, between spaces; or NULL. A unit test finds stale ones. */
	const char *picked;
	/* If set, perf has only these of the included options; the rest are ours, and have no letter.
	 */
	const char *in_perf;
	const char *words; /* values for shells to complete, with spaces between; may be NULL */
};

/* Offsets are checked against the field's type. The trailing arguments are the help and more. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define FIELD_OFFSET(type, settings, field) \
	_Generic(((settings *)0)->field, type: offsetof(settings, field))
/* NOLINTEND(bugprone-macro-parentheses) */
#define OPTION(kind_, letter_, name_, value_, offset_, ...) \
	{.kind = (kind_),                                       \
	 .letter = (letter_),                                   \
	 .name = (name_),                                       \
	 .value = (value_),                                     \
	 .offset = (offset_),                                   \
	 .help = __VA_ARGS__}
#define FLAG(letter, name, settings, field, ...) \
	OPTION(OPTION_FLAG, letter, name, NULL, FIELD_OFFSET(bool, settings, field), __VA_ARGS__)
#define CHOICE(letter, name, settings, field, ...)                                        \
	OPTION(OPTION_CHOICE, letter, name, NULL, FIELD_OFFSET(enum choice, settings, field), \
	       __VA_ARGS__)
#define COUNT(letter, name, settings, field, ...) \
	OPTION(OPTION_COUNT, letter, name, NULL, FIELD_OFFSET(unsigned, settings, field), __VA_ARGS__)
#define STRING(letter, name, value, settings, field, ...)                                   \
	OPTION(OPTION_STRING, letter, name, value, FIELD_OFFSET(const char *, settings, field), \
	       __VA_ARGS__)
#define INTEGER(letter, name, value, settings, field, ...)                               \
	OPTION(OPTION_INTEGER, letter, name, value, FIELD_OFFSET(uint64_t, settings, field), \
	       __VA_ARGS__)
#define NUMBER(letter, name, value, settings, field, ...) \
	OPTION(OPTION_NUMBER, letter, name, value, FIELD_OFFSET(double, settings, field), __VA_ARGS__)
#define CALLBACK(letter, name, value, settings, field, function, ...)                    \
	OPTION(OPTION_CALLBACK, letter, name, value, offsetof(settings, field), __VA_ARGS__, \
	       .parse = (function))
#define REFUSED(letter, name, reason) OPTION(OPTION_REFUSED, letter, name, NULL, 0, reason)
#define IGNORED(letter, name, value, ...) \
	OPTION(OPTION_IGNORED, letter, name, value, 0, "has no effect: " __VA_ARGS__)
#define INCLUDE(table, settings, field) \
	{.kind = OPTION_INCLUDE, .included = (table), .offset = offsetof(settings, field)}
#define PICK(table, settings, field, names) \
	{.kind = OPTION_INCLUDE,                \
	 .included = (table),                   \
	 .offset = offsetof(settings, field),   \
	 .picked = " " names " "}
#define EXTEND(table, settings, field, names) \
	{.kind = OPTION_INCLUDE,                  \
	 .included = (table),                     \
	 .offset = offsetof(settings, field),     \
	 .in_perf = " " names " "}
#define OPTIONS_END {.kind = OPTION_END}

typedef VEC(struct option_spec) option_vec;

/* The table with its includes spelled out. */
void options_flatten(const struct option_spec *table, size_t offset, option_vec *options);

struct parsed_words {
	string_vec arguments; /* the words that are not options */
	bool wants_help;
};

/* With `stop_at_argument`, everything from the first argument on is an argument. */
struct error *options_parse(const struct option_spec *table, void *settings, char *const *words,
                            bool stop_at_argument, struct parsed_words *parsed) MUST_CHECK;

/* Sets one option by its exact long name, as a configuration file does. */
struct error *options_set(const struct option_spec *table, void *settings, const char *name,
                          const char *value) MUST_CHECK;

/* "-i, --input FILE" */
void option_synopsis(const struct option_spec *option, struct strbuf *text);
