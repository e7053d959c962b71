/* The recorder up to the moment at which its events run. */
#include "record/attach.h"
#include "record/counters.h"
#include "record/existing.h"
#include "record/machine.h"
#include "record/recorder_state.h"
#include "record/tracefs.h"
#include "record/traces.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
	/* The longest that perf 6.1 reads. */
	PORTABLE_ATTR_SIZE = offsetof(struct event_attr, config3),
	IDS_IN_A_RECORD = 2000,
};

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
	plan->options.is_delayed = options->switch_times.count;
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
	return sampling_configure(plan);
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
}

static struct error *watch_counters(struct recorder *recorder)
{
	if ((recorder->poll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return error_errno(errno, "cannot wait for samples (see 'ulimit -n')");
	vec_each (event, &recorder->plan.events) {
		vec_each (counter, &event->counters) {
			/* Any counter of a ring tells that it is filling; a thread's tells that it has ended.
			 */
			const struct ring *ring = &recorder->rings.items[rings_find(&recorder->rings, counter)];
			if (ring->owner.fd != counter->fd &&
			    (counter->tid < 0 || !attr_has(&event->attr, ATTR_TASK)))
				continue;
			struct epoll_event interest = {.events = EPOLLIN, .data.fd = counter->fd};
			if (epoll_ctl(recorder->poll_fd, EPOLL_CTL_ADD, counter->fd, &interest) != 0)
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
	TRY(rings_map(&recorder->rings, &recorder->host, &plan->events, plan->options.data_pages,
	              plan->options.aux_pages));
	list_events(recorder);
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
	struct time_conversion time = ring_time_conversion(recorder->rings.items);
	if (time.is_known) {
		size_t begin = encode_record_begin(out, RECORD_TIME_CONV, 0);
		ENCODE_WORDS(out, time.shift, time.multiplier, time.zero, time.cycles, time.mask);
		strbuf_add(&out->bytes, (uint8_t[]){time.is_known, time.is_short}, 2);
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
	bool sees_kernel = false;
	vec_each (event, &recorder->events) {
		existing.data_mappings |= attr_has(&event->attr, ATTR_MMAP_DATA);
		existing.build_ids |= attr_has(&event->attr, ATTR_BUILD_ID);
		sees_kernel |= !attr_has(&event->attr, ATTR_EXCLUDE_KERNEL) ||
		               event->attr.branch_sample_type & BRANCH_SAMPLE_KERNEL;
	}
	existing_add_kernel(&existing, sees_kernel);
	if (options->synthesis != SYNTHESIZE_NOTHING)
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
	return writer_checkpoint(writer);
}

static void start_events(struct recorder *recorder)
{
	recorder->is_on = !recorder->plan.options.is_delayed;
	if (recorder->is_on && !recorder->target.is_command)
		counters_switch(&recorder->plan.events, true);
}

struct error *recorder_begin(struct recorder *recorder, const struct record_output *output)
{
	const struct record_options *options = recorder->options;
	struct writer *writer = &recorder->writer;
	recorder->is_live = !output;
	if (recorder->is_live && recorder->plan.trace)
		return error_new("a hardware trace cannot be watched live; record it instead");
	writer_init(
	    writer, output ? output->fd : -1, output ? output->name : "the live recording",
	    &(struct writer_options){.pipe = output && output->is_stream,
	                             .compression_level = options->compression_level,
	                             .old_compression = true,
	                             .timeout = output ? output->timeout : (struct write_timeout){0}});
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
	if (output)
		TRY(write_start(recorder));
	if (target_is_cpus(&recorder->target))
		start_events(recorder);
	recorder->start_time = recorder->totals.kept_since = recorder->live.folded_at = monotonic_now();
	return NULL;
}
