/* The command version. */
#include "cli/command.h"
#include "record/events/abilities.h"

struct version_settings {
	bool shows_features;
};

/* Programs such as Hotspot look for these lines, under perf's names, to choose their options. */
static void add_feature(struct strbuf *text, const char *name, bool is_on, const char *meaning)
{
	strbuf_printf(text, "%22s: [ %-3s ]  # %s\n", name, is_on ? "on" : "OFF", meaning);
}

/* What hotlens lacks is left out, since the next perf may have it. */
static void add_features(struct strbuf *text)
{
	static const struct {
		const char *name;
		const char *meaning;
	} fixed[] = {
	    {"aio", "record accepts --aio"},
	    {"dwarf", "source lines, inlined calls and types"},
	    {"dwarf-unwind", "stacks from --call-graph dwarf"},
	    {"lzma", "compressed modules and MiniDebugInfo"},
	    {"zlib", "compressed debug sections"},
	    {"zstd", "record -z, and compressed debug sections"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(fixed); i++)
		add_feature(text, fixed[i].name, true, fixed[i].meaning);
	AUTO_VEC ability_vec libraries = abilities_of_libraries();
	vec_each (library, &libraries) {
		add_feature(text, library->feature, !library->obstacle, library->what);
		error_free(library->obstacle);
	}
}

static struct error *run_version(struct invocation *invocation, void *context)
{
	const struct version_settings *settings = context;
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(&text, VERSION_LINE);
	if (settings->shows_features)
		add_features(&text);
	return output_write(invocation->output, &text);
}

static const struct option_spec version_options[] = {
    FLAG(0, "build-options", struct version_settings, shows_features,
         "list the features, and the libraries that load, under perf's names"),
    OPTIONS_END,
};

const struct command version_command = {
    .name = "version",
    .summary = "print the version",
    .examples = "hotlens version --build-options\n",
    .options = version_options,
    .settings_size = sizeof(struct version_settings),
    .run = run_version,
};
