/* Targets that run whole commands. */
#include "base/text.h"
#include "bundle/reader.h"
#include "cli/command_line.h"
#include "cli/config.h"
#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <tar.h>
#include <zstd.h>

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
    REPORT " --wall",
    REPORT " --wall -s tid,wait,time --time 10%-90%",
    REPORT " --tasks --mmaps",
    SCRIPT,
    SCRIPT " --show-task-events --show-mmap-events --show-switch-events --show-lost-events"
           " --show-namespace-events --show-cgroup-events --show-bpf-events"
           " --show-text-poke-events --show-round-events",
    SCRIPT " -F +brstacksym",
    SCRIPT " -F +addr,+data_src,+weight",
    "mem report --stdio" RESOLVING,
    "c2c report --stdio" RESOLVING,
    "c2c report --json" RESOLVING,
    "report --json" RESOLVING,
    "export --format svg" RESOLVING,
    "export --format pprof" RESOLVING,
    "export --format firefox" RESOLVING,
    "html -o -" RESOLVING,
    "diff perf.data perf.data" RESOLVING,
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
    "annotate --json" RESOLVING,
    "annotate --stdio2 --explain" RESOLVING,
    "why" RESOLVING,
    NULL,
};

const char *const bundle_commands[] = {
    "report --stdio --jobs 1 -s dso,sym,srcline",
    "script --jobs 1",
    "annotate --stdio --source --jobs 1",
    NULL,
};

static void run_line(const char *text, struct invocation *invocation)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(text, " ", &arena, &words);
	if (!strstr(text, "perf.data"))
		vec_push(&words, "--input=perf.data");
	vec_push(&words, NULL);
	invocation->argv = (char *const *)words.items;
	AUTO(command_line_free) struct command_line line = {0};
	FUZZ_CHECK(!command_line_read(&line, invocation->argv));
	void *settings = command_settings_new(line.command);
	if (line.command->configured)
		line.command->configured(settings);
	FUZZ_CHECK(!command_line_apply(&line, settings, &invocation->arguments));
	error_free(line.command->run(invocation, settings));
	command_settings_free(line.command, settings);
	vec_free(&invocation->arguments);
}

static void run_command(const char *command)
{
	AUTO(close_fd) int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	AUTO(runtime_free) struct runtime runtime;
	runtime_init(&runtime, 1);
	struct output output = {.fd = nowhere, .name = "nowhere"};
	struct config config = {0};
	struct invocation invocation = {.runtime = &runtime, .output = &output, .config = &config};
	run_line(command, &invocation);
}

/* The input is a recording, and after it the file "/binary". */
void run_on_recording(const char *command, struct bytes input)
{
	fuzz_write_pair("perf.data", "binary", input);
	run_command(command);
}

/* The linker sends our calls here. Every checksum is then 0, and a changed member is still read. */
uint32_t no_checksum(uint32_t sum, const void *data,
                     size_t size) __asm__("__wrap_libdeflate_crc32");

uint32_t no_checksum(uint32_t sum, const void *data, size_t size)
{
	(void)data, (void)size;
	return sum;
}

static void mend_tar_checksums(uint8_t *tar, size_t size)
{
	enum {
		BLOCK = 512,
		SUM_AT = 148,
		SUM_SIZE = 8,
		MAGIC_AT = 257,
	};
	for (uint8_t *block = tar; size >= BLOCK; block += BLOCK, size -= BLOCK) {
		if (memcmp(block + MAGIC_AT, TMAGIC, strlen(TMAGIC)) != 0)
			continue;
		memset(block + SUM_AT, ' ', SUM_SIZE);
		unsigned sum = 0;
		for (size_t i = 0; i < BLOCK; i++)
			sum += block[i];
		snprintf((char *)block + SUM_AT, SUM_SIZE, "%06o", sum);
	}
}

/* The input is a bundle, or its tar stream before compression, where a change gets further. */
void run_on_bundle(const char *command, struct bytes input)
{
	AUTO(strbuf_free) struct strbuf tar = {0};
	AUTO_FREE uint8_t *packed = NULL;
	if (input.size && !may_be_bundle(input)) {
		strbuf_add(&tar, input.data, input.size);
		mend_tar_checksums((uint8_t *)tar.data, tar.size);
		size_t room = ZSTD_compressBound(tar.size);
		packed = xmalloc(room);
		input = (struct bytes){packed, ZSTD_compress(packed, room, tar.data, tar.size, -5)};
	}
	fuzz_write("perf.data", input);
	run_command(command);
}
