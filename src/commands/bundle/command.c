/* hotlens bundle */
#include "base/output_file.h"
#include "base/text.h"
#include "cli/input.h"
#include "commands/bundle/plan.h"
#include "commands/bundle/text.h"

struct bundle_settings {
	struct input_settings input;
	const char *output, *prefix;
	uint64_t prefix_strip;
	bool source, lists;
};

#define S struct bundle_settings
#define DEFAULT_OUTPUT "profile.tar.zst"

static const struct option_spec options[] = {
    INCLUDE(input_options, S, input),
    STRING('o', "output", "FILE", S, output, "the bundle (default: " DEFAULT_OUTPUT ")",
           .ours = true),
    FLAG('l', "list", S, lists, "write nothing; list what a bundle holds, or what one would hold",
         .ours = true),
    FLAG('q', "quiet", S, input.quiet, "print no list and no notes", .ours = true),
    FLAG(0, "source", S, source,
         "pack the sources of the sampled functions (default; see --no-source)", .ours = true),
    STRING(0, "prefix", "DIR", S, prefix, "look for source files under this folder", .ours = true),
    INTEGER(0, "prefix-strip", "N", S, prefix_strip, "drop N folders from source paths first",
            .ours = true),
    PICK(symbol_options, S, input, "symfs vmlinux kallsyms ignore-vmlinux"),
    OPTIONS_END,
};

/* A zeroed one may be freed. */
struct bundle_run {
	struct session session;
	struct source_cache *sources;
	struct bundle_draft draft;
	struct output_file file;
	struct strbuf listing;
};

static void bundle_run_free(struct bundle_run *run)
{
	strbuf_free(&run->listing);
	output_file_close(&run->file);
	bundle_draft_free(&run->draft);
	source_cache_free(run->sources);
	session_close(&run->session);
}

static struct error *settle(struct bundle_settings *settings)
{
	if (settings->prefix_strip && !settings->prefix)
		return error_new("--prefix-strip needs --prefix");
	if (settings->prefix && !settings->source)
		return error_new("--prefix finds source files, so it cannot be used with --no-source");
	if (settings->lists && settings->output)
		return error_new("--list writes no bundle, so it cannot be used with --output");
	settings->output = settings->output ?: DEFAULT_OUTPUT;
	static const char *const other_kinds[] = {".gz", ".tgz", ".xz", ".bz2", ".zip", ".tar"};
	for (size_t i = 0; i < ARRAY_COUNT(other_kinds); i++)
		if (text_ends_with(settings->output, other_kinds[i]))
			return error_new("--output: a bundle is a .tar.zst, which the name %s would hide",
			                 settings->output);
	return NULL;
}

static struct error *open_output(struct invocation *invocation,
                                 const struct bundle_settings *settings, struct bundle_run *run)
{
	run->file.is_bundle = true;
	TRY(output_file_open(&run->file, &invocation->runtime->inputs, settings->output,
	                     invocation->output));
	if (isatty(run->file.output->fd))
		return error_new("--output: %s is a terminal; name a file", run->file.output->name);
	return NULL;
}

static struct error *write_bundle(struct invocation *invocation, const char *path,
                                  struct bundle_run *run, struct bundle_totals totals)
{
	const struct recording *recording = &run->session.recording;
	bool is_piped = run->file.output == invocation->output;
	struct bundle_sizes sizes;
	TRY(error_wrap(bundle_draft_write(&run->draft, run->file.output->fd, recording->status.st_mtime,
	                                  invocation->runtime, &sizes),
	               "%s", path));
	TRY(output_file_commit(&run->file));
	path = is_piped ? "the bundle" : path;
	if (totals.sources)
		runtime_say(invocation->runtime, SEVERITY_NOTE,
		            "%s holds source code (%zu file%s); --no-source leaves it out", path,
		            totals.sources, totals.sources == 1 ? "" : "s");
	if (is_piped && totals.missing)
		runtime_say(invocation->runtime, SEVERITY_NOTE,
		            "files not found: %zu; 'hotlens bundle --list' names them", totals.missing);
	if (is_piped || invocation->quiet)
		return NULL;
	put_bundle_written(path, totals, sizes.packed, &run->listing);
	return output_write(invocation->output, &run->listing);
}

static bool changes_contents(const struct bundle_settings *settings)
{
	const struct image_options *images = &settings->input.session.images;
	return !settings->source || settings->prefix || images->symfs || images->vmlinux ||
	       images->kallsyms || images->ignore_vmlinux;
}

static struct error *run_bundle(struct invocation *invocation, void *untyped_settings)
{
	struct bundle_settings *settings = untyped_settings;
	AUTO(bundle_run_free) struct bundle_run run = {0};
	TRY(settle(settings));
	TRY(input_open(invocation, &settings->input, &run.session));
	const struct bundle_reader *archive = run.session.recording.bundle;
	if (settings->lists && archive && !changes_contents(settings)) {
		put_bundle_listing(bundle_manifest(archive), invocation->verbosity, &run.listing);
		return output_write(invocation->output, &run.listing);
	}
	if (!settings->lists)
		TRY(open_output(invocation, settings, &run));
	if (settings->source)
		run.sources = source_cache_for_document(
		    source_cache_new(settings->prefix, MIN(settings->prefix_strip, UINT32_MAX)));
	TRY(bundle_plan_build(&run.draft, &run.session, run.sources));
	struct bundle_totals totals =
	    put_bundle_listing(&run.draft.manifest, invocation->verbosity, &run.listing);
	return settings->lists ? output_write(invocation->output, &run.listing)
	                       : write_bundle(invocation, settings->output, &run, totals);
}

const struct command bundle_command = {
    .name = "bundle",
    .summary = "pack a recording with its binaries, debug files and sources, to read it anywhere",
    .examples = "  hotlens bundle -o profile.tar.zst\n"
                "  hotlens bundle -i board.data --symfs board/root -k vmlinux --no-source\n"
                "  hotlens annotate -i profile.tar.zst main\n",
    .options = options,
    .settings_size = sizeof(S),
    .defaults = &(const S){.input = INPUT_DEFAULTS, .source = true},
    .run = run_bundle,
};
