#include "query/wall.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "perfdata/run_times.h"
#include "timeline/task_name.h"

#include <stdio.h>

enum {
	/* In nanoseconds on a CPU. In a shorter stretch, chance would pass for time in the kernel. */
	SHORTEST_STRETCH = 20000000,
	SPREAD_KERNEL_RATIO = 5,
	IDLE_RATIO = 50, /* a thread is idle if the busiest ran this many times as long */
	IDLE_SHARE = 5,  /* idle threads together have at most one part in so many of the CPU time */
	MOST_PIECES = 1000,
	FRAME_NAME_SIZE = 32,
};

static void name_frame(unsigned frame, char name[FRAME_NAME_SIZE])
{
	snprintf(name, FRAME_NAME_SIZE, "[%s]",
	         frame == FRAME_IN_KERNEL     ? "in the kernel"
	         : frame == FRAME_NOT_SAMPLED ? "not sampled"
	                                      : wait_kind_name(frame));
}

void wall_add_images(struct image_set *images)
{
	for (unsigned frame = FRAME_OF_SAMPLE + 1; frame < WALL_FRAMES; frame++) {
		char name[FRAME_NAME_SIZE];
		name_frame(frame, name);
		image_set_add(images, &(struct image_identity){IMAGE_KSYMBOL, name, .size = 1});
	}
}

static unsigned frame_of_image(const struct image *image)
{
	const struct image_identity *identity = image_identity(image);
	for (unsigned frame = FRAME_OF_SAMPLE + 1;
	     identity->kind == IMAGE_KSYMBOL && !identity->load_address && frame < WALL_FRAMES;
	     frame++) {
		char name[FRAME_NAME_SIZE];
		name_frame(frame, name);
		if (text_equal(name, identity->name))
			return frame;
	}
	return FRAME_OF_SAMPLE;
}

enum wait_kind wall_kind_of_image(const struct image *image)
{
	return wall_part_kind((struct wall_part){.frame = frame_of_image(image)});
}

static void find_images(struct wall *wall)
{
	const struct image_set *images = wall->session->images;
	for (uint32_t id = image_set_count(images); id--;)
		wall->frames[frame_of_image(image_set_get(images, id))] =
		    (struct mapping){.end = 1, .image = id};
}

struct wall_part wall_part_cut(struct wall_part *part, uint64_t quantum,
                               const struct selection *selection)
{
	struct wall_part piece = *part;
	if (!part->is_span || part->length > part->time) {
		part->length = 0;
		return piece;
	}
	uint64_t start = part->time - part->length, last = part->time - 1;
	/* The pieces grow with what is left, so that no part makes very many. */
	while (quantum && (quantum < SHORT_WAIT || part->length / quantum > MOST_PIECES))
		quantum *= 2;
	if (quantum)
		last = start + MIN(last - start, quantum - 1 - start % quantum);
	vec_each (range, &selection->times) {
		if (range->first > start)
			last = MIN(last, range->first - 1);
		if (range->last >= start)
			last = MIN(last, range->last);
	}
	piece.time = last;
	piece.length = last + 1 - start;
	part->length -= piece.length;
	return piece;
}

static struct wall_thread *add_thread(struct wall *wall, int32_t pid, int32_t tid, uint64_t time)
{
	uint32_t id = key_table_add(&wall->thread_ids, &(uint64_t){(uint32_t)tid});
	if (id == wall->threads.count)
		vec_push(&wall->threads, (struct wall_thread){.pid = pid, .tid = tid});
	struct wall_thread *thread = &wall->threads.items[id];
	thread->last_time = MAX(thread->last_time, time);
	return thread;
}

