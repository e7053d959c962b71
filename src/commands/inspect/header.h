/* The lines that the header listing has for each feature section. */
#pragma once

#include "perfdata/recording.h"

/* Whether the listing has lines for a feature. */
bool feature_is_listed(uint64_t feature);

/* Appends a listed feature's lines. If it is malformed, the runtime is told and there are none. */
void feature_text(const struct recording *recording, enum feature feature, struct bytes bytes,
                  struct runtime *runtime, struct strbuf *text);

/* "name{leader,member}" */
void group_text(const struct event *leader, struct strbuf *text);

/* "0,2-5", for the bits that are set in little-endian order. */
void bit_list_text(const uint64_t *words, size_t count, struct strbuf *text);
