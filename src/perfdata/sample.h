/* Samples, parsed into the host's byte order. Hardware traces are turned into the same form. */
#pragma once

#include "perfdata/recording.h"

/* `flags` has the little-endian layout: see the accessors. */
struct __attribute__((packed, may_alias)) branch_entry {
	uint64_t from, to, flags;
};

enum {
	BRANCH_FLAG_MISPREDICTED = 1 << 0,
	BRANCH_FLAG_PREDICTED = 1 << 1,
	BRANCH_FLAG_IN_TRANSACTION = 1 << 2,
	BRANCH_FLAG_ABORT = 1 << 3,
};

#define BRANCH_CYCLES(flags) bit_field(flags, 4, 16)
#define BRANCH_TYPE(flags) bit_field(flags, 20, 4)
#define BRANCH_SPECULATION(flags) bit_field(flags, 24, 2)
#define BRANCH_NEW_TYPE(flags) bit_field(flags, 26, 4)
#define BRANCH_NOT_TAKEN(flags) bit_field(flags, 33, 1)

/* Converts to or from the layout of a big-endian compiler, which fills bit fields from the top. */
uint64_t branch_flags_mirror(uint64_t flags, bool from_big_endian);

/* The bits are perf's, which script shows as its flags field. */
enum branch_kind {
	KIND_BRANCH = 1 << 0,
	KIND_CALL = 1 << 1,
	KIND_RETURN = 1 << 2,
	KIND_CONDITIONAL = 1 << 3,
	KIND_SYSCALL = 1 << 4,
	KIND_ASYNC = 1 << 5,
	KIND_INTERRUPT = 1 << 6,
	KIND_TX_ABORT = 1 << 7,
	KIND_TRACE_BEGIN = 1 << 8,
	KIND_TRACE_END = 1 << 9,
	KIND_IN_TX = 1 << 10,
	KIND_VM_ENTRY = 1 << 11,
	KIND_VM_EXIT = 1 << 12,
	KIND_INTERRUPTS_OFF = 1 << 13,
	KIND_INTERRUPTS_TOGGLE = 1 << 14,
	KIND_MISPREDICTED = 1 << 15,
	KIND_NOT_TAKEN = 1 << 16,
};

enum simd_flag {
	SIMD_SVE = 1,
	SIMD_SME = 2,
	SIMD_ASE = 3,
	SIMD_ARCH_MASK = 3,
	SIMD_PARTIAL = 1 << 2, /* of the predicate, as are the next */
	SIMD_EMPTY = 2 << 2,
	SIMD_FULL = 3 << 2,
	SIMD_DISABLED = 4 << 2,
	SIMD_PREDICATE_MASK = 7 << 2,
};

enum registers_abi {
	REGISTERS_NONE,
	REGISTERS_32,
	REGISTERS_64,
};

struct sample_registers {
	uint64_t abi, mask;
	const unaligned_u64 *values; /* one for each bit of the mask; NULL with REGISTERS_NONE */
};

static inline bool sample_register(const struct sample_registers *registers, unsigned number,
                                   uint64_t *value)
{
	if (!registers->values || number >= 64 || !(registers->mask >> number & 1))
		return false;
	*value = registers->values[__builtin_popcountll(registers->mask & (BIT(number) - 1))];
	return true;
}

struct counter_value {
	uint64_t value, id, lost;
};

/*
 * A recorder that unwinds writes the result as the chain, and leaves the copy of the stack out. It
 * says so by a size of that copy without the field, and by the highest limit of frames.
 */
static inline void attr_mark_unwound(struct event_attr *attr)
{
	attr->sample_type &= ~(uint64_t)SAMPLE_STACK_USER;
	attr->sample_max_stack = UINT16_MAX;
}

static inline bool attr_is_unwound(const struct event_attr *attr)
{
	return attr->sample_max_stack == UINT16_MAX && attr->sample_stack_user &&
	       attr->sample_type & (SAMPLE_REGS_USER | SAMPLE_RAW) &&
	       !(attr->sample_type & SAMPLE_STACK_USER);
}

/*
 * The converters of pprof and AutoFDO refuse both registers and a tail. So where SAMPLE_RAW means
 * nothing else, it wraps them: four bytes of padding, the registers, then the tail.
 */
static inline void attr_wrap(struct event_attr *attr)
{
	if (!(attr->sample_type & SAMPLE_RAW) && attr->type != EVENT_TRACEPOINT &&
	    !(attr->type == EVENT_SOFTWARE && attr->config == SOFTWARE_BPF_OUTPUT))
		attr->sample_type ^= SAMPLE_RAW | SAMPLE_REGS_USER;
}

static inline bool attr_is_wrapped(const struct event_attr *attr)
{
	return attr_is_unwound(attr) && !(attr->sample_type & SAMPLE_REGS_USER);
}

