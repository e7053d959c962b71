/* The raw dump of the records that a recorder writes itself. */
#include "base/text.h"
#include "perfdata/features.h"
#include "render/inspect/attr_text.h"
#include "render/inspect/dump.h"
#include "render/inspect/feature_text.h"
#include "render/inspect/record_text.h"

#include <inttypes.h>

static void add_id_index(struct cursor *body, struct strbuf *text)
{
	enum {
		ENTRY_SIZE = 32,
		GUEST_ENTRY_SIZE = 16
	};
	uint64_t count = cursor_u64(body);
	strbuf_printf(text, " nr: %" PRIu64 "\n", count);
	struct cursor entries = *body;
	if (!cursor_take_array(body, count, ENTRY_SIZE))
		return;
	bool has_guests = cursor_left(body) >= count * GUEST_ENTRY_SIZE;
	for (; count; count--) {
		uint64_t id = cursor_u64(&entries), index = cursor_u64(&entries);
		int64_t cpu = (int64_t)cursor_u64(&entries), tid = (int64_t)cursor_u64(&entries);
		strbuf_printf(text,
		              " ... id: %" PRIu64 "  idx: %" PRIu64 "  cpu: %" PRId64 "  tid: %" PRId64, id,
		              index, cpu, tid);
		if (has_guests) {
			strbuf_printf(text, "  machine_pid: %" PRId64, (int64_t)cursor_u64(body));
			strbuf_printf(text, "  vcpu: %" PRIu64, cursor_u64(body));
		}
		strbuf_putc(text, '\n');
	}
}

static void add_threads(struct cursor *body, struct strbuf *text)
{
	uint64_t count = cursor_u64(body);
	strbuf_printf(text, " nr: %" PRIu64 " thread%s: ", count, count > 1 ? "s" : "");
	for (uint64_t i = 0; i < count && !body->overrun; i++) {
		strbuf_printf(text, "%s%d", i ? ", " : "", (int)cursor_u64(body));
		cursor_take(body, 16); /* its name */
	}
	strbuf_putc(text, '\n');
}

enum {
	CPUS_LISTED,
	CPUS_MASKED,
	CPUS_RANGE,
	ANY_CPU = UINT16_MAX,
	CPU_WORDS = (ANY_CPU + 1) / 64,
};

static void read_cpu_mask(struct cursor *body, uint64_t *words)
{
	unsigned count = cursor_u16(body), size = cursor_u16(body);
	if (size == 8)
		cursor_u32(body); /* padding */
	for (unsigned i = 0; i < count && i < CPU_WORDS; i++) {
		if (size == 8)
			words[i] = cursor_u64(body);
		else
			words[i / 2] |= (uint64_t)cursor_u32(body) << i % 2 * 32;
	}
}

static void add_cpus(struct cursor *body, struct strbuf *text)
{
	uint64_t words[CPU_WORDS] = {0};
	unsigned kind = cursor_u16(body);
	bool any = false;
	if (kind == CPUS_LISTED) {
		for (unsigned left = cursor_u16(body); left; left--) {
			unsigned cpu = cursor_u16(body);
			any |= cpu == ANY_CPU;
			words[cpu / 64] |= cpu == ANY_CPU ? 0 : BIT(cpu % 64);
		}
	} else if (kind == CPUS_MASKED) {
		read_cpu_mask(body, words);
	} else if (kind == CPUS_RANGE) {
		any = cursor_u16(body);
		for (unsigned cpu = cursor_u16(body), last = cursor_u16(body); cpu <= last; cpu++)
			words[cpu / 64] |= BIT(cpu % 64);
	}
	size_t start = text->size;
	bit_list_text(words, CPU_WORDS, text);
	if (any)
		strbuf_puts(text, text->size > start ? ",-1" : "-1");
	strbuf_putc(text, '\n');
}

static void add_event_update(struct cursor *body, struct strbuf *text)
{
	enum {
		UNIT,
		SCALE,
		NAME,
		CPUS
	};
	uint64_t kind = cursor_u64(body);
	strbuf_printf(text, "\n... id:    %" PRIu64 "\n... ", cursor_u64(body));
	if (kind == UNIT || kind == NAME) {
		strbuf_puts(text, kind == UNIT ? "unit:  " : "name:  ");
		strbuf_puts_visible(text, cursor_string(body));
		strbuf_putc(text, '\n');
	} else if (kind == SCALE) {
		union {
			uint64_t bits;
			double value;
		} scale = {cursor_u64(body)};
		strbuf_printf(text, "scale: %f\n", scale.value);
	} else if (kind == CPUS) {
		add_cpus(body, text);
	} else {
		strbuf_puts(text, "unknown type\n");
	}
}

