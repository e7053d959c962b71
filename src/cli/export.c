/* `export`: a recording's stacks in the formats of other tools. */
#include "render/export/export.h"

#include "base/output_file.h"
#include "base/text.h"
#include "cli/stack_input.h"

#include <libdeflate.h>

enum {
	DEFAULT_WIDTH = 1200,
	LEAST_WIDTH = 200,
	WIDTH_LIMIT = 100000,
	GZIP_LEVEL = 3,
	COLUMN_LIMIT = 256, /* each pprof sample has values for every event */
};

#define NO_WIDTH UINT64_MAX

enum format {
	FORMAT_FOLDED,
	FORMAT_SVG,
	FORMAT_PPROF,
	FORMAT_FIREFOX,
};

static const struct {
	const char *name, *endings[2];
	struct error *(*write)(const struct export *export, struct output *output);
	struct stack_shape shape;
} formats[] = {
    [FORMAT_FOLDED] = {"folded",
                       {".folded", ".txt"},
                       export_folded,
                       {FRAMES_BY_NAME, THREADS_BY_COMM, .merge_unnamed = true}},
    [FORMAT_SVG] = {"svg",
                    {".svg"},
                    export_svg,
                    {FRAMES_BY_FUNCTION, THREADS_BY_COMM, .merge_unnamed = true}},
    [FORMAT_PPROF] = {"pprof",
                      {".pb", ".pprof"},
                      export_pprof,
                      {FRAMES_BY_ADDRESS, .threads = THREADS_BY_COMM}},
    [FORMAT_FIREFOX] = {"firefox",
                        {".json"},
                        export_firefox,
                        {FRAMES_BY_ADDRESS, THREADS_BY_TID, .time_quantum = 1}},
};

struct export_settings {
	struct report_settings report;
	const char *format, *output, *event, *weight, *split, *title;
	uint64_t width;
	bool lines;
};

struct export_run {
	const struct export_settings *settings;
	enum format format;
	struct stack_shape shape;
	struct export export;
	struct report_run report;
	struct stack_profile profile;
	struct output_file file;
};

static void export_run_free(struct export_run *run)
{
	output_file_close(&run->file);
	vec_free(&run->export.events);
	stack_profile_free(&run->profile);
	report_run_free(&run->report);
}

static bool names_format(const char *path, enum format format)
{
	AUTO_FREE char *plain = xstrndup(path, strlen(path) - (text_ends_with(path, ".gz") ? 3 : 0));
	for (size_t i = 0; i < ARRAY_COUNT(formats[format].endings); i++)
		if (formats[format].endings[i] && text_ends_with(plain, formats[format].endings[i]))
			return true;
	return false;
}

static struct error *choose_format(struct export_run *run)
{
	const struct export_settings *settings = run->settings;
	for (run->format = 0; run->format < ARRAY_COUNT(formats); run->format++)
		if (settings->format ? text_equal(settings->format, formats[run->format].name)
		                     : settings->output && names_format(settings->output, run->format))
			return NULL;
	if (settings->format)
		return error_new("--format: '%s' is not folded, svg, pprof or firefox", settings->format);
	return error_new(
	    "which format? Give --format folded, svg, pprof or firefox, or an --output that "
	    "ends in .folded, .svg, .pb.gz or .json");
}

