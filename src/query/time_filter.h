/* The value of --time: "START,END" in seconds, "10%/2" for the second tenth, or "0%-10%". */
#pragma once

#include "query/selection.h"

struct error *time_filter_parse(const char *text, const struct session *session, range_vec *ranges)
    MUST_CHECK;

/* The times of the first and last samples; from the header if it has them, else by a scan. */
struct range session_time_span(const struct session *session);
