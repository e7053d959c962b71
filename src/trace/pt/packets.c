#include "trace/pt/packets.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/library.h"

#include <intel-pt.h>

enum {
	EXTENDED = 0x02,
	HAS_IP = 0x80,
	MODE_BITS = 0x1f,
};

struct libipt {
	__typeof__(pt_pkt_alloc_decoder) *pt_pkt_alloc_decoder;
	__typeof__(pt_pkt_free_decoder) *pt_pkt_free_decoder;
	__typeof__(pt_pkt_sync_set) *pt_pkt_sync_set;
	__typeof__(pt_pkt_next) *pt_pkt_next;
};

struct error *libipt_load(struct libipt **library)
{
	static const struct library_function functions[] = {
	    LIBRARY_FUNCTION(struct libipt, pt_pkt_alloc_decoder),
	    LIBRARY_FUNCTION(struct libipt, pt_pkt_free_decoder),
	    LIBRARY_FUNCTION(struct libipt, pt_pkt_sync_set),
	    LIBRARY_FUNCTION(struct libipt, pt_pkt_next),
	};
	*library = NEW(struct libipt);
	return library_load((const char *const[]){"libipt.so.2", NULL}, "libipt2", functions,
	                    ARRAY_COUNT(functions), *library, NULL);
}

struct error *ipt_parser_init(struct ipt_parser *parser, const struct libipt *library)
{
	*parser = (struct ipt_parser){.library = library};
	struct pt_config config = {.size = sizeof config,
	                           .begin = parser->window,
	                           .end = parser->window + sizeof parser->window};
	parser->decoder = library->pt_pkt_alloc_decoder(&config);
	return parser->decoder ? NULL : error_new("libipt could not make a packet decoder");
}

void ipt_parser_free(struct ipt_parser *parser)
{
	if (parser->decoder)
		parser->library->pt_pkt_free_decoder(parser->decoder);
}

static struct packet packet_of(const uint8_t *bytes, enum packet_type type, unsigned opcode_size,
                               unsigned size)
{
	struct packet packet = {.type = type, .size = size};
	if (size > opcode_size)
		packet.payload = bit_field(load_u64(bytes + opcode_size, HOST_IS_BIG_ENDIAN), 0,
		                           8 * MIN(size - opcode_size, 8));
	return packet;
}

/* The packets of PEBS blocks and of event tracing, which libipt 2.0 does not know. */
static struct packet parse_newer(const struct ipt_parser *parser)
{
	const uint8_t *bytes = parser->window;
	struct packet packet = {.type = PACKET_BAD, .size = 1};
	if (parser->item_size && (bytes[0] & 7) == 4) {
		packet = packet_of(bytes, PACKET_BIP, 1, 1 + parser->item_size);
		packet.count = bytes[0] >> 3;
	} else if (bytes[0] != EXTENDED) {
		return packet;
	} else if (bytes[1] == 0x63) {
		packet = (struct packet){bytes[2] & MODE_BITS, PACKET_BBP, 3, bytes[2] >> 7, false};
	} else if ((bytes[1] & ~HAS_IP) == 0x33) {
		packet = (struct packet){0, PACKET_BEP, 2, 0, bytes[1] & HAS_IP};
	} else if (bytes[1] == 0x13) {
		packet = (struct packet){bytes[3], PACKET_CFE, 4, bytes[2] & MODE_BITS, bytes[2] & HAS_IP};
	} else if (bytes[1] == 0x53) {
		packet = packet_of(bytes, PACKET_EVD, 3, 11);
		packet.count = bytes[2] & 0x3f;
	}
	return packet;
}

