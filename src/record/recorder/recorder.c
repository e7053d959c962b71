/*
 * The recorder: it opens the events, drains their rings into a file or into memory, and finishes
 * the recording. Records are written from where they lie in a ring. A live recorder keeps its
 * memory bounded by dropping old samples and folding its history.
 */
#include "record/recorder/recorder.h"

#include "base/parallel.h"
#include "base/refusal.h"
#include "record/counters.h"
#include "record/events/tracefs.h"
#include "record/events/traces.h"
#include "record/off_cpu/off_cpu.h"
#include "record/recorder/binaries.h"
#include "record/recorder/end_watch.h"
#include "record/recorder/existing.h"
#include "record/recorder/held_trace.h"
#include "record/recorder/history.h"
#include "record/recorder/machine.h"
#include "record/recorder/ring.h"
#include "record/recorder/stopwatch.h"
#include "record/recorder/unwinder.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* The samples of one round of a live recorder. */
struct batch {
	uint64_t time;              /* a monotonic_now() */
	uint64_t first_sample_time; /* by the events' clock; UINT64_MAX without samples */
	uint64_t samples;
	struct strbuf records;
};

struct recorder {
	const struct record_options *options;
	struct host host;
	struct target target;
	struct sampling_plan plan;
	ring_vec rings;
	VEC(struct event) events;      /* as the file lists them */
	struct ring_queue *queue;      /* NULL unless stacks are unwound or several files are written */
	struct recording queue_layout; /* the queue's, where there is no unwinder */
	struct end_watch *end_watch;   /* NULL unless stacks are unwound */

	int poll_fd;
	size_t living; /* polled counters whose tasks have not ended */
	uint64_t start_time;
	size_t switches_done;
	bool is_on, is_live, has_failed;

	pthread_mutex_t lock; /* over what follows, and the host and the rings */
	struct writer writer; /* a live recorder's holds only features */
	VEC(struct batch) batches;
	struct live_limits limits;
	struct history history; /* kept if it is live or rotates */
	uint64_t folded_at, piece_start;
	uint64_t written_samples;      /* of those that --overwrite kept */
	uint64_t start_size;           /* of the records with which the piece began */
	u64_vec lost_before;           /* by counter: what earlier pieces have told of */
	VEC(struct held_trace) traces; /* by ring, for -S */
	struct binary_set binaries;
	struct recorder_unwinder *unwinder;
	struct off_cpu *off_cpu; /* NULL without --off-cpu */
	struct recording layout; /* for parsing */
	struct sample_reader reader;
	struct strbuf scratch;
	u64_vec trace_offsets; /* of each RECORD_AUXTRACE in the file */
	uint64_t first_sample_time, last_sample_time;
	struct record_totals totals;
	bool was_full; /* some ring may have had no room for a record */
};

enum {
	LONGEST_FOLD_SECONDS = 10,
	FOLDS_IN_A_SPAN = 4,
	AUXTRACE_RECORD_SIZE = 48,
	/* The longest that perf 6.1 reads. */
	PORTABLE_ATTR_SIZE = offsetof(struct event_attr, config3),
	IDS_IN_A_RECORD = 2000,
	/* At most so much is lost to kill -9, and a binary must last so long to be opened. */
	DRAIN_MILLISECONDS = 100,
	MILLISECOND = 1000000,
};

/* The time of the oldest sample that is kept or may still come. */
static uint64_t find_horizon(const struct recorder *recorder)
{
	uint64_t newest = MAX(recorder->last_sample_time, recorder->history.last_record_time);
	uint64_t horizon = newest - MIN(newest, SETTLING_TIME);
	vec_each (batch, &recorder->batches)
		horizon = MIN(horizon, batch->first_sample_time);
	return horizon;
}

static struct record record_at(struct bytes records, size_t *offset)
{
	const uint8_t *start = records.data + *offset;
	size_t size = load_u16(start + 6, false);
	*offset += size;
	return record_in_memory((struct bytes){start, size});
}