/*
 * Such a sample may have a tail after its last field, which other readers skip: a word that is
 * SAMPLE_TAIL_MARK plus one of these, then a copy of the stack as SAMPLE_STACK_USER has it.
 */
enum chain_cut {
	CUT_NONE,
	CUT_NO_RULES,
	CUT_TOO_DEEP,
	CUT_NOT_COPIED,
	CUT_NO_BINARY,
	CUT_OUTSIDE,
	CUT_LOOP,
	CUT_NO_FRAME_POINTER,
	CUT_KERNEL_LIMIT,
	CUT_SIGNAL_STACK,
	CUT_COUNT,
};

#define SAMPLE_TAIL_MARK UINT64_C(0x6c69617400000000)

/* Fields that the event does not sample are 0, but pid, tid and cpu are -1. */
struct sample {
	uint32_t event;
	uint16_t misc;
	uint8_t mode;      /* enum cpu_mode */
	uint64_t position; /* of its record */
	uint64_t ip, time, addr, id, stream_id, period;
	int32_t pid, tid, cpu;

	/* With context markers. A deferred user part has been joined on, after CONTEXT_USER. */
	const unaligned_u64 *chain;
	uint32_t chain_count;
	bool chain_overran;  /* it claimed more than its record holds, and later fields are lost */
	bool chain_unjoined; /* its deferred user part never came */
	uint8_t chain_cut;   /* enum chain_cut */

	uint32_t branch_count;
	const struct branch_entry *branches; /* newest first */
	uint64_t branch_hw_index;            /* all ones if not recorded */
	const unaligned_u64 *branch_counters;

	uint32_t counter_count;
	const struct counter_value *counters;
	uint64_t time_enabled, time_running;

	struct bytes raw, aux; /* in the recording's byte order, as is the stack */
	struct sample_registers user_registers, interrupt_registers;
	struct bytes user_stack;   /* the part that the kernel filled */
	uint64_t user_stack_space; /* what it had room for */
	uint64_t weight;
	uint16_t weight2, weight3; /* instruction latency; pipeline stage cycles or retire latency */
	uint64_t data_source, transaction, physical_address, cgroup, data_page_size, code_page_size;

	/* Only from hardware traces: */
	uint64_t repeats;     /* how many more samples, equal to this one, it stands for */
	uint64_t lookup_time; /* if not 0, the time whose names and mappings apply */
	uint32_t branch_kind; /* enum branch_kind, of the instruction at `ip`; its target is `addr` */
	uint8_t simd;         /* enum simd_flag */
	uint16_t call_depth;  /* the calls in progress, with one that a branch makes or ends */
	struct bytes instruction;
	uint64_t instruction_count, cycle_count; /* since the last sample that had them, for IPC */
};

/* A reader is one worker's parsing state. A sample's arrays last until its next call. */
struct sample_reader {
	const struct recording *recording;
	struct sample sample;
	bool keep_deferred;           /* leave deferred chains as they were recorded */
	bool needs_only_first_fields; /* those up to the period; the rest may be left stale */
	uint64_t unknown_ids;         /* samples dropped because no event has their id */

	uint64_t parsed_type, parsed_branch_type, first_fields_size, fixed_size;
	struct recent_id {
		uint64_t id;
		uint32_t event;
	} recent_ids[64];             /* zeroed ones are right: id 0 is the first event's */
	struct key_table last_values; /* id, tid: counter value */
	u64_vec chain, words;
	struct strbuf stack; /* an unpacked copy */
	VEC(struct counter_value) counters;
};

void sample_reader_init(struct sample_reader *reader, const struct recording *recording);
void sample_reader_free(struct sample_reader *reader);

/* Parses a RECORD_SAMPLE into reader->sample. Its event is NO_ID if its id is unknown. */
struct error *sample_parse(struct sample_reader *reader, const struct record *record) MUST_CHECK;

/* Reports no damage, as a later pass will. Returns false unless the sample is sound and known. */
bool sample_parse_quietly(struct sample_reader *reader, const struct record *record);

typedef struct error *sample_visitor(void *context, const struct sample *sample);

/*
 * Visits a chunk's samples in file order. With leader sampling, each counter that changed is a
 * sample of its own event, whose period is the change. A malformed sample is told to the runtime
 * as damage and skipped; only the visitor's errors are returned.
 */
struct error *sample_reader_visit(struct sample_reader *reader, const struct chunk *chunk,
                                  struct runtime *runtime, sample_visitor *visit, void *context)
    MUST_CHECK;

/* Tells of the sum of a pass's `unknown_ids`, if there were any. */
void samples_say_strays(const struct recording *recording, uint64_t count, struct runtime *runtime);
