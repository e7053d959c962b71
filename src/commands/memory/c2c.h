/* Cache lines that move between cores: who touches which bytes of each, and what those bytes are.
 */
#pragma once

#include "commands/report/report.h"
#include "perfdata/topology.h"
#include "query/cache_line.h"
#include "query/field_refs.h"

/* Each counts samples. A load adds to one level only; the peer counts come on top of that. */
enum c2c_count {
	C2C_SAMPLES,
	C2C_LOCKED,
	C2C_BLOCKED_BY_DATA,
	C2C_BLOCKED_BY_ADDRESS,
	C2C_UNMAPPED,
	C2C_UNPARSED,
	C2C_LOADS,
	C2C_LOAD_NO_ADDRESS,
	C2C_LOAD_MISS,
	C2C_LOAD_UNCACHED,
	C2C_LOAD_IO,
	C2C_FILL_BUFFER,
	C2C_L1,
	C2C_L2,
	C2C_LLC,
	C2C_LOCAL_HITM,
	C2C_REMOTE_HITM,
	C2C_REMOTE_HIT,
	C2C_LOCAL_RAM,
	C2C_REMOTE_RAM,
	C2C_LOCAL_PEER,
	C2C_REMOTE_PEER,
	C2C_EXCLUSIVE,
	C2C_SHARED,
	C2C_STORES,
	C2C_STORE_NO_ADDRESS,
	C2C_STORE_UNCACHED,
	C2C_STORE_L1_HIT,
	C2C_STORE_L1_MISS,
	C2C_STORE_NO_LEVEL,
	C2C_COUNT,
};

/* Sets of counts, for c2c_sum. */
#define C2C_HITM (BIT(C2C_LOCAL_HITM) | BIT(C2C_REMOTE_HITM))
#define C2C_PEER (BIT(C2C_LOCAL_PEER) | BIT(C2C_REMOTE_PEER))
#define C2C_LLC_MISSES \
	(BIT(C2C_REMOTE_HITM) | BIT(C2C_REMOTE_HIT) | BIT(C2C_LOCAL_RAM) | BIT(C2C_REMOTE_RAM))
#define C2C_SERVED_LOADS (BIT(C2C_REMOTE_RAM + 1) - BIT(C2C_FILL_BUFFER))
#define C2C_RECORDS \
	(C2C_SERVED_LOADS | BIT(C2C_STORE_L1_HIT) | BIT(C2C_STORE_L1_MISS) | BIT(C2C_STORE_NO_LEVEL))

struct c2c_counts {
	uint64_t of[C2C_COUNT];
};

uint64_t c2c_sum(const struct c2c_counts *counts, uint64_t set);
void c2c_counts_add(struct c2c_counts *counts, uint64_t set, uint64_t samples);

enum c2c_display {
	DISPLAY_TOTAL,
	DISPLAY_LOCAL,
	DISPLAY_REMOTE,
	DISPLAY_PEER,
};

/* Arm cores tell of peers, and never of HITM. `arch` may be NULL. */
static inline enum c2c_display c2c_default_display(const struct arch *arch)
{
	return arch && arch->reports_peers ? DISPLAY_PEER : DISPLAY_TOTAL;
}

/* The counts that lines are chosen and ordered by. */
uint64_t c2c_metric(enum c2c_display display);

/* What tells a line's rows apart, beside the offset. */
enum c2c_coalesce {
	BY_PID = 1 << 0,
	BY_TID = 1 << 1,
	BY_CODE = 1 << 2,
	BY_BINARY = 1 << 3,
};

struct c2c_options {
	const struct selection *selection;
	enum c2c_display display;
	unsigned coalesce;
	bool double_lines, show_all, totals_only;
};

/* Samples of one shown line that are alike in all of this. */
struct c2c_access {
	struct c2c_key {
		uint32_t line, offset;
		int32_t pid, tid;
		uint64_t ip, address, physical_address;
		uint64_t kinds; /* BIT(C2C_...) */
		uint64_t code_offset, data_offset;
		uint32_t code_image, data_image; /* NO_ID where nothing is mapped */
		uint32_t comm, cpu, mode, writes;
	} key;
	uint64_t samples, weight;
};

/* A load's latency goes to one of these. */
enum c2c_latency {
	LATENCY_REMOTE, /* HITM; with DISPLAY_PEER, peer */
	LATENCY_LOCAL,
	LATENCY_OTHER,
	LATENCY_COUNT,
};

struct c2c_group {
	struct id_range accesses;
	struct c2c_counts counts;
	uint32_t physical_addresses; /* how many different ones */
	u32_vec memory_nodes;        /* in order */
};

