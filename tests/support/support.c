#include "support.h"

#include "base/alloc.h"
#include "base/hash.h"

void out_of_memory(void)
{
	abort();
}

void assert_ok(struct error *error)
{
	if (error)
		fail_msg("unexpected error: %s", error->message);
}

void assert_error(struct error *error, const char *part)
{
	if (!error || !strstr(error->message, part))
		fail_msg("expected an error with '%s', got '%s'", part, error ? error->message : "none");
	error_free(error);
}

uint64_t random_word(struct generator *generator)
{
	return hash_word(hash_word(++generator->state));
}

uint64_t random_below(struct generator *generator, uint64_t limit)
{
	return random_word(generator) % limit;
}
