/* Memory samples one to a line, as `perf mem report -D` lists them. */
#pragma once

#include "base/output.h"
#include "query/selection.h"

struct mem_dump_options {
	const struct selection *selection;
	const char *separator; /* NULL for a space, which names may then hold */
	bool physical_addresses, page_sizes;
};

struct error *mem_dump(struct session *session, const struct mem_dump_options *options,
                       struct output *output) MUST_CHECK;
