/* Takes the samples that a report shows to the annotation. */
#include "render/tui/report_view.h"

void shown_samples_free(struct shown_samples *shown)
{
	code_visit_free(&shown->visit);
	strbuf_free(&shown->heading);
	profile_free(&shown->profile);
	free(shown->hidden_sites);
	free(shown->late_stacks.hidden_sites);
	*shown = (struct shown_samples){0};
}

static struct error *read_samples(const struct code_scope *scope, enum unit unit,
                                  struct profile *profile)
{
	if (!scope->filter)
		return error_new("This cannot be combined with --socket-filter, --parallelism or -x");
	struct evidence evidence = {scope->session, scope->filter, scope->caller,
	                            .stacks = scope->stacks};
	if (evidence.stacks.source == STACK_BRANCH)
		evidence.stacks.source = STACK_BEST;
	return evidence_scan(&evidence,
	                     (struct query){.dimensions = BIT(DIM_LOCATION),
	                                    .unit = unit == UNIT_BRANCH ? UNIT_SAMPLE : unit},
	                     profile);
}

static bool *hide_sites(const struct report *report, const char *caller)
{
	if (!caller)
		return report_hidden_sites(report);
	AUTO_FREE bool *filtered = report_hidden_sites(report);
	bool *hidden = profile_sites_not_under(&report->profile, caller);
	for (size_t site = 0; filtered && site < report->profile.site_count; site++)
		hidden[site] |= filtered[site];
	return hidden;
}

static struct error *gather_shown(struct shown_samples *shown, struct report_view *self,
                                  const char *caller)
{
	const struct report *report = self->report;
	const struct report_options *options = &report->options;
	struct code_scope *scope = &shown->scope;
	shown_samples_free(shown);
	shown->visit.browser = self->browser;
	/* Calls lead out of the binaries and functions that the report shows. */
	shown->filter = self->filter;
	shown->filter.dsos = shown->filter.symbols = (struct interner){0};
	shown->late_stacks = (struct late_stacks){self->stages, &shown->filter, NULL};
	bool has_more = options->sockets.count || options->parallelism.count || options->exclude_other;
	*scope = (struct code_scope){.session = report->session,
	                             .filter = has_more ? NULL : &shown->filter,
	                             .caller = caller,
	                             .stacks = options->stacks,
	                             .late_stacks = self->stages ? &shown->late_stacks : NULL,
	                             .events = shown_table(self)->events.items,
	                             .event_count = shown_table(self)->events.count};
	scope->opens_with_accesses = options->unit == UNIT_WEIGHTED && scope->filter && !caller;
	describe_scope(scope, &shown->heading);
	scope->heading = shown->heading.size ? strbuf_string(&shown->heading) : NULL;
	/* The sites of these are not where the samples were. */
	if (options->unit == UNIT_BRANCH || options->ignore_callees ||
	    options->stacks.source == STACK_BRANCH) {
		tui_busy(self->view.tui, NULL, "Reading the samples");
		TRY(read_samples(scope, options->unit, &shown->profile));
		scope->profile = &shown->profile;
	} else {
		scope->hidden_sites = shown->hidden_sites = hide_sites(report, caller);
		scope->profile = &report->profile;
	}
	return NULL;
}

struct error *annotate_place(struct report_view *self, uint32_t place, const char *caller)
{
	const struct report *report = self->report;
	if (place == NO_ID)
		return error_new("There is no function here; the rows need 'symbol' among their keys");
	const struct location *location = place_location(&report->places, place);
	if (!location->symbol)
		return error_new("No function is known at this address");
	AUTO(shown_samples_free) struct shown_samples under_caller = {0};
	struct shown_samples *shown = caller ? &under_caller : &self->samples;
	if (!shown->scope.profile || shown->scope.events != shown_table(self)->events.items)
		TRY(gather_shown(shown, self, caller));
	bool has_own_address = place_detail(&report->places, place).inlined;
	vec_each (key, &report->plan.keys)
		has_own_address |= !!((*key)->traits & (KEY_BY_ADDRESS | KEY_BY_LINE));
	return browse_code(&shown->visit, &shown->scope,
	                   (struct code_place){location->image, location->symbol,
	                                       has_own_address ? location->address : 0});
}
