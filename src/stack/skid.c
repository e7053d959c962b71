/*
 * PEBS and IBS note a sample's address at the event, but the kernel takes the stack at the
 * interrupt, a few calls or returns later. This takes such a stack back to the sample's moment.
 */
#include "stack/walker.h"

#include "arch/code.h"
#include "image/files.h"

/* What a function's code says of whether it calls another; the higher, the likelier. */
enum call_evidence {
	CALLS_NOTHING,
	CALLS_OTHERS, /* one of which may have jumped there */
	CALLS_UNKNOWN,
	CALLS_IT,
};

enum {
	CALL_EVIDENCE,
	CALL_END, /* with CALLS_IT: the return address, from the caller's start */
};

static const struct symbol *symbol_of(struct stack_walker *walker, const struct frame *frame)
{
	return walker_site(walker, frame).symbol;
}

static void find_call(struct image *image, const struct symbol *caller, const struct symbol *callee,
                      bool is_same_image, uint64_t *call)
{
	/* PowerPC enters a function of the same binary two instructions late. */
	enum {
		LOCAL_ENTRY = 8
	};
	const struct arch *arch = image_arch(image);
	const struct elf_file *file = image_runtime_file(image);
	struct bytes code;
	if (!arch || !file || !elf_bytes_at(file, caller->start, &code)) {
		call[CALL_EVIDENCE] = CALLS_UNKNOWN;
		return;
	}
	struct decoder decoder = {.big_endian = file->is_big_endian, .thumb = caller->is_thumb};
	size_t size = MIN(code.size, caller->end - caller->start);
	for (size_t at = 0; at < size;) {
		struct decoded decoded;
		if (!arch->code->decode(&decoder, (struct bytes){code.data + at, size - at},
		                        caller->start + at, &decoded)) {
			at += arch->code->alignment;
			continue;
		}
		at += decoded.size;
		if (!flow_is_call(decoded.flow))
			continue;
		bool is_known = is_same_image && decoded.flow == FLOW_CALL;
		if (is_known && decoded.target - callee->start <= LOCAL_ENTRY &&
		    decoded.target < callee->end) {
			call[CALL_EVIDENCE] = CALLS_IT;
			call[CALL_END] = at;
			return;
		}
		call[CALL_EVIDENCE] = MAX(call[CALL_EVIDENCE], is_known ? CALLS_OTHERS : CALLS_UNKNOWN);
	}
}

/* Valid until the next call. */
static const uint64_t *call_between(struct stack_walker *walker, const struct frame *frame,
                                    const struct frame *own)
{
	static const uint64_t unknown[] = {[CALL_EVIDENCE] = CALLS_UNKNOWN, [CALL_END] = 0};
	const struct symbol *caller = symbol_of(walker, frame), *callee = symbol_of(walker, own);
	if (!caller || frame->mode != MODE_USER)
		return unknown;
	size_t known = walker->calls.count;
	uint64_t *call =
	    key_table_at(&walker->calls, (uint64_t[]){(uintptr_t)caller, (uintptr_t)callee});
	if (walker->calls.count > known)
		find_call(image_set_get(walker->plan->images, frame->mapping->image), caller, callee,
		          frame->mapping->image == own->mapping->image, call);
	return call;
}

/* The sampled function has returned. Gives the index of the frame that most likely called it. */
static size_t find_caller(struct stack_walker *walker, const struct frame *own, size_t first,
                          size_t end)
{
	size_t best = first;
	uint64_t evidence = CALLS_NOTHING, call_end = 0;
	for (size_t i = first; i < end && evidence != CALLS_IT; i++) {
		const uint64_t *call = call_between(walker, &walker->frames[i], own);
		if (call[CALL_EVIDENCE] > evidence) {
			best = i;
			evidence = call[CALL_EVIDENCE];
			call_end = call[CALL_END];
		}
	}
	/* The caller has moved on since, perhaps into another inlined function. */
	struct frame *frame = &walker->frames[best];
	uint64_t address;
	if (evidence == CALLS_IT &&
	    image_offset_to_address(image_set_get(walker->plan->images, frame->mapping->image),
	                            frame->address - frame->mapping->bias, &address)) {
		frame->address += symbol_of(walker, frame)->start + call_end - address;
		frame->flags = FRAME_RETURN_ADDRESS;
	}
	return best;
}

bool stack_has_skidded(struct stack_walker *walker, struct frame *own)
{
	const struct sample *sample = walker->sample;
	const struct event *event = &walker->plan->recording->events.items[sample->event];
	bool is_user = sample->mode == MODE_USER;
	if (event->synthesized || (!is_user && sample->mode != MODE_KERNEL) ||
	    (!is_user && attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_KERNEL)))
		return false;
	uint32_t space = is_user ? walker->task->space : walker->task->kernel_space;
	frame_set(own, sample->ip, timeline_find(walker->timeline, space, sample->ip), sample->mode, 0);
	const struct symbol *symbol = symbol_of(walker, own);
	return symbol && symbol != symbol_of(walker, walker->frames);
}

void undo_skid(struct stack_walker *walker, const struct frame *own)
{
	struct frame *frames = walker->frames;
	size_t first = 0;
	while (own->mode == MODE_USER && first < walker->count && frames[first].mode != MODE_USER)
		first++;
	size_t end = first;
	while (end < MIN(walker->count, first + SKID_FRAMES) && frames[end].mode == own->mode)
		end++;
	const struct symbol *symbol = symbol_of(walker, own);
	size_t same = first;
	while (same < end && symbol_of(walker, &frames[same]) != symbol)
		same++;
	size_t kept = same < end ? same + 1 : find_caller(walker, own, first, end);
	size_t count = MIN(walker->count - kept, walker->room - 1);
	memmove(frames + 1, frames + kept, count * sizeof *frames);
	frames[0] = *own;
	walker->count = count + 1;
}
