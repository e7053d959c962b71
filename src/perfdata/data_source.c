#include "perfdata/data_source.h"

#include "perfdata/access.h"

/* The level and TLB masks both begin with these. */
enum {
	NOT_AVAILABLE = 1 << 0,
	HIT = 1 << 1,
	MISS = 1 << 2,
};

/* "A or B" for the bits that are set; false if that is nothing. */
static bool add_alternatives(uint64_t bits, const char *const *names, struct strbuf *text)
{
	for (uint64_t rest = bits; rest; rest &= rest - 1) {
		if (rest != bits)
			strbuf_puts(text, " or ");
		strbuf_puts(text, names[__builtin_ctzll(rest)]);
	}
	return bits;
}

void data_source_operation(uint64_t source, struct strbuf *text)
{
	static const char *const names[] = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC", "No"};
	strbuf_puts(text, names[__builtin_ctzll(bit_field(source, 0, 5) | BIT(5))]);
}

static void add_numbered_level(uint64_t source, unsigned number, struct strbuf *text)
{
	static const char *const levels[] = {
	    NULL,  "L1",       "L2",  "L3",  "L4",        "L2 MHB",  "Memory-side Cache",
	    "L0",  "Uncached", "CXL", "I/O", "Any cache", "LFB/MAB", "RAM",
	    "PMEM"};
	static const char *const hops[8] = {NULL, "core, same node ", "node, same socket ",
	                                    "socket, same board ", "board "};
	if (bit_field(source, 37, 1))
		strbuf_puts(text, "Remote ");
	if (hops[bit_field(source, 43, 3)])
		strbuf_puts(text, hops[bit_field(source, 43, 3)]);
	strbuf_puts(text, levels[number]);
}

void data_source_level(uint64_t source, struct strbuf *text)
{
	static const char *const levels[] = {"L1",
	                                     "LFB/MAB",
	                                     "L2",
	                                     "L3",
	                                     "Local RAM",
	                                     "Remote RAM (1 hop)",
	                                     "Remote RAM (2 hops)",
	                                     "Remote Cache (1 hop)",
	                                     "Remote Cache (2 hops)",
	                                     "I/O",
	                                     "Uncached"};
	uint64_t mask = bit_field(source, 5, 14);
	unsigned number = access_level_number(source);
	if (number && number != LEVEL_UNKNOWN) {
		add_numbered_level(source, number, text);
	} else if (!add_alternatives(mask >> 3, levels, text)) {
		strbuf_puts(text, "N/A");
		return;
	}
	strbuf_puts(text, mask & HIT ? " hit" : mask & MISS ? " miss" : " ");
}

void data_source_snoop(uint64_t source, struct strbuf *text)
{
	static const char *const names[] = {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"};
	if (!add_alternatives(bit_field(source, 19, 5) | bit_field(source, 38, 2) << 5, names, text))
		strbuf_puts(text, "N/A");
}

void data_source_tlb(uint64_t source, struct strbuf *text)
{
	static const char *const names[] = {"N/A", NULL, NULL, "L1", "L2", "Walker", "Fault"};
	uint64_t mask = bit_field(source, 26, 7);
	if (!add_alternatives(mask & ~(uint64_t)(HIT | MISS), names, text))
		strbuf_puts(text, "N/A");
	if (mask & HIT)
		strbuf_puts(text, " hit");
	if (mask & MISS)
		strbuf_puts(text, " miss");
}

void data_source_locked(uint64_t source, struct strbuf *text)
{
	uint64_t mask = bit_field(source, 24, 2);
	strbuf_puts(text, mask & NOT_AVAILABLE ? "N/A" : mask ? "Yes" : "No");
}

void data_source_blocked(uint64_t source, struct strbuf *text)
{
	static const char *const names[] = {" N/A", " Data", " Addr", " Data Addr"};
	uint64_t mask = bit_field(source, 40, 3);
	strbuf_puts(text, names[mask & NOT_AVAILABLE ? 0 : mask >> 1]);
}
