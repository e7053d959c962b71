/* Finds the decoder of a recording's trace, and runs passes over it with their readers and gaps. */
#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "trace/decoder.h"

#include <inttypes.h>

static const struct trace_decoder *const decoders[] = {
    &spe_decoder,
    &etm_decoder,
    &ipt_decoder,
    NULL,
};

static const struct trace_decoder *find_decoder(uint32_t type)
{
	for (const struct trace_decoder *const *decoder = decoders; type && *decoder; decoder++)
		if ((*decoder)->types[0] == type || (*decoder)->types[1] == type)
			return *decoder;
	return NULL;
}

static struct error *not_decodable(const struct trace *trace)
{
	static const char *const names[] = {[2] = "an Intel BTS",
	                                    [5] = "an s390 CPU-measurement",
	                                    [6] = "a HiSilicon PCIe",
	                                    [7] = "a POWER dispatch-log"};
	uint32_t type = trace->aux.type;
	const char *path = trace->recording->path;
	if (!type)
		return error_new("%s has trace data, but no AUXTRACE_INFO record that says of what kind",
		                 path);
	return error_new("%s holds %s trace (type %u), which hotlens does not decode", path,
	                 type < ARRAY_COUNT(names) && names[type] ? names[type] : "an unknown", type);
}

static struct error *start_decoder(struct trace *trace)
{
	TRY(itrace_settle(&trace->options, trace->decoder->letters, trace->decoder->name));
	TRY(trace->decoder->open(trace));
	if (!trace->aux.size)
		runtime_say(trace->runtime, SEVERITY_WARNING, "%s: its %s trace is empty%s",
		            trace->recording->path, trace->decoder->name,
		            recording_samples(trace->recording, SAMPLE_AUX)
		                ? "; trace data inside samples (--aux-sample) is not decoded"
		                : "");
	return NULL;
}

struct error *trace_open(const struct trace *wanted, struct trace **result)
{
	const struct recording *recording = wanted->recording;
	*result = NULL;
	if (wanted->options.off)
		return NULL;
	if (!recording->record_counts[RECORD_AUXTRACE_INFO] &&
	    !recording->record_counts[RECORD_AUXTRACE])
		return !wanted->options.given
		           ? NULL
		           : error_new(
		                 "--itrace: %s holds no hardware trace; record one with hotlens record "
		                 "-e arm_spe//, -e cs_etm//u or -e intel_pt//u",
		                 recording->path);
	struct trace *trace = NEW(struct trace);
	*trace = *wanted;
	aux_read(&trace->aux, recording, trace->runtime);
	trace->decoder = find_decoder(trace->aux.type);
	struct error *error = trace->decoder ? start_decoder(trace) : not_decodable(trace);
	if (!error) {
		*result = trace;
		return NULL;
	}
	bool can_go_on = !trace->decoder && !wanted->options.given;
	trace_free(trace);
	if (!can_go_on)
		return error;
	runtime_say_error(wanted->runtime, SEVERITY_WARNING, error);
	return NULL;
}

void trace_free(struct trace *trace)
{
	if (!trace)
		return;
	if (trace->state)
		trace->decoder->close(trace->state);
	aux_free(&trace->aux);
	free(trace);
}

const struct event *trace_recorded_event(const struct trace *trace, uint32_t pmu_type)
{
	vec_each (event, &trace->recording->events)
		if (event->attr.type == pmu_type && !event->synthesized)
			return event;
	return NULL;
}

uint32_t trace_add_event(struct trace *trace, uint32_t pmu_type, const char *name,
                         struct event_attr attr)
{
	const uint64_t inherited = BIT(ATTR_EXCLUDE_USER) | BIT(ATTR_EXCLUDE_KERNEL) |
	                           BIT(ATTR_EXCLUDE_HV) | BIT(ATTR_EXCLUDE_HOST) |
	                           BIT(ATTR_EXCLUDE_GUEST) | BIT(ATTR_SAMPLE_ID_ALL);
	struct recording *recording = trace->recording;
	const struct event *source = trace_recorded_event(trace, pmu_type);
	attr.size = sizeof attr;
	attr.flags |= source ? source->attr.flags & inherited : 0;
	AUTO_FREE char *default_name = name ? NULL : attr_default_name(&attr);
	struct event event = {.attr = attr,
	                      .name = arena_strdup(&recording->arena, name ? name : default_name),
	                      .leader = recording->events.count,
	                      .group_size = 1,
	                      .synthesized = true,
	                      .is_presampled = !trace->decoder->follows_execution};
	vec_push(&recording->events, event);
	return event.leader;
}

