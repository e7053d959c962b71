/* Keys for the other fields of a sample, tracepoint payloads among them. */
#include "base/text.h"
#include "perfdata/names.h"
#include "query/keys/keys.h"
#include "query/keys/tracepoints.h"

#include <inttypes.h>

static uint64_t row_sum(KEY_NUMBER_PARAMETERS)
{
	return key_word(context, key, subject) * subject.samples;
}

static void format_time(KEY_FORMAT_PARAMETERS)
{
	strbuf_seconds(text, key_word(context, key, subject), 0, context->options.nanoseconds);
}

void format_page_size(KEY_FORMAT_PARAMETERS)
{
	strbuf_page_size(text, key_word(context, key, subject));
}

static void format_simd(KEY_FORMAT_PARAMETERS)
{
	static const char *const units[] = {[SIMD_SVE] = "SVE", [SIMD_SME] = "SME", [SIMD_ASE] = "ASE"};
	uint64_t flags = key_word(context, key, subject);
	if (flags)
		strbuf_printf(text, "[%c] %s", ".pefd"[(flags & SIMD_PREDICATE_MASK) / SIMD_PARTIAL],
		              units[flags & SIMD_ARCH_MASK]);
}

static void format_transaction(KEY_FORMAT_PARAMETERS)
{
	static const char *const bits[] = {"EL ",    "TX ",  "SYNC ",      "ASYNC ",
	                                   "RETRY ", "CON ", "CAP-WRITE ", "CAP-READ "};
	enum {
		SYNC_OR_ASYNC = 0xc
	};
	uint64_t flags = key_word(context, key, subject);
	for (size_t bit = 0; bit < ARRAY_COUNT(bits); bit++)
		strbuf_puts(text, flags & BIT(bit) ? bits[bit] : "");
	if (flags && !(flags & SYNC_OR_ASYNC))
		strbuf_puts(text, "NEITHER ");
	if (flags >> 32)
		strbuf_printf(text, ":%" PRIx64, flags >> 32);
}

static struct key_value no_value(KEY_VALUE_PARAMETERS)
{
	(void)context, (void)key, (void)subject;
	return (struct key_value){0};
}

/* perf shows this empty column after `symbol`, and programs that read its text expect it. */
static void format_no_ipc(KEY_FORMAT_PARAMETERS)
{
	(void)context, (void)key, (void)subject;
	strbuf_puts(text, "-      -");
}

static struct bytes payload_of(const struct key_context *context, struct subject subject)
{
	const struct profile *profile = context->profile;
	return profile->payloads.entries.items[bucket_get(profile, subject.bucket, DIM_RAW)];
}

static void format_trace(KEY_FORMAT_PARAMETERS)
{
	(void)key;
	uint32_t event = bucket_get(context->profile, subject.bucket, DIM_EVENT);
	if (tracepoint_of(context->tracepoints, event))
		tracepoint_print(context->tracepoints, event, payload_of(context, subject), text);
	else
		strbuf_puts(text, "N/A");
}

/* A number is shown as the event's format spells it, if that has "name=value". */
static void format_field(KEY_FORMAT_PARAMETERS)
{
	if (bucket_get(context->profile, subject.bucket, DIM_EVENT) != key->event)
		return;
	struct bytes payload = payload_of(context, subject);
	if (!key->raw && !key->field->is_text) {
		AUTO(strbuf_free) struct strbuf printed = {0};
		AUTO_FREE char *label = xasprintf(" %s=", key->field->name);
		strbuf_putc(&printed, ' ');
		tracepoint_print(context->tracepoints, key->event, payload, &printed);
		const char *found = strstr(strbuf_string(&printed), label);
		if (found) {
			found += strlen(label);
			strbuf_add(text, found, strcspn(found, " "));
			return;
		}
	}
	tracepoint_print_field(context->tracepoints, key->field, payload, text);
}

