/*
 * A target gives any bytes to one of our parsers, and uses the result as hotlens does. It may
 * refuse them, but must not crash, hang, leak or allocate out of proportion.
 */
#pragma once

#include "base/error.h"

struct fuzz_target {
	const char *name;
	/* Commands, with spaces between words, that read "perf.data"; ended by NULL. Or NULL. */
	const char *const *commands;
	void (*run)(const char *command, struct bytes input);
	void (*read)(struct bytes input); /* where there are no commands */
};

/* Also makes a scratch folder the current one until the program exits. Exits if there is none. */
const struct fuzz_target *fuzz_begin(const char *name);

/* The ways in which the target can read an input. */
size_t fuzz_way_count(const struct fuzz_target *target);
void fuzz_run(const struct fuzz_target *target, size_t way, struct bytes input);

/* Replaces a file of the scratch folder. */
void fuzz_write(const char *path, struct bytes content);

/* Writes two files; the second starts at the first ELF header after the input's first byte. */
void fuzz_write_pair(const char *first, const char *second, struct bytes input);

/* Reads the whole text, so that a sanitizer sees one that has no end. NULL is ignored. */
void fuzz_use_text(const char *text);

/* Aborts, which the fuzzer takes for a finding. */
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
_Noreturn void fuzz_fail(const char *condition);

/* commands.c */
extern const char *const recording_commands[],
    *const spe_commands[], *const flow_commands[], *const unwind_commands[],
                                                       *const bundle_commands[];
void run_on_recording(const char *command, struct bytes input);
void run_on_bundle(const char *command, struct bytes input);

/* images.c */
void read_elf(struct bytes input);
void read_dwarf(struct bytes input);
void read_zlib(struct bytes input);
void read_go(struct bytes input);
void read_kallsyms(struct bytes input);
void read_jit(struct bytes input);

/* words.c */
void read_event_words(struct bytes input);
void read_control(struct bytes input);
void read_remarks(struct bytes input);
