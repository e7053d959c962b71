#include "cli/options.h"

#include "base/text.h"

#include <strings.h>

static bool is_picked(const struct option_spec *option, const char *picked)
{
	if (!picked || !option->name)
		return !picked;
	AUTO_FREE char *word = xasprintf(" %s ", option->name);
	return strstr(picked, word);
}

/* A later option takes the letter of an included one, and replaces one of its name. */
static void add_option(const struct option_spec *option, size_t offset, option_vec *options)
{
	size_t kept = 0;
	vec_each (earlier, options) {
		if (earlier->letter == option->letter)
			earlier->letter = 0;
		if (!option->name || !earlier->name || !text_equal(earlier->name, option->name))
			options->items[kept++] = *earlier;
	}
	options->count = kept;
	vec_push(options, *option);
	vec_last(options)->offset += offset;
}

void options_flatten(const struct option_spec *table, size_t offset, option_vec *options)
{
	for (; table->kind != OPTION_END; table++) {
		if (table->kind != OPTION_INCLUDE) {
			add_option(table, offset, options);
			continue;
		}
		AUTO_VEC option_vec included = {0};
		options_flatten(table->included, table->offset, &included);
		vec_each (option, &included) {
			if (!is_picked(option, table->in_perf)) {
				option->ours = true;
				option->letter = 0;
			}
			if (is_picked(option, table->picked))
				add_option(option, offset, options);
		}
	}
}

void option_synopsis(const struct option_spec *option, struct strbuf *text)
{
	if (option->letter)
		strbuf_printf(text, "-%c%s", option->letter, option->name ? ", " : "");
	if (option->name)
		strbuf_printf(text, "--%s", option->name);
	if (!option->value)
		return;
	if (!option->implied)
		strbuf_printf(text, " %s", option->value);
	else
		strbuf_printf(text, option->attached_only ? "[=%s]" : " [%s]", option->value);
}

static struct error *store(const struct option_spec *option, void *field, const char *value,
                           bool negated)
{
	switch (option->kind) {
	case OPTION_FLAG:
		*(bool *)field = !negated;
		return NULL;
	case OPTION_CHOICE:
		*(enum choice *)field = negated ? CHOICE_OFF : CHOICE_ON;
		return NULL;
	case OPTION_COUNT:
		*(unsigned *)field = negated ? 0 : *(unsigned *)field + 1;
		return NULL;
	case OPTION_STRING:
		*(const char **)field = value;
		return NULL;
	case OPTION_INTEGER:
		if (!text_to_u64(value ? value : "0", 10, field))
			return error_new("'%s' is not a whole number", value);
		return NULL;
	case OPTION_NUMBER:
		if (!text_to_double(value ? value : "0", field) || *(double *)field < 0)
			return error_new("'%s' is not a number of 0 or more", value);
		return NULL;
	case OPTION_CALLBACK:
		return option->parse(field, value, negated);
	case OPTION_IGNORED:
		return NULL;
	default:
		return error_new("not supported: %s", option->help);
	}
}

static struct error *blame(const struct option_spec *option, struct error *error)
{
	return option->name ? error_wrap(error, "--%s", option->name)
	                    : error_wrap(error, "-%c", option->letter);
}

struct parser {
	option_vec options;
	void *settings;
	char *const *next_word;
};

static void parser_free(struct parser *parser)
{
	vec_free(&parser->options);
}

/* `attached` is the value in the option's own word, or NULL. */
static struct error *apply(struct parser *parser, const struct option_spec *option,
                           const char *attached, bool negated)
{
	const char *value = attached, *next = *parser->next_word;
	bool takes_value = option->value && !negated;
	if (value && !takes_value && option->kind != OPTION_REFUSED)
		return blame(option, error_new("takes no value"));
	if (takes_value && !value) {
		if (option->implied && (option->attached_only || !next || next[0] == '-'))
			value = option->implied;
		else if (next)
			value = *parser->next_word++;
		else
			return blame(option, error_new("needs a value (%s)", option->value));
	}
	return blame(option, store(option, (char *)parser->settings + option->offset, value, negated));
}

enum match {
	MATCH_NONE,
	MATCH_PREFIX,
	MATCH_EXACT
};

static enum match match_text(const char *typed, const char *name)
{
	if (!*typed || !text_starts_with(name, typed))
		return MATCH_NONE;
	return text_equal(name, typed) ? MATCH_EXACT : MATCH_PREFIX;
}

