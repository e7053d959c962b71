#include "commands/annotate/plan.h"

#include "base/interner.h"

struct planner {
	struct annotation_plan *plan;
	const struct profile *profile;
	const sampled_function_vec *functions;
	bool is_selection;
	const struct plan_options *options;
};

static struct event_set *add_event_set(struct annotation_plan *plan)
{
	struct event_set *set = ARENA_NEW(&plan->arena, struct event_set);
	vec_push(&plan->event_sets, set);
	return set;
}

static struct counts heading_total(const struct planner *planner, uint32_t event)
{
	if (!planner->is_selection)
		return planner->profile->totals[event].shown;
	struct counts total = {0};
	vec_each (function, planner->functions)
		counts_add(&total, sampled_total(function, event));
	return total;
}

static const struct event_set *plan_events(const struct planner *planner, uint32_t first,
                                           uint32_t count)
{
	const struct session *session = planner->profile->session;
	const struct event *leader = session_event(session, first);
	struct event_set *set = add_event_set(planner->plan);
	AUTO(strbuf_free) struct strbuf names = {0};
	for (uint32_t event = first; event < first + count; event++) {
		struct counts total = heading_total(planner, event);
		if (planner->options->skip_empty && !total.samples)
			continue;
		strbuf_printf(&names, "%s%s", set->columns.count ? ", " : "",
		              session_event(session, event)->name);
		vec_push(&set->columns,
		         (struct event_column){event, planner->profile->totals[event].shown});
		counts_add(&set->total, total);
	}
	set->is_group = count > 1;
	set->is_wall_time = session->wall;
	set->frequency = leader->attr.sample_period;
	struct arena *arena = &planner->plan->arena;
	if (set->is_group && leader->group_size == count)
		set->name =
		    arena_printf(arena, "%s { %s }", leader->group_name ? leader->group_name : "anon group",
		                 strbuf_string(&names));
	else
		set->name = arena_strdup(arena, strbuf_string(&names));
	return set;
}

static bool is_shown(const struct planner *planner, const struct sampled_function *function,
                     const struct event_set *set)
{
	double limit = planner->is_selection ? 0 : planner->options->percent_limit;
	vec_each (column, &set->columns) {
		struct counts own = sampled_total(function, column->event);
		if (planner->is_selection && planner->options->counts_calls && column->total.samples)
			return true;
		if (own.samples && 100.0 * (double)own.period >= limit * (double)column->total.period)
			return true;
	}
	return false;
}

static int compare_functions(const void *left, const void *right)
{
	const struct planned_function *a = left, *b = right;
	return compare_sampled_functions(&a->sampled, &b->sampled, &a->events->columns);
}

/* A set with no columns takes the functions with no samples. */
static void plan_functions(const struct planner *planner, const struct event_set *set)
{
	struct annotation_plan *plan = planner->plan;
	size_t first = plan->functions.count;
	vec_each (function, planner->functions)
		if (set->columns.count ? is_shown(planner, function, set) : !function->hits.count)
			vec_push(&plan->functions, (struct planned_function){*function, set, false});
	if (plan->functions.count > first)
		qsort(plan->functions.items + first, plan->functions.count - first,
		      sizeof *plan->functions.items, compare_functions);
}

static uint32_t set_size(const struct planner *planner, uint32_t first)
{
	const struct session *session = planner->profile->session;
	uint32_t end = first + 1;
	while (end < session_event_count(session) &&
	       selection_leader(planner->options->selection, session, end) == first)
		end++;
	return end - first;
}

/* How many of the functions have that one's name and image. */
static uint64_t *name_uses(struct key_table *uses, struct interner *names,
                           const struct sampled_function *function)
{
	uint64_t key[] = {
	    (uintptr_t)function->image,
	    interner_add_string(names, image_symbol_name(function->image, function->symbol))};
	return key_table_at(uses, key);
}

static void mark_namesakes(const struct planner *planner)
{
	AUTO(interner_free) struct interner names = {0};
	AUTO(key_table_free) struct key_table uses = KEY_TABLE(2, 1);
	vec_each (function, planner->functions)
		++*name_uses(&uses, &names, function);
	vec_each (planned, &planner->plan->functions)
		planned->has_namesake = *name_uses(&uses, &names, &planned->sampled) > 1;
}

void annotation_plan_build(struct annotation_plan *plan, const struct profile *profile,
                           const sampled_function_vec *functions, bool is_selection,
                           const struct plan_options *options)
{
	struct planner planner = {plan, profile, functions, is_selection, options};
	size_t event_count = profile ? session_event_count(profile->session) : 0;
	for (uint32_t first = 0, size; first < event_count; first += size) {
		size = set_size(&planner, first);
		const struct event_set *set = plan_events(&planner, first, size);
		if (set->columns.count)
			plan_functions(&planner, set);
	}
	if (!options->counts_calls || !plan->functions.count)
		plan_functions(&planner, add_event_set(plan));
	mark_namesakes(&planner);
}

void annotation_plan_free(struct annotation_plan *plan)
{
	vec_each (set, &plan->event_sets)
		vec_free(&(*set)->columns);
	vec_free(&plan->event_sets);
	vec_free(&plan->functions);
	arena_free(&plan->arena);
}
