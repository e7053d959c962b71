/* The targets for the small languages of options and for compilers' records. No event is opened. */
#include "cli/config.h"
#include "fuzz/fuzz.h"
#include "image/remarks.h"
#include "record/events/selector.h"
#include "trace/itrace.h"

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
