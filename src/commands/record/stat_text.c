#include "commands/record/stat_text.h"

#include "base/json.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>

enum {
	COUNT_WIDTH = 18,
	NAME_WIDTH = 32,
	RATIO_WIDTH = 38,
	LONGEST_BAR = 40,
};

static const struct {
	const char *name, *prefix; /* the prefix stands before a part in text */
	int width;                 /* negative to align left */
} splits[] = {
    [SPLIT_NONE] = {"", "", 0},
    [SPLIT_THREAD] = {"thread", "", 24},
    [SPLIT_CPU] = {"cpu", "CPU", -7},
    [SPLIT_CORE] = {"core", "", -18},
    [SPLIT_CLUSTER] = {"cluster", "", -18},
    [SPLIT_CACHE] = {"cache", "", -20},
    [SPLIT_DIE] = {"die", "", -12},
    [SPLIT_SOCKET] = {"socket", "", -6},
    [SPLIT_NODE] = {"node", "", -6},
};

static const char *absence(const struct count_row *row)
{
	return row->state == COUNT_NOT_COUNTED ? "<not counted>" : "<not supported>";
}

static void add_count(const struct count_row *row, const char *thousands, struct strbuf *text)
{
	if (row->state != COUNT_MEASURED) {
		strbuf_puts(text, absence(row));
		return;
	}
	AUTO_FREE char *digits = xasprintf("%.*f", row->is_fraction ? 2 : 0, row->value);
	size_t whole = strcspn(digits, ".");
	for (size_t i = 0; digits[i]; i++) {
		if (i && i < whole && (whole - i) % 3 == 0)
			strbuf_puts(text, thousands);
		strbuf_putc(text, digits[i]);
	}
}

static void add_padded(struct strbuf *text, const char *word, int width)
{
	size_t start = text->size;
	strbuf_puts_visible(text, word ?: "");
	strbuf_repeat(text, ' ', width - (ptrdiff_t)(text->size - start));
}

static void add_columns(const struct count_table *table, const struct count_row *row,
                        const struct count_style *style, struct strbuf *text)
{
	if (table->is_interval)
		strbuf_printf(text, "%16.9f ", table->elapsed.value);
	AUTO(strbuf_free) struct strbuf part = {0};
	strbuf_puts(&part, splits[table->split].prefix);
	strbuf_puts_visible(&part, row->part);
	strbuf_printf(text, "%*s", splits[table->split].width, strbuf_string(&part));
	if (table->split >= SPLIT_CORE)
		strbuf_printf(text, " %4u ", row->counters);
	else if (table->split == SPLIT_THREAD)
		strbuf_putc(text, ' ');
	AUTO(strbuf_free) struct strbuf count = {0};
	add_count(row, style->thousands, &count);
	strbuf_printf(text, "%*s ", COUNT_WIDTH, strbuf_string(&count));
	size_t unit_width = 4;
	vec_each (other, &table->rows)
		unit_width = MAX(unit_width, strlen(other->unit ?: ""));
	add_padded(text, row->unit, unit_width + 1);
	add_padded(text, row->event, NAME_WIDTH);
	if (row->cgroup) {
		strbuf_putc(text, ' ');
		add_padded(text, row->cgroup, 16);
	}
	size_t start = text->size;
	if (row->ratio.name)
		strbuf_printf(text, " # %8.1f %s  %s", row->ratio.value, row->ratio.unit, row->ratio.name);
	strbuf_repeat(text, ' ', RATIO_WIDTH - (ptrdiff_t)(text->size - start));
	if (table->runs > 1 && row->error)
		strbuf_printf(text, "  ( +-%6.2f%% )", row->error_percent);
	if (row->running != row->enabled)
		strbuf_printf(text, "  (%.2f%%)", row->running_percent);
}

static void add_name(const char *name, const char *separator, struct strbuf *text)
{
	strbuf_puts(text, separator);
	size_t start = text->size;
	strbuf_puts(text, name);
	strbuf_hide_separator(text, start, separator);
}

