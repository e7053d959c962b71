#include "trace/etm/packets.h"

#include "base/cursor.h"
#include "base/library.h"
#include "base/parallel.h"

#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>

#define OPENCSD_FUNCTIONS(X)          \
	X(ocsd_get_version)               \
	X(ocsd_def_errlog_init)           \
	X(ocsd_create_dcd_tree)           \
	X(ocsd_destroy_dcd_tree)          \
	X(ocsd_dt_create_decoder)         \
	X(ocsd_dt_attach_packet_callback) \
	X(ocsd_dt_process_data)           \
	X(ocsd_pkt_str)

struct opencsd {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared */
#define DECLARE(name) __typeof__(name) *name;
	OPENCSD_FUNCTIONS(DECLARE)
	pthread_mutex_t lock; /* the library lists its trees, and prints numbers, in globals */
};

enum {
	ANY_TRACE_ID = 0x10,
	ADDRESS_IS_TARGET = 2,
	PACKET_TEXT_LIMIT = 1024,
	RECENT_ADDRESSES = 3,
	LONGEST_ADDRESS_PACKET = 9,
	MOST_ATOMS = 24, /* in one packet */
	ATOM_HEADERS = 0x100 - ETM4_PKT_I_ATOM_F6,
};

struct atoms {
	uint32_t taken, count; /* the oldest is in the lowest bit */
};

/*
 * Nearly all packets are atoms and plain addresses, for which a call of the library costs more than
 * following the program does. So those are parsed here, and the library gets only the others.
 */
struct packet_parser {
	struct opencsd *library;
	dcd_tree_handle_t tree;
	const struct etm_unit *unit;
	struct packet_sink sink;

	struct atoms atoms[ATOM_HEADERS];
	struct recent_address {
		uint64_t value, is_thumb;
	} recent[RECENT_ADDRESSES];            /* the newest first; packets refer to them */
	uint8_t begun[LONGEST_ADDRESS_PACKET]; /* an address packet that the last bytes ended in */
	size_t begun_size;
	bool is_64_bit;
	bool is_synchronised, is_between_packets;
	bool is_library_behind, is_catching_up; /* with `recent` */
};

struct error *opencsd_load(struct opencsd **result)
{
#define LIST(name) LIBRARY_FUNCTION(struct opencsd, name),
	static const struct library_function functions[] = {OPENCSD_FUNCTIONS(LIST)};
	struct opencsd *library = *result = NEW(struct opencsd);
	pthread_mutex_init(&library->lock, NULL);
	TRY(library_load((const char *[]){"libopencsd_c_api.so.1", NULL},
	                 "libopencsd1 (opencsd on Fedora)", functions, ARRAY_COUNT(functions), library,
	                 NULL));
	/* The layout of a packet changes between releases that share the file name. */
	uint32_t version = library->ocsd_get_version();
	if (version >> 8 != OCSD_VER_NUM >> 8)
		return error_new("this hotlens was built for OpenCSD " OCSD_VER_STRING
		                 ", but %u.%u is installed; build it again",
		                 version >> 16, version >> 8 & 0xff);
	library->ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, 0); /* its log is not thread-safe */
	return NULL;
}

void opencsd_free(struct opencsd *library)
{
	free(library);
}

static inline void give(const struct packet_parser *parser, struct element element)
{
	parser->sink.take(parser->sink.context, &element);
}

static inline void give_atoms(const struct packet_parser *parser, const ocsd_etmv4_i_pkt *packet)
{
	give(parser, (struct element){.type = ELEMENT_ATOMS,
	                              .value = packet->atom.En_bits,
	                              .count = packet->atom.num});
}

static inline void give_and_note(struct packet_parser *parser, enum element_type type,
                                 uint64_t address, bool is_thumb)
{
	for (size_t i = RECENT_ADDRESSES - 1; i; i--)
		parser->recent[i] = parser->recent[i - 1];
	*parser->recent = (struct recent_address){address, is_thumb};
	give(parser, (struct element){.type = type, .value = address, .is_thumb = is_thumb});
}

static void give_address(struct packet_parser *parser, const ocsd_etmv4_i_pkt *packet,
                         enum element_type type)
{
	give_and_note(parser, type, packet->v_addr.val, packet->v_addr_ISA);
}

static void forget_addresses(struct packet_parser *parser)
{
	memset(parser->recent, 0, sizeof parser->recent);
	parser->is_library_behind = true;
}

