#include "listing/causes/registers.h"

#include "arch/registers.h"
#include "query/merge.h"

#include <math.h>

enum {
	/* So many stretches of the file are read, each of about so many samples. */
	STRETCHES = 16,
	STRETCH_SAMPLES = 1024,
	FEWEST_SAMPLES = 12, /* from which anything is measured */
	PAGE_BITS = 12,
};

#define SHORTEST_ITERATION 0.1 /* in nanoseconds, which is under a cycle of any processor */

struct collector {
	struct register_samples *samples;
	const struct session *session;
	const struct selection *selection;
	uint64_t part;
	struct sample_judge *judge;
	struct timeline_reader timeline;
};

static bool read_registers(const struct arch *arch, const struct sample *sample, uint64_t *values)
{
	const struct arch_registers *table = arch->registers;
	const struct sample_registers *registers =
	    sample->user_registers.values ? &sample->user_registers : &sample->interrupt_registers;
	for (unsigned slot = 0; slot < MIN(table->slot_count, GENERAL_REGISTERS); slot++) {
		unsigned number = table->perf_numbers ? table->perf_numbers[slot] : slot;
		if (number != table->perf_pc && !sample_register(registers, number, &values[slot]))
			return false;
	}
	return registers->abi == REGISTERS_64;
}

static void collect(struct collector *collector, const struct sample *sample)
{
	if (sample->mode != MODE_USER || !selection_admits(collector->selection, sample))
		return;
	struct timeline_reader *timeline = &collector->timeline;
	const struct task_state *task =
	    timeline_task(timeline, sample->pid, sample->tid, sample_moment(sample));
	if (collector->judge && !sample_judge_shows(collector->judge, 0, timeline, task, sample))
		return;
	const struct mapping *mapping = timeline_mapping(timeline, task, sample->mode, sample->ip);
	if (!mapping)
		return;
	struct register_sample kept = {image_set_get(collector->session->images, mapping->image),
	                               sample->ip - mapping->bias, sample->time,
	                               .thread = collector->part << 48 | (uint64_t)sample->event << 32 |
	                                         (uint32_t)sample->tid};
	if (read_registers(collector->session->recording.arch, sample, kept.values))
		vec_push(&collector->samples->all, kept);
}

static struct error *collect_part(struct collector *collector, struct session *session,
                                  uint64_t all_samples)
{
	const struct recording *recording = &session->recording;
	if (!session_has_registers(session) || !recording->chunks.count)
		return NULL;
	AUTO(sample_judge_free) struct sample_judge *judge = NULL;
	TRY(sample_judge_new(&judge, collector->selection, session));
	collector->session = session;
	collector->judge = judge;
	timeline_reader_init(&collector->timeline, session->timeline);
	uint64_t spacing =
	    (vec_last(&recording->chunks)->position + vec_last(&recording->chunks)->size) / STRETCHES +
	    1;
	uint64_t length = spacing / (all_samples / ((uint64_t)STRETCHES * STRETCH_SAMPLES) + 1);
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, recording);
	vec_each (chunk, &recording->chunks) {
		if (chunk->position % spacing >= length &&
		    chunk->position % spacing + chunk->size <= spacing)
			continue;
		struct record record;
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_next(&walk, &record);)
			if (record.position % spacing < length && sample_parse_quietly(&reader, &record))
				collect(collector, &reader.sample);
		recording_release_around(recording, chunk->position, chunk->size);
	}
	return NULL;
}

static int compare_samples(const void *left, const void *right)
{
	const struct register_sample *a = left, *b = right;
	return COMPARE(a->thread, b->thread)   ?: COMPARE(a->time, b->time)
	       ?: COMPARE(a->offset, b->offset) ?: memcmp(a->values, b->values, sizeof a->values);
}

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Sorts them. There must be one at least. */
static uint64_t median(u64_vec *numbers)
{
	vec_sort(numbers, compare_numbers);
	return numbers->items[numbers->count / 2];
}

/* A longer gap than the usual one means that the thread did not run, or ran in the kernel. */
static void link_samples(struct register_samples *samples)
{
	struct register_sample *all = samples->all.items;
	AUTO_VEC u64_vec gaps = {0};
	for (size_t i = 1; i < samples->all.count; i++)
		if (all[i].thread == all[i - 1].thread)
			vec_push(&gaps, all[i].time - all[i - 1].time);
	uint64_t usual = gaps.count ? median(&gaps) : 0;
	for (size_t i = 0; i < samples->all.count; i++) {
		bool follows = i + 1 < samples->all.count && all[i].thread == all[i + 1].thread;
		uint64_t gap = follows ? all[i + 1].time - all[i].time : 0;
		all[i].next = gap > usual / 2 && gap - usual / 2 < usual ? i + 1 : NO_ID;
	}
}

