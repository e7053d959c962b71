/* Gives the frames of folded code (image/folded_code.h) the function that their callers called. */
#pragma once

#include "query/scan/profile.h"

/*
 * profile_build, with a location for each function so named. That needs the addresses of calls, so
 * where a caller can tell, the query's grain becomes GRAIN_ADDRESS and it is run again.
 */
struct error *profile_build_naming_folded(struct profile *profile, struct session *session,
                                          struct query *query) MUST_CHECK;
