/* Keys for who ran, and where. */
#include "query/keys.h"
#include "timeline/task_name.h"

#include <ctype.h>

static const char *comm_of(const struct key_context *context, struct subject subject)
{
	return profile_comm(context->profile, site_get(context->profile, subject.site, DIM_COMM));
}

static void format_comm(KEY_FORMAT_PARAMETERS)
{
	(void)key;
	strbuf_puts(text, comm_of(context, subject));
}

static void format_comm_without_digits(KEY_FORMAT_PARAMETERS)
{
	(void)key;
	for (const char *at = comm_of(context, subject); *at; at++) {
		if (!isdigit((unsigned char)*at))
			strbuf_putc(text, *at);
		else if (!isdigit((unsigned char)at[1]))
			strbuf_puts(text, "<N>");
	}
}

static struct key_value thread_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){.low = (uint32_t)key_word(context, key, subject)};
}

static struct key_value process_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){.low = key_word(context, key, subject) >> 32};
}

static void add_task(const struct key_context *context, uint64_t tid, struct strbuf *text)
{
	uint32_t row = key_table_find(&context->thread_names, &tid);
	uint64_t name = row == NO_ID ? NO_ID : *key_table_values(&context->thread_names, row);
	strbuf_printf(text, "%7d:%s", (int32_t)tid,
	              task_name(session_part(context->profile->session, name >> 32)->timeline,
	                        (uint32_t)name, (int32_t)tid));
}

static void format_thread(KEY_FORMAT_PARAMETERS)
{
	add_task(context, (uint32_t)key_word(context, key, subject), text);
}

static void format_process(KEY_FORMAT_PARAMETERS)
{
	add_task(context, key_word(context, key, subject) >> 32, text);
}

static void format_cpu(KEY_FORMAT_PARAMETERS)
{
	strbuf_printf(text, "%.3d", (int32_t)key_word(context, key, subject));
}

static void format_socket(KEY_FORMAT_PARAMETERS)
{
	uint64_t cpu = key_word(context, key, subject);
	strbuf_printf(text, "%.3d",
	              cpu < context->sockets.count ? (int32_t)context->sockets.items[cpu] : -1);
}

static void format_cgroup(KEY_FORMAT_PARAMETERS)
{
	uint64_t id = key_word(context, key, subject);
	const struct session *session = context->profile->session;
	const char *path = NULL;
	for (size_t i = 0; !path && i < session_part_count(session); i++)
		path = timeline_cgroup(session_part(session, i)->timeline, id);
	strbuf_puts(text, path ? path : id ? "unknown" : "N/A");
}

static void format_cgroup_namespace(KEY_FORMAT_PARAMETERS)
{
	uint64_t id = key_word(context, key, subject);
	strbuf_printf(text, "%u/0x%x", (unsigned)(id >> 32), (unsigned)id);
}

const struct sort_key task_keys[] = {
    {"pid", "    Pid:Command", DIM_THREAD, .traits = KEY_ASCENDING | KEY_BY_THREAD,
     .value = thread_value, .format = format_thread},
    {"tgid", "   Tgid:Command", DIM_THREAD, .traits = KEY_ASCENDING | KEY_BY_PROCESS,
     .value = process_value, .format = format_process},
    {"tid", "    Tid:Command", DIM_THREAD, .traits = KEY_ASCENDING | KEY_BY_THREAD,
     .value = thread_value, .format = format_thread},
    {"comm", "Command", DIM_COMM, .traits = KEY_BY_COMMAND, .value = word_value,
     .format = format_comm},
    {"comm_nodigit", "CommandNoDigit", DIM_COMM, .format = format_comm_without_digits},
    {"cpu", "CPU", DIM_CPU, .traits = KEY_ASCENDING | KEY_RIGHT_ALIGNED | KEY_FIXED_WIDTH,
     .value = word_value, .format = format_cpu},
    {"socket", "Socket", DIM_CPU, .traits = KEY_RIGHT_ALIGNED, .format = format_socket},
    {"cgroup", "Cgroup", DIM_CGROUP, .traits = KEY_RAGGED, .format = format_cgroup},
    {"cgroup_id", "cgroup id (dev/inode)", DIM_CGROUP_NAMESPACE,
     .traits = KEY_DESCENDING | KEY_RAGGED, .value = word_value, .format = format_cgroup_namespace},
    {0},
};
