#include "commands/why/why.h"

#include "base/text.h"
#include "commands/why/calls.h"
#include "listing/causes/registers.h"
#include "match/function_search.h"
#include "query/short_names.h"

enum {
	FUNCTION_LIMIT = 40, /* that are judged, hottest first */
	FEW_SAMPLES = 100,
	FEWEST_SAMPLES = 5, /* of a finding */
	FLAT_PERCENT = 10,  /* in a flat profile, no cause in the code reaches this */
};

#define LEAST_WAITING 0.25

static const struct annotate_style plain_style = {0};

const char *why_name(struct why *why, struct image *image, const struct symbol *symbol)
{
	if (!symbol)
		return image ? image_short_name(image) : "[unknown]";
	AUTO(short_names_free) struct short_names names = {0};
	short_names_add(&names, image_symbol_name(image, symbol));
	short_names_settle(&names);
	return arena_strdup(&why->arena, short_name(&names, image_symbol_name(image, symbol)));
}

static struct error *choose_event(struct why *why)
{
	const char *path = why->session->recording.path;
	bool has_samples = false;
	why->event = why->wait_event = NO_ID;
	for (uint32_t event = session_event_count(why->session); event--;) {
		const struct event *described = session_event(why->session, event);
		bool is_sampled = why->profile.totals[event].shown.samples;
		has_samples |= is_sampled;
		if (event_is_off_cpu(described))
			why->wait_event = is_sampled ? event : NO_ID;
		else if (event_measures_time(described) && (is_sampled || why->event == NO_ID))
			why->event = event;
	}
	if (why->event != NO_ID) {
		why->total = why->profile.totals[why->event].shown;
		/* A run that only waited has no samples, and still has a cause. */
		if (why->total.samples || why->wait_event != NO_ID ||
		    (!why->options->is_filtered &&
		     recording_run_times(&why->session->recording, &why->times)))
			return NULL;
	}
	if (!has_samples)
		return error_new(
		    "%s: there are no samples%s", path,
		    why->session->recording.record_counts[RECORD_SAMPLE] ? " that pass the filters" : "");
	return error_new("%s: no event that has samples measures time; record cycles or cpu-clock, as "
	                 "'hotlens record -g' does",
	                 path);
}

static void add_unreadable(struct why *why, const struct code_target *target, struct error *error)
{
	struct sampled_function sampled =
	    sampled_functions_get(&why->inputs.functions, target->image, target->symbol);
	struct ranked_finding ranked = {
	    {rule_named("unreadable"), .counts = sampled_total(&sampled, why->event), .loop = NO_ID},
	    .callee = image_symbol_name(target->image, target->symbol)};
	finding_add(&ranked.finding, &why->arena, "%s", error->message);
	error_free(error);
	vec_push(&why->findings, ranked);
}

static struct error *judge_function(struct why *why, const struct code_target *target)
{
	const struct symbol *whole = symbol_warm_part(target->image, target->symbol) ?: target->symbol;
	vec_each (listing, &why->listings)
		if ((*listing)->function.symbol == whole)
			return NULL;
	struct listing *listing = ARENA_NEW(&why->arena, struct listing);
	*listing = (struct listing){&plain_style, .inputs = &why->inputs};
	vec_push(&why->listings, listing);
	struct error *unreadable =
	    listing_build_whole(listing, target->image, whole, &why->inputs.events);
	if (unreadable) {
		add_unreadable(why, target, unreadable);
		return NULL;
	}
	uint32_t parts = analysis_parts_available(&why->inputs) & (ANALYZE_BRANCHES | ANALYZE_EXACT);
	TRY(listing_analyze(listing, parts | ANALYZE_CAUSES));
	vec_each (finding, &listing->analysis.findings)
		vec_push(&why->findings, (struct ranked_finding){*finding, .listing = listing});
	return NULL;
}

static struct error *judge_functions(struct why *why)
{
	AUTO_VEC code_target_vec targets = {0};
	vec_each (function, &why->named)
		vec_push(&targets, (struct code_target){function->image, function->symbol, 0});
	if (!why->named.count)
		analysis_inputs_rank(&why->inputs, &targets);
	for (size_t i = 0; i < MIN(targets.count, FUNCTION_LIMIT); i++) {
		const struct code_target *target = &targets.items[i];
		struct sampled_function sampled =
		    sampled_functions_get(&why->inputs.functions, target->image, target->symbol);
		if (why->named.count ||
		    (sampled_total(&sampled, why->event).period >= why->total.period / 100 &&
		     !function_is_summed(target->image, target->symbol)))
			TRY(judge_function(why, target));
	}
	return NULL;
}

static int compare_findings(const void *left, const void *right)
{
	const struct ranked_finding *a = left, *b = right;
	return COMPARE(b->finding.counts.period, a->finding.counts.period)
	           ?: COMPARE(a->finding.rule, b->finding.rule)
	           ?: COMPARE(a->finding.address, b->finding.address)
	           ?: strcmp(a->callee ?: "", b->callee ?: "");
}

