/* The parts of the Arm SPE decoder, for this folder only. */
#pragma once

#include "trace/decoder.h"
#include "trace/spe/packets.h"

/* One record is a sample in every class that it belongs to. The order is that of the events. */
enum spe_class {
	CLASS_L1_MISS,
	CLASS_L1_ACCESS,
	CLASS_LLC_MISS,
	CLASS_LLC_ACCESS,
	CLASS_TLB_MISS,
	CLASS_TLB_ACCESS,
	CLASS_BRANCH_MISS,
	CLASS_BRANCH,
	CLASS_REMOTE,
	CLASS_MEMORY,
	CLASS_INSTRUCTION,
	CLASS_COUNT,
};

/* This is what the recording says of one CPU; 0 for what it does not. */
struct spe_cpu {
	uint64_t number, midr;
	uint64_t known_events; /* those that the core can filter by, and so reports */
};

struct spe {
	VEC(struct spe_cpu) cpus;
	struct spe_cpu any_cpu; /* for a buffer whose CPU is not known, or not listed */
	uint32_t classes;       /* BIT(class) of those asked for */
	uint32_t events[CLASS_COUNT];
	bool has_times;
};

/* The words of AUXTRACE_INFO. The first version has only the PMU type and one more. */
enum {
	SPE_OLD_INFO_WORDS = 2,
	SPE_INFO_HEADER_WORDS = 4, /* version, header words, PMU type, CPUs */
	SPE_INFO_CPU_WORDS = 3,    /* magic, number, and how many more follow */
};

const struct spe_cpu *spe_cpu(const struct spe *spe, int32_t number);

/* Implementer and part number, without the revision: 0x41d0c is a Neoverse N1. */
static inline uint32_t spe_cpu_model(const struct spe_cpu *cpu)
{
	return bit_field(cpu->midr, 24, 8) << 12 | bit_field(cpu->midr, 4, 12);
}

/* samples.c */
struct error *spe_begin(struct trace_reader *reader, const struct trace_piece *piece) MUST_CHECK;
bool spe_step(struct trace_reader *reader);
void spe_finish(struct trace_reader *reader);