static struct wall_window *find_window(const struct wall *wall, const struct sample *sample)
{
	uint32_t id = key_table_find(&wall->thread_ids, &(uint64_t){(uint32_t)sample->tid});
	const struct wall_thread *thread = id == NO_ID ? NULL : &wall->threads.items[id];
	if (!thread || !thread->window_count)
		return NULL;
	struct wall_window *windows = wall->windows.items + thread->first_window;
	return windows + count_at_most(windows, thread->window_count - 1, sizeof *windows,
	                               sample->time - (sample->time > 0));
}

/* A hybrid processor has the event once for each kind of core, in the high half of its config. */
static bool is_on_cpu(const struct wall *wall, const struct event *event)
{
	const struct event *chosen = wall->cpu_event;
	return event == chosen ||
	       (chosen && event->attr.type == EVENT_HARDWARE && chosen->attr.type == EVENT_HARDWARE &&
	        event->attr.config != chosen->attr.config &&
	        (uint32_t)event->attr.config == (uint32_t)chosen->attr.config);
}

struct error *wall_visit(const struct wall *wall, struct sample_reader *reader,
                         const struct chunk *chunk, sample_visitor *visit, void *context)
{
	const struct session *session = wall->session;
	if (!wall->switch_waits.pieces.count)
		return sample_reader_visit(reader, chunk, session->runtime, visit, context);
	vec_each (piece, &wall->switch_waits.pieces.items[chunk - session->recording.chunks.items])
		TRY(sample_reader_visit(reader, piece, session->runtime, visit, context));
	return NULL;
}

/* One parallel pass over the samples. */
struct pass {
	struct wall *wall;
	sample_visitor *visit;
	struct pass_worker {
		struct pass *pass;
		struct sample_reader reader;
		struct key_table threads; /* pid << 32 | tid: running, runnable, blocked, the latest time */
	} *workers;
};

static void pass_free(struct pass *pass)
{
	for (unsigned i = 0; i < pass->wall->session->runtime->threads; i++) {
		sample_reader_free(&pass->workers[i].reader);
		key_table_free(&pass->workers[i].threads);
	}
	free(pass->workers);
}

static struct error *visit_chunk(void *context, unsigned worker, size_t index)
{
	struct pass *pass = context;
	const struct session *session = pass->wall->session;
	const struct chunk *chunk = &session->recording.chunks.items[index];
	struct pass_worker *own = &pass->workers[worker];
	TRY(wall_visit(pass->wall, &own->reader, chunk, pass->visit, own));
	recording_release_behind(&session->recording, chunk, session->runtime->threads);
	return NULL;
}

static struct error *pass_run(struct pass *pass)
{
	const struct session *session = pass->wall->session;
	pass->workers = NEW_ARRAY(struct pass_worker, session->runtime->threads);
	for (unsigned i = 0; i < session->runtime->threads; i++) {
		pass->workers[i] = (struct pass_worker){pass, .threads = KEY_TABLE(1, 4)};
		sample_reader_init(&pass->workers[i].reader, &session->recording);
		pass->workers[i].reader.needs_only_first_fields = true;
	}
	return parallel_for(session->runtime->threads, session->recording.chunks.count, visit_chunk,
	                    pass);
}

static void derive_waits(struct wall *wall, uint32_t switch_event, cpu_span_vec *spans)
{
	const struct session *session = wall->session;
	switch_waits_derive(&wall->switch_waits, spans, &session->recording, session->timeline,
	                    switch_event, session->runtime);
	vec_each (wait, &wall->switch_waits.waits) {
		add_thread(wall, wait->pid, wait->tid, wait->end)->blocked += wait->length;
		if (!wait->stack)
			vec_push(&wall->loose,
			         (struct loose_time){
			             wait->pid, wait->tid, {wait->length, WAIT_OTHER, wait->end, true}});
	}
}

static int compare_spans(const void *left, const void *right)
{
	const struct cpu_span *a = left, *b = right;
	return COMPARE(a->tid, b->tid) ?: COMPARE(a->end, b->end);
}

