#include "listing/causes/finding.h"

#include "base/text.h"
#include "image/own_code.h"

#include <inttypes.h>

const char *cause_name(enum cause cause)
{
	static const char *const names[] = {
	    [CAUSE_UNKNOWN] = "unknown",
	    [CAUSE_NONE] = "none",
	    [CAUSE_DEPENDENCY] = "dependency",
	    [CAUSE_DIVIDE] = "divide",
	    [CAUSE_MEMORY] = "memory",
	    [CAUSE_NOT_VECTORIZED] = "not-vectorized",
	    [CAUSE_BRANCHES] = "branches",
	    [CAUSE_ATOMICS] = "atomics",
	    [CAUSE_ALLOCATION] = "allocation",
	    [CAUSE_LIBRARY_CALLS] = "library-calls",
	    [CAUSE_SYSTEM_CALLS] = "system-calls",
	    [CAUSE_PAGE_FAULTS] = "page-faults",
	    [CAUSE_WAITING] = "waiting",
	    [CAUSE_UNOPTIMIZED] = "unoptimized",
	};
	return names[cause];
}

void finding_add(struct finding *finding, struct arena *arena, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&text, format);
	if (finding->evidence_count < EVIDENCE_LIMIT)
		finding->evidence[finding->evidence_count++] = arena_strdup(arena, strbuf_string(&text));
}

void finding_put_verdict(struct strbuf *text, const struct finding *finding)
{
	const char *verdict = finding->rule->verdict;
	if (finding->is_likely && text_starts_with(verdict, "is "))
		strbuf_printf(text, "is probably %s", verdict + strlen("is "));
	else
		strbuf_printf(text, "%s%s", finding->is_likely ? "probably " : "", verdict);
}

const char *place_name(struct arena *arena, struct image *image, uint64_t address)
{
	struct source_position position;
	image_own_line_at(image, address, &position);
	if (!position.file || !position.line)
		return arena_printf(arena, "%#" PRIx64, address);
	return arena_printf(arena, "%s:%" PRIu32, path_base_name(position.file->path), position.line);
}

bool event_measures_time(const struct event *event)
{
	return event_is_clock(event) || strstr(event->name, "cycles");
}
