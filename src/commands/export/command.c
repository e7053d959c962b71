/* `export`: a recording in the formats of other tools. */
#include "commands/export/export.h"

#include "base/output_file.h"
#include "base/text.h"
#include "commands/export/stack_options.h"

enum {
	DEFAULT_WIDTH = 1200,
	LEAST_WIDTH = 200,
	WIDTH_LIMIT = 100000,
};

#define NO_WIDTH UINT64_MAX

extern const struct export_format folded_format, svg_format, pprof_format, firefox_format,
    llvm_format, bolt_format, order_format;

static const struct export_format *const formats[] = {&folded_format,  &svg_format,  &pprof_format,
                                                      &firefox_format, &llvm_format, &bolt_format,
                                                      &order_format};

#define FORMAT_NAMES "folded, svg, pprof, firefox, llvm, bolt or order"

struct export_settings {
	struct report_settings report;
	struct export_options export;
	const char *format, *output, *weight, *split;
	bool lines;
};

static bool names_format(const char *path, const struct export_format *format)
{
	AUTO_FREE char *plain = xstrndup(path, strlen(path) - (text_ends_with(path, ".gz") ? 3 : 0));
	for (size_t i = 0; i < ARRAY_COUNT(format->endings); i++)
		if (format->endings[i] && text_ends_with(plain, format->endings[i]))
			return true;
	return false;
}

static struct error *choose_format(struct export_settings *settings)
{
	for (size_t i = 0; i < ARRAY_COUNT(formats); i++) {
		settings->export.format = formats[i];
		if (settings->format ? text_equal(settings->format, formats[i]->name)
		                     : settings->output && names_format(settings->output, formats[i]))
			return NULL;
	}
	if (settings->format)
		return error_new("--format: '%s' is not " FORMAT_NAMES, settings->format);
	return error_new("which format? Give --format " FORMAT_NAMES ", or an --output that "
	                 "ends in .folded, .svg, .pb.gz, .json, .prof, .fdata or .order");
}

static struct error *refuse_foreign_options(const struct export_settings *settings)
{
	const struct export_options *export = &settings->export;
	const struct export_format *format = export->format;
	if (settings->lines && format->refuses_lines)
		return error_new("--lines: the %s format %s", format->name, format->refuses_lines);
	if (settings->weight && format->refuses_weight)
		return error_new("--weight: the %s format %s", format->name, format->refuses_weight);
	if (settings->split && format->refuses_split)
		return error_new("--split: the %s format %s", format->name, format->refuses_split);
	if (settings->report.report.own_code && format->count != export_count_stacks)
		return error_new("--own-code: the %s format counts addresses, not stacks", format->name);
	if (export->title && !format->has_title)
		return error_new("--title: only the svg and firefox formats have one");
	if (export->width != NO_WIDTH && !format->has_width)
		return error_new("--width: only the svg format has one");
	if (export->binary && !format->has_binary)
		return error_new("--binary: only the llvm, bolt and order formats are of one binary; "
		                 "--dsos filters the others");
	if ((export->most_megabytes > 0 || export->most_stacks) && !format->has_size_limit)
		return error_new("%s: only the pprof format has a limit",
		                 export->most_stacks ? "--max-samples" : "--max-size");
	return NULL;
}

static struct error *parse_split(const char *word, enum thread_detail *detail)
{
	static const char *const words[] = {[THREADS_TOGETHER] = "none",
	                                    [THREADS_BY_COMM] = "comm",
	                                    [THREADS_BY_PID] = "pid",
	                                    [THREADS_BY_TID] = "tid"};
	for (*detail = 0; *detail < ARRAY_COUNT(words); ++*detail)
		if (text_equal(word, words[*detail]))
			return NULL;
	return error_new("--split: '%s' is not none, comm, pid or tid", word);
}