/* A kernel at EL2 keeps the thread id where the trace unit reads the VMID. */
static void give_context(const struct packet_parser *parser, const etmv4_context_t *context)
{
	bool in_vmid = parser->unit->registers[TRCCONFIGR] & CONFIG_VMID;
	if (context->updated)
		give(parser,
		     (struct element){.type = ELEMENT_CONTEXT,
		                      .value = in_vmid ? context->VMID : context->ctxtID,
		                      .has_thread = in_vmid ? context->updated_v : context->updated_c,
		                      .is_64_bit = context->SF,
		                      .level = context->EL});
}

static void give_counted(const struct packet_parser *parser, enum element_type type, uint32_t count)
{
	give(parser, (struct element){.type = type, .count = count});
}

static void give_correction(const struct packet_parser *parser, const ocsd_etmv4_i_pkt *packet)
{
	if (packet->atom.num)
		give_atoms(parser, packet);
	if (packet->type != ETM4_PKT_I_MISPREDICT)
		give_counted(parser, ELEMENT_CANCEL, packet->cancel_elements);
	if (packet->type != ETM4_PKT_I_CANCEL_F1)
		give_counted(parser, ELEMENT_MISPREDICT, 0);
}

static void give_rare(struct packet_parser *parser, const ocsd_etmv4_i_pkt *packet)
{
	switch ((int)packet->type) {
	case ETM4_PKT_I_CTXT:
		give_context(parser, &packet->context);
		break;
	case ETM4_PKT_I_ADDR_CTXT_L_32IS0 ... ETM4_PKT_I_ADDR_CTXT_L_64IS1:
		give_context(parser, &packet->context);
		give_address(parser, packet, ELEMENT_ADDRESS);
		break;
	case ETE_PKT_I_SRC_ADDR_MATCH ... ETE_PKT_I_SRC_ADDR_L_64IS1:
		give_address(parser, packet, ELEMENT_SOURCE_ADDRESS);
		break;
	case ETM4_PKT_I_EXCEPT:
		give(parser, (struct element){.type = ELEMENT_EXCEPTION,
		                              .value = packet->exception_info.exceptionType,
		                              .is_target =
		                                  packet->exception_info.addr_interp == ADDRESS_IS_TARGET});
		break;
	case ETM4_PKT_I_TIMESTAMP:
		give(parser, (struct element){.type = ELEMENT_TIMESTAMP, .value = packet->ts.timestamp});
		break;
	case ETM4_PKT_I_TRACE_INFO:
		forget_addresses(parser);
		give_counted(parser, ELEMENT_INFO,
		             packet->pkt_valid.bits.spec_depth_valid ? packet->curr_spec_depth : 0);
		break;
	case ETM4_PKT_I_TRACE_ON:
	case ETE_PKT_I_PE_RESET:
	case ETE_PKT_I_TRANS_FAIL:
		give_counted(parser, ELEMENT_PAUSE, 0);
		break;
	case ETM4_PKT_I_OVERFLOW:
		give_counted(parser, ELEMENT_OVERFLOW, 0);
		break;
	case ETM4_PKT_I_DISCARD:
		give_counted(parser, ELEMENT_DISCARD, 0);
		break;
	case ETM4_PKT_I_COMMIT:
	case ETM4_PKT_I_CCNT_F2 ... ETM4_PKT_I_CCNT_F3:
		if (packet->type == ETM4_PKT_I_COMMIT || packet->pkt_valid.bits.commit_elem_valid)
			give_counted(parser, ELEMENT_COMMIT, packet->commit_elements);
		break;
	case ETM4_PKT_I_CANCEL_F1 ... ETM4_PKT_I_CANCEL_F3:
		give_correction(parser, packet);
		break;
	case ETM4_PKT_I_INCOMPLETE_EOT:
		if (packet->err_type != ETM4_PKT_I_EXTENSION && packet->err_type != ETM4_PKT_I_ASYNC)
			give_counted(parser, ELEMENT_CUT_SHORT, 0);
		break;
	case ETM4_PKT_I_NOTSYNC:
	case ETM4_PKT_I_ASYNC:
		parser->is_synchronised = packet->type == ETM4_PKT_I_ASYNC;
		break;
	case ETM4_PKT_I_IGNORE:
	case ETM4_PKT_I_EVENT:
	case ETM4_PKT_I_EXCEPT_RTN:
	case ETE_PKT_I_TS_MARKER:
	case ETE_PKT_I_TRANS_ST:
	case ETE_PKT_I_TRANS_COMMIT:
#if OCSD_VER_NUM >= 0x10400
	case ETE_PKT_I_ITE:
#endif
		break;
	default:
		parser->is_synchronised = false;
		give_counted(parser, ELEMENT_DAMAGE, 0);
	}
}