static enum match match_name(const char *typed, const char *name, bool *negated)
{
	enum match plain = match_text(typed, name), opposite = MATCH_NONE;
	if (text_starts_with(name, "no-"))
		opposite = match_text(typed, name + 3);
	else if (text_starts_with(typed, "no-"))
		opposite = match_text(typed + 3, name);
	*negated = opposite > plain;
	return MAX(plain, opposite);
}

static struct error *unknown_name(const struct parser *parser, const char *typed)
{
	const char *nearest = NULL;
	size_t least = 3;
	vec_each (option, &parser->options) {
		size_t distance = option->name ? edit_distance(typed, option->name) : least;
		if (distance < least) {
			least = distance;
			nearest = option->name;
		}
	}
	if (nearest)
		return error_new("unknown option --%s; did you mean --%s?", typed, nearest);
	return error_new("unknown option --%s; --help lists the options", typed);
}

static struct error *parse_long(struct parser *parser, const char *word)
{
	const char *equals = strchr(word, '='), *value = equals ? equals + 1 : NULL;
	AUTO_FREE char *typed = xstrndup(word, strcspn(word, "="));
	const struct option_spec *found = NULL, *rival = NULL;
	bool found_negated = false, negated;
	vec_each (option, &parser->options) {
		enum match match = option->name ? match_name(typed, option->name, &negated) : MATCH_NONE;
		if (match == MATCH_EXACT)
			return apply(parser, option, value, negated);
		/* Our own options must not spoil an abbreviation that works with perf. */
		if (match == MATCH_NONE || (found && option->ours && !found->ours))
			continue;
		rival = found && found->ours == option->ours ? found : NULL;
		found = option;
		found_negated = negated;
	}
	if (rival)
		return error_new("--%s could be --%s or --%s", typed, rival->name, found->name);
	return found ? apply(parser, found, value, found_negated) : unknown_name(parser, typed);
}

/* Programs write "-z=3", and "-F 99" as one word. In a text, both characters may be meant. */
static const char *value_after_letter(const struct option_spec *option, const char *rest)
{
	if (!*rest)
		return NULL;
	size_t lead = *rest == '=' ? 1 : strspn(rest, " ");
	return option->kind != OPTION_STRING && rest[lead] ? rest + lead : rest;
}

static struct error *parse_letters(struct parser *parser, const char *letters, bool *wants_help)
{
	for (const char *at = letters; *at; at++) {
		const struct option_spec *found = NULL;
		vec_each (option, &parser->options)
			if (option->letter == *at)
				found = option;
		if (!found && *at == 'h') {
			*wants_help = true;
			return NULL;
		}
		if (!found)
			return error_new("unknown option -%c; --help lists the options", *at);
		if (found->value)
			return apply(parser, found, value_after_letter(found, at + 1), false);
		TRY(apply(parser, found, NULL, false));
	}
	return NULL;
}

struct error *options_parse(const struct option_spec *table, void *settings, char *const *words,
                            bool stop_at_argument, struct parsed_words *parsed)
{
	AUTO(parser_free) struct parser parser = {.settings = settings, .next_word = words};
	options_flatten(table, 0, &parser.options);
	bool options_ended = false;
	while (*parser.next_word && !parsed->wants_help) {
		const char *word = *parser.next_word++;
		if (options_ended || word[0] != '-' || !word[1]) {
			vec_push(&parsed->arguments, word);
			options_ended |= stop_at_argument;
		} else if (text_equal(word, "--")) {
			options_ended = true;
		} else if (text_equal(word, "--help")) {
			parsed->wants_help = true;
		} else if (word[1] == '-') {
			TRY(parse_long(&parser, word + 2));
		} else {
			TRY(parse_letters(&parser, word + 1, &parsed->wants_help));
		}
	}
	return NULL;
}

static struct error *parse_boolean(const char *text, bool *value)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
	for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*value = i % 2;
			return NULL;
		}
	}
	return error_new("'%s' is neither true nor false", text);
}

struct error *options_set(const struct option_spec *table, void *settings, const char *name,
                          const char *value)
{
	AUTO_VEC option_vec options = {0};
	options_flatten(table, 0, &options);
	vec_each (option, &options) {
		if (!option->name || !text_equal(option->name, name))
			continue;
		bool on = true;
		if (!option->value)
			TRY(parse_boolean(value, &on));
		return store(option, (char *)settings + option->offset, option->value ? value : NULL, !on);
	}
	return error_new("there is no option --%s", name);
}
