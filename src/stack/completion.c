/*
 * Completes a stack that outgrew its copy with the outer frames of the thread's previous stack.
 *
 * Equal return addresses at equal places prove little: the same calls may have been made again, by
 * another caller. So the two stacks must be shown to share the very same calls. These must have
 * saved the same registers, with many different pointers to data among them; they must never have
 * been seen under other or unknown callers; and the outer frames must have been seen a moment ago.
 * A plain recursion over the same data is easily repeated between two samples, so one with few call
 * sites must also have been seen to take longer than that.
 *
 * Even so, another caller may have gone down the same way between two samples. So the completion is
 * only a guess, until the thread comes back to a whole stack through those same calls, and the
 * sample after that shows that it is not just on its way down again.
 */
#include "stack/walker.h"

enum {
	THREAD_SLOTS = 256,
	SIGHTING_BITS = 15,
	ENOUGH_EVIDENCE = 8,
	LOWEST_POINTER = 1 << 20,
	NEAR_STACK = 16 << 20,
	UNKNOWN_CALLERS = 1,
	FEW_REPEATED = 6,
};

struct known_frame {
	uint64_t address, stack_pointer;
	uint64_t saved;       /* a hash of the registers that it saved for its caller; 0 if unknown */
	bool was_whole_twice; /* two whole stacks in a row had it */
};

typedef VEC(struct known_frame) known_frame_vec;

struct known_stack {
	int32_t tid;
	uint32_t space;
	uint64_t whole_at;      /* the time of the last stack that needed no completing */
	size_t borrowed;        /* how many of the frames are a guess */
	bool is_witness;        /* it is whole, and has the calls of the guess before it */
	known_frame_vec frames; /* of the thread's last stack that was whole or completed */
};

struct completer {
	struct known_stack threads[THREAD_SLOTS];
	known_frame_vec frames; /* of the present sample */
	u64_vec callers;        /* that it borrowed */
	/* Frames of stacks that outgrew their copies: a hash of what lay beyond, or when they were
	 * gone. */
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
	vec_free(&completer->callers);
	free(completer);
}

/* The words in which the walker's frame saved registers; none for the outermost. */
static struct bytes saved_area(struct stack_walker *walker, size_t index)
{
	const struct frame_place *place = &walker->places[index];
	struct bytes area;
	if (index + 1 == walker->count ||
	    !bytes_slice(walker->sample->user_stack,
	                 place[1].stack_pointer + place->saved_at - walker->places->stack_pointer,
	                 place->saved_size & ~7, &area))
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
		completer->frames.items[i] = (struct known_frame){
		    walker->frames[i].address, walker->places[i].stack_pointer, saved, false};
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
		    word - walker->places->stack_pointer + NEAR_STACK > 2 * (uint64_t)NEAR_STACK &&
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

/* Marks and counts the outer frames that both stacks have. A completed one inherits the marks. */
static size_t note_lasting_frames(struct completer *completer, const struct known_stack *previous,
                                  bool is_whole)
{
	size_t depth = 1;
	for (; depth <= MIN(completer->frames.count, previous->frames.count); depth++) {
		struct known_frame *ours = &completer->frames.items[completer->frames.count - depth];
		const struct known_frame *theirs = &previous->frames.items[previous->frames.count - depth];
		if (!is_same_place(ours, theirs))
			break;
		ours->was_whole_twice = is_whole || theirs->was_whole_twice;
	}
	return depth - 1;
}

/* Appends the previous stack's outer frames to the present one's, and returns how many. */
static size_t borrow_callers(struct stack_walker *walker, const struct known_stack *previous)
{
	struct completer *completer = walker->completer;
	size_t joint = walker->sample->time - previous->whole_at <= LONGEST_GUESS
	                   ? find_overlap(walker, previous)
	                   : 0;
	completer->callers.count = 0;
	if (joint) {
		vec_last(&completer->frames)->saved = previous->frames.items[joint].saved;
		for (size_t i = joint + 1; i < previous->frames.count; i++) {
			vec_push(&completer->frames, previous->frames.items[i]);
			vec_push(&completer->callers, previous->frames.items[i].address + 1);
		}
	}
	note_sightings(walker, walker->count, completer->callers.count);
	return completer->callers.count;
}

/* How many outer frames a whole stack shows to be the very ones of the previous stack. */
static size_t count_witnessed(struct stack_walker *walker, const struct known_stack *previous,
                              size_t shared)
{
	const struct known_frame *ours = vec_last(&walker->completer->frames);
	const struct known_frame *theirs = vec_last(&previous->frames);
	size_t same = 0;
	while (same < shared &&
	       (!(theirs - same)->saved || (ours - same)->saved == (theirs - same)->saved))
		same++;
	struct evidence pointers = {0};
	while (same && pointers.count < ENOUGH_EVIDENCE)
		if ((theirs - --same)->saved)
			add_saved_pointers(walker, walker->count - 1 - same, &pointers);
	return same;
}

/* These frames are no evidence any more, since the program may repeat itself. */
static void distrust(struct stack_walker *walker, const struct known_frame *frames, size_t count,
                     uint64_t reason)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t identity = identify(walker, &frames[i]);
		*sighting_of(walker->completer, identity) = (struct sighting){identity, reason};
	}
}

