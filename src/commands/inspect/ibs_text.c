/* The fields and their names are those of AMD's Processor Programming References. */
#include "commands/inspect/ibs_text.h"

#include "base/text.h"
#include "perfdata/features.h"

#include <inttypes.h>

/* What must hold for a field to mean anything. */
enum condition {
	ZEN4 = 1 << 0,
	HAS_LATENCY_FILTER = 1 << 1,
	NOT_EARLY_ZEN3 = 1 << 2, /* erratum 1238 */
	HAS_SOURCE = 1 << 3,     /* erratum 1293 */
	IS_BRANCH = 1 << 4,
	IS_COMPLETE = 1 << 5,
	HAS_OLD_TLB_BITS = 1 << 6,
};

struct field {
	const char *name;
	uint8_t low, width;
	unsigned needs;
};

static const struct field fetch_control[] = {
    {"Lat", 32, 16, 0},
    {"En", 48, 1, 0},
    {"Val", 49, 1, 0},
    {"Comp", 50, 1, 0},
    {"IcMiss", 51, 1, NOT_EARLY_ZEN3},
    {"PhyAddrValid", 52, 1, 0},
    {"L1TlbMiss", 55, 1, 0},
    {"L2TlbMiss", 56, 1, 0},
    {"RandEn", 57, 1, 0},
    {"L2Miss", 58, 1, IS_COMPLETE},
    {"L3MissOnly", 59, 1, ZEN4},
    {"FetchOcMiss", 60, 1, ZEN4},
    {"FetchL3Miss", 61, 1, ZEN4},
    {0},
};

static const struct field fetch_extension[] = {{"IbsItlbRefillLat", 0, 16, 0}, {0}};

static const struct field op_control[] = {
    {"L3MissOnly", 16, 1, ZEN4},
    {"En", 17, 1, 0},
    {"Val", 18, 1, 0},
    {"CntCtl", 19, 1, 0},
    {"CurCnt", 32, 27, 0},
    {"LdLatThrsh", 59, 4, HAS_LATENCY_FILTER},
    {"LdLatEn", 63, 1, HAS_LATENCY_FILTER},
    {0},
};

static const struct field op_data[] = {
    {"CompToRetCtr", 0, 16, 0},      {"TagToRetCtr", 16, 16, 0},
    {"OpReturn", 34, 1, IS_BRANCH},  {"OpBrnTaken", 35, 1, IS_BRANCH},
    {"OpBrnMisp", 36, 1, IS_BRANCH}, {"BrnRet", 37, 1, 0},
    {"RipInvalid", 38, 1, 0},        {"BrnFuse", 39, 1, 0},
    {"Microcode", 40, 1, 0},         {0},
};

static const struct field op_data2[] = {{"CacheHitSt", 5, 1, 0}, {"RmtNode", 4, 1, 0}, {0}};

static const struct field op_data3[] = {
    {"LdOp", 0, 1, 0},
    {"StOp", 1, 1, 0},
    {"DcL1TlbMiss", 2, 1, 0},
    {"DcL2TlbMiss", 3, 1, 0},
    {"DcL1TlbHit2M", 4, 1, HAS_OLD_TLB_BITS},
    {"DcL1TlbHit1G", 5, 1, HAS_OLD_TLB_BITS},
    {"DcL2TlbHit2M", 6, 1, HAS_OLD_TLB_BITS},
    {"DcMiss", 7, 1, 0},
    {"DcMisAcc", 8, 1, 0},
    {"DcWcMemAcc", 13, 1, 0},
    {"DcUcMemAcc", 14, 1, 0},
    {"DcLockedOp", 15, 1, 0},
    {"DcMissNoMabAlloc", 16, 1, 0},
    {"DcLinAddrValid", 17, 1, 0},
    {"DcPhyAddrValid", 18, 1, 0},
    {"DcL2TlbHit1G", 19, 1, HAS_OLD_TLB_BITS},
    {"L2Miss", 20, 1, HAS_SOURCE},
    {"SwPf", 21, 1, 0},
    {"OpDcMissOpenMemReqs", 26, 6, HAS_SOURCE},
    {"DcMissLat", 32, 16, 0},
    {"TlbRefillLat", 48, 16, 0},
    {0},
};

static uint64_t bits(uint64_t value, unsigned low, unsigned width)
{
	return value >> low & (BIT(width) - 1);
}

static void begin_register(const char *name, uint64_t value, struct strbuf *text)
{
	strbuf_printf(text, "%s:\t%016" PRIx64, name, value);
}

static void end_register(uint64_t value, const struct field *fields, unsigned holds,
                         struct strbuf *text)
{
	for (const struct field *field = fields; field && field->name; field++)
		if (!(field->needs & ~holds))
			strbuf_printf(text, " %s %" PRIu64, field->name, bits(value, field->low, field->width));
	strbuf_putc(text, '\n');
}

static void add_address(const char *name, uint64_t value, struct strbuf *text)
{
	begin_register(name, value, text);
	strbuf_putc(text, '\n');
}

