/* Reads what a recording holds of a hardware trace of any kind. The result is read-only. */
#pragma once

#include "perfdata/recording.h"
#include "perfdata/time_conversion.h"

/* The payload of one AUXTRACE record. */
struct aux_buffer {
	uint64_t offset;        /* of its first byte among all that the hardware wrote for the queue */
	uint64_t reference;     /* the hardware's clock, at some time after the data was written */
	uint64_t position;      /* of the record */
	uint64_t data_position; /* of the first byte */
	struct bytes bytes;     /* with the recorder's padding to 8 bytes; snapshots may overlap */
};

enum aux_flag {
	AUX_TRUNCATED = 1 << 0, /* the buffer was full, so data after this is lost */
	AUX_OVERWRITE = 1 << 1,
	AUX_PARTIAL = 1 << 2,
	AUX_COLLISION = 1 << 3,
	AUX_CORESIGHT_RAW = 1 << 8,
};

/* A fragment is an AUX record: the kernel's word that a stretch of the queue is complete. */
struct aux_fragment {
	uint64_t offset, size;
	uint64_t reach; /* the highest offset of this and the earlier ones of its queue */
	uint64_t flags; /* enum aux_flag */
	uint64_t time, position;
	int32_t pid, tid, cpu;
};

/* The trace of one CPU, or of one thread. Buffers and fragments are in file order. */
struct aux_queue {
	uint32_t index;   /* the recorder's number for it */
	int32_t cpu, tid; /* -1 where it is not bound to one */
	VEC(struct aux_buffer) buffers;
	VEC(struct aux_fragment) fragments;
};

/* The reverse, for a counter that does not wrap. The clock must be known. */
static inline uint64_t aux_clock_ticks(const struct aux_clock *clock, uint64_t time)
{
	uint64_t whole = (time - clock->zero) / clock->multiplier;
	uint64_t rest = (time - clock->zero) % clock->multiplier;
	return (whole << clock->shift) + (rest << clock->shift) / clock->multiplier;
}

/* From `time` on a CPU ran this thread; -1 for one that was not traced. */
struct cpu_switch {
	uint64_t time;
	int32_t pid, tid;
};

typedef VEC(struct cpu_switch) switch_vec;

struct aux_data {
	uint32_t type;     /* from AUXTRACE_INFO; 0 if there is none */
	struct bytes info; /* that record after its type and padding, in the recording's order */
	uint64_t info_position;
	VEC(struct aux_queue) queues;               /* by index */
	uint64_t size;                              /* of all buffers */
	uint64_t truncations, collisions, partials; /* AUX records with each flag */
	bool is_in_samples; /* the buffers are the last bytes before each sample (--aux-sample) */
	struct aux_clock clock;
	struct key_table cpus;    /* cpu: its row's id is the index in `switches` */
	VEC(switch_vec) switches; /* by time; from switch and ITRACE_START records */
};

/* Malformed records are told to the runtime and left out. */
void aux_read(struct aux_data *aux, const struct recording *recording, struct runtime *runtime);
/* Makes buffers of the trace data inside samples, if there is no other. It uses a known clock. */
struct error *aux_read_samples(struct aux_data *aux, const struct recording *recording,
                               struct runtime *runtime) MUST_CHECK;
void aux_free(struct aux_data *aux);

/* The answer holds for times in [from, until). Keep it, and ask again for a time outside. */
struct running_thread {
	uint64_t from, until;
	int32_t pid, tid; /* -1 if unknown */
};

struct running_thread aux_running_thread(const struct aux_data *aux, int32_t cpu, uint64_t time);
