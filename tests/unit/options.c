/* The tables of options: nothing in them is lost on the way to the parser. */
#include "base/text.h"
#include "cli/command.h"
#include "support/support.h"

static const struct option_spec *find(const option_vec *options, const char *name)
{
	vec_each (option, options)
		if (option->name && text_equal(option->name, name))
			return option;
	return NULL;
}

static struct error *check_picks(const struct option_spec *table)
{
	for (; table->kind != OPTION_END; table++) {
		if (table->kind != OPTION_INCLUDE)
			continue;
		TRY(check_picks(table->included));
		AUTO(arena_free) struct arena arena = {0};
		AUTO_VEC string_vec names = {0};
		AUTO_VEC option_vec included = {0};
		text_split(table->picked ?: "", " ", &arena, &names);
		options_flatten(table->included, 0, &included);
		vec_each (name, &names)
			if (!find(&included, *name))
				return error_new("picks --%s, which is not there", *name);
	}
	return NULL;
}

static struct error *check_command(const struct command *command)
{
	TRY(check_picks(command->options));
	AUTO_VEC option_vec options = {0};
	options_flatten(command->options, 0, &options);
	vec_each (option, &options) {
		if (!option->name && !option->letter)
			return error_new("a later option took the only letter of '%s'", option->help);
		if (option->name && find(&options, option->name) != option)
			return error_new("an earlier option hides --%s", option->name);
	}
	for (const struct config_binding *at = command->bindings; at && at->key; at++)
		if (!find(&options, at->option))
			return error_new("%s sets --%s, which is not there", at->key, at->option);
	return NULL;
}

static void every_option_of_every_command_can_be_reached(void **state)
{
	(void)state;
	for (const struct command *const *command = commands; *command; command++)
		assert_ok(error_wrap(check_command(*command), "%s", (*command)->name));
}

struct pair {
	bool first, second;
};

struct outer {
	uint64_t padding;
	struct pair pair;
};

static const struct option_spec pair_options[] = {
    FLAG('a', "first", struct pair, first, ""),
    FLAG('b', "second", struct pair, second, ""),
    OPTIONS_END,
};

static void a_stale_pick_is_found(void **state)
{
	(void)state;
	static const struct option_spec table[] = {
	    PICK(pair_options, struct outer, pair, "first secnod"), OPTIONS_END};
	assert_error(check_picks(table), "--secnod");
}

static void a_pick_narrows_a_pick_inside_it(void **state)
{
	(void)state;
	static const struct option_spec inner[] = {
	    PICK(pair_options, struct outer, pair, "first second"), OPTIONS_END};
	static const struct option_spec table[] = {
	    {.kind = OPTION_INCLUDE, .included = inner, .picked = " second "}, OPTIONS_END};
	struct outer settings = {0};
	assert_ok(options_set(table, &settings, "second", "yes"));
	assert_true(settings.pair.second && !settings.pair.first && !settings.padding);
	assert_error(options_set(table, &settings, "first", "yes"), "no option --first");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(every_option_of_every_command_can_be_reached),
	    cmocka_unit_test(a_stale_pick_is_found),
	    cmocka_unit_test(a_pick_narrows_a_pick_inside_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
