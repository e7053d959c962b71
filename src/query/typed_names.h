/*
 * The function names of a filter. Each means the functions that fit it best among those that the
 * recording shows (enum name_fit), so what it means is settled by the first profile that has them.
 */
#pragma once

#include "base/interner.h"
#include "query/function_name.h"
#include "query/namesakes.h"

struct profile;
struct session;
struct typed_names;

/* `caller` may be NULL. The texts are borrowed. Returns NULL if there are no names. */
struct typed_names *typed_names_new(const struct interner *symbols, const char *caller);
void typed_names_free(struct typed_names *names);

/* The rest take NULL names too. Only the first profile with the needed dimensions has an effect. */
void typed_names_settle(struct typed_names *names, const struct profile *profile);

/* Settles them by a scan of their own, for those who take samples singly. */
struct error *typed_names_scan(struct typed_names *names, struct session *session, bool in_stacks)
    MUST_CHECK;

/* Whether a name of the list means the function without being the name that it is shown by. */
bool typed_names_stand_for(const struct typed_names *names, struct function_ref function);

/* Whether some name of the list stands for a longer one. */
bool typed_names_are_abbreviated(const struct typed_names *names);

/* How well a function must fit the caller's name. */
enum name_fit typed_names_caller_fit(const struct typed_names *names);
