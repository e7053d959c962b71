#include "render/inspect/dump.h"

#include "base/text.h"
#include "perfdata/records.h"
#include "render/inspect/inspect.h"
#include "render/inspect/record_text.h"
#include "timeline/task_name.h"

#include <inttypes.h>

struct dump {
	const struct session *session;
	struct stack_plan *stacks;
	VEC(struct dump_worker) workers;
	bool has_cpus, has_times, has_trailers;
};

struct error *dump_new(const struct session *session, const struct stack_options *stack,
                       bool for_script, struct dump **result)
{
	const struct recording *recording = &session->recording;
	struct dump *dump = *result = NEW(struct dump);
	dump->session = session;
	dump->has_cpus = recording_samples(recording, SAMPLE_CPU);
	dump->has_times = recording_samples(recording, SAMPLE_TIME);
	dump->has_trailers = attr_has(&recording->events.items[0].attr, ATTR_SAMPLE_ID_ALL);
	dump->stacks = stack_plan_new(recording, session->images, stack, session->runtime);
	vec_resize(&dump->workers, session->runtime->threads);
	vec_each (worker, &dump->workers) {
		worker->session = session;
		worker->for_script = for_script;
		worker->stacks = dump->stacks;
		worker->walker = stack_walker_new(dump->stacks);
		sample_reader_init(&worker->reader, recording);
		timeline_reader_init(&worker->timeline, session->timeline);
	}
	return NULL;
}

void dump_free(struct dump *dump)
{
	if (!dump)
		return;
	vec_each (worker, &dump->workers) {
		stack_walker_free(worker->walker);
		sample_reader_free(&worker->reader);
	}
	if (dump->stacks)
		stack_plan_free(dump->stacks);
	vec_free(&dump->workers);
	free(dump);
}

struct order_options dump_order(bool unsorted)
{
	struct order_options order = {.by_arrival = unsorted, .unknown_records = true};
	memset(order.records, true, sizeof order.records);
	return order;
}

/* Where a record is: in its file, after a pipe's header, or among the decompressed records. */
static uint64_t offset_of(const struct recording *recording, uint64_t position, const char **path)
{
	const struct segment *segment = vec_last(&recording->segments);
	while (segment->position > position)
		segment--;
	*path = recording->is_pipe ? "pipe" : segment->path;
	uint64_t offset = segment->file_offset + (position - segment->position);
	return recording->is_pipe && !segment->decompressed ? offset - PIPE_HEADER_SIZE : offset;
}

static void add_bytes(struct bytes bytes, struct strbuf *text)
{
	enum {
		ROW = 16
	};
	strbuf_printf(text, ".\n. ... raw event: size %zu bytes\n", bytes.size);
	for (size_t at = 0; at < bytes.size; at += ROW) {
		strbuf_puts(text, ".  ");
		strbuf_hex(text, at, 4, '0');
		strbuf_puts(text, ": ");
		strbuf_hex_row(text, bytes.data + at, MIN(ROW, bytes.size - at), ROW);
	}
	strbuf_putc(text, '\n');
}

static void add_heading(const struct dump *dump, const struct record *record, int32_t cpu,
                        uint64_t time, struct strbuf *text)
{
	const struct recording *recording = &dump->session->recording;
	struct bytes whole = {record->body.data - RECORD_HEADER_SIZE,
	                      record->body.size + RECORD_HEADER_SIZE};
	const char *path;
	uint64_t offset = offset_of(recording, record->position, &path);
	strbuf_printf(text, "\n%#" PRIx64 "@%s [%#zx]: event: %u\n", offset, path, whole.size,
	              record->type);
	add_bytes(whole, text);
	/* Before a pipe's first event, nothing says what records end with. */
	bool is_first = recording->is_pipe && record->position == PIPE_HEADER_SIZE;
	if (record->type != RECORD_SAMPLE && (!dump->has_trailers || is_first)) {
		strbuf_puts(text, "-1 -1 ");
	} else {
		if (dump->has_cpus)
			strbuf_printf(text, "%u ", (uint32_t)cpu);
		if (dump->has_times)
			strbuf_printf(text, "%" PRIu64 " ", time);
	}
	strbuf_printf(text, "%#" PRIx64 " [%#zx]: PERF_RECORD_%s", offset, whole.size,
	              record_type_name(record->type) ?: "UNKNOWN");
}

static void add_counter_reading(const struct event *event, struct cursor *fields,
                                struct strbuf *text)
{
	static const struct {
		uint64_t format;
		const char *label;
	} parts[] = {{READ_TIME_ENABLED, "time enabled"},
	             {READ_TIME_RUNNING, "time running"},
	             {READ_ID, "id"},
	             {READ_LOST, "lost"}};
	int32_t pid = (int32_t)cursor_u32(fields), tid = (int32_t)cursor_u32(fields);
	strbuf_printf(text, ": %d %d ", pid, tid);
	strbuf_puts_visible(text, event->name);
	strbuf_printf(text, " %" PRIu64 "\n", cursor_u64(fields));
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		if (event->attr.read_format & parts[i].format)
			strbuf_printf(text, "... %-12s : %" PRIu64 "\n", parts[i].label, cursor_u64(fields));
}

