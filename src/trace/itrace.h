/* --itrace says which samples to make from a hardware trace. Letters and units are perf's. */
#pragma once

#include "base/error.h"

/* A purpose says what a command wants when no letters are given. */
enum itrace_purpose {
	ITRACE_FOR_PROFILE, /* report, annotate, diff */
	ITRACE_FOR_SCRIPT,
	ITRACE_FOR_MEMORY, /* mem and c2c: memory samples only */
};

enum period_unit {
	PERIOD_UNSTATED, /* a bare number or the default, which each decoder reads as perf's does */
	PERIOD_INSTRUCTIONS,
	PERIOD_TICKS,
	PERIOD_NANOSECONDS,
};

/* A zeroed one is a profile's default. */
struct itrace_options {
	enum itrace_purpose purpose;
	bool given;                /* --itrace, with or without letters */
	bool off;                  /* --no-itrace */
	uint64_t optional_letters; /* added to the typed ones if the decoder has them */
	/* The rest is complete only after itrace_settle. */
	bool is_default;  /* no letters were typed, so a decoder leaves out those that it lacks */
	uint64_t letters; /* ITRACE_LETTER of each; c and r imply b */
	uint64_t period;
	bool period_given;
	bool is_scattered; /* each period's sample is at a random place in it, not at its end */
	enum period_unit unit;
	uint32_t chain_depth, branch_depth;
	uint64_t skip;                        /* s: samples to drop at the start */
	bool hides_overflow, hides_lost_data; /* e-o and e-l */
};

#define ITRACE_LETTER(letter) BIT((letter) - 'A')

static inline bool itrace_has(const struct itrace_options *options, char letter)
{
	return options->letters & ITRACE_LETTER(letter);
}

/* An option callback on a struct itrace_options. An empty value asks for the defaults. */
struct error *itrace_parse(void *field, const char *value, bool negated) MUST_CHECK;

/*
 * Fills in the defaults, and refuses a typed letter that is not among `supported`. `trace_name` is
 * for the message.
 */
struct error *itrace_settle(struct itrace_options *options, const char *supported,
                            const char *trace_name) MUST_CHECK;
