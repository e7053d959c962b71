#include "commands/report/stages.h"

enum {
	LEAST_SIZE = 16 << 20,
	/* Telling threads apart spares a later scan, but may give every sample a bucket of its own. */
	MOST_SAMPLES_BY_THREAD = 2000000,
};

bool report_is_worth_staging(const struct session *session, const struct report_options *options)
{
	const struct recording *recording = &session->recording;
	uint64_t size = 0;
	for (size_t i = 0; i < session_part_count(session); i++)
		vec_each (chunk, &session_part(session, i)->recording.chunks)
			size += chunk->size;
	bool shows_stacks = stack_sources_present(recording) & STACK_CALL_SOURCES &&
	                    (options->children || options->graph.layout != GRAPH_NONE);
	bool rows_need_stacks = options->stacks.source == STACK_BRANCH || options->parent ||
	                        options->ignore_callees || options->own_code ||
	                        selection_on_stacks(options->selection);
	return size >= LEAST_SIZE && shows_stacks && !rows_need_stacks &&
	       options->unit != UNIT_BRANCH && !session->trace;
}

void report_stages_init(struct report_stages *stages, struct session *session,
                        const struct report_options *options)
{
	*stages = (struct report_stages){0};
	for (enum report_stage stage = 0; stage < STAGE_COUNT; stage++) {
		struct report_options own = *options;
		own.only_rows = stage == STAGE_FUNCTIONS;
		if (stage != STAGE_STACKS) {
			own.children = false;
			own.graph.layout = GRAPH_NONE;
		}
		if (!own.only_rows &&
		    session->recording.record_counts[RECORD_SAMPLE] <= MOST_SAMPLES_BY_THREAD)
			own.more_dimensions |= BIT(DIM_THREAD);
		stages->stages[stage].session = session;
		stages->stages[stage].options = own;
	}
}

static void build_stage(void *argument)
{
	struct staged_report *staged = argument;
	staged->error = report_build(&staged->report, staged->session, &staged->options);
}

static void build_stages(void *argument)
{
	struct report_stages *stages = argument;
	for (enum report_stage stage = 0; stage < STAGE_COUNT && !stages->is_abandoned; stage++)
		once_run(&stages->stages[stage].built, build_stage, &stages->stages[stage]);
}

void report_stages_start(struct report_stages *stages)
{
	job_start(&stages->job, build_stages, stages);
}

bool report_stage_is_built(const struct report_stages *stages, enum report_stage stage)
{
	return stages->stages[stage].built.done;
}

struct error *report_stages_get(struct report_stages *stages, enum report_stage stage,
                                struct report **report)
{
	struct staged_report *staged = stages->stages;
	/* In order, so that no two scans run at once. */
	for (enum report_stage next = 0; next <= stage; next++)
		once_run(&staged[next].built, build_stage, &staged[next]);
	*report = &staged[stage].report;
	return staged[stage].error ? error_new("%s", staged[stage].error->message) : NULL;
}

void report_stages_free(struct report_stages *stages)
{
	stages->is_abandoned = true;
	job_wait(&stages->job);
	for (enum report_stage stage = 0; stage < STAGE_COUNT; stage++) {
		report_free(&stages->stages[stage].report);
		error_free(stages->stages[stage].error);
	}
}