static void add_fetch(struct cursor *raw, unsigned holds, struct strbuf *text)
{
	static const char *const page_sizes[][4] = {{"4KB", "16KB", "2MB", "1GB"}, /* erratum 1347 */
	                                            {"4KB", "2MB", "1GB", "RESERVED"}};
	uint64_t control = cursor_u64(raw), linear = cursor_u64(raw), physical = cursor_u64(raw);
	if (raw->overrun || bits(control, 48, 2) != 3)
		return;
	bool has_physical = bits(control, 52, 1);
	begin_register("ibs_fetch_ctl", control, text);
	strbuf_printf(text, " MaxCnt %" PRIu64 " Cnt %" PRIu64, bits(control, 0, 16) << 4,
	              bits(control, 16, 16) << 4);
	if (has_physical)
		strbuf_printf(text, " L1TlbPgSz %s",
		              page_sizes[!!(holds & NOT_EARLY_ZEN3)][bits(control, 53, 2)]);
	end_register(control, fetch_control, holds | (bits(control, 50, 1) ? IS_COMPLETE : 0), text);
	add_address("IbsFetchLinAd", linear, text);
	if (has_physical)
		add_address("IbsFetchPhysAd", physical, text);
	uint64_t extension = cursor_u64(raw);
	if (raw->overrun)
		return;
	begin_register("ic_ibs_ext_ctl", extension, text);
	end_register(extension, fetch_extension, holds, text);
}

static void add_access(uint64_t source, uint64_t access, unsigned holds, struct strbuf *text)
{
	if (holds & NOT_EARLY_ZEN3 || !(bits(access, 16, 1) || bits(access, 21, 1))) {
		holds |= HAS_SOURCE;
		begin_register("ibs_op_data2", source, text);
		strbuf_printf(text, " DataSrc %" PRIu64,
		              bits(source, 0, 3) | (holds & ZEN4 ? bits(source, 6, 2) << 3 : 0));
		end_register(source, op_data2, holds, text);
	}
	begin_register("ibs_op_data3", access, text);
	if (bits(access, 22, 4))
		strbuf_printf(text, " OpMemWidth %u bytes", 1U << (bits(access, 22, 4) - 1));
	if (!(holds & HAS_OLD_TLB_BITS) && bits(access, 18, 1))
		strbuf_printf(text, " DcPageSize %s",
		              (const char *[]){"4K", "2M", "1G", "??"}[bits(access, 4, 2)]);
	end_register(access, op_data3, holds, text);
}

static void add_op(struct cursor *raw, unsigned holds, struct strbuf *text)
{
	uint64_t control = cursor_u64(raw), ip = cursor_u64(raw), data = cursor_u64(raw);
	uint64_t source = cursor_u64(raw), access = cursor_u64(raw);
	uint64_t linear = cursor_u64(raw), physical = cursor_u64(raw);
	if (raw->overrun || bits(control, 17, 2) != 3)
		return;
	bool is_branch = bits(data, 37, 1), has_linear = bits(access, 17, 1);
	begin_register("ibs_op_ctl", control, text);
	strbuf_printf(text, " MaxCnt %" PRIu64, bits(control, 20, 7) << 20 | bits(control, 0, 16) << 4);
	end_register(control, op_control, holds, text);
	if (!bits(data, 38, 1))
		add_address("IbsOpRip", ip, text);
	begin_register("ibs_op_data", data, text);
	end_register(data, op_data, holds | (is_branch ? IS_BRANCH : 0), text);
	add_access(source, access, holds, text);
	if (has_linear)
		add_address("IbsDCLinAd", linear, text);
	if (bits(access, 18, 1) && physical && (has_linear || !(holds & ZEN4)))
		add_address("IbsDCPhysAd", physical, text);
	uint64_t target = cursor_u64(raw);
	if (is_branch && target)
		add_address("IbsBrTarget", target, text);
}

static unsigned conditions_of_machine(const struct recording *recording)
{
	static const char zen3[] = "AuthenticAMD,25,"; /* the model follows */
	const char *cpu = recording_feature_string(recording, FEATURE_CPUID) ?: "";
	bool is_early_zen3 = text_starts_with(cpu, zen3) && strtoul(cpu + strlen(zen3), NULL, 10) < 16;
	return (is_early_zen3 ? 0 : NOT_EARLY_ZEN3) |
	       (recording_pmu_capability(recording, "zen4_ibs_extensions") ? ZEN4 : 0) |
	       (recording_pmu_capability(recording, "ldlat") ? HAS_LATENCY_FILTER : 0) |
	       (recording_pmu_capability(recording, "dtlb_pgsize") ? 0 : HAS_OLD_TLB_BITS);
}

void ibs_text(const struct recording *recording, const struct event *event, struct bytes raw,
              struct strbuf *text)
{
	const char *pmu = raw.size ? recording_pmu_name(recording, event->attr.type) : NULL;
	if (!pmu || !text_starts_with(pmu, "ibs_"))
		return;
	struct cursor cursor = cursor_over(raw, recording->swap);
	cursor_u32(&cursor); /* the CPU's capabilities */
	if (text_equal(pmu, "ibs_op"))
		add_op(&cursor, conditions_of_machine(recording), text);
	else if (text_equal(pmu, "ibs_fetch"))
		add_fetch(&cursor, conditions_of_machine(recording), text);
}