static struct error *refuse_foreign_options(const struct export_run *run)
{
	const struct export_settings *settings = run->settings;
	enum format format = run->format;
	if (settings->lines && format >= FORMAT_PPROF)
		return error_new("--lines: the %s format always has them", formats[format].name);
	if (settings->weight && format == FORMAT_PPROF)
		return error_new("--weight: the pprof format has both; choose with pprof's -sample_index");
	if (settings->split && format == FORMAT_FIREFOX)
		return error_new("--split: the firefox format has a track for each thread");
	if (settings->title && format != FORMAT_SVG && format != FORMAT_FIREFOX)
		return error_new("--title: only the svg and firefox formats have one");
	if (settings->width != NO_WIDTH && format != FORMAT_SVG)
		return error_new("--width: only the svg format has one");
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

static struct error *settle(struct export_run *run)
{
	const struct export_settings *settings = run->settings;
	TRY(choose_format(run));
	TRY(refuse_foreign_options(run));
	run->shape = formats[run->format].shape;
	if (settings->lines)
		run->shape.frames = FRAMES_BY_LINE;
	if (settings->split)
		TRY(parse_split(settings->split, &run->shape.threads));
	const char *weight = settings->weight ?: run->format == FORMAT_FIREFOX ? "samples" : "period";
	if (!text_equal(weight, "samples") && !text_equal(weight, "period"))
		return error_new("--weight: '%s' is neither period nor samples", weight);
	uint64_t width = settings->width == NO_WIDTH ? DEFAULT_WIDTH : settings->width;
	if (width < LEAST_WIDTH || width > WIDTH_LIMIT)
		return error_new("--width: it must be from %d to %d pixels", LEAST_WIDTH, WIDTH_LIMIT);
	run->export = (struct export){
	    .profile = &run->profile, .by_samples = text_equal(weight, "samples"), .width = width};
	return NULL;
}

/* By its whole name, else by what comes before its modifiers, else by its number from 1. */
static struct error *find_event(const struct session *session, const char *name, uint32_t *found)
{
	size_t count = session_event_count(session);
	AUTO(strbuf_free) struct strbuf names = {0};
	uint32_t short_match = NO_ID;
	for (*found = 0; *found < count; ++*found) {
		const char *known = session_event(session, *found)->name;
		if (text_equal(known, name))
			return NULL;
		if (short_match == NO_ID && event_name_is(known, name))
			short_match = *found;
		strbuf_printf(&names, "%s%s", *found ? ", " : "", known);
	}
	uint64_t number;
	*found = text_to_u64(name, 10, &number) && number - 1 < count ? number - 1 : short_match;
	if (*found != NO_ID)
		return NULL;
	return error_new("--event: %s has no '%s'; it has %s", session->recording.path, name,
	                 strbuf_string(&names));
}

/* Weights of different events cannot be added, so all formats but pprof take the first. */
static void choose_events(struct export_run *run)
{
	const struct session *session = &run->report.session;
	u32_vec *events = &run->export.events;
	AUTO(strbuf_free) struct strbuf others = {0};
	for (uint32_t event = 0; event < session_event_count(session); event++) {
		if (!run->profile.totals[event].shown.samples)
			continue;
		if (!events->count || run->format == FORMAT_PPROF)
			vec_push(events, event);
		else
			strbuf_printf(&others, "%s%s", others.size ? ", " : "",
			              session_event(session, event)->name);
	}
	if (others.size)
		runtime_say(session->runtime, SEVERITY_NOTE, "exported %s; --event chooses another: %s",
		            session_event(session, events->items[0])->name, strbuf_string(&others));
	if (!events->count)
		vec_push(events, 0);
}

static struct error *write_compressed(const struct export_run *run)
{
	AUTO(strbuf_free) struct strbuf plain = {0};
	AUTO(strbuf_free) struct strbuf packed = {0};
	TRY(formats[run->format].write(&run->export, &(struct output){.capture = &plain}));
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	if (!compressor)
		out_of_memory();
	size_t room = libdeflate_gzip_compress_bound(compressor, plain.size);
	char *start = strbuf_extend(&packed, room);
	packed.size =
	    libdeflate_gzip_compress(compressor, strbuf_string(&plain), plain.size, start, room);
	libdeflate_free_compressor(compressor);
	return output_write(run->file.output, &packed);
}

static struct error *gather(struct export_run *run)
{
	const struct export_settings *settings = run->settings;
	const struct session *session = &run->report.session;
	if (settings->event)
		TRY(find_event(session, settings->event, vec_add(&run->export.events)));
	TRY(stack_input_build(&run->report, &run->shape, &run->profile));
	if (!settings->event)
		choose_events(run);
	else if (run->profile.weights.count &&
	         !run->profile.totals[run->export.events.items[0]].shown.samples)
		runtime_say(session->runtime, SEVERITY_WARNING, "%s: there is no sample of %s to export",
		            session->recording.path, settings->event);
	if (run->profile.weights.count &&
	    !(stack_sources_present(&session->recording) & STACK_CALL_SOURCES))
		runtime_say(session->runtime, SEVERITY_NOTE,
		            "%s has no call stacks, so there are no callers; %s", session->recording.path,
		            session->trace ? "add g to --itrace" : "record with -g");
	if (run->export.events.count > COLUMN_LIMIT)
		return error_new("%s: a pprof file takes at most %d events; choose one with --event",
		                 session->recording.path, COLUMN_LIMIT);
	run->export.title = settings->title
	                        ?: session->parts ? session->recording.path
	                                          : path_base_name(session->recording.path);
	if (run->format >= FORMAT_PPROF)
		run->export.times = export_times(session, &run->report.selection);
	return NULL;
}

static struct error *run_export(struct invocation *invocation, void *untyped_settings)
{
	struct export_settings *settings = untyped_settings;
	AUTO(export_run_free) struct export_run run = {.settings = settings};
	TRY(settle(&run));
	TRY(stack_input_open(invocation, &settings->report, &run.report));
	TRY(output_file_open(&run.file, &invocation->runtime->inputs, settings->output,
	                     invocation->output));
	bool compresses = run.format == FORMAT_PPROF || text_ends_with(settings->output ?: "", ".gz");
	if (compresses && isatty(run.file.output->fd))
		return error_new("the pprof format is not text; give --output profile.pb.gz");
	TRY(gather(&run));
	progress_begin(invocation->runtime, "Writing", 0);
	TRY(compresses ? write_compressed(&run)
	               : formats[run.format].write(&run.export, run.file.output));
	return output_file_commit(&run.file);
}

#define S struct export_settings

static const struct option_spec options[] = {
    STRING(0, "format", "FORMAT", S, format,
           "folded, svg, pprof or firefox (default: by the ending of the output's name)",
           .words = "folded svg pprof firefox"),
    STRING('o', "output", "FILE", S, output,
           "write here, compressed if it ends in .gz (default: standard output)"),
    STRING('e', "event", "EVENT", S, event,
           "by name, or by number from 1 (default: the first with samples; for pprof, all)"),
    STRING(0, "weight", "WHAT", S, weight, "period (default) or samples (default for firefox)",
           .words = "period samples"),
    STRING(0, "split", "HOW", S, split, "keep tasks apart by comm (default), pid or tid, or none",
           .words = "comm pid tid none"),
    FLAG(0, "lines", S, lines, "keep the source lines of a function apart, in folded and svg"),
    STRING(0, "title", "TEXT", S, title, "for svg and firefox (default: the recording's name)"),
    INTEGER(0, "width", "PIXELS", S, width, "of the svg (default 1200)"),
    INCLUDE(stack_input_options, S, report),
    OPTIONS_END,
};

const struct command export_command = {
    .name = "export",
    .summary = "write the stacks as a flame graph, or for pprof, the Firefox Profiler and others",
    .examples = "  hotlens export -o flame.svg\n"
                "  hotlens export --format folded -c myprogram --time 50%-100%\n"
                "  hotlens export -i monday.data -i tuesday.data -o profile.pb.gz\n"
                "  hotlens export --format firefox -o profile.json.gz\n",
    .options = options,
    .settings_size = sizeof(S),
    .defaults = &(const S){.report = REPORT_DEFAULTS, .width = NO_WIDTH},
    .run = run_export,
};
