/* Intel PT packets, one at a time, through libipt. Only packets.c needs the library's header. */
#pragma once

#include "base/error.h"

enum {
	PACKET_SIZE_LIMIT = 16,
	PSB_SIZE = 16,
};

enum packet_type {
	PACKET_BAD,
	PACKET_PAD,
	PACKET_TNT, /* `count` outcomes, the oldest in the highest of as many bits */
	PACKET_TIP, /* `count` is the compression of the address, here and in the next three */
	PACKET_TIP_PGE,
	PACKET_TIP_PGD,
	PACKET_FUP,
	PACKET_PSB,
	PACKET_PSBEND,
	PACKET_OVF,
	PACKET_STOP,
	PACKET_MODE_EXEC,
	PACKET_MODE_TSX,
	PACKET_PIP,
	PACKET_VMCS,
	PACKET_MNT,
	PACKET_TSC,
	PACKET_TMA,
	PACKET_MTC,
	PACKET_CYC,
	PACKET_CBR,
	PACKET_PTWRITE,
	PACKET_EXSTOP,
	PACKET_MWAIT,
	PACKET_PWRE,
	PACKET_PWRX,
	PACKET_BBP, /* `count` is 1 if the block's items have 4 bytes, and 0 if they have 8 */
	PACKET_BIP, /* `count` is the item's id */
	PACKET_BEP,
	PACKET_CFE, /* `count` is the event's type, here and in the next */
	PACKET_EVD,
	PACKET_TYPE_COUNT,
};

/* Bits of the payloads of MODE packets. */
enum {
	EXEC_64_BITS = 1,
	EXEC_32_BITS = 2,
	EXEC_INTERRUPTIBLE = 4,
	TSX_INSIDE = 1,
	TSX_ABORT = 2,
};

struct packet {
	uint64_t payload; /* the bytes after the opcode */
	uint8_t type;     /* enum packet_type */
	uint8_t size, count;
	bool has_fup; /* the next FUP says where this happened */
};

struct libipt;

/* The error names the package. */
struct error *libipt_load(struct libipt **library) MUST_CHECK;

/* Each thread has its own parser. */
struct ipt_parser {
	const struct libipt *library;
	struct pt_packet_decoder *decoder;
	uint8_t window[PACKET_SIZE_LIMIT]; /* all that the library sees */
	uint8_t item_size;                 /* inside a block of BIP packets; else 0 */
};

/* The parser must not move afterwards. */
struct error *ipt_parser_init(struct ipt_parser *parser, const struct libipt *library) MUST_CHECK;
void ipt_parser_free(struct ipt_parser *parser);

/* The packet that the bytes begin with. If they are too few, its size is more than theirs. */
struct packet ipt_parse(struct ipt_parser *parser, struct bytes bytes);

/* Most packets are these single bytes, for which a call of the library costs more than the rest. */
static inline bool is_short_tnt(const struct ipt_parser *parser, uint8_t byte)
{
	return !(byte & 1) && byte > 2 && !parser->item_size;
}