struct c2c_row {
	struct c2c_group group;
	const struct c2c_line *line;
	struct c2c_key key; /* of one access */
	struct location code;
	struct counts latencies[LATENCY_COUNT]; /* the period is the sum of the weights */
	u32_vec cpus;                           /* in order */
};

/* 0 if the row has no load of that kind. */
static inline double c2c_mean_latency(const struct c2c_row *row, enum c2c_latency kind)
{
	return (double)row->latencies[kind].period / (double)MAX(row->latencies[kind].samples, 1);
}

/* Gives the mean over the loads of all kinds; 0 if there are none. */
static inline double c2c_mean_load_latency(const struct c2c_row *row)
{
	struct counts loads = {0};
	for (size_t kind = 0; kind < LATENCY_COUNT; kind++)
		counts_add(&loads, row->latencies[kind]);
	return (double)loads.period / (double)MAX(loads.samples, 1);
}

enum sharing {
	SHARING_TRUE = 1 << 0,  /* bytes that one thread writes are used by another */
	SHARING_FALSE = 1 << 1, /* a thread suffers from writes to bytes that it does not use */
};

/* Bytes of a line: those that accesses begin at, or a field that no sample touched. */
struct c2c_field {
	uint32_t offset, size;   /* the size is 0 if unknown */
	const char *name, *type; /* NULL if unknown */
	uint64_t loads, stores, contended;
	uint32_t threads, writers;
	unsigned sharing;
};

static inline const char *c2c_field_name(const struct c2c_field *field)
{
	return field->name ?: "(unknown)";
}

/* A variable or heap object that lies at least partly on a line. */
struct c2c_object {
	struct field_ref ref; /* its offset is 0 */
	int64_t start;        /* from the start of the line */
};

struct c2c_line {
	struct c2c_group group;
	struct line_identity identity;
	uint64_t address; /* at run time; the lowest, if processes map it differently */
	struct id_range rows;
	VEC(struct c2c_field) fields; /* by offset */
	VEC(struct c2c_object) objects;
	uint32_t threads;
	bool is_written;
	unsigned sharing;
};

struct c2c {
	struct session *session;
	struct c2c_options options;
	uint32_t line_size;
	struct numa_map numa;
	struct c2c_counts all, shared; /* every sample; those on lines with a HITM or peer load */
	uint64_t shared_lines;
	VEC(struct c2c_line) lines; /* those shown, worst first */
	VEC(struct c2c_row) rows;   /* with a store or a load that the display counts */
	VEC(struct c2c_access) accesses;
	struct key_table line_ids, row_ids;
	struct field_refs *refs;
	struct arena arena;
	struct report chains; /* after c2c_find_chains */
	struct selection chain_selection;
	u32_vec first_chain, next_chain; /* lists of chains.rows by row, one for each event */
};

/* Free it even after an error; it must not move. */
struct error *c2c_build(struct c2c *c2c, struct session *session, const struct c2c_options *options)
    MUST_CHECK;
void c2c_free(struct c2c *c2c);

/* Reads the call stacks of every row's samples. */
struct error *c2c_find_chains(struct c2c *c2c, const struct graph_options *graph,
                              const struct stack_options *stacks) MUST_CHECK;

/* The selected accesses by instruction. A zeroed one has not been read, and may be freed. */
struct c2c_samples {
	struct selection of_line, selection; /* the second borrows from the first */
	struct profile profile;
	u32_vec events; /* those that sample accesses */
};

/* Reads the accesses to one line, or with NULL to all. */
struct error *c2c_samples_read(struct c2c_samples *samples, const struct c2c *c2c,
                               const struct c2c_line *line) MUST_CHECK;
void c2c_samples_free(struct c2c_samples *samples);

/* For taggers: the line that a sample touches, and the counts that its data source adds to.
 */
struct line_identity c2c_line_of(const struct c2c *c2c, struct timeline_reader *timeline,
                                 const struct task_state *task, const struct sample *sample);
uint64_t c2c_kinds_of(uint64_t data_source);

/* NULL if the line has nothing at that offset. */
const struct c2c_field *c2c_field_at(const struct c2c_line *line, uint32_t offset);

/* The steps of c2c_build, for this folder. */
struct error *c2c_scan(struct c2c *c2c) MUST_CHECK;
void c2c_judge(struct c2c *c2c, struct c2c_line *line);
struct location c2c_locate(const struct c2c *c2c, uint32_t image, uint64_t offset, uint8_t mode);

enum {
	ROW_KEY_WORDS = 4
};

/* Equal for the accesses of one row. */
void c2c_row_key(const struct c2c *c2c, const struct c2c_key *key, uint64_t words[ROW_KEY_WORDS]);
