/* Bytes to elements, mostly through OpenCSD's packet processor. Only packets.c knows that. */
#pragma once

#include "trace/etm/etm.h"

enum element_type {
	ELEMENT_ATOMS,          /* `count` of them; `value` has a bit for each, set if taken */
	ELEMENT_ADDRESS,        /* `value` */
	ELEMENT_SOURCE_ADDRESS, /* the branch at `value` is the next that was taken */
	ELEMENT_CONTEXT,
	ELEMENT_EXCEPTION, /* `value` is its type; an address follows */
	ELEMENT_TIMESTAMP, /* `value` */
	ELEMENT_INFO,      /* `count` elements from before it are not committed yet */
	ELEMENT_PAUSE,     /* what follows does not go on from what came before */
	ELEMENT_OVERFLOW,
	ELEMENT_DAMAGE,
	ELEMENT_CUT_SHORT, /* the bytes ended inside a packet */
	/* Only from units that speculate: */
	ELEMENT_COMMIT, /* the oldest `count` */
	ELEMENT_CANCEL, /* the newest `count` */
	ELEMENT_MISPREDICT,
	ELEMENT_DISCARD,
};

struct element {
	uint64_t value;
	uint32_t count;
	uint8_t type;
	bool is_thumb;  /* addresses */
	bool is_target; /* EXCEPTION: its address is also where the last branch went */
	/* CONTEXT; `value` is the thread if `has_thread`: */
	bool is_64_bit, has_thread;
	uint8_t level;
};

typedef void element_taker(void *context, const struct element *element);

/* The error names the package to install. */
struct error *opencsd_load(struct opencsd **library) MUST_CHECK;
void opencsd_free(struct opencsd *library);

/* A parser's packets go to `take` or, if `text` is set, into that as -D shows them. */
struct packet_sink {
	element_taker *take;
	void *context;
	struct strbuf *text;
};

struct packet_parser;

struct error *packet_parser_new(struct opencsd *library, const struct etm_unit *unit,
                                struct packet_sink sink, struct packet_parser **parser) MUST_CHECK;
void packet_parser_free(struct packet_parser *parser);

/* Packets may straddle calls. `index` numbers the bytes for -D. */
void packet_parser_feed(struct packet_parser *parser, struct bytes bytes, uint64_t index);

/* Ends the bytes so far; nothing more is parsed before the next A-sync packet. */
void packet_parser_reset(struct packet_parser *parser);