static void add_deferred_chain(const struct record *record, const struct record_trailer *trailer,
                               struct cursor *fields, struct strbuf *text)
{
	strbuf_printf(text, "(IP, 0x%x): %d/%d: %#" PRIx64 "\n", record->misc, trailer->pid,
	              trailer->tid, cursor_u64(fields));
	AUTO_VEC u64_vec chain = {0};
	for (uint64_t left = cursor_u64(fields); left && !fields->overrun; left--)
		vec_push(&chain, cursor_u64(fields));
	dump_recorded_chain(chain.items, chain.count, text);
}

static struct error *add_kernel_record(const struct dump *dump, struct dump_worker *worker,
                                       const struct record *record, struct strbuf *text)
{
	const struct session *session = dump->session;
	struct cursor fields;
	struct record_trailer trailer = {0};
	struct error *error = record_split(&session->recording, record, &fields, &trailer);
	add_heading(dump, record, trailer.cpu, trailer.time, text);
	TRY(error);
	switch (record->type) {
	case RECORD_LOST:
		strbuf_printf(text, ": id:%" PRIu64, cursor_u64(&fields));
		strbuf_printf(text, ": lost:%" PRIu64 "\n", cursor_u64(&fields));
		break;
	case RECORD_LOST_SAMPLES:
		strbuf_printf(text, ": id:%" PRIu64 ": lost samples :%" PRIu64 "%s\n", trailer.id,
		              cursor_u64(&fields), record->misc & MISC_LOST_SAMPLES_BPF ? " (BPF)" : "");
		break;
	case RECORD_THROTTLE:
	case RECORD_UNTHROTTLE:
		strbuf_puts(text, worker->for_script ? "" : ": unhandled!\n");
		break;
	case RECORD_READ:
		add_counter_reading(session_event(session, trailer.event == NO_ID ? 0 : trailer.event),
		                    &fields, text);
		break;
	case RECORD_CALLCHAIN_DEFERRED:
		add_deferred_chain(record, &trailer, &fields, text);
		break;
	default:
		return record_text(session, &worker->timeline, record, text);
	}
	return fields.overrun ? record_too_short(&session->recording, record) : NULL;
}

static void add_sample(const struct dump *dump, struct dump_worker *worker,
                       const struct record *record, struct strbuf *text)
{
	const struct sample *sample = &worker->reader.sample;
	worker->reader.keep_deferred = true;
	struct error *error = sample_parse(&worker->reader, record);
	worker->reader.keep_deferred = false;
	bool known = !error && sample->event != NO_ID;
	add_heading(dump, record, known ? sample->cpu : -1, known ? sample->time : 0, text);
	if (known)
		dump_sample(worker, record, text);
	else
		strbuf_puts(text, error ? ": malformed\n" : ": of an unknown event\n");
	error_free(error); /* ordering has reported it */
}

static void add_origin(struct dump_worker *worker, struct strbuf *text)
{
	const struct session *session = worker->session;
	const struct sample *sample = &worker->reader.sample;
	const struct task_state *task =
	    timeline_task(&worker->timeline, sample->pid, sample->tid, sample_moment(sample));
	strbuf_puts(text, " ... thread: ");
	strbuf_puts_visible(text, task_name(session->timeline, task->comm_known, task->tid));
	strbuf_printf(text, ":%d\n ...... dso: ", task->tid);
	const struct mapping *mapping =
	    timeline_mapping(&worker->timeline, task, sample->mode, sample->ip);
	if (mapping)
		strbuf_puts_visible(text, image_long_name(image_set_get(session->images, mapping->image)));
	else
		strbuf_puts(text, sample->mode == MODE_HYPERVISOR ? "[hypervisor]" : "<not found>");
	strbuf_putc(text, '\n');
}

struct error *dump_item(void *context, unsigned worker_number, const struct ordered_item *item,
                        struct strbuf *text)
{
	const struct dump *dump = context;
	struct dump_worker *worker = &dump->workers.items[worker_number];
	if (item->event != NO_ID) {
		TRY(order_read_sample(&worker->reader, item));
		add_origin(worker, text);
		return NULL;
	}
	const struct recording *recording = &dump->session->recording;
	struct record record = recording_record_at(recording, item->position);
	if (!record.type)
		return recording_error(recording, item->position, "the record that was here is gone");
	struct error *damage = NULL;
	if (record.type == RECORD_SAMPLE) {
		add_sample(dump, worker, &record, text);
		if (dump->session->trace)
			trace_dump(dump->session->trace, &record, text);
	} else if (record.type < RECORD_KERNEL_END) {
		damage = add_kernel_record(dump, worker, &record, text);
	} else {
		add_heading(dump, &record, 0, 0, text);
		if (!dump_tool_record(worker, &record, text))
			damage = record_too_short(recording, &record);
	}
	if (damage)
		strbuf_puts(text, ": malformed\n");
	runtime_say_error(dump->session->runtime, SEVERITY_DAMAGE, damage);
	return NULL;
}

struct error *inspect_dump(const struct session *session, const struct stack_options *stack,
                           bool unsorted, struct output *output)
{
	struct dump *dump;
	struct order_options order = dump_order(unsorted);
	struct error *error = dump_new(session, stack, false, &dump);
	if (!error)
		error = order_print(&session->recording, session->runtime, &order,
		                    session->runtime->threads, dump_item, dump, output);
	dump_free(dump);
	return error;
}
