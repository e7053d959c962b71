/* --stats */
#include "base/parallel.h"
#include "base/text.h"
#include "commands/inspect/inspect.h"
#include "perfdata/records.h"

#include <inttypes.h>

enum {
	SAMPLES,
	LOST,
	FILTERED,
	KINDS
};

struct worker_counts {
	const struct session *session;
	uint64_t *counts; /* by worker, event and kind */
};

static struct error *count_sample(void *context, const struct sample *sample)
{
	uint64_t *counts = context;
	counts[sample->event * KINDS + SAMPLES]++;
	return NULL;
}

static struct error *count_chunk(void *context, unsigned worker, size_t index)
{
	const struct worker_counts *all = context;
	const struct recording *recording = &all->session->recording;
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, recording);
	reader.keep_deferred = true;
	TRY(sample_reader_visit(&reader, &recording->chunks.items[index], all->session->runtime,
	                        count_sample, all->counts + worker * recording->events.count * KINDS));
	recording_release(recording, &recording->chunks.items[index]);
	return NULL;
}

static void count_losses(const struct session *session, uint64_t *counts)
{
	const struct recording *recording = &session->recording;
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_at(recording, *position);
		if (record.type != RECORD_LOST_SAMPLES)
			continue;
		struct cursor fields;
		struct record_trailer trailer;
		struct error *error = record_split(recording, &record, &fields, &trailer);
		if (!error && trailer.event != NO_ID)
			counts[trailer.event * KINDS +
			       (record.misc & MISC_LOST_SAMPLES_BPF ? FILTERED : LOST)] += cursor_u64(&fields);
		runtime_say_error(session->runtime, SEVERITY_DAMAGE, error);
	}
}

static void add_count(const char *name, uint64_t count, uint64_t total, struct strbuf *text)
{
	strbuf_printf(text, "%20s events: %10" PRIu64, name, count);
	if (total)
		strbuf_printf(text, "  (%4.1f%%)", 100.0 * (double)count / (double)total);
	strbuf_putc(text, '\n');
}

static void add_records(const struct recording *recording, bool skip_empty, struct strbuf *text)
{
	uint64_t total = 0;
	for (unsigned type = 0; type < RECORD_TOOL_END; type++)
		total += recording->record_counts[type];
	strbuf_printf(text, "\nAggregated stats:%s\n",
	              recording->features[FEATURE_AUXTRACE].data
	                  ? " (excludes AUX area (e.g. instruction trace) decoded / synthesized events)"
	                  : "");
	if (total || !skip_empty)
		add_count("TOTAL", total, 0, text);
	for (unsigned type = 1; type < RECORD_TOOL_END; type++)
		if (record_type_name(type) && (recording->record_counts[type] || !skip_empty))
			add_count(record_type_name(type), recording->record_counts[type], total, text);
}

static void add_event(const struct event *event, const uint64_t *counts, bool skip_empty,
                      struct strbuf *text)
{
	static const char *const names[KINDS] = {"SAMPLE", "LOST_SAMPLES", "LOST_SAMPLES (BPF)"};
	if (event->synthesized || (skip_empty && !(counts[SAMPLES] | counts[LOST] | counts[FILTERED])))
		return;
	strbuf_puts_visible(text, event->name);
	strbuf_puts(text, " stats:\n");
	for (unsigned kind = 0; kind < KINDS; kind++)
		if (counts[kind])
			add_count(names[kind], counts[kind], 0, text);
}

struct error *inspect_stats(const struct session *session, bool skip_empty, struct output *output)
{
	const struct recording *recording = &session->recording;
	size_t row = recording->events.count * KINDS, threads = session->runtime->threads;
	AUTO_FREE uint64_t *counts = NEW_ARRAY(uint64_t, threads *row);
	TRY(parallel_for(threads, recording->chunks.count, count_chunk,
	                 &(struct worker_counts){session, counts}));
	for (size_t i = row; i < threads * row; i++)
		counts[i % row] += counts[i];
	count_losses(session, counts);

	AUTO(strbuf_free) struct strbuf text = {0};
	add_records(recording, skip_empty, &text);
	for (size_t i = 0; i < recording->events.count; i++)
		add_event(session_event(session, i), counts + i * KINDS, skip_empty, &text);
	return output_write(output, &text);
}
