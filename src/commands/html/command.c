/* hotlens html */
#include "base/output_file.h"
#include "base/text.h"
#include "commands/export/stack_options.h"
#include "commands/html/html.h"
#include "image/search/files.h"

#define MEGABYTE 1e6
#define LEAST_MEGABYTES 0.2
#define MOST_MEGABYTES 400.0

struct html_settings {
	struct report_settings report;
	struct session_options baseline; /* has only paths */
	const char *output;
	double megabytes, percent_limit;
	bool no_source;
};

/* A zeroed one may be freed. */
struct html_job {
	struct report_run current;
	struct report_run *compared; /* the baseline's, then those of `current` if it merges several */
	size_t compared_count;
	struct html_page page;
	struct html_options options;
	struct output_file file;
};

static void html_job_free(struct html_job *run)
{
	output_file_close(&run->file);
	html_page_free(&run->page);
	source_cache_free(run->options.sources);
	disassembler_free(run->options.disassembler);
	for (size_t i = 0; i < run->compared_count; i++)
		report_run_free(&run->compared[i]);
	free(run->compared);
	report_run_free(&run->current);
}

/* A run that is counted twice would hide the noise between runs. */
static struct error *check_runs(const struct session_options *side)
{
	AUTO(key_table_free) struct key_table seen = KEY_TABLE(2, 0);
	for (size_t i = 0; i < side->path_count; i++) {
		struct stat status;
		size_t known = seen.count;
		if (side->path_count > 1 && text_equal(side->paths[i], "-"))
			return error_new("--baseline: one of several runs cannot come from a pipe");
		if (stat(side->paths[i], &status) == 0 &&
		    key_table_add_pair(&seen, status.st_dev, status.st_ino) < known)
			return error_new("%s is given twice; each run needs a recording of its own",
			                 side->paths[i]);
	}
	return NULL;
}

/* Opens each recording of a side by itself. */
static struct error *open_runs(struct invocation *invocation, const struct html_settings *settings,
                               const struct session_options *side, struct html_job *job)
{
	TRY(check_runs(side));
	for (size_t i = 0; i < side->path_count; i++) {
		struct report_settings own = settings->report;
		own.input.session.path = own.input.session.paths[0] = side->paths[i];
		own.input.session.path_count = 1;
		TRY(error_wrap(stack_input_open(invocation, &own, &job->compared[job->compared_count++]),
		               "--baseline"));
	}
	return NULL;
}

static void say_what_it_holds(struct runtime *runtime, const struct html_settings *settings,
                              const struct html_summary *summary)
{
	const char *name = text_equal(settings->output, "-") ? "the page" : settings->output;
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_printf(&text, "%s (%.1f MB) holds the instructions of %zu function%s", name,
	              (double)summary->size / MEGABYTE, summary->with_code,
	              summary->with_code == 1 ? "" : "s");
	if (summary->source_files)
		strbuf_printf(&text, ", and source code from %zu file%s; --no-source leaves that out",
		              summary->source_files, summary->source_files == 1 ? "" : "s");
	else
		strbuf_puts(&text, ", and no source code");
	runtime_say(runtime, SEVERITY_NOTE, "%s", strbuf_string(&text));
	if ((double)summary->size > settings->megabytes * MEGABYTE)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s is larger than --max-size, since every function keeps its own samples",
		            name);
}

static struct error *run_html(struct invocation *invocation, void *untyped_settings)
{
	struct html_settings *settings = untyped_settings;
	struct code_settings *code = &settings->report.code;
	if (!(settings->megabytes >= LEAST_MEGABYTES && settings->megabytes <= MOST_MEGABYTES))
		return error_new("--max-size: a page can have from %g to %g MB", LEAST_MEGABYTES,
		                 MOST_MEGABYTES);
	const struct session_options *input = &settings->report.input.session;
	size_t baselines = settings->baseline.path_count;
	/* A thread that is idle in only one of the runs would look like a change. */
	settings->report.idle_threads |= baselines && input->wall;
	TRY(code_settings_settle(code));
	AUTO(html_job_free) struct html_job run = {0};
	TRY(stack_input_open(invocation, &settings->report, &run.current));
	run.compared = NEW_ARRAY(struct report_run, baselines + input->path_count);
	TRY(open_runs(invocation, settings, &settings->baseline, &run));
	if (baselines && input->path_count > 1)
		TRY(open_runs(invocation, settings, input, &run));
	TRY(output_file_open(&run.file, &invocation->runtime->inputs, settings->output,
	                     invocation->output));
	run.options = (struct html_options){
	    .size_limit = (uint64_t)(settings->megabytes * MEGABYTE),
	    .percent_limit = settings->percent_limit,
	    .selection = &run.current.selection,
	    .disassembler = disassembler_new(invocation->runtime->threads, code->syntax),
	    .sources = settings->no_source ? NULL
	                                   : source_cache_for_document(source_cache_new(
	                                         code->prefix, MIN(code->prefix_strip, UINT32_MAX))),
	    .argv = invocation->argv};
	TRY(html_page_build(&run.page, &run.current.session, run.current.options, baselines));
	for (size_t i = 0; i < run.compared_count; i++) {
		struct session *session = &run.compared[i].session;
		image_set_borrow(session->images, run.current.session.images);
		if (i)
			image_set_borrow(session->images, run.compared[i - 1].session.images);
		TRY(html_add_run(&run.page, session, run.compared[i].options, i >= baselines));
	}
	if (baselines)
		TRY(html_compare(&run.page));
	struct html_summary summary;
	TRY(html_write(&run.page, &run.options, run.file.output, &summary));
	TRY(output_file_commit(&run.file));
	say_what_it_holds(invocation->runtime, settings, &summary);
	return NULL;
}

#define S struct html_settings

static const struct option_spec options[] = {
    STRING('o', "output", "FILE", S, output,
           "the page (default: profile.html; - is standard output)"),
    CALLBACK(0, "baseline", "FILE", S, baseline, parse_inputs,
             "an earlier recording, to compare with in a differential flame graph; repeat it, and "
             "-i, for several runs"),
    FLAG(0, "no-source", S, no_source, "leave the text of source files out of the page"),
    NUMBER(0, "max-size", "MB", S, megabytes,
           "leave out detail to stay below this size (default: 14)"),
    NUMBER(0, "percent-limit", "PERCENT", S, percent_limit,
           "leave out the code of functions below this share, with callees (default: 0.01)"),
    PICK(report_options, S, report, "own-code"),
    PICK(code_options, S, report.code, "prefix prefix-strip disassembler-style"),
    INCLUDE(stack_input_options, S, report),
    OPTIONS_END,
};

const struct command html_command = {
    .name = "html",
    .summary = "write one HTML file with a flame graph, a time line and annotated code",
    .examples = "  hotlens html -o profile.html\n"
                "  hotlens html --no-source -i server.data -o server.html\n"
                "  hotlens html --baseline old.data -i new.data -o change.html\n",
    .options = options,
    .settings_size = sizeof(S),
    .defaults = &(const S){.report = REPORT_DEFAULTS,
                           .output = "profile.html",
                           .megabytes = 14,
                           .percent_limit = 0.01},
    .run = run_html,
};