static void make_windows(struct wall *wall, cpu_span_vec *spans)
{
	vec_sort(spans, compare_spans);
	vec_each (span, spans) {
		struct wall_thread *thread = add_thread(wall, span->pid, span->tid, span->end);
		if (!thread->window_count++)
			thread->first_window = wall->windows.count;
		thread->running += span->running;
		thread->runnable += span->runnable;
		vec_push(&wall->windows,
		         (struct wall_window){span->end, span->runnable, .stretch.running = span->running});
	}
}

static struct error *add_up_sample(void *context, const struct sample *sample)
{
	struct pass_worker *own = context;
	const struct wall *wall = own->pass->wall;
	const struct event *event = session_event(wall->session, sample->event);
	bool runs = is_on_cpu(wall, event);
	struct wall_window *window = runs ? find_window(wall, sample) : NULL;
	if (window) {
		__atomic_fetch_add(&window->period, sample->period, __ATOMIC_RELAXED);
	} else if (runs ? !wall->has_spans : event_is_off_cpu(event)) {
		uint64_t *sums = key_table_at(
		    &own->threads, &(uint64_t){(uint64_t)sample->pid << 32 | (uint32_t)sample->tid});
		sums[runs ? 0 : sample->stream_id == WAIT_CPU ? 1 : 2] += sample->period;
		sums[3] = MAX(sums[3], sample->time);
	}
	return NULL;
}

static struct error *add_up_samples(struct wall *wall)
{
	AUTO(pass_free) struct pass pass = {wall, add_up_sample, NULL};
	TRY(pass_run(&pass));
	for (unsigned i = 0; i < wall->session->runtime->threads; i++) {
		const struct key_table *threads = &pass.workers[i].threads;
		for (uint32_t id = 0; id < threads->count; id++) {
			const uint64_t *row = key_table_key(threads, id);
			struct wall_thread *thread =
			    add_thread(wall, (int32_t)(row[0] >> 32), (int32_t)row[0], row[4]);
			thread->running += row[1];
			thread->runnable += row[2];
			thread->blocked += row[3];
		}
	}
	return NULL;
}

static void add_loose(struct wall *wall, const struct wall_thread *thread, struct wall_part part)
{
	if (part.length)
		vec_push(&wall->loose, (struct loose_time){thread->pid, thread->tid, part});
}

/* A preempted thread stays where it is, so its samples just before or after tell the place. Those
 * beyond a wait do not. */
static void move_runnable_to_samples(struct wall *wall, const struct wall_thread *thread,
                                     struct wall_window *windows)
{
	for (size_t first = 0, end; first < thread->window_count; first = end) {
		struct wall_window *sampled = NULL;
		uint64_t unplaced = 0;
		end = first;
		do {
			struct wall_window *window = &windows[end++];
			sampled = window->period ? window : sampled;
			unplaced += window->runnable;
			window->runnable = 0;
			if (sampled) {
				sampled->runnable += unplaced;
				unplaced = 0;
			}
		} while (end < thread->window_count &&
		         windows[end].end - windows[end - 1].end <=
		             windows[end].stretch.running + windows[end].runnable);
		add_loose(wall, thread, (struct wall_part){unplaced, WAIT_CPU, windows[end - 1].end, true});
	}
}

/* Only a clock tells how long user code ran. For other events, the run's share of it must. */
static uint64_t time_in_kernel(const struct wall *wall, const struct wall_stretch *stretch,
                               double run_share)
{
	const struct event *event = wall->cpu_event;
	if (!event || !attr_has(&event->attr, ATTR_EXCLUDE_KERNEL))
		return 0;
	if (!event_is_clock(event))
		return saturated_u64((double)stretch->running * run_share);
	return stretch->period || stretch->running >= SHORTEST_STRETCH
	           ? stretch->running - MIN(stretch->period, stretch->running)
	           : 0;
}

/* Takes out of the stretch the time that its samples do not stand for, and gives it to its windows.
 */
