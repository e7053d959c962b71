/* What the kernel's drivers of particular processors demand of an event, and how to meet that. */
#pragma once

#include "record/events/selector.h"

/*
 * Puts Intel's top-down metrics into groups that `slots` leads, adding it where it is missing.
 * Metrics outside any group are left alone if `only_groups`. Call it after the cgroups are
 * assigned.
 */
struct error *processors_lead_metrics(selector_vec *events, struct host *host, bool only_groups)
    MUST_CHECK;

/* Asks for the same in a way that the driver may take. Returns false if there is none. */
bool processors_rephrase(struct selector *event, struct host *host, bool is_per_cpu);

/* Returns the cause of a refusal if it is a known rule of a driver; else NULL. */
struct error *processors_explain(struct host *host, const struct selector *event, int reason);