/* Tells the set of binaries what a record maps, forks or samples. */
static struct error *note_binaries(struct recorder *recorder, const struct record *record)
{
	struct decoded_record decoded;
	if (record->type == RECORD_SAMPLE && sample_parse_quietly(&recorder->reader, record))
		binaries_note_sample(&recorder->binaries, &recorder->reader.sample);
	if (record->type != RECORD_MMAP2 && record->type != RECORD_FORK)
		return NULL;
	TRY(record_decode(&recorder->layout, record, &decoded));
	if (record->type == RECORD_FORK)
		binaries_note_fork(&recorder->binaries, &decoded.task);
	else if (decoded.mmap.prot & PROT_EXEC && decoded.mmap.pid != KERNEL_PID)
		binaries_note_mapping(&recorder->binaries, &decoded.mmap);
	return NULL;
}

static void note_all_binaries(struct recorder *recorder, struct bytes records)
{
	for (size_t offset = 0; offset < records.size;) {
		struct record record = record_at(records, &offset);
		error_free(note_binaries(recorder, &record));
	}
}

static void fold_history(struct recorder *recorder)
{
	recorder->folded_at = monotonic_now();
	history_fold(&recorder->history, find_horizon(recorder),
	             recorder->is_live ? recorder->totals.kept_since : recorder->folded_at);
}

/* Leaves the set of binaries with only the processes that the history still has. */
static void renew_binaries(struct recorder *recorder)
{
	binaries_forget_processes(&recorder->binaries);
	note_all_binaries(recorder, encoded(&recorder->history.records));
}

/* Frees the samples that were read before that time. The caller holds the lock. */
static void live_forget(struct recorder *recorder, uint64_t before)
{
	size_t kept = 0;
	vec_each (batch, &recorder->batches) {
		if (batch->time < before)
			strbuf_free(&batch->records);
		else
			recorder->batches.items[kept++] = *batch;
	}
	recorder->batches.count = kept;
	recorder->totals.kept_since = MAX(recorder->totals.kept_since, before);
}

/* Forgets and folds what lies beyond the options' limits. The caller holds the lock. */
static void live_trim(struct recorder *recorder)
{
	const struct live_limits *limits = &recorder->limits;
	uint64_t now = recorder->totals.read_at, before = now - MIN(now, limits->span), size = 0;
	if (!limits->span)
		return;
	for (size_t i = recorder->batches.count; i-- > 1;) {
		const struct batch *batch = &recorder->batches.items[i];
		size += batch->records.size;
		/* For `top` the size is the most that is kept, and for --overwrite the least. */
		if (size + (recorder->options->overwrites ? 0 : batch[-1].records.size) > limits->size) {
			before = MAX(before, batch[-1].time + 1);
			break;
		}
	}
	live_forget(recorder, before);
	if (now - recorder->folded_at <
	    MIN(limits->span / FOLDS_IN_A_SPAN, LONGEST_FOLD_SECONDS * SECOND))
		return;
	fold_history(recorder);
	if (recorder->options->overwrites)
		renew_binaries(recorder);
}

static struct error *observe_sample(struct recorder *recorder, const struct record *record)
{
	const struct sample *sample = &recorder->reader.sample;
	recorder->totals.samples++;
	TRY(sample_parse(&recorder->reader, record));
	if (sample->event == NO_ID)
		return NULL;
	if (!recorder->first_sample_time || sample->time < recorder->first_sample_time)
		recorder->first_sample_time = sample->time;
	recorder->last_sample_time = MAX(recorder->last_sample_time, sample->time);
	struct batch *batch = recorder->is_live ? vec_last(&recorder->batches) : NULL;
	if (!batch) {
		binaries_note_sample(&recorder->binaries, sample);
		return NULL;
	}
	batch->first_sample_time = MIN(batch->first_sample_time, sample->time);
	batch->samples++;
	return NULL;
}

static struct error *observe(struct recorder *recorder, const struct record *record)
{
	struct record_totals *totals = &recorder->totals;
	struct cursor fields = cursor_over(record->body, false);
	/* Nothing is cached for `top`, whose lists of binaries would only grow. */
	if (recorder->is_live && !recorder->options->overwrites && record_is_lasting(record->type))
		return NULL;
	switch (record->type) {
	case RECORD_SAMPLE:
		return observe_sample(recorder, record);
	case RECORD_MMAP2:
	case RECORD_FORK:
		return note_binaries(recorder, record);
	case RECORD_LOST:
		recorder->was_full = true;
		cursor_u64(&fields); /* the id */
		totals->lost += cursor_u64(&fields);
		break;
	case RECORD_LOST_SAMPLES:
		totals->lost += cursor_u64(&fields);
		break;
	case RECORD_THROTTLE:
		totals->throttles++;
		break;
	case RECORD_AUX:
		cursor_take(&fields, 16); /* the offset and size */
		totals->cut_traces += (cursor_u64(&fields) & PERF_AUX_FLAG_TRUNCATED) != 0;
		break;
	}
	return NULL;
}

