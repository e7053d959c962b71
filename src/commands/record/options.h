/* The options of the commands that open events: record, mem record, c2c record, top and stat. */
#pragma once

#include "cli/command.h"
#include "record/recorder/recorder.h"

/* For an event_words: -e and --filter. */
extern const struct option_spec event_options[];

/* For a struct target_options: -p, -t, -a, -C and -G. */
extern const struct option_spec target_option_table[];

/* For a struct sampling_options: the rate, what a sample holds, and the buffers. */
extern const struct option_spec sampling_option_table[];

#define CONTROL_HELP "take commands such as enable and disable from fifo:PATH[,ACK] or fd:N[,ACK]"

/* Prints each event's name on standard error. */
void events_show(const selector_vec *events, bool with_attributes);

/* Appends to an event_words. */
struct error *parse_event_word(void *words, const char *value, bool negated) MUST_CHECK;

/* Reads "123", "4K", "2M" or "1G"; `unit` is the size of a number without a letter. */
struct error *parse_size(const char *text, uint64_t unit, uint64_t *bytes) MUST_CHECK;

/* Lets the configuration choose the method that -g leaves open; `key` is the command's own. */
struct error *stack_request_configure(const struct config *config, const char *key,
                                      struct stack_request *stacks) MUST_CHECK;

/* Where binaries are cached; NULL if there is no such place. The caller frees it. */
char *build_id_cache_folder(const struct invocation *invocation);
