/* The hash that ties a binary to its debug files and to recordings of it. */
#pragma once

#include "base/basics.h"

enum {
	BUILD_ID_MAX = 20 /* recordings hold no more, so longer ids are cut */
};

struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX + 1];
};

struct build_id build_id_from(struct bytes bytes);
struct build_id_text build_id_format(const struct build_id *id);

/* Old recordings pad short ids with zeros, so trailing zeros do not count. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);
