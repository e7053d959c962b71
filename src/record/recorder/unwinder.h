/*
 * Unwinds stacks while they are recorded. It follows the records of tasks and mappings, and turns
 * samples with a copy of the stack into samples with an ordinary call chain. Not thread-safe.
 */
#pragma once

#include "perfdata/writer.h"
#include "record/recorder/ring_queue.h"

struct recorder_unwinder;

/* `events` has one for each selector, as the kernel took it. Close it even after an error. */
struct error *unwinder_open(struct recorder_unwinder **unwinder, const selector_vec *selectors,
                            const struct event *events, bool keeps_all_copies) MUST_CHECK;
void unwinder_close(struct recorder_unwinder **unwinder);

/* For parsing what the kernel writes. */
const struct recording *unwinder_kernel_layout(const struct recorder_unwinder *unwinder);

/* Learns of the tasks and mappings among whole records that did not come from the rings. */
void unwinder_follow(struct recorder_unwinder *unwinder, struct bytes records);

/*
 * Returns the records as the file gets them; valid until the next call. It may hold back the last
 * few hundredths of a second, until later samples have told how their stacks go on.
 */
struct bytes unwinder_convert(struct recorder_unwinder *unwinder,
                              const struct queued_records *queued);

/* Returns what unwinder_convert has held back. */
struct bytes unwinder_flush(struct recorder_unwinder *unwinder);

/*
 * Unwinds a thread now, by the mappings of all records so far, and appends CONTEXT_USER and its
 * frames to `chain`. Of `thread` it reads pid, tid, user_registers, user_stack (which begins at the
 * stack pointer) and user_stack_space (how much was asked for). The stack pointer and the program
 * counter are the only registers that it must have.
 */
enum chain_cut unwinder_unwind(struct recorder_unwinder *unwinder, const struct sample *thread,
                               u64_vec *chain);
