/* The metadata and the packets as -D shows them, in perf's layout. */
#include "trace/pt/pt.h"

#include "base/text.h"

#include <inttypes.h>

enum {
	PADDED_SIZE = 8, /* up to which a packet's row takes in the PAD bytes after it */
};

static void dump_info(const struct trace *trace, struct strbuf *text)
{
	static const char *const labels[INFO_COUNT] = {"PMU Type",          "Time Shift",
	                                               "Time Multiplier",   "Time Zero",
	                                               "Cap Time Zero",     "TSC bit",
	                                               "NoRETComp bit",     "Have sched_switch",
	                                               "Snapshot mode",     "Per-cpu maps",
	                                               "MTC bit",           "MTC freq bits",
	                                               "TSC:CTC numerator", "TSC:CTC denominator",
	                                               "CYC bit",           "Max non-turbo ratio",
	                                               "Filter string len."};
	struct cursor words = cursor_over(trace->aux.info, trace->recording->swap);
	uint64_t value = 0;
	for (unsigned i = 0; i < INFO_COUNT; i++) {
		value = cursor_u64(&words);
		if (words.overrun)
			return;
		strbuf_printf(text,
		              strstr(labels[i], " bit") ? "  %-20s%#" PRIx64 "\n" : "  %-20s%" PRIu64 "\n",
		              labels[i], value);
	}
	struct bytes filter = cursor_bytes(&words, value ? align_up(value + 1, sizeof value) : 0);
	strbuf_printf(text, "  %-20s", "Filter string");
	strbuf_add_visible(text, (const char *)filter.data,
	                   strnlen((const char *)filter.data, filter.size));
	strbuf_putc(text, '\n');
	if (cursor_left(&words))
		strbuf_printf(text, "  %-20s%d\n", "Cap Event Trace", cursor_u64(&words) != 0);
}

static void add_power_fields(struct packet packet, struct strbuf *text)
{
	uint32_t low = packet.payload;
	strbuf_printf(text, " 0x%" PRIx64, packet.payload);
	if (packet.type == PACKET_MWAIT)
		strbuf_printf(text, " Hints 0x%x Extensions 0x%" PRIx64, low & 0xff,
		              bit_field(packet.payload, 32, 2));
	else if (packet.type == PACKET_PWRE)
		strbuf_printf(text, " HW:%u CState:%u Sub-CState:%u", low >> 7 & 1, low >> 12 & 15,
		              low >> 8 & 15);
	else
		strbuf_printf(text, " Last CState:%u Deepest CState:%u Wake Reason 0x%x", low >> 4 & 15,
		              low & 15, low >> 8 & 15);
}

