/* From the command line to a command, and from its result to an exit status. */
#include "base/refusal.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/config.h"
#include "cli/faults.h"
#include "cli/next_perf.h"
#include "cli/terminal.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	EXIT_USAGE = 129 /* as perf's */
};

void out_of_memory(void)
{
	struct rlimit space;
	bool is_capped = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
	die(is_capped ? "out of memory; 'ulimit -v' is set, and also counts the files that are read"
	              : "out of memory");
}

struct program {
	char **argv;
	sighandler_t on_pipe, on_file_size; /* as they were at the start */
	struct command_line line;
	struct config config;
	struct terminal terminal;
	struct invocation invocation;
};

static struct error *print_help(struct program *program)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	if (program->line.wants_version)
		strbuf_puts(&text, VERSION_LINE);
	else if (program->line.command)
		help_for_command(program->line.command, &text);
	else
		help_for_program(&text);
	return output_write(&program->terminal.output, &text);
}

static struct error *run_command(struct program *program, void *settings)
{
	const struct command *command = program->line.command;
	TRY(config_apply(&program->config, command, settings));
	if (command->configured)
		command->configured(settings);
	TRY(command_line_apply(&program->line, settings, &program->invocation.arguments));
	if (program->line.wants_help)
		return print_help(program);
	const char *stray = command_stray_recording(command, &program->invocation.arguments);
	if (stray)
		runtime_say(program->invocation.runtime, SEVERITY_WARNING,
		            "%s is not read: each recording needs an -i before it", stray);
	return command->run(&program->invocation, settings);
}

static struct error *run(struct program *program)
{
	const struct command_line *line = &program->line;
	TRY(config_load(&program->config, program->invocation.runtime));
	if (line->build_id_dir)
		config_set(&program->config, "buildid.dir", line->build_id_dir);
	terminal_open(&program->terminal, program->invocation.runtime, choice_or(line->paging, true),
	              config_get(&program->config, "core.pager"));
	if (!line->command || line->wants_help || line->wants_version)
		return print_help(program);
	void *settings = command_settings_new(line->command);
	struct error *error = run_command(program, settings);
	command_settings_free(line->command, settings);
	return error;
}

/* Returns the error with which to end, unless another perf takes the line. */
static struct error *hand_on(struct program *program, struct error *error)
{
	struct command_line *line = &program->line;
	char **argv = program->argv;
	bool is_refused = (line->is_misuse || is_refusal(error)) && !program->invocation.reads_stdin;
	if (!(line->is_lacking || is_refused) || !*argv || !text_equal(path_base_name(*argv), "perf"))
		return error;
	/* The other perf would inherit ignored signals. */
	sighandler_t on_pipe = signal(SIGPIPE, program->on_pipe);
	sighandler_t on_file_size = signal(SIGXFSZ, program->on_file_size);
	struct error *failure =
	    next_perf_run(argv, line->all_words.items, line->is_lacking ? NULL : error->message);
	signal(SIGPIPE, on_pipe);
	signal(SIGXFSZ, on_file_size);
	if (!failure)
		return line->is_lacking ? error_wrap(error, "no other perf is on PATH") : error;
	error_free(error);
	line->is_misuse = false;
	return failure;
}

int main(int argc, char **argv)
{
	(void)argc;
	struct program program = {.argv = argv,
	                          .on_pipe = signal(SIGPIPE, SIG_IGN),
	                          .on_file_size = signal(SIGXFSZ, SIG_IGN)};
	struct error *error = command_line_read(&program.line, argv + (*argv != NULL));
	if (program.line.is_lacking)
		error = hand_on(&program, error);
	faults_catch();
	/* Large tables are outgrown and freed; this way their memory goes back to the system. */
	mallopt(M_MMAP_THRESHOLD, 512 << 10);
	mallopt(M_TRIM_THRESHOLD, 1 << 20);
	struct runtime runtime;
	runtime_init(&runtime, 0);
	program.invocation = (struct invocation){.runtime = &runtime,
	                                         .output = &program.terminal.output,
	                                         .argv = argv,
	                                         .config = &program.config};
	error = error ?: run(&program);
	terminal_close(&program.terminal);
	if (error && !program.line.is_lacking)
		error = hand_on(&program, error);

	int status = program.invocation.exit_status;
	if (terminal_print_messages(&program.invocation))
		status = EXIT_FAILURE;
	if (error && error->errnum != EPIPE) {
		terminal_print_error("error: ", error->message);
		status = program.line.is_misuse ? EXIT_USAGE : EXIT_FAILURE;
	}
	error_free(error);
	vec_free(&program.invocation.arguments);
	command_line_free(&program.line);
	config_free(&program.config);
	runtime_free(&runtime);
	return status;
}