void trace_dump(const struct trace *trace, const struct record *record, struct strbuf *text)
{
	if (record->position == trace->aux.info_position)
		trace->decoder->dump(trace, NULL, NULL, text);
	if (record->type != (trace->aux.is_in_samples ? RECORD_SAMPLE : RECORD_AUXTRACE))
		return;
	vec_each (queue, &trace->aux.queues) {
		size_t past = count_at_most(&queue->buffers.items->position, queue->buffers.count,
		                            sizeof *queue->buffers.items, record->position);
		if (past && queue->buffers.items[past - 1].position == record->position)
			trace->decoder->dump(trace, queue, &queue->buffers.items[past - 1], text);
	}
}

enum {
	GAP_COUNT,
	GAP_FIRST_POSITION,
	GAP_BYTES
};

struct error *trace_pass_begin(struct trace_pass *pass, const struct trace *trace, uint32_t needs)
{
	*pass = (struct trace_pass){.trace = trace,
	                            .needs = needs,
	                            .lock = PTHREAD_MUTEX_INITIALIZER,
	                            .piece_placed = PTHREAD_COND_INITIALIZER,
	                            .gaps = KEY_TABLE(2, 3)};
	return trace->decoder->plan(pass);
}

static void tell_gaps(const struct trace *trace, const uint64_t *key, const uint64_t *values)
{
	static const char *const causes[GAP_CAUSE_COUNT] = {
	    [GAP_DAMAGE] = "its bytes are damaged",
	    [GAP_OVERFLOW] = "the hardware's own buffer overflowed",
	    [GAP_NO_MAPPING] = "code ran at an address where the recording maps nothing",
	    [GAP_NO_CODE] = "decoding needs the code of ",
	    [GAP_MISMATCH] = "it does not fit the code of ",
	};
	AUTO(strbuf_free) struct strbuf cause = {0};
	strbuf_puts(&cause, causes[key[0]]);
	if (key[0] == GAP_NO_CODE || key[0] == GAP_MISMATCH)
		strbuf_puts_visible(&cause, key[1] == NO_ID
		                                ? "a binary"
		                                : image_long_name(image_set_get(trace->images, key[1])));
	if (key[0] == GAP_NO_CODE)
		strbuf_puts(&cause, " (see --symfs)");
	if (values[GAP_BYTES])
		strbuf_printf(&cause, "; %" PRIu64 " of its %" PRIu64 " bytes are skipped",
		              values[GAP_BYTES], trace->aux.size);
	bool is_one = values[GAP_COUNT] == 1;
	runtime_say_error(trace->runtime, SEVERITY_WARNING,
	                  recording_error(trace->recording, values[GAP_FIRST_POSITION],
	                                  "the %s trace has %" PRIu64 " %s, because %s",
	                                  trace->decoder->name, values[GAP_COUNT],
	                                  is_one ? "gap" : "gaps from here on", strbuf_string(&cause)));
}

static void tell_losses(const struct trace *trace)
{
	const struct aux_data *aux = &trace->aux;
	const char *path = trace->recording->path;
	uint64_t total = trace->recording->record_counts[RECORD_AUX];
	if (aux->truncations)
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: trace data was lost %" PRIu64 " times out of %" PRIu64
		            " because the buffer was full; record with a larger one (-m,SIZE)",
		            path, aux->truncations, total);
	if (aux->partials)
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: trace data had holes %" PRIu64 " times out of %" PRIu64, path,
		            aux->partials, total);
	if (aux->collisions)
		runtime_say(trace->runtime, SEVERITY_NOTE,
		            "%s: the hardware dropped samples that collided %" PRIu64
		            " times out of %" PRIu64 "; record with a longer period (-c)",
		            path, aux->collisions, total);
}

void trace_pass_end(struct trace_pass *pass)
{
	if (!pass->trace)
		return;
	for (uint32_t row = 0; row < pass->gaps.count; row++)
		tell_gaps(pass->trace, key_table_key(&pass->gaps, row), key_table_values(&pass->gaps, row));
	tell_losses(pass->trace);
	key_table_free(&pass->gaps);
	vec_free(&pass->pieces);
	arena_free(&pass->arena);
	*pass = (struct trace_pass){0};
}

static void count_gap(struct trace_pass *pass, const struct trace_gap *gap)
{
	bool names_image = gap->mapping && (gap->cause == GAP_NO_CODE || gap->cause == GAP_MISMATCH);
	LOCK_SCOPE(&pass->lock);
	uint64_t *values = key_table_at(
	    &pass->gaps, (uint64_t[]){gap->cause, names_image ? gap->mapping->image : NO_ID});
	values[GAP_BYTES] += gap->skipped;
	if (!values[GAP_COUNT]++ || gap->position < values[GAP_FIRST_POSITION])
		values[GAP_FIRST_POSITION] = gap->position;
}

