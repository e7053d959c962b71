/* From the command line to a command, and from its result to an exit status. */
#include "base/text.h"
#include "cli/bus_error.h"
#include "cli/config.h"
#include "cli/record_options.h"
#include "cli/terminal.h"
#include "render/tui/screen.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

enum {
	EXIT_USAGE = 129 /* as perf's */
};

static _Noreturn void die(const char *message)
{
	/* SIGBUS comes from reading an input, so never from inside curses. */
	screen_restore_terminal(); /* NOLINT(bugprone-signal-handler) */
	ssize_t written = write(STDERR_FILENO, message, strlen(message));
	(void)written;
	_exit(EXIT_FAILURE);
}

void out_of_memory(void)
{
	die("hotlens: error: out of memory\n");
}

static void on_bus_error(int signal_number, siginfo_t *fault, void *context)
{
	(void)signal_number, (void)context;
	char message[PATH_MAX];
	describe_bus_error(fault->si_addr, message, sizeof message);
	die(message);
}

struct program_settings {
	enum choice paging;
	const char *build_id_dir;
	bool version;
};

#define PROGRAM struct program_settings

static const struct option_spec program_options[] = {
    CHOICE('p', "paginate", PROGRAM, paging, "use a pager on a terminal"),
    CHOICE(0, "pager", PROGRAM, paging, "the same; see --no-pager"),
    STRING(0, "buildid-dir", "DIR", PROGRAM, build_id_dir, "the build-id cache"),
    FLAG('v', "version", PROGRAM, version, "print the version"),
    OPTIONS_END,
};

struct program {
	struct program_settings settings;
	struct config config;
	struct terminal terminal;
	struct invocation invocation;
	bool misused; /* the error is in the command line */
};

/* How many words name the command; 0 if they name another. */
static size_t match_command(const struct command *command, const char *const *words)
{
	size_t first = strcspn(command->name, " ");
	if (strlen(words[0]) != first || strncmp(words[0], command->name, first) != 0)
		return 0;
	if (!command->name[first])
		return 1;
	return words[1] && text_equal(words[1], command->name + first + 1) ? 2 : 0;
}

static struct error *find_command(const char *const **words, const struct command **found)
{
	AUTO(strbuf_free) struct strbuf near = {0};
	for (const struct command *const *command = commands; *command; command++) {
		size_t length = match_command(*command, *words);
		if (length) {
			*found = *command;
			*words += length;
			return NULL;
		}
		if (edit_distance(**words, (*command)->name) <= 2 ||
		    text_starts_with((*command)->name, **words))
			strbuf_printf(&near, "%s'%s'", near.size ? " or " : "", (*command)->name);
	}
	if (near.size)
		return error_new("'%s' is not a command; did you mean %s?", **words, strbuf_string(&near));
	return error_new("'%s' is not a command; 'hotlens --help' lists them", **words);
}

static struct error *print_help(struct program *program, const struct command *command)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	if (program->settings.version)
		strbuf_puts(&text, "hotlens version " HOTLENS_VERSION "\n");
	else if (command)
		help_for_command(command, &text);
	else
		help_for_program(&text);
	return output_write(&program->terminal.output, &text);
}

static struct error *run_command(struct program *program, const struct command *command,
                                 const char *const *words)
{
	AUTO_FREE void *settings = xcalloc(1, command->settings_size);
	if (command->defaults)
		memcpy(settings, command->defaults, command->settings_size);
	TRY(config_apply(&program->config, command, settings));
	if (command->configured)
		command->configured(settings);
	struct parsed_words parsed = {0};
	struct error *error = options_parse(command->options, settings, (char *const *)words,
	                                    command->takes_command, &parsed);
	program->invocation.arguments = parsed.arguments;
	if (error || parsed.wants_help || parsed.arguments.count > command->max_arguments)
		event_words_discard(command->options, settings);
	if (!error && parsed.wants_help)
		return print_help(program, command);
	if (!error && parsed.arguments.count > command->max_arguments)
		error = error_new("'%s' is one argument too many",
		                  parsed.arguments.items[command->max_arguments]);
	program->misused = error;
	if (error)
		return error_wrap(error, "%s", command->name);
	return command->run(&program->invocation, settings);
}

static struct error *run(struct program *program, char *const *argv)
{
	struct parsed_words parsed = {0};
	struct error *error = options_parse(program_options, &program->settings, argv, true, &parsed);
	vec_push(&parsed.arguments, NULL);
	AUTO_FREE const char **all_words = parsed.arguments.items;
	const char *const *words = all_words;
	program->misused = error;
	TRY(error);
	TRY(config_load(&program->config, program->invocation.runtime));
	if (program->settings.build_id_dir)
		config_set(&program->config, "buildid.dir", program->settings.build_id_dir);
	terminal_open(&program->terminal, program->invocation.runtime,
	              choice_or(program->settings.paging, true),
	              config_get(&program->config, "core.pager"));

	bool wants_help = parsed.wants_help;
	if (*words && (text_equal(*words, "help") || text_equal(*words, "version"))) {
		program->settings.version = text_equal(*words++, "version");
		wants_help = true;
	}
	const struct command *command = NULL;
	if (*words)
		TRY(find_command(&words, &command));
	if (!command || wants_help || program->settings.version)
		return print_help(program, command);
	return run_command(program, command, words);
}

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
	          NULL);
	/* Large tables are outgrown and freed; this way their memory goes back to the system. */
	mallopt(M_MMAP_THRESHOLD, 512 << 10);
	mallopt(M_TRIM_THRESHOLD, 1 << 20);
	struct runtime runtime;
	runtime_init(&runtime, 0);
	struct program program = {0};
	program.invocation = (struct invocation){.runtime = &runtime,
	                                         .output = &program.terminal.output,
	                                         .argv = argv,
	                                         .config = &program.config};
	struct error *error = run(&program, argv + (argc > 0));
	terminal_close(&program.terminal);

	int status = program.invocation.exit_status;
	if (terminal_print_messages(&program.invocation))
		status = EXIT_FAILURE;
	if (error && error->errnum != EPIPE) {
		terminal_print_error("error: ", error->message);
		status = program.misused ? EXIT_USAGE : EXIT_FAILURE;
	}
	error_free(error);
	vec_free(&program.invocation.arguments);
	config_free(&program.config);
	runtime_free(&runtime);
	return status;
}
