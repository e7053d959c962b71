/* The lines that the header listing has for each feature section. */
#pragma once

#include "perfdata/recording.h"

/* Whether it has lines at all; and whether only the full listing (-I) shows them. */
bool feature_is_listed(uint64_t feature);
bool feature_needs_full(uint64_t feature);

/* Of a listed feature. If the section is malformed, the runtime is told and nothing is appended. */
void feature_text(const struct recording *recording, enum feature feature, struct bytes bytes,
                  struct runtime *runtime, struct strbuf *text);

/* "name{leader,member}" */
void group_text(const struct event *leader, struct strbuf *text);

/* "0,2-5", for the bits that are set in little-endian order. */
void bit_list_text(const uint64_t *words, size_t count, struct strbuf *text);

/* The rest is for the files that hold the printers. */

struct section {
	const struct recording *recording;
	struct cursor cursor; /* an overrun marks the section as malformed */
	struct strbuf *text;
};

/* Appends `before`, the section's next string and `after`. */
void section_add_string(struct section *section, const char *before, const char *after);

/* Counts down a number of items that came from the section, until that runs out. */
#define EACH_ITEM(section, count) \
	for (uint64_t items_left = (count); items_left && !(section)->cursor.overrun; items_left--)

void list_cpu_topology(struct section *section);
void list_numa_topology(struct section *section);
void list_caches(struct section *section);
void list_memory_topology(struct section *section);
void list_hybrid_topology(struct section *section);
void list_cpu_domains(struct section *section);
void list_bpf_programs(struct section *section);
void list_bpf_types(struct section *section);
