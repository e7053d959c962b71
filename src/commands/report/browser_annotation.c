/* Takes the samples that a report shows to the annotation. */
#include "commands/report/browser.h"

void shown_samples_free(struct shown_samples *shown)
{
	code_visit_free(&shown->visit);
	strbuf_free(&shown->heading);
	profile_free(&shown->profile);

	*shown = (struct shown_samples){0};
}

static struct error *gather_shown(struct shown_samples *shown, struct report_view *self,
                                  const char *caller)
{
	const struct report *report = self->report;
	shown_samples_free(shown);
	shown->visit.browser = self->browser;
	/* Calls lead out of the binaries and functions that the report shows. */
	shown->selection = selection_of_any_code(&self->selection);
	shown->selection.second_caller = caller;
	selection_describe(&shown->selection, &shown->heading);
	struct report *unfolded = NULL;
	if (report->options.own_code)
		TRY(report_twin_wait(&self->twin, &unfolded));
	report = unfolded ?: report;
	bool reads_again = !report_locates_samples(report);
	if (reads_again) {
		tui_busy(self->view.tui, NULL, "Reading the samples");
		TRY(report_scan_locations(report, &shown->selection, &shown->profile));
	}
	shown->scope =
	    (struct code_scope){.heading = shown->heading.size ? strbuf_string(&shown->heading) : NULL,
	                        .session = report->session,
	                        .profile = reads_again ? &shown->profile : &report->profile,
	                        .selection = &shown->selection,
	                        .late_stacks = self->stages,
	                        .events = shown_table(self)->events.items,
	                        .event_count = shown_table(self)->events.count,
	                        .opens_with_accesses = report->options.unit == UNIT_WEIGHTED};
	return NULL;
}

struct error *annotate_frame(struct report_view *self, uint32_t frame_id, const char *caller)
{
	const struct report *report = self->report;
	if (frame_id == NO_ID)
		return error_new("There is no function here; the rows need 'symbol' among their keys");
	const struct location *location = frame_location(&report->logical_frames, frame_id);
	if (!location->symbol)
		return error_new("No function is known at this address");
	AUTO(shown_samples_free) struct shown_samples under_caller = {0};
	struct shown_samples *shown = caller ? &under_caller : &self->samples;
	if (!shown->scope.profile || shown->scope.events != shown_table(self)->events.items)
		TRY(gather_shown(shown, self, caller));
	bool has_own_address = logical_frame(&report->logical_frames, frame_id).inlined;
	vec_each (key, &report->plan.keys)
		has_own_address |= !!((*key)->traits & (KEY_BY_ADDRESS | KEY_BY_LINE));
	return browse_hottest_version(&shown->visit, &shown->scope,
	                              (struct code_target){location->image, location->symbol,
	                                                   has_own_address ? location->address : 0});
}
