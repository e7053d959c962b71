/* The text of records, as far as script and the raw dump print the same. */
#pragma once

#include "query/session.h"

/*
 * What follows "PERF_RECORD_NAME", with the line's end. An error if the record is malformed; some
 * text may have been appended by then.
 */
struct error *record_text(const struct session *session, struct timeline_reader *timeline,
                          const struct record *record, struct strbuf *text) MUST_CHECK;

/* "r-xp" */
void strbuf_permissions(struct strbuf *text, uint32_t prot, uint32_t flags);

/* " 68 69 0a  hi.", padded to `width` bytes, and the line's end. */
void strbuf_hex_row(struct strbuf *text, const uint8_t *bytes, size_t count, size_t width);

/* The name of a register of the recorded machine, by perf's number. */
const char *register_text(const struct recording *recording, unsigned number);
