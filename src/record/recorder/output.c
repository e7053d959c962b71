/* Begins and finishes the recorder's files. */
#include "base/parallel.h"
#include "record/events/tracefs.h"
#include "record/events/traces.h"
#include "record/recorder/existing.h"
#include "record/recorder/machine.h"
#include "record/recorder/state.h"

enum {
	AUXTRACE_RECORD_SIZE = 48,
	IDS_IN_A_RECORD = 2000,
};

void recorder_describe_content(struct recorder *recorder, struct writer *writer)
{
	jit_files_store(&recorder->binaries.jit_files, recorder->binaries.cache_folder, writer);
	if (!recorder->options->no_build_ids)
		binaries_store(&recorder->binaries, writer);
	if (recorder->first_sample_time && !recorder->is_live)
		ENCODE_WORDS(writer_feature(writer, FEATURE_SAMPLE_TIME), recorder->first_sample_time,
		             recorder->last_sample_time);
	if (!recorder->plan.trace)
		return;
	u64_vec *offsets = &recorder->trace_offsets;
	while (offsets->count && *vec_last(offsets) >= writer->data_offset + writer->data_size)
		offsets->count--;
	struct encoder *index = writer_feature(writer, FEATURE_AUXTRACE);
	encode_u64(index, offsets->count);
	vec_each (offset, offsets)
		ENCODE_WORDS(index, *offset, AUXTRACE_RECORD_SIZE);
}

/* Which ring, CPU and thread each id belongs to. Trace decoders need it. */
static void add_id_index(const struct recorder *recorder, struct encoder *out)
{
	vec_each (event, &recorder->plan.events) {
		for (size_t first = 0; first < event->counters.count; first += IDS_IN_A_RECORD) {
			size_t count = MIN(event->counters.count - first, IDS_IN_A_RECORD);
			size_t begin = encode_record_begin(out, RECORD_ID_INDEX, 0);
			encode_u64(out, count);
			for (size_t i = first; i < first + count; i++) {
				const struct counter *counter = &event->counters.items[i];
				ENCODE_WORDS(out, counter->id, rings_find(&recorder->rings, counter), counter->cpu,
				             counter->tid);
			}
			encode_record_end(out, begin);
		}
	}
}

static void add_trace_records(struct recorder *recorder, struct encoder *out)
{
	struct aux_clock time = ring_time_conversion(recorder->rings.items);
	if (time.known) {
		size_t begin = encode_record_begin(out, RECORD_TIME_CONV, 0);
		ENCODE_WORDS(out, time.shift, time.multiplier, time.zero, time.cycles, time.mask);
		strbuf_add(&out->bytes, (uint8_t[]){time.known, time.is_short}, 2);
		encode_record_end(out, begin);
	}
	add_id_index(recorder, out);
	if (!recorder->plan.trace)
		return;
	size_t begin = encode_record_begin(out, RECORD_AUXTRACE_INFO, 0);
	encode_u32(out, recorder->plan.trace->info_type);
	encode_u32(out, 0);
	recorder->plan.trace->describe(&recorder->plan, &time, out);
	encode_record_end(out, begin);
}

static enum binary_choice choose_binaries(const struct recorder *recorder)
{
	if (recorder->options->all_build_ids || recorder->plan.trace)
		return BINARIES_ALL;
	vec_each (event, &recorder->events)
		if (event_samples(event, SAMPLE_STACK_USER))
			return BINARIES_OF_SAMPLED_PROCESSES;
	return BINARIES_SAMPLED;
}

static void add_existing(struct recorder *recorder)
{
	const struct record_options *options = recorder->options;
	struct existing existing = {.host = &recorder->host,
	                            .binaries = &recorder->binaries,
	                            .out = &recorder->writer.records,
	                            .attr = &recorder->events.items->attr,
	                            .mappings = options->synthesis == SYNTHESIZE_ALL};
	existing.bpf = !options->sampling.no_bpf_events;
	existing.namespaces = options->sampling.namespaces;
	bool sees_kernel = false;
	vec_each (event, &recorder->events) {
		existing.data_mappings |= attr_has(&event->attr, ATTR_MMAP_DATA);
		existing.build_ids |= attr_has(&event->attr, ATTR_BUILD_ID);
		sees_kernel |= !attr_has(&event->attr, ATTR_EXCLUDE_KERNEL) ||
		               event->attr.branch_sample_type & BRANCH_SAMPLE_KERNEL;
	}
	existing_add_kernel(&existing, sees_kernel);
	if (options->sampling.cgroups && options->synthesis != SYNTHESIZE_NOTHING)
		existing_add_cgroups(&existing);
	if (options->synthesis >= SYNTHESIZE_CGROUPS)
		return;
	existing_add_tasks(&existing, &recorder->target);
}

static struct error *describe_setting(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	machine_describe(&recorder->host, recorder->options->argv, writer);
	if (recorder->plan.options.has_clock)
		machine_describe_clock(recorder->plan.options.clock, writer);
	vec_each (event, &recorder->events)
		if (event_samples(event, SAMPLE_BRANCH_STACK) &&
		    !(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK))
			writer_feature(writer, FEATURE_BRANCH_STACK);
	return tracefs_describe(&recorder->host, &recorder->plan.events, writer);
}

static struct error *write_start(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	if (writer->options.pipe && !recorder->options->no_build_ids)
		binaries_list_kernel(&recorder->binaries, writer);
	TRY(writer_begin(writer, recorder->events.items, recorder->events.count));
	encode_record_end(&writer->records,
	                  encode_record_begin(&writer->records, RECORD_FINISHED_INIT, 0));
	TRY(recorder_flush_plain(recorder));
	recorder->start_size = writer->data_size;
	return writer_checkpoint(writer);
}

