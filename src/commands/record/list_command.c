/* The command list. */
#include "base/json.h"
#include "base/output_file.h"
#include "cli/command.h"
#include "record/events/catalog.h"

enum {
	NAME_COLUMNS = 50
};

struct list_settings {
	bool describes, details, names_only, is_json;
	const char *pmu, *output;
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
    FLAG('j', "json", LIST, is_json, "print a JSON array with perf's members"),
    STRING('o', "output", "FILE", LIST, output, "write here instead of to standard output"),
    IGNORED(0, "deprecated", NULL, "no event is marked as deprecated"),
    REFUSED(0, "debug", "there is no debugging output"),
    OPTIONS_END,
};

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
	strbuf_printf(text, " [%s]\n", event_kind_label(entry->kind));
	add_remark(text, settings->describes ? entry->description : NULL);
	add_remark(text, settings->details ? entry->encoding : NULL);
}

static void add_json(struct strbuf *text, const catalog *entries)
{
	struct json json = {.out = text};
	json_array(&json, NULL);
	vec_each (entry, entries) {
		const char *members[][2] = {{"Unit", entry->pmu},
		                            {"EventName", entry->name},
		                            {"EventAlias", entry->other_name},
		                            {"EventType", event_kind_label(entry->kind)},
		                            {"BriefDescription", entry->description},
		                            {"Encoding", entry->encoding}};
		json_new_line(&json);
		json_object(&json, NULL);
		for (size_t i = 0; i < ARRAY_COUNT(members); i++)
			if (members[i][1])
				json_string(&json, members[i][0], members[i][1]);
		json_end_object(&json);
	}
	json_end_array(&json);
	strbuf_putc(text, '\n');
}

static struct error *run_list(struct invocation *invocation, void *context)
{
	const struct list_settings *settings = context;
	AUTO(host_close) struct host host;
	host_open(&host, invocation->runtime);
	AUTO_VEC catalog entries = {0};
	TRY(catalog_find(&entries, &host, &invocation->arguments, settings->pmu));
	AUTO(strbuf_free) struct strbuf text = {0};
	if (settings->is_json)
		add_json(&text, &entries);
	else
		vec_each (entry, &entries)
			add_entry(&text, entry, settings);
	if (!entries.count)
		runtime_say(invocation->runtime, SEVERITY_NOTE, "no event of this machine matches");
	else if (settings->names_only && text.size)
		text.data[text.size - 1] = '\n';
	AUTO(output_file_close) struct output_file file = {0};
	TRY(output_file_open(&file, &invocation->runtime->inputs, settings->output,
	                     invocation->output));
	TRY(output_write(file.output, &text));
	return output_file_commit(&file);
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