/* One flag cures all unoptimized code, so it is one finding, at its hottest part. */
static void join_unoptimized(struct why *why)
{
	struct finding *first = NULL;
	size_t kept = 0, joined = 0;
	vec_each (ranked, &why->findings) {
		bool is_unoptimized = ranked->finding.rule->cause == CAUSE_UNOPTIMIZED;
		if (is_unoptimized && first) {
			counts_add(&first->counts, ranked->finding.counts);
			joined++;
			continue;
		}
		why->findings.items[kept++] = *ranked;
		first = is_unoptimized ? &why->findings.items[kept - 1].finding : first;
	}
	why->findings.count = kept;
	if (joined)
		finding_add(first, &why->arena, "The share includes %zu more such part%s of the program.",
		            joined, joined == 1 ? "" : "s");
}

/* The code that has no cause is flat if it is most of the time, and no part of it stands out. */
static void add_flat(struct why *why)
{
	vec_each (function, &why->inputs.functions.all)
		if (sampled_total(function, why->event).period > why->total.period / 5 * 2)
			return;
	struct finding flat = {rule_named("flat"), .counts = why->total, .loop = NO_ID};
	vec_each (ranked, &why->findings) {
		const struct finding *finding = &ranked->finding;
		if (ranked->listing && percent_of(finding->counts.period, why->total.period) >=
		                           FLAT_PERCENT * (finding->rule->cause ? 1 : 3))
			return;
		if (ranked->listing && !finding->rule->cause)
			continue;
		flat.counts.period -= MIN(flat.counts.period, finding->counts.period);
		flat.counts.samples -= MIN(flat.counts.samples, finding->counts.samples);
	}
	if (why->named.count || flat.counts.period < why->total.period / 2 ||
	    why->total.samples < FEW_SAMPLES)
		return;
	size_t kept = 0;
	const struct ranked_finding *top = NULL;
	vec_each (ranked, &why->findings)
		if (!top && ranked->listing && !ranked->finding.rule->cause)
			top = ranked;
	finding_add(&flat, &why->arena,
	            "The samples fall in %zu functions, and no one cause stands out.",
	            why->inputs.functions.all.count);
	if (top)
		finding_add(&flat, &why->arena, "The largest part has %.0f%%, in %s.",
		            percent_of(top->finding.counts.period, why->total.period),
		            why_name(why, top->finding.image, top->finding.symbol));
	vec_each (ranked, &why->findings)
		if (!ranked->listing || ranked->finding.rule->cause)
			why->findings.items[kept++] = *ranked;
	why->findings.count = kept;
	vec_push(&why->findings, (struct ranked_finding){.finding = flat});
}

static void quote_line(struct why *why, struct ranked_finding *ranked)
{
	struct source_position position = ranked->finding.position;
	const struct source_text *text =
	    position.file ? source_cache_get(why->inputs.sources, ranked->finding.image, position.file)
	                  : NULL;
	const char *line = text && !text->is_stale ? source_text_line(text, position.line) : NULL;
	ranked->source = line ? line + strspn(line, " \t") : NULL;
}

static void divide_time(struct why *why)
{
	double kernel = percent_of(why->kernel.period, why->total.period) / 100;
	why->has_times = !why->options->is_filtered && !why->session->parts &&
	                 recording_run_times(&why->session->recording, &why->times) &&
	                 run_divide(&why->times, &why->division);
	if (!why->has_times)
		why->division = (struct run_division){1 - kernel, kernel, 0};
}

/* A parent that waits for its child is only a bystander. */
static bool find_longest_wait(struct why *why, struct ranked_finding *longest)
{
	AUTO_VEC ranked_finding_vec waits = {0};
	if (why->wait_event != NO_ID)
		why_sum_calls(why, why->wait_event, &waits);
	vec_sort(&waits, compare_findings);
	vec_each (wait, &waits) {
		if (text_starts_with(wait->callee, "wait"))
			continue;
		*longest = *wait;
		why_find_path(why, longest);
		quote_line(why, longest);
		return true;
	}
	return false;
}

/* Idle threads always wait, so a wait counts only if the whole run waited, or if it is for a lock.
 */
