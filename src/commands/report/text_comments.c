/* The comment lines around a report's tables. */
#include "base/text.h"
#include "commands/report/text.h"
#include "commands/report/wall_text.h"
#include "perfdata/names.h"

#include <inttypes.h>

void report_put_event_names(const struct report *report, const struct report_table *table,
                            struct strbuf *text)
{
	const struct event *leader = session_event(report->session, table->leader);
	bool braces = !table->is_forced && leader->group_size > 1 &&
	              report->options.selection->grouping != GROUPS_NONE;
	if (braces) {
		strbuf_puts_visible(text, leader->group_name ? leader->group_name : "anon group");
		strbuf_puts(text, " { ");
	}
	vec_each (event, &table->events) {
		strbuf_puts(text, event == table->events.items ? "" : ", ");
		strbuf_puts_visible(text, session_event(report->session, *event)->name);
	}
	strbuf_puts(text, braces ? " }" : "");
}

void report_put_title(const struct report *report, const struct report_table *table,
                      const struct report_style *style, struct strbuf *text)
{
	double samples = table->samples;
	const char *unit = " KMG";
	for (; samples > 1000 && unit[1]; unit++)
		samples /= 1000;
	uint64_t period = 0;
	for (size_t member = 0; member < table->events.count; member++)
		period += table->totals[member * report->plan.sums.words + SUM_PERIOD];
	bool several =
	    table->is_forced || session_event(report->session, table->leader)->group_size > 1;
	strbuf_printf(text, "# Samples: %" PRIu64 "%c of event%s '", (uint64_t)samples, *unit,
	              several ? "s" : "");
	report_put_event_names(report, table, text);
	strbuf_putc(text, '\'');
	if (style->time_slices)
		strbuf_printf(text, " (time slices: %s)", style->time_slices);
	if (report->options.unit == UNIT_WEIGHTED)
		strbuf_printf(text, "\n# Total weight : %" PRIu64 "\n# Sort order   : %s%s\n", period,
		              report_memory_keys(&report->options),
		              report->options.sort && strstr(report->options.sort, "symbol") ? ",ipc_null"
		                                                                             : "");
	else
		strbuf_printf(text, "\n# Event count (approx.): %" PRIu64 "\n", period);
	if (report->options.selection->sockets.count)
		strbuf_printf(text, "# Processor Socket: %" PRIu64 "\n",
		              report->options.selection->sockets.items[0].first);
	strbuf_puts(text, "#\n");
}

static void put_only_value(const char *what, const struct interner *list, struct strbuf *text)
{
	if (list->entries.count != 1)
		return;
	strbuf_printf(text, "# %s: ", what);
	strbuf_puts_visible(text, interner_string(list, 0));
	strbuf_putc(text, '\n');
}

void report_put_opening(const struct report *report, const struct report_style *style,
                        struct strbuf *text)
{
	const struct selection *selection = report->options.selection;
	if (!style->quiet && !style->has_header)
		strbuf_puts(text, HEADER_HINT);
	vec_each (column, &report->columns) {
		if (!column->key)
			continue;
		if (column->key->dimension == DIM_COMM)
			put_only_value("comm", &selection->comms, text);
		else if (key_sorts_frames(column->key, KEY_BY_IMAGE))
			put_only_value("dso", &selection->dsos, text);
		else if (key_sorts_frames(column->key, KEY_BY_FUNCTION) &&
		         !typed_names_are_abbreviated(selection->typed_names))
			put_only_value("symbol", &selection->symbols, text);
	}
	if (!style->quiet)
		strbuf_printf(text, "#\n# Total Lost Samples: %" PRIu64 "\n#\n",
		              report->session->recording.lost_samples);
	if (!style->quiet && report->options.wall_summary)
		wall_put_summary(report->options.wall_summary, text);
}

static void put_branch_share(const char *name, uint64_t count, uint64_t total, struct strbuf *text)
{
	if (count)
		strbuf_printf(text, "\n%8s: %5.1f%%", name, 100.0 * count / total);
}

static void put_branch_statistics(const struct report *report, struct strbuf *text)
{
	const struct profile *profile = &report->profile;
	struct branch_stats stats = {0};
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++)
		branch_stats_add(&stats, bucket_get(profile, bucket, DIM_BRANCH_FLAGS),
		                 bucket_counts(profile, bucket).samples);
	if (!stats.typed)
		return;
	strbuf_puts(text, "\n#\n# Branch Statistics:\n#");
	put_branch_share("COND_FWD", stats.forward, stats.typed, text);
	put_branch_share("COND_BWD", stats.backward, stats.typed, text);
	put_branch_share("CROSS_4K", stats.crossing_4k, stats.typed, text);
	put_branch_share("CROSS_2M", stats.crossing_2m, stats.typed, text);
	for (size_t kind = 0; kind < BRANCH_KINDS; kind++)
		put_branch_share(branch_type_name(branch_kind_flags(kind), report->session->recording.arch),
		                 stats.kinds[kind], stats.typed, text);
	strbuf_putc(text, '\n');
}

void report_put_closing(const struct report *report, const struct report_style *style,
                        struct strbuf *text)
{
	if (!style->quiet)
		strbuf_puts(
		    text,
		    "#\n# (Tip: 'hotlens annotate SYMBOL' shows where in a function the time goes)\n#\n");
	if (report->options.unit == UNIT_BRANCH)
		put_branch_statistics(report, text);
}
