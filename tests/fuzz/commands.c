/* Targets that run whole commands. The input is a recording, and after it the file "/binary". */
#include "base/file.h"
#include "base/text.h"
#include "cli/config.h"
#include "fuzz/fuzz.h"

#include <elf.h>
#include <fcntl.h>

#define RESOLVING " --symfs . --jobs 1"
#define REPORT "report --stdio" RESOLVING
#define SCRIPT "script" RESOLVING

const char *const recording_commands[] = {
    REPORT,
    REPORT " --header -I --group --no-children -s pid,cpu,socket,cgroup,time,sym",
    REPORT " --hierarchy -g fractal,0,callee --stitch-lbr --time 10%-90%",
    REPORT " -b",
    REPORT " --branch-history",
    REPORT " --total-cycles",
    REPORT " --mem-mode",
    REPORT " -D",
    REPORT " --stats",
    REPORT " --tasks --mmaps",
    SCRIPT,
    SCRIPT " --show-task-events --show-mmap-events --show-switch-events --show-lost-events"
           " --show-namespace-events --show-cgroup-events --show-bpf-events"
           " --show-text-poke-events --show-round-events",
    SCRIPT " -F +brstacksym",
    SCRIPT " -F +addr,+data_src,+weight",
    "mem report --stdio" RESOLVING,
    "c2c report --stdio" RESOLVING,
    "evlist -v",
    "buildid-list",
    NULL,
};

const char *const spe_commands[] = {
    REPORT,
    REPORT " --itrace=i1i --no-children",
    REPORT " -D",
    SCRIPT,
    SCRIPT " --itrace=M -F +addr,+data_src,+weight",
    "mem report --stdio" RESOLVING,
    "c2c report --stdio" RESOLVING,
    NULL,
};

const char *const flow_commands[] = {
    REPORT " --itrace=i100igl", REPORT " --exact",        REPORT " -D",
    SCRIPT " --itrace=cre",     SCRIPT " --itrace=i1use", NULL,
};

const char *const unwind_commands[] = {
    REPORT " --no-inline",
    SCRIPT " --no-inline",
    SCRIPT " --no-inline --call-graph fp",
    SCRIPT " --inline -F +srcline",
    "annotate --stdio" RESOLVING,
    NULL,
};

static const struct command *command_starting(const char *line)
{
	const struct command *const *command = commands;
	while (*command && !text_starts_with(line, (*command)->name))
		command++;
	FUZZ_CHECK(*command);
	return *command;
}

static void run_line(const char *line, struct invocation *invocation)
{
	const struct command *command = command_starting(line);
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(line + strlen(command->name), " ", &arena, &words);
	vec_push(&words, "--input=perf.data");
	vec_push(&words, NULL);
	invocation->argv = (char *const *)words.items;
	AUTO_FREE void *settings = xcalloc(1, command->settings_size);
	if (command->defaults)
		memcpy(settings, command->defaults, command->settings_size);
	if (command->configured)
		command->configured(settings);
	struct parsed_words parsed = {0};
	struct error *misuse =
	    options_parse(command->options, settings, invocation->argv, false, &parsed);
	if (misuse)
		fuzz_fail(misuse->message);
	error_free(command->run(invocation, settings));
}

void run_on_recording(const char *command, struct bytes input)
{
	const uint8_t *binary = input.size ? memmem(input.data, input.size, ELFMAG, SELFMAG) : NULL;
	size_t size = binary ? (size_t)(binary - input.data) : input.size;
	fuzz_write("perf.data", (struct bytes){input.data, size});
	if (binary)
		fuzz_write("binary", (struct bytes){binary, input.size - size});
	else
		unlink("binary");
	AUTO(close_fd) int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct output output = {.fd = nowhere, .name = "nowhere"};
	struct config config = {0};
	struct invocation invocation = {.runtime = &runtime, .output = &output, .config = &config};
	run_line(command, &invocation);
	runtime_free(&runtime);
}