static void add_waiting(struct why *why)
{
	struct ranked_finding ranked = {.finding = {rule_named("waiting"), .loop = NO_ID}};
	bool is_placed = find_longest_wait(why, &ranked);
	double waiting = 0, running = 1;
	if (why->has_times && why->times.elapsed && (is_placed || !why->named.count)) {
		double queued = (double)why->times.runnable / (double)why->times.elapsed;
		waiting = why->division.waiting - queued;
		running = 1 - why->division.waiting;
		if (queued >= 0.2)
			vec_push(&why->hints,
			         arena_printf(
			             &why->arena,
			             "The machine was busy: the program waited for a CPU %.0f%% of the time.",
			             100 * MIN(queued, 1)));
	}
	if (is_placed && waiting < LEAST_WAITING &&
	    event_is_clock(session_event(why->session, why->event)) &&
	    (!why->has_times || strstr(ranked.callee, "lock"))) {
		double all =
		    (double)why->total.period + (double)why->profile.totals[why->wait_event].shown.period;
		waiting = (double)ranked.finding.counts.period / all;
		running = (double)why->total.period / all;
	}
	if (waiting < LEAST_WAITING)
		return;
	ranked.percent = 100 * waiting;
	if (is_placed)
		finding_add(
		    &ranked.finding, &why->arena,
		    "That call holds %.0f%% of all threads' waits; 'hotlens report --wall' shows the rest.",
		    percent_of(ranked.finding.counts.period,
		               why->profile.totals[why->wait_event].shown.period));
	else
		finding_add(&ranked.finding, &why->arena,
		            "No thread was on a CPU; record with -g --off-cpu to see where they waited.");
	size_t at = 0;
	while (at < why->findings.count && why->findings.items[at].percent * running > ranked.percent)
		at++;
	vec_push(&why->findings, ranked);
	memmove(why->findings.items + at + 1, why->findings.items + at,
	        (why->findings.count - 1 - at) * sizeof ranked);
	why->findings.items[at] = ranked;
	why->findings.count = MIN(why->findings.count, why->options->limit);
}

static void add_hints(struct why *why)
{
	bool lacks_lines = false, has_loops = false;
	vec_each (ranked, &why->findings) {
		lacks_lines |= ranked->finding.image && !ranked->finding.position.file;
		has_loops |= ranked->finding.loop != NO_ID;
	}
	if (why->total.samples < FEW_SAMPLES)
		vec_push(&why->hints, "There are too few samples to say much; record a longer run.");
	if (!(why->profile.dimensions & BIT(DIM_STACK)))
		vec_push(&why->hints, "There are no call stacks, so costs cannot be traced to your calls; "
		                      "record with 'hotlens record -g'.");
	const struct arch *arch = why->session->recording.arch;
	if (has_loops && arch && arch->code->read_operands && !session_has_registers(why->session))
		vec_push(&why->hints, "There are no registers, so loops cannot be timed; record with "
		                      "'hotlens record -g', or with --user-regs.");
	if (lacks_lines)
		vec_push(&why->hints, "Some code has no source lines; build it with -g.");
}

struct error *why_build(struct why *why)
{
	why->inputs =
	    (struct analysis_inputs){why->session, why->selection,
	                             .sources = source_cache_for_document(source_cache_new(NULL, 0))};
	bool has_stacks = analysis_parts_available(&why->inputs) & ANALYZE_CALLS;
	TRY(profile_build(&why->profile, why->session,
	                  &(struct query){BIT(DIM_LOCATION) | (has_stacks ? BIT(DIM_STACK) : 0),
	                                  .selection = why->selection,
	                                  .stacks = selection_stacks(why->selection)}));
	TRY(choose_event(why));
	analysis_inputs_collect(&why->inputs, &why->profile, &why->event, 1);
	if (why->options->function)
		TRY(find_functions(&(struct function_search){why->options->function, &why->inputs.functions,
		                                             why->session->images, why->selection,
		                                             why->session->runtime},
		                   &why->named));
	/* Memory samples are a help, and their absence is no error. */
	error_free(analysis_prepare(&why->inputs, ANALYZE_MEMORY));
	why_sum_calls(why, why->event, &why->findings);
	TRY(judge_functions(why));
	vec_sort(&why->findings, compare_findings);
	join_unoptimized(why);
	add_flat(why);
	vec_sort(&why->findings, compare_findings);

	size_t shown = 0;
	vec_each (ranked, &why->findings) {
		ranked->percent = percent_of(ranked->finding.counts.period, why->total.period);
		bool is_minor =
		    ranked->percent < (ranked->finding.rule->cause ? 2 : 15) && !why->named.count;
		if (shown == why->options->limit || (shown && is_minor) ||
		    ranked->finding.counts.samples < FEWEST_SAMPLES)
			continue;
		why_find_path(why, ranked);
		quote_line(why, ranked);
		why->findings.items[shown++] = *ranked;
	}
	why->findings.count = shown;
	why_add_reasons(why);
	divide_time(why);
	add_waiting(why);
	add_hints(why);
	return NULL;
}

void why_free(struct why *why)
{
	vec_each (listing, &why->listings)
		listing_free(*listing);
	vec_free(&why->listings);
	vec_free(&why->findings);
	vec_free(&why->hints);
	vec_free(&why->named);
	source_cache_free(why->inputs.sources);
	analysis_inputs_free(&why->inputs);
	profile_free(&why->profile);
	arena_free(&why->arena);
}
