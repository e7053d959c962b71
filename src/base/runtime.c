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
	pthread_mutex_destroy(&runtime->lock);
}

void runtime_say(struct runtime *runtime, enum severity severity, const char *format, ...)
{
	struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&text, format);
	LOCK_SCOPE(&runtime->lock);
	vec_push(&runtime->messages, (struct message){severity, strbuf_take(&text)});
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
	message_vec distinct = {0};
	vec_sort(&runtime->messages, compare_messages);
	vec_each (message, &runtime->messages) {
		if (distinct.count && compare_messages(vec_last(&distinct), message) == 0)
			free(message->text);
		else
			vec_push(&distinct, *message);
	}
	vec_free(&runtime->messages);
	return distinct;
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
