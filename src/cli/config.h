/* perf's configuration files: /etc/perfconfig, then ~/.perfconfig; or only $PERF_CONFIG. */
#pragma once

#include "base/arena.h"
#include "cli/command.h"

struct config_entry {
	const char *key, *value; /* the key is "section.name", in lower case */
	const char *place;       /* "FILE:LINE" */
};

/* Later entries win. A zeroed one is empty. */
struct config {
	VEC(struct config_entry) entries;
	struct arena arena;
};

struct error *config_load(struct config *config, struct runtime *runtime) MUST_CHECK;
void config_free(struct config *config);

/* For a command-line option that overrides the files. */
void config_set(struct config *config, const char *key, const char *value);

/* NULL if unset. */
const char *config_get(const struct config *config, const char *key);

/* Gives the command's options the defaults that its bindings find. */
struct error *config_apply(const struct config *config, const struct command *command,
                           void *settings) MUST_CHECK;
