/* The block "about": where the page comes from, and what it lacks. */
#include "base/text.h"
#include "commands/html/blocks.h"

#include <inttypes.h>

static void put_fact(struct json *json, const char *label, const char *text)
{
	if (!text || !*text)
		return;
	json_array(json, NULL);
	json_string(json, NULL, label);
	json_string(json, NULL, text);
	json_end_array(json);
}

static void put_recording(const struct recording *recording, struct json *json)
{
	AUTO(strbuf_free) struct strbuf words = {0};
	put_fact(json, "File", recording->path);
	struct cursor command = recording_feature(recording, FEATURE_CMDLINE);
	for (uint32_t left = cursor_u32(&command); left && !command.overrun; left--)
		strbuf_printf(&words, "%s%s", words.size ? " " : "", cursor_feature_string(&command));
	put_fact(json, "Recorded with", strbuf_string(&words));
	put_fact(json, "Host", recording_feature_string(recording, FEATURE_HOSTNAME));
	put_fact(json, "Kernel", recording_feature_string(recording, FEATURE_OSRELEASE));
	put_fact(json, "Architecture", recording_feature_string(recording, FEATURE_ARCH));
	put_fact(json, "Processor", recording_feature_string(recording, FEATURE_CPUDESC));
}

static void put_facts(const struct html_page *page, const struct html_options *options,
                      struct json *json)
{
	const struct session *session = page->session;
	AUTO(strbuf_free) struct strbuf words = {0};
	json_array(json, "facts");
	for (size_t part = 0; part < session_part_count(session); part++)
		put_recording(&session_part(session, part)->recording, json);
	vec_each (run, &page->runs)
		if (!run->side)
			put_fact(json, "Baseline", run->session->recording.path);
	strbuf_puts(&words, "hotlens");
	for (char *const *word = options->argv + 1; *word; word++)
		strbuf_printf(&words, " %s", *word);
	put_fact(json, "Page made with", strbuf_string(&words));
	put_fact(json, "Version", "hotlens " HOTLENS_VERSION);
	json_end_array(json);
}

PRINTF_LIKE(2) static void put_sentence(struct json *json, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&text, format);
	json_take(json, NULL, &text);
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static void put_omissions(const struct html_page *page, const struct html_options *options,
                          const struct html_summary *summary, struct json *json)
{
	json_array(json, "omissions");
	vec_each (event, &page->events)
		if (event->run == NO_ID && event->totals.shown.samples < event->totals.all.samples)
			put_sentence(json,
			             "The options keep %" PRIu64 " of the %" PRIu64
			             " samples of %s, and shares are of those.",
			             event->totals.shown.samples, event->totals.all.samples,
			             event->event->name);
	if (page->left_out_frame != NO_ID)
		put_sentence(
		    json,
		    "To keep the page small, %.2f%% of the samples have [rare callers] in place of "
		    "call paths with fewer than %" PRIu64 " samples. Self figures are exact; the "
		    "totals of those callers are too low. See --max-size.",
		    html_left_out_share(page), page->rare_below);
	if (page->has_coarser_time)
		put_sentence(json,
		             "To keep the page small, the time line has steps of %g ms. See --max-size.",
		             (double)page->time.slice / 1e6);
	if (summary->without_room)
		put_sentence(json, "The code of %zu function%s found no room in the page. See --max-size.",
		             summary->without_room, plural(summary->without_room));
	if (summary->below_limit)
		put_sentence(json,
		             "The code of %zu function%s below %g%%, callees included, is left out. See "
		             "--percent-limit.",
		             summary->below_limit, plural(summary->below_limit), options->percent_limit);
	if (page->cache.listed.count < page->cache.c2c.shared_lines)
		put_sentence(json,
		             "Of %" PRIu64 " shared cache lines, the worst %" PRIu32 " are listed. See "
		             "hotlens c2c report.",
		             page->cache.c2c.shared_lines, page->cache.listed.count);
	if (page->session->parts && recording_samples(&page->session->recording, SAMPLE_DATA_SRC))
		put_sentence(json, "Cache lines and latencies are left out: they need a single recording.");
	if (!options->sources)
		put_sentence(json, "The source code is left out, as --no-source asked.");
	json_end_array(json);
}

static void put_warnings(const struct html_page *page, struct json *json)
{
	struct runtime *runtime = page->session->runtime;
	image_set_say_problems(page->session->images);
	vec_each (run, &page->runs)
		image_set_say_problems(run->session->images);
	AUTO(messages_free) message_vec messages = runtime_take_messages(runtime);
	json_array(json, "warnings");
	for (size_t i = messages.count; i--;) {
		runtime_say(runtime, messages.items[i].severity, "%s", messages.items[i].text);
		if (messages.items[i].severity != SEVERITY_DETAIL)
			json_string(json, NULL, messages.items[i].text);
	}
	json_end_array(json);
}

void html_put_about(const struct html_page *page, const struct html_options *options,
                    const struct html_summary *summary, struct json *json)
{
	json_object(json, NULL);
	AUTO_FREE char *title =
	    xasprintf("%s (%s)", html_busiest_process(page),
	              page->session->parts ? "merged" : path_base_name(page->session->recording.path));
	json_string(json, "title", title);
	put_facts(page, options, json);
	put_omissions(page, options, summary, json);
	put_warnings(page, json);
	json_bool(json, "hasSource", options->sources);
	JSON_COLUMN(json, "problems", page->problems.entries.count,
	            json_string(json, NULL, interner_string(&page->problems, i)));
	JSON_COLUMN(json, "problemOf", page->functions.count,
	            json_id(json, NULL, page->functions.items[i].problem));
	json_end_object(json);
}
