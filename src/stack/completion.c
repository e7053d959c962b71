/*
 * Completes a stack that outgrew its copy with the outer frames of the thread's previous stack.
 *
 * Equal return addresses at equal places prove little: the same calls may have been made again, by
 * another caller. So the two stacks must be shown to share the very same calls. These must have
 * saved the same registers, with many different pointers to data among them; they must never have
 * been seen under other or unknown callers; and the outer frames must have been seen a moment ago.
 * A plain recursion over the same data is easily repeated between two samples, so one with few call
 * sites must also have been seen to take longer than that.
 */
#include "stack/walker.h"

enum {
	THREAD_SLOTS = 256,
	SIGHTING_BITS = 15,
	ENOUGH_EVIDENCE = 8,
	LOWEST_POINTER = 1 << 20,
	NEAR_STACK = 16 << 20,
	LONGEST_UNSEEN = 10000000, /* in nanoseconds */
	UNKNOWN_CALLERS = 1,
};

struct known_frame {
	uint64_t address, stack_pointer;
	uint64_t saved;       /* a hash of the registers that it saved for its caller; 0 if unknown */
	bool was_whole_twice; /* two whole stacks in a row had it */
};

struct known_stack {
	int32_t tid;
	uint32_t space;
	uint64_t whole_at;              /* the time of the last stack that needed no completing */
	VEC(struct known_frame) frames; /* of the thread's previous sample; none if that was cut */
};

struct completer {
	struct known_stack threads[THREAD_SLOTS];
	VEC(struct known_frame) frames; /* of the present sample */
	/* The frames of stacks that outgrew their copies, and a hash of what lay beyond each. */
	struct sighting {
		uint64_t frame, callers;
	} sightings[1 << SIGHTING_BITS];
};

void completer_free(struct completer *completer)
{
	if (!completer)
		return;
	for (size_t i = 0; i < THREAD_SLOTS; i++)
		vec_free(&completer->threads[i].frames);
	vec_free(&completer->frames);
	free(completer);
}

/* The words in which the walker's frame saved registers; none for the outermost. */
static struct bytes saved_area(struct stack_walker *walker, size_t index)
{
	const struct frame *frame = &walker->frames[index];
	const struct unwind_point *point =
	    unwind_point_at(&walker->points, frame->mapping, frame->address + (index > 0), index > 0);
	struct bytes area;
	if (index + 1 == walker->count ||
	    !bytes_slice(walker->sample->user_stack,
	                 walker->stack_pointers[index + 1] + point->saved_at - *walker->stack_pointers,
	                 point->saved_size & ~7, &area))
		return (struct bytes){0};
	return area;
}

static void describe_frames(struct stack_walker *walker, struct completer *completer)
{
	vec_reserve(&completer->frames, walker->count);
	completer->frames.count = walker->count;
	for (size_t i = 0; i < walker->count; i++) {
		struct bytes area = saved_area(walker, i);
		uint64_t saved = 0;
		for (size_t at = 0; at < area.size; at += 8)
			saved = hash_step(saved, load_u64(area.data + at, false));
		completer->frames.items[i] = (struct known_frame){walker->frames[i].address,
		                                                  walker->stack_pointers[i], saved, false};
	}
}

static bool is_same_place(const struct known_frame *a, const struct known_frame *b)
{
	return a->address == b->address && a->stack_pointer == b->stack_pointer;
}

/* Different words, as many as count for proof. */
struct evidence {
	uint64_t words[ENOUGH_EVIDENCE];
	size_t count;
};

static void add_evidence(struct evidence *evidence, uint64_t word)
{
	size_t same = 0;
	while (same < evidence->count && evidence->words[same] != word)
		same++;
	if (same == evidence->count && same < ENOUGH_EVIDENCE)
		evidence->words[evidence->count++] = word;
}

static void add_saved_pointers(struct stack_walker *walker, size_t index, struct evidence *pointers)
{
	struct bytes area = saved_area(walker, index);
	for (size_t at = 0; at < area.size; at += 8) {
		uint64_t word = load_u64(area.data + at, false);
		if (word >= LOWEST_POINTER && !(word >> 56) &&
		    word - *walker->stack_pointers + NEAR_STACK > 2 * (uint64_t)NEAR_STACK &&
		    !walker_user_mapping(walker, word))
			add_evidence(pointers, word);
	}
}

/* A frame is known by its place and by what it saved. */
static uint64_t identify(const struct stack_walker *walker, const struct known_frame *frame)
{
	uint64_t words[] = {(uint32_t)walker->sample->tid, frame->address, frame->stack_pointer,
	                    frame->saved};
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_COUNT(words); i++)
		hash = hash_step(hash, words[i]);
	return hash;
}

static struct sighting *sighting_of(struct completer *completer, uint64_t frame)
{
	return &completer->sightings[hash_top_bits(frame, SIGHTING_BITS)];
}

