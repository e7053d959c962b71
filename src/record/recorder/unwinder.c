#include "record/recorder/unwinder.h"

#include "base/risky_call.h"
#include "image/search/held_files.h"
#include "record/events/stack_copies.h"
#include "record/recorder/guesses.h"
#include "timeline/live.h"

enum {
	/* Copies that a reader may do better with take this much, and a tenth of the rest. */
	KEPT_AT_FIRST = 8 << 20,
	KEPT_SHARE = 10,
	SPARE_IMAGES = 256, /* so many may be added before those that are gone are forgotten */
	TAIL_WORDS = 5,     /* the mark, three sizes and padding */
};

struct recorder_unwinder {
	const selector_vec *selectors;
	bool keeps_all_copies;
	struct runtime quiet; /* what is wrong with a binary is for the reader to say */
	struct recording layout;
	struct sample_reader reader;
	struct image_set *images;
	uint32_t lasting_images; /* how many were left when the others were last forgotten */
	struct held_files held;
	struct live_spaces *spaces;
	struct stack_plan *plan;
	struct stack_walker *walker;
	u64_vec chain, completed_chain;
	struct guesses guesses;
	uint64_t written_bytes, kept_bytes;
};

static void start_walking(struct recorder_unwinder *unwinder)
{
	struct stack_options options = {.max_depth = DEFAULT_MAX_STACK};
	unwinder->plan =
	    stack_plan_new(&unwinder->layout, unwinder->images, &options, &unwinder->quiet);
	unwinder->walker = stack_walker_new(unwinder->plan);
}

struct error *unwinder_open(struct recorder_unwinder **result, const selector_vec *selectors,
                            const struct event *events, bool keeps_all_copies)
{
	struct recorder_unwinder *unwinder = *result = NEW(struct recorder_unwinder);
	struct recording *layout = &unwinder->layout;
	unwinder->selectors = selectors;
	unwinder->keeps_all_copies = keeps_all_copies;
	runtime_init(&unwinder->quiet, 1);
	TRY(recording_of_events(layout, "the kernel's buffer", events, selectors->count,
	                        &unwinder->quiet));
	layout->arch = host_arch();
	sample_reader_init(&unwinder->reader, layout);
	unwinder->images = image_set_of_running_programs(layout->arch, &unwinder->quiet);
	unwinder->spaces = live_spaces_new(layout, unwinder->images);
	start_walking(unwinder);
	return NULL;
}

void unwinder_close(struct recorder_unwinder **handle)
{
	struct recorder_unwinder *unwinder = *handle;
	if (!unwinder)
		return;
	stack_walker_free(unwinder->walker);
	stack_plan_free(unwinder->plan);
	live_spaces_free(unwinder->spaces);
	image_set_free(unwinder->images);
	held_files_free(&unwinder->held);
	sample_reader_free(&unwinder->reader);
	recording_close(&unwinder->layout);
	runtime_free(&unwinder->quiet);
	vec_free(&unwinder->chain);
	vec_free(&unwinder->completed_chain);
	guesses_free(&unwinder->guesses);
	free(unwinder);
	*handle = NULL;
}

const struct recording *unwinder_kernel_layout(const struct recorder_unwinder *unwinder)
{
	return &unwinder->layout;
}

/* A walker remembers mappings, so it must go when they have moved. */
static void renew_walker(struct recorder_unwinder *unwinder)
{
	stack_walker_free(unwinder->walker);
	unwinder->walker = stack_walker_new(unwinder->plan);
}

/* An endless recording must not keep every binary that has ever run, nor its deleted file. */
static void forget_images(struct recorder_unwinder *unwinder)
{
	struct image_set *images = image_set_of_running_programs(host_arch(), &unwinder->quiet);
	live_spaces_move(unwinder->spaces, images);
	stack_walker_free(unwinder->walker);
	stack_plan_free(unwinder->plan);
	image_set_free(unwinder->images);
	runtime_free(&unwinder->quiet);
	runtime_init(&unwinder->quiet, 1);
	unwinder->images = images;
	unwinder->lasting_images = image_set_count(images);
	held_files_update(&unwinder->held, images);
	start_walking(unwinder);
}

static void follow(struct recorder_unwinder *unwinder, const struct record *record)
{
	uint32_t known = image_set_count(unwinder->images);
	if (live_spaces_follow(unwinder->spaces, record))
		renew_walker(unwinder);
	lost_pages_tolerate(true);
	for (; known < image_set_count(unwinder->images); known++)
		held_files_add(&unwinder->held, image_set_get(unwinder->images, known));
	if (known > 2 * unwinder->lasting_images + SPARE_IMAGES)
		forget_images(unwinder);
	lost_pages_tolerate(false);
}

static struct bytes record_at(const uint8_t *start)
{
	return (struct bytes){start, load_u16(start + 6, false)};
}

void unwinder_follow(struct recorder_unwinder *unwinder, struct bytes records)
{
	for (size_t at = 0; at < records.size; at += record_at(records.data + at).size) {
		struct record record = record_in_memory(record_at(records.data + at));
		follow(unwinder, &record);
	}
}

