/* The targets for the small languages of options and for compilers' records. No event is opened. */
#include "cli/config.h"
#include "fuzz/fuzz.h"
#include "image/remarks.h"
#include "record/control.h"
#include "trace/itrace.h"

#include <fcntl.h>

static void read_as_events(const char *text, struct runtime *runtime)
{
	struct host host;
	host_open(&host, runtime);
	selector_vec events = {0};
	error_free(selectors_parse(&events, &host, text));
	vec_each (event, &events)
		fuzz_use_text(event->name);
	selectors_free(&events);
	host_close(&host);
}

void read_event_words(struct bytes input)
{
	AUTO_FREE char *text = xstrndup(input.size ? (const char *)input.data : "", input.size);
	AUTO(runtime_free) struct runtime runtime;
	runtime_init(&runtime, 1);
	read_as_events(text, &runtime);
	error_free(stack_request_parse(text, &(struct stack_request){0}));
	error_free(branch_filter_parse(text, &(uint64_t){0}));
	error_free(itrace_parse(&(struct itrace_options){0}, text, false));
	AUTO(config_free) struct config config = {0};
	fuzz_write("perfconfig", input);
	error_free(config_load(&config, &runtime));
}

/* A file stands for the channel: it is always ready, and ends as when the writers have gone. */
void read_control(struct bytes input)
{
	AUTO(runtime_free) struct runtime runtime;
	runtime_init(&runtime, 1);
	struct selector group[] = {{.name = "cycles"}, {.name = "faults", .is_member = true}};
	selector_vec events = {.items = group, .count = ARRAY_COUNT(group)};
	fuzz_write("commands", input);
	struct control control = {.fd = open("commands", O_RDONLY | O_CLOEXEC),
	                          .ack_fd = open("/dev/null", O_WRONLY | O_CLOEXEC)};
	FUZZ_CHECK(control.fd >= 0);
	for (size_t calls = 0; control.fd >= 0; calls++) {
		FUZZ_CHECK(calls <= input.size);
		enum control_command command = control_next(&control, &events, &runtime);
		FUZZ_CHECK(command <= CONTROL_PING);
		if (command)
			control_acknowledge(&control, &runtime);
	}
	control_close(&control);
}

static void use_remark(void *context, const struct remark *remark)
{
	(void)context;
	fuzz_use_text(remark->file);
	fuzz_use_text(remark->callee);
	fuzz_use_text(remark->reason);
}

void read_remarks(struct bytes input)
{
	error_free(remarks_read_clang(input, use_remark, NULL));
	error_free(remarks_read_gcc(input, use_remark, NULL));
}
