/* A scan counts what its selection says, on seeded recordings and for any number of threads. */
#include "base/file.h"
#include "perfdata/writer.h"
#include "query/scan/profile.h"
#include "support/support.h"

#include <stdio.h>

enum {
	EVENTS = 3, /* a group of two, and one alone */
	SAMPLES = 3000,
	THREADS = 5,
	CPUS = 4,
};

struct trial {
	struct sample samples[SAMPLES];
	struct runtime runtime;
	struct session session;
	int fd;
	char path[64];
};

static void write_recording(struct trial *trial, struct generator *random)
{
	struct event events[EVENTS];
	for (uint32_t i = 0; i < EVENTS; i++) {
		events[i] = (struct event){.name = "cycles", .leader = i & 2, .group_size = i ? 1 : 2};
		events[i].attr =
		    (struct event_attr){.size = 128,
		                        .sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID |
		                                       SAMPLE_TIME | SAMPLE_CPU | SAMPLE_PERIOD};
		vec_push(&events[i].ids, 10 + i);
	}
	AUTO(writer_free) struct writer writer;
	writer_init(&writer, trial->fd, trial->path, &(struct writer_options){0});
	assert_ok(writer_begin(&writer, events, EVENTS));
	for (size_t i = 0; i < SAMPLES; i++) {
		struct sample *sample = &trial->samples[i];
		*sample = (struct sample){
		    .event = random_below(random, EVENTS), .mode = MODE_USER, .time = 1 + i, .pid = 1};
		sample->id = 10 + sample->event;
		sample->ip = 0x1000 + random_below(random, 8);
		sample->tid = 1 + (int32_t)random_below(random, THREADS);
		sample->cpu = (int32_t)random_below(random, CPUS);
		sample->period = 1 + random_below(random, 1000);
		encode_sample(&writer.records, &events[sample->event].attr, sample);
	}
	assert_ok(writer_finish(&writer));
	for (size_t i = 0; i < EVENTS; i++)
		vec_free(&events[i].ids);
}

static int open_trial(void **state)
{
	struct trial *trial = *state = NEW(struct trial);
	assert_ok(file_open_temporary(&trial->fd));
	snprintf(trial->path, sizeof trial->path, "/proc/self/fd/%d", trial->fd);
	write_recording(trial, &(struct generator){7});
	runtime_init(&trial->runtime, 3);
	assert_ok(session_open(&trial->session, &(struct session_options){.path = trial->path},
	                       &trial->runtime));
	return 0;
}

static int close_trial(void **state)
{
	struct trial *trial = *state;
	session_close(&trial->session);
	runtime_free(&trial->runtime);
	close_fd(&trial->fd);
	free(trial);
	return 0;
}

static void count_observed(void *context, unsigned worker, struct timeline_reader *timeline,
                           const struct task_state *task, const struct sample *sample)
{
	(void)worker, (void)timeline, (void)task;
	__atomic_fetch_add((uint64_t *)context + sample->event, sample->period, __ATOMIC_RELAXED);
}

static void check_selection(struct trial *trial, struct generator *random)
{
	int cpu = (int)random_below(random, CPUS), tid = 1 + (int)random_below(random, THREADS);
	uint64_t start = random_below(random, SAMPLES), ip = 0x1000 + random_below(random, 8);
	uint64_t used = random_below(random, 16);
	AUTO_FREE char *cpus = xasprintf("0-%d", cpu), *tids = xasprintf("%d,9", tid);
	AUTO_FREE char *time = xasprintf("0.%09d,", (int)start),
	               *symbols = xasprintf("0x%x", (unsigned)ip);
	struct selection_options options = {.cpus = used & 1 ? cpus : NULL,
	                                    .time = used & 2 ? time : NULL,
	                                    .tids = used & 4 ? tids : NULL,
	                                    .symbols = used & 8 ? symbols : NULL};
	struct event_totals expected[EVENTS] = {0};
	for (const struct sample *sample = trial->samples; sample < trial->samples + SAMPLES;
	     sample++) {
		if ((options.cpus && sample->cpu > cpu) || (options.time && sample->time < start))
			continue;
		counts_add(&expected[sample->event].all, (struct counts){1, sample->period});
		if ((!options.tids || sample->tid == tid) && (!options.symbols || sample->ip == ip))
			counts_add(&expected[sample->event].shown, (struct counts){1, sample->period});
	}

	AUTO(selection_free) struct selection selection;
	assert_ok(selection_parse(&selection, &options, &trial->session));
	AUTO(profile_free) struct profile early = {0}, late = {0}, empty = {0};
	assert_ok(profile_build(&early, &trial->session, &(struct query){.selection = &selection}));
	assert_memory_equal(early.totals, expected, sizeof expected);

	struct selection of_totals = selection_of_totals(&selection);
	assert_ok(
	    profile_build(&late, &trial->session,
	                  &(struct query){selection_dimensions(&selection), .selection = &of_totals}));
	profile_narrow(&late, &selection);
	assert_memory_equal(late.totals, expected, sizeof expected);

	uint64_t observed[EVENTS] = {0}, counted[EVENTS] = {0};
	struct scan_observer observer = {count_observed, observed, .is_all_that_counts = true};
	assert_ok(profile_build(&empty, &trial->session,
	                        &(struct query){.selection = &selection, .observer = observer}));
	for (size_t bucket = 0; bucket < early.bucket_count; bucket++)
		counted[bucket_get(&early, bucket, DIM_EVENT)] += bucket_counts(&early, bucket).period;
	for (size_t event = 0; event < EVENTS; event++) {
		assert_int_equal(observed[event], expected[event].shown.period);
		assert_int_equal(counted[event], expected[event].shown.period);
	}
}