static void settle_stretch(struct wall *wall, const struct wall_thread *thread,
                           struct wall_stretch stretch, struct wall_window *windows, size_t count,
                           double run_share)
{
	uint64_t running = stretch.running, end = windows[count - 1].end, queued = 0;
	uint64_t kernel = MIN(time_in_kernel(wall, &stretch, run_share), running);
	stretch.running -= kernel;
	/* A little is interrupts, faults and brief calls all over the code. Much could be anywhere. */
	if (stretch.period && kernel <= running / SPREAD_KERNEL_RATIO) {
		stretch.kernel = kernel;
		kernel = 0;
	}
	double in_kernel = kernel ? (double)kernel / (double)running : 0;
	for (struct wall_window *window = windows; window < windows + count; window++) {
		uint64_t part = MIN(saturated_u64((double)window->runnable * in_kernel), window->runnable);
		window->runnable -= part;
		queued += part;
		window->stretch = stretch;
	}
	add_loose(wall, thread, (struct wall_part){kernel, FRAME_IN_KERNEL, end, true});
	add_loose(wall, thread, (struct wall_part){queued, WAIT_CPU, end, true});
	if (!stretch.period)
		add_loose(wall, thread, (struct wall_part){stretch.running, FRAME_NOT_SAMPLED, end, true});
}

static void settle_thread(struct wall *wall, const struct wall_thread *thread, double run_share)
{
	struct wall_window *windows = wall->windows.items + thread->first_window;
	move_runnable_to_samples(wall, thread, windows);
	size_t sampled = thread->window_count, first = 0;
	while (sampled && !windows[sampled - 1].period)
		sampled--;
	struct wall_stretch stretch = {0};
	for (size_t end = 1; end <= thread->window_count; end++) {
		stretch.running += windows[end - 1].stretch.running;
		stretch.period += windows[end - 1].period;
		bool is_enough = stretch.period && stretch.running >= SHORTEST_STRETCH;
		if (end == thread->window_count || (is_enough && end < sampled)) {
			settle_stretch(wall, thread, stretch, windows + first, end - first, run_share);
			stretch = (struct wall_stretch){0};
			first = end;
		}
	}
}

static void settle_windows(struct wall *wall)
{
	struct run_times times;
	double run_share = recording_run_times(&wall->session->recording, &times) && times.system
	                       ? (double)times.system / ((double)times.user + (double)times.system)
	                       : 0;
	vec_each (thread, &wall->threads)
		if (thread->window_count)
			settle_thread(wall, thread, run_share);
}

static void add_event(struct wall *wall, struct recording *recording)
{
	struct event event = {
	    .attr = {.type = EVENT_SOFTWARE,
	             .size = sizeof event.attr,
	             .config = SOFTWARE_CPU_CLOCK,
	             .sample_period = 1,
	             .sample_type = SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD},
	    .name = WALL_EVENT_NAME,
	    .leader = wall->event = recording->events.count,
	    .group_size = 1,
	    .synthesized = true,
	    .is_presampled = true};
	vec_each (other, &recording->events)
		event.attr.sample_type |= other->attr.sample_type & SAMPLE_CALLCHAIN;
	vec_push(&recording->events, event);
}