static ocsd_datapath_resp_t take_packet(const void *context, ocsd_datapath_op_t operation,
                                        ocsd_trc_index_t index, const void *data)
{
	(void)index;
	const ocsd_etmv4_i_pkt *packet = data;
	struct packet_parser *parser = (struct packet_parser *)context;
	if (operation != OCSD_OP_DATA || parser->is_catching_up)
		return OCSD_RESP_CONT;
	parser->is_between_packets = true;
	parser->is_64_bit = packet->pkt_valid.bits.context_valid && packet->context.SF;
	if (packet->type >= ETM4_PKT_I_ATOM_F6 && packet->type <= ETM4_PKT_I_ATOM_F3)
		give_atoms(parser, packet);
	else if (packet->type >= ETM4_PKT_I_ADDR_MATCH && packet->type <= ETM4_PKT_I_ADDR_L_64IS1)
		give_address(parser, packet, ELEMENT_ADDRESS);
	else
		give_rare(parser, packet);
	return OCSD_RESP_CONT;
}

static ocsd_datapath_resp_t print_packet(const void *context, ocsd_datapath_op_t operation,
                                         ocsd_trc_index_t index, const void *packet)
{
	const struct packet_parser *parser = context;
	char words[PACKET_TEXT_LIMIT];
	LOCK_SCOPE(&parser->library->lock);
	if (operation == OCSD_OP_DATA &&
	    parser->library->ocsd_pkt_str(OCSD_PROTOCOL_ETMV4I, packet, words, sizeof words) == OCSD_OK)
		strbuf_printf(parser->sink.text, "\tIdx:%" PRIu64 "; ID:%x;\t%s\n", (uint64_t)index,
		              parser->unit->trace_id, words);
	return OCSD_RESP_CONT;
}

/* OpenCSD 1.3 has no packet callback for ETE, but parses it as a later version of ETMv4. */
static ocsd_err_t add_processor(struct packet_parser *parser, unsigned char *channel)
{
	const uint64_t *registers = parser->unit->registers;
	uint32_t ete_version = ETE_ARCH_VERSION << 8 | bit_field(registers[TRCDEVARCH], 16, 4) << 4;
	ocsd_etmv4_cfg settings = {.reg_idr0 = registers[TRCIDR0],
	                           .reg_idr1 = parser->unit->is_ete ? ete_version : registers[TRCIDR1],
	                           .reg_idr2 = registers[TRCIDR2],
	                           .reg_idr8 = registers[TRCIDR8],
	                           .reg_configr = registers[TRCCONFIGR],
	                           .reg_traceidr = ANY_TRACE_ID,
	                           .arch_ver = ARCH_AA64,
	                           .core_prof = profile_CortexA};
	return parser->library->ocsd_dt_create_decoder(parser->tree, OCSD_BUILTIN_DCD_ETMV4I,
	                                               OCSD_CREATE_FLG_PACKET_PROC, &settings, channel);
}

/* The six formats of atom packets, which are one byte each. */
static struct atoms atoms_of(uint8_t header)
{
	static const uint8_t format_4[] = {0xe, 0x0, 0xa, 0x5}, format_5[] = {0x1e, 0x00, 0x0a, 0x15};
	switch (header) {
	case 0xf6 ... 0xf7:
		return (struct atoms){header & 1, 1};
	case 0xd8 ... 0xdb:
		return (struct atoms){header & 3, 2};
	case 0xf8 ... 0xff:
		return (struct atoms){header & 7, 3};
	case 0xdc ... 0xdf:
		return (struct atoms){format_4[header & 3], 4};
	case 0xd5 ... 0xd7:
	case 0xf5:
		return (struct atoms){format_5[header == 0xf5 ? 0 : header & 3], 5};
	default: {
		uint32_t count = 4 + (header & 0x1f);
		return (struct atoms){BIT(header & 0x20 ? count - 1 : count) - 1, count};
	}
	}
}

