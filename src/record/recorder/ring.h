/* The buffers that the kernel fills: one of records, and beside it perhaps one of a trace. */
#pragma once

#include "perfdata/recording.h"
#include "perfdata/time_conversion.h"
#include "record/events/sampling.h"

struct ring {
	struct perf_event_mmap_page *control;
	uint8_t *data, *aux;          /* `aux` is NULL without a trace */
	uint64_t data_size, aux_size; /* powers of two */
	struct counter owner;
};

/* This is what has been written and not yet released. The second piece wrapped around. */
struct ring_content {
	struct bytes pieces[2];
	uint64_t start, size; /* `start` counts all bytes ever written before */
};

struct ring_content ring_peek(const struct ring *ring);
void ring_release(struct ring *ring, const struct ring_content *content);
struct ring_content ring_peek_aux(const struct ring *ring);
void ring_release_aux(struct ring *ring, const struct ring_content *content);

/*
 * The record at `*offset`, which moves past it; empty at the end or if there is no whole record.
 * One that wraps around is joined in `scratch`.
 */
struct bytes ring_next_record(const struct ring_content *content, uint64_t *offset,
                              struct strbuf *scratch);

/* Takes a whole record in this machine's byte order. */
static inline struct record record_in_memory(struct bytes whole)
{
	return (struct record){
	    .type = load_u32(whole.data, false),
	    .misc = load_u16(whole.data + 4, false),
	    .body = {whole.data + RECORD_HEADER_SIZE, whole.size - RECORD_HEADER_SIZE}};
}

/* Returns the conversion from the CPU's counter to the time of samples. */
struct aux_clock ring_time_conversion(const struct ring *ring);

typedef VEC(struct ring) ring_vec;

/*
 * Maps a ring for each CPU, or for each thread if counters follow threads, and points all counters
 * to theirs. Unless the options give a size, takes what suits the events and the lock limit.
 */
struct error *rings_map(ring_vec *rings, const struct sampling_plan *plan) MUST_CHECK;
void rings_free(ring_vec *rings);

/* The ring that a counter writes to; the count if there is none. */
size_t rings_find(const ring_vec *rings, const struct counter *counter);
