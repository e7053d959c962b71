/* The command list. */
#include "cli/command.h"
#include "record/catalog.h"

#include <fnmatch.h>

enum {
	NAME_COLUMNS = 50
};

struct list_settings {
	bool describes, details, names_only;
	const char *pmu;
};

#define LIST struct list_settings

static const struct option_spec list_options[] = {
    FLAG('d', "desc", LIST, describes, "describe each event (default; see --no-desc)"),
    FLAG('v', "long-desc", LIST, describes, "the same"),
    FLAG(0, "details", LIST, details, "show the terms that a PMU's event stands for"),
    FLAG(0, "raw-dump", LIST, names_only, "print only the names, on one line"),
    STRING(0, "unit", "PMU", LIST, pmu, "only the events of this PMU"),
    STRING(0, "cputype", "PMU", LIST, pmu,
           "the same; core and atom stand for cpu_core and cpu_atom"),
    REFUSED('j', "json", "use --raw-dump for a list that programs can read"),
    REFUSED('o', "output", "redirect standard output instead"),
    REFUSED(0, "deprecated", "no event is marked as deprecated"),
    REFUSED(0, "debug", "there is no debugging output"),
    OPTIONS_END,
};

static const struct {
	const char *word, *long_word, *label;
} kinds[KIND_COUNT] = {
    [KIND_HARDWARE] = {"hw", "hardware", "Hardware event"},
    [KIND_CACHE] = {"cache", "hwcache", "Hardware cache event"},
    [KIND_SOFTWARE] = {"sw", "software", "Software event"},
    [KIND_TOOL] = {"tool", "tool", "Tool event"},
    [KIND_PMU] = {"pmu", "pmu", "Kernel PMU event"},
    [KIND_VENDOR] = {"pfm", "vendor", "Vendor event"},
    [KIND_TRACEPOINT] = {"tracepoint", "tracepoint", "Tracepoint event"},
};

/* 0 for a word that is a pattern. */
static uint64_t kind_of_word(const char *word)
{
	for (size_t kind = 0; kind < KIND_COUNT; kind++)
		if (text_equal(word, kinds[kind].word) || text_equal(word, kinds[kind].long_word))
			return BIT(kind);
	return 0;
}

static bool is_wanted(const struct catalog_entry *entry, const struct list_settings *settings,
                      const string_vec *words)
{
	const char *pmu = entry->pmu, *kind_of_core = text_starts_with(pmu, "cpu_") ? pmu + 4 : pmu;
	if (settings->pmu && !text_equal(pmu, settings->pmu) &&
	    !text_equal(kind_of_core, settings->pmu))
		return false;
	vec_each (word, words) {
		AUTO_FREE char *pattern = xasprintf(strpbrk(*word, "*?") ? "%s" : "*%s*", *word);
		if (kind_of_word(*word) ? kind_of_word(*word) == BIT(entry->kind)
		                        : fnmatch(pattern, entry->name, FNM_CASEFOLD) == 0 ||
		                              fnmatch(pattern, entry->other_name ?: "", FNM_CASEFOLD) == 0)
			return true;
	}
	return !words->count;
}

static void add_remark(struct strbuf *text, const char *remark)
{
	if (!remark)
		return;
	strbuf_puts(text, "       [");
	strbuf_puts_visible(text, remark);
	strbuf_puts(text, "]\n");
}

static void add_entry(struct strbuf *text, const struct catalog_entry *entry,
                      const struct list_settings *settings)
{
	size_t start = text->size;
	strbuf_puts(text, settings->names_only ? "" : "  ");
	strbuf_puts_visible(text, entry->name);
	if (settings->names_only) {
		strbuf_putc(text, ' ');
		return;
	}
	if (entry->other_name)
		strbuf_printf(text, " OR %s", entry->other_name);
	strbuf_repeat(text, ' ', 2 + NAME_COLUMNS - (ptrdiff_t)(text->size - start));
	strbuf_printf(text, " [%s]\n", kinds[entry->kind].label);
	add_remark(text, settings->describes ? entry->description : NULL);
	add_remark(text, settings->details ? entry->encoding : NULL);
}

static struct error *run_list(struct invocation *invocation, void *context)
{
	const struct list_settings *settings = context;
	const string_vec *words = &invocation->arguments;
	uint64_t wanted = words->count ? 0 : UINT64_MAX;
	vec_each (word, words) {
		if (text_starts_with(*word, "metric") || text_equal(*word, "sdt"))
			return error_new(
			    "'%s' is not supported: hotlens has neither vendor metrics nor SDT events", *word);
		wanted |= kind_of_word(*word) ?: strchr(*word, ':') ? BIT(KIND_TRACEPOINT) : UINT64_MAX;
	}
	AUTO(host_close) struct host host;
	host_open(&host, invocation->runtime);
	AUTO_VEC catalog entries = {0};
	catalog_collect(&entries, &host, wanted);
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (entry, &entries)
		if (is_wanted(entry, settings, words))
			add_entry(&text, entry, settings);
	if (!text.size)
		runtime_say(invocation->runtime, SEVERITY_NOTE, "no event of this machine matches");
	else if (settings->names_only)
		text.data[text.size - 1] = '\n';
	return output_write(invocation->output, &text);
}

const struct command list_command = {
    .name = "list",
    .summary = "show the events that this machine has",
    .arguments = "[hw|cache|sw|tool|pmu|vendor|tracepoint|PATTERN]...",
    .examples = "hotlens list hw cache\n"
                "hotlens list 'sched:*'\n",
    .options = list_options,
    .settings_size = sizeof(struct list_settings),
    .defaults = &(const struct list_settings){.describes = true},
    .max_arguments = SIZE_MAX,
    .run = run_list,
};
