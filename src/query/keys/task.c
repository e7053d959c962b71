/* Keys for who ran, and where. */
#include "query/keys/keys.h"

#include "perfdata/waits.h"

#include <ctype.h>

static const char *comm_of(const struct key_context *context, struct subject subject)
{
	return profile_comm(context->profile, bucket_get(context->profile, subject.bucket, DIM_COMM));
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

static uint64_t task_id(KEY_NUMBER_PARAMETERS)
{
	return (uint32_t)(key_word(context, key, subject) >> (key->traits & KEY_BY_PROCESS ? 32 : 0));
}

static struct key_value task_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){.low = task_id(context, key, subject)};
}

const char *key_task_name(const struct key_context *context, int32_t tid, struct name_room *room)
{
	uint32_t row = key_table_find(&context->thread_names, &(uint64_t){(uint32_t)tid});
	uint64_t name = row == NO_ID ? NO_ID : *key_table_values(&context->thread_names, row);
	return task_name_in(session_part(context->profile->session, name >> 32)->timeline,
	                    (uint32_t)name, tid, room);
}

static void format_task(KEY_FORMAT_PARAMETERS)
{
	int32_t id = (int32_t)task_id(context, key, subject);
	strbuf_printf(text, "%7d:%s", id, key_task_name(context, id, &(struct name_room){0}));
}

static uint64_t cpu_number(KEY_NUMBER_PARAMETERS)
{
	int32_t cpu = (int32_t)key_word(context, key, subject);
	return cpu < 0 ? UNKNOWN_NUMBER : (uint64_t)cpu;
}

static uint64_t socket_number(KEY_NUMBER_PARAMETERS)
{
	uint64_t cpu = key_word(context, key, subject);
	int32_t socket = cpu < context->sockets.count ? (int32_t)context->sockets.items[cpu] : -1;
	return socket < 0 ? UNKNOWN_NUMBER : (uint64_t)socket;
}

static void format_three_digits(KEY_FORMAT_PARAMETERS)
{
	strbuf_printf(text, "%.3d", (int32_t)key->number(context, key, subject));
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

static void format_wait(KEY_FORMAT_PARAMETERS)
{
	strbuf_puts(text, wait_kind_name(key_word(context, key, subject)));
}

#define TASK_KEY(by)                                                            \
	.traits = KEY_ASCENDING | (by), .value = task_value, .format = format_task, \
	.type = KEY_TYPE_TASK, .number = task_id

const struct sort_key task_keys[] = {
    {"pid", "    Pid:Command", DIM_THREAD, TASK_KEY(KEY_BY_THREAD)},
    {"tgid", "   Tgid:Command", DIM_THREAD, TASK_KEY(KEY_BY_PROCESS)},
    {"tid", "    Tid:Command", DIM_THREAD, TASK_KEY(KEY_BY_THREAD)},
    {"comm", "Command", DIM_COMM, .traits = KEY_BY_COMMAND, .value = word_value,
     .format = format_comm},
    {"comm_nodigit", "CommandNoDigit", DIM_COMM, .format = format_comm_without_digits},
    {"cpu", "CPU", DIM_CPU, .traits = KEY_ASCENDING | KEY_RIGHT_ALIGNED | KEY_FIXED_WIDTH,
     .value = word_value, NUMBER_KEY(cpu_number, format_three_digits)},
    {"socket", "Socket", DIM_CPU, .traits = KEY_RIGHT_ALIGNED,
     NUMBER_KEY(socket_number, format_three_digits)},
    {"cgroup", "Cgroup", DIM_CGROUP, .traits = KEY_RAGGED, .format = format_cgroup},
    {"cgroup_id", "cgroup id (dev/inode)", DIM_CGROUP_NAMESPACE,
     .traits = KEY_DESCENDING | KEY_RAGGED, .value = word_value, .format = format_cgroup_namespace},
    {"wait", "Wait", DIM_WAIT, .value = word_value, .format = format_wait},
    {0},
};
