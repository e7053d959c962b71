#include "perfdata/waits.h"

#include "base/text.h"

enum {
	SPAN_SIZE = 32,
	SPANS_IN_A_RECORD = 2000,
};

const char *wait_kind_name(enum wait_kind kind)
{
	static const char *const names[WAIT_KINDS] = {
	    [WAIT_NONE] = "running",        [WAIT_LOCK] = "lock",
	    [WAIT_SLEEP] = "sleep",         [WAIT_DISK] = "disk",
	    [WAIT_PIPE] = "pipe or socket", [WAIT_CHILD] = "child",
	    [WAIT_FAULT] = "page fault",    [WAIT_CPU] = "waiting for a CPU",
	    [WAIT_OTHER] = "other wait",    [WAIT_SHORT] = "too short to catch",
	};
	return names[kind];
}

enum wait_kind wait_kind_of_function(const char *name)
{
	static const struct {
		const char *part;
		enum wait_kind kind;
	} parts[] = {
	    {"page_fault", WAIT_FAULT},   {"handle_mm_fault", WAIT_FAULT},
	    {"futex", WAIT_LOCK},         {"semtimedop", WAIT_LOCK},
	    {"sys_flock", WAIT_LOCK},     {"fcntl_setlk", WAIT_LOCK},
	    {"nanosleep", WAIT_SLEEP},    {"sigsuspend", WAIT_SLEEP},
	    {"sigtimedwait", WAIT_SLEEP}, {"sys_pause", WAIT_SLEEP},
	    {"sys_wait", WAIT_CHILD},     {"kernel_wait", WAIT_CHILD},
	    {"vfork", WAIT_CHILD},        {"kernel_clone", WAIT_CHILD},
	    {"io_schedule", WAIT_DISK},   {"fsync", WAIT_DISK},
	    {"fdatasync", WAIT_DISK},     {"jbd2_", WAIT_DISK},
	    {"blk_", WAIT_DISK},          {"submit_bio", WAIT_DISK},
	    {"io_getevents", WAIT_DISK},  {"balance_dirty_pages", WAIT_DISK},
	    {"pipe_", WAIT_PIPE},         {"fifo_open", WAIT_PIPE},
	    {"sock_", WAIT_PIPE},         {"unix_", WAIT_PIPE},
	    {"inet_", WAIT_PIPE},         {"tcp_", WAIT_PIPE},
	    {"sys_recv", WAIT_PIPE},      {"epoll_", WAIT_PIPE},
	    {"ep_poll", WAIT_PIPE},       {"sys_poll", WAIT_PIPE},
	    {"do_select", WAIT_PIPE},     {"eventfd_read", WAIT_PIPE},
	    {"tty_read", WAIT_PIPE},
	};
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		if (strstr(name, parts[i].part))
			return parts[i].kind;
	return WAIT_NONE;
}

void encode_cpu_spans(struct encoder *encoder, const struct event *event, const cpu_span_vec *spans)
{
	for (size_t first = 0; first < spans->count; first += SPANS_IN_A_RECORD) {
		size_t begin = encode_record_begin(encoder, RECORD_EVENT_UPDATE, 0);
		ENCODE_WORDS(encoder, EVENT_UPDATE_CPU_SPANS, event->ids.items[0]);
		for (size_t i = first; i < MIN(first + SPANS_IN_A_RECORD, spans->count); i++) {
			const struct cpu_span *span = &spans->items[i];
			ENCODE_WORDS(encoder, (uint64_t)span->pid << 32 | (uint32_t)span->tid, span->end,
			             span->running, span->runnable);
		}
		encode_record_end(encoder, begin);
	}
}

void recording_read_cpu_spans(const struct recording *recording, cpu_span_vec *spans)
{
	const struct chunk *chunk = recording->chunks.items;
	vec_each (position, &recording->describing_records) {
		struct record record = recording_record_onward(recording, *position, &chunk);
		struct cursor fields = cursor_over(record.body, recording->swap);
		if (record.type != RECORD_EVENT_UPDATE || cursor_u64(&fields) != EVENT_UPDATE_CPU_SPANS)
			continue;
		cursor_u64(&fields); /* the event's id */
		while (!fields.overrun && cursor_left(&fields) >= SPAN_SIZE) {
			struct cpu_span *span = vec_add(spans);
			uint64_t thread = cursor_u64(&fields);
			span->pid = (int32_t)(thread >> 32);
			span->tid = (int32_t)thread;
			span->end = cursor_u64(&fields);
			span->running = cursor_u64(&fields);
			span->runnable = cursor_u64(&fields);
		}
	}
}