static void add_time_conversion(struct cursor *body, struct strbuf *text)
{
	strbuf_printf(text, "\n... Time Shift      %" PRIu64, cursor_u64(body));
	strbuf_printf(text, "\n... Time Multiplier %" PRIu64, cursor_u64(body));
	strbuf_printf(text, "\n... Time Zero       %" PRIu64 "\n", cursor_u64(body));
	if (!cursor_left(body))
		return;
	strbuf_printf(text, "... Time Cycles     %" PRIu64, cursor_u64(body));
	strbuf_printf(text, "\n... Time Mask       %#" PRIx64, cursor_u64(body));
	strbuf_printf(text, "\n... Cap Time Zero   %u", cursor_u8(body));
	strbuf_printf(text, "\n... Cap Time Short  %u\n", cursor_u8(body));
}

static void add_trace_buffer(struct cursor *body, struct strbuf *text)
{
	uint64_t size = cursor_u64(body), offset = cursor_u64(body), reference = cursor_u64(body);
	uint32_t index = cursor_u32(body), tid = cursor_u32(body), cpu = cursor_u32(body);
	strbuf_printf(text,
	              " size: %#" PRIx64 "  offset: %#" PRIx64 "  ref: %#" PRIx64
	              "  idx: %u  tid: %d  cpu: %d\n",
	              size, offset, reference, index, (int)tid, (int)cpu);
}

static void add_attr(const struct recording *recording, const struct record *record,
                     struct strbuf *text)
{
	struct cursor head = cursor_over(record->body, recording->swap);
	cursor_u32(&head);
	struct bytes bytes = {record->body.data, cursor_u32(&head)};
	bytes.size = MIN(bytes.size, record->body.size);
	struct event_attr attr = attr_decode(bytes, recording->swap);
	strbuf_puts(text, ", ");
	attr_text(recording, &attr, NULL, " = ", text);
}

static void add_feature(const struct session *session, struct cursor *body, struct strbuf *text)
{
	uint64_t feature = cursor_u64(body);
	if (!cursor_left(body) || !feature_name(feature))
		return;
	strbuf_puts(text, ", ");
	if (feature_is_listed(feature))
		feature_text(&session->recording, feature, cursor_bytes(body, cursor_left(body)),
		             session->runtime, text);
	else
		strbuf_printf(text, "# %s", feature_name(feature));
}

/* Returns whether perf's dump calls the record handled. */
static bool add_content(struct dump_worker *worker, const struct record *record,
                        struct cursor *body, struct strbuf *text)
{
	switch (record->type) {
	case RECORD_ATTR:
		add_attr(&worker->session->recording, record, text);
		return true;
	case RECORD_FEATURE:
		add_feature(worker->session, body, text);
		return true;
	case RECORD_EVENT_TYPE:
	case RECORD_TRACING_DATA:
	case RECORD_BUILD_ID:
		return true;
	case RECORD_FINISHED_ROUND:
		strbuf_putc(text, '\n');
		return true;
	case RECORD_ID_INDEX:
		add_id_index(body, text);
		return true;
	case RECORD_AUXTRACE_INFO:
		strbuf_printf(text, " type: %u\n", cursor_u32(body));
		return true;
	case RECORD_AUXTRACE:
		add_trace_buffer(body, text);
		return true;
	case RECORD_EVENT_UPDATE:
		add_event_update(body, text);
		return true;
	case RECORD_THREAD_MAP:
		add_threads(body, text);
		return worker->for_script;
	case RECORD_CPU_MAP:
		strbuf_puts(text, ": ");
		add_cpus(body, text);
		return worker->for_script;
	case RECORD_TIME_CONV:
		add_time_conversion(body, text);
		return false;
	case RECORD_BPF_METADATA:
		runtime_say_error(worker->session->runtime, SEVERITY_DAMAGE,
		                  record_text(worker->session, &worker->timeline, record, text));
		return false;
	default:
		return false;
	}
}

bool dump_tool_record(struct dump_worker *worker, const struct record *record, struct strbuf *text)
{
	struct cursor body = cursor_over(record->body, worker->session->recording.swap);
	if (!add_content(worker, record, &body, text))
		strbuf_puts(text, ": unhandled!\n");
	if (worker->session->trace)
		trace_dump(worker->session->trace, record, text);
	return !body.overrun;
}
