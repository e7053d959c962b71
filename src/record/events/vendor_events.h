/* The CPU vendors' own event names, through libpfm4, which is loaded only if one is needed. */
#pragma once

#include "record/events/selector.h"

/* Loads the library, only to tell whether that works. */
struct error *vendor_events_check(void) MUST_CHECK;

/* Takes "EVENT:MASK", "PMU::EVENT:MASK" or perf's "event.mask". False if the name is unknown. */
bool vendor_event_encode(const char *name, struct event_attr *attr);

typedef void vendor_event_visitor(void *context, const char *pmu, const char *name,
                                  const char *description);

/* Visits each event and mask of this machine's CPU. */
void vendor_events_visit(vendor_event_visitor *visit, void *context);
