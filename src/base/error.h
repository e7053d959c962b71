/* A failure is a returned value that says what went wrong and where; NULL is success. */
#pragma once

#include "base/basics.h"

struct error {
	char *message; /* no final full stop or newline */
	int errnum;    /* 0 unless a system call failed */
};

struct error *error_new(const char *format, ...) PRINTF_LIKE(1) MUST_CHECK
__attribute__((returns_nonnull));

/* "MESSAGE: strerror(errnum)" */
struct error *error_errno(int errnum, const char *format, ...) PRINTF_LIKE(2) MUST_CHECK
__attribute__((returns_nonnull));

/* "PATH: at offset 0xOFFSET: MESSAGE", for faults in a file's content. */
struct error *error_at(const char *path, uint64_t offset, const char *format, ...) PRINTF_LIKE(3)
    MUST_CHECK __attribute__((returns_nonnull));

/* Puts "CONTEXT: " before the message of `cause` and returns it. NULL stays NULL. */
struct error *error_wrap(struct error *cause, const char *format, ...) PRINTF_LIKE(2) MUST_CHECK;

void error_free(struct error *error);

#define TRY(call)                           \
	do {                                    \
		struct error *tried_error = (call); \
		if (tried_error)                    \
			return tried_error;             \
	} while (0)
