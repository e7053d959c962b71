/* Counts the records that the kernel dropped, and tells the user what would help. */
#include "record/events/stack_copies.h"
#include "record/recorder/state.h"

#include <inttypes.h>

static uint64_t read_lost_count(const struct selector *event, const struct counter *counter,
                                size_t member)
{
	uint64_t format = event->attr.read_format, words[512];
	size_t times = __builtin_popcountll(format & (READ_TIME_ENABLED | READ_TIME_RUNNING));
	size_t index = format & READ_GROUP ? 3 + times + 3 * member : 2 + times;
	ssize_t size = format & READ_LOST ? read(counter->fd, words, sizeof words) : 0;
	return size > (ssize_t)(8 * index) ? words[index] : 0;
}

void recorder_add_lost_counts(struct recorder *recorder)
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

static void warn_of_full_rings(const struct recorder *recorder)
{
	const struct record_totals *totals = &recorder->totals;
	uint64_t size = recorder->rings.items->data_size;
	uint64_t larger = MIN(4 * size, largest_ring(&recorder->plan)), copy = 0;
	vec_each (event, &recorder->plan.events)
		copy = MAX(copy, event->is_unwound ? event->attr.sample_stack_user : 0);
	AUTO(strbuf_free) struct strbuf advice = {0};
	if (larger > size)
		strbuf_printf(&advice, "use larger buffers (-m %" PRIu64 "K) or", larger >> 10);
	else
		strbuf_printf(&advice, "raise 'ulimit -l' for larger buffers (-m %" PRIu64 "K), or use",
		              4 * size >> 10);
	strbuf_puts(&advice, " fewer samples (-F, -c)");
	if (copy > SHORT_STACK_COPY)
		strbuf_printf(&advice, ", or copy less of the stack (--call-graph auto,%" PRIu64 ")",
		              align_up(copy / 4, 1024));
	else if (recording_samples(&recorder->layout, SAMPLE_STACK_USER))
		strbuf_puts(&advice, ", or copy less of the stack (--call-graph dwarf,SIZE)");
	runtime_say(recorder->host.runtime, SEVERITY_WARNING,
	            "%" PRIu64 " records were lost (%.1f%%) because a buffer was full; %s",
	            totals->lost, percent_of(totals->lost, totals->lost + totals->samples),
	            strbuf_string(&advice));
}

void recorder_warn_of_losses(struct recorder *recorder)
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
		warn_of_full_rings(recorder);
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