static void samples_and_keys_are_judged_alike(void **state)
{
	struct trial *trial = *state;
	struct generator random = {1};
	for (unsigned round = 0; round < 60; round++) {
		trial->runtime.threads = 1 + round % 3;
		check_selection(trial, &random);
	}
}

static void a_narrowed_selection_describes_itself(void **state)
{
	struct trial *trial = *state;
	AUTO(selection_free) struct selection given, zoom = {.symbol_text = "parse"};
	assert_ok(selection_parse(
	    &given,
	    &(struct selection_options){.comms = "a,b", .tids = "1-4", .dsos = "c", .caller = "main"},
	    &trial->session));
	vec_push(&zoom.tids, (struct range){2, 2});
	struct selection narrowed = selection_narrowed(&given, &zoom);
	AUTO(strbuf_free) struct strbuf text = {0};
	selection_describe(&narrowed, &text);
	assert_string_equal(strbuf_string(&text), "only command a,b, only thread 2, only binary c, "
	                                          "only symbols with 'parse', only under main");
	narrowed = selection_of_any_code(&narrowed);
	text.size = 0;
	selection_describe(&narrowed, &text);
	assert_string_equal(strbuf_string(&text), "only command a,b, only thread 2, only under main");
}

static void events_are_grouped(void **state)
{
	static const uint32_t leaders[][EVENTS] = {[GROUPS_RECORDED] = {0, 0, 2},
	                                           [GROUPS_NONE] = {0, 1, 2},
	                                           [GROUPS_ALL] = {0, 0, 0},
	                                           [GROUPS_FORCED] = {0, 0, 0}};
	struct session *session = &((struct trial *)*state)->session;
	for (size_t grouping = 0; grouping < ARRAY_COUNT(leaders); grouping++) {
		AUTO(selection_free) struct selection selection;
		assert_ok(selection_parse(&selection, &(struct selection_options){.grouping = grouping},
		                          session));
		for (uint32_t event = 0; event < EVENTS; event++)
			assert_int_equal(selection_leader(&selection, session, event),
			                 leaders[grouping][event]);
	}
}

static void what_the_recording_lacks_is_named(void **state)
{
	struct session *session = &((struct trial *)*state)->session;
	AUTO(selection_free) struct selection selection;
	assert_error(
	    selection_parse(&selection, &(struct selection_options){.parallelism = "2"}, session),
	    "--switch-events");
	AUTO(profile_free) struct profile under = {0}, exact = {0};
	assert_error(profile_build(&under, session,
	                           &(struct query){.selection = &(struct selection){.caller = "main"}}),
	             "record with -g");
	assert_error(profile_build(&exact, session, &(struct query){.unit = UNIT_EXACT}),
	             "no instruction trace");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(samples_and_keys_are_judged_alike),
	    cmocka_unit_test(a_narrowed_selection_describes_itself),
	    cmocka_unit_test(events_are_grouped),
	    cmocka_unit_test(what_the_recording_lacks_is_named),
	};
	return cmocka_run_group_tests(tests, open_trial, close_trial);
}