#define NOT_A_RECORD "the kernel's buffer holds something that is not a record"

static struct error *store_records(struct recorder *recorder, struct ring_content content)
{
	for (uint64_t offset = 0; offset < content.size;) {
		struct bytes whole = ring_next_record(&content, &offset, &recorder->scratch);
		if (!whole.size)
			return error_new(NOT_A_RECORD);
		struct record record = record_in_memory(whole);
		runtime_say_error(recorder->host.runtime, SEVERITY_WARNING, observe(recorder, &record));
		if (recorder->history.layout &&
		    (record_is_lasting(record.type) || record.type == RECORD_CGROUP))
			strbuf_add(&recorder->history.records.bytes, whole.data, whole.size);
		else if (recorder->is_live)
			strbuf_add(&vec_last(&recorder->batches)->records, whole.data, whole.size);
	}
	for (size_t i = 0; !recorder->is_live && i < ARRAY_COUNT(content.pieces); i++)
		TRY(writer_add(&recorder->writer, content.pieces[i]));
	recorder->totals.uncompressed_bytes += content.size;
	return NULL;
}

static struct error *drain_records(struct recorder *recorder, struct ring *ring)
{
	struct ring_content content = ring_peek(ring);
	recorder->was_full |= content.size + RECORD_MAX_SIZE > ring->data_size;
	TRY(store_records(recorder, content));
	ring_release(ring, &content);
	return NULL;
}

static struct error *drain_queue(struct recorder *recorder)
{
	const struct queued_records *queued = ring_queue_take(recorder->queue);
	struct bytes records =
	    recorder->off_cpu
	        ? off_cpu_convert(recorder->off_cpu, recorder->unwinder, queued, recorder->is_live)
	    : recorder->unwinder
	        ? unwinder_convert(recorder->unwinder, queued)
	        : (struct bytes){(const uint8_t *)queued->bytes.data, queued->bytes.size};
	recorder->was_full |= queued->was_full;
	recorder->totals.shortened_stacks += queued->shortened;
	TRY(store_records(recorder, (struct ring_content){.pieces = {records}, .size = records.size}));
	return queued->is_damaged ? error_new(NOT_A_RECORD) : NULL;
}

/* A trace that found its buffer full has been stopped by the kernel. */
static void resume_trace(const struct recorder *recorder, size_t ring)
{
	vec_each (event, &recorder->plan.events) {
		if (!event->is_trace)
			continue;
		vec_each (counter, &event->counters)
			if (rings_find(&recorder->rings, counter) == ring)
				ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
	}
}

/* Intel PT's decoder takes the high bits of its time stamps from this; the others ignore it. */
static uint64_t trace_reference(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return __builtin_ia32_rdtsc();
#else
	return monotonic_now();
#endif
}

static struct error *write_trace(struct recorder *recorder, const struct ring *ring,
                                 struct ring_content content)
{
	if (!content.size)
		return NULL;
	struct writer *writer = &recorder->writer;
	size_t index = ring - recorder->rings.items;
	struct encoder *header = &writer->records;
	size_t begin = encode_record_begin(header, RECORD_AUXTRACE, 0);
	ENCODE_WORDS(header, align_up(content.size, 8), content.start, trace_reference());
	encode_u32(header, index);
	encode_u32(header, ring->owner.tid);
	encode_u32(header, ring->owner.cpu);
	encode_record_end(header, begin);
	vec_push(&recorder->trace_offsets, writer->data_offset + writer->data_size);
	struct bytes parts[] = {encoded(header),
	                        content.pieces[0],
	                        content.pieces[1],
	                        {(const uint8_t[8]){0}, -content.size % 8}};
	header->bytes.size = 0;
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		TRY(writer_add_plain(writer, parts[i]));
	recorder->totals.trace_bytes += content.size;
	return NULL;
}

