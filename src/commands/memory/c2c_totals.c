/* The lists of totals that open a c2c report. */
#include "base/text.h"
#include "commands/memory/c2c_text.h"

#include <inttypes.h>

struct total {
	const char *label;
	uint64_t set;
	bool is_share_of_misses;
};

#define COUNTED(label, count) {label, BIT(C2C_##count), false}
#define MISSES(label, count) {"LLC Misses to " label, BIT(C2C_##count), true}

static const struct total of_all[] = {
    COUNTED("Total records", SAMPLES),
    COUNTED("Locked Load/Store Operations", LOCKED),
    COUNTED("Load Operations", LOADS),
    COUNTED("Loads - uncacheable", LOAD_UNCACHED),
    COUNTED("Loads - IO", LOAD_IO),
    COUNTED("Loads - Miss", LOAD_MISS),
    COUNTED("Loads - no mapping", LOAD_NO_ADDRESS),
    COUNTED("Load Fill Buffer Hit", FILL_BUFFER),
    COUNTED("Load L1D hit", L1),
    COUNTED("Load L2D hit", L2),
    {"Load LLC hit", BIT(C2C_LLC) | BIT(C2C_LOCAL_HITM), false},
    COUNTED("Load Local HITM", LOCAL_HITM),
    COUNTED("Load Remote HITM", REMOTE_HITM),
    COUNTED("Load Remote HIT", REMOTE_HIT),
    COUNTED("Load Local DRAM", LOCAL_RAM),
    COUNTED("Load Remote DRAM", REMOTE_RAM),
    COUNTED("Load MESI State Exclusive", EXCLUSIVE),
    COUNTED("Load MESI State Shared", SHARED),
    {"Load LLC Misses", C2C_LLC_MISSES, false},
    COUNTED("Load access blocked by data", BLOCKED_BY_DATA),
    COUNTED("Load access blocked by address", BLOCKED_BY_ADDRESS),
    COUNTED("Load HIT Local Peer", LOCAL_PEER),
    COUNTED("Load HIT Remote Peer", REMOTE_PEER),
    MISSES("Local DRAM", LOCAL_RAM),
    MISSES("Remote DRAM", REMOTE_RAM),
    MISSES("Remote cache (HIT)", REMOTE_HIT),
    MISSES("Remote cache (HITM)", REMOTE_HITM),
    COUNTED("Store Operations", STORES),
    COUNTED("Store - uncacheable", STORE_UNCACHED),
    COUNTED("Store - no mapping", STORE_NO_ADDRESS),
    COUNTED("Store L1D Hit", STORE_L1_HIT),
    COUNTED("Store L1D Miss", STORE_L1_MISS),
    COUNTED("Store No available memory level", STORE_NO_LEVEL),
    COUNTED("No Page Map Rejects", UNMAPPED),
    COUNTED("Unable to parse data source", UNPARSED),
    {0},
};

static const struct total of_shared[] = {
    COUNTED("Load HITs on shared lines", LOADS),
    COUNTED("Fill Buffer Hits on shared lines", FILL_BUFFER),
    COUNTED("L1D hits on shared lines", L1),
    COUNTED("L2D hits on shared lines", L2),
    {"LLC hits on shared lines", BIT(C2C_LLC) | BIT(C2C_LOCAL_HITM), false},
    {"Load hits on peer cache or nodes", C2C_PEER, false},
    COUNTED("Locked Access on shared lines", LOCKED),
    {"Blocked Access on shared lines", BIT(C2C_BLOCKED_BY_DATA) | BIT(C2C_BLOCKED_BY_ADDRESS),
     false},
    COUNTED("Store HITs on shared lines", STORES),
    COUNTED("Store L1D hits on shared lines", STORE_L1_HIT),
    COUNTED("Store No available memory level", STORE_NO_LEVEL),
    {"Total Merged records", C2C_HITM | BIT(C2C_STORES), false},
    {0},
};

void c2c_put_banner(const char *title, struct strbuf *text)
{
	static const char rule[] = "=================================================";
	strbuf_printf(text, "%s\n%-49s\n%s\n", rule, title, rule);
}

static void put_list(const struct total *total, const struct c2c_counts *counts,
                     struct strbuf *text)
{
	uint64_t misses = c2c_sum(counts, C2C_LLC_MISSES);
	for (; total->label; total++) {
		uint64_t sum = c2c_sum(counts, total->set);
		if (total->is_share_of_misses)
			strbuf_printf(text, "  %-34s: %10.1f%%\n", total->label, percent_of(sum, misses));
		else
			strbuf_printf(text, "  %-34s: %10" PRIu64 "\n", total->label, sum);
	}
	strbuf_putc(text, '\n');
}

const char *c2c_display_name(enum c2c_display display)
{
	static const char *const names[] = {"Total HITMs", "Local HITMs", "Remote HITMs", "Peer Snoop"};
	return names[display];
}

void c2c_put_totals(const struct c2c_sheet *sheet, struct strbuf *text)
{
	const struct c2c *c2c = sheet->c2c;
	c2c_put_banner("            Trace Event Information", text);
	put_list(of_all, &c2c->all, text);
	c2c_put_banner("    Global Shared Cache Line Event Information", text);
	strbuf_printf(text, "  %-34s: %10" PRIu64 "\n", "Total Shared Cache Lines", c2c->shared_lines);
	put_list(of_shared, &c2c->shared, text);
	c2c_put_banner("                 c2c details", text);
	for (uint32_t event = 0; event < session_event_count(c2c->session); event++) {
		strbuf_printf(text, "  %-34s: ", event ? "" : "Events");
		strbuf_puts_visible(text, session_event(c2c->session, event)->name);
		strbuf_putc(text, '\n');
	}
	strbuf_printf(text, "  %-34s: %s\n  %-34s: offset,%s\n", "Cachelines sort on",
	              c2c_display_name(c2c->options.display), "Cacheline data grouping",
	              sheet->coalesce);
}