bool session_has_registers(const struct session *session)
{
	vec_each (event, &session->recording.events)
		if (__builtin_popcountll(event->attr.sample_regs_user | event->attr.sample_regs_intr) > 16)
			return session->recording.arch && session->recording.arch->code->read_operands;
	return false;
}

struct error *register_samples_scan(struct register_samples *samples, struct session *session,
                                    const struct selection *selection)
{
	struct collector collector = {samples, .selection = selection};
	for (; collector.part < session_part_count(session); collector.part++)
		TRY(collect_part(&collector,
		                 session->parts ? &session->parts[collector.part].session : session,
		                 session->recording.record_counts[RECORD_SAMPLE]));
	vec_sort(&samples->all, compare_samples);
	link_samples(samples);
	return NULL;
}

void register_samples_delete(struct register_samples *samples)
{
	if (samples)
		vec_free(&samples->all);
	free(samples);
}

void register_samples_place(const struct register_samples *samples, const struct function *function,
                            placed_sample_vec *placed)
{
	uint64_t offset;
	if (!image_address_to_offset(function->image, function->symbol->start, &offset))
		return;
	uint64_t shift = function->symbol->start - offset;
	vec_each (sample, &samples->all) {
		uint32_t index = sample->image == function->image
		                     ? function_index_at(function, sample->offset + shift)
		                     : NO_ID;
		if (index == NO_ID)
			continue;
		if (placed->count && vec_last(placed)->next == sample)
			vec_last(placed)->next_instruction = index;
		const struct register_sample *next =
		    sample->next == NO_ID ? NULL : &samples->all.items[sample->next];
		vec_push(placed, (struct placed_sample){sample, next, index, NO_ID});
	}
}

bool measure_usual_values(const placed_sample_vec *placed, const struct loops *loops, uint32_t loop,
                          uint64_t values[GENERAL_REGISTERS])
{
	AUTO_VEC u64_vec seen = {0};
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
		seen.count = 0;
		for (size_t i = 0; i < placed->count && seen.count < 63; i++)
			if (loop_holds(loops, loop, placed->items[i].instruction))
				vec_push(&seen, placed->items[i].sample->values[number]);
		if (!seen.count)
			return false;
		values[number] = median(&seen);
	}
	return true;
}

static uint64_t value_of(const struct linear_sum *sum, const struct register_sample *sample)
{
	return (sum->base < GENERAL_REGISTERS ? sample->values[sum->base] : 0) +
	       (sum->index < GENERAL_REGISTERS ? sample->values[sum->index] : 0) * sum->scale +
	       sum->constant;
}

/* A sample falls at any iteration alike, so that on average half of them remain. */
static double measure_trips(const placed_sample_vec *inside, const struct loop_model *model)
{
	if (!model->distance_step || inside->count < FEWEST_SAMPLES)
		return 0;
	double sum = 0;
	vec_each (placed, inside) {
		uint64_t distance = value_of(&model->distance, placed->sample);
		double bytes = distance >> 32 ? (double)(int64_t)distance : (int32_t)distance;
		sum += fabs(bytes / (double)model->distance_step);
	}
	return MAX(1, 2 * sum / (double)inside->count);
}

static uint64_t changed_registers(const struct placed_sample *pair)
{
	uint64_t changed = 0;
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
		changed |= pair->sample->values[number] != pair->next->values[number] ? BIT(number) : 0;
	return changed;
}

/*
 * Returns the time in which a register gains `step`, or 0 unless most pairs agree on it. Pairs
 * between which one of the `fixed` registers changed are from different runs of the loop.
 */
static double time_of_step(const placed_sample_vec *pairs, unsigned number, int64_t step,
                           uint64_t fixed)
{
	AUTO_VEC u64_vec counts = {0};
	size_t usable = 0;
	double time = 0;
	vec_each (pair, pairs) {
		if (changed_registers(pair) & fixed)
			continue;
		usable++;
		double count =
		    (double)(int64_t)(pair->next->values[number] - pair->sample->values[number]) /
		    (double)step;
		if (count >= 1) {
			vec_push(&counts, saturated_u64(count));
			time += (double)(pair->next->time - pair->sample->time);
		}
	}
	if (counts.count < FEWEST_SAMPLES || usable * 4 < pairs->count || counts.count * 4 < usable * 3)
		return 0;
	double middle = (double)median(&counts), sum = 0, kept = 0;
	uint64_t spread = counts.items[counts.count * 3 / 4] - counts.items[counts.count / 4];
	if ((double)spread > middle * 0.8)
		return 0;
	vec_each (count, &counts)
		if ((double)*count < middle * 8) {
			sum += (double)*count;
			kept++;
		}
	return time / (double)counts.count / (sum / kept);
}

