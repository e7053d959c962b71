/* The metadata and packets of an SPE trace, in the words of perf's -D. */
#include "trace/spe/spe.h"

#include <inttypes.h>

enum {
	LINE_BYTES = 16,
	NEOVERSE_N1 = 0x41d0c,
	N1_LATE_PREFETCH = 12,
};

struct info_label {
	const char *text;
	bool is_hex;
};

/* Words beyond the labels are stepped over. */
static void dump_words(struct cursor *info, uint64_t count, int indent,
                       const struct info_label *labels, struct strbuf *text)
{
	for (; count && labels->text && cursor_left(info) >= 8; count--, labels++)
		strbuf_printf(text, labels->is_hex ? "%*s%-*s:0x%" PRIx64 "\n" : "%*s%-*s:%" PRId64 "\n",
		              indent, "", 21 - indent, labels->text, cursor_u64(info));
	cursor_take_array(info, count, 8);
}

static uint64_t peek_word(struct cursor info, size_t index)
{
	cursor_take_array(&info, index, 8);
	return cursor_u64(&info);
}

static void dump_info(const struct trace *trace, struct strbuf *text)
{
	static const struct info_label old[] = {{"PMU Type", 0}, {"Per CPU mmaps", 0}, {0}};
	static const struct info_label header[] = {
	    {"Header version", 0}, {"Header size", 0}, {"PMU type v2", 0}, {"CPU number", 0}, {0}};
	static const struct info_label cpu[] = {
	    {"Magic", 1},    {"CPU #", 0},        {"Num of params", 0}, {"MIDR", 1},
	    {"PMU Type", 0}, {"Min Interval", 0}, {"Event Filter", 1},  {0}};
	struct cursor info = cursor_over(trace->aux.info, trace->recording->swap);
	if (cursor_left(&info) == (size_t)8 * SPE_OLD_INFO_WORDS)
		dump_words(&info, SPE_OLD_INFO_WORDS, 2, old, text);
	else
		dump_words(&info, peek_word(info, 1), 2, header, text);
	while (cursor_left(&info) >= (size_t)8 * SPE_INFO_CPU_WORDS)
		dump_words(&info, SPE_INFO_CPU_WORDS + MIN(peek_word(info, 2), UINT32_MAX), 4, cpu, text);
}

static void add_if(struct strbuf *text, bool condition, const char *words)
{
	if (condition)
		strbuf_puts(text, words);
}

static void describe_events(uint64_t events, const struct spe_cpu *cpu, struct strbuf *text)
{
	/* clang-format off */
	static const char *const names[] = {
	    " EXCEPTION-GEN", " RETIRED", " L1D-ACCESS", " L1D-REFILL", " TLB-ACCESS", " TLB-REFILL",
	    " NOT-TAKEN", " MISPRED", " LLC-ACCESS", " LLC-REFILL", " REMOTE-ACCESS", " ALIGNMENT",
	    [16] = " TXN", " SVE-PARTIAL-PRED", " SVE-EMPTY-PRED", " L2D-ACCESS", " L2D-MISS", " HITM",
	    " LFB", " SNOOPED", " STREAMING-SVE", " SMCU"};
	/* clang-format on */
	strbuf_puts(text, "EV");
	for (unsigned bit = 0; bit < ARRAY_COUNT(names); bit++) {
		if (names[bit] && events & BIT(bit)) {
			strbuf_puts(text, names[bit]);
			events ^= BIT(bit);
		}
	}
	if (spe_cpu_model(cpu) == NEOVERSE_N1 && events & BIT(N1_LATE_PREFETCH)) {
		strbuf_puts(text, " LATE-PREFETCH");
		events ^= BIT(N1_LATE_PREFETCH);
	}
	for (const char *before = " IMPDEF:"; events; events &= events - 1, before = ",")
		strbuf_printf(text, "%s%d", before, __builtin_ctzll(events));
}

static void describe_vector(const char *name, uint64_t operation, struct strbuf *text)
{
	strbuf_printf(text, "%s EVLEN %d", name, 32 << bit_field(operation, 4, 3));
}

static void describe_other(uint64_t operation, struct strbuf *text)
{
	if (spe_other_is_sve(operation)) {
		describe_vector("SVE-OTHER", operation, text);
		add_if(text, operation & 2, " FP");
		add_if(text, operation & SPE_PREDICATED, " PRED");
	} else if (spe_other_is_sme(operation)) {
		strbuf_printf(text, "SME-OTHER ETS %d",
		              128 << (bit_field(operation, 4, 3) << 1 | bit_field(operation, 2, 1)));
		add_if(text, operation & 2, " FP");
	} else if (operation < 8) {
		strbuf_puts(text, "OTHER");
		add_if(text, operation & 4, " ASE");
		add_if(text, operation & 2, " FP");
		strbuf_puts(text, operation & 1 ? " COND-SELECT" : " INSN-OTHER");
	} else {
		strbuf_printf(text, "OP-TYPE 0x%" PRIx64 " (0)", operation);
	}
}

