/* A memory sample's data source word, in perf's terms. Each function appends one aspect. */
#pragma once

#include "base/strbuf.h"

void data_source_operation(uint64_t source, struct strbuf *text); /* "LOAD" */
void data_source_level(uint64_t source, struct strbuf *text);     /* "L1 hit" */
void data_source_snoop(uint64_t source, struct strbuf *text);     /* "HitM" */
void data_source_tlb(uint64_t source, struct strbuf *text);       /* "L1 or L2 hit" */
void data_source_locked(uint64_t source, struct strbuf *text);    /* "No" */
void data_source_blocked(uint64_t source, struct strbuf *text);   /* " Data", with the space */