static uint64_t add_caller(uint64_t callers, const struct known_frame *frame)
{
	return hash_step(hash_step(callers, frame->address), frame->stack_pointer);
}

/* Returns the index in the previous stack of the present one's last frame, or 0 if in doubt. */
static size_t find_overlap(struct stack_walker *walker, const struct known_stack *previous)
{
	struct completer *completer = walker->completer;
	const struct known_frame *ours = completer->frames.items, *theirs = previous->frames.items;
	size_t last = walker->count - 1, joint = MAX(previous->frames.count, 1) - 1;
	uint64_t callers = 0;
	for (; joint && !is_same_place(&theirs[joint], &ours[last]); joint--)
		callers = add_caller(callers, &theirs[joint]);
	struct evidence pointers = {0}, sites = {0};
	bool is_novel = false;
	for (size_t inward = 1; inward < MIN(last, joint); inward++) {
		const struct known_frame *frame = &ours[last - inward], *twin = &theirs[joint - inward];
		if (!is_same_place(frame, twin) || (twin->saved && frame->saved != twin->saved))
			break;
		callers = add_caller(callers, frame + 1);
		uint64_t identity = identify(walker, frame);
		const struct sighting *seen = sighting_of(completer, identity);
		is_novel |= seen->frame != identity || seen->callers == callers;
		if (twin->saved)
			add_saved_pointers(walker, last - inward, &pointers);
		add_evidence(&sites, frame->address);
		if (pointers.count == ENOUGH_EVIDENCE && is_novel &&
		    (sites.count == ENOUGH_EVIDENCE || theirs[joint].was_whole_twice))
			return joint;
	}
	return 0;
}

static void note_sightings(struct stack_walker *walker, size_t unwound, bool is_completed)
{
	struct completer *completer = walker->completer;
	uint64_t callers = 0;
	for (size_t i = completer->frames.count; i-- > 1;) {
		const struct known_frame *frame = &completer->frames.items[i];
		if (i + 1 < unwound) {
			uint64_t identity = identify(walker, frame);
			*sighting_of(completer, identity) =
			    (struct sighting){identity, is_completed ? callers : UNKNOWN_CALLERS};
		}
		callers = add_caller(callers, frame);
	}
}

/* Marks the outer frames that both stacks have. Those of a completed one inherit the mark. */
static void note_lasting_frames(struct completer *completer, const struct known_stack *previous,
                                bool is_whole)
{
	for (size_t depth = 1; depth <= MIN(completer->frames.count, previous->frames.count); depth++) {
		struct known_frame *ours = &completer->frames.items[completer->frames.count - depth];
		const struct known_frame *theirs = &previous->frames.items[previous->frames.count - depth];
		if (!is_same_place(ours, theirs))
			break;
		ours->was_whole_twice = is_whole || theirs->was_whole_twice;
	}
}

static bool complete(struct stack_walker *walker, const struct known_stack *previous)
{
	struct completer *completer = walker->completer;
	size_t unwound = walker->count;
	size_t joint = walker->sample->time - previous->whole_at <= LONGEST_UNSEEN
	                   ? find_overlap(walker, previous)
	                   : 0;
	if (joint) {
		vec_last(&completer->frames)->saved = previous->frames.items[joint].saved;
		for (size_t i = joint + 1; i < previous->frames.count; i++) {
			const struct known_frame *frame = &previous->frames.items[i];
			vec_push(&completer->frames, *frame);
			walker_add(walker, (struct frame){.address = frame->address, .mode = MODE_USER});
		}
	}
	note_sightings(walker, unwound, joint);
	return joint;
}

enum stack_end complete_from_previous(struct stack_walker *walker, enum stack_end end)
{
	const struct sample *sample = walker->sample;
	if (!sample->time || sample->user_registers.abi != REGISTERS_64)
		return end;
	struct completer *completer = walker->completer = walker->completer ?: NEW(struct completer);
	struct known_stack *previous = &completer->threads[(uint32_t)sample->tid % THREAD_SLOTS];
	bool is_usable =
	    walker->count && (end == END_WHOLE || end == END_DUMP_TOO_SMALL || end == END_LARGE_FRAME);
	if (previous->tid != sample->tid || previous->space != walker->task->space || !is_usable)
		previous->frames.count = 0;
	if (!is_usable)
		return end;
	describe_frames(walker, completer);
	if (end == END_WHOLE) {
		previous->whole_at = sample->time;
	} else if (!complete(walker, previous)) {
		previous->frames.count = 0;
		return end;
	}
	note_lasting_frames(completer, previous, end == END_WHOLE);
	previous->tid = sample->tid;
	previous->space = walker->task->space;
	vec_reserve(&previous->frames, completer->frames.count);
	previous->frames.count = completer->frames.count;
	memcpy(previous->frames.items, completer->frames.items,
	       completer->frames.count * sizeof *completer->frames.items);
	return END_WHOLE;
}