static struct made_chain add_user_part(struct recorder_unwinder *unwinder,
                                       const struct sample *sample, bool is_short, u64_vec *chain)
{
	if (live_spaces_place_code(unwinder->spaces, sample->pid, sample->time))
		renew_walker(unwinder);
	struct task_state task = {.pid = sample->pid,
	                          .tid = sample->tid,
	                          .space = live_spaces_of(unwinder->spaces, sample->pid)};
	vec_push(chain, CONTEXT_USER);
	size_t first = chain->count;
	lost_pages_tolerate(true);
	struct made_chain made = stack_make_chain(
	    unwinder->walker, live_spaces_reader(unwinder->spaces), &task, sample, is_short, chain);
	lost_pages_tolerate(false);
	chain->count -= chain->count == first;
	return made;
}

enum chain_cut unwinder_unwind(struct recorder_unwinder *unwinder, const struct sample *thread,
                               u64_vec *chain)
{
	struct sample sample = {.pid = thread->pid,
	                        .tid = thread->tid,
	                        .mode = MODE_USER,
	                        .user_registers = thread->user_registers,
	                        .user_stack = thread->user_stack,
	                        .user_stack_space = thread->user_stack_space};
	return add_user_part(unwinder, &sample, false, chain).cut;
}

static bool keeps_copy(struct recorder_unwinder *unwinder, const struct sample *sample,
                       struct made_chain made)
{
	uint64_t total = unwinder->kept_bytes + sample->user_stack.size;
	if (!unwinder->keeps_all_copies &&
	    (!made.may_improve || total > KEPT_AT_FIRST + unwinder->written_bytes / KEPT_SHARE))
		return false;
	unwinder->kept_bytes = total;
	return true;
}

static void add_guess(struct recorder_unwinder *unwinder, const struct event_attr *attr,
                      struct sample sample, const struct completion *completion)
{
	u64_vec *chain = &unwinder->completed_chain;
	vec_resize(chain, completion->joint + completion->caller_count);
	memcpy(chain->items, sample.chain, 8 * completion->joint);
	memcpy(chain->items + completion->joint, completion->callers, 8 * completion->caller_count);
	sample.chain = chain->items;
	sample.chain_count = chain->count;
	sample.chain_cut = CUT_NONE;
	sample.user_stack.size = 0;
	encode_sample(guesses_add(&unwinder->guesses, &sample, completion->caller_count), attr,
	              &sample);
}

static void convert_sample(struct recorder_unwinder *unwinder, size_t record_size)
{
	struct sample sample = unwinder->reader.sample;
	struct event_attr attr = unwinder->layout.events.items[sample.event].attr;
	u64_vec *chain = &unwinder->chain;
	size_t other_fields = record_size - sample.user_stack_space - 8 * (size_t)sample.chain_count;
	size_t room = (RECORD_MAX_SIZE - other_fields) / 8 - TAIL_WORDS;
	if (sample.user_stack.size < sample.user_stack_space)
		sample.user_stack_space = attr.sample_stack_user;
	chain->count = 0;
	for (uint32_t i = 0; i < sample.chain_count && sample.chain[i] != CONTEXT_USER; i++)
		vec_push(chain, sample.chain[i]);
	struct made_chain made =
	    add_user_part(unwinder, &sample, attr.sample_stack_user <= SHORT_STACK_COPY, chain);
	if (chain->count > room) {
		chain->count = room;
		made.cut = CUT_TOO_DEEP;
	}
	sample.chain = chain->items;
	sample.chain_count = chain->count;
	sample.chain_cut = made.cut;
	sample.user_stack.size = MIN(sample.user_stack.size, 8 * (room - chain->count));
	if (!keeps_copy(unwinder, &sample, made))
		sample.user_stack.size = 0;
	selector_mark_unwound(&unwinder->selectors->items[sample.event], &attr);
	const struct completion *completion = &made.completion;
	guesses_judge(&unwinder->guesses, sample.tid, completion);
	if (completion->caller_count && completion->joint + completion->caller_count <= room)
		add_guess(unwinder, &attr, sample, completion);
	struct encoder *out = &unwinder->guesses.records;
	size_t begin = out->bytes.size;
	encode_sample(out, &attr, &sample);
	unwinder->written_bytes += out->bytes.size - begin - sample.user_stack.size;
}

struct bytes unwinder_convert(struct recorder_unwinder *unwinder,
                              const struct queued_records *queued)
{
	live_spaces_read_dumps(unwinder->spaces);
	vec_each (next, &queued->order) {
		struct bytes whole = record_at((const uint8_t *)queued->bytes.data + next->value);
		struct record record = record_in_memory(whole);
		if (sample_parse_quietly(&unwinder->reader, &record) &&
		    unwinder->selectors->items[unwinder->reader.sample.event].is_unwound) {
			convert_sample(unwinder, whole.size);
		} else {
			follow(unwinder, &record);
			strbuf_add(&unwinder->guesses.records.bytes, whole.data, whole.size);
		}
	}
	uint64_t now = queued->order.count ? vec_last(&queued->order)->key : 0;
	return guesses_release(&unwinder->guesses, now - MIN(now, LONGEST_GUESS));
}

struct bytes unwinder_flush(struct recorder_unwinder *unwinder)
{
	return guesses_release(&unwinder->guesses, UINT64_MAX);
}
