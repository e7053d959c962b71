/*
 * Hardware traces become samples here. Opening one appends its synthesized events to the
 * recording's. A pass then cuts it into pieces that any worker can decode, in any order.
 */
#pragma once

#include "timeline/timeline.h"
#include "trace/aux.h"
#include "trace/itrace.h"

struct trace {
	struct recording *recording;
	const struct timeline *timeline;
	struct image_set *images;
	struct runtime *runtime;
	struct itrace_options options; /* settled; a decoder's `open` may adjust them */
	struct aux_data aux;
	const struct trace_decoder *decoder;
	void *state; /* the decoder's; read-only once it is open */
};

/*
 * The caller fills the members up to `options` of `wanted`. `trace` is NULL if there is nothing to
 * decode, which is an error if --itrace was given.
 */
struct error *trace_open(const struct trace *wanted, struct trace **trace) MUST_CHECK;
void trace_free(struct trace *trace);

/* These say what the samples of a pass must hold, beyond event, thread, mode, IP and period. */
enum trace_need {
	/* Each sample by itself and in its queue's order. Without this, `repeats` may be used. */
	TRACE_NEEDS_EACH = 1 << 0,
	/* Without this, any time will do at which the thread had the same name and mappings. */
	TRACE_NEEDS_TIME = 1 << 1,
	TRACE_NEEDS_CPU = 1 << 2,
	TRACE_NEEDS_CHAIN = 1 << 3,    /* if its event has one */
	TRACE_NEEDS_BRANCHES = 1 << 4, /* the branch stack, if its event has one */
	TRACE_NEEDS_DATA = 1 << 5,     /* addr, branch kind, weights, data source, SIMD flags, raw */
	TRACE_NEEDS_INSTRUCTION = 1 << 6,
	TRACE_NEEDS_ALL = (1 << 7) - 1,
	/* In place of what --itrace asks for: every instruction and taken branch, as these events. */
	TRACE_NEEDS_EXACT = 1 << 7,
	/* These cost a round of decoding or its spread over the cores, so they are not among "all". */
	TRACE_NEEDS_DEPTH = 1 << 8,  /* call_depth */
	TRACE_NEEDS_CYCLES = 1 << 9, /* instruction_count and cycle_count */
};

enum exact_event {
	EXACT_INSTRUCTION,
	EXACT_BRANCH,
};

/* Part of one queue. Only `queue` and `units_before` mean anything outside the decoder. */
struct trace_piece {
	uint32_t queue;  /* in aux.queues */
	uint32_t stream; /* which source, where a queue interleaves several; a stream's time runs on */
	size_t buffer, start;  /* where it begins: an index in the queue's buffers, and a byte of it */
	uint64_t size;         /* may reach into later buffers */
	uint64_t units_before; /* after trace_pass_measure: the sum over its stream's earlier pieces */
	void *detail;
	uint64_t units_handed; /* the same sum from trace_pass_hand_on, once it is placed */
	bool is_placed;
};

static inline bool trace_same_stream(const struct trace_piece *a, const struct trace_piece *b)
{
	return a->queue == b->queue && a->stream == b->stream;
}

struct trace_pass {
	const struct trace *trace;
	uint32_t needs;                  /* enum trace_need */
	VEC(struct trace_piece) pieces;  /* those of a stream are next to each other, and in order */
	struct arena arena;              /* for the pieces' details; not thread-safe */
	struct call_stretch **stretches; /* by piece, where call chains are rebuilt */
	pthread_mutex_t lock;
	pthread_cond_t piece_placed;
	struct key_table gaps; /* cause, image: count, first position, bytes */
};

/* End the pass even after an error, to tell the runtime of gaps. A zeroed one may be ended. */
struct error *trace_pass_begin(struct trace_pass *pass, const struct trace *trace, uint32_t needs)
    MUST_CHECK;
void trace_pass_end(struct trace_pass *pass);

enum gap_cause {
	GAP_DAMAGE,     /* bytes that are no valid packet, or packets that make no sense */
	GAP_OVERFLOW,   /* the hardware could not keep up */
	GAP_LOST_DATA,  /* the recorder could not: counted from the AUX records, and not again */
	GAP_NO_MAPPING, /* execution at an address where nothing is mapped */
	GAP_NO_CODE,    /* the binary is missing */
	GAP_MISMATCH,   /* the binary's code cannot be what ran */
	GAP_CAUSE_COUNT,
};

/* A place where decoding had to stop, and went on at the next point that it could. */
struct trace_gap {
	enum gap_cause cause;
	const struct mapping *mapping; /* with GAP_NO_CODE and GAP_MISMATCH */
	uint64_t position;             /* in the recording, as near as is known */
	uint64_t skipped;              /* bytes of trace, if known */
	uint64_t time, ip;
	int32_t pid, tid, cpu;
	/* perf's number and words for it, which script prints with --itrace=e. A string literal. */
	int code;
	const char *text;
	bool is_shown_once; /* only the first such gap of the binary gets a line */
};

/* A sink takes a reader's results. What they point to lasts only for the call. */
struct trace_sink {
	void (*sample)(void *context, const struct sample *sample);
	void (*gap)(void *context, const struct trace_gap *gap); /* may be NULL */
	void *context;
};

/* A reader is one worker's decoding state. */
struct trace_reader {
	struct trace_pass *pass;
	const struct trace *trace;
	struct trace_sink sink;
	struct timeline_reader timeline;
	/* A first round that only counts: add to `units`, and emit nothing. Gaps are ignored. */
	bool measuring;
	uint64_t units;
	void *state; /* the decoder's */
};

struct trace_reader *trace_reader_new(struct trace_pass *pass, struct trace_sink sink);

/* Decodes one whole piece into the sink. */
struct error *trace_reader_decode(struct trace_reader *reader, size_t piece) MUST_CHECK;

/* Delivers the samples that the decoder still holds back, and frees the reader. NULL is ignored. */
void trace_reader_finish(struct trace_reader *reader);

/* Appends what perf's -D prints after a record that describes or holds a trace. */
void trace_dump(const struct trace *trace, const struct record *record, struct strbuf *text);