static struct packet parse_by_library(struct ipt_parser *parser)
{
	static const struct {
		uint8_t type, opcode_size;
	} known[] = {
	    [ppt_pad] = {PACKET_PAD, 1},         [ppt_psb] = {PACKET_PSB, PSB_SIZE},
	    [ppt_psbend] = {PACKET_PSBEND, 2},   [ppt_fup] = {PACKET_FUP, 1},
	    [ppt_tip] = {PACKET_TIP, 1},         [ppt_tip_pge] = {PACKET_TIP_PGE, 1},
	    [ppt_tip_pgd] = {PACKET_TIP_PGD, 1}, [ppt_tnt_8] = {PACKET_TNT, 1},
	    [ppt_tnt_64] = {PACKET_TNT, 2},      [ppt_mode] = {PACKET_MODE_EXEC, 1},
	    [ppt_pip] = {PACKET_PIP, 2},         [ppt_vmcs] = {PACKET_VMCS, 2},
	    [ppt_cbr] = {PACKET_CBR, 2},         [ppt_tsc] = {PACKET_TSC, 1},
	    [ppt_tma] = {PACKET_TMA, 2},         [ppt_mtc] = {PACKET_MTC, 1},
	    [ppt_cyc] = {PACKET_CYC, 1},         [ppt_stop] = {PACKET_STOP, 2},
	    [ppt_ovf] = {PACKET_OVF, 2},         [ppt_mnt] = {PACKET_MNT, 3},
	    [ppt_exstop] = {PACKET_EXSTOP, 2},   [ppt_mwait] = {PACKET_MWAIT, 2},
	    [ppt_pwre] = {PACKET_PWRE, 2},       [ppt_pwrx] = {PACKET_PWRX, 2},
	    [ppt_ptw] = {PACKET_PTWRITE, 2},
	};
	struct pt_packet parsed;
	if (parser->library->pt_pkt_sync_set(parser->decoder, 0) < 0 ||
	    parser->library->pt_pkt_next(parser->decoder, &parsed, sizeof parsed) <= 0 ||
	    parsed.type >= ARRAY_COUNT(known) || !known[parsed.type].type)
		return (struct packet){.type = PACKET_BAD, .size = 1};
	struct packet packet = packet_of(parser->window, known[parsed.type].type,
	                                 known[parsed.type].opcode_size, parsed.size);
	if (packet.type >= PACKET_TIP && packet.type <= PACKET_FUP) {
		packet.count = parsed.payload.ip.ipc;
	} else if (packet.type == PACKET_TNT) {
		packet.count = parsed.payload.tnt.bit_size;
		packet.payload = parsed.payload.tnt.payload;
	} else if (packet.type == PACKET_CYC) {
		packet.payload = parsed.payload.cyc.value;
	} else if (packet.type == PACKET_MODE_EXEC && parsed.payload.mode.leaf == pt_mol_tsx) {
		packet.type = PACKET_MODE_TSX;
	} else if (packet.type == PACKET_PTWRITE || packet.type == PACKET_EXSTOP) {
		packet.has_fup = parser->window[1] & HAS_IP;
	}
	return packet;
}

struct packet ipt_parse(struct ipt_parser *parser, struct bytes bytes)
{
	const uint64_t allowed_in_blocks =
	    BIT(PACKET_BAD) | BIT(PACKET_PAD) | BIT(PACKET_TSC) | BIT(PACKET_TMA) | BIT(PACKET_MTC) |
	    BIT(PACKET_FUP) | BIT(PACKET_CYC) | BIT(PACKET_CBR) | BIT(PACKET_MNT) | BIT(PACKET_EXSTOP) |
	    BIT(PACKET_PWRE) | BIT(PACKET_PWRX) | BIT(PACKET_BIP);
	if (LIKELY(bytes.size >= sizeof parser->window)) {
		memcpy(parser->window, bytes.data, sizeof parser->window);
	} else {
		memset(parser->window, 0, sizeof parser->window);
		memcpy(parser->window, bytes.data, bytes.size);
	}
	struct packet packet = parse_newer(parser);
	if (packet.type == PACKET_BAD)
		packet = parse_by_library(parser);
	if (packet.type == PACKET_BBP)
		parser->item_size = packet.count ? 4 : 8;
	else if (!(allowed_in_blocks & BIT(packet.type)))
		parser->item_size = 0;
	return packet;
}