static struct error *settle(struct export_settings *settings)
{
	struct export_options *export = &settings->export;
	TRY(choose_format(settings));
	TRY(refuse_foreign_options(settings));
	export->shape = export->format->shape;
	if (settings->lines)
		export->shape.frames = FRAMES_BY_LINE;
	if (settings->split)
		TRY(parse_split(settings->split, &export->shape.threads));
	const char *weight = settings->weight ?: export->format->prefers_samples ? "samples" : "period";
	export->by_samples = text_equal(weight, "samples");
	if (!export->by_samples && !text_equal(weight, "period"))
		return error_new("--weight: '%s' is neither period nor samples", weight);
	export->width = export->width == NO_WIDTH ? DEFAULT_WIDTH : export->width;
	if (export->width < LEAST_WIDTH || export->width > WIDTH_LIMIT)
		return error_new("--width: it must be from %d to %d pixels", LEAST_WIDTH, WIDTH_LIMIT);
	export->compresses =
	    export->format->is_compressed || text_ends_with(settings->output ?: "", ".gz");
	return NULL;
}

static struct error *run_export(struct invocation *invocation, void *untyped_settings)
{
	struct export_settings *settings = untyped_settings;
	AUTO(report_run_free) struct report_run run = {0};
	AUTO(output_file_close) struct output_file file = {0};
	TRY(settle(settings));
	TRY(stack_input_open(invocation, &settings->report, &run));
	TRY(output_file_open(&file, &invocation->runtime->inputs, settings->output,
	                     invocation->output));
	if (settings->export.compresses && isatty(file.output->fd))
		return error_new("the pprof format is not text; give --output profile.pb.gz");
	TRY(export_write(&settings->export, &run.session, &run.options, file.output));
	return output_file_commit(&file);
}

#define S struct export_settings

static const struct option_spec options[] = {
    STRING(0, "format", "FORMAT", S, format,
           FORMAT_NAMES " (default: by the ending of the output's name)",
           .words = "folded svg pprof firefox llvm bolt order"),
    STRING('o', "output", "FILE", S, output,
           "write here, compressed if it ends in .gz (default: standard output)"),
    STRING('e', "event", "EVENT", S, export.event,
           "by name, or by number from 1 (default: the first with samples; for pprof, all)"),
    STRING(0, "weight", "WHAT", S, weight, "period (default) or samples (default for firefox)",
           .words = "period samples"),
    STRING(0, "split", "HOW", S, split, "keep tasks apart by comm (default), pid or tid, or none",
           .words = "comm pid tid none"),
    FLAG(0, "lines", S, lines, "keep the source lines of a function apart, in folded and svg"),
    STRING(0, "title", "TEXT", S, export.title,
           "for svg and firefox (default: the recording's name)"),
    INTEGER(0, "width", "PIXELS", S, export.width, "of the svg (default 1200)"),
    STRING(0, "binary", "NAME", S, export.binary,
           "for llvm, bolt and order: the program, by name or file (default: the busiest)"),
    NUMBER(0, "max-size", "MB", S, export.most_megabytes,
           "merge rare stacks until the pprof profile is this small before compression"),
    INTEGER(0, "max-samples", "N", S, export.most_stacks,
            "merge rare stacks until the pprof profile has at most this many entries"),
    PICK(report_options, S, report, "own-code"),
    INCLUDE(stack_input_options, S, report),
    OPTIONS_END,
};

const struct command export_command = {
    .name = "export",
    .summary = "write a flame graph, or a profile for pprof, Firefox, a compiler or a linker",
    .examples = "  hotlens export -o flame.svg\n"
                "  hotlens export --format folded -c myprogram --time 50%-100%\n"
                "  hotlens export -i monday.data -i tuesday.data -o profile.pb.gz\n"
                "  hotlens export --format firefox -o profile.json.gz\n"
                "  hotlens export --format llvm --binary myprogram -o myprogram.prof\n",
    .options = options,
    .settings_size = sizeof(S),
    .defaults = &(const S){.report = REPORT_DEFAULTS, .export.width = NO_WIDTH},
    .run = run_export,
};
