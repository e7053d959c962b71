/* From --sort, --fields and the other options to the columns of a report and its order. */
#include "base/refusal.h"
#include "base/text.h"
#include "commands/report/report.h"
#include "perfdata/access.h"
#include "query/keys/tracepoints.h"

static bool is_strict(const char *list)
{
	return list && list[0] != '+';
}

static bool same_column(const struct column *a, const struct column *b)
{
	if (a->key && b->key && a->key->field)
		return a->key->field == b->key->field && a->key->event == b->key->event;
	return a->key == b->key && a->measure == b->measure;
}

static void add_once(column_vec *columns, struct column column)
{
	vec_each (other, columns)
		if (same_column(other, &column))
			return;
	vec_push(columns, column);
}

static struct column measure_column(const struct measure *measure)
{
	return (struct column){.measure = measure, .header = measure->header};
}

static void add_measure(column_vec *columns, const char *name, bool wanted)
{
	if (wanted)
		add_once(columns, measure_column(measure_find(name)));
}

static struct tracepoints *tracepoints_of(struct report *report)
{
	if (!report->tracepoints)
		report->tracepoints = tracepoints_open(report->session);
	return report->tracepoints;
}

static struct error *check_key(const struct report *report, const struct sort_key *key)
{
	if (key->traits & KEY_BRANCH_MODE && report->options.unit != UNIT_BRANCH)
		return error_new("'%s' is a key of branches; it needs -b and a recording made with -b",
		                 key->name);
	if (key->traits & KEY_MEMORY_MODE && report->options.unit != UNIT_WEIGHTED)
		return error_new("'%s' is a key of memory accesses; it needs --mem-mode", key->name);
	return NULL;
}

static struct error *unknown_name(const char *name)
{
	AUTO(strbuf_free) struct strbuf known = {0};
	sort_key_list(&known);
	measure_list(&known);
	return refusal(
	    error_new("'%s' is not a key that hotlens has, nor a field of a recorded tracepoint.\n"
	              "The keys are:%s",
	              name, strbuf_string(&known)));
}

/* A name that fits both is a measure among the fields, and a key among the sort keys. */
static struct error *add_named(struct report *report, column_vec *columns, const char *name,
                               uint32_t level, bool measures_first)
{
	const struct measure *measure = measure_find(name);
	const struct sort_key *key = sort_key_find(name);
	bool exact_key = key && text_equal(key->name, name),
	     exact_measure = measure && text_equal(measure->name, name);
	if (measure && (!key || (exact_measure == exact_key ? measures_first : exact_measure))) {
		add_once(columns, measure_column(measure));
		while (measure->family && measure[1].family && text_equal(measure[1].name, measure->name))
			add_once(columns, measure_column(++measure));
		return NULL;
	}
	AUTO_VEC sort_key_vec keys = {0};
	if (key)
		vec_push(&keys, key);
	if (!key || !exact_key)
		sort_keys_for_fields(report->session, tracepoints_of(report), name,
		                     report->options.raw_trace, &report->arena, &keys);
	if (!keys.count)
		return unknown_name(name);
	/* A tracepoint's field wins over a key that only starts with its name. */
	for (size_t i = key && keys.count > 1; i < keys.count; i++) {
		TRY(check_key(report, keys.items[i]));
		add_once(
		    columns,
		    (struct column){.key = keys.items[i], .header = keys.items[i]->header, .level = level});
	}
	return NULL;
}

/* Each key is a level of a hierarchy, but those in one pair of braces share theirs. */
static struct error *add_list(struct report *report, column_vec *columns, const char *list,
                              bool measures_first)
{
	bool in_braces = false;
	for (uint32_t level = 0; *list; list++) {
		size_t length = strcspn(list, "{}, ");
		if (length)
			TRY(add_named(report, columns, arena_copy(&report->arena, list, length), level,
			              measures_first));
		list += length;
		if (!*list)
			break;
		level += !in_braces;
		in_braces = *list == '{' || (in_braces && *list != '}');
	}
	return NULL;
}

#define MEMORY_KEYS \
	"local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat"

const char *report_memory_keys(const struct report_options *options)
{
	return options->sort ? options->sort : MEMORY_KEYS ",local_p_stage_cyc";
}

/* Only two architectures have a third weight. */
static const char *default_memory_keys(const struct arch *arch)
{
	if (arch && arch->third_weight == THIRD_WEIGHT_STAGE_CYCLES)
		return MEMORY_KEYS ",local_p_stage_cyc";
	return !arch || arch->third_weight == THIRD_WEIGHT_RETIRE_LATENCY ? MEMORY_KEYS
	           ",local_retire_lat"
	                                                                  : MEMORY_KEYS;
}

static const char *default_keys(const struct report *report)
{
	const struct report_options *options = &report->options;
	if (options->graph.branch_counts)
		return "srcline,symbol,dso,callchain_branch_predicted,callchain_branch_abort,"
		       "callchain_branch_cycles,ipc_null";
	if (options->unit == UNIT_WEIGHTED)
		return default_memory_keys(report->session->recording.arch);
	if (options->unit == UNIT_BRANCH)
		return "comm,dso_from,symbol_from,symbol_to,cycles";
	vec_each (event, &report->session->recording.events)
		if (event->attr.type != EVENT_TRACEPOINT)
			return "comm,dso,symbol";
	return options->raw_trace ? "trace_fields" : "trace";
}

