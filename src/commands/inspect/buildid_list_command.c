/* `hotlens buildid-list` */
#include "cli/input.h"
#include "commands/inspect/inspect.h"
#include "image/elf/elf_file.h"

#include <elf.h>

enum {
	NOTES_LIMIT = 1 << 20
};

struct settings {
	struct input_settings input;
	bool only_hit, kernel;
};

static const struct option_spec options[] = {
    INCLUDE(input_options, struct settings, input),
    FLAG('H', "with-hits", struct settings, only_hit, "only the binaries that have samples"),
    FLAG('k', "kernel", struct settings, kernel, "print the running kernel's build id"),
    REFUSED('m', "kernel-maps", "-k prints the running kernel's id, and -i FILE a module's"),
    OPTIONS_END,
};

static struct error *print_id(const char *path, struct build_id id, struct output *output)
{
	if (!id.size)
		return error_new("%s holds no build id", path);
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_printf(&text, "%s\n", build_id_format(&id).text);
	return output_write(output, &text);
}

static struct error *print_kernel_id(struct output *output)
{
	const char *path = "/sys/kernel/notes";
	AUTO(strbuf_free) struct strbuf notes = {0};
	TRY(file_read(path, NOTES_LIMIT, &notes));
	return print_id(
	    path, elf_notes_build_id((struct bytes){(uint8_t *)notes.data, notes.size}, false), output);
}

static bool is_binary(const char *path)
{
	AUTO(file_unmap) struct mapped_file file = {0};
	error_free(file_map(path, &file)); /* opening it as a recording will say what is wrong */
	return file.bytes.size >= SELFMAG && memcmp(file.bytes.data, ELFMAG, SELFMAG) == 0;
}

static struct error *run(struct invocation *invocation, void *context)
{
	struct settings *settings = context;
	if (settings->kernel)
		return print_kernel_id(invocation->output);
	const char *path = settings->input.session.path;
	if (path && is_binary(path)) {
		struct elf_file *file;
		TRY(elf_open(path, &file));
		struct build_id id = file->build_id;
		elf_close(file);
		return print_id(path, id, invocation->output);
	}
	AUTO(session_close) struct session session = {0};
	TRY(input_prepare(invocation, &settings->input));
	TRY(session_open_recording(&session, &settings->input.session, invocation->runtime));
	/* A stream lists its binaries among its samples. */
	if (settings->only_hit || session.recording.is_pipe || !session.recording.binaries.count)
		TRY(session_open_rest(&session, &settings->input.session, false));
	return inspect_build_ids(&session, settings->only_hit, invocation->output);
}

const struct command buildid_list_command = {
    .name = "buildid-list",
    .summary = "list the build ids of a recording's binaries, or print that of one binary",
    .examples = "hotlens buildid-list -H\n"
                "hotlens buildid-list -i /usr/bin/ls\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