static void add_separated(const struct count_table *table, const struct count_row *row,
                          const struct count_style *style, struct strbuf *text)
{
	const char *comma = style->separator;
	if (table->is_interval)
		strbuf_printf(text, "%.9f%s", table->elapsed.value, comma);
	if (table->is_summary && !style->hides_summary_word)
		strbuf_printf(text, "summary%s", comma);
	if (table->split) {
		strbuf_puts(text, splits[table->split].prefix);
		size_t start = text->size;
		strbuf_puts_visible(text, row->part);
		strbuf_hide_separator(text, start, comma);
		strbuf_puts(text, comma);
	}
	if (table->split >= SPLIT_CORE)
		strbuf_printf(text, "%u%s", row->counters, comma);
	add_count(row, "", text);
	add_name(row->unit ?: "", comma, text);
	add_name(row->event, comma, text);
	if (row->cgroup)
		add_name(row->cgroup, comma, text);
	if (table->runs > 1)
		strbuf_printf(text, "%s%.2f%%", comma, row->error_percent);
	strbuf_printf(text, "%s%" PRIu64 "%s%.2f%s", comma, row->running, comma, row->running_percent,
	              comma);
	if (row->ratio.name)
		strbuf_printf(text, "%.1f%s%s  %s", row->ratio.value, comma, row->ratio.unit,
		              row->ratio.name);
	else
		strbuf_puts(text, comma);
}

/* perf gives counts and ratios as strings. */
static void add_json(const struct count_table *table, const struct count_row *row,
                     struct strbuf *text)
{
	struct json json = {.out = text};
	json_object(&json, NULL);
	if (table->is_interval)
		json_rounded(&json, "interval", table->elapsed.value, 9);
	if (table->split)
		json_string(&json, splits[table->split].name, row->part);
	if (table->split >= SPLIT_CORE)
		json_unsigned(&json, "counters", row->counters);
	AUTO_FREE char *count = xasprintf("%f", row->value);
	json_string(&json, "counter-value", row->state == COUNT_MEASURED ? count : absence(row));
	json_string(&json, "unit", row->unit ?: "");
	json_string(&json, "event", row->event);
	if (row->cgroup)
		json_string(&json, "cgroup", row->cgroup);
	if (table->runs > 1)
		json_rounded(&json, "variance", row->error_percent, 2);
	json_unsigned(&json, "event-runtime", row->running);
	json_rounded(&json, "pcnt-running", row->running_percent, 2);
	if (row->ratio.name) {
		AUTO_FREE char *value = xasprintf("%f", row->ratio.value);
		AUTO_FREE char *unit = xasprintf("%s  %s", row->ratio.unit, row->ratio.name);
		json_string(&json, "metric-value", value);
		json_string(&json, "metric-unit", unit);
	}
	json_end_object(&json);
}

void counts_interval_heading(const struct count_table *table, const struct count_style *style,
                             struct strbuf *text)
{
	if (!style->separator && !style->is_json)
		strbuf_printf(text, "#           time %*s%s%*s unit events\n", splits[table->split].width,
		              splits[table->split].name, table->split >= SPLIT_CORE ? " ctrs " : "",
		              COUNT_WIDTH, "counts");
}

/* A bar grows by a mark for each 5% that its run is off the mean. */
static void add_runs(const struct count_table *table, struct strbuf *text)
{
	double mean = table->elapsed.value;
	strbuf_puts(text, "\n       # Table of individual measurements:\n");
	vec_each (seconds, &table->run_seconds) {
		strbuf_printf(text, " %17.9f (%+.9f) ", *seconds, *seconds - mean);
		strbuf_repeat(text, '#', 1 + (int)MIN(20 * fabs(*seconds - mean) / mean, LONGEST_BAR));
		strbuf_putc(text, '\n');
	}
	strbuf_puts(text, "\n       # Final result:");
}

static void add_times(const struct count_table *table, struct strbuf *text)
{
	if (table->runs > 1)
		strbuf_printf(text, "\n %17.9f +- %.9f seconds time elapsed  ( +-%6.2f%% )\n\n",
		              table->elapsed.value, table->elapsed.error, table->elapsed.error_percent);
	else
		strbuf_printf(text, "\n %17.9f seconds time elapsed\n\n", table->elapsed.value);
	if (table->runs == 1 && table->has_usage)
		strbuf_printf(text, " %17.9f seconds user\n %17.9f seconds sys\n\n\n", table->user_seconds,
		              table->system_seconds);
}

void counts_text(const struct count_table *table, const struct count_style *style,
                 struct strbuf *text)
{
	bool is_framed = !style->separator && !style->is_json && !table->is_interval;
	if (is_framed) {
		strbuf_puts(text, "\n Performance counter stats for ");
		strbuf_puts_visible(text, table->subject);
		if (table->runs > 1)
			strbuf_printf(text, " (%zu runs)", table->runs);
		strbuf_puts(text, table->rows.count ? ":\n\n" : ":\n");
	}
	vec_each (row, &table->rows) {
		if (style->is_json)
			add_json(table, row, text);
		else
			(style->separator ? add_separated : add_columns)(table, row, style, text);
		strbuf_putc(text, '\n');
	}
	if (is_framed && style->lists_runs)
		add_runs(table, text);
	if (is_framed)
		add_times(table, text);
}