static const char *sort_list(struct report *report)
{
	const struct report_options *options = &report->options;
	const char *sort = options->sort;
	if (!sort)
		return is_strict(options->fields) ? "" : default_keys(report);
	if (sort[0] == '+')
		sort = arena_printf(&report->arena, "%s,%s", default_keys(report), sort + 1);
	if (strstr(options->sort, "symbol") && (options->unit == UNIT_BRANCH || !options->is_live))
		sort = arena_printf(&report->arena, "%s,%s", sort,
		                    options->unit == UNIT_BRANCH ? "ipc_lbr" : "ipc_null");
	return sort;
}

static void add_shares(const struct report *report, column_vec *columns)
{
	const struct report_options *options = &report->options;
	add_measure(columns, "latency_children", options->children && options->latency_first);
	add_measure(columns, "overhead_children", options->children);
	add_measure(columns, "latency", options->latency_first);
	add_measure(columns, "overhead", true);
}

bool report_key_is_elided(const struct selection *selection, const struct sort_key *key)
{
	const struct interner *list = key_sorts_frames(key, KEY_BY_IMAGE)      ? &selection->dsos
	                              : key_sorts_frames(key, KEY_BY_FUNCTION) ? &selection->symbols
	                              : key->dimension == DIM_COMM             ? &selection->comms
	                                                                       : NULL;
	return list && list->entries.count == 1 &&
	       (list != &selection->symbols || !typed_names_are_abbreviated(selection->typed_names));
}

static void finish_columns(struct report *report)
{
	const struct report_options *options = &report->options;
	bool all_elided = true;
	uint32_t level = NO_ID;
	vec_each (column, &report->order) {
		if (!column->key)
			continue;
		if (!report->level_ends.count || (options->hierarchy && column->level != level))
			vec_add(&report->level_ends);
		level = column->level;
		column->level = report->level_ends.count - 1;
		column->key_index = report->plan.keys.count;
		column->elided =
		    report_key_is_elided(options->selection, column->key) && !options->hierarchy;
		all_elided &= column->elided;
		vec_push(&report->plan.keys, column->key);
		*vec_last(&report->level_ends) = report->plan.keys.count;
	}
	if (!report->level_ends.count)
		vec_add(&report->level_ends);
	vec_each (column, &report->columns) {
		vec_each (sorted, &report->order)
			if (same_column(column, sorted))
				*column = *sorted;
		column->elided &= !all_elided;
		if (options->children && !options->hierarchy && !is_strict(options->fields) &&
		    column->measure && column->measure->sum == SUM_PERIOD &&
		    column->measure->kind == MEASURE_SHARE)
			column->header = "Self";
	}
}

static struct error *check_needs(struct report *report)
{
	const struct recording *recording = &report->session->recording;
	uint64_t dimensions = 0;
	vec_each (column, &report->columns)
		dimensions |= column->key ? BIT(column->key->dimension) : column->measure->dimensions;
	if (dimensions & BIT(DIM_PARALLELISM))
		TRY(session_check_switches(report->session));
	if (dimensions & BIT(DIM_STACK) && !stack_sources_present(recording))
		return error_new("%s has no call stacks to find a parent in; record with -g",
		                 recording->path);
	if (dimensions & BIT(DIM_DATA_SOURCE) || report->options.unit == UNIT_WEIGHTED)
		TRY(recording_check_accesses(recording));
	if (dimensions & BIT(DIM_RAW))
		tracepoints_of(report);
	return NULL;
}

struct error *report_choose_columns(struct report *report)
{
	const struct report_options *options = &report->options;
	const char *sort = sort_list(report);
	if (!is_strict(options->fields)) {
		if (options->latency_first || (!strstr(sort, "overhead") && !strstr(sort, "latency")))
			add_shares(report, &report->order);
		add_shares(report, &report->columns);
		add_measure(&report->columns, "overhead_sys", options->show_modes);
		add_measure(&report->columns, "overhead_us", options->show_modes);
		add_measure(&report->columns, "sample", options->show_samples);
		add_measure(&report->columns, "period", options->show_period);
	}
	static const struct sort_key tag = {"tag", "Tag", DIM_TAG, .value = word_value,
	                                    NUMBER_KEY(key_word, format_number)};
	if (options->tagger.tag)
		add_once(&report->order, (struct column){.key = &tag, .header = tag.header});
	TRY(error_wrap(add_list(report, &report->order, sort, false), "--sort"));
	if (options->parent)
		TRY(add_named(report, &report->order, "parent", NO_ID - 1, false));
	if (options->fields)
		TRY(error_wrap(
		    add_list(report, &report->columns, options->fields + !is_strict(options->fields), true),
		    "--fields"));
	vec_each (column, &report->order)
		add_once(&report->columns, *column);
	vec_each (column, &report->columns)
		add_once(&report->order, *column);
	if (!report->columns.count)
		return error_new("--fields: the list is empty");
	finish_columns(report);
	return check_needs(report);
}
