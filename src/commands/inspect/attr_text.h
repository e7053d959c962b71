/* An event's attribute as a list of the settings that are not zero. */
#pragma once

#include "perfdata/recording.h"

/* Appends "NAME<assign>VALUE, NAME<assign>VALUE...". `name` is the event's; it may be NULL. */
void attr_text(const struct recording *recording, const struct event_attr *attr, const char *name,
               const char *assign, struct strbuf *text);