static void start_events(struct recorder *recorder)
{
	recorder->is_on = !recorder->plan.options.is_delayed;
	if (recorder->is_on && !recorder->target.is_command)
		counters_switch(&recorder->plan.events, true);
}

void recorder_open_writer(const struct recorder *recorder, struct writer *writer,
                          const struct record_output *output)
{
	writer_init(writer, output->fd, output->name,
	            &(struct writer_options){.pipe = output->is_stream,
	                                     .compression_level = recorder->options->compression_level,
	                                     .old_compression = true,
	                                     .timeout = output->timeout});
}

static void start_history(struct recorder *recorder)
{
	struct strbuf *first = &recorder->writer.records.bytes;
	recorder->history =
	    (struct history){.layout = &recorder->layout, .runtime = recorder->host.runtime};
	strbuf_add(&recorder->history.records.bytes, first->data, first->size);
	if (recorder->is_live)
		strbuf_free(first);
}

struct error *recorder_begin(struct recorder *recorder, const struct record_output *output)
{
	const struct record_options *options = recorder->options;
	struct writer *writer = &recorder->writer;
	recorder->is_live = !output;
	if (recorder->is_live && recorder->plan.trace)
		return error_new("a hardware trace cannot be watched live; record it instead");
	recorder->limits = options->live;
	if (options->overwrites)
		recorder->limits = (struct live_limits){UINT64_MAX, recorder->rings.count *
		                                                        recorder->rings.items->data_size};
	recorder_open_writer(recorder, writer,
	                     output ?: &(struct record_output){.fd = -1, .name = "the live recording"});
	binaries_init(&recorder->binaries, &recorder->host,
	              options->no_build_ids ? NULL : options->cache_folder, choose_binaries(recorder));
	recorder->binaries.jit_files.is_wanted = output || options->overwrites;
	TRY(describe_setting(recorder));
	TRY(recording_of_events(&recorder->layout, writer->name, recorder->events.items,
	                        recorder->events.count, recorder->host.runtime));
	sample_reader_init(&recorder->reader, &recorder->layout);
	add_trace_records(recorder, &writer->records);
	/* No mapping may fall between the list and the first record. For CPUs, a dummy sees to that. */
	if (!target_is_cpus(&recorder->target))
		start_events(recorder);
	add_existing(recorder);
	if (recorder->unwinder)
		unwinder_follow(recorder->unwinder, encoded(&writer->records));
	if (recorder->is_live || options->rotation.is_wanted)
		start_history(recorder);
	if (output)
		TRY(write_start(recorder));
	if (target_is_cpus(&recorder->target))
		start_events(recorder);
	recorder->start_time = recorder->totals.kept_since = recorder->folded_at =
	    recorder->piece_start = monotonic_now();
	return recorder->off_cpu ? off_cpu_start(recorder->off_cpu) : NULL;
}

/* The times of the run say nothing of a file that has only a part of it. */
static bool has_whole_run(const struct recorder *recorder)
{
	const struct record_options *options = recorder->options;
	return !options->rotation.is_wanted && !options->overwrites && !options->control;
}

static struct error *write_last_records(struct recorder *recorder)
{
	TRY(recorder_drain(recorder));
	recorder_add_lost_counts(recorder);
	if (has_whole_run(recorder))
		encode_run_times(&recorder->writer.records, recorder->events.items,
		                 &recorder->totals.times);
	TRY(recorder_flush_plain(recorder));
	return writer_checkpoint(&recorder->writer);
}

static struct error *finish_piece(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	recorder->piece_start = monotonic_now();
	if (recorder->off_cpu)
		off_cpu_cut(recorder->off_cpu);
	TRY(write_last_records(recorder));
	recorder_describe_content(recorder, writer);
	TRY(writer_finish(writer));
	recorder->totals.bytes += writer->data_offset + writer->data_size;
	return NULL;
}

static struct error *begin_piece(struct recorder *recorder, const struct record_output *output)
{
	struct writer *writer = &recorder->writer;
	writer_free(writer);
	recorder_open_writer(recorder, writer, output);
	recorder_fold_history(recorder);
	recorder_renew_binaries(recorder);
	recorder->first_sample_time = 0;
	const struct strbuf *history = &recorder->history.records.bytes;
	strbuf_add(&writer->records.bytes, history->data, history->size);
	TRY(describe_setting(recorder));
	return write_start(recorder);
}

struct error *recorder_rotate(struct recorder *recorder, const struct record_output *output,
                              bool *has_switched)
{
	LOCK_SCOPE(&recorder->lock);
	struct error *error = finish_piece(recorder);
	*has_switched = !error;
	error = error ?: begin_piece(recorder, output);
	recorder->has_failed = error;
	return error;
}

struct error *recorder_finish(struct recorder *recorder, struct record_totals *totals)
{
	struct writer *writer = &recorder->writer;
	LOCK_SCOPE(&recorder->lock);
	recorder->is_on = false;
	if (recorder->off_cpu)
		off_cpu_stop(recorder->off_cpu);
	counters_switch(&recorder->plan.events, false);
	struct error *error = NULL;
	if (!recorder->is_live) {
		error = recorder->has_failed ? NULL : write_last_records(recorder);
		recorder_describe_content(recorder, writer);
		if (!error && !recorder->has_failed)
			error = writer_finish(writer);
		if (error || recorder->has_failed)
			error_free(writer_cut_short(writer));
	}
	recorder_warn_of_losses(recorder);
	if (has_whole_run(recorder) && !recorder->off_cpu)
		run_say_missed(&recorder->layout, &recorder->totals.times, recorder->host.runtime);
	recorder->totals.bytes += writer->data_offset + writer->data_size;
	*totals = recorder->totals;
	if (recorder->options->overwrites)
		totals->samples = recorder->written_samples;
	return error;
}
