/* What a recording needs in order to be read on another machine. */
#pragma once

#include "image/search/packing.h"
#include "query/session.h"

/*
 * Fills an empty draft with the recording and the files of every binary that a sample, a stack, a
 * branch or a trace touches. With `sources`, also the source files of the functions that they
 * touch. The draft must not outlive the session.
 */
struct error *bundle_plan_build(struct bundle_draft *draft, struct session *session,
                                struct source_cache *sources) MUST_CHECK;
