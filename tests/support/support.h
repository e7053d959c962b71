/* What the unit tests and test tools share. Unit tests run in the project's root folder. */
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Fails the test with the error's message. */
void assert_ok(struct error *error);

/* Fails unless there is an error whose message holds `part`. Frees the error. */
void assert_error(struct error *error, const char *part);

/* Seeded, so that a failing property test fails again. */
struct generator {
	uint64_t state;
};

uint64_t random_word(struct generator *generator);
uint64_t random_below(struct generator *generator, uint64_t limit);