struct error *wall_open(struct session *session)
{
	struct recording *recording = &session->recording;
	struct wall *wall = session->wall = NEW(struct wall);
	*wall = (struct wall){
	    .session = session, .thread_ids = KEY_TABLE(1, 0), .dropped = KEY_TABLE(1, 0)};
	add_event(wall, recording);
	const struct event *waits = NULL;
	uint32_t switch_event = NO_ID;
	bool has_switches = false;
	for (uint32_t id = wall->event; id--;) {
		const struct event *event = &recording->events.items[id];
		has_switches |= attr_has(&event->attr, ATTR_CONTEXT_SWITCH);
		if (event_is_off_cpu(event))
			waits = event;
		else if (event_is_switch(event))
			switch_event = id;
		else if (!event_is_dummy(event))
			wall->cpu_event = event;
	}
	if (session->trace)
		return error_new("--wall: %s holds a hardware trace", recording->path);
	if (!waits && !has_switches)
		return error_new("--wall: %s does not say when threads waited; record with --off-cpu",
		                 recording->path);
	wall->has_spans = !waits || event_samples(waits, SAMPLE_STREAM_ID);
	if (!wall->has_spans &&
	    (event_samples(waits, SAMPLE_RAW) || (wall->cpu_event && !event_is_clock(wall->cpu_event))))
		return error_new("--wall: perf's waits in %s can be weighed only beside cpu-clock, and in "
		                 "the format of Linux 6.15 and earlier; use 'hotlens record --off-cpu'",
		                 recording->path);
	if (!waits && switch_event == NO_ID)
		runtime_say(session->runtime, SEVERITY_NOTE,
		            "%s has no samples of switches, so its waits have no stacks; record with "
		            "--off-cpu",
		            recording->path);
	find_images(wall);
	AUTO_VEC cpu_span_vec spans = {0};
	if (waits)
		recording_read_cpu_spans(recording, &spans);
	else
		derive_waits(wall, switch_event, &spans);
	make_windows(wall, &spans);
	TRY(add_up_samples(wall));
	settle_windows(wall);
	return NULL;
}

void wall_free(struct wall *wall)
{
	if (!wall)
		return;
	key_table_free(&wall->thread_ids);
	vec_free(&wall->threads);
	vec_free(&wall->windows);
	switch_waits_free(&wall->switch_waits);
	vec_free(&wall->loose);
	key_table_free(&wall->dropped);
	free(wall);
}

/* The innermost function that tells decides, but a fault may wait for a disk or a lock too. */
static enum wait_kind kind_by_frames(const struct wall *wall, struct key_table *kinds,
                                     struct timeline_reader *timeline, const struct sample *sample)
{
	enum wait_kind found = WAIT_NONE;
	for (uint32_t i = 0; i < sample->chain_count && sample->chain[i] != CONTEXT_USER; i++) {
		uint64_t address = sample->chain[i], *kind_plus_one = key_table_at(kinds, &address);
		if (!*kind_plus_one) {
			const struct task_state *task =
			    timeline_task(timeline, sample->pid, sample->tid, sample_moment(sample));
			const struct mapping *mapping = timeline_mapping(timeline, task, MODE_KERNEL, address);
			const struct symbol *symbol =
			    mapping && address < CONTEXT_LOWEST
			        ? image_symbol_at_offset(image_set_get(wall->session->images, mapping->image),
			                                 address - mapping->bias)
			        : NULL;
			*kind_plus_one = 1 + (symbol ? wait_kind_of_function(symbol->name) : WAIT_NONE);
		}
		if (!found || *kind_plus_one - 1 == WAIT_FAULT)
			found = *kind_plus_one - 1;
	}
	return found ?: WAIT_OTHER;
}

static bool is_dropped(const struct wall *wall, int32_t tid)
{
	return key_table_find(&wall->dropped, &(uint64_t){(uint32_t)tid}) != NO_ID;
}

