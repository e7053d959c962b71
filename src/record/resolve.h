/* From the name of one event to the events that it stands for. */
#pragma once

#include "perfdata/recording.h"
#include "record/selection.h"

/* "NAME/TERMS/MODIFIERS" or "NAME:MODIFIERS" */
struct event_text {
	const char *whole, *name;
	const char *terms; /* NULL without slashes */
	const char *modifiers;
};

/* Appends at least one event, named, with its terms but not its modifiers applied. */
struct error *resolve_event(selector_vec *events, struct host *host, const struct event_text *text)
    MUST_CHECK;