static void describe_memory(uint64_t operation, struct strbuf *text)
{
	static const char *const plain[] = {
	    [0x00] = " GP-REG",  [0x04] = " SIMD-FP", [0x10] = " UNSPEC-REG",
	    [0x14] = " MTE-TAG", [0x20] = " MEMCPY",  [0x30] = " NV-SYSREG"};
	uint64_t kind = operation & ~(uint64_t)SPE_STORE;
	strbuf_puts(text, operation & SPE_STORE ? "ST" : "LD");
	if ((operation & 0xe2) == 0x02) {
		add_if(text, operation & 4, " AT");
		add_if(text, operation & 8, " EXCL");
		add_if(text, operation & 16, " AR");
	} else if (kind < ARRAY_COUNT(plain) && plain[kind]) {
		strbuf_puts(text, plain[kind]);
	} else if (spe_memory_is_sve(operation)) {
		describe_vector(" SVE-SME-REG", operation, text);
		add_if(text, operation & SPE_PREDICATED, " PRED");
		add_if(text, operation & 0x80, " SG");
	} else {
		add_if(text, operation == 0x25, " MEMSET");
		add_if(text, kind == 0x40, " GCS");
		add_if(text, kind == 0x44, " GCS COMM");
	}
}

static void describe_branch(uint64_t operation, struct strbuf *text)
{
	static const char *const links[] = {"", " CR-BL", " CR-RET", " CR-NON-BL-RET"};
	strbuf_putc(text, 'B');
	add_if(text, operation & SPE_CONDITIONAL, " COND");
	add_if(text, operation & SPE_INDIRECT, " IND");
	add_if(text, operation & 4, " GCS");
	strbuf_puts(text, links[bit_field(operation, 3, 2)]);
}

static void describe_packet(const struct spe_packet *packet, const struct spe_cpu *cpu,
                            struct strbuf *text)
{
	static const char *const names[SPE_FIELD_COUNT] = {[SPE_INVALID] = "Bad packet!",
	                                                   [SPE_PADDING] = "PAD",
	                                                   [SPE_OTHER_ADDRESS] = "ADDR",
	                                                   [SPE_OTHER_COUNTER] = "",
	                                                   [SPE_PC] = "PC",
	                                                   [SPE_TARGET] = "TGT",
	                                                   [SPE_PREVIOUS_TARGET] = "PBT",
	                                                   [SPE_TOTAL_LATENCY] = "TOT",
	                                                   [SPE_ISSUE_LATENCY] = "ISSUE",
	                                                   [SPE_TRANSLATION_LATENCY] = "XLAT",
	                                                   [SPE_SOURCE] = "DATA-SOURCE",
	                                                   [SPE_RESERVED_OPERATION] = "OP-TYPE",
	                                                   [SPE_END] = "END",
	                                                   [SPE_TIMESTAMP] = "TS"};
	const char *name = names[packet->field];
	uint64_t payload = packet->payload, address = bit_field(payload, 0, 56);
	switch (packet->field) {
	case SPE_PC:
	case SPE_TARGET:
	case SPE_PREVIOUS_TARGET:
		return strbuf_printf(text, "%s 0x%" PRIx64 " el%d ns=%d", name, address,
		                     (int)bit_field(payload, 61, 2), (int)(payload >> 63));
	case SPE_DATA_ADDRESS:
		return strbuf_printf(text, "VA 0x%" PRIx64, payload);
	case SPE_PHYSICAL_ADDRESS:
		return strbuf_printf(text, "PA 0x%" PRIx64 " ns=%d ch=%d pat=%x", address,
		                     (int)(payload >> 63), (int)bit_field(payload, 62, 1),
		                     (unsigned)bit_field(payload, 56, 4));
	case SPE_OTHER_ADDRESS:
	case SPE_RESERVED_OPERATION:
		return strbuf_printf(text, "%s 0x%" PRIx64 " (%u)", name, payload, packet->index);
	case SPE_OTHER_COUNTER:
	case SPE_TOTAL_LATENCY ... SPE_TRANSLATION_LATENCY:
		return strbuf_printf(text, "LAT %" PRIu64 " %s", payload, name);
	case SPE_CONTEXT_EL1 ... SPE_CONTEXT_RESERVED:
		return strbuf_printf(text, "CONTEXT 0x%" PRIx64 " el%u", payload, packet->index + 1);
	case SPE_OTHER_OPERATION:
		return describe_other(payload, text);
	case SPE_MEMORY_OPERATION:
		return describe_memory(payload, text);
	case SPE_BRANCH_OPERATION:
		return describe_branch(payload, text);
	case SPE_EVENTS:
		return describe_events(payload, cpu, text);
	case SPE_SOURCE:
	case SPE_TIMESTAMP:
		return strbuf_printf(text, "%s %" PRId64, name, payload);
	default:
		return strbuf_puts(text, name);
	}
}

static void dump_packets(struct bytes bytes, const struct spe_cpu *cpu, struct strbuf *text)
{
	strbuf_printf(text, ".\n. ... ARM SPE data: size %#zx bytes\n", bytes.size);
	for (size_t offset = 0; offset < bytes.size;) {
		struct spe_packet packet = spe_read_packet(bytes, offset);
		while (packet.field == SPE_PADDING && packet.size < LINE_BYTES &&
		       offset + packet.size < bytes.size && !bytes.data[offset + packet.size])
			packet.size++;
		strbuf_puts(text, ".  ");
		strbuf_hex(text, offset, 8, '0');
		strbuf_puts(text, ": ");
		for (size_t i = 0; i < packet.size; i++) {
			strbuf_putc(text, ' ');
			strbuf_hex(text, bytes.data[offset++], 2, '0');
		}
		strbuf_repeat(text, ' ', 3 * (LINE_BYTES - (ptrdiff_t)packet.size) + 1);
		describe_packet(&packet, cpu, text);
		strbuf_putc(text, '\n');
	}
}

void spe_dump(const struct trace *trace, const struct aux_queue *queue,
              const struct aux_buffer *buffer, struct strbuf *text)
{
	if (buffer)
		dump_packets(buffer->bytes, spe_cpu(trace->state, queue->cpu), text);
	else
		dump_info(trace, text);
}
