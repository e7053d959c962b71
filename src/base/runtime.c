#include "base/runtime.h"

#include "base/parallel.h"
#include "base/strbuf.h"

#include <sched.h>
#include <unistd.h>

static unsigned usable_cores(void)
{
	cpu_set_t allowed;
	if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
		return CPU_COUNT(&allowed);
	long online = sysconf(_SC_NPROCESSORS_ONLN);
	return MAX(online, 1);
}

void runtime_init(struct runtime *runtime, unsigned threads)
{
	*runtime = (struct runtime){.threads = threads ? threads : usable_cores()};
	pthread_mutex_init(&runtime->lock, NULL);
}

void runtime_free(struct runtime *runtime)
{
	messages_free(&runtime->messages);
	inputs_free(&runtime->inputs);
	interner_free(&runtime->queued);
	interner_free(&runtime->recordings);
	pthread_mutex_destroy(&runtime->lock);
}

void runtime_add_recording(struct runtime *runtime, const char *path)
{
	LOCK_SCOPE(&runtime->lock);
	interner_add_string(&runtime->recordings, path);
}

/* The key is a byte for the severity, and then the text. */
static void queue(struct runtime *runtime, const char *path, struct strbuf *key)
{
	LOCK_SCOPE(&runtime->lock);
	uint32_t id = interner_add(&runtime->queued, key->data, key->size);
	if (id == runtime->messages.count)
		vec_push(&runtime->messages, (struct message){.severity = (uint8_t)key->data[0],
		                                              xstrdup(strbuf_string(key) + 1),
		                                              NO_ID,
		                                              NO_ID});
	struct message *message = &runtime->messages.items[id];
	uint32_t recording = path ? interner_find(&runtime->recordings, path, strlen(path)) : NO_ID;
	if (recording == NO_ID || recording == message->last || recording == message->first)
		return;
	message->first = MIN(message->first, recording);
	message->last = recording;
	message->recordings++;
}

void runtime_say(struct runtime *runtime, enum severity severity, const char *format, ...)
{
	if (severity == SEVERITY_DETAIL && runtime->skips_details)
		return;
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_putc(&key, (char)severity);
	STRBUF_PRINT_ARGUMENTS(&key, format);
	queue(runtime, NULL, &key);
}

void runtime_say_about(struct runtime *runtime, const char *path, enum severity severity,
                       const char *format, ...)
{
	if (severity == SEVERITY_DETAIL && runtime->skips_details)
		return;
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_putc(&key, (char)severity);
	STRBUF_PRINT_ARGUMENTS(&key, format);
	queue(runtime, path, &key);
}

void runtime_say_error(struct runtime *runtime, enum severity severity, struct error *error)
{
	if (error)
		runtime_say(runtime, severity, "%s", error->message);
	error_free(error);
}

static int compare_messages(const void *left, const void *right)
{
	const struct message *a = left, *b = right;
	return a->severity != b->severity ? COMPARE(a->severity, b->severity)
	                                  : strcmp(a->text, b->text);
}

static void name_recordings(const struct runtime *runtime, struct message *message)
{
	if (!message->recordings || message->recordings >= runtime->recordings.entries.count)
		return;
	AUTO_FREE char *text = message->text;
	const char *first = interner_string(&runtime->recordings, message->first);
	message->text = message->recordings == 1
	                    ? xasprintf("%s: %s", first, text)
	                    : xasprintf("%s and %u more: %s", first, message->recordings - 1, text);
}

message_vec runtime_take_messages(struct runtime *runtime)
{
	LOCK_SCOPE(&runtime->lock);
	message_vec taken = runtime->messages;
	runtime->messages = (message_vec){0};
	interner_free(&runtime->queued);
	vec_each (message, &taken)
		name_recordings(runtime, message);
	vec_sort(&taken, compare_messages);
	return taken;
}

void messages_free(message_vec *messages)
{
	vec_each (message, messages)
		free(message->text);
	vec_free(messages);
}

void progress_begin(struct runtime *runtime, const char *stage, uint64_t total)
{
	runtime->done = 0;
	runtime->total = total;
	runtime->stage = stage;
}