struct error *packet_parser_new(struct opencsd *library, const struct etm_unit *unit,
                                struct packet_sink sink, struct packet_parser **result)
{
	LOCK_SCOPE(&library->lock);
	struct packet_parser *parser = NEW(struct packet_parser);
	*parser = (struct packet_parser){library, library->ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0),
	                                 unit, .sink = sink};
	for (unsigned i = 0; i < ATOM_HEADERS; i++)
		parser->atoms[i] = atoms_of(ETM4_PKT_I_ATOM_F6 + i);
	unsigned char channel;
	ocsd_err_t status = parser->tree ? add_processor(parser, &channel) : OCSD_ERR_MEM;
	if (status == OCSD_OK)
		status =
		    library->ocsd_dt_attach_packet_callback(parser->tree, channel, OCSD_C_API_CB_PKT_SINK,
		                                            sink.text ? print_packet : take_packet, parser);
	*result = status == OCSD_OK ? parser : NULL;
	if (status == OCSD_OK)
		return NULL;
	library->ocsd_destroy_dcd_tree(parser->tree);
	free(parser);
	return error_new("OpenCSD refuses the trace unit of CPU %d (error %d)", unit->cpu, status);
}

void packet_parser_free(struct packet_parser *parser)
{
	if (!parser)
		return;
	LOCK_SCOPE(&parser->library->lock);
	parser->library->ocsd_destroy_dcd_tree(parser->tree);
	free(parser);
}

static void feed_library(struct packet_parser *parser, struct bytes bytes, uint64_t index)
{
	uint32_t used = 0;
	ocsd_datapath_resp_t response = parser->library->ocsd_dt_process_data(
	    parser->tree, OCSD_OP_DATA, index, bytes.size, bytes.data, &used);
	if ((used < bytes.size || OCSD_DATA_RESP_IS_FATAL(response)) && parser->sink.take) {
		parser->is_synchronised = false;
		give_counted(parser, ELEMENT_DAMAGE, 0);
	}
}

/* An address packet leaves out the bits that alignment makes 0, and the top bit of some bytes. */
static inline uint64_t unpack_address(uint64_t bytes, bool is_thumb)
{
	return is_thumb ? (bytes & ~UINT64_C(0xff)) | (bytes & 0x7f) << 1
	                : (bytes & ~UINT64_C(0xffff)) | (bytes & 0x7f00) << 1 | (bytes & 0x7f) << 2;
}

static bool may_refer_to_recent(uint8_t header)
{
	return header >= ETM4_PKT_I_ADDR_CTXT_L_32IS0 && header != ETM4_PKT_I_ADDR_CTXT_L_64IS0 &&
	       header != ETM4_PKT_I_ADDR_CTXT_L_64IS1;
}

/* Gives the library the recent addresses as packets, before it reads one that may refer to them. */
static void catch_library_up(struct packet_parser *parser)
{
	uint8_t packets[RECENT_ADDRESSES * LONGEST_ADDRESS_PACKET], *at = packets;
	for (size_t i = RECENT_ADDRESSES; i--;) {
		struct recent_address address = parser->recent[i];
		*at++ = ETM4_PKT_I_ADDR_L_64IS0 + address.is_thumb;
		*at++ = bit_field(address.value, address.is_thumb ? 1 : 2, 7);
		*at++ = address.is_thumb ? bit_field(address.value, 8, 8) : bit_field(address.value, 9, 7);
		for (unsigned shift = 16; shift < 64; shift += 8)
			*at++ = address.value >> shift;
	}
	parser->is_catching_up = true;
	feed_library(parser, (struct bytes){packets, sizeof packets}, 0);
	parser->is_catching_up = parser->is_library_behind = false;
}

/* `packet` has LONGEST_ADDRESS_PACKET bytes. Returns 0 if it is no plain address. */
static inline size_t address_size(const uint8_t *packet)
{
	switch (*packet) {
	case ETM4_PKT_I_ADDR_MATCH ... ETM4_PKT_I_ADDR_MATCH + RECENT_ADDRESSES - 1:
		return 1;
	case ETM4_PKT_I_ADDR_S_IS0 ... ETM4_PKT_I_ADDR_S_IS1:
		return 2 + packet[1] / 0x80;
	case ETM4_PKT_I_ADDR_L_32IS0 ... ETM4_PKT_I_ADDR_L_32IS1:
		return 5;
	case ETM4_PKT_I_ADDR_L_64IS0 ... ETM4_PKT_I_ADDR_L_64IS1:
		return LONGEST_ADDRESS_PACKET;
	default:
		return 0;
	}
}

