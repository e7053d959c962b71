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
	pthread_mutex_destroy(&runtime->lock);
}

void runtime_say(struct runtime *runtime, enum severity severity, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_putc(&key, (char)severity);
	STRBUF_PRINT_ARGUMENTS(&key, format);
	LOCK_SCOPE(&runtime->lock);
	if (interner_add(&runtime->queued, key.data, key.size) == runtime->messages.count)
		vec_push(&runtime->messages, (struct message){severity, xstrdup(strbuf_string(&key) + 1)});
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

message_vec runtime_take_messages(struct runtime *runtime)
{
	LOCK_SCOPE(&runtime->lock);
	message_vec taken = runtime->messages;
	runtime->messages = (message_vec){0};
	interner_free(&runtime->queued);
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
