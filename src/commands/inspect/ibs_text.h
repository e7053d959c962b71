/* The registers that AMD's instruction-based sampling puts into a sample's raw data. */
#pragma once

#include "perfdata/recording.h"

/* Appends a line for each register, or nothing if the event is not one of IBS. */
void ibs_text(const struct recording *recording, const struct event *event, struct bytes raw,
              struct strbuf *text);
