/*
 * This is what a kind of trace implements, and what this folder does for it. A decoder is a const
 * table, listed in trace.c. Readers run on many threads, and share only what is read-only.
 */
#pragma once

#include "trace/trace.h"

struct trace_decoder {
	const char *name;       /* "Arm SPE" */
	uint32_t types[2];      /* in AUXTRACE_INFO; 0 for none */
	const char *letters;    /* of --itrace; any other is refused by name */
	bool follows_execution; /* it knows every instruction, and so heeds TRACE_NEEDS_EXACT */

	/* Reads aux.info, adjusts the options, adds the events and sets `state`. Must be quick. */
	struct error *(*open)(struct trace *trace);
	void (*close)(void *state); /* also after a failed open, if `state` is set */

	/* Fills pass->pieces, as far as pass->needs and the options let the trace be cut. */
	struct error *(*plan)(struct trace_pass *pass);

	/* Starts on a piece. Makes reader->state at the first call; it lasts for later pieces. */
	struct error *(*begin)(struct trace_reader *reader, const struct trace_piece *piece);
	/*
	 * Decodes a little more; false at the end of the piece. To merge streams by time, the samples
	 * of one step of each are held in memory, so emit at most a few thousand.
	 */
	bool (*step)(struct trace_reader *reader);
	/* Emits what was summed up over the reader's pieces, and frees reader->state, which is set. */
	void (*finish)(struct trace_reader *reader);

	/* Prints for -D, on any thread. `queue` and `buffer` are NULL for AUXTRACE_INFO. */
	void (*dump)(const struct trace *trace, const struct aux_queue *queue,
	             const struct aux_buffer *buffer, struct strbuf *text);
};

extern const struct trace_decoder spe_decoder, etm_decoder, ipt_decoder;

/* A sample's lookup_time where the trace has no times: names and mappings as they last were. */
#define TRACE_END_TIME (UINT64_MAX - 1)

/* Returns the recorded event of a PMU, or NULL. Valid until an event is added. */
const struct event *trace_recorded_event(const struct trace *trace, uint32_t pmu_type);

/*
 * Appends an event and returns its index. `attr` needs type, config, sample_type and sample_period;
 * the exclusions come from the PMU's recorded event. With no name it gets perf's default one.
 */
uint32_t trace_add_event(struct trace *trace, uint32_t pmu_type, const char *name,
                         struct event_attr attr);

/*
 * Decodes every piece on all cores with reader->measuring set, and fills each piece's units_before,
 * for periods and skips that run on across pieces. Call it last in `plan`.
 */
struct error *trace_pass_measure(struct trace_pass *pass) MUST_CHECK;

/*
 * These spare a pass the measuring if its pieces are begun in order. The first waits until the
 * piece before has called the second, with the units of all the stream up to its own end.
 */
uint64_t trace_pass_units_before(struct trace_pass *pass, const struct trace_piece *piece);
void trace_pass_hand_on(struct trace_pass *pass, const struct trace_piece *piece, uint64_t units);

/* Set `position` to that of the buffer: it decides where records have no times. */
static inline void trace_emit(struct trace_reader *reader, const struct sample *sample)
{
	reader->sink.sample(reader->sink.context, sample);
}

/* Counts it for the summary, and passes it on if the options ask for errors. */
void trace_report_gap(struct trace_reader *reader, const struct trace_gap *gap);

/*
 * The code that a task saw from a run-time address on, to the end of its section or mapping. If
 * there is none it is empty: GAP_NO_MAPPING if `mapping` is NULL too, else GAP_NO_CODE.
 */
struct bytes trace_code_at(struct trace_reader *reader, const struct task_state *task,
                           enum cpu_mode mode, uint64_t address, const struct mapping **mapping);