void trace_report_gap(struct trace_reader *reader, const struct trace_gap *gap)
{
	const struct itrace_options *options = &reader->trace->options;
	if (reader->measuring)
		return;
	if (gap->cause != GAP_LOST_DATA)
		count_gap(reader->pass, gap);
	bool hidden = (gap->cause == GAP_OVERFLOW && options->hides_overflow) ||
	              (gap->cause == GAP_LOST_DATA && options->hides_lost_data);
	if (reader->sink.gap && itrace_has(options, 'e') && !hidden)
		reader->sink.gap(reader->sink.context, gap);
}

struct trace_reader *trace_reader_new(struct trace_pass *pass, struct trace_sink sink)
{
	struct trace_reader *reader = NEW(struct trace_reader);
	reader->pass = pass;
	reader->trace = pass->trace;
	reader->sink = sink;
	timeline_reader_init(&reader->timeline, pass->trace->timeline);
	return reader;
}

uint64_t trace_pass_units_before(struct trace_pass *pass, const struct trace_piece *piece)
{
	if (piece == pass->pieces.items || !trace_same_stream(piece, piece - 1))
		return 0;
	LOCK_SCOPE(&pass->lock);
	while (!piece->is_placed)
		pthread_cond_wait(&pass->piece_placed, &pass->lock);
	return piece->units_handed;
}

void trace_pass_hand_on(struct trace_pass *pass, const struct trace_piece *piece, uint64_t units)
{
	if (piece == vec_last(&pass->pieces) || !trace_same_stream(piece, piece + 1))
		return;
	struct trace_piece *next = &pass->pieces.items[piece + 1 - pass->pieces.items];
	LOCK_SCOPE(&pass->lock);
	next->units_handed = units;
	next->is_placed = true;
	pthread_cond_broadcast(&pass->piece_placed);
}

struct error *trace_reader_decode(struct trace_reader *reader, size_t index)
{
	const struct trace_decoder *decoder = reader->trace->decoder;
	const struct trace_piece *piece = &reader->pass->pieces.items[index];
	struct error *error = decoder->begin(reader, piece);
	if (error)
		trace_pass_hand_on(reader->pass, piece, 0); /* so that the next does not wait for ever */
	while (!error && decoder->step(reader))
		;
	return error;
}

void trace_reader_finish(struct trace_reader *reader)
{
	if (reader && reader->state)
		reader->trace->decoder->finish(reader);
	free(reader);
}

struct measuring {
	struct trace_pass *pass;
	struct trace_reader **readers; /* by worker */
	uint64_t *units;               /* by piece */
};

static void drop_sample(void *context, const struct sample *sample)
{
	(void)context;
	(void)sample;
}

static struct error *measure_piece(void *context, unsigned worker, size_t piece)
{
	struct measuring *measuring = context;
	struct trace_reader **reader = &measuring->readers[worker];
	if (!*reader)
		*reader = trace_reader_new(measuring->pass, (struct trace_sink){.sample = drop_sample});
	(*reader)->measuring = true;
	(*reader)->units = 0;
	TRY(trace_reader_decode(*reader, piece));
	measuring->units[piece] = (*reader)->units;
	progress_advance(measuring->pass->trace->runtime, 1);
	return NULL;
}

struct error *trace_pass_measure(struct trace_pass *pass)
{
	struct runtime *runtime = pass->trace->runtime;
	size_t count = pass->pieces.count;
	AUTO_FREE struct trace_reader **readers = NEW_ARRAY(struct trace_reader *, runtime->threads);
	AUTO_FREE uint64_t *units = NEW_ARRAY(uint64_t, count);
	progress_begin(runtime, "Measuring the trace", count);
	struct error *error = parallel_for(runtime->threads, count, measure_piece,
	                                   &(struct measuring){pass, readers, units});
	for (unsigned worker = 0; worker < runtime->threads; worker++)
		trace_reader_finish(readers[worker]);
	for (size_t i = 1; i < count; i++) {
		struct trace_piece *piece = &pass->pieces.items[i];
		if (trace_same_stream(piece, piece - 1))
			piece->units_before = piece[-1].units_before + units[i - 1];
	}
	return error;
}

struct bytes trace_code_at(struct trace_reader *reader, const struct task_state *task,
                           enum cpu_mode mode, uint64_t address, const struct mapping **mapping)
{
	struct bytes code = {0};
	*mapping = timeline_mapping(&reader->timeline, task, mode, address);
	if (!*mapping)
		return code;
	struct image *image = image_set_get(reader->trace->images, (*mapping)->image);
	uint64_t image_address;
	if (!image_offset_to_address(image, address - (*mapping)->bias, &image_address))
		return code;
	struct error *error = image_read(image, image_address, &code);
	code.size = error ? 0 : MIN(code.size, (*mapping)->end - address);
	error_free(error);
	return code;
}