size_t wall_weigh(const struct wall *wall, struct key_table *kinds,
                  struct timeline_reader *timeline, const struct sample *sample,
                  struct wall_part parts[MOST_WALL_PARTS])
{
	if (is_dropped(wall, sample->tid))
		return 0;
	const struct event *event = session_event(wall->session, sample->event);
	parts[0] =
	    (struct wall_part){sample->period, FRAME_OF_SAMPLE, sample->time, event_is_off_cpu(event)};
	if (is_on_cpu(wall, event)) {
		const struct wall_window *window = find_window(wall, sample);
		if (!window || !window->period)
			return !wall->has_spans;
		const struct wall_stretch *stretch = &window->stretch;
		const struct wall_part wholes[] = {{stretch->running, .frame = FRAME_OF_SAMPLE},
		                                   {window->runnable, .frame = WAIT_CPU},
		                                   {stretch->kernel, .frame = FRAME_IN_KERNEL}};
		size_t count = 0;
		for (size_t i = 0; i < MOST_WALL_PARTS; i++) {
			uint64_t period = wholes[i].frame == WAIT_CPU ? window->period : stretch->period;
			double share = (double)sample->period / (double)period;
			uint64_t length = saturated_u64((double)wholes[i].length * share + 0.5);
			parts[count] = (struct wall_part){length, wholes[i].frame, sample->time, false};
			count += length > 0;
		}
		return count;
	}
	if (event_is_off_cpu(event)) {
		parts[0].frame = sample->stream_id < WAIT_KINDS ? sample->stream_id : WAIT_OTHER;
	} else {
		const struct wait *wait = switch_waits_find(&wall->switch_waits, sample->position);
		if (!wait || !event_is_switch(event))
			return 0;
		parts[0] = (struct wall_part){wait->length, WAIT_NONE, wait->end, true};
	}
	parts[0].frame = parts[0].frame ?: kind_by_frames(wall, kinds, timeline, sample);
	return 1;
}

static int compare_totals(const void *left, const void *right)
{
	const struct thread_total *a = left, *b = right;
	return COMPARE(b->running, a->running) ?: COMPARE(a->tid, b->tid);
}

/* Threads that hardly ran are the answer if the others lived only briefly, as in a script that
 * sleeps, or if they are so many that their work adds up. */
static void mark_idle_threads(thread_total_vec *threads, uint64_t elapsed)
{
	uint64_t least = threads->count ? threads->items->running / IDLE_RATIO : 0;
	uint64_t running = 0, idle_running = 0, working_lives = 0;
	vec_each (thread, threads) {
		running += thread->running;
		if (thread->running < least)
			idle_running += thread->running;
		else
			working_lives += thread->running + thread->runnable + thread->blocked;
	}
	if (working_lives < elapsed / 2 || idle_running > running / IDLE_SHARE)
		return;
	vec_each (thread, threads)
		thread->is_idle = thread->running < least;
}

void wall_list_threads(const struct session *session, struct arena *arena,
                       thread_total_vec *threads)
{
	uint64_t elapsed = 0;
	for (size_t i = 0; i < session_part_count(session); i++) {
		const struct session *part = session_part(session, i);
		struct timeline_reader timeline;
		timeline_reader_init(&timeline, part->timeline);
		uint64_t longest_life = 0;
		vec_each (thread, &part->wall->threads) {
			longest_life = MAX(longest_life, thread->running + thread->runnable + thread->blocked);
			const struct task_state *task = timeline_task(&timeline, thread->pid, thread->tid,
			                                              (struct moment){thread->last_time, 0});
			const char *name = task_name(part->timeline, task->comm, thread->tid);
			vec_push(threads, (struct thread_total){thread->pid, thread->tid,
			                                        arena_strdup(arena, name), thread->running,
			                                        thread->runnable, thread->blocked, false});
		}
		elapsed += longest_life;
	}
	vec_sort(threads, compare_totals);
	mark_idle_threads(threads, elapsed);
}

size_t wall_drop_idle_threads(struct session *session)
{
	struct wall *wall = session->wall;
	AUTO(arena_free) struct arena names = {0};
	AUTO_VEC thread_total_vec threads = {0};
	wall_list_threads(session, &names, &threads);
	vec_each (thread, &threads)
		if (thread->is_idle)
			key_table_add(&wall->dropped, &(uint64_t){(uint32_t)thread->tid});
	size_t kept = 0;
	vec_each (loose, &wall->loose)
		if (!is_dropped(wall, loose->tid))
			wall->loose.items[kept++] = *loose;
	wall->loose.count = kept;
	return wall->dropped.count;
}