/* Tells whether the present stack makes calls again that had returned at that time. */
static bool repeats_calls(struct stack_walker *walker, uint64_t time)
{
	size_t count = 0;
	vec_each (frame, &walker->completer->frames) {
		uint64_t identity = identify(walker, frame);
		const struct sighting *seen = sighting_of(walker->completer, identity);
		count += seen->frame == identity && seen->callers == time;
	}
	return count >= FEW_REPEATED;
}

struct completion complete_from_previous(struct stack_walker *walker, enum stack_end end)
{
	const struct sample *sample = walker->sample;
	struct completion result = {.joint = walker->count};
	if (!sample->time || sample->user_registers.abi != REGISTERS_64)
		return result;
	struct completer *completer = walker->completer = walker->completer ?: NEW(struct completer);
	struct known_stack *previous = &completer->threads[(uint32_t)sample->tid % THREAD_SLOTS];
	bool is_usable =
	    walker->count && (end == END_WHOLE || end == END_DUMP_TOO_SMALL || end == END_LARGE_FRAME);
	if (previous->tid != sample->tid || previous->space != walker->task->space || !is_usable) {
		*previous = (struct known_stack){.frames = previous->frames};
		previous->frames.count = 0;
	}
	if (!is_usable)
		return result;
	describe_frames(walker, completer);
	result.confirms = previous->is_witness && !repeats_calls(walker, previous->whole_at);
	result.standing = result.confirms ? SIZE_MAX : 0;
	if (end == END_WHOLE) {
		previous->whole_at = sample->time;
	} else if (!(result.caller_count = borrow_callers(walker, previous))) {
		/* A stack that shows nothing of the outer frames leaves the guesses as they are. */
		result.standing = previous->borrowed ? SIZE_MAX : result.standing;
		previous->is_witness = false;
		return result;
	}
	result.callers = completer->callers.items;
	size_t shared = note_lasting_frames(completer, previous, end == END_WHOLE);
	bool is_witness = previous->borrowed && end == END_WHOLE;
	if (previous->borrowed)
		result.standing = is_witness ? count_witnessed(walker, previous, shared) : shared;
	if (previous->borrowed > result.standing)
		distrust(walker, previous->frames.items, previous->frames.count, UNKNOWN_CALLERS);
	if (is_witness)
		distrust(walker, previous->frames.items, previous->frames.count - shared, sample->time);
	known_frame_vec spare = previous->frames;
	*previous = (struct known_stack){sample->tid,         walker->task->space, previous->whole_at,
	                                 result.caller_count, is_witness,          completer->frames};
	completer->frames = spare;
	return result;
}