/* The greatest divisor of a register's changes, with their usual sign; 0 if it seldom changes. */
static int64_t common_step(const placed_sample_vec *pairs, unsigned number, bool *jumps_about)
{
	uint64_t divisor = 0;
	size_t rises = 0, falls = 0;
	vec_each (pair, pairs) {
		uint64_t change = pair->next->values[number] - pair->sample->values[number];
		rises += (int64_t)change > 0;
		falls += (int64_t)change < 0;
	}
	vec_each (pair, pairs) {
		uint64_t change = pair->next->values[number] - pair->sample->values[number];
		for (change = rises > falls ? change : -change; (int64_t)change > 0;) {
			uint64_t rest = divisor % change;
			divisor = change;
			change = rest;
		}
	}
	*jumps_about |= MIN(rises, falls) * 8 > pairs->count;
	if ((rises + falls) * 2 < pairs->count)
		return 0;
	return rises > falls ? (int64_t)divisor : -(int64_t)divisor;
}

/*
 * The time between two runs of a short loop, from a register that it leaves alone and that counts
 * steadily. If another such register jumps about, an unseen loop lies between the two. One that
 * counts faster than the loop can run is something else, such as a reading of the clock.
 */
static double time_between_runs(const placed_sample_vec *pairs, const struct loop_model *model,
                                double trips)
{
	double least = 0;
	bool jumps_about = false;
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
		int64_t step = model->written & BIT(number) ? 0 : common_step(pairs, number, &jumps_about);
		double time = step ? time_of_step(pairs, number, step, 0) : 0;
		least = time > trips * SHORTEST_ITERATION && (least == 0 || time < least) ? time : least;
	}
	/* A register that counts less often than this is seldom that of the next loop outwards. */
	double interval = (double)(pairs->items->next->time - pairs->items->sample->time);
	return jumps_about || least * 2.5 > interval ? 0 : least;
}

struct loop_timing measure_loop(const placed_sample_vec *placed, const struct loop_model *model)
{
	AUTO_VEC placed_sample_vec inside = {0}, pairs = {0};
	size_t followed = 0;
	vec_each (one, placed) {
		if (!loop_holds(model->loops, model->loop, one->instruction))
			continue;
		vec_push(&inside, *one);
		followed += one->next != NULL;
		if (one->next_instruction != NO_ID &&
		    loop_holds(model->loops, model->loop, one->next_instruction))
			vec_push(&pairs, *one);
	}
	struct loop_timing timing = {.trips = measure_trips(&inside, model)};
	for (unsigned number = 0; number < GENERAL_REGISTERS && timing.nanoseconds == 0; number++)
		if (model->steps[number])
			timing.nanoseconds =
			    time_of_step(&pairs, number, model->steps[number], ~model->written);
	if (timing.nanoseconds == 0 && timing.trips >= 16 && pairs.count * 2 > inside.count) {
		timing.nanoseconds = time_between_runs(&pairs, model, timing.trips) * (double)pairs.count /
		                     (double)followed / timing.trips;
		timing.is_inferred = true;
	}
	return timing;
}

/* The chance that two samples touch the same page is one in the number of pages. */
uint64_t measure_footprint(const placed_sample_vec *placed, uint32_t instruction,
                           const struct linear_sum *address, bool after)
{
	AUTO_VEC u64_vec pages = {0};
	vec_each (one, placed)
		if (one->instruction == instruction || (after && one->instruction == instruction + 1))
			vec_push(&pages, value_of(address, one->sample) >> PAGE_BITS);
	if (pages.count < FEWEST_SAMPLES)
		return 0;
	vec_sort(&pages, compare_numbers);
	uint64_t equal_pairs = 0;
	for (size_t i = 1, run = 0; i < pages.count; i++) {
		run = pages.items[i] == pages.items[i - 1] ? run + 1 : 0;
		equal_pairs += run;
	}
	uint64_t estimate = pages.count * (pages.count - 1) / 2 / MAX(equal_pairs, 1);
	return MIN(estimate, *vec_last(&pages) - pages.items[0] + 1) << PAGE_BITS;
}