static void add_fields(struct packet packet, struct strbuf *text)
{
	uint64_t payload = packet.payload;
	switch (packet.type) {
	case PACKET_TNT:
		strbuf_putc(text, ' ');
		for (unsigned i = packet.count; i--;)
			strbuf_putc(text, payload >> i & 1 ? 'T' : 'N');
		return strbuf_printf(text, " (%u)", packet.count);
	case PACKET_TIP ... PACKET_FUP:
		return packet.count ? strbuf_printf(text, " 0x%" PRIx64, payload)
		                    : strbuf_puts(text, " no ip");
	case PACKET_PAD:
	case PACKET_PSB ... PACKET_STOP:
		return;
	case PACKET_MODE_EXEC:
		return strbuf_printf(text, " IF:%d %d", !!(payload & EXEC_INTERRUPTIBLE),
		                     payload & EXEC_64_BITS   ? 64
		                     : payload & EXEC_32_BITS ? 32
		                                              : 16);
	case PACKET_MODE_TSX:
		return strbuf_printf(text, " TXAbort:%d InTX:%d", !!(payload & TSX_ABORT),
		                     !!(payload & TSX_INSIDE));
	case PACKET_PIP:
		return strbuf_printf(text, " 0x%" PRIx64 " (NR=%d)", payload >> 1, (int)(payload & 1));
	case PACKET_TMA:
		return strbuf_printf(text, " CTC 0x%" PRIx64 " FC 0x%" PRIx64, bit_field(payload, 0, 16),
		                     bit_field(payload, 24, 9));
	case PACKET_PTWRITE:
		return strbuf_printf(text, " 0x%" PRIx64 " IP:%d", payload, packet.has_fup);
	case PACKET_EXSTOP:
	case PACKET_BEP:
		return strbuf_printf(text, " IP:%d", packet.has_fup);
	case PACKET_MWAIT ... PACKET_PWRX:
		return add_power_fields(packet, text);
	case PACKET_BBP:
		return strbuf_printf(text, " SZ %d-byte Type 0x%" PRIx64, packet.count ? 4 : 8, payload);
	case PACKET_BIP:
		return strbuf_printf(text, " ID 0x%02x Value 0x%" PRIx64, packet.count, payload);
	case PACKET_CFE:
		return strbuf_printf(text, " IP:%d Type 0x%02x Vector 0x%" PRIx64, packet.has_fup,
		                     packet.count, payload);
	case PACKET_EVD:
		return strbuf_printf(text, " Type 0x%02x Payload 0x%" PRIx64, packet.count, payload);
	default:
		return strbuf_printf(text, " 0x%" PRIx64, payload);
	}
}

static size_t dump_packet(struct ipt_parser *parser, struct bytes bytes, size_t offset,
                          struct strbuf *text)
{
	static const char *const names[PACKET_TYPE_COUNT] = {
	    "Bad packet!", "PAD",  "TNT",       "TIP",       "TIP.PGE",  "TIP.PGD", "FUP",    "PSB",
	    "PSBEND",      "OVF",  "TraceSTOP", "MODE.Exec", "MODE.TSX", "PIP",     "VMCS",   "MNT",
	    "TSC",         "TMA",  "MTC",       "CYC",       "CBR",      "PTWRITE", "EXSTOP", "MWAIT",
	    "PWRE",        "PWRX", "BBP",       "BIP",       "BEP",      "CFE",     "EVD"};
	struct packet packet = ipt_parse(parser, bytes);
	if (packet.size > bytes.size)
		packet = (struct packet){.type = PACKET_BAD, .size = 1};
	size_t size = packet.size;
	while (packet.type != PACKET_BAD && size < MIN(bytes.size, PADDED_SIZE) && !bytes.data[size])
		size++;
	strbuf_puts(text, ".  ");
	strbuf_hex(text, offset, 8, '0');
	strbuf_puts(text, ": ");
	for (size_t i = 0; i < size; i++) {
		strbuf_putc(text, ' ');
		strbuf_hex(text, bytes.data[i], 2, '0');
	}
	strbuf_repeat(text, ' ', 3 * (ptrdiff_t)(PACKET_SIZE_LIMIT - size) + 1);
	strbuf_puts(text, names[packet.type]);
	if (packet.type != PACKET_BAD)
		add_fields(packet, text);
	strbuf_putc(text, '\n');
	return size;
}

void ipt_dump(const struct trace *trace, const struct aux_queue *queue,
              const struct aux_buffer *buffer, struct strbuf *text)
{
	const struct ipt *ipt = trace->state;
	if (!queue)
		return dump_info(trace, text);
	struct bytes bytes = buffer->bytes;
	strbuf_printf(text, ".\n. ... Intel Processor Trace data: size %zu bytes\n", bytes.size);
	AUTO(ipt_parser_free) struct ipt_parser parser;
	struct error *error = ipt_parser_init(&parser, ipt->library);
	for (size_t at = 0; !error && at < bytes.size;)
		at += dump_packet(&parser, (struct bytes){bytes.data + at, bytes.size - at}, at, text);
	runtime_say_error(trace->runtime, SEVERITY_DAMAGE, error);
}
