/* The trace units that AUXTRACE_INFO lists, and the ids that the kernel gave them later. */
#include "trace/etm/etm.h"

#include "perfdata/records.h"

#include <inttypes.h>

#define MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define MAGIC_ETE UINT64_C(0x5050505050505050)

enum {
	NEWEST_VERSION = 2,
	VERSION_0_PARAMETERS = 7,
	TRACE_ID_MASK = 0x7f,
};

static enum etm_register register_at(bool is_ete, uint64_t index)
{
	index += !is_ete && index >= TRCDEVARCH;
	return MIN(index, ETM_REGISTER_COUNT);
}

static struct error *read_unit(struct etm *etm, struct cursor *info)
{
	uint64_t magic = cursor_u64(info);
	struct etm_unit unit = {.cpu = (int32_t)cursor_u64(info), .is_ete = magic == MAGIC_ETE};
	uint64_t count = etm->version ? cursor_u64(info) : VERSION_0_PARAMETERS;
	for (uint64_t i = 0; i < count && !info->overrun; i++) {
		uint64_t value = cursor_u64(info);
		if (register_at(unit.is_ete, i) < ETM_REGISTER_COUNT)
			unit.registers[register_at(unit.is_ete, i)] = value;
	}
	if (magic == MAGIC_ETM3)
		return error_new("is of ETMv3 or PTM, and hotlens decodes only ETMv4 and ETE");
	if (info->overrun || count < VERSION_0_PARAMETERS)
		return error_new("is too short for the trace units that it lists");
	if (magic != MAGIC_ETM4 && magic != MAGIC_ETE)
		return error_new("lists a trace unit of an unknown kind (0x%" PRIx64 ")", magic);
	if (unit.registers[TRCCONFIGR] & (CONFIG_CONDITIONALS | CONFIG_Q_ELEMENTS | CONFIG_DATA))
		return error_new("asks for data, conditional or Q elements (TRCCONFIGR 0x%" PRIx64
		                 "), which hotlens does not decode",
		                 unit.registers[TRCCONFIGR]);
	unit.trace_id = unit.registers[TRCTRACEIDR] & TRACE_ID_MASK;
	vec_push(&etm->units, unit);
	return NULL;
}

static struct error *read_info(struct etm *etm, struct cursor info)
{
	etm->version = cursor_u64(&info);
	uint64_t pmu_and_count = cursor_u64(&info);
	etm->pmu_type = pmu_and_count >> 32;
	cursor_u64(&info); /* whether it is a snapshot, which the AUX records say too */
	if (etm->version > NEWEST_VERSION)
		return error_new("has version %" PRIu64 ", and hotlens reads up to %d", etm->version,
		                 NEWEST_VERSION);
	for (uint32_t left = pmu_and_count; left; left--)
		TRY(read_unit(etm, &info));
	return etm->units.count ? NULL : error_new("lists no trace unit");
}

/* Once the kernel hands out ids, those of the metadata are only placeholders. */
static struct error *read_hardware_ids(const struct recording *recording, struct etm *etm)
{
	if (!recording->record_counts[RECORD_AUX_OUTPUT_HW_ID])
		return NULL;
	vec_each (unit, &etm->units)
		unit->trace_id = 0;
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_at(recording, *position);
		if (record.type != RECORD_AUX_OUTPUT_HW_ID)
			continue;
		struct cursor fields;
		struct record_trailer trailer;
		TRY(record_split(recording, &record, &fields, &trailer));
		uint64_t word = cursor_u64(&fields);
		if (fields.overrun)
			return record_too_short(recording, &record);
		if (word >> 60)
			return recording_error(recording, record.position,
			                       "this CoreSight trace id has a layout (%" PRIu64
			                       ") that hotlens does not know",
			                       word >> 60);
		vec_each (unit, &etm->units) {
			if (unit->cpu != trailer.cpu)
				continue;
			unit->trace_id = word & TRACE_ID_MASK;
			unit->sink = bit_field(word, 56, 4) ? bit_field(word, 8, 32) : 0;
		}
	}
	return NULL;
}

struct error *etm_read_metadata(const struct trace *trace, struct etm *etm)
{
	const struct recording *recording = trace->recording;
	struct error *fault = read_info(etm, cursor_over(trace->aux.info, recording->swap));
	if (!fault)
		return read_hardware_ids(recording, etm);
	struct error *error = recording_error(recording, trace->aux.info_position,
	                                      "the CoreSight metadata %s", fault->message);
	error_free(fault);
	return error;
}

static void dump_word(struct strbuf *text, const char *label, uint64_t value)
{
	strbuf_printf(text, "\t%s       %" PRIx64 "\n", label, value);
}

/* The tabs are perf's. */
void etm_dump_metadata(const struct trace *trace, struct strbuf *text)
{
	static const char *const labels[] = {"TRCCONFIGR\t\t",
	                                     "TRCTRACEIDR\t\t",
	                                     "TRCIDR0\t\t\t",
	                                     "TRCIDR1\t\t\t",
	                                     "TRCIDR2\t\t\t",
	                                     "TRCIDR8\t\t\t",
	                                     "TRCAUTHSTATUS\t\t",
	                                     "TRCDEVARCH              ",
	                                     "TS_SOURCE               ",
	                                     "Unknown parameter\t"};
	const struct etm *etm = trace->state;
	struct cursor info = cursor_over(trace->aux.info, trace->recording->swap);
	dump_word(text, "Header version\t\t", cursor_u64(&info));
	dump_word(text, "PMU type/num cpus\t", cursor_u64(&info));
	dump_word(text, "Snapshot\t\t", cursor_u64(&info));
	vec_each (unit, &etm->units) {
		dump_word(text, "Magic number\t\t", cursor_u64(&info));
		strbuf_printf(text, "\tCPU\t\t\t       %" PRIu64 "\n", cursor_u64(&info));
		uint64_t count = etm->version ? cursor_u64(&info) : VERSION_0_PARAMETERS;
		if (etm->version)
			dump_word(text, "NR_TRC_PARAMS\t\t", count);
		for (uint64_t i = 0; i < count; i++)
			dump_word(text, labels[register_at(unit->is_ete, i)], cursor_u64(&info));
	}
}
