/* The findings as one screen of text, and as a compiler's notes. */
#include "base/text.h"
#include "commands/why/why.h"

enum {
	QUOTE_LIMIT = 110 /* in bytes */
};

void why_put_headline(struct strbuf *text, const struct ranked_finding *ranked)
{
	const struct finding *finding = &ranked->finding;
	if (!ranked->listing) {
		finding_put_verdict(text, finding);
		strbuf_puts(text, !ranked->callee                         ? ""
		                  : finding->rule->cause == CAUSE_WAITING ? " in "
		                                                          : " ");
		strbuf_puts_visible(text, ranked->callee ?: "");
	} else if (finding->loop != NO_ID) {
		strbuf_puts(text, "the loop");
	} else {
		strbuf_puts(text, "the code");
	}
	if (finding->position.file) {
		strbuf_puts(text, ranked->is_spread ? ", led by " : " at ");
		strbuf_puts_visible(text, path_base_name(finding->position.file->path));
		strbuf_printf(text, ":%" PRIu32, finding->position.line);
	}
	if (finding->symbol) {
		strbuf_puts(text, ranked->is_spread && !finding->position.file ? ", led by " : " in ");
		strbuf_puts_visible(text, ranked->function);
	}
	if (ranked->listing) {
		strbuf_putc(text, ' ');
		finding_put_verdict(text, finding);
	}
}

static void put_share(struct strbuf *text, const struct ranked_finding *ranked)
{
	strbuf_printf(text, "%.*f%% of %s time: ", ranked->percent < 1, ranked->percent,
	              ranked->finding.rule->cause == CAUSE_WAITING ? "the" : "CPU");
	why_put_headline(text, ranked);
}

static void put_quote(struct strbuf *text, const struct ranked_finding *ranked)
{
	size_t size = strnlen(ranked->source, QUOTE_LIMIT);
	while (size && (ranked->source[size] & 0xc0) == 0x80)
		size--;
	strbuf_printf(text, "   %" PRIu32 " | ", ranked->finding.position.line);
	strbuf_add_visible(text, ranked->source, size);
	strbuf_puts(text, ranked->source[size] ? "...\n" : "\n");
}

static void put_finding(struct strbuf *text, const struct ranked_finding *ranked)
{
	put_share(text, ranked);
	strbuf_putc(text, '\n');
	if (ranked->source)
		put_quote(text, ranked);
	for (unsigned i = ranked->path_count; ranked->path_count > 1 && i--;) {
		strbuf_puts(text, i + 1 == ranked->path_count ? "   Path: " : "");
		strbuf_puts_visible(text, ranked->path[i]);
		strbuf_puts(text, i ? " > " : "\n");
	}
	for (unsigned i = 0; i < ranked->finding.evidence_count; i++) {
		strbuf_puts(text, "   ");
		strbuf_puts_visible(text, ranked->finding.evidence[i]);
		strbuf_putc(text, '\n');
	}
	strbuf_printf(text, "   Try: %s.\n", ranked->finding.rule->advice);
}

void why_put_text(struct strbuf *text, const struct why *why)
{
	if (why->has_times)
		strbuf_printf(text, "%.2f s elapsed, ", (double)why->times.elapsed / 1e9);
	strbuf_printf(text, "%" PRIu64 " samples: %.0f%% user, %.0f%% kernel", why->total.samples,
	              100 * why->division.user, 100 * why->division.kernel);
	if (why->has_times)
		strbuf_printf(text, ", %.0f%% waiting", 100 * why->division.waiting);
	strbuf_putc(text, '\n');
	vec_each (ranked, &why->findings) {
		strbuf_printf(text, "\n%td. ", ranked - why->findings.items + 1);
		put_finding(text, ranked);
	}
	if (!why->findings.count)
		strbuf_puts(text, "\nNothing has enough samples to be judged.\n");
	vec_each (hint, &why->hints)
		strbuf_printf(text, "%s%s\n", hint == why->hints.items ? "\n" : "", *hint);
}

void why_put_notes(struct strbuf *text, const struct why *why)
{
	vec_each (ranked, &why->findings) {
		const struct finding *finding = &ranked->finding;
		if (finding->position.file) {
			strbuf_puts_visible(text, finding->position.file->path);
			strbuf_printf(text, ":%" PRIu32 ":%" PRIu32, MAX(finding->position.line, 1),
			              MAX(finding->position.column, 1));
		} else {
			strbuf_puts_visible(text, finding->image ? image_long_name(finding->image) : "hotlens");
		}
		strbuf_puts(text, ": note: ");
		put_share(text, ranked);
		strbuf_putc(text, '.');
		for (unsigned i = 0; i < finding->evidence_count; i++) {
			strbuf_putc(text, ' ');
			strbuf_puts_visible(text, finding->evidence[i]);
		}
		strbuf_printf(text, " Try: %s. [%s]\n", finding->rule->advice,
		              cause_name(finding->rule->cause));
	}
}
