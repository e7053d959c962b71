/*
 * Names as short as stays unambiguous: "lexer<…>::get". A long name loses its outer scopes, its
 * folders and what it has in brackets. It gets back only what tells it from the other names.
 */
#pragma once

#include "base/interner.h"

#define ELLIPSIS "…"

/* A zeroed one is empty, and shortens nothing. */
struct short_names {
	struct interner whole;
	const char **texts; /* by id in `whole`; NULL until settled */
	struct arena storage;
};

/* The name may be NULL. */
void short_names_add(struct short_names *names, const char *name);

/* Call it once, after the last addition. Names that differ then have short forms that differ. */
void short_names_settle(struct short_names *names);

/* A name that was not added, or NULL, comes back as it is. */
const char *short_name(const struct short_names *names, const char *name);

void short_names_free(struct short_names *names);