static bool names_event(const struct session *session, uint32_t event, const char *pattern)
{
	uint64_t number;
	if (pattern[0] == '%')
		return text_to_u64(pattern + 1, 10, &number) && number == event + 1;
	const char *name = session_event(session, event)->name;
	return strchr(pattern, ':') ? text_equal(name, pattern) : strstr(name, pattern) != NULL;
}

void sort_keys_for_fields(const struct session *session, const struct tracepoints *tracepoints,
                          const char *name, bool raw, struct arena *arena, sort_key_vec *keys)
{
	char *wanted = arena_strdup(arena, name);
	if (text_ends_with(wanted, "/raw")) {
		raw = true;
		*strrchr(wanted, '/') = '\0';
	}
	const char *events = strchr(wanted, '.') ? strsep(&wanted, ".") : "";
	bool every_field = text_equal(wanted, "*") || text_equal(wanted, "trace_fields");
	for (uint32_t event = 0; event < session_event_count(session); event++) {
		const struct tracepoint *tracepoint = tracepoint_of(tracepoints, event);
		if (!tracepoint || !names_event(session, event, events))
			continue;
		vec_each (field, &tracepoint->fields) {
			if (!every_field && !text_equal(field->name, wanted))
				continue;
			struct sort_key *key = ARENA_NEW(arena, struct sort_key);
			uint32_t size = MIN(field->size, 256);
			*key = (struct sort_key){field->name,
			                         field->name,
			                         DIM_RAW,
			                         .traits = KEY_RIGHT_ALIGNED,
			                         .least_width = field->is_text ? size : 2 * size + 2,
			                         .format = format_field,
			                         .field = field,
			                         .event = event,
			                         .raw = raw};
			vec_push(keys, key);
		}
	}
}

#define WEIGHT_KEY(number) \
	.traits = KEY_DESCENDING, .value = word_value, NUMBER_KEY(number, format_number)

const struct sort_key sample_keys[] = {
    {"local_weight", "Local Weight", DIM_WEIGHT, WEIGHT_KEY(key_word), .least_width = 12},
    {"weight", "Weight", DIM_WEIGHT, WEIGHT_KEY(row_sum), .least_width = 12},
    {"transaction", "Transaction                ", DIM_TRANSACTION, .traits = KEY_DESCENDING,
     .value = word_value, .format = format_transaction},
    {"simd", "Simd   ", DIM_SIMD, .value = word_value, .format = format_simd},
    {"trace", "Trace output", DIM_RAW, .traits = KEY_RAGGED, .format = format_trace},
    {"ipc_null", "IPC   [IPC Coverage]", DIM_EVENT, .value = no_value, .format = format_no_ipc,
     .type = KEY_TYPE_NONE},
    {"time", "Time", DIM_TIME, .traits = KEY_ASCENDING | KEY_RAGGED, .least_width = 12,
     .value = word_value, NUMBER_KEY(key_word, format_time)},
    {"code_page_size", "Code Page Size", DIM_CODE_PAGE_SIZE, .traits = KEY_DESCENDING,
     .value = word_value, NUMBER_KEY(key_word, format_page_size)},
    {"local_ins_lat", "Local INSTR Latency", DIM_WEIGHT2, WEIGHT_KEY(key_word)},
    {"ins_lat", "INSTR Latency", DIM_WEIGHT2, WEIGHT_KEY(row_sum)},
    {"local_p_stage_cyc", "Local Pipeline Stage Cycle", DIM_WEIGHT3, WEIGHT_KEY(key_word)},
    {"p_stage_cyc", "Pipeline Stage Cycle", DIM_WEIGHT3, WEIGHT_KEY(row_sum)},
    {"local_retire_lat", "Local Retire Latency", DIM_WEIGHT3, WEIGHT_KEY(key_word)},
    {"retire_lat", "Retire Latency", DIM_WEIGHT3, WEIGHT_KEY(row_sum)},
    {"parallelism", "Parallelism", DIM_PARALLELISM, .traits = KEY_ASCENDING | KEY_RIGHT_ALIGNED,
     .value = word_value, NUMBER_KEY(key_word, format_number)},
    {0},
};