static struct error *drain_trace(struct recorder *recorder, struct ring *ring)
{
	struct ring_content content = ring_peek_aux(ring);
	size_t index = ring - recorder->rings.items;
	if (!content.size)
		return NULL;
	if (recorder->traces.count)
		held_trace_add(&recorder->traces.items[index], &content,
		               recorder->options->snapshot.size ?: ring->aux_size);
	else
		TRY(write_trace(recorder, ring, content));
	ring_release_aux(ring, &content);
	if (recorder->is_on)
		resume_trace(recorder, index);
	return NULL;
}

/* Writes writer.records, which are of the kinds that must not be compressed. */
static struct error *recorder_flush_plain(struct recorder *recorder)
{
	struct bytes records = encoded(&recorder->writer.records);
	recorder->writer.records.bytes.size = 0;
	return writer_add_plain(&recorder->writer, records);
}

/* Empties all rings into the file or a new batch. The caller holds the lock. */
static struct error *recorder_drain(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	if (recorder->is_live) {
		recorder->totals.read_at = monotonic_now();
		vec_push(&recorder->batches,
		         (struct batch){.time = recorder->totals.read_at, .first_sample_time = UINT64_MAX});
	}
	if (recorder->queue)
		TRY(drain_queue(recorder));
	vec_each (ring, &recorder->rings) {
		if (!recorder->queue)
			TRY(drain_records(recorder, ring));
		if (ring->aux)
			TRY(drain_trace(recorder, ring));
	}
	if (recorder->is_live) {
		recorder->batches.count -= !vec_last(&recorder->batches)->records.size;
		live_trim(recorder);
	} else if (recorder->history.layout &&
	           monotonic_now() - recorder->folded_at > LONGEST_FOLD_SECONDS * SECOND) {
		fold_history(recorder);
	}
	jit_files_look(&recorder->binaries.jit_files);
	if (writer->data_size == writer->checkpoint_size)
		return NULL;
	encode_record_end(&writer->records,
	                  encode_record_begin(&writer->records, RECORD_FINISHED_ROUND, 0));
	TRY(recorder_flush_plain(recorder));
	return writer_checkpoint(writer);
}

