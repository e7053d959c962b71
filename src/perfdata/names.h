/* perf's words for values in samples and records. */
#pragma once

#include "arch/arch.h"
#include "base/strbuf.h"

/* "COND", from a branch entry's flags; "" if the type was not recorded. `arch` may be NULL. */
const char *branch_type_name(uint64_t flags, const struct arch *arch);

/* "SPEC_WRONG_PATH"; NULL if it was not recorded. */
const char *branch_speculation_name(uint64_t flags);

/* "4K", "2M", "1024M" */
void strbuf_byte_size(struct strbuf *text, uint64_t size);

/* Appends a size as strbuf_byte_size does, but "N/A" for 0. */
void strbuf_page_size(struct strbuf *text, uint64_t size);

/* Nanoseconds as seconds with 6 or 9 decimals; the whole seconds take at least `width` columns. */
void strbuf_seconds(struct strbuf *text, uint64_t time, int width, bool nanoseconds);

/* Appends a local date and time of day, from nanoseconds since 1970. */
void strbuf_time_of_day(struct strbuf *text, uint64_t time, bool nanoseconds);