static inline __attribute__((always_inline)) void parse_address(struct packet_parser *parser,
                                                                const uint8_t *packet, size_t size)
{
	uint64_t bytes = load_u64(packet + 1, HOST_IS_BIG_ENDIAN), address = parser->recent->value;
	bool is_thumb = *packet == ETM4_PKT_I_ADDR_S_IS1 || *packet == ETM4_PKT_I_ADDR_L_32IS1 ||
	                *packet == ETM4_PKT_I_ADDR_L_64IS1;
	if (size == 1) {
		address = parser->recent[*packet - ETM4_PKT_I_ADDR_MATCH].value;
		is_thumb = parser->recent[*packet - ETM4_PKT_I_ADDR_MATCH].is_thumb;
	} else if (size <= 3) {
		uint64_t low = ((bytes & 0x7f) | (bytes & 0xff00) >> 1) << (2 - is_thumb);
		address ^= (address ^ low) & (BIT(8 * size - 7 - is_thumb) - 1);
	} else if (size < LONGEST_ADDRESS_PACKET) {
		address = (parser->is_64_bit ? address >> 32 << 32 : 0) |
		          unpack_address((uint32_t)bytes, is_thumb);
	} else {
		address = unpack_address(bytes, is_thumb);
	}
	parser->is_library_behind = true;
	give_and_note(parser, ELEMENT_ADDRESS, address, is_thumb);
}

/* For an address packet near the edge of the bytes. Returns how many it takes; 0 for no address. */
static size_t gather_address(struct packet_parser *parser, const uint8_t *at, size_t left)
{
	size_t before = parser->begun_size, added = MIN(left, sizeof parser->begun - before);
	memcpy(parser->begun + before, at, added);
	size_t size = address_size(parser->begun);
	parser->begun_size = size > before + added ? before + added : 0;
	if (parser->begun_size)
		return added;
	if (size)
		parse_address(parser, parser->begun, size);
	return size - before;
}

/* Joins the atoms of successive packets. Returns where they end. */
static inline const uint8_t *parse_atoms(const struct packet_parser *parser, const uint8_t *at,
                                         const uint8_t *end)
{
	struct element element = {.type = ELEMENT_ATOMS};
	for (; at < end && *at >= ETM4_PKT_I_ATOM_F6 && element.count + MOST_ATOMS <= 64; at++) {
		struct atoms atoms = parser->atoms[*at - ETM4_PKT_I_ATOM_F6];
		element.value |= (uint64_t)atoms.taken << element.count;
		element.count += atoms.count;
	}
	give(parser, element);
	return at;
}

void packet_parser_feed(struct packet_parser *parser, struct bytes bytes, uint64_t index)
{
	if (bytes.size && !parser->sink.take)
		return feed_library(parser, bytes, index);
	const uint8_t *at = bytes.data, *end = at + bytes.size;
	if (parser->begun_size && at < end)
		at += gather_address(parser, at, end - at);
	while (at < end) {
		if (LIKELY(parser->is_synchronised && parser->is_between_packets)) {
			if (*at >= ETM4_PKT_I_ATOM_F6) {
				at = parse_atoms(parser, at, end);
				continue;
			}
			size_t size;
			if (UNLIKELY(end - at < LONGEST_ADDRESS_PACKET))
				size = gather_address(parser, at, end - at);
			else if ((size = address_size(at)))
				parse_address(parser, at, size);
			at += size;
			if (LIKELY(size))
				continue;
			if (parser->is_library_behind && may_refer_to_recent(*at))
				catch_library_up(parser);
		}
		parser->is_between_packets = false;
		feed_library(parser, (struct bytes){at++, 1}, 0);
	}
}

void packet_parser_reset(struct packet_parser *parser)
{
	if (parser->begun_size)
		give_counted(parser, ELEMENT_CUT_SHORT, 0);
	parser->begun_size = 0;
	parser->library->ocsd_dt_process_data(parser->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	parser->library->ocsd_dt_process_data(parser->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	parser->is_synchronised = false;
	forget_addresses(parser);
}