/* Adds the features that depend on what was recorded. */
static void recorder_describe_content(struct recorder *recorder, struct writer *writer)
{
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

struct error *recorder_plan(struct recorder **result, const struct record_options *options,
                            int command, struct runtime *runtime)
{
	struct recorder *recorder = *result = NEW(struct recorder);
	struct host *host = &recorder->host;
	struct sampling_plan *plan = &recorder->plan;
	recorder->options = options;
	recorder->poll_fd = -1;
	pthread_mutex_init(&recorder->lock, NULL);
	host_open(host, runtime);
	*plan = (struct sampling_plan){
	    .host = host, .target = &recorder->target, .options = options->sampling};
	plan->options.is_delayed = options->switch_times.count || options->starts_off;
	plan->options.is_snapshot = options->snapshot.is_wanted;
	if (options->target.tids && !plan->options.inherit)
		plan->options.inherit = TRISTATE_OFF;
	TRY(target_resolve(&recorder->target, host, &options->target, command));
	if (options->target.any_cpu && target_is_cpus(&recorder->target))
		return error_new("--per-thread needs a command, -p, -t or -u, and cannot watch CPUs");
	if (options->memory.loads || options->memory.stores)
		TRY(memory_events_select(&plan->events, host, &options->memory,
		                         plan->options.all_user || plan->options.all_kernel));
	TRY(selectors_parse_words(&plan->events, host, &options->events));
	if (!plan->events.count)
		TRY(selectors_parse(&plan->events, host, "cycles:P"));
	sampling_replace_absent_cycles(plan);
	if (options->target.cgroups)
		TRY(selectors_assign_cgroups(&plan->events, host, options->target.cgroups));
	if (plan->options.off_cpu &&
	    (options->overwrites || options->control || options->rotation.is_wanted))
		return error_new("--off-cpu cannot be used with --control, --overwrite or --switch-output");
	TRY(off_cpu_prepare(plan, &options->target));
	TRY(sampling_configure(plan));
	if (plan->trace && (options->overwrites || options->rotation.is_wanted))
		return refusal(error_new("a hardware trace goes into one file; -S keeps its newest part"));
	if (!plan->trace && options->snapshot.is_wanted)
		return refusal(
		    error_new("-S is for hardware traces; --overwrite keeps the newest samples"));
	return NULL;
}

const selector_vec *recorder_events(const struct recorder *recorder)
{
	return &recorder->plan.events;
}

static void list_events(struct recorder *recorder)
{
	const selector_vec *events = &recorder->plan.events;
	uint32_t size = PORTABLE_ATTR_SIZE, leader = 0;
	vec_each (event, events)
		size = event->attr.config3 || event->attr.config4 ? sizeof event->attr : size;
	for (size_t i = 0; i < events->count; i++) {
		const struct selector *chosen = &events->items[i];
		struct event *event = vec_add(&recorder->events);
		leader = chosen->is_member ? leader : i;
		*event = (struct event){.attr = chosen->attr,
		                        .name = chosen->name,
		                        .leader = leader,
		                        .group_size = leader == i ? selectors_group_end(events, i) - i : 1,
		                        .group_name = chosen->group_name};
		event->attr.size = size;
		vec_each (counter, &chosen->counters)
			vec_push(&event->ids, counter->id);
	}
	if (!recorder->off_cpu)
		return;
	struct event waits = off_cpu_event(recorder->off_cpu, recorder->events.items, events->count);
	vec_push(&recorder->events, waits);
}

static struct error *start_unwinding(struct recorder *recorder)
{
	const struct sampling_plan *plan = &recorder->plan;
	TRY(unwinder_open(&recorder->unwinder, &plan->events, recorder->events.items,
	                  plan->options.keeps_stack_copies));
	for (size_t i = 0; i < plan->events.count; i++)
		if (plan->events.items[i].is_unwound)
			attr_mark_unwound(&recorder->events.items[i].attr);
	return ring_queue_open(&recorder->queue, &recorder->rings,
	                       unwinder_kernel_layout(recorder->unwinder), recorder->options->priority);
}

/* To finish a file may take longer than a ring lasts, since binaries are copied then. */
static struct error *start_queue(struct recorder *recorder)
{
	TRY(recording_of_events(&recorder->queue_layout, "the recording", recorder->events.items,
	                        recorder->events.count, recorder->host.runtime));
	return ring_queue_open(&recorder->queue, &recorder->rings, &recorder->queue_layout,
	                       recorder->options->priority);
}

static struct error *watch_counters(struct recorder *recorder)
{
	if ((recorder->poll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return error_errno(errno, "cannot wait for samples (see 'ulimit -n')");
	int poll_fd = recorder->poll_fd;
	if (recorder->queue) {
		struct epoll_event news = {.events = EPOLLIN,
		                           .data.fd = ring_queue_news_fd(recorder->queue)};
		if (epoll_ctl(poll_fd, EPOLL_CTL_ADD, news.data.fd, &news) != 0)
			return error_errno(errno, "cannot wait for samples");
		poll_fd = ring_queue_poll_fd(recorder->queue);
	}
	vec_each (event, &recorder->plan.events) {
		vec_each (counter, &event->counters) {
			/* A ring's counters tell that it is filling; a thread's, that the thread has ended. */
			const struct ring *ring = &recorder->rings.items[rings_find(&recorder->rings, counter)];
			if (ring->owner.fd != counter->fd &&
			    (counter->tid < 0 || !attr_has(&event->attr, ATTR_TASK)))
				continue;
			struct epoll_event interest = {.events = EPOLLIN, .data.fd = counter->fd};
			if (epoll_ctl(poll_fd, EPOLL_CTL_ADD, counter->fd, &interest) != 0)
				return error_errno(errno, "cannot wait for samples");
			recorder->living += counter->tid >= 0;
		}
	}
	return NULL;
}

struct error *recorder_open(struct recorder *recorder)
{
	struct sampling_plan *plan = &recorder->plan;
	raise_file_limit();
	TRY(attach_counters(&plan->events, &recorder->host, &recorder->target, false));
	if (plan->options.off_cpu)
		TRY(off_cpu_open(&recorder->off_cpu, plan, &recorder->target));
	TRY(rings_map(&recorder->rings, plan));
	list_events(recorder);
	if (plan->ring_size || recorder->off_cpu)
		TRY(start_unwinding(recorder));
	else if (recorder->options->rotation.is_wanted || recorder->options->overwrites)
		TRY(start_queue(recorder));
	if (plan->options.is_snapshot)
		vec_resize(&recorder->traces, recorder->rings.count);
	return watch_counters(recorder);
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

static void open_writer(const struct recorder *recorder, struct writer *writer,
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
	open_writer(recorder, writer,
	            output ?: &(struct record_output){.fd = -1, .name = "the live recording"});
	binaries_init(&recorder->binaries, &recorder->host,
	              options->no_build_ids ? NULL : options->cache_folder, choose_binaries(recorder));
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

void recorder_note_switch(struct recorder *recorder, bool on)
{
	recorder->is_on = on;
}

/* Switches the events if it is time, and returns how many milliseconds may pass before the next. */
static int follow_schedule(struct recorder *recorder)
{
	const u64_vec *times = &recorder->options->switch_times;
	uint64_t now = (monotonic_now() - recorder->start_time) / MILLISECOND;
	for (; recorder->switches_done < times->count; recorder->switches_done++) {
		uint64_t next = times->items[recorder->switches_done];
		if (next > now)
			return MIN(next - now, DRAIN_MILLISECONDS);
		recorder->is_on = !recorder->is_on;
		counters_switch(&recorder->plan.events, recorder->is_on);
	}
	return DRAIN_MILLISECONDS;
}

/* Returns whether `stop_fd` can be read. */
static bool wait_for_records(struct recorder *recorder, int milliseconds, int stop_fd)
{
	struct epoll_event ready[64];
	int count = epoll_wait(recorder->poll_fd, ready, ARRAY_COUNT(ready), milliseconds);
	bool asked = false;
	for (int i = 0; i < count; i++) {
		if (ready[i].data.fd == stop_fd) {
			asked = true;
		} else if (recorder->queue && ready[i].data.fd == ring_queue_news_fd(recorder->queue)) {
			recorder->living -= ring_queue_take_news(recorder->queue);
		} else if (ready[i].events & (EPOLLHUP | EPOLLERR)) {
			epoll_ctl(recorder->poll_fd, EPOLL_CTL_DEL, ready[i].data.fd, NULL);
			recorder->living--;
		}
	}
	return asked;
}

static bool is_piece_due(const struct recorder *recorder)
{
	const struct rotation *rotation = &recorder->options->rotation;
	return (rotation->size &&
	        recorder->writer.data_size - recorder->start_size >= rotation->size) ||
	       (rotation->span && monotonic_now() - recorder->piece_start >= rotation->span);
}

struct error *recorder_run(struct recorder *recorder, int stop_fd, enum recorder_stop *stop)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.fd = stop_fd};
	if (epoll_ctl(recorder->poll_fd, EPOLL_CTL_ADD, stop_fd, &interest) != 0 && errno != EEXIST)
		return error_errno(errno, "cannot wait for samples");
	for (uint64_t limit = recorder->options->max_size;;) {
		bool asked = wait_for_records(recorder, follow_schedule(recorder), stop_fd);
		LOCK_SCOPE(&recorder->lock);
		struct error *error = recorder_drain(recorder);
		recorder->has_failed = error;
		TRY(error);
		if (limit && recorder->totals.bytes + recorder->writer.data_size >= limit)
			*stop = STOP_SIZE_REACHED;
		else if (is_piece_due(recorder))
			*stop = STOP_PIECE_DUE;
		else if (asked)
			*stop = STOP_ASKED;
		else if (!recorder->living && !target_is_cpus(&recorder->target))
			*stop = STOP_TASKS_ENDED;
		else
			continue;
		return NULL;
	}
}

void recorder_read_stopwatch(struct recorder *recorder, const struct workload *workload)
{
	struct run_times *times = &recorder->totals.times;
	struct run_times now = stopwatch_read(&recorder->host, &recorder->target, workload);
	if (times->elapsed) {
		end_watch_stop(&recorder->end_watch, &now);
		*times = stopwatch_between(&recorder->host, *times, now);
		return;
	}
	*times = now;
	/* The waits of running tasks are followed until off_cpu_stop, so their samples must be too. */
	if (recorder->unwinder && (recorder->target.is_command || !recorder->off_cpu))
		recorder->end_watch =
		    end_watch_start(&recorder->host, &recorder->target, &recorder->plan.events, workload);
}

static uint64_t read_lost_count(const struct selector *event, const struct counter *counter,
                                size_t member)
{
	uint64_t format = event->attr.read_format, words[512];
	size_t times = __builtin_popcountll(format & (READ_TIME_ENABLED | READ_TIME_RUNNING));
	size_t index = format & READ_GROUP ? 3 + times + 3 * member : 2 + times;
	ssize_t size = format & READ_LOST ? read(counter->fd, words, sizeof words) : 0;
	return size > (ssize_t)(8 * index) ? words[index] : 0;
}

/* The kernel reports a loss with the next record that fits, so only counters hold the last. */
static void add_lost_counts(struct recorder *recorder)
{
	struct encoder *out = &recorder->writer.records;
	uint64_t total = 0;
	size_t member = 0, index = 0;
	vec_each (event, &recorder->plan.events) {
		member = event->is_member ? member + 1 : 0;
		vec_each (counter, &event->counters) {
			uint64_t *before = index < recorder->lost_before.count
			                       ? &recorder->lost_before.items[index]
			                       : vec_add(&recorder->lost_before);
			uint64_t now = read_lost_count(event, counter, member), lost = now - MIN(now, *before);
			index++;
			*before += lost;
			total += *before;
			if (!lost)
				continue;
			size_t begin = encode_record_begin(out, RECORD_LOST_SAMPLES, 0);
			encode_u64(out, lost);
			encode_trailer(out, begin, &event->attr, &(struct record_trailer){.id = counter->id});
			encode_record_end(out, begin);
		}
	}
	recorder->totals.lost = MAX(recorder->totals.lost, total);
}

static void warn_of_losses(struct recorder *recorder)
{
	const struct record_totals *totals = &recorder->totals;
	const struct ring *ring = recorder->rings.items;
	struct runtime *runtime = recorder->host.runtime;
	if (totals->lost && !recorder->was_full)
		runtime_say(
		    runtime, totals->lost > totals->samples / 100 ? SEVERITY_WARNING : SEVERITY_NOTE,
		    "the kernel or the CPU dropped %" PRIu64 " records although the buffers had room; "
		    "fewer samples (-F, -c) may help",
		    totals->lost);
	else if (totals->lost)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%" PRIu64 " records were lost (%.1f%%) because a buffer was full; use larger "
		            "buffers (-m %" PRIu64 "K) or fewer samples (-F, -c)%s",
		            totals->lost, 100.0 * totals->lost / (totals->lost + totals->samples),
		            ring->data_size * 4 >> 10,
		            recording_samples(&recorder->layout, SAMPLE_STACK_USER)
		                ? ", or copy less of the stack (--call-graph dwarf,SIZE)"
		                : "");
	if (totals->shortened_stacks)
		runtime_say(runtime, SEVERITY_NOTE,
		            "unwinding fell behind, so %" PRIu64 " copies of stacks were shortened to lose "
		            "no samples; fewer samples (-F, -c) avoid that",
		            totals->shortened_stacks);
	if (totals->throttles)
		runtime_say(
		    runtime, SEVERITY_WARNING,
		    "the kernel throttled sampling %" PRIu64 " times, so busy stretches have too few "
		    "samples; take fewer (-F, -c), or raise the sysctl "
		    "kernel.perf_event_max_sample_rate (it is %d)",
		    totals->throttles, (int)host_setting(&recorder->host, "perf_event_max_sample_rate", 0));
	if (totals->cut_traces)
		runtime_say(runtime, SEVERITY_WARNING,
		            "the trace has %" PRIu64 " gaps because its buffer was full; use a larger one "
		            "(-m ,%" PRIu64 "K) or trace less",
		            totals->cut_traces, ring->aux_size * 4 >> 10);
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
	add_lost_counts(recorder);
	if (has_whole_run(recorder))
		encode_run_times(&recorder->writer.records, recorder->events.items,
		                 &recorder->totals.times);
	TRY(recorder_flush_plain(recorder));
	return writer_checkpoint(&recorder->writer);
}

struct error *recorder_write_traces(struct recorder *recorder)
{
	LOCK_SCOPE(&recorder->lock);
	/* Only a trace that is stopped hands over all that it has. */
	vec_each (event, &recorder->plan.events)
		if (event->is_trace)
			counters_switch(&(selector_vec){.items = event, .count = 1}, false);
	struct error *error = recorder_drain(recorder);
	for (size_t i = 0; i < recorder->traces.count; i++) {
		if (recorder->is_on)
			resume_trace(recorder, i);
		error = error
		            ?: write_trace(recorder, &recorder->rings.items[i],
		                           held_trace_take(&recorder->traces.items[i]));
	}
	recorder->has_failed = error;
	return error;
}

static struct error *finish_piece(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	recorder->piece_start = monotonic_now();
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
	open_writer(recorder, writer, output);
	fold_history(recorder);
	renew_binaries(recorder);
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
	warn_of_losses(recorder);
	if (has_whole_run(recorder) && !recorder->off_cpu)
		run_say_missed(&recorder->layout, &recorder->totals.times, recorder->host.runtime);
	recorder->totals.bytes += writer->data_offset + writer->data_size;
	*totals = recorder->totals;
	if (recorder->options->overwrites)
		totals->samples = recorder->written_samples;
	return error;
}

static struct error *write_snapshot(struct recorder *recorder, uint64_t since,
                                    struct writer *writer)
{
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		struct bytes content = encoded(&recorder->writer.features[feature]);
		if (recorder->writer.has_feature[feature])
			strbuf_add(&writer_feature(writer, feature)->bytes, content.data, content.size);
	}
	recorder_describe_content(recorder, writer);
	TRY(writer_begin(writer, recorder->events.items, recorder->events.count));
	TRY(writer_add_plain(writer, encoded(&recorder->history.records)));
	vec_each (batch, &recorder->batches)
		if (batch->time > since)
			TRY(writer_add(
			    writer, (struct bytes){(const uint8_t *)batch->records.data, batch->records.size}));
	return writer_finish(writer);
}

struct error *recorder_write_kept(struct recorder *recorder, const struct record_output *output)
{
	LOCK_SCOPE(&recorder->lock);
	TRY(recorder_drain(recorder));
	fold_history(recorder);
	renew_binaries(recorder);
	vec_each (batch, &recorder->batches) {
		note_all_binaries(
		    recorder, (struct bytes){(const uint8_t *)batch->records.data, batch->records.size});
		recorder->written_samples += batch->samples;
	}
	AUTO(writer_free) struct writer writer;
	open_writer(recorder, &writer, output);
	TRY(write_snapshot(recorder, 0, &writer));
	recorder->totals.bytes += writer.data_offset + writer.data_size;
	live_forget(recorder, recorder->totals.read_at + 1);
	recorder->piece_start = recorder->totals.read_at;
	return NULL;
}

struct error *recorder_snapshot(struct recorder *recorder, uint64_t since, int *fd,
                                struct record_totals *totals)
{
	LOCK_SCOPE(&recorder->lock);
	TRY(recorder_drain(recorder));
	*totals = recorder->totals;
	if ((*fd = memfd_create("hotlens-snapshot", MFD_CLOEXEC)) < 0)
		return error_errno(errno, "cannot make a file in memory");
	AUTO(writer_free) struct writer writer;
	writer_init(&writer, *fd, recorder->writer.name, &(struct writer_options){0});
	struct error *error = write_snapshot(recorder, since, &writer);
	if (error)
		close_fd(fd);
	return error;
}

void recorder_forget(struct recorder *recorder, uint64_t before)
{
	LOCK_SCOPE(&recorder->lock);
	live_forget(recorder, before);
}

void recorder_close(struct recorder **handle)
{
	struct recorder *recorder = *handle;
	if (!recorder)
		return;
	end_watch_stop(&recorder->end_watch, NULL);
	off_cpu_close(&recorder->off_cpu);
	ring_queue_close(&recorder->queue);
	unwinder_close(&recorder->unwinder);
	recorder_forget(recorder, UINT64_MAX);
	vec_free(&recorder->batches);
	history_free(&recorder->history);
	vec_free(&recorder->lost_before);
	vec_each (trace, &recorder->traces)
		held_trace_free(trace);
	vec_free(&recorder->traces);
	recording_close(&recorder->queue_layout);
	vec_free(&recorder->trace_offsets);
	strbuf_free(&recorder->scratch);
	sample_reader_free(&recorder->reader);
	recording_close(&recorder->layout);
	binaries_free(&recorder->binaries);
	writer_free(&recorder->writer);
	close_fd(&recorder->poll_fd);
	vec_each (event, &recorder->events)
		vec_free(&event->ids);
	vec_free(&recorder->events);
	rings_free(&recorder->rings);
	selectors_free(&recorder->plan.events);
	if (recorder->target.cpus.count && !recorder->target.is_some_cpus)
		host_say_new_cpus(&recorder->host);
	target_free(&recorder->target);
	host_close(&recorder->host);
	pthread_mutex_destroy(&recorder->lock);
	free(recorder);
	*handle = NULL;
}
