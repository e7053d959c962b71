#include "commands/diff/change_words.h"

#include "base/text.h"

#include <math.h>

void put_cost(struct strbuf *text, double amount, enum cost_kind cost, bool sign)
{
	static const char *const times[] = {"ns", "us", "ms", "s", NULL};
	static const char *const counts[] = {"", "K", "M", "G", "T", "P", "E", NULL};
	const char *const *first = cost == COST_NANOSECONDS ? times : counts, *const *unit = first;
	if (amount == 0) {
		strbuf_putc(text, '0');
		return;
	}
	for (; fabs(amount) >= 999.95 && unit[1]; unit++)
		amount /= 1000;
	int decimals = unit == first && amount == floor(amount) ? 0 : fabs(amount) < 9.995 ? 2 : 1;
	strbuf_printf(text, sign ? "%+.*f%s" : "%.*f%s", decimals, amount, *unit);
}

void put_relative_change(struct strbuf *text, const struct change *change)
{
	if ((change->before > 0) != (change->after > 0))
		strbuf_puts(text, change->after > 0 ? "new" : "gone");
	else
		strbuf_printf(text, "%+.1f%%", change_percent(change));
}

const char *verdict_word(const struct change *change, enum cost_kind cost)
{
	static const char *const words[2][2][2] = {
	    {{"faster?", "faster"}, {"slower?", "slower"}},
	    {{"fewer?", "fewer"}, {"more?", "more"}},
	};
	if (change->verdict == VERDICT_NOISE)
		return "~ noise";
	return words[cost == COST_COUNT][change_amount(change) > 0][change->verdict == VERDICT_FIRM];
}

enum look verdict_look(const struct change *change)
{
	return change->verdict != VERDICT_FIRM ? LOOK_PLAIN
	       : change_amount(change) > 0     ? LOOK_HOT
	                                       : LOOK_WARM;
}

void put_change(struct strbuf *text, const struct change *change, enum cost_kind cost)
{
	put_cost(text, change->before, cost, false);
	strbuf_puts(text, " -> ");
	put_cost(text, change->after, cost, false);
	strbuf_puts(text, ", ");
	put_cost(text, change_amount(change), cost, true);
	strbuf_puts(text, " +-");
	put_cost(text, change->margin, cost, false);
	strbuf_puts(text, " (");
	put_relative_change(text, change);
	strbuf_printf(text, "), %s", verdict_word(change, cost));
}

void put_side(struct strbuf *text, const struct diff_inputs *inputs, size_t side)
{
	struct id_range runs = inputs->sides.items[side];
	for (uint32_t run = 0; run < runs.count; run++) {
		strbuf_puts(text, run ? " " : "");
		strbuf_puts_visible(text, inputs->paths.items[runs.first + run]);
	}
}
