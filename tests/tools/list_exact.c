/*
 * usage: list_exact RECORDING [SYMFS]
 *
 * Prints the exact counts of a trace: "ADDRESS EXECUTIONS TAKEN", then "FROM>TO COUNT".
 */
#include "query/scan/exact.h"

#include <inttypes.h>
#include <stdio.h>

static struct error *list(const struct session_options *options, struct runtime *runtime)
{
	AUTO(session_close) struct session session = {0};
	AUTO(exact_counts_free) struct exact_counts counts = {0};
	TRY(session_open(&session, options, runtime));
	TRY(exact_counts_build(&counts, &session, NULL));
	vec_each (image, &counts.images) {
		vec_each (row, &image->instructions)
			printf("0x%" PRIx64 " %" PRIu64 " %" PRIu64 "\n", row->address, row->executions,
			       row->taken);
		vec_each (edge, &image->edges)
			printf("0x%" PRIx64 ">0x%" PRIx64 " %" PRIu64 "\n", edge->from, edge->to, edge->count);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	struct runtime runtime;
	runtime_init(&runtime, 0);
	struct session_options options = {.path = argv[1], .force = true, .images.symfs = argv[2]};
	struct error *error = list(&options, &runtime);
	vec_each (message, &runtime.messages)
		if (message->severity != SEVERITY_DETAIL)
			fprintf(stderr, "%s\n", message->text);
	if (error)
		fprintf(stderr, "%s\n", error->message);
	int status = error != NULL;
	error_free(error);
	runtime_free(&runtime);
	return status;
}
