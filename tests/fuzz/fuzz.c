/* The list of targets, and what they all need. */
#include "fuzz/fuzz.h"

#include "base/file.h"
#include "base/text.h"

#include <elf.h>
#include <fcntl.h>
#include <ftw.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <sys/mman.h>

static const struct fuzz_target targets[] = {
    {"recording", .commands = recording_commands, .run = run_on_recording},
    {"spe", .commands = spe_commands, .run = run_on_recording},
    {"flow", .commands = flow_commands, .run = run_on_recording},
    {"unwind", .commands = unwind_commands, .run = run_on_recording},
    {"bundle", .commands = bundle_commands, .run = run_on_bundle},
    {"elf", .read = read_elf},
    {"dwarf", .read = read_dwarf},
    {"zlib", .read = read_zlib},
    {"go", .read = read_go},
    {"kallsyms", .read = read_kallsyms},
    {"jit", .read = read_jit},
    {"events", .read = read_event_words},
    {"control", .read = read_control},
    {"remarks", .read = read_remarks},
};

void fuzz_fail(const char *condition)
{
	fprintf(stderr, "this does not hold: %s\n", condition);
	abort();
}

void out_of_memory(void)
{
	fuzz_fail("allocations are in proportion to the input");
}

/*
 * The linker sends our calls of mmap and munmap here. ASan would not see a read past the end of a
 * mapped file that stays in its last page.
 */
void *real_mmap(void *at, size_t size, int access, int flags, int fd,
                off_t offset) __asm__("__real_mmap64");
void *guarded_mmap(void *at, size_t size, int access, int flags, int fd,
                   off_t offset) __asm__("__wrap_mmap64");
int real_munmap(void *at, size_t size) __asm__("__real_munmap");
int guarded_munmap(void *at, size_t size) __asm__("__wrap_munmap");

void *guarded_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset)
{
	char *data = real_mmap(at, size, access, flags, fd, offset);
	if (data != MAP_FAILED && fd >= 0)
		ASAN_POISON_MEMORY_REGION(data + size, -size % getpagesize());
	return data;
}

int guarded_munmap(void *at, size_t size)
{
	ASAN_UNPOISON_MEMORY_REGION((char *)at + size, -size % getpagesize());
	return real_munmap(at, size);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static void remove_scratch_folder(int status, void *folder)
{
	(void)status;
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(folder);
}

static void enter_scratch_folder(void)
{
	char *folder = xasprintf("%s/hotlens-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	FUZZ_CHECK(mkdtemp(folder) && chdir(folder) == 0 && mkdir("tmp", 0700) == 0);
	on_exit(remove_scratch_folder, folder);
	setenv("HOME", folder, true);
	setenv("PERF_CONFIG", "perfconfig", true);
	unsetenv("DEBUGINFOD_URLS");
}

const struct fuzz_target *fuzz_begin(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_COUNT(targets); i++) {
		if (text_equal(name, targets[i].name)) {
			enter_scratch_folder();
			return &targets[i];
		}
	}
	fputs("the targets are:", stderr);
	for (size_t i = 0; i < ARRAY_COUNT(targets); i++)
		fprintf(stderr, " %s", targets[i].name);
	fputs("\n", stderr);
	exit(2);
}

size_t fuzz_way_count(const struct fuzz_target *target)
{
	size_t count = 1;
	while (target->commands && target->commands[count])
		count++;
	return count;
}

void fuzz_run(const struct fuzz_target *target, size_t way, struct bytes input)
{
	if (target->commands)
		target->run(target->commands[way], input);
	else
		target->read(input);
}

void fuzz_write(const char *path, struct bytes content)
{
	/* Some file systems flush a file that was emptied and written again. */
	unlink(path);
	AUTO(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	FUZZ_CHECK(fd >= 0 && !write_all(fd, path, content.data, content.size));
}

void fuzz_write_pair(const char *first, const char *second, struct bytes input)
{
	const uint8_t *rest =
	    input.size ? memmem(input.data + 1, input.size - 1, ELFMAG, SELFMAG) : NULL;
	size_t size = rest ? (size_t)(rest - input.data) : input.size;
	fuzz_write(first, (struct bytes){input.data, size});
	if (rest)
		fuzz_write(second, (struct bytes){rest, input.size - size});
	else
		unlink(second);
}

void fuzz_use_text(const char *text)
{
	FUZZ_CHECK(!text || strlen(text) < INT32_MAX);
}
