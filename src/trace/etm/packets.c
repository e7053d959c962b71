#include "trace/etm/packets.h"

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

struct packet_parser {
	struct opencsd *library;
	dcd_tree_handle_t tree;
	const struct etm_unit *unit;
	struct packet_sink sink;
};

enum {
	ANY_TRACE_ID = 0x10,
	ADDRESS_IS_TARGET = 2,
	PACKET_TEXT_LIMIT = 1024,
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

static inline void give_address(const struct packet_parser *parser, const ocsd_etmv4_i_pkt *packet,
                                enum element_type type)
{
	give(parser, (struct element){
	                 .type = type, .value = packet->v_addr.val, .is_thumb = packet->v_addr_ISA});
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

static void give_rare(const struct packet_parser *parser, const ocsd_etmv4_i_pkt *packet)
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
		give_counted(parser, ELEMENT_DAMAGE, 0);
	}
}

static ocsd_datapath_resp_t take_packet(const void *context, ocsd_datapath_op_t operation,
                                        ocsd_trc_index_t index, const void *data)
{
	(void)index;
	const ocsd_etmv4_i_pkt *packet = data;
	if (operation != OCSD_OP_DATA)
		return OCSD_RESP_CONT;
	if (packet->type >= ETM4_PKT_I_ATOM_F6 && packet->type <= ETM4_PKT_I_ATOM_F3)
		give_atoms(context, packet);
	else if (packet->type >= ETM4_PKT_I_ADDR_MATCH && packet->type <= ETM4_PKT_I_ADDR_L_64IS1)
		give_address(context, packet, ELEMENT_ADDRESS);
	else
		give_rare(context, packet);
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

struct error *packet_parser_new(struct opencsd *library, const struct etm_unit *unit,
                                struct packet_sink sink, struct packet_parser **result)
{
	LOCK_SCOPE(&library->lock);
	struct packet_parser *parser = NEW(struct packet_parser);
	*parser = (struct packet_parser){library, library->ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0),
	                                 unit, sink};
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

void packet_parser_feed(struct packet_parser *parser, struct bytes bytes, uint64_t index)
{
	uint32_t used = 0;
	if (!bytes.size)
		return;
	ocsd_datapath_resp_t response = parser->library->ocsd_dt_process_data(
	    parser->tree, OCSD_OP_DATA, index, bytes.size, bytes.data, &used);
	if ((used < bytes.size || OCSD_DATA_RESP_IS_FATAL(response)) && parser->sink.take)
		give_counted(parser, ELEMENT_DAMAGE, 0);
}

void packet_parser_reset(struct packet_parser *parser)
{
	parser->library->ocsd_dt_process_data(parser->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	parser->library->ocsd_dt_process_data(parser->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
}
