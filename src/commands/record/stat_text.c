#include "commands/record/stat_text.h"

#include "base/text.h"

#include <inttypes.h>

enum {
	COUNT_WIDTH = 18,
	NAME_WIDTH = 32,
	RATIO_WIDTH = 38,
};

static void add_count(const struct count_row *row, const char *thousands, struct strbuf *text)
{
	if (row->state != COUNT_MEASURED) {
		strbuf_puts(text, row->state == COUNT_NOT_COUNTED ? "<not counted>" : "<not supported>");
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
	if (style->is_interval)
		strbuf_printf(text, "%16.9f ", table->elapsed.value);
	if (row->cpu >= 0)
		strbuf_printf(text, "CPU%-4d", row->cpu);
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
	if (style->is_interval)
		strbuf_printf(text, "%.9f%s", table->elapsed.value, comma);
	if (row->cpu >= 0)
		strbuf_printf(text, "CPU%d%s", row->cpu, comma);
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

void counts_interval_heading(const struct count_table *table, const struct count_style *style,
                             struct strbuf *text)
{
	bool per_cpu = table->rows.count && table->rows.items->cpu >= 0;
	if (!style->separator)
		strbuf_printf(text, "#           time %s%*s unit events\n", per_cpu ? "cpu    " : "",
		              COUNT_WIDTH, "counts");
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
	bool is_framed = !style->separator && !style->is_interval;
	if (is_framed) {
		strbuf_puts(text, "\n Performance counter stats for ");
		strbuf_puts_visible(text, table->subject);
		if (table->runs > 1)
			strbuf_printf(text, " (%zu runs)", table->runs);
		strbuf_puts(text, table->rows.count ? ":\n\n" : ":\n");
	}
	vec_each (row, &table->rows) {
		(style->separator ? add_separated : add_columns)(table, row, style, text);
		strbuf_putc(text, '\n');
	}
	if (is_framed)
		add_times(table, text);
}
