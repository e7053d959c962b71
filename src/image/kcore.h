/* A kernel's memory, from /proc/kcore or a copy of it. That file cannot be mapped. Thread-safe. */
#pragma once

#include "base/error.h"

struct kcore;

struct error *kcore_open(const char *path, struct kcore **kcore) MUST_CHECK;

/* NULL is ignored. */
void kcore_close(struct kcore *kcore);

/* Bytes from the address on, more than any function has; they last until the file is closed. */
bool kcore_read(struct kcore *kcore, uint64_t address, struct bytes *bytes);
