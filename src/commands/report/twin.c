#include "commands/report/twin.h"

static void build_twin(void *argument)
{
	struct report_twin *twin = argument;
	twin->error = report_build_from(twin->report, twin->session, &twin->options, twin->counted);
}

void report_twin_start(struct report_twin *twin, const struct report *shown,
                       const struct selection *selection, const char *pattern)
{
	if (twin->report)
		return;
	twin->report = twin->vacated ?: &twin->room;
	twin->session = shown->session;
	twin->counted = shown->options.own_code ? NULL : &shown->profile;
	twin->selection = *selection;
	twin->selection.stacks = shown->options.stacks;
	twin->options = shown->options;
	twin->options.selection = &twin->selection;
	twin->options.own_code = shown->options.own_code ? NULL : pattern;
	job_start(&twin->job, build_twin, twin);
}

struct error *report_twin_wait(struct report_twin *twin, struct report **report)
{
	job_wait(&twin->job);
	*report = twin->report;
	return twin->error ? error_new("%s", twin->error->message) : NULL;
}

void report_twin_drop(struct report_twin *twin)
{
	job_wait(&twin->job);
	if (twin->report)
		report_free(twin->vacated = twin->report);
	error_free(twin->error);
	twin->report = NULL;
	twin->error = NULL;
}
