#include "trace/itrace.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>

enum {
	DEFAULT_PERIOD = 100000,
	DEFAULT_CHAIN_DEPTH = 16,
	DEFAULT_BRANCH_DEPTH = 64,
	DEPTH_LIMIT = 1024,
};

static const char *const meanings['z' + 1] = {
    ['i'] = "instruction samples",
    ['y'] = "cycle samples",
    ['b'] = "branch samples",
    ['c'] = "calls",
    ['r'] = "returns",
    ['x'] = "transactions",
    ['w'] = "ptwrite samples",
    ['p'] = "power events",
    ['o'] = "aux-output samples",
    ['I'] = "interrupt events",
    ['e'] = "errors",
    ['d'] = "a debug log",
    ['f'] = "first-level cache samples",
    ['m'] = "last-level cache samples",
    ['M'] = "memory samples",
    ['t'] = "TLB samples",
    ['a'] = "remote access samples",
    ['g'] = "call chains",
    ['G'] = "call chains on other events",
    ['l'] = "branch stacks",
    ['L'] = "branch stacks on other events",
    ['s'] = "skipping the first samples",
    ['q'] = "quick decoding",
    ['A'] = "approximate IPC",
    ['Z'] = "timeless decoding",
    ['T'] = "timestamps as kernel time",
};

static uint64_t letter_set(const char *letters)
{
	uint64_t set = 0;
	for (; *letters; letters++)
		set |= ITRACE_LETTER(*letters);
	return set;
}

static bool at_number(const char **text)
{
	*text += strspn(*text, " ,");
	return isdigit((unsigned char)**text);
}

static struct error *parse_number(const char **text, uint64_t *number)
{
	char *end;
	errno = 0;
	*number = strtoull(*text, &end, 10);
	*text = end;
	return errno ? error_new("a number is too large") : NULL;
}

static struct error *parse_period(const char **text, struct itrace_options *options)
{
	static const struct {
		const char *word;
		enum period_unit unit;
		uint64_t scale;
	} units[] = {{"i", PERIOD_INSTRUCTIONS, 1},
	             {"t", PERIOD_TICKS, 1},
	             {"ms", PERIOD_NANOSECONDS, 1000000},
	             {"us", PERIOD_NANOSECONDS, 1000},
	             {"ns", PERIOD_NANOSECONDS, 1}};
	if (!at_number(text))
		return NULL;
	TRY(parse_number(text, &options->period));
	options->period_given = true;
	*text += strspn(*text, " ,");
	if (!**text)
		return NULL;
	for (size_t i = 0; i < ARRAY_COUNT(units); i++) {
		if (!text_starts_with(*text, units[i].word))
			continue;
		*text += strlen(units[i].word);
		options->unit = units[i].unit;
		return __builtin_mul_overflow(options->period, units[i].scale, &options->period)
		           ? error_new("the period is too long")
		           : NULL;
	}
	return error_new("a period is followed by its unit (i, t, ms, us or ns), not by '%s'", *text);
}

static struct error *parse_depth(const char **text, uint32_t *depth)
{
	if (!at_number(text))
		return NULL;
	uint64_t number;
	TRY(parse_number(text, &number));
	if (!number || number > DEPTH_LIMIT)
		return error_new("a depth is from 1 to %d", DEPTH_LIMIT);
	*depth = number;
	return NULL;
}

/* Such as +a or -o. Those of d are only stepped over, since no decoder has that letter. */
static struct error *parse_flags(const char **text, char letter, struct itrace_options *options)
{
	for (*text += strspn(*text, " "); **text == '+' || **text == '-'; *text += 2) {
		bool hides = **text == '-';
		char flag = (*text)[1];
		if (!flag || !strchr(letter == 'e' ? "ol" : "aeo", flag))
			return error_new("'%c' has no flag '%.2s'", letter, *text);
		if (letter == 'e')
			*(flag == 'o' ? &options->hides_overflow : &options->hides_lost_data) = hides;
	}
	return NULL;
}

static struct error *parse_letter(const char **text, struct itrace_options *options)
{
	unsigned char letter = *(*text)++;
	if (letter == ' ' || letter == ',')
		return NULL;
	if (letter >= ARRAY_COUNT(meanings) || !meanings[letter])
		return error_new("'%.1s' is not one of the letters iybcrxwpoIedfmMtagGlLsqAZT", *text - 1);
	options->letters |= ITRACE_LETTER(letter);
	switch (letter) {
	case 'i':
	case 'y':
		return parse_period(text, options);
	case 'c':
	case 'r':
		options->letters |= ITRACE_LETTER('b');
		return NULL;
	case 'g':
	case 'G':
		return parse_depth(text, &options->chain_depth);
	case 'l':
	case 'L':
		return parse_depth(text, &options->branch_depth);
	case 'e':
	case 'd':
		return parse_flags(text, (char)letter, options);
	case 's':
		return at_number(text) ? parse_number(text, &options->skip)
		                       : error_new("'s' is followed by the number of samples to skip");
	default:
		return NULL;
	}
}

struct error *itrace_parse(void *field, const char *value, bool negated)
{
	struct itrace_options *options = field;
	options->given = !negated;
	options->off = negated;
	while (!negated && *value)
		TRY(parse_letter(&value, options));
	return NULL;
}

struct error *itrace_settle(struct itrace_options *options, const char *supported,
                            const char *trace_name)
{
	static const char *const defaults[] = {[ITRACE_FOR_PROFILE] = "iybxwpoIefmtMa",
	                                       [ITRACE_FOR_SCRIPT] = "cbxwpoIefmtMa",
	                                       [ITRACE_FOR_MEMORY] = "M"};
	uint64_t lacking = options->letters & ~letter_set(supported);
	if (lacking) {
		int letter = 'A' + __builtin_ctzll(lacking);
		return error_new("--itrace: '%c' (%s) is not available for %s traces, which take %s",
		                 letter, meanings[letter], trace_name, supported);
	}
	options->is_default = !options->letters;
	options->letters |= options->optional_letters & letter_set(supported);
	if (options->is_default)
		options->letters = letter_set(defaults[options->purpose]) & letter_set(supported);
	if (options->is_default && options->purpose != ITRACE_FOR_PROFILE) {
		options->period = 1;
		options->unit = PERIOD_INSTRUCTIONS;
	} else if (!options->period_given) {
		options->period = DEFAULT_PERIOD;
	}
	if (!options->chain_depth)
		options->chain_depth = DEFAULT_CHAIN_DEPTH;
	if (!options->branch_depth)
		options->branch_depth = DEFAULT_BRANCH_DEPTH;
	return NULL;
}
